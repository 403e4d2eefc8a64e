"""The line with a given slope through the median residual, and its confidence band.

Theil-Sen and Passing-Bablok define an interval for the slope but no band. Their slope sets
Kendall's S of the residuals to 0, and their intercept sets the sum of the residual signs to 0. The
band is the sandwich covariance of these two estimating equations, so it is valid under
heteroskedasticity. The error of the fitted value at x is

    h + (x - c)·b,

where b is the slope's error, h the median residual's error at the true slope, and c the x at which
the median does not depend on the slope. See `compute_confidence_band`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._grouping.segments import Segments
from ..._jit.dispatcher import to_read_only
from ..._kernels.selection import select_segment_ranks
from ..._kernels.sufficient_stats import EPSILON
from ..._typing import FloatArray, IntArray
from . import pair_slopes
from .base import EstimatorInput, EstimatorResult

# Differences below this fraction of a standard error are treated as ties.
TIE_TOLERANCE = 1e-6
# Small samples can estimate a correlation of ±1, which would give the band zero width at one x.
_MAX_CORRELATION = 0.95
# The Kendall scores of this many rows determine the band's shape to about 1%.
_MAX_SCORE_ROWS = 50_000
# A smaller relative excess over Kendall's variance lowers a 95% coverage by under 0.4 points.
_MIN_EXCESS_VARIANCE = 0.03


class MedianLine(NamedTuple):
    """A point (x, y) on each line, and each group's slope."""

    x: FloatArray
    y: FloatArray
    slope: FloatArray


class SlopeInterval(NamedTuple):
    """Each group's slope limits, of shape (2, n_groups), and the standard error they imply."""

    limits: FloatArray
    se: FloatArray
    df: FloatArray


class ConfidenceBand(NamedTuple):
    """The band's parameters, as in `LineCovariance`. Each has shape (n_lines,)."""

    fitted_se: FloatArray
    center_offset: FloatArray
    slope_se: FloatArray
    df: FloatArray


class ResidualMoments(NamedTuple):
    """The variability of Kendall's S of the residuals, and of each line's median residual."""

    # Shape (n_groups,): the unbiased estimate of Var(S), and Samara and Randles' (1988), which is
    # larger in small samples. Both are relative to Kendall's variance, and at least 1.
    variance_ratio: FloatArray
    robust_ratio: FloatArray
    # Shape (n_lines,).
    correlation: FloatArray
    median_se: FloatArray
    median_df: FloatArray

    def select_variance_factor(self, n: FloatArray) -> FloatArray:
        """Return `robust_ratio` where `n` independent rows reject equal variance, otherwise 1."""
        # Approximates the 92nd percentile of `variance_ratio` in simulations with equal variance.
        threshold = 1 + np.maximum(1.6 / np.sqrt(n + 25), _MIN_EXCESS_VARIANCE)
        return np.where(self.variance_ratio > threshold, self.robust_ratio, 1.0)


class _MedianError(NamedTuple):
    """The standard error of each line's median residual, and its degrees of freedom."""

    se: FloatArray
    df: FloatArray
    # Shape (n_rows,): the residual signs, 0 for ties with the median.
    signs: FloatArray


def build_result(
    line: MedianLine, interval: SlopeInterval, band: ConfidenceBand, **fields: Any
) -> EstimatorResult:
    """Combine `line`, `interval` and `band` with any other `fields` of the result."""
    return EstimatorResult(
        *line,
        slope_se=interval.se,
        df=interval.df,
        slope_limits=interval.limits,
        fitted_se=band.fitted_se,
        center_offset=band.center_offset,
        band_slope_se=band.slope_se,
        band_df=band.df,
        **fields,
    )


def fit_median_line(points: EstimatorInput, slope: FloatArray) -> MedianLine:
    """Return the line with `slope` through the median residual. `points` must be sorted by x."""
    x = points.x[points.lines.starts + points.lines.sizes // 2]
    slope = np.where(np.isfinite(slope), slope, np.nan)
    return MedianLine(x, compute_median_fitted(points, slope, x), slope)


def compute_median_fitted(points: EstimatorInput, slope: FloatArray, x: FloatArray) -> FloatArray:
    """Return each line's median of y - slope·(points.x - x), its fitted value at `x`."""
    ranks = pair_slopes.get_median_ranks(points.lines.sizes.astype(np.float64))
    lower, upper = _select_order_statistics(points, _project_along_slope(points, slope, x), ranks)
    return (lower + upper) / 2


def compute_residuals(points: EstimatorInput, line: MedianLine) -> FloatArray:
    return _project_along_slope(points, line.slope, line.x) - points.lines.repeat(line.y)


def build_slope_interval(
    points: EstimatorInput,
    line: MedianLine,
    limits: FloatArray,
    critical: FloatArray | float,
    max_df: FloatArray | float = np.inf,
) -> SlopeInterval:
    """Derive the standard error from `limits`, of shape (2, n_groups), and `critical`."""
    slope_se = (limits[1] - limits[0]) / (2 * critical)
    is_tiny = slope_se < 1e-12 * np.abs(line.slope)
    if is_tiny.any():
        # Tied decimal slopes give a width of pure rounding error, which is set to 0. A nearly exact
        # fit has an equally narrow interval, but proportionally small residuals.
        residuals = compute_residuals(points, line)
        dx = points.x - points.lines.repeat(line.x)
        residual_scale = points.groups.sum(np.abs(residuals)) / points.groups.sum(np.abs(dx))
        slope_se[is_tiny & (slope_se < 1e-6 * residual_scale / points.n)] = 0.0
    df = np.clip(points.n - 1 - points.group_lines.sizes, 1, max_df)
    return SlopeInterval(limits, slope_se, df)


def compute_residual_moments(
    points: EstimatorInput,
    line: MedianLine,
    interval: SlopeInterval,
    sort_key: FloatArray | None = None,
) -> ResidualMoments:
    """Estimate the variances and the correlation of the two estimating equations of `line`.

    Parameters
    ----------
    interval : SlopeInterval
        The published interval, which sets the tolerance for ties.
    sort_key : float64 array of shape (n_rows,), optional
        Orders the two points of a pair, in units of x. The default is x.
    """
    has_width = (interval.se > 0) & (interval.se < np.inf)
    residuals = compute_residuals(points, line)
    tolerance = np.where(has_width, TIE_TOLERANCE * interval.se, 1.0)
    median = _compute_median_error(points, line, residuals)
    variance_ratio, robust_ratio, correlation = _compute_score_moments(
        points, residuals / points.groups.repeat(tolerance), median.signs, sort_key
    )
    robust_ratio = np.where(has_width, robust_ratio, 1.0)
    return ResidualMoments(variance_ratio, robust_ratio, correlation, median.se, median.df)


def compute_confidence_band(
    points: EstimatorInput,
    line: MedianLine,
    interval: SlopeInterval,
    moments: ResidualMoments,
    unequal_factor: FloatArray,
    median_factor: FloatArray | None = None,
) -> ConfidenceBand:
    """Estimate the module docstring's Cov(h, b) and center c from `interval` and `moments`.

    - Var(b) is `interval.se`² times the ratio of the estimated variance of S to Kendall's.
    - Var(h) follows from the median residual's interval; see `_compute_median_error`.
    - c is minus the difference quotient of the median residual over `interval.limits`.
    - Corr(h, b) is the correlation of the residual signs with the rows' Kendall scores.

    Parameters
    ----------
    unequal_factor : float64 array of shape (n_groups,)
        The correction for unequal variance that `interval` already includes.
    median_factor : float64 array of shape (n_groups,), optional
        The inflation of Var(h) by autocorrelation.
    """
    slope_se, to_lines = interval.se, points.group_lines.repeat
    has_width = (slope_se > 0) & (slope_se < np.inf)
    median_se, correlation = moments.median_se, moments.correlation
    if median_factor is not None:
        median_se = median_se * to_lines(np.sqrt(median_factor))
    inflation = np.maximum(moments.variance_ratio / unequal_factor, 1.0)
    band_slope_se = to_lines(slope_se * np.sqrt(inflation))
    low, high = interval.limits
    fitted_low, fitted_high = (compute_median_fitted(points, b, line.x) for b in (low, high))
    center = (fitted_low - fitted_high) / to_lines(high - low)

    # Reparameterize as two independent errors at the x where the band is narrowest.
    narrowest = center - correlation * median_se / band_slope_se
    fitted_se = median_se * np.sqrt(1 - correlation**2)
    is_bounded = (points.lines.sizes > 2) & to_lines(slope_se < np.inf)
    return ConfidenceBand(
        fitted_se=np.where(is_bounded, fitted_se, np.inf),
        center_offset=np.where(to_lines(has_width), narrowest, 0.0),
        slope_se=band_slope_se,
        df=np.minimum(moments.median_df, to_lines(interval.df)),
    )


def _compute_median_error(
    points: EstimatorInput, line: MedianLine, residuals: FloatArray
) -> _MedianError:
    """Estimate the SE of the median of `residuals` from its interval (McKean and Schrader).

    The count of positive `residuals` has standard deviation √n / 2. The mean of the k spacings
    between the interval's order statistics converts it to units of y, with k degrees of freedom.
    """
    lines, z = points.lines, pair_slopes.compute_z_critical(points)
    n = lines.sizes.astype(np.float64)

    def compute_interval(count_sd: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the interval's width and its number of spacings."""
        lower_rank = np.maximum(np.round(n / 2 - z * count_sd), 1)
        low, high = _select_order_statistics(
            points, residuals.copy(), [lower_rank, n + 1 - lower_rank]
        )
        width = np.where(high - low > 16 * EPSILON * np.abs(line.y), high - low, 0.0)
        return width, np.maximum(n + 1 - 2 * lower_rank, 1)

    count_sd = np.sqrt(n) / 2
    width, n_spacings = compute_interval(count_sd)
    signs = np.where(
        np.abs(residuals) > lines.repeat(TIE_TOLERANCE * width), np.sign(residuals), 0.0
    )
    df = n_spacings
    if points.cycles is not None:
        # Rows of one cell, such as the days of one March, may be correlated: cluster by cell.
        cells = Segments(pair_slopes.find_tie_offsets(lines.offsets, points.cycles))
        line_cells = Segments(cells.offsets.searchsorted(lines.offsets))
        n_cells = line_cells.sizes
        if (n_cells < n).any():
            cell_df = np.maximum(n_cells - 1, 1)
            variance = line_cells.sum(cells.sum(signs) ** 2) * n_cells / cell_df
            count_sd = np.sqrt(np.where(n_cells < n, np.maximum(variance, n), n)) / 2
            width, n_spacings = compute_interval(count_sd)
            df = np.minimum(n_spacings, cell_df)
    # In rounded data many residuals tie with the median, which can then be off by half a rounding
    # unit. That corresponds to half of the tied rows.
    n_tied = n - lines.sum(np.abs(signs))
    count_sd = np.hypot(count_sd, np.maximum(n_tied - 1, 0) / 2)
    return _MedianError(count_sd * width / n_spacings, df, signs)


def _compute_score_moments(
    points: EstimatorInput, residuals: FloatArray, signs: FloatArray, sort_key: FloatArray | None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Estimate the variance of Kendall's S of the residuals, and its correlation with `signs`.

    A row's score is its number of concordant minus discordant pairs. The sum of squared scores
    minus the number of untied pairs is unbiased for Var(S) under heteroskedasticity. Kendall's
    homoskedastic variance is used as a lower limit.

    Parameters
    ----------
    residuals : float64 array of shape (n_rows,)
        Scaled so that a pairwise slope in [-1, 1] is a tie.
    signs, sort_key : float64 arrays of shape (n_rows,)

    Returns
    -------
    variance_ratio, robust_ratio : float64 arrays of shape (n_groups,)
        As in `ResidualMoments`.
    correlation : float64 array of shape (n_lines,)
        Of S with the line's sum of `signs`.
    """
    if points.lines.sizes.max() > _MAX_SCORE_ROWS:
        points, indices = _subsample_rows(points)
        residuals, signs = residuals[indices], signs[indices]
        sort_key = None if sort_key is None else sort_key[indices]
    line_offsets = points.lines.offsets
    if sort_key is None:
        sorter = pair_slopes.SlopeSorter(points, points.x, residuals)
        before, after = pair_slopes.count_smaller_and_larger(line_offsets, points.x)
        n_pairs = before + after
    else:
        sorter = pair_slopes.SlopeSorter(points, sort_key, residuals)
        order = sorter.sort(-np.inf)
        before, after = pair_slopes.count_smaller_and_larger(line_offsets, sort_key[order])
        n_pairs = np.empty_like(before)
        n_pairs[order] = before + after
    discordant = sorter.count_row_inversions(-1.0)
    untied = n_pairs - sorter.count_row_inversions(1.0)
    scores = (untied - 2 * discordant).astype(np.float64)

    centered_ranks = (before - after).astype(np.float64)
    kendall_variance = points.groups.sum(centered_ranks**2 + n_pairs / 2) / 3
    variance = np.maximum(points.groups.sum(scores**2 - untied / 2), kendall_variance)
    covariance = points.lines.sum(signs * scores)
    correlation = covariance / np.sqrt(points.lines.sizes * points.group_lines.repeat(variance))
    correlation = np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION)

    lines, n = points.lines, points.lines.sizes
    centered_squares = lines.sum(scores**2) - lines.sum(scores) ** 2 / n
    line_variances = (n - 2) / np.maximum(n - 1, 1) * centered_squares + lines.sum(n_pairs) / 2
    robust_variance = np.maximum(points.group_lines.sum(line_variances), variance)
    return variance / kendall_variance, robust_variance / kendall_variance, correlation


def _subsample_rows(points: EstimatorInput) -> tuple[EstimatorInput, IntArray]:
    """Return `points` strided to at most `_MAX_SCORE_ROWS` per line, and the row indices."""
    lines = points.lines
    stride = points.groups.repeat(-(-points.group_lines.max(lines.sizes) // _MAX_SCORE_ROWS))
    indices = np.flatnonzero((np.arange(len(stride)) - lines.repeat(lines.starts)) % stride == 0)
    subsample = points._replace(
        x=points.x[indices],
        y=points.y[indices],
        groups=Segments(indices.searchsorted(points.groups.offsets)),
        lines=Segments(to_read_only(indices.searchsorted(lines.offsets))),
    )
    return subsample, indices


def _project_along_slope(points: EstimatorInput, slope: FloatArray, x: FloatArray) -> FloatArray:
    """Return y - slope·(points.x - x) for each row. A non-finite `slope` is treated as 0."""
    slope = points.groups.repeat(np.where(np.isfinite(slope), slope, 0.0))
    return points.y - slope * (points.x - points.lines.repeat(x))


def _select_order_statistics(
    points: EstimatorInput, values: FloatArray, ranks: list[FloatArray]
) -> FloatArray:
    """Return each line's `values` at the ascending one-based `ranks`, partitioning in place."""
    zero_based_ranks: IntArray = np.ascontiguousarray(np.transpose(ranks) - 1, np.int64)
    out = np.empty(zero_based_ranks.shape)
    cost = 3 * len(out) * points.total_row_count / len(values) + points.total_row_count / 100
    select_segment_ranks(values, points.lines.offsets, zero_based_ranks, out, estimated_cost=cost)
    return out.T
