"""Passing and Bablok's (1983) regression, for comparing two measurement methods.

The slope is a shifted median of the pairwise slopes: slopes of -1 are excluded, and slopes below -1
rank above all others. Negatively correlated data is fitted as -y.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._distributions.distributions import compute_t_critical
from ..._typing import FloatArray
from ..flags import Capability
from . import median_line, pair_slopes
from .base import Estimator, EstimatorInput, EstimatorResult


def fit_passing_bablok(points: EstimatorInput, is_classical: bool = False) -> EstimatorResult:
    """Fit the Passing-Bablok line to `points`, with the published slope interval.

    Unless `is_classical`, its variance is corrected where the residuals reject equal variance.
    """
    points, n = pair_slopes.sort_points(points), points.n
    sign = np.where(pair_slopes.count_pairs(points).score < 0, -1.0, 1.0)
    oriented = points
    if (sign < 0).any():
        oriented = pair_slopes.sort_points(points._replace(y=points.y * points.groups.repeat(sign)))
        points = oriented._replace(y=oriented.y * points.groups.repeat(sign))  # same row order

    # A pair is concordant in (x, y + x) exactly if its slope exceeds -1.
    sums = pair_slopes.subtract_slope(oriented, -1 / points.unit)
    pairs = pair_slopes.count_pairs(sums)
    n_counted = pairs.concordant + pairs.discordant + pairs.vertical
    n_up_to_minus_one = pairs.distinct_x - pairs.concordant
    ranks = [n_up_to_minus_one + rank for rank in pair_slopes.get_median_ranks(n_counted)]
    if not points.compute_covariance:
        slopes = pair_slopes.select_slopes(oriented, pairs.distinct_x, np.array(ranks))
        return EstimatorResult(*median_line.fit_median_line(points, sign * slopes.mean(axis=0)))

    z_critical = pair_slopes.compute_z_critical(points)

    def get_limit_ranks(variance: FloatArray) -> FloatArray:
        """Return the ranks, of shape (2, n_groups), of the slope limits for `variance`."""
        lower_rank = np.round((n_counted - z_critical * np.sqrt(variance)) / 2)
        lowest = np.where(lower_rank > 0, n_up_to_minus_one + lower_rank, 0)
        return np.array([lowest, n_up_to_minus_one + n_counted + 1 - lower_rank])

    variance = n * (n - 1) * (2 * n + 5) / 18
    lowest, highest = get_limit_ranks(variance)
    slopes = pair_slopes.select_slopes(
        oriented, pairs.distinct_x, np.array([lowest, *ranks, highest])
    )
    slope, limits = slopes[1:3].mean(axis=0), slopes[[0, 3]]
    line = median_line.fit_median_line(points, sign * slope)

    def build_interval(oriented_limits: FloatArray) -> median_line.SlopeInterval:
        signed_limits = np.sort(sign * oriented_limits, axis=0)
        return median_line.build_slope_interval(points, line, signed_limits, z_critical)

    interval = build_interval(limits)
    # At this slope, Kendall's S of the residuals against y + x is 0. Scale y + x to units of x.
    sum_slope = np.where(np.isfinite(slope), slope + 1 / points.unit, 1.0)
    sort_key = sums.y / points.groups.repeat(sum_slope)
    moments = median_line.compute_residual_moments(points, line, interval, sort_key)
    factor = np.ones(len(n)) if is_classical else moments.select_variance_factor(n)
    if (is_unequal := factor > 1).any():
        limit_ranks = get_limit_ranks(variance * factor)
        interval = build_interval(
            pair_slopes.update_slopes(oriented, pairs.distinct_x, limit_ranks, limits, is_unequal)
        )
    band = median_line.compute_confidence_band(points, line, interval, moments, factor)
    return median_line.build_result(
        line,
        interval,
        band,
        intercept_limits=_compute_intercept_limits(points, line, interval.limits, band),
        procedure=is_unequal.astype(np.int64),
    )


def _compute_intercept_limits(
    points: EstimatorInput,
    line: median_line.MedianLine,
    slope_limits: FloatArray,
    band: median_line.ConfidenceBand,
) -> FloatArray:
    """Return the published intercept limits, or those of `band` if the origin is in the x range.

    The published limits are the intercepts at the two `slope_limits`. They omit the error of the
    median residual, which dominates at the center of the data. The shape is (2, n_groups).
    """
    distance = points.origin - line.x
    published = [
        np.where(
            np.isfinite(limit),
            median_line.compute_median_fitted(points, limit, points.origin),
            limit * distance,
        )
        for limit in slope_limits
    ]
    se = np.hypot(band.fitted_se, band.slope_se * (distance - band.center_offset))
    margin = compute_t_critical(band.df, (1 - points.options.level) / 2) * se
    band_limits = line.y + line.slope * distance + np.array([-margin, margin])
    smallest, largest = points.groups.first(points.x), points.groups.last(points.x)
    is_in_range = (smallest < points.origin) & (points.origin < largest)
    return np.where(is_in_range, band_limits, np.sort(published, axis=0))


_PUBLISHED = "Passing and Bablok's intervals"
_ROBUST_TO = ("non_normal", "outlier", "influential")
PASSING_BABLOK = Estimator(
    "passing-bablok",
    "Passing-Bablok",
    (_PUBLISHED, f"{_PUBLISHED} with Samara and Randles' variance"),
    fit_passing_bablok,
    capabilities=Capability.NONE,
    robust_to=(*_ROBUST_TO, "unequal_variance"),
    kind="symmetric",
    requires_correlation=True,
).with_se_variant(
    "classical", fit=partial(fit_passing_bablok, is_classical=True), robust_to=_ROBUST_TO
)
