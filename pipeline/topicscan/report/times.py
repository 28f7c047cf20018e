"""A column of times, as each row's hour in UTC and how finely it was given."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.engine.corpus import Corpus, column
from topicscan_udfs.errors import InputError
from topicscan_udfs.report import times
from topicscan_udfs.report.times import DAY, HOUR, Zones

MISSING, UNREADABLE = -1, -2  # in place of a grain
EPOCH = datetime(1970, 1, 1)

_FIRST_YEAR, _LAST_YEAR = 1000, 2999
# Spark's own cast takes far more, such as "12:30" for today. Pandas writes a year as 1999.0.
_ISO = (
    r"^(\d{4})(?:\.0+|-(\d\d)(?:-(\d\d)(?:[T ](\d\d:\d\d)(?::[0-6]\d(?:[.,]\d+)?)?"
    r" ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?)?)?\z"
)
_MOST_CHARACTERS = 100
_MOST_SPELLINGS = 100_000  # which is every day of 270 years


def _hours_of(instants: Column) -> Column:
    return F.floor(F.unix_micros(instants) / 3_600_000_000)


def _using(value: Column, use: Callable[[Column], Column]) -> Column:
    """`use(value)`, where Spark would otherwise work the value out again for each mention."""
    return F.transform(F.array(value), use)[0]


def _time(hours: Column, grain: Column, latest: Column | None = None) -> Column:
    latest = F.lit(None).cast("long") if latest is None else latest
    return F.struct(hours.alias("hour"), grain.alias("grain"), latest.alias("latest"))


def _from_parts(parts: Column) -> Column:
    def part(place: int, default: str) -> Column:
        return F.when(parts[place] != "", parts[place]).otherwise(default)

    whole = F.format_string(
        "%s-%s-%sT%s:00%s", parts[0], part(1, "01"), part(2, "01"), part(3, "00:00"), part(4, "Z")
    )
    grain = sum(((parts[place] == "").cast("int") for place in (1, 2, 3)), F.lit(0))
    return _time(_hours_of(F.try_to_timestamp(whole)), grain)


def is_written(corpus: Corpus, name: str) -> bool:
    """Whether the column has text or numbers, which need a format."""
    return isinstance(corpus.frame.schema[name].dataType, T.StringType | T.NumericType)


def _through(function: Any, returns: str, corpus: Corpus, name: str) -> Column:
    """A function of a pandas Series, on the column as text."""
    values = column(name)
    if isinstance(corpus.frame.schema[name].dataType, T.FloatType | T.DoubleType):
        values = F.format_string("%.3f", values.cast("double"))  # A cast would give 1.7E9.
    # Encoding replaces invalid bytes, which would stop Arrow.
    text = F.encode(F.substring(F.trim(values.cast("string")), 1, _MOST_CHARACTERS), "UTF-8")
    return F.pandas_udf(lambda texts: function(texts), returns)(text.cast("string"))  # type: ignore[call-overload]


def spellings_of(corpus: Corpus, name: str, zones: Zones) -> dict[str, int]:
    """The number of rows for each date as it is written, commonest first. It reads them all."""
    written = _through(partial(times.spellings, zones=zones), "string", corpus, name).alias(
        "written"
    )
    counted = corpus.frame.select(written).groupBy("written").count()
    commonest = counted.orderBy(F.desc("count"), "written").limit(_MOST_SPELLINGS).collect()
    return {spelling: rows for spelling, rows in commonest if spelling}


def read_times(corpus: Corpus, name: str, pattern: str | None, zones: Zones) -> Column:
    """Return each row's `hour` since 1970, and its `grain` or else why there is none.

    With no pattern, text is ISO 8601. An ambiguous zone gives a `latest` that is after the `hour`.
    """
    kind, values = corpus.frame.schema[name].dataType, column(name)
    is_missing = values.isNull()
    if isinstance(kind, T.TimestampType):
        found = _time(_hours_of(values), F.lit(HOUR))
    elif isinstance(kind, T.DateType):
        found = _time(F.unix_date(values).cast("long") * 24, F.lit(DAY))
    elif isinstance(kind, T.StringType | T.NumericType | T.TimestampNTZType | T.NullType):
        text = F.trim(values.cast("string"))
        is_missing |= text.isin("", "NaN")
        if pattern:
            read = partial(times.read_times, pattern=pattern, zones=zones)
            found = _through(read, "hour long, grain int, latest long", corpus, name)
        else:
            parts = F.split(F.regexp_replace(text, _ISO, "$1/$2/$3/$4/$5"), "/")
            found = F.when(text.rlike(_ISO), _using(parts, _from_parts))
    else:
        raise InputError(
            f"The column {name!r} of {corpus.name} holds {kind.simpleString()}. --time-column "
            "must name a column of timestamps, dates, strings or numbers."
        )
    first, end = ((datetime(y, 1, 1) - EPOCH).days * 24 for y in (_FIRST_YEAR, _LAST_YEAR + 1))

    def checked(time: Column) -> Column:
        is_sound = time["hour"].between(first, end - 1)
        grain = F.when(is_missing, MISSING).when(is_sound, time["grain"]).otherwise(UNREADABLE)
        return _time(F.when(is_sound, time["hour"]), grain, F.when(is_sound, time["latest"]))

    return _using(found, checked)
