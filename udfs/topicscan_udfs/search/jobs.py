"""The two jobs of a search: one counts the query terms, and one scores every document.

    score = Σ_t weight_t idf_t c_t / (c_t + k1 (1 − b + b length / mean length))
    idf_t = log(1 + (N − df_t + ½) / (df_t + ½))

This is Lucene's BM25. The lexicon holds the wanted terms alone; other words only add to the length.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.jobs import Job, SideRows
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.kernels.documents import count_words, owners
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

SEARCH_TABLE = "search"
WHOLE_CORPUS = -1  # the term whose row counts all documents and all tokens
TERM_COLUMNS = pa.schema([(name, pa.int64()) for name in ("term", "documents", "tokens")])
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
class _TermsJob(Job):
    lexicon: Lexicon
    columns = pa.schema([])

    def prepare(self) -> Tokeniser:
        return self.lexicon.tokeniser()


def _best(hits: pa.Table, depth: int) -> tuple[pa.Table, np.ndarray]:
    """Each query's first hits, and their ranks from 0."""
    hits = hits.take(pc.sort_indices(hits, HIT_ORDER))
    queries = hits["query"].to_numpy()
    ranks = np.arange(len(hits)) - np.searchsorted(queries, queries)
    return hits.filter(ranks < depth), ranks[ranks < depth]


@dataclass(frozen=True, eq=False)
class CountJob(_TermsJob):
    """Its state has the documents and the tokens of each term, and last of the whole corpus."""

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SEARCH_TABLE: TERM_COLUMNS}

    def start(self, tokenise: Tokeniser, threads: int) -> tuple[Tokeniser, np.ndarray]:
        return tokenise, np.zeros((2, len(self.lexicon.terms) + 1), np.int64)

    def process(self, state: Any, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        tokenise, sums = state
        tokenised, size = tokenise(texts), sums.shape[1]
        sums[0] += np.bincount(count_words(tokenised.documents, size)[0].words, minlength=size)
        sums[1] += np.bincount(tokenised.documents.words, minlength=size)
        sums[:, WHOLE_CORPUS] += len(texts), tokenised.lengths.sum()
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self, state: tuple[Tokeniser, np.ndarray]) -> SideRows:
        terms = np.flatnonzero(state[1][0])
        terms[-1] = WHOLE_CORPUS
        yield SEARCH_TABLE, pa.record_batch([terms, *state[1][:, terms]], schema=TERM_COLUMNS)


@dataclass
class _Hits:
    tokenise: Tokeniser
    rows: pa.Table
    least_scores: np.ndarray  # that can still make a query's list


@dataclass(frozen=True, eq=False)
class SearchJob(_TermsJob):
    """Takes each document's name beside its text."""

    weights: csr_array  # terms x queries, idf included
    mean_length: float
    depth: int

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SEARCH_TABLE: HIT_COLUMNS}

    def start(self, tokenise: Tokeniser, threads: int) -> _Hits:
        return _Hits(tokenise, HIT_COLUMNS.empty_table(), np.zeros(self.weights.shape[1]))

    def process(self, hits: _Hits, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        tokenised, names, terms = hits.tokenise(texts), extras[0], len(self.lexicon.terms)
        bags, counts = count_words(tokenised.documents, terms)
        damping = K1 * (1 - B + B * tokenised.lengths / self.mean_length)
        saturated = counts / (counts + damping[owners(bags)])
        scores = (csr_array((saturated, *bags), (len(texts), terms)) @ self.weights).tocoo()
        good = scores.data >= hits.least_scores[scores.col]
        found = [scores.col[good], scores.data[good], names.take(scores.row[good])]
        hits.rows = pa.concat_tables([hits.rows, pa.table(found, schema=HIT_COLUMNS)])
        if len(hits.rows) > 2 * self.depth * len(hits.least_scores):
            hits.rows, ranks = _best(hits.rows, self.depth)
            last = hits.rows.filter(ranks == self.depth - 1)
            hits.least_scores[last["query"].to_numpy()] = last["score"].to_numpy()
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self, hits: _Hits) -> SideRows:
        for batch in _best(hits.rows, self.depth)[0].to_batches(1 << 16):
            yield SEARCH_TABLE, batch
