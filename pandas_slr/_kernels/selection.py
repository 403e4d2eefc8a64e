"""Order statistics by branchless quickselect."""

from __future__ import annotations

import math

from .._jit.dispatcher import (
    NoAllocKernel,
    register_inline,
    register_overload,
    register_subroutine,
    to_unsigned,
)
from .._typing import FloatArray, IntArray


@register_inline
def advance_random_state(state: int) -> int:
    """Advance `state` of a 31-bit linear congruential generator, which affects only run time."""
    return (state * 1_103_515_245 + 12_345) & 0x7FFFFFFF


@register_inline
def draw_integer(state: int, limit: int) -> int:
    """Map the generator's `state` to an integer in `range(limit)`."""
    return (state * limit) >> 31


@register_inline
def _choose_pivot(values: FloatArray, start: int, stop: int, state: int) -> float:
    """Return the median of three of `values[start:stop]`, at an offset drawn from `state`.

    The random offset avoids worst-case input patterns.
    """
    third = (stop - start) // 3
    index = start + draw_integer(state, stop - start - 2 * third)
    a, b, c = (
        values[to_unsigned(index)],
        values[to_unsigned(index + third)],
        values[to_unsigned(index + 2 * third)],
    )
    return max(min(a, b), min(max(a, b), c))


@register_inline
def _partition_values(
    values: FloatArray, start: int, stop: int, pivot: float, inclusive: bool
) -> int:
    """Partition `values[start:stop]` around `pivot`, and return the index of the split.

    The values before the split are < `pivot`, or <= `pivot` if `inclusive`.
    """
    split = start
    for i in range(start, stop):
        value = values[to_unsigned(i)]
        values[to_unsigned(i)] = values[to_unsigned(split)]
        values[to_unsigned(split)] = value
        split += int(value <= pivot if inclusive else value < pivot)
    return split


@register_subroutine
def _run_quickselect(values: FloatArray, start: int, stop: int, kth: int) -> float:
    state = stop
    while stop - start > 1:
        state = advance_random_state(state)
        pivot = _choose_pivot(values, start, stop, state)
        split = _partition_values(values, start, stop, pivot, False)
        if split == start:
            split = _partition_values(values, start, stop, pivot, True)
            if kth < split or split == start:
                return pivot
        if kth < split:
            stop = split
        else:
            start = split
    return values[kth]


@register_overload(_run_quickselect)
def select_kth(values: FloatArray, start: int, stop: int, kth: int) -> float:
    """Partition `values[start:stop]` in place around the index `kth`, and return `values[kth]`."""
    values[start:stop].partition(kth - start)
    return values[kth]


@register_subroutine
def select_ranks(values: FloatArray, size: int, ranks: IntArray, out: FloatArray) -> None:
    """Select several order statistics of `values[:size]`, partitioning it in place.

    Parameters
    ----------
    values : float64 array of shape (capacity,)
    size : int
    ranks : int64 array of shape (n_ranks,)
        Zero-based and ascending.
    out : float64 array of shape (n_ranks,)
        Receives the values; -inf or inf for a rank outside `range(size)`.
    """
    start, stop, count = 0, size, len(ranks)
    for step in range(count):  # outermost ranks first; each narrows the range for the rest
        k = count - 1 - step // 2 if step % 2 == 0 else step // 2
        rank = ranks[k]
        if rank < 0 or rank >= size:
            out[k] = -math.inf if rank < 0 else math.inf
        elif not start <= rank < stop:
            out[k] = values[rank]
        else:
            out[k] = select_kth(values, start, stop, rank)
            start, stop = (start, rank) if step % 2 == 0 else (rank + 1, stop)


@NoAllocKernel
def select_segment_ranks(
    values: FloatArray, offsets: IntArray, ranks: IntArray, out: FloatArray
) -> None:
    """Apply `select_ranks` to each segment of `values`.

    Parameters
    ----------
    values : float64 array of shape (n_rows,)
        Partitioned in place.
    offsets : int64 array of shape (n_segments + 1,)
    ranks : int64 array of shape (n_segments, n_ranks)
    out : float64 array of shape (n_segments, n_ranks)
    """
    for segment in range(len(ranks)):
        segment_values = values[offsets[segment] : offsets[segment + 1]]
        select_ranks(segment_values, len(segment_values), ranks[segment], out[segment])


@register_subroutine
def select_weighted_quantile(
    values: FloatArray, weights: FloatArray, stop: int, target: float
) -> float:
    """Return the smallest of `values[:stop]` whose cumulative weight reaches `target`.

    Returns the maximum if the total weight is below `target`. `values` and `weights`, both of shape
    (capacity,), are permuted together in place.
    """
    start, state, inclusive = 0, stop, False
    pivot = values[0]
    while stop - start > 1:
        if not inclusive:
            state = advance_random_state(state)
            pivot = _choose_pivot(values, start, stop, state)
        split, total = start, 0.0
        for i in range(start, stop):
            value, weight = values[to_unsigned(i)], weights[to_unsigned(i)]
            values[to_unsigned(i)] = values[to_unsigned(split)]
            weights[to_unsigned(i)] = weights[to_unsigned(split)]
            values[to_unsigned(split)], weights[to_unsigned(split)] = value, weight
            is_below = (value < pivot) | (inclusive & (value == pivot))
            split, total = split + int(is_below), total + (weight if is_below else 0.0)
        if inclusive and (total >= target or not start < split < stop):
            return pivot
        inclusive = split == start
        if total >= target and not inclusive:
            stop = split
        else:
            start, target = split, target - total
    return values[start]
