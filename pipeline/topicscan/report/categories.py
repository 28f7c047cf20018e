"""Put each row in a bounded number of groups, by a column of categories."""

from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.engine.corpus import Corpus, column
from topicscan.models.content import MOST_LABEL_CHARACTERS, clipped
from topicscan_udfs.errors import InputError

MOST_CATEGORIES = 30


class Grouping(NamedTuple):
    column: str
    step: str | None
    labels: list[str]  # of the first groups
    reasons: list[str]  # of the rest, whose rows are only counted
    groups: Column  # each row's, as a list of numbers

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.reasons)


def _labels_of(corpus: Corpus, name: str) -> Column:
    kind = corpus.frame.schema[name].dataType
    single = kind.elementType if isinstance(kind, T.ArrayType) else kind
    if isinstance(single, T.ArrayType | T.MapType | T.StructType | T.BinaryType):
        raise InputError(
            f"The column {name!r} of {corpus.name} holds {kind.simpleString()}. "
            "--by must name a column of plain values, or of lists of them."
        )
    values = column(name) if isinstance(kind, T.ArrayType) else F.array(column(name))
    labels = F.coalesce(values.cast("array<string>"), F.array().cast("array<string>"))
    return F.array_distinct(F.filter(labels, lambda label: label != ""))


def by_category(corpus: Corpus, name: str) -> Grouping:
    """Reads that column once, to find its commonest values. A list puts a row in several."""
    labels = _labels_of(corpus, name)
    # Labels go by their hashes, since one may be of any length.
    commonest = (
        corpus.frame.select(F.explode(labels).alias("label"))
        .groupBy(
            F.substring("label", 1, MOST_LABEL_CHARACTERS + 1).alias("start"),
            F.xxhash64("label").alias("hash"),
        )
        .count()
        .orderBy(F.desc("count"), "start", "hash")
        .limit(MOST_CATEGORIES + 1)
        .collect()
    )
    named = commonest[:MOST_CATEGORIES]
    shown = [clipped(each.start) for each in named] + ["(all others)"] * (commonest != named)
    hashes = F.array(*(F.lit(each.hash) for each in named)).cast("array<long>")

    def number_of(label: Column) -> Column:
        place = F.call_function("array_position", hashes, F.xxhash64(label))
        return F.when(place > 0, place - 1).otherwise(len(named)).cast("int")

    groups = F.when(F.size(labels) > 0, F.array_distinct(F.transform(labels, number_of)))
    return Grouping(name, None, shown, ["no value"], groups.otherwise(F.array(F.lit(len(shown)))))
