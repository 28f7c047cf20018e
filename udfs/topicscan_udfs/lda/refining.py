"""Expected word-topic counts of a scan: each token adds p(z = k | w, θ) ∝ (Φ_kw + ε) θ_k to n_wk.

A sample saw most words a few times only, and with ε = 0 they would stay in the topics that it gave
them. ε stands for a few more tokens of every word, in no topic. It lets a rare word follow its
documents, and hardly touches a common one.

Counts are whole multiples of 1 / COUNT_SCALE. So they add up the same in any order, and the many
tiny probabilities round to zero, which keeps the counts sparse.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from topicscan_udfs.kernels.compiling import unsigned, vector_kernel
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.threads import in_threads
from topicscan_udfs.lda.topics import TopicCounts, Topics

COUNT_SCALE = 1024
COUNT_COLUMNS = pa.schema([("cell", pa.int64()), ("count", pa.int64())])  # cell = w * K + k

_CELLS_AT_ONCE = 1 << 16
_DOUBTED_TOKENS = 30
_MOST_DOUBT = 1e-3  # In a tiny sample, every word would count as rare.


def doubt_in(model: TopicCounts) -> float:
    """ε"""
    return min(_DOUBTED_TOKENS / model.counts.sum(), _MOST_DOUBT)


@vector_kernel
def _add_tokens(
    documents: Documents,
    phi: np.ndarray,
    doubt: np.float32,
    mixtures: np.ndarray,
    counts: np.ndarray,
    mine: np.ndarray,
) -> None:
    topics = unsigned(mixtures.shape[1])
    for document in range(len(mixtures)):
        theta = mixtures[document]
        for token in range(documents.offsets[document], documents.offsets[document + 1]):
            word = unsigned(documents.words[token])
            if not mine[word]:
                continue
            mass = np.float32(0)
            for k in range(topics):
                mass += (phi[word, k] + doubt) * theta[k]
            scale = np.float32(COUNT_SCALE) / mass
            for k in range(topics):
                counts[word, k] += np.int32(
                    (phi[word, k] + doubt) * theta[k] * scale + np.float32(0.5)
                )


class ExpectedCounts:
    def __init__(self, topics: Topics, doubt: float, threads: int) -> None:
        self._phi, self._doubt = topics.phi, np.float32(doubt)
        self._counts = np.zeros((len(topics.phi), len(topics.alpha)), np.int64)
        # Each thread adds to its own words' rows.
        self._shares = [np.arange(len(topics.phi)) % threads == thread for thread in range(threads)]

    def add(self, documents: Documents, mixtures: np.ndarray) -> None:
        def work(thread: int) -> None:
            _add_tokens(
                documents, self._phi, self._doubt, mixtures, self._counts, self._shares[thread]
            )

        in_threads(len(self._shares), work)

    def batches(self) -> Iterator[pa.RecordBatch]:
        counts = self._counts.ravel()
        for first in range(0, len(counts), _CELLS_AT_ONCE):
            cells = first + np.flatnonzero(counts[first : first + _CELLS_AT_ONCE])
            if len(cells):
                yield pa.record_batch([cells, counts[cells]], schema=COUNT_COLUMNS)
