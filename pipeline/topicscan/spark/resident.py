"""Objects that stay on the executors while the driver makes several rounds over them.

A feature gives plain functions of the objects and of one shared value, and gets plain results.
Where the server keeps no frame, each round makes the objects anew and repeats their changes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from copy import copy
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
    PICKLES,
    Value,
    add_slices,
    as_pickles,
    from_pickles,
    in_slices,
    reduce_by_key,
    rows_in,
)

Item = TypeVar("Item")
MakeItem = Callable[[Any], Item]  # from a row, as a tuple
Batches = Iterable[pa.RecordBatch]
Pairs = Callable[[Batches], Iterable[tuple[int, Item]]]

_MOST_SLICES = 64
_FEW_PARTITIONS = 4  # The driver adds up so many sooner than a shuffle would.


def _one_each(make: MakeItem[Item]) -> Pairs[Item]:
    return lambda rows: enumerate(map(make, rows_in(rows)))


def _keys_of_partitions(spark: SparkSession, count: int) -> list[int]:
    """Return, for each of `count` partitions, a number that Spark's hash sends to it."""
    groups = spark.range(64 * count).groupBy(F.pmod(F.hash("id"), F.lit(count)).alias("partition"))
    return [key for _, key in sorted(groups.min("id").collect())]


class Resident(Generic[Item]):
    """Objects on the executors. `pairs` makes a partition's, each with a key for `only`."""

    def __init__(self, rows: DataFrame, pairs: Pairs[Item], partitions: int) -> None:
        self.partitions, self._spark, self._cleanup = partitions, rows.sparkSession, ExitStack()
        self._frame, self._pairs = rows, pairs
        self._persist()

    def _on_objects(
        self, find: Callable[[Iterable[Item]], Iterable[Value]]
    ) -> Callable[[Batches], Iterable[Value]]:
        pairs = self._pairs  # A task must not capture `self`, which holds the session.
        return lambda rows: find(each for _, each in pairs(rows))

    def only(self, key: int) -> Self:
        """Return a view of the objects that have this key."""
        part, pairs = copy(self), self._pairs
        part._pairs = lambda rows: (pair for pair in pairs(rows) if pair[0] == key)
        if pairs is from_pickles:  # Spark then skips the others unread.
            part._frame = self._frame.where(F.col(KEY) == key)
        return part

    @classmethod
    def spread(cls, frame: DataFrame, make: MakeItem[Item]) -> Self:
        """Make an object of each row, in a partition for each core."""
        cores = cluster_cores(frame.sparkSession)
        return cls(frame.repartition(cores), _one_each(make), cores)

    @classmethod
    def dealt(cls, frame: DataFrame, make: MakeItem[Item], partition_of: Sequence[int]) -> Self:
        """Make an object of each row (n, value), and put it in the partition partition_of[n]."""
        rows, count = frame.toDF("number", "value"), max(partition_of) + 1
        keys = _keys_of_partitions(frame.sparkSession, count)
        key_of = F.split(F.lit(",".join(str(keys[partition]) for partition in partition_of)), ",")
        rows = rows.repartition(count, F.get(key_of, "number").cast("long"))
        return cls(rows, _one_each(make), count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _persist(self) -> None:
        """Keep the objects as they are now, if the server allows it."""
        pairs = self._pairs
        frame = map_batches(self._frame, lambda rows: as_pickles(pairs(rows)), PICKLES)
        if keep(frame):
            self._cleanup.callback(release, frame)
            self._frame, self._pairs = frame, from_pickles

    def collect(self, find: Callable[[Iterable[Item]], Iterable[Value]]) -> list[Value]:
        """Return what `find` gives for each partition, in one list."""
        return gather(self._frame, self._on_objects(find))

    def advance(
        self,
        change: Callable[[Item, Any], Item],
        value: object,
        measure: Callable[[Iterable[Item]], Value],
    ) -> Value:
        """Replace each object by change(object, value), and sum the partitions' measures."""
        before, pairs = self._frame, self._pairs
        shared = self._cleanup.enter_context(sharing(self._spark, value))
        self._pairs = lambda rows: ((key, change(each, shared())) for key, each in pairs(rows))
        self._persist()
        total = self._sum_by_key(lambda objects: [(0, measure(objects))], add, 1)[0]
        if before is not self._frame:
            release(before)
        return total

    def sum_counts(
        self, count: Callable[[Iterable[Item], Any, int], tuple[csr_array, Any]], value: object
    ) -> tuple[csr_array, Any]:
        """Sum count(objects, value, threads) over the partitions: a matrix, and a small tuple."""
        slices, threads = min(self.partitions, _MOST_SLICES), task_threads(self._spark)
        with sharing(self._spark, value) as shared:
            summed = self._sum_by_key(
                lambda objects: in_slices(count, slices, objects, shared(), threads),
                add_slices,
                self.partitions,
            )
        return csr_array(vstack([summed[number] for number in range(slices)])), summed[slices]

    def _sum_by_key(
        self,
        find: Callable[[Iterable[Item]], Iterable[tuple[int, Value]]],
        combine: Callable[[Value, Value], Value],
        tasks: int,
    ) -> dict[int, Value]:
        if self.partitions <= _FEW_PARTITIONS:
            return reduce_by_key(self.collect(find), combine)

        def sums(rows: Batches) -> Iterator[tuple[int, Value]]:
            yield from reduce_by_key(from_pickles(rows), combine).items()

        found = self._on_objects(find)
        pairs = map_batches(self._frame, lambda rows: as_pickles(found(rows)), PICKLES)
        return dict(gather(pairs.repartition(tasks, KEY), sums))
