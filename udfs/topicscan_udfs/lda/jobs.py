"""The two visits that an LDA model makes to a corpus: the scan, and the evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.jobs import Columns, RowJob
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.input.graph_columns import stored_spans, with_stored_statuses
from topicscan_udfs.kernels.documents import Documents, offsets_of, take
from topicscan_udfs.lda.baseline import fit_of
from topicscan_udfs.lda.coherence import WINDOW_COUNTS, TopWords, window_columns
from topicscan_udfs.lda.completion import (
    COMPLETION_COLUMNS,
    LOG_SCALE,
    completion_columns,
    halves,
    log_likelihoods,
)
from topicscan_udfs.lda.inference import Inference, infer_mixtures
from topicscan_udfs.lda.mixtures import MixtureLayout, TokenTopics, top_token_topics
from topicscan_udfs.lda.refining import ExpectedCounts, doubt_in
from topicscan_udfs.lda.topics import TopicCounts, Topics, from_counts
from topicscan_udfs.text.columns import TOKEN_COLUMNS, token_columns
from topicscan_udfs.text.locating import places
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

COUNTS_TABLE = "counts"
# They are not written, so their names must not bar a column that the user keeps.
FIT_COLUMNS = pa.schema({"_scored_tokens": pa.int64(), "_log_likelihood": pa.int64()})


class Prepared(NamedTuple):
    tokenise: Tokeniser
    topics: Topics


@dataclass(frozen=True, eq=False)
class _LdaJob:
    lexicon: Lexicon
    counts: TopicCounts  # sparse to travel; each worker makes its own dense Φ
    inference: Inference

    def prepare(self) -> Prepared:
        return Prepared(self.lexicon.tokeniser(), from_counts(self.counts))


@dataclass(frozen=True, eq=False)
class ScanJob(_LdaJob):
    layout: MixtureLayout
    refine: bool
    fit_step: int  # FIT_COLUMNS score one document in so many
    is_common: np.ndarray  # the words that they score

    @property
    def columns(self) -> pa.Schema:
        return pa.schema([*self.layout.columns, *FIT_COLUMNS])

    def start(self, prepared: Prepared, threads: int) -> "_ScanTask":
        counts = (
            ExpectedCounts(prepared.topics, doubt_in(self.counts), threads) if self.refine else None
        )
        return _ScanTask(self, prepared, threads, counts)


class _ScanTask(NamedTuple):
    job: ScanJob
    prepared: Prepared
    threads: int
    counts: ExpectedCounts | None

    def visit(self, texts: pa.Array, *stored: pa.Array) -> Columns:
        (tokenise, topics), layout = self.prepared, self.job.layout
        tokenised = tokenise(texts)
        documents, tokens = tokenised.documents, None
        mixtures = infer_mixtures(documents, topics, self.job.inference, self.threads)
        if self.counts:
            self.counts.add(documents, mixtures)
        if layout.tokens:
            forms = tokenise.forms(texts)
            spans = (
                stored_spans(texts, *stored) if stored else places(forms, holds_tokens(texts.type))
            )
            tokens = TokenTopics(
                spans[forms.codes >= 0], *top_token_topics(documents, topics.phi, mixtures)
            )
        columns = token_columns(tokenised) | layout.fill(documents, mixtures, tokens)
        return with_stored_statuses(columns | self._fit(documents), *stored)

    def _fit(self, documents: Documents) -> Columns:
        """Completion of the documents that a sum of their words picks, wherever they are stored."""
        sums = np.diff(offsets_of(documents.words)[documents.offsets])
        rows = np.flatnonzero(sums % self.job.fit_step == 0)
        scored, logs = fit_of(take(documents, rows), self.job.is_common, self.prepared.topics)
        found = np.zeros((2, documents.size), np.int64)
        found[:, rows] = scored, np.rint(logs * LOG_SCALE)
        return dict(zip(FIT_COLUMNS.names, map(pa.array, found), strict=True))

    def finish(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        if self.counts:
            yield from ((COUNTS_TABLE, batch) for batch in self.counts.batches())


@dataclass(frozen=True, eq=False)
class CompletionJob(_LdaJob, RowJob):
    unigram: np.ndarray
    top: TopWords

    columns = pa.schema([*TOKEN_COLUMNS, *COMPLETION_COLUMNS, WINDOW_COUNTS])

    def visit(self, prepared: Prepared, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        tokenised, topics = prepared.tokenise(texts), prepared.topics
        seen, scored = halves(tokenised.documents)
        mixtures = infer_mixtures(seen, topics, self.inference, threads)
        logs = log_likelihoods(scored, topics.phi, mixtures)
        columns = token_columns(tokenised) | completion_columns(scored, logs, self.unigram)
        return columns | window_columns(tokenised.documents, self.top)
