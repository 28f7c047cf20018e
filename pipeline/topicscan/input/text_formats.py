"""The readers of CSV, CoNLL-U and text files."""

import io
from functools import partial, reduce
from urllib.parse import quote

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topicscan.engine.versions import from_arrow
from topicscan.input.files import Files
from topicscan.input.shards import Shard
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.conllu_files import conllu_records
from topicscan_udfs.input.decoding import CONTENT, decode, whole_texts
from topicscan_udfs.input.delimited import Dialect, Header, delimited_records, read_header

_HEADER_BYTES = 1 << 18
_MOST_TEXT_FILE_BYTES = 4 * MOST_DOCUMENT_BYTES  # too long in any encoding


def decoded_head(files: Files, shard: Shard, size: int) -> tuple[str, bool]:
    """The start of a shard as text, and whether that is all of it."""
    data = files.head(shard, size)
    return decode(data, str(shard.location), files.settings.encoding, False), len(data) < size


def _first_header(files: Files, dialect: Dialect) -> Header:
    for shard in files.listing.shards:
        lines = io.StringIO(decoded_head(files, shard, _HEADER_BYTES)[0], newline="")
        if header := read_header(lines, dialect, str(shard.location)):
            return header
    raise InputError(f"{files.listing.shards[0].location} is empty: it has not even a header.")


def read_delimited(files: Files) -> DataFrame:
    settings = files.settings
    separator = settings.separator or ("\t" if settings.format == "tsv" else None)
    dialect = Dialect(
        settings.text_columns[0],
        settings.encoding,
        separator,
        settings.quoted,
        settings.max_rejects > 0,
        settings.quoted and settings.escape == "backslash",
    )
    names = files.usable_names(_first_header(files, dialect).names)
    wanted = [name for name in names if files.is_needed(name)]
    records = files.records(partial(delimited_records, dialect=dialect, wanted=wanted), len(wanted))
    # Columns that nothing uses are not read, and stand here only for messages to list them.
    values = {name: F.col(f"c{number}") for number, name in enumerate(wanted)}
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
            files.raw(usual, "file").mapInArrow(decoded, f"{CONTENT} string, {SOURCE} string")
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
