"""The reader of JSON Lines, and of JSON files that are an array of objects."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from topicscan.engine.faults import refuse
from topicscan.input.files import RESERVED, Files, source_path
from topicscan.input.json_text import MOST_STRING_BYTES, json_texts
from topicscan.input.json_types import probe, unwrapped
from topicscan.input.nested import nested_columns
from topicscan.input.rejects import fault
from topicscan_udfs.engine.rejects import ADVICE, FAULT, MOST_CONTENT
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.input.decoding import CONTENT, ROW
from topicscan_udfs.input.names import plain_name


def _columns(
    files: Files, record: Column, spellings: dict[str, list[str]], schema: StructType
) -> dict[str, Column]:
    values = {key: record[f"c{number}"] for number, key in enumerate(schema.names)}
    columns = {
        keys[0].strip(): F.coalesce(*(values.get(key, F.lit(None)) for key in keys))
        for keys in spellings.values()
    }
    read = StructType(
        [
            StructField(keys[0].strip(), schema[keys[0]].dataType)
            for keys in spellings.values()
            if keys[0] in values
        ]
    )
    # Taken here, since Elasticsearch's dumps have every field under the reserved name _source.
    place = str(files.listing.named[0])
    columns |= nested_columns(read, files.asked_for, place, columns.__getitem__)
    return {name: each for name, each in columns.items() if plain_name(name) not in RESERVED}


def _copies_a_cut_string(files: Files, columns: dict[str, Column]) -> Column:
    """A text that was cut is too long either way, but a kept value must be whole."""
    copied = {*map(plain_name, [files.settings.id_column or "id", *files.settings.keep])}
    values = (each.cast("string") for name, each in columns.items() if plain_name(name) in copied)
    return (F.octet_length(CONTENT) >= MOST_STRING_BYTES) & (
        F.octet_length(F.concat_ws("", *values)) >= MOST_STRING_BYTES
    )


def read_json_lines(files: Files) -> DataFrame:
    files = unwrapped(files)
    spellings, schema, by_line = probe(files)
    lines = json_texts(files, by_line, not (files.settings.id_column or "id" in spellings))

    # Alone, a line's parse would stop after its first object. In a list, what follows is noticed.
    wrapped = F.concat(F.lit('{"objects":['), CONTENT, F.lit("]}"))
    envelope = StructType().add("objects", ArrayType(schema)).add("broken", StringType())
    parsed = F.from_json(wrapped, envelope, {"columnNameOfCorruptRecord": "broken"})
    # A generator keeps the optimiser from parsing the line again for each use.
    lines = lines.select("*", F.inline(F.array(parsed)))

    numbered = StructType([StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
    first = F.get("objects", 0).cast(numbered)
    is_parsed = F.col("broken").isNull() & (F.size("objects") == 1) & first.isNotNull()
    is_sound = is_parsed & ~_copies_a_cut_string(files, _columns(files, first, spellings, schema))
    unit = "line" if by_line else "record"
    reason = F.when(is_parsed, f"a {unit} has over 19 MB in its id and kept columns").otherwise(
        f"a {unit} is not one JSON object, or not of the first {unit}s' types "
        f"({schema.simpleString()})"
    )
    record, faults = F.when(is_sound, first), []
    if files.faults:
        broken = fault(F.concat(reason, F.lit(".")), F.substring(CONTENT, 1, MOST_CONTENT))
        faults = [F.when(is_sound, None).otherwise(broken).alias(FAULT)]
    else:
        start = F.regexp_replace(F.substring(CONTENT, 1, 80), r"\p{Cntrl}", " ")
        record = record.otherwise(refuse(source_path(), ": ", reason, ": ", start, f". {ADVICE}"))
    lines = lines.select(record.alias("record"), SOURCE, ROW, *faults)
    columns = _columns(files, F.col("record"), spellings, schema)
    return lines.select(
        *(each.alias(name) for name, each in columns.items()),
        *files.partition_columns([*columns]),
        SOURCE,
        files.position_id(),
        *files.faults,
    )
