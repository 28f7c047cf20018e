import datetime
import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from topicscan import InputError

ROWS = [("007", 'Café, "quoted"\nsecond line\\', "a"), ("7", None, "b"), ("8", "plain", "b")]
FRAME = pd.DataFrame(ROWS, columns=["id", "text", "kind"])
CSV, JSONL = (
    FRAME.to_csv(index=False),
    FRAME.to_json(orient="records", lines=True, force_ascii=False),
)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.parquet", FRAME.to_parquet(), {}),
        ("a [1] +%20 b.csv", CSV, {}),
        ("a.CSV.gz", gzip.compress(CSV.encode()), {}),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t"), {}),
        ("a.csv", CSV.encode("utf-16"), {"encoding": "utf-16"}),
        ("a.dat", CSV.encode("cp1252"), {"encoding": "windows-1252", "format": "csv"}),
        ("a.jsonl", "\ufeff" + JSONL.replace("}\n", "}\r\n \r\n"), {}),
        ("array.json", FRAME.to_json(orient="records"), {}),
        (
            "array.json",
            FRAME.to_json(orient="records", indent=1).encode("utf-16"),
            {"encoding": "utf-16"},
        ),
        ("a.json.gz", gzip.compress(JSONL.encode("utf-16")), {"encoding": "utf-16"}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_every_format_gives_the_same_corpus(spark, read, tmp_path, name, content, settings):
    expected = spark.createDataFrame(
        [(id, kind, text) for id, text, kind in ROWS], "id string, kind string, _text string"
    )
    found = read(write(tmp_path / name, content), keep=["kind"], **settings)
    assert_df_equality(found, expected, ignore_row_order=True, ignore_nullable=True)


def test_a_catalog_table(spark, rows):
    spark.createDataFrame(FRAME).write.saveAsTable("tickets", mode="overwrite")
    assert rows("table:tickets", where="kind = 'b'") == [("7", None), ("8", "plain")]
    spark.table("tickets").drop("id").createOrReplaceTempView("nameless")
    assert len({id for id, _ in rows("table:nameless")}) == 3


def test_a_folder_of_text_files(rows, tmp_path):
    files = {"a b+c.txt": "one\r\ntwo\n", "deep/er/b.TXT": "three", "empty +%.txt": ""}
    for name, text in files.items():
        write(tmp_path / name, text)
    write(tmp_path / "picture.png", b"\x89PNG")
    assert rows(tmp_path) == sorted(files.items())


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_shards_are_matched_by_name_and_folders_are_columns(rows, tmp_path, ending):
    def shard(day, frame):
        content = {
            "parquet": frame.to_parquet(),
            "csv": frame.to_csv(index=False),
            "jsonl": frame.to_json(orient="records", lines=True),
        }
        write(tmp_path / f"day={day}" / f"part.{ending}", content[ending])

    shard("mon", pd.DataFrame({"id": ["1"], "text": ["first"], "n": [5]}))
    shard("tue", pd.DataFrame({"n": [6, 20], "Text": ["second", "third"], "id": ["2", "3"]}))
    write(tmp_path / "_SUCCESS", "")
    assert rows(tmp_path, keep=["day"], where="n < 10") == [
        ("1", "mon", "first"),
        ("2", "tue", "second"),
    ]
    assert rows(tmp_path / "*" / f"*.{ending}", where="day = 'mon'") == [("1", "first")]


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        ("parquet", pd.DataFrame({"text": ["same", "same"]}).to_parquet()),
        ("csv", "text\nsame\n\nsame\n"),
        ("jsonl", '{"text": "same"}\n\n{"text": "same"}'),
        ("json", '[{"text": "same"}, {"text": "same"}]'),
        ("json", '{\n"text": "same"\n}\n{\n"text": "same"\n}'),
    ],
    ids=["parquet", "csv", "jsonl", "array", "indented"],
)
def test_derived_ids_are_file_and_row(rows, tmp_path, ending, content):
    names = [f"a b.{ending}", f"c.{ending}"]
    for name in names:
        write(tmp_path / name, content)
    assert rows(tmp_path) == [(f"{name}#{row}", "same") for name in names for row in (0, 1)]


def test_a_large_csv_file_is_never_split_inside_a_quote(read, tmp_path):
    frame = pd.DataFrame({"id": range(3000), "text": "line,one\n" * 60})
    found = read(write(tmp_path / "big.csv", frame.to_csv(index=False))).toPandas()
    assert found["id"].tolist() == [str(number) for number in range(3000)]
    assert set(found["_text"]) == {"line,one\n" * 60}


def test_json_keeps_its_types(rows, tmp_path):
    path = write(
        tmp_path / "a.jsonl",
        json.dumps({"id": 2**60 + 1, "text": ["New York", "b"], "meta": {"year": 2020}}),
    )
    assert rows(path, where="meta.year = 2020") == [(2**60 + 1, ["New York", "b"])]


def test_timestamps_as_pandas_writes_them(rows, tmp_path):
    moment = datetime.datetime(2024, 5, 1, 12, 30)
    pd.DataFrame({"id": [1], "text": ["a"], "at": pd.to_datetime([moment])}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert rows(tmp_path, keep=["at"], where="at > '2024-01-01'") == [(1, moment, "a")]


GOOD_LINES = b'{"id": 1, "text": "fine"}\n' * 12_000  # more than is read beforehand


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        (
            "a.csv",
            CSV,
            {"id_column": "key"},
            "a.csv has no column 'key'. It has 'id', 'text', 'kind'",
        ),
        ("a.jsonl", JSONL, {"keep": ["day"]}, "a.jsonl has no column 'day'"),
        ("a.jsonl", '{"body": "x"}', {}, "a.jsonl has no column 'text'. It has 'body'"),
        (
            "a.parquet",
            FRAME.to_parquet(),
            {"text_column": "body"},
            "no column 'body'.*input.text_column",
        ),
        ("a.parquet", pd.DataFrame({"text": [1]}).to_parquet(), {}, "a.parquet holds bigint"),
        ("a.parquet", FRAME.to_parquet()[:-20], {}, "Cannot read .*a.parquet"),
        ("a.parquet", b"", {}, "a.parquet: it has no bytes"),
        ("a.csv", CSV, {"where": "year > 3"}, "--where 'year > 3'.*id, text, kind"),
        ("a.csv", CSV, {"where": "kind >"}, "--where 'kind >'.*Syntax error"),
        ("a.csv", CSV, {"where": "kind > 3"}, "--where.*'a'"),
        ("a.csv", CSV + "9,x,y,z\n", {}, "a.csv, line 6: the row has 4"),
        ("a.csv", "", {}, "a.csv is empty"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], {}, "Cannot read .*a.csv.gz"),
        ("a.json", '[\n{"text": "a"}\n{}]', {}, "a.json, line 3: this is not valid JSON"),
        ("a.json", '["a", "b"]', {}, "a.json, item 1 is not a JSON object"),
        ("a.jsonl", GOOD_LINES + b'{"id": 2, "text": "cut', {}, 'a.jsonl: a line is not.*"cut'),
        ("a.jsonl", GOOD_LINES + b'{"id": 2}{"id": 3}', {}, "a.jsonl: a line is not"),
        ("a.jsonl", GOOD_LINES + b'{"id": "007"}', {}, "a.jsonl: a line is not.*id:bigint"),
        (
            "a.jsonl",
            GOOD_LINES + b'{"id": 2, "text": "caf\xe9"}',
            {},
            "a.jsonl is not utf-8.*--encoding",
        ),
        ("a.txt", b"caf\xe9 noir", {}, "a.txt is not utf-8.*--encoding"),
        ("a.xlsx", b"PK", {}, "Cannot read .*a.xlsx as a workbook"),
        ("a.numbers", b"PK", {}, "--format"),
        ("_a.csv", CSV, {}, "Spark skips names"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_faults_name_the_file_and_the_cause(rows, tmp_path, name, content, settings, message):
    with pytest.raises(InputError, match=message):
        rows(write(tmp_path / name, content), **settings)


def test_a_json_column_that_has_no_value_in_the_first_lines(rows, tmp_path):
    late = b'{"id": 2, "text": "a", "Tags": null}\n{"id": 3, "text": "b", "Tags": ["x", "y"]}'
    path = write(tmp_path / "a.jsonl", GOOD_LINES + late)
    assert rows(path, keep=["tags"], where="id > 1") == [(2, None, "a"), (3, ["x", "y"], "b")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "ID,id,text,_source\n0,1,a,b"),
        ("a.jsonl", '{"id": "1", "text": "a", "_source": {}}'),
    ],
)
def test_columns_that_are_not_used_do_no_harm(rows, tmp_path, name, content):
    assert rows(write(tmp_path / name, content)) == [("1", "a")]


def test_parquet_shards_in_uneven_folders_and_of_other_columns(rows, tmp_path):
    for name in ("news/year=2024/a.parquet", "blogs/year=2025/a.parquet"):
        write(tmp_path / name, FRAME[2:].to_parquet())
    assert rows(tmp_path, keep=["year"]) == [("8", "2024", "plain"), ("8", "2025", "plain")]
    write(tmp_path / "odd.parquet", FRAME.rename(columns={"text": "body"}).to_parquet())
    with pytest.raises(InputError, match=r"odd\.parquet has no column 'text'"):
        rows(tmp_path)


def test_faults_of_the_location(rows, tmp_path):
    write(tmp_path / "mixed" / "a.csv", CSV)
    write(tmp_path / "mixed" / "b.jsonl", JSONL)
    write(tmp_path / "delta" / "_delta_log" / "0.json", "{}")
    pq.write_table(pa.table({"text": ["deleted"]}), tmp_path / "delta" / "a.parquet")
    for location, message in [
        (tmp_path / "missing", "missing does not exist"),
        (tmp_path / "*.csv", "does not exist"),
        (tmp_path / "mixed", "holds csv and jsonl files"),
        (tmp_path / "delta", "lacks Delta's jars"),
        ("table:missing", "Cannot read table:missing"),
        ("nosuchscheme:///data", "Cannot reach"),
    ]:
        with pytest.raises(InputError, match=message):
            rows(location)
    assert len(rows(tmp_path / "mixed", format="jsonl")) == 3


def test_one_huge_csv_does_not_set_the_size_of_the_other_tasks(read, tmp_path, monkeypatch):
    monkeypatch.setattr("topicscan.input.files._TASK_BYTES", 1 << 20)
    for name, count in {"huge": 4_000, **dict.fromkeys(range(4), 700)}.items():
        lines = (f'{name}-{row},"{"word " * 100}\n{"word " * 100}"\n' for row in range(count))
        write(tmp_path / f"{name}.csv", "id,text\n" + "".join(lines))
    tasks = read(tmp_path).groupBy(F.spark_partition_id()).count()
    assert sorted(row["count"] for row in tasks.collect()) == [700] * 4 + [4_000]


@pytest.mark.parametrize(
    ("value", "where"),
    [
        ("30/Sep/21 17:20", "`made on` >= '2024-01-01'"),
        ("01/02/2024", "id > 0 and '2024-01-01' <= `Made on`"),
        ("2024-1-5", "`Made on` not between '2024-02-01' and '2024-03-01'"),
        ("2024-01-05", "`Made on` > '01/02/2024'"),
    ],
)
def test_dates_are_not_ordered_as_text(rows, tmp_path, value, where):
    with pytest.raises(InputError, match=f"compare '{value}' with .* as text.*to_timestamp"):
        rows(write(tmp_path / "a.csv", f"id,text,Made on\n1,a,{value}\n"), where=where)


def test_dates_in_text_that_can_be_ordered(rows, tmp_path):
    days = ["2023-12-31", "2024-01-01T09:30:00Z", "2024-02-01 08:00", "", None, "n/a"]
    records = [{"id": n, "text": "a", "at": {"day": day}} for n, day in enumerate(days)]
    path = write(tmp_path / "a.json", json.dumps(records))
    assert rows(path, where="at.day != 'n/a' and at.day >= '2024-01'") == [(1, "a"), (2, "a")]
    with pytest.raises(InputError, match="compare 'n/a'"):
        rows(path, where="at.day >= '2024-01'")
    path = write(tmp_path / "a.csv", "id,text,at\n1,a,30/Sep/21 17:20\n2,b,01/Feb/24 9:05\n")
    assert rows(path, where="to_timestamp(at, 'd/MMM/yy H:mm') >= '2024-01-31'") == [("2", "b")]
