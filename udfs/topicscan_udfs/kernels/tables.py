"""Sum rows of a sparse table W, whose cells are from 0 to 32, at the speed of a dense one."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import inlined, kernel, prefetch, unsigned
from topicscan_udfs.kernels.lanes import (
    LINE,
    add_product,
    aligned_zeros,
    csr_arrays,
    load,
    padded,
    spread,
    store,
)

# A whole row is quicker to add than a few cells are, for as long as the rows fit in the cache.
_DENSE_CELLS = 1 << 23
# Memory limits the speed, so dense cells are 16-bit multiples of this step, 32 to a cache line.
_STEP = np.float32(2.0**-11)
_CACHE_LINE = LINE + LINE


class Table(NamedTuple):
    """W, laid out for summing."""

    dense_starts: np.ndarray  # of each feature's row in `dense`, or -1
    dense: np.ndarray
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray]
    topics: int


def laid_out(table: csr_array, dense_cells: int = _DENSE_CELLS) -> Table:
    """Lay the table out for summing, with its fullest rows dense."""
    (features, topics), width = table.shape, 2 * padded(-(-table.shape[1] // 2))
    fullest = np.argsort(-np.diff(table.indptr), kind="stable")[: dense_cells // width]
    dense = aligned_zeros(len(fullest), width // 2).view(np.uint16)
    dense_starts = np.full(features, -1, np.int32)
    cells = table[fullest].tocoo()
    dense[cells.row, cells.col] = np.minimum(np.rint(cells.data / _STEP), 0xFFFF)
    dense_starts[fullest] = np.arange(len(fullest)) * width
    return Table(dense_starts, dense, csr_arrays(table), topics)


@kernel
def _sum_table(rows: tuple[np.ndarray, ...], table: Table, scores: np.ndarray) -> None:
    (offsets, features, values), (starts, themes, cells) = rows, table.sparse
    dense, width = table.dense, unsigned(table.dense.shape[1])
    sums, origins = np.empty(width, np.float32), np.empty(len(features), np.int32)
    for entry in range(len(features)):
        origins[entry] = table.dense_starts[unsigned(features[entry])]
    for row in range(len(scores)):
        first, end, k = unsigned(offsets[row]), unsigned(offsets[row + 1]), unsigned(0)
        following = unsigned(offsets[min(row + 2, len(scores))])
        while k < width:
            for entry in range(end, following):  # The next row's lines are sent for early.
                prefetch(dense, origins[entry] + np.int64(k))
            low = high = spread(0)
            for entry in range(first, end):
                if origins[entry] >= 0:
                    cell, value = unsigned(origins[entry]) + k, spread(values[entry])
                    low = add_product(low, value, load(dense, cell))
                    high = add_product(high, value, load(dense, cell + LINE))
            store(sums, k, add_product(spread(0), low, spread(_STEP)))
            store(sums, k + LINE, add_product(spread(0), high, spread(_STEP)))
            k += _CACHE_LINE
        for entry in range(first, end):
            if origins[entry] < 0:
                feature = unsigned(features[entry])
                for cell in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                    sums[unsigned(themes[cell])] += values[entry] * cells[cell]
        for k in range(unsigned(table.topics)):
            scores[row, k] = sums[k]


def scores_of(rows: csr_array, table: Table) -> np.ndarray:
    """Return s_k = Σ_f x_f W_fk for each row."""
    scores = np.empty((rows.shape[0], table.topics), np.float32)
    _sum_table(csr_arrays(rows), table, scores)
    return scores


@inlined
def row_maximum(bits: np.ndarray, row: int) -> np.float32:
    """Return the largest of floats that are not negative, by their bits: integers vectorise."""
    largest = np.int32(0)
    for k in range(unsigned(bits.shape[1])):
        largest = max(largest, bits[row, k])
    return np.int32(largest).view(np.float32)


@kernel
def row_maxima(scores: np.ndarray) -> np.ndarray:
    maxima, bits = np.empty(len(scores), np.float32), scores.view(np.int32)
    for row in range(len(scores)):
        maxima[row] = row_maximum(bits, row)
    return maxima
