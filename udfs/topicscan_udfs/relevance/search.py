"""The jobs of a search, and the words that relevance feedback adds to a query.

One job counts the query terms, and another scores every document by Lucene's BM25:

    score = Σ_t weight_t idf_t c_t / (c_t + k1 (1 − b + b length / mean length))
    idf_t = log(1 + (N − df_t + ½) / (df_t + ½))

The lexicon holds the wanted terms alone. Other words only add to a document's length.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, count_words, owners
from topicscan_udfs.relevance.roles import (
    Plan,
    RelevantSet,
    RolePriors,
    fit_in_process,
    relevant_set,
    usual_alpha,
)
from topicscan_udfs.runtime.jobs import (
    OK,
    STATUS,
    Columns,
    Job,
    Probe,
    SideRows,
    largest,
    lists_of,
    null_where,
    statuses_of,
)
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

SEARCH_TABLE = "search"
_WHOLE_CORPUS = -1  # the term whose row counts all documents and all tokens
_TERM_SCHEMA = pa.schema([(name, pa.int64()) for name in ("term", "documents", "tokens")])
_HIT_SCHEMA = pa.schema([("query", pa.int32()), ("score", pa.float64()), ("document", pa.string())])
HIT_ORDER = [("query", "ascending"), ("score", "descending"), ("document", "ascending")]

_K1, _B = 1.2, 0.75  # Lucene's defaults
_FEW_TERMS = 3  # A query of up to this many is short.

_Counting = tuple[Tokeniser, np.ndarray]  # with the sums so far: [documents or tokens, term]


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


@dataclass(frozen=True, eq=False)
class CountJob(_TermsJob):
    """Counts the documents and the tokens of each term, and last of the whole corpus."""

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SEARCH_TABLE: _TERM_SCHEMA}

    def start(self, tokenise: Tokeniser, threads: int) -> _Counting:
        return tokenise, np.zeros((2, len(self.lexicon.terms) + 1), np.int64)

    def process(self, state: _Counting, threads: int, texts: pa.Array, *_: pa.Array) -> Columns:
        tokenise, sums = state
        tokenised, size = tokenise(texts), sums.shape[1]
        sums[0] += np.bincount(count_words(tokenised.documents, size)[0].words, minlength=size)
        sums[1] += np.bincount(tokenised.documents.words, minlength=size)
        sums[:, _WHOLE_CORPUS] += len(texts), tokenised.lengths.sum()
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self, state: _Counting) -> SideRows:
        _, sums = state
        terms = np.flatnonzero(sums[0])
        terms[-1] = _WHOLE_CORPUS
        yield SEARCH_TABLE, pa.record_batch([terms, *sums[:, terms]], schema=_TERM_SCHEMA)


def shortness(term_counts: np.ndarray) -> np.ndarray:
    """Return 1 for a query of a few terms, and less for a longer one."""
    return np.sqrt(_FEW_TERMS / np.maximum(term_counts, _FEW_TERMS))


class WordScorer(NamedTuple):
    weights: csr_array  # terms x queries, idf included
    mean_length: float
    # Terms x queries, or None for plain BM25. A score is multiplied by 1 + the cube of the sum of
    # these over the document's terms, which rewards having every word of a short query.
    coverage: csr_array | None = None

    def scores(self, documents: Documents, lengths: np.ndarray) -> csr_array:
        """Return the scores, documents x queries."""
        shape = documents.size, self.weights.shape[0]
        bags, counts = count_words(documents, shape[1])
        damping = _K1 * (1 - _B + _B * lengths / self.mean_length)
        scores = csr_array((counts / (counts + damping[owners(bags)]), *bags), shape) @ self.weights
        if self.coverage is None:
            return scores
        covered = csr_array((np.ones(len(counts)), *bags), shape) @ self.coverage
        return scores + scores.multiply(covered.multiply(covered).multiply(covered))

    def one_by_one(self) -> Iterator["WordScorer"]:
        """Yield a scorer for each query alone."""
        weights = self.weights.tocsc()
        coverage = None if self.coverage is None else self.coverage.tocsc()
        for query in range(weights.shape[1]):
            own = None if coverage is None else coverage[:, [query]]
            yield WordScorer(weights[:, [query]], self.mean_length, own)


def _top_hits(hits: pa.Table, depth: int) -> tuple[pa.Table, np.ndarray]:
    """Return each query's first hits, and their ranks from 0."""
    hits = hits.take(pc.sort_indices(hits, HIT_ORDER))
    queries = hits["query"].to_numpy()
    ranks = np.arange(len(hits)) - np.searchsorted(queries, queries)
    return hits.filter(ranks < depth), ranks[ranks < depth]


@dataclass
class _Hits:
    """A partition's best hits so far."""

    tokenise: Tokeniser
    depth: int
    rows: pa.Table
    least_scores: np.ndarray  # that can still make a query's list

    def add(self, queries: np.ndarray, scores: np.ndarray, names: pa.Array) -> None:
        found = pa.table([queries, scores, names], schema=_HIT_SCHEMA)
        self.rows = pa.concat_tables([self.rows, found])
        if len(self.rows) > 2 * self.depth * len(self.least_scores):
            self.rows, ranks = _top_hits(self.rows, self.depth)
            last = self.rows.filter(ranks == self.depth - 1)
            self.least_scores[last["query"].to_numpy()] = last["score"].to_numpy()


@dataclass(frozen=True, eq=False)
class SearchJob(_TermsJob):
    """Finds each query's best documents. It takes each document's name beside its text."""

    scorer: WordScorer
    depth: int

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {SEARCH_TABLE: _HIT_SCHEMA}

    def start(self, tokenise: Tokeniser, threads: int) -> _Hits:
        least_scores = np.zeros(self.scorer.weights.shape[1])
        return _Hits(tokenise, self.depth, _HIT_SCHEMA.empty_table(), least_scores)

    def process(self, hits: _Hits, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        tokenised = hits.tokenise(texts)
        scores = self.scorer.scores(tokenised.documents, tokenised.lengths).tocoo()
        good = scores.data >= hits.least_scores[scores.col]
        hits.add(scores.col[good], scores.data[good], extras[0].take(scores.row[good]))
        return {STATUS: statuses_of(tokenised.documents, tokenised.form_counts)}

    def finish(self, hits: _Hits) -> SideRows:
        for batch in _top_hits(hits.rows, self.depth)[0].to_batches(1 << 16):
            yield SEARCH_TABLE, batch


# A search that also compares a model's topics.

MOST_TOPICS = 64  # of a query, and of a feedback document. The rest weigh next to nothing.
# Every document has a little of every topic. One with no word of the query needs this similarity.
_LEAST_SIMILARITY = 0.4
_MOST_CELLS = 1 << 21  # documents times queries, at a time


@dataclass(frozen=True, eq=False)
class MixtureJob(Job):
    """Gives each document's largest topics."""

    model: ModelJob
    reads_parses: bool  # The model reads the column that follows the texts, in their place.

    columns = pa.schema({"topics": pa.list_(pa.int32()), "shares": pa.list_(pa.float32())})

    @property
    def network_probe(self) -> Probe | None:
        return self.model.network_probe

    def prepare(self) -> object:
        return self.model.prepare()

    def start(self, prepared: object, threads: int) -> object:
        return self.model.start(prepared, threads)

    def mixtures(self, state: object, threads: int, texts: pa.Array, *more: pa.Array) -> np.ndarray:
        """Return documents x topics, with zeros for a document that has no topic."""
        if self.reads_parses:
            texts, more = null_where(np.asarray(texts.is_null()), more[0]), more[1:]
        return np.nan_to_num(self.model.weigh(state, threads, texts, *more).weights)

    def process(self, state: object, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        mixtures = self.mixtures(state, threads, texts, *extras)
        size = min(MOST_TOPICS, mixtures.shape[1])
        topics, shares = largest(mixtures, size)
        sizes = np.full(len(texts), size)
        return {
            STATUS: pa.repeat(OK, len(texts)),
            "topics": lists_of(pa.array(topics.ravel(), pa.int32()), sizes),
            "shares": lists_of(pa.array(shares.ravel(), pa.float32()), sizes),
        }


@dataclass(frozen=True, eq=False)
class TopicSearchJob(Job):
    """Adds to the words' score: weight × Σ_k √(the query's share of topic k × the document's).

    It takes each document's name beside its text, and then whatever the model takes.
    """

    words: SearchJob
    topics: MixtureJob
    roots: csr_array  # queries x topics: the roots of the shares
    weights: np.ndarray  # per query: of the similarity

    columns = SearchJob.columns

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return self.words.side_tables

    @property
    def network_probe(self) -> Probe | None:
        return self.topics.network_probe

    def prepare(self) -> tuple[Tokeniser, object]:
        return self.words.prepare(), self.topics.prepare()

    def start(self, prepared: tuple[Tokeniser, object], threads: int) -> tuple[_Hits, object]:
        return self.words.start(prepared[0], threads), self.topics.start(prepared[1], threads)

    def process(
        self, state: tuple[_Hits, object], threads: int, texts: pa.Array, *extras: pa.Array
    ) -> Columns:
        (hits, scanning), names = state, extras[0]
        tokenised = hits.tokenise(texts)
        by_words = self.words.scorer.scores(tokenised.documents, tokenised.lengths)
        mixtures = self.topics.mixtures(scanning, threads, texts, *extras[1:])
        step = _MOST_CELLS // len(self.weights)
        for rows in (slice(first, first + step) for first in range(0, len(texts), step)):
            # Sparse times dense sums each cell alone; BLAS would vary with the batch.
            similarity = (self.roots @ np.sqrt(mixtures[rows].T, dtype=float, order="C")).T
            scores = by_words[rows].toarray()
            is_found = (scores > 0) | ((similarity >= _LEAST_SIMILARITY) & (self.weights > 0))
            scores += self.weights * similarity
            found, queries = np.nonzero(is_found & (scores >= hits.least_scores))
            hits.add(queries.astype(np.int32), scores[found, queries], names[rows].take(found))
        return {STATUS: pa.repeat(OK, len(texts))}

    def finish(self, state: tuple[_Hits, object]) -> SideRows:
        return self.words.finish(state[0])


# The words that each query's feedback documents add to it.

# A search never lists the corpus's words, so Vβ is that of a vocabulary of 10,000.
_BETA, _BETA_TOTAL = 0.01, 100.0
_SWEEPS = 40


class FeedbackSet(NamedTuple):
    documents: Documents
    weights: np.ndarray  # per document


def ranking_weights(scores: Sequence[float]) -> np.ndarray:
    """Weigh ranked documents by their squared scores, or by rank if any score is not positive."""
    if scores and min(scores) > 0:
        return np.square(np.divide(scores, max(scores)))
    return 1 / np.sqrt(np.arange(len(scores)) + 1)


def _weighted_set(number: int, feedback: FeedbackSet, seed: int) -> RelevantSet:
    """Return a set in which a word counts by the root of its repeats, and a long text less."""
    fitted = relevant_set(number, feedback.documents, seed)
    _, repeats = count_words(fitted.documents, len(fitted.words))
    lengths = feedback.documents.lengths
    weights = np.repeat(feedback.weights / np.maximum(lengths, 1) ** 0.75, lengths)
    return fitted._replace(token_weights=weights / np.sqrt(np.repeat(repeats, repeats)))


def query_topics(
    sets: Sequence[FeedbackSet], counts: TermFrequencies, is_batch: bool, seed: int, threads: int
) -> csr_array:
    """Return queries x terms: a term's idf times its weighted count in the query's topic."""
    relevant_sets = [_weighted_set(number, feedback, seed) for number, feedback in enumerate(sets)]
    priors = RolePriors(usual_alpha(counts.all_tokens / counts.all_documents), _BETA, _BETA_TOTAL)
    plan = Plan(is_batch, _SWEEPS, priors, seed)
    topics = fit_in_process(plan, relevant_sets, counts.tokens, counts.all_tokens, threads).relevant
    topics.data *= counts.idf[topics.indices]
    return topics


def addable(terms: Sequence[str], rules: TextRules) -> np.ndarray:
    """Mark the terms that may be added to a query. Numbers and single letters make poor ones."""
    is_word = np.array([len(term) > 1 and not term.isdecimal() for term in terms], bool)
    return is_word | rules.ready_tokens


def mix_terms(
    own: Mapping[str, float], added: Mapping[str, float], own_share: float
) -> dict[str, float]:
    """Mix two sets of weighted terms into one that sums to 1, heaviest first."""
    weights: dict[str, float] = {}
    for part, share in ((own, own_share if added else 1), (added, 1 - own_share)):
        for term, weight in part.items():
            weights[term] = weights.get(term, 0) + share * weight / sum(part.values())
    return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0])))


def best_terms(
    topics: csr_array, terms: Sequence[str], usable: np.ndarray, size: int
) -> Iterator[dict[str, float]]:
    """Yield the `size` heaviest usable terms of each row, with their weights."""
    for start, end in pairwise(topics.indptr):
        numbers, weights = topics.indices[start:end], topics.data[start:end]
        best = np.argsort(-weights, kind="stable")
        best = best[usable[numbers[best]] & (weights[best] > 0)][:size]
        yield {terms[numbers[at]]: float(weights[at]) for at in best}
