"""Look at the columns that a report shows, before the scan: their categories and their scores."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import pyarrow as pa

from topicscan.report.times import are_weekdays, in_time_order
from topicscan.spark.progress import log
from topicscan.topics.base import clipped
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.groups import (
    SCORE_BITS,
    Categories,
    Periods,
    ScoreCensus,
    ScoreReader,
    category_values,
    score_census,
)
from topicscan_udfs.runtime.jobs import holds_tokens
from topicscan_udfs.runtime.locations import Result

_MOST_CATEGORIES = 30  # The rarer ones are combined.
_MOST_PERIODS_AS_CATEGORIES = 120  # To combine the rarer of these would leave holes in time.


class Column(Protocol):
    """A column of the input, in memory or in Spark."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> str: ...

    @property
    def kind(self) -> pa.DataType: ...

    def summaries(self, summarise: Callable[[Iterable[pa.Array]], Result]) -> list[Result]:
        """Return a summary of each of its parts, of which there are few."""

    def commonest(self, most: int) -> pa.Array:
        """Return the `category_values` that the most rows have. Ties go by the value."""


class ColumnInMemory(NamedTuple):
    name: str
    place: str
    values: pa.Array

    @property
    def kind(self) -> pa.DataType:
        return self.values.type

    def summaries(self, summarise: Callable[[Iterable[pa.Array]], Result]) -> list[Result]:
        return [summarise([self.values])]

    def commonest(self, most: int) -> pa.Array:
        pairs = pa.table([*category_values(self.values)], ["row", "value"])
        counts = pairs.group_by("value").aggregate([("row", "count_distinct")])
        ranked = counts.sort_by([("row_count_distinct", "descending"), ("value", "ascending")])
        return ranked["value"][:most].combine_chunks()


def where(column: Column) -> str:
    return f"the column {column.name!r} of {column.place}"


def check_plain(column: Column, key: str, wanted: str, may_be_list: bool = False) -> None:
    """Refuse a column of nested or binary values. The setting `key` names it."""
    kind = column.kind.value_type if may_be_list and holds_tokens(column.kind) else column.kind
    if kind.num_fields or pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        start = f"The column {column.name!r} of {column.place} holds {column.kind}. "
        raise InputError(start, Setting(key), f" must name a column of {wanted}.")


class Grouping(NamedTuple):
    """How one column puts rows in groups, by period or by category."""

    column: str
    step: str | None
    labels: list[str]  # of the first groups
    reasons: list[str]  # of the rest, whose rows are only counted
    grouper: Periods | Categories
    in_time: int = 0  # So many of the first labels are periods, in order.
    partial: Sequence[tuple[int, str]] = ()  # periods that the times cover in part, and how
    largest_first: Sequence[int] = ()  # the indices of the categories that have their own label
    overlaps: bool = False  # A row may be in several groups.
    is_cycle: bool = False  # Its periods come round again, so they are no timeline.
    rows: int = 0  # of the input, if that is known

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.reasons)


def _label(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def by_category(column: Column) -> Grouping:
    """Group the rows by a column's commonest values. A list puts a row in several groups."""
    check_plain(column, "report.by", "plain values, or of lists of them", may_be_list=True)
    commonest = column.commonest(_MOST_PERIODS_AS_CATEGORIES + 1)
    labels = [*map(_label, commonest.to_pylist())]
    order = in_time_order(labels) if len(labels) <= _MOST_PERIODS_AS_CATEGORIES else []
    if not order:
        labels = labels[:_MOST_CATEGORIES]
        order = in_time_order(labels)
    in_time, has_others = len(order), len(labels) < len(commonest)
    order += sorted({*range(len(labels))} - {*order})
    shown = [clipped(labels[at]) for at in order]
    return Grouping(
        column.name,
        None,
        [*shown, "(all others)"] if has_others else shown,
        ["no value"],
        Categories(commonest.take(pa.array(order, pa.int64())), has_others),
        in_time,
        largest_first=sorted(range(len(order)), key=order.__getitem__),
        overlaps=holds_tokens(column.kind),
        is_cycle=are_weekdays(shown[:in_time]),
    )


def score_reader(column: Column) -> ScoreReader:
    """Find how a column's scores are written. Refuse those that could be misread."""
    check_plain(column, "report.score_column", "numbers")
    rows, examples, largest = reduce(
        ScoreCensus.plus, column.summaries(score_census), ScoreCensus(Counter(), {})
    )
    unread, given = rows["mark", "unreadable"], sum(rows[key] for key in rows if key[0] == "mark")
    if 2 * unread >= given:
        like = f": it has values like {examples['mark', 'unreadable']!r}" if unread else ""
        raise InputError(
            f"The column {column.name!r} of {column.place} has few scores, or none{like}. A score "
            "is a number, as in 4, 4.5, 4/5 or 4 stars."
        )
    for kind, forms in (("scale", None), ("unit", None), ("mark", (".", ","))):
        found = [examples[k] for k in sorted(rows) if k[0] == kind and k[1] in (forms or k[1:])]
        if len(found) > 1:
            what = "decimal mark" if forms else kind
            raise InputError(
                f"The scores in {where(column)} have more than one {what}, as in {found[0]!r} and "
                f"{found[1]!r}. Write them all with one."
            )
    has_comma, example = bool(rows["mark", ","]), examples.get(("mark", "either"), "")
    if "," in example and not (has_comma or rows["mark", "."]):
        raise InputError(
            f"The comma of {example!r}, in {where(column)}, may be a decimal mark or may part the "
            "thousands. Write the numbers without it, or with a decimal point."
        )
    if unread:
        message = "The scores leave out %s row(s) of %r that cannot be read, such as %r."
        log.warning(message, f"{unread:,}", column.name, examples["mark", "unreadable"])
    return ScoreReader(has_comma, 2.0 ** (math.frexp(largest)[1] - SCORE_BITS))
