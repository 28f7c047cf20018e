"""Every use of Numba that it does not document. They are why pyproject.toml bounds its version."""

from contextlib import suppress
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

NO_REFERENCE_COUNTS = {"_nrt": False}  # an option of numba.njit

yield_core = numba.types.ExternalFunction("sched_yield", numba.types.int32())


class _QuickCache(FunctionCache):
    """To load a kernel, Numba would import all that compiling needs, which takes half a second."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def keep_compiled(compiled: Any, folder: str) -> None:
    given, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    with suppress(RuntimeError):  # With no source file, each process compiles for itself.
        compiled._cache = _QuickCache(compiled.py_func)
    numba.config.CACHE_DIR = given


def ignore_literals(compiled: Any) -> None:
    """Numba would compile a kernel once more for each constant that another kernel passes it."""
    template_for = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template_for(
        tuple(map(numba.types.unliteral, kinds)), named
    )


def first_address(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def declared(builder: Any, shape: Any, name: str) -> Any:
    """One of LLVM's own functions."""
    return cgutils.get_or_insert_function(builder.module, shape, name)


def no_value(context: Any) -> Any:
    return context.get_dummy_value()
