"""Write a job's results for an INPUT into a draft, and say how it went."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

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
from topicscan.output.rows import move_rows, read_side_table, write_rows
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.rejects import REJECT_COLUMNS, REJECTS_TABLE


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


def write_to_scratch(
    source: Source, output: Output, results: Results, draft: Draft, by: Sequence[str] = ()
) -> tuple[Summary, pa.Table]:
    """Returns the summary and the rejects."""
    started, settings = time.monotonic(), source.settings
    with spark_progress(source.spark, output.activity):
        totals = write_rows(results, draft.scratch, by)
    summary, rejects = (
        {"rows_in": totals["rows_in"]} | account(totals),
        REJECT_COLUMNS.empty_table(),
    )
    if summary["rows_in"] != summary["rows_out"]:
        found = read_side_table(source.spark, draft.scratch, REJECTS_TABLE, REJECT_COLUMNS)
        rejects = collect_rejects(found, settings.max_rejects)
    if not summary["rows_in"] and not by:
        log.warning("%s has no rows%s.", source.path, " that match --where" * bool(settings.where))
    return summary | output.findings(totals) | {
        "derived_ids": source.derives_ids,
        "rows_rejected": len(rejects),
        "timings": {"seconds": round(time.monotonic() - started, 3)},
    }, rejects


def write_output(
    source: Source,
    output: Output,
    draft: Draft,
    run: Callable[[Corpus, Job], Results] = run_over,
) -> Summary:
    """Put the rows in the draft, and return its record. The caller marks it complete."""
    corpus = source.for_one_pass()
    results = run(corpus, output.job(corpus.facts))
    summary, rejects = write_to_scratch(source, output, results, draft)
    move_rows(results, draft.scratch, draft.folder)
    if source.settings.max_rejects:
        write_small_table(rejects, draft.folder / REJECTS)
    return {"input": source.path} | summary | output.record
