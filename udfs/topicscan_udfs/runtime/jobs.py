"""A job: the columns that it reads and writes, and how a task runs it over a partition."""

import gc
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise, repeat, starmap
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents, offsets_of
from topicscan_udfs.runtime.locations import Item, Result

TEXT, SOURCE, STATUS = "_text", "_source", "scan_status"
ROW_ID = "_row_id"  # in `Job.reads`: the id, as text or as an integer
LABELS = "_labels"  # a labelled corpus has this column too: a list, empty for a row with no label
EMBEDDING = "_embedding"  # the user's own vector for each text, where those are asked for
GRAPH = "_graph"  # In a corpus of stored graphs, TEXT is their words and this is the rest.

STATUSES = OK, EMPTY, NO_KNOWN_WORDS, TOO_LONG = "ok", "empty", "no_known_words", "too_long"
UNSURE = "unsure"  # Only a job with a least confidence gives it.
DROPPED = "dropped"  # Only a model that has dropped topics gives it.
MOST_DOCUMENT_BYTES = 16 << 20
MOST_LABEL_CHARACTERS = 120  # of an id or a category that is shown

FAULT = "_fault"  # A broken row stops the run, unless some are tolerated. Then this says why.
FAULT_TYPE = pa.struct([("reason", pa.string()), ("content", pa.string())])
MOST_CONTENT = 10_000  # characters
ADVICE = "--max-rejects N sets up to N such rows aside."

REJECTS_TABLE = "rejects"
REJECT_COLUMNS = pa.schema([("file", pa.string()), *FAULT_TYPE])
SUMS_TABLE = "sums"  # of a job that scores a model: a key, and integers to be summed by it

_RUN_BYTES = 1 << 20  # Working through texts in runs keeps the scratch arrays in the cache.
_MOST_ROWS, _MOST_BYTES = 4096, 16 << 20  # that a job gets at once, whatever Spark sends

# The device that Spark gave the running task, if any.
ASSIGNED_GPU: ContextVar[int | None] = ContextVar("assigned_gpu", default=None)

Columns = dict[str, pa.Array]
OnBatches = Callable[[Iterable[pa.RecordBatch]], Iterable[pa.RecordBatch]]
Probe = Callable[[], str | None]  # says what the machine lacks
SideRows = Iterable[tuple[str, pa.RecordBatch]]  # small batches, each with its table's name


# Columns of texts, or of token lists.


def holds_tokens(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def list_offsets(lists: pa.Array) -> np.ndarray:
    return offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())


def byte_sizes(texts: pa.Array) -> np.ndarray:
    """Return the bytes of text in each row."""
    if not holds_tokens(texts.type):
        return pc.binary_length(texts).fill_null(0).to_numpy()
    before = offsets_of(byte_sizes(texts.flatten()))
    return np.diff(before[list_offsets(texts)])


def oversized(texts: pa.Array) -> np.ndarray:
    return byte_sizes(texts) > MOST_DOCUMENT_BYTES


def short_ids(ids: pa.Array) -> pa.Array:
    """Return ids as text of a bounded length."""
    text, most = ids.cast(pa.string()), MOST_LABEL_CHARACTERS
    cut = pc.binary_join_element_wise(pc.utf8_slice_codeunits(text, 0, most - 1), "…", "")
    return pc.if_else(pc.greater(pc.utf8_length(text), most), cut, text)


def first_bytes(texts: pa.ChunkedArray, size: int) -> pa.ChunkedArray:
    """Return the texts that start within the first `size` bytes."""
    ends = np.cumsum(np.concatenate([[0], *map(byte_sizes, texts.chunks)]))
    return texts[: int(np.searchsorted(ends, size))]


def runs(texts: pa.Array, size: int = _RUN_BYTES) -> Iterator[slice]:
    """Cut rows into runs of about `size` bytes of text. There is always at least one."""
    run_of_row = np.cumsum(byte_sizes(texts), dtype=np.int64) // size
    cuts = [0, *np.flatnonzero(np.diff(run_of_row)) + 1, len(texts)]
    return starmap(slice, pairwise(cuts))


# Result columns, from flat arrays.


def statuses_of(documents: Documents, form_counts: np.ndarray) -> pa.Array:
    """Return each document's STATUS. `form_counts` includes skipped and unknown words."""
    codes = np.where(documents.lengths > 0, 0, np.where(form_counts, 2, 1))
    return pa.array(STATUSES).take(codes)


def lists_of(values: pa.Array, lengths: np.ndarray, is_null: np.ndarray | None = None) -> pa.Array:
    """Cut `values` into lists. By default, a list of length 0 is null."""
    offsets = pa.array(offsets_of(lengths), pa.int32())
    mask = pa.array(lengths == 0 if is_null is None else is_null)
    return pa.ListArray.from_arrays(offsets, values, mask=mask)


def joined(parts: Sequence[Columns]) -> Columns:
    return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}


def largest(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and values of each row's `count` largest float32 weights, none below 0."""
    if count == 1:
        best = weights.argmax(axis=1, keepdims=True).astype(np.int32)
        return best, np.take_along_axis(weights, best, axis=1)
    # The bits of such a float sort as it does; with the index below them, no two keys tie.
    keys = (-weights.view(np.int32).astype(np.int64) << 32) | np.arange(weights.shape[1])
    indices = np.sort(np.partition(keys, count - 1)[:, :count]).astype(np.int32)
    return indices, np.take_along_axis(weights, indices, axis=1)


def null_where(mask: np.ndarray, column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):  # Arrow would copy each list's values one by one.
        lengths, is_null = np.diff(list_offsets(column)), mask | np.asarray(column.is_null())
        return lists_of(
            column.flatten().filter(np.repeat(~mask, lengths)), lengths * ~mask, is_null
        ).cast(column.type)
    return column.take(pa.array(np.arange(len(column)), mask=mask))


# Broken rows.


class Fault(NamedTuple):
    reason: str
    content: str


def fault(file: str, reason: str, content: str, is_tolerated: bool) -> Fault:
    """Return a broken row's Fault, or raise InputError if none is tolerated."""
    if not is_tolerated:
        raise InputError(f"{file}, {reason} {ADVICE}")
    return Fault(reason, content[:MOST_CONTENT].rstrip("\r\n"))


def too_many(most: int, file: str, reason: str) -> InputError:
    return InputError(f"More than --max-rejects {most:,} rows are broken, such as {file}, {reason}")


def file_named(uri: str) -> str:
    """Return a file as the user would write it, from the escaped URI that Spark gives."""
    return unquote(uri).removeprefix("file://").removeprefix("file:")


def check_utf8(values: pa.Array, sources: pa.Array) -> None:
    """Refuse a string that is not UTF-8, naming its file. Parquet readers do not check."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        if len(values) == 1:
            file = file_named(sources[0].as_py())
            raise InputError(f"{file}: a string is not valid UTF-8. {ADVICE}") from None
        for half in (slice(len(values) // 2), slice(len(values) // 2, None)):
            check_utf8(pa.concat_arrays([values[half]]), sources[half])


# Jobs, and how a task runs one.


class Job(ABC):
    """All that an executor needs to turn texts into result columns.

    It is sent to each worker once, and shared by that worker's tasks, so it never changes.
    """

    @property
    @abstractmethod
    def columns(self) -> pa.Schema:
        """The columns that follow STATUS."""

    @property
    def statuses(self) -> Sequence[str]:
        return STATUSES

    @property
    def summed(self) -> Sequence[str]:
        """The columns whose totals are wanted. One whose name starts with _ is not written."""
        return ()

    @property
    def side_tables(self) -> Mapping[str, pa.Schema]:
        return {}

    @property
    def reads(self) -> Sequence[str]:
        """The input's columns that are its first extras."""
        return ()

    @property
    def network_probe(self) -> Probe | None:
        """The check that a machine has the job's neural network, if any. Such jobs are slow."""
        return None

    @abstractmethod
    def prepare(self) -> Any:
        """Build what is worth keeping from one partition to the next."""

    def start(self, prepared: Any, threads: int) -> Any:
        """Return the state for one partition."""
        return prepared

    @abstractmethod
    def process(self, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
        """Return STATUS and the job's columns, a row for each text. `extras` are more inputs."""

    def finish(self, state: Any) -> SideRows:
        """Return the rows of the side tables, once the partition has been seen."""
        return ()


@dataclass(frozen=True, eq=False)
class WrappingJob(Job):
    """A job that gives the rows of another, and does more beside it."""

    scan: Job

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
    def network_probe(self) -> Probe | None:
        return self.scan.network_probe

    def prepare(self) -> Any:
        return self.scan.prepare()


def totals_of(job: Job, rows: pa.RecordBatch | pa.Table) -> dict[str, int]:
    """Return the result rows of each status, and the sum of each of the job's summed columns."""
    statuses, counts = (each.to_pylist() for each in pc.value_counts(rows[STATUS]).flatten())
    sums = {name: pc.sum(rows[name]).as_py() or 0 for name in job.summed}
    return dict.fromkeys(job.statuses, 0) | dict(zip(statuses, counts, strict=True)) | sums


class Resources(NamedTuple):
    threads: int = 1
    gpu: int | None = None


@cache
def _freeze_libraries() -> None:
    """Hide Numba's many objects from the garbage collection that follows each of Spark's tasks."""
    gc.freeze()


@lru_cache(maxsize=1)
def _prepared(job: Job) -> object:
    _freeze_libraries()
    return job.prepare()


def _valid_batches(
    batches: Iterable[pa.RecordBatch], most: int, rejects: list[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield the valid rows in batches of bounded size, and add the broken ones to `rejects`."""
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


def side_column(table: str) -> str:
    return f"_side_table_{table}"


def side_fields(tables: Mapping[str, pa.Schema]) -> list[pa.Field]:
    """Return the columns in which side tables travel, one for each, as lists of its rows."""
    return [pa.field(side_column(name), pa.list_(pa.struct(rows))) for name, rows in tables.items()]


def side_tables_of(job: Job, most_rejects: int) -> dict[str, pa.Schema]:
    return {**job.side_tables, **({REJECTS_TABLE: REJECT_COLUMNS} if most_rejects else {})}


def _side_row(schema: pa.Schema, table: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    """Pack a batch of a side table into one row, whose other columns are null."""
    own = {side_column(table): pa.ListArray.from_arrays([0, len(rows)], rows.to_struct_array())}
    columns = [own.get(field.name, pa.nulls(1, field.type)) for field in schema]
    return pa.record_batch(columns, schema.names)


def _process(job: Job, state: object, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
    """Return the job's results, with the texts past the size limit set aside."""
    too_long = oversized(texts)
    if not too_long.any():
        return job.process(state, threads, texts, *extras)
    columns = job.process(state, threads, null_where(too_long, texts), *extras)
    status = pc.if_else(too_long, TOO_LONG, columns[STATUS])
    columns = {name: null_where(too_long, column) for name, column in columns.items()}
    return columns | {STATUS: status}


def run_task(work: Callable[[Item, int], Result], item: Item, resources: Resources) -> Result:
    """Run work that is not a job over a corpus, with the task's threads and GPU."""
    ASSIGNED_GPU.set(resources.gpu)
    return work(item, resources.threads)


def run_on_worker(
    job: Job, batches: Iterable[pa.RecordBatch], resources: Resources, most_rejects: int = 0
) -> Iterator[pa.RecordBatch]:
    """Run a job over a partition. A worker prepares it once, and only if it gets any rows."""
    batches = iter(batches)
    if (first := next(batches, None)) is not None:
        whole = chain([first], batches)
        yield from run_partition(job, _prepared(job), whole, resources, most_rejects)


def run_partition(
    job: Job,
    prepared: object,
    batches: Iterable[pa.RecordBatch],
    resources: Resources,
    most_rejects: int = 0,
) -> Iterator[pa.RecordBatch]:
    """Yield a result row for every input row, and then the rows that hold the side tables.

    (copied columns, SOURCE, TEXT, extras) become (copied, STATUS, the job's columns, side tables).
    """
    ASSIGNED_GPU.set(resources.gpu)
    state = None
    rejects: list[pa.RecordBatch] = []
    results = pa.schema([(STATUS, pa.string()), *job.columns])
    sides = pa.schema(side_fields(side_tables_of(job, most_rejects)))
    for batch in _valid_batches(batches, most_rejects, rejects):
        if state is None:
            state = job.start(prepared, resources.threads)
        copied = batch.schema.get_field_index(SOURCE)
        if len(batch):
            found = _process(job, state, resources.threads, *batch.columns[copied + 1 :])
        else:
            found = {field.name: pa.array([], field.type) for field in results}
        no_side_rows = (pa.nulls(len(batch), field.type) for field in sides)
        # Made anew, so that every column may hold the nulls of a side table's row.
        rows = pa.record_batch(
            [*batch.columns[:copied], *map(found.get, results.names), *no_side_rows],
            [*batch.schema.names[:copied], *results.names, *sides.names],
        )
        yield rows
    if state is not None:
        for table, side_rows in chain(job.finish(state), zip(repeat(REJECTS_TABLE), rejects)):
            yield _side_row(rows.schema, table, side_rows)


# A worker that must not stall.


_PATIENCE_SECONDS = 2.0
_MOST_AHEAD_BYTES = 128 << 20  # well over what the buffers of a connection hold


class _Input(Iterator[pa.RecordBatch]):
    """A task's batches in their order, of which another thread may fetch some early."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._reading = threading.Lock()
        self._ahead: deque[pa.RecordBatch] = deque()
        self._error: Exception | None = None  # what the other thread met in place of a batch

    def __next__(self) -> pa.RecordBatch:
        with self._reading:
            if self._ahead:
                return self._ahead.popleft()
            if self._error:
                raise self._error
            return next(self._batches)

    def read_ahead_unless(self, written: threading.Event) -> None:
        if written.wait(_PATIENCE_SECONDS):
            return
        with self._reading:
            size = sum(batch.nbytes for batch in self._ahead)
            while not (written.is_set() or self._error or size > _MOST_AHEAD_BYTES):
                try:
                    self._ahead.append(next(self._batches))
                    size += self._ahead[-1].nbytes
                except Exception as error:
                    self._error = error


def without_stalling(
    work: OnBatches, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Yield what `work` gives, and go on reading `batches` whenever a result is slow to leave.

    Without Unix sockets, a task and its worker share one TCP connection. When the worker's unread
    input overruns its buffer, Linux can drop all that Spark sends, even the word that there is room
    for more output. The worker then waits to write, and so never reads. Reading on frees it.
    """
    source = _Input(batches)
    for result in work(source):
        written = threading.Event()
        threading.Thread(target=source.read_ahead_unless, args=[written], daemon=True).start()
        try:
            yield result
        finally:
            written.set()


class ScalarJob(NamedTuple):
    """A job as a scalar function, from a struct of inputs to a struct of results."""

    inputs: pa.Schema
    to_texts: OnBatches | None  # how to read the inputs, unless they are TEXT
    on_partition: OnBatches
    wanted: list[str]
    source: str  # for messages

    def _results(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        texts = (
            pa.record_batch([pa.repeat(self.source, len(batch)), batch[TEXT]], [SOURCE, TEXT])
            for batch in (self.to_texts(batches) if self.to_texts else batches)
        )
        for batch in without_stalling(self.on_partition, texts):
            if len(batch) and batch[STATUS][0].is_valid:  # A side table's row has no status.
                yield batch.select(self.wanted)

    def on_arrow(self, structs: Iterable[pa.Array]) -> Iterator[pa.Array]:
        for batch in self._results(map(pa.RecordBatch.from_struct_array, structs)):
            yield batch.to_struct_array()

    def on_pandas(self, frames: Iterable[Any]) -> Iterator[Any]:
        batches = (pa.RecordBatch.from_pandas(frame, self.inputs) for frame in frames)
        for batch in self._results(batches):
            yield batch.to_pandas()
