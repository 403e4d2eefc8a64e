"""A two-dimensional histogram image that replaces the markers of a large scatter plot."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.image import AxesImage
from matplotlib.transforms import Bbox, BboxTransform

from .._jit.parallel import map_chunks
from .._typing import BoolArray, FloatArray, IntArray

_MAX_COLUMNS, _MAX_ROWS = 160, 120
# A point keeps its marker if at most this many other points are in its 3 x 3 cell neighborhood.
_MAX_ISOLATED_NEIGHBORS = 4
_MAX_DISCRETE_LEVELS, _DISCRETE_CELL_COUNT = 12, 40
_STEP_SAMPLE_SIZE = 20_000


class _Bins(NamedTuple):
    """Equal-width bins along one axis, in scaled coordinates."""

    low: float
    width: float
    size: int
    # A non-empty interval that contains the values: their range, unless they are constant.
    limits: tuple[float, float]

    @property
    def high(self) -> float:
        return self.low + self.size * self.width

    def find_bins(self, values: FloatArray) -> Any:
        return ((values - self.low) / self.width).astype(np.int32).clip(0, self.size - 1)


class DensityGrid:
    """The cell index of each point and the count of each cell, on the current scales of `ax`.

    An extra last cell holds the points outside a scale's domain, such as 0 on a log axis.
    """

    def __init__(self, ax: Axes, x: FloatArray, y: FloatArray) -> None:
        x, is_x_invalid = _apply_axis_scale(ax.xaxis, x)
        y, is_y_invalid = _apply_axis_scale(ax.yaxis, y)
        self.x_bins = x_bins = _choose_bins(x, _MAX_COLUMNS)
        self.y_bins = y_bins = _choose_bins(y, _MAX_ROWS)
        self.shape, size = (y_bins.size, x_bins.size), y_bins.size * x_bins.size
        self.cell = np.empty(len(x), np.int32)

        def count_chunk(chunk: slice) -> IntArray:
            cell = y_bins.find_bins(y[chunk]) * x_bins.size + x_bins.find_bins(x[chunk])
            for is_invalid in (is_x_invalid, is_y_invalid):
                cell = cell if is_invalid is None else np.where(is_invalid[chunk], size, cell)
            self.cell[chunk] = cell
            return np.bincount(cell, minlength=size + 1)

        self.counts = np.sum(map_chunks(count_chunk, len(x)), axis=0)

    def find_isolated_points(self) -> BoolArray:
        """Return a mask of the points that need markers because their cells are hard to see.

        These are the points with at most `_MAX_ISOLATED_NEIGHBORS` others in their 3 x 3
        neighborhood, and one point of each other cell with at most one occupied neighbor.
        """
        counts = self.counts[:-1]
        is_sparse = np.append(self._sum_neighborhoods(counts) <= _MAX_ISOLATED_NEIGHBORS + 1, False)
        has_marker = np.concatenate(
            map_chunks(lambda chunk: is_sparse[self.cell[chunk]], len(self.cell))
        )
        # An isolated cell with many points, such as a repeated outlier, gets one marker.
        is_isolated_cell = (
            np.append((self._sum_neighborhoods(counts > 0) <= 2) & (counts > 0), False) & ~is_sparse
        )
        if is_isolated_cell.any():
            rows = np.flatnonzero(is_isolated_cell[self.cell])
            has_marker[rows[np.unique(self.cell[rows], return_index=True)[1]]] = True
        return has_marker

    def _sum_neighborhoods(self, cells: Any) -> IntArray:
        """Return the sum of `cells` over each cell's 3 x 3 neighborhood."""
        padded = np.pad(cells.reshape(self.shape).astype(np.int64), 1)
        return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).sum(axis=(2, 3)).ravel()


def compute_opacity(counts: Any) -> FloatArray:
    """Return opacities that increase with log(`counts`), and are 0 where the count is 0."""
    return np.where(
        counts > 0, 0.2 + 0.75 * np.log(np.maximum(counts, 1)) / np.log(max(counts.max(), 2)), 0.0
    )


class DensityImage(AxesImage):
    """An image of log counts per cell, which is rebinned when an axis scale changes."""

    def __init__(
        self, ax: Axes, x: FloatArray, y: FloatArray, colors: FloatArray, line: IntArray | None
    ) -> None:
        """Store the points. `colors` is indexed by `line`, or has one row if `line` is None."""
        super().__init__(ax, origin="lower", interpolation="nearest", zorder=1, label="_nolegend_")
        self._points, self._colors, self._line = (x, y), colors, line
        self._scales: Any = None
        # Each marker collection, with the indices of its points.
        self.markers: list[tuple[Any, IntArray]] = []
        # Mask of the points that keep their markers on every scale.
        self.always_marked: Any = False

    def set_grid(self, grid: DensityGrid, has_marker: BoolArray) -> None:
        """Set the image to the counts of `grid`, excluding the points where `has_marker`."""
        ax: Any = self.axes
        self._scales = ax.xaxis.get_transform(), ax.yaxis.get_transform()
        size, image = len(grid.counts), np.empty((len(grid.counts), 4))
        image[:] = self._colors[0]
        if self._line is not None:  # a cell has the mean color of its points
            for channel in range(3):
                total = np.bincount(grid.cell, self._colors[:, channel][self._line], size)
                image[:, channel] = np.minimum(total / np.maximum(grid.counts, 1), 1.0)
        image[:-1, 3] = compute_opacity(
            (grid.counts - np.bincount(grid.cell[has_marker], minlength=size))[:-1]
        )
        self.set_data(image[:-1].reshape(*grid.shape, 4))
        # `Axes.relim` reads the extent as data limits, so it is in data coordinates. Cells are
        # uniform in scaled coordinates, so an affine transform maps the extent to the grid.
        x_bins, y_bins = grid.x_bins, grid.y_bins
        corners = ax.transScale.inverted().transform(np.transpose([x_bins.limits, y_bins.limits]))
        grid_box = Bbox.from_extents(x_bins.low, y_bins.low, x_bins.high, y_bins.high)
        self._extent = tuple(corners.T.ravel())  # `set_extent` would also set the view limits
        self.set_transform(BboxTransform(Bbox(corners), grid_box) + ax.transLimits + ax.transAxes)

    def can_composite(self) -> bool:
        """Return False, since PDF and SVG compositing would bypass `draw`."""
        return False

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        transforms = ax.xaxis.get_transform(), ax.yaxis.get_transform()
        if any(
            a is not b and not (a.is_affine and b.is_affine)
            for a, b in zip(transforms, self._scales, strict=True)
        ):
            grid, (x, y) = DensityGrid(ax, *self._points), self._points
            needs_marker = grid.find_isolated_points() | self.always_marked
            has_marker = np.zeros(len(x), np.bool_)
            for collection, indices in self.markers:  # hide the markers now in dense regions
                has_marker[indices] = needs_marker[indices]
                collection.set_offsets(
                    np.where(needs_marker[indices], [x[indices], y[indices]], np.nan).T
                )
            self.set_grid(grid, has_marker)
        super().draw(renderer)


def _apply_axis_scale(axis: Axis, values: FloatArray) -> tuple[FloatArray, BoolArray | None]:
    """Return `values` on the scale of `axis`, and a mask of those outside its domain, or None.

    Invalid values are replaced by a valid one, so that they do not extend the grid.
    """
    if axis.get_scale() == "linear":
        return values, None
    scaled = axis.get_transform().transform(values)
    is_invalid = ~np.isfinite(scaled) | ((values <= 0) & (axis.get_scale() == "log"))
    if not is_invalid.any():
        return scaled, None
    return np.where(is_invalid, scaled[is_invalid.argmin()], scaled), is_invalid


def _choose_bins(values: FloatArray, max_bins: int) -> _Bins:
    """Divide the range of `values` into at most about `max_bins` equal-width bins.

    For rounded values the width is a multiple of their resolution, to prevent aliasing.
    """
    extremes = np.array(
        map_chunks(lambda chunk: (values[chunk].min(), values[chunk].max()), len(values))
    )
    low, span = float(extremes.min()), float(np.ptp(extremes))
    if span == 0:
        width = 0.02 * (abs(low) or 1)
        return _Bins(low - width / 2, width, 1, (low - width / 2, low + width / 2))
    diffs = np.diff(
        np.unique(values[np.random.default_rng(0).integers(0, len(values), _STEP_SAMPLE_SIZE)])
    )
    diffs = diffs[diffs > 1e-9 * span]
    step = float(np.median(diffs)) if len(diffs) else span
    if span / step < _MAX_DISCRETE_LEVELS:
        step = span / _DISCRETE_CELL_COUNT
    elif span / step > 10 * max_bins:
        step = span / (max_bins - 1)
    width = step * np.ceil(span / step / max_bins)
    size = int((span + step / 2) / width) + 1
    return _Bins(low - step / 2, width, size, (low, float(extremes.max())))
