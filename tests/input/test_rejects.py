import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.input.test_reading import write
from topicscan.input.source import Source
from topicscan.sections import InputSettings

CSV = 'id,text\n1,bank loan\n2,too,many\n3,"never closed\n4,comet\n5,"garlic, oven"\n'
JSONL = (
    '{"id": 1, "text": "bank"}\n{"id": 2, "te\n[3]\n'
    '{"id": 4, "text": "comet"}\n{"id": 5, "text": "oven"}'
)


def parquet_with_bad_bytes():
    texts = pa.array([b"bank", b"caf\xe9", b"\xff", b"comet", b"oven"]).view(pa.string())
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"id": [1, 2, 3, 4, 5], "text": texts}), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "reasons", "first"),
    [
        ("a.csv", CSV, ["line 3: the row has 3", "line 4: a quoted field"], "2,too,many"),
        ("a.jsonl", JSONL, ["a line is not one JSON object"] * 2, "[3]"),
        (
            "a.parquet",
            parquet_with_bad_bytes(),
            ["row 1: a string", "row 2: a string"],
            "caf\ufffd",
        ),
    ],
    ids=["csv", "jsonl", "parquet"],
)
@pytest.mark.slow
def test_broken_rows_stop_the_run_or_are_set_aside(
    cli, attempt, model_folder, tmp_path, name, content, reasons, first
):
    file, out = write(tmp_path / name, content), tmp_path / "out"
    scanning = ["scan", file, "--model", model_folder, "--out", out]
    assert f"{file}" in attempt(*scanning).error
    assert (
        f"More than --max-rejects 1 rows are broken, such as {file}"
        in attempt(*scanning, "--max-rejects", 1).error
    )

    assert "2 broken rows are in" in cli(*scanning, "--max-rejects", 2, "--where", "id <> 5").out
    assert sorted(map(int, pd.read_parquet(out)["id"])) == [1, 4]
    rejects = pd.read_parquet(out / "_rejects")
    assert (rejects["file"] == str(file)).all()
    assert all(map(str.startswith, rejects["reason"], reasons))
    assert rejects["content"][0] == first
    record = json.loads((out / "_run.json").read_text())
    assert [record[key] for key in ("rows_in", "rows_out", "rows_rejected")] == [4, 2, 2]


@pytest.mark.slow
def test_learn_lists_its_rejects_without_their_text(cli, attempt, tmp_path):
    learning = [
        "learn",
        write(tmp_path / "a.csv", CSV),
        "--topics",
        2,
        *("--sweeps", 2, "--set", "text.private_words=true"),
        "--out",
        tmp_path / "model",
    ]
    assert "More than --max-rejects 1" in attempt(*learning, "--max-rejects", 1).error
    cli(*learning, "--max-rejects", 5)
    assert pd.read_parquet(tmp_path / "model/_rejects").shape == (2, 2)
    cli(*learning, "--max-rejects", 5, "--overwrite")


@pytest.mark.slow
def test_an_increment_replaces_the_rejects_of_the_files_that_it_reads(cli, model_folder, tmp_path):
    write(tmp_path / "in/a.csv", "id,text\n1,a,b\n")
    write(tmp_path / "in/b.csv", "id,text\n2,a,b\n")
    scanning = [
        "scan",
        tmp_path / "in",
        "--model",
        model_folder,
        "--out",
        tmp_path / "out",
        "--incremental",
    ]
    cli(*scanning, "--max-rejects", 2)
    assert pd.read_parquet(tmp_path / "out").empty
    write(tmp_path / "in/a.csv", "id,text\n1,mended\n")
    cli(*scanning)
    assert pd.read_parquet(tmp_path / "out/_rejects")["content"].tolist() == ["2,a,b"]
    assert pd.read_parquet(tmp_path / "out")["id"].tolist() == ["1"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl.gz"])
@pytest.mark.slow
def test_one_large_file_is_shared_among_the_cores(spark, tmp_path, name):
    texts = [np.random.default_rng(row).bytes(1000).hex() for row in range(1500)]
    frame = pd.DataFrame({"id": range(len(texts)), "text": texts})
    content = (
        frame.to_csv()
        if name == "a.csv"
        else gzip.compress(frame.to_json(orient="records", lines=True).encode())
    )
    corpus = Source.open(
        spark, str(write(tmp_path / name, content)), InputSettings()
    ).for_one_pass()
    assert corpus.frame.select("id").rdd.glom().map(len).collect() == [750, 750]


def test_long_rows_come_in_small_batches(spark, tmp_path):
    pq.write_table(
        pa.table({"text": [f"{row} " * 500_000 for row in range(100)]}), tmp_path / "a.parquet"
    )
    session = Source.open(spark, str(tmp_path), InputSettings()).corpus.frame.sparkSession
    assert int(session.conf.get("spark.sql.parquet.columnarReaderBatchSize")) * 1.4e6 < 40e6


@pytest.mark.slow
def test_a_huge_text_file_is_too_long_and_is_not_read(cli, model_folder, tmp_path):
    write(tmp_path / "in/small.txt", "bank")
    with open(tmp_path / "in/huge.txt", "wb") as file:
        file.truncate(5 << 30)
    cli("scan", tmp_path / "in", "--model", model_folder, "--out", tmp_path / "out")
    statuses = pd.read_parquet(tmp_path / "out").set_index("id")["scan_status"]
    assert statuses.to_dict() == {"small.txt": "ok", "huge.txt": "too_long"}


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_utf_16_without_its_mark_is_not_misread(attempt, model_folder, tmp_path, name):
    file = write(tmp_path / name, "text\nbank\n".encode("utf-16-le"))
    error = attempt("scan", file, "--model", model_folder, "--out", tmp_path / "out").error
    assert f"{file} is not utf-8" in error
    assert "--encoding" in error


@pytest.mark.parametrize("location", ["day=1", "*/*.parquet", "day=1/a.parquet"])
def test_no_part_of_a_delta_table_is_read_as_plain_parquet(attempt, tmp_path, location):
    write(tmp_path / "table/_delta_log/0.json", "{}")
    write(tmp_path / "table/day=1/a.parquet", pd.DataFrame({"text": ["a"]}).to_parquet())
    learning = ["--topics", 2, "--out", tmp_path / "model"]
    assert "table:NAME" in attempt("learn", tmp_path / "table" / location, *learning).error
