"""Selection of the time unit and origin for `summary` and the plots.

Tables default to slopes per day and intercepts at 1970, which programs can rely on. Text and
plots instead use a unit that matches the time span, and an origin inside it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from .._columns.column import Column
from .._columns.scale import SECONDS, Scale, build_scale
from .._data.model_data import ModelData
from .._kernels.rows import compute_used_mask
from .._options.declarations import Duration
from .._options.option import Options
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import FloatArray

# Minimum number of each unit in the time span for it to be chosen, longest unit first.
_MIN_UNITS_PER_SPAN = {"year": 2, "month": 3, "day": 2, "hour": 2, "minute": 2, "second": 0}
# NumPy datetime resolutions, coarsest first.
_ORIGIN_RESOLUTIONS: tuple[Literal["Y", "M", "D", "h", "m", "s"], ...] = (
    "Y",
    "M",
    "D",
    "h",
    "m",
    "s",
)


def choose_time_unit(seconds: float) -> str:
    """Return the longest time unit that fits `_MIN_UNITS_PER_SPAN[unit]` times in `seconds`."""
    return next(
        unit for unit, count in _MIN_UNITS_PER_SPAN.items() if seconds >= count * SECONDS[unit]
    )


def choose_display_scale(scale: Scale, x_range: FloatArray, options: Options) -> Scale:
    """Return a scale whose unit and origin match the times in `x_range`, given on `scale`.

    A numeric scale is returned unchanged, and an explicit `per` or `origin` is kept. A
    `null_slope` without `per` is per day, so the unit then remains a day.
    """
    if scale.time_dtype is None or not np.isfinite(x_range).all():
        return scale
    per: str | Duration | None = options.per
    origin = options.origin
    if per is None and not options.null_slope:
        per = choose_time_unit((x_range[1] - x_range[0]) * scale.seconds_per_unit)
    if origin is None and options.intercept and not scale.time_dtype.is_duration:
        origin = _choose_time_origin(scale, x_range)
    return build_scale(
        Column(None, np.empty(0, np.int64), time_dtype=scale.time_dtype), 0.0, per, origin
    )


def choose_display_scales(data: ModelData) -> list[Scale]:
    """Apply `choose_display_scale` to each predictor of `data`, with its valid rows' range."""
    fit_index = data.fit_index
    x_ranges = np.tile([np.inf, -np.inf], (len(fit_index.x_scales), 1))
    if any(scale.time_dtype for scale in fit_index.x_scales):
        for pair_index, pair in enumerate(data.iter_pairs()):
            rows = pair.read_rows(slice(0, data.n_rows))
            is_used, x_range = (
                compute_used_mask(rows),
                x_ranges[fit_index.unravel_pair(pair_index)[0]],
            )
            x_range[0] = rows.x.min(initial=x_range[0], where=is_used)
            x_range[1] = rows.x.max(initial=x_range[1], where=is_used)
    return [
        choose_display_scale(scale, x_range, data.options)
        for scale, x_range in zip(fit_index.x_scales, x_ranges, strict=True)
    ]


def fit_in_display_units(
    data: ModelData, spec: ModelSpec, outputs: Output
) -> tuple[ModelData, RegressionResults]:
    """Fit `data` and express the results on the display scales; return both.

    With a unit of a month or longer, monthly Periods are counted as equal months, which changes
    the fit itself. Otherwise only the reporting unit changes.
    """
    scales = choose_display_scales(data)
    if any(scale.counts_months for scale in scales):
        data = replace(data, fit_index=data.fit_index._replace(x_scales=scales))
    return data, rescale_results(fit_model(data, spec, outputs), scales)


def rescale_results(results: RegressionResults, scales: Sequence[Scale]) -> RegressionResults:
    """Return `results` expressed on `scales`, which must have the same time resolution."""
    lines = replace(results.lines, fit_index=results.lines.fit_index._replace(x_scales=scales))
    origins = [
        [scale.origin for scale in x_scales] for x_scales in (scales, results.fit_index.x_scales)
    ]
    if lines.line_covariance and origins[0] != origins[1]:
        # An estimator's intercept limits are valid only at the origin of the fit.
        covariance = lines.line_covariance._replace(intercept_limits=None)
        lines = replace(lines, line_covariance=covariance)
    return replace(results, fit_index=results.fit_index._replace(x_scales=scales), lines=lines)


def _choose_time_origin(scale: Scale, x_range: FloatArray) -> pd.Timestamp:
    """Return the first year start in `x_range`; if none, the first month start, and so on."""
    assert scale.time_dtype
    first, last = (
        scale.to_output_array(scale.inverse_transform(x_range)).tz_localize(None).to_numpy()
    )
    start = first
    for unit in _ORIGIN_RESOLUTIONS:
        if last.astype(f"M8[{unit}]") >= first:
            start = first.astype(f"M8[{unit}]")
            if start < first:
                start += np.timedelta64(1, unit)
            break
    return pd.Timestamp(start).tz_localize(
        scale.time_dtype.tz, ambiguous=True, nonexistent="shift_forward"
    )
