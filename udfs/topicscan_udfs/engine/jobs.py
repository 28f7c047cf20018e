"""The executor's half of a visit to the corpus: one result row for every input row."""

import gc
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, cast
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.rejects import ADVICE, FAULT, REJECT_COLUMNS, REJECTS_TABLE, too_many
from topicscan_udfs.engine.texts import byte_sizes, runs
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents

TEXT, SOURCE, TABLE, STATUS = "_text", "_source", "_table", "scan_status"
ROWS = "rows"  # the TABLE of result rows; other values name side tables

STATUSES = OK, EMPTY, NO_KNOWN_WORDS, TOO_LONG = "ok", "empty", "no_known_words", "too_long"
MOST_DOCUMENT_BYTES = 16 << 20

# A job works on this much at once, whatever size of batch Spark sends.
_MOST_ROWS, _MOST_BYTES = 4096, 16 << 20

Columns = dict[str, pa.Array]

# The device that Spark gave the running task, if any.
ASSIGNED_GPU: ContextVar[int | None] = ContextVar("assigned_gpu", default=None)


class Task(Protocol):
    """A job at work on one partition."""

    def visit(self, texts: pa.Array, *extras: pa.Array) -> Columns:
        """STATUS and the job's columns, one row per text. `extras` are more input columns."""

    def finish(self) -> Iterable[tuple[str, pa.RecordBatch]]:
        """Small batches for named side tables, once the partition has been seen."""


class Job(Hashable, Protocol):
    """What is broadcast. It is shared by a worker's tasks, so it never changes."""

    @property
    def columns(self) -> pa.Schema:
        """The columns that follow STATUS."""

    def prepare(self) -> Any:
        """Build what is worth keeping from one task to the next."""

    def start(self, prepared: Any, threads: int) -> Task: ...


class RowJob(ABC):
    """A job with no side table, whose tasks therefore need no state of their own."""

    @abstractmethod
    def visit(self, prepared: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns: ...

    def start(self, prepared: Any, threads: int) -> Task:
        return cast(
            Task, SimpleNamespace(visit=partial(self.visit, prepared, threads), finish=tuple)
        )


def statuses_of(documents: Documents, form_counts: np.ndarray) -> pa.Array:
    """`form_counts` has each text's words, skipped and unknown ones too."""
    codes = np.where(documents.lengths > 0, 0, np.where(form_counts, 2, 1))
    return pa.array(STATUSES).take(codes)


def file_named(uri: str) -> str:
    """A file as the user would write it, from the escaped URI that Spark gives."""
    return unquote(uri).removeprefix("file://").removeprefix("file:")


def check_utf8(values: pa.Array, sources: pa.Array) -> None:
    """Parquet readers pass strings on unchecked."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        if len(values) == 1:
            file = file_named(sources[0].as_py())
            raise InputError(f"{file}: a string is not valid UTF-8. {ADVICE}") from None
        for half in (slice(len(values) // 2), slice(len(values) // 2, None)):
            check_utf8(pa.concat_arrays([values[half]]), sources[half])


def null_where(mask: np.ndarray, column: pa.Array) -> pa.Array:
    return column.take(pa.array(np.arange(len(column)), mask=mask))


def oversized(texts: pa.Array) -> np.ndarray:
    return byte_sizes(texts) > MOST_DOCUMENT_BYTES


def _visit_texts(task: Task, texts: pa.Array, *extras: pa.Array) -> Columns:
    """The task's results, with texts past the size limit set aside."""
    too_long = oversized(texts)
    if not too_long.any():
        return task.visit(texts, *extras)
    columns = task.visit(null_where(too_long, texts), *extras)
    status = pc.if_else(too_long, TOO_LONG, columns[STATUS])
    return {name: null_where(too_long, column) for name, column in columns.items()} | {
        STATUS: status
    }


def _side_row(schema: pa.Schema, table: str, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A side table's batch, disguised as one result row.

    A pass has one output stream, and only Spark's committer makes a retried task count once. So
    the batch rides in the STATUS column, and the writer sends it to a folder of its own.
    """
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    row = {TABLE: table, STATUS: b64encode(sink.getvalue()).decode()}
    columns = [
        pa.array([row[field.name]]) if field.name in row else pa.nulls(1, field.type)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(columns, schema.names)


def unpack_side_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch[STATUS].to_pylist():
            yield from pa.ipc.open_stream(b64decode(packed))


@cache
def _spare_libraries_from_collection() -> None:
    """Spark's worker collects garbage after every task, and Numba's objects make that slow."""
    gc.freeze()


@lru_cache(maxsize=1)
def _prepared(job: Job) -> Any:
    _spare_libraries_from_collection()
    return job.prepare()


class Slot(NamedTuple):
    """What a task may use and tolerate."""

    threads: int = 1
    gpu: int | None = None
    most_rejects: int = 0


def _sound_rows(
    batches: Iterable[pa.RecordBatch], most: int, rejects: list[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """In batches of bounded size. The broken rows go to `rejects`."""
    for batch in batches:
        if FAULT in batch.schema.names:
            if len(broken := batch.filter(batch[FAULT].is_valid())):
                columns = [broken[SOURCE], *broken[FAULT].flatten()]
                rejects.append(pa.record_batch(columns, schema=REJECT_COLUMNS))
                if sum(map(len, rejects)) > most:
                    file, reason, _ = rejects[0].to_pylist()[0].values()
                    raise too_many(most, file_named(file), reason)
            batch = batch.filter(batch[FAULT].is_null()).drop_columns(FAULT)
        for values in batch.columns:
            check_utf8(values, batch[SOURCE])
        for run in runs(batch[TEXT], _MOST_BYTES):
            for first in range(run.start, max(run.stop, 1), _MOST_ROWS):
                yield batch[first : min(first + _MOST_ROWS, run.stop)]


def visit_partition(
    job: Job, batches: Iterable[pa.RecordBatch], slot: Slot
) -> Iterator[pa.RecordBatch]:
    """From (carried columns, SOURCE, TEXT, extras) to (carried, STATUS, the job's, TABLE)."""
    ASSIGNED_GPU.set(slot.gpu)
    task = None
    rejects: list[pa.RecordBatch] = []
    results = pa.schema([(STATUS, pa.string()), *job.columns])
    for batch in _sound_rows(batches, slot.most_rejects, rejects):
        task = task or job.start(_prepared(job), slot.threads)
        carried = batch.schema.get_field_index(SOURCE)
        if len(batch):
            found = _visit_texts(task, *batch.columns[carried + 1 :])
        else:
            found = {field.name: pa.array([], field.type) for field in results}
        # Made anew, so that every column may hold the nulls of a side table's row.
        rows = pa.record_batch(
            [*batch.columns[:carried], *map(found.get, results.names), pa.repeat(ROWS, len(batch))],
            [*batch.schema.names[:carried], *results.names, TABLE],
        )
        yield rows
    if task:
        sides = chain(task.finish(), zip(repeat(REJECTS_TABLE), rejects))
        yield from (_side_row(rows.schema, table, batch) for table, batch in sides)
