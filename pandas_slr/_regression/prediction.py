"""Prediction and inverse prediction from fitted lines, for all tables and plots.

Inputs are on the fit's scales, and outputs are in the data's units.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.weighting import WEIGHT_RULES
from .._typing import BoolArray, FloatArray, IntArray
from .lines import FittedLines

# Returns the weights of new rows from their x and y on the fit's scales.
WeightFunction = Callable[[FloatArray, FloatArray], FloatArray | float]

_STEP_TOLERANCE = 1e-6  # steps


def predict_y(
    lines: FittedLines,
    line_indices: IntArray,
    x: FloatArray,
    x_lo: FloatArray | None,
    compute_weights: WeightFunction | None = None,
) -> dict[str, FloatArray]:
    """Compute the columns of `predict` at each `x`, on the line given by `line_indices`.

    Only `fitted` is returned if `lines` has no covariance. The prediction interval requires
    `compute_weights`.
    """
    line, covariance, scale = (
        lines.line.take(line_indices),
        lines.line_covariance,
        lines.fit_index.y_scale,
    )
    dx = line.center_x(x, x_lo)
    fitted = line.evaluate(dx)
    forecast = _compute_forecast(lines, line_indices, x, x_lo, dx)
    if forecast is not None:
        fitted[forecast.rows] += forecast.shift
    if covariance is None:
        return {"fitted": scale.inverse_transform(fitted)}
    se = covariance.compute_fitted_se(line_indices, dx)
    margins = {"conf": lines.compute_fitted_critical_value(line_indices, dx) * se}
    if compute_weights is not None and covariance.sigma is not None:
        sigma_margin = lines.sigma_critical_value[line_indices] * covariance.sigma[line_indices]
        margins["pred"] = np.sqrt(
            margins["conf"] ** 2 + sigma_margin * sigma_margin / compute_weights(x, fitted)
        )
    if forecast is not None:
        # A forecast is not a fitted value of the trend, so it has only a prediction interval.
        se[forecast.rows] = margins["conf"][forecast.rows] = np.nan
        if "pred" in margins:
            margins["pred"][forecast.rows] = forecast.margin
    columns = {
        "fitted": scale.inverse_transform(fitted),
        "fitted_se": se * scale.compute_inverse_derivative(fitted) if scale.log_base else se,
    }
    for interval, margin in margins.items():
        columns[f"{interval}_low"] = scale.inverse_transform(fitted - margin)
        columns[f"{interval}_high"] = scale.inverse_transform(fitted + margin)
    return columns


class _ForecastRows(NamedTuple):
    """The new rows after the end of their series, with their forecasts."""

    rows: IntArray
    shift: FloatArray  # forecast minus trend
    margin: FloatArray  # half-width of the prediction interval


def _compute_forecast(
    lines: FittedLines,
    line_indices: IntArray,
    x: FloatArray,
    x_lo: FloatArray | None,
    dx: FloatArray,
) -> _ForecastRows | None:
    if lines.forecast is None:
        return None
    steps = lines.count_steps_ahead(line_indices, x, x_lo)
    rows = np.flatnonzero(steps > _STEP_TOLERANCE)
    shift, se = lines.forecast.compute_forecast(line_indices[rows], dx[rows], steps[rows])
    return _ForecastRows(
        rows, shift, lines.compute_critical_value(lines.forecast.df)[line_indices[rows]] * se
    )


def estimate_x(
    lines: FittedLines,
    line_indices: IntArray,
    y: FloatArray,
    y_lo: FloatArray | None,
    compute_weights: WeightFunction,
    replicates: FloatArray,
    weight_rule: str | None = None,
) -> dict[str, Any]:
    """Compute the columns of `calibrate` by inverse prediction.

    The limits are Fieller's (1954): the x at which the band for a mean of `replicates` readings
    meets `y`.

    Parameters
    ----------
    line_indices : int array of shape (n_rows,)
        Line of each new row.
    y, y_lo : float arrays of shape (n_rows,)
        Observed mean response, as a double-double.
    compute_weights : callable
        Returns the weight of one reading at the estimate.
    replicates : float array of shape (n_rows,)
        Number of readings in each mean. Infinity selects the confidence band.
    weight_rule : str or None
        Key of `WEIGHT_RULES`, if the weight varies along the line.
    """
    line, covariance = lines.line.take(line_indices), lines.covariance
    (scale,) = lines.fit_index.x_scales
    if covariance.sigma is None:
        raise ValueError(
            "calibrate() requires the residual standard deviation sigma, which the selected "
            "`method` does not estimate. Use method='ols'."
        )
    center = -covariance.shift_to_center(line_indices, np.zeros(len(y)))
    dy = line.center_y(y, y_lo) - line.slope * center
    slope = np.where(line.slope == 0, np.nan, line.slope)
    estimate = dy / slope
    x = line.x + (line.x_lo + (center + estimate))
    critical = lines.compute_fitted_critical_value(line_indices, center + np.nan_to_num(estimate))
    is_mean_line = replicates == np.inf
    sigma = covariance.sigma[line_indices]
    reading_se = np.where(is_mean_line, 0.0, sigma / np.sqrt(compute_weights(x, y) * replicates))
    fitted_se, slope_se = covariance.fitted_se[line_indices], covariance.slope_se[line_indices]

    # Dividing by the slope converts every term to units of x, so that no square overflows.
    relative_se = slope_se / np.abs(line.slope)
    x_se = np.hypot(np.hypot(reading_se, fitted_se) / slope, relative_se * estimate)
    slope_term = (critical * relative_se) ** 2
    reading_term = (lines.sigma_critical_value[line_indices] * reading_se / slope) ** 2
    equation = _FiellerEquation(
        quadratic=1 - slope_term,
        linear=slope_term * estimate,
        constant=(critical * fitted_se / slope) ** 2 + slope_term * estimate**2 + reading_term,
    )
    if weight_rule is None:
        lower, upper = equation.solve()
    else:
        variable, power = WEIGHT_RULES[weight_rule]
        rate = np.where(is_mean_line, 0.0, 1 / x if variable == "x" else slope / y)
        lower, upper = _solve_with_weight_rule(equation, reading_term, rate, power)
    is_slope_insignificant = (slope_term >= 1) & np.isfinite(y)
    lower = np.where(is_slope_insignificant, -np.inf, estimate + lower)
    upper = np.where(is_slope_insignificant, np.inf, estimate + upper)

    if (has_shelf_life := is_slope_insignificant & is_mean_line).any():
        band = _ConfidenceBand(line.slope / slope_se, fitted_se / slope_se, critical)
        x_min, x_max = lines.x_bounds[:, line_indices] - center
        scaled_y = dy / slope_se
        has_shelf_life &= band.is_outside(scaled_y, x_min) & band.is_outside(scaled_y, x_max)
        lower = np.where(has_shelf_life, band.compute_upper_root(scaled_y), lower)
        is_diverging = has_shelf_life & ~(estimate > x_max)
        estimate, x_se = np.where(is_diverging, np.inf, [estimate, x_se])

    def to_data_units(distance: FloatArray) -> Any:
        return scale.inverse_transform(line.x, line.x_lo + (center + distance))

    return {
        "x_estimate": to_data_units(estimate),
        "x_se": np.where(estimate == np.inf, np.inf, x_se * scale.compute_inverse_derivative(x)),
        "x_low": to_data_units(lower),
        "x_high": to_data_units(upper),
        "extrapolated": lines.is_extrapolated(line_indices, center + estimate),
    }


class _FiellerEquation(NamedTuple):
    """The equation quadratic·d² = 2·linear·d + constant, for a limit's offset d from the estimate.

    It equates d² with the band's squared half-width at that x, divided by the squared slope.
    """

    quadratic: FloatArray
    linear: FloatArray
    constant: FloatArray

    def solve(self) -> FloatArray:
        """Return both roots, with shape (2, n_rows), in ascending order if `quadratic` > 0."""
        root = np.sqrt(self.linear**2 + self.quadratic * self.constant)
        return np.array([self.linear - root, self.linear + root]) / self.quadratic


def _solve_with_weight_rule(
    equation: _FiellerEquation, reading_term: FloatArray, rate: FloatArray, power: int
) -> FloatArray:
    """Return both offsets when a reading's variance is proportional to |1 + rate·d|**power.

    `equation` has that variance fixed at the estimate, where it contributes `reading_term` to
    the constant. `power` is 1 or 2, so the equation remains quadratic.
    """
    quadratic, linear, constant = equation
    if power == 1:
        change = reading_term * rate / 2
        offsets = _FiellerEquation(quadratic, linear + change, constant).solve()
        negative_branch = _FiellerEquation(quadratic, linear - change, constant - 2 * reading_term)
        return np.where(rate * offsets < -1, negative_branch.solve(), offsets)
    quadratic, linear = quadratic - reading_term * rate**2, linear + reading_term * rate
    offsets = _FiellerEquation(quadratic, linear, constant).solve()
    # If the band widens faster than the line moves, at most one edge reaches y. That limit is
    # finite if the other root lies outside the rule's domain.
    is_finite = (quadratic > 0) | (rate * offsets[::-1] <= -1) & (rate * offsets > -1)
    return np.where(is_finite | np.isnan(quadratic), offsets, [[-np.inf], [np.inf]])


class _ConfidenceBand(NamedTuple):
    """The confidence band of a line with an insignificant slope, divided by the slope's SE.

    x and y are offsets from the line's center. The band eventually contains every y in both
    directions. A y outside it at both ends of the data is outside it everywhere between them.
    """

    slope: FloatArray
    fitted_se: FloatArray
    critical: FloatArray

    def is_outside(self, y: FloatArray, x: FloatArray) -> BoolArray:
        return np.abs(y - self.slope * x) > self.critical * np.hypot(self.fitted_se, x)

    def compute_upper_root(self, y: FloatArray) -> FloatArray:
        """Return the larger root of Fieller's equation, in a form without cancellation."""
        leading = self.slope**2 - self.critical**2
        root = self.critical * np.sqrt(leading * self.fitted_se**2 + y**2)
        constant = y**2 - (self.critical * self.fitted_se) ** 2
        linear = self.slope * y
        return np.where(linear > 0, constant / (linear + root), (root - linear) / np.abs(leading))
