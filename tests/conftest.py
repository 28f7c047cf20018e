import os
import sys
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
import pytest
from hypothesis import settings

from tests.planted import planted_table
from topicscan.cli.app import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's own Spark, Python or cluster must not take the place of the tests'. Which jars and
# which address this machine needs is for the Makefile or the shell to say.
_KEPT = ("SPARK_DIST_CLASSPATH", "SPARK_LOCAL_IP")
for _variable in [*os.environ]:
    if _variable.startswith(("SPARK_", "PYSPARK_", "HADOOP_", "YARN_")) and _variable not in _KEPT:
        del os.environ[_variable]

# Tests are too short for the JVM's optimising compiler to earn back its time.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=192m"
if (_CLASSES := Path(sys.prefix, "spark.jsa")).exists():  # Java ignores it if it does not fit.
    QUICK_JVM += f' "-XX:SharedArchiveFile={_CLASSES}" -Xlog:disable'
for _variable in ("SPARK_SUBMIT_OPTS", "SPARK_DAEMON_JAVA_OPTS"):
    os.environ[_variable] = QUICK_JVM


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def error(self):
        """The one message of a refused command."""
        assert self.code == 2, self
        assert "Traceback" not in self.err
        [message] = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        return message


def exit_code(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from topicscan.spark.session import start_spark

    warehouse = tmp_path_factory.mktemp("warehouse")
    session = start_spark(
        {
            "spark.master": "local[2]",
            "spark.driver.memory": "2g",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": str(warehouse),
        }
    )
    yield session
    session.stop()


@pytest.fixture
def attempt(spark, capsys):
    """Run a command in this process, on the shared session."""

    def run(*arguments):
        code = exit_code(*arguments)
        assert spark.getActiveSession() is spark, "The user's next job would get our settings."
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def cli(attempt):
    """Run a command that must succeed."""

    def run(*arguments):
        result = attempt(*arguments)
        assert result.code == 0, result.err
        return result

    return run


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "planted.parquet"
    pq.write_table(planted_table(600), path, row_group_size=100)
    return path


@pytest.fixture(scope="session")
def model_folder(spark, corpus_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt") / "model"
    assert exit_code("learn", corpus_file, "--topics", 4, "--sweeps", 60, "--out", folder) == 0
    return folder


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("TOPICSCAN_DATA"):
        pytest.skip("TOPICSCAN_DATA does not name the folder of public corpora")
    return Path(os.environ["TOPICSCAN_DATA"]).absolute()


@pytest.fixture(scope="session")
def texts(spark, corpus_file):
    return spark.read.parquet(str(corpus_file))
