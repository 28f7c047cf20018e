"""The head: a sparse table, whose rows a scan sums to score a text for every theme.

s_k = Σ_f x_f W_fk,    p_k ∝ exp(scale × s_k + bias_k)
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.products import in_blocks
from topicscan_udfs.text.reader import Reader
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised
from topicscan_udfs.text.weighting import rows_and_lengths
from topicscan_udfs.text.wording import Wording
from topicscan_udfs.themes.confidence import confidence_of, fits
from topicscan_udfs.themes.summing import laid_out, scores_of, to_probabilities

_BLOCK = 2048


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
            to_probabilities(scores, head.scale, head.biases, probabilities[block])
            fit = fits(scores, lengths, known[block], unknown[block])
            confidence[block] = confidence_of(fit, head.usual_fit)

        in_blocks(threads, features.size, _BLOCK, work)
        probabilities[known == 0], confidence[known == 0] = np.nan, 0
        return Scored(tokenised, probabilities, confidence)
