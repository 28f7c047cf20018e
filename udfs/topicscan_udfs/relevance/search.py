"""The jobs of a search, and the words that feedback adds to a query."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, count_words, owners
from topicscan_udfs.relevance.roles import (
    Plan,
    RelevantSet,
    RolePriors,
    fit_here,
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

# The two jobs of a search: one counts the query terms, and one scores every document.
#
#     score = Σ_t weight_t idf_t c_t / (c_t + k1 (1 − b + b length / mean length))
#     idf_t = log(1 + (N − df_t + ½) / (df_t + ½))
#
# This is Lucene's BM25. The lexicon holds the wanted terms alone; other words only add to the
# length.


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


# The jobs of a search that also compares a model's topics.
#
# score = the words' score + weight × likeness
# likeness = Σ_k √(the query's share of topic k × the document's share of it)


MOST_TOPICS = 64  # of a query, and of a feedback document. The rest weigh next to nothing.
# Every document has a little of every topic. One with no word of the query needs this likeness.
_LEAST_LIKENESS = 0.4
_MOST_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class MixtureJob(Job):
    """Each document's largest topics."""

    model: ModelJob
    reads_parses: bool  # The model reads the column that follows the texts, in their place.

    columns = pa.schema({"topics": pa.list_(pa.int32()), "shares": pa.list_(pa.float32())})

    @property
    def network_probe(self) -> Probe | None:
        return self.model.network_probe

    def prepare(self) -> Any:
        return self.model.prepare()

    def start(self, prepared: Any, threads: int) -> Any:
        return self.model.start(prepared, threads)

    def mixtures(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> np.ndarray:
        """All zeros for a document that has none, as when its topics have been dropped."""
        if self.reads_parses:
            texts, extras = null_where(np.asarray(texts.is_null()), extras[0]), extras[1:]
        return np.nan_to_num(self.model.weigh(state, threads, texts, *extras).weights)

    def process(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        mixtures = self.mixtures(state, threads, texts, *extras)
        topics, shares = largest(mixtures, size := min(MOST_TOPICS, mixtures.shape[1]))
        sizes = np.full(len(texts), size)
        return {
            STATUS: pa.repeat(OK, len(texts)),
            "topics": lists_of(pa.array(topics.ravel(), pa.int32()), sizes),
            "shares": lists_of(pa.array(shares.ravel(), pa.float32()), sizes),
        }


@dataclass(frozen=True, eq=False)
class TopicSearchJob(Job):
    """Takes each document's name beside its text, and then whatever the model takes."""

    words: SearchJob
    topics: MixtureJob
    roots: csr_array  # queries x topics: the roots of the shares
    weights: np.ndarray  # per query: of the likeness

    columns = SearchJob.columns

    @property
    def side_tables(self) -> Any:
        return self.words.side_tables

    @property
    def network_probe(self) -> Probe | None:
        return self.topics.network_probe

    def prepare(self) -> tuple[Any, Any]:
        return self.words.prepare(), self.topics.prepare()

    def start(self, prepared: tuple[Any, Any], threads: int) -> tuple[Hits, Any]:
        return self.words.start(prepared[0], threads), self.topics.start(prepared[1], threads)

    def process(
        self, state: tuple[Hits, Any], threads: int, texts: pa.Array, *extras: pa.Array
    ) -> Columns:
        (hits, scanning), names = state, extras[0]
        tokenised = hits.tokenise(texts)
        by_words = self.words.scorer.scores(tokenised.documents, tokenised.lengths)
        mixtures = self.topics.mixtures(scanning, threads, texts, *extras[1:])
        step = _MOST_CELLS // len(self.weights)
        for rows in (slice(first, first + step) for first in range(0, len(texts), step)):
            # Sparse times dense sums each cell alone; BLAS would vary with the batch.
            likeness = (self.roots @ np.sqrt(mixtures[rows].T, dtype=float, order="C")).T
            scores = by_words[rows].toarray()
            is_found = (scores > 0) | ((likeness >= _LEAST_LIKENESS) & (self.weights > 0))
            scores += self.weights * likeness
            found, queries = np.nonzero(is_found & (scores >= hits.least_scores))
            hits.add(queries.astype(np.int32), scores[found, queries], names[rows].take(found))
        return {STATUS: pa.repeat(OK, len(texts))}

    def finish(self, state: tuple[Hits, Any]) -> SideRows:
        return self.words.finish(state[0])


# The words that each query's feedback documents add to it.


# A search never lists the corpus's words, so Vβ is that of a vocabulary of 10,000.
_BETA, _BETA_TOTAL = 0.01, 100.0
_SWEEPS = 40


class FeedbackSet(NamedTuple):
    documents: Documents
    weights: np.ndarray  # per document


def ranking_weights(scores: Sequence[float]) -> np.ndarray:
    """The squares of the scores, or where those are no amounts (log-likelihoods, say), by rank."""
    return (
        np.square(np.divide(scores, max(scores)))
        if scores and min(scores) > 0
        else 1 / np.sqrt(np.arange(len(scores)) + 1)
    )


def _weighted_set(number: int, feedback: FeedbackSet, seed: int) -> RelevantSet:
    """A word counts by the root of its repeats in a document, and a long document counts less."""
    fitted = relevant_set(number, feedback.documents, seed)
    _, repeats = count_words(fitted.documents, len(fitted.words))
    lengths = feedback.documents.lengths
    weights = np.repeat(feedback.weights / np.maximum(lengths, 1) ** 0.75, lengths)
    return fitted._replace(token_weights=weights / np.sqrt(np.repeat(repeats, repeats)))


def query_topics(
    sets: Sequence[FeedbackSet], counts: TermFrequencies, is_batch: bool, seed: int, threads: int
) -> csr_array:
    """Queries x terms: a term's idf times its weighted count in the query's topic."""
    relevant_sets = [_weighted_set(number, feedback, seed) for number, feedback in enumerate(sets)]
    priors = RolePriors(usual_alpha(counts.all_tokens / counts.all_documents), _BETA, _BETA_TOTAL)
    plan = Plan(is_batch, _SWEEPS, priors, seed)
    topics = fit_here(plan, relevant_sets, counts.tokens, counts.all_tokens, threads).relevant
    topics.data *= counts.idf[topics.indices]
    return topics


def addable(terms: Sequence[str], rules: TextRules) -> np.ndarray:
    """Numbers and single letters may stand in a query, but make poor additions to one."""
    return np.array(
        [rules.ready_tokens or (len(term) > 1 and not term.isdecimal()) for term in terms], bool
    )


def mixed(
    own: Mapping[str, float], added: Mapping[str, float], own_share: float
) -> dict[str, float]:
    """Heaviest first."""
    weights: dict[str, float] = {}
    for part, share in ((own, own_share if added else 1), (added, 1 - own_share)):
        for term, weight in part.items():
            weights[term] = weights.get(term, 0) + share * weight / sum(part.values())
    return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0])))


def best_terms(
    topics: csr_array, terms: Sequence[str], usable: np.ndarray, size: int
) -> Iterator[dict[str, float]]:
    for start, end in pairwise(topics.indptr):
        numbers, weights = topics.indices[start:end], topics.data[start:end]
        best = np.argsort(-weights, kind="stable")
        best = best[usable[numbers[best]] & (weights[best] > 0)][:size]
        yield {terms[numbers[at]]: float(weights[at]) for at in best}
