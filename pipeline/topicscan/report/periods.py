"""Cut the range of a column of times into periods. All times are in UTC."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, Row
from pyspark.sql import functions as F

from topicscan.report.findings import Grouping
from topicscan.report.times import (
    EPOCH,
    MISSING,
    TIME_FORMAT,
    UNREADABLE,
    best_pattern,
    is_written,
    spellings_of,
    time_column,
)
from topicscan.spark.jobs import Corpus, column
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.times import AMBIGUOUS_ZONES, DAY, HOUR, MONTH, SECONDS, YEAR, Zones

_TIME_STEP = Setting("report.time_step")
_USUAL_PERIODS, _MOST_PERIODS = 60, 400  # the most by default, and with a step asked for
# The fewest days between dates that come once in a step, such as each month's last working day.
_LEAST_GAPS = {"year": 360, "quarter": 87, "month": 26, "week": 7}
# A period is partial if the times miss this much of it, and more than their usual gaps explain.
_MISSED_SHARE, _MISSED_GAPS = 0.1, 3
# A few placeholders, such as 1970-01-01, must not squeeze all the rest into one period.
_STRAY_SHARE, _STRAY_STRETCH = 0.01, 4
# A mistyped year can be much nearer, and would still become the last period. So a handful of rows
# are strays too beyond a gap of four weeks, if that is several times the widest gap among the rest.
_FEW_SLIPS, _LEAST_SLIP_GAP, _SLIP_GAP_RATIO = 5, 28, 3
_LEAST_PLACED = 0.75  # By default, the step is long enough to place this share of the times.


def _time_of(hour: int) -> datetime:
    return EPOCH + timedelta(hours=hour)


class Step(NamedTuple):
    """A length of period, such as a week. Its periods have consecutive numbers."""

    name: str
    grain: int  # the coarsest value that it can place
    size: int  # in hours, or from MONTH on in months
    label: Callable[[datetime], str]
    shift: int = 0  # how long before a multiple of `size` a period starts

    def number(self, hour: int) -> int:
        time = _time_of(hour)
        unit = hour if self.grain < MONTH else 12 * time.year + time.month - 1
        return (unit + self.shift) // self.size

    def numbers(self, hours: Column) -> Column:
        """Return what `number` would, for a column of hours."""
        day = F.date_from_unix_date(F.floor(hours / 24).cast("int"))
        unit = hours if self.grain < MONTH else 12 * F.year(day) + F.month(day) - 1
        return F.floor((unit + self.shift) / self.size)

    def start(self, number: int) -> datetime:
        unit = number * self.size - self.shift
        if self.grain < MONTH:
            return _time_of(unit)
        return datetime(unit // 12, unit % 12 + 1, 1)

    def around(self, hour: int) -> tuple[datetime, datetime]:
        """Return the start of the hour's period, and of the next."""
        number = self.number(hour)
        return self.start(number), self.start(number + 1)


def _years(count: int) -> Step:
    return Step(f"{count} years", YEAR, 12 * count, lambda t: f"{t.year}–{t.year + count - 1}")


_STEPS = (
    Step("hour", HOUR, 1, "{:%Y-%m-%d %H:00}".format),
    Step("day", DAY, 24, "{:%Y-%m-%d}".format),
    Step("week", DAY, 7 * 24, "{:%Y-%m-%d}".format, shift=3 * 24),  # from Monday
    Step("month", MONTH, 1, "{:%Y-%m}".format),
    Step("quarter", MONTH, 3, lambda time: f"{time.year} Q{(time.month + 2) // 3}"),
    Step("year", YEAR, 12, "{:%Y}".format),
    *map(_years, (5, 10, 50)),
)
_BY_NAME = {step.name: step for step in _STEPS}


class Span(NamedTuple):
    """What a column's times cover, and how finely."""

    first: int  # an hour since 1970
    last: int
    rows: int
    grain: int  # the finest that most of them have
    days: Sequence[int]  # since 1970: those that have a row, in order

    def periods(self, step: Step) -> range:
        return range(step.number(self.first), step.number(self.last) + 1)

    @property
    def rhythm(self) -> Step:
        """Return what one time stands for: a month, if the dates are the first of each month."""
        own = next(step for step in _STEPS if step.grain >= self.grain)
        gaps = [later - day for day, later in pairwise(self.days)]
        # Two dates are too few to show a rhythm, unless they are the same day of their months.
        if len(gaps) < 2 and not (gaps and _time_of(self.first).day == _time_of(self.last).day):
            return own
        fitting = [_BY_NAME[name] for name, days in _LEAST_GAPS.items() if median_low(gaps) >= days]
        return max([own, *fitting], key=_STEPS.index)


def _usual_step(span: Span) -> Step:
    """Return the shortest step with few enough periods, of which the rhythm leaves none empty."""
    long_enough = _STEPS[_STEPS.index(span.rhythm) :]
    return next(step for step in long_enough if len(span.periods(step)) <= _USUAL_PERIODS)


def _asked_step(name: str, span: Span, finest_grain: int, where: str) -> Step:
    """Return the step of that name, unless the times are too vague for it or span too long."""
    step = _BY_NAME[name]
    if finest_grain > step.grain:
        unit = "month" if finest_grain == MONTH else "year"
        raise InputError(
            f"The times in {where} give only the {unit}, so they cannot be charted by {name}. Use ",
            _TIME_STEP,
            f" {unit}.",
        )
    if (count := len(span.periods(step))) <= _MOST_PERIODS:
        return step
    longer = _STEPS[_STEPS.index(step) : _STEPS.index(_BY_NAME["year"]) + 1]
    fitting = [each.name for each in longer if len(span.periods(each)) <= _MOST_PERIODS]
    raise InputError(
        f"The times in {where} run from {_time_of(span.first):%Y-%m-%d} to "
        f"{_time_of(span.last):%Y-%m-%d}, which is {count:,} {name}s. A report holds at most "
        f"{_MOST_PERIODS} periods. ",
        *(("Use ", _TIME_STEP, f" {fitting[0]}") if fitting else ("Leave out ", _TIME_STEP)),
        ", or choose a shorter time with ",
        Setting("input.where"),
        ".",
    )


def _partial_periods(span: Span, step: Step) -> list[tuple[int, str]]:
    """Return the first period if the times start late in it, and the last if they end early."""
    rhythm = span.rhythm
    start, end = rhythm.around(span.first)[0], rhythm.around(span.last)[1]
    gap = (end - start) / span.rows
    (opens, second), (last_opens, closes) = step.around(span.first), step.around(span.last)
    found = []
    if start - opens > max(_MISSED_SHARE * (second - opens), _MISSED_GAPS * gap):
        found.append((0, f"start on {_time_of(span.first):%Y-%m-%d}"))
    if closes - end > max(_MISSED_SHARE * (closes - last_opens), _MISSED_GAPS * gap):
        found.append((len(span.periods(step)) - 1, f"end on {_time_of(span.last):%Y-%m-%d}"))
    return found


def _census(corpus: Corpus, name: str, times: Column) -> list[Row]:
    """Return a row for each grain and month: at most 100,000, however large the corpus."""
    written = F.substring(column(name).cast("string"), 1, 40).alias("written")
    month = _BY_NAME["month"].numbers(F.col("hour"))
    day = F.dayofmonth(F.date_from_unix_date(F.floor(F.col("hour") / 24).cast("int")))
    found = (
        corpus.frame.select(F.inline(F.array(times)), written)
        .groupBy("grain", month.alias("month"))
        .agg(
            F.count("*").alias("rows"),
            F.min("hour").alias("first"),
            F.max("hour").alias("last"),
            F.bool_and(F.col("hour") % 24 == 0).alias("at_midnight"),
            F.bit_or(F.call_function("shiftleft", F.lit(1), day - 1)).alias("days"),  # a bit each
            F.bool_or(F.col("latest") > F.col("hour")).alias("is_ambiguous"),
            F.min("written").alias("example"),
        )
        .collect()
    )
    return sorted(found, key=lambda each: (each.month or 0, each.grain))


def _days(months: list[Row]) -> list[int]:
    """Return the days since 1970 that have a row, in order."""
    days = {
        (datetime(each.month // 12, each.month % 12 + 1, day + 1) - EPOCH).days
        for each in months
        for day in range(31)
        if each.days >> day & 1
    }
    return sorted(days)


def _inner_months(months: list[Row], few: float) -> tuple[int, int]:
    """Return the first and the last month, once so many rows are taken off each end."""
    rows = np.array([each.rows for each in months])
    inner = np.flatnonzero((rows.cumsum() > few) & (rows[::-1].cumsum()[::-1] > few))
    return months[inner[0]].month, months[inner[-1]].month


def _without_placeholders(months: list[Row]) -> list[Row]:
    first, last = _inner_months(months, _STRAY_SHARE * sum(each.rows for each in months))
    margin = _STRAY_STRETCH * max(last - first, 3)
    return [each for each in months if first - margin <= each.month <= last + margin]


def _last_before_gap(days: list[int], widest: int) -> int:
    """Follow `days` outwards, and stop at a gap that is far wider than any before it."""
    for day, further in pairwise(days):
        if abs(further - day) > max(_LEAST_SLIP_GAP, _SLIP_GAP_RATIO * widest):
            return day
        widest = max(widest, abs(further - day))
    return days[-1]


def _without_slips(months: list[Row]) -> list[Row]:
    rows = sum(each.rows for each in months)
    first, last = _inner_months(months, min(rows // 10, max(_FEW_SLIPS, rows // 1000)))
    days, inner = _days(months), _days([each for each in months if first <= each.month <= last])
    widest = max((later - day for day, later in pairwise(inner)), default=0)
    start = _last_before_gap(days[days.index(inner[0]) :: -1], widest)
    end = _last_before_gap(days[days.index(inner[-1]) :], widest)
    return [each for each in months if each.last // 24 >= start and each.first // 24 <= end]


def _span(months: list[Row]) -> Span:
    grains = [max(each.grain, DAY * each.at_midnight) for each in months]
    placed = np.bincount(grains, [each.rows for each in months]).cumsum()
    return Span(
        min(each.first for each in months),
        max(each.last for each in months),
        int(placed[-1]),
        int(placed.searchsorted(_LEAST_PLACED * placed[-1])),
        _days(months),
    )


def _times_and_census(
    corpus: Corpus, name: str, pattern: str | None, zones: Zones
) -> tuple[Column, list[Row]]:
    """Read the times by the given pattern, or as ISO 8601, or by a pattern that suits better."""
    has_format = is_written(corpus, name)
    if pattern and not has_format:
        log.warning("The column %r holds no text or numbers, so it needs no format.", name)
    times = time_column(corpus, name, pattern if has_format else None, zones)
    census = _census(corpus, name, times)
    if not has_format:
        return times, census
    unread = sum(each.rows for each in census if each.grain == UNREADABLE)
    if unread and not pattern:
        read = sum(each.rows for each in census if each.grain >= 0)
        least = max(read + 1, (read + unread) / 2)  # It must beat ISO 8601, and read half the rows.
        where = f"the column {name!r} of {corpus.name}"
        if pattern := best_pattern(spellings_of(corpus, name, zones), least, where):
            times = time_column(corpus, name, pattern, zones)
            census = _census(corpus, name, times)
    if first := next((each for each in census if each.grain >= 0), None):
        shown = "seconds since 1970" if pattern == SECONDS else pattern or "ISO 8601"
        month = f"{first.month // 12}-{first.month % 12 + 1:02}"
        log.info(f"The times in {name!r} are read as {shown}, so {first.example!r} is in {month}.")
    return times, census


def _check_zones_do_not_matter(corpus: Corpus, name: str, times: Column, step: Step) -> None:
    """Refuse the column if some row's period depends on what its zone's name means."""
    rows = corpus.frame.select(F.inline(F.array(times)), column(name).alias("written"))
    doubtful = rows.where(step.numbers(F.col("hour")) != step.numbers(F.col("latest")))
    [(count, example)] = doubtful.agg(F.count("*"), F.min("written")).collect()
    if not count:
        return
    zone = next(zone for zone in AMBIGUOUS_ZONES if zone in example.upper())
    choices = (f"{zone}={hours:+g} for {place}" for place, hours in AMBIGUOUS_ZONES[zone].items())
    raise InputError(
        f"{zone} names several time zones, and the {step.name} of {count:,} row(s) in the column "
        f"{name!r} of {corpus.name}, such as {example!r}, depends on which is meant. Give ",
        Setting("report.time_zones"),
        f" {', or '.join(choices)}.",
    )


def by_period(
    corpus: Corpus,
    name: str,
    pattern: str | None = None,
    step_name: str | None = None,
    zones: Zones | None = None,
) -> Grouping:
    """Group the rows by the period that their time is in.

    It reads the column once to find its range, and up to twice more to find its format.
    """
    times, census = _times_and_census(corpus, name, pattern, zones or {})
    if not (readable := [each for each in census if each.grain >= 0]):
        example = next((each.example for each in census if each.grain == UNREADABLE), None)
        raise InputError(
            f"The column {name!r} of {corpus.name} has no "
            + (f"time that fits {pattern}" if pattern else "time that can be read")
            + (f": it has values like {example!r}" if example else "")
            + ". If they are times, give their pattern with ",
            TIME_FORMAT,
            ", such as '%d/%m/%Y %H:%M'.",
        )
    months = _without_slips(_without_placeholders(readable))
    span = _span(months)
    if step_name:
        finest = min(each.grain for each in months)
        step = _asked_step(step_name, span, finest, f"the column {name!r} of {corpus.name}")
    else:
        step = _usual_step(span)
    if any(each.is_ambiguous for each in months):
        _check_zones_do_not_matter(corpus, name, times, step)
    numbers = span.periods(step)
    reasons = [
        "no time",
        "a time that cannot be read",
        f"a time too vague for one {step.name}",
        "a time far from all the others",
    ]

    def group_of(time: Column) -> Column:
        index = step.numbers(time["hour"]) - numbers[0]
        return (
            F.when(time["grain"] == MISSING, len(numbers))
            .when(time["grain"] == UNREADABLE, len(numbers) + 1)
            .when(~index.between(0, len(numbers) - 1), len(numbers) + 3)
            .when(time["grain"] > step.grain, len(numbers) + 2)
            .otherwise(index)
            .cast("int")
        )

    labels = [step.label(step.start(number)) for number in numbers]
    groups = F.transform(F.array(times), group_of)
    partial = _partial_periods(span, step)
    return Grouping(name, step.name, labels, reasons, groups, len(labels), partial)
