"""Welch's tests of pairwise differences, using each group's standard error."""

from __future__ import annotations

import numpy as np

from ..._typing import FloatArray, IntArray
from ..results import RegressionResults
from .estimates import GroupEstimates
from .results import ContrastResults
from .shared_clusters import compute_slope_correlations

# Below this many degrees of freedom in a group, Welch's and Games and Howell's tests are liberal.
_MIN_WELCH_DF = 10
# A difference whose variance is below this fraction of the summed variances is rounding error.
_VARIANCE_TOLERANCE = 1e-13


def contrast_estimates(
    results: RegressionResults,
    groups: IntArray,
    estimates: GroupEstimates,
    first: IntArray,
    second: IntArray,
) -> ContrastResults:
    """Compute Welch's test of each contrast. `first` and `second` are indices into `groups`.

    If a small group underestimates its standard error, Welch's formula gives the contrast the other
    group's degrees of freedom. Such a contrast therefore gets at most Bell and McCaffrey's (2002),
    which depend only on x, and at most twice the small group's, in case its σ is much larger.

    Slopes with common clusters are correlated. Their variances are estimated from the same
    clusters, so the contrast takes the smaller of their degrees of freedom.
    """
    value, se, df, unit_se = estimates
    difference, difference_se = value[first] - value[second], np.hypot(se[first], se[second])
    pair_df, min_df = _combine_df(se, df, first, second), np.minimum(df[first], df[second])
    is_small = min_df < _MIN_WELCH_DF
    if is_small.any():
        design_df = np.minimum(_combine_df(unit_se, df, first, second), 2 * min_df)
        pair_df = np.where(is_small, np.minimum(pair_df, design_df), pair_df)

    if results.cluster_scores is not None:
        correlation = compute_slope_correlations(results, groups)[first, second]
        se_product = (se[first] / difference_se) * (se[second] / difference_se)
        variance_factor = 1 - 2 * correlation * se_product
        difference_se = difference_se * np.sqrt(
            np.where(variance_factor > _VARIANCE_TOLERANCE, variance_factor, np.nan)
        )
        pair_df = np.where(correlation == 0, pair_df, min_df)
    t = difference / difference_se
    return ContrastResults(difference, difference_se, pair_df, t, not is_small.any())


def _combine_df(se: FloatArray, df: FloatArray, first: IntArray, second: IntArray) -> FloatArray:
    """Return Satterthwaite's degrees of freedom of `se[first]`² + `se[second]`²."""
    total = np.hypot(se[first], se[second])
    return 1 / ((se[first] / total) ** 4 / df[first] + (se[second] / total) ** 4 / df[second])
