"""Sixteen floats as one value in a kernel, and the matrix products that are built on them."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, models, overload, register_model
from scipy.sparse import csr_array, diags_array

from topicscan_udfs.kernels.compiler import in_threads, kernel, unsigned
from topicscan_udfs.kernels.numba_internals import declared, first_address, no_value

# Sixteen floats as one value in a kernel, which + adds lane by lane.
#
# Left to vectorise a loop over a hundred topics, LLVM spends as long on its overlap checks and its
# remainder as on the loop. These map to whatever vector registers the processor has.
#
# Positions count the cells of a contiguous array, whatever its shape, and are not checked.


LANES = 16  # also a cache line of floats
LINE = np.uint64(LANES)  # for positions, which must not become signed
_GAP = 256

_FLOAT, _INTEGER = ir.FloatType(), ir.IntType(32)
_VECTOR, _ORDER = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INTEGER, LANES)
_ZEROS = _VECTOR([0.0] * LANES)


class _LanesType(numba.types.Type):
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def spaced_zeros(size: int, kind: type = np.float32) -> np.ndarray:
    """An array with no other close behind it.

    Between arrays that lie close, compiled loops take a scalar path that may round differently.
    """
    return np.zeros(size + _GAP, kind)[:size]


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    flat = np.zeros(rows * columns + LANES + _GAP, np.float32)
    start = -(flat.ctypes.data // flat.itemsize) % LANES
    return flat[start : start + rows * columns].reshape(rows, columns)


def aligned_line(size: int) -> np.ndarray:
    return aligned_zeros(1, padded(size))[0, :size]


def _operation(signature: Any, build: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """`build` takes LLVM's builder and the arguments, of which an array is its first address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = [
            first_address(context, builder, kind, value)
            if isinstance(kind, numba.types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        result = build(builder, *values)
        return no_value(context) if signature.return_type == numba.void else result

    return signature, generate


def _cells(builder: Any, data: Any, position: Any) -> Any:
    kind = ir.VectorType(data.type.pointee, LANES)
    return builder.bitcast(builder.gep(data, [position]), kind.as_pointer())


def _shuffled(builder: Any, lanes: Any, order: list[int]) -> Any:
    """A place of LANES gives zero."""
    return builder.shuffle_vector(lanes, _ZEROS, _ORDER(order))


def _spread(builder: Any, value: Any) -> Any:
    return _shuffled(builder, builder.insert_element(_ZEROS, value, _INTEGER(0)), [0] * LANES)


@intrinsic
def load(_typing: Any, data: Any, position: Any) -> Any:
    """From float32, or from unsigned integers."""

    def build(builder: Any, first: Any, at: Any) -> Any:
        cells = builder.load(_cells(builder, first, at), align=1)
        return cells if data.dtype == numba.float32 else builder.uitofp(cells, _VECTOR)

    return _operation(_TYPE(data, numba.uint64), build)


@intrinsic
def store(_typing: Any, data: Any, position: Any, lanes: Any) -> Any:
    def build(builder: Any, first: Any, at: Any, values: Any) -> None:
        builder.store(values, _cells(builder, first, at), align=1)

    return _operation(numba.void(data, numba.uint64, _TYPE), build)


@intrinsic
def spread(_typing: Any, value: Any) -> Any:
    """The value in every lane."""
    return _operation(_TYPE(numba.float32), _spread)


@intrinsic
def without(_typing: Any, lanes: Any, lane: Any) -> Any:
    """With zero in that lane, if there is one of that number."""

    def build(builder: Any, values: Any, number: Any) -> Any:
        first = builder.insert_element(_ORDER(None), number, _INTEGER(0))
        numbers = builder.shuffle_vector(first, first, _ORDER(None))
        is_kept = builder.icmp_unsigned("!=", numbers, _ORDER([*range(LANES)]))
        return builder.select(is_kept, values, _ZEROS)

    return _operation(_TYPE(_TYPE, numba.uint32), build)


@intrinsic
def total(_typing: Any, lanes: Any) -> Any:
    def build(builder: Any, sums: Any) -> Any:
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [i ^ step for i in range(LANES)]))
        return builder.extract_element(sums, _INTEGER(0))

    return _operation(numba.float32(_TYPE), build)


@intrinsic
def running_totals(_typing: Any, lanes: Any) -> Any:
    """Lane i gets the sum of lanes 0 to i."""

    def build(builder: Any, sums: Any) -> Any:
        for step in (1, 2, 4, 8):
            earlier = [LANES] * step + [*range(LANES - step)]
            sums = builder.fadd(sums, _shuffled(builder, sums, earlier))
        return sums

    return _operation(_TYPE(_TYPE), build)


@intrinsic
def count_at_most(_typing: Any, lanes: Any, limit: Any) -> Any:
    """How many lanes are not above the limit."""

    def build(builder: Any, values: Any, most: Any) -> Any:
        flags = builder.fcmp_ordered("<=", values, _spread(builder, most))
        return builder.zext(
            builder.ctpop(builder.bitcast(flags, ir.IntType(LANES))), ir.IntType(64)
        )

    return _operation(numba.uint64(_TYPE, numba.float32), build)


@intrinsic
def add_product(_typing: Any, sums: Any, left: Any, right: Any) -> Any:
    """sums + left × right, in one instruction where there is one."""

    def build(builder: Any, added: Any, *factors: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = declared(builder, shape, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [*factors, added])

    return _operation(_TYPE(_TYPE, _TYPE, _TYPE), build)


@intrinsic
def _add(_typing: Any, left: Any, right: Any) -> Any:
    return _operation(_TYPE(_TYPE, _TYPE), ir.IRBuilder.fadd)


@overload(operator.add)
def _(left: Any, right: Any) -> Any:
    def on_lanes(left: Any, right: Any) -> Any:
        return _add(left, right)

    return on_lanes if left == right == _TYPE else None


# Matrix products whose bits do not depend on the number of threads.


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


# Scale the rows of a sparse matrix. An empty row stays empty.


def divided(rows: csr_array, divisors: np.ndarray) -> csr_array:
    return csr_array(diags_array(1 / np.where(divisors > 0, divisors, 1)) @ rows)


def as_shares(rows: csr_array) -> csr_array:
    return divided(rows, rows.sum(axis=1))


def of_unit_length(rows: csr_array) -> csr_array:
    return divided(rows, np.sqrt((rows * rows).sum(axis=1)))
