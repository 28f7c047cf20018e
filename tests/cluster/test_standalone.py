import json
from contextlib import suppress

import psutil
import pyarrow.parquet as pq
import pytest

from tests.conftest import QUICK_JVM
from tests.planted import planted_table
from tests.processes.running import background, has_written_a_part, succeed, wait_for

MODEL_FILES = ("vocabulary.parquet", "counts.parquet", "priors.json", "text.json")
LEARNING = ["--topics", 6, "--sweeps", 20, "--sample-docs", 3000]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for shard in range(12):
        table = planted_table(500, shard)
        pq.write_table(
            table.set_column(0, "id", [range(500 * shard, 500 * shard + 500)]),
            folder / f"{shard}.parquet",
        )
    return folder


@pytest.fixture
def submit(standalone, dist, bare_python):
    def command(job, *arguments, **more):
        properties = {
            "spark.pyspark.python": bare_python,
            "spark.executor.extraJavaOptions": QUICK_JVM,
            "spark.ui.enabled": "false",
            "spark.sql.files.maxPartitionBytes": "100k",
        } | more
        flags = [f"--conf={key}={value}" for key, value in properties.items()]
        shipped = ["--py-files", dist / "topicscan.zip", dist / f"jobs/{job}.py"]
        return ["spark-submit", "--master", standalone[0], *flags, *shipped, *arguments]

    return command


def test_learn_gives_local_modes_model(cli, submit, node, corpus, tmp_path):
    cli("learn", corpus, *LEARNING, "--out", tmp_path / "local")
    succeed(*submit("learn", corpus, *LEARNING, "--out", tmp_path / "cluster"), **node)
    for name in MODEL_FILES:
        assert (tmp_path / "local" / name).read_bytes() == (
            tmp_path / "cluster" / name
        ).read_bytes()
    assert [*node["TMPDIR"].rglob("*.nbc")], "no kernel was cached"


def busy_executor(workers, driver):
    """One in the middle of this driver's task. A worker may still have an earlier driver's too."""
    started = psutil.Process(driver.pid).create_time()
    with suppress(psutil.NoSuchProcess):
        for worker in workers:
            for executor in psutil.Process(worker.pid).children():
                states = [python.status() for python in executor.children(recursive=True)]
                if executor.create_time() > started and psutil.STATUS_RUNNING in states:
                    return executor
    return None


def test_a_scan_that_loses_an_executor_gives_local_modes_results(
    cli, submit, standalone, node, corpus, model_folder, tmp_path
):
    def scanning(out):
        outputs = ["--out", out / "mixtures", "--refined-model", out / "refined"]
        return [corpus, "--model", model_folder, "--set", "scan.sweeps=2000", *outputs]

    local, cluster, log = tmp_path / "local", tmp_path / "cluster", tmp_path / "log"
    cli("scan", *scanning(local))
    with background(log, *submit("scan", *scanning(cluster)), **node) as driver:
        wait_for(lambda: has_written_a_part(cluster), driver, log)
        wait_for(lambda: busy_executor(standalone[1], driver), driver, log).kill()
        assert driver.wait(600) == 0, log.read_text()
    assert "Lost task" in log.read_text()

    tables = [pq.read_table(out / "mixtures").sort_by("id") for out in (local, cluster)]
    assert tables[0].equals(tables[1])
    records = [json.loads((out / "mixtures/_run.json").read_text()) for out in (local, cluster)]
    for key in ("rows_in", "rows_out", "rows_by_status", "tokens", "drift"):
        assert records[0][key] == records[1][key]
    for name in MODEL_FILES:
        assert (local / "refined" / name).read_bytes() == (cluster / "refined" / name).read_bytes()


@pytest.fixture(scope="module")
def large_corpus(tmp_path_factory):
    """It fills two tasks, each with several batches."""
    folder = tmp_path_factory.mktemp("large")
    for shard in range(12):
        table = planted_table(2_000, shard).drop_columns("id")
        pq.write_table(table, folder / f"{shard}.parquet", compression="none")
    return folder


@pytest.mark.parametrize("mishap", ["killed", "stalled"])
def test_a_direct_scan_publishes_one_attempt_of_each_task(
    cli, submit, standalone, node, large_corpus, model_folder, tmp_path, mishap
):
    """A killed executor's task is retried, and a stalled one's is run twice at once."""
    scanning = [large_corpus, "--model", model_folder, "--set", "scan.sweeps=2000", "--out"]
    local, cluster, log = tmp_path / "local/rows", tmp_path / "cluster/rows", tmp_path / "log"
    cli("scan", *scanning, local)
    speculating = {"spark.speculation": mishap == "stalled", "spark.speculation.quantile": 0.5}
    speculating["spark.speculation.efficiency.enabled"] = False
    more = speculating | {"spark.scheduler.minRegisteredResourcesRatio": 1, "spark.cores.max": 2}
    with background(log, *submit("scan", *scanning, cluster, **more), **node) as driver:
        # Both tasks have a file that is half written.
        attempts = wait_for(lambda: [*cluster.parent.glob(".*/attempts/*")][1:], driver, log)
        executor = wait_for(lambda: busy_executor(standalone[1], driver), driver, log)
        for process in [executor] if mishap == "killed" else executor.children(recursive=True):
            process.kill() if mishap == "killed" else process.suspend()
        try:
            wait_for(lambda: len([*attempts[0].parent.glob("*")]) > 2, driver, log)
        finally:
            for process in executor.children(recursive=True) if mishap == "stalled" else ():
                with suppress(psutil.NoSuchProcess):
                    process.resume()
        assert driver.wait(600) == 0, log.read_text()

    assert pq.read_table(local).sort_by("id").equals(pq.read_table(cluster).sort_by("id"))
    records = [json.loads((out / "_run.json").read_text()) for out in (local, cluster)]
    for key in ("read_by", "rows_in", "rows_out", "rows_by_status", "tokens", "drift"):
        assert records[0][key] == records[1][key]
    assert (records[1]["read_by"], len([*cluster.glob("*.parquet")])) == ("tasks", 2)
