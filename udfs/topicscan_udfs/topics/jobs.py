"""The jobs that apply a topic model's word counts: to scan, and to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.kernels.documents import Documents, from_lists, offsets_of, owners, take
from topicscan_udfs.readers.graphs import stored_spans, with_stored_statuses
from topicscan_udfs.runtime.jobs import (
    STATUS,
    SUMS_TABLE,
    UNSURE,
    Columns,
    Job,
    SideRows,
    holds_tokens,
    null_where,
)
from topicscan_udfs.text.jobs import (
    NO_TOPIC,
    TOKEN_COLUMNS,
    Coloured,
    ModelJob,
    Weighed,
    coloured,
    known_words,
    token_columns,
)
from topicscan_udfs.text.tokeniser import Lexicon, Tokenised, Tokeniser, original_spans
from topicscan_udfs.topics.inference import (
    Inference,
    TopicCounts,
    Topics,
    from_counts,
    infer_mixtures,
)
from topicscan_udfs.topics.mixtures import (
    COUNT_COLUMNS,
    ExpectedCounts,
    MixtureLayout,
    TokenTopics,
    smoothing_for,
)
from topicscan_udfs.topics.rare import (
    RareTest,
    RareTheme,
    Scope,
    ordinary_and_rare,
    with_rare_weights,
)
from topicscan_udfs.topics.scores import (
    COMPLETION_COLUMNS,
    LOG_SCALE,
    TopWords,
    completion_columns,
    count_windows,
    fit_of,
    halves,
    log_likelihoods,
)

COUNTS_TABLE, CONFIDENCE = "counts", "confidence"
FIT_COLUMNS = pa.schema({"_scored_tokens": pa.int64(), "_log_likelihood": pa.int64()})
_WINDOW_SUMS = pa.schema([("cell", pa.int64()), ("windows", pa.int64())])
_LEAST_PHI = 1e-12  # so that a rare theme gives every word some probability
# A word tells of a topic if it is so many times as common there as elsewhere, and is no rarity.
_TELLING_LIFT, _TELLING_SHARE = 3, 0.002


class Doubt(NamedTuple):
    """When a job of themes or of classes leaves a row unsure."""

    scope: Scope | None  # A model of 0.1.0 has none.
    min_confidence: float | None  # The user's own limit, which also asks for the column.

    @property
    def limit(self) -> float | None:
        if self.scope and self.min_confidence is None:
            return self.scope.limit
        return self.min_confidence

    @property
    def columns(self) -> list[tuple[str, pa.DataType]]:
        return [] if self.min_confidence is None else [(CONFIDENCE, pa.float32())]

    @property
    def statuses(self) -> list[str]:
        return [] if self.limit is None else [UNSURE]

    def applied(self, weighed: Weighed, confidence: np.ndarray, words: Tokenised) -> Weighed:
        """Take the answers from the rows below the limit. Their counts of words stay."""
        has_words = words.documents.lengths > 0
        is_unsure = has_words & (confidence < np.float32(self.limit or 0))

        def columns() -> Columns:
            found = weighed.columns()
            if is_unsure.any():
                answers = found.keys() - {STATUS, *TOKEN_COLUMNS.names, *FIT_COLUMNS.names}
                found |= {name: null_where(is_unsure, found[name]) for name in answers}
                found[STATUS] = pc.if_else(is_unsure, UNSURE, found[STATUS])
            return found | {name: pa.array(confidence, mask=~has_words) for name, _ in self.columns}

        weights = np.where(is_unsure[:, None], np.nan, weighed.weights)
        return weighed._replace(weights=weights, columns=columns)


class Prepared(NamedTuple):
    tokenise: Tokeniser
    topics: Topics
    rare: RareTest | None = None
    counts: ExpectedCounts | None = None  # of one partition


_Scoring = tuple[Prepared, np.ndarray]  # with a partition's window counts


@dataclass(frozen=True, eq=False)
class ScanJob(ModelJob):
    """The job that gives each text its mixture of topics."""

    lexicon: Lexicon
    counts: TopicCounts  # sparse to travel; each worker makes its own dense Φ
    inference: Inference
    layout: MixtureLayout
    fit_step: int  # FIT_COLUMNS score one document in so many
    is_common: np.ndarray  # the words that they score
    rare: Mapping[int, RareTheme]
    refines: bool  # whether it leaves the counts that refine the model

    @property
    def columns(self) -> pa.Schema:
        return pa.schema([*self.layout.columns, *FIT_COLUMNS])

    @property
    def statuses(self) -> Sequence[str]:
        return self.layout.statuses

    @property
    def summed(self) -> Sequence[str]:
        return [*TOKEN_COLUMNS.names, *FIT_COLUMNS.names]

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {COUNTS_TABLE: COUNT_COLUMNS} if self.refines else {}

    def prepare(self) -> Prepared:
        topics, rare = ordinary_and_rare(self.counts, self.rare, self.lexicon.terms)
        return Prepared(self.lexicon.tokeniser(), topics, rare)

    def start(self, prepared: Prepared, threads: int) -> Prepared:
        if not self.refines:
            return prepared
        counts = ExpectedCounts(prepared.topics, smoothing_for(self.counts), threads)
        return prepared._replace(counts=counts)

    def weigh(self, state: Prepared, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        tokenised = state.tokenise(texts)
        mixtures = infer_mixtures(tokenised.documents, state.topics, self.inference, threads)
        if state.counts:
            state.counts.add(tokenised.documents)
        return self.weighed(state, tokenised, mixtures, texts, *stored)

    def _token_topics(
        self, documents: Documents, phi: np.ndarray, mixtures: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.rare:  # Their words are put back, in a copy of the rows that are needed.
            words, indices = np.unique(documents.words, return_inverse=True)
            own, phi = self.counts.counts[:, [*self.rare]], phi[words]
            phi[:, [*self.rare]] = own[words].toarray() / own.sum(axis=0).clip(1e-9) + _LEAST_PHI
            documents = documents._replace(words=indices.astype(np.int32))
        return self.layout.token_topics(documents, phi, mixtures)

    def _is_telling(self, documents: Documents, mixtures: np.ndarray) -> np.ndarray:
        """Return whether each token sets its document's largest topic apart from the others."""
        counts, topics = self.counts.counts, mixtures.argmax(axis=1)[owners(documents)]
        sizes, own = counts.sum(axis=0), counts[documents.words, topics]
        elsewhere = (counts.sum(axis=1)[documents.words] - own) / (sizes.sum() - sizes[topics] + 1)
        return own >= sizes[topics] * np.maximum(_TELLING_LIFT * elsewhere, _TELLING_SHARE)

    def weighed(
        self,
        state: Prepared,
        tokenised: Tokenised,
        mixtures: np.ndarray,
        texts: pa.Array,
        *stored: pa.Array,
    ) -> Weighed:
        """Return all that follows from the mixtures, however they were found."""
        documents, phi = tokenised.documents, state.topics.phi
        if state.rare:
            mixtures = with_rare_weights(
                mixtures, [*self.rare], state.rare.probabilities(documents)
            )
        shown = self.layout.shown(mixtures)

        def token_topics() -> TokenTopics:
            forms, are_tokens = state.tokenise.forms(texts), holds_tokens(texts.type)
            spans = stored_spans(texts, *stored) if stored else original_spans(forms, are_tokens)
            topics, weights = self._token_topics(documents, phi, mixtures)
            return TokenTopics(spans[forms.codes >= 0], topics, weights)

        def columns() -> Columns:
            tokens = token_topics() if self.layout.tokens else None
            found = self.layout.fill(tokenised, shown, tokens)
            return with_stored_statuses(found | self._fit(documents, state.topics), *stored)

        def colour(rows: np.ndarray) -> list[Coloured]:
            chosen = texts.take(rows)
            words, spans = known_words(state.tokenise, chosen)
            largest = shown[rows].argmax(axis=1)[owners(words)]
            topics = np.where(self._is_telling(words, mixtures[rows]), largest, NO_TOPIC)
            return coloured(chosen, words.offsets, spans, topics)

        return Weighed(shown, columns, texts.take, colour, documents)

    def _fit(self, documents: Documents, topics: Topics) -> Columns:
        """Return FIT_COLUMNS, for documents picked by a sum of their words, not by their rows."""
        sums = np.diff(offsets_of(documents.words)[documents.offsets])
        rows = np.flatnonzero(sums % self.fit_step == 0)
        scored, logs = fit_of(take(documents, rows), self.is_common, topics)
        found = np.zeros((2, documents.size), np.int64)
        found[:, rows] = scored, np.rint(logs * LOG_SCALE)
        return dict(zip(FIT_COLUMNS.names, map(pa.array, found), strict=True))

    def finish(self, state: Prepared) -> SideRows:
        if state.counts:
            yield from ((COUNTS_TABLE, batch) for batch in state.counts.batches())


@dataclass(frozen=True, eq=False)
class ScoringJob(Job):
    """A job that scores by document completion, and counts windows for NPMI in its side table."""

    unigram: np.ndarray
    top: TopWords

    columns = pa.schema([*TOKEN_COLUMNS, *COMPLETION_COLUMNS])
    summed = columns.names

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SUMS_TABLE: _WINDOW_SUMS}

    def start(self, prepared: Prepared, threads: int) -> _Scoring:
        return prepared, count_windows(from_lists([]), self.top)

    def scores(
        self, whole: Documents, scored: Documents, logs: np.ndarray, windows: np.ndarray
    ) -> Columns:
        """Return COMPLETION_COLUMNS, and add the `whole` documents' windows to `windows`."""
        windows += count_windows(whole, self.top)
        return completion_columns(scored, logs, self.unigram)

    def finish(self, state: _Scoring) -> SideRows:
        _, windows = state
        yield SUMS_TABLE, pa.record_batch([np.arange(len(windows)), windows], _WINDOW_SUMS)


@dataclass(frozen=True, eq=False)
class CompletionJob(ScoringJob):
    """The job that infers from every other word of a document, and scores the rest."""

    lexicon: Lexicon
    counts: TopicCounts
    inference: Inference

    def prepare(self) -> Prepared:
        return Prepared(self.lexicon.tokeniser(), from_counts(self.counts))

    def process(self, state: _Scoring, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        prepared, windows = state
        tokenised, topics = prepared.tokenise(texts), prepared.topics
        seen, scored = halves(tokenised.documents)
        mixtures = infer_mixtures(seen, topics, self.inference, threads)
        logs = log_likelihoods(scored, topics.phi, mixtures)
        return token_columns(tokenised) | self.scores(tokenised.documents, scored, logs, windows)
