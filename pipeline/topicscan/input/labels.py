"""Labels: from a column, or from a file joined by id."""

from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DataType,
    IntegralType,
    NullType,
    NumericType,
    StringType,
)

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.faults import refuse
from topicscan.engine.progress import log
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.errors import InputError


def _one_label(value: Column, kind: DataType, where: str) -> Column:
    if isinstance(kind, StringType | BooleanType | NullType):
        text = F.trim(value.cast("string"))
        return F.when(text != "", text)
    if isinstance(kind, IntegralType):
        return value.cast("long")
    if isinstance(kind, NumericType):  # pandas turns integers with gaps into floats and NaN.
        whole = F.when(value == F.round(value), value.cast("long"))
        fault = refuse(f"{where} holds ", value.cast("string"), ", which is no whole number.")
        return F.when(value.isNotNull() & ~F.isnan(value), F.coalesce(whole, fault))
    raise InputError(
        f"{where} holds {kind.simpleString()}. A label is a string, an integer or a list of them."
    )


def _tidy(labels: Column) -> Column:
    return F.array_sort(F.array_distinct(F.array_compact(labels)))


def labels_in(values: Column, kind: DataType, where: str) -> Column:
    """Each row's labels, sorted, as strings or longs. The list is empty if it has none."""
    if not isinstance(kind, ArrayType):
        return _tidy(F.array(_one_label(values, kind, where)))
    labels = F.transform(values, lambda value: _one_label(value, kind.elementType, where))
    return F.coalesce(_tidy(labels), F.array())


def label_lists(frame: DataFrame, name: str, place: str) -> Column:
    return labels_in(column(name), frame.schema[name].dataType, f"The column {name!r} of {place}")


def join_labels(corpus: Corpus, labels: DataFrame, place: str) -> Corpus:
    """`labels` has an id and LABELS. Ids match as text, and an id's rows add up."""
    key = "_labelled_id"
    by_id = labels.groupBy(column(labels.columns[0]).cast("string").alias(key)).agg(
        _tidy(F.flatten(F.collect_list(LABELS))).alias(LABELS)
    )
    ids = column(corpus.copied[0]).cast("string")
    strays = by_id.join(corpus.frame, F.col(key) == ids, "left_anti")
    [(count, example)] = strays.agg(F.count("*"), F.min(key)).collect()
    if count:
        log.warning(
            "%s id(s) of %s, such as %r, are not in %s.", f"{count:,}", place, example, corpus.name
        )
    joined = corpus.frame.join(by_id, ids == F.col(key), "left").drop(key)
    return replace(corpus, frame=joined.withColumn(LABELS, F.coalesce(LABELS, F.array())))
