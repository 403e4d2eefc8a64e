"""Implementation of `plot_rolling`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._columns.column import Column
from .._columns.scale import build_scale
from .._data.model_data import ModelData
from .._data.window import is_row_window
from .._formatting.time_units import choose_display_scale, choose_display_scales
from .._options.option import Options
from .._regression.model_spec import build_model_spec
from .._tables.rolling import WindowResults, fit_windows, warn_if_no_slope
from .._timeseries.order import compute_row_positions, to_sort_key
from .._typing import FloatArray, IntArray
from .axes import XAxis
from .curves import draw_bands, draw_line_collection, expand_data_limits, select_nearby_limits
from .facets import assign_facets, build_faceted_data
from .fit_plot import validate_line_count
from .legends import LegendBuilder
from .palette import NO_LEGEND, Palette, build_palette, get_reference_style
from .panels import open_facets
from .slopes import StatAxis, is_slope_stat, select_stat_columns
from .text import format_caption

_DECIMATION_BLOCKS = 2_000


class _Curve(NamedTuple):
    """The rolling `stat` of one group and y, with its confidence limits, in axis units."""

    x: FloatArray
    y: FloatArray
    low: FloatArray
    high: FloatArray
    df: FloatArray


def draw_rolling_estimates(source: Any, options: Options) -> Any:
    """Fit the windows of `source` and draw `options.stat`, for `plot_rolling`."""
    spec = build_model_spec(options)
    data, n_facet_keys = build_faceted_data(source, options)
    stat_columns = select_stat_columns(spec, data.fit_index, options)
    if is_slope_stat(options):  # an intercept keeps the origin of `rolling`
        data = replace(
            data, fit_index=data.fit_index._replace(x_scales=choose_display_scales(data))
        )
    fit_index, n_lines = data.fit_index, data.fit_index.n_fits
    validate_line_count("plot_rolling", n_lines)
    facets = assign_facets(data, fit_index, n_facet_keys)
    window_fits = fit_windows(data, [*stat_columns, "df_resid"])
    warn_if_no_slope(window_fits.status_counts, options)
    sorter, columns = window_fits.sorter, window_fits.columns
    x_axis, x = _build_x_axis(data, window_fits)
    y_axis = _build_y_axis(data, columns[options.stat])

    def build_curve(line: int) -> _Curve:
        group, pair = fit_index.get_group(line), fit_index.get_pair(line)
        rows = sorter.get_row_indexer(slice(*sorter.offsets[group : group + 2]))
        y, low, high = (y_axis.to_axis_units(columns[name][pair, rows]) for name in stat_columns)
        return _decimate_curve(_Curve(x[rows], y, low, high, columns["df_resid"][pair, rows]))

    with open_facets(options, facets) as panels:
        palette = build_palette(panels.axes[0], facets, options)
        has_line = np.zeros(n_lines, np.bool_)
        for ax, line_indices in zip(panels.axes, facets.split_lines_by_panel(), strict=True):
            x_axis.configure(ax, panels.is_grid)
            y_axis.configure(ax.yaxis)
            curves = [build_curve(line) for line in line_indices]
            has_line[line_indices] = [np.isfinite(curve.y).any() for curve in curves]
            _draw_stat_curves(
                ax, curves, line_indices, palette, y_axis.to_axis_units(options.null_slope)
            )
        panels.set_axis_labels([x_axis.name], y_axis.name)

        def describe_fit(line: int, in_legend: bool) -> str:
            return "" if has_line[line] else "no slope"

        legends = LegendBuilder(
            facets, palette, describe_fit, np.arange(n_lines), has_line, has_markers=False
        )
        legends.add_to_panels(panels)
        length = f"{options.window} rows" if is_row_window(options.window) else options.window
        band = "confidence band" if options.band else ""
        panels.finalize(format_caption(spec, options, band, [f"windows of {length}"]))
        return panels.get_return_value()


def _build_y_axis(data: ModelData, estimates: FloatArray) -> StatAxis:
    x_stds = []
    if data.fit_index.y_scale.log_base:
        x_stds.append(pd.Series(data.xs.get_column(0).read(slice(None))[0]).std(ddof=0))
    return StatAxis.from_estimates(data.fit_index, data.options, np.array(x_stds), estimates)


def _build_x_axis(data: ModelData, window_fits: WindowResults) -> tuple[XAxis, FloatArray]:
    """Return the x axis and each row's coordinate: its sort key in `window_fits`, or position."""
    order, index = window_fits.window.order, data.frame.index
    if order is None and index.name is not None and index.dtype.kind in "iuf":
        order = to_sort_key(Column(index.name, index.to_numpy(np.float64)))
    # A numeric index does not determine the window order, so use it only if it is sorted.
    if order and window_fits.sorter.sort_by_values(order.values) is window_fits.sorter:
        name = "" if order.name is None else order.name
        column = Column(name, order.values, order.missing, time_dtype=order.time_dtype)
    else:
        column = compute_row_positions(data.groups, data.n_rows, None)._replace(name="Row")
    values = column.read(slice(None))[0]
    scale, valid_values = build_scale(column, 0.0, None, None), values[~pd.isna(values)]
    if column.time_dtype and column.time_dtype.is_duration and len(valid_values):
        scale = choose_display_scale(
            scale, np.array([valid_values.min(), valid_values.max()]), Options({})
        )
    axis = XAxis(scale, column.name, valid_values, data.options)
    return axis, axis.to_axis_units(values)


def _decimate_curve(curve: _Curve) -> _Curve:
    """Reduce `curve` to the minimum and maximum of each of `_DECIMATION_BLOCKS` blocks.

    This renders the same. A curve with at most two points per block is returned unchanged.
    """
    if len(curve.x) <= 2 * _DECIMATION_BLOCKS:
        return curve
    starts = np.linspace(0, len(curve.x), _DECIMATION_BLOCKS, endpoint=False).astype(np.int64)
    minimum, maximum = (
        _Curve._make(extreme.reduceat(values, starts) for values in curve)
        for extreme in (np.fmin, np.fmax)
    )
    first, second = minimum._replace(high=maximum.high), maximum._replace(low=minimum.low)
    return _Curve._make(np.column_stack(pair).ravel() for pair in zip(first, second, strict=True))


def _draw_stat_curves(
    ax: Axes, curves: list[_Curve], lines: IntArray, palette: Palette, null_slope: float
) -> None:
    hues, has_band = palette.hue[lines], palette.options.band is not None
    colors = palette.get_line_colors(hues)
    if palette.has_many_groups:
        draw_line_collection(ax, [np.column_stack([c.x, c.y]) for c in curves], hues, palette)
    else:
        for curve, hue in zip(curves, hues, strict=True):
            palette.set_legend_artist(
                ax, hue, ax.plot(curve.x, curve.y, **palette.get_line_style(hue))[0]
            )
    for curve, color in zip(curves, colors, strict=True):
        # A value between two NaNs has no line segment, so it gets a marker.
        is_finite = np.pad(np.isfinite(curve.y), 1)
        is_isolated = is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]
        if is_isolated.any():
            style = {"color": color, "label": NO_LEGEND}
            isolated = _Curve._make(values[is_isolated] for values in curve)
            if has_band:
                ax.vlines(isolated.x, isolated.low, isolated.high, alpha=0.3, **style)
            ax.scatter(isolated.x, isolated.y, s=12, **style)
    ax.axhline(null_slope, **get_reference_style())
    if curves and has_band:
        x, y, low, high, df = zip(*curves, strict=True)
        draw_bands(ax, "confidence", x, low, high, colors, palette.has_many_groups)
        limits = np.array([np.hstack(low), np.hstack(high)])
        max_ratio = np.where(np.hstack(df) >= 3, 1.5, 0.25)
        limits = select_nearby_limits(limits, np.hstack([*y, null_slope]), max_ratio)
        expand_data_limits(ax, "y", limits)
