"""Hand a sweep's blocks to the threads, inside the kernel.

A thread takes the next block when it is free, and starts once the diagonal before has ended. All
blocks of a diagonal start from the same n_k, so it does not matter which thread took which.
"""

from typing import NamedTuple

import numpy as np

from topicscan_udfs.kernels.compiling import add_atomically, inlined
from topicscan_udfs.kernels.numba_internals import yield_core

_TAKEN, _ENDED = 0, 16  # on separate cache lines


class BlockQueue(NamedTuple):
    groups: int
    counters: np.ndarray  # blocks _TAKEN and _ENDED
    totals: np.ndarray  # n_k before each diagonal, and after the last


def new_queue(groups: int, totals: np.ndarray) -> BlockQueue:
    queue = BlockQueue(
        groups, np.zeros(_ENDED + 1, np.int64), np.zeros((groups + 1, len(totals)), int)
    )
    queue.totals[0] = totals
    return queue


@inlined
def next_block(queue: BlockQueue) -> tuple[int, int]:
    """The block and its diagonal. When none is left, the diagonal is past the last."""
    diagonal, row = divmod(add_atomically(queue.counters, _TAKEN, 1), queue.groups)
    while (
        diagonal < queue.groups
        and add_atomically(queue.counters, _ENDED, 0) < diagonal * queue.groups
    ):
        yield_core()  # To sleep, and be woken, would take longer than the wait itself.
    return row * queue.groups + (row + diagonal) % queue.groups, diagonal


@inlined
def end_block(queue: BlockQueue, block: int, diagonal: int, totals: np.ndarray) -> None:
    """A diagonal's first block passes on its n_k, and the others how they changed theirs."""
    for k in range(len(totals)):
        given = 0 if block < queue.groups else queue.totals[diagonal, k]
        add_atomically(queue.totals, (diagonal + 1) * len(totals) + k, totals[k] - given)
    add_atomically(queue.counters, _ENDED, 1)
