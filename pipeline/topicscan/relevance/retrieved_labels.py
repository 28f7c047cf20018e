"""Labels from nothing but each class's words: the documents that a search for them finds."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.progress import log
from topicscan.engine.sample_rule import announced
from topicscan.engine.sampling import candidates, draw_of, draw_sample
from topicscan.engine.settings import DriverSettings
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import from_arrow
from topicscan.relevance.embeddings import Embedder
from topicscan.search.index import Index, query_words
from topicscan.text.choosing import all_terms
from topicscan.text.embedding import readable
from topicscan_udfs.engine.statuses import LABELS, TEXT
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.relevance.nearest_rows import nearest_rows, nearness_to_classes
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.weighting import idf, weighted_rows

_MOST_PER_CLASS = 100
_MOST_OF_CORPUS = 0.2
_NAME_BREAKS = re.compile(r"_|(?<=\w)\.(?=\w)")  # as in card_arrival and sci.space


def _depth(documents: int, classes: int) -> int:
    return min(max(int(_MOST_OF_CORPUS * documents / classes), 1), _MOST_PER_CLASS)


def _labelled(corpus: Corpus, found: Mapping[str, str], seed: int) -> Corpus:
    """`found` has a label for some rows' hashes, as text."""
    table = pa.table({"_found": [*found], LABELS: [[label] for label in found.values()]})
    labels, name = F.broadcast(from_arrow(corpus.spark, table)), draw_of(corpus, seed)
    joined = corpus.frame.join(labels, name.cast("string") == F.col("_found"), "left")
    frame = joined.drop("_found").withColumn(LABELS, F.coalesce(LABELS, F.array()))
    return replace(corpus, frame=frame)


def retrieve_labels(
    corpus: Corpus, class_words: Mapping[str, str], rules: TextRules, seed: int
) -> Corpus:
    term_of = rules.term_maker()
    words = query_words([*class_words.values()], rules)
    queries = [Counter(map(term_of, query)) for query in words]
    name = draw_of(corpus, seed).cast("string")
    with spark_progress(corpus.spark, "Searching for each class"):
        index = Index(corpus, rules, sorted({term for query in queries for term in query}))
        rankings = index.search(queries, name, _depth(index.counts.all_documents, len(queries)))
    if lacking := sorted(
        {word for query in words for word in query if not index.has(term_of(word))}
    ):
        log.warning("%s lacks these class words: %s.", corpus.name, ", ".join(lacking))

    # A document that several classes find goes to the one that scores it highest.
    hits = [
        (score, label, document)
        for label, ranking in zip(class_words, rankings, strict=True)
        for document, score in ranking.items()
    ]
    found = {document: label for _, label, document in sorted(hits)}
    if missing := sorted(class_words.keys() - set(found.values())):
        raise InputError(
            f"No document of {corpus.name} matches the class {missing[0]!r} best. Give it other "
            f"words than {class_words[missing[0]]!r}."
        )
    return _labelled(corpus, found, seed)


def nearest_labels(
    corpus: Corpus,
    class_words: Mapping[str, str],
    rules: TextRules,
    embedder: Embedder,
    limits: DriverSettings,
    seed: int,
) -> Corpus:
    """With an encoder, a class finds documents of the sample that have none of its words."""
    with spark_progress(corpus.spark, "Drawing a sample to search"):
        texts = announced(draw_sample(corpus, limits, seed)).texts[: embedder.most]
    # Copies of one text would fill a class.
    distinct = {str(text): row for row, text in enumerate(texts.to_pylist())}
    texts = texts.take([*distinct.values()])
    if len(texts) < len(class_words):
        raise InputError(f"The sample of {corpus.name} has fewer distinct texts than classes.")
    phrases = [_NAME_BREAKS.sub(" ", words) for words in class_words.values()]
    documents, terms, _ = all_terms(texts, rules)
    term_of, numbers = rules.term_maker(), {term: number for number, term in enumerate(terms)}
    queries = [
        [numbers[term] for term in map(term_of, words) if term in numbers]
        for words in query_words(phrases, rules)
    ]
    weights = idf(documents, len(terms))
    nearness = nearness_to_classes(
        embedder.encode(readable(texts, rules)),
        embedder.encode(pa.chunked_array([phrases], pa.large_string())),
        weighted_rows(documents, weights),
        weighted_rows(from_lists(queries), weights),
    )
    rows = nearest_rows(nearness, _depth(len(texts), len(phrases)))

    names, kind = [*class_words], pa.list_(pa.string()) if corpus.ready_tokens else pa.string()
    chosen = {TEXT: texts.take([*rows]).cast(kind), "name": [names[n] for n in rows.values()]}
    labelled = candidates(corpus, seed).join(
        F.broadcast(from_arrow(corpus.spark, pa.table(chosen))), TEXT
    )
    hashes = labelled.groupBy(TEXT, "name").agg(F.min("draw").cast("string").alias("hash"))
    return _labelled(corpus, dict(hashes.select("hash", "name").collect()), seed)
