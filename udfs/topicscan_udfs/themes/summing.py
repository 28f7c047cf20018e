"""Sum a table's rows into scores, and turn those into probabilities. No score is negative."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import inlined, kernel, prefetch, unsigned, vector_kernel
from topicscan_udfs.kernels.lanes import (
    LINE,
    add_product,
    aligned_zeros,
    load,
    padded,
    spread,
    store,
)
from topicscan_udfs.kernels.products import parts_of

# A whole row is quicker to add than a few cells are, for as long as the rows fit in the cache.
_DENSE_CELLS = 1 << 23
# Memory limits the speed, so dense cells are 16-bit multiples of this step, 32 to a cache line.
_STEP = np.float32(2.0**-11)
_CACHE_LINE = LINE + LINE


class Table(NamedTuple):
    """W, laid out for summing."""

    places: np.ndarray  # where each feature's row starts in `dense`, or -1
    dense: np.ndarray
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray]
    topics: int


def laid_out(table: csr_array, dense_cells: int = _DENSE_CELLS) -> Table:
    (features, topics), width = table.shape, 2 * padded(-(-table.shape[1] // 2))
    fullest = np.argsort(-np.diff(table.indptr), kind="stable")[: dense_cells // width]
    dense = aligned_zeros(len(fullest), width // 2).view(np.uint16)
    places = np.full(features, -1, np.int32)
    cells = table[fullest].tocoo()
    dense[cells.row, cells.col] = np.minimum(np.rint(cells.data / _STEP), 0xFFFF)
    places[fullest] = np.arange(len(fullest)) * width
    return Table(places, dense, parts_of(table), topics)


@kernel
def _sum_table(rows: tuple[np.ndarray, ...], table: Table, scores: np.ndarray) -> None:
    (offsets, features, values), (starts, themes, cells) = rows, table.sparse
    dense, width = table.dense, unsigned(table.dense.shape[1])
    sums, places = np.empty(width, np.float32), np.empty(len(features), np.int32)
    for entry in range(len(features)):
        places[entry] = table.places[unsigned(features[entry])]
    for row in range(len(scores)):
        first, end, k = unsigned(offsets[row]), unsigned(offsets[row + 1]), unsigned(0)
        following = unsigned(offsets[min(row + 2, len(scores))])
        while k < width:
            for entry in range(end, following):  # The next row's lines are sent for early.
                prefetch(dense, places[entry] + np.int64(k))
            low = high = spread(0)
            for entry in range(first, end):
                if places[entry] >= 0:
                    cell, value = unsigned(places[entry]) + k, spread(values[entry])
                    low = add_product(low, value, load(dense, cell))
                    high = add_product(high, value, load(dense, cell + LINE))
            store(sums, k, add_product(spread(0), low, spread(_STEP)))
            store(sums, k + LINE, add_product(spread(0), high, spread(_STEP)))
            k += _CACHE_LINE
        for entry in range(first, end):
            if places[entry] < 0:
                feature = unsigned(features[entry])
                for cell in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                    sums[unsigned(themes[cell])] += values[entry] * cells[cell]
        for k in range(unsigned(table.topics)):
            scores[row, k] = sums[k]


def scores_of(rows: csr_array, table: Table) -> np.ndarray:
    """s_k = Σ_f x_f W_fk for each row."""
    scores = np.empty((rows.shape[0], table.topics), np.float32)
    _sum_table(parts_of(rows), table, scores)
    return scores


@inlined
def row_maximum(bits: np.ndarray, row: int) -> np.float32:
    """Floats that are not negative sort as their bits do, and only integers' maxima vectorise."""
    largest = np.int32(0)
    for k in range(unsigned(bits.shape[1])):
        largest = max(largest, bits[row, k])
    return np.int32(largest).view(np.float32)


@inlined
def row_sum(cells: np.ndarray, row: int) -> np.float32:
    mass = np.float32(0)
    for k in range(unsigned(cells.shape[1])):
        mass += cells[row, k]
    return mass


@kernel
def _logits(scores: np.ndarray, scale: np.float32, biases: np.ndarray, out: np.ndarray) -> None:
    bits = scores.view(np.int32)
    for row in range(len(scores)):
        largest = row_maximum(bits, row)
        for k in range(unsigned(len(biases))):
            out[row, k] = scale * (scores[row, k] - largest) + biases[k]


@vector_kernel
def _normalise(cells: np.ndarray) -> None:
    for row in range(len(cells)):
        factor = np.float32(1) / row_sum(cells, row)
        for k in range(unsigned(cells.shape[1])):
            cells[row, k] *= factor


def to_probabilities(
    scores: np.ndarray, scale: float, biases: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """p_k ∝ exp(scale × s_k + bias_k)"""
    out = np.empty_like(scores) if out is None else out
    _logits(scores, np.float32(scale), biases, out)
    _normalise(np.exp(out, out=out))
    return out
