"""Relevance feedback: fit a topic to each query's documents, and add its words to the query."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.faults import refuse
from topicscan.engine.progress import log
from topicscan.engine.sampling import fetch, large_texts, text_size
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import from_arrow
from topicscan.relevance.expansion_files import Expansion, WeightedWord
from topicscan.relevance.settings import ExpandSettings
from topicscan.search.index import Index, Ranking, query_words
from topicscan.search.queries import Feedback
from topicscan.text.choosing import all_terms
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE, TEXT
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.relevance.feedback import FeedbackSet, best_terms, query_topics, ranking_weights
from topicscan_udfs.text.rules import TextRules

_NAME = "_name"
_WORDS_LISTED = 20


class _Query(NamedTuple):
    id: str
    text: str
    terms: Counter[str]
    as_typed: dict[str, str]  # term -> the query's own word for it


def _document_name(corpus: Corpus) -> Column:
    """The id as a TREC file can hold it: with its white space percent-encoded."""
    name = column(corpus.copied[0]).cast("string")
    for space in " \t\n\r":
        name = F.replace(name, F.lit(space), F.lit(f"%{ord(space):02X}"))
    return F.when(name != "", name).otherwise(
        refuse(f"{corpus.name} has a row with no id, which a run cannot name.")
    )


def _chosen(scores: Mapping[str, float], is_ranking: bool, options: ExpandSettings) -> Ranking:
    best_first = sorted(scores.items(), key=lambda hit: (-hit[1], hit[0]))
    if is_ranking:
        return dict(best_first[: options.feedback_docs])
    return dict([hit for hit in best_first if hit[1] > 0][: options.judged_docs])


def _feedback_texts(corpus: Corpus, feedback: Feedback, chosen: Sequence[Ranking]) -> pa.Table:
    """The chosen documents, once every document of the feedback has been found in the corpus."""
    used = {name for ranking in chosen for name in ranking}
    listed = sorted({name for scores in feedback.scores.values() for name in scores})
    wanted = pa.table(
        {
            _NAME: pa.array(listed, pa.string()),
            "used": pa.array([name in used for name in listed], pa.bool_()),
        }
    )
    named = corpus.frame.select(_document_name(corpus).alias(_NAME), TEXT, SOURCE)
    text = F.when(F.col("used") & (text_size(corpus) <= MOST_DOCUMENT_BYTES), F.col(TEXT))
    rows = fetch(
        named.join(F.broadcast(from_arrow(corpus.spark, wanted)), _NAME).withColumn(TEXT, text)
    )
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


def _mix(
    own: Mapping[str, float], added: Mapping[str, float], own_share: float
) -> dict[str, float]:
    weights: dict[str, float] = {}
    for part, share in ((own, own_share if added else 1), (added, 1 - own_share)):
        for term, weight in part.items():
            weights[term] = weights.get(term, 0) + share * weight / sum(part.values())
    return dict(sorted(weights.items(), key=lambda item: (-item[1], item[0])))


def _feedback_sets(
    documents: Documents, names: list[str], chosen: Sequence[Ranking], is_ranking: bool
) -> list[FeedbackSet]:
    row_of = {name: row for row, name in enumerate(names)}
    return [
        FeedbackSet(
            take(documents, np.array([row_of[name] for name in ranking], int)),
            ranking_weights([*ranking.values()]) if is_ranking else np.ones(len(ranking)),
        )
        for ranking in chosen
    ]


def _warn_of_gaps(results: Sequence[Expansion]) -> None:
    if bare := [result.id for result in results if not result.feedback_documents]:
        log.warning(
            "%d queries, such as %r, have no feedback, and stay as they are.", len(bare), bare[0]
        )
    if lacking := sorted({word for result in results for word in result.unknown_words}):
        listed = ", ".join(lacking[:_WORDS_LISTED]) + " and others" * (len(lacking) > _WORDS_LISTED)
        log.warning("The corpus lacks %d query word(s), which are kept: %s.", len(lacking), listed)


def _parse(key: str, text: str, words: list[str], rules: TextRules) -> _Query:
    if not words:
        raise InputError(f"The query {key!r} is empty once stop words are dropped: {text!r}.")
    terms = [*map(rules.term_maker(), words)]
    return _Query(key, text, Counter(terms), dict(zip(terms, words, strict=True)))


def expand(
    corpus: Corpus,
    texts: Mapping[str, str],
    feedback: Feedback | None,
    rules: TextRules,
    options: ExpandSettings,
    seed: int,
    threads: int,
) -> list[Expansion]:
    spark, name = corpus.spark, _document_name(corpus)
    words = query_words([*texts.values()], rules)
    queries = [_parse(key, texts[key], own, rules) for key, own in zip(texts, words, strict=True)]
    query_terms = {term for query in queries for term in query.terms}
    if feedback is None:
        with spark_progress(spark, "Searching with the plain queries"):
            index = Index(corpus, rules, sorted(query_terms))
            rankings = index.search([query.terms for query in queries], name, options.feedback_docs)
        feedback = Feedback("BM25", True, dict(zip(texts, rankings, strict=True)))
    chosen = [_chosen(feedback.scores.get(key, {}), feedback.is_ranking, options) for key in texts]

    with spark_progress(spark, "Fitting each query's topic"):
        rows = _feedback_texts(corpus, feedback, chosen)
        documents, terms, shown = all_terms(large_texts(rows), rules)
        index = Index(corpus, rules, [*terms, *sorted(query_terms - set(terms))])
        sets = _feedback_sets(documents, rows[_NAME].to_pylist(), chosen, feedback.is_ranking)
        topics = query_topics(sets, index.counts, options.mode == "batch", seed, threads)
    # Numbers and single letters may stand in a query, but make poor additions to one.
    addable = [rules.ready_tokens or (len(term) > 1 and not term.isdecimal()) for term in terms]
    weighted = [
        _mix(query.terms, added, options.query_weight)
        for query, added in zip(
            queries, best_terms(topics, terms, np.array(addable, bool), options.terms), strict=True
        )
    ]
    with spark_progress(spark, "Searching with the expanded queries"):
        rankings = index.search(weighted, name, options.depth)

    results, word_of = [], dict(zip(terms, shown, strict=True))
    for query, weights, used, ranking in zip(queries, weighted, chosen, rankings, strict=True):
        listed = [
            WeightedWord(query.as_typed.get(term) or word_of[term], term, weight)
            for term, weight in weights.items()
        ]
        unknown = [word for term, word in query.as_typed.items() if not index.has(term)]
        results.append(Expansion(query.id, query.text, listed, unknown, [*used], ranking))
    _warn_of_gaps(results)
    return results
