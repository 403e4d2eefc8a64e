"""Tests that all groups have the same line, using each group's standard errors.

In each function, `groups` holds the indices of the fits to compare, which must be independent.
"""

from __future__ import annotations

import numpy as np

from ..._distributions.distributions import compute_chi2_p_value
from ..._typing import FloatArray, IntArray
from ..results import RegressionResults
from .alexander_govern import Estimates, compute_lack_of_fit_statistic
from .results import ShiftTest, SlopeTest


def compare_slopes(results: RegressionResults, groups: IntArray) -> SlopeTest:
    """Test that `groups` of `results` have equal slopes, and compute their Sxx-weighted mean."""
    slope, se, df = (
        results["slope"][groups],
        results["slope_se"][groups],
        results.require_inference().df[groups],
    )
    sxx_fraction = _compute_sxx_fractions(results, groups)
    common = common_se = statistic = np.nan
    if len(groups):
        common, common_se = np.sum(sxx_fraction * slope), np.hypot.reduce(sxx_fraction * se)
    df_num = max(len(groups) - 1, 0)
    if df_num:
        design = np.ones((1, len(groups)))
        statistic = compute_lack_of_fit_statistic(
            Estimates(slope - common, se, df, sxx_fraction), design
        )
    return SlopeTest(
        n_groups=len(groups),
        common_slope=common,
        common_slope_se=common_se,
        f_value=np.divide(statistic, df_num),
        df_num=df_num,
        df_resid=np.inf,
        p_value=_compute_p_value(statistic, df_num),
    )


def compare_intercepts(results: RegressionResults, groups: IntArray) -> ShiftTest:
    """Test that parallel lines coincide, for two or more `groups`."""
    if results.options.se == "HAC":
        # HAC is calibrated for the slope, and is unreliable for an autocorrelated series' mean.
        return ShiftTest(np.nan, np.nan)
    statistic = compute_lack_of_fit_statistic(*_build_single_line_estimates(results, groups))
    df_num = len(groups) - 1
    return ShiftTest(statistic / df_num, _compute_p_value(statistic, df_num))


def _build_single_line_estimates(
    results: RegressionResults, groups: IntArray
) -> tuple[Estimates, FloatArray]:
    """Return independent estimates from `groups`, and their design matrix for a single line.

    For k groups there are k + 1 estimates: each group's mean y, and the common slope b. To avoid
    cancellation they are offsets from the line of slope b through the first group's means. If the
    true line is a + c·dx above that line, where dx is the offset from the first group's mean x,

    - a group's offset h has the expectation a + c·dx, and
    - the common slope, now 0, has the expectation c.

    With a robust covariance, h is correlated with the group's slope and hence with b. Regressing
    b on h gives the coefficient g = sxx_fraction · cov(h, slope) / var(h). The residual slope,
    0 − Σg·h, is independent of every h. It has the expectation −a·Σg + c·(1 − Σg·dx), the variance
    var(b) − Σg²·var(h), and Satterthwaite's degrees of freedom for var(b).
    """
    line, covariance = results.lines.line.take(groups), results.lines.covariance
    sxx_fraction, zero_dx = _compute_sxx_fractions(results, groups), np.zeros(len(groups))
    reference = line.take(0)
    dx = reference.center_x(line.x, line.x_lo)
    offset = reference.center_y(line.y, line.y_lo) - np.sum(sxx_fraction * line.slope) * dx
    offset_se = covariance.compute_fitted_se(groups, zero_dx)

    slope_se = covariance.slope_se[groups]
    se_components = sxx_fraction * slope_se
    common_se = np.hypot.reduce(se_components)
    common_df = 1 / np.sum((se_components / common_se) ** 4 / covariance.df[groups])
    # cov(h, slope) is the slope's variance times the offset of the mean x from the center.
    g = (
        covariance.shift_to_center(groups, zero_dx)
        * (slope_se / offset_se)
        * (se_components / offset_se)
    )
    residual_se = common_se * np.sqrt(1 - np.sum((g * offset_se / common_se) ** 2))

    estimates = Estimates(
        value=np.append(offset, -g @ offset),
        se=np.append(offset_se, residual_se),
        df=np.append(_compute_mean_df(results, groups), common_df),
        fixed_weight=np.append(
            results.centered_stats.weight[groups], results.centered_stats.sxx[groups].sum()
        ),
    )
    term_a = np.append(np.ones(len(groups)), -g.sum())
    term_c = np.append(dx, 1 - g @ dx)
    return estimates, np.array([term_a, term_c])


def _compute_mean_df(results: RegressionResults, groups: IntArray) -> FloatArray:
    """Return the degrees of freedom of the fitted value at the mean x of each of `groups`.

    G clusters of unequal sizes retain a fraction of G − 1. Satterthwaite's fraction assumes
    independent rows, for which a cluster's variance is proportional to its size. With a cluster
    random effect it is proportional to the squared size, and fewer remain. The fraction is
    therefore squared, which has no effect for equal sizes and holds the level in simulations.
    """
    df = results.lines.covariance.compute_fitted_df(groups, np.zeros(len(groups)))
    if results.n_clusters is None:
        return df
    return np.maximum(df * df / (results.n_clusters[groups] - 1), 1.0)


def _compute_sxx_fractions(results: RegressionResults, groups: IntArray) -> FloatArray:
    sxx = results.centered_stats.sxx[groups]
    return sxx / sxx.sum()


def _compute_p_value(statistic: float, df: int) -> float:
    return compute_chi2_p_value(np.array([statistic]), np.array([df], float))[0]
