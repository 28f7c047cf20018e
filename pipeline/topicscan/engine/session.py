"""Get a session: the one that is running, one on a Connect server, or a Spark of our own."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from topicscan.engine.faults import first_sentence
from topicscan.engine.progress import log
from topicscan.engine.properties import is_connect, try_to_set
from topicscan.engine.settings import REMOTE, remote_url
from topicscan_udfs.errors import InputError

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
_FIRST_TRIES = 4  # The client would try for ten minutes to reach a server that is not there.
_HEARTBEAT_SECONDS = 5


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


def start_spark(
    properties: Mapping[str, str], needs_catalog: bool = False, sample_megabytes: float = 256
) -> SparkSession:
    running, url = SparkSession.getActiveSession(), remote_url(properties)
    if running and (is_connect(running) or REMOTE not in properties):
        return running
    if url:
        return _connect(url, properties)
    try:
        from topicscan.engine.classic_session import start_classic
    except ImportError:
        raise InputError(
            "This pyspark is only a client. Give --remote sc://HOST:PORT, or set SPARK_REMOTE."
        ) from None
    # Beside the sample, the largest result is a model's counts.
    defaults = {"spark.driver.maxResultSize": f"{4096 + 2 * round(sample_megabytes)}m"}
    if needs_catalog:
        defaults["spark.sql.catalogImplementation"] = "hive"
    return start_classic(properties, _SQL_DEFAULTS | defaults)
