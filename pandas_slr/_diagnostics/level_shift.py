"""Test a trend for one abrupt and lasting change in its level.

The step that minimizes the SSE is located first. It is then tested with AR(1) errors in both
models, because an autocorrelated series contains apparent steps by chance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import NAT, TimeDtype
from .._columns.times import to_times
from .._grouping.segments import Segments
from .._regression.arrays import scatter_records
from .._typing import BoolArray, FloatArray, IntArray
from .residuals import Residuals, remove_projection, shift_in_segments, to_unit_norm
from .time_order import compare_adjacent_rows

_MIN_ROWS = 15
# The minimum length of each side of the step, as a fraction of the rows and as a count.
_TRIM_FRACTION, _MIN_SIDE_ROWS = 0.1, 4
_MIN_LIKELIHOOD_RATIO = 16.0  # twice the difference of the log-likelihoods
_MIN_PARTIAL_R2 = 0.15
# A step is abrupt if the means of this many rows on each side differ by this fraction of it.
_LOCAL_ROWS, _MIN_LOCAL_FRACTION = 4, 0.5
# Above this autocorrelation the series has no stable level, so its step must have this partial R².
_MAX_STABLE_RHO, _MIN_UNSTABLE_R2 = 0.7, 0.75
# The number of consecutive innovations whose sums estimate the long-run variance.
_BLOCK_ROWS = 8
_MAX_RHO = 0.999


class LevelShiftTest(NamedTuple):
    """Fields of shape (n_fits,). NaN, 0 or False unless the fit has a level shift."""

    is_detected: BoolArray
    partial_r2: FloatArray
    # The first x after the shift, in the data's units: as a number, and as an int64 time.
    x: FloatArray
    int_times: IntArray

    def decode_x(self, indexer: Any, time_dtype: TimeDtype | None) -> pd.Index[Any]:
        """Return the x of the fits at `indexer`, whose x has `time_dtype`; NaN or NaT if none."""
        if time_dtype is None:
            return pd.Index(self.x[indexer])
        times = to_times(
            time_dtype, np.where(self.is_detected[indexer], self.int_times[indexer], NAT)
        )
        return times if time_dtype.period_dtype is None else times.astype(time_dtype.period_dtype)


def run_level_shift_test(residuals: Residuals) -> LevelShiftTest:
    """Test for a level shift in each fit of `residuals` that is one series with time as x."""
    residuals = residuals.unwhitened or residuals
    segments, time_order = residuals.segments, residuals.time_order
    mask = time_order.x_is_time & time_order.is_one_series & (segments.sizes >= _MIN_ROWS)
    rows, partial_r2 = np.zeros(len(mask), np.int64), np.zeros(len(mask))
    if mask.any():
        mask &= compare_adjacent_rows(np.less, residuals.x.values, segments)
        # A step adds about its partial R² to the lag-1 autocorrelation, which is cheaper to find.
        residual = residuals.linear_residual
        mask &= segments.sum(residual * shift_in_segments(residual, segments)) > _MIN_PARTIAL_R2 / 2
    if mask.any():
        rows[mask], partial_r2[mask] = _locate_step(residuals, mask)
        # The likelihood ratio with independent errors screens out most of the others.
        is_significant = -segments.sizes * np.log1p(-partial_r2) > _MIN_LIKELIHOOD_RATIO
        mask &= (partial_r2 >= _MIN_PARTIAL_R2) & is_significant
    if mask.any():
        mask[mask] = _is_level_shift(residuals, mask, rows, partial_r2[mask])
    x = residuals.x.values[rows[mask]]
    int_times = x if residuals.x.time_dtype else np.zeros(len(x), np.int64)
    test = LevelShiftTest(mask[mask], partial_r2[mask], x.astype(np.float64), int_times)
    return scatter_records([(np.flatnonzero(mask), test)], len(mask))


def _locate_step(residuals: Residuals, mask: BoolArray) -> tuple[IntArray, FloatArray]:
    """Return, for each fit in `mask`, the first row after its best step, and the partial R².

    A step is an indicator of the preceding rows, so its products with the residuals and the
    regressors are cumulative sums. Fixed effects count as one intercept, which understates R².
    """
    (segments, indexer), sqrt_weight = residuals.segments.select(mask), residuals.sqrt_weight
    residual, q_slope = residuals.linear_residual[indexer], residuals.q_slope[indexer]
    position = np.arange(segments.n_rows) - segments.repeat(segments.starts)

    def sum_preceding(values: FloatArray) -> FloatArray:
        sums = values.cumsum() - values
        return sums - segments.repeat(segments.first(sums))

    sizes = segments.repeat(segments.sizes)
    if isinstance(sqrt_weight, np.ndarray):
        sqrt_weight = to_unit_norm(sqrt_weight[indexer], segments)
        fraction = sum_preceding(sqrt_weight * sqrt_weight)
    else:
        sqrt_weight, fraction = 1 / np.sqrt(sizes), position / sizes
    squared_norm = fraction * (1 - fraction) - sum_preceding(sqrt_weight * q_slope) ** 2
    r2 = sum_preceding(sqrt_weight * residual) ** 2 / squared_norm
    side_rows = np.minimum(position, sizes - position)
    is_allowed = (side_rows >= _MIN_SIDE_ROWS) & (side_rows >= _TRIM_FRACTION * sizes)
    r2 = np.where(is_allowed & (squared_norm > 0), r2, 0.0)
    max_r2 = segments.max(r2)
    rows = np.flatnonzero(r2 == segments.repeat(max_r2))
    first_positions = position[rows[rows.searchsorted(segments.starts)]]
    return residuals.segments.starts[mask] + first_positions, np.minimum(max_r2, 1.0)


def _is_level_shift(
    residuals: Residuals, mask: BoolArray, first_rows: IntArray, partial_r2: FloatArray
) -> BoolArray:
    """Return, for the fits in `mask`, whether the step at `first_rows` is a level shift.

    Its likelihood ratio with AR(1) errors must exceed `_MIN_LIKELIHOOD_RATIO`, inflated for longer
    memory. It must also be abrupt, and higher in likelihood than a cubic trend.
    """
    offset = np.arange(residuals.segments.n_rows) - residuals.segments.repeat(first_rows)
    sqrt_weight = np.broadcast_to(residuals.sqrt_weight, len(offset))
    step = residuals.remove_absorbed_terms(sqrt_weight * (offset >= 0))
    cube = residuals.remove_absorbed_terms(sqrt_weight * residuals.z * residuals.z * residuals.z)
    segments, indexer = residuals.segments.select(mask)
    residual, step = residuals.linear_residual[indexer], step[indexer]
    trend = [sqrt_weight[indexer], residuals.q_slope[indexer]]
    linear, cubic, shifted = (
        _fit_ar1_regression(residual, trend + terms, segments)
        for terms in ([], [residuals.square[indexer], cube[indexer]], [step])
    )
    # A memory longer than AR(1) inflates the likelihood ratio as it does the variance of a mean.
    inflation = np.maximum(_compute_variance_ratio(shifted.innovations, segments), 1.0)
    is_better_fit = linear.deviance - shifted.deviance > _MIN_LIKELIHOOD_RATIO * inflation**2
    is_better_fit &= shifted.deviance < cubic.deviance
    is_better_fit &= (shifted.rho < _MAX_STABLE_RHO) | (partial_r2 >= _MIN_UNSTABLE_R2)

    # Compare the jump in the residuals' local means with the one that the step implies.
    step = _compute_ols_residual(step, trend, segments)
    coefficient = segments.sum(step * residual) / segments.sum(step * step)
    offset = offset[indexer]
    contrast = np.where(np.abs(offset + 0.5) < _LOCAL_ROWS, np.sign(offset + 0.5), 0.0)
    local_fraction = segments.sum(contrast * residual) / segments.sum(contrast * step) / coefficient
    return is_better_fit & (local_fraction > _MIN_LOCAL_FRACTION)


def _compute_ols_residual(
    values: FloatArray, regressors: list[FloatArray], segments: Segments
) -> FloatArray:
    """Return the residuals of `values` on `regressors` in each segment, by Gram-Schmidt."""
    while regressors:
        direction = to_unit_norm(regressors[0], segments)
        values, *regressors = (
            remove_projection(column, direction, segments) for column in (values, *regressors[1:])
        )
    return values


class _AR1Fit(NamedTuple):
    deviance: FloatArray  # -2 log-likelihood, less a constant
    rho: FloatArray
    innovations: FloatArray  # shape (n_rows,)


def _fit_ar1_regression(
    values: FloatArray, regressors: list[FloatArray], segments: Segments
) -> _AR1Fit:
    """Regress `values` on `regressors` in each of `segments` by two-step Prais-Winsten.

    ρ is estimated from the OLS residuals and clipped to [0, `_MAX_RHO`].
    """
    residual = _compute_ols_residual(values, regressors, segments)
    lag = shift_in_segments(residual, segments)
    rho = np.clip(
        np.nan_to_num(segments.sum(residual * lag) / segments.sum(lag * lag)), 0, _MAX_RHO
    )
    row_rho = segments.repeat(rho)

    def whiten_values(column: FloatArray) -> FloatArray:
        whitened = column - row_rho * shift_in_segments(column, segments)
        whitened[segments.starts] *= np.sqrt(1 - rho * rho)
        return whitened

    whitened = [whiten_values(regressor) for regressor in regressors]
    innovations = _compute_ols_residual(whiten_values(values), whitened, segments)
    sse = segments.sum(innovations * innovations)
    return _AR1Fit(segments.sizes * np.log(sse) - np.log1p(-rho * rho), rho, innovations)


def _compute_variance_ratio(values: FloatArray, segments: Segments) -> FloatArray:
    """Return the variance of sums of `_BLOCK_ROWS` `values`, relative to independent values."""
    sums, lagged = values.copy(), values
    for _ in range(_BLOCK_ROWS - 1):
        lagged = shift_in_segments(lagged, segments)
        sums += lagged
    return segments.sum(sums * sums) / (_BLOCK_ROWS * segments.sum(values * values))
