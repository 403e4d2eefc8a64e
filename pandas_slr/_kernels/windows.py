"""Sufficient statistics of windows with any bounds. No row is subtracted.

Adjacent windows share a *core* of rows, which is fitted once. Each window then adds the block sums
of its remaining rows, computed about the core's line.
"""

from __future__ import annotations

import numpy as np

from .._jit.dispatcher import ALWAYS_COMPILE_COST, NoAllocKernel, register_inline, to_unsigned
from .._jit.vectorization import minimum, vector_range, where
from .._typing import FloatArray, IntArray
from .accumulate import accumulate_run
from .block_sums import (
    ZERO_SUMS,
    combine_sums,
    compute_row_terms,
    is_finite,
    is_well_conditioned,
    load_sums,
    merge_block_sums,
    store_sums,
)
from .rows import Rows, read_row
from .sufficient_stats import EMPTY_STATS, STATS_SIZE, SufficientStats, store_stats

_VECTOR_WIDTH = 8  # a batch is faster if it fills whole vector registers


def compute_window_stats(
    rows: Rows, begin: IntArray, end: IntArray, estimated_cost: float
) -> FloatArray:
    """Compute the sufficient statistics of the windows `rows[begin[i]:end[i]]`.

    Parameters
    ----------
    rows : Rows of length n_rows
    begin, end : int64 arrays of shape (n_windows,)
        Both must be non-decreasing.
    estimated_cost : float
        See `Kernel`.

    Returns
    -------
    float64 array of shape (STATS_SIZE, n_windows)
    """
    out, reassociate = np.empty((STATS_SIZE, len(begin))), estimated_cost >= ALWAYS_COMPILE_COST
    _fit_about_cores(rows, begin, end, out, reassociate, estimated_cost=estimated_cost)
    return out


@NoAllocKernel
def _fit_about_cores(
    rows: Rows, begin: IntArray, end: IntArray, out: FloatArray, reassociate: bool
) -> None:
    """Write the statistics of the windows `rows[begin[i]:end[i]]` to `out`, in batches.

    The windows of a batch share a core of rows. A batch shrinks if its sums are ill-conditioned.
    A single window equals its core, so it cannot fail.
    """
    first, last, batch_size = 0, len(begin), len(begin)
    while first < last:
        stop = _find_batch_end(begin, end, first, min(batch_size, last - first))
        core = accumulate_run(rows, begin[stop - 1], end[first], EMPTY_STATS, reassociate)
        _sum_outside_core(rows, begin, end, first, stop, core, out)
        next_window = _merge_with_core(first, stop, core, out)
        batch_size = (
            min(4 * batch_size, last) if next_window == stop else max((stop - first) // 8, 1)
        )
        first = next_window


@register_inline
def _sum_outside_core(
    rows: Rows,
    begin: IntArray,
    end: IntArray,
    first: int,
    stop: int,
    core: SufficientStats,
    out: FloatArray,
) -> None:
    """Store in `out` the block sums of the rows outside `core`, for windows `first:stop`."""
    # Flat loops: an inner one would be unrolled at a cost, though it mostly runs once.
    sums, row, k = ZERO_SUMS, begin[stop - 1], stop - 1
    while k >= first:
        bound = begin[to_unsigned(k)]
        if row > bound:
            row -= 1
            sums = combine_sums(sums, compute_row_terms(core, read_row(rows, row)))
        if row == bound:
            store_sums(out, 0, k, sums)
            k -= 1
    sums, row, k = ZERO_SUMS, end[first], first
    while k < stop:
        bound = end[to_unsigned(k)]
        if row < bound:
            sums = combine_sums(sums, compute_row_terms(core, read_row(rows, row)))
            row += 1
        if row == bound:
            store_sums(out, 0, k, combine_sums(load_sums(out, 0, k), sums))
            k += 1


@register_inline
def _merge_with_core(first: int, stop: int, core: SufficientStats, out: FloatArray) -> int:
    """Merge `core` with the sums in `out`. Return the first ill-conditioned window, or `stop`."""
    next_window = stop
    for k in vector_range(first, stop):
        outside = load_sums(out, 0, k)
        stats = merge_block_sums(core, outside)
        store_stats(out, k, stats)
        # With a finite core that has rows, only the window's own rows can have overflowed.
        overflowed = np.logical_not(is_finite(stats)) & (core.weight != 0.0)
        next_window = minimum(
            next_window, where(is_well_conditioned(stats, outside) | overflowed, stop, k)
        )
    return next_window


@register_inline
def _find_batch_end(begin: IntArray, end: IntArray, first: int, max_count: int) -> int:
    """Return the end of a batch of at most `max_count` windows that starts at `first`.

    All contain a third or more of the first window's rows, and none is more than twice as long.
    """
    length = end[first] - begin[first]
    shift = 2 * length // 3
    count = min(shift + 1, max_count)
    while count > 1:
        count -= count % _VECTOR_WIDTH if count > _VECTOR_WIDTH else 0
        last = first + count - 1
        if begin[last] <= begin[first] + shift and end[last] <= end[first] + length:
            break
        count = count * 2 // 3
    return first + count
