"""Block updates of sufficient statistics, from sums of deviations about a reference line.

Converting the sums to statistics can cancel, so every use is checked by `is_well_conditioned`.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from .._jit.dispatcher import register_inline, to_unsigned
from .._jit.vectorization import is_any_true, where
from .._typing import FloatArray
from .rows import Row, is_used
from .sufficient_stats import (
    EPSILON,
    SufficientStats,
    compute_deviations,
    compute_weighted_square,
    update_mean,
)

# n, Σw, Σw·dx, Σw·e, Σw·dx², Σw·dx·e, Σw·e², where e is the residual from the reference line.
BlockSums = tuple[float, float, float, float, float, float, float]
ZERO_SUMS: BlockSums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
SUMS_SIZE = 7

# Maximum ratio of a raw sum of squares to its centered value: five bits of cancellation.
MAX_CANCELLATION = 32.0
# Below this fraction of slope²·Σw·dx², squared residuals are only rounding error.
_ROUNDING_THRESHOLD = EPSILON**1.5


@register_inline
def load_sums(table: FloatArray, first_row: int, index: int) -> BlockSums:
    """Load `table[first_row : first_row + SUMS_SIZE, index]`."""
    t, k, i = table, first_row, to_unsigned(index)
    return t[k, i], t[k + 1, i], t[k + 2, i], t[k + 3, i], t[k + 4, i], t[k + 5, i], t[k + 6, i]


@register_inline
def store_sums(table: FloatArray, first_row: int, index: int, sums: BlockSums) -> None:
    """Store `sums` in `table[first_row : first_row + SUMS_SIZE, index]`."""
    t, k, i = table, first_row, to_unsigned(index)
    t[k, i], t[k + 1, i] = sums[:2]
    t[k + 2, i], t[k + 3, i], t[k + 4, i], t[k + 5, i], t[k + 6, i] = sums[2:]


@register_inline
def compute_unchecked_terms(line: SufficientStats, row: Row) -> BlockSums:
    """Return the terms of `row` about `line`, without checks for missing values or underflow."""
    dx, e = compute_deviations(line, row)
    w = row[4]
    wx, we = w * dx, w * e
    return 1.0, w, wx, we, wx * dx, wx * e, we * e


@register_inline
def compute_row_terms(line: SufficientStats, row: Row) -> BlockSums:
    """Return the terms of `row` about `line`, or zeros if the row is unused."""
    n, w, wx, we, wxx, wxe, wee = compute_unchecked_terms(line, row)
    if not (line.sxx > 0.0 and line.sse > 0.0):  # underflow could make x or y appear constant
        dx, e = compute_deviations(line, row)
        wxx, wee = compute_weighted_square(wx, dx), compute_weighted_square(we, e)
    return where(is_used(row), (n, w, wx, we, wxx, wxe, wee), ZERO_SUMS)


@register_inline
def combine_sums(a: BlockSums, b: BlockSums) -> BlockSums:
    """Return the elementwise sum of `a` and `b`, which must have the same reference line."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5], a[6] + b[6]


@register_inline
def accumulate_sums(a: BlockSums, b: BlockSums, add: Callable[[float, float], float]) -> BlockSums:
    """Add terms `b` to totals `a` with `add`, which is `add_sequential` or `add_reassociated`."""
    return (
        add(a[0], b[0]),
        add(a[1], b[1]),
        add(a[2], b[2]),
        add(a[3], b[3]),
        add(a[4], b[4]),
        add(a[5], b[5]),
        add(a[6], b[6]),
    )


@register_inline
def _divide_or_zero(numerator: float, denominator: float) -> float:
    is_defined = denominator > 0.0
    if not is_any_true(is_defined):
        return 0.0
    return where(is_defined, numerator / denominator, 0.0)


@register_inline
def merge_block_sums(stats: SufficientStats, sums: BlockSums) -> SufficientStats:
    """Return `stats` updated with a block of rows, given their `sums` about the line of `stats`.

    The rows already in `stats` have Σw·dx = Σw·e = Σw·dx·e = 0. The update is therefore the
    regression of e on dx over all rows, whose intercept and slope are corrections to the line.
    """
    n, w, wx, we, wxx, wxe, wee = sums
    weight = stats.weight + w
    dx = _divide_or_zero(wx, weight)
    de = _divide_or_zero(we, weight)
    sxx = stats.sxx + (wxx - dx * wx)
    sxe = wxe - dx * we
    slope_change = _divide_or_zero(sxe, sxx)
    x, x_lo = update_mean(stats.x, stats.x_lo, dx)
    y, y_lo = update_mean(stats.y, stats.y_lo, de + stats.slope * dx)
    sse = stats.sse + (wee - de * we - slope_change * sxe)
    sse = where(sse < 0.0, 0.0, sse)
    return SufficientStats(
        stats.n + n, weight, x, x_lo, y, y_lo, sxx, stats.slope + slope_change, sse
    )


@register_inline
def is_well_conditioned(stats: SufficientStats, sums: BlockSums) -> bool:
    """Return True if merging `sums` cancels by at most a factor of `MAX_CANCELLATION`.

    `stats` may be from before or after the merge. Sxx and SSE never decrease, so passing against
    any subset of the rows bounds the final error.
    """
    wxx, wee = sums[4], sums[6]
    is_sxx_accurate = wxx <= MAX_CANCELLATION * stats.sxx
    is_sse_accurate = wee <= MAX_CANCELLATION * stats.sse
    is_rounding_error = wee <= _ROUNDING_THRESHOLD * wxx * stats.slope * stats.slope
    return is_sxx_accurate & (is_sse_accurate | is_rounding_error)


@register_inline
def compute_sum_limits(stats: SufficientStats, max_rows: int) -> BlockSums:
    """Return exclusive upper limits under which sums of unchecked terms are well conditioned.

    No NaN is below its limit, and no sum of squares is if `stats.sxx` or `stats.sse` is 0.
    """
    squares, residuals = MAX_CANCELLATION * stats.sxx, MAX_CANCELLATION * stats.sse
    return max_rows + 0.5, math.inf, math.inf, math.inf, squares, math.inf, residuals


@register_inline
def is_finite(stats: SufficientStats) -> bool:
    """Return False if `stats` contains an infinity or NaN, which no later row can remove."""
    # Zero times a number is 0 if it is finite, and NaN if not. This needs no branch.
    zero = stats.weight * 0.0 + stats.x * 0.0 + stats.y * 0.0
    return zero + stats.sxx * 0.0 + stats.slope * 0.0 + stats.sse * 0.0 == 0.0
