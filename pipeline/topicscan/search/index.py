"""Search a corpus of any size by BM25, and by a model's topics.

No index is stored: one pass counts the query terms, and another scores the documents.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, Window
from pyspark.sql import functions as F
from scipy.sparse import csr_array, diags_array, dok_array

from topicscan.sections import JobSettings
from topicscan.spark.cluster import refuse, to_arrow
from topicscan.spark.driver import TEXT_AND_ROWS
from topicscan.spark.jobs import Corpus, column, run_over
from topicscan.text.embeddings import as_shares
from topicscan.text.word_counts import discover_words
from topicscan.topics.base import Model
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import offsets_of
from topicscan_udfs.relevance.search import (
    HIT_ORDER,
    MOST_TOPICS,
    SEARCH_TABLE,
    CountJob,
    MixtureJob,
    SearchJob,
    TermFrequencies,
    WordScorer,
    shortness,
)
from topicscan_udfs.runtime.jobs import TEXT, Job, list_offsets
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

_BEFORE_HASH = "\x00"  # It sorts first, so keys are in the order of their names.
_WORDS_PER_TOPIC = 100  # that may be added to a query
_LEAST_SIZE = 0.1  # of the mean topic's, or a trace of a tiny topic would count for all

Query = Mapping[str, float]  # term -> weight
Ranking = dict[str, float]  # document -> score, best first


def document_name(corpus: Corpus) -> Column:
    """Return the id as a TREC file can hold it, with its white space percent-encoded."""
    name = column(corpus.copied[0]).cast("string")
    for space in " \t\n\r":
        name = F.replace(name, F.lit(space), F.lit(f"%{ord(space):02X}"))
    refusal = refuse(f"{corpus.name} has a row with no id, which a run cannot name.")
    return F.when(name != "", name).otherwise(refusal)


def document_key(corpus: Corpus) -> Column:
    """Return the name with a hash of the text, which tells apart rows that share an id."""
    return F.concat(document_name(corpus), F.lit(_BEFORE_HASH), F.xxhash64(TEXT).cast("string"))


def name_in(key: str) -> str:
    return key.rpartition(_BEFORE_HASH)[0]


def query_words(texts: Sequence[str], rules: TextRules) -> list[list[str]]:
    """Split each query into words. For a corpus of ready tokens, they are parted by spaces."""
    values = [text.split() for text in texts] if rules.ready_tokens else texts
    documents, words = discover_words(pa.chunked_array([values]), rules)
    parts = np.split(documents.words, documents.offsets[1:-1])
    return [[words[word] for word in part] for part in parts]


class Index:
    """Stands in for an index: the corpus, and its counts of some terms."""

    def __init__(self, corpus: Corpus, rules: TextRules, terms: Sequence[str]) -> None:
        self._corpus, self._lexicon = corpus, Lexicon(rules, terms)
        self.numbers = {term: number for number, term in enumerate(terms)}
        rows = run_over(corpus.copying_nothing(), CountJob(self._lexicon)).side_table(SEARCH_TABLE)
        summed = to_arrow(rows.groupBy("term").sum("documents", "tokens"))
        sums = np.zeros((2, len(terms) + 1), np.int64)
        sums[:, summed["term"].to_numpy()] = [part.to_numpy() for part in summed.columns[1:]]
        self.counts = TermFrequencies(*sums[:, :-1], *map(int, sums[:, -1]))
        if not self.counts.all_tokens:
            raise InputError(f"{corpus.name} has no words to search. Check ", TEXT_AND_ROWS, ".")

    def has(self, term: str) -> bool:
        return bool(self.counts.documents[self.numbers[term]])

    def _weighted(self, queries: Sequence[Query]) -> csr_array:
        """Return terms x queries: each term's weight times its idf."""
        idf, weights = self.counts.idf, dok_array((len(self.numbers), len(queries)))
        for number, query in enumerate(queries):
            for term, weight in query.items():
                weights[self.numbers[term], number] = weight * idf[self.numbers[term]]
        return weights.tocsr()

    def _coverage(self, queries: Sequence[Query]) -> csr_array:
        """Return weights by which all of a query's terms multiply a score by 1 + its shortness."""
        known = [{term: n for term, n in query.items() if self.has(term)} for query in queries]
        weights, gains = self._weighted(known), shortness(np.array([*map(len, queries)]))
        totals = weights.sum(axis=0)
        return csr_array(weights @ diags_array(np.cbrt(gains) / np.where(totals > 0, totals, 1)))

    def job(
        self, queries: Sequence[Query], depth: int, to_cover: Sequence[Query] | None = None
    ) -> SearchJob:
        """Return a job of BM25 that also rewards having all the terms of a query in `to_cover`."""
        mean_length = self.counts.all_tokens / self.counts.all_documents
        coverage = self._coverage(to_cover) if to_cover else None
        scorer = WordScorer(self._weighted(queries), mean_length, coverage)
        return SearchJob(self._lexicon, scorer, depth)

    def run(self, job: Job, queries: int, depth: int, extras: Sequence[Column]) -> list[Ranking]:
        """Run a search's job, and return its rankings. The first of `extras` names a document."""
        hits = run_over(self._corpus.copying_nothing(), job, extras).side_table(SEARCH_TABLE)
        rank = F.row_number().over(Window.partitionBy("query").orderBy(F.desc("score"), "document"))
        best = to_arrow(hits.withColumn("rank", rank).where(F.col("rank") <= depth).drop("rank"))

        rankings: list[Ranking] = [{} for _ in range(queries)]
        columns = best.sort_by(HIT_ORDER).to_pydict().values()
        for query, score, document in zip(*columns, strict=True):
            rankings[query].setdefault(document, score)
        return rankings

    def search(
        self, queries: Sequence[Query], name: Column, depth: int, covers: bool = False
    ) -> list[Ranking]:
        """Return each query's best documents by `name`, which also breaks ties."""
        job = self.job(queries, depth, queries if covers else None)
        return self.run(job, len(queries), depth, [name])


def _largest(rows: csr_array, count: int) -> csr_array:
    """Keep the `count` largest cells of each row."""
    cells = rows.tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    kept = order[np.arange(len(order)) - rows.indptr[cells.row[order]] < count]
    return csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), rows.shape)


class QueryTopics(NamedTuple):
    shares: csr_array  # queries x topics. A row sums to 1, or is empty.
    agreement: np.ndarray  # per query: the mean similarity of its feedback to those shares


class SearchModel:
    """A topic model whose words are split and stemmed by the search's rules, not by its own."""

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        settings: JobSettings,
        corpus: Corpus,
        rules: TextRules,
        parses: str | None = None,  # the column that the model reads, if that is not the text
    ) -> None:
        self.job = MixtureJob(model.job(corpus.facts, settings), parses is not None)
        self.names = names
        self.extras: list[Column] = [column(parses)] if parses else []
        self.words: dict[str, str] = {}  # by term; the vocabulary has the commonest first
        term_of, numbers, cells = rules.term_maker(), dict[str, int](), []
        for number, parts in enumerate(query_words(model.vocabulary.words, rules)):
            for word in parts:  # A phrase counts for each of its words.
                term = term_of(word)
                self.words.setdefault(term, word)
                cells.append((number, numbers.setdefault(term, len(numbers))))
        counts, indices = model.word_counts()[0], tuple(np.array(cells, int).reshape(-1, 2).T)
        to_terms = csr_array((np.ones(len(cells)), indices), (counts.shape[1], len(numbers)))
        self._numbers, self._counts = numbers, csr_array(counts @ to_terms)
        sizes = counts.sum(axis=1)
        self._sizes = np.maximum(sizes, _LEAST_SIZE * sizes.mean())
        self._leading = _largest(as_shares(self._counts), _WORDS_PER_TOPIC)

    def mixtures(self, corpus: Corpus, name: str, names: Sequence[str]) -> csr_array:
        """Return a small corpus's mixtures, in the order of `names`, from its column `name`."""
        rows = to_arrow(run_over(replace(corpus, copied=[name]), self.job, self.extras).rows)
        row_of = {each: row for row, each in enumerate(rows[name].to_pylist())}
        rows = rows.take(np.array([row_of[each] for each in names], int))
        shares, topics = (pc.list_flatten(rows[key]).to_numpy() for key in ("shares", "topics"))
        offsets = list_offsets(rows["topics"])
        return csr_array((shares.astype(float), topics, offsets), (len(names), len(self._sizes)))

    def _own_topics(self, queries: Sequence[Query]) -> csr_array:
        """Return the sum of p(topic | term) over each query's terms."""
        number_of = self._numbers
        known = [[number_of[term] for term in each if term in number_of] for each in queries]
        numbers = np.array([number for each in known for number in each], int)
        cells = np.ones(len(numbers)), numbers, offsets_of([*map(len, known)])
        terms = csr_array(cells, (len(queries), len(self._numbers)))
        return terms @ as_shares(csr_array(self._counts.T))

    def query_topics(
        self, queries: Sequence[Query], feedback: csr_array, mixtures: csr_array
    ) -> QueryTopics:
        """Return each query's topics. `feedback` has its weight for each row of `mixtures`.

        A query's own few words are a poorer guide, so they serve only where it has no feedback.
        """
        feedback, is_bare = as_shares(feedback), feedback.sum(axis=1) == 0
        own = diags_array(is_bare.astype(float)) @ self._own_topics(queries)
        # What counts is how much more of a topic the feedback has than documents at large.
        lifts = csr_array((feedback @ mixtures + own) @ diags_array(1 / self._sizes))
        lifts.eliminate_zeros()
        shares = as_shares(_largest(lifts, MOST_TOPICS))
        agreement = shares.sqrt().multiply(feedback @ mixtures.sqrt()).sum(axis=1)
        return QueryTopics(shares, np.where(is_bare, 1, agreement))

    def term_probabilities(self, topics: QueryTopics) -> tuple[list[str], csr_array]:
        """Return the leading terms of the queries' topics, and p(term | query) for those."""
        probabilities, terms = csr_array(topics.shares @ self._leading), [*self._numbers]
        used = np.unique(probabilities.indices)
        return [terms[number] for number in used], probabilities[:, used]
