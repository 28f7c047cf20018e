"""The reader of JSON Lines. Types come from the first lines, to save Spark's pass for them."""

import io
import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from topicscan.engine.faults import refuse
from topicscan.engine.progress import log
from topicscan.input.files import RESERVED, Files, source_path
from topicscan.input.rejects import fault, is_invalid
from topicscan.input.shards import Shard, evenly_spaced
from topicscan.input.text_formats import decoded_head
from topicscan_udfs.engine.rejects import ADVICE, FAULT
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import CONTENT, ROW, is_utf8, numbered_lines
from topicscan_udfs.input.names import plain_name

_PROBED_SHARDS = 32
_LATER_EXAMPLES = 20
_PROBED_BYTES = (1 << 18, 1 << 22, 1 << 26)  # more only while no line is whole


def _first_records(files: Files, shard: Shard) -> list[dict[str, object]]:
    for size in _PROBED_BYTES:
        text, is_whole = decoded_head(files, shard, size)
        lines = io.StringIO(text, newline="").readlines()[: None if is_whole else -1]
        if is_whole or any(map(str.strip, lines)):
            break
    else:
        raise InputError(
            f"{shard.location} starts with a line of over {size >> 20} MiB. JSON Lines has one "
            "object on each line."
        )
    records = []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            records.append(record)
        elif line.strip() and not files.settings.max_rejects:
            raise InputError(
                f"{shard.location}, line {number} is not a JSON object: {line.strip()[:80]!r}. "
                f"JSON Lines has one whole object on each line. {ADVICE}"
            )
    return records


def _later_records(files: Files, records: list[dict[str, object]]) -> list[dict[str, object]]:
    """Examples of the kept columns that have had no value so far, such as a rare label."""
    seen = {
        plain_name(key) for record in records for key in record if record[key] not in (None, [])
    }
    seen.update(plain_name(key) for shard in files.listing.shards for key in shard.partition)
    mentioned = {plain_name(key) for record in records for key in record}
    text = {plain_name(files.settings.text_column)} & mentioned
    found = []
    for name in sorted({*map(plain_name, files.settings.keep), *text} - seen):
        log.info("The first lines have no value of %r, so the input is searched for one.", name)
        has_value = rf'(?iu)"\s*{re.escape(name)}\s*"\s*:\s*+(?!null|\[\s*\])'
        lines = _lines(files.only(files.listing.shards), True).where(
            F.col(CONTENT).rlike(has_value)
        )
        for row in lines.select(CONTENT).take(_LATER_EXAMPLES):
            with suppress(ValueError, TypeError):  # The read itself will report a broken line.
                found.append(dict(json.loads(row[0])))
    return found


def _probe(files: Files) -> tuple[dict[str, list[str]], StructType]:
    """Each column's spellings, and the schema of the spellings that are needed."""
    probed = evenly_spaced([shard for shard in files.listing.shards if shard.size], _PROBED_SHARDS)
    records = [record for shard in probed for record in _first_records(files, shard)]
    if not any(records):
        raise InputError(f"{files.listing.shards[0].location} is empty: it has no JSON object.")
    records += _later_records(files, records)
    spellings = defaultdict(list)
    for key in dict.fromkeys(key for record in records for key in record if key not in RESERVED):
        spellings[plain_name(key)].append(key)

    # All spellings of a column go by the first, so that they get one type.
    needed = {
        key: keys[0] for name, keys in spellings.items() if files.is_needed(name) for key in keys
    }
    examples = [{needed[key]: record[key] for key in record if key in needed} for record in records]
    for record, example in zip(records, examples, strict=True):
        if len(example) < len(needed.keys() & record.keys()):
            raise InputError(
                f"An object in {files.listing.named[0]} has keys that differ only in case: "
                f"{', '.join(record)}. Rename one."
            )
    [(ddl,)] = files.spark.sql(
        "SELECT schema_of_json(:examples)", {"examples": json.dumps(examples)}
    ).collect()
    inferred = files.spark.range(0).select(F.lit(None).cast(ddl)).schema[0].dataType
    assert isinstance(inferred, ArrayType)
    assert isinstance(inferred.elementType, StructType)
    fields = [
        StructField(key, inferred.elementType[first].dataType) for key, first in needed.items()
    ]
    return spellings, StructType(fields)


def _lines(files: Files, has_id: bool) -> DataFrame:
    """CONTENT, SOURCE and ROW of each line that is not blank."""
    encoding = files.settings.encoding
    if not (has_id and is_utf8(encoding)):
        lines = files.records(partial(numbered_lines, encoding=encoding), 1)
        return lines.select(F.col("c0").alias(CONTENT), SOURCE, ROW)
    line = F.col(CONTENT).cast("string")
    checked = F.when(~is_invalid(line), line).otherwise(
        refuse(source_path(), " is not utf-8 text. Name its encoding with --encoding.")
    )
    lines = files.raw(files.shards, "line").where(line.rlike(r"\S"))
    return lines.select(checked.alias(CONTENT), SOURCE, F.lit(None).alias(ROW))


def read_json_lines(files: Files) -> DataFrame:
    spellings, schema = _probe(files)
    lines = _lines(files, has_id=plain_name(files.settings.id_column or "id") in spellings)

    # Alone, a line's parse would stop after its first object. In a list, what follows is noticed.
    wrapped = F.concat(F.lit('{"objects":['), CONTENT, F.lit("]}"))
    envelope = StructType().add("objects", ArrayType(schema)).add("broken", StringType())
    parsed = F.from_json(wrapped, envelope, {"columnNameOfCorruptRecord": "broken"})
    # A generator keeps the optimiser from parsing the line again for each use.
    lines = lines.select("*", F.inline(F.array(parsed)))

    numbered = StructType([StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
    first = F.get("objects", 0)
    is_sound = F.col("broken").isNull() & (F.size("objects") == 1) & first.isNotNull()
    reason = (
        f"a line is not one JSON object, or not of the first lines' types ({schema.simpleString()})"
    )
    record, faults = F.when(is_sound, first.cast(numbered)), []
    if files.faults:
        broken = fault(F.lit(f"{reason}."), F.col(CONTENT))
        faults = [F.when(is_sound, None).otherwise(broken).alias(FAULT)]
    else:
        start = F.regexp_replace(F.substring(CONTENT, 1, 80), r"\p{Cntrl}", " ")
        record = record.otherwise(refuse(source_path(), f": {reason}: ", start, f". {ADVICE}"))
    values = {key: record[f"c{number}"] for number, key in enumerate(schema.names)}
    columns = [
        F.coalesce(*(values.get(key, F.lit(None)) for key in keys)).alias(keys[0].strip())
        for keys in spellings.values()
    ]
    return lines.select(
        *columns, *files.partition_columns([*spellings]), SOURCE, files.position_id(), *faults
    )
