"""Find the format of a column of times, and put in order the values that name periods."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.times import (
    SINCE_1970,
    read_dates,
    read_times,
    spellings,
)

TIME_FORMAT = Setting("report.time_format")
_ORDERS = (
    *("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d"),
    *("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y"),
    *("%b %Y", "%m %Y", "%Y %m", "%Y %b"),
)
# Of two that read as many rows, the earlier goes first.
_PATTERNS = (
    *(order.replace(" ", mark) for order, mark in product(_ORDERS, ["/", "-", ".", " ", ". "])),
    *("%Y%m%d", "%Y%m", "%d%b%Y", "%d%b%y", "%Y. %m. %d.", "%Y年%m月%d日", "%Y년 %m월 %d일"),
)
_TRIAL_SPELLINGS = 500  # A pattern that fits none of the commonest is not tried on the rest.
# Rows that fit only the other order are slips of the pen, if they are outnumbered by this much.
_CLEAR_MAJORITY = 50


class _Reading(NamedTuple):
    pattern: str
    minutes: np.ndarray  # of each spelling, or NaN

    @property
    def fits(self) -> np.ndarray:
        return ~np.isnan(self.minutes)

    @property
    def years(self) -> int:
        return len(np.unique(self.minutes[self.fits].astype("M8[m]").astype("M8[Y]")))


def _readings(dates: pa.Array) -> list[_Reading]:
    trial = dates[:_TRIAL_SPELLINGS]
    marks = {" ", *"".join(trial.to_pylist())}
    possible = (each for each in _PATTERNS if marks.issuperset(re.sub("%.", "", each)))
    patterns = [each for each in possible if not np.isnan(read_dates(trial, each)).all()]
    written = dates.to_numpy(zero_copy_only=False)
    return [
        *(_Reading(pattern, read_dates(dates, pattern)) for pattern in patterns),
        *(_Reading(unit, np.where(written == unit, 0, np.nan)) for unit in SINCE_1970),
    ]


def _check_no_doubt(
    best: _Reading, rival: _Reading, dates: pa.Array, rows: np.ndarray, where: str
) -> None:
    """Refuse the column if the rival reads some dates otherwise, and is nearly as likely."""
    differ = best.fits & rival.fits & (best.minutes != rival.minutes)
    only_best, only_rival = best.fits & ~rival.fits, rival.fits & ~best.fits
    if not differ.any() or rows[only_best].sum() > _CLEAR_MAJORITY * rows[only_rival].sum():
        return
    # Nearly every 25/01/24 could have its year first. That is rare, so it needs a sign.
    if rival.pattern.startswith("%y") and rival.years >= best.years:
        return

    def example(among: np.ndarray) -> str:
        return repr(dates[among.argmax()].as_py())

    parts = "year" if "%y" in (best.pattern[:2], rival.pattern[:2]) else "month"
    doubt = f"{example(differ)} fits both {best.pattern} and {rival.pattern}"
    if only_rival.any():
        doubt += f", {example(only_best)} only the first, and {example(only_rival)} only the second"
    raise InputError(
        f"Day and {parts} cannot be told apart in {where}: {doubt}. Give the right one with ",
        TIME_FORMAT,
        ".",
    )


def best_pattern(spellings: Mapping[str, int], least_rows: float, where: str) -> str | None:
    """Return the pattern that reads the most rows, if enough. `spellings` is commonest first."""
    dates, rows = pa.array(spellings, pa.string()), np.array([*spellings.values()])
    best, *rivals = sorted(_readings(dates), key=lambda each: -rows[each.fits].sum())
    if rows[best.fits].sum() < least_rows:
        return None
    for rival in rivals:
        _check_no_doubt(best, rival, dates, rows, where)
    return best.pattern


# Values of a --by column that name periods, such as "March" or "Q1 2024".
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMED = {
    name[:length]: (unit, number)
    for unit, names in (("month", _MONTHS), ("weekday", _WEEKDAYS))
    for number, name in enumerate(names.split())
    for length in range(3, len(name) + 1)
}
_GAP = r"[\s,./'’_-]*"
_YEAR = r"(?:fy ?)?(?P<year>(?:1[89]|2[01])\d\d|\d\d)"
_PART = (
    r"(?:(?P<unit>q|quarter|h|half|w|wk|cw|week|m|month) ?(?P<number>\d\d?)(?!\d)"
    r"|(?P<quarter>[1-4])q|(?P<name>[a-z]{3,9})\.?)"
)
_FORMS = [
    re.compile(form)
    for form in (
        _PART,
        _PART + _GAP + _YEAR,
        _YEAR + _GAP + _PART,
        r"(?:fy ?|(?=\d{4}))" + _YEAR + r"(?:\.0|[/-]\d\d)?",
    )
]
_MOST_OTHERS = 0.2  # of the values, such as "unknown"; one is always allowed


class _Period(NamedTuple):
    unit: str
    year: int | None
    number: int


def _period(label: str) -> _Period | None:
    text = label.strip().casefold()
    for found in filter(None, (form.fullmatch(text) for form in _FORMS)):
        parts = found.groupdict()
        year = int(parts["year"]) if parts.get("year") else None
        if year is not None and year < 100:
            year += 1900 if year >= 69 else 2000
        if parts.get("name") in _NAMED:
            unit, number = _NAMED[parts["name"]]
            return _Period(unit, year, number)
        if digits := parts.get("number") or parts.get("quarter"):
            return _Period(parts["unit"] or "q", year, int(digits))
        if not parts.get("name"):
            return _Period("year", year, 0)
    return None


def _first_month(months: set[int]) -> int:
    """Return the month to start from: January, unless the months are one run, as a winter's are."""
    starts = [month for month in months if (month - 1) % 12 not in months]
    return starts[0] if len(starts) == 1 else 0


def _named_times(labels: Sequence[str]) -> dict[int, float]:
    periods = {at: period for at, label in enumerate(labels) if (period := _period(label))}
    forms = {at: (period.unit, period.year is None) for at, period in periods.items()}
    usual = max(forms.values(), key=Counter(forms.values()).__getitem__, default=None)
    periods = {at: period for at, period in periods.items() if forms[at] == usual}
    if usual == ("month", True):
        first = _first_month({period.number for period in periods.values()})
        return {at: (period.number - first) % 12 for at, period in periods.items()}
    return {at: 100 * (period.year or 0) + period.number for at, period in periods.items()}


def _dated_times(labels: Sequence[str]) -> dict[int, float]:
    values = pd.Series(labels, dtype=object)
    try:
        pattern = best_pattern(Counter(spellings(values)), len(labels) / 2, "the column")
    except InputError:  # Day and month cannot be told apart, so no order is known.
        return {}
    if not pattern or pattern in SINCE_1970:  # Long numbers among categories are more likely ids.
        return {}
    hours = read_times(values, pattern).hour.to_numpy(float, na_value=np.nan)
    return {at: hour for at, hour in enumerate(hours.tolist()) if not np.isnan(hour)}


def are_weekdays(labels: Sequence[str]) -> bool:
    """Tell whether values that are in order of time are weekdays, which come round again."""
    return any(period and period.unit == "weekday" for period in map(_period, labels))


def in_time_order(labels: Sequence[str]) -> list[int]:
    """Return the indices of the labels that are periods, earliest first; or none, if few are."""
    if len(labels) < 2:
        return []
    # Dates go first in a tie, since "2024-05" could also be a financial year.
    times = max(_dated_times(labels), _named_times(labels), key=len)
    if len(times) < 2 or len(labels) - len(times) > max(1, _MOST_OTHERS * len(labels)):
        return []
    return sorted(times, key=lambda at: (times[at], labels[at]))
