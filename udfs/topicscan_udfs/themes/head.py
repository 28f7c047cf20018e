"""The head: a sparse table whose rows a scan sums, to score a text for every theme.

    s_k = Σ_f x_f W_fk,    p_k ∝ exp(scale × s_k + bias_k)

Probabilities share 1 out among the themes, even for a text that is about none of them. So the head
also says how sure it is that a text belongs to any:

    fit = (max_k s_k − mean_k s_k) × √(weight per word) × √(share of words known)
    confidence = fit³ / (fit³ + (0.4 × the sample's median fit)³)

That tells `learn --from` which texts are new. A scan goes by the model's Scope, if it has one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import inlined, kernel, unsigned, vector_kernel
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.lanes import (
    in_blocks,
)
from topicscan_udfs.kernels.tables import laid_out, row_maximum, scores_of
from topicscan_udfs.runtime.jobs import SideRows
from topicscan_udfs.text.jobs import ModelJob, Weighed
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised, Tokeniser
from topicscan_udfs.text.wording import Reader, Wording, rows_and_lengths
from topicscan_udfs.topics.jobs import Doubt, Prepared, ScanJob
from topicscan_udfs.topics.rare import confidence_of

_HALFWAY = 0.4  # the share of the usual fit at which a text has a confidence of 0.5
_DOCUMENTS_AT_ONCE = 2048  # for one thread
_LEAST_SPLIT = 0.05  # of a text's largest weight. A smaller weight stays with the first part.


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


class Split(NamedTuple):
    """A topic that was opened into parts. A text's whole weight for it goes to the best part.

    So no text changes its largest topic but among the parts, and their sum is the topic as it was.
    """

    sources: list[int]  # the learnt themes that the topic was. They stay, as its first part.
    parts: list[int]  # the numbers of the other parts
    head: Head  # with a theme for each part


@inlined
def _row_sum(cells: np.ndarray, row: int) -> np.float32:
    mass = np.float32(0)
    for k in range(unsigned(cells.shape[1])):
        mass += cells[row, k]
    return mass


@kernel
def _logits(scores: np.ndarray, scale: np.float32, biases: np.ndarray, out: np.ndarray) -> None:
    bits = scores.view(np.int32)
    for row in range(len(scores)):
        largest = row_maximum(bits, row)
        for k in range(unsigned(len(biases))):
            out[row, k] = scale * (scores[row, k] - largest) + biases[k]


@vector_kernel
def _normalise(cells: np.ndarray) -> None:
    for row in range(len(cells)):
        factor = np.float32(1) / _row_sum(cells, row)
        for k in range(unsigned(cells.shape[1])):
            cells[row, k] *= factor


def to_probabilities(
    scores: np.ndarray, scale: float, biases: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """Return p_k ∝ exp(scale × s_k + bias_k) for each row."""
    out = np.empty_like(scores) if out is None else out
    _logits(scores, np.float32(scale), biases, out)
    _normalise(np.exp(out, out=out))
    return out


@vector_kernel
def _leads(scores: np.ndarray) -> np.ndarray:
    leads, bits, topics = np.empty(len(scores), np.float32), scores.view(np.int32), scores.shape[1]
    for row in range(len(scores)):
        mean = _row_sum(scores, row) / topics if topics > 1 else 0
        leads[row] = max(row_maximum(bits, row) - mean, 0)
    return leads


def fits(
    scores: np.ndarray, lengths: np.ndarray, known: np.ndarray, unknown: np.ndarray
) -> np.ndarray:
    """Return each row's fit. `lengths` are from before scaling, which would hide vague wording."""
    words = known + unknown
    return _leads(scores) * np.sqrt(lengths / (words + 1) * (known + 0.5) / (words + 0.5))


class Scored(NamedTuple):
    tokenised: Tokenised
    probabilities: np.ndarray  # float32, texts x themes; NaN where the lexicon knows no word
    confidence: np.ndarray  # float32; 0 where the lexicon knows no word


class Scorer:
    """Scores batches of texts by a head. Make it once, and call it from one thread at a time."""

    def __init__(self, lexicon: Lexicon, head: Head, splits: Sequence[Split] = ()) -> None:
        self._read = Reader(lexicon, head.wording)
        self._head, self._table = head, laid_out(head.table)
        self._splits = [(split, Scorer(lexicon, split.head)) for split in splits]

    def _among_parts(self, weights: np.ndarray, texts: pa.Array, threads: int) -> np.ndarray:
        for (sources, parts, _), score in self._splits:
            weights = np.pad(weights, ((0, 0), (0, len(parts))))
            whole = weights[:, sources].sum(axis=1)
            rows = np.flatnonzero(whole >= _LEAST_SPLIT * weights.max(axis=1))
            best = score(texts.take(rows), threads).probabilities.argmax(axis=1)
            rows, best = rows[best > 0], best[best > 0]
            weights[np.ix_(rows, sources)] = 0
            weights[rows, np.array(parts)[best - 1]] = whole[rows]
        return weights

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
            confidence[block] = confidence_of(fit, _HALFWAY * head.usual_fit)

        in_blocks(threads, features.size, _DOCUMENTS_AT_ONCE, work)
        probabilities = self._among_parts(probabilities, texts, threads)
        probabilities[known == 0], confidence[known == 0] = np.nan, 0
        return Scored(tokenised, probabilities, confidence)


class _State(NamedTuple):
    scan: Prepared
    score: Scorer
    gauge: Callable[[Tokenised], np.ndarray] | None  # of the confidence, by the model's Scope

    @property
    def tokenise(self) -> Tokeniser:
        return self.scan.tokenise


@dataclass(frozen=True, eq=False)
class ThemesJob(ModelJob):
    """The scan by a model of themes. Its head gives the probabilities, the confidence, or both."""

    scan: ScanJob  # for all that the word counts give
    head: Head
    splits: Sequence[Split]
    is_direct: bool  # Otherwise the head gives only the confidence.
    doubt: Doubt

    @property
    def columns(self) -> pa.Schema:
        return pa.schema([*self.scan.columns, *self.doubt.columns])

    @property
    def statuses(self) -> Sequence[str]:
        return [*self.scan.statuses, *self.doubt.statuses]

    @property
    def summed(self) -> Sequence[str]:
        return self.scan.summed

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return self.scan.side_tables

    def prepare(self) -> _State:
        scorer, scope = Scorer(self.scan.lexicon, self.head, self.splits), self.doubt.scope
        return _State(self.scan.prepare(), scorer, scope.gauge() if scope else None)

    def start(self, prepared: _State, threads: int) -> _State:
        return prepared._replace(scan=self.scan.start(prepared.scan, threads))

    def weigh(self, state: _State, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        tokenised, probabilities, confidence = state.score(texts, threads)
        if self.is_direct:
            if state.scan.counts:
                state.scan.counts.add(tokenised.documents, mixtures=probabilities)
            weighed = self.scan.weighed(state.scan, tokenised, probabilities, texts, *stored)
        else:
            weighed = self.scan.weigh(state.scan, threads, texts, *stored)
        if self.doubt.limit is None:
            return weighed
        if state.gauge:
            confidence = state.gauge(tokenised)
        if state.scan.rare:
            confidence = np.maximum(
                confidence, state.scan.rare.probabilities(tokenised.documents).max(1)
            )
        return self.doubt.applied(weighed, confidence, tokenised)

    def finish(self, state: _State) -> SideRows:
        return self.scan.finish(state.scan)
