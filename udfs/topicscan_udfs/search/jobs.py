"""The two jobs of a search: one counts the query terms, and one scores every document.

    score = Σ_t weight_t idf_t c_t / (c_t + k1 (1 − b + b length / mean length))
    idf_t = log(1 + (N − df_t + ½) / (df_t + ½))

This is Lucene's BM25. The lexicon holds the wanted terms alone; other words only add to the length.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.jobs import Job, SideRows
from topicscan_udfs.engine.statuses import STATUS, statuses_of
from topicscan_udfs.kernels.documents import Documents, count_words, owners
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

SEARCH_TABLE = "search"
WHOLE_CORPUS = -1  # the term whose row counts all documents and all tokens
TERM_COLUMNS = pa.schema([(name, pa.int64()) for name in ("term", "documents", "tokens")])
HIT_COLUMNS = pa.schema([("query", pa.int32()), ("score", pa.float64()), ("document", pa.string())])
HIT_ORDER = [("query", "ascending"), ("score", "descending"), ("document", "ascending")]

K1, B = 1.2, 0.75
_FEW_TERMS = 3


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


def shortness(term_counts: np.ndarray) -> np.ndarray:
    """1 for a query of a few terms, and less for a longer one."""
    return np.sqrt(_FEW_TERMS / np.maximum(term_counts, _FEW_TERMS))


class WordScorer(NamedTuple):
    weights: csr_array  # terms x queries, idf included
    mean_length: float
    # Terms x queries, or None for plain BM25. A score is multiplied by 1 + the cube of the sum of
    # these over the document's terms, which rewards having every word of a short query.
    coverage: csr_array | None = None

    def scores(self, documents: Documents, lengths: np.ndarray) -> csr_array:
        """Documents x queries."""
        shape = documents.size, self.weights.shape[0]
        bags, counts = count_words(documents, shape[1])
        damping = K1 * (1 - B + B * lengths / self.mean_length)
        scores = csr_array((counts / (counts + damping[owners(bags)]), *bags), shape) @ self.weights
        if self.coverage is None:
            return scores
        covered = csr_array((np.ones(len(counts)), *bags), shape) @ self.coverage
        return scores + scores.multiply(covered.multiply(covered).multiply(covered))

    def one_by_one(self) -> Iterator["WordScorer"]:
        """A scorer for each query alone."""
        weights, coverage = self.weights.tocsc(), self.coverage
        coverage = None if coverage is None else coverage.tocsc()
        for query in range(weights.shape[1]):
            own = None if coverage is None else coverage[:, [query]]
            yield WordScorer(weights[:, [query]], self.mean_length, own)


@dataclass
class Hits:
    tokenise: Tokeniser
    depth: int
    rows: pa.Table
    least_scores: np.ndarray  # that can still make a query's list

    def add(self, queries: np.ndarray, scores: np.ndarray, names: pa.Array) -> None:
        found = pa.table([queries, scores, names], schema=HIT_COLUMNS)
        self.rows = pa.concat_tables([self.rows, found])
        if len(self.rows) > 2 * self.depth * len(self.least_scores):
            self.rows, ranks = _best(self.rows, self.depth)
            last = self.rows.filter(ranks == self.depth - 1)
            self.least_scores[last["query"].to_numpy()] = last["score"].to_numpy()


@dataclass(frozen=True, eq=False)
class SearchJob(_TermsJob):
    """Takes each document's name beside its text."""

    scorer: WordScorer
    depth: int

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SEARCH_TABLE: HIT_COLUMNS}

    def start(self, tokenise: Tokeniser, threads: int) -> Hits:
        least_scores = np.zeros(self.scorer.weights.shape[1])
        return Hits(tokenise, self.depth, HIT_COLUMNS.empty_table(), least_scores)

    def process(self, hits: Hits, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        tokenised = hits.tokenise(texts)
        scores = self.scorer.scores(tokenised.documents, tokenised.lengths).tocoo()
        good = scores.data >= hits.least_scores[scores.col]
        hits.add(scores.col[good], scores.data[good], extras[0].take(scores.row[good]))
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self, hits: Hits) -> SideRows:
        for batch in _best(hits.rows, self.depth)[0].to_batches(1 << 16):
            yield SEARCH_TABLE, batch
