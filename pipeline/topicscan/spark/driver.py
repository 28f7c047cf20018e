"""The driver by itself: its cores, memory and temporary files, and texts that are in its memory."""

import atexit
import fcntl
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import psutil
import pyarrow as pa
from xxhash import xxh64_intdigest

from topicscan.sections import DriverSettings
from topicscan.spark.progress import log, progress
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernel_cache import private_folder
from topicscan_udfs.runtime.drafts import end
from topicscan_udfs.runtime.jobs import (
    DROPPED,
    MOST_DOCUMENT_BYTES,
    SOURCE,
    STATUSES,
    TEXT,
    UNSURE,
    Job,
    Resources,
    byte_sizes,
    run_partition,
)
from topicscan_udfs.runtime.locations import Item, Location, Result, local_location

TEXT_AND_ROWS = Setting("input.text_column", "input.where")  # what chooses the texts
_RUN, _DRAFT = "run-", "draft-"  # prefixes: of a scratch folder, and of its links to drafts
_SPARKS_SEED = 42  # of its xxhash64

Summary = dict[str, Any]
Text = str | Sequence[str | None] | None
# (activity, function of an item and the threads that it may use, items) -> the results, in order
RunTasks = Callable[[str, Callable[[Any, int], Any], Sequence[Any]], list[Any]]


class CorpusFacts(NamedTuple):
    """All that a model needs to know of a corpus, to choose its job."""

    name: str
    ready_tokens: bool = False
    size: int = 0  # of its files, if it is known
    parser: str | None = None  # if it is stored graphs, the one that made them
    is_local: bool = True  # whether its jobs run on this machine

    def model_path(self, given: str | None) -> str | None:
        """Resolve a neural model's path. On a cluster it stays relative, for --archives."""
        path = given and os.path.expanduser(given)
        return os.path.abspath(path) if path and self.is_local and os.path.isdir(path) else given


class Sample(NamedTuple):
    """The texts that a model is learnt from, on the driver."""

    texts: pa.ChunkedArray  # in an order that depends on the texts and the seed alone
    drawn_from: int  # how many documents had text
    name: str  # of the corpus
    run_tasks: RunTasks  # on the machines that hold the corpus
    coverage: float = 1.0  # the share of the input's bytes that it was drawn from
    vectors: pa.ChunkedArray | None = None  # the user's embeddings of the first texts
    draws: np.ndarray | None = None  # the hashes by which Spark finds its rows again
    whole: pa.ChunkedArray | None = None  # the documents, if the texts are their clauses

    @property
    def documents(self) -> pa.ChunkedArray:
        """Only these can show that a word or a phrase is not one person's."""
        return self.texts if self.whole is None else self.whole


def summarise_totals(totals: Summary) -> Summary:
    """Return what became of the rows and the words, from a job's totals."""
    statuses = *STATUSES, DROPPED, UNSURE
    by_status = {status: totals[status] for status in statuses if status in totals}
    summary: Summary = {"rows_out": sum(by_status.values()), "rows_by_status": by_status}
    if "token_count" in totals:
        tokens, unknown = totals["token_count"], totals["unknown_token_count"]
        share = unknown / tokens if tokens else 0.0
        summary |= {"tokens": tokens, "unknown_tokens": unknown, "unknown_word_share": share}
    return summary


# Cores and memory. What cannot fit is refused before the long work starts.


# The text as fetched, its reordered copy, and its word numbers before and after the cut-offs.
_BYTES_PER_TEXT_BYTE = 6
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CONTAINER_QUOTAS = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def _free_bytes() -> float:
    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_fits(needed: int, shape: str, settings: DriverSettings, *to_lower: str) -> None:
    """Refuse work that needs more memory than there is, naming the settings `to_lower`."""
    given = settings.memory_gigabytes
    limit = given * 1e9 if given else _free_bytes()
    if needed > limit:
        whose = "learn.memory_gigabytes allows" if given else "the driver has"
        raise InputError(
            f"Learning {shape} needs about {needed / 1e9:.3g} GB of memory, and {whose} "
            f"{limit / 1e9:.3g} GB. Lower ",
            Setting(*to_lower, joiner="or"),
            ".",
        )


def check_sample_fits(text_bytes: int, settings: DriverSettings) -> None:
    needed, shape = _BYTES_PER_TEXT_BYTE * text_bytes, f"from {text_bytes / 1e6:,.1f} MB of text"
    check_fits(needed, shape, settings, "learn.sample_docs", "learn.sample_megabytes")


def _container_cores() -> Iterator[int]:
    for paths in _CONTAINER_QUOTAS:
        with suppress(OSError, ValueError):  # With no quota, it is "max" or -1.
            quota, period = (int(part) for path in paths for part in Path(path).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_container_cores()])


def driver_threads(options: DriverSettings) -> int:
    return options.threads or usable_cores()


# Temporary files.


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """Lock a folder. Raise BlockingIOError if another process has it, and `wait` is false."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _clear_if_dead(folder: Path) -> None:
    with suppress(OSError), _locked(folder, wait=False):
        for link in folder.glob(f"{_DRAFT}*"):
            with suppress(OSError):
                end(local_location(os.readlink(link)), is_published=False)
        shutil.rmtree(folder)


@cache
def scratch_folder() -> Path:
    """Return this process's folder for temporary files, which only its owner can read.

    The process holds a lock on it, which the system lets go however the process ends. So a folder
    with no lock is a dead run's, which may hold users' text. The first call clears those.
    """
    parent = private_folder()
    # Between its making and its locking, a folder would look dead to a run that listed it.
    with _locked(parent, wait=True):
        others = [*parent.glob(f"{_RUN}*")]
        folder = Path(tempfile.mkdtemp(prefix=_RUN, dir=parent))
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for other in others:
        _clear_if_dead(other)
    return folder


def clear_if_killed(work: Location) -> None:
    """Have the next run on this machine remove a draft, whatever that run's own target is."""
    folder = scratch_folder()
    if not work.origin:
        (folder / f"{_DRAFT}{uuid4().hex}").symlink_to(work.path)


# Samples: one rule for a corpus and for texts in memory.


def count_within_limits(counts: np.ndarray, sizes: np.ndarray, settings: DriverSettings) -> int:
    """Return how many leading items stay within the sample's limits on documents and bytes."""
    most_bytes = settings.sample_megabytes * 1e6
    return int(((counts.cumsum() <= settings.sample_docs) & (sizes.cumsum() <= most_bytes)).sum())


def sampled_rows(
    draws: np.ndarray, orders: np.ndarray, sizes: np.ndarray, total: int, settings: DriverSettings
) -> np.ndarray:
    """Return the rows with the smallest draws, sorted by `orders`. `total` rows were usable."""
    by_draw = np.argsort(draws, kind="stable")
    size = max(1, count_within_limits(np.ones(len(draws)), sizes[by_draw], settings))
    if size < min(total, settings.sample_docs):
        log.info("The sample stops at learn.sample_megabytes = %g.", settings.sample_megabytes)
    return by_draw[:size][np.argsort(orders[by_draw[:size]], kind="stable")]


def announced(sample: Sample) -> Sample:
    """Log the size of a sample to learn from, and return it. An empty one is refused."""
    if not sample.drawn_from:
        raise InputError(f"{sample.name} has no text to learn from. Check ", TEXT_AND_ROWS, ".")
    size, total = f"{len(sample.texts):,}", f"{sample.drawn_from:,}"
    log.info("The sample has %s of %s documents with text.", size, total)
    return sample


# Texts in memory: the same sample and the same jobs, with no Spark.


def spark_hashes(rows: Iterable[Sequence[Text | bytes]]) -> np.ndarray:
    """Return Spark's xxhash64 of each row: each value's hash seeds the next; nulls are skipped."""

    def folded(values: Iterable[Any], seed: int) -> int:
        for value in values:
            if isinstance(value, list):
                seed = folded(value, seed)
            elif value is not None:
                seed = xxh64_intdigest(value.encode() if isinstance(value, str) else value, seed)
        return seed

    return np.array([folded(row, _SPARKS_SEED) for row in rows], np.uint64).view(np.int64)


def draws_of(texts: Sequence[Text], ids: Sequence[str], seed: int) -> np.ndarray:
    """Return the hashes that `draw_of` gives these rows in Spark."""
    return spark_hashes(zip(repeat(seed.to_bytes(8, "little")), texts, ids))


def run_here(
    threads: int, activity: str, work: Callable[[Item, int], Result], items: Sequence[Item]
) -> list[Result]:
    """Run tasks one after another in this process, as `run_tasks` does on a cluster."""
    if not items:
        return []
    results = []
    with progress(activity, "tasks") as report:
        for item in items:
            results.append(work(item, threads))
            report(len(results), len(items))
    return results


def sample_in_memory(
    texts: pa.Array, ids: pa.Array, name: str, settings: DriverSettings, seed: int
) -> tuple[Sample, np.ndarray]:
    """Return the sample that Spark would draw from these rows, and the indices of its rows."""
    sizes = byte_sizes(texts)
    rows = np.flatnonzero((sizes > 0) & (sizes <= MOST_DOCUMENT_BYTES))
    total, values = len(rows), texts.take(rows).to_pylist()
    if total:
        draws = draws_of(values, ids.take(rows).to_pylist(), seed)
        orders = spark_hashes(zip(values, repeat(seed.to_bytes(8, "little"))))
        rows = rows[sampled_rows(draws, orders, sizes[rows], total, settings)]
    check_sample_fits(int(sizes[rows].sum()), settings)
    tasks = partial(run_here, driver_threads(settings))
    return Sample(pa.chunked_array([texts.take(rows)]), total, name, tasks), rows


def run_in_memory(job: Job, prepared: object, texts: pa.Array, *extras: pa.Array) -> pa.Table:
    """Run a job in this process, and return the rows that `Results.frame` has in Spark."""
    names = [SOURCE, TEXT, *(f"x{number}" for number in range(len(extras)))]
    batch = pa.record_batch([pa.repeat("The texts", len(texts)), texts, *extras], names)
    return pa.Table.from_batches(run_partition(job, prepared, [batch], Resources(usable_cores())))
