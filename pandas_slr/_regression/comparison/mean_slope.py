"""The fits that can be compared, and the mean and standard deviation of their true slopes."""

from __future__ import annotations

import numpy as np

from ..._typing import BoolArray
from ..random_effects import MeanSlope, estimate_mean_slope, moderate_standard_errors
from ..results import RegressionResults


def is_comparable(results: RegressionResults) -> BoolArray:
    """Return the mask of `results` with a finite, positive SE or, with `equal_var`, a slope."""
    if results.options.equal_var:
        return results.has_slope
    return (results["slope_se"] > 0) & (results["slope_se"] < np.inf)


def estimate_mean_slopes(results: RegressionResults) -> MeanSlope:
    """Fit the random-effects model to the comparable fits in `results`, for each x and y."""
    slopes = results.to_group_slopes(is_comparable(results))
    if results.options.equal_var:
        sse, df = (
            results.fit_index.unravel_groups(results[name]).sum(
                axis=1, keepdims=True, where=slopes.is_included
            )
            for name in ("sse", "df_resid")
        )
        slopes = slopes._replace(se=slopes.unit_se * np.sqrt(sse / df))
    else:
        slopes = moderate_standard_errors(slopes)
    return estimate_mean_slope(slopes, results.options.level)
