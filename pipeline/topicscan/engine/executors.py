"""Give the executors our code, and find out what is lacking before the long work starts."""

import atexit
import re
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.sql import SparkSession

from topicscan.engine.cluster import is_local
from topicscan.engine.mismatches import java_mismatch, python_probe
from topicscan.engine.shipping import is_zipped, write_zip
from topicscan.engine.versions import IS_SPARK_3
from topicscan_udfs.engine.jobs import Probe
from topicscan_udfs.errors import InputError

_NO_PYTHON = re.compile(r"Python in worker has different version.*?versions\.|Cannot run program.*")


_preparing = threading.Lock()  # A CrossValidator fits in several threads.
_prepared: WeakSet[SparkContext] = WeakSet()


def _are_like_the_driver(spark: SparkSession) -> bool:
    return is_local(spark) and shutil.which(spark.sparkContext.pythonExec) == sys.executable


def check_executors(spark: SparkSession, probe: Probe) -> None:
    context = spark.sparkContext
    if _are_like_the_driver(spark):
        if fault := probe():
            raise InputError(fault)
        return

    def ask(_: int) -> str | None:
        import socket

        fault = probe()
        return (
            fault and f"On the executor at {socket.gethostname()}, with {sys.executable}: {fault}"
        )

    tasks = context.defaultParallelism
    try:
        faults = context.parallelize(range(tasks), tasks).map(ask).collect()
    except Py4JJavaError as error:
        if not (found := _NO_PYTHON.search(str(error))):
            raise
        raise InputError(
            f"An executor lacks the driver's kind of Python. Set spark.pyspark.python. {found[0]}"
        ) from None
    if fault := next(filter(None, faults), None):
        raise InputError(fault)


def _send_code(spark: SparkSession) -> None:
    """Code that is zipped has come by --py-files."""
    if not (_are_like_the_driver(spark) or is_zipped()):
        folder = tempfile.mkdtemp(prefix="topicscan-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        write_zip(Path(folder, "topicscan-code.zip"))
        spark.sparkContext.addPyFile(str(Path(folder, "topicscan-code.zip")))


def _check_versions(spark: SparkSession) -> None:
    jvm: Any = spark._jvm
    java = jvm.java.lang.System.getProperty("java.specification.version")
    if fault := java_mismatch(spark.version, java):
        raise InputError(fault)
    # pip has checked the driver's own libraries, and importing them all would slow each start.
    if IS_SPARK_3 or not _are_like_the_driver(spark):
        check_executors(spark, python_probe(spark.version))


def prepare_executors(spark: SparkSession) -> None:
    if not hasattr(spark, "_jsparkSession"):
        raise InputError("topicscan.ml needs a classic SparkSession, and this is Spark Connect.")
    with _preparing:
        if spark.sparkContext not in _prepared:
            _send_code(spark)
            _check_versions(spark)
            _prepared.add(spark.sparkContext)
