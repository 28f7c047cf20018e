"""The head: a sparse table, whose rows a scan sums to score a text for every theme.

s_k = Σ_f x_f W_fk,    p_k ∝ exp(scale × s_k + bias_k)
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel, unsigned
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import (
    LINE,
    add_product,
    aligned_zeros,
    load,
    padded,
    spread,
    store,
)
from topicscan_udfs.kernels.products import in_blocks, parts_of
from topicscan_udfs.text.reader import Reader
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised
from topicscan_udfs.text.weighting import rows_and_lengths
from topicscan_udfs.text.wording import Wording
from topicscan_udfs.themes.confidence import confidence_of, fits

# A row is quicker to add whole, in vector lanes, once one cell in so many is filled.
_DENSE_FROM = 12
_BLOCK = 1024


class Head(NamedTuple):
    wording: Wording
    weights: np.ndarray  # float32, per feature: x_f ∝ (1 + log count_f) weight_f
    table: csr_array  # W: float32, features x themes
    biases: np.ndarray  # float32, per theme
    scale: float
    usual_fit: float  # the median of the sample's documents, each left out in turn

    @property
    def topics(self) -> int:
        return len(self.biases)


class Table(NamedTuple):
    """W, laid out for summing."""

    places: np.ndarray  # each feature's row of `dense`, or -1
    dense: np.ndarray
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray]
    topics: int


def laid_out(table: csr_array) -> Table:
    topics = table.shape[1]
    is_dense = np.diff(table.indptr) * _DENSE_FROM >= padded(topics)
    dense = aligned_zeros(is_dense.sum(), padded(topics))
    dense[:, :topics] = table[is_dense].toarray()
    places = np.where(is_dense, np.cumsum(is_dense) - 1, -1).astype(np.int32)
    return Table(places, dense, parts_of(table), topics)


@kernel
def _sum_table(rows: tuple[np.ndarray, ...], table: Table, scores: np.ndarray) -> None:
    (offsets, features, values), (starts, themes, cells) = rows, table.sparse
    places, dense, width = table.places, table.dense, unsigned(table.dense.shape[1])
    sums = np.empty(width, np.float32)
    for row in range(len(scores)):
        sums[:] = 0
        for entry in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            feature, value = unsigned(features[entry]), values[entry]
            if places[feature] >= 0:
                first, k = unsigned(places[feature]) * width, unsigned(0)
                while k < width:
                    store(
                        sums, k, add_product(load(sums, k), spread(value), load(dense, first + k))
                    )
                    k += LINE
            else:
                for cell in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                    sums[unsigned(themes[cell])] += value * cells[cell]
        for k in range(unsigned(table.topics)):
            scores[row, k] = sums[k]


def scores_of(rows: csr_array, table: Table) -> np.ndarray:
    """s_k for each row."""
    scores = np.empty((rows.shape[0], table.topics), np.float32)
    _sum_table(parts_of(rows), table, scores)
    return scores


def to_probabilities(scores: np.ndarray, scale: float, biases: np.ndarray) -> np.ndarray:
    logits = scores * np.float32(scale)
    logits += biases
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


class Scored(NamedTuple):
    tokenised: Tokenised
    probabilities: np.ndarray  # float32, texts x themes; NaN where the lexicon knows no word
    confidence: np.ndarray  # float32; 0 where the lexicon knows no word


class Scorer:
    """Prepare it once, and call it with each batch of texts, from one thread at a time."""

    def __init__(self, lexicon: Lexicon, head: Head) -> None:
        self._read = Reader(lexicon, head.wording)
        self._head, self._table = head, laid_out(head.table)

    def __call__(self, texts: pa.Array | pa.ChunkedArray, threads: int = 1) -> Scored:
        head, (tokenised, features) = self._head, self._read(texts)
        probabilities = np.empty((features.size, head.topics), np.float32)
        confidence = np.empty(features.size, np.float32)
        known, unknown = tokenised.documents.lengths, tokenised.unknown_counts

        def work(block: slice) -> None:
            ends = features.offsets[block.start : block.stop + 1]
            part = Documents(features.words[ends[0] : ends[-1]], ends - ends[0])
            rows, lengths = rows_and_lengths(part, head.weights)
            scores = scores_of(rows, self._table)
            probabilities[block] = to_probabilities(scores, head.scale, head.biases)
            fit = fits(scores, lengths, known[block], unknown[block])
            confidence[block] = confidence_of(fit, head.usual_fit)

        in_blocks(threads, features.size, _BLOCK, work)
        probabilities[known == 0], confidence[known == 0] = np.nan, 0
        return Scored(tokenised, probabilities, confidence)
