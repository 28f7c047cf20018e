"""Run a job over one partition: one result row for every input row, and then its side tables."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topicscan_udfs.engine.columns import Columns, null_where
from topicscan_udfs.engine.jobs import ASSIGNED_GPU, Job
from topicscan_udfs.engine.rejects import FAULT, REJECT_COLUMNS, REJECTS_TABLE, too_many
from topicscan_udfs.engine.statuses import (
    SOURCE,
    STATUS,
    TEXT,
    TOO_LONG,
    check_utf8,
    file_named,
    oversized,
)
from topicscan_udfs.engine.texts import runs

# A job works on this much at once, whatever size of batch Spark sends.
_MOST_ROWS, _MOST_BYTES = 4096, 16 << 20


class Resources(NamedTuple):
    threads: int = 1
    gpu: int | None = None


@cache
def _spare_libraries_from_collection() -> None:
    """Spark's worker collects garbage after every task, and Numba's objects make that slow."""
    gc.freeze()


@lru_cache(maxsize=1)
def _prepared(job: Job) -> Any:
    _spare_libraries_from_collection()
    return job.prepare()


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


def side_column(table: str) -> str:
    return f"_side_table_{table}"


def side_fields(tables: Mapping[str, pa.Schema]) -> list[pa.Field]:
    """A side table travels in a column of its own, as lists of its rows."""
    return [pa.field(side_column(name), pa.list_(pa.struct(rows))) for name, rows in tables.items()]


def side_tables_of(job: Job, most_rejects: int) -> dict[str, pa.Schema]:
    return {**job.side_tables, **({REJECTS_TABLE: REJECT_COLUMNS} if most_rejects else {})}


def _side_row(schema: pa.Schema, table: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    """A batch of a side table as one row, whose other columns are null."""
    own = {side_column(table): pa.ListArray.from_arrays([0, len(rows)], rows.to_struct_array())}
    columns = [own.get(field.name, pa.nulls(1, field.type)) for field in schema]
    return pa.record_batch(columns, schema.names)


def _process(job: Job, state: Any, threads: int, texts: pa.Array, *extras: pa.Array) -> Columns:
    """The job's results, with texts past the size limit set aside."""
    too_long = oversized(texts)
    if not too_long.any():
        return job.process(state, threads, texts, *extras)
    columns = job.process(state, threads, null_where(too_long, texts), *extras)
    status = pc.if_else(too_long, TOO_LONG, columns[STATUS])
    return {name: null_where(too_long, column) for name, column in columns.items()} | {
        STATUS: status
    }


def run_task(work: Callable[[Any, int], Any], item: Any, resources: Resources) -> Any:
    """For work that is not a job over a corpus."""
    ASSIGNED_GPU.set(resources.gpu)
    return work(item, resources.threads)


def run_on_worker(
    job: Job, batches: Iterable[pa.RecordBatch], resources: Resources, most_rejects: int = 0
) -> Iterator[pa.RecordBatch]:
    """A worker prepares a job once, and only if it gets any rows."""
    batches = iter(batches)
    for first in islice(batches, 1):
        whole = chain([first], batches)
        yield from run_partition(job, _prepared(job), whole, resources, most_rejects)


def run_partition(
    job: Job,
    prepared: Any,
    batches: Iterable[pa.RecordBatch],
    resources: Resources,
    most_rejects: int = 0,
) -> Iterator[pa.RecordBatch]:
    """From (copied columns, SOURCE, TEXT, extras) to (copied, STATUS, the job's, side tables)."""
    ASSIGNED_GPU.set(resources.gpu)
    state = None
    rejects: list[pa.RecordBatch] = []
    results = pa.schema([(STATUS, pa.string()), *job.columns])
    sides = pa.schema(side_fields(side_tables_of(job, most_rejects)))
    for batch in _sound_rows(batches, most_rejects, rejects):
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
