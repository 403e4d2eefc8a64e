"""Sufficient statistics and least-squares solutions of many fits, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .._caching import cached_property
from .._jit.dispatcher import to_read_only
from .._kernels.influence import COEFFICIENTS
from .._kernels.status import compute_rounding_sse
from .._kernels.sufficient_stats import SufficientStats
from .._typing import BoolArray, FloatArray, IntArray


class SufficientStatsArray(NamedTuple):
    """The fields of `SufficientStats`, each of shape (n_fits,)."""

    n: FloatArray
    weight: FloatArray
    x: FloatArray
    x_lo: FloatArray
    y: FloatArray
    y_lo: FloatArray
    sxx: FloatArray
    slope: FloatArray
    sse: FloatArray

    @property
    def ssr(self) -> FloatArray:
        return self.sxx * self.slope * self.slope

    @property
    def sst(self) -> FloatArray:
        return self.sse + self.ssr

    def center_x(self, x: FloatArray | float, x_lo: FloatArray | float) -> FloatArray:
        """Return the double-double (`x`, `x_lo`) minus the mean of x."""
        return (x - self.x) + (x_lo - self.x_lo)

    def compute_rounding_tolerance(self, data_stats: SufficientStatsArray) -> FloatArray:
        """Return the largest residual norm attributable to rounding the data in `data_stats`."""
        sse = compute_rounding_sse(cast(SufficientStats, self), cast(SufficientStats, data_stats))
        return np.sqrt(np.asarray(sse))


@dataclass
class OLSStats:
    """The least-squares solution of each fit. The slope and SSE of a failed fit are NaN.

    A line through the origin is centered there and has infinite weight, so that 1/Σw vanishes and
    each formula applies to both models. A level's line has the level's weight and means, and the
    group's row count, Sxx, slope and SSE.
    """

    stats: SufficientStatsArray
    n_coefficients: IntArray | int

    def __len__(self) -> int:
        return len(self.stats.slope)

    @cached_property
    def has_slope(self) -> BoolArray:
        return ~np.isnan(self.stats.slope)

    @cached_property
    def df(self) -> FloatArray:
        """The residual degrees of freedom, or NaN where σ cannot be estimated."""
        df = self.stats.n - self.n_coefficients
        return np.where(self.has_slope & (df > 0), df, np.nan)

    @cached_property
    def mse(self) -> FloatArray:
        return self.stats.sse / self.df

    def to_kernel_table(self) -> FloatArray:
        """Return the lines in the layout of `_kernels/influence.py`, one row per line."""
        table = np.empty((len(self), COEFFICIENTS + 1))
        for i, values in enumerate(self.stats):
            table[:, i] = values
        table[:, COEFFICIENTS] = self.n_coefficients
        table[~self.has_slope] = np.nan
        return to_read_only(table)
