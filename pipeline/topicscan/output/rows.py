"""Write a job's results for an INPUT into a draft, and say how it went."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import ArrayType

from topicscan.input.files import collect_rejects
from topicscan.input.shards import Shard
from topicscan.input.source import Source
from topicscan.output.drafts import RESULT, Draft, Target, publishing
from topicscan.output.records import REJECTS, Output, parquet_file, write_small_table
from topicscan.spark.cluster import (
    cluster_cores,
    from_arrow,
    is_local,
    present_cores,
    session_for_now,
    spark_progress,
    write_faults,
)
from topicscan.spark.driver import Summary, summarise_totals, usable_cores
from topicscan.spark.jobs import TABLE, Results, check_no_collision, run_over
from topicscan.spark.progress import log
from topicscan.spark.storage import parquet_codec
from topicscan.spark.tasks import run_tasks
from topicscan_udfs.direct import Attempt, DirectScan, Piece
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import (
    REJECT_COLUMNS,
    REJECTS_TABLE,
    STATUS,
    STATUSES,
    side_column,
)
from topicscan_udfs.runtime.locations import Location, move_files

# Mixtures never repeat, so a dictionary for them is built only to be thrown away.
_WRITER_OPTIONS = {"parquet.enable.dictionary#topics.list.element": "false"}

NO_REJECTS = REJECT_COLUMNS.empty_table()


def rows_folder(scratch: Location) -> Location:
    return scratch / RESULT


def _with_side_tables_as_json(frame: DataFrame, tables: Sequence[str]) -> DataFrame:
    """Add TABLE, and put each side table's rows as JSON in their unused STATUS.

    Only Spark's committer makes a retried task count once, so side tables go through it too. It
    gives all files of one write the same columns, and an output must not gain any.
    """
    sides = {name: F.col(side_column(name)) for name in tables}
    names = (F.when(rows.isNotNull(), name) for name, rows in sides.items())
    return frame.withColumns(
        {
            TABLE: F.coalesce(*names, F.lit(RESULT.removeprefix(f"{TABLE}="))),
            STATUS: F.coalesce(STATUS, *map(F.to_json, sides.values())),
        }
    )


def write_rows(results: Results, scratch: Location, by: Sequence[str] = ()) -> Summary:
    """Write each of a job's tables to a folder in `scratch`, and return its totals and `rows_in`.

    They are observed in the writing tasks, where Spark counts a retried task once.
    """
    read, totals = Observation(), Observation()
    frame = results.apply(results.inputs.observe(read, F.count("*").alias("rows_in")))
    frame, folder = frame.observe(totals, *results.totals()), rows_folder(scratch)
    if results.side_tables:
        frame = _with_side_tables_as_json(frame, [*results.side_tables])
        folder, by = scratch, [TABLE, *by]
    writer = frame.drop(*results.unwritten).write.options(**_WRITER_OPTIONS)
    writer.parquet(folder.uri, "append", partitionBy=[*by] or None)
    return read.get | totals.get


def _side_folder(scratch: Location, column: str) -> Location:
    return scratch / column.lstrip("_")  # Spark would skip a name with the underscore.


def own_side_table(scratch: Location, name: str) -> pa.Table | None:
    """Read a side table that the driver itself has written, if it has."""
    if not (folder := _side_folder(scratch, side_column(name))).entry():
        return None
    [file] = folder.children()
    return parquet_file((folder / file.name).read()).read()


@contextmanager
def side_table(
    spark: SparkSession, scratch: Location, name: str, columns: pa.Schema
) -> Iterator[DataFrame]:
    """Yield a side table that a scan left in `scratch`."""
    folder, schema = scratch / f"{TABLE}={name}", from_arrow_schema(columns)
    if (typed := _side_folder(scratch, side_column(name))).entry():
        yield spark.read.schema(schema).parquet(typed.literal_uri)
        return
    if not folder.entry():
        yield from_arrow(spark, columns.empty_table())
        return
    # Each row holds megabytes, so the reader must not take thousands at once.
    with session_for_now(spark, {"spark.sql.parquet.columnarReaderBatchSize": 4}) as session:
        reader = session.read.schema(f"{STATUS} string").option("recursiveFileLookup", True)
        rows = F.from_json(STATUS, ArrayType(schema), {"mode": "FAILFAST"})
        yield reader.parquet(folder.literal_uri).select(F.inline(rows))


def write_schema_file(results: Results, scratch: Location) -> None:
    """Write a file with no rows, from which readers can take the schema."""
    results.rows.limit(0).write.parquet(rows_folder(scratch).uri, "overwrite")


@contextmanager
def drafting(source: Source, targets: Sequence[Target], overwrite: bool) -> Iterator[list[Draft]]:
    """Publish results that Spark writes, as `publishing` does, apart from the input."""
    with publishing(targets, source.locations, overwrite) as drafts, write_faults():
        yield drafts


def set_rejects_aside(source: Source, draft: Draft | None = None) -> None:
    """Check the broken rows of an input that is read again, and list them, textless, in `draft`."""
    if most := source.reading.max_rejects:
        rejects = collect_rejects(source.rejects(), most)
        if draft:
            write_small_table(rejects.drop_columns("content"), draft.folder / REJECTS)


def updated_rejects(earlier: pa.Table, redone: Sequence[str], new: pa.Table) -> pa.Table:
    """Return the earlier rejects, but for those of the `redone` files, and then the new ones."""
    is_redone = pc.field("file").isin(pa.array(redone, pa.string()))
    return pa.concat_tables([earlier.filter(~is_redone), new])


def summary_of(
    source: Source,
    output: Output,
    totals: Summary,
    rejected: int,
    started: float,
    read_by: str = "spark",
) -> Summary:
    summary = summarise_totals(totals)
    return {
        "rows_in": totals.get("rows_in", summary["rows_out"] + rejected),
        **summary,
        **output.findings(totals),
        "read_by": read_by,
        "derived_ids": source.derives_ids,
        "rows_rejected": rejected,
        "timings": {"seconds": round(time.monotonic() - started, 3)},
    }


def idle_summary() -> Summary:
    """Return the summary of an incremental run that had nothing to read."""
    return {
        "rows_in": 0,
        **summarise_totals(dict.fromkeys(STATUSES, 0)),
        "rows_rejected": 0,
        "drift": None,
    }


def warn_of_no_rows(source: Source) -> None:
    matching = " that match --where" if source.settings.where else ""
    log.warning("%s has no rows%s.", source.path, matching)


def _check_all_arrived(source: Source, folder: Location, rows: int) -> None:
    """Refuse a folder that lacks rows, as when each machine has written to a disk of its own."""
    if folder.origin or is_local(source.spark) or not rows:
        return
    reader = source.spark.read.schema(f"{STATUS} string")
    if not folder.entry() or reader.parquet(folder.literal_uri).count() != rows:
        raise InputError(
            f"The executors wrote their rows to {folder.parent.parent} on disks that are not "
            "shared. Choose a place that all machines reach, such as HDFS or an object store."
        )


def write_to_scratch(
    source: Source, output: Output, results: Results, scratch: Location, by: Sequence[str] = ()
) -> tuple[Summary, pa.Table]:
    """Run a job into `scratch`, and return the summary and the rejects."""
    started, rejects = time.monotonic(), NO_REJECTS
    with spark_progress(source.spark, output.activity):
        totals = write_rows(results, scratch, by)
    rows = summarise_totals(totals)["rows_out"]
    _check_all_arrived(source, rows_folder(scratch), rows)
    if totals["rows_in"] != rows:
        with side_table(source.spark, scratch, REJECTS_TABLE, REJECT_COLUMNS) as found:
            rejects = collect_rejects(found, source.settings.max_rejects)
    if not totals["rows_in"] and not by:
        warn_of_no_rows(source)
    return summary_of(source, output, totals, len(rejects), started), rejects


def _attempts_on_executors(
    spark: SparkSession, activity: str, scan: DirectScan, tasks: Sequence[Sequence[Piece]]
) -> list[Attempt] | None:
    """Run the tasks, and return what Spark accepted of each, or None if one lacks its files."""
    first = tasks[0][:1]
    if not is_local(spark) or scan.attempts[0] or first[0].file[0]:  # Find that out early.
        probes = [first] * present_cores(spark)
        if not all(run_tasks(spark, "Looking for the files", scan.reaches, probes)):
            return None
    attempts = run_tasks(spark, activity, scan.run, tasks)
    return [*filter(None, attempts)] if all(attempts) else None


def write_directly(
    source: Source,
    output: Output,
    scratch: Location,
    copied: Mapping[str, str] | None = None,
    folder_of: Callable[[Shard], str] = lambda shard: "",
) -> Summary | None:
    """Run a job into `scratch` without passing its rows through the JVM, or else return None.

    `copied` gives the copied columns their names, and `folder_of` each file's rows their folder.
    """
    drafts, started = scratch / "attempts", time.monotonic()
    if not (source.direct and drafts.address):
        return None
    job, codec = (
        output.job(source.facts),
        "snappy" if source.is_small else parquet_codec(source.spark),
    )
    if job.network_probe or not codec:
        return None
    check_no_collision(source, job.columns.names)
    copied = copied or {name: name for name in source.copied}
    scan = DirectScan(job, source.direct.selection, copied, drafts.address, codec)
    drafts.make_folder()
    if source.table:
        folder = folder_of(source.shards[0])
        attempts = [scan.write(((folder, b) for b in source.table.to_batches()), usable_cores())]
    else:
        tasks = source.direct.tasks(cluster_cores(source.spark), folder_of)
        if not (
            attempts := _attempts_on_executors(source.spark, output.activity, scan, tasks) or []
        ):
            log.info("The executors cannot open the files themselves, so Spark reads them.")
            return None
    moves, totals, sides = [], Counter[str](), {*map(side_column, job.side_tables)}
    for number, attempt in enumerate(attempts):
        totals.update(attempt.totals)
        for name, folder in attempt.files.items():
            place = (
                _side_folder(scratch, folder) if folder in sides else rows_folder(scratch) / folder
            )
            moves.append((drafts / name, place / f"part-{number:05}-{name}"))
    scratch.there(move_files, moves)
    return summary_of(
        source, output, dict(totals), 0, started, "driver" if source.table else "tasks"
    )


def write_output(source: Source, output: Output, draft: Draft) -> Summary:
    """Put the rows in the draft, and return its record. The caller marks it complete."""
    if not (summary := write_directly(source, output, draft.work)):
        corpus = source.for_one_pass()
        results = run_over(corpus, output.job(corpus.facts))
        summary, rejects = write_to_scratch(source, output, results, draft.work)
        if not summary["rows_out"]:
            write_schema_file(results, draft.work)
        if source.settings.max_rejects:
            write_small_table(rejects, draft.folder / REJECTS)
    return {"input": source.path} | summary | output.record
