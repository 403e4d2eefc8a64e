"""Compute the statistics that the residual tests need for every fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._jit.dispatcher import to_read_only
from .._kernels.residual_sums import (
    FirstPassSums,
    FitSizes,
    ScaledRows,
    SecondPassSums,
    sum_residual_products,
)
from .._typing import BoolArray, FloatArray
from .residuals import (
    Residuals,
    factorize_combinations,
    remove_projection,
    shift_in_segments,
    to_unit_norm,
)
from .time_order import compare_adjacent_rows

# A regressor is collinear if projecting out the model leaves under this fraction of its squares.
COLLINEARITY_TOLERANCE = 1e-22
_ROW_COST = 6  # relative to one row of an OLS fit


class ResidualStatistics(NamedTuple):
    """Fields of shape (n_fits,). An R² is the fraction of the SSE that a term explains."""

    curvature_r2: FloatArray
    # Of the squared residuals: their R² on x, the R² that x² adds, and their squared coefficient
    # of variation.
    variance_trend_r2: FloatArray
    variance_quadratic_r2: FloatArray
    variance_of_squares: FloatArray
    skewness: FloatArray
    kurtosis: FloatArray
    durbin_watson: FloatArray
    # The lag-1 partial autocorrelation, and the number of observations in its test.
    lag_correlation: FloatArray
    n_lags: FloatArray
    # False if a time order is known. Sorting by y alone induces autocorrelation in any residuals.
    is_sorted_by_x: BoolArray
    is_sorted_by_y: BoolArray
    # The number of distinct x (in each level), and the fraction of the SSE within them.
    n_distinct_x: FloatArray
    pure_error_fraction: FloatArray
    max_student_resid: FloatArray
    max_leverage: FloatArray
    max_cooks_d: FloatArray
    n_influential: FloatArray
    # Of the row with the maximum Cook's D, where that is above 1.
    cooks_student_resid: FloatArray
    cooks_leverage: FloatArray
    has_unit_leverage: BoolArray


def compute_residual_statistics(
    residuals: Residuals, n_coefficients: FloatArray, has_leverage: bool, total_rows: int
) -> ResidualStatistics:
    """Compute the statistics of one batch.

    Parameters
    ----------
    residuals : Residuals
        The batch.
    n_coefficients : float array of shape (n_fits_in_batch,)
        Number of coefficients, including fixed effects.
    has_leverage : bool
        If False, every row gets the mean leverage, and the leverage statistics are NaN.
    total_rows : int
        Row count of the whole call, from which the kernel decides whether to compile.
    """
    n, lag = (
        residuals.segments.sizes.astype(np.float64),
        residuals.lag_values(residuals.shape_residual),
    )
    if residuals.unwhitened is not None:
        # As in Durbin's (1970) test, project out the regressor that the estimate of ρ has fitted.
        segments = residuals.segments
        regressor = shift_in_segments(residuals.unwhitened.residual, segments)
        regressor = to_unit_norm(residuals.remove_linear_fit(regressor), segments)
        lag = remove_projection(lag, regressor, segments)
    mean_leverage = np.full(len(n), np.nan) if has_leverage else n_coefficients / n
    sizes = FitSizes(n, n_coefficients, mean_leverage)
    first, second = _compute_sums(residuals, lag, sizes, total_rows)

    is_curvature_identified = second.curve_curve > COLLINEARITY_TOLERANCE * first.square_square
    has_quadratic = second.quadratic_quadratic > 1e-12 * n
    excess = np.where(
        second.excess_excess > COLLINEARITY_TOLERANCE * n, second.excess_excess, np.nan
    )
    variance = np.where(second.second_moment > COLLINEARITY_TOLERANCE, second.second_moment, np.nan)
    lag_correlation, n_lags = _compute_lag_correlation(residuals, first, n_coefficients)
    n_distinct_x, pure_error_fraction = _compute_pure_error(residuals)
    is_sorted_by_x = _is_sorted(residuals.observations.x, residuals)
    has_influential_row = second.cooks_leverage > 0

    def mask_undefined(maximum: FloatArray) -> FloatArray:
        return np.where(has_leverage & (maximum >= 0), maximum, np.nan)

    return ResidualStatistics(
        curvature_r2=np.where(
            is_curvature_identified, second.curve_shape**2 / second.curve_curve, np.nan
        ),
        variance_trend_r2=second.z_excess**2 / (first.z_z * excess),
        variance_quadratic_r2=np.where(
            has_quadratic,
            second.quadratic_excess**2 / (second.quadratic_quadratic * excess),
            np.nan,
        ),
        variance_of_squares=excess / n,
        skewness=second.third_moment / variance * np.sqrt(n / variance),
        kurtosis=n * second.fourth_moment / variance**2,
        durbin_watson=_compute_durbin_watson(residuals),
        lag_correlation=lag_correlation,
        n_lags=n_lags,
        is_sorted_by_x=is_sorted_by_x,
        is_sorted_by_y=_is_sorted(residuals.observations.y, residuals) & ~is_sorted_by_x,
        n_distinct_x=n_distinct_x,
        pure_error_fraction=pure_error_fraction,
        max_student_resid=np.where(first.max_student_resid >= 0, first.max_student_resid, np.nan),
        max_leverage=mask_undefined(first.max_leverage),
        max_cooks_d=mask_undefined(first.max_cooks_d),
        n_influential=mask_undefined(first.n_influential),
        cooks_student_resid=mask_undefined(
            np.where(has_influential_row, second.cooks_student_resid, -1)
        ),
        cooks_leverage=mask_undefined(np.where(has_influential_row, second.cooks_leverage, -1)),
        has_unit_leverage=second.has_unit_leverage > 0,
    )


def _compute_sums(
    residuals: Residuals, lag: FloatArray, sizes: FitSizes, total_rows: int
) -> tuple[FirstPassSums, SecondPassSums]:
    """Run `sum_residual_products` on `residuals`, with `lag` as the lagged residual regressor."""
    scaled = ScaledRows(
        residual=residuals.residual,
        shape_residual=residuals.shape_residual,
        q_intercept=residuals.q_intercept,
        q_slope=residuals.q_slope,
        z=residuals.z,
        square=residuals.square,
        lag=lag,
    )
    first = FirstPassSums(*np.zeros((len(FirstPassSums._fields), len(sizes.n))))
    second = SecondPassSums(*np.zeros((len(SecondPassSums._fields), len(sizes.n))))
    for maximum in (first.max_student_resid, first.max_leverage, first.max_cooks_d):
        maximum[:] = -1.0
    scaled, sizes = (
        ScaledRows._make(map(to_read_only, scaled)),
        FitSizes._make(map(to_read_only, sizes)),
    )
    estimated_cost = _ROW_COST * total_rows
    sum_residual_products(
        scaled,
        to_read_only(residuals.fit_of_row),
        sizes,
        first,
        second,
        estimated_cost=estimated_cost,
    )
    return first, second


def _compute_durbin_watson(residuals: Residuals) -> FloatArray:
    """Return the Durbin-Watson statistic of `residuals`, from differences within each series."""
    differences = residuals.residual - residuals.lag_values(residuals.residual)
    differences[
        residuals.segments.starts if residuals.previous is None else residuals.previous < 0
    ] = 0.0
    total = residuals.segments.sum(differences * differences)
    return np.where(total > 0, total, np.nan)


def _compute_lag_correlation(
    residuals: Residuals, sums: FirstPassSums, n_coefficients: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the lag-1 autocorrelation of `residuals` and the number of observations in it.

    Without fixed effects, this is the partial correlation of the Breusch-Godfrey test, from `sums`.
    A fixed effect adds a covariance of -σ² times the product of two rows' `q_intercept`. That bias
    is of order 1 / (rows per level) (Nickell, 1981), so it is corrected.
    """
    segments = residuals.segments
    if not residuals.levels:
        lag_ss = sums.lag_lag - sums.lag_mean**2 - sums.lag_slope**2
        n = segments.sizes.astype(np.float64)
        return sums.lag_shape / np.sqrt(np.where(lag_ss > 1e-12, lag_ss, np.nan)), n
    codes, variance = (
        (residuals.levels[0] + 1).astype(np.float64),
        1 / (segments.sizes - n_coefficients),
    )
    q_products = np.where(
        codes == residuals.lag_values(codes),
        residuals.q_intercept * residuals.lag_values(residuals.q_intercept),
        0.0,
    )
    n_pairs = segments.count_true(residuals.has_previous).astype(np.float64)
    covariance = (sums.lag_shape + variance * segments.sum(q_products)) / n_pairs
    return covariance / variance, n_pairs


def _is_sorted(values: FloatArray, residuals: Residuals) -> BoolArray:
    """Return True for each fit without a sort key whose `values` are monotonic."""
    if residuals.batch.order is not None:
        return np.zeros(len(residuals.segments.sizes), np.bool_)
    is_ascending = compare_adjacent_rows(np.less_equal, values, residuals.segments)
    return is_ascending | compare_adjacent_rows(np.greater_equal, values, residuals.segments)


def _compute_pure_error(residuals: Residuals) -> tuple[FloatArray, FloatArray]:
    """Return the distinct x count of each fit in `residuals`, and its pure-error SSE fraction."""
    segments, x = (
        residuals.segments,
        residuals.observations.x + 0.0,
    )  # which makes -0.0 the same as 0.0
    all_distinct = segments.sizes.astype(np.float64), np.zeros(len(segments.sizes))
    is_adjusted = residuals.q_controls is not None or len(residuals.levels) == 2
    if is_adjusted or residuals.unwhitened is not None:  # pure error is undefined
        return all_distinct
    if compare_adjacent_rows(np.less, x, segments).all():
        return all_distinct
    sorted_x = np.sort(x)  # much faster than hashing if all values are distinct
    if (sorted_x[1:] != sorted_x[:-1]).all():
        return all_distinct
    codes, distinct = pd.factorize(x)
    cells = codes + len(distinct) * (
        residuals.levels[0] if residuals.levels else residuals.fit_of_row
    )
    if residuals.observations.x_lo is not None:
        cells = factorize_combinations(cells, residuals.observations.x_lo + 0.0)
    elif cells.max() > 4 * len(cells):
        cells = factorize_combinations(cells)
    sqrt_weights = np.broadcast_to(residuals.sqrt_weight, len(x))
    counts = np.bincount(cells)
    weights = (
        counts
        if residuals.batch.rows.weight is None
        else np.bincount(cells, sqrt_weights * sqrt_weights)
    )
    means = np.bincount(cells, sqrt_weights * residuals.shape_residual) / weights
    deviations = residuals.shape_residual - sqrt_weights * means[cells]
    return np.rint(segments.sum((1 / counts)[cells])), segments.sum(deviations * deviations)
