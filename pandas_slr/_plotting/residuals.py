"""Implementation of `plot_residuals` and `plot_diagnostics`."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._data.model_data import ModelData
from .._formatting.text import format_failure_reason
from .._kernels.status import EXACT_FIT
from .._options.option import Options
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.model_spec import build_model_spec
from .._typing import FloatArray, IntArray
from .axes import set_log_scale
from .facets import Facets, assign_facets, build_faceted_data
from .legends import MAX_INSET_LEGEND_ENTRIES, LegendBuilder
from .palette import NO_LEGEND, Palette, build_palette, get_reference_style, get_text_box_style
from .panels import open_facets, open_panels
from .point_labels import POINT_LABEL_MARGIN, draw_point_labels
from .points import Points, draw_points
from .residual_data import ResidualData
from .text import LITERAL_TEXT, format_adjustment, format_caption, list_control_names, wrap_text

_TITLES = {
    "fitted": "Residuals against fitted values",
    "qq": "Normal Q-Q",
    "scale": "Scale and location",
    "leverage": "Residuals against leverage",
    "x": "Residuals against x",
}
_LOWESS_BINS, _LOWESS_GRID_SIZE = 400, 60
_LOWESS_SPAN = 0.75
_MIN_LOWESS_POINTS, _MAX_LOWESS_POINTS = 8, 300_000


def draw_residuals(source: Any, options: Options) -> Any:
    """Fit `source` and draw the residual plot `options.kind`, for `plot_residuals`."""
    kind, spec = options.kind, build_model_spec(options)
    if kind == "leverage" and not spec.is_ols:
        raise ValueError(
            f"kind='leverage' requires method='ols'; got method={spec.estimator.name!r}. "
            "Use kind='x'."
        )
    point_options = [name for name in ("point_labels", "scatter_kws") if options.is_set(name)]
    if kind == "hist" and point_options:
        raise ValueError(
            f"`{point_options[0]}` is not supported with kind='hist', which draws no points. "
            "Use kind='qq'."
        )
    residuals, facets = _build_residual_data(source, options)
    if kind == "leverage" and not residuals.has_leverage:
        raise ValueError(
            "kind='leverage' is not supported with controls or two fixed effects, for which "
            "leverage is not computed. Use kind='x'."
        )
    by_panel, n_lines = facets.split_lines_by_panel(), len(facets.panel)
    labeled_rows = np.empty(0, np.int64)
    if kind == "leverage" or options.point_labels is not None:
        labeled_rows = np.concatenate(
            [residuals.find_influential_rows(line_indices, n_lines) for line_indices in by_panel]
        )
    view = residuals.build_view(kind, labeled_rows)
    edges = _compute_histogram_edges(view.points.x, len(by_panel)) if kind == "hist" else None
    with open_facets(options, facets) as panels:
        palette = build_palette(panels.axes[0], facets, options, residuals.n_rows)
        lines_by_panel = list(zip(panels.axes, by_panel, strict=True))
        for ax, line_indices in lines_by_panel:
            if kind == "x":
                residuals.axis.configure(ax, panels.is_grid)
            points = view.points.select_lines(line_indices, n_lines)
            if edges is not None:
                _draw_histogram(ax, points, edges, line_indices, palette)
            else:
                _draw_view(ax, kind, points, line_indices, palette, residuals.data)
            if panels.owns_figure and options.point_labels is not None:
                ax.margins(POINT_LABEL_MARGIN)
        panels.set_axis_labels([view.x_name], view.y_name)
        _create_legend_builder(residuals, facets, palette).add_to_panels(panels)
        panels.finalize(_format_residual_caption(residuals.data))
        if kind == "leverage":  # requires the final axis limits
            for ax, line_indices in lines_by_panel:
                _draw_cooks_contours(ax, residuals, line_indices)
        if len(labeled_rows):
            panels.apply_layout()
            for ax, line_indices in lines_by_panel:
                points = view.points.select_rows(labeled_rows).select_lines(line_indices, n_lines)
                draw_point_labels(ax, residuals.data, points)
        return panels.get_return_value()


def draw_diagnostics(source: Any, options: Options) -> Any:
    """Fit `source` and draw `plot_diagnostics`. Without leverage, the last panel is `kind="x"`."""
    residuals, facets = _build_residual_data(source, options)
    (line_indices,) = facets.split_lines_by_panel()
    kinds = ["fitted", "qq", "scale", "leverage" if residuals.has_leverage else "x"]
    labeled_rows = residuals.find_influential_rows(line_indices, len(line_indices))
    with open_panels(options.replace(sharex=False, sharey=False), len(kinds), (9.0, 7.0)) as panels:
        palette = build_palette(panels.axes[0], facets, options, residuals.n_rows)
        labeled_points = []
        for ax, kind in zip(panels.axes, kinds, strict=True):
            view = residuals.build_view(kind, labeled_rows)
            if kind == "x":
                residuals.axis.configure(ax, is_small=True)
            _draw_view(ax, kind, view.points, line_indices, palette, residuals.data)
            if panels.owns_figure:
                ax.margins(POINT_LABEL_MARGIN)
            labeled_points.append(view.points.select_rows(labeled_rows))
            ax.set_xlabel(wrap_text(view.x_name, 48), **LITERAL_TEXT)
            ax.set_ylabel(wrap_text(view.y_name, 36), **LITERAL_TEXT)
            ax.set_title(_TITLES[kind], fontsize="medium")
        qq_panel = panels.axes[1]  # two of its corners are always empty
        _create_legend_builder(residuals, facets, palette).add_to_panels(panels, [qq_panel])
        panels.finalize(_format_residual_caption(residuals.data))
        if residuals.has_leverage:
            _draw_cooks_contours(panels.axes[-1], residuals, line_indices)
        panels.apply_layout()
        for ax, points in zip(panels.axes, labeled_points, strict=True):
            draw_point_labels(ax, residuals.data, points)
        return panels.get_return_value()


def _build_residual_data(source: Any, options: Options) -> tuple[ResidualData, Facets]:
    spec, (data, n_facet_keys) = build_model_spec(options), build_faceted_data(source, options)
    residuals = ResidualData(data, warn_failed_fits(fit_model(data, spec, Output.NONE)))
    return residuals, assign_facets(data, residuals.fit_index, n_facet_keys)


def _format_residual_caption(data: ModelData) -> str:
    notes = [format_adjustment(list_control_names(data))]
    return format_caption(build_model_spec(data.options), data.options, "", notes)


def _create_legend_builder(
    residuals: ResidualData, facets: Facets, palette: Palette
) -> LegendBuilder:
    results, fit_of_line = residuals.results, residuals.fit_of_line

    def describe_fit(fit: int, in_legend: bool) -> str:
        return format_failure_reason(results, fit) or (
            "exact fit" if results.status[fit] <= EXACT_FIT else ""
        )

    has_line = results.has_slope[fit_of_line] & (residuals.n_rows > 0)
    return LegendBuilder(facets, palette, describe_fit, fit_of_line, has_line)


def _draw_view(
    ax: Axes, kind: str, points: Points, lines: IntArray, palette: Palette, data: ModelData
) -> None:
    """Draw the `points` of the view `kind`, with its reference line and LOWESS curves."""
    if kind in ("fitted", "scale") and data.fit_index.y_scale.log_base:
        set_log_scale(ax.xaxis)
    draw_points(ax, points, lines, palette, data.n_rows)
    # `line_kws` styles the LOWESS curve, or the reference line in a view without one.
    line_kws = palette.get_line_kws() if kind in ("qq", "leverage") else {}
    if kind == "qq":
        ends = [points.x.min(initial=-1), points.x.max(initial=1)]
        ax.plot(ends, ends, **get_reference_style(**line_kws))
    elif kind != "scale":
        ax.axhline(0, **get_reference_style(**line_kws))
    if kind == "order":
        ax.locator_params(axis="x", integer=True)
    if kind == "leverage":  # small values have long tick labels
        ax.locator_params(axis="x", nbins=5)
    if kind in ("qq", "leverage"):
        return
    is_log = ax.get_xscale() == "log"
    for subset, style in _split_by_hue(points, lines, palette):
        subset = subset.select(subset.x > 0) if is_log else subset
        if curve := _compute_lowess(np.log(subset.x) if is_log else subset.x, subset.y):
            defaults = {
                "path_effects": palette.get_outline_effects(),
                "gid": "trend",
                "label": NO_LEGEND,
            }
            x = np.exp(curve[0]) if is_log else curve[0]
            ax.plot(x, curve[1], **defaults | style)  # type: ignore[arg-type]


def _split_by_hue(
    points: Points, lines: IntArray, palette: Palette
) -> list[tuple[Points, dict[str, Any]]]:
    """Return the `points` and line style of each hue of `lines`.

    Above `MAX_INSET_LEGEND_ENTRIES` hues, return one pooled entry.
    """
    hues = palette.get_hues(lines)
    if len(hues) > MAX_INSET_LEGEND_ENTRIES:
        return [(points, palette.get_line_style(0, color=mpl.rcParams["text.color"]))]
    if len(hues) == 1:
        return [(points, palette.get_line_style(hues[0]))]
    return [
        (points.select(palette.hue[points.line] == hue), palette.get_line_style(hue))
        for hue in hues
    ]


def _compute_histogram_edges(values: FloatArray, n_panels: int) -> FloatArray:
    # bins="auto" can give millions of bins if there is one extreme outlier.
    return np.histogram_bin_edges(
        values, int(np.clip(2 * (len(values) / n_panels) ** (1 / 3), 6, 80))
    )


def _draw_histogram(
    ax: Axes, points: Points, edges: FloatArray, lines: IntArray, palette: Palette
) -> None:
    """Draw a histogram of `points.x` with bin `edges`, and the normal density of equal variance."""
    series = [
        (subset, style) for subset, style in _split_by_hue(points, lines, palette) if len(subset.x)
    ]
    for i, (subset, style) in enumerate(series):
        width = np.diff(edges) / len(series)
        counts, _ = np.histogram(subset.x, edges)
        ax.bar(
            edges[:-1] + i * width,
            counts,
            width,
            align="edge",
            color=style["color"],
            alpha=0.55,
            edgecolor=ax.get_facecolor(),
            linewidth=0.5,
        )
        sigma = np.sqrt(np.mean(subset.x**2))
        if sigma > (edges[1] - edges[0]) / 4:
            x = np.linspace(edges[0], edges[-1], 200)
            peak = len(subset.x) * (edges[1] - edges[0]) / (sigma * np.sqrt(2 * np.pi))
            ax.plot(x, peak * np.exp(-((x / sigma) ** 2) / 2), **{"label": NO_LEGEND, **style})
    ax.axvline(0, **get_reference_style())
    ax.locator_params(axis="y", integer=True)


def _draw_cooks_contours(ax: Axes, residuals: ResidualData, line_indices: IntArray) -> None:
    """Draw Cook's D = 0.5 and 1 on `ax`, if all `line_indices` have the same coefficient count."""
    results = residuals.results
    counts = np.unique(
        np.broadcast_to(results.n_coefficients, len(results))[residuals.fit_of_line[line_indices]]
    )
    if len(counts) != 1:
        return
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    leverage = np.linspace(max(left, right / 1000), min(right, 1.0), 200)
    style = get_reference_style(linestyle=":", gid="cooks_d")
    for distance in (0.5, 1.0):
        std_resid = np.sqrt(distance * counts[0] * (1 - leverage) / leverage)
        for sign in (1, -1):
            visible = np.flatnonzero((sign * std_resid > bottom) & (sign * std_resid < top))
            # `add_artist` leaves the data limits unchanged.
            ax.add_artist(Line2D(leverage, sign * std_resid, **style))
            if len(visible) > 40:  # a shorter segment is too small for a label
                index = visible[int(len(visible) * (0.15 + distance / 2))]
                label = ax.annotate(f"D = {distance:g}", (leverage[index], sign * std_resid[index]))
                label.set(fontsize="x-small", ha="center", va="center", alpha=0.7, zorder=1.8)
                label.set(bbox=get_text_box_style(ax), in_layout=False)


def _compute_lowess(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the x and y of the LOWESS curve of `y` on `x`.

    This is Cleveland's (1979) local linear regression with tricube weights, without robustness
    iterations. It runs in linear time by smoothing count-weighted means of `_LOWESS_BINS` bins of
    `x`. Return None for fewer than `_MIN_LOWESS_POINTS` points or 4 non-empty bins.
    """
    if len(x) > _MAX_LOWESS_POINTS:
        indices = np.random.default_rng(0).integers(0, len(x), _MAX_LOWESS_POINTS)
        x, y = x[indices], y[indices]
    if len(x) < _MIN_LOWESS_POINTS or x.min() == x.max():
        return None
    low, width = x.min(), np.ptp(x)
    scaled_x = (x - low) / width
    bins = (scaled_x * _LOWESS_BINS).astype(np.int64)
    counts = np.bincount(bins)
    nonempty_bins = np.flatnonzero(counts)
    if len(nonempty_bins) < 4:
        return None
    counts = counts[nonempty_bins]
    centers, means = (np.bincount(bins, values)[nonempty_bins] / counts for values in (scaled_x, y))
    # Evaluate at bin means, so that the grid has no points in gaps of the data.
    grid = centers[
        np.unique(np.linspace(0, len(centers) - 1, _LOWESS_GRID_SIZE).round().astype(np.int64))
    ]
    dx = centers - grid[:, None]
    nearest = np.argsort(np.abs(dx), axis=1)
    neighbor_count = np.maximum(
        (counts[nearest].cumsum(axis=1) < _LOWESS_SPAN * len(x)).sum(axis=1), 3
    )
    radius = 1.05 * np.abs(dx)[np.arange(len(grid)), nearest[np.arange(len(grid)), neighbor_count]]
    weights = counts * np.clip(1 - np.abs(dx / radius[:, None]) ** 3, 0, None) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    mean_dx = (weights * dx).sum(axis=1)
    centered = dx - mean_dx[:, None]
    slope = (weights * centered) @ means / (weights * centered**2).sum(axis=1)
    return low + grid * width, weights @ means - slope * mean_dx
