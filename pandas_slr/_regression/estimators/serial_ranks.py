"""The effect of AR(1) errors on the variance of Kendall's S, estimated from ranked residuals.

For a trend in evenly spaced rows, autocorrelation ρ multiplies the variance by (1 + ρ) / (1 − ρ).
Gaps, and an x that is not a trend, change that factor by the ratio of two exact variances; see
`_compute_design_ratio`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._grouping.segments import Segments
from ..._typing import FloatArray, IntArray

_MIN_DF = 2.0
_BISECTION_STEPS = 12
# Autocorrelations below this are treated as 0.
_MIN_CORRELATION = 1e-4


class RankSeries(NamedTuple):
    """Each group's observations in time order. The arrays have shape (n_observations,)."""

    groups: Segments
    # Ranks within each line, centered on 0.
    x_ranks: FloatArray
    residual_ranks: FloatArray
    # Since the previous observation; 0 in a group's first.
    elapsed_periods: FloatArray


class SerialCorrection(NamedTuple):
    """Variance factors and their degrees of freedom. Each field has shape (n_groups,)."""

    score_factor: FloatArray  # of Kendall's S
    median_factor: FloatArray  # of each line's median residual
    df: FloatArray

    @classmethod
    def for_independent_rows(cls, n_groups: int) -> SerialCorrection:
        return cls(np.ones(n_groups), np.ones(n_groups), np.full(n_groups, np.inf))


def estimate_serial_correction(series: RankSeries, n_lines: IntArray) -> SerialCorrection:
    """Estimate the correction of each group of `series`, which has `n_lines` intercepts."""
    groups, ranks = series.groups, series.residual_ranks
    n = groups.sizes.astype(np.float64)
    lagged = np.roll(ranks, 1)
    lagged[groups.starts] = 0.0
    sample_rho = np.nan_to_num(groups.sum(ranks * lagged) / groups.sum(ranks * ranks))
    # Fitting a line biases the estimate by about -(2 + 5ρ)/n. Seasonal intercepts absorb variation
    # at all frequencies, which leaves only the slope's bias, -(1 + 3ρ)/n.
    n_terms = np.where(n_lines > 1, 1, 2)
    rho = (n * sample_rho + n_terms) / np.maximum(n - 1 - 2 * n_terms, 1)
    rho = np.clip(rho, 0.0, 1 - 1 / n)
    score_factor = np.maximum(_compute_mean_factor(rho) * _compute_design_ratio(series, rho), 1.0)
    df = np.maximum((n - n_lines - 1) / _compute_mean_factor(rho), _MIN_DF)
    # A season's consecutive observations are `n_lines` steps apart.
    return SerialCorrection(score_factor, _compute_mean_factor(rho**n_lines), df)


def _compute_mean_factor(rho: FloatArray) -> FloatArray:
    """Return (1 + `rho`) / (1 − `rho`), the asymptotic variance inflation of an AR(1) mean."""
    return (1 + rho) / (1 - rho)


def _compute_design_ratio(series: RankSeries, rho: FloatArray) -> FloatArray:
    """Return the variance inflation of `series`, relative to that of a trend without gaps.

    `rho`, of shape (n_groups,), is the mean correlation of adjacent observations.
    """
    groups = series.groups
    trend = np.arange(groups.n_rows) - groups.repeat(groups.starts + (groups.sizes - 1) / 2)
    equal_gap_correlations = np.where(series.elapsed_periods > 0, groups.repeat(rho), 0.0)
    actual = equal_gap_correlations
    if (has_gaps := (groups.max(series.elapsed_periods) > 1) & (rho > 0)).any():
        actual = np.where(
            groups.repeat(has_gaps),
            _solve_adjacent_correlations(series, rho),
            equal_gap_correlations,
        )
    return _compute_variance_inflation(
        groups, series.x_ranks, actual
    ) / _compute_variance_inflation(groups, trend, equal_gap_correlations)


def _solve_adjacent_correlations(series: RankSeries, rho: FloatArray) -> FloatArray:
    """Return each row's correlation φ^gap with its predecessor, such that the mean is `rho`."""
    groups, gaps = series.groups, series.elapsed_periods
    is_longer = gaps > 1
    group, longer_gaps = groups.segment_ids[is_longer], gaps[is_longer]
    n_unit_gaps = groups.count_true(gaps == 1)
    # Bisect the logarithm of the decay rate -log φ, between its values for the extreme gaps.
    high = np.log(-np.log(np.maximum(rho, _MIN_CORRELATION)))
    low = high - np.log(np.maximum(groups.max(gaps), 1))
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        rate = np.exp(middle)
        total = np.bincount(group, np.exp(-rate[group] * longer_gaps), len(rho))
        is_too_slow = total + n_unit_gaps * np.exp(-rate) > rho * (groups.sizes - 1)
        low, high = np.where(is_too_slow, middle, low), np.where(is_too_slow, high, middle)
    return np.where(gaps > 0, np.exp(-groups.repeat(np.exp(high)) * gaps), 0.0)


def _compute_variance_inflation(
    groups: Segments, weights: FloatArray, adjacent: FloatArray
) -> FloatArray:
    """Return Var(Σ `weights`·errors) of a Markov chain in `groups`, relative to independence.

    `adjacent` is each row's correlation with its predecessor, and 0 in a group's first row. The
    recurrence total[i] = weights[i] + adjacent[i]·total[i - 1] is solved by recursive doubling.
    """
    totals, correlations, lag = weights.astype(np.float64), adjacent.copy(), 1
    while (is_correlated := correlations > _MIN_CORRELATION).any():
        correlations *= is_correlated  # so that no group's result depends on the others
        totals[lag:] += correlations[lag:] * totals[:-lag]
        correlations[lag:] *= correlations[:-lag]
        lag *= 2
    return 2 * groups.sum(weights * totals) / groups.sum(weights * weights) - 1
