"""Cut the range of a column of times into periods. All times are in UTC."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from topicscan.report.columns import Column, Grouping, check_plain, where
from topicscan.report.times import TIME_FORMAT, best_pattern
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.groups import Calendar, Periods
from topicscan_udfs.report.times import (
    AMBIGUOUS_ZONES,
    CENSUS,
    DAY,
    HOUR,
    MONTH,
    SECONDS,
    UNREADABLE,
    YEAR,
    TimeReader,
    Zones,
    is_written,
    summed_census,
)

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
    return datetime(1970, 1, 1) + timedelta(hours=hour)


class Step(NamedTuple):
    """A length of period, such as a week, with its names."""

    name: str
    grain: int  # the coarsest value that it can place
    size: int  # in hours, or from MONTH on in months
    label: Callable[[datetime], str]
    shift: int = 0  # how long before a multiple of `size` a period starts

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.grain, self.size, self.shift)

    def number(self, hour: int) -> int:
        return int(self.calendar.numbers(np.array(hour)))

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


def _asked_step(name: str, span: Span, finest_grain: int, place: str) -> Step:
    """Return the step of that name, unless the times are too vague for it or span too long."""
    step = _BY_NAME[name]
    if finest_grain > step.grain:
        unit = "month" if finest_grain == MONTH else "year"
        raise InputError(
            f"The times in {place} give only the {unit}, so they cannot be charted by {name}. Use ",
            _TIME_STEP,
            f" {unit}.",
        )
    if (count := len(span.periods(step))) <= _MOST_PERIODS:
        return step
    longer = _STEPS[_STEPS.index(step) : _STEPS.index(_BY_NAME["year"]) + 1]
    fitting = [each.name for each in longer if len(span.periods(each)) <= _MOST_PERIODS]
    raise InputError(
        f"The times in {place} run from {_time_of(span.first):%Y-%m-%d} to "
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


class _Month(NamedTuple):
    """The rows of one month that have one grain."""

    month: int  # since the year 0
    grain: int
    rows: int
    first: int  # an hour since 1970
    last: int
    at_midnight: bool
    days: list[int]  # since 1970: those that have a row
    is_ambiguous: bool
    example: str


def _census(column: Column, read: TimeReader) -> list[_Month]:
    """Read the column once, and return its months in order. Rows with no time are in 1970."""
    days = summed_census([CENSUS.empty_table(), *column.summaries(read.census)]).to_pandas()
    days["month"] = _BY_NAME["month"].calendar.numbers(days["first"].to_numpy())
    return [
        _Month(
            int(month),
            int(grain),
            int(own["rows"].sum()),
            int(own["first"].min()),
            int(own["last"].max()),
            not (own["last"] % 24).any(),
            own["day"].tolist(),
            bool(own["is_ambiguous"].any()),
            own["example"].fillna("").min()[:40],
        )
        for (month, grain), own in days.groupby(["month", "grain"])
    ]


def _days(months: list[_Month]) -> list[int]:
    return sorted({day for each in months for day in each.days})


def _inner_months(months: list[_Month], few: float) -> tuple[int, int]:
    """Return the first and the last month, once so many rows are taken off each end."""
    rows = np.array([each.rows for each in months])
    inner = np.flatnonzero((rows.cumsum() > few) & (rows[::-1].cumsum()[::-1] > few))
    return months[inner[0]].month, months[inner[-1]].month


def _without_placeholders(months: list[_Month]) -> list[_Month]:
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


def _without_slips(months: list[_Month]) -> list[_Month]:
    rows = sum(each.rows for each in months)
    first, last = _inner_months(months, min(rows // 10, max(_FEW_SLIPS, rows // 1000)))
    days, inner = _days(months), _days([each for each in months if first <= each.month <= last])
    widest = max((later - day for day, later in pairwise(inner)), default=0)
    start = _last_before_gap(days[days.index(inner[0]) :: -1], widest)
    end = _last_before_gap(days[days.index(inner[-1]) :], widest)
    return [each for each in months if each.last // 24 >= start and each.first // 24 <= end]


def _span(months: list[_Month]) -> Span:
    grains = [max(each.grain, DAY * each.at_midnight) for each in months]
    placed = np.bincount(grains, [each.rows for each in months]).cumsum()
    return Span(
        min(each.first for each in months),
        max(each.last for each in months),
        int(placed[-1]),
        int(placed.searchsorted(_LEAST_PLACED * placed[-1])),
        _days(months),
    )


def _reader_and_census(
    column: Column, pattern: str | None, zones: Zones
) -> tuple[TimeReader, list[_Month]]:
    """Read the times by the given pattern, or as ISO 8601, or by a pattern that suits better."""
    name, reader = column.name, TimeReader(pattern, zones)
    census = _census(column, reader)
    if not is_written(column.kind):
        if pattern:
            log.warning("The column %r holds no text or numbers, so it needs no format.", name)
        return reader, census
    unread = sum(each.rows for each in census if each.grain == UNREADABLE)
    if unread and not pattern:
        read = sum(each.rows for each in census if each.grain >= 0)
        least = max(read + 1, (read + unread) / 2)  # It must beat ISO 8601, and read half the rows.
        counts = sum(column.summaries(reader.spelling_counts), Counter[str]())
        commonest = dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))
        if pattern := best_pattern(commonest, least, where(column)):
            census = _census(column, reader := TimeReader(pattern, zones))
    if first := next((each for each in census if each.grain >= 0), None):
        shown = "seconds since 1970" if pattern == SECONDS else pattern or "ISO 8601"
        month = f"{first.month // 12}-{first.month % 12 + 1:02}"
        log.info(f"The times in {name!r} are read as {shown}, so {first.example!r} is in {month}.")
    return reader, census


def _check_zones_do_not_matter(column: Column, periods: Periods, step: Step) -> None:
    """Refuse the column if some row's period depends on what its zone's name means."""
    counts, examples = zip(*column.summaries(periods.in_doubt), strict=True)
    if not (count := sum(counts)):
        return
    example = min(text for texts in examples for text in texts)
    zone = next(zone for zone in AMBIGUOUS_ZONES if zone in example.upper())
    choices = (f"{zone}={hours:+g} for {place}" for place, hours in AMBIGUOUS_ZONES[zone].items())
    raise InputError(
        f"{zone} names several time zones, and the {step.name} of {count:,} row(s) in "
        f"{where(column)}, such as {example!r}, depends on which is meant. Give ",
        Setting("report.time_zones"),
        f" {', or '.join(choices)}.",
    )


def by_period(
    column: Column,
    pattern: str | None = None,
    step_name: str | None = None,
    zones: Zones | None = None,
) -> Grouping:
    """Group the rows by the period that their time is in.

    It reads the column once to find its range, and up to twice more to find its format.
    """
    check_plain(column, "report.time_column", "timestamps, dates, strings or numbers")
    reader, census = _reader_and_census(column, pattern, zones or {})
    if not (readable := [each for each in census if each.grain >= 0]):
        example = next((each.example for each in census if each.grain == UNREADABLE), None)
        raise InputError(
            f"The column {column.name!r} of {column.place} has no "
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
        step = _asked_step(step_name, span, finest, where(column))
    else:
        step = _usual_step(span)
    periods = Periods(reader, step.calendar, numbers := span.periods(step))
    if any(each.is_ambiguous for each in months):
        _check_zones_do_not_matter(column, periods, step)
    reasons = [
        "no time",
        "a time that cannot be read",
        f"a time too vague for one {step.name}",
        "a time far from all the others",
    ]
    labels = [step.label(step.start(number)) for number in numbers]
    partial, rows = _partial_periods(span, step), sum(each.rows for each in census)
    return Grouping(
        column.name, step.name, labels, reasons, periods, len(labels), partial, rows=rows
    )
