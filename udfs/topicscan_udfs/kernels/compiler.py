"""How kernels are compiled and run on threads, and the instructions that Numba lacks."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numba.types import Type

from topicscan_udfs.kernel_cache import cache_folder
from topicscan_udfs.kernels.numba_internals import (
    NO_REFERENCE_COUNTS,
    Intrinsic,
    Kernel,
    llvm_function,
    operation,
)

Function = TypeVar("Function", bound=Callable[..., object])
Result = TypeVar("Result")

# Numba checks a signed index for wrapping around, which stops a loop from being vectorised.
unsigned = numba.uint64

_REGROUPING = {"reassoc", "contract", "nsz"}  # of LLVM's fast-math flags; NaN stays NaN
_POINTER, _INTEGER = ir.IntType(8).as_pointer(), ir.IntType(32)


def _compile(function: Function, **options: object) -> Function:
    folder = cache_folder(function.__module__)
    return cast(Function, Kernel(function, folder, nogil=True, error_model="numpy", **options))


def kernel(function: Function) -> Function:
    """Compile a function that releases the GIL and keeps floating-point order."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Compile a kernel whose sums may be regrouped into vector lanes.

    The grouping is fixed at compile time, so one kind of processor always gives the same bits.
    """
    return _compile(function, fastmath=_REGROUPING)


def tight_kernel(function: Function) -> Function:
    """Compile a vector kernel that allocates nothing.

    It counts no references, so handing tuples of arrays to its helpers costs nothing.
    """
    return _compile(function, fastmath=_REGROUPING, **NO_REFERENCE_COUNTS)


def inlined(function: Function) -> Function:
    """Compile a helper into its callers, under their floating-point rules."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


@intrinsic
def load_eight_bytes(_typing: object, data: Type, position: Type) -> Intrinsic:
    """Read data[position : position + 8] as one integer, at any alignment."""

    def build(builder: ir.IRBuilder, first: ir.Value, at: ir.Value) -> ir.Value:
        address = builder.bitcast(builder.gep(first, [at]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return operation(numba.uint64(data, numba.int64), build)


@intrinsic
def prefetch(_typing: object, data: Type, position: Type) -> Intrinsic:
    """Start loading data[position] into the cache. A position out of range is harmless."""

    def build(builder: ir.IRBuilder, first: ir.Value, at: ir.Value) -> None:
        address = builder.bitcast(builder.gep(first, [at]), _POINTER)
        shape = ir.FunctionType(ir.VoidType(), [_POINTER, *[_INTEGER] * 3])
        function = llvm_function(builder, shape, "llvm.prefetch.p0")
        read, keep_close, is_data = (_INTEGER(flag) for flag in (0, 3, 1))
        builder.call(function, [address, read, keep_close, is_data])

    return operation(numba.void(data, numba.int64), build)


@intrinsic
def add_atomically(_typing: object, data: Type, position: Type, amount: Type) -> Intrinsic:
    """Add to a cell of an int64 array that threads share, and return what it held."""

    def build(builder: ir.IRBuilder, first: ir.Value, at: ir.Value, added: ir.Value) -> ir.Value:
        return builder.atomic_rmw("add", builder.gep(first, [at]), added, "seq_cst")

    return operation(numba.int64(data, numba.int64, numba.int64), build)


@cache
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="topicscan")


def side_by_side(threads: int, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """Run a few jobs at once, and return their results in order. Kernels release the GIL."""
    if threads == 1:
        return [job() for job in jobs]
    others = [_pool(threads - 1).submit(job) for job in jobs[1:]]
    return [jobs[0](), *(other.result() for other in others)]


def in_threads(threads: int, work: Callable[[int], None]) -> None:
    """Call work(0) ... work(threads - 1) at once, the first on this thread, and wait for all."""
    side_by_side(threads, [partial(work, thread) for thread in range(threads)])


def even_cuts(offsets: np.ndarray, parts: int) -> np.ndarray:
    """Cut items into `parts` runs of about equal size: run p is cuts[p] to cuts[p + 1]."""
    cuts = np.searchsorted(offsets, np.arange(parts + 1) * int(offsets[-1]) // parts)
    cuts[-1] = len(offsets) - 1
    return cuts
