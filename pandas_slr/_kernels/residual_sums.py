"""Kernels for the sums over rows that the residual tests need."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._jit.dispatcher import VectorKernel, register_inline, register_overload, to_unsigned
from .._jit.vectorization import add_at, is_any_true, vector_range, where
from .._typing import FloatArray, IntArray
from .influence import compute_influence, is_influential


class ScaledRows(NamedTuple):
    """Arrays of shape (n_rows,). The first four have unit norm in each fit."""

    residual: FloatArray
    # The residual for the tests of functional form, which is orthogonal to both columns of Q. For
    # OLS it equals `residual`.
    shape_residual: FloatArray
    # The orthonormal regressors (columns of Q). Their squares sum to the row's leverage.
    q_intercept: FloatArray
    q_slope: FloatArray
    # x in standard deviations from its unweighted mean.
    z: FloatArray
    # The two test regressors: x², and the lagged `shape_residual`.
    square: FloatArray
    lag: FloatArray


class FitSizes(NamedTuple):
    """Arrays of shape (n_fits,)."""

    n: FloatArray
    n_coefficients: FloatArray
    # The leverage to use for every row, or NaN if it is computed per row.
    mean_leverage: FloatArray


class FirstPassSums(NamedTuple):
    """Sums and maxima of shape (n_fits,). A name `a_b` is the sum of the products of a and b.

    `shape`, `mean` and `slope` abbreviate `shape_residual`, `q_intercept` and `q_slope`.
    """

    residual: FloatArray
    z_z: FloatArray
    z_z_z: FloatArray
    square_mean: FloatArray
    square_slope: FloatArray
    square_square: FloatArray
    lag_shape: FloatArray
    lag_mean: FloatArray
    lag_slope: FloatArray
    lag_lag: FloatArray
    n_influential: FloatArray
    max_student_resid: FloatArray
    max_leverage: FloatArray
    max_cooks_d: FloatArray


class SecondPassSums(NamedTuple):
    """Sums of shape (n_fits,) that need the means and projections of `FirstPassSums`.

    `curve` is the residual of x² on the model. `excess` is the squared `shape_residual` over its
    mean, minus 1. `quadratic` is the residual of z² on a constant and z.
    """

    curve_shape: FloatArray
    curve_curve: FloatArray
    second_moment: FloatArray
    third_moment: FloatArray
    fourth_moment: FloatArray
    z_excess: FloatArray
    quadratic_excess: FloatArray
    quadratic_quadratic: FloatArray
    excess_excess: FloatArray
    # Of the row with the maximum Cook's D, where that is above 1.
    cooks_student_resid: FloatArray
    cooks_leverage: FloatArray
    # 1 if a row of leverage 1 determines the slope.
    has_unit_leverage: FloatArray


@register_inline
def _update_scalar_max_at(maxima: FloatArray, index: Any, value: float) -> None:
    maxima[index] = value if value > maxima[index] else maxima[index]


@register_overload(_update_scalar_max_at)
def _update_max_at(maxima: FloatArray, index: Any, value: Any) -> None:
    """Update `maxima[index]` with `value` in place, ignoring NaN."""
    np.maximum.at(maxima, index, np.fmax(value, -1.0))


@register_inline
def _compute_row_influence(
    rows: ScaledRows, i: int, sizes: FitSizes, fit: int
) -> tuple[float, float, float, float]:
    """Return `compute_influence` of `rows` at `i`, with the counts in `sizes` at index `fit`."""
    mean_leverage = sizes.mean_leverage[fit]
    has_leverage = mean_leverage != mean_leverage
    mean = where(has_leverage, rows.q_intercept[i], np.sqrt(mean_leverage))
    slope = where(has_leverage, rows.q_slope[i], 0.0)
    return compute_influence(
        (rows.residual[i], mean, slope), sizes.n[fit], sizes.n_coefficients[fit]
    )


@VectorKernel
def sum_residual_products(
    rows: ScaledRows,
    fit_of_row: IntArray,
    sizes: FitSizes,
    first: FirstPassSums,
    second: SecondPassSums,
) -> None:
    """Accumulate the sums of the residual tests in two passes.

    Parameters
    ----------
    rows : ScaledRows of arrays of shape (n_rows,)
    fit_of_row : int64 array of shape (n_rows,)
        Index of each row's fit.
    sizes : FitSizes of arrays of shape (n_fits,)
    first, second : FirstPassSums and SecondPassSums of arrays of shape (n_fits,)
        Updated in place. The three `max_*` fields must start at -1, and all others at 0.
    """
    for row in vector_range(0, len(fit_of_row)):
        i = to_unsigned(row)
        fit = to_unsigned(fit_of_row[i])
        mean, slope, z = rows.q_intercept[i], rows.q_slope[i], rows.z[i]
        square, lag = rows.square[i], rows.lag[i]
        _, studentized, leverage, cooks_d = _compute_row_influence(rows, i, sizes, fit)
        add_at(first.residual, fit, rows.residual[i])
        add_at(first.z_z, fit, z * z)
        add_at(first.z_z_z, fit, z * z * z)
        add_at(first.square_mean, fit, square * mean)
        add_at(first.square_slope, fit, square * slope)
        add_at(first.square_square, fit, square * square)
        add_at(first.lag_shape, fit, lag * rows.shape_residual[i])
        add_at(first.lag_mean, fit, lag * mean)
        add_at(first.lag_slope, fit, lag * slope)
        add_at(first.lag_lag, fit, lag * lag)
        add_at(first.n_influential, fit, where(is_influential(leverage, cooks_d), 1.0, 0.0))
        _update_max_at(first.max_student_resid, fit, abs(studentized))
        _update_max_at(first.max_leverage, fit, leverage)
        _update_max_at(first.max_cooks_d, fit, cooks_d)

    for row in vector_range(0, len(fit_of_row)):
        i = to_unsigned(row)
        fit = to_unsigned(fit_of_row[i])
        mean, slope = rows.q_intercept[i], rows.q_slope[i]
        shape, n = rows.shape_residual[i], sizes.n[fit]
        curve = rows.square[i] - first.square_mean[fit] * mean - first.square_slope[fit] * slope
        add_at(second.curve_shape, fit, curve * shape)
        add_at(second.curve_curve, fit, curve * curve)

        centered = rows.residual[i] - first.residual[fit] / n
        add_at(second.second_moment, fit, centered * centered)
        add_at(second.third_moment, fit, centered * centered * centered)
        add_at(second.fourth_moment, fit, centered * centered * centered * centered)

        # z has a mean of 0, so the regression of z² on a constant and z has these two terms.
        z, excess = rows.z[i], n * shape * shape - 1.0
        quadratic = z * z - first.z_z[fit] / n - first.z_z_z[fit] / first.z_z[fit] * z
        add_at(second.z_excess, fit, z * excess)
        add_at(second.quadratic_excess, fit, quadratic * excess)
        add_at(second.quadratic_quadratic, fit, quadratic * quadratic)
        add_at(second.excess_excess, fit, excess * excess)

        if is_any_true(first.n_influential[fit] > 0.0):
            _, studentized, leverage, cooks_d = _compute_row_influence(rows, i, sizes, fit)
            is_largest = (cooks_d == first.max_cooks_d[fit]) & (cooks_d > 1.0)
            _update_max_at(
                second.cooks_student_resid, fit, where(is_largest, abs(studentized), 0.0)
            )
            _update_max_at(second.cooks_leverage, fit, where(is_largest, leverage, 0.0))
            determines_slope = (leverage == 1.0) & (slope * slope > 1e-12)
            _update_max_at(second.has_unit_leverage, fit, where(determines_slope, 1.0, 0.0))


class LevelSums(NamedTuple):
    """Sums of shape (n_levels,) over the rows of each level.

    `weighted_*` sums the product with `sqrt_weight`, and `slope_*` the product with `q_slope`.
    """

    n: FloatArray
    weight: FloatArray
    weighted_residual: FloatArray
    weighted_slope: FloatArray
    slope_residual: FloatArray
    slope_slope: FloatArray


@VectorKernel
def sum_by_level(
    codes: IntArray,
    sqrt_weight: FloatArray,
    residual: FloatArray,
    slope: FloatArray,
    out: LevelSums,
) -> None:
    """Accumulate each row into the sums of its level.

    Parameters
    ----------
    codes : int64 array of shape (n_rows,)
        Level of each row, from 0.
    sqrt_weight : float array of shape (n_rows,)
        Square root of the weight; 0 for an unused row.
    residual, slope : float arrays of shape (n_rows,)
        The standardized residual and `q_slope`.
    out : LevelSums of arrays of shape (n_levels,)
        Updated in place.
    """
    for row in vector_range(0, len(codes)):
        i = to_unsigned(row)
        level = to_unsigned(codes[i])
        add_at(out.n, level, where(sqrt_weight[i] > 0.0, 1.0, 0.0))
        add_at(out.weight, level, sqrt_weight[i] * sqrt_weight[i])
        add_at(out.weighted_residual, level, sqrt_weight[i] * residual[i])
        add_at(out.weighted_slope, level, sqrt_weight[i] * slope[i])
        add_at(out.slope_residual, level, slope[i] * residual[i])
        add_at(out.slope_slope, level, slope[i] * slope[i])
