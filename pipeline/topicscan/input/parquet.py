"""Read Parquet files whose columns may differ.

Spark takes one file's columns for all. It reads a column that a file lacks as nulls, and a
timestamp in another unit as it stands. So every file's footer is checked here, and files whose
columns differ are read apart and then joined.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import attrgetter

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from topicscan.input.files import FROM_FOLDERS, Files
from topicscan.input.shards import Shard
from topicscan.spark.cluster import IS_SPARK_3, property_of, session_with
from topicscan.spark.jobs import column
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.readers.parquet import Footer, footers_of
from topicscan_udfs.readers.text_files import ROW
from topicscan_udfs.runtime.jobs import FAULT, SOURCE

_NANOS_AS_LONG = "spark.sql.legacy.parquet.nanosAsLong"
# Spark's reader takes a fixed number of rows at once, however long they are.
_BATCH_BYTES, _USUAL_BATCH_ROWS = 32 << 20, 4096
_UNREADABLE = ("UUID", "TIME", "FLOAT16", "INTERVAL")  # Parquet's types that stop Spark's reader
_QUOTED = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
# The values of partition folders that lose nothing when Spark takes them for a number or a time.
_TYPED_VALUES = (
    re.compile(r"0|-?[1-9]\d*"),
    re.compile(r"-?(0|[1-9]\d{0,6})\.(0|\d{0,7}[1-9])"),
    re.compile(r"\d{4}-\d\d-\d\d( [\d:.]+)?"),
)
_PADDED_KEYS = ("month", "week", "day", "hour", "minute")  # month=01 is a number


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _is_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _is_untyped(kind: pa.DataType) -> bool:
    """Tell whether a column has only nulls or empty lists, so its writer could not type it."""
    return _is_untyped(kind.value_type) if _is_list(kind) else bool(pa.types.is_null(kind))


def _is_within(path: str, outer: Collection[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in outer)


def _plain_type(kind: pa.DataType, stored: pq.ColumnSchema) -> pa.DataType:
    """Return the type of a column's values, without what only Arrow's writer notes about it."""
    if stored.physical_type == "INT96":
        return pa.timestamp("us", "UTC")
    if stored.logical_type.type in ("STRING", "ENUM", "JSON"):
        return pa.string()
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type, stored)
    if pa.types.is_timestamp(kind):
        is_utc = json.loads(stored.logical_type.to_json())["isAdjustedToUTC"]
        return pa.timestamp(kind.unit, "UTC" if is_utc else None)
    if pa.types.is_decimal(kind):
        return pa.decimal128(min(kind.precision, 38), kind.scale)
    if pa.types.is_date(kind):
        return pa.date32()
    if pa.types.is_duration(kind):
        return pa.int64()
    if pa.types.is_unsigned_integer(kind):
        wider = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20)}
        return wider[kind.bit_width]
    return pa.binary() if "BYTE_ARRAY" in stored.physical_type else kind


class _Layout:
    """The columns that some files share. A field's path is spelt a.b.c, in lower case."""

    def __init__(self, footer: bytes, reads_nanoseconds: bool = True) -> None:
        schema = pq.read_metadata(pa.BufferReader(footer)).schema
        self._stored = map(schema.column, range(len(schema)))  # the leaves, in order
        self._reads_nanoseconds = reads_nanoseconds
        self.has_nanoseconds = False
        self.types: dict[str, pa.DataType] = {}  # of the readable fields, by path
        self.unreadable: dict[str, str] = {}  # the reason, by path
        self.columns = pa.struct(self._fields(schema.to_arrow_schema(), ""))
        self.untyped = [path for path, kind in self.types.items() if _is_untyped(kind)]

    def has(self, path: str) -> bool:
        return path in self.types or _is_within(path, self.untyped)

    def _fields(self, fields: Iterable[pa.Field], outer: str) -> Iterator[pa.Field]:
        for field in fields:
            path = outer + field.name.casefold()
            if (kind := self._readable(field.type, path)) is not None:
                self.types[path] = kind
                yield pa.field(field.name, kind)

    def _readable(self, kind: pa.DataType, path: str) -> pa.DataType | None:
        """Return the part of a type that Spark can read, if there is one."""
        kind = getattr(kind, "storage_type", kind)
        if pa.types.is_struct(kind):
            fields = [*self._fields(kind, f"{path}.")]
            return pa.struct(fields) if fields else None
        if pa.types.is_map(kind):
            key, item = self._readable(kind.key_type, path), self._readable(kind.item_type, path)
            return None if key is None or item is None else pa.map_(key, item)
        if kind.num_fields:
            item = self._readable(kind.value_type, path)
            return None if item is None else pa.list_(item)
        stored = next(self._stored)
        kind = _plain_type(kind, stored)
        name = str(stored.logical_type).partition("(")[0].upper()
        if name in _UNREADABLE:
            self.unreadable[path] = (
                f"has the type {name}, which Spark cannot read. Write it as text or a number"
            )
        elif _is_nanoseconds(kind) and not self._reads_nanoseconds:
            self.unreadable[path] = (
                f"has nanoseconds, and the server does not let a client set {_NANOS_AS_LONG}. "
                "Write it in microseconds"
            )
        self.has_nanoseconds |= _is_nanoseconds(kind)
        return None if path in self.unreadable else kind


_ByLayout = Mapping[_Layout, Sequence[Shard]]


def footers(files: Files, shards: Sequence[Shard]) -> list[Footer]:
    """Return the shards' footers. Each is fetched once, however often the input is narrowed."""
    if new := [shard for shard in shards if shard.relative not in files.footers]:
        found = new[0].location.there(footers_of, [(shard.location, shard.size) for shard in new])
        files.footers.update(zip((shard.relative for shard in new), found, strict=True))
    return [files.footers[shard.relative] for shard in shards]


def _partition_keys(shards: Sequence[Shard]) -> list[str]:
    """Return the keys of the folders, if all are key=value ones with the same keys throughout."""
    layouts = {(shard.relative.count("/"), *shard.partition) for shard in shards}
    depth, *keys = layouts.pop()
    return [*map(str, keys)] if not layouts and len(keys) == depth else []


def _is_text(key: str, shards: Sequence[Shard]) -> bool:
    """Tell whether a partition key must be read as text, as zip=01234 must to keep its zero."""
    values = {value for shard in shards if (value := shard.partition[key])}
    if key.casefold() in _PADDED_KEYS:
        values = {re.sub(r"^0(?=\d$)", "", value) for value in values}
    return not any(all(map(form.fullmatch, values)) for form in _TYPED_VALUES)


def _named_paths(files: Files, layouts: Iterable[_Layout]) -> set[str]:
    """Return the fields that a setting or --where names."""
    paths = {path for layout in layouts for path in (*layout.types, *layout.unreadable)}
    structs = {path.rpartition(".")[0] for path in paths}
    asked = set(map(plain_name, files.asked_for))
    condition = _QUOTED.sub(lambda quoted: quoted[1] or " ", files.settings.where or "").casefold()

    def is_in_condition(path: str) -> bool:
        after = r"[\w.(]" if path in structs else r"[\w(]"
        return bool(path and re.search(rf"(?<![\w.]){re.escape(path)}(?!{after})", condition))

    return {path for path in paths if path.strip() in asked or is_in_condition(path)}


def _needs_converting(kind: pa.DataType) -> bool:
    return bool(re.search(r"timestamp\[ns|\bnull\b", str(kind)))


def _family(kind: pa.DataType) -> str:
    """Name the types that can be joined with no loss. Nulls have "", which starts every name."""
    if _is_list(kind):
        return f"lists of {_family(kind.value_type)}"
    if pa.types.is_timestamp(kind):
        return "timestamps with a time zone" if kind.tz else "timestamps without a time zone"
    families = {
        "": pa.types.is_null,
        "integers": pa.types.is_integer,
        "floating-point numbers": pa.types.is_floating,
        "decimals": pa.types.is_decimal,
        "text": pa.types.is_string,
        "dates": pa.types.is_date,
        "structs": pa.types.is_struct,
    }
    return next((name for name, holds in families.items() if holds(kind)), str(kind))


def _check_readable(shards: _ByLayout, named: Collection[str]) -> None:
    for layout, (shard, *_) in shards.items():
        for path, reason in layout.unreadable.items():
            if IS_SPARK_3 and "FLOAT16" in reason:  # Its library cannot even parse the footer.
                raise InputError(
                    f"Spark 3.5 cannot open {shard.location}, whose column {path!r} has the type "
                    "FLOAT16. Write it with 32 bits, or use Spark 4."
                )
            if _is_within(path, named):
                raise InputError(
                    f"The column {path!r} of {shard.location} {reason}, or leave it out."
                )


def _check_present(files: Files, shards: _ByLayout, path: str) -> None:
    """Refuse a file that lacks a column, unless it is from before the column was added."""
    having = [shard for each in shards if each.has(path) for shard in shards[each]]
    lacking = [shard for each in shards if not each.has(path) for shard in shards[each]]
    if not lacking:
        return
    was_added = any(
        max(map(order, lacking)) < min(map(order, having))
        for order in (attrgetter("relative"), attrgetter("modified"))
    )
    if not was_added or files.is_id_or_text(path):
        raise InputError(
            f"{lacking[-1].location} has no column {path!r}, which {having[0].location} has. "
            f"{len(lacking):,} file(s) lack it. Add it to them, or leave them out of the input."
        )
    message = "The column %r is null in %s file(s) from before it was added, such as %s."
    log.warning(message, path, f"{len(lacking):,}", lacking[-1].location)


def _check_one_family(shards: _ByLayout, path: str) -> None:
    """Refuse types that Spark would join by changing values, as it makes 7 of '007'."""
    found = {_family(each.types[path]): shards[each][0] for each in shards if path in each.types}
    fullest = max(found, key=len)
    for family, shard in found.items():
        if not fullest.startswith(family):
            raise InputError(
                f"The column {path!r} holds {family} in {shard.location}, and {fullest} in "
                f"{found[fullest].location}. Write it with one type."
            )


def _stored_type(kind: pa.DataType) -> T.DataType:
    """Return the type that Spark's reader gives to values of this one."""
    if pa.types.is_struct(kind):
        return T.StructType([T.StructField(field.name, _stored_type(field.type)) for field in kind])
    if _is_list(kind):
        return T.ArrayType(_stored_type(kind.value_type))
    if pa.types.is_map(kind):
        return T.MapType(_stored_type(kind.key_type), _stored_type(kind.item_type))
    if _is_nanoseconds(kind):
        return T.LongType()
    if pa.types.is_null(kind):
        return T.IntegerType()
    return from_arrow_type(kind, prefer_timestamp_ntz=True)


def _timestamp(nanoseconds: Column, zone: str | None) -> Column:
    seconds = (nanoseconds.cast("decimal(19, 0)") / 1_000_000_000).cast("decimal(18, 6)")
    if zone:
        return F.timestamp_seconds(seconds)
    since_1970 = F.make_dt_interval(F.lit(0), F.lit(0), F.lit(0), seconds)
    return F.lit("1970-01-01").cast("timestamp_ntz") + since_1970


def _converted(value: Column, kind: pa.DataType, path: str, typed: Collection[str]) -> Column:
    """Undo Spark's reading of nanoseconds as integers, and of a column of only nulls likewise.

    The latter then takes the type that it has in other files, if it is among the `typed`.
    """
    if _is_nanoseconds(kind):
        return _timestamp(value, kind.tz)
    if pa.types.is_null(kind):
        return F.lit(None) if any(_is_within(each, [path]) for each in typed) else value
    if not (kind.num_fields and _needs_converting(kind)):
        return value
    if _is_list(kind):
        return F.transform(value, lambda item: _converted(item, kind.value_type, path, typed))
    if pa.types.is_map(kind):
        return F.transform_values(value, lambda _, item: _converted(item, kind.item_type, path, ()))
    fields = []
    for field in kind:
        inner = _converted(value[field.name], field.type, f"{path}.{field.name.casefold()}", typed)
        fields.append(inner.alias(field.name))
    return F.when(value.isNotNull(), F.struct(*fields))


def _stored_fields(spark: SparkSession, layout: _Layout, example: Shard) -> list[T.StructField]:
    if layout.unreadable:
        return [T.StructField(field.name, _stored_type(field.type)) for field in layout.columns]
    # Only Spark knows its own types, such as vectors.
    return spark.read.parquet(example.location.literal_uri).schema.fields


def _read_groups(
    spark: SparkSession, files: Files, shards: _ByLayout, used: Sequence[str], keys: Sequence[str]
) -> Iterator[DataFrame]:
    """Yield a frame for each group of shards that agree on the types of the `used` fields."""
    groups = defaultdict(list)
    for layout in shards:
        groups[tuple((layout.types.get(path), layout.has(path)) for path in used)].append(layout)
    typed = {path for each in shards for path in each.types if path not in each.untyped} & {*used}
    chosen, from_folders = {shard.relative for shard in files.shards}, {*map(str.casefold, keys)}
    texts = [
        T.StructField(key, T.StringType()) for key in keys if _is_text(key, files.listing.shards)
    ]
    options = {"basePath": files.listing.root.uri} if keys else {}
    for first, *others in groups.values():
        example = shards[first][0]
        stored = _stored_fields(spark, first, example)
        schema = T.StructType([f for f in stored if f.name.casefold() not in from_folders] + texts)
        wanted = [s for layout in (first, *others) for s in shards[layout] if s.relative in chosen]
        uris = [shard.location.literal_uri for shard in wanted or [example]]
        converted = {
            field.name: _converted(column(field.name), field.type, field.name.casefold(), typed)
            for field in first.columns
            if _needs_converting(field.type) and field.name.casefold() not in from_folders
        }
        positions = {SOURCE: F.col("_metadata.file_path"), ROW: F.col("_metadata.row_index")}
        frame = spark.read.schema(schema).options(**options).parquet(*uris)
        frame = frame.withColumns(converted | positions).drop(FAULT)
        yield frame if wanted else frame.where(F.lit(False))


def _union(frames: Sequence[DataFrame], used: Collection[str]) -> DataFrame:
    """Join frames by their columns' names, dropping the unused columns on which they differ."""
    shared = set.intersection(*({(n.casefold(), kind) for n, kind in f.dtypes} for f in frames))
    kept = {name for name, _ in shared}

    def is_kept(name: str) -> bool:
        return name.casefold() in kept or any(_is_within(path, [name.casefold()]) for path in used)

    parts = (frame.select(*map(column, filter(is_kept, frame.columns))) for frame in frames)
    return reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), parts)


def _shards_to_check(files: Files) -> list[Shard]:
    """Return the shards to read, and the newest: a sample or increment has their columns too."""
    listed = files.listing.shards
    newest = [each for each in (listed[-1], max(listed, key=attrgetter("modified"))) if each.size]
    shards = [*{shard.relative: shard for shard in (*files.shards, *newest)}.values()]
    # A file with no rows is often written with no columns, or with no types.
    found = zip(shards, footers(files, shards), strict=True)
    return [shard for shard, footer in found if footer.rows] or shards[:1]


def batch_rows(footer: Footer) -> int:
    """Return how many of a file's rows to read at once."""
    return max(1, min(int(_BATCH_BYTES / max(1.0, footer.row_bytes)), _USUAL_BATCH_ROWS))


def shared_columns(files: Files) -> pa.Schema | None:
    """Return the files' columns, if they have rows and agree on all that the settings name."""
    found = footers(files, _shards_to_check(files))
    layouts = [*map(_Layout, {footer.layout for footer in found})]
    asked = set(map(plain_name, files.asked_for))
    used = {
        frozenset(field for field in layout.columns if plain_name(field.name) in asked)
        for layout in layouts
    }
    has_rows = any(footer.rows for footer in footers(files, files.shards))
    is_readable = not any(asked & layout.unreadable.keys() for layout in layouts)
    return pa.schema(layouts[0].columns) if has_rows and is_readable and len(used) == 1 else None


def _open(files: Files, shards: Sequence[Shard]) -> tuple[SparkSession, _ByLayout]:
    """Return a session that can read the shards, and the shards of each layout."""
    found, by_footer = footers(files, shards), defaultdict(list)
    for shard, footer in zip(shards, found, strict=True):
        by_footer[footer.layout].append(shard)
    properties: dict[str, int | bool] = {}
    if (rows := min(map(batch_rows, found))) < _USUAL_BATCH_ROWS:
        properties["spark.sql.parquet.columnarReaderBatchSize"] = rows
        properties["spark.sql.execution.arrow.maxRecordsPerBatch"] = rows
    layouts = [_Layout(footer) for footer in by_footer]
    if has_nanoseconds := any(layout.has_nanoseconds for layout in layouts):
        properties[_NANOS_AS_LONG] = True  # pandas writes them, and Spark reads them no other way.
    session = session_with(files.spark, properties)
    if has_nanoseconds and property_of(session, _NANOS_AS_LONG) != "true":
        layouts = [_Layout(footer, reads_nanoseconds=False) for footer in by_footer]
    return session, dict(zip(layouts, by_footer.values(), strict=True))


def read_parquet(files: Files) -> DataFrame:
    """Read the shards as one frame, or refuse those that disagree on a column that is used."""
    session, shards = _open(files, _shards_to_check(files))
    keys = _partition_keys(files.listing.shards)
    from_folders = [*map(str.casefold, keys)]
    named = _named_paths(files, shards).difference(from_folders)
    used = sorted({path for layout in shards for path in layout.types if _is_within(path, named)})
    _check_readable(shards, named)
    for path in sorted(named):
        _check_present(files, shards, path)
    for path in used:
        _check_one_family(shards, path)
    frame = _union([*_read_groups(session, files, shards, used, keys)], [*used, *from_folders])
    for key in keys:
        frame = frame.withColumn(key, column(key).alias(key, metadata=FROM_FOLDERS))
    return frame.select("*", *files.partition_columns(frame.columns), files.position_id()).drop(ROW)
