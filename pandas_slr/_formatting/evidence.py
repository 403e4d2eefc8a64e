"""Text on the significance of a slope, and on missing confidence intervals.

Functions without an `index` parameter require a single fit.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._diagnostics.violations import get_min_rows, is_uncorrelated
from .._distributions.distributions import compute_t_p_value
from .._regression.lines import ALL_LINES
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .text import get_display_coefficients


def has_interval(results: RegressionResults, indexer: Any = ALL_LINES) -> Any:
    """Return True where the fits `indexer` of `results` have an interval not collapsed by ties."""
    low, high, se = (results[name][indexer] for name in ("slope_low", "slope_high", "slope_se"))
    return (low < high) | ((low == high) & (se >= 0))


def count_interval_digits(low: float, high: float) -> int:
    """Return the significant digits, at least 4, that distinguish `low` from `high`."""
    if not -math.inf < low < high < math.inf:
        return 4
    return min(max(4, 1 + math.ceil(math.log10(max(-low, high) / (high - low)))), 12)


def get_significant_sign(results: RegressionResults, spec: ModelSpec) -> int:
    """Return the sign of the first slope in `results` if its interval excludes 0, otherwise 0."""
    if not has_interval(results, 0) or is_uncorrelated(results, spec)[0]:
        return 0
    if get_display_coefficients(results, 0).slope == 0:
        return 0
    if results["slope_low"][0] > 0:
        return 1
    return -1 if results["slope_high"][0] < 0 else 0


def get_kendall_sign_if_tied(results: RegressionResults, spec: ModelSpec) -> int:
    """Return the sign of Kendall's statistic in `results` if ties fix a slope limit at 0.

    Return 0 if they do not, or if the p-value is at least 1 - `level`.
    """
    is_kendalls = spec.estimator.kind == "median of pairs"
    test = results.require_inference().test
    if not is_kendalls or results.options.null_slope or test is None:
        return 0
    if 0 not in (results["slope_low"][0], results["slope_high"][0]):
        return 0
    statistic, df = test
    return (
        int(np.sign(statistic[0]))
        if compute_t_p_value(statistic, df)[0] < 1 - results.options.level
        else 0
    )


def explain_insignificant_slope(
    results: RegressionResults, spec: ModelSpec, null_value: int
) -> str:
    """Explain a zero `get_significant_sign` of `results`; `null_value` is 0, or 1 for a factor."""
    if not has_interval(results, 0):
        return f"There is no interval, since {explain_missing_interval(results, spec, 0)}."
    if math.isinf(results["slope_low"][0]) or math.isinf(results["slope_high"][0]):
        return "There are too few distinct rows to bound the slope, or to show its direction."
    if is_uncorrelated(results, spec)[0]:
        return "But the two show no clear correlation, so the direction is not established."
    return f"The interval includes {null_value}, so the direction is not established."


def explain_missing_interval(results: RegressionResults, spec: ModelSpec, index: int) -> str:
    """Return a clause, to follow "since", on why fit `index` of `results` has no interval."""
    n_rows = results["n_obs"][index]
    min_rows = np.broadcast_to(get_min_rows(results, spec), len(results))[index]
    if n_rows < min_rows:
        return f"these errors need {min_rows:,} rows or more, and {n_rows:,} is too few"
    if results.n_clusters is not None:
        if results.n_clusters[index] < 2:
            return "clustered errors need two clusters or more"
        return "all the evidence on the slope lies in one cluster"
    if not spec.is_ols:
        return "too many values are tied to show how precise the slope is"
    if spec.covariance.name in ("HC2", "HC3"):
        return f"one row has a leverage of 1, for which {spec.covariance.name} is not defined"
    return "there are too few rows for these errors"


def describe_missing_intervals(results: RegressionResults, spec: ModelSpec) -> str:
    """Describe how many slopes in `results` have no interval, and the cause for the first."""
    missing = np.flatnonzero(results.has_slope & ~has_interval(results))
    if not len(missing):
        return ""
    reason = explain_missing_interval(results, spec, missing[0])
    if len(missing) == 1:
        return f"One slope has no interval, since {reason}."
    return f"{len(missing):,} slopes have no interval. The first has none since {reason}."
