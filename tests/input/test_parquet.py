"""Parquet files that differ from one another, or hold what Spark does not read."""

import os
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from topicscan import InputError
from topicscan.input import parquet
from topicscan.input.source import Source
from topicscan.sections import InputSettings

NOON = datetime(2024, 5, 1, 12, 30)


@pytest.fixture
def write(tmp_path):
    """Write a file of one row, whose id and time of change count up from 0."""
    written = []

    def file(name=None, without=(), options=None, **columns):
        path = tmp_path / (name or f"{len(written):03}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        table = pa.table({"id": [len(written)], "text": ["a"]} | columns).drop_columns([*without])
        pq.write_table(table, path, **options or {})
        os.utime(path, (0, 1e9 + len(written)))
        written.append(path)

    return file


@pytest.mark.parametrize("units", [("ns", "us", "ms"), ("us", "ns")])
def test_timestamps_in_several_units(write, rows, tmp_path, units):
    for unit in units:
        kind = pa.timestamp(unit)
        events = pa.array([[{"at": NOON}]], pa.list_(pa.struct({"at": kind})))
        write(at=pa.array([NOON], kind), events=events)
    found = rows(tmp_path, keep=["at", "events.at"], where="at > '2024-01-01'")
    assert found == [(number, NOON, [NOON], "a") for number in range(len(units))]


def test_nanoseconds_beside_int96(write, read, tmp_path):
    at = pa.array([moment := NOON.replace(tzinfo=UTC)], pa.timestamp("ns", "UTC"))
    write(at=at)
    write(at=at, options={"use_deprecated_int96_timestamps": True})
    found = read(tmp_path, keep=["at"]).collect()
    assert [row.at.astimezone(UTC) for row in found] == [moment] * 2


@pytest.mark.parametrize(
    ("lacked", "settings"),
    [
        ("text", {}),
        ("id", {}),
        ("site", {"keep": ["Site"]}),
        ("site", {"where": "`site` = 'x'"}),
    ],
)
def test_one_of_many_files_lacks_a_column(write, rows, tmp_path, lacked, settings):
    for number in range(300):
        write(site=["x"], without=[lacked] if number == 151 else [])
    with pytest.raises(InputError, match=rf"151\.parquet has no column '{lacked}'"):
        rows(tmp_path, **settings)


def test_only_a_column_that_is_used_must_be_in_every_file(write, rows, tmp_path):
    write(site=["x"], meta=[{"year": 1, "note": "b"}])
    write(meta=[{"year": 2}])
    assert rows(tmp_path, where="text != 'site' AND meta.year = 2") == [(1, "a")]
    with pytest.raises(InputError, match=r"001\.parquet has no column 'meta\.note'"):
        rows(tmp_path, keep=["meta.note"])


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_column_that_was_added(spark, write, rows, tmp_path, names):
    write(f"{names[0]}.parquet", meta=[{"year": 1}])
    write(f"{names[1]}.parquet", meta=[{"year": 2, "note": "b"}], site=["x"])
    keep = ["site", "meta.note"]
    assert rows(tmp_path, keep=keep) == [(0, None, None, "a"), (1, "x", "b", "a")]
    assert rows(tmp_path, where="site = 'x'") == [(1, "a")]
    source = Source.open(spark, str(tmp_path), InputSettings(keep=keep))
    part = source.only([each for each in source.shards if each.relative[0] == names[0]])
    assert part.corpus.frame.dtypes == source.corpus.frame.dtypes
    assert [(row.id, row.site) for row in part.corpus.frame.collect()] == [(0, None)]


def test_types_are_widened_and_files_of_nulls_or_no_rows_do_no_harm(write, rows, tmp_path):
    write(n=pa.array([1], pa.int32()), text=[None], tags=[[]], unused=[1])
    write(n=[2**40], tags=[["x"]], unused=[["b"]])
    pq.write_table(pa.table({"other": []}), tmp_path / "empty.parquet")
    assert rows(tmp_path, keep=["n", "tags"]) == [(0, 1, [], None), (1, 2**40, ["x"], "a")]


def test_a_field_of_a_column_that_is_empty_in_some_file(write, rows, tmp_path):
    write(meta=[{"year": 1}], comments=[[{"by": "x"}]])
    write(meta=[None], comments=[[]])
    found = rows(tmp_path, keep=["meta.year", "comments.by"])
    assert found == [(0, 1, ["x"], "a"), (1, None, [], "a")]


def test_a_server_that_will_not_read_nanoseconds(write, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "session_with", lambda spark, _: spark)
    write(at=pa.array([NOON], pa.timestamp("ns")))
    assert rows(tmp_path) == [(0, "a")]
    with pytest.raises(InputError, match=r"'at' of .*000\.parquet has nanoseconds"):
        rows(tmp_path, keep=["at"])


@pytest.mark.parametrize(
    ("first", "second"),
    [("007", 7), (2**60 + 1, 0.5), (NOON, NOON.replace(tzinfo=UTC)), (["a"], "a")],
)
def test_types_that_cannot_be_joined_are_refused(write, rows, tmp_path, first, second):
    write(value=[first])
    write(value=[second])
    with pytest.raises(InputError, match=r"'value' holds .* in .*\.parquet, and .* in .*\.parquet"):
        rows(tmp_path, keep=["value"])


def test_types_that_spark_cannot_read_matter_only_if_used(write, read, rows, tmp_path):
    usual = {
        "small": pa.array([200], pa.uint8()),
        "large": pa.array([2**63], pa.uint64()),
        "kind": pa.array(["x"]).dictionary_encode(),
        "price": [Decimal("1.50")],
        "day": [date(2024, 5, 1)],
        "at": pa.array([NOON], pa.timestamp("ns")),
        "pairs": pa.array([[("k", NOON)]], pa.map_(pa.string(), pa.timestamp("ns"))),
        "vector": pa.array([[0.5]], pa.list_(pa.float32(), 1)),
        "blank": [None],
    }
    odd = {
        "uuid": pa.array([bytes(16)], pa.uuid()),
        "time": [time(12)],
    }
    write("odd.parquet", meta=[{"time": time(12), "year": 1}], id=[0], **odd, **usual)
    write("usual.parquet", meta=[{"year": 1}], id=[0], **usual)
    keep = [*usual, "meta.year"]
    found, expected = (read(tmp_path / f"{name}.parquet", keep=keep) for name in ("odd", "usual"))
    assert found.collect() == expected.collect()
    assert found.drop("blank").dtypes == expected.drop("blank").dtypes
    for name in ("time", "meta.time"):
        with pytest.raises(InputError, match=rf"'{name}' of .*odd\.parquet has the type TIME"):
            rows(tmp_path, keep=[name])


def test_spark_4_passes_over_an_unused_float16(spark, write, rows, tmp_path):
    write(half=pa.array([np.float16(1)]))
    is_spark_3 = spark.version.startswith("3.")
    with pytest.raises(InputError, match=r"'half' .*has the type FLOAT16"):
        rows(tmp_path, keep=[] if is_spark_3 else ["half"])
    assert is_spark_3 or rows(tmp_path) == [(0, "a")]


def test_partition_values_keep_their_spelling(write, rows, tmp_path):
    write("zip=01234/version=1.10/year=2024/month=01/day=2024-01-02/a.parquet")
    write("zip=98765/version=1.1/year=2024/month=12/day=2024-12-02/a.parquet")
    assert rows(tmp_path, keep=["zip", "version", "year", "month", "day"]) == [
        (0, "01234", "1.10", 2024, 1, date(2024, 1, 2), "a"),
        (1, "98765", "1.1", 2024, 12, date(2024, 12, 2), "a"),
    ]
    assert rows(tmp_path, where="zip = 1234") == rows(tmp_path, where="zip = '01234'") == [(0, "a")]


def test_very_old_dates_are_read_and_written(spark, write, read, tmp_path):
    write(day=[date(1, 1, 1)], at=pa.array([datetime(1753, 1, 1)], pa.timestamp("us", "UTC")))
    read(tmp_path, keep=["day", "at"]).write.parquet(str(out := tmp_path / "_out"))
    [row] = pq.read_table(out, coerce_int96_timestamp_unit="us").to_pylist()
    assert (row["day"], row["at"].replace(tzinfo=None)) == (date(1, 1, 1), datetime(1753, 1, 1))


def test_a_footer_is_fetched_once_and_only_if_needed(spark, write, tmp_path, monkeypatch):
    for _ in range(5):
        write()
    fetched, fetch = [], parquet.footers_of
    monkeypatch.setattr(parquet, "footers_of", lambda files: fetched.extend(files) or fetch(files))
    source = Source.open(spark, str(tmp_path), InputSettings())
    source.only(source.shards[:1]).for_one_pass()
    assert [file.name for file, _ in fetched] == ["000.parquet", "004.parquet"]
    source.for_one_pass()
    assert len(fetched) == 5


@pytest.mark.parametrize(
    "names", [["00001-a1.metadata.json"], ["version-hint.text", "00002-b2.metadata.json"]]
)
def test_the_state_of_an_iceberg_folder_is_never_guessed(write, rows, tmp_path, names):
    write("data/a.parquet")
    (tmp_path / "metadata").mkdir()
    for name in ("v1.metadata.json", *names):
        (tmp_path / "metadata" / name).write_text("1")
    with pytest.raises(InputError, match="Only its catalog knows which state"):
        rows(tmp_path)
