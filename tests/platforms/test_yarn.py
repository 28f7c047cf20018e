"""HDFS and YARN, by the commands that docs/cluster.md gives."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
import pyspark
import pytest

import topicscan
from tests.cluster.conftest import dist  # noqa: F401
from tests.conftest import QUICK_JVM
from tests.docs.pages import blocks_of
from tests.nightly.airflow_runs import airflow_in
from tests.processes.running import ROOT, background, succeed, wait_for
from topicscan.spark.storage import storage_of

PACKED = Path(sys.prefix, "packed/env.tar.gz")
LEARNING = ["--topics", 4, "--sweeps", 20]


class Cluster(NamedTuple):
    hdfs: str
    web: str
    home: Path  # with dist/ and the packed environment
    variables: dict

    def run(self, *command, **more):
        return succeed(*command, cwd=self.home, **self.variables | more)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, dist, spark, corpus_file):  # noqa: F811
    folder = tmp_path_factory.mktemp("hadoop")
    script, log = ROOT / "tests/platforms/mini_cluster.py", folder / "log"
    with background(log, "python", script, folder) as server:
        wait_for((folder / "ready").exists, server, log)
        (folder / "dist").symlink_to(dist)
        (folder / "env.tar.gz").symlink_to(PACKED)
        small = {  # what a cluster's own spark-defaults.conf would have
            "spark.yarn.jars": f"local:{pyspark.__path__[0]}/jars/*",
            "spark.executor.instances": 1,
            "spark.sql.shuffle.partitions": 2,
            "spark.ui.enabled": "false",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.yarn.maxAppAttempts": 1,
            **{
                f"spark.{role}.extraJavaOptions": QUICK_JVM
                for role in ("driver", "executor", "yarn.am")
            },
            **{
                f"spark.{role}.SPARK_LOCAL_IP": "127.0.0.1"
                for role in ("yarn.appMasterEnv", "executorEnv")
            },
        }
        lines = (f"{key} {value}\n" for key, value in small.items())
        (folder / "conf/spark-defaults.conf").write_text("".join(lines))
        hdfs, web = (folder / "ready").read_text().split()
        storage_of(spark).locate(f"{hdfs}/tickets/a.parquet").write(corpus_file.read_bytes())
        conf = dict.fromkeys(["HADOOP_CONF_DIR", "SPARK_CONF_DIR"], folder / "conf")
        yield Cluster(hdfs, web, folder, conf)


def documented(mode):
    """The page's command up to its script's arguments, with the memory that a small machine has."""
    commands = (each for block in blocks_of("docs/cluster.md") for each in block.commands())
    [command] = (each for each in commands if f"--master yarn --deploy-mode {mode}" in each)
    command = re.sub(r"memoryOverhead=\w+", "memoryOverhead=1g", command)
    return shlex.split(command.partition(" hdfs:///tickets")[0].replace("-cores 8", "-cores 1"))


@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_run_gives_local_modes_results(cli, spark, cluster, corpus_file, tmp_path, mode):
    cli("run", corpus_file, *LEARNING, "--out", tmp_path)
    cluster.run(*documented(mode), "hdfs:///tickets", *LEARNING, "--out", f"/{mode}")
    out = f"{cluster.hdfs}/{mode}"
    assert topicscan.load(f"{out}/model").model_id == topicscan.load(tmp_path / "model").model_id
    rows = spark.read.parquet(f"{out}/mixtures").sort("id").toArrow()
    assert rows.to_pylist() == pq.read_table(tmp_path / "mixtures").sort_by("id").to_pylist()
    names = {entry.name for entry in storage_of(spark).locate(out).children()}
    assert names == {"mixtures", "model", "report.html"}


COUNTING = """
from topicscan.spark.cluster import cluster_cores, present_cores
from topicscan.spark.session import start_spark
spark = start_spark({})
print("cores:", present_cores(spark), cluster_cores(spark))
"""


def test_work_is_split_for_the_executors_that_dynamic_allocation_will_bring(cluster, tmp_path):
    (tmp_path / "count.py").write_text(COUNTING)
    dynamic = {"enabled": "true", "shuffleTracking.enabled": "true", "maxExecutors": 5}
    flags = [f"--conf=spark.dynamicAllocation.{key}={value}" for key, value in dynamic.items()]
    flags += ["--conf=spark.executor.instances=0", "--executor-cores=2"]
    said = cluster.run("spark-submit", "--master=yarn", *flags, tmp_path / "count.py")
    assert "cores: 2 10" in said.out


def test_the_dag_runs_in_cluster_mode_with_its_root_on_hdfs(cluster, spark, model_folder, tmp_path):
    root = storage_of(spark).locate(f"{cluster.hdfs}/nightly")
    for file in model_folder.iterdir():
        (root / "generation-1/model" / file.name).write(file.read_bytes())
    [page] = (each for each in blocks_of("docs/growing.md") if "root_in_airflow" in each.text)
    params = json.loads(page.text) | {
        "root": "hdfs:///nightly",
        "root_in_airflow": f"{cluster.web}/nightly",
    }
    params["spark_conf"]["spark.archives"] = f"{PACKED}#env"
    night = airflow_in(tmp_path, "yarn", "cluster")
    result = night(1, params, TOPICSCAN_HOME=cluster.home / "dist", **cluster.variables)
    assert result.code == 0, result.out + result.err
    assert json.loads((root / "current.json").read())["generation"] == 1
    assert spark.read.parquet(str(root / "generation-1/mixtures")).count() == 600
