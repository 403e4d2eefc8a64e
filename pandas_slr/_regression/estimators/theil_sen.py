"""Theil-Sen regression (the median pairwise slope), with the Mann-Kendall test.

With `within`, a pair is two rows of the same level. With `season`, they must also be in different
cycles, which gives the seasonal Kendall test of Hirsch, Slack and Smith (1982).
"""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np

from ..._distributions.distributions import compute_t_critical
from ..._jit.dispatcher import to_read_only
from ..._typing import FloatArray
from ..flags import Capability
from . import median_line, pair_slopes
from .base import Estimator, EstimatorInput, EstimatorResult
from .median_line import MedianLine, SlopeInterval
from .pair_slopes import PairCounts
from .seasonal_kendall import SeasonalPairs
from .serial_ranks import RankSeries, SerialCorrection, estimate_serial_correction

# Sen's variance subtracts pairs tied in both x and y twice and can be far too small, so it has a
# lower limit of this fraction of Kendall's.
_MIN_VARIANCE_FRACTION = 0.9
# The critical score, as a fraction of the pair count, beyond which S is too nonlinear to invert.
_MAX_CRITICAL_TAU = 0.75


def fit_theil_sen(
    points: EstimatorInput, se: Literal["classical", "AR1"] | None = None
) -> EstimatorResult:
    """Fit the Theil-Sen line to `points`, with Sen's (1968) interval.

    Unless `se` is "classical", the variance of S is corrected where the residuals reject equal
    variance. It is also corrected for autocorrelation if `se` is "AR1", or if there are fewer than
    `MIN_CYCLES` cycles for the covariance between seasons.
    """
    time_ordered = points
    if se == "AR1":
        points = _sort_by_line(points)
    points = pair_slopes.sort_points(points)
    seasons = None
    if points.cycles is not None:
        seasons = SeasonalPairs(points, points.cycles, allow_pooling=se != "AR1")
    count_pairs = pair_slopes.count_pairs if seasons is None else seasons.count_pairs
    pairs = count_pairs(points)
    columns = {"tau": _compute_tau_b(pairs)}
    if seasons is not None:
        columns["n_cycles"] = seasons.n_cycles.astype(np.float64)
    n_pairs = pairs.distinct_x
    median_ranks = pair_slopes.get_median_ranks(n_pairs)
    if not points.compute_covariance:
        slope = pair_slopes.select_slopes(points, n_pairs, np.array(median_ranks)).mean(axis=0)
        return EstimatorResult(*median_line.fit_median_line(points, slope), columns=columns)

    # Sen's interval inverts the test: it contains the slopes whose residuals have no significant S.
    variance = np.maximum(pairs.sen_variance, _MIN_VARIANCE_FRACTION * pairs.variance)
    z_critical = pair_slopes.compute_z_critical(points)
    lowest, highest = _get_limit_ranks(n_pairs, z_critical * np.sqrt(variance))
    slopes = pair_slopes.select_slopes(points, n_pairs, np.array([lowest, *median_ranks, highest]))
    line = median_line.fit_median_line(points, slopes[1:3].mean(axis=0))
    interval = median_line.build_slope_interval(points, line, slopes[[0, 3]], z_critical)
    moments = median_line.compute_residual_moments(
        points, line, interval, None if seasons is None else seasons.cell_x
    )

    serial = SerialCorrection.for_independent_rows(len(n_pairs))
    if seasons is not None and se != "classical" and not seasons.is_pooled.all():
        series = seasons.build_rank_series(points, _quantize_residuals(points, line, interval))
        estimate = estimate_serial_correction(series, points.group_lines.sizes)
        serial = SerialCorrection(*np.where(seasons.is_pooled, serial, estimate))
    elif se == "AR1":
        series = _build_rank_series(time_ordered, _quantize_residuals(time_ordered, line, interval))
        serial = estimate_serial_correction(series, points.group_lines.sizes)
    unequal_factor = np.ones(len(n_pairs))
    if se != "classical":
        n_observations = points.n if seasons is None else seasons.n_cells
        unequal_factor = moments.select_variance_factor(n_observations / serial.score_factor)

    score_scale = np.sqrt(unequal_factor * serial.score_factor)
    distance_scale = _compute_distance_scale(n_pairs, variance * unequal_factor, serial)
    is_serial, is_unequal = serial.df < np.inf, unequal_factor > 1
    if (is_corrected := is_serial | is_unequal).any():
        tail = (1 - points.options.level) / 2
        critical = np.where(is_serial, compute_t_critical(serial.df, tail), z_critical)
        ranks = _get_limit_ranks(
            n_pairs, critical * np.sqrt(variance) * score_scale / distance_scale
        )
        limits = pair_slopes.update_slopes(points, n_pairs, ranks, interval.limits, is_corrected)
        limits = np.where(
            distance_scale > 1, line.slope + distance_scale * (limits - line.slope), limits
        )
        interval = median_line.build_slope_interval(points, line, limits, critical, serial.df)

    band_interval = interval
    if seasons is not None:
        band_interval = _rescale_to_residuals(points, interval, line, seasons, variance)
    band = median_line.compute_confidence_band(
        points, line, band_interval, moments, unequal_factor, serial.median_factor
    )

    null_slope = points.options.null_slope / points.unit
    # A slope that ties fix at the null value has no distance to shrink, so its score is scaled.
    distance_scale = np.where(
        np.isnan(line.slope) | (line.slope == null_slope), 1.0, distance_scale
    )
    if null_slope or (distance_scale > 1).any():
        scaled_null_slope = np.where(
            distance_scale > 1, line.slope + (null_slope - line.slope) / distance_scale, null_slope
        )
        pairs = count_pairs(pair_slopes.subtract_slope(points, scaled_null_slope))
    score = pairs.score - np.sign(pairs.score)  # continuity correction
    statistic = score * distance_scale / (np.sqrt(pairs.variance) * score_scale)
    return median_line.build_result(
        line,
        interval,
        band,
        test=np.array([statistic, serial.df]),
        columns=columns,
        procedure=is_unequal + 2 * is_serial,
    )


def _compute_tau_b(pairs: PairCounts) -> FloatArray:
    distinct_y = pairs.concordant + pairs.discordant + pairs.vertical
    return pairs.score / np.sqrt(pairs.distinct_x * distinct_y)


def _get_limit_ranks(n_pairs: FloatArray, critical_score: FloatArray) -> FloatArray:
    """Return the (2, n_groups) ranks of Sen's limits among `n_pairs` at `critical_score`."""
    lower_median, upper_median = pair_slopes.get_median_ranks(n_pairs)
    lowest = np.minimum(np.round((n_pairs - critical_score) / 2), lower_median)
    highest = np.maximum(np.round((n_pairs + critical_score) / 2) + 1, upper_median)
    return np.array([lowest, highest])


def _compute_distance_scale(
    n_pairs: FloatArray, variance: FloatArray, serial: SerialCorrection
) -> FloatArray:
    """Return the part of the `serial` correction that scales distances from the slope, not S.

    S is at most `n_pairs`, so a larger critical score would exclude no slope, however steep the
    trend. The 95% critical score is therefore limited, though never below that of independent
    rows with `variance`. The result is the ratio of the score to its limit, and at least 1.
    """
    max_critical = np.fmax(_MAX_CRITICAL_TAU * n_pairs / np.sqrt(variance), 1.96)
    critical = compute_t_critical(serial.df, 0.025) * np.sqrt(serial.score_factor)
    return np.maximum(critical / max_critical, 1.0)


def _sort_by_line(points: EstimatorInput) -> EstimatorInput:
    """Make the rows of each season contiguous, given `points` in time order."""
    if points.line_codes is None or points.cycles is None:
        return points
    order = np.argsort(points.line_codes, kind="stable")
    x, y, cycles = (to_read_only(values[order]) for values in (points.x, points.y, points.cycles))
    return points._replace(x=x, y=y, cycles=cycles)


def _build_rank_series(points: EstimatorInput, residuals: FloatArray) -> RankSeries:
    """Rank x and `residuals`, given `points` in time order with one line per group."""
    x_ranks = pair_slopes.compute_centered_ranks(points, points.x)
    residual_ranks = pair_slopes.compute_centered_ranks(points, residuals)
    return RankSeries(points.groups, x_ranks, residual_ranks, points.periods)


def _quantize_residuals(
    points: EstimatorInput, line: MedianLine, interval: SlopeInterval
) -> FloatArray:
    """Return the residuals from `line`, rounded in proportion to `interval.se` to restore ties."""
    quantum = median_line.TIE_TOLERANCE * interval.se * np.sqrt(points.ols.sxx / points.n)
    quantum = np.where((quantum > 0) & (quantum < np.inf), quantum, 1.0)
    return np.round(median_line.compute_residuals(points, line) / points.groups.repeat(quantum))


def _rescale_to_residuals(
    points: EstimatorInput,
    interval: SlopeInterval,
    line: MedianLine,
    seasons: SeasonalPairs,
    y_variance: FloatArray,
) -> SlopeInterval:
    """Rescale `interval.se` from Var(S) of y to Var(S) of the residuals, for the band.

    A trend correlates all seasons, so `y_variance` and hence `interval` overstate the slope's
    standard error.
    """
    residuals = _quantize_residuals(points, line, interval)
    residual_variance = seasons.compute_score_variance(points._replace(y=residuals))
    se = interval.se * np.sqrt(residual_variance / y_variance)
    se = np.where(se > 0, se, interval.se)  # the residual variance is 0 for an exact fit
    df = np.minimum(interval.df, np.where(seasons.is_pooled, seasons.n_cycles - 2, np.inf))
    return SlopeInterval(interval.limits, se, df)


_PUBLISHED = "Sen's interval and the Mann-Kendall test"
_ROBUST_TO = ("non_normal", "outlier", "influential")
THEIL_SEN = (
    Estimator(
        "theil-sen",
        "Theil-Sen",
        (
            _PUBLISHED,
            f"{_PUBLISHED} with Samara and Randles' variance",
            f"{_PUBLISHED} for AR(1) errors",
            f"{_PUBLISHED} for AR(1) errors of unequal variance",
        ),
        fit_theil_sen,
        supported_options=("within", "season"),
        capabilities=Capability.TEST,
        extra_columns=("tau",),
        robust_to=(*_ROBUST_TO, "unequal_variance"),
        kind="median of pairs",
    )
    .with_se_variant("classical", fit=partial(fit_theil_sen, se="classical"), robust_to=_ROBUST_TO)
    .with_se_variant(
        "AR1",
        fit=partial(fit_theil_sen, se="AR1"),
        requires_time_order=True,
        robust_to=(*_ROBUST_TO, "unequal_variance", "autocorrelation"),
    )
)
