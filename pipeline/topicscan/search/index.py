"""Search a corpus of any size by BM25, and by a model's topics."""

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
from topicscan.topics.base import Model
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import offsets_of
from topicscan_udfs.kernels.lanes import as_shares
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
from topicscan_udfs.runtime.jobs import TEXT, Job
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, discover_words

_BEFORE_HASH = "\x00"  # It sorts first, so keys are in the order of their names.


def document_name(corpus: Corpus) -> Column:
    """The id as a TREC file can hold it: with its white space percent-encoded."""
    name = column(corpus.copied[0]).cast("string")
    for space in " \t\n\r":
        name = F.replace(name, F.lit(space), F.lit(f"%{ord(space):02X}"))
    return F.when(name != "", name).otherwise(
        refuse(f"{corpus.name} has a row with no id, which a run cannot name.")
    )


def document_key(corpus: Corpus) -> Column:
    """The name and a hash of the text. Rows may share an id, and only one of them be found."""
    return F.concat(document_name(corpus), F.lit(_BEFORE_HASH), F.xxhash64(TEXT).cast("string"))


def name_in(key: str) -> str:
    return key.rpartition(_BEFORE_HASH)[0]


# BM25 over a corpus of any size: one pass counts the query terms, and one scores.


Query = Mapping[str, float]  # term -> weight
Ranking = dict[str, float]  # document -> score, best first


def query_words(texts: Sequence[str], rules: TextRules) -> list[list[str]]:
    """For a corpus of ready tokens, a query's tokens are parted by spaces."""
    column = [text.split() for text in texts] if rules.ready_tokens else texts
    documents, words = discover_words(pa.chunked_array([column]), rules)
    return [
        [words[word] for word in part]
        for part in np.split(documents.words, documents.offsets[1:-1])
    ]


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
        """Terms x queries, times the idf."""
        idf, weights = self.counts.idf, dok_array((len(self.numbers), len(queries)))
        for number, query in enumerate(queries):
            for term, weight in query.items():
                weights[self.numbers[term], number] = weight * idf[self.numbers[term]]
        return weights.tocsr()

    def _coverage(self, queries: Sequence[Query]) -> csr_array:
        """With all of a query's terms, a document's score is multiplied by 1 + the shortness."""
        known = [{term: n for term, n in query.items() if self.has(term)} for query in queries]
        weights, gains = self._weighted(known), shortness(np.array([*map(len, queries)]))
        totals = weights.sum(axis=0)
        return csr_array(weights @ diags_array(np.cbrt(gains) / np.where(totals > 0, totals, 1)))

    def job(
        self, queries: Sequence[Query], depth: int, to_cover: Sequence[Query] | None = None
    ) -> SearchJob:
        """BM25, with a reward for having all the terms of each query in `to_cover`."""
        mean_length = self.counts.all_tokens / self.counts.all_documents
        coverage = self._coverage(to_cover) if to_cover else None
        scorer = WordScorer(self._weighted(queries), mean_length, coverage)
        return SearchJob(self._lexicon, scorer, depth)

    def run(self, job: Job, queries: int, depth: int, extras: Sequence[Column]) -> list[Ranking]:
        """The hits of a search's job. The first of its `extras` names a document."""
        hits = run_over(self._corpus.copying_nothing(), job, extras).side_table(SEARCH_TABLE)
        rank = F.row_number().over(Window.partitionBy("query").orderBy(F.desc("score"), "document"))
        best = to_arrow(hits.withColumn("rank", rank).where(F.col("rank") <= depth).drop("rank"))

        rankings: list[Ranking] = [{} for _ in range(queries)]
        for query_number, score, document in zip(
            *best.sort_by(HIT_ORDER).to_pydict().values(), strict=True
        ):
            rankings[query_number].setdefault(document, score)
        return rankings

    def search(
        self, queries: Sequence[Query], name: Column, depth: int, covers: bool = False
    ) -> list[Ranking]:
        """Each query's best documents by `name`, which also breaks ties."""
        return self.run(
            self.job(queries, depth, queries if covers else None), len(queries), depth, [name]
        )


# A topic model as a search uses it: the topics of documents and of queries, and their words.


_WORDS_PER_TOPIC = 100
_LEAST_SIZE = 0.1  # of the mean topic's, or a trace of a tiny topic would count for all


def _largest(rows: csr_array, count: int) -> csr_array:
    """Each row with its largest cells alone."""
    cells = rows.tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    kept = order[np.arange(len(order)) - rows.indptr[cells.row[order]] < count]
    return csr_array((cells.data[kept], (cells.row[kept], cells.col[kept])), rows.shape)


class QueryTopics(NamedTuple):
    shares: csr_array  # queries x topics. A row sums to 1, or is empty.
    agreement: np.ndarray  # per query: the mean likeness of its feedback to those shares


class SearchModel:
    """Its words are split and stemmed by the search's rules, which may differ from its own."""

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        settings: JobSettings,
        corpus: Corpus,
        rules: TextRules,
        parses: str | None = None,
    ) -> None:
        """`parses` is the column that the model reads, if that is not the text."""
        self.job = MixtureJob(model.job(corpus.facts, settings), parses is not None)
        self.names = names
        self.extras: list[Column] = [column(parses)] if parses else []
        self.words: dict[str, str] = {}  # by term; the vocabulary has the commonest first
        term_of, numbers, cells = rules.term_maker(), dict[str, int](), []
        for number, parts in enumerate(query_words(model.vocabulary.words, rules)):
            for word in parts:  # A phrase counts for each of its words.
                self.words.setdefault(term := term_of(word), word)
                cells.append((number, numbers.setdefault(term, len(numbers))))
        counts, places = model.word_counts()[0], np.array(cells, int).reshape(-1, 2).T
        to_terms = csr_array((np.ones(len(cells)), (*places,)), (counts.shape[1], len(numbers)))
        self._numbers, self._counts = numbers, csr_array(counts @ to_terms)
        sizes = counts.sum(axis=1)
        self._sizes = np.maximum(sizes, _LEAST_SIZE * sizes.mean())
        self._leading = _largest(as_shares(self._counts), _WORDS_PER_TOPIC)

    def mixtures(self, corpus: Corpus, name: str, names: Sequence[str]) -> csr_array:
        """Those of a small corpus, in the order of `names`, which its column `name` holds."""
        results = run_over(replace(corpus, copied=[name]), self.job, self.extras)
        rows = to_arrow(results.rows)
        places = {each: row for row, each in enumerate(rows[name].to_pylist())}
        rows = rows.take(np.array([places[each] for each in names], int))
        shares, topics = (pc.list_flatten(rows[key]).to_numpy() for key in ("shares", "topics"))
        offsets = offsets_of(pc.list_value_length(rows["topics"]).to_numpy())
        return csr_array((shares.astype(float), topics, offsets), (len(names), len(self._sizes)))

    def _own_topics(self, queries: Sequence[Mapping[str, float]]) -> csr_array:
        """The sum of p(topic | term) over each query's terms."""
        known = [
            [self._numbers[term] for term in each if term in self._numbers] for each in queries
        ]
        numbers = np.array([number for each in known for number in each], int)
        cells = np.ones(len(numbers)), numbers, offsets_of([*map(len, known)])
        terms = csr_array(cells, (len(queries), len(self._numbers)))
        return terms @ as_shares(csr_array(self._counts.T))

    def query_topics(
        self, queries: Sequence[Mapping[str, float]], feedback: csr_array, mixtures: csr_array
    ) -> QueryTopics:
        """`feedback` has each query's weight for each row of `mixtures`.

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

    def term_chances(self, topics: QueryTopics) -> tuple[list[str], csr_array]:
        """The leading terms of the queries' topics, and queries x those terms: p(term | query)."""
        chances, terms = csr_array(topics.shares @ self._leading), [*self._numbers]
        used = np.unique(chances.indices)
        return [terms[number] for number in used], chances[:, used]
