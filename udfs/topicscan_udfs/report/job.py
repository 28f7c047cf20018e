"""A scan that also takes notes for a report, and leaves them in one side table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan_udfs.engine.jobs import Columns
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.lda.mixtures import MixtureLayout
from topicscan_udfs.report.lenses import Lens, Reading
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
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.tokeniser import Tokeniser

NOTES_TABLE = "notes"
EXAMPLE, SUM, FAILURE = range(3)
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
# An EXAMPLE's key is its slot, and a SUM's its group. A FAILURE has its reason as the passage.
NOTE_COLUMNS = pa.schema(
    [
        ("kind", pa.int32()),
        ("topic", pa.int32()),
        ("key", pa.int64()),
        ("total", pa.int64()),
        *EXAMPLE_COLUMNS,
    ]
)
# These are summed as if they were more topics.
TALLIES = ("rows", "documents", "tokens", "unknown_tokens")
WEIGHT_SCALE = 1 << 24  # Integers add up alike in any order.

_NOTES_PER_BATCH = 2_000


@dataclass(frozen=True, eq=False)
class SurveyJob:
    """Its extras are each row's id as text, its hash, its groups, and any stored graph."""

    lens: Lens
    topics: int
    groups: int
    candidates: int  # for each topic
    snippets: bool
    top: int | None = None  # as in a scan's layout

    @property
    def columns(self) -> pa.Schema:
        if not self.top:
            return self.lens.columns
        return self.lens.columns.set(0, MixtureLayout(self.top).columns[0])

    def prepare(self) -> tuple[Tokeniser, Any]:
        return self.lens.prepare()

    def start(self, prepared: tuple[Tokeniser, Any], threads: int) -> "_SurveyTask":
        return _SurveyTask(self, prepared, threads)


class _SurveyTask:
    def __init__(self, job: SurveyJob, prepared: tuple[Tokeniser, Any], threads: int) -> None:
        self._job, self._prepared, self._threads = job, prepared, threads
        self._sums = np.zeros((job.groups, job.topics + len(TALLIES)), np.int64)
        self._shortlist = Shortlist(job.topics, job.candidates)
        self._failure: str | None = None

    def visit(self, texts: pa.Array, *extras: pa.Array) -> Columns:
        ids, draws, groups, *stored = extras
        reading = self._job.lens.read(self._prepared, self._threads, texts, *stored)
        tokens, unknown = (reading.columns[name].to_numpy() for name in TOKEN_COLUMNS.names)
        try:
            if not self._failure:
                self._add_to_sums(reading.weights, groups, tokens, unknown)
                self._add_examples(reading, ids, draws.to_numpy(), tokens, tokens - unknown)
        except Exception as error:  # The scan's rows, and the model behind them, matter more.
            self._failure = repr(error)
        if not self._job.top:
            return reading.columns
        lengths_only = Documents(np.zeros(0, np.int32), offsets_of(tokens - unknown))
        largest = MixtureLayout(self._job.top).fill(lengths_only, reading.weights, None)
        return reading.columns | largest

    def _add_to_sums(
        self, weights: np.ndarray, groups: pa.Array, tokens: np.ndarray, unknown: np.ndarray
    ) -> None:
        numbers = groups.flatten().to_numpy()
        offsets = offsets_of(groups.value_lengths().to_numpy())
        members = csr_array(
            (np.ones(len(numbers), np.int64), numbers, offsets), (len(groups), self._job.groups)
        ).T
        tallies = np.column_stack([np.ones_like(tokens), tokens > unknown, tokens, unknown])
        self._sums[:, : self._job.topics] += members @ np.rint(weights * WEIGHT_SCALE).astype(
            np.int64
        )
        self._sums[:, self._job.topics :] += members @ tallies

    def _add_examples(
        self,
        reading: Reading,
        ids: pa.Array,
        draws: np.ndarray,
        tokens: np.ndarray,
        known: np.ndarray,
    ) -> None:
        topics, weights = reading.weights.argmax(axis=1), reading.weights.max(axis=1)
        purity = weights * (known / np.maximum(tokens, 1))
        bounds = purity * substance(known)
        # The most promising go first. They raise the bar, and most others are then not looked at.
        is_promising = ranks_in_topics(topics, bounds) < 2 * self._job.candidates
        for is_due in (is_promising, ~is_promising):
            can_enter = (bounds >= self._shortlist.least_scores[topics]) & (known > 0)
            if len(rows := np.flatnonzero(is_due & can_enter)):
                self._offer(reading, rows, ids, draws[rows], purity[rows], known[rows])

    def _offer(
        self,
        reading: Reading,
        rows: np.ndarray,
        ids: pa.Array,
        draws: np.ndarray,
        purity: np.ndarray,
        known: np.ndarray,
    ) -> None:
        weights = reading.weights[rows]
        topics = weights.argmax(axis=1)
        documents = self._prepared[0](reading.texts(rows)).documents
        hashed = shingles(documents)
        scores = purity * substance(np.minimum(distinct_words(documents), known))
        entered = self._shortlist.offer(topics, slots_of(hashed), scores, draws)
        for place, details in entered.items():
            details["id"], details["weight"] = ids[rows[place]].as_py(), weights[place].max()
            details["sketch"] = sketch_of(hashed, place)
        if self._job.snippets and entered:
            coloured = reading.colour(rows[[*entered]])
            for (place, details), document in zip(entered.items(), coloured, strict=True):
                details["passage"], details["marks"] = passage_of(document, topics[place])

    def _notes(self) -> Iterator[pa.Table]:
        if self._failure:
            yield pa.Table.from_pylist([{"kind": FAILURE, "passage": self._failure}], NOTE_COLUMNS)
            return
        groups, topics = np.nonzero(self._sums)
        sums = [np.full(len(groups), SUM), topics, groups, self._sums[groups, topics]]
        blanks = [pa.nulls(len(groups), field.type) for field in EXAMPLE_COLUMNS]
        yield pa.table([*sums, *blanks], schema=NOTE_COLUMNS)
        examples = [
            {"kind": EXAMPLE, "topic": topic, "key": slot, "cost": cost, "draw": draw, **details}
            for topic, held in enumerate(self._shortlist.by_topic)
            for slot, ((cost, draw), details) in held.items()
        ]
        yield pa.Table.from_pylist(examples, NOTE_COLUMNS)

    def finish(self) -> Iterator[tuple[str, pa.RecordBatch]]:
        for table in self._notes():
            yield from ((NOTES_TABLE, batch) for batch in table.to_batches(_NOTES_PER_BATCH))
