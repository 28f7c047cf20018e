"""Let tasks tell the driver of a few small things, beside the rows that they give."""

import sys
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from pyspark.accumulators import AddingAccumulatorParam
from pyspark.sql import SparkSession

from topicscan.engine.properties import is_connect

Item = TypeVar("Item")


class _Listener(Generic[Item]):
    """An accumulator's value on the driver, to which Spark adds each finished task's list."""

    def __init__(self, hear: Callable[[list[Item]], None]) -> None:
        self._hear = hear

    def __iadd__(self, items: list[Item]) -> Self:
        self._hear(items)
        return self


def reporter(
    spark: SparkSession, hear: Callable[[list[Item]], None]
) -> Callable[[list[Item]], None]:
    """Return a function for tasks, whose items `hear` gets each time that a task ends.

    Connect has no accumulators, so there the items go to the executor's log.
    """
    if is_connect(spark):
        return lambda items: sys.stderr.writelines(f"topicscan: {item}\n" for item in items)
    total = spark.sparkContext.accumulator(_Listener(hear), AddingAccumulatorParam([]))  # type: ignore
    return lambda items: total.add(items)
