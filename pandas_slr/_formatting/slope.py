"""The paragraph of `summary` that interprets the slope of a single fit."""

from __future__ import annotations

import math

import numpy as np

from .._data.model_data import ModelData
from .._kernels.status import CONSTANT_Y, EXACT_FIT
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import FloatArray
from .evidence import (
    count_interval_digits,
    explain_insignificant_slope,
    get_kendall_sign_if_tied,
    get_significant_sign,
    has_interval,
)
from .model import (
    describe_adjustment,
    describe_differencing,
    describe_estimator,
    describe_response,
)
from .step import XIncrement, choose_increment
from .text import (
    MAX_PERCENTAGE_FACTOR,
    compute_percent_change,
    format_confidence_level,
    format_number,
    format_slope_unit,
    format_time_units,
    get_display_coefficients,
)


def describe_slope(data: ModelData, results: RegressionResults, spec: ModelSpec) -> str:
    """Return the paragraph on the slope in `results`, with a direction only if 0 is rejected."""
    increment, sign = choose_increment(data, results), get_significant_sign(results, spec)
    opening = ", ".join(filter(None, [increment.phrase, describe_adjustment(data)]))
    if sign_of_tau := get_kendall_sign_if_tied(results, spec):
        sentences = [_describe_tied_trend(data, results, sign_of_tau)]
    elif results.status[0] == CONSTANT_Y:
        sentences = [f"{opening}, {results.fit_index.y_names[0]} does not change at all."]
    else:
        sentences = [f"{opening}, {_describe_change(results, spec, increment, sign)}."]
        if not sign:
            sentences.append(
                explain_insignificant_slope(results, spec, int(_is_factor(results, increment)))
            )
        if not increment.is_binary:
            sentences += [_describe_log_rate(results, sign), _describe_elasticity(results)]
        sentences.append(describe_estimator(data, spec))
    return " ".join(filter(None, [*sentences, describe_differencing(data)]))


def _describe_change(
    results: RegressionResults, spec: ModelSpec, increment: XIncrement, sign: int
) -> str:
    """Describe the change in y per `increment`: as a rise or fall, or signed if `sign` is 0."""
    changes, base = (
        _get_slope_and_limits(results) * increment.size,
        results.fit_index.y_scale.log_base,
    )
    prefix = suffix = ""
    if _is_factor(results, increment):
        amounts, prefix = np.power(base, changes * (sign or 1)), "a factor of "
    elif base:
        amounts, suffix = compute_percent_change(changes, base) * (sign or 1), "%"
    else:
        amounts = changes * (sign or 1)
    if not sign and not prefix and amounts[0] > 0:
        prefix = "+"

    if increment.is_binary:
        direction = {1: "is higher", -1: "is lower", 0: "differs"}[sign]
    else:
        direction = {1: "rises", -1: "falls", 0: "changes"}[sign]
    (y,), amount = results.fit_index.y_names, f"{prefix}{_format_estimate(amounts)}{suffix}"
    if results.status[0] == EXACT_FIT:
        return f"{y} {direction} by {amount}, with no residual variation"
    subject, qualifier = describe_response(y, results, spec)
    return (
        f"{subject} {direction} by {amount}{qualifier}{_format_interval(results, amounts, suffix)}"
    )


def _is_factor(results: RegressionResults, increment: XIncrement) -> bool:
    base = results.fit_index.y_scale.log_base
    if not base:
        return False
    return bool(
        abs(results["slope"][0] * increment.size * math.log(base)) > math.log(MAX_PERCENTAGE_FACTOR)
    )


def _describe_log_rate(results: RegressionResults, sign: int) -> str:
    """Return the doubling time or half-life of a log-y fit in `results`, or "" if `sign` is 0.

    If `_is_factor` holds for one unit of a numeric x, as in an Arrhenius plot, the slope is not a
    growth rate, and is reported unconverted.
    """
    (scale,), (x,) = results.fit_index.x_scales, results.fit_index.x_names
    if not sign or scale.log_base or not results.fit_index.y_scale.log_base:
        return ""
    if not scale.time_dtype and _is_factor(results, XIncrement(1.0, "")):
        slopes, (response,) = _get_slope_and_limits(results), results.fit_index.responses
        amount = f"{_format_estimate(slopes)} {format_slope_unit(scale, x)}"
        return f"The slope of {response} is {amount}{_format_interval(results, slopes)}."
    spans = np.abs(math.log(2, results.fit_index.y_scale.log_base) / _get_slope_and_limits(results))
    if scale.time_dtype:
        span = f"{_format_estimate(spans)} {format_time_units(scale)}"
    else:
        span = format_slope_unit(scale, x, spans[0]).removeprefix("per ")
    direction = "doubles" if sign > 0 else "halves"
    return f"At that rate it {direction} every {span}{_format_interval(results, spans)}."


def _describe_elasticity(results: RegressionResults) -> str:
    """Return the elasticity of `results` in natural logarithms, or "" unless `logx` and `logy`."""
    x_base, y_base = results.options.logx, results.options.logy
    if not (x_base and y_base):
        return ""
    elasticity = _get_slope_and_limits(results) * math.log(y_base) / math.log(x_base)
    amount = f"{_format_estimate(elasticity)}{_format_interval(results, elasticity)}"
    return f"The elasticity is {amount}, which is the exponent of the power law."


def _describe_tied_trend(data: ModelData, results: RegressionResults, sign: int) -> str:
    (x,), (y,) = results.fit_index.x_names, results.fit_index.y_names
    clauses = [f"As {x} increases", describe_adjustment(data)]
    direction = "rise" if sign > 0 else "fall"
    clauses.append(f"{y} tends to {direction} (tau = {format_number(results['tau'][0], 3)})")
    return (
        f"{', '.join(filter(None, clauses))}. Ties hide the size of that change: so many pairs of "
        f"rows have the same {y} that the slope's interval ends at 0."
    )


def _get_slope_and_limits(results: RegressionResults) -> FloatArray:
    return np.array(
        [
            get_display_coefficients(results, 0).slope,
            results["slope_low"][0],
            results["slope_high"][0],
        ]
    )


def _format_estimate(values: FloatArray) -> str:
    """Format `values[0]`; `values[1:]` are its confidence limits, in either order."""
    return format_number(values[0], count_interval_digits(*sorted(values[1:])))


def _format_interval(results: RegressionResults, values: FloatArray, suffix: str = "") -> str:
    """Format the limits `values[1:]` in parentheses, or return "" if they are not finite."""
    is_bounded = np.isfinite(_get_slope_and_limits(results)).all()
    if not has_interval(results, 0) or not is_bounded or results.status[0] == EXACT_FIT:
        return ""
    limits = sorted(values[1:])
    low, high = (format_number(end, count_interval_digits(*limits)) + suffix for end in limits)
    return f" ({format_confidence_level(results.options.level)} interval {low} to {high})"
