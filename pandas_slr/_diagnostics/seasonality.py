"""Test the residuals of a trend for seasonality.

An F test by month rejects for most autocorrelated series, since consecutive rows are in the same
month. The test therefore uses the AR(1) innovations: each residual minus ρ times its lag.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._columns.column import TimeDtype
from .._distributions.distributions import compute_f_p_value
from .._grouping.segments import Segments
from .._timeseries.grid import compute_diffs, infer_grid
from .._timeseries.numeric_dates import is_year_range
from .._timeseries.seasons import Seasons
from .._typing import BoolArray, FloatArray, IntArray
from .residuals import Residuals
from .time_order import compare_adjacent_rows

SEASONS: tuple[str | int, ...] = ("hour", "weekday", "month", "quarter", 4, 7, 12, 24, 52)
# The interval (low, high] of step sizes, in days, for which each season is tested.
_STEPS_IN_DAYS = {"hour": (0, 0.5), "weekday": (0, 3.5), "month": (0, 62), "quarter": (62, 190)}


class SeasonalityTest(NamedTuple):
    """The best season of each fit, in fields of shape (n_fits,). NaN if none can be tested."""

    season: IntArray  # index into SEASONS
    p_value: FloatArray  # Bonferroni-corrected for the number of seasons tested
    partial_r2: FloatArray  # adjusted for degrees of freedom


class _Candidate(NamedTuple):
    season: str | int
    applicable_mask: BoolArray  # shape (n_fits,)
    ordinals: IntArray  # the period ordinal of each row


def make_empty_seasonality_test(size: int) -> SeasonalityTest:
    """Return the result for `size` untested fits."""
    return SeasonalityTest(np.zeros(size, np.int64), np.full(size, np.nan), np.full(size, np.nan))


def run_seasonality_test(residuals: Residuals) -> SeasonalityTest:
    """Test `residuals` for each season that applies to x, and select the lowest BIC."""
    best = make_empty_seasonality_test(len(residuals.segments.sizes))
    if not residuals.time_order.x_is_time.any():
        return best
    values = residuals.x.values
    is_time = residuals.time_order.x_is_time & compare_adjacent_rows(
        np.less_equal, values, residuals.segments
    )
    if not is_time.any():
        return best
    segments, row_indexer = residuals.segments.select(is_time)
    innovations, has_previous = (array[row_indexer] for array in _compute_innovations(residuals))
    fit_indices, best_bic = np.flatnonzero(is_time), np.full(len(segments.sizes), np.inf)
    n_tested = np.zeros(len(is_time))
    for season, applicable_mask, ordinals in _iter_candidates(
        values[row_indexer], residuals.x.time_dtype, segments
    ):
        period = Seasons(season).period
        applicable_mask = applicable_mask & (
            segments.last(ordinals) - segments.first(ordinals) + 1 >= 2 * period
        )
        if not applicable_mask.any():
            continue
        p, partial_r2, bic = _run_seasonal_f_test(
            innovations, has_previous, ordinals % period, period, segments
        )
        applicable_mask &= ~np.isnan(p)
        n_tested[fit_indices] += applicable_mask
        # A season that is not significant must not displace one that is.
        bic = np.where(p < 0.01, bic, 1e18 * (1 + p))
        is_better = applicable_mask & (bic < best_bic)
        best_bic[is_better], updated = bic[is_better], fit_indices[is_better]
        best.season[updated] = SEASONS.index(season)
        best.p_value[updated], best.partial_r2[updated] = p[is_better], partial_r2[is_better]
    return best._replace(p_value=best.p_value * n_tested)


def _compute_innovations(residuals: Residuals) -> tuple[FloatArray, BoolArray]:
    """Return the AR(1) innovations of `residuals` (0 if undefined), and a mask of those defined.

    Rows at the same time may share a shock. In a fit with repeated times, only the first row of
    each time therefore has an innovation: that of the series of mean residuals.
    """
    segments, values, x = residuals.segments, residuals.shape_residual, residuals.x.values
    lag, has_previous = residuals.lag_values(values), residuals.has_previous
    is_first = np.append(True, x[1:] != x[:-1])
    is_first[segments.starts] = True
    if not is_first.all():
        times = Segments(np.append(np.flatnonzero(is_first), len(x)))
        means = times.repeat(times.sum(values) / times.sizes)
        is_averaged = segments.repeat(~segments.all(is_first))
        is_first[segments.starts] = False
        has_previous = np.where(is_averaged, is_first, has_previous)
        values = np.where(is_averaged, means, values)
        lag = np.where(is_averaged, np.roll(means, 1) * is_first, lag)
    rho = segments.sum(lag * values) / segments.sum(lag * lag)
    return np.where(has_previous, values - segments.repeat(rho) * lag, 0.0), has_previous


def _iter_candidates(
    values: FloatArray, time_dtype: TimeDtype | None, segments: Segments
) -> Iterator[_Candidate]:
    """Yield the seasons that match the step size of the sorted x `values` in any of `segments`."""
    diffs = compute_diffs(values, segments)
    step = infer_grid(diffs, segments).step
    if time_dtype:
        days = step * time_dtype.resolution_ns / 86_400e9
        for name, (min_days, max_days) in _STEPS_IN_DAYS.items():
            applicable_mask = (days > min_days) & (days <= max_days)
            if applicable_mask.any() and (name == "hour" or not time_dtype.is_duration):
                ordinals = Seasons(name).to_period_ordinal(
                    np.empty(0, np.int64), values, time_dtype
                )
                yield _Candidate(name, applicable_mask, ordinals.astype(np.int64))
        return
    # Decimal years determine the period, and integer years have no seasons.
    steps = np.rint(diffs / segments.repeat(step)).astype(np.int64).cumsum()
    is_step_index = ~is_year_range(segments.first(values), segments.last(values))
    for period in (4, 7, 12, 24, 52):
        divides_unit = np.abs(step * period - 1) < 0.02
        yield _Candidate(period, divides_unit | (is_step_index & (period != 52)), steps)


def _run_seasonal_f_test(
    innovations: FloatArray,
    has_previous: BoolArray,
    seasons: IntArray,
    period: int,
    segments: Segments,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Regress `innovations` on a mean for each of the `period` `seasons`, in each of `segments`.

    Return the p-value, adjusted R² and BIC change. Only rows with `has_previous` are counted.
    """
    size = len(segments.sizes)
    cells = segments.repeat(period * np.arange(size)) + seasons
    counts = np.bincount(cells, has_previous, size * period).reshape(size, period)
    sums = np.bincount(cells, innovations, size * period).reshape(size, period)
    n, df_seasons = counts.sum(axis=1), (counts > 0).sum(axis=1) - 1.0
    mean_ss = sums.sum(axis=1) ** 2 / n
    between = (sums * sums / np.maximum(counts, 1)).sum(axis=1) - mean_ss
    r2 = np.clip(between / (segments.sum(innovations * innovations) - mean_ss), 0.0, 1 - 1e-16)
    df_resid = n - df_seasons - 3  # a mean, the slope and ρ
    df_resid[(df_resid < 1) | (df_seasons < 1)] = np.nan
    p = compute_f_p_value(r2 / df_seasons / ((1 - r2) / df_resid), df_seasons, df_resid)
    return p, r2 - df_seasons * (1 - r2) / df_resid, n * np.log1p(-r2) + df_seasons * np.log(n)
