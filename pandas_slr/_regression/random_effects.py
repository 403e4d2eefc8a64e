"""The random-effects model of the groups' slopes: their mean, variance and shrunk values.

Each slope is its true value plus a sampling error, and the true values are normal with variance
τ². Every x and y has its own model. Arrays of slopes have shape (n_models, n_groups), and arrays
of parameters have shape (n_models, 1).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._data.fit_index import FitIndex
from .._distributions.distributions import compute_t_critical
from .._typing import BoolArray, FloatArray
from .._warnings import emit_warning
from .covariance.base import ClusterScores

# With fewer groups, the adjusted likelihood of τ² has no maximum.
_MIN_SHRINKAGE_GROUPS = 4
# Above this, too little of the sampling error is independent to estimate it.
_MAX_CORRELATION = 0.99
_N_REWEIGHTINGS = 2
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-10
# The floor of a standardized variance, which keeps the cube of its inverse finite.
_MIN_VARIANCE = 1e-80


class GroupSlopes(NamedTuple):
    """The input of the model, in the reported units."""

    slope: FloatArray
    se: FloatArray
    df: FloatArray  # of `se`; infinite if it is known
    unit_se: FloatArray  # the least-squares standard error at σ = 1
    # The groups from which the parameters are estimated.
    is_included: BoolArray
    # The mean correlation between the sampling errors of two groups.
    correlation: FloatArray | float = 0.0


class MeanSlope(NamedTuple):
    """The distribution of the true slopes. The fields are columns of `compare`."""

    mean_slope: FloatArray
    mean_slope_se: FloatArray
    mean_slope_low: FloatArray
    mean_slope_high: FloatArray
    slope_sd: FloatArray


class _StandardizedSlopes(NamedTuple):
    """Slopes minus `center`, divided by `scale`, so that no power of a variance overflows."""

    value: FloatArray
    # The independent part of the sampling variance; infinite for a group that is not included.
    variance: FloatArray
    n_groups: FloatArray
    center: FloatArray
    scale: FloatArray


def estimate_mean_slope(slopes: GroupSlopes, confidence_level: float) -> MeanSlope:
    """Estimate the mean and τ of `slopes`, with shape (n_models,); NaN for fewer than 2 groups.

    τ² is the REML estimate. The standard error is Knapp and Hartung's (2003), with their lower
    bound of 1 on the variance factor.
    """
    data = _standardize_slopes(slopes)
    tau_squared = _estimate_between_variance(data, is_adjusted=False)
    weight, total_weight, mean = _compute_weighted_mean(data, tau_squared)
    df = np.where(data.n_groups > 1, data.n_groups - 1, np.nan)
    variance_factor = np.maximum(_sum_groups(weight * (data.value - mean) ** 2) / df, 1.0)
    common_se = _average_common_se(slopes, data, weight / total_weight)
    se = np.sqrt(variance_factor / total_weight + common_se**2) * data.scale
    margin = compute_t_critical(df[:, 0], (1 - confidence_level) / 2)[:, None] * se
    mean = data.center + mean * data.scale
    columns = mean, se, mean - margin, mean + margin, np.sqrt(tau_squared) * data.scale
    return MeanSlope(*np.where(df > 0, columns, np.nan)[:, :, 0])


def shrink_slopes(slopes: GroupSlopes, confidence_level: float) -> FloatArray:
    """Return the empirical Bayes `slopes` and their limits at `confidence_level`, stacked.

    τ² maximizes the restricted likelihood times τ² (Morris and Tang, 2011), so it is never 0, where
    the intervals would collapse. The posterior variance includes the uncertainty of the mean and
    of each shrinkage factor. A model with fewer than 4 groups is NaN.
    """
    slopes, data, tau_squared = _fit_reweighted_model(moderate_standard_errors(slopes))
    weight, total_weight, mean = _compute_weighted_mean(data, tau_squared)
    information = 1 + tau_squared**2 * _compute_information(weight, total_weight)

    variance = (slopes.se / np.where(data.scale > 0, data.scale, 1.0)) ** 2
    independent_variance = (1 - slopes.correlation) * variance
    reliability = tau_squared / (tau_squared + independent_variance)
    shrinkage = independent_variance / (tau_squared + independent_variance)
    deviation = slopes.slope - (data.center + mean * data.scale)
    estimate = slopes.slope - shrinkage * deviation

    common_se = reliability * np.sqrt(slopes.correlation * variance)
    common_se += shrinkage * _average_common_se(slopes, data, weight / total_weight)
    known_factor_variance = shrinkage * tau_squared + shrinkage**2 / total_weight + common_se**2
    product = shrinkage * reliability
    se = np.hypot(
        np.sqrt(known_factor_variance) * data.scale,
        product / np.sqrt(information + product) * deviation,
    )
    # The excess of t over z is proportional to 1/df, and so to the square of the fraction of the
    # posterior variance that depends on the estimated sampling variance.
    tail = (1 - confidence_level) / 2
    z, t = -special.ndtri(tail), compute_t_critical(slopes.df.ravel(), tail).reshape(se.shape)
    margin = (z + (t - z) * reliability**2) * se
    columns = estimate, estimate - margin, estimate + margin
    is_defined = (data.n_groups >= _MIN_SHRINKAGE_GROUPS) & ~np.isnan(margin)
    _validate_shrinkage(slopes, is_defined)
    return np.where(is_defined, columns, np.nan)


def _validate_shrinkage(slopes: GroupSlopes, is_defined: BoolArray) -> None:
    """Raise ValueError if `is_defined` is all False; warn if False for any non-NaN `slopes`."""
    requirement = (
        f"shrink=True requires at least {_MIN_SHRINKAGE_GROUPS} groups with a slope, and a "
        "positive standard error in at least one"
    )
    has_slope = ~np.isnan(slopes.slope)
    if is_defined.size and not is_defined.any():
        raise ValueError(
            f"{requirement}; got {has_slope.sum(axis=1).max():,} with a slope and "
            f"{(slopes.se > 0).sum(axis=1).max():,} with a standard error. Pass a `by` with more "
            "groups or more rows per group, or use the unpooled slopes."
        )
    if count := np.count_nonzero(has_slope & ~is_defined):
        emit_warning(f"shrunk_slope is NaN for {count:,} fits: for each x and y, {requirement}.")


def compute_mean_correlation(
    scores: ClusterScores, se: FloatArray, fit_index: FitIndex
) -> FloatArray:
    """Return each model's mean correlation between two slopes, which shared clusters induce.

    `se` has shape (n_fits,), on the scale of `scores`, and is NaN for an excluded fit. The square
    of a cluster's summed scores holds the products of all pairs, so no matrix is formed.
    """
    n_models = fit_index.fits_per_group
    standardized = np.where(se[scores.fit] > 0, scores.score / se[scores.fit], 0.0)
    models = fit_index.get_offset(scores.fit)
    cells, keys = pd.factorize(pd.factorize(scores.key)[0] * n_models + models)
    sums = np.bincount(cells, standardized)
    products = sums * sums - np.bincount(cells, standardized * standardized)
    n_groups = _sum_groups(fit_index.unravel_groups(se > 0))
    total = np.bincount(keys % n_models, products, n_models)[:, None]
    return np.clip(total / np.maximum(n_groups * (n_groups - 1), 1), 0.0, _MAX_CORRELATION)


def moderate_standard_errors(slopes: GroupSlopes) -> GroupSlopes:
    """Shrink each residual variance (`se` / `unit_se`)² toward a common prior (Smyth, 2004).

    Otherwise a small group whose standard error is underestimated would get a large weight and no
    shrinkage. A group without a standard error gets the prior variance, and a known one is kept.
    """
    sigma = slopes.se / slopes.unit_se
    has_se = np.isfinite(sigma) & (slopes.df > 0)
    is_known = has_se & (slopes.df == np.inf)
    df = np.where(has_se & ~is_known, slopes.df, 0.0)
    prior_sigma, prior_df = _estimate_variance_prior(
        sigma, df, slopes.is_included & (df > 0) & (sigma > 0)
    )
    ratio = np.where(df > 0, sigma / prior_sigma, 0.0)
    se = slopes.unit_se * prior_sigma * np.sqrt((prior_df + df * ratio**2) / (prior_df + df))
    is_kept = is_known | np.isnan(prior_sigma)  # no prior exists if all fits are exact
    se = np.where(is_kept, np.where(has_se, slopes.se, np.nan), se)
    return slopes._replace(
        se=se,
        df=np.where(is_kept, slopes.df, prior_df + df),
        is_included=slopes.is_included & np.isfinite(se),
    )


def _estimate_variance_prior(
    sigma: FloatArray, df: FloatArray, mask: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the scale and df of an inverse χ² prior, from the moments of log `sigma`² in `mask`.

    The prior's df is at most the sum of `df`, which is that of a pooled variance.
    """
    flat_codes, half_df = pd.factorize(np.where(mask, df / 2, 1.0).ravel())
    codes, count = flat_codes.reshape(df.shape), _sum_groups(mask)
    bias = (special.digamma(half_df) - np.log(half_df))[codes]
    log_variance = np.where(mask, 2 * np.log(sigma) - bias, 0.0)
    mean = _sum_groups(log_variance) / count
    sampling_variance = _sum_groups(mask * special.zeta(2, half_df)[codes]) / count
    excess = _sum_groups(mask * (log_variance - mean) ** 2) / (count - 1) - sampling_variance
    half_prior_df = np.fmin(_invert_trigamma(excess), _sum_groups(mask * df) / 2)
    prior_bias = special.digamma(half_prior_df) - np.log(half_prior_df)
    return np.exp((mean + prior_bias) / 2), 2 * half_prior_df


def _invert_trigamma(value: FloatArray) -> FloatArray:
    """Solve ψ′(y) = `value` by Newton's method on 1/ψ′; NaN unless `value` is positive."""
    value = np.where(value > 0, value, np.nan)
    y = (1 + np.sqrt(1 + 4 * value)) / (2 * value)  # from ψ′(y) < 1/y + 1/y²
    for _ in range(4):
        trigamma = special.zeta(2, y)
        y -= trigamma * (1 - trigamma / value) / (2 * special.zeta(3, y))
    return y


def _fit_reweighted_model(
    slopes: GroupSlopes,
) -> tuple[GroupSlopes, _StandardizedSlopes, FloatArray]:
    """Return `slopes` with updated standard errors, their standardized form, and the adjusted τ².

    A sampling error divided by an estimated standard error follows Student's t. As in the EM
    algorithm for t, the expected squared error adds one degree of freedom to each variance. Without
    that, an outlying small group would inflate τ² and be shrunk too little.
    """
    updated, data = slopes, _standardize_slopes(slopes)
    tau_squared = _estimate_between_variance(data, is_adjusted=True)
    for _ in range(_N_REWEIGHTINGS):
        mean = data.center + _compute_weighted_mean(data, tau_squared)[2] * data.scale
        tau = np.sqrt(tau_squared) * data.scale
        shrinkage = 1 / (1 + (tau / updated.se) ** 2)
        error = np.hypot(shrinkage * (slopes.slope - mean), np.sqrt(shrinkage) * tau)
        se = slopes.se * np.sqrt(1 + ((error / slopes.se) ** 2 - 1) / (slopes.df + 1))
        updated = slopes._replace(se=np.where(np.isnan(se), slopes.se, se))
        data = _standardize_slopes(updated)
        tau_squared = _estimate_between_variance(data, is_adjusted=True)
    return updated, data, tau_squared


def _standardize_slopes(slopes: GroupSlopes) -> _StandardizedSlopes:
    mask = slopes.is_included
    n_groups = _sum_groups(mask)
    # The most precise slope, so that an imprecise outlier costs the others no digits.
    se = np.where(mask, slopes.se, np.inf)
    is_most_precise = mask & (se == se.min(axis=1, keepdims=True, initial=np.inf))
    center = slopes.slope.max(axis=1, keepdims=True, where=is_most_precise, initial=-np.inf)
    deviation = np.where(mask, slopes.slope - center, 0.0)
    scale = (np.abs(deviation) + se).max(axis=1, keepdims=True, where=mask, initial=0.0)
    divisor = np.where(scale > 0, scale, 1.0)
    variance = np.maximum((1 - slopes.correlation) * (se / divisor) ** 2, _MIN_VARIANCE)
    return _StandardizedSlopes(deviation / divisor, variance, n_groups, center, scale)


def _estimate_between_variance(data: _StandardizedSlopes, is_adjusted: bool) -> FloatArray:
    """Maximize the restricted likelihood of τ² for `data`, multiplied by τ² if `is_adjusted`.

    The secant method finds the root of Fisher's scoring step, and bisection replaces an iterate
    that leaves the bracket. It starts from the variance of the slopes, since a few precise groups
    that agree can create a local maximum at 0.
    """
    min_variance = data.variance.min(axis=1, keepdims=True, initial=np.inf)
    is_active = data.n_groups >= (_MIN_SHRINKAGE_GROUPS if is_adjusted else 2)
    estimate = _sum_groups(data.value**2) / data.n_groups + min_variance
    low, high = np.zeros_like(estimate), np.full_like(estimate, np.inf)
    previous = previous_step = np.full_like(estimate, np.nan)
    for _ in range(_MAX_ITERATIONS):
        step = _compute_scoring_step(data, estimate, is_adjusted)
        is_active &= ~(np.abs(step) <= _TOLERANCE * estimate) & (estimate > 0)
        is_active &= high - low > _TOLERANCE * estimate
        if not is_active.any():
            break
        low, high = np.where(step > 0, estimate, low), np.where(step > 0, high, estimate)
        secant_factor = (previous - estimate) / (step - previous_step)
        candidate = estimate + step * np.where(secant_factor > 0, secant_factor, 1.0)
        midpoint = np.where(low > 0, np.sqrt(low * high), high / 8)
        candidate = np.where((candidate > low) & (candidate < high), candidate, midpoint)
        if not is_adjusted:
            candidate[(estimate + step <= 0) & (low == 0) & (estimate < min_variance / 100)] = 0.0
        previous, previous_step = estimate, step
        estimate = np.where(is_active, candidate, estimate)
    return estimate


def _compute_scoring_step(
    data: _StandardizedSlopes, tau_squared: FloatArray, is_adjusted: bool
) -> FloatArray:
    """Return the step from `tau_squared` to the maximum of the quadratic approximation."""
    weight, total_weight, mean = _compute_weighted_mean(data, tau_squared)
    weighted_residual = weight * (data.value - mean)
    trace = total_weight - _sum_products(weight, weight) / total_weight
    score = (_sum_products(weighted_residual, weighted_residual) - trace) / 2
    information = _compute_information(weight, total_weight)
    if not is_adjusted:
        return score / information
    return (score + 1 / tau_squared) / (information + 1 / tau_squared**2)


def _compute_weighted_mean(
    data: _StandardizedSlopes, tau_squared: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights 1 / (variance + `tau_squared`), their sum, and the mean of `data`."""
    weight = 1 / (data.variance + tau_squared)
    total_weight = _sum_groups(weight)
    return weight, total_weight, _sum_products(weight, data.value) / total_weight


def _compute_information(weight: FloatArray, total_weight: FloatArray) -> FloatArray:
    """Return the expected REML information about τ², from `weight` and `total_weight`."""
    square = weight * weight
    square_sum, cube_sum = _sum_groups(square), _sum_products(square, weight)
    return (square_sum - 2 * cube_sum / total_weight + (square_sum / total_weight) ** 2) / 2


def _average_common_se(
    slopes: GroupSlopes, data: _StandardizedSlopes, fraction: FloatArray
) -> FloatArray | float:
    """Return the standard deviation of the shared error in the mean with weights `fraction`."""
    if not np.any(slopes.correlation):
        return 0.0
    independent_se = np.sqrt(np.where(slopes.is_included, data.variance, 0.0))
    odds = slopes.correlation / (1 - slopes.correlation)
    return np.sqrt(odds) * _sum_products(fraction, independent_se)


def _sum_groups(values: Any) -> FloatArray:
    return values.sum(axis=1, keepdims=True)


def _sum_products(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", first, second)[:, None]
