"""Test the residuals of one time series on another for autocorrelation beyond lag 1.

A noisy random walk or a cycle has a small autocorrelation at each of many lags. Together these
bias the standard error as much as one large autocorrelation does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._distributions.distributions import compute_chi2_p_value
from .._grouping.segments import Segments
from .._regression.arrays import scatter_records
from .._typing import BoolArray, FloatArray, IntArray
from .residuals import Residuals, shift_in_segments

_MAX_LAGS = 12
_ROWS_PER_LAG = 5
_MIN_LOG_LIKELIHOOD_RATIO = 10.0


class AutocorrelationTest(NamedTuple):
    """Fields of shape (n_fits,). NaN or False unless the fit relates two time series."""

    # Ljung and Box's (1978) test of the first lags, and the largest absolute autocorrelation.
    p_value: FloatArray
    max_correlation: FloatArray
    # The same test on the AR(1) innovations.
    beyond_ar1_p: FloatArray
    # The lag-1 autocorrelation of x.
    x_correlation: FloatArray
    # Most first differences of x are nonzero, unlike those of a step dummy.
    x_changes_often: BoolArray
    # Both series have a higher likelihood as random walks in their logarithms, as prices do.
    is_multiplicative: BoolArray


def run_autocorrelation_test(residuals: Residuals) -> AutocorrelationTest:
    """Run the Ljung-Box test on each fit in `residuals` that relates two time series."""
    mask = residuals.time_order.is_one_series & ~residuals.time_order.x_is_time
    if not mask.any():
        missing = np.full(len(mask), np.nan)
        return AutocorrelationTest(missing, missing, missing, missing, mask, mask)
    segments, row_indexer = residuals.segments.select(mask)
    residual, x = residuals.shape_residual[row_indexer], residuals.z[row_indexer]
    n_lags = np.minimum(segments.sizes // _ROWS_PER_LAG, _MAX_LAGS)
    correlations = _compute_autocorrelations(residual, segments, n_lags)
    innovations = residual - segments.repeat(correlations[0]) * shift_in_segments(
        residual, segments
    )
    likelihood_ratios = [
        _compute_log_likelihood_ratio(values[row_indexer], segments)
        for values in (residuals.observations.x, residuals.observations.y)
    ]
    test = AutocorrelationTest(
        p_value=_compute_ljung_box_p(correlations, segments, n_lags),
        max_correlation=np.abs(correlations).max(axis=0),
        beyond_ar1_p=_compute_ljung_box_p(
            _compute_autocorrelations(innovations, segments, n_lags), segments, n_lags - 1
        ),
        x_correlation=segments.sum(x * shift_in_segments(x, segments)) / segments.sizes,
        x_changes_often=2 * segments.count_true(x != shift_in_segments(x, segments))
        > segments.sizes + 1,
        is_multiplicative=(np.minimum(*likelihood_ratios) > 0)
        & (np.add(*likelihood_ratios) > _MIN_LOG_LIKELIHOOD_RATIO),
    )
    return scatter_records([(np.flatnonzero(mask), test)], len(mask))


def _compute_log_likelihood_ratio(values: FloatArray, segments: Segments) -> FloatArray:
    """Return twice the log-likelihood ratio of a random walk in log(values) to one in `values`.

    The result has shape (n_segments,), and is NaN unless all of a segment's values are positive.
    The Jacobian term is that of Box and Cox (1964).
    """
    if not (segments.min(values) > 0).any():
        return np.full(len(segments.sizes), np.nan)

    def sum_squared_differences(series: FloatArray) -> FloatArray:
        differences = series - shift_in_segments(series, segments)
        differences[segments.starts] = 0.0
        return segments.sum(differences * differences)

    logs = np.log(values)
    ratio = sum_squared_differences(values) / sum_squared_differences(logs)
    return segments.sizes * np.log(ratio) - 2 * segments.sum(logs)


def _compute_autocorrelations(
    values: FloatArray, segments: Segments, n_lags: IntArray
) -> FloatArray:
    """Return the autocorrelations of `values` in each of `segments`, 0 beyond `n_lags`.

    The result has shape (_MAX_LAGS, n_segments).
    """
    correlations, lagged = np.zeros((_MAX_LAGS, len(n_lags))), values
    for lag in range(n_lags.max()):
        lagged = shift_in_segments(lagged, segments)
        correlations[lag] = np.where(lag < n_lags, segments.sum(values * lagged), 0.0)
    return correlations / segments.sum(values * values)


def _compute_ljung_box_p(correlations: FloatArray, segments: Segments, df: IntArray) -> FloatArray:
    """Return the Ljung-Box p-value of each column of `correlations`, or NaN if `df` < 1."""
    n, lags = segments.sizes, np.arange(1, _MAX_LAGS + 1)[:, None]
    statistic = (n + 2.0) * n * (correlations**2 / np.maximum(n - lags, 1)).sum(axis=0)
    return compute_chi2_p_value(statistic, np.where(df > 0, df, np.nan))
