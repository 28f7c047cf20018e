"""What readers share, and the readers of CSV, CoNLL-U, plain text and tables."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, StringType

from topicscan.input.shards import NULL_PARTITION, Listing, Shard
from topicscan.sections import InputSettings
from topicscan.spark.cluster import (
    analysed,
    cluster_cores,
    first_sentence,
    from_arrow,
    is_connect,
    session_with,
    to_arrow,
)
from topicscan.spark.jobs import column
from topicscan.spark.progress import log
from topicscan.spark.storage import storage_of
from topicscan.spark.tasks import map_batches, numbered_tasks, reporter, share
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.delimited import Dialect, delimited_records, file_records, read_start
from topicscan_udfs.readers.graphs import conllu_records
from topicscan_udfs.readers.layout import BETWEEN_VALUES, Header, Request, Skipped, plain_name
from topicscan_udfs.readers.parquet import Footer
from topicscan_udfs.readers.text_files import (
    CONTENT,
    ROW,
    decode,
    in_full_batches,
    lines_of,
    record_schema,
    whole_texts,
)
from topicscan_udfs.runtime.jobs import (
    FAULT,
    MOST_CONTENT,
    MOST_DOCUMENT_BYTES,
    REJECT_COLUMNS,
    SOURCE,
    file_named,
    too_many,
)
from topicscan_udfs.runtime.locations import Location, entries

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


# Broken rows, where --max-rejects tolerates some.


def is_invalid(text: Column) -> Column:
    """Encoding a string replaces its invalid bytes, and so shows them."""
    return F.encode(text, "UTF-8") != text.cast("binary")


def fault(reason: Column, content: Column) -> Column:
    readable = F.substring(F.encode(content, "UTF-8").cast("string"), 1, MOST_CONTENT)
    return F.struct(reason.alias("reason"), readable.alias("content"))


def invalid_strings(frame: DataFrame, names: Sequence[str], row: Column) -> Column:
    """The fault of a row with a string that is not UTF-8. The first name is the text's."""
    kinds = {name: frame.schema[name].dataType for name in names}
    checks = [
        F.exists(column(name), is_invalid)
        if isinstance(kind, ArrayType)
        else is_invalid(column(name))
        for name, kind in kinds.items()
        if isinstance(getattr(kind, "elementType", kind), StringType)
    ]
    reason = F.concat(F.lit("row "), row, F.lit(": a string is not valid UTF-8."))
    return F.when(reduce(or_, checks, F.lit(False)), fault(reason, column(names[0]).cast("string")))


def collect_rejects(rejects: DataFrame, most: int) -> pa.Table:
    """From a file's URI, the reason and the content. Past the tolerance, the run fails."""
    sources, *rest = to_arrow(rejects.limit(most + 1)).columns
    files = pa.array([*map(file_named, sources.to_pylist())], pa.string())
    table = pa.table([files, *rest], schema=REJECT_COLUMNS)
    table = table.sort_by([(name, "ascending") for name in table.column_names])
    if len(table):
        file, reason = table["file"][0].as_py(), table["reason"][0].as_py()
        if len(table) > most:
            raise too_many(most, file, reason)
        log.warning("%s broken row(s) set aside, such as %s, %s", f"{len(table):,}", file, reason)
    return table


# What the readers of CSV and of workbooks share on the driver.


def request_of(files: Files) -> Request:
    return Request(files.settings.text_columns, files.asked_for, files.settings.header_rows)


def list_columns(files: Files, header: Header, wanted: Sequence[str], file: str) -> list[str]:
    """Return the wanted names that stand over several columns, but for the id and the texts."""
    single = {*map(plain_name, [files.settings.id_column or "id", *files.settings.text_columns])}
    others = (name for name in wanted if plain_name(name) not in single)
    return [name for name in others if len(header.places(name, file)) > 1]


def as_list(joined: Column) -> Column:
    """Return the cells of the columns that share a name, which a reader has joined."""
    return F.split(joined, BETWEEN_VALUES)


class SkippedRows:
    """Notes of the rows that are no records. A file that is read again is not noted again."""

    def __init__(self) -> None:
        self._noted: set[Skipped] = set()

    def note(self, skipped: Sequence[Skipped]) -> None:
        new = [each for each in skipped if each not in self._noted]
        self._noted.update(new)
        for kind in dict.fromkeys(kind for _, kind, _ in new):
            counts = {file: count for file, its_kind, count in new if its_kind == kind}
            file, *others = counts
            more = f" and {len(others):,} more" if others else ""
            log.info("Skipped %s %s row(s) of %s%s.", f"{sum(counts.values()):,}", kind, file, more)


# The readers of CSV, CoNLL-U and text files.


_HEADER_BYTES = 1 << 20
_MOST_TEXT_FILE_BYTES = 4 * MOST_DOCUMENT_BYTES  # too long in any encoding


def decoded_head(files: Files, shard: Shard, size: int) -> tuple[str, bool]:
    """The start of a shard as text, and whether that is all of it."""
    data = files.head(shard, size)
    return decode(data, str(shard.location), files.settings.encoding, False), len(data) < size


def _first_header(files: Files, dialect: Dialect) -> tuple[Header, str, str | None]:
    """Return the first header, its file, and that file's text if it is small."""
    for shard in files.listing.shards:
        text, is_whole = decoded_head(files, shard, _HEADER_BYTES)
        file = file_named(quote(shard.location.uri, safe="/:"))
        if start := read_start(io.StringIO(text, newline=""), dialect, file):
            return start.header, file, text if is_whole else None
    raise InputError(f"{files.listing.shards[0].location} is empty: it has not even a header.")


def read_delimited(files: Files) -> DataFrame:
    settings = files.settings
    separator = settings.separator or ("\t" if settings.format == "tsv" else None)
    dialect = Dialect(
        request_of(files),
        settings.encoding,
        separator,
        settings.quoted,
        settings.max_rejects > 0,
        settings.quoted and settings.escape == "backslash",
    )
    header, file, small_text = _first_header(files, dialect)
    names = files.usable_names(header.names(files.is_needed))
    wanted = [name for name in names if files.is_needed(name)]
    lists, skipped = list_columns(files, header, wanted, file), SkippedRows()
    if is_connect(files.spark):  # Its tasks can report only to their own logs.
        skipped.note(header.skipped(file))
        stream, tolerant = io.StringIO(small_text, newline=""), dialect._replace(is_tolerant=True)
        deque(file_records(stream, file, tolerant, wanted, lists, skipped.note), 0)
    report = reporter(files.spark, skipped.note)
    parse = partial(delimited_records, dialect=dialect, wanted=wanted, lists=lists, report=report)
    records = files.records(parse, len(wanted))
    # Columns that nothing uses are not read, and stand here only for messages to list them.
    values = {name: F.col(f"c{number}") for number, name in enumerate(wanted)}
    values |= {name: as_list(values[name]) for name in lists}
    columns = [values.get(name, F.lit(None)).alias(name) for name in names]
    return records.select(
        *columns, *files.partition_columns(names), SOURCE, files.position_id(), *files.faults
    )


def read_conllu(files: Files) -> DataFrame:
    settings, names = files.settings, ["id", "text", "conllu"]
    parse = partial(
        conllu_records, encoding=settings.encoding, is_tolerant=settings.max_rejects > 0
    )
    values = F.coalesce("c0", files.position_id()), F.col("c1"), F.col("c2")
    columns = [value.alias(name) for name, value in zip(names, values, strict=True)]
    return files.records(parse, len(names)).select(
        *columns, *files.partition_columns(names), SOURCE, *files.faults
    )


def read_texts(files: Files) -> DataFrame:
    # Spark makes no row of a file without bytes, and would hold a huge one in memory several times.
    usual = [shard for shard in files.shards if 0 < shard.size <= _MOST_TEXT_FILE_BYTES]
    others = [shard for shard in files.shards if not 0 < shard.size <= _MOST_TEXT_FILE_BYTES]
    parts = []
    if usual:
        decoded = partial(whole_texts, encoding=files.settings.encoding)
        parts.append(
            map_batches(files.raw(usual, "file"), decoded, f"{CONTENT} string, {SOURCE} string")
        )
    if others:
        lengths = [min(shard.size, MOST_DOCUMENT_BYTES + 1) for shard in others]
        sources = [quote(shard.location.uri, safe="/:") for shard in others]
        rows = from_arrow(
            files.spark, pa.table({"length": pa.array(lengths, pa.int32()), SOURCE: sources})
        )
        parts.append(rows.select(F.expr("space(length)").alias(CONTENT), SOURCE))
    return reduce(lambda first, second: first.union(second), parts).select(
        files.relative_path().alias("id"),
        F.col(CONTENT).alias("text"),
        *files.partition_columns(["id", "text"]),
        SOURCE,
    )


# The reader of tables in Spark's catalog.


TABLE_PREFIX = "table:"


def is_table(path: str) -> bool:
    return path.startswith(TABLE_PREFIX)


@dataclass(frozen=True)
class Table:
    path: str
    frame: DataFrame
    locations: Sequence[Location] = ()  # its folder, if it was named by that

    @classmethod
    def open(cls, spark: SparkSession, path: str) -> Self:
        try:
            frame = analysed(spark.table(path.removeprefix(TABLE_PREFIX)))
        except AnalysisException as error:
            reason = first_sentence(error).partition(" Verify")[0]
            raise InputError(f"Cannot read {path}. {reason}") from None
        return cls(path, frame)

    @cached_property
    def shards(self) -> list[Shard]:
        """The table's files, named by their URIs; none if rows cannot be picked by file."""
        with suppress(PySparkException, OSError, InputError):  # A catalog may hide its files.
            analysed(self.frame.select("_metadata.file_path"))
            locate, uris = (
                storage_of(self.frame.sparkSession).locate,
                sorted(self.frame.inputFiles()),
            )
            files = [locate(unquote(uri)) for uri in uris]
            found = files[0].there(entries, files) if files else []
            if all(found):
                sizes = (entry.size for entry in filter(None, found))
                return [*map(Shard, files, uris, sizes)]
        return []

    def only(self, shards: Sequence[Shard]) -> Self:
        # Spark spells a local file with one slash here and with three there.
        path = F.regexp_replace("_metadata.file_path", ":///", ":/")
        paths = [shard.relative.replace(":///", ":/") for shard in shards]
        return replace(self, frame=self.frame.where(path.isin(paths)))

    def read(self) -> DataFrame:
        # A table's rows have no position, so only their content can name them.
        content = F.md5(F.to_json(F.struct(*map(column, self.frame.columns))))
        return self.frame.withColumns({SOURCE: F.lit(self.path), DERIVED_ID: content})
