"""The two visits of a search: one counts the query terms, and one scores every document.

    score = Σ_t weight_t idf_t c_t / (c_t + k1 (1 − b + b length / mean length))
    idf_t = log(1 + (N − df_t + ½) / (df_t + ½))

This is Lucene's BM25. The lexicon holds the wanted terms alone; other words only add to the length.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.engine.jobs import STATUS, Columns, statuses_of
from topicscan_udfs.kernels.documents import count_words, owners
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

SIDE_TABLE = "search"
WHOLE_CORPUS = -1  # the term whose row counts all documents and all tokens
COUNT_COLUMNS = pa.schema([(name, pa.int64()) for name in ("term", "documents", "tokens")])
HIT_COLUMNS = pa.schema([("query", pa.int32()), ("score", pa.float64()), ("document", pa.string())])
HIT_ORDER = [("query", "ascending"), ("score", "descending"), ("document", "ascending")]

K1, B = 1.2, 0.75


class TermFrequencies(NamedTuple):
    documents: np.ndarray
    tokens: np.ndarray
    all_documents: int
    all_tokens: int

    @property
    def idf(self) -> np.ndarray:
        return np.log1p((self.all_documents - self.documents + 0.5) / (self.documents + 0.5))


@dataclass(frozen=True, eq=False)
class _TermsJob:
    lexicon: Lexicon
    columns = pa.schema([])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()


@dataclass(frozen=True, eq=False)
class CountJob(_TermsJob):
    def start(self, tokenise: Tokeniser, _threads: int) -> "_CountTask":
        return _CountTask(tokenise, np.zeros((2, len(self.lexicon.terms) + 1), np.int64))


class _CountTask(NamedTuple):
    tokenise: Tokeniser
    sums: np.ndarray  # documents and tokens of each term, and last of the whole corpus

    def visit(self, texts: pa.Array, *_: pa.Array) -> Columns:
        tokenised, size = self.tokenise(texts), self.sums.shape[1]
        self.sums[0] += np.bincount(count_words(tokenised.documents, size)[0].words, minlength=size)
        self.sums[1] += np.bincount(tokenised.documents.words, minlength=size)
        self.sums[:, WHOLE_CORPUS] += len(texts), tokenised.lengths.sum()
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        terms = np.flatnonzero(self.sums[0])
        terms[-1] = WHOLE_CORPUS
        yield SIDE_TABLE, pa.record_batch([terms, *self.sums[:, terms]], schema=COUNT_COLUMNS)


@dataclass(frozen=True, eq=False)
class SearchJob(_TermsJob):
    """Takes each document's name beside its text."""

    weights: csr_array  # terms x queries, idf included
    mean_length: float
    depth: int

    def start(self, tokenise: Tokeniser, _threads: int) -> "_SearchTask":
        return _SearchTask(self, tokenise)


def _best(hits: pa.Table, depth: int) -> tuple[pa.Table, np.ndarray]:
    """Each query's first hits, and their ranks from 0."""
    hits = hits.take(pc.sort_indices(hits, HIT_ORDER))
    queries = hits["query"].to_numpy()
    ranks = np.arange(len(hits)) - np.searchsorted(queries, queries)
    return hits.filter(ranks < depth), ranks[ranks < depth]


class _SearchTask:
    def __init__(self, job: SearchJob, tokenise: Tokeniser) -> None:
        self._job, self._tokenise = job, tokenise
        self._hits = HIT_COLUMNS.empty_table()
        self._least_scores = np.zeros(job.weights.shape[1])  # that can still make a query's list

    def visit(self, texts: pa.Array, *extras: pa.Array) -> Columns:
        job, tokenised, [names] = self._job, self._tokenise(texts), extras
        bags, counts = count_words(tokenised.documents, len(job.lexicon.terms))
        damping = K1 * (1 - B + B * tokenised.lengths / job.mean_length)
        saturated = counts / (counts + damping[owners(bags)])
        scores = (
            csr_array((saturated, *bags), (len(texts), len(job.lexicon.terms))) @ job.weights
        ).tocoo()
        good = scores.data >= self._least_scores[scores.col]
        found = [scores.col[good], scores.data[good], names.take(scores.row[good])]
        self._hits = pa.concat_tables([self._hits, pa.table(found, schema=HIT_COLUMNS)])
        if len(self._hits) > 2 * job.depth * len(self._least_scores):
            self._hits, ranks = _best(self._hits, job.depth)
            last = self._hits.filter(ranks == job.depth - 1)
            self._least_scores[last["query"].to_numpy()] = last["score"].to_numpy()
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        for batch in _best(self._hits, self._job.depth)[0].to_batches(1 << 16):
            yield SIDE_TABLE, batch
