"""The sufficient statistics of a least-squares line, and their numerically stable merge."""

from __future__ import annotations

from typing import NamedTuple

from .._jit.dispatcher import register_inline, to_unsigned
from .._jit.vectorization import where
from .._typing import FloatArray
from .rows import Row

EPSILON = 2.0**-52
_SMALLEST_NORMAL, _SMALLEST_SUBNORMAL = 2.0**-1022, 5e-324


class SufficientStats(NamedTuple):
    """The row count, total weight, weighted means, Sxx, slope and SSE of a set of rows.

    A *stats table* has shape (STATS_SIZE, n_fits), with one row per field. Kernels that access fits
    in random order use a transposed array, so that each fit is contiguous in memory.

    Each mean is a double-double: `x` is the pivot for deviations, and `x_lo` is the low part.
    """

    n: float
    weight: float
    x: float
    x_lo: float
    y: float
    y_lo: float
    sxx: float
    slope: float
    sse: float


N, X, Y, SSE = map(SufficientStats._fields.index, ("n", "x", "y", "sse"))
STATS_SIZE = len(SufficientStats._fields)
EMPTY_STATS = SufficientStats(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@register_inline
def load_stats(table: FloatArray, index: int) -> SufficientStats:
    """Load column `index` of the stats table `table`."""
    s, i = table, to_unsigned(index)
    return SufficientStats(
        s[0, i], s[1, i], s[2, i], s[3, i], s[4, i], s[5, i], s[6, i], s[7, i], s[8, i]
    )


@register_inline
def store_stats(table: FloatArray, index: int, stats: SufficientStats) -> None:
    """Store `stats` in column `index` of the stats table `table`."""
    s, i = table, to_unsigned(index)
    s[0, i], s[1, i], s[2, i], s[3, i], s[4, i], s[5, i], s[6, i], s[7, i], s[8, i] = stats


@register_inline
def make_row_stats(row: Row) -> SufficientStats:
    """Return the sufficient statistics of the single `row`."""
    x, x_lo, y, y_lo, weight = row
    return SufficientStats(1.0, weight, x, x_lo, y, y_lo, 0.0, 0.0, 0.0)


@register_inline
def extract_line(stats: SufficientStats) -> SufficientStats:
    """Return the means and slope of `stats`, with zero count, weight and sums of squares."""
    return SufficientStats(
        0.0, 0.0, stats.x, stats.x_lo, stats.y, stats.y_lo, 0.0, stats.slope, 0.0
    )


@register_inline
def compute_deviations(line: SufficientStats, row: Row) -> tuple[float, float]:
    """Return the deviation of `row` from the mean x of `line`, and its residual."""
    x, x_lo, y, y_lo, _ = row
    dx = (x - line.x) + (x_lo - line.x_lo)
    return dx, (y - line.y) + (y_lo - line.y_lo) - line.slope * dx


@register_inline
def compute_weighted_square(weighted: float, deviation: float) -> float:
    """Return `weighted * deviation`, clamped against underflow so that 0 implies no deviation."""
    square = weighted * deviation
    floor = where(deviation != 0.0, _SMALLEST_SUBNORMAL, 0.0)
    return where(square < floor, floor, square)


@register_inline
def update_mean(hi: float, lo: float, step: float) -> tuple[float, float]:
    """Add `step` to the double-double `(hi, lo)`, keeping the rounding error in the low part."""
    increment = lo + step
    new_hi = hi + increment
    return new_hi, increment - (new_hi - hi)


@register_inline
def merge_stats(a: SufficientStats, b: SufficientStats) -> SufficientStats:
    """Return the sufficient statistics of the union of the disjoint row sets `a` and `b`.

    No sum of squares is subtracted from another, so there is no catastrophic cancellation.

    Notes
    -----
    With h = Wa·Wb/(Wa + Wb), and dx and dy the differences of the means, Sxx increases by h·dx²
    (Chan, Golub and LeVeque, 1983). The merged slope is the weighted mean of `a.slope`, `b.slope`
    and dy/dx, with weights `a.sxx`, `b.sxx` and h·dx². SSE increases by their weighted sum of
    squares about that mean, which Lagrange's identity expresses over the three pairs of slopes.
    """
    if a.weight < b.weight:  # updating the mean with more weight has less rounding error
        a, b = b, a
    if b.weight == 0.0:
        return a
    weight = a.weight + b.weight
    fraction = b.weight / weight
    h = b.weight * (1.0 - fraction)
    dx = (b.x - a.x) + (b.x_lo - a.x_lo)
    dy = (b.y - a.y) + (b.y_lo - a.y_lo)
    sxx = a.sxx + b.sxx + compute_weighted_square(h * dx, dx)
    if sxx < _SMALLEST_NORMAL:  # a subnormal Sxx is too inexact to explain any variation of y
        slope, sse_increase = 0.0, compute_weighted_square(h * dy, dy)
        sse_increase += a.sxx * a.slope * a.slope + b.sxx * b.slope * b.slope
    else:
        fraction_a, fraction_b = a.sxx / sxx, b.sxx / sxx
        residual_a, residual_b = dy - a.slope * dx, dy - b.slope * dx
        slope_diff = a.slope - b.slope
        slope = fraction_a * a.slope + fraction_b * b.slope + h * dx / sxx * dy
        sse_increase = (
            fraction_a * b.sxx * slope_diff * slope_diff
            + h * fraction_a * residual_a * residual_a
            + h * fraction_b * residual_b * residual_b
        )
        if sse_increase == 0.0 and slope == 0.0:  # underflow must not make y appear constant
            sse_increase = compute_weighted_square(0.0, dy)
    x, x_lo = update_mean(a.x, a.x_lo, fraction * dx)
    y, y_lo = update_mean(a.y, a.y_lo, fraction * dy)
    return SufficientStats(
        a.n + b.n, weight, x, x_lo, y, y_lo, sxx, slope, a.sse + b.sse + sse_increase
    )
