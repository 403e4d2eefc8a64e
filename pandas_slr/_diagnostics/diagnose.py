"""Run the residual tests of every fit, and attribute the flagged violations to their causes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._caching import cached_property
from .._data.model_data import ModelData
from .._data.model_keys import has_absorbed_terms
from .._distributions.distributions import compute_chi2_p_value
from .._options.option import Options
from .._regression.estimators.seasonal_kendall import MIN_CYCLES
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import BoolArray, IntArray
from .autocorrelation import AutocorrelationTest, run_autocorrelation_test
from .curvature import FOLLOW_UP_ALPHA, CurvatureTest, run_curvature_test
from .level_shift import LevelShiftTest, run_level_shift_test
from .outliers import OutlierAnalysis, analyze_outliers
from .residual_statistics import ResidualStatistics, compute_residual_statistics
from .residuals import ResidualReader, Residuals
from .seasonality import SeasonalityTest, make_empty_seasonality_test, run_seasonality_test
from .shared_times import SharedTimesTest, run_shared_times_test
from .time_order import TimeOrderInfo
from .violations import (
    MIN_SKEWNESS,
    PValues,
    ViolationMasks,
    compute_p_values,
    flag_estimator_violations,
    flag_residual_violations,
)

# Thresholds on the lag-1 autocorrelation of the residuals.
_MAX_MILD_CORRELATION = 0.5
_NEAR_UNIT_ROOT = 0.9
# Threshold on the product of the lag-1 autocorrelations of the residuals and of x.
_MAX_HARMLESS_PRODUCT = 0.05
# Threshold on both the partial R² of x² and the autocorrelation of the differenced remainder.
_MIN_SMOOTHNESS = 0.5


@dataclass(frozen=True)
class Diagnostics:
    """Results of the residual tests. Every array has shape (n_fits,).

    One violation can trigger the tests of several others. The properties separate the causes.
    """

    statistics: ResidualStatistics
    p_values: PValues
    time_order: TimeOrderInfo
    seasonality: SeasonalityTest
    autocorrelation: AutocorrelationTest
    level_shift: LevelShiftTest
    # Follow-up tests, which are NaN, 0 or False for the fits that did not need them.
    curvature: CurvatureTest
    outliers: OutlierAnalysis
    shared_times: SharedTimesTest
    # The violations to report, and those to which the estimator or its covariance is robust.
    flagged: ViolationMasks
    tolerated: ViolationMasks

    @cached_property
    def is_autocorrelated(self) -> BoolArray:
        """True where the residuals are autocorrelated, and curvature does not explain it."""
        curvature = self.curvature
        remainder_p = compute_chi2_p_value(self.statistics.n_lags * curvature.lag_correlation**2, 1)
        is_from_curvature = curvature.is_significant & ~(remainder_p < 0.05)
        # A nearly noiseless curve is not exactly quadratic, so its remainder is smooth too.
        smoothness = np.minimum(curvature.partial_r2, curvature.difference_correlation)
        is_from_curvature |= (smoothness > _MIN_SMOOTHNESS) & self.time_order.x_is_time
        return self.flagged["autocorrelation"] & ~is_from_curvature

    @property
    def is_strongly_autocorrelated(self) -> BoolArray:
        """True where the autocorrelation is high, or decays more slowly than under AR(1)."""
        is_high = self.statistics.lag_correlation > _MAX_MILD_CORRELATION
        return is_high | (self.autocorrelation.beyond_ar1_p < FOLLOW_UP_ALPHA)

    @property
    def has_unit_root_without_order(self) -> BoolArray:
        """True where the residuals have a near unit root, although no time order is known."""
        is_unordered = ~self.time_order.is_ordered & ~self.statistics.is_sorted_by_x
        is_near_unit_root = self.statistics.lag_correlation > _NEAR_UNIT_ROOT
        return self.is_autocorrelated & is_unordered & is_near_unit_root

    @property
    def is_autocorrelation_harmless(self) -> BoolArray:
        """True where the lag-1 autocorrelations' product is below `_MAX_HARMLESS_PRODUCT`.

        If the residuals and x have lag-1 autocorrelations a and b, the variance of the slope is
        (1 + ab) / (1 - ab) times the classical one.
        """
        product = self.statistics.lag_correlation * self.autocorrelation.x_correlation
        return product < _MAX_HARMLESS_PRODUCT

    @property
    def is_nonlinear(self) -> BoolArray:
        """True where neither dependence nor outliers explain the flagged curvature."""
        is_dependent = self.is_autocorrelated & self.time_order.is_ordered
        is_dependent |= self.shared_times.has_shared_shocks
        is_spurious = is_dependent & ~self.curvature.is_significant
        outliers = self.outliers
        is_from_outliers = outliers.is_contaminated & outliers.inliers_homoskedastic
        is_from_outliers &= outliers.inliers_linear
        return self.flagged["curvature"] & ~is_spurious & ~is_from_outliers

    @property
    def has_influential_outliers(self) -> BoolArray:
        """True where outliers change the slope, and heteroskedasticity does not explain them."""
        return self.outliers.changes_slope & self.outliers.inliers_homoskedastic

    @property
    def has_inflating_outliers(self) -> BoolArray:
        """True where outliers inflate the standard error, and no other violation explains it."""
        outliers = self.outliers
        is_regular = outliers.inliers_homoskedastic & ~self.is_nonlinear
        return outliers.is_contaminated & outliers.inflates_se & is_regular

    @property
    def residual_shape(self) -> IntArray:
        """The index in `RESIDUAL_SHAPES` of each fit's main departure from normality."""
        skewness, excess_kurtosis = self.statistics.skewness, self.statistics.kurtosis - 3
        # Symmetric heavy tails also give a sample skewness, but a far larger kurtosis.
        is_skewed = (np.abs(skewness) >= MIN_SKEWNESS) & (excess_kurtosis < 3 * skewness**2)
        return np.where(is_skewed, 2 + (skewness > 0), excess_kurtosis > 0)

    @property
    def is_autocorrelated_series(self) -> BoolArray:
        """True where the rows are one series in a known order, with autocorrelated residuals."""
        return self.is_autocorrelated & self.time_order.is_one_series

    @property
    def is_heteroskedastic(self) -> BoolArray:
        """True where the residual variance depends on x, and curvature does not explain it."""
        is_from_curvature = self.curvature.is_significant & (self.curvature.white_p >= 0.05)
        return self.flagged["unequal_variance"] & ~is_from_curvature


class _InitialTests(NamedTuple):
    statistics: ResidualStatistics
    time_order: TimeOrderInfo
    seasonality: SeasonalityTest
    autocorrelation: AutocorrelationTest
    level_shift: LevelShiftTest


def diagnose_fits(data: ModelData, spec: ModelSpec, results: RegressionResults) -> Diagnostics:
    """Test the residuals of every fit. `results` must include `Output.COVARIANCE`."""
    reader = ResidualReader(data, spec, results)
    statistics, time_order, seasonality, autocorrelation, level_shift = _run_initial_tests(reader)
    p_values = compute_p_values(results, statistics)
    failed = flag_residual_violations(results, statistics, p_values, seasonality, autocorrelation)
    failed |= flag_estimator_violations(results, spec, statistics)
    shared_times = run_shared_times_test(reader, time_order.has_repeated_times)
    failed["level_shift"] = level_shift.is_detected
    failed["clustered"] = shared_times.has_shared_shocks | shared_times.has_unit_slopes
    flagged = {name: mask & ~is_robust_to(results, spec, name) for name, mask in failed.items()}
    if spec.covariance.name == "HAC":  # it sums the rows of each time, which have one x
        flagged["lack_of_fit"] &= ~shared_times.is_applicable

    curvature = run_curvature_test(reader, flagged["curvature"])
    # Robust standard errors call for the robust test. Whitened residuals do not need it.
    is_robust = is_robust_to(results, spec, "autocorrelation") & (not spec.estimator.has_ar1_errors)
    is_robust |= bool(spec.covariance.robust_to)
    flagged["curvature"] &= curvature.is_significant | ~is_robust
    may_have_outliers = flagged["outlier"] | flagged["influential"] | flagged["non_normal"]
    return Diagnostics(
        statistics=statistics,
        p_values=p_values,
        time_order=time_order,
        seasonality=seasonality,
        autocorrelation=autocorrelation,
        level_shift=level_shift,
        curvature=curvature,
        outliers=analyze_outliers(reader, may_have_outliers),
        shared_times=shared_times,
        flagged=flagged,
        tolerated={name: failed[name] & ~flagged[name] for name in failed},
    )


def is_robust_to(results: RegressionResults, spec: ModelSpec, violation: str) -> BoolArray:
    """Return True for each fit in `results` for which `spec` is robust to `violation`."""
    if violation == "autocorrelation" and "n_cycles" in results.estimator_columns:
        is_corrected = results.options.se != "classical"  # for AR(1) errors, with fewer cycles
        return (results.estimator_columns["n_cycles"] >= MIN_CYCLES) | is_corrected
    is_robust = violation in (*spec.estimator.robust_to, *spec.covariance.robust_to)
    if violation == "lack_of_fit":  # a cluster's rows with equal x may have a common error
        is_robust |= Capability.CLUSTERS in spec.capabilities
    return np.full(len(results), is_robust)


def has_leverage(options: Options, spec: ModelSpec) -> bool:
    """Return True if `spec` is OLS and `options` has neither controls nor two fixed effects."""
    return spec.is_ols and not has_absorbed_terms(options)


def _run_initial_tests(reader: ResidualReader) -> _InitialTests:
    """Compute the statistics that every fit needs, in one pass over the batches of `reader`."""
    data, results = reader.data, reader.results
    n_coefficients = np.broadcast_to(results.n_coefficients, len(results)).astype(np.float64)
    with_leverage = has_leverage(data.options, reader.spec)
    total_rows = data.n_rows * data.fit_index.n_pairs

    def run_on_batch(residuals: Residuals) -> _InitialTests:
        fit_indices = residuals.batch.fit_indices
        statistics = compute_residual_statistics(
            residuals, n_coefficients[fit_indices], with_leverage, total_rows
        )
        if data.options.season is None:
            seasonality = run_seasonality_test(residuals)
        else:
            seasonality = make_empty_seasonality_test(len(fit_indices))
        return _InitialTests(
            statistics,
            residuals.time_order,
            seasonality,
            run_autocorrelation_test(residuals),
            run_level_shift_test(residuals),
        )

    return reader.gather_records(run_on_batch, results.has_slope, _InitialTests)
