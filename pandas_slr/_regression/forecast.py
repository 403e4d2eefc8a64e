"""Forecasts from a line with AR(1) errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IntArray


class AR1ForecastState(NamedTuple):
    """The state from which an AR(1) fit forecasts. Each field has shape (n_lines,).

    A group has one line, or one per season. A line's center is the x at which the fitted value is
    uncorrelated with the slope. The last line is that of the group's last row. Variances are in
    units of σ².
    """

    # NaN for an exact fit, or if there are too few rows to estimate it.
    rho: FloatArray
    # 1.0 if ρ is indistinguishable from 1 over the length of the series, otherwise 0.0.
    is_random_walk: FloatArray
    # Degrees of freedom of the prediction interval.
    df: FloatArray
    # The standard deviation of the errors.
    sigma: FloatArray
    slope_se: FloatArray
    last_residual: FloatArray
    # x from the line's anchor point to its center, and from the last line's center to the last row.
    center_offset: FloatArray
    last_dx: FloatArray
    # Variance of the last line's fitted value at its center.
    last_variance: FloatArray
    # Variance of this line's fitted value minus the last line's, and its covariance with the last.
    difference_variance: FloatArray
    difference_covariance: FloatArray

    def compute_forecast(
        self, line_indices: IntArray, dx: FloatArray, steps: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Compute Goldberger's (1962) best linear unbiased prediction, `steps` periods ahead.

        With φ = ρ^steps, the forecast is trend(new) + φ (y(last) − trend(last)). Its error has two
        independent terms: future innovations, with variance σ² (1 − φ²), and the estimation error
        of trend(new) − φ trend(last). As ρ → 1, σ² diverges but σ² (1 − φ) remains finite.

        Parameters
        ----------
        line_indices : int64 array of shape (n_new,)
        dx : float64 array of shape (n_new,)
            x minus that of the line's anchor point.
        steps : float64 array of shape (n_new,)
            Periods since the group's last row.

        Returns
        -------
        adjustment, prediction_se : float64 arrays of shape (n_new,)
            The term to add to the trend, and the standard error of a new y about the forecast.
        """
        rho = np.nan_to_num(self.rho[line_indices])
        # A negative ρ has a complex power at fractional steps; use its real part.
        phi = np.abs(rho) ** steps * np.where(rho < 0, np.cos(np.pi * steps), 1.0)
        fitted_variance = (
            self.difference_variance[line_indices]
            + 2 * (1 - phi) * self.difference_covariance[line_indices]
            + (1 - phi) ** 2 * self.last_variance[line_indices]
        )
        distance = dx - self.center_offset[line_indices] - phi * self.last_dx[line_indices]
        se = np.hypot(
            self.sigma[line_indices] * np.sqrt(1 - phi**2 + fitted_variance),
            self.slope_se[line_indices] * distance,
        )
        return phi * self.last_residual[line_indices], se
