"""Comparisons of group lines with a pooled σ, as in one linear model with interactions.

In each function, `groups` holds the indices of the fits to compare.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._distributions.distributions import compute_f_p_value
from ..._typing import IntArray
from ..arrays import map_arrays
from ..ols_stats import SufficientStatsArray
from ..results import RegressionResults
from .estimates import GroupEstimates
from .results import ContrastResults, ShiftTest, SlopeTest


class _SeparateLines(NamedTuple):
    """The model with a line for each group, on the fit's scales."""

    stats: SufficientStatsArray
    sse: float
    df: int
    # The largest sum of squares that is attributable to rounding error.
    rounding_sse: float
    # The change in x to which the reported slope refers.
    unit: float

    @property
    def mse(self) -> float:
        return self.sse / self.df if self.df else np.nan

    def remove_rounding_error(self, sum_of_squares: Any) -> Any:
        """Return 0 for a sum within `rounding_sse` if all fits are exact, so equal lines tie."""
        if self.sse > 0:
            return sum_of_squares
        return np.where(sum_of_squares <= self.rounding_sse, 0.0, sum_of_squares)[()]


class _ParallelLines(NamedTuple):
    """The model with one common slope and an intercept for each group."""

    slope: float
    added_sse: float  # relative to separate lines
    df: int
    mse: float


def compare_slopes(results: RegressionResults, groups: IntArray) -> SlopeTest:
    """Compute the F test of separate against parallel lines for the fits `groups` of `results`."""
    separate = _fit_separate_lines(results, groups)
    parallel = _fit_parallel_lines(separate)
    df_num = parallel.df - separate.df
    f = np.divide(parallel.added_sse, df_num) / separate.mse if df_num else np.nan
    return SlopeTest(
        n_groups=len(groups),
        common_slope=parallel.slope * separate.unit,
        common_slope_se=np.sqrt(parallel.mse / separate.stats.sxx.sum()) * separate.unit,
        f_value=f,
        df_num=df_num,
        df_resid=separate.df,
        p_value=_compute_p_value(f, df_num, separate.df),
    )


def compare_intercepts(results: RegressionResults, groups: IntArray) -> ShiftTest:
    """Compute the F test of parallel lines against a single line, for two or more `groups`."""
    separate = _fit_separate_lines(results, groups)
    parallel = _fit_parallel_lines(separate)
    added_sse = separate.remove_rounding_error(
        _compute_single_line_added_sse(separate.stats, parallel.slope)
    )
    df_num = len(groups) - 1
    f = added_sse / df_num / parallel.mse
    return ShiftTest(f, _compute_p_value(f, df_num, parallel.df))


def contrast_estimates(
    results: RegressionResults,
    groups: IntArray,
    estimates: GroupEstimates,
    first: IntArray,
    second: IntArray,
) -> ContrastResults:
    """Compute the t test of each contrast. `first` and `second` are indices into `groups`."""
    separate = _fit_separate_lines(results, groups)
    difference = estimates.value[first] - estimates.value[second]
    unit_se = np.hypot(estimates.unit_se[first], estimates.unit_se[second])
    se = np.sqrt(separate.mse) * unit_se
    t = difference / se
    if separate.sse == 0:
        t[separate.remove_rounding_error((difference / unit_se) ** 2) == 0] = np.nan
    return ContrastResults(difference, se, np.full(len(t), separate.df, np.int64), t)


def _fit_separate_lines(results: RegressionResults, groups: IntArray) -> _SeparateLines:
    stats = map_arrays(lambda values: values[groups], results.ols.stats)
    units = np.broadcast_to(results.unit, len(results))[groups]
    return _SeparateLines(
        stats=stats,
        sse=stats.sse.sum(),
        df=int(results["df_resid"][groups].sum()),
        rounding_sse=np.sum(results.rounding_tolerance[groups] ** 2),
        unit=units[0] if len(units) else 1.0,
    )


def _fit_parallel_lines(separate: _SeparateLines) -> _ParallelLines:
    """Pool the slopes of `separate` by Sxx. Each SSE increases by Sxx·(slope − common slope)²."""
    slopes, sxx = separate.stats.slope, separate.stats.sxx
    if not len(slopes):
        return _ParallelLines(slope=np.nan, added_sse=0.0, df=0, mse=np.nan)
    common = np.sum(sxx / sxx.sum() * slopes)
    added_sse = separate.remove_rounding_error(np.sum(sxx * (slopes - common) ** 2))
    df = separate.df + len(slopes) - 1
    return _ParallelLines(common, added_sse, df, np.divide(separate.sse + added_sse, df))


def _compute_single_line_added_sse(stats: SufficientStatsArray, common_slope: float) -> float:
    """Compute the SSE of a single line minus that of parallel lines, from the groups' `stats`.

    Let h be the residuals of the group means from the line with `common_slope` through the grand
    mean, and dx their x offsets from it. Increasing the slope by c adds ΣW·(h − c·dx)² between
    groups and c²·ΣSxx within groups. The minimum is at c = ΣW·dx·h / (ΣSxx + ΣW·dx²). This sum of
    squares avoids the cancellation in a difference of two SSEs.
    """
    weight = stats.weight
    reference = SufficientStatsArray._make(field[weight.argmax()] for field in stats)
    dx = reference.center_x(stats.x, stats.x_lo)
    mean_residual = (stats.y - reference.y) + (stats.y_lo - reference.y_lo) - common_slope * dx
    dx = dx - np.average(dx, weights=weight)
    mean_residual = mean_residual - np.average(mean_residual, weights=weight)
    sxx = stats.sxx.sum()
    slope_change = np.sum(weight * dx * mean_residual) / (sxx + np.sum(weight * dx * dx))
    return (
        np.sum(weight * (mean_residual - slope_change * dx) ** 2)
        + sxx * slope_change * slope_change
    )


def _compute_p_value(f: float, df_num: int, df_resid: int) -> float:
    return compute_f_p_value(*np.array([[f], [df_num], [df_resid]], float))[0]
