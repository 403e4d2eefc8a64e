"""Test a trend over several units that are observed at the same times.

If x depends only on the time, two kinds of dependence inflate the variance of the slope: shocks
that all units share at a time, and differences between the units' own slopes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._distributions.distributions import compute_f_p_value
from .._grouping.segments import Segments
from .._grouping.totals import sum_by_code
from .._typing import BoolArray, FloatArray, IntArray
from .residuals import ResidualReader, Residuals

# Of the variance of x. Nominal prices, which do need time effects, reach about 0.99.
COLLINEAR_X_FRACTION = 0.999
# The smallest increase of the standard error for which dependence is reported.
MIN_SE_RATIO = 1.25
_MIN_ROWS_PER_TIME = 1.5  # excludes one series with a few duplicates
# With fewer times, HAC costs so much power that it is considered only for significant shocks.
_MIN_TIMES_FOR_HAC = 12


class SharedTimesTest(NamedTuple):
    """Masks of shape (n_fits,). False unless times repeat and x is a function of the time."""

    is_applicable: BoolArray
    # Each is significant, and the call's standard error does not allow for it.
    has_shared_shocks: BoolArray
    has_unit_slopes: BoolArray
    # There are shared shocks, or enough times to allow for them without evidence.
    favors_hac: BoolArray


def run_shared_times_test(reader: ResidualReader, mask: BoolArray) -> SharedTimesTest:
    """Test the fits in `mask`, which have repeated times."""
    return reader.gather_records(lambda batch: _test_batch(reader, batch), mask, SharedTimesTest)


def _test_batch(reader: ResidualReader, residuals: Residuals) -> SharedTimesTest:
    """Test the mean squares of `residuals` between times and between the units' slopes.

    Each is compared with the variance implied by the standard errors in `reader.results`.
    """
    results, segments, fit_indices = reader.results, residuals.segments, residuals.batch.fit_indices
    stats, df = results.centered_stats, results.df[fit_indices]
    # The variance of the slope, in the units of the standardized residuals and `q_slope`.
    call_variance = (results.require_inference().se ** 2 * stats.sxx / stats.sse)[fit_indices]

    def is_inflated(between: FloatArray, between_df: FloatArray) -> BoolArray:
        between_df = np.where((between_df > 0) & (between_df < df), between_df, np.nan)
        mean_square, within_df = between / between_df, df - between_df
        f = mean_square / (np.maximum(1 - between, 0.0) / within_df)
        is_significant = compute_f_p_value(f, between_df, within_df) < results.options.alpha
        return is_significant & (mean_square > MIN_SE_RATIO**2 * call_variance)

    sqrt_weight = np.broadcast_to(residuals.sqrt_weight, segments.n_rows)
    periods = residuals.periods
    fit_periods = Segments(periods.offsets.searchsorted(segments.offsets))
    x_fraction = fit_periods.sum(periods.sum(residuals.z) ** 2 / periods.sizes) / segments.sizes
    is_applicable = (x_fraction > COLLINEAR_X_FRACTION) & (
        segments.sizes >= _MIN_ROWS_PER_TIME * fit_periods.sizes
    )
    weighted_sums = periods.sum(sqrt_weight * residuals.shape_residual)
    between_times = fit_periods.sum(weighted_sums**2 / periods.sum(sqrt_weight * sqrt_weight))
    n_times = fit_periods.sizes.astype(np.float64)
    has_shocks = is_applicable & is_inflated(between_times, n_times - 2)
    has_shocks &= reader.spec.covariance.name != "HAC"
    for clusters in reader.iter_cluster_codes(residuals.batch):
        has_shocks &= ~fit_periods.all(periods.min(clusters) == periods.max(clusters))

    has_slopes = np.zeros(len(df), np.bool_)
    if reader.series_levels is not None and not reader.data.clusters:
        units = reader.series_levels.read(residuals.batch.indexer)
        has_slopes = is_applicable & is_inflated(*_sum_unit_slopes(residuals, units - units.min()))
    favors_hac = has_shocks | (is_applicable & (n_times >= _MIN_TIMES_FOR_HAC))
    return SharedTimesTest(is_applicable, has_shocks, has_slopes, favors_hac)


def _sum_unit_slopes(residuals: Residuals, units: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each fit's sum of squares and degrees of freedom for one slope per code in `units`."""
    n_fits, q_slope = residuals.segments.n_segments, residuals.q_slope
    sxx, sxy = (np.bincount(units, q_slope * v) for v in (q_slope, residuals.shape_residual))
    fit_of_unit = np.zeros(len(sxx), np.int64)
    fit_of_unit[units] = residuals.fit_of_row
    has_slope = sxx > 1e-20
    fits = fit_of_unit[has_slope]
    between = sum_by_code(fits, (sxy * sxy / sxx)[has_slope], n_fits)
    return between, sum_by_code(fits, np.ones(len(fits)), n_fits) - 1
