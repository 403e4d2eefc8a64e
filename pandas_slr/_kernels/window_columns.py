"""The default columns of `rolling` in one pass, where the formulas of `results.COLUMNS` take 30."""

from __future__ import annotations

import numpy as np

from .._jit.dispatcher import VectorKernel, to_unsigned
from .._jit.vectorization import vector_range
from .._typing import FloatArray
from .sufficient_stats import load_stats


@VectorKernel
def compute_line_columns(
    stats_table: FloatArray,
    slope: FloatArray,
    sse: FloatArray,
    x_scale: tuple[float, float, float],
    intercept: FloatArray,
    slope_se: FloatArray,
    r_squared: FloatArray,
) -> None:
    """Write the columns of lines that have an intercept and classical standard errors.

    Parameters
    ----------
    stats_table : float64 array of shape (STATS_SIZE, n_fits)
    slope, sse : float64 arrays of shape (n_fits,)
        From `assign_statuses`.
    x_scale : tuple of float
        The `origin`, `origin_lo` and `unit` of the scale of x.
    intercept, slope_se, r_squared : float64 arrays of shape (n_fits,)
        Receive the columns, bit-identical to those of `results.COLUMNS`.
    """
    origin, origin_lo, unit = x_scale
    for k in vector_range(0, len(slope)):
        i, stats = to_unsigned(k), load_stats(stats_table, k)
        dx, ssr = (origin - stats.x) + (origin_lo - stats.x_lo), stats.sxx * slope[i] * slope[i]
        sigma = np.sqrt(sse[i] / (stats.n - 2.0))
        intercept[i], slope_se[i], r_squared[i] = (
            stats.y + (stats.y_lo + slope[i] * dx),
            sigma / np.sqrt(stats.sxx) * unit,
            ssr / (ssr + sse[i]),
        )
