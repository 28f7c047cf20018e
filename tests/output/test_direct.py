"""The three ways to scan give the same rows: through Spark, in its tasks, and on the driver."""

import json
from datetime import UTC, date, datetime
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.planted import planted_table
from tests.processes.running import ROOT
from tests.report.test_report import content_of
from topicscan.input.source import Source
from topicscan.sections import InputSettings
from topicscan_udfs.direct import DirectScan, Piece, Selection, read_piece
from topicscan_udfs.runtime.locations import local_location

IN_SPARK = "--where", "true"  # A condition needs its SQL.
TOTALS = ("rows_in", "rows_out", "rows_by_status", "tokens", "drift")
FIXTURES = ROOT / "tests/fixtures"


def record_of(folder):
    return json.loads((folder / "_run.json").read_bytes())


def varied_table(size=300):
    texts = [*planted_table(size - 4)["text"].to_pylist(), None, "", "zebra", "the"]
    days = [date(2024, 1 + row % 12, 1 + row % 28) for row in range(size)]
    return pa.table(
        {
            "id": pa.array(range(size), pa.int32()),
            "text": pa.array(texts, pa.large_string()),
            "title": ["", "comet", None] * (size // 3),
            "day": days,
            "at": [datetime(day.year, day.month, day.day, 9, tzinfo=UTC) for day in days],
            "shop": pa.array(["north", "south", None] * (size // 3)).dictionary_encode(),
            "stars": pa.array(np.arange(size) % 5, pa.int8()),
            "paid": [True, False, None] * (size // 3),
        }
    )


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("direct") / "in", varied_table()
    for number, (first, end) in enumerate(pairwise([0, 1, 1, 120, 300])):
        (folder / f"part={number}").mkdir(parents=True)
        pq.write_table(table[first:end], folder / f"part={number}/a.parquet", row_group_size=50)
    return folder


@pytest.fixture
def alone(monkeypatch):
    """As in a new process, where a small file needs no Spark."""

    def refuse(*_):
        raise AssertionError("Spark was started.")

    def enter():
        monkeypatch.setattr("topicscan.steps.is_spark_asked_for", lambda _: False)
        monkeypatch.setattr("topicscan.steps.start_spark", refuse)

    return enter


KEPT = [each for name in ("day", "at", "shop", "stars", "paid") for each in ("--keep", name)]


@pytest.mark.parametrize(
    "flags",
    [
        ["scan", *KEPT, "--text-column", "title", "--text-column", "text"],
        pytest.param(["scan", "--top", 2, "--names", "--token-topics"], marks=pytest.mark.slow),
        pytest.param(["classify", "--model", FIXTURES / "relevance-v2"], marks=pytest.mark.slow),
    ],
    ids=["kept columns", "layouts", "classes"],
)
def test_tasks_write_the_rows_and_the_schema_that_spark_does(
    cli, spark, shards, model_folder, tmp_path, flags
):
    model = [] if "--model" in flags else ["--model", model_folder]
    outputs = ours, theirs = tmp_path / "tasks", tmp_path / "spark"
    cli(*flags, shards, *model, "--out", ours)
    cli(*flags, shards, *model, *IN_SPARK, "--out", theirs)
    records = [*map(record_of, outputs)]
    assert [record["read_by"] for record in records] == ["tasks", "spark"]
    assert [records[0].get(key) for key in TOTALS] == [records[1].get(key) for key in TOTALS]
    first, second = (pq.read_table(each).sort_by("id") for each in outputs)
    assert first.schema.types == second.schema.types
    assert first.to_pydict() == second.to_pydict()
    frames = (spark.read.parquet(str(each)).sort("id") for each in outputs)
    assert_df_equality(*frames, ignore_nullable=True)


def test_derived_ids_are_sparks(cli, model_folder, tmp_path):
    (tmp_path / "in/a b").mkdir(parents=True)
    pq.write_table(varied_table().select(["text"]), tmp_path / "in/a b/é.parquet", row_group_size=7)
    for name, flags in (("tasks", []), ("spark", IN_SPARK)):
        cli("scan", tmp_path / "in", "--model", model_folder, *flags, "--out", tmp_path / name)
        assert record_of(tmp_path / name)["read_by"] == name
    first, second = (pq.read_table(tmp_path / name).sort_by("id") for name in ("tasks", "spark"))
    assert first.to_pydict() == second.to_pydict()


@settings(max_examples=25)
@given(st.integers(1, 60), st.integers(1, 20), st.integers(1, 9), st.integers(1, 12))
def test_the_parts_of_a_file_have_each_row_once(tmp_path_factory, rows, group, batch, parts):
    file = tmp_path_factory.mktemp("parts") / "a.parquet"
    table = pa.table({"text": [*map(str, range(rows))]})
    pq.write_table(table, file, row_group_size=group)
    selection, address = Selection(table.schema, None, [], ["text"], ""), local_location(str(file))
    pieces = (Piece(address.address, "a", 0, batch, n, n + 1, parts) for n in range(parts))
    found = pa.Table.from_batches([b for piece in pieces for b in read_piece(piece, selection)])
    assert found["text"] == table["text"]
    assert found["id"].to_pylist() == [f"a#{row}" for row in range(rows)]


def test_a_large_file_is_cut_and_small_ones_are_packed(spark, tmp_path):
    random = np.random.default_rng(0)
    for name, rows in (("large", 40_000), *((f"small{n}", 10) for n in range(30))):
        texts = [random.bytes(30).hex() for _ in range(rows)]
        pq.write_table(pa.table({"text": texts}), tmp_path / f"{name}.parquet", row_group_size=999)
    direct = Source.open(spark, str(tmp_path), InputSettings()).direct
    tasks = direct.tasks(4, lambda _: "")
    sizes = [sum(len(b) for p in task for b in read_piece(p, direct.selection)) for task in tasks]
    assert (len(tasks), sum(sizes)) == (4, 40_300)
    assert max(sizes) < 20_000


def test_executors_that_see_other_files_leave_the_reading_to_spark(
    cli, shards, model_folder, tmp_path, monkeypatch
):
    def elsewhere(job, selection, copied, attempts, codec):
        return DirectScan(job, selection, copied, ("", f"{attempts[1]}-not-shared", {}), codec)

    monkeypatch.setattr("topicscan.output.rows.DirectScan", elsewhere)
    said = cli("scan", shards, "--model", model_folder, "--out", tmp_path / "out").err
    assert "cannot open the files themselves" in said
    assert record_of(tmp_path / "out")["read_by"] == "spark"
    assert pq.read_table(tmp_path / "out").num_rows == 300


def write_small(table, file):
    frame = table.to_pandas().drop(columns="at")
    if file.suffix == ".parquet":
        pq.write_table(table, file)
    elif file.suffix == ".xlsx":
        frame.to_excel(file, index=False, startrow=1)
    else:
        frame.to_csv(file, index=False, sep=";", encoding="utf-8-sig")


@pytest.mark.parametrize(
    "kind", ["csv", *(pytest.param(k, marks=pytest.mark.slow) for k in ("xlsx", "parquet"))]
)
def test_a_small_file_needs_no_spark_and_gives_the_same_bits(cli, alone, tmp_path, kind):
    write_small(varied_table(), file := tmp_path / f"in.{kind}")
    columns = "--time-column", "day", "--by", "shop", "--score-column", "stars", "--keep", "paid"

    def run(out):
        cli("run", file, "--sample-docs", 200, *columns, "--out", out, "--export", out / "a.csv")
        cli("check", file, "--model", out / "model", "--rows", 30, "--out", out / "check.csv")
        cli("report", file, "--model", out / "model", *columns[:6], "--out", out / "topics.csv")
        sheets = [(out / f"{name}.csv").read_bytes() for name in ("a", "check", "topics")]
        rows = pq.read_table(out / "mixtures").sort_by("id")
        model = json.loads((out / "model/manifest.json").read_bytes())["checksums"]
        found = content_of(out / "report.html")["corpus"]
        return model, rows.schema.types, rows.to_pydict(), sheets, found

    expected = run(tmp_path / "spark")
    alone()
    for ours, theirs in zip(run(tmp_path / "driver"), expected, strict=True):
        assert ours == theirs
    assert record_of(tmp_path / "driver/mixtures")["read_by"] == "driver"
    assert len(pd.read_csv(tmp_path / "driver/a.csv")) == 300


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,text\n1,comet\n2,oven,flour\n", "in.csv"),
        (b"id,text\n1,caf\xe9\n", "--encoding"),
        (b'id,text\n1,"comet\n2,oven\n', "quot"),
    ],
)
def test_a_small_files_faults_are_named_as_spark_names_them(
    attempt, alone, model_folder, tmp_path, data, cause
):
    (file := tmp_path / "in.csv").write_bytes(data)
    command = "scan", file, "--model", model_folder, "--out", tmp_path / "out"
    expected = attempt(*command).error
    alone()
    assert attempt(*command).error == expected
    assert cause in expected
