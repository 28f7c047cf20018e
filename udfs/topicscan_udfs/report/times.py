"""Read times as people write them. All the values of a column go by one pattern.

A time of day and its zone can be read in only one way, so they are cut out first. That leaves the
date, which has few spellings however long the column is, and pandas' strptime reads each once.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

HOUR, DAY, MONTH, YEAR = range(4)  # how finely a value is given
MISSING, UNREADABLE = -1, -2  # in place of that grain
_SOUND_HOURS = np.array(["1000", "3000"], "M8[h]").astype(np.int64)  # Others count as unreadable.
_MOST_CHARACTERS = 100  # of a value
# Pandas writes a year as 1999.0.
_ISO = (
    r"^(?P<year>\d{4})(?:\.0+|-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>\d\d)"
    r"(?:[T ](?P<hour>[01]\d|2[0-3]):(?P<minute>[0-5]\d)(?::[0-6]\d(?:[.,]\d+)?)? ?"
    r"(?:Z|UTC|(?P<sign>[+-])(?P<zone_hours>[01]\d)(?::?(?P<zone_minutes>[0-5]\d))?)?)?)?)?$"
)
SECONDS = "%s"
# The digits that each unit has from 1973 to 2286, and how many of it make a second.
SINCE_1970 = {
    SECONDS: (r"\d{9,10}", 1),
    "milliseconds since 1970": (r"\d{12,13}", 10**3),
    "microseconds since 1970": (r"\d{15,16}", 10**6),
    "nanoseconds since 1970": (r"\d{18,19}", 10**9),
}

# By their hours from UTC: the names that the standard for mail has, and some that exports use.
_ZONE_NAMES = (
    *((-8, "PST"), (-7, "PDT MST"), (-6, "MDT"), (-5, "CDT EST"), (-4, "EDT")),
    *((0, "Z UT UTC GMT WET"), (1, "WEST CET"), (2, "CEST EET"), (3, "EEST MSK")),
    *((8, "HKT SGT"), (9, "JST KST"), (10, "AEST"), (11, "AEDT"), (12, "NZST"), (13, "NZDT")),
)
_ZONES = {"": 0} | {name: hours for hours, names in _ZONE_NAMES for name in names.split()}
# Each of these names several zones that many people live in.
AMBIGUOUS_ZONES: dict[str, dict[str, float]] = {
    "CST": {"North America": -6, "China": 8},
    "BST": {"Britain": 1, "Bangladesh": 6},
    "IST": {"India": 5.5, "Israel": 2, "Ireland": 1},
}
Zones = Mapping[str, float]  # the hours from UTC that the user gave, by name in capitals
_CLOCK = (
    r"(?i)^(?P<before>|.*?(?:\dT|\d{4}:| ))(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::[0-6]\d(?:[.,:]\d+)?)?(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<zone>ZONE_NAMES))?"
    r"(?: ?(?P<sign>[+-])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?)?"
    r"(?: ?\([^()]*\))?(?P<after>$|[ ,].*)$"
)
_PACKED_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# Each is a regular expression and its replacement.
_SPACING = ((r"[\s\p{Z}]+", " "), (r"^ | $", ""), (r"^(\d+)\.0+$", r"\1"))
_UNUSUAL_CLOCKS = (
    (rf"^({_PACKED_DATE})T?([01]\d|2[0-3])$", r"\1 \2:00"),
    (rf"^({_PACKED_DATE})[T _-]?([01]\d|2[0-3])([0-5]\d)(?:[0-5]\d)?(Z|[+-]\d+)?$", r"\1 \2:\3\4"),
    (r"(?i) (\d\d?) ?([ap]\.?m\b)", r" \1:00 \2"),
    (r" (\d\d?)\.(\d\d)(?:\.\d\d(?:\.\d+)?)?( ?[AaPp][Mm])?$", r" \1:\2\3"),
)
_AROUND_DATE = ((r"(?i)(\d)[T:]$|(?: at)?[ ,·-]*$", r"\1"), (r"^[ ,·-]+", ""))
_PLAINER_DATE = (
    (r"(?i)\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b\.?|,", " "),
    (r"(?i)(\d)(?:st|nd|rd|th)\b(?: of\b)?", r"\1"),
    (
        r"(?i)\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)"
        r"(?:r?uary|ch|il|e|y|ust|t|tember|ober|ember)?(?:\.( )|\b)",
        r"\1\2",
    ),
    (r"(?i)(\d)\. ([a-z])", r"\1 \2"),
    *_SPACING,
)
_EXAMPLE = datetime(2003, 11, 22, 17, 45, tzinfo=UTC)  # to see which fields a pattern keeps


class _Parts(NamedTuple):
    dates: pa.Array
    minutes: np.ndarray  # from the date's midnight in UTC; NaN if there is no time of day
    doubt: np.ndarray  # how many minutes later it may be, if its zone's name is ambiguous


def grain_of(pattern: str) -> int:
    """Return how finely a pattern gives a time. Raise ValueError if it gives no year."""
    if pattern in SINCE_1970:
        return HOUR
    read = datetime.strptime(_EXAMPLE.strftime(pattern), pattern)
    if read.year != _EXAMPLE.year:
        raise ValueError("it has no year")
    return HOUR if read.hour else DAY if read.day > 1 else MONTH if read.month > 1 else YEAR


def _replaced(texts: pa.Array, *replacements: tuple[str, str]) -> pa.Array:
    for wanted, replacement in replacements:
        texts = pc.replace_substring_regex(texts, wanted, replacement)
    return texts


def _spaced(values: pd.Series) -> pa.Array:
    return _replaced(pa.array(values, pa.string()), *_SPACING)


def _numbers(texts: pa.Array) -> np.ndarray:
    return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _parts(texts: pa.Array, zones: Zones) -> _Parts:
    """Cut each text into its date and its time of day."""
    easternmost, westernmost = (
        {**_ZONES, **{name: end(own.values()) for name, own in AMBIGUOUS_ZONES.items()}, **zones}
        for end in (max, min)
    )
    clock = _CLOCK.replace("ZONE_NAMES", "|".join(filter(None, easternmost)))
    found = pc.extract_regex(_replaced(texts, *_UNUSUAL_CLOCKS), clock)

    def text(name: str) -> pa.Array:
        return pc.utf8_upper(pc.struct_field(found, name))

    def number(name: str) -> np.ndarray:
        return _numbers(pc.utf8_lpad(text(name), 1, "0"))

    def looked_up(name: str, table: Mapping[str, float]) -> np.ndarray:
        return _numbers(pa.array(table.values()).take(pc.index_in(text(name), pa.array(table))))

    hours, half = number("hour"), looked_up("half", {"A": 0, "P": 12})
    hours = np.where(np.isnan(half) | (hours > 12), hours, hours % 12 + half)
    offset = 60 * number("zone_hours") + number("zone_minutes")
    offset *= looked_up("sign", {"+": 1, "-": -1})  # NaN if there is none
    east, west = (
        np.where(np.isnan(offset), 60 * looked_up("zone", table), offset)
        for table in (easternmost, westernmost)
    )
    before, after = (pc.struct_field(found, side) for side in ("before", "after"))
    dates = pc.binary_join_element_wise(_replaced(before, *_AROUND_DATE), after, "")
    dates = pc.coalesce(_replaced(dates, *_AROUND_DATE), texts)
    return _Parts(dates, 60 * hours + number("minute") - east, east - west)


def _minutes(texts: pa.Array, pattern: str) -> np.ndarray:
    # pandas would read "now" and "today" with any pattern.
    texts = pc.if_else(pc.match_substring_regex(texts, r"\d"), texts, None)
    times = pd.to_datetime(texts.to_pandas(), format=pattern, errors="coerce", utc=True)
    return ((times - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(minutes=1)).to_numpy(float)


def read_dates(dates: pa.Array, pattern: str) -> np.ndarray:
    """Return minutes since 1970, or NaN. A pattern need not mention weekdays, commas or "1st"."""
    if pattern.replace("%", "") in ("Ymd", "Ym"):  # strptime would find a date in 202311 too.
        width = len(_EXAMPLE.strftime(pattern))
        dates = pc.if_else(pc.equal(pc.utf8_length(dates), width), dates, None)
    distinct = pc.dictionary_encode(dates, null_encoding="encode")
    exact = _minutes(distinct.dictionary, pattern)
    plain = _minutes(_replaced(distinct.dictionary, *_PLAINER_DATE), pattern)
    return np.where(np.isnan(exact), plain, exact)[distinct.indices.to_numpy()]


def _is_count(texts: pa.Array, unit: str) -> pa.Array:
    return pc.match_substring_regex(texts, rf"^-?{SINCE_1970[unit][0]}(\.\d+)?$")


def spellings(values: pd.Series, zones: Zones | None = None) -> pd.Series:
    """Return each value's date as it is written, or its key in SINCE_1970."""
    dates = _parts(_spaced(values), zones or {}).dates
    for unit in SINCE_1970:
        dates = pc.if_else(_is_count(dates, unit), unit, dates)
    return dates.to_pandas()


def read_times(values: pd.Series, pattern: str, zones: Zones | None = None) -> pd.DataFrame:
    """Return the `hour` since 1970 in UTC, null where the pattern does not fit, and the `grain`.

    Where a zone's name is ambiguous, the time may be as late as the hour `latest`.
    """
    texts, grain, doubt = _spaced(values), grain_of(pattern), np.zeros(len(values))
    grains = np.full(len(values), grain, np.int32)
    if pattern in SINCE_1970:
        counts = _numbers(pc.if_else(_is_count(texts, pattern), texts, None))
        minutes = counts / SINCE_1970[pattern][1] / 60
    elif grain == HOUR:
        minutes = _minutes(texts, pattern)
    else:
        dates, clocks, zone_doubt = _parts(texts, zones or {})
        minutes = read_dates(dates, pattern)
        if grain == DAY:
            minutes += np.nan_to_num(clocks)
            grains[~np.isnan(clocks)] = HOUR
            doubt = np.nan_to_num(zone_doubt)
    hour, latest = (pd.array(np.floor(each / 60), "Int64") for each in (minutes, minutes + doubt))
    return pd.DataFrame({"hour": hour, "grain": grains, "latest": latest})


def _read_iso(texts: pa.Array) -> np.ndarray:
    """Return the rows of `read_times` for texts in ISO 8601, which may stop at a year or month."""
    found = pc.extract_regex(texts, _ISO)

    def number(name: str) -> np.ndarray:
        text = pc.struct_field(found, name)
        return _numbers(pc.if_else(pc.equal(text, ""), None, text))

    year, month, day, hour = map(number, ("year", "month", "day", "hour"))
    months = np.nan_to_num(12 * (year - 1970) + np.nan_to_num(month - 1)).astype("i8").view("M8[M]")
    days = months.astype("M8[D]") + np.nan_to_num(day - 1).astype("i8")
    is_west = pc.equal(pc.struct_field(found, "sign"), "-").fill_null(False)
    zone = np.nan_to_num(60 * number("zone_hours")) + np.nan_to_num(number("zone_minutes"))
    minutes = np.nan_to_num(60 * hour + number("minute")) + np.where(is_west, zone, -zone)
    is_date = ~np.isnan(year) & (days.astype("M8[M]") == months)
    hours = np.where(is_date, 24 * days.view("i8") + minutes // 60, np.nan)
    return np.array([hours, np.isnan([month, day, hour]).sum(axis=0), hours])


def is_written(kind: pa.DataType) -> bool:
    """Tell whether a column has text or numbers, which need a format."""
    return not (pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _as_written(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):  # A cast would give 1.7e+09.
        values = pa.array(np.char.mod("%.3f", _numbers(values)), mask=np.isnan(_numbers(values)))
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS)


class Times(NamedTuple):
    hours: np.ndarray  # since 1970, in UTC; 0 where there is no time
    grains: np.ndarray  # or MISSING, or UNREADABLE
    latest: np.ndarray  # It is after the hour where a zone's name is ambiguous.


class TimeReader(NamedTuple):
    """How a column of times is read. With no pattern, text is ISO 8601."""

    pattern: str | None
    zones: Zones

    def _of_text(self, values: pa.Array) -> np.ndarray:
        distinct = pc.dictionary_encode(values, null_encoding="encode")
        texts = _as_written(distinct.dictionary).fill_null("")
        if self.pattern:
            read = read_times(texts.to_pandas(), self.pattern, self.zones)
            found = np.array(read.to_numpy(float, na_value=np.nan).T)
        else:
            found = _read_iso(texts)
        found[1, np.asarray(pc.is_in(texts, pa.array(["", "NaN"])))] = MISSING
        return found[:, distinct.indices.to_numpy()]

    def __call__(self, values: pa.Array) -> Times:
        if is_written(values.type):
            hours, grains, latest = self._of_text(values)
        else:
            is_date = pa.types.is_date(values.type)
            micros = values.cast(pa.timestamp("us"), False).cast(pa.int64()).fill_null(0).to_numpy()
            hours = latest = micros // 3_600_000_000
            grains = np.where(values.is_null(), MISSING, DAY if is_date else HOUR)
        is_sound = (hours >= _SOUND_HOURS[0]) & (hours < _SOUND_HOURS[1]) & (grains != MISSING)
        grains = np.where(is_sound | (grains == MISSING), grains, UNREADABLE)
        hours, latest = (np.where(is_sound, each, 0).astype(np.int64) for each in (hours, latest))
        return Times(hours, grains.astype(np.int64), latest)

    def census(self, batches: Iterable[pa.Array]) -> pa.Table:
        """Return a row for each grain and day of a column, with the columns of CENSUS."""
        found = CENSUS.empty_table()
        for values in batches:
            hours, grains, latest = self(values)
            shown = _as_written(values) if is_written(values.type) else pa.nulls(len(values))
            columns = [
                grains,
                hours // 24,
                np.ones_like(hours),
                hours,
                hours,
                latest > hours,
                shown,
            ]
            found = summed_census([found, pa.table(columns, CENSUS.names).cast(CENSUS)])
        return found

    def spelling_counts(self, batches: Iterable[pa.Array]) -> Counter[str]:
        """Count the rows of each date as it is written."""
        counts = Counter[str]()
        for values in batches:
            written = spellings(_as_written(values).to_pandas(), self.zones)
            counts.update(written[written != ""].value_counts().to_dict())
            if len(counts) > 2 * _MOST_SPELLINGS:
                counts = Counter(dict(counts.most_common(_MOST_SPELLINGS)))
        return counts


_MOST_SPELLINGS = 100_000  # which is every day of 270 years
CENSUS = pa.schema(
    dict.fromkeys(["grain", "day", "rows", "first", "last"], pa.int64())
    | {"is_ambiguous": pa.bool_(), "example": pa.string()}
)


def summed_census(parts: Iterable[pa.Table]) -> pa.Table:
    """Join the censuses of the parts of a column."""
    ways = zip(CENSUS.names[2:], ("sum", "min", "max", "any", "min"), strict=True)
    days = pa.concat_tables(parts).group_by(CENSUS.names[:2], use_threads=False)
    return days.aggregate([*ways]).rename_columns(CENSUS.names)
