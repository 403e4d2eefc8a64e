"""Follow-up analysis of the fits that are flagged for outliers, by refitting without them.

Skewness, heteroskedasticity and curvature also fail the outlier test. The behaviour of the inliers
distinguishes them from outliers.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._distributions.distributions import compute_chi2_p_value
from .._grouping.segments import Segments
from .._typing import BoolArray, FloatArray, IntArray
from .curvature import FOLLOW_UP_ALPHA
from .residuals import (
    ResidualReader,
    Residuals,
    detect_outliers,
    remove_projection,
    sort_segments,
    to_unit_norm,
)
from .shared_times import MIN_SE_RATIO

_N_REFITS, _INLIER_THRESHOLD = 2, 2.0  # robust standard deviations from the median
_MAX_OUTLIER_FRACTION = 0.15  # of the rows
_MIN_SLOPE_CHANGE = 2.0  # standard errors
_MIN_SKEWNESS = 0.7
# Trimming the tail of any skewed distribution reduces the standard error, so it needs this ratio.
_MIN_SKEWED_SE_RATIO = 1.6
_MAX_TIED_FRACTION = 0.1  # of all pairs of rows


class OutlierAnalysis(NamedTuple):
    """Result of refitting without outliers. Each field has shape (n_fits,)."""

    # Removing a few outliers changes the slope by more than `_MIN_SLOPE_CHANGE`.
    changes_slope: BoolArray
    # The outliers multiply the standard error by `MIN_SE_RATIO` or more.
    inflates_se: BoolArray
    # They are few, and are neither the tail of a skewed y nor the rarer values of a tied y.
    is_contaminated: BoolArray
    outlier_count: IntArray
    # The inliers pass Glejser's test, and the test of x².
    inliers_homoskedastic: BoolArray
    inliers_linear: BoolArray


def analyze_outliers(reader: ResidualReader, mask: BoolArray) -> OutlierAnalysis:
    """Refit the fits selected by `mask` without their outliers. The others get 0 and False."""

    def run_on_batch(residuals: Residuals) -> OutlierAnalysis:
        return _analyze_batch(residuals, reader.results.df[residuals.batch.fit_indices])

    return reader.gather_records(run_on_batch, mask, OutlierAnalysis)


def _analyze_batch(residuals: Residuals, df: FloatArray) -> OutlierAnalysis:
    """Refit `residuals` without outliers; its fits have `df` residual degrees of freedom."""
    segments, is_influential = residuals.segments, _is_influential(residuals, df)
    is_inlier = ~_detect_masked_outliers(residuals, is_influential)
    inlier_count = segments.count_true(is_inlier)
    outlier_count = segments.sizes - inlier_count

    # Refit the line to the inliers' residuals. Its slope is the change in the slope.
    def remove_intercepts(values: FloatArray) -> FloatArray:
        return is_inlier * _subtract_intercepts(values, residuals, is_inlier)

    slope = remove_intercepts(residuals.q_slope)
    inlier_sxx = segments.sum(slope * slope)
    slope = to_unit_norm(slope, segments)
    residual = remove_intercepts(residuals.shape_residual)
    change = segments.sum(slope * residual)
    residual = remove_projection(residual, slope, segments)
    inlier_variance = segments.sum(residual**2) / (df - outlier_count)
    is_large_change = np.abs(change) > _MIN_SLOPE_CHANGE * np.sqrt(inlier_variance)
    se_ratio = np.sqrt(inlier_sxx / (df * inlier_variance))

    residual = to_unit_norm(residual, segments)
    skewness = segments.sum(residual**2 * residual) * np.sqrt(inlier_count)
    # sqrt(6 / n) is the standard error of the skewness of normal residuals.
    is_skewed = np.abs(skewness) > np.maximum(_MIN_SKEWNESS, 2 * np.sqrt(6 / segments.sizes))
    is_skewed_tail = is_skewed & (segments.count_true(is_influential) == 0)
    has_few_outliers = (outlier_count > 0) & (
        outlier_count <= np.maximum(_MAX_OUTLIER_FRACTION * segments.sizes, 1)
    )
    inflates_se = se_ratio >= np.where(is_skewed_tail, _MIN_SKEWED_SE_RATIO, MIN_SE_RATIO)
    is_contaminated = (is_large_change | inflates_se) & has_few_outliers & ~is_skewed_tail
    if is_contaminated.any():
        tied_fraction = _compute_tied_fraction(residuals.observations.y, segments)
        is_contaminated &= tied_fraction <= _MAX_TIED_FRACTION

    def center_inliers(values: FloatArray) -> FloatArray:
        return is_inlier * (
            values - segments.repeat(segments.sum(is_inlier * values) / inlier_count)
        )

    def is_correlated(first: FloatArray, second: FloatArray) -> BoolArray:
        r2 = segments.sum(first * second) ** 2 / (segments.sum(first**2) * segments.sum(second**2))
        return (compute_chi2_p_value(inlier_count * r2, 1) < FOLLOW_UP_ALPHA) & (r2 > 0.01)

    quadratic = remove_projection(remove_intercepts(residuals.square), slope, segments)
    # Glejser's (1969) test, for a variance that increases toward one end of x or toward both.
    magnitude, z = center_inliers(np.abs(residual)), center_inliers(residuals.z)
    is_heteroskedastic = is_correlated(magnitude, z) | is_correlated(
        magnitude, center_inliers(np.abs(z))
    )
    return OutlierAnalysis(
        changes_slope=is_large_change & is_contaminated,
        inflates_se=inflates_se,
        is_contaminated=is_contaminated,
        outlier_count=outlier_count,
        inliers_homoskedastic=~is_heteroskedastic,
        inliers_linear=~is_correlated(residual, quadratic),
    )


def _detect_masked_outliers(residuals: Residuals, is_influential: BoolArray) -> BoolArray:
    """Return `is_influential`, extended by the outliers of `residuals` from the inliers' line.

    Several outliers bias the line and so mask each other. `_N_REFITS` refits to the inliers remove
    that bias.
    """
    segments, residual = residuals.segments, residuals.shape_residual
    for _ in range(_N_REFITS):
        is_inlier = ~detect_outliers(residual, segments, _INLIER_THRESHOLD)[1] & ~is_influential
        slope = _subtract_intercepts(residuals.q_slope, residuals, is_inlier)
        residual = _subtract_intercepts(residual, residuals, is_inlier)
        residual = _subtract_fit(residual, slope, is_inlier, segments)
    return detect_outliers(residual, segments)[1] | is_influential


def _subtract_intercepts(
    values: FloatArray, residuals: Residuals, is_fitted: BoolArray
) -> FloatArray:
    """Subtract from `values` each fit's or level's intercept, estimated on the rows `is_fitted`."""
    q_intercept = residuals.q_intercept
    if not residuals.levels:
        return _subtract_fit(values, q_intercept, is_fitted, residuals.segments)
    codes, fitted = residuals.levels[0], is_fitted * q_intercept
    intercepts = np.bincount(codes, fitted * values) / np.bincount(codes, fitted * q_intercept)
    return values - np.nan_to_num(intercepts)[codes] * q_intercept


def _subtract_fit(
    values: FloatArray, regressor: FloatArray, is_fitted: BoolArray, segments: Segments
) -> FloatArray:
    """Regress `values` on `regressor` in the rows `is_fitted`, and return all rows' residuals."""
    fitted = is_fitted * regressor
    coefficient = np.nan_to_num(segments.sum(fitted * values) / segments.sum(fitted * regressor))
    return values - segments.repeat(coefficient) * regressor


def _is_influential(residuals: Residuals, df: FloatArray) -> BoolArray:
    """Return True for rows of `residuals` with Cook's D above 1, given the residual `df`.

    Two-way fits use only the leverage of x.
    """
    segments, leverage = residuals.segments, residuals.q_slope**2
    if len(residuals.levels) < 2:
        leverage += residuals.q_intercept**2
    df_per_coefficient = segments.repeat(df / (segments.sizes - df))
    cooks_d = residuals.shape_residual**2 * leverage / (1 - leverage) ** 2 * df_per_coefficient
    return (cooks_d > 1) & (leverage < 1 - 1e-12)


def _compute_tied_fraction(values: FloatArray, segments: Segments) -> FloatArray:
    """Return the fraction of each segment's row pairs that have equal `values`."""
    sorted_values, indices = sort_segments(values, segments), np.arange(len(values))
    is_new = np.append(True, sorted_values[1:] != sorted_values[:-1])
    is_new[segments.starts] = True
    n_preceding_ties = indices - np.maximum.accumulate(np.where(is_new, indices, 0))
    return segments.sum(n_preceding_ties) / (segments.sizes * (segments.sizes - 1) / 2)
