"""Run a pass over the corpus into an output, and say how it went."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pyarrow as pa

from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Visit
from topicscan.engine.progress import log
from topicscan.engine.tracking import spark_progress
from topicscan.input.rejects import collect_rejects
from topicscan.input.source import Source
from topicscan.models.drift import drift_of
from topicscan.output.claims import Draft
from topicscan.output.folders import (
    REJECTS,
    move_rows,
    read_side_table,
    write_rows,
    write_small_table,
)
from topicscan.registry import AnyModel
from topicscan_udfs.engine.rejects import REJECT_COLUMNS, REJECTS_TABLE


class Pass(NamedTuple):
    activity: str
    kind: str  # of the output
    stage: Callable[[Corpus], Visit]
    facts: Summary  # for the record
    decisive: Summary  # what one output must not mix, by the name that a message gives it
    model: AnyModel | None = None


def run_visit(
    work: Workspace, job: Pass, source: Source, rows: Visit, draft: Draft, by: Sequence[str] = ()
) -> tuple[Summary, pa.Table]:
    """Leave the rows in the draft's scratch folder. Returns the summary and the rejects."""
    started, most = time.monotonic(), work.settings.input.max_rejects
    with spark_progress(work.spark, job.activity):
        summary = write_rows(rows, draft.scratch, by)
    rejects = REJECT_COLUMNS.empty_table()
    if summary["rows_in"] != summary["rows_out"]:
        found = read_side_table(work.spark, draft.scratch, REJECTS_TABLE, REJECT_COLUMNS)
        rejects = collect_rejects(found, most)
    if not summary["rows_in"] and not by:
        log.warning(
            "%s has no rows%s.",
            work.location,
            " that match --where" * bool(work.settings.input.where),
        )
    sums = summary.pop("sums")
    if job.model:
        summary["expected_unknown_word_share"] = job.model.vocabulary.unknown_share
        summary["drift"] = drift_of(job.model, summary, sums)
    return summary | {
        "derived_ids": source.derives_ids,
        "rows_rejected": len(rejects),
        "timings": {"seconds": round(time.monotonic() - started, 3)},
    }, rejects


def record_of(work: Workspace, job: Pass, summary: Summary) -> Summary:
    identity = {"model_id": job.model.model_id} if job.model else {}
    return identity | work.origin() | summary | job.facts


def write_pass(work: Workspace, job: Pass, draft: Draft) -> Summary:
    """Put the rows in the draft. The caller marks it complete."""
    rows = job.stage(work.source.for_one_pass())
    summary, rejects = run_visit(work, job, work.source, rows, draft)
    move_rows(rows, draft.scratch, draft.folder)
    if work.settings.input.max_rejects:
        write_small_table(rejects, draft.folder / REJECTS)
    return record_of(work, job, summary)
