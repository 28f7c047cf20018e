"""What the cluster has, and work on it that is not a job over a corpus."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame, SparkSession

from topicscan.engine.tracking import spark_progress
from topicscan_udfs.engine.running import Resources, run_task


def is_local(spark: SparkSession) -> bool:
    return bool(re.fullmatch(r"local(\[.*\])?", spark.sparkContext.master or ""))


def cluster_cores(spark: SparkSession) -> int:
    return spark.sparkContext.defaultParallelism


def task_threads(spark: SparkSession) -> int:
    return max(1, int(float(spark.sparkContext._conf.get("spark.task.cpus", "1"))))


def resource_finder(spark: SparkSession) -> Callable[[], Resources]:
    """A function for a task to call. It is nested, so executors need not import this package."""
    threads = task_threads(spark)

    def resources() -> Resources:
        gpus = task.resources().get("gpu") if (task := TaskContext.get()) else None
        return Resources(threads, int(gpus.addresses[0]) if gpus and gpus.addresses else None)

    return resources


def partition_count(frame: DataFrame) -> int:
    return frame.rdd.getNumPartitions()


def session_with(spark: SparkSession, properties: Mapping[str, int | bool]) -> SparkSession:
    session = spark.newSession() if properties else spark
    for key, value in properties.items():
        session.conf.set(key, value)
    return session


@contextmanager
def kept_on_disk(frame: DataFrame) -> Iterator[None]:
    frame.persist(StorageLevel.DISK_ONLY)
    try:
        yield
    finally:
        frame.unpersist()


def run_tasks(
    spark: SparkSession, activity: str, work: Callable[[Any, int], Any], items: Sequence[Any]
) -> list[Any]:
    """A task for each item. `work` reaches each worker once, so it may hold much."""
    if not items:
        return []
    shared, resources = spark.sparkContext.broadcast(work), resource_finder(spark)
    tasks = spark.sparkContext.parallelize(items, len(items))
    with spark_progress(spark, activity):
        results = tasks.map(lambda item: run_task(shared.value, item, resources())).collect()
    shared.destroy()
    return results
