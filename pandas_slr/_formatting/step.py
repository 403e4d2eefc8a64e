"""Selection of the x increment for which `summary` reports the change in y."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._columns.scale import Scale
from .._data.model_data import ModelData, is_positional_x
from .._kernels.rows import compute_used_mask
from .._regression.results import RegressionResults
from .._typing import FloatArray
from .text import choose_x_increment, compute_x_std, format_number

# With `logx`: minimum standard deviation of ln x, multiplier of x, and its description.
_LOG_INCREMENTS = ((0.2, 2.0, "doubling of"), (0.03, 1.1, "10% more in"), (0.0, 1.01, "1% more in"))
# A change in ln y below this (0.1%) is reported for a larger increment.
_MIN_LOG_CHANGE = 0.001


class XIncrement(NamedTuple):
    # Multiplier of the slope.
    size: float
    # Start of the sentence, such as "For each doubling of dose".
    phrase: str
    # Whether x has only two values, so that the slope compares two groups.
    is_binary: bool = False


def choose_increment(data: ModelData, results: RegressionResults) -> XIncrement:
    """Choose the x increment for the single fit in `results` from x's dtype, range and variance."""
    (scale,), (name,) = results.fit_index.x_scales, results.fit_index.x_names
    if scale.time_dtype and scale.time_dtype.is_duration:
        return XIncrement(1.0, f"For each {scale.unit_name} more in {name}")
    if scale.time_dtype:
        return XIncrement(1.0, f"For each {scale.unit_name} that passes")
    if is_positional_x(results.options) and not scale.log_base:
        return XIncrement(1.0, "From each row to the next")

    rows = next(data.iter_pairs()).read_rows(slice(0, data.n_rows))
    x = rows.x[compute_used_mask(rows)]
    x_range = np.array([x.min(), x.max()])
    has_two_values = x_range[0] < x_range[1] and np.isin(x, x_range).all()
    if has_two_values and len(x) > 2 and results.options.intercept:
        return _build_binary_increment(data, scale, x_range)

    x_std = float(compute_x_std(results)[0])
    if scale.log_base:
        x_std *= math.log(scale.log_base)
        _, factor, phrase = next(step for step in _LOG_INCREMENTS if x_std >= step[0])
        return XIncrement(math.log(factor, scale.log_base), f"For each {phrase} {name}")
    size = _choose_linear_increment(results, x_std, span=x_range[1] - x_range[0])
    return XIncrement(size, f"For each {format_number(size)} more in {name}")


def _choose_linear_increment(results: RegressionResults, x_std: float, span: float) -> float:
    """Return `choose_x_increment(x_std)`, or the power of ten at or below `x_std`.

    The latter applies if the former exceeds `span`, or changes log y by under `_MIN_LOG_CHANGE`.
    Differences of a natural logarithm use 0.01 if the former is smaller and `span` allows it.
    """
    size, base = choose_x_increment(x_std), results.fit_index.y_scale.log_base
    power_of_ten = 10.0 ** math.floor(math.log10(x_std)) if x_std > 0 else 1.0
    if results.options.diff and results.options.logx == math.e and size < 0.01 <= span:
        return 0.01  # log returns are reported per 1%
    if size > span:
        return power_of_ten
    if base and abs(results["slope"][0] * size * math.log(base)) < _MIN_LOG_CHANGE:
        return max(size, power_of_ten)
    return size


def _build_binary_increment(data: ModelData, scale: Scale, x_range: FloatArray) -> XIncrement:
    """Return the increment between the two values of x in `x_range` (transformed scale)."""
    column = data.xs.get_column(0)
    if column.values.dtype == np.bool_:
        low, high = "False", "True"
    else:
        low, high = (format_number(value, 12) for value in scale.inverse_transform(x_range))
    phrase = f"Where {column.name} is {high} rather than {low}"
    return XIncrement(x_range[1] - x_range[0], phrase, is_binary=True)
