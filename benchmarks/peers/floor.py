"""Spark's floor: read the text, hop through mapInArrow, and write K floats a row."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession


def write_floats(spark: SparkSession, source: str, out: str, topics: int = 100) -> None:
    def hop(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            floats = np.random.default_rng().random(len(batch) * topics, np.float32)
            lists = pa.ListArray.from_arrays(np.arange(len(batch) + 1) * topics, floats)
            yield pa.record_batch([batch["id"], lists], ["id", "topics"])

    rows = spark.read.parquet(source).select("id", "text")
    schema = f"id {rows.schema['id'].dataType.simpleString()}, topics array<float>"
    # Like ours, it builds no dictionary of floats that never repeat.
    writer = rows.mapInArrow(hop, schema).write.option("parquet.enable.dictionary", "false")
    writer.parquet(out, mode="overwrite")


def bare_session() -> SparkSession:
    builder = SparkSession.builder.config("spark.ui.enabled", "false")
    for key in ("spark.driver.bindAddress", "spark.driver.host"):
        builder = builder.config(key, "127.0.0.1")
    return builder.config("spark.driver.memory", "4g").getOrCreate()


if __name__ == "__main__":
    write_floats(bare_session(), *sys.argv[1:3])
