"""A relevance model's files. docs/formats.md describes them."""

from typing import Any

import numpy as np
import pyarrow as pa

from topicscan.engine.locations import Place
from topicscan.models.folder import Parts, read_model_folder, write_model_folder
from topicscan.models.parts import (
    matrix_from,
    matrix_table,
    topics_from,
    topics_parts,
    vocabulary_from,
    vocabulary_parts,
)
from topicscan.relevance.model import RelevanceModel
from topicscan_udfs.relevance.features import Features
from topicscan_udfs.relevance.scoring import Calibration, LinearScorer

KIND = "relevance"


def write_relevance(model: RelevanceModel, folder: Place) -> None:
    features, weights, calibration = model.linear
    classes = {
        "label": model.labels,
        "document_count": model.class_sizes,
        "offset": calibration.offsets,
    }
    numbers = {
        "beta": model.beta,
        "multi_label": calibration.is_multi_label,
        "scale": calibration.scale,
        "topic_weight": features.topic_weight,
        "least_share": features.least_share,
        "passes": features.passes,
    }
    parts = {
        **vocabulary_parts(model.vocabulary),
        **topics_parts(features.topics),
        "classes.parquet": pa.table(classes),
        "words.parquet": pa.table({"background_count": model.background, "idf": features.idf}),
        "relevant.parquet": matrix_table(model.relevant, "class", "word", "count"),
        "keywords.parquet": matrix_table(model.keyword_scores, "class", "word", "score"),
        "weights.parquet": matrix_table(weights, "feature", "class", "weight"),
        "classifier.json": numbers,
    }
    facts = {
        "model_id": model.model_id,
        "classes": len(model.labels),
        "words": len(model.vocabulary.words),
        "settings": model.settings,
        "provenance": model.provenance,
    }
    write_model_folder(folder, KIND, facts, parts)


def relevance_from(manifest: dict[str, Any], parts: Parts) -> RelevanceModel:
    vocabulary, numbers = vocabulary_from(parts), parts["classifier.json"]
    classes, words = parts["classes.parquet"], parts["words.parquet"]
    features = Features(
        np.array(words["idf"]),
        topics_from(parts, len(words)),
        *(numbers[name] for name in ("topic_weight", "least_share", "passes")),
    )
    calibration = Calibration(
        numbers["scale"], classes["offset"].to_numpy(), numbers["multi_label"]
    )
    return RelevanceModel(
        vocabulary,
        classes["label"].combine_chunks(),
        classes["document_count"].to_numpy(),
        matrix_from(parts["relevant.parquet"], (len(classes), len(words))),
        matrix_from(parts["keywords.parquet"], (len(classes), len(words))),
        words["background_count"].to_numpy(),
        numbers["beta"],
        LinearScorer(
            features,
            matrix_from(parts["weights.parquet"], (features.size, len(classes))),
            calibration,
        ),
        manifest["settings"],
        manifest["provenance"],
    )


def read_relevance(folder: Place) -> RelevanceModel:
    return read_model_folder(folder, {KIND: relevance_from})
