"""Labels from nothing but each class's words: the documents that a search for them finds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.progress import log
from topicscan.engine.sampling import draw_of
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import from_arrow
from topicscan.search.index import Index, query_words
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.errors import InputError
from topicscan_udfs.text.rules import TextRules

_MOST_PER_CLASS = 100
_MOST_OF_CORPUS = 0.2


def retrieve_labels(
    corpus: Corpus, class_words: Mapping[str, str], rules: TextRules, seed: int
) -> Corpus:
    term_of = rules.term_maker()
    words = query_words([*class_words.values()], rules)
    queries = [Counter(map(term_of, query)) for query in words]
    name = draw_of(corpus, seed).cast("string")
    with spark_progress(corpus.spark, "Searching for each class"):
        index = Index(corpus, rules, sorted({term for query in queries for term in query}))
        depth = int(_MOST_OF_CORPUS * index.counts.all_documents / len(queries))
        rankings = index.search(queries, name, min(max(depth, 1), _MOST_PER_CLASS))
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
    table = pa.table({"_found": [*found], LABELS: [[label] for label in found.values()]})
    labels = F.broadcast(from_arrow(corpus.spark, table))
    joined = corpus.frame.join(labels, name == F.col("_found"), "left").drop("_found")
    return replace(corpus, frame=joined.withColumn(LABELS, F.coalesce(LABELS, F.array())))
