"""Give every document its labels in one pass, and compare them with the true ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import functions as F

from topicscan.engine.corpus import LABELS, Corpus
from topicscan.engine.jobs import Visit, visit
from topicscan.engine.progress import log
from topicscan.engine.tracking import spark_progress
from topicscan.relevance.model import RelevanceModel
from topicscan.settings import Settings
from topicscan.stages.scan import check_applies
from topicscan_udfs.errors import InputError
from topicscan_udfs.relevance.jobs import ClassifyJob
from topicscan_udfs.text.columns import TOKEN_COLUMNS

_MOST_LABELS_SEEN = 100_000


def classify(corpus: Corpus, model: RelevanceModel, settings: Settings) -> Visit:
    check_applies(model.vocabulary, corpus)
    method, top = settings.classify.method, settings.classify.top
    job = ClassifyJob(
        model.vocabulary.lexicon, model.scorer(method), model.labels, model.is_multi_label, top
    )
    return visit(corpus, job, summed=TOKEN_COLUMNS.names)


def _scores(hits: int, true: int, predicted: int) -> dict[str, float]:
    return {
        "precision": hits / max(1, predicted),
        "recall": hits / max(1, true),
        "f1": 2 * hits / max(1, true + predicted),
        "support": true,
    }


def evaluate_labels(corpus: Corpus, model: RelevanceModel, settings: Settings) -> dict[str, Any]:
    """Over the labelled rows. One that gets no prediction, for want of known words, is wrong."""
    labelled = replace(corpus, frame=corpus.frame.where(F.size(LABELS) > 0), carried=[LABELS])
    true = F.col(LABELS).cast("array<string>")
    predicted = F.coalesce(F.col("predicted_labels").cast("array<string>"), F.array())
    # A row counts once for each label that it has or gets, and once, as null, for itself.
    label = F.explode(F.array_append(F.array_union(true, predicted), F.lit(None))).alias("label")
    rows = classify(labelled, model, settings).rows.select(
        label, true.alias("true"), predicted.alias("predicted")
    )
    has, gets = (F.array_contains(name, F.col("label")) for name in ("true", "predicted"))
    is_exact = F.array_sort("true") == F.array_sort("predicted")
    sums = [*map(F.count_if, (has & gets, has, gets, is_exact)), F.count("*")]
    with spark_progress(corpus.frame.sparkSession, "Scoring"):
        found = rows.groupBy("label").agg(*sums).orderBy("label").limit(_MOST_LABELS_SEEN).collect()
    if not found:
        raise InputError(f"{corpus.name} has no labelled rows. Check --label-column and --where.")
    if len(found) == _MOST_LABELS_SEEN:
        raise InputError(
            f"{corpus.name} has {_MOST_LABELS_SEEN:,} labels or more. Check --label-column."
        )

    (*_, exact, documents), *by_class = found
    counts = {row["label"]: row[1:4] for row in by_class}
    if unknown := sorted(counts.keys() - set(map(str, model.labels.to_pylist()))):
        log.warning("The model has no class for %d label(s), such as %r.", len(unknown), unknown[0])
    per_class = {name: _scores(*numbers) for name, numbers in counts.items()}
    return {
        "accuracy": exact / documents,
        "micro_f1": _scores(*np.sum([*counts.values()], axis=0).tolist())["f1"],
        "macro_f1": float(np.mean([scores["f1"] for scores in per_class.values()])),
        "documents": documents,
        "method": settings.classify.method,
        "model_id": model.model_id,
        "per_class": per_class,
    }
