"""What the readers of files share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topicscan.engine.cluster import cluster_cores
from topicscan.engine.properties import is_connect, session_with
from topicscan.engine.sharing import share
from topicscan.engine.storage import storage_of
from topicscan.engine.tasks import map_batches, numbered_tasks
from topicscan.input.settings import InputSettings
from topicscan.input.shards import NULL_PARTITION, Listing, Shard
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.rejects import FAULT
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import CONTENT, ROW, in_full_batches, record_schema
from topicscan_udfs.input.footers import Footer
from topicscan_udfs.input.names import plain_name
from topicscan_udfs.input.streaming import lines_of

DERIVED_ID = "_derived_id"
RESERVED = (SOURCE, DERIVED_ID, FAULT)  # An input's own columns of these names are out of reach.
FROM_FOLDERS = {"from folders": True}  # the metadata of such a column
_TASK_BYTES = 128 << 20


def _unescape(text: Column) -> Column:
    return F.url_decode(F.replace(text, F.lit("+"), F.lit("%2B")))


def source_path() -> Column:
    """The row's file, without scheme and host."""
    return _unescape(F.regexp_replace(SOURCE, "^[^/]*(//[^/]*)?", ""))


def mentions(where: str | None, name: str) -> bool:
    """Whether a condition may use the column. A wrong yes only reads a column too many."""
    return bool(name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where or "", re.IGNORECASE))


def _packed(shards: Sequence[Shard], task_bytes: int) -> list[list[Location]]:
    """The files of each task, largest first as in Spark."""
    groups: list[list[Location]] = []
    room = -1
    for shard in sorted(shards, key=lambda shard: -shard.size):
        if shard.size > room:
            groups.append([])
            room = task_bytes
        groups[-1].append(shard.location)
        room -= shard.size
    return groups


def _raw(spark: SparkSession, shards: Sequence[Shard], **options: Any) -> DataFrame:
    frame = spark.read.text(
        [shard.location.literal_uri for shard in shards],
        recursiveFileLookup=True,  # Stops Spark from making partition columns of its own.
        **options,
    )
    source = F.col("_metadata.file_path")
    return frame.select(source.alias(SOURCE), F.col("value").cast("binary").alias(CONTENT))


@dataclass(frozen=True)
class Files:
    """An input made of files. A reader turns its shards into columns, SOURCE and DERIVED_ID."""

    spark: SparkSession
    listing: Listing
    settings: InputSettings
    shards: Sequence[Shard]  # those to read; a text format's columns come from the whole listing
    # Parquet's footers so far, by the shard's path. Every part of one input shares them.
    footers: dict[str, Footer] = field(default_factory=dict, compare=False, repr=False)

    def only(self, shards: Sequence[Shard]) -> Files:
        return replace(self, shards=shards)

    @property
    def faults(self) -> list[str]:
        """The column that a reader of text adds, where broken rows are tolerated."""
        return [FAULT] if self.settings.max_rejects else []

    @property
    def asked_for(self) -> list[str]:
        return [self.settings.id_column or "id", *self.settings.text_columns, *self.settings.keep]

    def is_needed(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.asked_for) or mentions(
            self.settings.where, name
        )

    def usable_names(self, header: Sequence[str]) -> list[str]:
        """Spark ignores case, so of two spellings one stays: the one that was asked for, if any."""
        by_rank = sorted(header, key=lambda name: name not in self.asked_for)
        kept = {plain_name(name): name for name in reversed(by_rank) if name not in ("", *RESERVED)}
        return [name for name in dict.fromkeys(header) if name in kept.values()]

    def head(self, shard: Shard, size: int) -> bytes:
        try:
            return storage_of(self.spark).head(shard.location, size) if shard.size else b""
        except OSError as error:
            raise InputError(f"Cannot read {shard.location}: {error}") from None

    def relative_path(self) -> Column:
        return F.substr(source_path(), F.lit(len(self.listing.root.path.rstrip("/")) + 2))

    def position_id(self) -> Column:
        return F.concat_ws("#", self.relative_path(), ROW).alias(DERIVED_ID)

    def partition_columns(self, taken: Sequence[str]) -> list[Column]:
        """The values of key=value folders, as strings, for keys that the files do not hold."""
        keys = dict.fromkeys(key for shard in self.listing.shards for key in shard.partition)

        def value(key: str) -> Column:
            found = F.regexp_extract(self.relative_path(), f"(?:^|/){re.escape(key)}=([^/]*)/", 1)
            return F.when(~found.isin("", NULL_PARTITION), _unescape(found)).alias(
                key, metadata=FROM_FOLDERS
            )

        return [value(key) for key in keys if plain_name(key) not in map(plain_name, taken)]

    def raw(self, shards: Sequence[Shard], unit: str) -> DataFrame:
        """SOURCE and the bytes of CONTENT, by `unit`: "line" or "file"."""
        return _raw(self.spark, shards, wholetext=unit == "file")

    def records(
        self, parse: Callable[..., Iterator[pa.RecordBatch]], width: int, cut_at: str = "\n"
    ) -> DataFrame:
        """Give each file's lines, in order, to a function that ends in `record_batches`."""
        schema = from_arrow_schema(record_schema(width))
        fair_share = sum(shard.size for shard in self.shards) // cluster_cores(self.spark)
        task_bytes = max(1, min(fair_share, _TASK_BYTES))
        if not is_connect(self.spark):
            lines = self._lines_in_order(task_bytes, cut_at)
            return map_batches(lines, lambda batches: in_full_batches(parse(batches)), schema)
        # Only settings keep Spark from splitting a file, and a Connect server may refuse those.
        groups = _packed(self.shards, task_bytes)
        shared = share(self.spark, groups)
        return map_batches(
            numbered_tasks(self.spark, len(groups)),
            lambda tasks: in_full_batches(parse(lines_of(tasks, shared(), cut_at))),
            schema,
        )

    def _lines_in_order(self, task_bytes: int, cut_at: str) -> DataFrame:
        """Tasks take whole files, since only from its start can a file be parsed."""

        def read(shards: Sequence[Shard], most: int, **more: int) -> DataFrame:
            sizes = {"maxPartitionBytes": most, "minPartitionNum": 1} | more
            properties = {f"spark.sql.files.{key}": size for key, size in sizes.items()}
            return _raw(session_with(self.spark, properties), shards, lineSep=cut_at)

        frames = []
        if large := [shard for shard in self.shards if shard.size > task_bytes]:
            largest = max(shard.size for shard in large)
            frames.append(read(large, largest, openCostInBytes=largest))  # a task for each
        if others := [shard for shard in self.shards if shard.size <= task_bytes]:
            frames.append(read(others, task_bytes))
        return reduce(lambda first, second: first.union(second), frames)
