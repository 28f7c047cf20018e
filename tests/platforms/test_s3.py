"""S3A against a real S3 server."""

import io
import json
import os
import signal

import pandas as pd
import pytest

import topicscan
from tests.planted import planted_table
from tests.platforms.s3_server import BUCKET
from tests.processes.running import background, succeed
from topicscan.ml import OneScanLDAModel
from topicscan.output.drafts import claim
from topicscan.output.records import parquet_bytes
from topicscan.spark.storage import storage_of

S3, TABLE = f"s3a://{BUCKET}", planted_table(200)


@pytest.fixture(autouse=True)
def s3a(spark, store):
    for key, value in store.properties.items():
        spark.conf.set(key.removeprefix("spark.hadoop."), value)
    yield
    store.after_change = lambda: None


def ids_in(objects, folder):
    parts = (
        key for key in objects if key.startswith(folder) and "/part-" in key and "/_" not in key
    )
    return sorted(
        int(each) for key in parts for each in pd.read_parquet(io.BytesIO(objects[key])).id
    )


def test_s3a_works_wherever_a_path_does(cli, store, corpus_file, tmp_path):
    root = f"{S3}/all [1]"
    store.write("all [1]/in/a b.csv", pd.read_parquet(corpus_file).to_csv(index=False).encode())
    store.write("all [1]/stop.txt", b"comet\n")
    (tmp_path / "stop.txt").write_text("comet\n")
    learning = ["--topics", 4, "--sweeps", 20, "--stop-words"]
    cli("learn", corpus_file, *learning, tmp_path / "stop.txt", "--out", tmp_path / "model")
    local = topicscan.load(tmp_path / "model")

    outputs = ["--out", f"{root}/run", "--export", f"{root}/rows.xlsx"]
    cli("run", f"{root}/in", *learning, f"{root}/stop.txt", *outputs)
    assert topicscan.load(f"{root}/run/model").model_id == local.model_id
    cli("edit", "--model", f"{root}/run/model", "--name", "0=Mine", "--out", f"{root}/edited")
    cli("report", "--model", f"{root}/edited", "--out", f"{root}/topics.csv")
    OneScanLDAModel.load(f"{root}/edited").save(f"{root}/ml")
    stored = store.objects("all [1]")
    assert ids_in(stored, "run/mixtures") == [*range(600)]
    assert len(pd.read_excel(io.BytesIO(stored["rows.xlsx"]))) == 600
    assert b"Mine" in stored["topics.csv"]
    assert not [key for key in stored if "topicscan-" in key]

    # With no Spark session, Python reaches the store by AWS's own variables.
    program = f"""
import sys, topicscan
for _ in range(2):
    topicscan.load("{root}/ml").save("{root}/copy", overwrite=True)
assert topicscan.load("{root}/copy").topic_names[0] == "Mine"
assert "pyspark" not in sys.modules
"""
    succeed("python", "-c", program, **store.variables)
    reporting = ["topicscan", "report", "--model", f"{root}/copy", "--out", tmp_path / "table.csv"]
    succeed(*reporting, SPARK_DIST_CLASSPATH="", **store.variables)
    assert "Mine" in (tmp_path / "table.csv").read_text()


def test_tasks_read_and_write_the_bucket_themselves(cli, store, model_folder):
    for number in range(2):
        store.write(f"direct/in/a {number}.parquet", parquet_bytes(TABLE[100 * number :][:100]))
    cli("scan", f"{S3}/direct/in", "--model", model_folder, "--out", f"{S3}/direct/out")
    stored = store.objects("direct")
    assert json.loads(stored["out/_run.json"])["read_by"] == "tasks"
    assert ids_in(stored, "out/") == [*range(200)]
    assert {key.partition("/")[0] for key in stored} == {"in", "out"}


def restore(store, prefix, objects):
    store.files.delete_dir_contents(f"{BUCKET}/{prefix}", missing_dir_ok=True)
    for key, data in objects.items():
        store.write(f"{prefix}/{key}", data)


@pytest.mark.parametrize(
    ("name", "files", "flag"),
    [
        ("days", ["day=1/a", "day=1/b", "day=2/a"], "--incremental"),
        ("flat", ["a", "b", "c"], "--incremental"),
        ("whole", ["a", "b", "c"], "--overwrite"),
    ],
)
def test_a_kill_after_any_change_to_the_bucket_loses_no_row(
    cli, spark, store, model_folder, name, files, flag
):
    """What a kill leaves is the bucket as it was after some request, so all those are tried."""

    def add(file, first, last):
        store.write(f"{name}-in/{file}.parquet", parquet_bytes(TABLE[first:last]))

    scan = ["scan", f"{S3}/{name}-in", "--model", model_folder, "--out", f"{S3}/{name}/out", flag]
    add(files[0], 0, 25)
    add(files[1], 25, 50)
    cli(*scan)
    add(files[1], 25, 100)
    add(files[2], 100, 125)
    if flag == "--incremental":  # Its rows are then in the output alone.
        store.files.delete_file(f"{BUCKET}/{name}-in/{files[0]}.parquet")
    moments = []
    store.after_change = lambda: moments.append(store.objects(name))
    cli(*scan)
    store.after_change = lambda: None
    old, new = [*range(50)], [*range(125)]

    moments = [now for now, before in zip(moments[1:], moments, strict=False) if now != before]
    marked = [moment for moment in moments if "out/_run.json" in moment]
    assert all(ids_in(moment, "out/") in (old, new) for moment in marked)
    unmarked = [moment for moment in moments if "out/_run.json" not in moment]
    assert len(unmarked) > 6
    decided = [moment for moment in moments if any(key.endswith("plan.json") for key in moment)]
    assert all(moment in decided for moment in unmarked)

    for moment in decided:  # Each run starts with this, so the command itself is run for a few.
        restore(store, name, moment)
        with claim(storage_of(spark).locate(f"{S3}/{name}/out")):
            found = store.objects(name)
        assert "out/_run.json" in found
        assert ids_in(found, "out/") == new
    for moment in (moments[moments.index(decided[0]) // 2], unmarked[len(unmarked) // 2]):
        restore(store, name, moment)
        cli(*scan)
        assert ids_in(found := store.objects(name), "out/") == new
        assert all(key.startswith("out/") for key in found)


def test_a_driver_that_is_killed_while_it_publishes_is_repaired_by_the_same_command(
    cli, store, corpus_file, tmp_path
):
    run = ["run", corpus_file, "--topics", 4, "--sweeps", 20, "--out", f"{S3}/killed"]
    properties = [f"--set={key}={value}" for key, value in store.properties.items()]
    with background(log := tmp_path / "log", "topicscan", *run, *properties) as driver:

        def kill_when_rows_arrive():
            if any(key.startswith("part-") for key in store.keys("killed/mixtures")):
                store.after_change = lambda: None
                os.killpg(driver.pid, signal.SIGKILL)

        store.after_change = kill_when_rows_arrive
        assert driver.wait(600) == -signal.SIGKILL, log.read_text()
    assert "_run.json" not in store.keys("killed/mixtures")

    cli(*run)
    stored = store.objects("killed")
    assert ids_in(stored, "mixtures") == [*range(600)]
    assert json.loads(stored["mixtures/_run.json"])["rows_out"] == 600
    assert {key.partition("/")[0] for key in stored} == {"mixtures", "model", "report.html"}
