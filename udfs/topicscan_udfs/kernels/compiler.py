"""How kernels are compiled and run on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from topicscan_udfs.kernel_cache import cache_folder
from topicscan_udfs.kernels.numba_internals import (
    NO_REFERENCE_COUNTS,
    Kernel,
    declared,
    first_address,
    no_value,
)

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba checks a signed index for wrapping around, which stops a loop from being vectorised.
unsigned = numba.uint64

_REGROUPING = {"reassoc", "contract", "nsz"}
_POINTER, _INTEGER = ir.IntType(8).as_pointer(), ir.IntType(32)


def _compile(function: Function, **options: Any) -> Function:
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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = first_address(context, builder, signature.args[0], arguments[0])
    return builder.gep(first, [arguments[1]])


@intrinsic
def load_eight_bytes(_typing: Any, data: Any, position: Any) -> Any:
    """Read data[position : position + 8] as one integer, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, numba.int64), generate


@intrinsic
def prefetch(_typing: Any, data: Any, position: Any) -> Any:
    """Start loading data[position] into the cache. A position out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), _POINTER)
        shape = ir.FunctionType(ir.VoidType(), [_POINTER, *[_INTEGER] * 3])
        function = declared(builder, shape, "llvm.prefetch.p0")
        read, keep_close, is_data = (_INTEGER(flag) for flag in (0, 3, 1))
        builder.call(function, [address, read, keep_close, is_data])
        return no_value(context)

    return numba.void(data, numba.int64), generate


@intrinsic
def add_atomically(_typing: Any, data: Any, position: Any, amount: Any) -> Any:
    """Add to a cell of an int64 array that threads share, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "seq_cst")

    return numba.int64(data, numba.int64, numba.int64), generate


# Run kernels side by side. They release the GIL, so plain threads are enough.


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
