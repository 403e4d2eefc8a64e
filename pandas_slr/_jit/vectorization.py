"""Loop primitives that NumPy vectorizes while their kernel is uncompiled.

In compiled code, `for i in vector_range(start, stop)` is a scalar loop. In Python, `i` is an array
of indices, so one iteration processes many elements. Each element undergoes the same operations in
both engines, so the results are bit-identical. The loop body

- must not read what an earlier iteration wrote;
- uses `where`, `&` and `|` instead of `if`, `and` and `or` for conditions that depend on `i`;
- reduces with `add_sequential`, `add_at` or `minimum`, and never uses `+=` on a variable.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from .decorators import register_inline, register_overload

Value = TypeVar("Value")

# Below this length, NumPy's overhead per operation exceeds the cost of a scalar loop.
_MIN_VECTOR_LENGTH = 24
_MAX_VECTOR_LENGTH = 8_192  # keeps temporary arrays in the CPU cache


@register_inline
def _make_scalar_range(start: int, stop: int) -> Iterable[int]:
    return range(start, stop)


@register_overload(_make_scalar_range)
def vector_range(start: int, stop: int) -> Iterable[Any]:
    """Iterate over `range(start, stop)`, as index arrays if its length >= `_MIN_VECTOR_LENGTH`."""
    if stop - start < _MIN_VECTOR_LENGTH:
        return range(start, stop)
    starts = range(start, stop, _MAX_VECTOR_LENGTH)
    return (
        np.arange(index, min(index + _MAX_VECTOR_LENGTH, stop), dtype=np.int64) for index in starts
    )


@register_inline
def _select_scalar(condition: bool, if_true: Value, if_false: Value) -> Value:
    return if_true if condition else if_false


@register_overload(_select_scalar)
def where(condition: Any, if_true: Value, if_false: Value) -> Value:
    """Return `if_true if condition else if_false` elementwise, for scalars or plain tuples."""
    if not isinstance(condition, np.ndarray):
        return if_true if condition else if_false
    branches: Any = if_true, if_false
    selected: Any
    if isinstance(if_true, tuple):
        selected = tuple(np.where(condition, *pair) for pair in zip(*branches, strict=True))
    else:
        selected = np.where(condition, *branches)
    return selected


@register_inline
def _is_true(condition: bool) -> bool:
    return condition


@register_overload(_is_true)
def is_any_true(condition: Any) -> bool:
    """Return True if `condition` holds for any index, so that a loop can skip a branch."""
    return bool(condition.any()) if isinstance(condition, np.ndarray) else condition


@register_inline
def _add_scalar(total: float, term: float) -> float:
    return total + term


@register_overload(_add_scalar)
def add_sequential(total: Any, term: Any) -> Any:
    """Return `total + term`. An array `term` is summed left to right, not pairwise."""
    if not isinstance(term, np.ndarray):
        return total + term
    return np.add.accumulate(np.concatenate([[total], term]))[-1]


@register_inline
def _select_minimum(current: int, value: int) -> int:
    return min(current, value)


@register_overload(_select_minimum)
def minimum(current: int, value: Any) -> int:
    """Return the minimum of `current` and the integer or integer array `value`."""
    return min(current, int(value.min()) if isinstance(value, np.ndarray) else value)


@register_inline
def _add_scalar_at(totals: Any, index: Any, term: float) -> None:
    totals[index] += term


@register_overload(_add_scalar_at)
def add_at(totals: Any, index: Any, term: Any) -> None:
    """Compute `totals[index] += term`, accumulating over duplicate indices like `np.add.at`."""
    operands = (*index, term) if isinstance(index, tuple) else (index, term)
    if not any(isinstance(operand, np.ndarray) for operand in operands):
        totals[index] += term
        return
    *indices, terms = np.broadcast_arrays(*operands)
    np.add.at(totals, tuple(indices), terms)
