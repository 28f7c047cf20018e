"""Write a job's results for an INPUT into a draft, and say how it went."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from topicscan.engine.cluster import is_local
from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Summary
from topicscan.engine.faults import write_faults
from topicscan.engine.jobs import Results, run_over
from topicscan.engine.progress import log
from topicscan.engine.totals import account
from topicscan.engine.tracking import spark_progress
from topicscan.input.rejects import collect_rejects
from topicscan.input.source import Source
from topicscan.output.claims import Draft
from topicscan.output.folders import REJECTS, write_small_table
from topicscan.output.outputs import Output
from topicscan.output.publishing import Target, publishing
from topicscan.output.rows import give_schema, rows_folder, side_table, write_rows
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.rejects import REJECT_COLUMNS, REJECTS_TABLE
from topicscan_udfs.engine.statuses import STATUS, STATUSES
from topicscan_udfs.errors import InputError


@contextmanager
def drafting(source: Source, targets: Sequence[Target], overwrite: bool) -> Iterator[list[Draft]]:
    """`publishing`, apart from the input, for results that Spark writes."""
    with publishing(targets, source.locations, overwrite) as drafts, write_faults():
        yield drafts


def set_rejects_aside(source: Source, draft: Draft | None = None) -> None:
    """For work that reads its input more than once. A model holds no document's text."""
    if most := source.reading.max_rejects:
        rejects = collect_rejects(source.rejects(), most)
        if draft:
            write_small_table(rejects.drop_columns("content"), draft.folder / REJECTS)


def summary_of(
    source: Source, output: Output, totals: Summary, rejected: int, started: float
) -> Summary:
    summary = account(totals)
    rows_in = totals.get("rows_in", summary["rows_out"] + rejected)
    return {
        "rows_in": rows_in,
        **summary,
        **output.findings(totals),
        "derived_ids": source.derives_ids,
        "rows_rejected": rejected,
        "timings": {"seconds": round(time.monotonic() - started, 3)},
    }


def idle_summary() -> Summary:
    """Of an incremental run that had nothing to read."""
    return {"rows_in": 0, **account(dict.fromkeys(STATUSES, 0)), "rows_rejected": 0, "drift": None}


def warn_of_no_rows(source: Source) -> None:
    matching = " that match --where" if source.settings.where else ""
    log.warning("%s has no rows%s.", source.path, matching)


def _check_all_arrived(source: Source, folder: Location, rows: int) -> None:
    """Where machines have disks of their own, each task succeeds, and its rows stay there."""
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
    """Returns the summary and the rejects."""
    started, rejects = time.monotonic(), REJECT_COLUMNS.empty_table()
    with spark_progress(source.spark, output.activity):
        totals = write_rows(results, scratch, by)
    _check_all_arrived(source, rows_folder(scratch), rows := account(totals)["rows_out"])
    if totals["rows_in"] != rows:
        with side_table(source.spark, scratch, REJECTS_TABLE, REJECT_COLUMNS) as found:
            rejects = collect_rejects(found, source.settings.max_rejects)
    if not totals["rows_in"] and not by:
        warn_of_no_rows(source)
    return summary_of(source, output, totals, len(rejects), started), rejects


def write_output(
    source: Source,
    output: Output,
    draft: Draft,
    run: Callable[[Corpus, Job], Results] = run_over,
) -> Summary:
    """Put the rows in the draft, and return its record. The caller marks it complete."""
    corpus = source.for_one_pass()
    results = run(corpus, output.job(corpus.facts))
    summary, rejects = write_to_scratch(source, output, results, draft.work)
    if not summary["rows_out"]:
        give_schema(results, draft.work)
    if source.settings.max_rejects:
        write_small_table(rejects, draft.folder / REJECTS)
    return {"input": source.path} | summary | output.record
