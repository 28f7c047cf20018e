"""From the merged notes of a scan to the report's findings. This needs no Spark."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.engine.in_memory import draws_of, run_in_memory
from topicscan.engine.progress import log
from topicscan.models.content import clipped
from topicscan.report.examples import candidates_each, distinct_examples
from topicscan.report.findings import Breakdown, Findings
from topicscan.report.grouping import Grouping, Groups
from topicscan_udfs.engine.running import side_column
from topicscan_udfs.report.job import (
    BOILERPLATE,
    COUNT,
    EXAMPLE,
    FAILURE,
    NOTES_TABLE,
    SUM,
    NotesJob,
)
from topicscan_udfs.report.sums import TALLIES, WEIGHT_SCALE
from topicscan_udfs.text.weighing import ModelJob


def _tally(sums: np.ndarray, name: str) -> np.ndarray:
    return sums[:, TALLIES.index(name) - len(TALLIES)]


def _means(sums: np.ndarray) -> np.ndarray:
    documents = _tally(sums, "documents")[:, None]
    return sums[:, : -len(TALLIES)] / WEIGHT_SCALE / np.where(documents, documents, np.nan)


def _dense(cells: pa.Table, groups: int, width: int) -> np.ndarray:
    totals = np.zeros((groups, width), np.int64)
    totals[cells["key"].to_numpy(), cells["topic"].to_numpy()] = cells["total"].to_numpy()
    return totals


def _breakdown(
    first: int,
    grouping: Grouping,
    sums: np.ndarray,
    counts: np.ndarray,
    over_time: dict[int, np.ndarray],
) -> Breakdown:
    """`first` is the number of its first group. The last three have all the groups."""
    end = first + len(grouping.labels)
    rest = _tally(sums[end : first + grouping.size], "rows").tolist()
    return Breakdown(
        grouping.column,
        grouping.step,
        grouping.labels,
        counts[first:end],
        _means(sums[first:end]),
        {reason: rows for reason, rows in zip(grouping.reasons, rest, strict=True) if rows},
        grouping.in_time,
        grouping.partial,
        grouping.overlaps,
        {group - first: own for group, own in over_time.items() if first <= group < end},
    )


def _warn_of_lost_times(periods: Breakdown) -> None:
    for reason, rows in periods.left_out.items():
        log.warning(
            "The trends leave out %s row(s) with %s in %r.", f"{rows:,}", reason, periods.column
        )


def findings_of(
    notes: pa.Table, topics: int, name: str, groups: Groups, where: str | None = None
) -> Findings:
    candidates, summed, counted, failures, quoted = (
        notes.filter(pc.field("kind") == kind)
        for kind in (EXAMPLE, SUM, COUNT, FAILURE, BOILERPLATE)
    )
    if len(failures):
        raise RuntimeError(f"A task could not take its notes: {failures['passage'][0]}")
    crossed, periods = groups.crossed(topics), groups.period_count
    sums = _dense(summed, groups.size, topics + len(TALLIES))
    counts = _dense(counted, groups.size + len(crossed) * periods, topics)
    by_period = counts[groups.size :].reshape(len(crossed), periods, topics)
    over_time = dict(zip(crossed, by_period, strict=True))
    breakdowns = [_breakdown(*each, sums, counts, over_time) for each in groups.numbered]
    if trends := breakdowns.pop(0) if groups.periods else None:
        _warn_of_lost_times(trends)
    return Findings(
        name,
        dict(zip(TALLIES, sums[0, topics:].tolist(), strict=True)),
        _means(sums[:1])[0],
        counts[0],
        distinct_examples(candidates.to_pylist(), topics),
        trends,
        breakdowns,
        dict(zip(quoted["key"].to_pylist(), quoted["passage"].to_pylist(), strict=True)),
        where,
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
    return findings_of(notes, topics, "the texts", Groups())
