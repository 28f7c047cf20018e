"""Cut the range of a column of times into periods. All times are in UTC."""

from datetime import datetime

import numpy as np
from pyspark.sql import Column, Row
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus, column
from topicscan.engine.progress import log
from topicscan.report.grouping import Grouping
from topicscan.report.steps import STEPS, Span, asked_step, partial_periods, usual_step
from topicscan.report.time_formats import TIME_FORMAT, settle
from topicscan.report.times import EPOCH, MISSING, UNREADABLE, is_written, read_times, spellings_of
from topicscan_udfs.errors import InputError
from topicscan_udfs.report.times import DAY, SECONDS

# A few placeholders, such as 1970-01-01, must not squeeze all the rest into one period.
_STRAY_SHARE, _STRAY_STRETCH = 0.01, 4
_LEAST_PLACED = 0.75  # By default, the step is long enough to place this share of the times.


def _census(corpus: Corpus, name: str, times: Column) -> list[Row]:
    """A row for each grain and month: at most 100,000, however large the corpus."""
    written = F.substring(column(name).cast("string"), 1, 40).alias("written")
    month = STEPS["month"].numbers(F.col("hour"))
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


def _span(months: list[Row]) -> Span:
    grains = [max(each.grain, DAY * each.at_midnight) for each in months]
    placed = np.bincount(grains, [each.rows for each in months]).cumsum()
    days = {
        (datetime(each.month // 12, each.month % 12 + 1, day + 1) - EPOCH).days
        for each in months
        for day in range(31)
        if each.days >> day & 1
    }
    return Span(
        min(each.first for each in months),
        max(each.last for each in months),
        int(placed[-1]),
        int(placed.searchsorted(_LEAST_PLACED * placed[-1])),
        sorted(days),
    )


def _found_pattern(corpus: Corpus, name: str, iso_census: list[Row]) -> str | None:
    """One that reads more rows than ISO 8601 does, and at least half of those that have a value."""
    unread = sum(each.rows for each in iso_census if each.grain == UNREADABLE)
    read = sum(each.rows for each in iso_census if each.grain >= 0)
    if not unread:
        return None
    least = max(read + 1, (read + unread) / 2)
    return settle(spellings_of(corpus, name), least, f"the column {name!r} of {corpus.name}")


def _times_and_census(corpus: Corpus, name: str, pattern: str | None) -> tuple[Column, list[Row]]:
    if not is_written(corpus, name):
        if pattern:
            log.warning("The column %r holds no text or numbers, so it needs no format.", name)
        times = read_times(corpus, name)
        return times, _census(corpus, name, times)
    census = _census(corpus, name, times := read_times(corpus, name, pattern))
    if not pattern and (pattern := _found_pattern(corpus, name, census)):
        census = _census(corpus, name, times := read_times(corpus, name, pattern))
    if readable := [each for each in census if each.grain >= 0]:
        shown = "seconds since 1970" if pattern == SECONDS else pattern or "ISO 8601"
        first = readable[0]
        log.info(
            "The times in %r are read as %s, so %r is in %s.",
            *(name, shown, first.example, f"{first.month // 12}-{first.month % 12 + 1:02}"),
        )
    return times, census


def by_period(
    corpus: Corpus, name: str, pattern: str | None = None, step_name: str | None = None
) -> Grouping:
    """Reads that column once to find its range, and up to twice more to find its format."""
    times, census = _times_and_census(corpus, name, pattern)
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
    span = _span(months := _without_strays(readable))
    if step_name:
        finest = min(each.grain for each in months)
        step = asked_step(step_name, span, finest, f"the column {name!r} of {corpus.name}")
    else:
        step = usual_step(span)
    numbers = span.periods(step)
    reasons = [
        "no time",
        "a time that cannot be read",
        f"a time too vague for one {step.name}",
        "a time far from all the others",
    ]

    def group_of(time: Column) -> Column:
        return (
            F.when(time["grain"] == MISSING, len(numbers))
            .when(time["grain"] == UNREADABLE, len(numbers) + 1)
            .when(~time["hour"].between(span.first, span.last), len(numbers) + 3)
            .when(time["grain"] > step.grain, len(numbers) + 2)
            .otherwise(step.numbers(time["hour"]) - numbers[0])
            .cast("int")
        )

    labels = [step.label(step.start(number)) for number in numbers]
    groups = F.transform(F.array(times), group_of)
    partial = partial_periods(span, step)
    return Grouping(name, step.name, labels, reasons, groups, len(labels), partial)
