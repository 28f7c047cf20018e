"""Topic mixtures for a batch of documents, by either method, on several threads."""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.threads import even_cuts, in_threads
from topicscan_udfs.lda.expected import expected_mixtures
from topicscan_udfs.lda.gibbs import Sweeps, gibbs_mixtures
from topicscan_udfs.lda.topics import Topics


class Inference(NamedTuple):
    method: str  # "gibbs" or "expected"
    sweeps: Sweeps
    seed: int


def infer_mixtures(
    documents: Documents, topics: Topics, inference: Inference, threads: int = 1
) -> np.ndarray:
    """θ for each document: NaN for one without words."""
    mixtures = np.full((documents.size, len(topics.alpha)), np.nan, np.float32)
    cuts = even_cuts(documents.offsets, threads)

    def work(thread: int) -> None:
        first, end = cuts[thread : thread + 2]
        part = Documents(documents.words, documents.offsets[first : end + 1])
        if inference.method == "gibbs":
            gibbs_mixtures(part, topics, inference.sweeps, inference.seed, mixtures[first:end])
        else:
            expected_mixtures(part, topics, inference.sweeps.passes, mixtures[first:end])

    in_threads(threads, work)
    return mixtures


def expected(documents: Documents, topics: Topics, passes: int, threads: int = 1) -> np.ndarray:
    return infer_mixtures(
        documents, topics, Inference("expected", Sweeps(passes, 0, 0), 0), threads
    )
