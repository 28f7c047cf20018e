"""The readers of CSV, CoNLL-U and text files."""

import io
from collections import deque
from functools import partial, reduce
from urllib.parse import quote

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topicscan.engine.properties import is_connect
from topicscan.engine.task_reports import reporter
from topicscan.engine.tasks import map_batches
from topicscan.engine.versions import from_arrow
from topicscan.input.files import Files
from topicscan.input.layout import SkippedRows, as_list, list_columns, request_of
from topicscan.input.shards import Shard
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE, file_named
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.conllu_files import conllu_records
from topicscan_udfs.input.decoding import CONTENT, decode, whole_texts
from topicscan_udfs.input.delimited import Dialect, delimited_records, file_records, read_start
from topicscan_udfs.input.layout import Header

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
