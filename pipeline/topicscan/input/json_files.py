"""Read JSON Lines and JSON arrays. Types come from the first records, to save Spark a pass."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice
from operator import and_
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from topicscan.input.columns import (
    MOST_LEVELS,
    is_inside,
    named_in,
    nested_columns,
    quotable,
    require_field,
    too_deep,
)
from topicscan.input.files import (
    RESERVED,
    Files,
    fault,
    is_invalid,
    mentions,
    raw_text,
    source_path,
)
from topicscan.input.shards import Shard, evenly_spaced
from topicscan.spark.cluster import refuse
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import Names, plain_name
from topicscan_udfs.readers.text_files import (
    CONTENT,
    MOST_RECORD_BYTES,
    OPENING_CHARACTERS,
    ROW,
    is_by_line,
    is_utf8,
    json_records,
    objects_in_parts,
    parse_files,
    records_of,
)
from topicscan_udfs.runtime.jobs import ADVICE, FAULT, MOST_CONTENT, SOURCE

# Spark's parser stops at 20 million characters. Cut to this, a text is still too long.
_MOST_STRING_BYTES = 19_999_000
_MOST_PARSED_BYTES = 64 << 20  # Spark holds many copies of what it parses.
_PROBED_SHARDS = 32  # whose first records give the types
_PROBED_BYTES = (1 << 18, 1 << 22)  # more only while no record is whole
_LATER_EXAMPLES, _EXAMPLE_STRING_BYTES = 20, 100  # for a column that those records leave empty
_OUTLINED_SHARDS, _OUTLINED_OBJECTS = 4, 200  # in which a list of records is looked for
_PAGING_KEY = re.compile(r"(?:^|\.)(?:total|startat|offset|page$|count$|next|has_?more|is_?last)")
_PROSE = r"\pL\s+\pL|\p{Lo}{4}"  # two words, or some of a script that has no spaces

Record = dict[str, object]


def has_lines(files: Files, shard: Shard) -> bool:
    """Tell whether a shard has a record on each line."""
    return not files.settings.records and is_by_line(files.head(shard, OPENING_CHARACTERS)[0])


def with_short_strings(record: Column, most: int) -> Column:
    """Cut each string of a record after `most` bytes, where an escape counts as one.

    Latin-1 makes a character of each byte. Possessive repeats keep Java's matcher off the stack.
    """
    unit = r'(?:[^"\\]|\\u[0-9a-fA-F]{4}|\\.)'
    string = rf'(?s)("{unit}{{0,{most}}}+[\x80-\xBF]{{0,3}}+)(?:[^"\\]++|\\.)*+("?)'
    cut = F.regexp_replace(F.decode(record.cast("binary"), "ISO-8859-1"), string, "$1$2")
    return F.encode(cut, "ISO-8859-1").cast("string")


def _json_texts(files: Files, by_line: bool, numbered: bool) -> DataFrame:
    """Return CONTENT, SOURCE and ROW of each record. ROW may be null unless it is `numbered`."""
    encoding, content = files.settings.encoding, F.col(CONTENT).cast("string")
    size = F.octet_length(CONTENT)
    is_usual = size <= _MOST_STRING_BYTES
    short = with_short_strings(content, _MOST_STRING_BYTES)
    if numbered or not (by_line and is_utf8(encoding)):
        cut_at = "\n" if by_line else "{"  # A whole array is often one line.
        records = partial(json_records, path=files.settings.records)
        parse = partial(parse_files, parse=records, width=1, encoding=encoding, cut_at=cut_at)
        lines = files.records(parse, 1, cut_at).select(F.col("c0").alias(CONTENT), SOURCE, ROW)
        usual = content
    else:
        lines = raw_text(files.spark, files.shards).withColumn(ROW, F.lit(None))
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


class _Layout(NamedTuple):
    spellings: dict[str, list[str]]  # of each column
    schema: StructType  # of the spellings that are needed
    by_line: bool
    starts: list[list[Record]]  # the first records of each probed file


@dataclass
class _Outline:
    """What the first top-level objects hold. Names are in their plain form."""

    objects: int = 0
    paths: set[str] = field(default_factory=set)
    lists: dict[str, set[str]] = field(default_factory=dict)  # of objects, with those objects' keys

    def add(self, text: str, file: str, texts: Names) -> bool:
        """Take in the start of a file, and tell whether an object has a text outside its lists."""
        with suppress(InputError):  # It is cut short, or broken. The read itself reports that.
            for parts in islice(objects_in_parts(io.StringIO(text), file), _OUTLINED_OBJECTS):
                self.objects += 1
                for part in parts:
                    self.paths.add(path := plain_name(part.path))
                    if path in texts:
                        return True
                    if part.is_item and part.text and part.text.startswith("{"):
                        keys = json.loads(part.text, parse_int=str)
                        self.lists.setdefault(path, set()).update(map(plain_name, keys))
        return False


def _unwrapped(files: Files) -> Files:
    """Return the files, set to read the list in which an API's answer wraps its records."""
    if files.settings.records:
        return files
    texts, place = [*map(plain_name, files.settings.text_columns)], files.place
    outline, shards = _Outline(), [shard for shard in files.listing.shards if shard.size]
    for shard in evenly_spaced(shards, _OUTLINED_SHARDS):
        before = outline.objects
        for size in _PROBED_BYTES:
            outline.objects = before
            text, is_whole = files.head(shard, size)
            if outline.add(text, str(shard.location), texts):
                return files
            if is_whole or outline.lists or outline.objects > before + 1:
                break

    # As a ticket's comments, such a list is one document. As a page of tickets, it is many.
    for path in outline.lists:
        if all(is_inside(name, path) for name in texts):
            has_id = plain_name(files.id_column) in outline.paths
            is_page = outline.objects == 1 or any(map(_PAGING_KEY.search, outline.paths))
            if is_page and not (has_id or files.settings.lists):
                inner = files.settings.text_columns[0].strip()[len(path) + 1 :]
                raise InputError(
                    f"All the items of {path!r} in {place} would be one document. For a row for "
                    f"each, name the columns without it, as in --text-column {inner}. To join "
                    "them, give --lists passages."
                )
    if named_in({path.partition(".")[0] for path in outline.paths}, texts):
        return files
    fits = {
        path: named_in(keys, files.asked_for)
        for path, keys in outline.lists.items()
        if named_in(keys, texts)
    }
    best = [path for path, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{place} has the column {files.settings.text_columns[0]!r} in the lists "
            f"{', '.join(map(repr, best))}. Choose one with --set input.records={best[0]}."
        )
    if not best:
        return files
    log.info("The rows of %s are the items of its list %r.", place, best[0])
    return replace(files, settings=files.settings.but(records=best[0]))


def _fetched(files: Files, by_line: bool, condition: Column, count: int) -> list[str]:
    """Have Spark fetch some records that meet a condition, with their strings cut short."""
    texts = _json_texts(files, by_line, numbered=False).where(condition)
    short = with_short_strings(F.col(CONTENT), _EXAMPLE_STRING_BYTES)
    return [row[0] for row in texts.select(F.encode(short, "UTF-8").cast("string")).take(count)]


def _first_texts(files: Files, shard: Shard) -> list[str]:
    """Return a shard's first lines, blank ones too, or else the first items of its array."""
    for size in _PROBED_BYTES:
        text, is_whole = files.head(shard, size)
        stream = io.StringIO(text, newline="")
        if by_line := is_by_line(text) and not files.settings.records:
            texts = stream.readlines()[: None if is_whole else -1]
        else:
            texts = []
            with nullcontext() if is_whole else suppress(InputError):  # The last is cut short.
                texts.extend(records_of(stream, str(shard.location), files.settings.records))
        if is_whole or any(map(str.strip, texts)):
            return texts
    return _fetched(files.only([shard]), by_line, F.lit(True), 1)


def _first_records(files: Files, shard: Shard) -> list[Record]:
    records = []
    for number, text in enumerate(_first_texts(files, shard), 1):
        record, reason = None, "is not a JSON object"
        try:
            with suppress(ValueError):
                record = json.loads(text)
        except RecursionError:
            reason = "is nested too deeply"
        if isinstance(record, dict):
            records.append(record)
        elif text.strip() and not files.settings.max_rejects:
            raise InputError(
                f"{shard.location}, {'line' if has_lines(files, shard) else 'item'} {number} "
                f"{reason}: {text.strip()[:80]!r}. A file must have one whole object on each line, "
                f"or be an array of objects. {ADVICE}"
            )
    return records


def _fields(value: object, wanted: Names, outer: str = "") -> Iterator[tuple[str, object]]:
    """Yield each key as a.b.c, with its value. Only objects with a wanted name are entered."""
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            yield outer + key, inner
            if any(is_inside(name, outer + key) for name in wanted):
                yield from _fields(inner, wanted, f"{outer}{key}.")


def _later_records(files: Files, by_line: bool, records: list[Record]) -> list[Record]:
    """Find examples of the needed columns that have had no value so far, such as a rare label."""
    fields = [*_fields(records, files.asked_for)]
    mentioned = {plain_name(name) for name, _ in fields}
    seen = {plain_name(name) for name, value in fields if value not in (None, [])}
    seen.update(plain_name(key) for shard in files.listing.shards for key in shard.partition)
    texts = {*map(plain_name, files.settings.text_columns)}
    # With no sign of any text column, a name is mistyped, which is better said at once.
    if not any(name == key or is_inside(name, key) for name in texts for key in mentioned):
        texts = set()
    found = []
    for name in sorted({*map(plain_name, files.settings.keep), *texts} - seen):
        log.info("The first lines have no value of %r, so the input is searched for one.", name)
        has_value = F.lit(True)
        for part in map(re.escape, name.split(".")):
            key = rf'[".]\s*{part}(?:\.|' if "." in name else rf'"\s*{part}(?:'
            has_value &= F.col(CONTENT).rlike(rf'(?iu){key}\s*"\s*:\s*+(?!null|\[\s*\]))')
        for text in _fetched(files.only(files.listing.shards), by_line, has_value, _LATER_EXAMPLES):
            # The read itself will report a broken line.
            with suppress(ValueError, TypeError, RecursionError):
                found.append(dict(json.loads(text)))
    return found


def _is_too_deep(value: object, room: int = MOST_LEVELS) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return room == 0 or any(_is_too_deep(each, room - 1) for each in members)


def _needed_part(files: Files, name: str, value: object, is_whole: bool) -> object:
    """Return a value without its unused fields, whose types then cannot break a record."""
    if is_whole:
        if _is_too_deep(value):
            raise too_deep(name, files.place)
        return value
    if isinstance(value, list):
        return [_needed_part(files, name, each, False) for each in value if isinstance(each, dict)]
    if not isinstance(value, dict):
        return None
    asked_for, part = [*map(plain_name, files.asked_for)], {}
    for key, inner in value.items():
        path = f"{name}.{key}"
        is_named = plain_name(path) in asked_for
        if is_named or any(is_inside(each, path) for each in asked_for):
            part[key] = _needed_part(files, path, inner, is_named)
    return part


def _inferred(files: Files, examples: list[Record]) -> StructType:
    # Not by SQL with a parameter, which is left unbound in a session with Delta and Iceberg.
    [(ddl,)] = files.spark.range(1).select(F.schema_of_json(json.dumps(examples))).collect()
    inferred = files.spark.range(0).select(F.lit(None).cast(ddl)).schema[0].dataType
    assert isinstance(inferred, ArrayType)
    assert isinstance(inferred.elementType, StructType)
    return inferred.elementType


def _probe(files: Files) -> _Layout:
    """Find the input's columns, and the types of those that are needed."""
    probed = evenly_spaced([shard for shard in files.listing.shards if shard.size], _PROBED_SHARDS)
    starts = [_first_records(files, shard) for shard in probed]
    records = [record for start in starts for record in start]
    if not any(records):
        raise InputError(f"{files.listing.shards[0].location} is empty: it has no JSON object.")
    by_line = all(has_lines(files, shard) for shard in probed)
    records += _later_records(files, by_line, records)
    spellings = defaultdict(list)
    for key in dict.fromkeys(key for record in records for key in record):
        spellings[plain_name(key)].append(key)

    whole = {name for name in spellings if name not in RESERVED and files.is_needed(name)}
    nested = [name for name in files.asked_for if plain_name(name) not in spellings]
    names = [*{plain_name(name): name for name, _ in _fields(records, nested)}.values()]
    in_part = set()
    for name in nested:
        if outer := {key for key in spellings if is_inside(name, key)}:
            require_field(name, names, files.place)
            in_part |= outer

    # All spellings of a column go by the first, so that they get one type.
    needed = {
        key: keys[0] for name, keys in spellings.items() if name in whole | in_part for key in keys
    }
    examples = []
    for record in records:
        example = {
            needed[key]: _needed_part(files, key, value, plain_name(key) in whole)
            for key, value in record.items()
            if key in needed
        }
        if len(example) < len(needed.keys() & record.keys()):
            raise InputError(
                f"An object in {files.place} has keys that differ only in case: "
                f"{', '.join(record)}. Rename one."
            )
        examples.append(example)
    types = _inferred(files, examples)
    fields = [StructField(key, types[first].dataType) for key, first in needed.items()]
    return _Layout(spellings, StructType(fields), by_line, starts)


def _columns(files: Files, record: Column, layout: _Layout) -> dict[str, Column]:
    """Return a parsed record's columns and wanted fields, with each column's spellings joined."""
    values = {key: record[f"c{number}"] for number, key in enumerate(layout.schema.names)}
    columns, read = {}, StructType()
    for keys in layout.spellings.values():
        name = keys[0].strip()
        columns[name] = F.coalesce(*(values.get(key, F.lit(None)) for key in keys))
        if keys[0] in values:
            read.add(name, layout.schema[keys[0]].dataType)
    # Taken here, since Elasticsearch's dumps have every field under the reserved name _source.
    columns |= nested_columns(read, files.asked_for, files.place, columns.__getitem__)
    return {name: each for name, each in columns.items() if plain_name(name) not in RESERVED}


def _copies_a_cut_string(files: Files, columns: dict[str, Column]) -> Column:
    """Tell whether the id or a kept value was cut. A text that was cut is too long either way."""
    copied = {*map(plain_name, [files.id_column, *files.settings.keep])}
    values = (each.cast("string") for name, each in columns.items() if plain_name(name) in copied)
    size = F.octet_length(F.concat_ws("", *values))
    return (F.octet_length(CONTENT) >= _MOST_STRING_BYTES) & (size >= _MOST_STRING_BYTES)


def _renaming(files: Files, record: Column, layout: _Layout) -> Column:
    """Return the fault of a record that has a new key in place of the text or a --where column.

    A missing key alone is no fault, since many writers leave out nulls.
    """
    keys, texts = layout.schema.names, files.settings.text_columns

    def fault_of(wanted: Names, pattern: str) -> Column:
        """The new key's value must have the `pattern`. With none, no row may omit the column."""
        has_key = {*wanted}.intersection
        usual = [row for start in layout.starts if any(map(has_key, start)) for row in start]
        if not usual or not (pattern or all(map(has_key, usual))):
            return F.lit(None)
        known = sorted({key for row in usual for key in row})
        pairs = F.from_json(CONTENT, "map<string, string>")
        new = F.map_filter(pairs, lambda key, value: ~key.isin(known) & value.rlike(pattern))
        lacks = ~F.arrays_overlap(F.map_keys(pairs), F.array(*map(F.lit, wanted)))
        start, end = f"a record has no key {wanted[0]!r}, but has '", "'. Give both one name"
        reason = F.when(lacks, F.concat(F.lit(start), F.get(F.map_keys(new), 0), F.lit(end)))
        nulls = (record[f"c{keys.index(key)}"].isNull() for key in wanted)
        return F.when(reduce(and_, nulls), reason)  # Other records are not parsed again.

    of_text = [key for key in keys if named_in({plain_name(key)}, texts)]
    read = (each for each in layout.spellings.values() if each[0] in keys)
    tested = (each for each in read if mentions(files.settings.where, each[0]))
    return F.coalesce(fault_of(of_text, _PROSE), *(fault_of(each, "") for each in tested))


def read_json_lines(files: Files) -> DataFrame:
    """Read JSON Lines, arrays of objects, or the lists in which an API wraps its records."""
    files = _unwrapped(files)
    spellings, schema, by_line, _ = layout = _probe(files)
    lines = _json_texts(files, by_line, not (files.settings.id_column or "id" in spellings))

    # Alone, a line's parse would stop after its first object. In a list, what follows is noticed.
    wrapped = F.concat(F.lit('{"objects":['), CONTENT, F.lit("]}"))
    envelope = StructType().add("objects", ArrayType(schema)).add("broken", StringType())
    parsed = F.from_json(wrapped, envelope, {"columnNameOfCorruptRecord": "broken"})
    # A generator keeps the optimiser from parsing the line again for each use.
    lines = lines.select("*", F.inline(F.array(parsed)))

    numbered = StructType([StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
    first = F.get("objects", 0).cast(numbered)
    is_parsed = F.col("broken").isNull() & (F.size("objects") == 1) & first.isNotNull()
    is_cut = _copies_a_cut_string(files, _columns(files, first, layout))
    renaming = _renaming(files, first, layout)
    is_sound = is_parsed & ~is_cut & renaming.isNull()
    unit = "line" if by_line else "record"
    too_full = F.lit(f"a {unit} has over 19 MB in its id and kept columns")
    reason = F.when(is_parsed, F.coalesce(renaming, too_full)).otherwise(
        f"a {unit} is not one JSON object, or not of the first {unit}s' types "
        f"({schema.simpleString()})"
    )
    record, faults = F.when(is_sound, first), []
    if files.faults:
        broken = fault(F.concat(reason, F.lit(".")), F.substring(CONTENT, 1, MOST_CONTENT))
        faults = [F.when(is_sound, None).otherwise(broken).alias(FAULT)]
    else:
        start = quotable(F.col(CONTENT))
        record = record.otherwise(refuse(source_path(), ": ", reason, ": ", start, f". {ADVICE}"))
    lines = lines.select(record.alias("record"), SOURCE, ROW, *faults)
    columns = _columns(files, F.col("record"), layout)
    return files.select(lines, columns, files.position_id(), *files.faults)
