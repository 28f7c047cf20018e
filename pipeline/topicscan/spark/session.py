"""Get a session: the one that is running, one on a Connect server, or a Spark of our own."""

import atexit
import os
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark
from pyspark import SparkConf
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from topicscan.sections import REMOTE, remote_url
from topicscan.spark.cluster import IS_SPARK_3, first_sentence, is_connect, try_to_set
from topicscan.spark.driver import scratch_folder
from topicscan.spark.progress import log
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

# A Connect server may take these too. No result depends on its doing so.
_SQL_DEFAULTS = {
    "spark.sql.execution.arrow.maxBytesPerBatch": str(8 << 20),
    # Before Spark 4, a value that --where cannot cast became null without a word.
    "spark.sql.ansi.enabled": "true",
    # Before Spark 4, a placeholder such as 0001-01-01 stopped Parquet's reader and its writer.
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    # Spark's 4 MB would put only 32 small files in a task.
    "spark.sql.files.openCostInBytes": str(256 << 10),
    # With one writer, Spark sorts a task's rows to part them from its side tables.
    "spark.sql.maxConcurrentOutputFileWriters": "8",
}
_CONFIGURING_VARIABLES = (
    *("SPARK_REMOTE", "PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS"),
    *("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR"),
)
_FIRST_TRIES = 4  # The client would try for ten minutes to reach a server that is not there.
_HEARTBEAT_SECONDS = 5


def _keep_if_crashed(jvm_log: Path) -> None:
    if hasattr(sys, "last_value"):  # Python is exiting on an exception that nobody caught.
        scratch = jvm_log.parent
        kept = jvm_log.rename(scratch.with_name(f"spark-{scratch.name}.log"))
        print(f"Spark's log is in {kept}", file=sys.stderr)


def _launch_jvm(properties: Mapping[str, str]) -> object:
    """Start the JVM and return its gateway. Its output goes to a file, and not to the terminal."""
    from pyspark.java_gateway import launch_gateway  # pyspark-client lacks it.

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
            return launch_gateway(conf, {"stdout": file, "stderr": file})
        except PySparkRuntimeError:
            said = [line for line in jvm_log.read_text().splitlines() if line[:1].strip()]
            raise InputError(
                "Spark did not start. It needs Java 17 or later, on the PATH or in JAVA_HOME, and "
                f"a valid --master. It said: {' '.join(said[-3:])}"
            ) from None


def _start_classic(properties: Mapping[str, str], more_defaults: Mapping[str, str]) -> SparkSession:
    """Start Spark, or join the one that spark-submit started, overriding nothing it was given."""
    try:
        from pyspark import SparkContext
    except ImportError:
        raise InputError(
            "This pyspark is only a client. Give --remote sc://HOST:PORT, or set SPARK_REMOTE."
        ) from None
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    has_jvm = is_submitted or SparkContext._gateway
    SparkContext._ensure_initialized(gateway=None if has_jvm else _launch_jvm(properties))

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
            defaults["spark.python.daemon.module"] = "topicscan.spark.daemon"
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


@contextmanager
def kept_alive(spark: SparkSession) -> Iterator[None]:
    """Keep a Connect server from closing the session as idle while the driver works alone."""
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_SECONDS):
            with suppress(PySparkException):  # If the session is gone, its next use says so.
                spark.range(0).collect()  # It runs no task.

    if is_connect(spark):
        # It is never joined: the client tries for minutes to reach a server that has gone.
        threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _connect(url: str, properties: Mapping[str, str]) -> SparkSession:
    server = url.partition(";")[0]  # A token may follow.
    if "spark.master" in properties:
        raise InputError(
            "Give --master or a Connect server, by --remote or SPARK_REMOTE, not both."
        )
    if not re.match("sc://.", url):
        raise InputError(f"A Connect server's URL is like sc://host:15002, not {server!r}.")
    try:
        from pyspark.sql.connect.client.retries import DefaultPolicy
    except ImportError as error:
        raise InputError(
            "Spark Connect needs Spark 4's client: `pip install 'topicscan[connect]'`. "
            + first_sentence(error)
        ) from None
    try:
        spark = SparkSession.builder.remote(url).getOrCreate()
        usual = spark.client.get_retry_policies()
        spark.client.set_retry_policies([DefaultPolicy(max_retries=_FIRST_TRIES)])
        spark.version  # noqa: B018
    except (PySparkException, ValueError) as error:
        reason = re.search(r'details = "(.*)"', f"{error}\n{error.__cause__}")
        said = (reason[1] if reason else first_sentence(error)).replace(url, server)
        raise InputError(f"Cannot reach the Spark Connect server {server}: {said}") from None
    spark.client.set_retry_policies(usual)
    given = {key: value for key, value in properties.items() if key != REMOTE}
    for key in given.keys() & try_to_set(spark, _SQL_DEFAULTS | given):
        log.warning("The Connect server does not let a client set %s, so it is not used.", key)
    return spark


def is_spark_asked_for(properties: Mapping[str, str]) -> bool:
    """Tell whether a session runs, or any setting speaks of one, which may give paths a meaning."""
    is_configured = properties or any(map(os.environ.get, _CONFIGURING_VARIABLES))
    return bool(is_configured or SparkSession.getActiveSession())


def start_spark(
    properties: Mapping[str, str], needs_catalog: bool = False, sample_megabytes: float = 256
) -> SparkSession:
    """Return the running session, or else connect to a server, or else start Spark."""
    running, url = SparkSession.getActiveSession(), remote_url(properties)
    if running and (is_connect(running) or REMOTE not in properties):
        return running
    if url:
        return _connect(url, properties)
    # Beside the sample, the largest result is a model's counts.
    defaults = {"spark.driver.maxResultSize": f"{4096 + 2 * round(sample_megabytes)}m"}
    if needs_catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"
    return _start_classic(properties, _SQL_DEFAULTS | defaults)
