"""Give the executors our code, and find out what is lacking before the long work starts."""

import re
import shutil
import sys
import threading
from pathlib import Path
from typing import Any
from weakref import WeakSet

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from topicscan.engine.cluster import is_local, present_cores
from topicscan.engine.faults import SPARK_ERRORS
from topicscan.engine.mismatches import java_mismatch, python_probe
from topicscan.engine.properties import is_connect
from topicscan.engine.scratch import scratch_folder
from topicscan.engine.shipping import own_zip, write_zip
from topicscan.engine.tasks import numbered_tasks
from topicscan.engine.versions import IS_SPARK_3
from topicscan_udfs.engine.jobs import Probe
from topicscan_udfs.errors import InputError

_NO_PYTHON = re.compile(r"Python in worker has different version.*?versions\.|Cannot run program.*")
_LONG_SOCKET = re.compile(r"Unix domain path too long|AF_UNIX path too long")

_preparing = threading.Lock()  # A CrossValidator fits in several threads.
_prepared: WeakSet[Any] = WeakSet()  # contexts, and Connect sessions


def _are_like_the_driver(spark: SparkSession) -> bool:
    return is_local(spark) and shutil.which(spark.sparkContext.pythonExec) == sys.executable


def check_executors(spark: SparkSession, probe: Probe) -> None:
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

    asked = F.udf(ask, "string", useArrow=False)  # Arrow may be what is lacking.
    try:
        faults = numbered_tasks(spark, present_cores(spark)).select(asked("id")).collect()
    except SPARK_ERRORS as error:
        if _LONG_SOCKET.search(str(error)):
            raise InputError(
                "An executor's temporary folder has too long a path for a Unix socket. Set "
                "spark.python.unix.domain.socket.dir to a short one, such as /tmp."
            ) from None
        if not (found := _NO_PYTHON.search(str(error))):
            raise
        cure = "Use the server's version" if is_connect(spark) else "Set spark.pyspark.python"
        raise InputError(
            f"An executor lacks the driver's kind of Python. {cure}. {found[0]}"
        ) from None
    if fault := next((fault for (fault,) in faults if fault), None):
        raise InputError(fault)


def _code_zip() -> Path:
    if archive := own_zip():
        return Path(archive).absolute()
    if not (file := scratch_folder() / "topicscan-code.zip").exists():
        write_zip(file)
    return file


def _send_code(spark: SparkSession) -> None:
    if is_connect(spark):
        spark.addArtifact(_code_zip().as_uri(), pyfile=True)
    elif not (_are_like_the_driver(spark) or own_zip()):  # A zip has come by --py-files.
        spark.sparkContext.addPyFile(str(_code_zip()))


def _check_versions(spark: SparkSession) -> None:
    if not is_connect(spark):
        jvm: Any = spark._jvm
        java = jvm.java.lang.System.getProperty("java.specification.version")
        if fault := java_mismatch(spark.version, java):
            raise InputError(fault)
    # pip has checked the driver's own libraries, and importing them all would slow each start.
    if IS_SPARK_3 or not _are_like_the_driver(spark):
        check_executors(spark, python_probe(spark.version))


def prepare_executors(spark: SparkSession) -> None:
    if is_connect(spark) and (IS_SPARK_3 or (spark not in _prepared and spark.version < "4")):
        raise InputError(
            "Over Spark Connect, topicscan needs Spark 4 on the client and the server."
        )
    owner = spark if is_connect(spark) else spark.sparkContext
    with _preparing:
        if owner not in _prepared:
            _send_code(spark)
            _check_versions(spark)
            _prepared.add(owner)
