"""Sixteen floats as one value in a kernel, and the sparse matrix product that is built on them.

Left to vectorise a loop over a hundred topics, LLVM spends as long on its overlap checks and its
remainder as on the loop. Lanes map to whatever vector registers the processor has, and + adds them
lane by lane. Positions count the cells of a contiguous array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.extending import intrinsic, models, overload, register_model
from numba.types import Type
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiler import in_threads, kernel, unsigned
from topicscan_udfs.kernels.numba_internals import Intrinsic, llvm_function, operation

LANES = 16  # also a cache line of floats
LINE = np.uint64(LANES)  # for positions, which must not become signed
_GAP = 256  # spare cells behind an array; see `spaced_zeros`

_FLOAT, _INTEGER = ir.FloatType(), ir.IntType(32)
_VECTOR, _ORDER = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INTEGER, LANES)
_ZEROS = _VECTOR([0.0] * LANES)


class _LanesType(Type):
    pass


_TYPE = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(size: int) -> int:
    """Round a size up to whole lines of LANES."""
    return -(-size // LANES) * LANES


def spaced_zeros(size: int, kind: type = np.float32) -> np.ndarray:
    """Return an array of zeros with no other array close behind it.

    Between arrays that lie close, compiled loops take a scalar path that may round differently.
    """
    return np.zeros(size + _GAP, kind)[:size]


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """Return a float32 matrix of zeros that starts at a cache line."""
    flat = np.zeros(rows * columns + LANES + _GAP, np.float32)
    start = -(flat.ctypes.data // flat.itemsize) % LANES
    return flat[start : start + rows * columns].reshape(rows, columns)


def aligned_line(size: int) -> np.ndarray:
    """Return an aligned vector of zeros, with room behind it to load its last line whole."""
    return aligned_zeros(1, padded(size))[0, :size]


def _cells(builder: IRBuilder, data: Value, position: Value) -> Value:
    kind = ir.VectorType(data.type.pointee, LANES)
    return builder.bitcast(builder.gep(data, [position]), kind.as_pointer())


def _shuffled(builder: IRBuilder, lanes: Value, order: list[int]) -> Value:
    """Take the lanes in this order. The index LANES gives zero."""
    return builder.shuffle_vector(lanes, _ZEROS, _ORDER(order))


def _spread(builder: IRBuilder, value: Value) -> Value:
    return _shuffled(builder, builder.insert_element(_ZEROS, value, _INTEGER(0)), [0] * LANES)


@intrinsic
def load(_typing: object, data: Type, position: Type) -> Intrinsic:
    """Read the lanes at a position in an array of float32, or of unsigned integers."""

    def build(builder: IRBuilder, first: Value, at: Value) -> Value:
        cells = builder.load(_cells(builder, first, at), align=1)
        return cells if data.dtype == numba.float32 else builder.uitofp(cells, _VECTOR)

    return operation(_TYPE(data, numba.uint64), build)


@intrinsic
def store(_typing: object, data: Type, position: Type, lanes: Type) -> Intrinsic:
    def build(builder: IRBuilder, first: Value, at: Value, values: Value) -> None:
        builder.store(values, _cells(builder, first, at), align=1)

    return operation(numba.void(data, numba.uint64, _TYPE), build)


@intrinsic
def spread(_typing: object, value: Type) -> Intrinsic:
    """Put the value in every lane."""
    return operation(_TYPE(numba.float32), _spread)


@intrinsic
def without(_typing: object, lanes: Type, lane: Type) -> Intrinsic:
    """Set the lane of that number to zero, if there is one."""

    def build(builder: IRBuilder, values: Value, number: Value) -> Value:
        first = builder.insert_element(_ORDER(None), number, _INTEGER(0))
        numbers = builder.shuffle_vector(first, first, _ORDER(None))
        is_kept = builder.icmp_unsigned("!=", numbers, _ORDER([*range(LANES)]))
        return builder.select(is_kept, values, _ZEROS)

    return operation(_TYPE(_TYPE, numba.uint32), build)


@intrinsic
def total(_typing: object, lanes: Type) -> Intrinsic:
    def build(builder: IRBuilder, sums: Value) -> Value:
        for step in (8, 4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [i ^ step for i in range(LANES)]))
        return builder.extract_element(sums, _INTEGER(0))

    return operation(numba.float32(_TYPE), build)


@intrinsic
def running_totals(_typing: object, lanes: Type) -> Intrinsic:
    """Give lane i the sum of lanes 0 to i."""

    def build(builder: IRBuilder, sums: Value) -> Value:
        for step in (1, 2, 4, 8):
            earlier = [LANES] * step + [*range(LANES - step)]
            sums = builder.fadd(sums, _shuffled(builder, sums, earlier))
        return sums

    return operation(_TYPE(_TYPE), build)


@intrinsic
def count_at_most(_typing: object, lanes: Type, limit: Type) -> Intrinsic:
    """Count the lanes that are not above the limit."""

    def build(builder: IRBuilder, values: Value, most: Value) -> Value:
        flags = builder.fcmp_ordered("<=", values, _spread(builder, most))
        count = builder.ctpop(builder.bitcast(flags, ir.IntType(LANES)))
        return builder.zext(count, ir.IntType(64))

    return operation(numba.uint64(_TYPE, numba.float32), build)


@intrinsic
def add_product(_typing: object, sums: Type, left: Type, right: Type) -> Intrinsic:
    """Return sums + left × right, in one instruction where there is one."""

    def build(builder: IRBuilder, added: Value, *factors: Value) -> Value:
        shape = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = llvm_function(builder, shape, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [*factors, added])

    return operation(_TYPE(_TYPE, _TYPE, _TYPE), build)


@intrinsic
def _add(_typing: object, left: Type, right: Type) -> Intrinsic:
    return operation(_TYPE(_TYPE, _TYPE), IRBuilder.fadd)


@overload(operator.add)
def _(left: object, right: object) -> Callable | None:
    def on_lanes(left: object, right: object) -> object:
        return _add(left, right)

    return on_lanes if left == right == _TYPE else None


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController  # Only learning needs it, so a scan must not.

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Give BLAS one thread, since it cuts a sum up by their number. Ours share out the work."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def in_blocks(threads: int, rows: int, block: int, work: Callable[[slice], None]) -> None:
    """Call `work` on each run of `block` rows. The runs are the same for any number of threads."""
    threads = max(1, min(threads, -(-rows // block)))

    def share(thread: int) -> None:
        for first in range(thread * block, rows, threads * block):
            work(slice(first, min(first + block, rows)))

    in_threads(threads, share)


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


def csr_arrays(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return offsets, columns and values in fixed types, so that a kernel is compiled once."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def times(sparse: csr_array, dense: np.ndarray, threads: int = 1) -> np.ndarray:
    """Return sparse @ dense in float32, faster than SciPy and the same on any number of threads."""
    width = dense.shape[1]
    if width != padded(width):
        dense = np.pad(dense, [(0, 0), (0, padded(width) - width)])
    dense = np.ascontiguousarray(dense, np.float32)
    offsets, columns, values = csr_arrays(sparse)
    out = np.zeros((sparse.shape[0], dense.shape[1]), np.float32)

    def work(rows: slice) -> None:
        _sum_rows(offsets[rows.start :], columns, values, dense, out[rows])

    in_blocks(threads, len(out), 1024, work)
    return out[:, :width]
