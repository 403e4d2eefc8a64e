"""Drawing of one panel of `plot`: points or means, lines, bands and the reference line."""

from __future__ import annotations

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._data.weighting import read_standard_deviations
from .._typing import FloatArray, IntArray
from .axes import XAxis, set_log_scale
from .curves import (
    CurveSection,
    build_weight_function,
    draw_bands,
    draw_curves,
    evaluate_lines,
    evaluate_seasonal_curves,
    expand_data_limits,
    select_nearby_limits,
)
from .means import Means, draw_means
from .palette import Palette, get_reference_style
from .plot_data import PlotData
from .point_labels import (
    INFLUENTIAL_LABEL_COUNT,
    POINT_LABEL_MARGIN,
    can_label_all_points,
    draw_point_labels,
    find_largest,
)
from .points import MAX_MARKERS, Points, draw_error_bars, draw_points, draw_vertical_segments

_CURVE_POINTS, _COLLECTION_CURVE_POINTS = 101, 17
BAND_KINDS = {
    None: (),
    "confidence": ("confidence",),
    "prediction": ("prediction",),
    "both": ("prediction", "confidence"),
}


class Plotter:
    """Renderer of `PlotData`. It records `uses_median_weight` for the caption."""

    def __init__(self, plot_data: PlotData, axis: XAxis, palette: Palette, is_small: bool) -> None:
        self.plot_data, self.axis, self.palette, self.is_small = plot_data, axis, palette, is_small
        self.options, self.y_scale = plot_data.data.options, plot_data.results.fit_index.y_scale
        self.uses_median_weight = False

    def _select_point_lines(self, line_indices: IntArray) -> IntArray:
        """Return the `line_indices` of one quantile, since all quantiles have the same points."""
        quantiles = self.plot_data.lines.fit_index.get_quantile_index(line_indices)
        return line_indices[quantiles == quantiles[:1]]

    def _select_points(self, points: Points, line_indices: IntArray) -> Points:
        """Return the `points` of the panel with `line_indices`, each once."""
        return points.select_lines(
            self._select_point_lines(line_indices), len(self.plot_data.lines)
        )

    def draw_panel(self, ax: Axes, line_indices: IntArray) -> None:
        """Draw the lines `line_indices` on `ax`, with their points or means."""
        plot_data = self.plot_data
        self.axis.configure(ax, self.is_small)
        if plot_data.binary_values is not None and not ax.has_data():
            is_boolean = plot_data.data.xs.get_column(0).values.dtype == bool
            self.axis.set_value_ticks(ax, plot_data.binary_values, is_boolean)
        if self.y_scale.log_base:
            set_log_scale(ax.yaxis)
        if self.options.ax is None and self.options.point_labels is not None:
            ax.margins(POINT_LABEL_MARGIN)
        elif self.options.ax is None and plot_data.has_binary_means:
            ax.set_ymargin(0.15)
        if plot_data.means is not None:
            self._draw_means(ax, line_indices, plot_data.means)
        elif self.options.points:
            self._draw_rows(ax, line_indices)
        if plot_data.lines.has_slope[line_indices].any():
            self._draw_lines(ax, line_indices[plot_data.lines.has_slope[line_indices]])
        if self.options.residuals:
            self._draw_residuals(ax, line_indices)

    def draw_reference_line(self, ax: Axes, line_indices: IntArray, slope: float) -> None:
        """Draw a line with `slope` on `ax` through the origin or the centroid of `line_indices`."""
        lines, (scale,) = self.plot_data.lines, self.plot_data.results.fit_index.x_scales
        limits = self.plot_data.x_limits[:, line_indices[lines.has_slope[line_indices]]]
        if not limits.size:
            return
        x0, y0 = scale.origin, 0.0
        if self.plot_data.is_reference_centered(slope):
            points = self._select_points(self.plot_data.points, line_indices)
            x0, y0 = (np.average(values, weights=points.weight) for values in (points.x, points.y))
        x = np.linspace(limits.min(), limits.max(), _CURVE_POINTS)
        y = self.y_scale.inverse_transform(y0 + slope / scale.unit * (x - x0))
        style = get_reference_style(linestyle=":", linewidth=1.4, alpha=0.8)
        # `add_artist` leaves the data limits unchanged, which a steep line would dominate.
        ax.add_artist(Line2D(self.axis.to_axis_units(x), y, gid="reference", **style))
        self._expand_y_limits(ax, y, 1.0)
        if not ((y >= ax.dataLim.ymin) & (y <= ax.dataLim.ymax)).any():  # show its nearest end
            self._expand_y_limits(ax, y[[np.abs(y - ax.dataLim.ymin).argmin()]], 20.0)

    def label_influential_points(self, ax: Axes, line_indices: IntArray) -> None:
        """Label the points of `line_indices` on `ax` that have the largest deleted residuals.

        All points are labeled if `can_label_all_points` is True.
        """
        plot_data = self.plot_data
        points = self._select_points(plot_data.points, line_indices)
        if not can_label_all_points(len(points.x), plot_data.data):
            line = plot_data.lines.line.take(points.line)
            dx = line.center_x(points.x, None)
            weight = 1.0 if points.weight is None else points.weight
            distance = np.abs(points.y - line.evaluate(dx)) * np.sqrt(weight)
            # A high-leverage point has a small residual even if it is an outlier.
            sxx = plot_data.results.centered_stats.sxx[plot_data.lines.fit_indices[points.line]]
            leverage = weight * dx**2 / sxx
            points = points.select(
                find_largest(distance / np.maximum(1 - leverage, 0.05), INFLUENTIAL_LABEL_COUNT)
            )
        draw_point_labels(ax, plot_data.data, self._transform_points(points))

    def _transform_points(self, points: Points) -> Points:
        """Convert `points` from the fit's scales to axis units."""
        return points._replace(
            x=self.axis.to_axis_units(points.x), y=self.y_scale.inverse_transform(points.y)
        )

    def _draw_rows(self, ax: Axes, line_indices: IntArray) -> None:
        plot_data = self.plot_data
        points = self._select_points(plot_data.points, line_indices)
        transformed, point_lines = (
            self._transform_points(points),
            self._select_point_lines(line_indices),
        )
        draw_points(ax, transformed, point_lines, self.palette, plot_data.data.n_rows)
        has_errors = (
            self.options.yerr is not None and not plot_data.spec.estimator.requires_constant_errors
        )
        if has_errors and 0 < len(points.x) <= MAX_MARKERS:
            draw_error_bars(ax, transformed, self._read_known_errors(points), self.palette)

    def _draw_residuals(self, ax: Axes, line_indices: IntArray) -> None:
        """Draw on `ax` a vertical segment from each point of `line_indices` to its fitted value."""
        plot_data = self.plot_data
        points = self._select_points(plot_data.points, line_indices)
        if len(points.x) > MAX_MARKERS:
            raise ValueError(
                f"residuals=True would draw {len(points.x):,} segments in one panel, which exceeds "
                f"the limit of {MAX_MARKERS:,}. Use plot_residuals(), or plot a sample of the rows."
            )
        lines, line_of_point = plot_data.lines, points.line
        if plot_data.has_seasons:
            lines = plot_data.results.lines
            line_of_point = lines.find_season_lines(points.line, points.x, None)
        line = lines.line.take(line_of_point)
        fitted = line.evaluate(line.center_x(points.x, None))
        limits = self.y_scale.inverse_transform(np.array([points.y, fitted]))
        style = {"linewidth": 1.1, "alpha": 0.8, "gid": "residuals"}
        draw_vertical_segments(ax, self._transform_points(points), limits, self.palette, **style)
        if not self.options.points:  # otherwise the points have set the limits
            self._expand_y_limits(ax, limits, np.inf)

    def _read_known_errors(self, points: Points) -> dict[str, FloatArray]:
        """Return the "xerr" and "yerr" of `points` that were given, in axis units."""
        data, to_axis_units = self.plot_data.data, self.axis.to_axis_units
        weighting, (scale,) = data.weighting, data.fit_index.x_scales
        errors = {"yerr": weighting.yerr.read(points.row)[0]} if weighting.yerr else {}
        if weighting.xerr and scale.time_dtype:
            xerr = read_standard_deviations("xerr", weighting.xerr, points.row, points.x, scale)
            errors["xerr"] = to_axis_units(points.x + xerr) - to_axis_units(points.x)
        elif weighting.xerr:
            errors["xerr"] = weighting.xerr.read(points.row)[0]
        return errors

    def _draw_means(self, ax: Axes, line_indices: IntArray, means: Means) -> None:
        points = self._transform_points(self._select_points(means.points, line_indices))
        limits = self.y_scale.inverse_transform(means.limits)
        draw_means(ax, Means(points, limits), self._select_point_lines(line_indices), self.palette)
        self._expand_y_limits(ax, limits[:, points.row], 3.0 if self.options.bins else np.inf)

    def _draw_lines(self, ax: Axes, line_indices: IntArray) -> None:
        """Draw the lines `line_indices`, which must have a slope, and their bands."""
        plot_data, palette, weight_function = self.plot_data, self.palette, None
        kinds = () if plot_data.has_binary_means else BAND_KINDS[self.options.band]
        has_forecast = bool(kinds) and plot_data.results.lines.forecast is not None
        if "prediction" in kinds or has_forecast:
            weight_function, is_median = build_weight_function(
                plot_data.lines, line_indices, plot_data.points, plot_data.data.weighting
            )
            self.uses_median_weight |= is_median
        point_count = _COLLECTION_CURVE_POINTS if palette.has_many_groups else _CURVE_POINTS
        sections = evaluate_lines(plot_data, line_indices, point_count, weight_function)
        draw_curves(ax, self._transform_sections(sections), line_indices, palette)
        if plot_data.has_seasons:  # the bands follow the seasonal curve, as in `predict`
            sections = evaluate_seasonal_curves(plot_data, line_indices, weight_function)
            if plot_data.has_many_cycles:  # keep only the extrapolation, which the user requested
                sections = [section for section in sections if section.side]
            draw_curves(
                ax, self._transform_sections(sections), line_indices, palette, is_seasonal=True
            )

        is_contiguous = not plot_data.has_many_cycles or not plot_data.has_seasons
        for kind, band in product(kinds, [sections] if is_contiguous else [[s] for s in sections]):
            self._draw_band(ax, kind, band, line_indices)
        if has_forecast and "prediction" not in kinds:  # a forecast has no confidence band
            forecast_sections = [section for section in sections if section.is_ahead]
            self._draw_band(ax, "prediction", forecast_sections, line_indices)

    def _transform_sections(self, sections: list[CurveSection]) -> list[CurveSection]:
        return [section._replace(x=self.axis.to_axis_units(section.x)) for section in sections]

    def _draw_band(
        self, ax: Axes, kind: str, sections: list[CurveSection], line_indices: IntArray
    ) -> None:
        if not sections:
            return
        plot_data, palette = self.plot_data, self.palette
        x = np.hstack([self.axis.to_axis_units(section.x) for section in sections])
        low, high = np.concatenate([section.get_band_limits(kind) for section in sections], axis=2)
        colors = palette.get_line_colors(palette.hue[line_indices])
        # The bands of quantile lines overlap, so they are drawn faint.
        is_faint = len(self._select_point_lines(line_indices)) < len(line_indices)
        draw_bands(ax, kind, x, low, high, colors, palette.has_many_groups, is_faint)
        # With under 3 degrees of freedom a band is very wide, and would dominate the y limits.
        has_enough_df = plot_data.results.df[plot_data.lines.fit_indices[line_indices]] >= 3
        # Without points, the data limits span only the lines, which may be flat.
        ratio = 1.0 if self.options.points else np.inf
        max_ratio = (
            max(ratio, 20.0) if len(plot_data.lines) == 1 else np.where(has_enough_df, ratio, 0.1)
        )
        limits = np.array([np.fmin.reduce(low, axis=1), np.fmax.reduce(high, axis=1)])
        self._expand_y_limits(ax, limits, max_ratio)

    def _expand_y_limits(self, ax: Axes, limits: FloatArray, max_ratio: FloatArray | float) -> None:
        """Expand the y limits to those `limits` within `max_ratio` times the current data range."""
        data_limits = np.array(ax.dataLim.intervaly)
        if self.y_scale.log_base:
            expand_data_limits(
                ax,
                "y",
                np.exp(select_nearby_limits(np.log(limits), np.log(data_limits), max_ratio)),
            )
        else:
            expand_data_limits(ax, "y", select_nearby_limits(limits, data_limits, max_ratio))
