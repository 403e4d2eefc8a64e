"""Quantile regression: the exact minimizer of Koenker and Bassett's check loss."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._distributions.distributions import compute_t_critical
from ..._kernels.sufficient_stats import EPSILON
from ..._options.option import Options
from ..._typing import FloatArray
from .base import Estimator, EstimatorInput, EstimatorResult
from .quantile_solver import QuantileLines, QuantileSolver

_MIN_TAIL_ROWS = 5  # standard errors require n·min(q, 1 - q) to be at least this
# `slope_se` is derived from the interval at this level, so that it does not depend on `level`.
_SE_CONFIDENCE_LEVEL = 0.95
# A gamma distribution with the rank score's full skewness has too short a lower tail.
_SKEWNESS_FACTOR, _MAX_SKEWNESS = 0.75, 2.0
_TIE_TOLERANCE = 1e-11  # relative difference up to which decimal values may be equal


class _ScoreDistribution(NamedTuple):
    """The null distribution of each group's rank score, which has mean 0.

    Scores and t statistics are related by the Wilson-Hilferty cube-root transform of a gamma
    distribution, which is the identity at zero `skewness`. Both conversions preserve the sign.
    """

    std: FloatArray
    skewness: FloatArray

    def to_score(self, t: FloatArray) -> FloatArray:
        shifted = t - self.skewness / 6
        root = 1 + self.skewness * shifted / 6
        return np.where(t * shifted > 0, self.std * shifted * (root * root + root + 1) / 3, 0.0)

    def to_t(self, score: FloatArray) -> FloatArray:
        standardized = score / self.std
        root = np.cbrt(1 + self.skewness * standardized / 2)
        t = 3 * standardized / (root * root + root + 1) + self.skewness / 6
        return np.where(t * standardized > 0, t, 0.0)


class _Center(NamedTuple):
    """The density-weighted mean of x, where the rank score does not depend on the intercept."""

    offset: FloatArray  # from the line's reference point
    fitted_se: FloatArray
    # The correlation of the fitted value with the slope.
    correlation: FloatArray
    # The effective number of rows from which `offset` and `fitted_se` are estimated.
    row_count: FloatArray


def get_quantiles(options: Options) -> tuple[float, ...]:
    """Return the option `quantile` as a tuple. It defaults to 0.5."""
    return options.quantile if isinstance(options.quantile, tuple) else (options.quantile or 0.5,)


def _compute_min_rows(q: float) -> int:
    # Round first, because 1 − 0.9 < 0.1 in floating point.
    return math.ceil(round(_MIN_TAIL_ROWS / min(q, 1 - q), 6))


def fit_quantile(points: EstimatorInput) -> EstimatorResult:
    """Fit the quantile line to `points`, with the interval that inverts the rank-score test.

    The rank score of a slope b is Σ weight·ψ·x, where ψ is q for a row whose y - b·x is above the
    q-quantile of those values and q - 1 below it (Koenker, 1994). It is non-increasing in b, so
    each limit is the slope at which it equals a critical value.
    """
    (q,), options, df = get_quantiles(points.options), points.options, points.n - 2
    solver, quantiles = QuantileSolver(points), np.full(len(df), q)
    line = solver.solve(quantiles, points.ols.slope)
    if not points.compute_covariance:
        return EstimatorResult(*line)
    distribution, center = _estimate_score_distribution(points, solver, line, q)
    has_enough_rows = points.n >= _compute_min_rows(q)

    def compute_limits(critical_t: FloatArray) -> FloatArray:
        """Return the (2, n_groups) limits at `critical_t`; infinite if no score reaches it."""
        limits = np.empty((2, len(df)))
        for limit, sign in zip(limits, (1, -1), strict=True):
            scores = np.where(has_enough_rows, distribution.to_score(sign * critical_t), 0.0)
            slopes = solver.solve(quantiles, line.slope, scores).slope
            limit[:] = np.where(np.isnan(slopes), -sign * np.inf, slopes)
        return np.where(has_enough_rows, limits, np.nan)

    critical_t = compute_t_critical(df, (1 - _SE_CONFIDENCE_LEVEL) / 2)
    limits = compute_limits(critical_t)
    slope_se = (limits[1] - limits[0]) / (2 * critical_t)
    # Tied decimal slopes give a width of pure rounding error. A nearly exact fit has an equally
    # narrow interval, but a proportionally small `fitted_se`.
    x_std, is_exact = np.sqrt(points.ols.sxx / points.ols.weight), points.ols.sse == 0
    expected_se = center.fitted_se / x_std
    is_tied = (slope_se < 1e-6 * expected_se) | (expected_se == 0) | is_exact
    slope_se[is_tied & (slope_se < _TIE_TOLERANCE * np.abs(line.slope))] = 0.0
    if options.level != _SE_CONFIDENCE_LEVEL:
        limits = compute_limits(compute_t_critical(df, (1 - options.level) / 2))

    # Rounding errors must not decide residuals that tie at the null slope, so the score is
    # evaluated slightly toward the estimate.
    null_slope = options.null_slope / points.unit
    margin = np.fmin(
        _TIE_TOLERANCE * abs(null_slope), np.where(slope_se > 0, slope_se / 1e3, np.inf)
    )
    test_slopes = line.slope.clip(null_slope - margin, null_slope + margin)
    scores = solver.evaluate_slopes(quantiles, test_slopes)[1]
    is_estimate = test_slopes == line.slope
    t = distribution.to_t(np.where(is_estimate, 0.0, scores))
    t[is_estimate & is_exact & (slope_se == 0)] = np.nan
    limits = np.where(np.abs(limits - null_slope) <= margin, null_slope, limits)

    # If all rows within the bandwidth are tied, scale the slope's error as under equal variance.
    fitted_se = np.where(center.fitted_se > 0, center.fitted_se, slope_se * x_std)
    # The correlation only shifts the band's center.
    shift = np.nan_to_num(center.correlation * fitted_se / slope_se, posinf=0.0, neginf=0.0)
    fitted_se *= np.sqrt(1 - center.correlation**2)
    return EstimatorResult(
        *line,
        slope_se=slope_se,
        fitted_se=np.where(has_enough_rows, fitted_se, np.nan),
        df=df,
        center_offset=center.offset - shift,
        slope_limits=limits,
        test=np.array([np.where(has_enough_rows, t, np.nan), df]),
        band_df=np.minimum(df, np.ceil(center.row_count)),
    )


def _estimate_score_distribution(
    points: EstimatorInput, solver: QuantileSolver, line: QuantileLines, q: float
) -> tuple[_ScoreDistribution, _Center]:
    """Estimate the rank score's null distribution at quantile `q`, for a density varying in x.

    As in Koenker and Machado (1999), x is centered at its density-weighted mean. That is estimated
    from the rows whose residuals lie between the residual quantiles q ± bandwidth.
    """
    groups, weights = points.groups, solver.weights
    # Shifted decimal values keep the rounding error of their original magnitude.
    is_shifted = (points.x_offset != 0) | (points.y_offset != 0)
    tolerance = np.where(is_shifted, _TIE_TOLERANCE, 16 * EPSILON)
    row_lines = QuantileLines._make(map(groups.repeat, line))
    dx = points.x - row_lines.x
    residuals = _compute_residuals(points.x, points.y, row_lines, groups.repeat(tolerance))
    weight_norm = np.sqrt(groups.sum(weights * weights))
    effective_n = (points.ols.weight / weight_norm) ** 2
    bandwidth = _compute_bandwidth(q, effective_n)
    bounds = (solver.evaluate_slopes(q + step, line.slope)[0] for step in (-bandwidth, bandwidth))
    lower, upper = (_compute_residuals(bound.x, bound.y, line, tolerance) for bound in bounds)

    # The margin includes rows that tie with a bound to within rounding error.
    is_near = residuals >= groups.repeat(lower * (1 + 1e-9))
    is_near &= residuals <= groups.repeat(upper * (1 + 1e-9))
    # The fit favors rows of high leverage, so those on the line count only if no other is near.
    is_on_line = residuals == 0
    density = weights * np.where(is_on_line, 1e-9, is_near)
    offset = groups.sum(density * dx) / groups.sum(density)

    regressor = weights * (dx - groups.repeat(offset))
    regressor_norm = np.sqrt(groups.sum(regressor * regressor))
    regressor /= groups.repeat(regressor_norm)
    squares, variance = regressor * regressor, q * (1 - q)
    skewness = (
        _SKEWNESS_FACTOR * (2 * q - 1) / math.sqrt(variance) * groups.sum(squares * regressor)
    )
    # ψ² has the mean q·(1 - q) at every x only if the true quantile is linear.
    squared_psi = np.where(is_on_line, variance, (q - (residuals < 0)) ** 2)
    std = regressor_norm * np.sqrt(np.maximum(variance, groups.sum(squares * squared_psi)))
    center = _Center(
        offset=offset,
        fitted_se=(upper - lower) / (2 * bandwidth) * np.sqrt(variance / effective_n),
        correlation=groups.sum(weights * regressor) / weight_norm,
        row_count=2 * bandwidth * effective_n,
    )
    return _ScoreDistribution(std, skewness.clip(-_MAX_SKEWNESS, _MAX_SKEWNESS)), center


def _compute_residuals(
    x: FloatArray, y: FloatArray, line: QuantileLines, tolerance: FloatArray
) -> FloatArray:
    """Return the elementwise residuals from `line`, with 0 within the relative `tolerance`."""
    residuals = (y - line.y) - line.slope * (x - line.x)
    magnitudes = np.abs(y) + np.abs(line.slope * x) + np.abs(line.y) + np.abs(line.slope * line.x)
    return np.where(np.abs(residuals) > tolerance * magnitudes, residuals, 0.0)


def fit_quantile_nid(points: EstimatorInput) -> EstimatorResult:
    """Fit the quantile line to `points`, with Hendricks and Koenker's (1992) sandwich."""
    (q,), n = get_quantiles(points.options), points.n
    solver = QuantileSolver(points)
    line, weights = solver.solve(np.full(len(n), q), points.ols.slope), solver.weights
    if not points.compute_covariance:
        return EstimatorResult(*line)

    # A row's error density is 2·bandwidth divided by the gap, at its x, between the lines of
    # q ± bandwidth. `density` is relative to the density at the mean gap.
    bandwidth, dx = _compute_bandwidth(q, n), points.x - points.groups.repeat(line.x)
    lower, upper = solver.solve(q - bandwidth, line.slope), solver.solve(q + bandwidth, line.slope)
    gap_at_x = (
        upper.y - lower.y + upper.slope * (line.x - upper.x) - lower.slope * (line.x - lower.x)
    )
    gap = points.groups.repeat(gap_at_x) + points.groups.repeat(upper.slope - lower.slope) * dx
    mean_gap = points.groups.sum(np.abs(gap)) / n
    magnitudes = (
        np.abs(points.y)
        + np.abs(points.groups.repeat(line.y))
        + np.abs(points.groups.repeat(line.slope) * dx)
    )
    is_separated = gap > np.maximum(
        1e-9 * points.groups.repeat(mean_gap), 64 * EPSILON * magnitudes
    )
    density = np.where(is_separated, weights * points.groups.repeat(mean_gap) / gap, 0.0)

    # About the density-weighted mean of x, the bread is diag(total, bread).
    total = points.groups.sum(density)
    center = points.groups.sum(density * dx) / total
    dx -= points.groups.repeat(center)
    bread, squared_weights = points.groups.sum(density * dx * dx), weights * weights
    meat = points.groups.sum(squared_weights * dx * dx)
    # The covariance of the fitted value with the slope only shifts the band's center.
    regression = points.groups.sum(squared_weights * dx) / meat
    fitted_meat = points.groups.sum(
        squared_weights * (1 - points.groups.repeat(regression) * dx) ** 2
    )
    scale = math.sqrt(q * (1 - q)) * mean_gap / (2 * bandwidth)
    slope_se, fitted_se = scale * np.sqrt(meat) / bread, scale * np.sqrt(fitted_meat) / total

    # The two lines coincide for an exact fit, and where ties make the density inestimable.
    has_density = bread > 0
    slope_se, fitted_se, center_offset = np.where(
        has_density, [slope_se, fitted_se, center - regression * bread / total], 0.0
    )
    has_enough_rows = n >= _compute_min_rows(q)
    slope_se, fitted_se = np.where(has_enough_rows, [slope_se, fitted_se], np.nan)
    return EstimatorResult(*line, slope_se, fitted_se, n - 2, center_offset)


def _compute_bandwidth(q: float, n: FloatArray) -> FloatArray:
    """Return Hall and Sheather's (1988) h for `n` rows, halved until `q` ± h is in [0, 1]."""
    z = special.ndtri(q)
    squared_density = math.exp(-z * z) / (2 * math.pi)
    width = (special.ndtri(0.975) ** 2 * 1.5 * squared_density / (2 * z * z + 1) / n) ** (1 / 3)
    return width / 2 ** np.maximum(np.ceil(np.log2(width / min(q, 1 - q))), 0)


QUANTILE = Estimator(
    "quantile",
    "quantile",
    ("rank-score inversion",),
    fit_quantile,
    supported_options=("quantile", "weights"),
    robust_to=("unequal_variance", "non_normal", "outlier", "influential"),
    kind="quantile",
    get_min_rows=lambda options, _: list(map(_compute_min_rows, get_quantiles(options))),
).with_se_variant("nid", fit=fit_quantile_nid, procedures=("sandwich (nid) errors",))
