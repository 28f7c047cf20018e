"""Hand a sweep's blocks to the threads, inside the kernel.

A thread takes the next block when it is free, and starts once the diagonal before has ended. All
blocks of a diagonal start from the same n_k, so it does not matter which thread took which.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from topicscan_udfs.compiling import add_atomically, inlined

_TAKEN, _ENDED = 0, 16  # on separate cache lines
# A wait is far shorter than waking a thread would take.
_give_way = types.ExternalFunction("sched_yield", types.int32())


class Rota(NamedTuple):
    groups: int
    counters: np.ndarray  # blocks _TAKEN and _ENDED
    totals: np.ndarray  # n_k before each diagonal, and after the last


def new_rota(groups: int, totals: np.ndarray) -> Rota:
    rota = Rota(groups, np.zeros(_ENDED + 1, np.int64), np.zeros((groups + 1, len(totals)), int))
    rota.totals[0] = totals
    return rota


@inlined
def next_block(rota: Rota) -> tuple[int, int]:
    """The block and its diagonal. When none is left, the diagonal is past the last."""
    diagonal, row = divmod(add_atomically(rota.counters, _TAKEN, 1), rota.groups)
    while (
        diagonal < rota.groups and add_atomically(rota.counters, _ENDED, 0) < diagonal * rota.groups
    ):
        _give_way()
    return row * rota.groups + (row + diagonal) % rota.groups, diagonal


@inlined
def end_block(rota: Rota, block: int, diagonal: int, totals: np.ndarray) -> None:
    """A diagonal's first block passes on its n_k, and the others how they changed theirs."""
    for k in range(len(totals)):
        given = 0 if block < rota.groups else rota.totals[diagonal, k]
        add_atomically(rota.totals, (diagonal + 1) * len(totals) + k, totals[k] - given)
    add_atomically(rota.counters, _ENDED, 1)
