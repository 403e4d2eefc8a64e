"""Scatter points, drawn as markers or, above `MAX_MARKERS`, as a density image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._data.model_data import ModelData
from .._kernels.rows import compute_used_mask
from .._typing import BoolArray, FloatArray, IntArray
from .density import DensityGrid, DensityImage, compute_opacity
from .palette import MAX_LEGEND_ENTRIES, NO_LEGEND, Palette

MAX_MARKERS = 20_000
_MAX_DISCRETE_CELLS = 300
# Relative marker area and opacity, at the smallest and the largest point count.
_SIZES, _ALPHAS = (0.9, 0.2), (0.85, 0.35)
_RELATIVE_AREAS = (0.35, 1.8)


class Points(NamedTuple):
    """Point coordinates, with the line index, frame row position and weight of each point."""

    x: FloatArray
    y: FloatArray
    line: IntArray
    row: IntArray
    weight: FloatArray | None

    def select(self, indexer: BoolArray | IntArray) -> Points:
        if indexer.dtype == bool and indexer.all():
            return self
        weight = None if self.weight is None else self.weight[indexer]
        return Points(
            self.x[indexer], self.y[indexer], self.line[indexer], self.row[indexer], weight
        )

    def select_lines(self, lines: IntArray, n_lines: int) -> Points:
        """Return the points whose line index is in `lines`."""
        if len(lines) == n_lines:
            return self
        return self.select(np.isin(np.arange(n_lines), lines)[self.line])

    def select_rows(self, rows: IntArray) -> Points:
        """Return the points whose row is in `rows`. `self.row` must be sorted."""
        indices = self.row.searchsorted(rows)
        indices = indices[indices < len(self.row)]
        return self.select(np.unique(indices[np.isin(self.row[indices], rows)]))

    def select_finite(self) -> Points:
        if np.isfinite(self.x.sum() + self.y.sum()):
            return self
        return self.select(np.isfinite(self.x) & np.isfinite(self.y))


def read_used_points(data: ModelData) -> Points:
    """Return the used rows of `data`, on the fits' scales, concatenated over y and quantile."""
    all_rows = slice(0, data.n_rows)
    line, row = data.line_groups.read(all_rows), np.arange(data.n_rows)
    parts = []
    for offset, pair in data.iter_offsets():
        rows = pair.read_rows(all_rows)
        weight = rows.weight if data.weighting.is_weighted else None
        is_used = compute_used_mask(rows)
        if data.line_groups.codes:
            is_used = is_used & (line >= 0)
        pair_line = data.fit_index.ravel(line, offset)
        parts.append(Points(rows.x, rows.y, pair_line, row, weight).select(is_used))
    if len(parts) == 1:
        return parts[0]
    fields = zip(*parts, strict=True)
    return Points._make(None if field[0] is None else np.concatenate(field) for field in fields)


def is_per_row(value: Any, n_rows: int | None) -> bool:
    """Return True if the `scatter_kws` entry `value` has one element per row."""
    return bool(np.ndim(value)) and len(value) == n_rows and not isinstance(value, tuple)


def draw_points(
    ax: Axes, points: Points, lines: IntArray, palette: Palette, n_rows: int | None
) -> None:
    """Draw `points` on `ax`. `n_rows` is the frame's length, or None if the points are means."""
    hues, scatter_kws = (
        palette.get_hues(lines),
        _add_color_limits(palette.options.scatter_kws or {}),
    )
    size, alpha = (
        float(np.interp(np.log10(palette.effective_point_count + 1), [1.5, 4], ends))
        for ends in (_SIZES, _ALPHAS)
    )
    if n_rows is None:
        size, alpha = 1.2 * size, 1.0
    area = mpl.rcParams["lines.markersize"] ** 2 * size
    opacities, image = None, None
    if len(points.x) > MAX_MARKERS:
        marker_indices, opacities, image = _draw_density(ax, points, hues, palette)
        points = points.select(marker_indices)
    if opacities is not None:
        area = area * (1 + 12 * opacities**2)
    elif points.weight is not None and palette.options.yerr is None:
        area = area * _compute_relative_areas(points.weight)

    def draw_markers(indexer: Any, color: Any, marker: Any) -> Any:
        style: dict[str, Any] = {"marker": marker, "zorder": 2, "alpha": alpha}
        style["s"] = area[indexer] if np.ndim(area) else area
        if opacities is not None and len(opacities[indexer]):
            style["alpha"] = opacities[indexer]
        if not scatter_kws.keys() & {"c", "facecolor", "facecolors", "fc"}:
            style["color"] = color
        if not scatter_kws.keys() & {"lw", "linewidth"}:
            style["linewidths"] = 0.5
        for name, value in scatter_kws.items():
            has_row_values = is_per_row(value, n_rows)
            style[name] = np.asarray(value)[points.row[indexer]] if has_row_values else value
        collection = ax.scatter(points.x[indexer], points.y[indexer], **style)
        if image:
            image.markers.append((collection, marker_indices[indexer]))
        return collection

    hue = palette.hue[points.line]
    if len(hues) > MAX_LEGEND_ENTRIES:
        draw_markers(slice(None), palette.point_colors[hue], palette.get_marker(0))
        return
    for hue_index in hues:
        collection = draw_markers(
            hue == hue_index, tuple(palette.point_colors[hue_index]), palette.get_marker(hue_index)
        )
        if "label" not in scatter_kws:
            palette.set_legend_artist(ax, hue_index, collection)


def _add_color_limits(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    """Default `vmin` and `vmax` in `keywords` to the range of a numeric `c`, for one colorbar."""
    if "c" not in keywords or "norm" in keywords or isinstance(keywords["c"], tuple):
        return keywords
    values = np.asarray(keywords["c"])
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        return keywords
    return {"vmin": np.nanmin(values), "vmax": np.nanmax(values), **keywords}


def draw_error_bars(ax: Axes, points: Points, errors: dict[str, Any], palette: Palette) -> None:
    """Draw error bars at `points`. `errors` maps "xerr", "yerr" or both to one value per point."""
    style: dict[str, Any] = {"fmt": "none", "elinewidth": 0.8, "alpha": 0.6, "zorder": 1.8}
    bars = ax.errorbar(
        points.x, points.y, ecolor="black", capsize=0, label=NO_LEGEND, **errors, **style
    )
    for collection in bars.lines[2]:
        collection.set(color=palette.colors[palette.hue[points.line]], label=NO_LEGEND)


def draw_vertical_segments(
    ax: Axes, points: Points, limits: FloatArray, palette: Palette, **style: Any
) -> None:
    """Draw a segment on `ax` at each of `points.x` between `limits`, of shape (2, n_points)."""
    is_finite = np.isfinite(limits).all(axis=0)
    if is_finite.any():
        segments = np.stack([np.broadcast_to(points.x, limits.shape).T, limits.T], axis=-1)
        colors = palette.get_point_colors(palette.hue[points.line[is_finite]])
        style |= {"colors": colors, "zorder": 1.8, "label": NO_LEGEND}
        ax.add_collection(LineCollection(list(segments[is_finite]), **style), autolim=False)


def _compute_relative_areas(weights: FloatArray) -> FloatArray:
    """Map log(`weights`) linearly to log marker areas within `_RELATIVE_AREAS`."""
    log_weights = np.log(np.minimum(weights, 1e300))
    if not len(log_weights):
        return log_weights
    middle, half = (log_weights.max() + log_weights.min()) / 2, max(np.ptp(log_weights) / 2, 1.0)
    return np.exp(np.interp(log_weights, [middle - half, middle + half], np.log(_RELATIVE_AREAS)))


def _draw_density(
    ax: Axes, points: Points, hues: IntArray, palette: Palette
) -> tuple[IntArray, FloatArray | None, DensityImage | None]:
    """Draw `points` as a density, and return (indices that need markers, opacities, image).

    If at most `_MAX_DISCRETE_CELLS` cells are occupied, the image is None, and each cell gets one
    marker per hue with an opacity by count. Otherwise the opacities are None.
    """
    grid = DensityGrid(ax, points.x, points.y)
    if np.count_nonzero(grid.counts) <= _MAX_DISCRETE_CELLS and len(hues) <= MAX_LEGEND_ENTRIES:
        codes, _ = pd.factorize(
            grid.cell * np.int64(len(palette.colors)) + palette.hue[points.line]
        )
        counts = np.bincount(codes)
        first_indices = np.maximum.accumulate(codes).searchsorted(np.arange(len(counts)))
        return first_indices, compute_opacity(counts), None
    in_small_group: Any = False
    if 1 < len(hues) <= MAX_LEGEND_ENTRIES:  # small groups would be invisible in the density
        sizes = np.bincount(palette.hue, np.bincount(points.line, minlength=len(palette.hue)))
        in_small_group = (sizes <= MAX_MARKERS // MAX_LEGEND_ENTRIES)[palette.hue][points.line]
    if palette.scatter_color is not None or len(hues) == 1:
        image = DensityImage(ax, points.x, points.y, palette.get_point_colors(hues[:1]), None)
    else:
        image = DensityImage(ax, points.x, points.y, palette.point_colors[palette.hue], points.line)
    image.set_clip_path(ax.patch)
    image.always_marked, has_marker = in_small_group, grid.find_isolated_points() | in_small_group
    ax.add_image(image)
    image.set_grid(grid, has_marker)
    # The subsample sets the minimum positive data limits, in case a log scale is set later.
    corners = np.reshape(image.get_extent(), (2, 2)).T
    step = len(points.x) // MAX_MARKERS
    ax.update_datalim(np.vstack([corners, np.column_stack([points.x[::step], points.y[::step]])]))
    return np.flatnonzero(has_marker), None, image
