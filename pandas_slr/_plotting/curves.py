"""Evaluation and drawing of fitted lines, seasonal curves and their bands."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from .._data.weighting import Weighting
from .._regression.lines import FittedLines
from .._regression.prediction import WeightFunction, predict_y
from .._typing import FloatArray, IntArray
from .palette import NO_LEGEND, Palette
from .plot_data import PlotData
from .points import Points

# A forecast is discontinuous with the fitted line, because it starts at the last observed y. Its
# curve therefore starts this fraction of the horizon after the last x.
_FORECAST_OFFSET = 1e-4
# Maximum range of a geometric grid, in powers of ten.
_MAX_DECADES = 9
# A seasonal curve with more cycles than this is drawn thinner and more transparent.
_MAX_OPAQUE_CYCLES = 20
# Above this ratio of minimum to maximum, a linear grid is also smooth on a logarithmic axis.
_MAX_LOG_GRID_RATIO = 0.2
_EXTRAPOLATION_DASHES = (0, (4, 3))
# Total over the curves of one panel. More vertices would exceed the display resolution.
_MAX_SEASONAL_VERTICES = 400_000
# Steps of 30 days can skip February, so extrapolation to `at` subdivides each step.
_CALENDAR_SUBSTEPS = 4
_BAND_ALPHAS = {"confidence": 0.22, "prediction": 0.1}


class CurveSection(NamedTuple):
    """Predictions before, within or after the data range, of shape (n_curves, n_vertices)."""

    x: FloatArray  # on the fit's scale
    columns: dict[str, FloatArray]  # the output columns of `predict`
    side: int  # -1 before the data range, 0 within it, 1 after it

    @property
    def is_ahead(self) -> bool:
        return self.side > 0

    def get_band_limits(self, kind: str) -> FloatArray:
        """Return the lower and upper limits of the band `kind`, "confidence" or "prediction"."""
        prefix = {"confidence": "conf", "prediction": "pred"}[kind]
        return np.array([self.columns[f"{prefix}_low"], self.columns[f"{prefix}_high"]])


def evaluate_lines(
    plot_data: PlotData,
    line_indices: IntArray,
    point_count: int,
    weight_function: WeightFunction | None,
) -> list[CurveSection]:
    """Evaluate the lines `line_indices` of `plot_data` in their data and extrapolation ranges."""
    lines, (start, stop) = plot_data.lines, plot_data.span[:, line_indices]
    first, last = lines.x_bounds[:, line_indices].clip(start, stop)
    after_last = last if lines.forecast is None else last + _FORECAST_OFFSET * (stop - last)
    sections = []
    for side, ends in ((-1, (start, first)), (0, (first, last)), (1, (after_last, stop))):
        if side == 0 or (ends[1] > ends[0]).any():
            dx = _build_x_grid(lines, line_indices, *ends, point_count)
            line_of_point = np.repeat(line_indices, dx.shape[1])
            center = lines.line.x[line_of_point].reshape(dx.shape)
            x_offset = lines.line.x_lo[line_of_point] + dx.ravel()
            sections.append(
                predict_section(lines, line_of_point, center, x_offset, weight_function, side)
            )
    return sections


def predict_section(
    lines: FittedLines,
    line_of_point: IntArray,
    x: FloatArray,
    x_lo: FloatArray | None,
    weight_function: WeightFunction | None,
    side: int,
) -> CurveSection:
    """Predict y at `x + x_lo`.

    Parameters
    ----------
    line_of_point : int64 array of shape (n_curves * n_vertices,)
        Index into `lines` of each vertex; -1 gives NaN.
    x : float64 array of shape (n_curves, n_vertices)
    x_lo : float64 array of shape (n_curves * n_vertices,) or None
        Offset from `x`, kept separate to preserve precision.
    """
    grid = x if x_lo is None else x + x_lo.reshape(x.shape)
    flat_weight_function: WeightFunction | None = weight_function and (
        lambda _, y: np.ravel(weight_function(grid, y.reshape(x.shape)))
    )
    columns = predict_y(lines, line_of_point, x.ravel(), x_lo, flat_weight_function)
    for name, values in columns.items():
        columns[name] = np.where(line_of_point < 0, np.nan, values).reshape(x.shape)
    return CurveSection(grid, columns, side)


def draw_curves(
    ax: Axes,
    sections: list[CurveSection],
    line_indices: IntArray,
    palette: Palette,
    is_seasonal: bool = False,
) -> None:
    """Draw `sections`, whose x is in axis units, on `ax`, dashed outside the data range."""
    for section in sections:
        x, y, hues = section.x, section.columns["fitted"], palette.hue[line_indices]
        overrides: dict[str, Any] = {}
        if is_seasonal:
            overrides |= _get_seasonal_style(y, palette)
        if section.side:
            overrides |= {
                "linestyle": _EXTRAPOLATION_DASHES,
                "label": NO_LEGEND,
                "path_effects": [],
            }
        elif len(sections) > 1 and "linestyle" not in palette.get_line_kws():
            overrides["linestyle"] = "-"  # dashes are reserved for extrapolation
        if palette.has_many_groups:
            draw_line_collection(ax, list(np.stack([x, y], axis=-1)), hues, palette, **overrides)
            continue
        for curve_x, curve_y, hue in zip(x, y, hues, strict=True):
            is_distinct = np.append(True, np.diff(curve_x) != 0)
            style = (
                palette.get_line_style(hue, path_effects=palette.get_outline_effects()) | overrides
            )
            if section.side:
                style.pop("dashes", None)
            if is_distinct.sum() > 1 or not section.side:
                (line,) = ax.plot(curve_x[is_distinct], curve_y[is_distinct], **style)
                if not section.side and not is_seasonal:
                    palette.set_legend_artist(ax, hue, line)


def draw_line_collection(
    ax: Axes, vertices: list[FloatArray], hues: IntArray, palette: Palette, **overrides: Any
) -> None:
    """Draw each (n_vertices, 2) array in `vertices` in its color from `hues`, as one artist."""
    style = palette.get_collection_style(palette.colors[hues], linewidth=0.8, alpha=0.8)
    ax.add_collection(LineCollection(vertices, **style | overrides))
    ax.autoscale_view()


def _get_seasonal_style(y: FloatArray, palette: Palette) -> dict[str, Any]:
    """Return the style of the seasonal curves `y`, fainter above `_MAX_OPAQUE_CYCLES` cycles."""
    y_range = np.fmax.reduce(y[0]) - np.fmin.reduce(y[0])
    cycle_count = np.nansum(np.abs(np.diff(y[0]))) / (2 * y_range)
    opacity = max(_MAX_OPAQUE_CYCLES / cycle_count, 0.3) if cycle_count > _MAX_OPAQUE_CYCLES else 1
    style: dict[str, Any] = {"label": NO_LEGEND, "gid": "seasons", "path_effects": []}
    style |= {"linewidth": 0.9 * math.sqrt(opacity), "zorder": 2.8}  # below the trend line
    if palette.get_outline_effects() and "color" not in palette.get_line_kws():  # dense markers
        style |= {"color": mpl.rcParams["text.color"], "alpha": 0.5 * opacity}
    return style


def _build_x_grid(
    lines: FittedLines,
    line_indices: IntArray,
    start: FloatArray,
    stop: FloatArray,
    point_count: int,
) -> FloatArray:
    """Return sorted offsets from each line's center, from `start` to `stop`, one row per line.

    The user may set a log scale later, so the linear grid is merged with geometric grids that
    start at x = 0 and at y = 0.
    """
    line, fit_index = lines.line, lines.fit_index
    scale, grids = fit_index.x_scales[0], [np.linspace(start, stop, point_count, axis=1)]
    zeros = []
    if not scale.log_base and not scale.time_dtype:
        zeros.append(-(line.x + line.x_lo)[line_indices])
    if not fit_index.y_scale.log_base:
        zeros.append(-((line.y + line.y_lo) / line.slope)[line_indices])
    for zero in zeros:
        ends = np.array([start, stop]) - zero
        far = np.where(np.abs(ends[1]) >= np.abs(ends[0]), ends[1], ends[0])
        near = np.where(ends[0] * ends[1] > 0, np.abs(ends).min(axis=0), 0.0)
        ratio = np.nan_to_num(np.maximum(near / np.abs(far), 10.0**-_MAX_DECADES), nan=1.0)[:, None]
        if (ratio < _MAX_LOG_GRID_RATIO).any():
            dx = zero[:, None] + far[:, None] * ratio ** np.linspace(0, 1, point_count)[1:-1]
            dx = np.where(ratio < _MAX_LOG_GRID_RATIO, dx, start[:, None])
            grids.append(dx.clip(start[:, None], stop[:, None]))
    return np.sort(np.hstack(grids), axis=1)


def build_weight_function(
    lines: FittedLines, line_indices: IntArray, points: Points, weighting: Weighting
) -> tuple[Any, bool]:
    """Return the function (x, y) -> weight from `weighting` or `points`, and if it is a median.

    Weights that are monotonic in x are interpolated. Otherwise each line uses its median weight.
    """
    if points.weight is None:
        return lambda x, y: np.ones_like(x), False
    if weighting.rule:
        rule, y_scale = Weighting(rule=weighting.rule), lines.fit_index.y_scale
        return lambda x, y: rule.read_weights(slice(None), x, y, y_scale), False
    order = np.lexsort((points.x, points.line))
    x, log_weights = points.x[order], np.log(points.weight[order])
    bounds = points.line[order].searchsorted([line_indices, line_indices + 1]).T
    knots = [(x[start:stop], log_weights[start:stop]) for start, stop in bounds]
    diffs = (map(np.diff, line_knots) for line_knots in knots)
    is_monotonic = all(
        ((dw >= 0).all() or (dw <= 0).all()) and not dw[dx == 0].any() for dx, dw in diffs
    )

    def compute_weights(grid: FloatArray, y: FloatArray) -> FloatArray:
        result = np.empty(grid.shape)
        for i, (knot_x, knot_y) in enumerate(knots):
            result[i] = np.interp(grid[i], knot_x, knot_y) if is_monotonic else np.median(knot_y)
        return np.exp(result)

    return compute_weights, not is_monotonic


def evaluate_seasonal_curves(
    plot_data: PlotData, line_indices: IntArray, weight_function: WeightFunction | None
) -> list[CurveSection]:
    """Evaluate the seasonal fits `line_indices` at each observed x and each new x."""
    lines, points = plot_data.results.lines, plot_data.points
    max_vertices = max(_MAX_SEASONAL_VERTICES // len(line_indices), 100)
    order = np.argsort(points.line, kind="stable")
    bounds = points.line[order].searchsorted([line_indices, line_indices + 1]).T
    before, within, after = [], [], []
    for fit, (start, stop) in zip(line_indices, bounds, strict=True):
        observed_x = np.unique(points.x[order[start:stop]])
        new_x = np.unique(plot_data.new_x.x[plot_data.new_x.line == fit])
        if plot_data.data.options.at is not None:
            new_x = np.union1d(new_x, _extend_x_grid(observed_x, new_x, plot_data, max_vertices))
        before.append(np.append(new_x[new_x < observed_x[0]], observed_x[0]))
        indices = np.linspace(0, len(observed_x) - 1, max_vertices).astype(np.int64)
        within.append(observed_x[np.unique(indices)])
        later_x, last = new_x[new_x > observed_x[-1]], observed_x[-1]
        if lines.forecast is not None and len(later_x):
            last += _FORECAST_OFFSET * (later_x[0] - last)
        after.append(np.append(last, later_x))

    sections = []
    for side, grids in ((-1, before), (0, within), (1, after)):
        length = max(map(len, grids))
        if side == 0 or length > 1:
            x = np.array([np.pad(grid, (0, length - len(grid)), mode="edge") for grid in grids])
            season_lines = lines.find_season_lines(np.repeat(line_indices, length), x.ravel(), None)
            sections.append(predict_section(lines, season_lines, x, None, weight_function, side))
    return sections


def _extend_x_grid(
    observed_x: FloatArray, new_x: FloatArray, plot_data: PlotData, max_vertices: int
) -> FloatArray:
    """Extend `observed_x` at its median spacing, in both directions, to the extremes of `new_x`."""
    if not len(new_x):
        return new_x
    step = float(np.median(np.diff(observed_x)))
    if plot_data.results.fit_index.x_scales[0].time_dtype:
        step /= _CALENDAR_SUBSTEPS
    step *= np.ceil(
        (max(new_x[-1], observed_x[-1]) - min(new_x[0], observed_x[0])) / step / max_vertices
    )
    return np.append(
        np.arange(observed_x[0], new_x[0], -step), np.arange(observed_x[-1], new_x[-1], step)
    )


def draw_bands(
    ax: Axes,
    kind: str,
    x: Any,
    low: Any,
    high: Any,
    colors: Any,
    as_one_collection: bool,
    is_faint: bool = False,
) -> None:
    """Draw a band for each row of `x`, `low` and `high`, omitting non-finite vertices.

    Each band is a separate artist unless `as_one_collection` is True.
    """
    outlines, faces = [], []
    for band_x, lower, upper, color in zip(x, low, high, colors, strict=True):
        is_finite = np.isfinite(band_x + lower + upper)
        edges = np.flatnonzero(np.diff(is_finite, prepend=False, append=False)).reshape(-1, 2)
        sides = np.column_stack([band_x, lower]), np.column_stack([band_x, upper])
        polygons = [np.vstack([sides[0][a:b], sides[1][a:b][::-1]]) for a, b in edges]
        if polygons:
            outlines.append(polygons)
            faces.append(color)
    if as_one_collection and outlines:
        faces = [[face for face, polygons in zip(faces, outlines, strict=True) for _ in polygons]]
        outlines = [[outline for polygons in outlines for outline in polygons]]
    alpha = _BAND_ALPHAS[kind] / (3 if as_one_collection else 2 if is_faint else 1)
    style: dict[str, Any] = {"linewidth": 0, "zorder": 1.5, "alpha": alpha, "label": NO_LEGEND}
    for polygons, face in zip(outlines, faces, strict=True):
        band = PolyCollection(polygons, facecolors=face, gid=f"{kind} band", **style)
        ax.add_collection(band, autolim=False)


def select_nearby_limits(
    limits: FloatArray, reference: FloatArray, max_ratio: FloatArray | float
) -> FloatArray:
    """Return the finite `limits` that are within `max_ratio * ptp(reference)` of `reference`."""
    reference = reference[np.isfinite(reference)]
    if not len(reference):
        return reference
    max_distance = max_ratio * np.ptp(reference) if np.ptp(reference) else np.inf
    low, high = reference.min() - max_distance, reference.max() + max_distance
    return limits[np.isfinite(limits) & (limits >= low) & (limits <= high)]


def expand_data_limits(ax: Axes, axis_name: str, values: FloatArray) -> None:
    """Expand the data limits of `ax` along `axis_name` to include `values`, and autoscale."""
    if len(values):
        corners = [(values.min(),) * 2, (values.max(),) * 2]
        ax.update_datalim(corners, updatex=axis_name == "x", updatey=axis_name == "y")
    ax.autoscale_view()
