"""Share out the rows of a large file that only one task can read."""

from pyspark.sql import DataFrame

from topicscan.engine.cluster import cluster_cores
from topicscan.input.files import Files
from topicscan.input.json_text import has_lines
from topicscan.input.parquet import footers
from topicscan.input.shards import is_compressed
from topicscan_udfs.input.decoding import is_utf8

# Below these sizes the shuffle costs more than it gains. Parquet is far quicker to read.
_LEAST_TEXT_BYTES, _LEAST_PARQUET_BYTES = 1 << 20, 16 << 20
_BYTES_PER_TASK = 64 << 20


def _is_lumpy(files: Files, fair_share: float, derives_ids: bool) -> bool:
    largest, kind = max(files.shards, key=lambda shard: shard.size), files.listing.format
    if largest.size <= max(1.5 * fair_share, _LEAST_TEXT_BYTES):
        return False
    if kind == "parquet":
        group_bytes = largest.size / max(1, footers(files, [largest])[0].row_groups)
        return group_bytes > max(1.5 * fair_share, _LEAST_PARQUET_BYTES)
    if kind == "jsonl":
        is_plain = is_utf8(files.settings.encoding) and not is_compressed(largest.relative)
        return derives_ids or not (is_plain and has_lines(files, largest))
    return kind != "txt"


def spread(frame: DataFrame, files: Files, derives_ids: bool) -> DataFrame:
    cores, size = (
        cluster_cores(files.spark),
        sum(shard.size for shard in files.shards),
    )
    if not _is_lumpy(files, size / cores, derives_ids):
        return frame
    return frame.repartition(max(cores, size // _BYTES_PER_TASK))
