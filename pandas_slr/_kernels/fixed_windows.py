"""Windows of a fixed number of rows, from prefix and suffix scans. No row is subtracted.

A *block* is `length` consecutive windows of `length` rows. All contain the last row of the first
window, the *pivot*, so each is a suffix of the rows before the pivot plus a prefix of the others.
Each SIMD lane processes one *tile*, which is a few consecutive blocks of one group.

The scans omit the guards against overflow, underflow and cancellation. They instead mark the
affected windows with `REFIT`, and the caller passes those to `compute_window_stats`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._jit.dispatcher import VectorKernel, register_inline
from .._jit.intrinsics import prefetch
from .._jit.simd import (
    SIMD_LANE_COUNT,
    Vector,
    get_buffer_size,
    get_lane_count,
    load_lanes,
    load_transposed,
    store_transposed,
    view_buffer,
)
from .._jit.vectorization import is_any_true, where
from .._typing import FloatArray, IntArray
from .block_sums import MAX_CANCELLATION, BlockSums, combine_sums
from .rows import Row, Rows, get_or_default, is_used
from .sufficient_stats import STATS_SIZE, SufficientStats, update_mean

# The value in `out[0]` of a window that the scans cannot fit accurately.
REFIT = math.inf
# Inputs between this magnitude and its reciprocal cannot overflow or underflow in `scan_stats`.
_MIN_MAGNITUDE = 1e-50
_MIN_SUM_OF_SQUARES = 1e-250
_CACHE_LINE = 64  # bytes

# The last five `BlockSums`, about the horizontal line through the pivot.
DeviationSums = tuple[Vector, Vector, Vector, Vector, Vector]
# With the low part of the slope, whose rounding errors would otherwise accumulate in the SSE.
RunningStats = tuple[SufficientStats, Vector]


class Tiles(NamedTuple):
    """Tiles that cover consecutive windows. A window has the index of the row that labels it.

    Attributes
    ----------
    start : int64 array of shape (n_tiles,)
        The first window of each tile.
    group_start, group_stop : int64 arrays of shape (n_tiles,)
        The rows of each tile's group. A group's last tile ends at `group_stop`.
    size : int
        Windows per tile, a multiple of `length`.
    length : int
        Rows per window.
    lookback : int
        Rows of a window before the one that labels it.
    """

    start: IntArray
    group_start: IntArray
    group_stop: IntArray
    size: int
    length: int
    lookback: int


def allocate_buffers(tiles: Tiles, field_count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Allocate the row, suffix and result buffers for `tiles`, with `field_count` result fields."""
    size = tiles.size + SIMD_LANE_COUNT
    return (
        np.empty((len(Rows._fields), get_buffer_size(size + tiles.length))),
        np.empty(get_buffer_size((STATS_SIZE + 1) * tiles.length)),
        np.empty(get_buffer_size(field_count * size)),
    )


@VectorKernel
def scan_slopes(rows: Rows, tiles: Tiles, min_rows: int, buffers: Any, out: FloatArray) -> bool:
    """Compute the slope of each window, from sums of deviations from its pivot.

    Parameters
    ----------
    rows : Rows of length n_rows
        If `rows.x` is None, x is each row's position in its group.
    tiles : Tiles
    min_rows : int
        A window with fewer used rows has no slope. At least 2.
    buffers : tuple of float64 arrays
        From `allocate_buffers(tiles, len(out))`.
    out : float64 array of shape (1, n_windows)
        Receives the slope, NaN if there is none, or `REFIT`, from window `tiles.start[0]` on.

    Returns
    -------
    bool
        False if no window is marked with `REFIT`.
    """
    return _scan_tiles(rows, tiles, min_rows, buffers, out, _make_sums, _add_to_sums, _solve_sums)


@VectorKernel
def scan_complete_slopes(
    rows: Rows, tiles: Tiles, min_rows: int, buffers: Any, out: FloatArray
) -> bool:
    """Run `scan_slopes` for unweighted `rows` and a `min_rows` equal to `tiles.length`.

    A missing row then leaves no slope, so its NaN may propagate, and no rows have to be counted.
    """
    return _scan_tiles(
        rows,
        tiles,
        min_rows,
        buffers,
        out,
        _make_complete_sums,
        _add_to_complete_sums,
        _solve_complete_sums,
    )


@VectorKernel
def scan_stats(rows: Rows, tiles: Tiles, min_rows: int, buffers: Any, out: FloatArray) -> bool:
    """Compute the sufficient statistics of each window, by merges that cannot cancel.

    The parameters and result are those of `scan_slopes`, but `out` has shape
    (STATS_SIZE, n_windows), and windows with fewer than `min_rows` rows are also fitted.
    """
    return _scan_tiles(rows, tiles, min_rows, buffers, out, _make_stats, _add_to_stats, _join_stats)


@register_inline
def _scan_tiles(
    rows: Rows,
    tiles: Tiles,
    min_rows: int,
    buffers: Any,
    out: FloatArray,
    make_state: Callable[..., Any],
    add_row: Callable[..., Any],
    combine: Callable[..., Any],
) -> bool:
    """Scan the windows of `tiles`: accumulate suffixes and prefixes of `rows` with `add_row`.

    Each window's result, from `combine`, is stored in `out`.
    """
    size, length, n_tiles = tiles.size, tiles.length, len(tiles.start)
    origin, has_refits = tiles.start[0], False
    for first in range(0, n_tiles, get_lane_count()):
        start, stop = load_lanes(tiles.start, first), load_lanes(tiles.group_stop, first)
        # The tile's row j is `rows[base + j]`, and its window k has the rows `k : k + length`.
        base, count = start - tiles.lookback, size + length - 1
        low = load_lanes(tiles.group_start, first) - base
        high = where(stop - base < count, stop - base, count)
        tile_rows = (
            _load_field(rows.x, base, low, high, count, buffers[0][0]),
            _load_field(rows.x_lo, base, low, high, count, buffers[0][1]),
            _load_field(rows.y, base, low, high, count, buffers[0][2]),
            _load_field(rows.y_lo, base, low, high, count, buffers[0][3]),
            _load_field(rows.weight, base, low, high, count, buffers[0][4]),
        )
        first_position, n_windows = 0.0 - low, where(stop - start < size, stop - start, size)
        empty, is_refit = make_state(0.0 * n_windows), n_windows < 0
        suffixes = view_buffer(buffers[1], empty)
        results = view_buffer(buffers[2], combine(empty, empty, min_rows))
        next_start = tiles.start[min(first + get_lane_count(), n_tiles - 1)]
        for block in range(0, size, length):
            center = block + length - 1
            pivot = _find_pivot(tile_rows, first_position, center, length, block < n_windows)
            suffixes[0] = state = empty
            for j in range(1, length):
                row = _get_row(tile_rows, first_position, center - j)
                suffixes[j] = state = add_row(state, row, pivot)
            state = empty
            for k in range(block, block + length):
                state = add_row(state, _get_row(tile_rows, first_position, k + length - 1), pivot)
                results[k] = result = combine(suffixes[center - k], state, min_rows)
                is_refit = is_refit | (result[0] == REFIT)
                # Each step prefetches one cache line of the next tiles, to overlap memory access.
                _prefetch_line(rows.x, next_start, k)
                _prefetch_line(rows.y, next_start, k)
                for field in range(len(result)):
                    _prefetch_line(out[field], next_start - origin, k)
        store_transposed(out, start - origin, n_windows, size, results)
        has_refits |= is_any_true(is_refit)
    return has_refits


@register_inline
def _prefetch_line(values: FloatArray | None, start: int, line: int) -> None:
    if values is not None:
        prefetch(values, start, _CACHE_LINE * line)


@register_inline
def _load_field(
    values: FloatArray | None,
    base: Vector,
    low: Vector,
    high: Vector,
    count: int,
    buffer: FloatArray,
) -> Any:
    if values is None:
        return None
    return load_transposed(values, base, low, high, count, buffer)


@register_inline
def _get_row(tile_rows: Any, first_position: Vector, j: int) -> Row:
    """Return row `j` of `tile_rows`, with the defaults of `read_row`.

    An implicit x is `first_position + j`.
    """
    return (
        get_or_default(tile_rows[0], j, first_position + j),
        get_or_default(tile_rows[1], j, -0.0),
        tile_rows[2][j],
        get_or_default(tile_rows[3], j, -0.0),
        get_or_default(tile_rows[4], j, 1.0),
    )


@register_inline
def _find_pivot(
    tile_rows: Any, first_position: Vector, center: int, length: int, mask: Vector
) -> tuple[Vector, Vector]:
    """Return x and y of the used row of `tile_rows` nearest to `center`, in the lanes `mask`."""
    row = _get_row(tile_rows, first_position, center)
    x, y, is_missing = row[0], row[2], mask & ~is_used(row)
    for step in range(2, 2 * length):
        if not is_any_true(is_missing):
            break
        row = _get_row(tile_rows, first_position, center + (step // 2) * (1 if step % 2 else -1))
        x, y = where(is_missing, row[0], x), where(is_missing, row[2], y)
        is_missing = is_missing & ~is_used(row)
    return x, y


@register_inline
def _make_sums(zero: Vector) -> BlockSums:
    return zero, zero, zero, zero, zero, zero, zero


@register_inline
def _add_to_sums(sums: BlockSums, row: Row, pivot: tuple[Vector, Vector]) -> BlockSums:
    """Add `row` to `sums`, which are about the horizontal line through `pivot`."""
    x, x_lo, y, y_lo, weight = row
    mask = is_used(row)
    dx, dy = where(mask, (x - pivot[0]) + x_lo, 0.0), where(mask, (y - pivot[1]) + y_lo, 0.0)
    wx, wy = where(mask, weight * dx, 0.0), where(mask, weight * dy, 0.0)
    n, weight = where(mask, 1.0, 0.0), where(mask, weight, 0.0)
    return combine_sums(sums, (n, weight, wx, wy, wx * dx, wx * dy, wy * dy))


@register_inline
def _solve_sums(suffix: BlockSums, prefix: BlockSums, min_rows: int) -> tuple[Vector]:
    """Return the slope of the rows in `suffix` and `prefix`, or NaN if fewer than `min_rows`."""
    sums = combine_sums(suffix, prefix)
    return (_compute_slope(sums[0] >= min_rows, sums[1], sums[2:]),)


@register_inline
def _make_complete_sums(zero: Vector) -> DeviationSums:
    return zero, zero, zero, zero, zero


@register_inline
def _add_to_complete_sums(
    sums: DeviationSums, row: Row, pivot: tuple[Vector, Vector]
) -> DeviationSums:
    dx, dy = (row[0] - pivot[0]) + row[1], (row[2] - pivot[1]) + row[3]
    return sums[0] + dx, sums[1] + dy, sums[2] + dx * dx, sums[3] + dx * dy, sums[4] + dy * dy


@register_inline
def _solve_complete_sums(a: DeviationSums, b: DeviationSums, length: int) -> tuple[Vector]:
    """Return the slope of the `length` rows in `a` and `b`, or NaN if any is missing."""
    sums = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]
    return (_compute_slope(sums[3] == sums[3], float(length), sums),)


@register_inline
def _compute_slope(mask: Vector, weight: Vector, sums: DeviationSums) -> Vector:
    """Return the slope from `weight` and `sums` in the lanes `mask`, and NaN in the others.

    The slope is `REFIT` where cancellation or underflow makes `sums` inaccurate.
    """
    wx, wy, wxx, wxy, wyy = sums
    # These are scaled by `weight`, which saves a division.
    sxx, sxy, syy = weight * wxx - wx * wx, weight * wxy - wx * wy, weight * wyy - wy * wy
    underflow_limit = weight * _MIN_SUM_OF_SQUARES + _MIN_SUM_OF_SQUARES
    is_x_accurate: Vector = weight * wxx + underflow_limit < MAX_CANCELLATION * sxx
    is_y_accurate: Vector = weight * wyy + underflow_limit < MAX_CANCELLATION * syy
    slope, is_refit = where(mask, sxy / sxx, math.nan), mask & ~(is_x_accurate & is_y_accurate)
    if is_any_true(is_refit):  # but a constant x correctly gives NaN, and a constant y gives 0
        is_x_constant = (wx == 0.0) & (wxx == 0.0) & (wxy == 0.0)
        is_y_constant = (wy == 0.0) & (wyy == 0.0) & (wxy == 0.0)
        slope = where(is_refit & ~(is_x_constant | (is_x_accurate & is_y_constant)), REFIT, slope)
    return slope


@register_inline
def _make_stats(zero: Vector) -> RunningStats:
    return SufficientStats(zero, zero, zero, zero, zero, zero, zero, zero, zero), zero


@register_inline
def _is_safe_magnitude(value: Vector) -> Vector:
    """Return whether `value` is 0, or between `_MIN_MAGNITUDE` and its reciprocal in magnitude."""
    magnitude = abs(value)
    return (magnitude < 1 / _MIN_MAGNITUDE) & ((magnitude > _MIN_MAGNITUDE) | (value == 0.0))


@register_inline
def _merge_means(a: SufficientStats, b: Row) -> tuple[Row, Vector, Vector, Vector]:
    """Return the merged means and weight of `a` and `b`, and h, dx and dy as in `merge_stats`."""
    b_x, b_x_lo, b_y, b_y_lo, b_weight = b
    weight, is_a_heavier = a.weight + b_weight, a.weight >= b_weight
    # Updating the mean with more weight has less rounding error.
    fraction = where(weight > 0.0, where(is_a_heavier, b_weight, 0.0 - a.weight) / weight, 0.0)
    dx, dy = (b_x - a.x) + (b_x_lo - a.x_lo), (b_y - a.y) + (b_y_lo - a.y_lo)
    x, x_lo = update_mean(
        where(is_a_heavier, a.x, b_x), where(is_a_heavier, a.x_lo, b_x_lo), fraction * dx
    )
    y, y_lo = update_mean(
        where(is_a_heavier, a.y, b_y), where(is_a_heavier, a.y_lo, b_y_lo), fraction * dy
    )
    h = fraction * where(is_a_heavier, a.weight, 0.0 - b_weight)
    return (x, x_lo, y, y_lo, weight), h, dx, dy


@register_inline
def _add_to_stats(state: RunningStats, row: Row, _pivot: Any) -> RunningStats:
    """Merge `row` into `state`: `merge_stats` without branches, for a single row."""
    (stats, slope_lo), mask = state, is_used(row)
    x, y, weight = where(mask, row[0], 0.0), where(mask, row[2], 0.0), where(mask, row[4], 0.0)
    is_safe = _is_safe_magnitude(x) & _is_safe_magnitude(y) & _is_safe_magnitude(row[4])
    n = stats.n + where(mask, where(is_safe, 1.0, REFIT), 0.0)
    x_lo, y_lo = where(mask, row[1], -0.0), where(mask, row[3], -0.0)
    (x, x_lo, y, y_lo, weight), h, dx, dy = _merge_means(stats, (x, x_lo, y, y_lo, weight))
    sxx = stats.sxx + h * dx * dx
    inverse = where(sxx > 0.0, 1.0 / sxx, 0.0)
    retained, gain = where(sxx > 0.0, stats.sxx * inverse, 1.0), h * dx * inverse
    residual = dy - stats.slope * dx - slope_lo * dx
    # The slope gets a correction, unless that would cancel because the row dominates Sxx.
    is_correction = retained > 0.5
    scale = where(is_correction, 1.0, retained)
    slope, slope_lo = update_mean(
        scale * stats.slope, scale * slope_lo, gain * where(is_correction, residual, dy)
    )
    sse = stats.sse + h * retained * residual * residual
    return SufficientStats(n, weight, x, x_lo, y, y_lo, sxx, slope, sse), slope_lo


@register_inline
def _join_stats(suffix: RunningStats, prefix: RunningStats, _min_rows: int) -> SufficientStats:
    """Return `merge_stats` of `suffix` and `prefix`, computed without branches."""
    a, b = suffix[0], prefix[0]
    (x, x_lo, y, y_lo, weight), h, dx, dy = _merge_means(a, (b.x, b.x_lo, b.y, b.y_lo, b.weight))
    sxx = a.sxx + b.sxx + h * dx * dx
    inverse = where(sxx > 0.0, 1.0 / sxx, 0.0)
    fraction_a, fraction_b = where(sxx > 0.0, a.sxx * inverse, 1.0), b.sxx * inverse
    residual_a, residual_b, slope_diff = dy - a.slope * dx, dy - b.slope * dx, a.slope - b.slope
    slope = fraction_a * a.slope + fraction_b * b.slope + h * dx * inverse * dy
    sse = (a.sse + b.sse) + (
        fraction_a * b.sxx * slope_diff * slope_diff
        + h * (fraction_a * residual_a * residual_a + fraction_b * residual_b * residual_b)
    )
    return SufficientStats(a.n + b.n, weight, x, x_lo, y, y_lo, sxx, slope, sse)
