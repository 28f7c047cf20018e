"""Relevance feedback: fit a topic to each query's documents, and add its words to the query."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F
from scipy.sparse import csr_array, diags_array

from topicscan.search.index import (
    Index,
    Query,
    Ranking,
    SearchModel,
    document_key,
    document_name,
    name_in,
    query_words,
)
from topicscan.search.queries import Expansion, Feedback, WeightedTopic, WeightedWord
from topicscan.sections import ExpandSettings
from topicscan.spark.cluster import from_arrow, spark_progress
from topicscan.spark.jobs import Corpus, fetch, large_texts, text_size
from topicscan.spark.progress import log
from topicscan.text.word_counts import all_terms
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import offsets_of, take
from topicscan_udfs.relevance.search import (
    FeedbackSet,
    SearchJob,
    TopicSearchJob,
    addable,
    best_terms,
    mix_terms,
    query_topics,
    ranking_weights,
    shortness,
)
from topicscan_udfs.runtime.jobs import MOST_DOCUMENT_BYTES, SOURCE, TEXT
from topicscan_udfs.text.rules import TextRules

_NAME = "_name"
_MOST_RESULTS = 50_000_000  # The driver holds them all.
# Topics need more documents than words do. The lower ranks then count for less.
_FEEDBACK_DOCS_WITH_MODEL, _POWER_WITH_MODEL = 40, 2
_TOPIC_WORDS_SHARE = 0.2  # of the weight of the added words
_LEAST_SHARE_LISTED = 0.05  # for a topic other than a query's first
_WORDS_LISTED = 20  # in a warning


def _chosen_from(scores: Mapping[str, float], is_ranking: bool, options: ExpandSettings) -> Ranking:
    """Return the feedback to use: a ranking's first documents, or those judged relevant."""
    best_first = sorted(scores.items(), key=lambda hit: (-hit[1], hit[0]))
    if is_ranking:
        return dict(best_first[: options.feedback_docs])
    return dict([hit for hit in best_first if hit[1] > 0][: options.judged_docs])


def _only_named(corpus: Corpus, names: Sequence[str]) -> Corpus:
    """Return the rows that have these names, with the name as a column."""
    wanted = from_arrow(corpus.spark, pa.table({_NAME: pa.array(names, pa.string())}))
    named = corpus.frame.withColumn(_NAME, document_name(corpus))
    return replace(corpus, frame=named.join(F.broadcast(wanted), _NAME))


def _feedback_texts(corpus: Corpus, feedback: Feedback, chosen: Sequence[Ranking]) -> pa.Table:
    """Fetch the chosen documents, and check that the corpus has all of the feedback's."""
    used = {name for ranking in chosen for name in ranking}
    listed = sorted({name for scores in feedback.scores.values() for name in scores})
    is_used = pa.array([name in used for name in listed], pa.bool_())
    table = pa.table({_NAME: pa.array(listed, pa.string()), "used": is_used})
    named = corpus.frame.select(document_name(corpus).alias(_NAME), TEXT, SOURCE)
    text = F.when(F.col("used") & (text_size(corpus) <= MOST_DOCUMENT_BYTES), F.col(TEXT))
    wanted = F.broadcast(from_arrow(corpus.spark, table))
    rows = fetch(named.join(wanted, _NAME).withColumn(TEXT, text))
    counts = Counter(rows[_NAME].to_pylist())
    if unknown := [name for name in listed if name not in counts]:
        raise InputError(
            f"{feedback.name} names {len(unknown):,} document(s) that {corpus.name} does not have, "
            f"such as {unknown[0]!r}. Check --id-column and --where."
        )
    if repeated := sorted(name for name in used if counts[name] > 1):
        raise InputError(
            f"{corpus.name} has several rows with the id {repeated[0]!r}. Feedback needs one."
        )
    return rows.filter(rows["used"])


class _TopicGuide:
    """What a topic model adds: words and documents. A long query needs less of either."""

    def __init__(
        self, model: SearchModel, queries: Sequence[Query], feedback: csr_array, mixtures: csr_array
    ) -> None:
        self._model, self._topics = model, model.query_topics(queries, feedback, mixtures)
        self._shortness = shortness(np.array([*map(len, queries)]))
        self.terms, self._probabilities = model.term_probabilities(self._topics)

    def with_topic_words(
        self, added: Sequence[Query], index: Index, rules: TextRules, size: int
    ) -> list[dict[str, float]]:
        """Return the best `size` of each query's words from its feedback and from its topics."""
        numbers = np.array([index.numbers[term] for term in self.terms], int)
        scores = csr_array(self._probabilities @ diags_array(index.counts.idf[numbers]))
        scores.sort_indices()
        usable = addable(self.terms, rules) & (index.counts.documents[numbers] > 0)
        from_topics = best_terms(scores, self.terms, usable, size)
        shares = 1 - _TOPIC_WORDS_SHARE * self._shortness
        parts = zip(added, from_topics, shares.tolist(), strict=True)
        return [dict([*mix_terms(*each).items()][:size]) for each in parts]

    def job(
        self, by_words: SearchJob, sets: Sequence[FeedbackSet], weight: float
    ) -> TopicSearchJob:
        """Return the search with topics. They count for little where the feedback is scattered."""
        scales = [
            scorer.scores(each.documents, each.documents.lengths).data.max(initial=0)
            or scorer.weights.sum() / 2  # about what a document with all the words would score
            for scorer, each in zip(by_words.scorer.one_by_one(), sets, strict=True)
        ]
        shares, agreement = self._topics
        weights = weight * self._shortness * agreement**2 * scales
        return TopicSearchJob(by_words, self._model.job, shares.sqrt(), weights)

    def leading_topics(self, query: int) -> list[WeightedTopic]:
        row = self._topics.shares[[query]]
        pairs = zip(row.indices.tolist(), row.data.tolist(), strict=True)
        return [
            WeightedTopic(topic, self._model.names[topic], share)
            for rank, (topic, share) in enumerate(sorted(pairs, key=lambda pair: -pair[1]))
            if share >= _LEAST_SHARE_LISTED or not rank
        ]


class _Query(NamedTuple):
    id: str
    text: str
    terms: Counter[str]
    as_typed: dict[str, str]  # term -> the query's own word for it


def _feedback_weights(
    names: list[str], chosen: Sequence[Ranking], is_ranking: bool, power: int
) -> csr_array:
    """Return each query's weights for the documents of these names."""
    row_of = {name: row for row, name in enumerate(names)}
    weights = [
        ranking_weights([*ranking.values()]) ** power if is_ranking else np.ones(len(ranking))
        for ranking in chosen
    ]
    rows = np.array([row_of[name] for ranking in chosen for name in ranking], int)
    cells = np.concatenate(weights), rows, offsets_of([*map(len, chosen)])
    return csr_array(cells, (len(chosen), len(names)))


def _warn_of_gaps(results: Sequence[Expansion]) -> None:
    if bare := [each.id for each in results if not (each.feedback_documents or each.topics)]:
        log.warning(
            "%d queries, such as %r, have no feedback, and stay as they are.", len(bare), bare[0]
        )
    if lacking := sorted({word for result in results for word in result.unknown_words}):
        listed = ", ".join(lacking[:_WORDS_LISTED])
        if len(lacking) > _WORDS_LISTED:
            listed += " and others"
        log.warning("The corpus lacks %d query word(s), which are kept: %s.", len(lacking), listed)


def _parse(key: str, text: str, words: list[str], rules: TextRules) -> _Query:
    if not words:
        raise InputError(f"The query {key!r} is empty once stop words are dropped: {text!r}.")
    terms = [*map(rules.term_maker(), words)]
    return _Query(key, text, Counter(terms), dict(zip(terms, words, strict=True)))


def _first_search(
    corpus: Corpus, queries: Sequence[_Query], rules: TextRules, depth: int, covers: bool
) -> Feedback:
    ids, own = [query.id for query in queries], [query.terms for query in queries]
    with spark_progress(corpus.spark, "Searching with the plain queries"):
        index = Index(corpus, rules, sorted({*chain(*own)}))
        rankings = index.search(own, document_name(corpus), depth, covers)
    return Feedback("BM25", True, dict(zip(ids, rankings, strict=True)))


def _best_of_each_id(hits: Ranking) -> tuple[Ranking, list[str]]:
    """Keep each id's best hit. Return the scores by name, and the keys of those rows."""
    keys: dict[str, str] = {}
    for key in hits:
        keys.setdefault(name_in(key), key)
    return {name: hits[key] for name, key in keys.items()}, [*keys.values()]


def settings_with_model(options: ExpandSettings) -> ExpandSettings:
    return options.with_defaults(feedback_docs=_FEEDBACK_DOCS_WITH_MODEL)


def expand_queries(
    corpus: Corpus,
    texts: Mapping[str, str],
    feedback: Feedback | None,
    rules: TextRules,
    options: ExpandSettings,
    seed: int,
    threads: int,
    model: SearchModel | None = None,
) -> list[Expansion]:
    """Expand each query and search with it. Without `feedback`, a first search gives that."""
    if len(texts) * options.depth > _MOST_RESULTS:
        raise InputError(
            f"{len(texts):,} queries of {options.depth:,} documents each are more than "
            f"{_MOST_RESULTS:,} results. Give fewer queries at a time, or lower ",
            Setting("expand.depth"),
            ".",
        )
    words = query_words([*texts.values()], rules)
    queries = [_parse(key, texts[key], own, rules) for key, own in zip(texts, words, strict=True)]
    own = [query.terms for query in queries]
    feedback = feedback or _first_search(corpus, queries, rules, options.feedback_docs, bool(model))
    chosen = [
        _chosen_from(feedback.scores.get(key, {}), feedback.is_ranking, options) for key in texts
    ]

    with spark_progress(corpus.spark, "Fitting each query's topic"):
        rows = _feedback_texts(corpus, feedback, chosen)
        documents, terms, shown = all_terms(large_texts(rows), rules)
        names, power = rows[_NAME].to_pylist(), _POWER_WITH_MODEL if model else 1
        weights = _feedback_weights(names, chosen, feedback.is_ranking, power)
        sets = [
            FeedbackSet(take(documents, weights.indices[start:end]), weights.data[start:end].copy())
            for start, end in pairwise(weights.indptr)
        ]
        guide = None
        if model:
            mixtures = model.mixtures(_only_named(corpus, names), _NAME, names)
            guide = _TopicGuide(model, own, weights, mixtures)
        more = {*chain(*own), *(guide.terms if guide else ())}
        index = Index(corpus, rules, [*terms, *sorted(more - set(terms))])
        topics = query_topics(sets, index.counts, options.mode == "batch", seed, threads)
    added = [*best_terms(topics, terms, addable(terms, rules), options.terms)]
    if guide:
        added = guide.with_topic_words(added, index, rules, options.terms)
    weighted = [mix_terms(*parts, options.query_weight) for parts in zip(own, added, strict=True)]

    with spark_progress(corpus.spark, "Searching with the expanded queries"):
        by_words = index.job(weighted, options.depth, own if model else None)
        job = guide.job(by_words, sets, options.topic_weight) if guide else by_words
        extras = [document_key(corpus), *(model.extras if model else ())]
        found = index.run(job, len(own), options.depth, extras)

    results = []
    word_of = (model.words if model else {}) | dict(zip(terms, shown, strict=True))
    for number, query in enumerate(queries):
        listed = [
            WeightedWord(query.as_typed.get(term) or word_of[term], term, weight)
            for term, weight in weighted[number].items()
        ]
        unknown = [word for term, word in query.as_typed.items() if not index.has(term)]
        leading = guide.leading_topics(number) if guide else None
        used, (hits, keys) = [*chosen[number]], _best_of_each_id(found[number])
        results.append(Expansion(query.id, query.text, listed, unknown, used, hits, keys, leading))
    _warn_of_gaps(results)
    return results
