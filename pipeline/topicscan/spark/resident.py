"""Objects that stay on the executors while the driver makes several rounds over them.

A feature gives plain functions of the objects and of one shared value, and gets plain results.
Where the server keeps no frame, each round makes the objects anew and repeats their changes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from operator import add
from typing import Any, Generic, Self, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy.sparse import csr_array, vstack

from topicscan.spark.cluster import cluster_cores, keep, release, task_threads
from topicscan.spark.tasks import gather, map_batches, sharing
from topicscan_udfs.runtime.connect import (
    KEY,
    PARCELS,
    add_slices,
    as_parcels,
    combined,
    from_parcels,
    in_slices,
    rows_in,
)

Item = TypeVar("Item")
Batches = Iterable[pa.RecordBatch]
Pairs = Callable[[Batches], Iterable[tuple[int, Item]]]

_MOST_SLICES = 64
_FEW_PARTITIONS = 4  # The driver adds up so many sooner than a shuffle would.


def _one_each(make: Callable[[Any], Item]) -> Pairs[Item]:
    return lambda rows: enumerate(map(make, rows_in(rows)))


def _keys_of_partitions(spark: SparkSession, count: int) -> list[int]:
    """For each of `count` partitions, a number that Spark's hash sends to it."""
    homes = spark.range(64 * count).groupBy(F.pmod(F.hash("id"), F.lit(count)).alias("home"))
    return [key for _, key in sorted(homes.min("id").collect())]


class Resident(Generic[Item]):
    def __init__(self, rows: DataFrame, pairs: Pairs[Item], partitions: int) -> None:
        """`pairs` makes a partition's objects, each after a key by which `only` can choose it."""
        self.partitions, self._spark, self._ending = partitions, rows.sparkSession, ExitStack()
        self._frame, self._pairs = rows, pairs
        self._settle()

    @property
    def _items(self) -> Callable[[Batches], Iterable[Item]]:
        pairs = self._pairs
        return lambda rows: (each for _, each in pairs(rows))

    def only(self, key: int) -> Self:
        part, pairs = copy(self), self._pairs
        part._pairs = lambda rows: (pair for pair in pairs(rows) if pair[0] == key)
        if pairs is from_parcels:  # Spark then skips the others unread.
            part._frame = self._frame.where(F.col(KEY) == key)
        return part

    @classmethod
    def spread(cls, frame: DataFrame, make: Callable[[Any], Item]) -> Self:
        """An object for each row, and a partition for each core."""
        cores = cluster_cores(frame.sparkSession)
        return cls(frame.repartition(cores), _one_each(make), cores)

    @classmethod
    def dealt(cls, frame: DataFrame, make: Callable[[Any], Item], homes: Sequence[int]) -> Self:
        """From rows of a number and a value. Number n goes to the partition homes[n]."""
        rows, count = frame.toDF("number", "value"), max(homes) + 1
        keys = _keys_of_partitions(frame.sparkSession, count)
        key_of = F.split(F.lit(",".join(str(keys[home]) for home in homes)), ",")
        return cls(
            rows.repartition(count, F.get(key_of, "number").cast("long")), _one_each(make), count
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    def _settle(self) -> None:
        """Keep the objects as they are now, if the server allows it."""
        pairs = self._pairs
        frame = map_batches(self._frame, lambda rows: as_parcels(pairs(rows)), PARCELS)
        if keep(frame):
            self._ending.callback(release, frame)
            self._frame, self._pairs = frame, from_parcels

    def collect(self, find: Callable[[Iterable[Item]], Iterable[Any]]) -> list[Any]:
        """What `find` gives for each partition, in one list."""
        items = self._items
        return gather(self._frame, lambda rows: find(items(rows)))

    def advance(
        self,
        change: Callable[[Item, Any], Item],
        value: Any,
        measure: Callable[[Iterable[Item]], Any],
    ) -> Any:
        """Replace each object by change(object, value), and sum the partitions' measures."""
        before, pairs = self._frame, self._pairs
        shared = self._ending.enter_context(sharing(self._spark, value))
        self._pairs = lambda rows: ((key, change(each, shared())) for key, each in pairs(rows))
        self._settle()
        total = self._summed(lambda objects: [(0, measure(objects))], add, 1)[0]
        if before is not self._frame:
            release(before)
        return total

    def sum_by_key(
        self,
        find: Callable[[Iterable[Item], Any, int], Iterable[tuple[int, Any]]],
        value: Any,
        combine: Callable[[Any, Any], Any],
    ) -> dict[int, Any]:
        """`find` takes a partition, the value and its threads. The executors add up its pairs."""
        threads = task_threads(self._spark)
        with sharing(self._spark, value) as shared:
            return self._summed(
                lambda each: find(each, shared(), threads), combine, self.partitions
            )

    def sum_counts(
        self, count: Callable[[Iterable[Item], Any, int], tuple[csr_array, Any]], value: Any
    ) -> tuple[csr_array, Any]:
        """`count` gives a partition's matrix, which is summed in slices, and a small tuple."""
        slices = min(self.partitions, _MOST_SLICES)
        summed = self.sum_by_key(partial(in_slices, count, slices), value, add_slices)
        return csr_array(vstack([summed[number] for number in range(slices)])), summed[slices]

    def _summed(
        self,
        find: Callable[[Iterable[Item]], Iterable[tuple[int, Any]]],
        combine: Callable[[Any, Any], Any],
        tasks: int,
    ) -> dict[int, Any]:
        items = self._items
        if self.partitions <= _FEW_PARTITIONS:
            return combined(gather(self._frame, lambda rows: find(items(rows))), combine)

        def sums(rows: Batches) -> Iterator[tuple[int, Any]]:
            yield from combined(from_parcels(rows), combine).items()

        pairs = map_batches(self._frame, lambda rows: as_parcels(find(items(rows))), PARCELS)
        return dict(gather(pairs.repartition(tasks, KEY), sums))
