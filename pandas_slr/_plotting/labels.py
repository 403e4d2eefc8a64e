"""Formatting of the equation and statistics that `plot` shows for each fit."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np

from .._data.fit_index import FitIndex
from .._formatting.text import (
    MAX_PERCENTAGE_FACTOR,
    choose_x_increment,
    compute_percent_change,
    compute_x_std,
    count_distinguishing_digits,
    format_column_title,
    format_confidence_level,
    format_equation,
    format_failure_reason,
    format_fraction,
    format_number,
    format_slope_unit,
    format_time_units,
    format_value,
    get_display_coefficients,
    round_significant,
)
from .._options.validation import is_bool, make_validation_error
from .._regression.fit_columns import select_fit_columns
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._tables.frames import get_column_categories
from .._typing import FloatArray
from .text import count_visible_chars, escape_mathtext

_DIMENSIONLESS_COLUMNS = ("r", "r_squared", "t_value", "intercept_t_value", "f_value", "tau", "rho")
_MAX_X_NAME_LENGTH = 20  # characters; a longer name is replaced by "x"
_STDS_PER_RANGE = 4  # approximates the range of x from its standard deviation


def choose_growth_step(fit_index: FitIndex, x_stds: FloatArray, slopes: FloatArray) -> float | None:
    """Return the increment of x per which slopes are shown as growth rates, or None for slopes.

    Growth requires a log-transformed y and an untransformed x. Unless x is time-like, the increment
    must also be within the range of x, and change y by less than `MAX_PERCENTAGE_FACTOR`. Both are
    judged by the medians of the fits' `x_stds` and `slopes`.
    """
    base, scales = fit_index.y_scale.log_base, fit_index.x_scales
    if not base or any(scale.log_base for scale in scales):
        return None
    x_stds, slopes = x_stds[x_stds > 0], slopes[np.isfinite(slopes)]
    if all(scale.time_dtype for scale in scales) or not (len(x_stds) and len(slopes)):
        return 1.0
    x_std = float(np.median(x_stds))
    step = choose_x_increment(x_std) if len(scales) == 1 else 1.0
    is_moderate = np.median(np.abs(slopes)) * step < math.log(MAX_PERCENTAGE_FACTOR, base)
    return step if is_moderate and step <= _STDS_PER_RANGE * x_std else None


def is_power_law(fit_index: FitIndex) -> bool:
    """Return True if x and y in `fit_index` have one log base, so that a slope is an exponent."""
    base = fit_index.y_scale.log_base
    return bool(base) and all(scale.log_base == base for scale in fit_index.x_scales)


def validate_label_items(label: Any, spec: ModelSpec, fit_index: FitIndex) -> list[str]:
    """Validate `label` and return its items ("equation" or `fit` columns); none for a bool."""
    if is_bool(label):
        return []
    if isinstance(label, str | set) or not np.iterable(label):
        raise make_validation_error(
            "label", label, "True, False or a list such as ['equation', 'p_value']"
        )
    items: list[Any] = list(label)
    select_fit_columns(
        [item for item in items if item != "equation"], spec, fit_index, parameter_name="label"
    )
    return items


class FitLabelFormatter(NamedTuple):
    """Formatter of each fit's label, in the markup that `to_text_properties` accepts."""

    results: RegressionResults
    spec: ModelSpec
    requested_items: Sequence[str]
    binary_values: FloatArray | None  # the two values of a binary x, on the fit's scale

    def get_items(self, in_legend: bool) -> Sequence[str]:
        """Return `requested_items`, or for `label=True` the default items of this model."""
        results, capabilities = self.results, self.spec.capabilities
        if not is_bool(results.options.label) or not results.options.label:
            return self.requested_items
        if self.binary_values is not None:
            has_test = Capability.TEST in capabilities and results.inference is not None
            return ["difference", "p_value"] if has_test else ["difference"]
        if choose_growth_step(results.fit_index, compute_x_std(results), results["slope"]) is None:
            items = ["equation"]
        elif in_legend or results.is_partial:
            items = ["growth"]
        else:
            items = ["equation", "growth"]
        return [*items, "r_squared"] if Capability.CORRELATION in capabilities else items

    def format_label(self, index: int, width: int, in_legend: bool) -> str:
        """Return the label of fit `index`, wrapped at about `width` characters."""
        if not self.results.has_slope[index]:
            return format_failure_reason(self.results, index)
        items = self.get_items(in_legend)
        parts = [
            part for name in items if (part := self._format_item(index, name, items, in_legend))
        ]
        if count_visible_chars(",  ".join(parts)) <= width:
            return ",  ".join(parts)
        lines: list[str] = []
        for part in parts:
            can_join = lines and not lines[-1].startswith("y = ")  # an equation fills its line
            if can_join and count_visible_chars(lines[-1] + part) + 3 <= width:
                lines[-1] += f",  {part}"
            elif count_visible_chars(part) > width:
                lines += re.split(r" (?=\(t in|since|\(\S+% CI)", part, maxsplit=1)
            else:
                lines.append(part)
        return "\n".join(lines)

    def _format_item(self, index: int, name: str, items: Sequence[str], in_legend: bool) -> str:
        """Format item `name` of fit `index`, merging an estimate with both limits in `items`."""
        results = self.results
        if name == "equation":
            show_origin = not in_legend and not results.is_partial
            return format_equation(
                results,
                index,
                typeset=_has_unicode_minus(),
                show_origin=show_origin,
                mathtext=True,
                digits=results.options.digits,
            )
        if name == "difference" and self.binary_values is not None:
            return self._format_difference(index, float(np.ptp(self.binary_values)))
        if names := get_column_categories(name, results.fit_index):
            category = escape_mathtext(format_value(names[results[name][index]]))
            return f"{format_column_title(name, results)} = {category}"
        estimate = name.removesuffix("_low").removesuffix("_high")
        limit_names = [f"{estimate}_low", f"{estimate}_high"]
        has_interval = all(limit_name in items for limit_name in limit_names)
        if has_interval and name != (estimate if estimate in items else limit_names[0]):
            return ""
        if np.isnan(results[name][index]):
            return ""
        unit = self._format_unit(index, name)
        if not has_interval or np.isnan(results[limit_names[0]][index]):
            return f"{self._format_title(name)} = {self._format_value(index, name)}{unit}"
        interval = self._format_interval(
            *(self._format_value(index, limit_name) for limit_name in limit_names)
        )
        if name == estimate:
            return (
                f"{self._format_title(name)} = {self._format_value(index, name)}{unit} ({interval})"
            )
        return f"{self._format_title(estimate)}: {interval}{unit}"

    def _format_title(self, name: str) -> str:
        title, null_slope = format_column_title(name, self.results), self.results.options.null_slope
        if is_power_law(self.results.fit_index):
            title = title.replace("slope", "exponent")
        if name in ("t_value", "p_value") and null_slope:
            return f"{title} (against a slope of {typeset_number(null_slope, 7)})"
        return title

    def _format_interval(self, low: str, high: str) -> str:
        return f"{format_confidence_level(self.results.options.level)} CI {low} to {high}"

    def _format_value(self, index: int, name: str) -> str:
        results = self.results
        value = results[name][index]
        if name in ("slope", "intercept"):
            value = getattr(get_display_coefficients(results, index), name)
        elif name in _DIMENSIONLESS_COLUMNS and abs(value) < 1e-12:  # rounding error
            value = 0.0
        if isinstance(value, np.integer):
            return f"{value:,}"
        if name == "r_squared" and value and results.options.digits is None:
            return format_fraction(value, _has_unicode_minus())
        if name.startswith("growth"):
            slope = results[name.replace("growth", "slope")][index]
            return self._format_y_change(slope * self._get_growth_step(index))
        if name in ("slope", "slope_low", "slope_high"):
            return self._format_number(value, count_distinguishing_digits(value, 3))
        return self._format_number(value, 2 if name.endswith(("p_value", "_p")) else 3)

    def _format_number(self, value: float, default_digits: int) -> str:
        if digits := self.results.options.digits:
            return typeset_number(round_significant(value, digits), digits)
        return typeset_number(value, default_digits)

    def _format_unit(self, index: int, name: str) -> str:
        (scale,), (x_name,) = self.results.fit_index.x_scales, self.results.fit_index.x_names
        if name.startswith("growth"):
            x_name = escape_mathtext(str(x_name)) if len(str(x_name)) <= _MAX_X_NAME_LENGTH else "x"
            return f" {format_slope_unit(scale, x_name, self._get_growth_step(index))}"
        if scale.time_dtype and name.startswith("slope"):
            return f" {format_slope_unit(scale, x_name)}"
        if scale.time_dtype and name.startswith("doubling"):
            return f" {format_time_units(scale)}"
        return ""

    def _get_growth_step(self, index: int) -> float:
        """Return the increment of x per which the growth of fit `index` is reported."""
        if self.results.fit_index.x_scales[0].time_dtype:
            return 1.0
        return choose_x_increment(compute_x_std(self.results)[index])

    def _format_y_change(self, change: float) -> str:
        """Format `change`, which is on the fit's scale; as a percentage if y is log-transformed."""
        base = self.results.fit_index.y_scale.log_base
        if base:
            return self._format_number(compute_percent_change(change, base), 3) + "%"
        return self._format_number(change, 3)

    def _format_difference(self, index: int, x_difference: float) -> str:
        """Format the change in y over `x_difference`, with its confidence interval."""
        results = self.results
        steps = x_difference / results.fit_index.x_scales[0].unit
        slope = get_display_coefficients(results, index).slope
        text = f"difference = {self._format_y_change(slope * steps)}"
        if results.inference is None or math.isnan(results["slope_low"][index]):
            return text
        low, high = (results[name][index] * steps for name in ("slope_low", "slope_high"))
        interval = self._format_interval(self._format_y_change(low), self._format_y_change(high))
        return f"{text} ({interval})"


def _has_unicode_minus() -> bool:
    """Return `axes.unicode_minus`. A font without U+2212 has no superscript minus either."""
    return bool(mpl.rcParams["axes.unicode_minus"])


def typeset_number(value: float, digits: int) -> str:
    return format_number(value, digits, typeset=_has_unicode_minus())
