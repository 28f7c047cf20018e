"""The JSON text of each record of some files, for Spark to parse."""

from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topicscan.engine.faults import refuse
from topicscan.input.files import Files, source_path
from topicscan.input.rejects import is_invalid
from topicscan.input.shards import Shard
from topicscan.input.text_formats import decoded_head
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.input.decoding import CONTENT, ROW, is_utf8
from topicscan_udfs.input.json_values import (
    MOST_RECORD_BYTES,
    OPENING_CHARACTERS,
    is_by_line,
    json_records,
)

# Spark's parser stops at 20 million characters. Cut to this, a text is still too long.
MOST_STRING_BYTES = 19_999_000
_MOST_PARSED_BYTES = 64 << 20  # Spark holds many copies of what it parses.


def has_lines(files: Files, shard: Shard) -> bool:
    return not files.settings.records and is_by_line(
        decoded_head(files, shard, OPENING_CHARACTERS)[0]
    )


def with_short_strings(record: Column, most: int) -> Column:
    """Cut each string of a record after `most` bytes, where an escape counts as one.

    Latin-1 makes a character of each byte. Possessive repeats keep Java's matcher off the stack.
    """
    unit = r'(?:[^"\\]|\\u[0-9a-fA-F]{4}|\\.)'
    string = rf'(?s)("{unit}{{0,{most}}}+[\x80-\xBF]{{0,3}}+)(?:[^"\\]++|\\.)*+("?)'
    cut = F.regexp_replace(F.decode(record.cast("binary"), "ISO-8859-1"), string, "$1$2")
    return F.encode(cut, "ISO-8859-1").cast("string")


def json_texts(files: Files, by_line: bool, numbered: bool) -> DataFrame:
    """CONTENT, SOURCE and ROW of each record. ROW may be null unless it is `numbered`."""
    encoding, content = files.settings.encoding, F.col(CONTENT).cast("string")
    size = F.octet_length(CONTENT)
    is_usual = size <= MOST_STRING_BYTES
    short = with_short_strings(content, MOST_STRING_BYTES)
    if numbered or not (by_line and is_utf8(encoding)):
        cut_at = "\n" if by_line else "{"  # A whole array is often one line.
        parse = partial(json_records, encoding=encoding, cut_at=cut_at, path=files.settings.records)
        records = files.records(parse, 1, cut_at)
        lines = records.select(F.col("c0").alias(CONTENT), SOURCE, ROW)
        usual = content
    else:
        lines = files.raw(files.shards, "line").withColumn(ROW, F.lit(None))
        lines = lines.where(~is_usual | content.rlike(r"\S"))
        not_utf8 = refuse(source_path(), " is not utf-8 text. Name its encoding with --encoding.")
        usual = F.when(~is_invalid(content), content).otherwise(not_utf8)
    too_large = refuse(source_path(), f": a record is over {MOST_RECORD_BYTES >> 20} MiB.")
    text = F.when(is_usual, usual).when(size <= MOST_RECORD_BYTES, short).otherwise(too_large)
    too_full = refuse(
        source_path(),
        f": a record is over {_MOST_PARSED_BYTES >> 20} MiB, and not because of one long string. "
        "Each document must be a record of its own.",
    )
    parsed = F.when(size <= _MOST_PARSED_BYTES, content).otherwise(too_full)
    return lines.select(text.alias(CONTENT), SOURCE, ROW).withColumn(CONTENT, parsed)
