"""Deming regression, for a known ratio of the errors in x and y, with jackknife inference."""

from __future__ import annotations

import numpy as np

from ..._typing import FloatArray
from .base import Estimator, EstimatorInput, EstimatorResult


def fit_deming(points: EstimatorInput) -> EstimatorResult:
    """Fit Deming's line to `points`. The jackknife uses downdating formulas, so it costs O(n)."""
    assert points.xerr is not None
    assert points.yerr is not None
    ols, n = points.ols, points.n
    x_unit, y_unit = points.compute_scale_factors()
    slope_unit = y_unit / x_unit
    slope, sxx, sse = ols.slope / slope_unit, ols.sxx / x_unit**2, ols.sse / y_unit**2
    xerr = _get_group_error(points, points.xerr, bool(points.options.logx)) / x_unit
    yerr = _get_group_error(points, points.yerr, bool(points.options.logy)) / y_unit
    ratio = np.minimum(yerr / xerr, 1e100)  # beyond this, the error in x is negligible
    deming_slope = ols.slope + _compute_slope_correction(slope, sse / sxx, ratio) * slope_unit
    if not points.compute_covariance:
        return EstimatorResult(ols.x, ols.y, deming_slope)

    dx, residuals = points.compute_ols_deviations()
    dx, residuals = dx / points.groups.repeat(x_unit), residuals / points.groups.repeat(y_unit)
    # Leave-one-out OLS statistics.
    slope, sxx, sse, ratio, n_other = points.groups.repeat(
        np.array([slope, sxx, sse, ratio, n - 1])
    )
    loo_sxx = sxx - dx * dx * (n_other + 1) / n_other
    loo_sxx = np.where(loo_sxx > 1e-12 * sxx, loo_sxx, np.nan)
    change_per_dx = -residuals * (n_other + 1) / n_other / loo_sxx
    loo_sse = np.maximum(sse + residuals * change_per_dx * sxx, 0.0)
    # Each leave-one-out Deming line's slope and fitted value at the mean x, expressed relative to
    # the full OLS line to avoid cancellation.
    slopes = change_per_dx * dx
    slopes += _compute_slope_correction(slope + slopes, loo_sse / loo_sxx, ratio)
    fitted = (slopes * dx - residuals) / n_other

    slopes -= points.groups.repeat(points.groups.sum(slopes) / n)
    fitted -= points.groups.repeat(points.groups.sum(fitted) / n)
    slope_squares = points.groups.sum(slopes**2)
    center_offset = np.where(
        slope_squares > 0, -points.groups.sum(slopes * fitted) / slope_squares, 0.0
    )
    fitted_squares = points.groups.sum((fitted + points.groups.repeat(center_offset) * slopes) ** 2)
    return EstimatorResult(
        x=ols.x,
        y=ols.y,
        slope=deming_slope,
        slope_se=np.sqrt(slope_squares * (n - 1) / n) * slope_unit,
        fitted_se=np.sqrt(fitted_squares * (n - 1) / n) * y_unit,
        df=n - 2,
        center_offset=center_offset * x_unit,
    )


def _compute_slope_correction(
    slope: FloatArray, sse_per_sxx: FloatArray, ratio: FloatArray
) -> FloatArray:
    """Return Deming's slope minus the OLS `slope`, elementwise; `ratio` is yerr / xerr.

    Deming's slope solves Sxy·B² - (Syy - ratio²·Sxx)·B - ratio²·Sxy = 0. With B = slope + d and
    s = `sse_per_sxx`, this is slope·d² + (slope² + ratio² - s)·d - slope·s = 0. The root is
    evaluated in the form that avoids cancellation.
    """
    linear = slope * slope + ratio * ratio - sse_per_sxx
    root = np.hypot(linear, 2 * slope * np.sqrt(sse_per_sxx))
    correction = np.where(
        linear > 0, 2 * slope * (sse_per_sxx / (root + linear)), (root - linear) / (2 * slope)
    )
    # With zero correlation and Syy >= ratio²·Sxx, the line is vertical or undefined.
    is_vertical = (linear <= 0) & (np.abs(slope) <= 1e-14 * np.sqrt(sse_per_sxx))
    return np.where(sse_per_sxx == 0, 0.0, np.where(is_vertical, np.nan, correction))


def _get_group_error(points: EstimatorInput, errors: FloatArray, is_logged: bool) -> FloatArray:
    """Return each group's value of `errors`: the first or, if `is_logged`, the geometric mean."""
    if is_logged:
        return np.exp(points.groups.sum(np.log(errors)) / points.n)
    return points.groups.first(errors)


DEMING = Estimator(
    "deming",
    "Deming",
    ("jackknife errors",),
    fit_deming,
    required_options=("xerr", "yerr"),
    requires_constant_errors=True,
    robust_to=("unequal_variance",),
    kind="symmetric",
)
