"""Test the assumptions of each fit, and flag the violations.

A violation needs both a significant test, with a Bonferroni correction of `alpha`, and a minimum
effect size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._distributions.distributions import (
    compute_chi2_p_value,
    compute_f_p_value,
    compute_t_p_value,
)
from .._kernels.status import OK
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import BoolArray, FloatArray, IntArray
from .autocorrelation import AutocorrelationTest
from .residual_statistics import ResidualStatistics
from .seasonality import SeasonalityTest

VIOLATIONS = (
    "curvature",
    "unequal_variance",
    "non_normal",
    "lack_of_fit",
    "outlier",
    "autocorrelation",
    "influential",
    "seasonal",
    "level_shift",
    "clustered",
    "reversal",
    "random_walk",
    "ties",
    "too_few_rows",
    "weak_correlation",
)

# Minimum effect sizes. A smaller departure is not flagged, whatever its p-value.
MIN_PARTIAL_R2 = 0.01
_MIN_VARIANCE_CHANGE = 0.2
MIN_SKEWNESS, _MIN_EXCESS_KURTOSIS = 0.5, 1.0
_MIN_X_AUTOCORRELATION = 0.5  # at lag 1

# Maps a name in `VIOLATIONS` to a mask of shape (n_fits,).
ViolationMasks = dict[str, BoolArray]


class PValues(NamedTuple):
    """P-values of shape (n_fits,). NaN where a test does not apply."""

    curvature_p: FloatArray
    breusch_pagan_p: FloatArray
    white_p: FloatArray
    autocorrelation_p: FloatArray
    jarque_bera_p: FloatArray
    lack_of_fit_p: FloatArray
    outlier_p: FloatArray


def compute_p_values(results: RegressionResults, statistics: ResidualStatistics) -> PValues:
    """Convert `statistics` to the p-values that `diagnose` reports."""
    n = np.where(results.df > 0, results.data_stats.n, np.nan)
    n_above_two = np.where(n > 2, n, np.nan)
    test_df = _compute_test_df(results)
    curvature = np.minimum(statistics.curvature_r2, 1.0)
    trend, quadratic = (
        n_above_two * statistics.variance_trend_r2,
        n * statistics.variance_quadratic_r2,
    )
    breusch_pagan_p = compute_chi2_p_value(trend, 1)
    lag = np.where(test_df > 0, statistics.n_lags * statistics.lag_correlation**2, np.nan)
    jarque_bera = n_above_two / 6 * (statistics.skewness**2 + (statistics.kurtosis - 3) ** 2 / 4)
    lack_of_fit_df, pure_error_df = _compute_lack_of_fit_df(results, statistics)
    pure = statistics.pure_error_fraction
    lack_of_fit_f = np.maximum(1 - pure, 0.0) / lack_of_fit_df / (pure / pure_error_df)
    return PValues(
        curvature_p=compute_t_p_value(np.sqrt(test_df * curvature / (1 - curvature)), test_df),
        breusch_pagan_p=breusch_pagan_p,
        # If x has only two values, x² adds nothing.
        white_p=np.where(
            np.isnan(quadratic), breusch_pagan_p, compute_chi2_p_value(trend + quadratic, 2)
        ),
        autocorrelation_p=compute_chi2_p_value(lag, 1),
        jarque_bera_p=compute_chi2_p_value(jarque_bera, 2),
        lack_of_fit_p=compute_f_p_value(lack_of_fit_f, lack_of_fit_df, pure_error_df),
        outlier_p=np.minimum(n * compute_t_p_value(statistics.max_student_resid, test_df), 1.0),
    )


def _compute_test_df(results: RegressionResults) -> FloatArray:
    """Return `results.df - 1`, for an added regressor or a removed row; NaN if not positive."""
    return np.where(results.df > 1, results.df - 1, np.nan)


def _compute_lack_of_fit_df(
    results: RegressionResults, statistics: ResidualStatistics
) -> tuple[FloatArray, FloatArray]:
    """Return both degrees of freedom of the lack-of-fit F test, from `statistics.n_distinct_x`."""
    lack_of_fit_df = statistics.n_distinct_x - results.n_coefficients
    pure_error_df = results.data_stats.n - statistics.n_distinct_x
    return np.where(
        (lack_of_fit_df >= 1) & (pure_error_df >= 1), lack_of_fit_df, np.nan
    ), pure_error_df


def flag_residual_violations(
    results: RegressionResults,
    statistics: ResidualStatistics,
    p_values: PValues,
    seasonality: SeasonalityTest,
    autocorrelation: AutocorrelationTest,
) -> ViolationMasks:
    """Return a mask per violation from `p_values` and the effect sizes in `statistics`.

    Violations to which the model is robust are included.
    """
    lack_of_fit_df, pure_error_df = _compute_lack_of_fit_df(results, statistics)
    lack_of_fit_r2 = 1 - statistics.pure_error_fraction * (1 + lack_of_fit_df / pure_error_df)
    # The coefficient of variation of the fitted residual variances.
    trend_r2, dispersion = statistics.variance_trend_r2, statistics.variance_of_squares
    change_with_x = np.sqrt(dispersion * trend_r2)
    change_with_square = np.sqrt(dispersion * (trend_r2 + statistics.variance_quadratic_r2))
    tests = {
        "curvature": (p_values.curvature_p, statistics.curvature_r2 >= MIN_PARTIAL_R2),
        "unequal_variance": (p_values.breusch_pagan_p, change_with_x >= _MIN_VARIANCE_CHANGE),
        "non_normal": (
            p_values.jarque_bera_p,
            (np.abs(statistics.skewness) >= MIN_SKEWNESS)
            | (np.abs(statistics.kurtosis - 3) >= _MIN_EXCESS_KURTOSIS),
        ),
        "lack_of_fit": (p_values.lack_of_fit_p, lack_of_fit_r2 >= MIN_PARTIAL_R2),
        "outlier": (
            p_values.outlier_p,
            statistics.max_student_resid**2 >= MIN_PARTIAL_R2 * results.df,
        ),
        "autocorrelation": (
            np.where(statistics.is_sorted_by_y, np.nan, p_values.autocorrelation_p),
            statistics.lag_correlation**2 >= MIN_PARTIAL_R2,
        ),
        "seasonal": (seasonality.p_value, seasonality.partial_r2 >= MIN_PARTIAL_R2),
    }
    # The influence test always counts. Two tests of one violation are dependent, and count as one.
    n_tests = 1 + sum(~np.isnan(p) for p, _ in tests.values())
    alpha = results.options.alpha
    alpha_per_test = alpha / n_tests
    flagged = {name: (p < alpha_per_test) & is_large for name, (p, is_large) in tests.items()}
    flagged["unequal_variance"] |= (p_values.white_p < alpha_per_test) & (
        change_with_square >= _MIN_VARIANCE_CHANGE
    )
    flagged["autocorrelation"] |= (autocorrelation.p_value < alpha_per_test) & (
        autocorrelation.max_correlation**2 >= MIN_PARTIAL_R2
    )
    # If x is autocorrelated, even slight residual autocorrelation biases the standard error.
    is_positive = (statistics.lag_correlation >= 0.1) & (p_values.autocorrelation_p < alpha)
    flagged["autocorrelation"] |= is_positive & (
        autocorrelation.x_correlation > _MIN_X_AUTOCORRELATION
    )
    flagged["influential"] = _compute_influence_p(results, statistics) < alpha_per_test
    return flagged


def _compute_influence_p(results: RegressionResults, statistics: ResidualStatistics) -> FloatArray:
    """Return the p-value of `statistics.cooks_student_resid` (the largest Cook's D, if above 1).

    This is a weighted Bonferroni correction, with each row's leverage as its weight. The leverages
    sum to the number of coefficients.
    """
    p = compute_t_p_value(statistics.cooks_student_resid, _compute_test_df(results))
    p *= results.n_coefficients / statistics.cooks_leverage
    return np.where(statistics.has_unit_leverage & (results.df > 3), 0.0, p)


def flag_estimator_violations(
    results: RegressionResults, spec: ModelSpec, statistics: ResidualStatistics
) -> ViolationMasks:
    """Return a mask over `results` for each violation that makes inference by `spec` unreliable."""
    has_no_interval = results.has_slope & ~has_standard_error(results)
    has_too_few_rows = results.data_stats.n < get_min_rows(results, spec)
    if (limits := results.require_inference().limits) is not None:
        has_too_few_rows |= np.isinf(limits).any(axis=0)
    if spec.is_ols:
        has_too_few_rows |= ~statistics.has_unit_leverage
    is_random_walk = np.zeros(len(results), np.bool_)
    if results.lines.forecast is not None:
        is_random_walk[results.lines.fit_indices[results.lines.forecast.is_random_walk == 1]] = True
    return {
        "random_walk": is_random_walk,
        "ties": has_no_interval & ~has_too_few_rows & ("outlier" in spec.estimator.robust_to),
        "too_few_rows": has_no_interval & has_too_few_rows,
        "weak_correlation": is_uncorrelated(results, spec),
    }


def has_standard_error(results: RegressionResults) -> BoolArray:
    """Return True where `results` has a slope SE and a finite, non-degenerate interval."""
    errors = results.require_inference()
    if errors.limits is None:
        return np.isfinite(errors.se) & ~np.isnan(errors.df)
    low, high = errors.limits
    return np.isfinite(errors.se + low + high) & ((low < high) | (results.status != OK))


def get_min_rows(results: RegressionResults, spec: ModelSpec) -> IntArray | int:
    """Return the minimum row count at which `spec.estimator` has a standard error for `results`."""
    min_rows = spec.estimator.get_min_rows(results.options, results.n_coefficients)
    if spec.estimator.kind == "quantile":  # one value for each quantile
        return results.fit_index.broadcast_quantiles(min_rows)
    return min_rows


def is_uncorrelated(results: RegressionResults, spec: ModelSpec) -> BoolArray:
    """Return True where `spec` requires a correlation, but `results` has t-test p ≥ `alpha`."""
    if not spec.estimator.requires_correlation:
        return np.zeros(len(results), np.bool_)
    t = np.sqrt(results.df * results.centered_stats.ssr / results.centered_stats.sse)
    return compute_t_p_value(t, results.df) >= results.options.alpha


def encode_violations(flagged: ViolationMasks) -> IntArray:
    """Return a bitmask per fit, in which bit i is set where `flagged[VIOLATIONS[i]]` is True."""
    return np.sum([mask * (1 << VIOLATIONS.index(name)) for name, mask in flagged.items()], axis=0)


def decode_violations(bitmask: int) -> list[str]:
    """Return the names of the violations that are set in `bitmask`."""
    return [name for bit, name in enumerate(VIOLATIONS) if bitmask >> bit & 1]
