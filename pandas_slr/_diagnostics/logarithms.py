"""Evaluate log transforms of x and y, for fits with curvature or heteroskedasticity."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._regression.results import RegressionResults
from .._typing import BoolArray, FloatArray, IntArray
from .curvature import FOLLOW_UP_ALPHA, CurvatureTest, run_curvature_test
from .diagnose import Diagnostics
from .refit import OptionUpdate, Refitter
from .residuals import ResidualReader, Residuals, remove_projection, to_unit_norm
from .violations import MIN_PARTIAL_R2, has_standard_error

LOG_TRANSFORMS: tuple[OptionUpdate, ...] = (
    {"logy": True},
    {"logx": True},
    {"logx": True, "logy": True},
)
# The fraction of the curvature that a transform may leave, by whether it is still significant.
_MAX_REMAINDER_SIGNIFICANT, _MAX_REMAINDER_INSIGNIFICANT = 0.25, 0.5
_MIN_X_VARIATION = 0.05  # coefficient of variation
_MAX_REMAINING_AUTOCORRELATION = 0.3  # at lag 1
# A U shape has a `_TurningPointTest.t_value` above the first threshold, or else a positive one and
# a quadratic that beats the transform by the second, in twice the log-likelihood.
_MIN_TURNING_T, _MIN_QUADRATIC_ADVANTAGE = 2.0, 4.0


class _LogRefit(NamedTuple):
    """Statistics of the fits at `fit_indices` after a log transform."""

    fit_indices: IntArray
    curvature: CurvatureTest
    is_nonlinear: BoolArray
    # The fraction of the variance of y that x² explains.
    quadratic_r2: FloatArray
    # Twice the increase in log-likelihood per row. NaN if the slope has no standard error.
    likelihood_gain: FloatArray


def select_log_transform(
    refitter: Refitter, reader: ResidualReader, diagnostics: Diagnostics
) -> IntArray:
    """Return each fit's index into `LOG_TRANSFORMS` that removes the curvature, or -1.

    The transform with the highest likelihood is selected. It must also beat the untransformed
    model, with its level shift if it has one, since a transform that merely adds noise hides
    curvature too. A logarithm is monotonic, so none is selected for a U shape.
    """
    results = reader.results
    best_index = np.full(len(results), -1)
    best_gain = -np.log1p(-np.nan_to_num(diagnostics.level_shift.partial_r2))
    is_nonlinear = diagnostics.is_nonlinear
    if not is_nonlinear.any():
        return best_index
    centered, raw = results.centered_stats, results.data_stats
    quadratic_r2 = diagnostics.curvature.partial_r2 * centered.sse / centered.sst
    # Over a narrow range, such as calendar years, log x is almost linear in x.
    x_is_wide = np.sqrt(raw.sxx / raw.weight) > _MIN_X_VARIATION * raw.x
    time_order, is_autocorrelated = diagnostics.time_order, diagnostics.is_autocorrelated
    is_trend = is_autocorrelated & time_order.x_is_time
    is_two_series = is_autocorrelated & time_order.is_one_series & ~time_order.x_is_time
    for index, update in enumerate(LOG_TRANSFORMS):
        mask = is_nonlinear & x_is_wide if "logx" in update else is_nonlinear
        # Stochastic trends resemble log x by chance, and two such series can have any curvature.
        # The transform must then remove the autocorrelation too.
        may_be_spurious = is_two_series | (is_trend & ("logx" in update))
        for refit in _iter_log_refits(refitter, results, update, mask):
            indices, gain = refit.fit_indices, refit.likelihood_gain
            max_remainder = np.where(
                refit.is_nonlinear, _MAX_REMAINDER_SIGNIFICANT, _MAX_REMAINDER_INSIGNIFICANT
            )
            is_linearized = refit.quadratic_r2 < max_remainder * quadratic_r2[indices]
            is_spurious = may_be_spurious[indices] & (
                refit.curvature.lag_correlation > _MAX_REMAINING_AUTOCORRELATION
            )
            is_better = mask[indices] & is_linearized & ~is_spurious & (gain > best_gain[indices])
            best_gain[indices[is_better]], best_index[indices[is_better]] = gain[is_better], index
    t = reader.gather_records(_test_turning_point, best_index >= 0, _TurningPointTest).t_value
    advantage = raw.n * (-np.log1p(-diagnostics.curvature.partial_r2) - best_gain)
    is_u_shaped = (t > _MIN_TURNING_T) | ((t > 0) & (advantage > _MIN_QUADRATIC_ADVANTAGE))
    return np.where(is_u_shaped, -1, best_index)


class _TurningPointTest(NamedTuple):
    # The smaller |t| of the two slopes. It is negative if their signs are equal.
    t_value: FloatArray


def _test_turning_point(residuals: Residuals) -> _TurningPointTest:
    """Fit a separate line on each side of the quadratic's vertex, for each fit in `residuals`.

    A vertex within the range of x is insufficient, since logarithmic data also produce one.
    """
    segments, z = residuals.segments, residuals.z
    sqrt_weight = np.broadcast_to(residuals.sqrt_weight, len(z))

    def center_values(values: FloatArray, weight: FloatArray) -> FloatArray:
        return remove_projection(weight * values, to_unit_norm(weight, segments), segments)

    def regress_values(values: FloatArray, regressor: FloatArray) -> tuple[FloatArray, FloatArray]:
        slope = segments.sum(values * regressor) / segments.sum(regressor * regressor)
        return slope, values - segments.repeat(slope) * regressor

    y, linear, square = (
        residuals.remove_absorbed_terms(center_values(values, sqrt_weight))
        for values in (residuals.observations.y, z, z * z)
    )
    (slope, y), (square_slope, square) = regress_values(y, linear), regress_values(square, linear)
    curvature, remainder = regress_values(y, square)
    slope, curvature = segments.repeat(slope - curvature * square_slope), segments.repeat(curvature)
    y = slope * z + curvature * z * z + remainder / sqrt_weight  # free of the fixed effects
    is_left, t_values = z < -slope / (2 * curvature), []
    for is_in_branch in (is_left, ~is_left):
        branch_y, branch_x = (center_values(v, is_in_branch * sqrt_weight) for v in (y, z))
        branch_slope, residual = regress_values(branch_y, branch_x)
        df = np.maximum(segments.count_true(is_in_branch) - 2, 0)
        precision = df * segments.sum(branch_x * branch_x) / segments.sum(residual * residual)
        t_values.append(branch_slope * np.sqrt(precision))
    return _TurningPointTest(np.minimum(-np.minimum(*t_values), np.maximum(*t_values)))


def is_variance_stabilized_by_logy(
    refitter: Refitter, results: RegressionResults, mask: BoolArray
) -> BoolArray:
    """Return True in `mask` where log y has a higher likelihood, is linear and homoskedastic."""
    is_stabilized = np.zeros(len(results), np.bool_)
    for refit in _iter_log_refits(refitter, results, {"logy": True}, mask):
        is_homoskedastic = refit.curvature.white_p >= FOLLOW_UP_ALPHA
        has_higher_likelihood = refit.likelihood_gain > 0
        is_stabilized[refit.fit_indices] = (
            is_homoskedastic & ~refit.is_nonlinear & has_higher_likelihood
        )
    return is_stabilized & mask


def _iter_log_refits(
    refitter: Refitter, results: RegressionResults, update: OptionUpdate, mask: BoolArray
) -> Iterator[_LogRefit]:
    """Refit the fits in `mask` with the transform in `update`, and test them for curvature."""
    options = results.options
    # The transform would precede differencing, and it moves the origin to minus infinity.
    if options.diff or not options.intercept or any(map(options.is_set, update)):
        return
    for fit_indices, model in refitter.iter_refits(update, mask):
        stats, has_se = model.results.centered_stats, has_standard_error(model.results)
        curvature = run_curvature_test(ResidualReader(*model), has_se)
        partial_r2 = np.nan_to_num(curvature.partial_r2)  # NaN for an exact fit
        gain = np.log(results.centered_stats.sse[fit_indices] / stats.sse)
        if "logy" in update:  # the Jacobian of Box and Cox (1964)
            gain -= 2 * curvature.mean_y
        gain -= 2 * (len(update) - 1) / stats.n  # the AIC penalty for a second transform
        yield _LogRefit(
            fit_indices=fit_indices,
            curvature=curvature,
            is_nonlinear=curvature.is_significant & (partial_r2 >= MIN_PARTIAL_R2),
            quadratic_r2=partial_r2 * stats.sse / stats.sst,
            likelihood_gain=np.where(has_se, gain, np.nan),
        )
