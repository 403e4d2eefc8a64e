"""Kernel decorators, which dispatch a loop over arrays to Python or to compiled code.

Both engines run the same source and give bit-identical results. `compile_policy.py` selects the
engine, and `numba_backend.py` compiles.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from .compile_policy import ALWAYS_COMPILE_COST, Specialization
from .decorators import register_inline, register_overload, register_subroutine
from .intrinsics import to_unsigned

__all__ = [
    "ALWAYS_COMPILE_COST",
    "Kernel",
    "NoAllocKernel",
    "VectorKernel",
    "register_inline",
    "register_overload",
    "register_subroutine",
    "to_read_only",
    "to_unsigned",
    "use_engine",
]

Engine = Literal["auto", "compiled", "uncompiled"]

_engine: Engine = "auto"
_NUMPY_TYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


class Kernel:
    """Decorator for a loop that runs uncompiled until compilation is expected to save time."""

    allocates_arrays = True
    # Uncompiled runtime of one row of least squares, which is the unit of `estimated_cost`.
    seconds_per_row = 2e-6

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._specializations: dict[Hashable, Specialization] = {}

    def __call__(self, *args: Any, estimated_cost: float) -> Any:
        """Run the kernel on `args`.

        `estimated_cost` is the size in rows of the whole computation, not only of this chunk.
        """
        signature = _get_type_signature(args)
        specialization = self._specializations.get(signature)
        if specialization is None:
            specialization = self._specializations.setdefault(
                signature, Specialization(self._function, self.allocates_arrays)
            )
        if _engine != "uncompiled":
            is_required = _engine == "compiled" or estimated_cost >= ALWAYS_COMPILE_COST
            compiled = specialization.get_compiled_function(
                args, estimated_cost * self.seconds_per_row, is_required
            )
            if compiled is not None:
                return compiled(*args)
        start = time.thread_time()
        with np.errstate(all="ignore"):
            result = self._function(*args)
        specialization.record_runtime(time.thread_time() - start)
        return result


class NoAllocKernel(Kernel):
    """A kernel that allocates no arrays, and is compiled without reference counting."""

    allocates_arrays = False


class VectorKernel(NoAllocKernel):
    """A kernel that iterates with `vector_range`, so NumPy vectorizes it when uncompiled."""

    seconds_per_row = 5e-8


@contextmanager
def use_engine(engine: Engine) -> Iterator[None]:
    """Force `engine` for all kernels in all threads. Used by tests and by `precompile`."""
    global _engine
    previous, _engine = _engine, engine
    try:
        yield
    finally:
        _engine = previous


def to_read_only(array: Any) -> Any:
    """Return `array` as contiguous, aligned and read-only, to avoid further type signatures."""
    view = np.ascontiguousarray(array).view()
    if not view.flags.aligned:
        view = view.copy()
    view.flags.writeable = False
    return view


def _get_type_signature(value: Any) -> Hashable:
    """Return a hashable key for the Numba type of `value`, without importing Numba."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return value.dtype, value.ndim, layout, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_get_type_signature, value)
    return _NUMPY_TYPES.get(type(value), type(value))
