from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.test_report import UNREAD, content_of, periods_of
from topicscan.report.times import best_pattern
from topicscan.sections import ReportSettings
from topicscan_udfs.errors import InputError
from topicscan_udfs.report.times import DAY, HOUR, MONTH, read_times, spellings

START = datetime(1970, 1, 1, tzinfo=UTC)
MOMENTS = [datetime(2023, 12, 25, 0, 20, tzinfo=UTC) + n * timedelta(hours=227) for n in range(40)]


def pattern_of(values):
    found = Counter(spellings(pd.Series(values, dtype=object)).dropna())
    return best_pattern(dict(found.most_common()), len(values) / 2, "the column")


def times_of(values, pattern=None):
    hours = read_times(pd.Series(values, dtype=object), pattern or pattern_of(values)).hour
    return [None if pd.isna(hour) else START + timedelta(hours=int(hour)) for hour in hours]


def in_zone(hours, pattern):
    return lambda time: time.astimezone(timezone(timedelta(hours=hours))).strftime(pattern)


WITH_CLOCKS = [
    *("%d/%b/%y %H:%M", "%d/%b/%y %-I:%M %p", "%d-%m-%Y %H:%M", "%-m/%-d/%y %-I:%M %p"),
    *("%d.%m.%Y, %H:%M:%S", "%d/%m/%y %H.%M", "%Y/%m/%d %-H:%M:%S.%f", "%Y-%m-%d %I:%M%P"),
    *("%A, %B %-d, %Y at %-I:%M\u202f%p", "%b %-d, %Y %-I %p", "%a %b %e %H:%M:%S %Y"),
    *("%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d%H", "%-I:%M %p - %-d %b %Y", "%d%b%Y:%H:%M:%S"),
    in_zone(0, "%a %b %d %H:%M:%S %z %Y"),
    in_zone(5.5, "%d/%b/%Y:%H:%M:%S %z"),
    in_zone(-7, "%a %b %d %H:%M:%S PDT %Y"),
    in_zone(2, "%a %b %d %Y %H:%M:%S GMT%z (Central European Summer Time)"),
    in_zone(-8, "%Y/%m/%d %-I:%M:%S %p GMT-8"),
    lambda time: format_datetime(time.astimezone(timezone(timedelta(hours=time.day - 15)))),
    *(lambda time, n=n: str(int(time.timestamp()) * 1000**n) for n in range(4)),
    lambda time: f"{time.timestamp() + 0.25}",
]
DATES = ["%Y/%m/%d", "%Y%m%d", "%Y%m%d.0", "%d.%m.%Y", "%B %-d, %Y", "%-d. %B %Y", "%Y年%-m月%-d日"]


@pytest.mark.parametrize("form", [*WITH_CLOCKS, *DATES])
def test_a_column_is_read_back_as_it_was_written(form):
    written = [form(time) if callable(form) else time.strftime(form) for time in MOMENTS]
    unwritten = {"minute": 0} | ({"hour": 0} if form in DATES else {})
    assert times_of(written) == [time.replace(**unwritten) for time in MOMENTS]


def test_mail_dates_and_named_months_may_vary_in_what_is_not_in_doubt():
    written = [
        *("Fri, 1 Mar 2024 09:20:00 -0800 (PST)", "01 Mar 2024 17:20 GMT"),
        *("Friday, 1st of March 2024 12:20 EST", "2 MAR. 2024 2:20 a.m. +09:00"),
    ]
    assert times_of(written) == [datetime(2024, 3, 1, 17, tzinfo=UTC)] * 4


@pytest.mark.parametrize(
    ("zone", "given", "hours"),
    [
        ("CST", [], (4, 18)),
        ("IST", [], (6, 11)),
        ("CST", ["cst=-6"], (18, 18)),
        ("IST", ["IST=+05:30"], (6, 6)),
        ("NDT", ["NDT=-0230"], (14, 14)),
        ("CST+0800", [], (4, 4)),
    ],
)
def test_a_zone_is_as_given_or_else_in_doubt(zone, given, hours):
    zones = ReportSettings(time_zones=given).zone_offsets
    read = read_times(pd.Series([f"1970-01-01 12:15 {zone}"]), "%Y-%m-%d", zones)
    assert (read.hour[0], read.latest[0]) == hours


@settings(max_examples=15)
@given(
    st.lists(st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=6),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%d %b %y"]),
)
def test_a_column_is_read_rightly_or_refused(times, form):
    try:
        found = times_of([time.strftime(f"{form} %H:%M") for time in times])
    except InputError:
        assert "%y" in form or all(time.day <= 12 for time in times)
    else:
        assert found == [datetime(*time.timetuple()[:4], tzinfo=UTC) for time in times]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/03/2024", "02/03/2024 10:00"], "month.*'01/03/2024' fits both %d/%m/%Y and %m/%d/%Y"),
        (["13/03/2024", "03/14/2024", "01/02/2024"], "'03/14/2024' only the second"),
        ([time.strftime("%y/%m/%d") for time in MOMENTS], "Day and year"),
    ],
)
def test_doubt_is_refused(values, message):
    with pytest.raises(InputError, match=f"{message}.*report.time_format"):
        pattern_of(values)


def test_what_does_not_fit_the_columns_format_is_never_read_in_another():
    odd = ["03/14/2024", "2024-03-14", "30/02/2024", "14/03/2024 25:00", "14/03/2024 9:00 XYZT"]
    odd += ["now", "today", "", None, "1710000000"]
    found = times_of([*["13/03/2024", "01/02/2024"] * 60, *odd])
    assert [(time.day, time.month) for time in found[:2]] == [(13, 3), (1, 2)]
    assert found[120:] == [None] * len(odd)
    assert times_of(["20231101", "20231102", "202311", "2023111"])[2:] == [None, None]
    assert times_of(["1710000000000", "1710000000001", "1710000000"])[2] is None
    assert pattern_of(["01/01/2020", "01/01/2021"]) == "%d/%m/%Y"  # Both orders agree.
    assert pattern_of(["13404344", "13399812", "high"]) is None


@pytest.mark.parametrize(
    ("pattern", "value", "hour", "grain"),
    [
        ("%m/%d/%Y", "03/01/2024 5:20 PM", 17, HOUR),
        ("%B %d, %Y", "March 1, 2024", 0, DAY),
        ("%Y.%j %Hh%M %z", "2024.061 17h20 +0100", 16, HOUR),
        ("%b-%y", "Mar-24", 0, MONTH),
        ("%s", "1709254800", 1, HOUR),
    ],
)
def test_a_given_pattern_is_followed(pattern, value, hour, grain):
    assert times_of([value, None], pattern) == [datetime(2024, 3, 1, hour, tzinfo=UTC), None]
    assert read_times(pd.Series([value]), pattern).grain[0] == grain
    assert times_of([None], pattern) == [None]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("double", {1709254800.5: "2024-03-01", 1710000000.0: "2024-03-09", 1e300: UNREAD}),
        ("int", {20240301: "2024-03-01", 20240309: "2024-03-09", None: "no time"}),
    ],
)
def test_columns_of_numbers(spark, kind, expected):
    assert periods_of(spark, kind, expected) == [*expected.values()]


@pytest.mark.slow
def test_the_last_row_can_settle_the_format_and_doubt_stops_a_run_early(
    cli, attempt, model_folder, tmp_path
):
    days = ["01/02/2024 09:30", "03/04/2024 10:00"] * 3_000
    frame = pd.DataFrame({"text": "comet", "when": [*days, "04/30/2024 11:00"]})
    frame.to_parquet(file := tmp_path / "in.parquet")
    flags = [
        file,
        "--time-column",
        "when",
        "--time-step",
        "week",
        "--out",
        page := tmp_path / "a.html",
    ]
    said = cli("report", *flags, "--model", model_folder).err
    assert "'when' are read as %m/%d/%Y, so '01/02/2024 09:30' is in 2024-01." in said
    periods = content_of(page)["corpus"]["periods"]
    assert (periods["labels"][0], sum(periods["documents"])) == ("2024-01-01", 6_001)

    frame[:4].to_parquet(file)
    page.unlink()
    refused = attempt("run", *flags[:-1], tmp_path / "out", "--topics", 2)
    assert "told apart in the column 'when' of" in refused.error
    assert "--time-format" in refused.error
    assert "ampl" not in refused.err
    cli("report", *flags, "--model", model_folder, "--time-format", "%d/%m/%Y")
    assert content_of(page)["corpus"]["periods"]["labels"][0] == "2024-01-29"

    def refusal(*arguments):
        return attempt("report", *arguments, "--model", model_folder, "--overwrite").error

    assert "strptime pattern" in refusal(*flags, "--time-format", "dd/MM/yyyy")
    assert "no time that fits %Y/%m/%d" in refusal(*flags, "--time-format", "%Y/%m/%d")
    assert "needs --time-column" in refusal(file, "--out", page, "--time-format", "%Y")
