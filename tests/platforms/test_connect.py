"""Clients with pyspark-client alone and no Java, against a server that refuses what it can."""

import gzip
import json
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.planted import planted_table
from tests.platforms.connect_server import connect_server, strict_proxy
from tests.platforms.s3_server import BUCKET, free_ports
from tests.platforms.test_s3 import ids_in
from tests.platforms.tour import commands, tour
from tests.processes.running import ROOT, process
from topicscan.cli.app import app
from topicscan.output.records import parquet_bytes

CLIENT = {"PYTHONPATH": Path(sys.prefix, "client"), "JAVA_HOME": "/dev/null"}


@pytest.fixture(scope="module")
def strict(tmp_path_factory, store):
    folder = tmp_path_factory.mktemp("connect")
    with (
        connect_server(folder, store.properties, **store.variables) as url,
        strict_proxy(url) as proxy,
    ):
        yield proxy


def client(*command, hidden=None, **variables):
    """Where the system allows it, the client sees an empty disk in place of the `hidden` folder."""
    hiding = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && "$@"',
    ]
    if hidden and not process(*hiding, hidden, "true").code:
        command = *hiding, hidden, *command
    return process(*command, **CLIENT | variables)


def test_every_command_and_estimator_gives_a_classic_sessions_bits(spark, strict, tmp_path):
    corpora, table = tmp_path / "corpora", planted_table(300)
    for name in ("parquet", "csv"):
        (corpora / name).mkdir(parents=True)
    rows = table.to_pandas().assign(at=pd.Timestamp("2024-05-01 00:00:00.000000001"))
    for shard in range(3):
        rows[100 * shard :][:100].to_parquet(corpora / f"parquet/{shard}.parquet", index=False)
    rows["text"] = rows.text.str.replace(" the ", "\nthe ")
    rows[:100].to_csv(corpora / "csv/a b.csv", index=False)
    (corpora / "csv/c.csv.gz").write_bytes(gzip.compress(rows[100:].to_csv(sep=";").encode()))
    (corpora / "queries.tsv").write_text("1\tcomet\n2\tbank loan\n")
    offered = {
        each.callback.__name__
        for group in app.registered_groups
        for each in group.typer_instance.registered_commands
    }
    assert offered - {name for name, *_ in commands("", "")} == {"demo", "download_stanza"}

    classic, remote = tmp_path / "classic", tmp_path / "remote"
    script = ROOT / "tests/platforms/tour.py"
    result = client("python", script, corpora, remote, hidden=tmp_path, SPARK_REMOTE=strict[0])
    assert result.code == 0, result.err
    assert result.out == tour(corpora, classic)
    assert {"persist", "spark.sql.legacy.parquet.nanosAsLong"} <= {*strict[1].refusals}

    first, second = (
        [json.loads(file.read_text())["checksums"] for file in sorted(out.rglob("manifest.json"))]
        for out in (classic, remote)
    )
    assert len(first) == 11
    assert first == second
    for name in (
        "run/mixtures",
        "lda-rows",
        "growing",
        "relevance/_documents",
        "classes",
        "stems",
        "graphs",
    ):
        first, second = (pq.read_table(out / name).sort_by("id") for out in (classic, remote))
        assert first.equals(second)
    for name in ("expanded/run.trec", "rows.csv", "topics.csv", "by.csv"):
        assert (classic / name).read_bytes() == (remote / name).read_bytes()
    assert not [*remote.rglob(".*.topicscan-*")]


LARGE_VALUE = """
import os, sys
from pyspark.sql import SparkSession
from topicscan.spark.tasks import prepare_executors
from topicscan.spark.tasks import run_tasks

def loaded(data):
    with open(LOG, "a") as file:
        print(os.getpid(), file=file)
    return lambda item, threads: (os.getpid(), len(data))

class Work:
    def __reduce__(self):
        return loaded, (os.urandom(150_000_000),)

LOG = sys.argv[1]
prepare_executors(spark := SparkSession.builder.getOrCreate())
pids, sizes = zip(*run_tasks(spark, "Testing", Work(), range(24)))
assert sizes == (150_000_000,) * 24
print(*{*pids})
"""


def test_a_value_too_large_for_a_message_is_sent_once_and_loaded_once_by_each_worker(
    strict, tmp_path
):
    before = strict[1].bytes_sent
    result = client("python", "-c", LARGE_VALUE, tmp_path / "log", SPARK_REMOTE=strict[0])
    assert result.code == 0, result.err
    assert 150e6 < strict[1].bytes_sent - before < 155e6
    loads = (tmp_path / "log").read_text().split()
    assert sorted(loads) == sorted(result.out.split())
    assert len(loads) <= 4


def test_the_server_reaches_s3_for_a_client_with_no_credentials(strict, store, model_folder):
    root = f"s3a://{BUCKET}/connect"
    for file in model_folder.iterdir():
        store.write(f"connect/model/{file.name}", file.read_bytes())
    store.write("connect/in/day=1/a.parquet", parquet_bytes(planted_table(40)))
    scan = ["scan", f"{root}/in", "--model", f"{root}/model", "--out", f"{root}/out"]
    result = client("topicscan", *scan, "--incremental", "--remote", strict[0])
    assert result.code == 0, result.err
    assert ids_in(store.objects("connect"), "out/day=1/") == [*range(40)]
    assert "out/_run.json" in store.keys("connect")


def test_faults_of_the_connection_are_named(strict, tmp_path):
    def error(*flags):
        learn = ["topicscan", "learn", "in.csv", "--topics", 2, "--out", "model"]
        return client(*learn, *flags).error

    absent = f"sc://127.0.0.1:{free_ports(1)[0]}/"
    said = error("--remote", f"{absent};user_id=secret")
    assert f"Cannot reach the Spark Connect server {absent}" in said
    assert "secret" not in said
    assert "only a client" in error()
    assert "not both" in error("--remote", strict[0], "--master", "local")


SLOW_LEARNER = """
import sys, time
from pyspark.sql import SparkSession
from topicscan.cli.app import main
from topicscan.topics import corpus as sampling
from topicscan.ml import OneScanLDA

corpus, out = sys.argv[1:]
announced = sampling.announced
sampling.announced = lambda sample: time.sleep(25) or announced(sample)

spark = SparkSession.builder.getOrCreate()
frame = spark.read.parquet(corpus)
model = OneScanLDA(k=4, featuresCol="text").fit(frame)
print(model.transform(frame).where("topicDistribution IS NOT NULL").count())
main(["learn", corpus, "--topics", "4", "--out", out])
"""


def test_a_session_outlives_its_idle_time_while_the_driver_learns(tmp_path):
    pq.write_table(planted_table(100), corpus := tmp_path / "in.parquet")
    manager = "spark.connect.session.manager"
    expiry = {f"{manager}.defaultSessionTimeout": "20s", f"{manager}.maintenanceInterval": "1s"}
    with connect_server(tmp_path, expiry) as url:
        result = client("python", "-c", SLOW_LEARNER, corpus, tmp_path / "model", SPARK_REMOTE=url)
    assert result.code == 0, result.err
    assert result.out.startswith("100\n")
    assert (tmp_path / "model/manifest.json").exists()
