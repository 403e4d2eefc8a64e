"""The leave-one-out standardised major axes, in O(n).

Both kernels scale the deviations of x and y to unit norm, and reflect y so that the slope is 1. The
formulas use the residual dy - dx, so that they do not cancel as the correlation approaches 1. The
caller takes the logarithms between the two kernels, so that both engines round them alike.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._jit.dispatcher import NoAllocKernel, register_inline
from .._jit.vectorization import add_sequential, vector_range, where
from .._typing import FloatArray, IntArray

# Below this fraction of Sxx or Syy, the other rows count as constant.
_MIN_REMAINING_FRACTION = 1e-12


class Standardization(NamedTuple):
    """The OLS line and the scales of each group, each of shape (n_groups,)."""

    x_mean: FloatArray
    y_mean: FloatArray
    ols_slope: FloatArray
    x_scale: FloatArray
    y_scale: FloatArray  # has the sign of the slope
    slope_correction: FloatArray  # 1 - |r|


@NoAllocKernel
def write_squared_slope_changes(
    x: FloatArray, y: FloatArray, offsets: IntArray, scales: Standardization, out: FloatArray
) -> None:
    """Write the relative change in the squared slope when each row is left out.

    Parameters
    ----------
    x, y : float64 arrays of shape (n_rows,)
    offsets : int64 array of shape (n_groups + 1,)
    scales : Standardization
    out : float64 array of shape (n_rows,)
        NaN if the other rows have a constant x or y.
    """
    for group in range(len(offsets) - 1):
        n = offsets[group + 1] - offsets[group]
        factor = n / (n - 1)
        for i in vector_range(offsets[group], offsets[group + 1]):
            dx, residual = _standardize_row(x[i], y[i], scales, group)
            dy = dx + residual
            sxx, syy = 1 - factor * dx * dx, 1 - factor * dy * dy
            is_defined = (sxx > _MIN_REMAINING_FRACTION) & (syy > _MIN_REMAINING_FRACTION)
            out[i] = where(is_defined, -factor * residual * (dx + dy) / sxx, math.nan)


@NoAllocKernel
def sum_jackknife_terms(
    x: FloatArray,
    y: FloatArray,
    offsets: IntArray,
    scales: Standardization,
    log_changes: FloatArray,
    out: FloatArray,
) -> None:
    """Compute each group's sums over its leave-one-out axes.

    The parameters are those of `write_squared_slope_changes`, except:

    Parameters
    ----------
    log_changes : float64 array of shape (n_rows,)
        The change in log |slope| when each row is left out.
    out : float64 array of shape (5, n_groups)
        Receives Σs², Σs⁴, Σs·f, Σf² and Σ(dx·dy)². Here s is the centered `log_changes`, and f is
        n - 1 times the centered change in the fitted value at the mean x.
    """
    for group in range(len(offsets) - 1):
        start, stop = offsets[group], offsets[group + 1]
        slope_total = fitted_total = 0.0
        for i in vector_range(start, stop):
            dx, residual = _standardize_row(x[i], y[i], scales, group)
            slope_total = add_sequential(slope_total, log_changes[i])
            fitted_total = add_sequential(fitted_total, log_changes[i] * dx - residual)
        slope_mean, fitted_mean = slope_total / (stop - start), fitted_total / (stop - start)
        slope_squares = slope_fourth_powers = products = fitted_squares = xy_squares = 0.0
        for i in vector_range(start, stop):
            dx, residual = _standardize_row(x[i], y[i], scales, group)
            slope, fitted = (
                log_changes[i] - slope_mean,
                log_changes[i] * dx - residual - fitted_mean,
            )
            square, xy = slope * slope, dx * (dx + residual)
            slope_squares = add_sequential(slope_squares, square)
            slope_fourth_powers = add_sequential(slope_fourth_powers, square * square)
            products = add_sequential(products, slope * fitted)
            fitted_squares = add_sequential(fitted_squares, fitted * fitted)
            xy_squares = add_sequential(xy_squares, xy * xy)
        out[0, group], out[1, group], out[2, group] = slope_squares, slope_fourth_powers, products
        out[3, group], out[4, group] = fitted_squares, xy_squares


@register_inline
def _standardize_row(
    x: float, y: float, scales: Standardization, group: int
) -> tuple[float, float]:
    """Return the standardized dx of (`x`, `y`), and its residual from the axis of `group`."""
    dx = x - scales.x_mean[group]
    ols_residual = (y - scales.y_mean[group]) - scales.ols_slope[group] * dx
    dx = dx * scales.x_scale[group]
    return dx, ols_residual * scales.y_scale[group] - scales.slope_correction[group] * dx
