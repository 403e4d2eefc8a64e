"""York regression (York, Evensen, Martínez and Delgado, 2004), for per-point errors in x and y.

It minimizes χ²(b) = Σw(y - a - b·x)², where w = 1 / (yerr² + b²·xerr²) and the intercept a is
profiled out. With unequal errors χ² can have several local minima, and York's iteration may
converge to any of them or cycle. This module therefore searches all slopes that a lower bound on χ²
does not exclude.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._jit.dispatcher import NoAllocKernel, register_inline, register_subroutine, to_unsigned
from ..._typing import FloatArray, IntArray
from ..flags import Capability
from .base import Estimator, EstimatorInput, EstimatorResult

# Maximum factor by which a row's weight changes between consecutive candidate slopes.
_MAX_WEIGHT_RATIO = 1.3
_MAX_ITERATIONS = 200
_ROW_COST = 12  # relative to one row of OLS


class PointsWithVariances(NamedTuple):
    """One group's points and their error variances, each of shape (n_rows,)."""

    x: FloatArray
    y: FloatArray
    x_variance: FloatArray
    y_variance: FloatArray


class ProfileFit(NamedTuple):
    """The weighted fit at a fixed slope, with the intercept profiled out."""

    slope: float
    chi_squared: float
    weight: float
    x_mean: float
    y_mean: float
    sxx: float
    # Σw(x - x_mean)·residual.
    sxr: float
    # Weighted mean of x adjusted onto the line, minus `x_mean`.
    adjusted_mean: float
    # Weighted sum of squares of the adjusted x: the reciprocal of the slope's variance.
    information: float
    # -(dχ²/d slope) / 2.
    descent: float


_PROFILE_FIT_SIZE = len(ProfileFit._fields)


def fit_york(points: EstimatorInput) -> EstimatorResult:
    """Fit York's line to `points` at the global minimum of χ²."""
    assert points.xerr is not None
    assert points.yerr is not None
    x_unit, y_unit = points.compute_scale_factors()
    xerr, yerr = (
        points.xerr / points.groups.repeat(x_unit),
        points.yerr / points.groups.repeat(y_unit),
    )
    error_unit = points.groups.max(np.maximum(xerr, yerr))
    out = np.empty((len(x_unit), _PROFILE_FIT_SIZE))
    _fit_groups(
        points.x / points.groups.repeat(x_unit),
        points.y / points.groups.repeat(y_unit),
        (xerr / points.groups.repeat(error_unit)) ** 2,
        (yerr / points.groups.repeat(error_unit)) ** 2,
        points.groups.offsets,
        points.ols.slope * x_unit / y_unit,
        out,
        estimated_cost=_ROW_COST * points.total_row_count,
    )
    best = ProfileFit(*out.T)
    return EstimatorResult(
        x=best.x_mean * x_unit,
        y=best.y_mean * y_unit,
        slope=best.slope * y_unit / x_unit,
        slope_se=error_unit * y_unit / x_unit / np.sqrt(best.information),
        fitted_se=error_unit * y_unit / np.sqrt(best.weight),
        df=np.full(len(out), np.inf),
        center_offset=best.adjusted_mean * x_unit,
        columns={"chi_squared": best.chi_squared / error_unit / error_unit},
    )


@NoAllocKernel
def _fit_groups(
    x: FloatArray,
    y: FloatArray,
    x_variance: FloatArray,
    y_variance: FloatArray,
    offsets: IntArray,
    initial_slopes: FloatArray,
    out: FloatArray,
) -> None:
    """Minimize χ² in each group.

    Four searches cover all slopes: positive and negative, shallow and steep. Steep slopes are
    searched as shallow ones with x and y swapped, which leaves χ² unchanged.

    Parameters
    ----------
    x, y, x_variance, y_variance : float64 arrays of shape (n_rows,)
    offsets : int64 array of shape (n_groups + 1,)
    initial_slopes : float64 array of shape (n_groups,)
        Their χ² is the initial upper bound.
    out : float64 array of shape (n_groups, _PROFILE_FIT_SIZE)
        Receives the fields of each group's optimal `ProfileFit`.
    """
    for group in range(len(initial_slopes)):
        rows = slice(offsets[group], offsets[group + 1])
        data = PointsWithVariances(x[rows], y[rows], x_variance[rows], y_variance[rows])
        swapped = PointsWithVariances(data.y, data.x, data.y_variance, data.x_variance)
        x_total = y_total = 0.0
        for i in range(len(data.x)):
            x_total, y_total = x_total + data.x_variance[i], y_total + data.y_variance[i]
        # Any boundary between shallow and steep gives the same result; the fastest is the slope at
        # which both errors contribute equally. The searches overlap in case a minimum lies on it.
        boundary = min(max(math.sqrt(y_total / x_total), 1e-3), 1e3)
        slope, min_chi_squared = math.nan, math.inf
        upper_bound = _evaluate_slope(data, initial_slopes[group]).chi_squared
        for start in (1.05, -1.05):
            shallow = _search_slope_range(data, start * boundary, min(min_chi_squared, upper_bound))
            if shallow.chi_squared < min_chi_squared:
                slope, min_chi_squared = shallow.slope, shallow.chi_squared
            steep = _search_slope_range(
                swapped, start / boundary, min(min_chi_squared, upper_bound)
            )
            if steep.chi_squared < min_chi_squared:
                is_vertical = steep.slope * steep.slope * steep.sxx <= 1e-24 * steep.chi_squared
                slope, min_chi_squared = (
                    math.nan if is_vertical else 1 / steep.slope,
                    steep.chi_squared,
                )
        best = _evaluate_slope(data, slope)
        for field in range(_PROFILE_FIT_SIZE):
            out[group, field] = best[field]


@register_subroutine
def _search_slope_range(data: PointsWithVariances, start: float, upper_bound: float) -> ProfileFit:
    """Return the lowest local minimum of χ² between the slopes `start` and 0.

    Minima above `upper_bound` may be skipped. Weights are nearly constant within a step (see
    `_MAX_WEIGHT_RATIO`). χ² is then quadratic, so a step contains a minimum if the derivative
    changes sign.
    """
    # The row with the smallest ratio has the fastest-changing weight, 1 / (ratio + slope²).
    min_variance_ratio = math.inf
    for i in range(len(data.x)):
        min_variance_ratio = min(min_variance_ratio, data.y_variance[i] / data.x_variance[i])
    sign = 1.0 if start > 0 else -1.0
    # A row with no error in y has an infinite weight at a slope of 0.
    end = 0.0 if min_variance_ratio > 0 else 1e-15 * abs(start)
    best = ProfileFit(math.nan, math.inf, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    outer = _evaluate_slope(data, start)
    while abs(outer.slope) > end:
        upper_bound = min(upper_bound, outer.chi_squared)
        feasible_slope = _bound_feasible_slope(outer, sign, upper_bound)
        if not feasible_slope >= 0:
            break
        next_slope = math.sqrt(
            max((min_variance_ratio + outer.slope**2) / _MAX_WEIGHT_RATIO - min_variance_ratio, 0.0)
        )
        inner = _evaluate_slope(
            data, sign * min(feasible_slope, next_slope if min_variance_ratio < math.inf else 0.0)
        )
        if sign * outer.descent <= 0 <= sign * inner.descent:
            minimum = _refine_minimum(data, inner, outer)
            if minimum.chi_squared < best.chi_squared:
                best, upper_bound = minimum, min(upper_bound, minimum.chi_squared)
        outer = inner
    return best


@register_inline
def _bound_feasible_slope(trial: ProfileFit, sign: float, upper_bound: float) -> float:
    """Return the largest |slope| between `trial.slope` and 0 where χ² may be below `upper_bound`.

    The result is negative if there is none. Weights do not decrease as the slope nears 0, so those
    of `trial` give the lower bound χ² ≥ χ²₀ - 2·sxr·d + sxx·d² at the slope `trial.slope` + d.
    """
    excess = trial.chi_squared * (1 - 1e-12) - upper_bound  # with a margin for rounding error
    discriminant = trial.sxr * trial.sxr - trial.sxx * excess
    if not discriminant >= 0:
        return -1.0
    root = math.sqrt(discriminant)
    if sign * trial.sxr - root > 0:  # the lower bound is below `upper_bound` only at steeper slopes
        return -1.0
    return abs(trial.slope) + (sign * trial.sxr + root) / trial.sxx


@register_inline
def _refine_minimum(data: PointsWithVariances, first: ProfileFit, second: ProfileFit) -> ProfileFit:
    """Find the root of York's update between `first` and `second`, by secant with bisection."""
    low, high = min(first.slope, second.slope), max(first.slope, second.slope)
    trial, previous = first, second
    for _ in range(_MAX_ITERATIONS):
        step, previous_step = (
            trial.descent / trial.information,
            previous.descent / previous.information,
        )
        # A relative tolerance fails at a slope of 0, so the residual scale is a lower limit.
        scale = max(abs(trial.slope), 1e-3 * math.sqrt(trial.chi_squared / trial.information))
        if trial.descent == 0 or min(abs(step), high - low) <= 4e-16 * scale:
            break
        slope = trial.slope + step * (trial.slope - previous.slope) / (previous_step - step)
        if not low < slope < high:
            slope = (low + high) / 2
        trial, previous = _evaluate_slope(data, slope), trial
        if trial.descent > 0:
            low = slope
        else:
            high = slope
    return trial


@register_subroutine
def _evaluate_slope(data: PointsWithVariances, slope: float) -> ProfileFit:
    """Compute the `ProfileFit` at `slope` in two passes: weighted means, then centered sums."""
    x, y, x_variance, y_variance = data
    total = x_mean = y_mean = 0.0
    for row in range(len(x)):
        i = to_unsigned(row)
        weight = 1.0 / (y_variance[i] + slope * slope * x_variance[i])
        total = total + weight
        x_mean = x_mean + weight * x[i]
        y_mean = y_mean + weight * y[i]
    x_mean, y_mean = x_mean / total, y_mean / total
    chi_squared = sxx = sxr = adjusted_sum = adjusted_squares = descent = 0.0
    for row in range(len(x)):
        i = to_unsigned(row)
        weight = 1.0 / (y_variance[i] + slope * slope * x_variance[i])
        dx, dy = x[i] - x_mean, y[i] - y_mean
        residual = dy - slope * dx
        adjusted = weight * (dx * y_variance[i] + slope * dy * x_variance[i])  # York's β
        chi_squared = chi_squared + weight * residual * residual
        sxx = sxx + weight * dx * dx
        sxr = sxr + weight * dx * residual
        adjusted_sum = adjusted_sum + weight * adjusted
        adjusted_squares = adjusted_squares + weight * adjusted * adjusted
        descent = descent + weight * adjusted * residual
    adjusted_mean = adjusted_sum / total
    information = adjusted_squares - adjusted_sum * adjusted_mean
    return ProfileFit(
        slope, chi_squared, total, x_mean, y_mean, sxx, sxr, adjusted_mean, information, descent
    )


YORK = Estimator(
    "york",
    "York",
    ("known errors in x and y",),
    fit_york,
    required_options=("xerr", "yerr"),
    capabilities=Capability.TEST
    | Capability.T_DISTRIBUTION
    | Capability.ADJUSTED_DF
    | Capability.KNOWN_VARIANCE,
    kind="symmetric",
)
