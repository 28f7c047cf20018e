"""The lengths that a period can have, and the choice of one. Times are hours since 1970, in UTC."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.report.times import EPOCH
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.times import DAY, HOUR, MONTH, YEAR

TIME_STEP = Setting("report.time_step")
USUAL_PERIODS, MOST_PERIODS = 60, 400  # the most by default, and with a step that was asked for

# A period is partial if the times miss this much of it, and more than their usual gaps explain.
_MISSED_SHARE, _MISSED_GAPS = 0.1, 3


def time_of(hour: int) -> datetime:
    return EPOCH + timedelta(hours=hour)


class Step(NamedTuple):
    name: str
    grain: int  # the coarsest value that it can place
    size: int  # in hours, or from MONTH on in months
    label: Callable[[datetime], str]
    shift: int = 0

    def number(self, hour: int) -> int:
        time = time_of(hour)
        unit = hour if self.grain < MONTH else 12 * time.year + time.month - 1
        return (unit + self.shift) // self.size

    def numbers(self, hours: Column) -> Column:
        day = F.date_from_unix_date(F.floor(hours / 24).cast("int"))
        unit = hours if self.grain < MONTH else 12 * F.year(day) + F.month(day) - 1
        return F.floor((unit + self.shift) / self.size)

    def start(self, number: int) -> datetime:
        unit = number * self.size - self.shift
        if self.grain < MONTH:
            return time_of(unit)
        return datetime(unit // 12, unit % 12 + 1, 1)

    def around(self, hour: int) -> tuple[datetime, datetime]:
        """The start of the hour's period, and of the next."""
        return self.start(number := self.number(hour)), self.start(number + 1)


def _years(count: int) -> Step:
    return Step(f"{count} years", YEAR, 12 * count, lambda t: f"{t.year}–{t.year + count - 1}")


_ALL = (
    Step("hour", HOUR, 1, "{:%Y-%m-%d %H:00}".format),
    Step("day", DAY, 24, "{:%Y-%m-%d}".format),
    Step("week", DAY, 7 * 24, "{:%Y-%m-%d}".format, shift=3 * 24),  # from Monday
    Step("month", MONTH, 1, "{:%Y-%m}".format),
    Step("quarter", MONTH, 3, lambda time: f"{time.year} Q{(time.month + 2) // 3}"),
    Step("year", YEAR, 12, "{:%Y}".format),
    *map(_years, (5, 10, 50)),
)
STEPS = {step.name: step for step in _ALL}
# The fewest days between dates that come once in a step, such as each month's last working day.
_LEAST_GAPS = {"year": 360, "quarter": 87, "month": 26, "week": 7}


class Span(NamedTuple):
    """What a column's times cover, and how finely."""

    first: int
    last: int
    rows: int
    grain: int  # the finest that most of them have
    days: Sequence[int]  # since 1970: those that have a row, in order

    def periods(self, step: Step) -> range:
        return range(step.number(self.first), step.number(self.last) + 1)

    @property
    def rhythm(self) -> Step:
        """What one time stands for: a month, if the dates are the first of each month."""
        own = next(step for step in _ALL if step.grain >= self.grain)
        gaps = [later - day for day, later in pairwise(self.days)]
        # Two dates are too few to show a rhythm, unless they are the same day of their months.
        if len(gaps) < 2 and not (gaps and time_of(self.first).day == time_of(self.last).day):
            return own
        fitting = [STEPS[name] for name, least in _LEAST_GAPS.items() if median_low(gaps) >= least]
        return max([own, *fitting], key=_ALL.index)


def usual_step(span: Span) -> Step:
    """The shortest that gives few enough periods, and leaves none empty by the dates' rhythm."""
    long_enough = _ALL[_ALL.index(span.rhythm) :]
    return next(step for step in long_enough if len(span.periods(step)) <= USUAL_PERIODS)


def asked_step(name: str, span: Span, finest_grain: int, where: str) -> Step:
    step = STEPS[name]
    if finest_grain > step.grain:
        unit = "month" if finest_grain == MONTH else "year"
        raise InputError(
            f"The times in {where} give only the {unit}, so they cannot be charted by {name}. Use ",
            TIME_STEP,
            f" {unit}.",
        )
    if (count := len(span.periods(step))) <= MOST_PERIODS:
        return step
    longer = _ALL[_ALL.index(step) : _ALL.index(STEPS["year"]) + 1]
    fitting = [each.name for each in longer if len(span.periods(each)) <= MOST_PERIODS]
    raise InputError(
        f"The times in {where} run from {time_of(span.first):%Y-%m-%d} to "
        f"{time_of(span.last):%Y-%m-%d}, which is {count:,} {name}s. A report holds at most "
        f"{MOST_PERIODS} periods. ",
        *(("Use ", TIME_STEP, f" {fitting[0]}") if fitting else ("Leave out ", TIME_STEP)),
        ", or choose a shorter time with ",
        Setting("input.where"),
        ".",
    )


def partial_periods(span: Span, step: Step) -> list[tuple[int, str]]:
    """The first period if the times start late in it, and the last if they end early."""
    rhythm = span.rhythm
    start, end = rhythm.around(span.first)[0], rhythm.around(span.last)[1]
    gap = (end - start) / span.rows
    (opens, second), (last_opens, closes) = step.around(span.first), step.around(span.last)
    found = []
    if start - opens > max(_MISSED_SHARE * (second - opens), _MISSED_GAPS * gap):
        found.append((0, f"start on {time_of(span.first):%Y-%m-%d}"))
    if closes - end > max(_MISSED_SHARE * (closes - last_opens), _MISSED_GAPS * gap):
        found.append((len(span.periods(step)) - 1, f"end on {time_of(span.last):%Y-%m-%d}"))
    return found
