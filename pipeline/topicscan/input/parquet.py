"""The reader of Parquet."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topicscan.engine.cluster import session_with
from topicscan.engine.corpus import column
from topicscan.input.files import FROM_FOLDERS, Files
from topicscan.input.shards import Shard, evenly_spaced
from topicscan_udfs.engine.rejects import FAULT
from topicscan_udfs.engine.statuses import SOURCE
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.decoding import ROW
from topicscan_udfs.input.names import find_column, require_column

_PROBED_SHARDS = 256
_MOST_FOOTER_BYTES = 1 << 28  # A damaged file may claim any size.
# Spark's reader takes a fixed number of rows at once, however long they are.
_BATCH_BYTES, _USUAL_BATCH_ROWS = 32 << 20, 4096


def _is_partitioned(shards: Sequence[Shard]) -> bool:
    """Whether every folder is a key=value one, with the same keys throughout, as Spark needs."""
    layouts = {(shard.relative.count("/"), *shard.partition) for shard in shards}
    depth, *keys = layouts.pop()
    return not layouts and 0 < len(keys) == depth


def _read(spark: SparkSession, files: Files) -> DataFrame:
    reader = spark.read
    keys = [*files.shards[0].partition] if _is_partitioned(files.listing.shards) else []
    if keys:
        reader = reader.option("basePath", files.listing.root.uri)
    frame = reader.parquet(*(shard.location.literal_uri for shard in files.shards))
    source, row = F.col("_metadata.file_path"), F.col("_metadata.row_index")
    frame = frame.withColumns({SOURCE: source, ROW: row}).drop(FAULT)
    frame = frame.withColumns({key: column(key).alias(key, metadata=FROM_FOLDERS) for key in keys})
    return frame.select("*", *files.partition_columns(frame.columns), files.position_id()).drop(ROW)


def footer(shard: Shard) -> pq.FileMetaData:
    try:
        size = int.from_bytes(shard.location.read(max(0, shard.size - 8))[:4], "little")
        data = shard.location.read(max(0, shard.size - 8 - min(size, _MOST_FOOTER_BYTES)))
        return pq.read_metadata(pa.BufferReader(data))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {shard.location} as Parquet: {error}") from None


def _with_inner_names(fields: Iterable[pa.Field], outer: str = "") -> Iterator[str]:
    for field in fields:
        yield outer + field.name
        if pa.types.is_struct(kind := getattr(field.type, "value_type", field.type)):
            yield from _with_inner_names(kind, f"{outer}{field.name}.")


def _check_columns_agree(files: Files, schemas: dict[str, pa.Schema]) -> None:
    """Spark takes one shard's columns for all, and reads a column that a shard lacks as nulls."""
    names = {file: [*dict.fromkeys(_with_inner_names(each))] for file, each in schemas.items()}
    for wanted in (*files.settings.text_columns, files.settings.id_column or "id"):
        if any(find_column(wanted, each, file) is not None for file, each in names.items()):
            for file, each in names.items():
                require_column(wanted, each, file, " Other files of the input have it.")


def _row_bytes(metadata: pq.FileMetaData) -> float:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return max((group.total_byte_size / max(1, group.num_rows) for group in groups), default=0)


def _timestamp(field: pa.Field) -> Column:
    seconds = (column(field.name).cast("decimal(19, 0)") / 1_000_000_000).cast("decimal(18, 6)")
    if field.type.tz:
        return F.timestamp_seconds(seconds)
    since_1970 = F.make_dt_interval(F.lit(0), F.lit(0), F.lit(0), seconds)
    return F.lit("1970-01-01").cast("timestamp_ntz") + since_1970


def read_parquet(files: Files) -> DataFrame:
    for shard in files.shards:
        if not shard.size:  # Spark would pass over it without a word.
            raise InputError(
                f"Cannot read {shard.location}: it has no bytes, so it is not Parquet."
            )
    schemas, row_bytes = {}, 1.0
    for shard in evenly_spaced(files.shards, _PROBED_SHARDS):
        metadata = footer(shard)
        schemas[str(shard.location)] = metadata.schema.to_arrow_schema()
        row_bytes = max(row_bytes, _row_bytes(metadata))
    _check_columns_agree(files, schemas)

    own: dict[str, int | bool] = {}
    if (rows := max(1, int(_BATCH_BYTES / row_bytes))) < _USUAL_BATCH_ROWS:
        own["spark.sql.parquet.columnarReaderBatchSize"] = rows
        own["spark.sql.execution.arrow.maxRecordsPerBatch"] = rows
    try:
        return _read(session_with(files.spark, own), files)
    except (AnalysisException, Py4JJavaError) as error:
        if "TIMESTAMP(NANOS" not in str(error):
            raise
    # pandas writes nanosecond timestamps, which Spark reads only as integers.
    timestamps = {
        field.name: _timestamp(field)
        for field in next(iter(schemas.values()))
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns"
    }
    session = session_with(files.spark, own | {"spark.sql.legacy.parquet.nanosAsLong": True})
    return _read(session, files).withColumns(timestamps)
