"""The training rows of a classifier: counted, sampled, or found from each class's words."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.search.index import Index, query_words
from topicscan.sections import (
    LABEL_COLUMN,
    LABELS_AND_ROWS,
    MOST_CLASSES,
    DriverSettings,
    EmbeddingSettings,
    RelevanceSettings,
)
from topicscan.spark.cluster import from_arrow, spark_progress, to_arrow
from topicscan.spark.driver import announced, check_sample_fits
from topicscan.spark.jobs import (
    Corpus,
    candidates,
    draw_of,
    draw_sample,
    fetch,
    is_usable,
    large_texts,
    text_size,
)
from topicscan.spark.progress import log
from topicscan.spark.tasks import check_executors, run_tasks
from topicscan.text.embeddings import as_matrix, centred, encoded, encoder_of, readable, unit_rows
from topicscan.text.word_counts import all_terms
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.kernels.lanes import serial_blas
from topicscan_udfs.runtime.jobs import EMBEDDING, LABELS, TEXT, list_offsets
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.wording import idf, weighted_rows


def _lookup(label: Column, table: Mapping[str, float], kind: str) -> Column:
    literal = F.from_json(F.lit(json.dumps(table)), f"map<string, {kind}>")
    return F.try_element_at(literal, label.cast("string"))


def _level(sizes: np.ndarray, budget: float) -> float:
    """Return the cap at which the capped sizes add up to the budget."""
    ascending = np.sort(sizes)
    spent = np.cumsum(ascending) - ascending
    return float(((budget - spent) / np.arange(len(sizes), 0, -1)).max())


class Classes(NamedTuple):
    """A corpus's classes, with the size of each."""

    labels: pa.Array  # sorted
    documents: np.ndarray
    text_bytes: np.ndarray
    labelled_documents: int  # a document with several labels counts once

    @property
    def is_multi_label(self) -> bool:
        return bool(self.documents.sum() > self.labelled_documents)

    def number_of(self, label: Column) -> Column:
        numbers = {str(name): number for number, name in enumerate(self.labels.to_pylist())}
        return _lookup(label, numbers, "int")

    def rates_each(self, documents: float, text_bytes: float) -> np.ndarray:
        """Return the share of each class that is within these limits."""
        return np.minimum(1, np.minimum(documents / self.documents, text_bytes / self.text_bytes))

    def rates_together(self, documents: float, size: float) -> np.ndarray:
        """Return the same for limits on all classes together. The largest give way first."""
        return self.rates_each(_level(self.documents, documents), _level(self.text_bytes, size))

    def is_drawn(self, label: Column, draw: Column, rates: np.ndarray) -> Column:
        """Tell whether a row's hash, `draw`, falls within the rate of its label."""
        pairs = zip(self.labels.to_pylist(), rates, strict=True)
        thinned = {str(name): rate for name, rate in pairs if rate < 1}
        return F.coalesce(draw / 2.0**64 + 0.5 <= _lookup(label, thinned, "double"), F.lit(True))


def count_classes(corpus: Corpus) -> Classes:
    usable = corpus.frame.where(is_usable(corpus))
    labelled = usable.select(F.posexplode(LABELS), text_size(corpus).alias("size"))
    census = labelled.groupBy("col").agg(
        F.count("*").alias("documents"),
        F.sum("size").alias("bytes"),
        F.count_if(F.col("pos") == 0).alias("first"),
    )
    counted = to_arrow(census.limit(MOST_CLASSES + 1)).sort_by("col")
    labels, documents, sizes, firsts = counted.columns
    if not len(labels):
        suspects = Setting(*LABELS_AND_ROWS.keys, "relevance.labels")
        raise InputError(f"{corpus.name} has no labelled rows with text. Check ", suspects, ".")
    if len(labels) == 1:
        raise InputError(
            f"{corpus.name} has one class only, {labels[0].as_py()!r}. Two or more are needed."
        )
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"{corpus.name} has more than {MOST_CLASSES:,} classes. Check ", LABEL_COLUMN, "."
        )
    total = int(firsts.to_numpy().sum())
    return Classes(labels.combine_chunks(), documents.to_numpy(), sizes.to_numpy(), total)


class TrainingSample(NamedTuple):
    texts: pa.ChunkedArray  # the labelled ones first
    labels: csr_array  # labelled documents x classes
    hashes: np.ndarray  # of the labelled documents
    weights: np.ndarray  # how many of the corpus's documents each one stands for
    vectors: pa.ChunkedArray | None  # the user's own, of the first unlabelled documents


def draw_training_sample(
    corpus: Corpus,
    classes: Classes,
    options: RelevanceSettings,
    limits: DriverSettings,
    seed: int,
    most_vectors: int,
) -> TrainingSample:
    """Draw the labelled and the unlabelled documents that the classifier is fitted on."""
    rates = classes.rates_together(options.labelled_docs, limits.sample_megabytes * 1e6)
    check_sample_fits(int(classes.text_bytes @ rates), limits)
    is_drawn = F.exists(LABELS, lambda label: classes.is_drawn(label, F.col("draw"), rates))
    named = F.to_json(LABELS).alias("named")
    rows = fetch(candidates(corpus, seed, LABELS).where(is_drawn).select("*", named))
    rows = rows.sort_by([("order", "ascending"), ("named", "ascending"), ("draw", "ascending")])

    lists = rows[LABELS].combine_chunks()
    numbers = pc.index_in(lists.flatten(), classes.labels).to_numpy()
    offsets = list_offsets(lists)
    labels = csr_array((np.ones(len(numbers), bool), numbers, offsets), (len(rows), len(rates)))
    probabilities = np.maximum.reduceat(rates[numbers], offsets[:-1])

    rest = replace(corpus, frame=corpus.frame.where(F.size(LABELS) == 0))
    drawn = draw_sample(rest, limits.but(sample_docs=options.unlabelled_docs), seed, most_vectors)
    texts, total = drawn.texts, drawn.drawn_from
    log.info(
        "The classifier's sample has %s of %s labelled documents, and %s of %s unlabelled ones.",
        *(f"{count:,}" for count in (len(rows), classes.labelled_documents, len(texts), total)),
    )
    weights = np.concatenate([1 / probabilities, np.full(len(texts), total / max(1, len(texts)))])
    together = pa.chunked_array([*large_texts(rows).chunks, *texts.chunks])
    return TrainingSample(together, labels, rows["draw"].to_numpy(), weights, drawn.vectors)


class Embedder:
    """Embeds training rows by an encoder, or fetches the user's own vectors for them."""

    def __init__(self, corpus: Corpus, settings: EmbeddingSettings, seed: int) -> None:
        self.encoder, self.most = encoder_of(settings, corpus.facts), settings.docs
        self._corpus, self._seed = corpus, seed
        # The search for class words and the classifier want much the same texts.
        self._vectors: dict[str, np.ndarray] = {}
        if self.encoder:  # A lack should show before the work.
            check_executors(corpus.spark, self.encoder.lacking)

    def encode(self, texts: pa.ChunkedArray) -> np.ndarray:
        assert self.encoder
        keys = [str(text) for text in texts.to_pylist()]
        if new := [row for row, key in enumerate(keys) if key not in self._vectors]:
            found = encoded(texts.take(new), self.encoder, partial(run_tasks, self._corpus.spark))
            self._vectors.update(zip((keys[row] for row in new), found, strict=True))
        return np.array([self._vectors[key] for key in keys])

    def _own(self, draws: np.ndarray) -> pa.ChunkedArray:
        """Fetch the vectors of the rows with these hashes alone: they may far outweigh texts."""
        wanted = from_arrow(self._corpus.spark, pa.table({"draw": np.unique(draws)}))
        rows = candidates(self._corpus, self._seed, EMBEDDING).join(F.broadcast(wanted), "draw")
        found = to_arrow(rows.groupBy("draw").agg(F.min(EMBEDDING).alias(EMBEDDING)))
        return found[EMBEDDING].take(pc.index_in(draws, found["draw"].combine_chunks()))

    def of_rows(self, sample: TrainingSample, rules: TextRules, rows: np.ndarray) -> np.ndarray:
        """Return the embeddings of these rows of the sample."""
        message = "%s of the sample's %s documents get an embedding (embedding.docs = %d)."
        log.info(message, f"{len(rows):,}", f"{len(sample.texts):,}", self.most)
        if self.encoder:
            return self.encode(readable(sample.texts.take(rows), rules))
        given = rows[rows < len(sample.hashes)]
        chunks = self._own(sample.hashes[given]).chunks
        if sample.vectors is not None:
            chunks += sample.vectors[: len(rows) - len(given)].chunks
        return as_matrix(pa.chunked_array(chunks), self._corpus.name)


# Labels from nothing but each class's words: the documents that a search for them finds.

_MOST_PER_CLASS, _MOST_OF_CORPUS = 100, 0.2  # Only a search's best hits are sure enough.
_WORDS_SHARE = 0.15  # of a similarity, since an encoder does not know a firm's own terms
_NAME_BREAKS = re.compile(r"_|(?<=\w)\.(?=\w)")  # as in card_arrival and sci.space


def _class_similarities(
    vectors: np.ndarray, class_vectors: np.ndarray, rows: csr_array, class_rows: csr_array
) -> np.ndarray:
    """Return the similarities of documents x classes, by meaning and by words."""
    with serial_blas():
        meaning = centred(unit_rows(vectors)) @ centred(unit_rows(class_vectors)).T
    return (1 - _WORDS_SHARE) * meaning + _WORDS_SHARE * (rows @ class_rows.T).toarray()


def nearest_rows(similarities: np.ndarray, depth: int) -> dict[int, int]:
    """Map rows to classes: for each class, up to `depth` of the rows that it is nearest to.

    A class that is no row's nearest takes the row that it comes closest to winning.
    """
    best = similarities.argmax(axis=1)
    leads = similarities - similarities.max(axis=1, keepdims=True)
    found: dict[int, int] = {}
    for number in np.argsort(np.bincount(best, minlength=similarities.shape[1]), kind="stable"):
        own = np.flatnonzero(best == number)
        ranked = own[np.argsort(-similarities[own, number], kind="stable")]
        chosen = [row for row in ranked[: depth + len(found)].tolist() if row not in found][:depth]
        if not chosen:
            closest = np.argsort(-leads[:, number], kind="stable")[: len(found) + 1]
            chosen = [row for row in closest.tolist() if row not in found][:1]
        found |= dict.fromkeys(chosen, int(number))
    return found


def _depth(documents: int, classes: int) -> int:
    return min(max(int(_MOST_OF_CORPUS * documents / classes), 1), _MOST_PER_CLASS)


def _labelled(corpus: Corpus, found: Mapping[str, str], seed: int) -> Corpus:
    """Return the corpus with labels. `found` maps some rows' hashes, as text, to theirs."""
    table = pa.table({"_found": [*found], LABELS: [[label] for label in found.values()]})
    labels, name = F.broadcast(from_arrow(corpus.spark, table)), draw_of(corpus, seed)
    joined = corpus.frame.join(labels, name.cast("string") == F.col("_found"), "left")
    frame = joined.drop("_found").withColumn(LABELS, F.coalesce(LABELS, F.array()))
    return replace(corpus, frame=frame)


def retrieve_labels(
    corpus: Corpus, class_words: Mapping[str, str], rules: TextRules, seed: int
) -> Corpus:
    """Label the documents that BM25 finds for each class's words."""
    term_of = rules.term_maker()
    words = query_words([*class_words.values()], rules)
    queries = [Counter(map(term_of, query)) for query in words]
    name = draw_of(corpus, seed).cast("string")
    with spark_progress(corpus.spark, "Searching for each class"):
        index = Index(corpus, rules, sorted({term for query in queries for term in query}))
        rankings = index.search(queries, name, _depth(index.counts.all_documents, len(queries)))
    if lacking := {word for query in words for word in query if not index.has(term_of(word))}:
        log.warning("%s lacks these class words: %s.", corpus.name, ", ".join(sorted(lacking)))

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
    """Label the documents of a sample that an encoder finds nearest to each class's words."""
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
    similarities = _class_similarities(
        embedder.encode(readable(texts, rules)),
        embedder.encode(pa.chunked_array([phrases], pa.large_string())),
        weighted_rows(documents, weights),
        weighted_rows(from_lists(queries), weights),
    )
    rows = nearest_rows(similarities, _depth(len(texts), len(phrases)))

    names, kind = [*class_words], pa.list_(pa.string()) if corpus.ready_tokens else pa.string()
    chosen = {TEXT: texts.take([*rows]).cast(kind), "name": [names[n] for n in rows.values()]}
    wanted = F.broadcast(from_arrow(corpus.spark, pa.table(chosen)))
    labelled = candidates(corpus, seed).join(wanted, TEXT)
    hashes = labelled.groupBy(TEXT, "name").agg(F.min("draw").cast("string").alias("hash"))
    return _labelled(corpus, dict(hashes.select("hash", "name").collect()), seed)
