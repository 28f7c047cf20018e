"""Put each row in a bounded number of groups, by a column of categories."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.engine.corpus import Corpus, column
from topicscan.models.content import MOST_LABEL_CHARACTERS, clipped
from topicscan.report.grouping import Grouping
from topicscan.report.ordering import in_time_order
from topicscan_udfs.errors import InputError

MOST_CATEGORIES = 30
MOST_PERIODS_AS_CATEGORIES = 120  # To combine the rarer of these would leave holes in time.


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
        .limit(MOST_PERIODS_AS_CATEGORIES + 1)
        .collect()
    )
    starts = [each.start for each in commonest]
    order = in_time_order(starts) if len(starts) <= MOST_PERIODS_AS_CATEGORIES else []
    if not order:
        order = in_time_order(starts := starts[:MOST_CATEGORIES])
    in_time = len(order)
    order += sorted({*range(len(starts))} - {*order})
    named = [commonest[at] for at in order]
    shown = [clipped(each.start) for each in named] + ["(all others)"] * (
        len(named) < len(commonest)
    )
    hashes = F.array(*(F.lit(each.hash) for each in named)).cast("array<long>")

    def number_of(label: Column) -> Column:
        place = F.call_function("array_position", hashes, F.xxhash64(label))
        return F.when(place > 0, place - 1).otherwise(len(named)).cast("int")

    groups = F.when(F.size(labels) > 0, F.array_distinct(F.transform(labels, number_of)))
    return Grouping(
        name,
        None,
        shown,
        ["no value"],
        groups.otherwise(F.array(F.lit(len(shown)))),
        in_time,
        largest_first=sorted(range(len(order)), key=order.__getitem__),
        overlaps=isinstance(corpus.frame.schema[name].dataType, T.ArrayType),
    )
