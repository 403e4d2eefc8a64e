"""Decorators that register the callees of kernels. Each remains a plain Python function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class JitableFunction(NamedTuple):
    """The implementation that Numba compiles for a callee, and whether to inline it."""

    source: Callable[..., Any]
    is_inlined: bool


JITABLE_FUNCTIONS: dict[Callable[..., Any], JitableFunction] = {}


def register_inline(function: Function) -> Function:
    """Register `function` as callable from kernels, and inlined at each call site."""
    JITABLE_FUNCTIONS[function] = JitableFunction(function, is_inlined=True)
    return function


def register_subroutine(function: Function) -> Function:
    """Register `function` as callable from kernels, without forced inlining."""
    JITABLE_FUNCTIONS[function] = JitableFunction(function, is_inlined=False)
    return function


def register_overload(replacement: Callable[..., Any]) -> Callable[[Function], Function]:
    """Return a decorator that makes compiled code call `replacement` instead of a NumPy function.

    `replacement` must already be registered, and must give bit-identical results.
    """

    def register_function(function: Function) -> Function:
        JITABLE_FUNCTIONS[function] = JITABLE_FUNCTIONS[replacement]
        return function

    return register_function


def find_callees(kernel: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Return the registered functions that `kernel` calls directly or transitively, each once."""
    callees: list[Callable[..., Any]] = []
    pending = [kernel]
    while pending:
        caller = pending.pop()
        for name in caller.__code__.co_names:
            value = caller.__globals__.get(name)
            if callable(value) and value in JITABLE_FUNCTIONS and value not in callees:
                callees.append(value)
                pending.append(JITABLE_FUNCTIONS[value].source)
    return callees
