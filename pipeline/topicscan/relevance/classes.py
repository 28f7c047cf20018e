"""Count a corpus's classes, and choose by hash the documents of each that fit a budget."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.sampling import is_usable, text_size
from topicscan.engine.versions import to_arrow
from topicscan.relevance.settings import LABEL_COLUMN, LABELS_AND_ROWS, MOST_CLASSES
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.errors import InputError, Setting


def _lookup(label: Column, table: dict[str, float] | dict[str, int], kind: str) -> Column:
    return F.try_element_at(
        F.from_json(F.lit(json.dumps(table)), f"map<string, {kind}>"), label.cast("string")
    )


class Classes(NamedTuple):
    labels: pa.Array  # sorted
    documents: np.ndarray
    text_bytes: np.ndarray
    labelled_documents: int  # a document with several labels counts once

    @property
    def is_multi_label(self) -> bool:
        return bool(self.documents.sum() > self.labelled_documents)

    def number_of(self, label: Column) -> Column:
        return _lookup(
            label, {str(name): n for n, name in enumerate(self.labels.to_pylist())}, "int"
        )

    def rates_each(self, documents: float, text_bytes: float) -> np.ndarray:
        """The share of each class that is within these limits."""
        return np.minimum(1, np.minimum(documents / self.documents, text_bytes / self.text_bytes))

    def rates_together(self, documents: float, text_bytes: float) -> np.ndarray:
        """The same for limits on all classes together. The largest classes give way first."""
        return self.rates_each(
            _level(self.documents, documents), _level(self.text_bytes, text_bytes)
        )

    def is_drawn(self, label: Column, draw: Column, rates: np.ndarray) -> Column:
        partial = {
            str(name): rate
            for name, rate in zip(self.labels.to_pylist(), rates, strict=True)
            if rate < 1
        }
        return F.coalesce(draw / 2.0**64 + 0.5 <= _lookup(label, partial, "double"), F.lit(True))


def _level(sizes: np.ndarray, budget: float) -> float:
    """The cap at which the capped sizes add up to the budget."""
    ascending = np.sort(sizes)
    spent = np.cumsum(ascending) - ascending
    return float(((budget - spent) / np.arange(len(sizes), 0, -1)).max())


def count_classes(corpus: Corpus) -> Classes:
    labelled = corpus.frame.where(is_usable(corpus)).select(
        F.posexplode(LABELS), text_size(corpus).alias("size")
    )
    census = labelled.groupBy("col").agg(
        F.count("*").alias("documents"),
        F.sum("size").alias("bytes"),
        F.count_if(F.col("pos") == 0).alias("first"),
    )
    labels, documents, sizes, firsts = (
        to_arrow(census.limit(MOST_CLASSES + 1)).sort_by("col").columns
    )
    if not len(labels):
        raise InputError(
            f"{corpus.name} has no labelled rows with text. Check ",
            Setting(*LABELS_AND_ROWS.keys, "relevance.labels"),
            ".",
        )
    if len(labels) == 1:
        raise InputError(
            f"{corpus.name} has one class only, {labels[0].as_py()!r}. Two or more are needed."
        )
    if len(labels) > MOST_CLASSES:
        raise InputError(
            f"{corpus.name} has more than {MOST_CLASSES:,} classes. Check ", LABEL_COLUMN, "."
        )
    return Classes(
        labels.combine_chunks(),
        documents.to_numpy(),
        sizes.to_numpy(),
        int(firsts.to_numpy().sum()),
    )
