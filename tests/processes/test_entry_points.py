import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.planted import planted_table
from tests.processes.running import ROOT, process, succeed


@pytest.mark.slow
def test_shards_cores_batches_and_entry_points_change_no_bit(cli, tmp_path):
    table = planted_table(12_000)  # The sample fills a grid of 4 x 4 blocks.
    pq.write_table(table, tmp_path / "one.parquet")
    (tmp_path / "thirteen").mkdir()
    for shard in range(13):
        pq.write_table(
            table.take([*range(shard, len(table), 13)][::-1]),
            tmp_path / f"thirteen/{shard}.parquet",
        )
    learning = ["--topics", 20, "--sweeps", 20, "--sample-docs", 9000]

    def scanning(out):
        return [
            "--model",
            out / "model",
            "--out",
            out / "mixtures",
            "--refined-model",
            out / "refined",
        ]

    a, b = tmp_path / "a", tmp_path / "b"
    cli("learn", tmp_path / "thirteen", *learning, "--set", "learn.threads=2", "--out", a / "model")
    cli("scan", tmp_path / "thirteen", *scanning(a))

    one_core = ["--master", "local[1]", "--set", "learn.threads=1"]
    learnt = succeed(
        "topicscan", "learn", tmp_path / "one.parquet", *learning, *one_core, "--out", b / "model"
    )
    assert "WARN" not in learnt.err + learnt.out
    submit = [
        "--master",
        "local[2]",
        "--conf",
        "spark.task.cpus=2",
        "--conf",
        "spark.sql.execution.arrow.maxRecordsPerBatch=77",
    ]
    scanned = succeed(
        "spark-submit",
        *submit,
        ROOT / "jobs/scan.py",
        tmp_path / "one.parquet",
        *scanning(b),
        "--master",
        "local[1]",
    )
    assert "spark-submit set spark.master to local[2]" in scanned.out + scanned.err

    for name in ("vocabulary.parquet", "counts.parquet", "priors.json", "text.json"):
        for model in ("model", "refined"):
            assert (a / model / name).read_bytes() == (b / model / name).read_bytes()
    assert (
        pq.read_table(a / "mixtures")
        .sort_by("id")
        .equals(pq.read_table(b / "mixtures").sort_by("id"))
    )


@pytest.mark.slow
def test_a_job_exits_with_2_on_a_fault(tmp_path):
    result = process(
        "spark-submit",
        ROOT / "jobs/learn.py",
        tmp_path / "missing",
        "--topics",
        2,
        "--out",
        tmp_path / "model",
    )
    assert result.code == 2
    assert "missing does not exist" in result.out + result.err


@pytest.mark.slow
def test_a_table_of_an_earlier_session_is_found(model_folder, tmp_path):
    create = "CREATE TABLE tickets USING parquet AS SELECT 7 AS id, 'bank loan' AS text"
    succeed("spark-sql", "--conf", "spark.ui.enabled=false", "-e", create, cwd=tmp_path)
    succeed(
        "topicscan", "scan", "table:tickets", "--model", model_folder, "--out", "out", cwd=tmp_path
    )
    assert pd.read_parquet(tmp_path / "out")[["id", "token_count"]].values.tolist() == [[7, 2]]


def test_infer_needs_no_spark():
    script = (
        "import sys, topicscan;"
        "print(topicscan.load('tests/fixtures/lda-v1').infer(['bank']).shape, end=' ');"
        "print('pyspark' in sys.modules)"
    )
    assert succeed(sys.executable, "-c", script, cwd=ROOT).out == "(1, 4) False\n"


@pytest.mark.skipif(Path(sys.prefix, "java").exists(), reason="the environment has its own Java")
def test_missing_java_is_explained(tmp_path):
    result = process(
        "topicscan",
        "learn",
        "x",
        "--topics",
        2,
        "--out",
        tmp_path / "model",
        JAVA_HOME=str(tmp_path),
    )
    assert "Java 17" in result.error
