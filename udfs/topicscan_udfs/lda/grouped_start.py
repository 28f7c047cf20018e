"""Start a chain at groups of similar documents, which gives more coherent topics."""

import numpy as np

from topicscan_udfs.kernels.documents import Documents, owners, take
from topicscan_udfs.kernels.products import serial_blas
from topicscan_udfs.text.grouping import FREE, group
from topicscan_udfs.text.placing import lay_out

# Exact neighbours cost n². The other documents start at random, and soon follow.
_MOST_DOCUMENTS, _MOST_TOKENS = 20_000, 1_500_000


def start_at_groups(
    documents: Documents, words: int, topics: np.ndarray, choices: range, seed: int, threads: int
) -> None:
    """Change `topics`, which has each token's, in reading order. Each group takes one choice."""
    size = min(_MOST_DOCUMENTS, int(np.searchsorted(documents.offsets, _MOST_TOKENS)))
    rows = np.flatnonzero(documents.lengths[:size])
    grouped, count = take(documents, rows), len(choices)
    places = lay_out(grouped, words, None, count, threads).places
    with serial_blas():
        groups = group(
            places, np.full(len(rows), FREE), count, np.random.default_rng(seed), threads
        )
    topics[: len(grouped.words)] = choices.start + groups[owners(grouped)]
