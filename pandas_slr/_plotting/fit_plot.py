"""Implementation of `plot`: validation, fitting, axis labels and the caption."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._columns.index_labels import IndexLevel
from .._columns.variables import Variables, expand_column_specs
from .._data.model_data import ModelData
from .._data.new_data import validate_at_and_ahead
from .._formatting.text import (
    count_distinguishing_digits,
    format_confidence_level,
    format_time_origin,
    format_time_units,
)
from .._formatting.time_units import fit_in_display_units
from .._options.declarations import OneOrMany
from .._options.option import Options
from .._options.validation import is_bool
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import get_required_outputs
from .._regression.flags import Capability, Output
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.results import RegressionResults
from .._typing import FloatArray, IntArray
from .axes import XAxis
from .facets import Facets, assign_facets, build_faceted_data, validate_panel_count
from .labels import FitLabelFormatter, typeset_number, validate_label_items
from .legends import LegendBuilder
from .means import Means
from .palette import Palette, build_palette
from .panels import Panels, open_facets
from .plot_data import PlotData, build_plot_data, has_line_per_level, has_row_options
from .plotter import BAND_KINDS, Plotter
from .text import format_adjustment, format_caption

MAX_LINES = 20_000


def draw_fits(source: Any, options: Options, reference_slope: float | None) -> Any:
    """Fit `source` and draw `plot`. `reference_slope` is also the null slope, if there is a test.

    Each x has a separate `PlotData` and `Plotter`. The facets, palette and legends are common.
    """
    spec = build_model_spec(options)
    if reference_slope is not None and Capability.TEST in spec.capabilities:
        options = options.replace(null_slope=reference_slope)
    data, n_facet_keys = build_faceted_data(source, options)
    _validate_plot_options(data, spec)
    label_items = validate_label_items(options.label, spec, data.fit_index)
    layers = _fit_each_x(data, spec, label_items)
    n_x, x_names, x_scales = len(layers), data.fit_index.x_names, data.fit_index.x_scales
    line_index = layers[0].lines.fit_index._replace(x_names=x_names, x_scales=x_scales)
    validate_line_count("plot", line_index.n_fits)
    facets = assign_facets(data, line_index, n_facet_keys)
    if options.residuals and facets.quantile_count > 1:
        raise ValueError(
            f"residuals=True requires one line per point; got quantile={list(line_index.quantiles)}"
            ". Pass a single quantile."
        )
    x_of_line = line_index.get_x(np.arange(line_index.n_fits))
    marker_counts = np.empty(len(x_of_line))
    for i, layer in enumerate(layers):
        marker_counts[x_of_line == i] = _count_markers(layer) / facets.quantile_count

    with open_facets(_resolve_axis_sharing(options, facets, n_x), facets) as panels:
        palette = build_palette(panels.axes[0], facets, options, marker_counts)
        plotters, views = [], []
        for i, layer in enumerate(layers):
            axis, is_selected = _build_x_axis(layer, panels.axes[i]), x_of_line == i
            layer_palette = palette._replace(hue=facets.hue[is_selected])
            plotters.append(Plotter(layer, axis, layer_palette, panels.is_grid))
            for panel in range(i, len(panels.axes), n_x):
                line_indices = np.flatnonzero(facets.panel[is_selected] == panel)
                views.append((plotters[i], panels.axes[panel], line_indices))
        for plotter, ax, line_indices in views:
            plotter.draw_panel(ax, line_indices)
            if reference_slope is not None:
                plotter.draw_reference_line(ax, line_indices, reference_slope)
        panels.set_axis_labels(
            list(map(_format_x_label, plotters)), _format_y_label(layers[0], facets.is_by_response)
        )
        _add_fit_labels(panels, facets, palette, layers, x_of_line, label_items)
        notes = (
            _format_fit_caption(plotter, panels.axes[i::n_x], reference_slope).split("; ")
            for i, plotter in enumerate(plotters)
        )
        panels.finalize("; ".join(dict.fromkeys(filter(None, chain(*notes)))))
        if options.point_labels is not None:
            panels.apply_layout()
            for plotter, ax, line_indices in views:
                plotter.label_influential_points(ax, line_indices)
        return panels.get_return_value()


def _fit_each_x(data: ModelData, spec: ModelSpec, label_items: list[str]) -> list[PlotData]:
    """Fit `spec` to each x of `data` separately, and return the `PlotData` of each."""
    options, fit_index = data.options, data.fit_index
    outputs = Output.X_RANGE | get_required_outputs(label_items)
    if options.band:
        outputs |= Output.COVARIANCE
    if options.ahead:
        outputs |= Output.FORECAST_INDEX
    x_spec = options.x.spec if isinstance(options.x, OneOrMany) else options.x
    x_specs, fits = expand_column_specs(data.frame, "x", options.x) or [x_spec], []
    for i, x_spec in enumerate(x_specs):
        names, scales = fit_index.x_names[i : i + 1], fit_index.x_scales[i : i + 1]
        x_data = replace(
            data,
            options=options.replace(x=x_spec),
            xs=Variables(names, [data.xs.get_column(i)]),
            fit_index=fit_index._replace(x_names=names, x_scales=scales),
        )
        fits.append(fit_in_display_units(x_data, spec, outputs))
    warn_failed_fits(*(results for _, results in fits))
    is_per_level = all(has_line_per_level(*fit) for fit in fits)
    return [build_plot_data(x_data, spec, results, is_per_level) for x_data, results in fits]


def _resolve_axis_sharing(options: Options, facets: Facets, n_x: int) -> Options:
    """Return `options` with `sharex` and `sharey` defaulting to panels of the same variable."""
    if options.sharex is None and n_x > 1:
        options = options.replace(sharex="col" if facets.columns else False)
    if options.sharey is None and facets.is_by_response:
        options = options.replace(sharey="row" if n_x > 1 else False)
    return options


def _build_x_axis(plot_data: PlotData, ax: Axes) -> XAxis:
    """Return the x axis of `plot_data`, in the units of its first panel `ax`."""
    fit_index, options = plot_data.results.fit_index, plot_data.data.options.replace(ax=ax)
    axis = XAxis(fit_index.x_scales[0], fit_index.x_names[0], plot_data.points.x, options)
    axis.validate_date_range(plot_data.x_limits[:, plot_data.lines.has_slope])
    return axis


def _add_fit_labels(
    panels: Panels,
    facets: Facets,
    palette: Palette,
    layers: list[PlotData],
    x_of_line: IntArray,
    label_items: list[str],
) -> None:
    """Add legends and notes to `panels`. `x_of_line` is each line's index into `layers`."""
    fit_of_line, has_line = np.empty_like(x_of_line), np.empty(len(x_of_line), np.bool_)
    formatters = []
    for i, layer in enumerate(layers):
        fit_of_line[x_of_line == i] = layer.lines.fit_indices * len(layers) + i
        has_line[x_of_line == i] = layer.lines.has_slope
        formatters.append(
            FitLabelFormatter(layer.results, layer.spec, label_items, layer.binary_values)
        )

    def describe_fit(fit: int, in_legend: bool) -> str:
        layer_fit, i = divmod(fit, len(layers))
        width = 200 if in_legend else 36 if panels.is_grid else 56
        return formatters[i].format_label(layer_fit, width, in_legend)

    subtitles = [
        _format_legend_time_note(formatter.results)
        if "equation" in formatter.get_items(in_legend=True)
        else ""
        for formatter in formatters
    ]
    has_markers = panels.options.points and facets.quantile_count == 1
    LegendBuilder(
        facets, palette, describe_fit, fit_of_line, has_line, subtitles, has_markers
    ).add_to_panels(panels)


def validate_line_count(function_name: str, count: int) -> None:
    if count > MAX_LINES:
        raise ValueError(
            f"{function_name}() would draw {count:,} lines, which exceeds the limit of "
            f"{MAX_LINES:,}. Use plot_slopes(), or filter to fewer groups."
        )


def _validate_plot_options(data: ModelData, spec: ModelSpec) -> None:
    """Raise before fitting if `data.options` conflict, or exceed the line or panel limit."""
    options = data.options
    validate_at_and_ahead(options, required=False)
    validate_line_count("plot", data.fit_index.n_fits)
    validate_panel_count(1, len(data.fit_index.x_names))
    if options.sharex and len({scale.time_dtype is None for scale in data.fit_index.x_scales}) > 1:
        raise ValueError(
            "sharex=True requires every x to be numeric, or every x time-like. Omit `sharex`."
        )
    for name in ("bins", "point_labels", "scatter_kws"):
        if not options.points and options.is_set(name):
            raise ValueError(f"`{name}` has no effect with points=False. Omit one of them.")
    if options.digits and is_bool(options.label) and not options.label:
        raise ValueError(
            f"digits={options.digits} has no effect with label=False. Omit one of them."
        )
    if "prediction" in BAND_KINDS[options.band] and Capability.SIGMA not in spec.capabilities:
        raise ValueError(
            f"band={options.band!r} is not supported with method={spec.estimator.name!r}, which "
            "does not estimate the residual variance. Use band='confidence'."
        )
    if data.has_absorbed_terms and (options.at is not None or options.ahead):
        name = "ahead" if options.ahead else "at"
        raise ValueError(
            f"`{name}` is not supported with controls or two fixed effects, because the line of an "
            f"added-variable plot does not predict y. Omit `{name}`."
        )
    if options.bins is not None and has_row_options(data):
        raise ValueError(
            f"bins={options.bins} draws bin means instead of rows, so it cannot be combined with "
            "`point_labels`, `residuals` or per-row values in `scatter_kws`. Omit one of them."
        )


def _count_markers(plot_data: PlotData) -> FloatArray | float:
    """Return the effective marker count of each line of `plot_data`, which sets the marker size."""
    if not plot_data.data.options.points:
        return 0
    if plot_data.means is not None:
        return plot_data.data.options.bins or 2
    # Smaller markers leave a seasonal curve visible.
    return 3 * plot_data.lines.n_rows if plot_data.has_seasons else plot_data.lines.n_rows


def _format_x_label(plotter: Plotter) -> str:
    """Return the name of `plotter.axis`, with the adjustment unless x is drawn as observed."""
    plot_data = plotter.plot_data
    data, (scale,) = plot_data.data, plot_data.results.fit_index.x_scales
    x_spec, is_date = data.options.x, scale.time_dtype and not scale.time_dtype.is_duration
    is_unnamed = isinstance(x_spec, IndexLevel) and data.frame.index.names[x_spec.position] is None
    name = "Date" if is_date and is_unnamed else plotter.axis.name
    is_observed = plot_data.binary_values is not None or plot_data.has_many_cycles
    return name if is_observed else _append_adjustment(name, plot_data)


def _format_y_label(plot_data: PlotData, is_by_response: bool) -> str:
    """Return the y names of `plot_data`, or "Value" if `is_by_response` or there are over 3."""
    names = [str(name) for name in plot_data.results.fit_index.y_names]
    y_name = "Value" if is_by_response or len(names) > 3 else ", ".join(names)
    return _append_adjustment(y_name, plot_data)


def _append_adjustment(name: str, plot_data: PlotData) -> str:
    """Return `name`, followed by the terms that an added-variable plot has removed from it."""
    return ", ".join(filter(None, [name, format_adjustment(plot_data.absorbed_keys)]))


def _format_legend_time_note(results: RegressionResults) -> str:
    """Return the time unit and origin of the equations of `results`, for the legend title."""
    (scale,) = results.fit_index.x_scales
    origin = "" if results.is_partial else format_time_origin(scale)
    if scale.time_dtype and results.fit_index.y_scale.log_base:
        return f"t in {format_time_units(scale)} {origin}".rstrip()
    return origin


def _format_fit_caption(plotter: Plotter, axes: list[Axes], reference_slope: float | None) -> str:
    """Return the caption on the bands in `axes`, the means, `reference_slope` and the estimator."""
    plot_data, options = plotter.plot_data, plotter.options
    gids = {collection.get_gid() for ax in axes for collection in ax.collections}
    kinds = [kind for kind in ("confidence", "prediction") if f"{kind} band" in gids]
    intervals = ""
    if kinds:
        intervals = "confidence and prediction bands" if len(kinds) > 1 else f"{kinds[0]} band"
    if kinds and plotter.uses_median_weight:
        intervals += " (at the median weight)"
    elif kinds == ["confidence"] and plot_data.absorbed_keys:
        intervals += " of the slope"
    elif "prediction" in kinds and "prediction" not in BAND_KINDS[options.band]:
        intervals = "confidence band and forecast interval" if kinds[1:] else "forecast interval"

    notes = []
    if plot_data.has_seasons:
        season = options.season if isinstance(options.season, str) else "season"
        notes.append(f"trend, and a level for each {season}")
    if plot_data.means is not None:
        notes.append(_describe_means(plot_data, plot_data.means, "intervals" in gids))
    if reference_slope is not None:
        notes.append(f"dotted: {_describe_reference_line(plot_data, reference_slope)}")
    if not (intervals or notes or options.label):
        return ""
    return format_caption(
        plot_data.spec, options, intervals, notes, plot_data.has_binary_means, plot_data.results
    )


def _describe_means(plot_data: PlotData, means: Means, has_intervals: bool) -> str:
    options = plot_data.data.options
    text = "geometric means" if plot_data.results.fit_index.y_scale.log_base else "means"
    text = f"adjusted {text}" if plot_data.has_binary_means and plot_data.absorbed_keys else text
    if options.bins:  # tied x values share a bin, so there may be fewer than `bins`
        count = np.bincount(means.points.line, minlength=1).max()
        text += " in 1 bin" if count == 1 else f" in {count} bins"
    if has_intervals and plot_data.has_binary_means and plot_data.absorbed_keys:
        text += f", with the slope's {format_confidence_level(options.level)} band as bars"
    elif has_intervals:
        text += f", with {format_confidence_level(options.level)} confidence intervals"
        if plot_data.spec.estimator.requires_time_order or str(options.se).upper() == "HAC":
            text += " that take the rows as independent"
    return f"points: {text}"


def _describe_reference_line(plot_data: PlotData, slope: float) -> str:
    if plot_data.is_identity_line(slope):
        return "line of identity"
    (scale,) = plot_data.results.fit_index.x_scales
    unit = f" per {scale.unit_name}" if scale.time_dtype else ""
    anchor = " through the centroid" if plot_data.is_reference_centered(slope) else ""
    return f"slope of {typeset_number(slope, count_distinguishing_digits(slope, 4))}{unit}{anchor}"
