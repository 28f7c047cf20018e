"""Work on the cluster that is not a job over a corpus."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from topicscan.engine.cluster import resource_finder
from topicscan.engine.sharing import sharing
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan_udfs.engine.parcels import PIECES, as_pieces, from_pieces, rows_in
from topicscan_udfs.engine.running import run_task
from topicscan_udfs.engine.stalls import OnBatches, without_stalling


def numbered_tasks(spark: SparkSession, count: int) -> DataFrame:
    return spark.range(0, count, 1, count)


def map_batches(frame: DataFrame, work: OnBatches, schema: StructType | str) -> DataFrame:
    """Spark's mapInArrow, made safe on a session whose workers talk over TCP."""
    return frame.mapInArrow(partial(without_stalling, work), schema)


def gather(
    frame: DataFrame, find: Callable[[Iterable[pa.RecordBatch]], Iterable[Any]]
) -> list[Any]:
    """The objects that `find` gives for each partition, in one list."""
    return from_pieces(to_arrow(map_batches(frame, lambda rows: as_pieces(find(rows)), PIECES)))


def run_tasks(
    spark: SparkSession, activity: str, work: Callable[[Any, int], Any], items: Sequence[Any]
) -> list[Any]:
    """A task for each item. `work` reaches each worker once, so it may hold much."""
    if not items:
        return []
    resources = resource_finder(spark)
    with sharing(spark, (work, items)) as shared, spark_progress(spark, activity):
        return gather(
            numbered_tasks(spark, len(items)),
            lambda rows: (
                run_task(shared()[0], shared()[1][n], resources()) for (n,) in rows_in(rows)
            ),
        )
