"""BM25 over a corpus of any size: one pass counts the query terms, and one scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, Window
from pyspark.sql import functions as F
from scipy.sparse import csr_array, diags_array, dok_array

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import TEXT_AND_ROWS
from topicscan.engine.jobs import run_over
from topicscan.engine.versions import to_arrow
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.errors import InputError
from topicscan_udfs.search.jobs import (
    HIT_ORDER,
    SEARCH_TABLE,
    CountJob,
    SearchJob,
    TermFrequencies,
    WordScorer,
    shortness,
)
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, discover_words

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
