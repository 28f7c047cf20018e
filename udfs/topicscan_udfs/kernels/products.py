"""Matrix products whose bits do not depend on the number of threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel, unsigned
from topicscan_udfs.kernels.lanes import LINE, add_product, load, padded, spread, store
from topicscan_udfs.kernels.threads import in_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController  # Only learning needs it, so a scan must not.

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """BLAS cuts a sum up by its number of threads, so it gets one, and ours share out the work."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def in_blocks(threads: int, rows: int, block: int, work: Callable[[slice], None]) -> None:
    """Call `work` on each run of `block` rows. The runs are the same for any number of threads."""
    threads = max(1, min(threads, -(-rows // block)))

    def share(thread: int) -> None:
        for first in range(thread * block, rows, threads * block):
            work(slice(first, min(first + block, rows)))

    in_threads(threads, share)


def each(threads: int, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The result for each item, in their order."""
    results: dict[int, Result] = {}

    def one(place: slice) -> None:
        results[place.start] = work(items[place.start])

    in_blocks(threads, len(items), 1, one)
    return [results[place] for place in range(len(items))]


@kernel
def _sum_rows(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    width = unsigned(dense.shape[1])
    for row in range(len(out)):
        first = unsigned(row) * width
        for entry in range(unsigned(offsets[row]), unsigned(offsets[row + 1])):
            value, source, k = spread(values[entry]), unsigned(columns[entry]) * width, unsigned(0)
            while k < width:
                sums = add_product(load(out, first + k), value, load(dense, source + k))
                store(out, first + k, sums)
                k += LINE


def parts_of(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, columns and values, always of the same types, so that a kernel is compiled once."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def times(sparse: csr_array, dense: np.ndarray, threads: int = 1) -> np.ndarray:
    """sparse @ dense, in float32. It is several times as fast as SciPy's."""
    width = dense.shape[1]
    if width != padded(width):
        dense = np.pad(dense, [(0, 0), (0, padded(width) - width)])
    dense = np.ascontiguousarray(dense, np.float32)
    offsets, columns, values = parts_of(sparse)
    out = np.zeros((sparse.shape[0], dense.shape[1]), np.float32)

    def work(rows: slice) -> None:
        _sum_rows(offsets[rows.start :], columns, values, dense, out[rows])

    in_blocks(threads, len(out), 1024, work)
    return out[:, :width]


def members_of(groups: np.ndarray, count: int) -> csr_array:
    """Groups x items, with a 1 for each member. An item of a negative group is in none."""
    items = np.flatnonzero(groups >= 0)
    order = items[np.argsort(groups[items], kind="stable")]
    offsets = np.searchsorted(groups[order], np.arange(count + 1))
    return csr_array((np.ones(len(order), np.float32), order, offsets), (count, len(groups)))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """A row that is next to nothing has no direction, and stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-5)[:, None]


def principal_rows(matrix: csr_array | np.ndarray, size: int, threads: int = 1) -> np.ndarray:
    """The rows in their `size` main directions: UΣ of the SVD, by subspace iteration.

    It starts from the columns' own random numbers, so the order of the rows hardly matters.
    """
    if isinstance(matrix, np.ndarray):
        with serial_blas():
            return matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, -size:]
    across = csr_array(matrix.T)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], size), np.float32)
    with serial_blas():
        for _ in range(2):
            basis = times(across, times(matrix, basis, threads), threads)
            squares, axes = np.linalg.eigh((basis.T @ basis).astype(float))
            is_real = squares > 1e-6 * squares[-1]
            basis = basis @ (axes[:, is_real] / np.sqrt(squares[is_real])).astype(np.float32)
    return times(matrix, basis, threads)
