"""What a session has and tells: its version, properties, cores, progress and failures."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, cast

import pyarrow as pa
import pyspark
from pyspark import StorageLevel, TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from topicscan.spark.progress import ShowProgress, progress
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import Resources, file_named

IS_SPARK_3 = pyspark.__version__.startswith("3.")

_UNBOUNDED_CORES = 64  # to plan for, where dynamic allocation has no limit
_MOST_COUNTED_CORES = 1 << 14
_POLL_SECONDS = 0.5

Properties = Mapping[str, str | int | bool]


def to_arrow(frame: DataFrame) -> pa.Table:
    if not IS_SPARK_3:
        return frame.toArrow()
    batches = cast(Any, frame)._collect_as_arrow()
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    active = SparkSession.getActiveSession()
    try:
        if len(table) and not IS_SPARK_3:  # Connect finds no columns in an empty table.
            return spark.createDataFrame(table)
        rows = zip(*table.to_pydict().values(), strict=True)
        return spark.createDataFrame([*rows], from_arrow_schema(table.schema))
    finally:
        # createDataFrame makes its session the active one, and a reader's has settings of its own.
        if active and active is not spark:
            active.createDataFrame([], "unused int")


def params_context(spark: SparkSession) -> Any:
    """Return what pyspark.ml takes to save and load params."""
    return spark.sparkContext if IS_SPARK_3 else spark


# A session's properties. A Connect server may refuse to change them, or even to tell them.


def is_connect(spark: SparkSession) -> bool:
    return "_jsparkSession" not in vars(spark)


def property_of(spark: SparkSession, key: str, default: str = "") -> str:
    with suppress(PySparkException):
        return spark.conf.get(key, None) or default
    return default


def default_format(spark: SparkSession) -> str | None:
    """Return the default format of tables. Unlike `property_of`, this sees Spark's own default."""
    with suppress(PySparkException):
        return spark.conf.get("spark.sql.sources.default")
    return None


def try_to_set(spark: SparkSession, properties: Properties) -> list[str]:
    """Set properties, and return the keys that were refused."""
    refused = []
    for key, value in properties.items():
        try:
            spark.conf.set(key, value)
        except PySparkException:
            refused.append(key)
    return refused


def session_with(spark: SparkSession, properties: Properties) -> SparkSession:
    """Return a clone with these properties. Connect cannot join two sessions, so it keeps one."""
    session = spark
    if properties and not is_connect(spark):  # A clone has the catalogs that a program has set.
        session = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    try_to_set(session, properties)
    return session


@contextmanager
def session_for_now(spark: SparkSession, properties: Properties) -> Iterator[SparkSession]:
    """Yield a `session_with` these properties, and afterwards undo them over Connect."""
    before = {key: property_of(spark, key) for key in properties if is_connect(spark)}
    try:
        yield session_with(spark, properties)
    finally:
        for key, value in before.items():
            with suppress(PySparkException):
                if value:
                    spark.conf.set(key, value)
                else:
                    spark.conf.unset(key)


# Cores, caching and progress.


def is_local(spark: SparkSession) -> bool:
    """Return whether the tasks run on this machine."""
    master = "" if is_connect(spark) else spark.sparkContext.master or ""
    return bool(re.fullmatch(r"local(\[.*\])?", master))


def partition_count(frame: DataFrame) -> int:
    if not is_connect(frame.sparkSession):
        return frame.rdd.getNumPartitions()
    [(last,)] = frame.select(F.spark_partition_id().alias("part")).agg(F.max("part")).collect()
    return (last or 0) + 1


def present_cores(spark: SparkSession) -> int:
    if is_connect(spark):  # A range has a partition for each.
        return partition_count(spark.range(_MOST_COUNTED_CORES))
    return spark.sparkContext.defaultParallelism


def task_threads(spark: SparkSession) -> int:
    return max(1, int(float(property_of(spark, "spark.task.cpus", "1"))))


def cluster_cores(spark: SparkSession) -> int:
    """Return how many tasks can run at once, counting executors that would come on demand."""
    is_dynamic = property_of(spark, "spark.dynamicAllocation.enabled").lower() == "true"
    if is_local(spark) or not is_dynamic or property_of(spark, "spark.default.parallelism"):
        return present_cores(spark)
    executors = property_of(spark, "spark.dynamicAllocation.maxExecutors")
    each = max(1, int(property_of(spark, "spark.executor.cores", "1")) // task_threads(spark))
    most = min(int(executors) * each, _MOST_COUNTED_CORES) if executors else _UNBOUNDED_CORES
    return max(present_cores(spark), most)


def resource_finder(spark: SparkSession) -> Callable[[], Resources]:
    """Return a task's way to find its resources. Being nested, it needs no import of this file."""
    threads = task_threads(spark)

    def resources() -> Resources:
        gpus = task.resources().get("gpu") if (task := TaskContext.get()) else None
        return Resources(threads, int(gpus.addresses[0]) if gpus and gpus.addresses else None)

    return resources


def keep(frame: DataFrame, level: StorageLevel = StorageLevel.MEMORY_AND_DISK) -> bool:
    """Persist a frame, or return False if the server refuses. Each use then computes it anew."""
    with suppress(PySparkException):
        frame.persist(level)
        return True
    return False


def release(frame: DataFrame) -> None:
    with suppress(PySparkException):
        frame.unpersist()


@contextmanager
def kept_on_disk(frame: DataFrame) -> Iterator[None]:
    keep(frame, StorageLevel.DISK_ONLY)
    try:
        yield
    finally:
        release(frame)


@contextmanager
def _polling(spark: SparkSession, report: ShowProgress) -> Iterator[None]:
    tracker, finished = spark.sparkContext.statusTracker(), threading.Event()

    def follow() -> None:
        while not finished.wait(_POLL_SECONDS):
            if stages := [*filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))]:
                done = sum(stage.numCompletedTasks for stage in stages)
                report(done, sum(stage.numTasks for stage in stages))

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()


@contextmanager
def _listening(spark: SparkSession, report: ShowProgress) -> Iterator[None]:
    def on_progress(stages: Any, **_: object) -> None:
        if active := [stage for stage in stages or () if not stage.done]:
            done = sum(stage.num_completed_tasks for stage in active)
            report(done, sum(stage.num_tasks for stage in active))

    handler: Any = on_progress
    spark.registerProgressHandler(handler)
    try:
        yield
    finally:
        spark.removeProgressHandler(handler)


@contextmanager
def spark_progress(spark: SparkSession, activity: str) -> Iterator[None]:
    """Show how far Spark has come with the actions of the block."""
    following = _listening if is_connect(spark) else _polling
    with progress(activity, "tasks") as report, following(spark, report):
        yield


# Failures: tell the input's faults from Spark's others, and strip their stack traces.


SPARK_ERRORS: tuple[type[Exception], ...] = (PySparkException,)
with suppress(ImportError):  # A client for Connect alone has no py4j.
    from py4j.protocol import Py4JJavaError

    SPARK_ERRORS += (Py4JJavaError,)

_INPUT_ERROR = re.compile(r"InputError: (.*?)(?: SQLSTATE: \w+)?$", re.MULTILINE)
_BAD_FILE = re.compile(
    r"(?:\[(?:FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER)[\w.]*\].*?|error while reading) file:? "
    r"(\w+:/\S+?)\.(?:\s|$)"
)
_BAD_VALUE = re.compile(
    r"\[(?:CAST_INVALID_INPUT|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP)\] (.*?\.) "
)
_REFUSED_WRITE = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|Read-only file system|"
    r"The \w+ quota .*? is exceeded|Permission denied.*|Mkdirs failed to create \S+|Access Denied"
)
_CAUSE = re.compile(r"^Caused by: \S+: (.*)$", re.MULTILINE)


def refuse(*message: Column | str) -> Column:
    """Return a column that stops the job with an InputError, if it is evaluated."""
    parts = (F.lit(part) if isinstance(part, str) else part for part in message)
    return F.raise_error(F.concat(F.lit("InputError: "), *parts))


def analysed(frame: DataFrame) -> DataFrame:
    """Return the frame, once analysed. Over Connect its faults would show only when it is used."""
    frame.select("*").schema  # noqa: B018
    return frame


def first_sentence(error: Exception) -> str:
    line = str(error).strip().splitlines()[0]
    return re.sub(r"^\[[\w.]+\] | SQLSTATE.*", "", line)


def _explain(text: str, computed: str | None) -> str | None:
    if ours := _INPUT_ERROR.search(text):
        return ours[1]
    if "is bigger than spark.driver.maxResultSize" in text:
        return (
            "A result is over spark.driver.maxResultSize. Raise that, or lower "
            "learn.sample_megabytes or the number of topics."
        )
    if computed and (value := _BAD_VALUE.search(text)):
        return f"{computed} cannot be worked out for every row. {value[1]}"
    if (file := _BAD_FILE.search(text)) and "OutOfMemoryError" not in text:
        causes = _CAUSE.findall(text) or ["it is damaged, or of another format"]
        return f"Cannot read {file_named(file[1])}: {causes[-1]}"
    return None


def _full_text(error: Exception) -> str:
    trace = error.getStackTrace() if hasattr(error, "getStackTrace") else ""
    return f"{error}\n{trace}"


@contextmanager
def input_faults(computed: str | None = None) -> Iterator[None]:
    """Raise InputError for Spark's failures on the input. `computed` names the user's own SQL."""
    try:
        yield
    except SPARK_ERRORS as error:
        if message := _explain(_full_text(error), computed):
            raise InputError(message) from None
        raise


@contextmanager
def write_faults() -> Iterator[None]:
    """Raise OSError when a file system has refused Spark's writers."""
    try:
        with input_faults():
            yield
    except SPARK_ERRORS as error:
        if refusal := _REFUSED_WRITE.search(_full_text(error)):
            raise OSError(refusal[0]) from None
        raise
