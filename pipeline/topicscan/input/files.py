"""Read CSV, CoNLL-U, plain text and tables. `Files` has what all readers of files share."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from operator import or_
from typing import Self
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType, StringType

from topicscan.input.shards import NULL_PARTITION, Listing, Shard, total_size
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
from topicscan.spark.storage import Storage, storage_of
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
    file_lines,
    in_full_batches,
    lines_of,
    parse_files,
    record_schema,
    source_of,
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
from topicscan_udfs.runtime.locations import Location, entries, local_location

TABLE_PREFIX = "table:"
DERIVED_ID = "_derived_id"
RESERVED = (SOURCE, DERIVED_ID, FAULT)  # An input's own columns of these names are out of reach.
FROM_FOLDERS = {"from folders": True}  # the metadata of such a column
_TASK_BYTES = 128 << 20  # as in Spark's own readers
_HEADER_BYTES = 1 << 20  # in which the driver looks for a header
_MOST_TEXT_FILE_BYTES = 4 * MOST_DOCUMENT_BYTES  # too long in any encoding


def _unescape(text: Column) -> Column:
    return F.url_decode(F.replace(text, F.lit("+"), F.lit("%2B")))


def source_path() -> Column:
    """Return the row's file, without scheme and host."""
    return _unescape(F.regexp_replace(SOURCE, "^[^/]*(//[^/]*)?", ""))


def mentions(where: str | None, name: str) -> bool:
    """Tell whether a condition may use the column. A wrong yes only reads a column too many."""
    return bool(name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", where or "", re.IGNORECASE))


def _packed(shards: Sequence[Shard], task_bytes: int) -> list[list[Location]]:
    """Return the files of each task, largest first as in Spark."""
    groups: list[list[Location]] = []
    room = -1
    for shard in sorted(shards, key=lambda shard: -shard.size):
        if shard.size > room:
            groups.append([])
            room = task_bytes
        groups[-1].append(shard.location)
        room -= shard.size
    return groups


def raw_text(
    spark: SparkSession, shards: Sequence[Shard], is_whole: bool = False, cut_at: str | None = None
) -> DataFrame:
    """Return SOURCE and the bytes of CONTENT, for each line or for each whole file."""
    uris = [shard.location.literal_uri for shard in shards]
    # A recursive look-up stops Spark from making partition columns of its own.
    frame = spark.read.text(uris, wholetext=is_whole, lineSep=cut_at, recursiveFileLookup=True)
    source = F.col("_metadata.file_path")
    return frame.select(source.alias(SOURCE), F.col("value").cast("binary").alias(CONTENT))


@dataclass(frozen=True)
class Files:
    """An input made of files. A reader turns its shards into columns, SOURCE and DERIVED_ID."""

    session: Callable[[], SparkSession]  # It may start Spark.
    storage: Storage
    listing: Listing
    settings: InputSettings
    shards: Sequence[Shard]  # those to read; a text format's columns come from the whole listing
    # Parquet's footers so far, by the shard's path. Every part of one input shares them.
    footers: dict[str, Footer] = field(default_factory=dict, compare=False, repr=False)

    @property
    def spark(self) -> SparkSession:
        return self.session()

    def only(self, shards: Sequence[Shard]) -> Files:
        return replace(self, shards=shards)

    @property
    def faults(self) -> list[str]:
        """The column that a reader of text adds, where broken rows are tolerated."""
        return [FAULT] if self.settings.max_rejects else []

    @property
    def place(self) -> str:
        """The input's name in messages."""
        return str(self.listing.named[0])

    @property
    def id_column(self) -> str:
        return self.settings.id_column or "id"

    @property
    def asked_for(self) -> list[str]:
        return [self.id_column, *self.settings.text_columns, *self.settings.keep]

    @property
    def request(self) -> Request:
        return Request(self.settings.text_columns, self.asked_for, self.settings.header_rows)

    def is_id_or_text(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, [self.id_column, *self.settings.text_columns])

    def is_needed(self, name: str) -> bool:
        is_asked_for = plain_name(name) in map(plain_name, self.asked_for)
        return is_asked_for or mentions(self.settings.where, name)

    def usable_names(self, header: Sequence[str]) -> list[str]:
        """Return one spelling of each name, since Spark ignores case: the one asked for, if any."""
        by_rank = sorted(header, key=lambda name: name not in self.asked_for)
        kept = {plain_name(name): name for name in reversed(by_rank) if name not in ("", *RESERVED)}
        return [name for name in dict.fromkeys(header) if name in kept.values()]

    def list_columns(self, header: Header, wanted: Sequence[str], file: str) -> list[str]:
        """Return the wanted names that stand over several columns, but for the id and the texts."""
        others = (name for name in wanted if not self.is_id_or_text(name))
        return [name for name in others if len(header.indices(name, file)) > 1]

    def head(self, shard: Shard, size: int) -> tuple[str, bool]:
        """Return the start of a shard as text, and whether that is all of it."""
        try:
            data = self.storage.head(shard.location, size) if shard.size else b""
        except OSError as error:
            raise InputError(f"Cannot read {shard.location}: {error}") from None
        return decode(data, str(shard.location), self.settings.encoding, False), len(data) < size

    def relative_path(self) -> Column:
        return F.substr(source_path(), F.lit(len(self.listing.root.path.rstrip("/")) + 2))

    def position_id(self) -> Column:
        """Return DERIVED_ID, which is FILE#ROW."""
        return F.concat_ws("#", self.relative_path(), ROW).alias(DERIVED_ID)

    def partition_columns(self, taken: Sequence[str]) -> list[Column]:
        """Return the values of key=value folders, as strings, for keys that are not `taken`."""
        keys = dict.fromkeys(key for shard in self.listing.shards for key in shard.partition)

        def value(key: str) -> Column:
            found = F.regexp_extract(self.relative_path(), f"(?:^|/){re.escape(key)}=([^/]*)/", 1)
            return F.when(~found.isin("", NULL_PARTITION), _unescape(found))

        free = (key for key in keys if plain_name(key) not in map(plain_name, taken))
        return [value(key).alias(key, metadata=FROM_FOLDERS) for key in free]

    def select(self, rows: DataFrame, columns: dict[str, Column], *more: Column | str) -> DataFrame:
        """End a reader: select the files' own `columns`, their folders', SOURCE and `more`."""
        own = [value.alias(name) for name, value in columns.items()]
        return rows.select(*own, *self.partition_columns([*columns]), SOURCE, *more)

    def records(
        self, parse: Callable[..., Iterator[pa.RecordBatch]], width: int, cut_at: str = "\n"
    ) -> DataFrame:
        """Give each file's lines, in order, to a function that ends in `record_batches`."""
        schema = from_arrow_schema(record_schema(width))
        fair_share = total_size(self.shards) // cluster_cores(self.spark)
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
        """Read lines so that tasks take whole files, which can be parsed only from the start."""

        def read(shards: Sequence[Shard], most: int, **more: int) -> DataFrame:
            sizes = {"maxPartitionBytes": most, "minPartitionNum": 1} | more
            properties = {f"spark.sql.files.{key}": size for key, size in sizes.items()}
            return raw_text(session_with(self.spark, properties), shards, cut_at=cut_at)

        frames = []
        if large := [shard for shard in self.shards if shard.size > task_bytes]:
            largest = max(shard.size for shard in large)
            frames.append(read(large, largest, openCostInBytes=largest))  # a task for each
        if others := [shard for shard in self.shards if shard.size <= task_bytes]:
            frames.append(read(others, task_bytes))
        return reduce(lambda first, second: first.union(second), frames)


def is_invalid(text: Column) -> Column:
    """Tell whether a string is not UTF-8. Encoding it replaces bad bytes, and so shows them."""
    return F.encode(text, "UTF-8") != text.cast("binary")


def fault(reason: Column, content: Column) -> Column:
    """Return a broken row's FAULT, with a readable start of its content."""
    readable = F.substring(F.encode(content, "UTF-8").cast("string"), 1, MOST_CONTENT)
    return F.struct(reason.alias("reason"), readable.alias("content"))


def invalid_strings(frame: DataFrame, names: Sequence[str], row: Column) -> Column:
    """Return the FAULT of a row with a string that is not UTF-8. The first name is the text's."""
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
    """Fetch broken rows as a table of file, reason and content. Refuse more than `most`."""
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


def _first_header(files: Files, dialect: Dialect) -> tuple[Header, str, str | None]:
    """Return the first header, its file, and that file's text if it is small."""
    for shard in files.listing.shards:
        text, is_whole = files.head(shard, _HEADER_BYTES)
        file = file_named(source_of(shard.location))
        if start := read_start(io.StringIO(text, newline=""), dialect, file):
            return start.header, file, text if is_whole else None
    raise InputError(f"{files.listing.shards[0].location} is empty: it has not even a header.")


def _dialect(files: Files) -> Dialect:
    settings = files.settings
    separator = settings.separator or ("\t" if settings.format == "tsv" else None)
    is_tolerant = settings.max_rejects > 0
    is_escaped = settings.quoted and settings.escape == "backslash"
    return Dialect(
        files.request, settings.encoding, separator, settings.quoted, is_tolerant, is_escaped
    )


def delimited_table(files: Files) -> pa.Table:
    """Read one small CSV or TSV file on the driver. Columns that nothing uses are null."""
    dialect, [shard] = _dialect(files), files.shards
    header, file, _ = _first_header(files, dialect)
    names = files.usable_names(header.names(files.is_needed))
    wanted = [name for name in names if files.is_needed(name)]
    if files.list_columns(header, wanted, file):
        return pa.table({})
    lines = file_lines(local_location(shard.location.path))
    batches = delimited_records(lines, dialect, wanted, [], SkippedRows().note)
    records = pa.Table.from_batches(batches, record_schema(len(wanted)))
    values = dict(zip(wanted, records.columns, strict=False))
    return pa.table({name: values.get(name, pa.nulls(len(records))) for name in names})


def read_delimited(files: Files) -> DataFrame:
    """Read CSV or TSV. The first header gives the columns, and each file is read by its own."""
    dialect = _dialect(files)
    header, file, small_text = _first_header(files, dialect)
    names = files.usable_names(header.names(files.is_needed))
    wanted = [name for name in names if files.is_needed(name)]
    lists, skipped = files.list_columns(header, wanted, file), SkippedRows()
    if is_connect(files.spark):  # Its tasks can report only to their own logs.
        skipped.note(header.skipped(file))
        stream, tolerant = io.StringIO(small_text, newline=""), dialect._replace(is_tolerant=True)
        list(file_records(stream, file, tolerant, wanted, lists, skipped.note))  # for the notes
    report = reporter(files.spark, skipped.note)
    parse = partial(delimited_records, dialect=dialect, wanted=wanted, lists=lists, report=report)
    records = files.records(parse, len(wanted))
    # Columns that nothing uses are not read, and stand here only for messages to list them.
    values = {name: F.col(f"c{number}") for number, name in enumerate(wanted)}
    values |= {name: as_list(values[name]) for name in lists}
    columns = {name: values.get(name, F.lit(None)) for name in names}
    return files.select(records, columns, files.position_id(), *files.faults)


def read_conllu(files: Files) -> DataFrame:
    """Read each CoNLL-U document as its id, its text and its lines."""
    documents = partial(conllu_records, is_tolerant=files.settings.max_rejects > 0)
    parse = partial(parse_files, parse=documents, width=3, encoding=files.settings.encoding)
    ids = F.coalesce("c0", files.position_id())
    columns = {"id": ids, "text": F.col("c1"), "conllu": F.col("c2")}
    return files.select(files.records(parse, 3), columns, *files.faults)


def read_texts(files: Files) -> DataFrame:
    """Read each file as one document, whose id is its path."""
    # Spark makes no row of a file without bytes, and would hold a huge one in memory several times.
    usual = [shard for shard in files.shards if 0 < shard.size <= _MOST_TEXT_FILE_BYTES]
    others = [shard for shard in files.shards if not 0 < shard.size <= _MOST_TEXT_FILE_BYTES]
    parts = []
    if usual:
        raw = raw_text(files.spark, usual, is_whole=True)
        decoded = partial(whole_texts, encoding=files.settings.encoding)
        parts.append(map_batches(raw, decoded, f"{CONTENT} string, {SOURCE} string"))
    if others:
        lengths = pa.array([min(each.size, MOST_DOCUMENT_BYTES + 1) for each in others], pa.int32())
        sources = [source_of(shard.location) for shard in others]
        rows = from_arrow(files.spark, pa.table({"length": lengths, SOURCE: sources}))
        parts.append(rows.select(F.expr("space(length)").alias(CONTENT), SOURCE))
    texts = reduce(lambda first, second: first.union(second), parts)
    return files.select(texts, {"id": files.relative_path(), "text": F.col(CONTENT)})


def is_table(path: str) -> bool:
    return path.startswith(TABLE_PREFIX)


@dataclass(frozen=True)
class Table:
    """An input that is a table: in Spark's catalog, or in a folder of Delta or Iceberg."""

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
            locate = storage_of(self.frame.sparkSession).locate
            uris = sorted(self.frame.inputFiles())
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
