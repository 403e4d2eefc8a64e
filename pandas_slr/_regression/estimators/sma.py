"""Standardised major axis regression, symmetric in x and y, with slope ±√(Syy / Sxx).

Warton, Wright, Falster and Westoby (2006) review the classical interval and the test.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._distributions.distributions import compute_t_critical, compute_t_p_value
from ..._kernels import sma_jackknife
from ..._typing import FloatArray
from ..flags import Capability
from .base import Estimator, EstimatorInput, EstimatorResult


class _Axis(NamedTuple):
    """The standardised major axis of each group."""

    # The sign of the slope; NaN if the correlation is 0 to within rounding error.
    sign: FloatArray
    magnitude: FloatArray
    # `magnitude` minus that of the OLS slope, without cancellation.
    correction: FloatArray
    # The OLS slope's standard error.
    ols_se: FloatArray


def _fit_axis(points: EstimatorInput) -> _Axis:
    ols = points.ols
    residual_ratio = np.sqrt(ols.sse) / np.sqrt(ols.sxx)
    magnitude = np.hypot(ols.slope, residual_ratio)
    sign = np.where(np.abs(ols.slope) >= 1e-14 * magnitude, np.sign(ols.slope), np.nan)
    correction = np.nan_to_num(residual_ratio * (residual_ratio / (magnitude + np.abs(ols.slope))))
    return _Axis(sign, magnitude, correction, residual_ratio / np.sqrt(points.n - 2))


def fit_sma(points: EstimatorInput) -> EstimatorResult:
    """Fit the standardised major axis to `points`, with the jackknife of log |slope|.

    Only the correlation determines the sign of the slope. If it is not significant at 1 − `level`,
    the interval spans both signs, and `slope_se` is the distance to its farther limit divided by
    the critical t.
    """
    ols, n = points.ols, points.n
    sign, magnitude, _, ols_se = axis = _fit_axis(points)
    if not points.compute_covariance:
        return EstimatorResult(ols.x, ols.y, sign * magnitude)
    is_exact, x_norm = ols.sse == 0, np.sqrt(ols.sxx)
    slope_squares, slope_fourth_powers, products, fitted_squares, xy_squares = np.where(
        is_exact, 0.0, _compute_jackknife_sums(points, axis)
    )
    log_se = np.sqrt(slope_squares * (n - 1) / n)
    regression = np.where(slope_squares > 0, products / slope_squares, 0.0)
    fitted_variance = np.maximum(fitted_squares - regression * products, 0) / (n * (n - 1))
    # Satterthwaite's degrees of freedom of a variance, given the kurtosis of its terms. Rounding
    # lets many groups share their critical values.
    kurtosis = n * slope_fourth_powers / slope_squares**2
    df = np.fmin(n - 2, np.round(2 * n / (kurtosis - (n - 3) / (n - 1)), 2))
    # Without correlation, n·Var(r) is the mean squared product of the standardized x and y.
    correlation_t = np.where(
        np.isnan(log_se), np.nan, np.abs(ols.slope) / ols_se / np.sqrt(n * xy_squares)
    )

    tail = (1 - points.options.level) / 2
    critical_t = compute_t_critical(df, tail)
    factor = np.exp(critical_t * log_se)
    is_sign_unknown = correlation_t < compute_t_critical(n - 2, tail)
    limits = magnitude * np.array([np.where(is_sign_unknown, -factor, 1 / factor), factor])
    return EstimatorResult(
        x=ols.x,
        y=ols.y,
        slope=sign * magnitude,
        slope_se=magnitude * np.where(is_sign_unknown, (1 + factor) / critical_t, log_se),
        fitted_se=np.sqrt(fitted_variance) * magnitude * x_norm,
        df=df,
        center_offset=-regression / (n - 1) * x_norm,
        slope_limits=np.sort(sign * limits, axis=0) + 0.0,
        test=_compute_jackknife_test(points, axis, log_se, df, correlation_t),
    )


def _compute_jackknife_sums(points: EstimatorInput, axis: _Axis) -> FloatArray:
    """Return `sma_jackknife.sum_jackknife_terms` of `points` about `axis`; shape (5, n_groups)."""
    ols, x_scale = points.ols, 1 / np.sqrt(points.ols.sxx)
    y_scale, correction = axis.sign / axis.magnitude * x_scale, axis.correction / axis.magnitude
    scales = sma_jackknife.Standardization(
        *np.array([ols.x, ols.y, ols.slope, x_scale, y_scale, correction])
    )
    arguments, cost = (points.x, points.y, points.groups.offsets, scales), points.total_row_count
    changes, sums = np.empty(len(points.x)), np.empty((5, len(x_scale)))
    sma_jackknife.write_squared_slope_changes(*arguments, changes, estimated_cost=cost)
    np.log1p(changes, out=changes)
    changes /= 2
    sma_jackknife.sum_jackknife_terms(*arguments, changes, sums, estimated_cost=2 * cost)
    return sums


def _compute_jackknife_test(
    points: EstimatorInput,
    axis: _Axis,
    log_se: FloatArray,
    df: FloatArray,
    correlation_t: FloatArray,
) -> FloatArray:
    """Return the t of `null_slope` and its degrees of freedom, of shape (2, n_groups).

    The test inverts to the interval of `fit_sma`. A null slope between 0 and the estimate is
    rejected if both its magnitude and a zero correlation are; one beyond 0 if either is.
    """
    null_slope = points.options.null_slope / points.unit
    t, t_df = correlation_t, points.n - 2
    if null_slope:
        log_ratio = np.log(axis.magnitude / abs(null_slope))
        has_same_sign = axis.sign * null_slope > 0
        magnitude_t = np.where(has_same_sign, log_ratio, -log_ratio) / log_se
        magnitude_t[(log_se == 0) & has_same_sign & (np.abs(log_ratio) <= 1e-14)] = np.nan
        p_values = (
            compute_t_p_value(magnitude_t, df, "greater"),
            compute_t_p_value(t, t_df, "greater"),
        )
        uses_correlation = np.where(has_same_sign, np.less(*p_values), np.greater(*p_values))
        t, t_df = np.where(uses_correlation, [t, t_df], [magnitude_t, df])
    # A constant y has the sign 0.
    return np.array([np.where(axis.sign == 0, -np.sign(null_slope), axis.sign) * t, t_df])


def fit_sma_classical(points: EstimatorInput) -> EstimatorResult:
    """Fit the standardised major axis to `points`, assuming homoskedastic normal errors."""
    ols, df = points.ols, points.n - 2
    sign, magnitude, correction, slope_se = _fit_axis(points)
    slope = sign * magnitude

    # Jolicoeur and Mosimann's limits are the slope times √(B + 1) ± √B.
    root_b = compute_t_critical(df, (1 - points.options.level) / 2) * slope_se / magnitude
    factor = np.hypot(root_b, 1) + root_b
    limits = np.sort([slope / factor, slope * factor], axis=0)

    t = ols.slope / slope_se  # tests the correlation
    if points.options.null_slope:
        t = _compute_pitman_t(slope, slope_se, points.options.null_slope / points.unit, t)

    # The SSE exceeds that of OLS by Sxx times the squared difference of the slopes.
    residual_norm = np.hypot(np.sqrt(ols.sse), np.sqrt(ols.sxx) * correction)
    return EstimatorResult(
        x=ols.x,
        y=ols.y,
        slope=slope,
        slope_se=slope_se,
        fitted_se=residual_norm / np.sqrt(df * points.n),
        df=df,
        slope_limits=np.where(magnitude == 0, 0.0, limits),
        test=np.array([t, df]),
    )


def _compute_pitman_t(
    slope: FloatArray, slope_se: FloatArray, null_slope: float, correlation_t: FloatArray
) -> FloatArray:
    """Compute Pitman's t, which tests the correlation of y - null_slope·x and y + null_slope·x.

    The test ignores the sign of `null_slope`, so with the wrong sign |t| is at least
    |correlation_t|. The arrays have shape (n_groups,).
    """
    sign, magnitude = np.sign(slope), np.abs(slope)
    t = (
        sign
        * (magnitude - abs(null_slope))
        / slope_se
        * (magnitude + abs(null_slope))
        / (2 * abs(null_slope))
    )
    t = np.where((slope_se == 0) & (np.abs(slope - null_slope) <= 1e-14 * magnitude), np.nan, t)
    return np.where(sign * null_slope < 0, sign * np.maximum(np.abs(t), np.abs(correlation_t)), t)


SMA = Estimator(
    "sma",
    "standardised major axis",
    ("jackknife errors",),
    fit_sma,
    capabilities=Capability.TEST | Capability.T_DISTRIBUTION | Capability.CORRELATION,
    robust_to=("unequal_variance",),
    kind="symmetric",
    requires_correlation=True,
).with_se_variant(
    "classical",
    fit=fit_sma_classical,
    procedures=("Jolicoeur and Mosimann's interval",),
    robust_to=(),
)
