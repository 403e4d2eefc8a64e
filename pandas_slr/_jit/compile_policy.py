"""Decide when to compile a kernel.

Uncompiled code starts immediately but is slow. Compiled code has a fixed cost: milliseconds to load
from Numba's cache, or seconds to compile. The number of future calls is unknown, so a kernel runs
uncompiled until its runtime reaches that cost. The total is then at most about twice the optimum
(the break-even rule of the ski rental problem).

Runtime is weighted by the size of the data. Otherwise the short steps of a large call, such as
merging per-thread results, would stay uncompiled and dominate its runtime.

Times are CPU seconds, measured on one machine. Only their order of magnitude matters.
"""

from __future__ import annotations

import dis
import functools
import gc
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from .._warnings import emit_warning
from .decorators import JITABLE_FUNCTIONS, find_callees

if TYPE_CHECKING:
    from .numba_backend import CacheEntry

# At this `estimated_cost` a kernel is always compiled, so large data is fast from the second call.
ALWAYS_COMPILE_COST = 1_000_000
# Above this row count, the runtime weight grows quadratically up to its maximum.
_UNWEIGHTED_MAX_ROWS, _MAX_RUNTIME_WEIGHT = 100_000, 100.0

# Total uncompiled runtime of all kernels before Numba is imported to check its cache.
_MIN_SECONDS_TO_IMPORT = 0.1
_CACHE_LOAD_SECONDS = 0.003
_COMPILER_STARTUP_SECONDS = 0.3
_SECONDS_PER_FUNCTION = 0.01
_SECONDS_PER_INSTRUCTION = 0.0005
_SECONDS_PER_NUMPY_CALL = 0.3
# This much of each call does not count towards compilation. Otherwise a long loop of small fits
# would block for seconds to save microseconds per call.
_IGNORED_SECONDS_PER_CALL = 0.005
_MIN_SECONDS_TO_PERSIST = 0.02
_MIN_SECONDS_FOR_NOTICE = 1.0

_COMPILE_NOTICE = (
    "pandas_slr is compiling its kernels for data of this size, which takes a few seconds. "
    "They are cached for later sessions; `python -m pandas_slr.precompile` compiles them all."
)

# Locks that Numba holds while it compiles any function, the user's included, in acquisition order.
_COMPILER_LOCKS = {
    "numba.core.compiler_lock": "global_compiler_lock",
    "llvmlite.binding.ffi": "lib._lock",
}

_lock = threading.RLock()
_fork_locks = ExitStack()
_total_uncompiled_seconds = 0.0
_total_compile_seconds = 0.0
# Shared by all threads. It affects only speed, so races between concurrent calls are harmless.
_runtime_weight = 1.0


def _acquire_fork_locks() -> None:
    """Delay a fork until no other thread is importing Numba or compiling.

    The child inherits no thread but the forking one. It would otherwise be left with locks that
    are never released, a partly updated compiler and garbage collection disabled.
    """
    _fork_locks.enter_context(_lock)
    for module_name, attribute in _COMPILER_LOCKS.items():
        with suppress(KeyError, AttributeError):  # not imported, or not completely
            _fork_locks.enter_context(operator.attrgetter(attribute)(sys.modules[module_name]))


def _release_fork_locks() -> None:
    _fork_locks.pop_all().close()


if hasattr(os, "register_at_fork"):
    # `before` hooks run in reverse order of registration. pandas has imported `logging`, so this
    # one returns before that module takes its own lock, which the compiling thread may need.
    os.register_at_fork(
        before=_acquire_fork_locks,
        after_in_parent=_release_fork_locks,
        after_in_child=_release_fork_locks,
    )


def reset_runtime_weight() -> None:
    """Reset the runtime weight to 1 at the start of a public call."""
    global _runtime_weight
    _runtime_weight = 1.0


def update_runtime_weight(n_rows: int) -> None:
    """Raise the runtime weight to that of `n_rows`, the row count summed over all (x, y) pairs."""
    global _runtime_weight
    _runtime_weight = max(
        _runtime_weight, min((n_rows / _UNWEIGHTED_MAX_ROWS) ** 2, _MAX_RUNTIME_WEIGHT)
    )


class Specialization:
    """The uncompiled runtime and the compiled function of one kernel for one type signature."""

    def __init__(self, function: Callable[..., Any], allocates_arrays: bool) -> None:
        self._function = function
        self._allocates_arrays = allocates_arrays
        self._entry: CacheEntry | None = None
        self._compiled: Callable[..., Any] | None = None
        self._seconds = 0.0
        # Runtime that counts towards compilation, including that of earlier processes.
        self._counted_seconds = 0.0
        self._unsaved_seconds = 0.0

    def record_runtime(self, seconds: float) -> None:
        """Add `seconds`, the runtime of one uncompiled call, scaled by the runtime weight.

        The total is persisted in the cache directory every `_MIN_SECONDS_TO_PERSIST`, so
        that repeated runs of a script lead to compilation.
        """
        global _total_uncompiled_seconds
        seconds *= _runtime_weight
        _total_uncompiled_seconds += seconds
        self._seconds += seconds
        counted_seconds = max(seconds - _IGNORED_SECONDS_PER_CALL, 0.0)
        self._counted_seconds += counted_seconds
        self._unsaved_seconds += counted_seconds
        if self._entry is not None and self._unsaved_seconds >= _MIN_SECONDS_TO_PERSIST:
            self._entry.write_runtime(self._counted_seconds)
            self._unsaved_seconds = 0.0

    def get_compiled_function(
        self, args: tuple[Any, ...], estimated_seconds: float, is_required: bool
    ) -> Callable[..., Any] | None:
        """Return the compiled function for `args`, or None if the call should run uncompiled.

        `estimated_seconds` is the expected uncompiled runtime. `is_required` skips the cost
        comparison, so the result is None only if Numba cannot be imported.
        """
        estimated_seconds *= _runtime_weight
        if self._compiled is None and (
            is_required or self._is_above_load_threshold(estimated_seconds)
        ):
            with _lock:
                if self._compiled is None:
                    self._compiled = self._load_or_compile(args, estimated_seconds, is_required)
        return self._compiled

    def _is_above_load_threshold(self, estimated_seconds: float) -> bool:
        is_imported = _import_backend.cache_info().currsize > 0
        if (
            not is_imported
            and _total_uncompiled_seconds + estimated_seconds < _MIN_SECONDS_TO_IMPORT
        ):
            return False
        return self._seconds + estimated_seconds >= _CACHE_LOAD_SECONDS

    def _load_or_compile(
        self, args: tuple[Any, ...], estimated_seconds: float, is_required: bool
    ) -> Callable[..., Any] | None:
        global _total_compile_seconds
        if self._entry is None:
            backend = _import_backend()
            if backend is None:
                return None
            self._entry = backend.CacheEntry(self._function, args, self._allocates_arrays)
            self._counted_seconds += self._entry.read_runtime()
        if not self._entry.is_cached:
            compile_seconds = _estimate_compile_seconds(self._function)
            if _total_compile_seconds == 0.0:
                compile_seconds += _COMPILER_STARTUP_SECONDS
            # The estimate covers all chunks of a computation, some of which may be counted already.
            expected_savings = max(self._counted_seconds - estimated_seconds, estimated_seconds)
            if not is_required and (
                estimated_seconds <= _IGNORED_SECONDS_PER_CALL or expected_savings < compile_seconds
            ):
                return None
            if (
                _total_compile_seconds
                < _MIN_SECONDS_FOR_NOTICE
                <= _total_compile_seconds + compile_seconds
            ):
                _print_compile_notice()
            _total_compile_seconds += compile_seconds
        with _disable_gc():
            return self._entry.load_or_compile()


@functools.cache
def _estimate_compile_seconds(kernel: Callable[..., Any]) -> float:
    """Estimate the compile time from the bytecode and NumPy calls of `kernel` and its callees."""
    sources = [kernel, *(JITABLE_FUNCTIONS[function].source for function in find_callees(kernel))]
    instructions = sum(len(list(dis.get_instructions(source))) for source in sources)
    attributes = {
        name
        for source in sources
        for name in source.__code__.co_names
        if name not in source.__globals__
    }
    numpy_calls = [name for name in attributes if _is_slow_to_compile(name)]
    return (
        _SECONDS_PER_FUNCTION * len(sources)
        + _SECONDS_PER_INSTRUCTION * instructions
        + _SECONDS_PER_NUMPY_CALL * len(numpy_calls)
    )


def _is_slow_to_compile(name: str) -> bool:
    """Return True if `name` is a NumPy function or array method that Numba implements in Python."""
    attribute = vars(np).get(name)
    if isinstance(attribute, np.ufunc | type) or name in ("abs", "min", "max", "shape", "size"):
        return False
    return callable(attribute)


def _print_compile_notice() -> None:
    # Only an interactive interpreter has `ps1`. A warning would be an error under `-W error`.
    if hasattr(sys, "ps1"):
        print(_COMPILE_NOTICE, file=sys.stderr, flush=True)


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Disable garbage collection, which otherwise takes a tenth or more of Numba's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@functools.cache
def _import_backend() -> ModuleType | None:
    try:
        with _disable_gc():
            from . import numba_backend
    except Exception as error:  # the uncompiled kernels give the same results
        emit_warning(f"Numba did not load ({error}), so large fits run uncompiled.", RuntimeWarning)
        return None
    return numba_backend
