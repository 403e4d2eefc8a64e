"""Formatting of names, numbers, units and equations, shared by `summary` and the plots."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.scale import SECONDS, Scale
from .._grouping.groups import Labels
from .._kernels.status import CONSTANT_X, NON_FINITE, NON_POSITIVE, TOO_FEW_ROWS, UNDEFINED_SLOPE
from .._options.option import Options
from .._regression.estimators.quantile import get_quantiles
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults

_FAILURE_REASONS = {
    NON_POSITIVE: "values of 0 or less",
    NON_FINITE: "non-finite values",
    TOO_FEW_ROWS: "too few rows",
    CONSTANT_X: "constant x",
    UNDEFINED_SLOPE: "undefined slope",
}
# Display titles that differ from the column name with underscores replaced by spaces.
_COLUMN_TITLES = {
    "n_obs": "n",
    "slope_se": "SE of slope",
    "intercept_se": "SE of intercept",
    "t_value": "t",
    "p_value": "p",
    "intercept_t_value": "t of intercept",
    "intercept_p_value": "p of intercept",
    "r_squared": "r²",
    "adj_r_squared": "adjusted r²",
    "sigma": "s",
    "f_value": "F",
    "n_dropped": "rows dropped",
    "fit_status": "status",
    "n_levels": "levels",
    "n_clusters": "clusters",
    "df_test": "df",
    "df_resid": "residual df",
    "chi_squared": "χ²",
    "chi_squared_p": "p of χ²",
    "x_unit": "unit of x",
    "x_origin": "origin of x",
    "x_mean": "mean of x",
    "y_mean": "mean of y",
    "sse": "SSE",
    "ssr": "SSR",
    "sst": "SST",
    "sxx": "Sxx",
    "log_lik": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "doubling": "doubling time",
    "tau": "τ",
    "rho": "ρ",
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A term below this fraction of the other terms is treated as rounding error.
_ROUNDING_TOLERANCE = 1e-13
# A change in y by a larger factor is not shown as a percentage, which could read "-100%".
MAX_PERCENTAGE_FACTOR = 10


def format_value(value: Any) -> str:
    """Format `value`, a key value or tuple of them. A timestamp at midnight is shown as a date."""
    if isinstance(value, tuple):
        return ", ".join(map(format_value, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    if isinstance(value, pd.Timestamp):
        local = value.tz_localize(None)
        if local == local.normalize():
            return str(local).removesuffix(" 00:00:00")
    return str(value)


def format_group_names(labels: Labels, groups: Iterable[int]) -> list[str]:
    """Return the formatted key values of each group code in `groups`."""
    return [format_value(tuple(key.iloc[group] for key in labels.values)) for group in groups]


def format_key_names(labels: Labels) -> str:
    """Return the names of `labels.keys`, joined by commas."""
    return ", ".join(str(key.name) for key in labels.keys)


def format_failure_reason(results: RegressionResults, index: int) -> str:
    """Return the failure message of fit `index` in `results`, or "" if it has a slope."""
    return (
        ""
        if results.has_slope[index]
        else f"no line: {_FAILURE_REASONS[int(results.status[index])]}"
    )


def format_estimator_title(spec: ModelSpec, options: Options) -> str:
    """Return the title of `spec.estimator`, such as "least squares" or "0.9 quantile"."""
    if spec.estimator.kind != "quantile":
        return spec.estimator.title
    quantile, *others = get_quantiles(options)
    if others:
        return f"{1 + len(others)} quantile lines"
    return "median line" if quantile == 0.5 else format_quantile(quantile)


def format_quantile(quantile: float) -> str:
    """Return the name of the line for `quantile`, such as "0.9 quantile"."""
    return f"{quantile:g} quantile"


def format_column_title(name: str, results: RegressionResults) -> str:
    """Return the display title of column `name`, such as "lower 95% limit of slope"."""
    estimate, _, end = name.rpartition("_")
    if end in ("low", "high"):
        side = "lower" if end == "low" else "upper"
        level = format_confidence_level(results.options.level)
        return f"{side} {level} limit of {format_column_title(estimate, results)}"
    title = _COLUMN_TITLES.get(name, name.replace("_", " "))
    if name in ("r", "r_squared", "adj_r_squared") and results.is_partial:
        return f"{'within' if results.options.controls is None else 'partial'} {title}"
    return title


def format_confidence_level(level: float) -> str:
    """Format `level` as a percentage without rounding."""
    return f"{100 * level:.10g}%"


def compute_percent_change(log_change: Any, base: float) -> Any:
    """Return the percentage change in y when its logarithm to `base` changes by `log_change`."""
    return 100 * np.expm1(log_change * math.log(base))


def format_number(value: float, digits: int = 4, typeset: bool = False) -> str:
    """Format `value` to `digits` significant digits, with Unicode notation if `typeset`."""
    is_integer_format = 10**digits <= abs(value) + 0.5 < 1e7  # 12346, not 1.235e+04
    text = f"{value:.0f}" if is_integer_format else f"{value + 0.0:.{digits}g}"
    if not typeset:
        return text
    mantissa, _, exponent = text.replace("inf", "∞").replace("nan", "NaN").partition("e")
    power = f"×{format_power_of_ten(int(exponent))}" if exponent else ""
    return mantissa.replace("-", "−") + power


def round_significant(value: float, digits: int) -> float:
    """Round `value` to `digits` significant digits, which `format_number` omits for integers."""
    return float(f"{value:.{digits}g}")


def count_distinguishing_digits(value: float, min_digits: int) -> int:
    """Return the significant digits needed so that, for example, 1.00038 is not shown as "1".

    A `value` that equals a one-digit number to 7 digits is treated as exact, and gets `min_digits`.
    """
    rounded = round_significant(value, 1)
    return next(
        (n for n in range(min_digits, 8) if round_significant(value, n) != rounded), min_digits
    )


def format_power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(_SUPERSCRIPTS)


def format_fraction(value: float, typeset: bool = False) -> str:
    """Format `value` with three decimals, or more if it would round to exactly 0 or 1."""
    if not 0.001 <= value <= 1:
        return format_number(value, 2, typeset)
    leading_nines = math.ceil(-math.log10(1 - value)) if value < 1 else 0
    return f"{value:.{min(max(3, leading_nines), 9)}f}"


def format_time_origin(scale: Scale) -> str:
    """Return "since <origin>" for a time-like `scale`; "" for numbers or durations from 0."""
    if scale.time_dtype is None or (scale.time_dtype.is_duration and not scale.origin):
        return ""
    return f"since {format_value(scale.origin_time)}"


def format_time_units(scale: Scale) -> str:
    """Return the plural unit of a time-like `scale`, such as "years"."""
    return f"{scale.unit_name}s" if scale.unit_name in SECONDS else f"units of {scale.unit_name}"


def choose_x_increment(x_std: float) -> float:
    """Return the x increment, a power of ten, for a predictor with standard deviation `x_std`."""
    if 0.1 <= x_std < 1000 or not 0 < x_std < math.inf:
        return 1.0
    return 10.0 ** math.floor(math.log10(x_std))


def format_slope_unit(scale: Scale, name: Hashable, step: float = 1.0) -> str:
    """Return the slope's unit for `step` units of `name`: "per year" or "per 1000 units of dose".

    A numeric x whose `name` is a time unit, such as "year" or "days", is reported in that unit.
    """
    if scale.time_dtype:
        return f"per {scale.unit_name}"
    unit = str(name).lower().removesuffix("s")
    if unit in SECONDS:
        return f"per {unit}" if step == 1 else f"per {format_number(step)} {unit}s"
    return f"per unit of {name}" if step == 1 else f"per {format_number(step)} units of {name}"


def compute_x_std(results: RegressionResults) -> Any:
    """Return the standard deviation of x for each fit in `results`, on the transformed scale."""
    return np.sqrt(results.data_stats.sxx / results.data_stats.weight)


class Coefficients(NamedTuple):
    intercept: float
    slope: float


def get_display_coefficients(results: RegressionResults, index: int) -> Coefficients:
    """Return the coefficients of fit `index`, with pure rounding error replaced by 0.

    The intercept is NaN for a model with fixed effects or controls.
    """
    scale, y_std = _get_x_scale(results, index), _compute_y_std(results, index)
    slope = float(results.slope[index])
    x_std = math.sqrt(results.centered_stats.sxx[index] / results.data_stats.weight[index])
    if abs(slope) * x_std < _ROUNDING_TOLERANCE * y_std:
        slope = 0.0
    if results.is_partial:
        return Coefficients(math.nan, slope * scale.unit)
    line = results.lines.line.take(index)
    to_origin = line.center_x(scale.origin, scale.origin_lo)
    intercept = float(line.y + (line.y_lo + slope * to_origin))
    if abs(intercept) < _ROUNDING_TOLERANCE * (y_std + abs(slope * to_origin)):
        intercept = 0.0
    return Coefficients(intercept, slope * scale.unit)


def format_equation(
    results: RegressionResults,
    index: int,
    x: str = "x",
    y: str = "y",
    typeset: bool = True,
    show_origin: bool = True,
    mathtext: bool = False,
    digits: int | None = None,
) -> str:
    """Format fit `index` as a linear, logarithmic, exponential or power-law equation.

    Parameters
    ----------
    x, y : str
        Variable names. With fixed effects or controls, the intercept is written as "a".
    typeset : bool
        As in `format_number`.
    show_origin : bool
        Whether to append the origin of a time-like x.
    mathtext : bool
        Whether to write exponents in matplotlib's mathtext, with "t" for elapsed time.
    digits : int or None
        Significant digits of the coefficients. None uses enough to reproduce the line.
    """
    if not results.has_slope[index]:
        return format_failure_reason(results, index)
    scale, base = _get_x_scale(results, index), results.fit_index.y_scale.log_base
    intercept, slope = get_display_coefficients(results, index)
    origin = _choose_equation_origin(results, index, slope)
    if origin != scale.origin:
        intercept += slope * origin
    # The slope as displayed: the exponent of an exponential or power-law equation.
    rate = slope * math.log(base, scale.log_base or math.e) if base else slope
    is_rounded = digits is not None
    if digits is None:
        min_digits = _count_equation_digits(results, index, slope, origin)
        digits = count_distinguishing_digits(rate, min_digits)

    def format_term(value: float, digits: int = digits) -> str:
        return format_number(
            round_significant(value, digits) if is_rounded else value, digits, typeset
        )

    def format_signed_term(value: float, digits: int = digits) -> str:
        minus = "−" if typeset else "-"
        return f"{minus if value < 0 else '+'} {format_term(abs(value), digits)}"

    def format_exponent(rate: float, factor: str = "") -> str:
        if mathtext:
            # Braces stop mathtext from padding the sign as a binary operator.
            text = (format_number(rate, digits, typeset=True) + factor).replace("−", "{-}")
            return rf"$^{{\mathrm{{{text}}}}}$"
        return f"^({format_term(rate)}{factor})" if factor else f"^{format_term(rate)}"

    if origin and scale.log_base:
        x = f"({x}/{format_term(scale.log_base**origin, 12)})"
    elif origin and not scale.time_dtype:
        x = f"({x} {format_signed_term(-origin, 15)})"
    times_x = x if x == "x" or x.startswith("(") else f"·{x}"
    from_origin = (
        f" {format_time_origin(scale)}" if show_origin and format_time_origin(scale) else ""
    )

    if base:
        factor = "a" if results.is_partial else format_term(float(np.power(base, intercept)))
        if scale.log_base:
            return f"{y} = {factor}·{x}{format_exponent(rate)}"
        if not scale.time_dtype:
            return f"{y} = {factor}·e{format_exponent(rate, times_x)}"
        if not mathtext:
            elapsed = f"·{format_time_units(scale)}{from_origin}"
            return f"{y} = {factor}·e{format_exponent(rate, elapsed)}"
        legend = f" (t in {format_time_units(scale)}{from_origin})" if show_origin else ""
        return f"{y} = {factor}·e{format_exponent(rate, 't')}{legend}"

    if scale.log_base:
        logarithm = "ln" if scale.log_base == math.e else f"log{scale.log_base:g}"
        term = f"·{logarithm}{x}" if origin else f"·{logarithm}({x})"
    elif scale.time_dtype:
        term = f" per {scale.unit_name}{from_origin}"
    else:
        term = times_x
    if not results.options.intercept:
        return f"{y} = {format_term(slope)}{term}"
    constant = "a" if results.is_partial else format_term(intercept)
    return f"{y} = {constant} {format_signed_term(slope)}{term}"


def _get_x_scale(results: RegressionResults, index: int) -> Scale:
    fit_index = results.fit_index
    return fit_index.x_scales[fit_index.get_x(index)]


def _get_x_mean(results: RegressionResults, index: int) -> float:
    return float(results.data_stats.x[index] + results.data_stats.x_lo[index])


def _compute_y_std(results: RegressionResults, index: int) -> float:
    return math.sqrt(results["sst"][index] / results.data_stats.weight[index])


def _choose_equation_origin(results: RegressionResults, index: int, slope: float) -> float:
    """Return the x origin for the equation of fit `index`.

    This is the fit's origin, unless an exponential would need a factor such as 1e-120 there. In
    that case it is the mean of x, rounded.
    """
    scale, base, mean = (
        _get_x_scale(results, index),
        results.fit_index.y_scale.log_base,
        _get_x_mean(results, index),
    )
    has_default_origin = (
        not scale.log_base and not scale.time_dtype and results.options.origin is None
    )
    if base and has_default_origin and abs(slope * mean * math.log(base)) > 12:
        std = math.sqrt(results.data_stats.sxx[index] / results.data_stats.weight[index])
        return round(mean, -math.floor(math.log10(std)))
    return scale.origin


def _count_equation_digits(
    results: RegressionResults, index: int, slope: float, origin: float
) -> int:
    """Return the significant digits that reproduce fit `index` to 1% of y's standard deviation.

    If `slope` times the distance from `origin` to the mean of x exceeds that deviation, the two
    terms nearly cancel, and the default of 3 or 4 digits may be insufficient.
    """
    default_digits, std = (
        3 if results.fit_index.y_scale.log_base else 4,
        _compute_y_std(results, index),
    )
    offset_term = abs(
        slope / _get_x_scale(results, index).unit * (_get_x_mean(results, index) - origin)
    )
    if results.is_partial or not offset_term > std > 0:
        return default_digits
    return min(max(default_digits, 2 + math.ceil(math.log10(offset_term / std))), 15)
