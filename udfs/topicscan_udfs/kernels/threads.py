"""Run kernels side by side. They release the GIL, so plain threads are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="topicscan")


def in_threads(threads: int, work: Callable[[int], None]) -> None:
    """Call work(0) ... work(threads - 1) at once, the first on this thread, and wait for all."""
    side_by_side(threads, [partial(work, thread) for thread in range(threads)])


def even_cuts(offsets: np.ndarray, parts: int) -> np.ndarray:
    """Cut items into `parts` runs of about equal size: run p is cuts[p] to cuts[p + 1]."""
    cuts = np.searchsorted(offsets, np.arange(parts + 1) * int(offsets[-1]) // parts)
    cuts[-1] = len(offsets) - 1
    return cuts


def side_by_side(threads: int, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of a few jobs, in their order."""
    if threads == 1:
        return [job() for job in jobs]
    others = [_pool(threads - 1).submit(job) for job in jobs[1:]]
    return [jobs[0](), *(other.result() for other in others)]
