"""The training rows of a classifier: counted, sampled, or found by a codebook."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.sections import (
    LABEL_COLUMN,
    LABELS_AND_ROWS,
    MOST_CLASSES,
    DriverSettings,
    EmbeddingSettings,
    RelevanceSettings,
)
from topicscan.spark.cluster import from_arrow, to_arrow
from topicscan.spark.driver import check_sample_fits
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
from topicscan.text.embeddings import as_matrix, encoded, encoder_of, readable
from topicscan.themes.model import sample_themes, start_from
from topicscan.topics.corpus import sample_corpus
from topicscan.topics.plan import TopicPlan, with_text_rules
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.runtime.jobs import EMBEDDING, LABELS, list_offsets
from topicscan_udfs.text.rules import TextRules

OUTSIDE = "\U0010ffff"  # the label of rows that fit no class of a codebook. It sorts last.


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

    @property
    def shown_labels(self) -> pa.Array:
        """Return the labels, with a null for OUTSIDE."""
        labels = [None if label == OUTSIDE else label for label in self.labels.to_pylist()]
        return pa.array(labels, self.labels.type)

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
        if self.encoder:  # A lack should show before the work.
            check_executors(corpus.spark, self.encoder.lacking)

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
            texts = readable(sample.texts.take(rows), rules)
            return encoded(texts, self.encoder, partial(run_tasks, self._corpus.spark))
        given = rows[rows < len(sample.hashes)]
        chunks = self._own(sample.hashes[given]).chunks
        if sample.vectors is not None:
            chunks += sample.vectors[: len(rows) - len(given)].chunks
        return as_matrix(pa.chunked_array(chunks), self._corpus.name)


def described_rows(corpus: Corpus, plan: TopicPlan) -> Corpus:
    """Return a sample of the corpus, labelled as `learn` would by the plan's codebook.

    The rows that it leaves to free themes have the label OUTSIDE, so every class has its share.
    """
    drawn, names = sample_corpus(corpus, plan), [*(plan.seed_words or ()), OUTSIDE]
    sample, plan, _ = with_text_rules(drawn, plan)
    themes = start_from(sample_themes(sample, plan), drawn.texts).themes.clip(max=len(names) - 1)
    if not np.isin(themes, range(len(names) - 1)).any():
        raise InputError(f"No document of {corpus.name} matches any class. Give them other words.")
    draws, rows = np.unique(cast(np.ndarray, drawn.draws), return_index=True)
    labels = [[names[theme]] for theme in themes[rows]]
    found = pa.table({"_draw": draws, LABELS: labels}).filter(themes[rows] != FREE)
    found = F.broadcast(from_arrow(corpus.spark, found))
    frame = corpus.frame.join(found, draw_of(corpus, plan.seed) == F.col("_draw")).drop("_draw")
    return replace(corpus, frame=frame)
