"""Generalized least squares with AR(1) errors, estimated by REML.

Errors k periods apart have correlation ρ^k, as with nlme's `corAR1(form = ~t)`. Optimization and
all derivatives use θ = atanh ρ.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._distributions.distributions import compute_t_critical
from ..._typing import BoolArray, FloatArray, IntArray
from ..flags import Capability
from ..forecast import AR1ForecastState
from .ar1_likelihood import AdjacentPairs, GLSSolution, RestrictedLikelihood
from .base import Estimator, EstimatorInput, EstimatorResult
from .long_memory import N_BLOCKS, average_blocks, has_long_memory

_MIN_RESIDUAL_DF = 3
# Fewer would widen the interval greatly whenever AR(1) errors are mistaken for long memory.
_MIN_BLOCK_DF = 3
# Errors are treated as a random walk if the first and last have a correlation above this.
_RANDOM_WALK_CORRELATION = 0.9
# Initial values of θ, as fractions of its bound; densest near 0.
_GRID = np.sinh(np.linspace(-3, 3, 25))[:, None] / np.sinh(3)
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4
# Step size of the central differences in θ.
_DELTA = 2e-3
_STENCIL = np.array([[-_DELTA], [0.0], [_DELTA]])


class _CenteredData(NamedTuple):
    """The OLS fit, relative to which the likelihood is evaluated."""

    # Shape (n_lines,).
    mean_x: FloatArray
    mean_y: FloatArray
    # Shape (n_rows,): x minus its line's mean, and the OLS residual.
    dx: FloatArray
    residual: FloatArray


class _TrendErrors(NamedTuple):
    """The errors of each group's trend. Each field has shape (n_groups,)."""

    slope_se: FloatArray
    df: FloatArray
    # The variance that long memory adds to the fitted values, in units of σ².
    added_variance: FloatArray


def fit_ar1(points: EstimatorInput, is_classical: bool = False) -> EstimatorResult:
    """Fit the GLS line to `points` at the ρ that maximizes the restricted likelihood.

    A series with fewer than `_MIN_RESIDUAL_DF` residual df keeps its OLS line, with NaN standard
    errors. Unless `is_classical`, they are widened where `has_long_memory` is True.
    """
    ols, centered = points.ols, _center_by_line(points)
    x_scale, y_scale = np.sqrt(ols.sxx), np.sqrt(ols.sse)
    is_exact = y_scale == 0
    likelihood = RestrictedLikelihood(
        points,
        AdjacentPairs.from_values(centered.dx, x_scale, points.groups),
        AdjacentPairs.from_values(
            centered.residual, np.where(is_exact, 1.0, y_scale), points.groups
        ),
    )
    has_rho = (likelihood.residual_df >= _MIN_RESIDUAL_DF) & ~is_exact
    theta, df = _estimate_theta_and_df(likelihood, np.flatnonzero(has_rho))

    # The solution is a correction to the OLS fit, in units of `x_scale` and `y_scale`.
    fit = likelihood.solve(np.arange(len(theta)), theta[None])
    fit = GLSSolution(*(field[0] for field in fit))
    rho = np.where(has_rho, np.tanh(theta), np.nan)
    is_random_walk = np.maximum(rho, 0.0) ** likelihood.span > _RANDOM_WALK_CORRELATION
    sigma = np.select([has_rho, is_exact], [y_scale * np.sqrt(fit.sigma_squared), 0.0], np.nan)
    slope_change = np.where(has_rho, fit.slope * y_scale / x_scale, 0.0)
    slope_se = sigma * np.sqrt(fit.slope_variance) / x_scale
    errors = _TrendErrors(slope_se, df, np.zeros(len(df)))
    if points.compute_covariance and not is_classical:
        residuals = centered.residual / points.groups.repeat(y_scale)
        if (mask := has_rho & has_long_memory(points, residuals)).any():
            blocks = average_blocks(points, centered.residual / points.groups.repeat(sigma), mask)
            effective_n = likelihood.span * np.exp(-2 * theta)
            errors = _widen_errors(errors, mask, blocks, sigma[mask], effective_n[mask])

    # By the Frisch-Waugh-Lovell theorem, each line is its dummy's fit plus the part of the last
    # line that the dummy leaves unexplained.
    to_lines = points.group_lines.repeat
    dummies = likelihood.compute_dummy_coefficients(theta)
    last_variance, added_variance = to_lines(fit.fitted_variance), to_lines(errors.added_variance)
    unexplained = 1 - dummies.constant
    center_offset = (dummies.x + unexplained * to_lines(fit.center)) * to_lines(x_scale)
    fitted = (dummies.y + unexplained * to_lines(fit.fitted)) * to_lines(y_scale)
    fitted_change = np.where(
        to_lines(has_rho), fitted - to_lines(slope_change) * center_offset, 0.0
    )
    fitted_variance = dummies.variance + unexplained**2 * last_variance + added_variance
    fitted_se = to_lines(sigma) * np.sqrt(fitted_variance)

    last = points.groups.offsets[1:] - 1
    last_dx = centered.dx[last] - fit.center * x_scale
    last_residual = centered.residual[last] - fit.fitted * y_scale - slope_change * last_dx
    forecast = AR1ForecastState(
        rho=to_lines(rho),
        is_random_walk=to_lines(is_random_walk.astype(np.float64)),
        df=to_lines(likelihood.residual_df),
        sigma=to_lines(sigma),
        slope_se=to_lines(errors.slope_se),
        last_residual=to_lines(np.where(has_rho, last_residual, 0.0)),
        center_offset=center_offset,
        last_dx=to_lines(last_dx),
        last_variance=last_variance + added_variance,
        difference_variance=dummies.variance + dummies.constant**2 * last_variance,
        difference_covariance=-dummies.constant * last_variance,
    )
    return EstimatorResult(
        x=centered.mean_x,
        y=centered.mean_y + fitted_change,
        slope=ols.slope + slope_change,
        slope_se=errors.slope_se,
        fitted_se=np.where(to_lines(is_random_walk), np.nan, fitted_se),
        df=errors.df,
        sigma_df=df,
        center_offset=center_offset,
        sigma=sigma,
        columns={"rho": rho, "sigma": sigma},
        forecast=forecast,
        procedure=((errors.slope_se > slope_se) | (errors.added_variance > 0)).astype(np.int64),
    )


def _widen_errors(
    errors: _TrendErrors,
    mask: BoolArray,
    blocks: EstimatorInput,
    sigma: FloatArray,
    effective_n: FloatArray,
) -> _TrendErrors:
    """Replace `errors` by those of an AR(1) fit to block means, wherever they are wider.

    Only the fraction of the slope's information that lies between blocks is re-estimated. It is
    about 1 for a trend, and about 0 for an x that varies rapidly, whose error long memory does not
    affect.

    Parameters
    ----------
    mask : bool array of shape (n_groups,)
        The groups of `blocks`.
    blocks : EstimatorInput
        The result of `average_blocks`, for residuals in units of `sigma`.
    sigma, effective_n : float64 arrays of shape (n_selected,)
        `effective_n` is the number of periods times (1 − ρ) / (1 + ρ).
    """
    x_norm, y_norm = (np.sqrt(blocks.groups.sum(values**2)) for values in (blocks.x, blocks.y))
    likelihood = RestrictedLikelihood(
        blocks,
        AdjacentPairs.from_values(blocks.x, x_norm, blocks.groups),
        AdjacentPairs.from_values(blocks.y, y_norm, blocks.groups),
    )
    block_theta, block_df = _estimate_theta_and_df(
        likelihood, np.flatnonzero((x_norm > 0) & (y_norm > 0))
    )
    fit = likelihood.solve(np.arange(len(x_norm)), block_theta[None])
    block_variance = fit.sigma_squared[0] * y_norm**2
    block_df = np.maximum(block_df, _MIN_BLOCK_DF)

    # The slope's variances are in units of (σ / x_norm)². A linear trend of unit variance has the
    # information m + 3 + 3/m, where m is `effective_n`.
    se, df = errors.slope_se[mask], errors.df[mask]
    variance = (se / sigma * x_norm) ** 2
    fraction = np.minimum((effective_n + 3 + 3 / effective_n) * variance / N_BLOCKS, 1.0)
    within, between = 1 - fraction, fraction**2 * block_variance * fit.slope_variance[0] / variance
    wide_se = se * np.sqrt(within + between)
    wide_df = (within + between) ** 2 / (within**2 / df + between**2 / block_df)
    is_wider = (wide_se > se) & (
        compute_t_critical(wide_df, 0.025) * wide_se > compute_t_critical(df, 0.025) * se
    )
    # The variance of the mean is at most that of one row.
    mean_variance = np.minimum(block_variance * fit.fitted_variance[0], 1.0)
    widened = np.array(errors)
    widened[:2, mask] = np.where(is_wider, [wide_se, wide_df], [se, df])
    widened[2, mask] = np.fmax(mean_variance - 1 / (1 + effective_n), 0.0)
    return _TrendErrors(*widened)


def _center_by_line(points: EstimatorInput) -> _CenteredData:
    """Center x and the OLS residuals of `points` within each line (a group or a season)."""
    ols, line = points.ols, points.line_codes
    if line is None:
        return _CenteredData(ols.x, ols.y, *points.compute_ols_deviations())
    sizes = points.lines.sizes
    mean_x, mean_y = np.bincount(line, points.x) / sizes, np.bincount(line, points.y) / sizes
    dx = points.x - mean_x[line]
    residual = points.y - mean_y[line] - points.groups.repeat(ols.slope) * dx
    return _CenteredData(mean_x, mean_y, dx, residual)


def _estimate_theta_and_df(
    likelihood: RestrictedLikelihood, groups: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Estimate θ and the slope's df from `likelihood` in `groups`; elsewhere θ is 0."""
    theta, df = np.zeros(len(likelihood.span)), likelihood.residual_df.copy()
    if len(groups):
        # At this bound 1 − |ρ| = 1e-4 / span, where the slope and its SE have converged.
        bound = np.log(2e4 * likelihood.span[groups]) / 2
        theta[groups] = _maximize_likelihood(likelihood, groups, bound)
        df[groups] = _compute_satterthwaite_df(likelihood, groups, theta[groups], bound)
    return theta, df


def _maximize_likelihood(
    likelihood: RestrictedLikelihood, groups: IntArray, bound: FloatArray
) -> FloatArray:
    """Return the θ in [-`bound`, `bound`] that maximizes `likelihood` in each of `groups`.

    The likelihood can be multimodal, so every local maximum on a grid is refined. `groups`, `bound`
    and the result have shape (n_selected,).
    """
    grid = _GRID * bound
    log_likelihoods = np.nan_to_num(likelihood.solve(groups, grid).log_likelihood, nan=-np.inf)
    is_local_max = np.ones(log_likelihoods.shape, np.bool_)
    is_local_max[1:] &= log_likelihoods[1:] > log_likelihoods[:-1]
    is_local_max[:-1] &= log_likelihoods[:-1] >= log_likelihoods[1:]
    peak_groups, peak_indices = np.nonzero(is_local_max.T)
    low = grid[np.maximum(peak_indices - 1, 0), peak_groups]
    high = grid[np.minimum(peak_indices + 1, len(grid) - 1), peak_groups]
    theta, log_likelihood = _refine_local_maxima(
        likelihood, groups[peak_groups], grid[peak_indices, peak_groups], low, high
    )
    descending = np.lexsort((-log_likelihood, peak_groups))
    return theta[descending[peak_groups.searchsorted(np.arange(len(groups)))]]


def _refine_local_maxima(
    likelihood: RestrictedLikelihood,
    groups: IntArray,
    theta: FloatArray,
    low: FloatArray,
    high: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Maximize the likelihood from `theta` within [low, high]; return θ and the log-likelihood.

    Uses Newton's method, with bisection where a step would leave the bracket. All arrays have shape
    (n_maxima,). `theta`, `low` and `high` are updated in place.
    """
    log_likelihood, active = np.empty(len(theta)), np.arange(len(theta))
    for _ in range(_MAX_ITERATIONS):
        current = theta[active]
        before, at, after = likelihood.solve(groups[active], current + _STENCIL).log_likelihood
        is_increasing, curvature = after > before, 2 * at - before - after
        low[active[is_increasing]], high[active[~is_increasing]] = (
            current[is_increasing],
            current[~is_increasing],
        )
        newton = current + _DELTA * (after - before) / (2 * curvature)
        is_bracketed = (curvature > 0) & (low[active] <= newton) & (newton <= high[active])
        theta[active] = np.where(is_bracketed, newton, (low[active] + high[active]) / 2)
        log_likelihood[active] = at
        active = active[np.abs(theta[active] - current) > _TOLERANCE]
        if not len(active):
            break
    return theta, log_likelihood


def _compute_satterthwaite_df(
    likelihood: RestrictedLikelihood, groups: IntArray, theta: FloatArray, bound: FloatArray
) -> FloatArray:
    """Compute the slope's Satterthwaite df at `theta`, accounting for estimated σ and ρ.

    If the slope's estimated variance V were a multiple of χ²(ν), Var(log V) would be about 2/ν.
    So ν = 2 / Var(log V), and that variance has two terms:

    - For known ρ, V is such a multiple with the m residual degrees of freedom, which gives 2/m.
    - The estimate of θ has variance 1/|ℓ''|, where ℓ is the profile log-likelihood. By the delta
      method this adds (d log V/dθ)² / |ℓ''|. V uses the profiled σ, which makes the two terms
      uncorrelated.

    ν is at least 1. At ρ = 1 it is m, since ρ is then fixed at its bound. As ρ = 1 is the worst
    case, ν is raised until the 95% interval is no wider than a random walk's. `groups`, `theta`,
    `bound` and the result have shape (n_selected,).
    """
    residual_df = likelihood.residual_df[groups]
    fits = likelihood.solve(groups, np.vstack([theta + _STENCIL, bound]))
    before, at, after, _ = fits.log_likelihood
    v_before, v_at, v_after, v_random_walk = fits.sigma_squared * fits.slope_variance
    # The step size cancels in this ratio.
    theta_term = (np.log(v_after / v_before) / 2) ** 2 / np.abs(2 * at - before - after)
    df = np.fmax(2 / (2 / residual_df + theta_term), 1.0)

    is_worst_case = (theta >= bound) | (v_at >= v_random_walk)
    max_t = compute_t_critical(residual_df, 0.025) * np.sqrt(v_random_walk / v_at)
    # `stdtridf` is slow, so two cheaper upper bounds on t filter the groups first.
    limited = np.flatnonzero(~is_worst_case & (max_t < 1.96 + 11 / df))
    limited = limited[max_t[limited] < compute_t_critical(np.floor(df[limited]), 0.025)]
    df[limited] = np.fmax(df[limited], special.stdtridf(0.975, max_t[limited]))
    return np.where(is_worst_case, residual_df, np.minimum(df, residual_df))


AR1 = Estimator(
    "ar1",
    "AR(1)",
    ("AR(1) errors, by REML", "AR(1) errors, widened for longer memory"),
    fit_ar1,
    supported_options=("season",),
    capabilities=Capability.TEST
    | Capability.T_DISTRIBUTION
    | Capability.ADJUSTED_DF
    | Capability.SIGMA,
    extra_columns=("rho",),
    requires_time_order=True,
    robust_to=("autocorrelation",),
    get_min_rows=lambda options, n_coefficients: n_coefficients + _MIN_RESIDUAL_DF,
    has_ar1_errors=True,
).with_se_variant("classical", fit=partial(fit_ar1, is_classical=True))
