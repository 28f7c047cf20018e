"""Every use of Numba that it does not document. They are why pyproject.toml bounds its version."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.typing import Signature

from topicscan_udfs.kernel_cache import announce_compiling

NO_REFERENCE_COUNTS = {"_nrt": False}  # an option of numba.njit

# What an intrinsic returns: its signature, and the function that generates its code.
Intrinsic = tuple[Signature, Callable[..., ir.Value]]

yield_core = numba.types.ExternalFunction("sched_yield", numba.types.int32())


class _QuickCache(FunctionCache):
    """A cache that loads a kernel without the half second of imports that compiling needs."""

    def load_overload(self, signature: tuple, target_context: BaseContext) -> CompileResult | None:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, target_context)
            # Two processes that store other signatures at once can take the same file name.
            if found and found.signature.args == tuple(signature):
                return found
        announce_compiling()
        return None


class _Helper(CPUDispatcher):
    """A kernel as other kernels call it."""

    def get_call_template(self, kinds: tuple, named: dict) -> tuple:
        """Treat constants as variables, or Numba would compile once more for each of them."""
        return super().get_call_template(tuple(map(numba.types.unliteral, kinds)), named)


class Kernel(CPUDispatcher):
    """A cached kernel. Other kernels call a twin, which needs no code for Python to enter by."""

    def __init__(self, function: Callable, folder: str, **options: object) -> None:
        options |= {"nopython": True, "no_cfunc_wrapper": True}
        self._helper = _Helper(function, {}, options | {"no_cpython_wrapper": True})
        super().__init__(function, {}, options)
        given, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        with suppress(RuntimeError):  # With no source file, each process compiles for itself.
            self._cache = _QuickCache(function)
        numba.config.CACHE_DIR = given

    @property
    def _numba_type_(self) -> numba.types.Dispatcher:
        return numba.types.Dispatcher(self._helper)


def operation(signature: Signature, build: Callable[..., ir.Value | None]) -> Intrinsic:
    """Return an intrinsic whose code `build` makes, from LLVM's builder and the arguments.

    An array is handed to `build` as the address of its first cell.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, numba.types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        result = build(builder, *values)
        return context.get_dummy_value() if signature.return_type == numba.void else result

    return signature, generate


def llvm_function(builder: ir.IRBuilder, shape: ir.FunctionType, name: str) -> ir.Function:
    """Declare one of LLVM's own functions, and return it."""
    return cgutils.get_or_insert_function(builder.module, shape, name)
