"""Read a column of times, and cut its range into periods. All times are in UTC."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.engine.corpus import Corpus, column
from topicscan.report.categories import Grouping
from topicscan_udfs.errors import InputError

MOST_PERIODS = 60

_HOUR, _DAY, _MONTH, _YEAR = range(4)  # how finely a value is given
_MISSING, _UNREADABLE = -1, -2
_EPOCH = datetime(1970, 1, 1)
_FIRST_YEAR, _LAST_YEAR = 1000, 2999
# Spark's own cast takes far more, such as "12:30" for today. Pandas writes a year as 1999.0.
_ISO = (
    r"^(\d{4})(?:\.0+|-(\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d)(?::[0-6]\d(?:[.,]\d+)?)?"
    r" ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?)?)?\z"
)
# A few placeholders, such as 1970-01-01, must not squeeze all the rest into one period.
_STRAY_SHARE, _STRAY_STRETCH = 0.01, 4


class _Step(NamedTuple):
    name: str
    grain: int  # the coarsest value that it can place
    size: int  # in hours, or from _MONTH on in months
    label: Callable[[datetime], str]
    shift: int = 0

    def number(self, hour: int) -> int:
        time = _EPOCH + timedelta(hours=hour)
        unit = hour if self.grain < _MONTH else 12 * time.year + time.month - 1
        return (unit + self.shift) // self.size

    def numbers(self, hours: Column) -> Column:
        day = F.date_from_unix_date(F.floor(hours / 24).cast("int"))
        unit = hours if self.grain < _MONTH else 12 * F.year(day) + F.month(day) - 1
        return F.floor((unit + self.shift) / self.size)

    def start(self, number: int) -> datetime:
        unit = number * self.size - self.shift
        if self.grain < _MONTH:
            return _EPOCH + timedelta(hours=unit)
        return datetime(unit // 12, unit % 12 + 1, 1)


def _years(count: int) -> _Step:
    return _Step(f"{count} years", _YEAR, 12 * count, lambda t: f"{t.year}–{t.year + count - 1}")


_STEPS = (
    _Step("hour", _HOUR, 1, "{:%Y-%m-%d %H:00}".format),
    _Step("day", _DAY, 24, "{:%Y-%m-%d}".format),
    _Step("week", _DAY, 7 * 24, "{:%Y-%m-%d}".format, shift=3 * 24),  # from Monday
    _Step("month", _MONTH, 1, "{:%Y-%m}".format),
    _Step("quarter", _MONTH, 3, lambda time: f"{time.year} Q{(time.month + 2) // 3}"),
    _Step("year", _YEAR, 12, "{:%Y}".format),
    *map(_years, (5, 10, 50)),
)


def _hours_of(instants: Column) -> Column:
    return F.floor(F.unix_micros(instants) / 3_600_000_000)


def _using(value: Column, use: Callable[[Column], Column]) -> Column:
    """`use(value)`, where Spark would otherwise work the value out again for each mention."""
    return F.transform(F.array(value), use)[0]


def _time(hours: Column, grain: Column) -> Column:
    return F.struct(hours.alias("hour"), grain.alias("grain"))


def _from_parts(parts: Column) -> Column:
    def part(place: int, default: str) -> Column:
        return F.when(parts[place] != "", parts[place]).otherwise(default)

    whole = F.format_string(
        "%s-%s-%sT%s:00%s", parts[0], part(1, "01"), part(2, "01"), part(3, "00:00"), part(4, "Z")
    )
    grain = sum(((parts[place] == "").cast("int") for place in (1, 2, 3)), F.lit(0))
    return _time(_hours_of(F.try_to_timestamp(whole)), grain)


def _read_times(corpus: Corpus, name: str) -> Column:
    """The `hour` since 1970, and the `grain` or else why there is none."""
    kind, values = corpus.frame.schema[name].dataType, column(name)
    is_missing = values.isNull()
    if isinstance(kind, T.TimestampType):
        found = _time(_hours_of(values), F.lit(_HOUR))
    elif isinstance(kind, T.DateType):
        found = _time(F.unix_date(values).cast("long") * 24, F.lit(_DAY))
    elif isinstance(kind, T.StringType | T.NumericType | T.TimestampNTZType | T.NullType):
        text = F.trim(values.cast("string"))
        is_missing |= text.isin("", "NaN")
        parts = F.split(F.regexp_replace(text, _ISO, "$1/$2/$3/$4/$5"), "/")
        found = F.when(text.rlike(_ISO), _using(parts, _from_parts))
    else:
        raise InputError(
            f"The column {name!r} of {corpus.name} holds {kind.simpleString()}. --time-column "
            "must name a column of timestamps, dates, ISO 8601 strings or years."
        )
    first, end = ((datetime(y, 1, 1) - _EPOCH).days * 24 for y in (_FIRST_YEAR, _LAST_YEAR + 1))

    def checked(time: Column) -> Column:
        is_sound = time["hour"].between(first, end - 1)
        grain = F.when(is_missing, _MISSING).when(is_sound, time["grain"]).otherwise(_UNREADABLE)
        return _time(F.when(is_sound, time["hour"]), grain)

    return _using(found, checked)


def _census(corpus: Corpus, name: str, times: Column) -> list[Row]:
    """A row for each grain and month: at most 100,000, however large the corpus."""
    written = F.substring(column(name).cast("string"), 1, 40).alias("written")
    month = next(step for step in _STEPS if step.name == "month").numbers(F.col("hour"))
    found = (
        corpus.frame.select(F.inline(F.array(times)), written)
        .groupBy("grain", month.alias("month"))
        .agg(
            F.count("*").alias("rows"),
            F.min("hour").alias("first"),
            F.max("hour").alias("last"),
            F.bool_and(F.col("hour") % 24 == 0).alias("at_midnight"),
            F.min("written").alias("example"),
        )
        .collect()
    )
    return sorted(found, key=lambda each: (each.month or 0, each.grain))


def _without_strays(months: list[Row]) -> list[Row]:
    rows = np.array([each.rows for each in months])
    few = _STRAY_SHARE * rows.sum()
    inner = np.flatnonzero((rows.cumsum() > few) & (rows[::-1].cumsum()[::-1] > few))
    first, last = months[inner[0]].month, months[inner[-1]].month
    margin = _STRAY_STRETCH * max(last - first, 3)
    return [each for each in months if first - margin <= each.month <= last + margin]


def by_period(corpus: Corpus, name: str) -> Grouping:
    """Reads that column once, to find its range."""
    times = _read_times(corpus, name)
    census = _census(corpus, name, times)
    if not (readable := [each for each in census if each.grain >= 0]):
        example = next((each.example for each in census if each.grain == _UNREADABLE), None)
        raise InputError(
            f"The column {name!r} of {corpus.name} has no time that can be read"
            + (f": it has values like {example!r}" if example else "")
            + ". --time-column takes timestamps, dates, years, or strings like 2024-05-31."
        )
    months = _without_strays(readable)
    first, last = min(each.first for each in months), max(each.last for each in months)
    finest = min(max(each.grain, _DAY * each.at_midnight) for each in months)
    step = next(
        step
        for step in _STEPS
        if step.grain >= finest and step.number(last) - step.number(first) < MOST_PERIODS
    )
    numbers = range(step.number(first), step.number(last) + 1)
    reasons = [
        "no time",
        "a time that cannot be read",
        f"a time too vague for one {step.name}",
        "a time far from all the others",
    ]

    def group_of(time: Column) -> Column:
        return (
            F.when(time["grain"] == _MISSING, len(numbers))
            .when(time["grain"] == _UNREADABLE, len(numbers) + 1)
            .when(~time["hour"].between(first, last), len(numbers) + 3)
            .when(time["grain"] > step.grain, len(numbers) + 2)
            .otherwise(step.numbers(time["hour"]) - numbers[0])
            .cast("int")
        )

    labels = [step.label(step.start(number)) for number in numbers]
    return Grouping(name, step.name, labels, reasons, F.transform(F.array(times), group_of))
