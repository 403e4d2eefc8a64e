"""Fit statuses, and the conversion of sufficient statistics to fitted lines."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from .._jit.dispatcher import NoAllocKernel, VectorKernel, register_inline, to_unsigned
from .._jit.vectorization import add_sequential, vector_range, where
from .._typing import FloatArray
from .block_sums import is_finite
from .sufficient_stats import EPSILON, SufficientStats, load_stats, merge_stats, store_stats

STATUSES = (
    "non_positive",
    "non_finite",
    "too_few_rows",
    "constant_x",
    "undefined_slope",
    "no_residual_df",
    "constant_y",
    "exact_fit",
    "undefined_se",  # replaces "ok" after the covariance is estimated
    "ok",
)
NON_POSITIVE, NON_FINITE, TOO_FEW_ROWS, CONSTANT_X, UNDEFINED_SLOPE = range(5)
NO_RESIDUAL_DF, CONSTANT_Y, EXACT_FIT, UNDEFINED_SE, OK = range(5, 10)

_SMALLEST_NORMAL = 2.0**-1022
_NAN = math.nan


@NoAllocKernel
def constrain_to_origin(stats_table: FloatArray, origin: FloatArray, origin_lo: FloatArray) -> None:
    """Constrain each fit to pass through (origin, 0), by merging a point of infinite weight there.

    Parameters
    ----------
    stats_table : float64 array of shape (STATS_SIZE, n_fits)
        Updated in place.
    origin, origin_lo : float64 arrays of shape (n_fits,)
        High and low parts of the x at which each line is 0.
    """
    for i in range(stats_table.shape[1]):
        anchor = SufficientStats(0.0, math.inf, origin[i], origin_lo[i], 0.0, 0.0, 0.0, 0.0, 0.0)
        store_stats(stats_table, i, merge_stats(anchor, load_stats(stats_table, i)))


@register_inline
def compute_sst(line: SufficientStats) -> float:
    """Return the total sum of squares of `line`."""
    return line.sse + line.sxx * line.slope * line.slope


@register_inline
def compute_rounding_sse(line: SufficientStats, stats: SufficientStats) -> float:
    """Return the largest SSE attributable to rounding error. The fields may be arrays.

    `stats` describes the rows and `line` the model; they differ for a fit through the origin.
    An error of 64 ulps in each y and each slope·x gives an SSE of (64ε)²·Σw·(y² + slope²·x²).
    The result is capped at ε times the total sum of squares.
    """
    x, y, slope = 64 * EPSILON * line.slope * stats.x, 64 * EPSILON * stats.y, line.slope
    centered_sum = compute_sst(stats) + stats.sxx * slope * slope
    data_bound = stats.weight * (x * x + y * y) + (64 * EPSILON) ** 2 * centered_sum
    return np.minimum(data_bound, EPSILON * compute_sst(line))


@register_inline
def _get_status(line: SufficientStats, stats: SufficientStats, n_coefficients: int) -> int:
    """Return the first status code that applies to `line`, which has `n_coefficients`.

    `stats` describes the rows. An underflowed sum gives `NON_FINITE`.
    """
    sst = compute_sst(line)
    y_varies = line.sse != 0.0 or line.slope != 0.0
    if not (is_finite(stats) and line.sxx < math.inf and sst < math.inf):
        return NON_FINITE
    if 0.0 < line.sxx < _SMALLEST_NORMAL or (y_varies and sst < _SMALLEST_NORMAL):
        return NON_FINITE
    if line.n < n_coefficients:
        return TOO_FEW_ROWS
    if line.sxx == 0.0:
        return CONSTANT_X
    if line.n == n_coefficients:
        return NO_RESIDUAL_DF
    if not y_varies:
        return CONSTANT_Y
    if line.sse <= EPSILON * sst and line.sse <= compute_rounding_sse(line, stats):
        return EXACT_FIT
    return NON_FINITE if line.sse < _SMALLEST_NORMAL else OK


@register_inline
def _is_ok_fast(line: SufficientStats, stats: SufficientStats) -> bool:
    """Return True if `line` and `stats` meet a branch-free sufficient condition for `OK`."""
    in_range = (line.sxx >= _SMALLEST_NORMAL) & (line.sse >= _SMALLEST_NORMAL)
    return is_finite(stats) & in_range & (line.sse > EPSILON * compute_sst(line))


@VectorKernel
def assign_statuses(
    lines: FloatArray,
    stats_table: FloatArray,
    n_coefficients: int,
    min_rows: int,
    status: NDArray[np.int8],
    slope: FloatArray,
    sse: FloatArray,
) -> None:
    """Write the status code, slope and SSE of each fit.

    Parameters
    ----------
    lines, stats_table : float64 arrays of shape (STATS_SIZE, n_fits)
        Statistics of the model and of the rows. They differ for fits through the origin.
    n_coefficients : int
        Number of estimated coefficients.
    min_rows : int
        Fits with fewer rows get `TOO_FEW_ROWS`.
    status : int8 array of shape (n_fits,)
        Receives indices into `STATUSES`.
    slope, sse : float64 arrays of shape (n_fits,)
        Receive NaN for failed fits. An SSE that is only rounding error is set to 0.
    """
    min_ok_rows, n_unresolved = max(min_rows, n_coefficients + 1), 0
    for i in vector_range(0, len(status)):
        line = load_stats(lines, i)
        is_ok = _is_ok_fast(line, load_stats(stats_table, i)) & (line.n >= min_ok_rows)
        index = to_unsigned(i)
        status[index], slope[index], sse[index] = where(is_ok, OK, NON_FINITE), line.slope, line.sse
        n_unresolved = add_sequential(n_unresolved, where(is_ok, 0, 1))
    i = 0  # classify only the fits that failed the fast test
    for _ in range(n_unresolved):
        while status[to_unsigned(i)] == OK:
            i += 1
        line = load_stats(lines, i)
        has_too_few_rows = line.n < min_rows
        status[i] = (
            TOO_FEW_ROWS
            if has_too_few_rows
            else _get_status(line, load_stats(stats_table, i), n_coefficients)
        )
        if status[i] < NO_RESIDUAL_DF:
            slope[i] = sse[i] = _NAN
        elif status[i] != OK:
            sse[i] = 0.0
        i += 1
