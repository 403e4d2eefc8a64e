"""Fitted lines of any estimator, which give the fitted value and its standard error at any x.

Every array has one entry per line along its last axis, on the transformed scale of the fit.
Throughout, `indices` selects lines and `dx` is x relative to the line's reference point.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._caching import cached_property
from .._columns.column import TimeDtype
from .._data.fit_index import FitIndex
from .._distributions.distributions import compute_t_critical
from .._jit.dispatcher import to_read_only
from .._kernels.influence import COEFFICIENTS
from .._kernels.rows import Rows
from .._kernels.status import NO_RESIDUAL_DF
from .._kernels.sufficient_stats import SufficientStats
from .._timeseries.frequency import Frequency
from .._timeseries.seasons import Seasons
from .._typing import BoolArray, FloatArray, IntArray
from .forecast import AR1ForecastState
from .ols_stats import OLSStats

StatusArray = NDArray[np.int8]
LineIndexer = IntArray | slice
ALL_LINES = slice(None)

# The angles, in the plane of slope and mean, at which `SatterthwaiteDF` is tabulated.
DIRECTIONS = np.pi * np.arange(5) / 5


class Line(NamedTuple):
    """A reference point on each line, with double-double coordinates, and the line's slope."""

    x: FloatArray
    x_lo: FloatArray
    y: FloatArray
    y_lo: FloatArray
    slope: FloatArray

    def take(self, indices: LineIndexer | int) -> Line:
        return Line._make(values[indices] for values in self)

    def center_x(self, x: FloatArray | float, x_lo: FloatArray | float | None) -> FloatArray:
        """Return the double-double (`x`, `x_lo`) minus the x of the reference point."""
        return (x - self.x) + ((0.0 if x_lo is None else x_lo) - self.x_lo)

    def center_y(self, y: FloatArray | float, y_lo: FloatArray | float | None) -> FloatArray:
        """Return the double-double (`y`, `y_lo`) minus the y of the reference point."""
        return (y - self.y) + ((0.0 if y_lo is None else y_lo) - self.y_lo)

    def evaluate(self, dx: FloatArray | float) -> FloatArray:
        """Return the fitted value at `dx`."""
        return self.y + (self.y_lo + self.slope * dx)

    def compute_fitted_and_residuals(self, rows: Rows) -> tuple[FloatArray, FloatArray]:
        """Return the fitted values and residuals of `rows`, given one line per row."""
        dx = self.center_x(rows.x, rows.x_lo)
        return self.evaluate(dx), self.center_y(rows.y, rows.y_lo) - self.slope * dx

    def to_kernel_table(self) -> FloatArray:
        """Return the lines in the kernels' layout, as `SufficientStats` of zero rows."""
        table = np.zeros((len(self.slope), COEFFICIENTS + 1))
        for name, values in self._asdict().items():
            table[:, SufficientStats._fields.index(name)] = values
        return to_read_only(table)


class SatterthwaiteDF(NamedTuple):
    """Satterthwaite's degrees of freedom of a fitted value, as a function of x.

    A fitted value is a linear combination of the slope and the mean, and so a direction in their
    plane. The mean of its variance estimate is quadratic in that direction, and half the variance
    of that estimate is quartic. Both are therefore trigonometric polynomials in twice the angle,
    determined by their values at `DIRECTIONS`. `mean` and `half_variance` hold those values, with
    shape (5, n_lines).
    """

    mean: FloatArray
    half_variance: FloatArray
    x_std: FloatArray  # the unit of the slope axis

    def evaluate(self, indices: LineIndexer, dx: FloatArray) -> FloatArray:
        angle = np.arctan2(self.x_std[indices], dx)
        phase = 2 * (angle - DIRECTIONS[:, None])
        interpolation = (1 + 2 * np.cos(phase) + 2 * np.cos(2 * phase)) / len(DIRECTIONS)
        mean = (self.mean[:, indices] * interpolation).sum(axis=0)
        half_variance = (self.half_variance[:, indices] * interpolation).sum(axis=0)
        return np.maximum(mean**2 / half_variance, 1.0)


class LineCovariance(NamedTuple):
    """The covariance of a line's slope and fitted value, as two uncorrelated standard errors.

    The center is the x at which the fitted value has minimum variance and is uncorrelated with the
    slope.
    """

    slope_se: FloatArray
    fitted_se: FloatArray  # at the center
    df: FloatArray
    # The center relative to the reference point; None if they coincide.
    center_offset: FloatArray | None = None
    # The standard deviation of a new observation of weight 1, if the model estimates it.
    sigma: FloatArray | None = None
    # The degrees of freedom of sigma, if they are not `df`.
    sigma_df: FloatArray | None = None
    satterthwaite_df: SatterthwaiteDF | None = None
    # Estimator-specific limits of shape (2, n_lines), which replace the estimate ± t·SE.
    intercept_limits: FloatArray | None = None
    # With HAC, whether the scores were summed by time because times repeat.
    is_driscoll_kraay: BoolArray | None = None

    def shift_to_center(self, indices: LineIndexer, dx: FloatArray) -> FloatArray:
        """Return `dx` relative to the center instead of the reference point."""
        return dx if self.center_offset is None else dx - self.center_offset[indices]

    def compute_fitted_se(self, indices: LineIndexer, dx: FloatArray) -> FloatArray:
        """Return the standard error of the fitted value at `dx`."""
        center_se = self.fitted_se[indices]
        slope_term = self.slope_se[indices] * self.shift_to_center(indices, dx)
        se = np.sqrt(center_se * center_se + slope_term * slope_term)
        return np.where(center_se == np.inf, center_se, se)

    def compute_fitted_df(self, indices: LineIndexer, dx: FloatArray) -> FloatArray:
        """Return the degrees of freedom of the fitted value's standard error at `dx`."""
        if self.satterthwaite_df is None:
            return self.df[indices]
        return np.where(
            np.isnan(self.df[indices]), np.nan, self.satterthwaite_df.evaluate(indices, dx)
        )


@dataclass(frozen=True)
class FittedLines:
    """One line per fit, or per fixed-effect level with `season` or one key in `within`.

    With two sets of fixed effects there is one line per fit, through the demeaned data. A failed
    fit has a NaN slope.
    """

    fit_index: FitIndex  # whose labels are those of the lines
    confidence_level: float
    status: StatusArray
    line: Line
    n_rows: FloatArray
    # For lines of levels, the index of each line's fit.
    parent: IntArray | None = None
    # None for estimators other than OLS.
    ols_stats: OLSStats | None = None
    # None without `Output.COVARIANCE`.
    line_covariance: LineCovariance | None = None
    # The extent of the fitted x below and above the reference point, of shape (2, n_lines).
    # None without `Output.X_RANGE` or `season`.
    x_range: FloatArray | None = None
    # With `season`, the seasons that define the levels.
    seasons: Seasons | None = None
    # With AR(1) errors: the last residual's state and, with `x_range`, the frequency of x.
    forecast: AR1ForecastState | None = None
    frequency: Frequency | None = None

    def __len__(self) -> int:
        return len(self.status)

    @cached_property
    def has_slope(self) -> BoolArray:
        return self.status >= NO_RESIDUAL_DF

    @property
    def fit_indices(self) -> IntArray:
        """The index of each line's fit."""
        return np.arange(len(self)) if self.parent is None else self.parent

    @property
    def covariance(self) -> LineCovariance:
        if self.line_covariance is None:
            raise RuntimeError("line_covariance is None: include Output.COVARIANCE in outputs.")
        return self.line_covariance

    @cached_property
    def x_bounds(self) -> FloatArray:
        """The minimum and maximum fitted x relative to the reference point; shape (2, n_lines)."""
        if self.x_range is None:
            raise RuntimeError("x_range is None: include Output.X_RANGE in outputs.")
        below, above = self.x_range
        return np.array([-below, above])

    def compute_critical_value(self, df: FloatArray) -> FloatArray:
        """Return the two-sided critical t value at `confidence_level` for `df`."""
        return compute_t_critical(df, (1 - self.confidence_level) / 2)

    @cached_property
    def _critical_value(self) -> FloatArray:
        return self.compute_critical_value(self.covariance.df)

    def compute_fitted_critical_value(self, indices: LineIndexer, dx: FloatArray) -> FloatArray:
        """Return the critical t value of the fitted value's confidence interval at `dx`."""
        if self.covariance.satterthwaite_df is None:
            return self._critical_value[indices]
        return self.compute_critical_value(self.covariance.compute_fitted_df(indices, dx))

    @cached_property
    def sigma_critical_value(self) -> FloatArray:
        """The critical t value that multiplies sigma in a prediction interval."""
        sigma_df = self.covariance.sigma_df
        return self._critical_value if sigma_df is None else self.compute_critical_value(sigma_df)

    def to_data_units(self, x: FloatArray, x_lo: FloatArray | None) -> tuple[Any, TimeDtype | None]:
        """Inverse-transform (`x`, `x_lo`); return it with its time dtype, or None if numeric."""
        scale = self.fit_index.x_scales[0]
        time_dtype = scale.output_time_dtype if scale.time_dtype else None
        return scale.inverse_transform(x, x_lo), time_dtype

    def find_season_lines(
        self, fit_indices: IntArray, x: FloatArray, x_lo: FloatArray | None
    ) -> IntArray:
        """Return the line of each x's season in `fit_indices`; -1 for a season without data."""
        if self.seasons is None:
            raise RuntimeError("seasons is None: the lines were fitted without `season`.")
        if not len(self):
            return np.full(len(fit_indices), -1)
        parent, period = self.fit_indices, self.seasons.period
        last_line = np.zeros(max(parent.max(), fit_indices.max(initial=0)) + 1, np.int64)
        last_line[parent] = np.arange(len(self))
        ordinals = self.seasons.to_period_ordinal(
            last_line[fit_indices], *self.to_data_units(x, x_lo)
        )
        level_seasons = self.fit_index.labels.values[-1].to_numpy(np.float64)
        line_keys = pd.Index(parent * period + self.fit_index.broadcast_groups(level_seasons))
        return line_keys.get_indexer(pd.Index(fit_indices * period + ordinals % period))

    def count_steps_ahead(
        self, indices: IntArray, x: FloatArray, x_lo: FloatArray | None
    ) -> FloatArray:
        """Count the periods from each line's last row to `x`; NaN if x has no frequency."""
        if self.frequency is None:
            return np.full(len(x), np.nan)
        return (
            self.frequency.to_position(indices, *self.to_data_units(x, x_lo))
            - self.frequency.last[indices]
        )

    def is_extrapolated(self, indices: LineIndexer, dx: FloatArray) -> BoolArray:
        """Return whether `dx` is outside the range of the x to which its line was fitted."""
        x_min, x_max = self.x_bounds[:, indices]
        return ((dx < x_min) | (dx > x_max)) & self.has_slope[indices]
