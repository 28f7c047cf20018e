"""Write a visit's rows as a Parquet folder, and mark it complete."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from topicscan.engine.jobs import Visit, account, unpacked
from topicscan.engine.locations import Place
from topicscan.models.folder import json_bytes, parquet_bytes, stamp
from topicscan_udfs.engine.jobs import ROWS, STATUS, TABLE
from topicscan_udfs.errors import InputError

RUN_RECORD, REJECTS, STATE, PENDING = "_run.json", "_rejects", "_state/state.json", "_pending"
FORMAT = "topicscan-output"
FORMAT_VERSION = 1

# Mixtures never repeat, so a dictionary for them is built only to be thrown away.
_WRITER_OPTIONS = {"parquet.enable.dictionary#topics.list.element": "false"}
_SMALL_TABLE = "part-0.parquet"
_INCREMENTAL_NAME = re.compile(
    rf"part-[0-9a-f]{{32}}-.*\.parquet|_state|_SUCCESS|{PENDING}|{REJECTS}|{RUN_RECORD}"
)


def write_rows(visit: Visit, scratch: Place, by: Sequence[str] = ()) -> dict[str, Any]:
    """Run the visit into a folder for each of its tables, and account for its rows.

    Totals are observed in the writing tasks, where Spark counts a retried task once.
    """
    read, totals = Observation(), Observation()
    results = visit.apply(visit.inputs.observe(read, F.count("*").alias("rows_in")))
    writer = results.observe(totals, *visit.totals()).drop(*visit.unwritten).write
    writer.options(**_WRITER_OPTIONS).partitionBy(TABLE, *by).parquet(scratch.uri)
    return read.get | account(totals.get) | {"sums": totals.get}


def rows_folder(scratch: Place) -> Place:
    return scratch / f"{TABLE}={ROWS}"


def empty_file(schema: StructType) -> bytes:
    return parquet_bytes(to_arrow_schema(schema).empty_table())


def move_rows(visit: Visit, scratch: Place, folder: Place) -> None:
    if rows_folder(scratch).entry():
        rows_folder(scratch).rename(folder)
    else:  # With no rows there is no file yet, and readers need one for the schema.
        visit.rows.limit(0).write.parquet(folder.uri)


def read_side_table(
    spark: SparkSession, scratch: Place, name: str, columns: pa.Schema
) -> DataFrame:
    folder = scratch / f"{TABLE}={name}"
    if not folder.entry():
        return spark.createDataFrame([], from_arrow_schema(columns))
    # Each packed row holds megabytes, so the reader must not take thousands at once.
    session = spark.newSession()
    session.conf.set("spark.sql.parquet.columnarReaderBatchSize", 4)
    reader = session.read.schema(f"{STATUS} string").option("recursiveFileLookup", True)
    return unpacked(reader.parquet(folder.literal_uri), columns)


def write_small_table(table: pa.Table, folder: Place) -> None:
    folder.make_folder()
    (folder / _SMALL_TABLE).write(parquet_bytes(table))


def read_small_table(folder: Place, columns: pa.Schema) -> pa.Table:
    if not (file := folder / _SMALL_TABLE).entry():
        return columns.empty_table()
    return pq.ParquetFile(pa.BufferReader(file.read())).read()


def record(kind: str, facts: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": kind, **facts, **stamp()}


def write_record(folder: Place, facts: Mapping[str, Any]) -> None:
    (folder / "_SUCCESS").write(b"")
    (folder / RUN_RECORD).write(json_bytes(facts))


def mark_complete(folder: Place, kind: str, facts: Mapping[str, Any]) -> None:
    names = {"_SUCCESS", *(entry.name for entry in folder.children() if entry.name[0] != ".")}
    write_record(folder, record(kind, facts) | {"files": sorted(names)})


def read_record(folder: Place) -> dict[str, Any] | None:
    """None, unless the folder is marked as a complete output."""
    try:
        found = json.loads((folder / RUN_RECORD).read())
        if found["format"] != FORMAT:
            return None
        if found["format_version"] <= FORMAT_VERSION:
            return found
    except (OSError, KeyError, TypeError, ValueError):
        return None
    raise InputError(
        f"{folder} has the newer format version {found['format_version']}. Upgrade topicscan."
    )


def output_files(folder: Place) -> set[str]:
    """The names that topicscan wrote in `folder`: none, unless it is marked as an output."""
    if (folder / STATE).entry():
        return {
            name
            for name, is_folder, *_ in folder.children()
            if _INCREMENTAL_NAME.fullmatch(name) or (is_folder and "=" in name)
        }
    found = read_record(folder)
    return {RUN_RECORD, *found.get("files", [])} if found else set()
