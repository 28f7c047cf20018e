"""Objects that stay on the executors while the driver makes several rounds over them.

A feature gives plain functions of the objects and of one shared value, and gets plain results.
"""

from collections.abc import Callable, Iterable, Sequence
from operator import add
from typing import Any, Generic, Self, TypeVar

from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, Row, SparkSession

from topicscan.engine.cluster import cluster_cores, task_threads

Item = TypeVar("Item")


class Resident(Generic[Item]):
    def __init__(self, spark: SparkSession, items: RDD[Item]) -> None:
        self._spark, self._kept = spark, [items.persist(StorageLevel.MEMORY_AND_DISK)]

    @classmethod
    def spread(cls, frame: DataFrame, make: Callable[[Row], Item]) -> Self:
        """An object for each row, and a partition for each core."""
        spark = frame.sparkSession
        return cls(spark, frame.repartition(cluster_cores(spark)).rdd.map(make))

    @classmethod
    def dealt(cls, frame: DataFrame, make: Callable[[Any], Item], homes: Sequence[int]) -> Self:
        """From rows of a number and a value. Number n goes to the partition homes[n]."""
        pairs: RDD[Any] = frame.rdd.map(tuple).partitionBy(
            max(homes) + 1, lambda number: homes[number]
        )
        return cls(frame.sparkSession, pairs.map(make))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for items in self._kept:
            items.unpersist()

    @property
    def partitions(self) -> int:
        return self._kept[-1].getNumPartitions()

    def collect(self, find: Callable[[Iterable[Item]], Iterable[Any]]) -> list[Any]:
        """What `find` gives for each partition, in one list."""
        return self._kept[-1].mapPartitions(find).collect()

    def advance(
        self,
        change: Callable[[Item, Any], Item],
        value: Any,
        measure: Callable[[Iterable[Item]], Any],
    ) -> Any:
        """Replace each object by change(object, value), and sum the partitions' measures."""
        shared = self._spark.sparkContext.broadcast(value)
        changed = self._kept[-1].map(lambda item: change(item, shared.value))
        self._kept.append(changed.persist(StorageLevel.MEMORY_AND_DISK))
        total = changed.mapPartitions(lambda items: [measure(items)]).treeReduce(add)
        self._kept.pop(0).unpersist()
        return total

    def sum_by_key(
        self,
        find: Callable[[Iterable[Item], Any, int], Iterable[tuple[int, Any]]],
        value: Any,
        combine: Callable[[Any, Any], Any],
    ) -> dict[int, Any]:
        """`find` takes a partition, the value and its threads. The executors add up its pairs."""
        shared, threads = self._spark.sparkContext.broadcast(value), task_threads(self._spark)
        pairs = self._kept[-1].mapPartitions(lambda items: find(items, shared.value, threads))
        sums = pairs.reduceByKey(combine, self.partitions).collectAsMap()
        shared.destroy()
        return sums
