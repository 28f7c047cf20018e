"""Put in order of time the values of a --by column that are periods, such as months' names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd  # type: ignore[import-untyped]

from topicscan.report.time_formats import settle
from topicscan_udfs.errors import InputError
from topicscan_udfs.report.times import SINCE_1970, read_times, spellings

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
    for parts in (found.groupdict() for form in _FORMS if (found := form.fullmatch(text))):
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
    """Months with no year that run on past December, as a winter's do, start before it."""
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
        pattern = settle(Counter(spellings(values)), len(labels) / 2, "the column")
    except InputError:  # Day and month cannot be told apart, so no order is known.
        return {}
    if not pattern or pattern in SINCE_1970:  # Long numbers among categories are more likely ids.
        return {}
    hours = read_times(values, pattern).hour.to_numpy(float, na_value=np.nan)
    return {at: hour for at, hour in enumerate(hours.tolist()) if not np.isnan(hour)}


def in_time_order(labels: Sequence[str]) -> list[int]:
    """The places of the labels that are periods, earliest first; or none, if too few are."""
    if len(labels) < 2:
        return []
    # Dates go first in a tie, since "2024-05" could also be a financial year.
    times = max(_dated_times(labels), _named_times(labels), key=len)
    if len(times) < 2 or len(labels) - len(times) > max(1, _MOST_OTHERS * len(labels)):
        return []
    return sorted(times, key=lambda at: (times[at], labels[at]))
