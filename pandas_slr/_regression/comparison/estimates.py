"""The per-group quantity that `contrasts` compares: the slope, or the fitted value at one x.

In each function, `groups` holds the indices of the fits to compare, which share x and y.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._typing import FloatArray, IntArray
from ..arrays import map_arrays
from ..results import RegressionResults


class GroupEstimates(NamedTuple):
    """One estimate for each group, in the reported units."""

    value: FloatArray
    se: FloatArray
    df: FloatArray
    # The least-squares standard error at σ = 1, which does not depend on y.
    unit_se: FloatArray


def select_slopes(results: RegressionResults, groups: IntArray) -> GroupEstimates:
    """Return the slopes of `groups`."""
    return GroupEstimates(
        results["slope"][groups],
        results["slope_se"][groups],
        results.require_inference().df[groups],
        results.slope_unit_se[groups],
    )


def compute_fitted_values(
    results: RegressionResults, groups: IntArray, x: FloatArray, x_lo: FloatArray
) -> GroupEstimates:
    """Compute the fitted values at the double-double (`x`, `x_lo`), on the fit's scales.

    The first group's reference y is subtracted, so that an offset in y costs no digits.
    """
    line, covariance = results.lines.line.take(groups), results.lines.covariance
    dx = line.center_x(x, x_lo)
    stats = map_arrays(lambda values: values[groups], results.centered_stats)
    return GroupEstimates(
        line.slope * dx - line.center_y(line.y[:1], line.y_lo[:1]),
        covariance.compute_fitted_se(groups, dx),
        covariance.compute_fitted_df(groups, dx),
        np.hypot(stats.weight**-0.5, stats.center_x(x, x_lo) / np.sqrt(stats.sxx)),
    )
