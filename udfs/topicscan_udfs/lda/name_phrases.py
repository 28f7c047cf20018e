"""Find the phrases that could name a model's topics."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array


class NamePhrases(NamedTuple):
    texts: list[str]
    totals: np.ndarray  # the documents that have each
    counts: csr_array  # phrases x learnt topics: the documents that use it for that topic
