"""Compile and cache kernels. Only this lazily imported module and `simd_backend` use Numba."""

import contextlib
import hashlib
import linecache
import math
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic, overload, register_jitable

from . import intrinsics, simd_backend
from .decorators import JITABLE_FUNCTIONS, find_callees

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {**_OPTIONS, "forceinline": True}
# Explicit, or a subroutine would inherit each caller's setting and be compiled once per setting.
_NOT_INLINED: dict[str, Any] = {**_OPTIONS, "forceinline": False}
_registered: set[Callable[..., Any]] = set()
# Read at import: after an upgrade, the file no longer describes the intrinsics in this process.
_BACKEND_SOURCE = [
    linecache.getlines(__file__, globals()),
    linecache.getlines(simd_backend.__file__, vars(simd_backend)),
]


class CacheEntry:
    """The entry in Numba's on-disk cache for one kernel and one type signature.

    Numba names its cache files after the function, and invalidates them only when that function's
    source file changes. It takes no lock, so processes that add different signatures concurrently
    can corrupt the index. Each entry therefore compiles a copy of the function whose name contains
    a hash of everything that determines the compiled code, which gives it separate files.
    """

    def __init__(self, kernel: Any, args: tuple[Any, ...], allocates_arrays: bool) -> None:
        self._signature = tuple(map(numba.typeof, args))
        self._options = {"nogil": True, "_nrt": allocates_arrays, **_OPTIONS}
        self._callees = find_callees(kernel)
        callees = [JITABLE_FUNCTIONS[function] for function in self._callees]
        sources = [kernel, intrinsics.add_reassociated, *(callee.source for callee in callees)]
        key: list[Any] = [
            self._signature,
            self._options,
            _get_environment_key(),
            [callee.is_inlined for callee in callees],
            *map(_get_source_key, sources),
        ]
        # Numba invalidates an entry when the kernel's file changes, and `is_cached` must agree.
        key.append(linecache.getlines(kernel.__code__.co_filename))
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        self._name = f"{kernel.__name__}_{digest[:16]}"
        self._renamed_kernel = types.FunctionType(kernel.__code__, kernel.__globals__)
        self._renamed_kernel.__qualname__ = self._name
        self._cache_directory: Path | None = None
        if not numba.config.DISABLE_JIT:
            with contextlib.suppress(RuntimeError, OSError):  # no writable cache directory
                self._cache_directory = Path(
                    numba.njit(cache=True)(self._renamed_kernel).stats.cache_path
                )
        self.is_cached = any(file.suffix == ".nbc" for file in self._list_files())

    def load_or_compile(self) -> Callable[..., Any]:
        """Return the compiled kernel, which releases the GIL."""
        for function in self._callees:
            _register_callee(function)
        if self._cache_directory is not None:
            try:
                return numba.njit(self._signature, cache=True, **self._options)(
                    self._renamed_kernel
                )
            except Exception:  # a corrupt file or a full disk; other errors recur below
                self._remove_files()
        return numba.njit(self._signature, **self._options)(self._renamed_kernel)

    def read_runtime(self) -> float:
        """Return the uncompiled runtime in seconds that earlier processes recorded, or 0."""
        if self._cache_directory is not None:
            with contextlib.suppress(OSError, ValueError):
                return float((self._cache_directory / f"{self._name}.seconds").read_text())
        return 0.0

    def write_runtime(self, seconds: float) -> None:
        if self._cache_directory is not None:
            with contextlib.suppress(OSError):
                (self._cache_directory / f"{self._name}.seconds").write_text(str(seconds))

    def _list_files(self) -> list[Path]:
        return (
            []
            if self._cache_directory is None
            else list(self._cache_directory.glob(f"*.{self._name}-*"))
        )

    def _remove_files(self) -> None:
        for file in self._list_files():
            with contextlib.suppress(OSError):
                file.unlink()


def _get_environment_key() -> tuple[Any, ...]:
    """Return the versions, intrinsics, compiler settings and CPU that compiled code depends on."""
    processor, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if processor is None:
        processor = binding.get_host_cpu_name()
    if features is None:
        with contextlib.suppress(RuntimeError):  # unavailable on some platforms
            features = binding.get_host_cpu_features().flatten()
    versions = [package.__version__ for package in (sys.modules["pandas_slr"], numba, llvmlite, np)]
    settings = numba.config.OPT, numba.config.BOUNDSCHECK
    return versions, _BACKEND_SOURCE, settings, sys.implementation.cache_tag, processor, features


def _get_source_key(function: Any) -> list[Any]:
    """Return the bytecode of `function` and the global constants it reads, as imported."""
    code = function.__code__
    literals = [value for value in code.co_consts if not isinstance(value, types.CodeType)]
    key = [code.co_code, code.co_names, code.co_varnames, literals, function.__defaults__]
    for name in code.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, int | float | str | tuple | type | np.generic):
            key.append((name, getattr(value, "_fields", None), value))
    return key


def _register_callee(function: Callable[..., Any]) -> None:
    """Register the Numba overload of `function`, once."""
    if function not in _registered:
        _registered.add(function)
        source, is_inlined = JITABLE_FUNCTIONS[function]
        options = _INLINED if is_inlined else _NOT_INLINED
        overload(function, jit_options=options, strict=False)(lambda *args, **kwargs: source)


# Compiled implementations of `intrinsics.py`.

register_jitable(fastmath={"reassoc"}, **_INLINED)(intrinsics.add_reassociated)


@overload(intrinsics.to_unsigned, jit_options=_INLINED)
def _overload_to_unsigned(index: Any) -> Any:
    def cast_index(index: Any) -> Any:
        return numba.uint64(index)

    return cast_index


@intrinsic
def _emit_load(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()), align=1)

    return numba.int64(numba.intp), generate_code


@overload(intrinsics.load_word, jit_options=_INLINED)
def _overload_load_word(text: Any, start: Any) -> Any:
    def load_word(text: Any, start: Any) -> Any:
        return _emit_load(numba.intp(text.ctypes.data) + start)

    return load_word


@intrinsic
def _emit_prefetch(typing_context: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        prototype = ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=prototype)
        # A prefetch for writing would move shared cache lines between the threads' cores.
        for_reading, high_locality, is_data = flag(0), flag(3), flag(1)
        pointer = builder.inttoptr(args[0], byte_pointer)
        builder.call(function, [pointer, for_reading, high_locality, is_data])

    return numba.void(numba.intp), generate_code


@overload(intrinsics.prefetch, jit_options=_INLINED)
def _overload_prefetch(array: Any, index: Any, offset: Any) -> Any:
    def prefetch_address(array: Any, index: Any, offset: Any) -> Any:
        _emit_prefetch(numba.intp(array.ctypes.data) + index * array.strides[0] + offset)

    return prefetch_address


@intrinsic
def _emit_add_if_below(typing_context: Any, address: Any, terms: Any, limits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type, byte = ir.VectorType(ir.DoubleType(), 8), ir.IntType(8)

        def build_vector(values: Any, padding: float) -> Any:
            """Right-align `values` in a vector. `padding` is neutral for the leading lanes."""
            vector = ir.Constant(vector_type, [padding] * 8)
            for i in range(terms.count):
                lane = ir.IntType(32)(8 - terms.count + i)
                vector = builder.insert_element(vector, builder.extract_value(values, i), lane)
            return vector

        pointer = builder.inttoptr(args[0], vector_type.as_pointer())
        updated = builder.fadd(builder.load(pointer, align=8), build_vector(args[1], -0.0))
        below = builder.fcmp_ordered("<", updated, build_vector(args[2], math.inf))
        all_below = builder.icmp_unsigned("==", builder.bitcast(below, byte), byte(255))
        with builder.if_then(all_below, likely=True):
            builder.store(updated, pointer, align=8)
        return all_below

    return numba.boolean(numba.intp, terms, limits), generate_code


@overload(intrinsics.add_if_below, jit_options=_INLINED)
def _overload_add_if_below(table: Any, row: Any, terms: Any, limits: Any) -> Any:
    def add_terms(table: Any, row: Any, terms: Any, limits: Any) -> Any:
        last_eight_cells = numba.intp(table.ctypes.data) + 8 * (16 * row + 8)
        return _emit_add_if_below(last_eight_cells, terms, limits)

    return add_terms
