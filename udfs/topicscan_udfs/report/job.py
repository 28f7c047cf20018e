"""A scan that also takes notes for a report, and leaves them in one side table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.jobs import Job, Probe, SideRows
from topicscan_udfs.engine.statuses import DROPPED, STATUS, UNSURE
from topicscan_udfs.report.boilerplate import Quotations
from topicscan_udfs.report.passages import passage_of
from topicscan_udfs.report.shortlist import (
    Shortlist,
    distinct_words,
    ranks_in_topics,
    shingles,
    sketch_of,
    slots_of,
    substance,
)
from topicscan_udfs.report.sums import Sums
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.weighing import ModelJob, Weighed

NOTES_TABLE = "notes"
EXAMPLE, SUM, FAILURE, BOILERPLATE, COUNT = range(5)
EXAMPLE_COLUMNS = pa.schema(
    [
        ("cost", pa.float64()),  # With the draw it ranks the examples, so these two come first.
        ("draw", pa.int64()),
        ("id", pa.string()),
        ("weight", pa.float32()),
        ("passage", pa.string()),
        ("marks", pa.list_(pa.int32())),
        ("sketch", pa.list_(pa.int64())),
    ]
)
# An EXAMPLE's key is its slot, a SUM's or a COUNT's its group, and BOILERPLATE's its passage's
# number. A FAILURE has its reason as the passage.
NOTE_COLUMNS = pa.schema(
    [
        ("kind", pa.int32()),
        ("topic", pa.int32()),
        ("key", pa.int64()),
        ("total", pa.int64()),
        *EXAMPLE_COLUMNS,
    ]
)

_NOTES_PER_BATCH = 2_000


@dataclass(frozen=True, eq=False)
class NotesJob(Job):
    """Its extras are each row's id as text, its hash, its groups, and any stored graph."""

    scan: ModelJob  # whose rows it gives
    topics: int
    groups: int
    candidates: int  # for each topic
    snippets: bool
    periods: int = 0  # They are the groups from 1 on.
    crossed: Sequence[int] = ()  # the groups that are also counted by period

    @property
    def columns(self) -> pa.Schema:
        return self.scan.columns

    @property
    def statuses(self) -> Sequence[str]:
        return self.scan.statuses

    @property
    def summed(self) -> Sequence[str]:
        return self.scan.summed

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {NOTES_TABLE: NOTE_COLUMNS}

    @property
    def network_probe(self) -> Probe | None:
        return self.scan.network_probe

    def prepare(self) -> Any:
        return self.scan.prepare()

    def start(self, prepared: Any, threads: int) -> "_Notes":
        return _Notes(self, self.scan.start(prepared, threads))

    def process(self, notes: "_Notes", threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        weighed = self.scan.weigh(notes.scan_state, threads, texts, *extras[3:])
        columns = weighed.columns()
        notes.add(weighed._replace(weights=np.nan_to_num(weighed.weights)), columns, *extras[:3])
        notes.quotations.add(texts, extras[1].to_numpy())
        return columns

    def finish(self, notes: "_Notes") -> SideRows:
        for table in notes.tables():
            yield from ((NOTES_TABLE, batch) for batch in table.to_batches(_NOTES_PER_BATCH))


def _has_status(columns: Columns, status: str) -> np.ndarray:
    return pc.equal(columns[STATUS], status).to_numpy(zero_copy_only=False)


def _cells(kind: int, totals: np.ndarray) -> pa.Table:
    """Only those that are not 0, so that a task with few rows has little to send."""
    groups, topics = np.nonzero(totals)
    cells = [np.full(len(groups), kind), topics, groups, totals[groups, topics]]
    blanks = [pa.nulls(len(groups), field.type) for field in EXAMPLE_COLUMNS]
    return pa.table([*cells, *blanks], schema=NOTE_COLUMNS)


class _Notes:
    def __init__(self, job: NotesJob, scan_state: Any) -> None:
        self._job, self.scan_state = job, scan_state
        self._sums = Sums(job.topics, job.groups, job.periods, job.crossed)
        self._shortlist = Shortlist(job.topics, job.candidates)
        self._failure: str | None = None
        self.quotations = Quotations(scan_state.tokenise.rules.boilerplate if job.snippets else ())

    def add(
        self, weighed: Weighed, columns: Columns, ids: pa.Array, draws: pa.Array, groups: pa.Array
    ) -> None:
        tokens, unknown = (columns[name].to_numpy() for name in TOKEN_COLUMNS.names)
        try:
            if not self._failure:
                every, has_topic = np.ones_like(tokens), weighed.weights.any(axis=1)
                set_aside = (_has_status(columns, status) for status in (DROPPED, UNSURE))
                tallies = np.column_stack([every, has_topic, tokens, unknown, *set_aside])
                self._sums.add(weighed.weights, groups, tallies)
                self._add_examples(weighed, ids, draws.to_numpy(), tokens, tokens - unknown)
        except Exception as error:  # The scan's rows, and the model behind them, matter more.
            self._failure = repr(error)

    def _add_examples(
        self,
        weighed: Weighed,
        ids: pa.Array,
        draws: np.ndarray,
        tokens: np.ndarray,
        known: np.ndarray,
    ) -> None:
        topics, weights = weighed.weights.argmax(axis=1), weighed.weights.max(axis=1)
        purity = weights * (known / np.maximum(tokens, 1))
        bounds = purity * substance(known)
        # The most promising go first. They raise the bar, and most others are then not looked at.
        is_promising = ranks_in_topics(topics, bounds) < 2 * self._job.candidates
        for is_due in (is_promising, ~is_promising):
            can_enter = (
                (bounds >= self._shortlist.least_scores[topics]) & (weights > 0) & (known > 0)
            )
            if len(rows := np.flatnonzero(is_due & can_enter)):
                self._offer(weighed, rows, ids, draws[rows], purity[rows], known[rows])

    def _offer(
        self,
        weighed: Weighed,
        rows: np.ndarray,
        ids: pa.Array,
        draws: np.ndarray,
        purity: np.ndarray,
        known: np.ndarray,
    ) -> None:
        weights = weighed.weights[rows]
        topics = weights.argmax(axis=1)
        documents = self.scan_state.tokenise(weighed.texts(rows)).documents
        hashed = shingles(documents)
        scores = purity * substance(np.minimum(distinct_words(documents), known))
        entered = self._shortlist.offer(topics, slots_of(hashed), scores, draws)
        for place, details in entered.items():
            details["id"], details["weight"] = ids[rows[place]].as_py(), weights[place].max()
            details["sketch"] = sketch_of(hashed, place)
        if self._job.snippets and entered:
            passages = weighed.colour(rows[[*entered]])
            for (place, details), document in zip(entered.items(), passages, strict=True):
                details["passage"], details["marks"] = passage_of(document, topics[place])

    def tables(self) -> Iterator[pa.Table]:
        if self._failure:
            yield pa.Table.from_pylist([{"kind": FAILURE, "passage": self._failure}], NOTE_COLUMNS)
            return
        yield _cells(SUM, self._sums.weights)
        yield _cells(COUNT, self._sums.counts)
        examples = [
            {"kind": EXAMPLE, "topic": topic, "key": slot, "cost": cost, "draw": draw, **details}
            for topic, held in enumerate(self._shortlist.by_topic)
            for slot, ((cost, draw), details) in held.items()
        ]
        quoted = [
            {"kind": BOILERPLATE, "topic": 0, "key": key, "cost": 0, "draw": draw, "passage": text}
            for key, (draw, text) in self.quotations.found.items()
        ]
        yield pa.Table.from_pylist(examples + quoted, NOTE_COLUMNS)
