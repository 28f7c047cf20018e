"""The engine for texts in this process: the same sample and the same jobs, with no Spark."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

from topicscan.engine.driver import check_sample_fits, driver_threads, usable_cores
from topicscan.engine.facts import Sample
from topicscan.engine.progress import progress
from topicscan.engine.sample_rule import sampled_rows
from topicscan.engine.settings import DriverSettings
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.running import Resources, run_partition
from topicscan_udfs.engine.statuses import MOST_DOCUMENT_BYTES, SOURCE, TEXT
from topicscan_udfs.engine.texts import byte_sizes

_SPARKS_SEED = 42

Text = str | Sequence[str | None] | None


def _spark_hashes(rows: Iterable[Sequence[Text | bytes]]) -> np.ndarray:
    """Spark's xxhash64 of each row: each value's hash seeds the next, and a null is passed over."""

    def folded(values: Iterable[Any], seed: int) -> int:
        for value in values:
            if isinstance(value, list):
                seed = folded(value, seed)
            elif value is not None:
                seed = xxh64_intdigest(value.encode() if isinstance(value, str) else value, seed)
        return seed

    return np.array([folded(row, _SPARKS_SEED) for row in rows], np.uint64).view(np.int64)


def draws_of(texts: Sequence[Text], ids: Sequence[str], seed: int) -> np.ndarray:
    """What `draw_of` gives in Spark."""
    return _spark_hashes(zip(repeat(seed.to_bytes(8, "little")), texts, ids))


def run_here(
    threads: int, activity: str, work: Callable[[Any, int], Any], items: Sequence[Any]
) -> list[Any]:
    results = []
    with progress(activity, "tasks") if items else nullcontext(lambda *_: None) as report:
        for item in items:
            results.append(work(item, threads))
            report(len(results), len(items))
    return results


def sample_in_memory(
    texts: pa.Array, ids: pa.Array, name: str, settings: DriverSettings, seed: int
) -> tuple[Sample, np.ndarray]:
    """The sample that Spark would draw from these rows, and which rows it has."""
    sizes = byte_sizes(texts)
    rows = np.flatnonzero((sizes > 0) & (sizes <= MOST_DOCUMENT_BYTES))
    total, values = len(rows), texts.take(rows).to_pylist()
    if total:
        draws = draws_of(values, ids.take(rows).to_pylist(), seed)
        orders = _spark_hashes(zip(values, repeat(seed.to_bytes(8, "little"))))
        rows = rows[sampled_rows(draws, orders, sizes[rows], total, settings)]
    check_sample_fits(int(sizes[rows].sum()), settings)
    tasks = partial(run_here, driver_threads(settings))
    return Sample(pa.chunked_array([texts.take(rows)]), total, name, tasks), rows


def run_in_memory(job: Job, prepared: Any, texts: pa.Array, *extras: pa.Array) -> pa.Table:
    """The rows that `Results.frame` has in Spark."""
    names = [SOURCE, TEXT, *(f"x{number}" for number in range(len(extras)))]
    batch = pa.record_batch([pa.repeat("The texts", len(texts)), texts, *extras], names)
    return pa.Table.from_batches(run_partition(job, prepared, [batch], Resources(usable_cores())))
