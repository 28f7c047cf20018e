"""From the merged notes of a scan to the report's findings. This needs no Spark."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.engine.in_memory import draws_of, run_in_memory
from topicscan.engine.progress import log
from topicscan.models.content import clipped
from topicscan.report.examples import candidates_each, distinct_examples
from topicscan.report.findings import Breakdown, Findings
from topicscan_udfs.engine.running import side_column
from topicscan_udfs.report.job import (
    BOILERPLATE,
    EXAMPLE,
    FAILURE,
    NOTES_TABLE,
    SUM,
    TALLIES,
    WEIGHT_SCALE,
    NotesJob,
)
from topicscan_udfs.text.weighing import ModelJob

if TYPE_CHECKING:
    from topicscan.report.categories import Grouping


def _tally(sums: np.ndarray, name: str) -> np.ndarray:
    return sums[:, TALLIES.index(name) - len(TALLIES)]


def _means(sums: np.ndarray) -> np.ndarray:
    documents = _tally(sums, "documents")[:, None]
    return sums[:, : -len(TALLIES)] / WEIGHT_SCALE / np.where(documents, documents, np.nan)


def _breakdown(grouping: Grouping, sums: np.ndarray) -> Breakdown:
    shown, rest = np.split(sums, [len(grouping.labels)])
    counts = zip(grouping.reasons, _tally(rest, "rows").tolist(), strict=True)
    return Breakdown(
        grouping.column,
        grouping.step,
        grouping.labels,
        _tally(shown, "documents"),
        _means(shown),
        {reason: rows for reason, rows in counts if rows},
    )


def _warn_of_lost_times(periods: Breakdown) -> None:
    for reason, rows in periods.left_out.items():
        log.warning(
            "The trends leave out %s row(s) with %s in %r.", f"{rows:,}", reason, periods.column
        )


def findings_of(
    notes: pa.Table,
    topics: int,
    name: str,
    periods: Grouping | None = None,
    categories: Grouping | None = None,
) -> Findings:
    """Group 0 is the whole corpus. The periods' groups follow, and then the categories'."""
    candidates, cells, failures, quoted = (
        notes.filter(pc.field("kind") == kind) for kind in (EXAMPLE, SUM, FAILURE, BOILERPLATE)
    )
    if len(failures):
        raise RuntimeError(f"A task could not take its notes: {failures['passage'][0]}")
    split = 1 + (periods.size if periods else 0)
    groups = split + (categories.size if categories else 0)
    sums = np.zeros((groups, topics + len(TALLIES)), np.int64)
    sums[cells["key"].to_numpy(), cells["topic"].to_numpy()] = cells["total"].to_numpy()
    if trends := periods and _breakdown(periods, sums[1:split]):
        _warn_of_lost_times(trends)
    return Findings(
        name,
        dict(zip(TALLIES, sums[0, topics:].tolist(), strict=True)),
        _means(sums[:1])[0],
        distinct_examples(candidates.to_pylist(), topics),
        trends,
        categories and _breakdown(categories, sums[split:]),
        dict(zip(quoted["key"].to_pylist(), quoted["passage"].to_pylist(), strict=True)),
    )


def findings_in_memory(
    scan: ModelJob, prepared: Any, topics: int, texts: pa.Array, ids: pa.Array, snippets: bool
) -> Findings:
    """One task takes all the notes, so there are none to merge."""
    job, names = NotesJob(scan, topics, 1, candidates_each(topics), snippets), ids.to_pylist()
    draws = pa.array(draws_of(texts.to_pylist(), names, 0))
    shown, groups = pa.array(map(clipped, names), pa.string()), pa.repeat([0], len(texts))
    rows = run_in_memory(job, prepared, texts, shown, draws, groups)
    notes = pa.Table.from_struct_array(pc.list_flatten(rows[side_column(NOTES_TABLE)]))
    return findings_of(notes, topics, "the texts")
