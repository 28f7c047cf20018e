"""Start Spark, or join the one that spark-submit started, and never override what it was given."""

import atexit
import os
import sys
from collections.abc import Mapping
from pathlib import Path

import pyspark
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from topicscan.engine.progress import log
from topicscan.engine.scratch import scratch_folder
from topicscan.engine.versions import IS_SPARK_3
from topicscan_udfs.errors import InputError

_DEFAULTS = {
    "spark.ui.showConsoleProgress": "false",
    # Noting where in our code each column was made takes several calls to the JVM.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # Loopback TCP can stall once the buffers fill both ways. Spark 4.1 has this.
    "spark.python.unix.domain.socket.enabled": "true",
}
_LOCAL_DEFAULTS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "8",
    # A Spark job to look at more than 32 files takes longer than looking at them.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
}


def _keep_if_crashed(jvm_log: Path) -> None:
    if hasattr(sys, "last_value"):  # Python is exiting on an exception that nobody caught.
        scratch = jvm_log.parent
        kept = jvm_log.rename(scratch.with_name(f"spark-{scratch.name}.log"))
        print(f"Spark's log is in {kept}", file=sys.stderr)


def _launch_jvm(properties: Mapping[str, str]) -> None:
    """Start the JVM with all its output in a file, which keeps its noise off the terminal."""
    # spark-defaults.conf and the properties both beat these variables.
    os.environ.setdefault("SPARK_DRIVER_MEMORY", "4g")
    own_java = Path(sys.prefix, "java", "lib", "jvm")  # `make setup` installs it if need be
    if own_java.is_dir():
        os.environ["JAVA_HOME"] = str(own_java)
    jvm_log = scratch_folder() / "spark.log"
    with jvm_log.open("wb") as file:
        atexit.register(_keep_if_crashed, jvm_log)  # This runs before the folder is removed.
        conf = SparkConf(loadDefaults=False).setAll(list(properties.items()))
        try:
            gateway = launch_gateway(conf, {"stdout": file, "stderr": file})
        except PySparkRuntimeError:
            said = [line for line in jvm_log.read_text().splitlines() if line[:1].strip()]
            raise InputError(
                "Spark did not start. It needs Java 17 or later, on the PATH or in JAVA_HOME, and "
                f"a valid --master. It said: {' '.join(said[-3:])}"
            ) from None
    SparkContext._ensure_initialized(gateway=gateway)


def start_classic(properties: Mapping[str, str], more_defaults: Mapping[str, str]) -> SparkSession:
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if is_submitted or SparkContext._gateway:
        SparkContext._ensure_initialized()
    else:
        _launch_jvm(properties)

    conf = SparkConf()
    for key, value in properties.items():
        if conf.get(key, value) != value:
            log.warning("spark-submit set %s to %s, so %s is not used.", key, conf.get(key), value)
    # Spark's own scratch, of shuffled and cached rows, would be for all to read.
    defaults = {**_DEFAULTS, "spark.local.dir": str(scratch_folder()), **more_defaults}
    master = conf.get("spark.master", "local")
    if master.startswith("local"):
        defaults |= _LOCAL_DEFAULTS
        python = os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if python == sys.executable and not is_submitted and Path(pyspark.__file__).is_file():
            defaults["spark.python.daemon.module"] = "topicscan.engine.daemon"
    if master == "yarn":  # A container's own temporary folder has too long a path for a socket.
        defaults["spark.python.unix.domain.socket.dir"] = "/tmp"
    if IS_SPARK_3:  # It bounds a batch by its rows alone.
        defaults["spark.sql.execution.arrow.maxRecordsPerBatch"] = "1000"
    if is_submitted:
        defaults["spark.log.level"] = "WARN"
    if conf.get("spark.app.name", "pyspark-shell") == "pyspark-shell":
        conf.setAppName("topicscan")
    for key, value in {**defaults, **properties}.items():
        conf.setIfMissing(key, value)
    return SparkSession.builder.config(conf=conf).getOrCreate()
