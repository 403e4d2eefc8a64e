"""The coordinates of each kind of residual plot, computed from the columns of `augment`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .._caching import cached_property
from .._data.model_data import ModelData
from .._formatting.time_units import choose_display_scale
from .._regression.results import RegressionResults
from .._tables.augment import AugmentInput, compute_row_columns
from .._typing import FloatArray, IntArray
from .axes import XAxis
from .plot_data import has_line_per_level
from .point_labels import INFLUENTIAL_LABEL_COUNT, can_label_all_points, find_largest
from .points import MAX_MARKERS, Points, read_used_points

_DEFAULT_LABEL_COUNT = 3
_TAIL_POINTS = 500


class ResidualView(NamedTuple):
    points: Points
    x_name: str
    y_name: str


class ResidualData:
    """The used rows of the fits that have a slope, with their `augment` columns."""

    def __init__(self, data: ModelData, results: RegressionResults) -> None:
        self.data, self.results, lines = data, results, results.lines
        points = read_used_points(data)
        if not lines.has_slope.all():
            points = points.select(lines.has_slope[points.line])
        self._fit = points.line if lines.parent is None else lines.parent[points.line]
        # Points are colored by level where `plot` draws a line per level, and otherwise by fit.
        if has_line_per_level(data, results):
            self.fit_index, self.fit_of_line = lines.fit_index, lines.fit_indices
            self.n_rows, self.points = lines.n_rows, points
        else:
            self.fit_index, self.fit_of_line = results.fit_index, np.arange(len(results))
            self.n_rows, self.points = results.data_stats.n, points._replace(line=self._fit)
        self._columns = compute_row_columns(data, AugmentInput.from_results(results))
        self.has_leverage = "leverage" in self._columns

    @cached_property
    def axis(self) -> XAxis:
        """The x axis for `kind="x"`."""
        fit_index, options, x = self.data.fit_index, self.data.options, self.points.x
        (scale,) = fit_index.x_scales
        if scale.time_dtype and scale.time_dtype.is_duration and len(x):  # dates need no unit
            scale = choose_display_scale(scale, np.array([x.min(), x.max()]), options)
        return XAxis(scale, fit_index.x_names[0], x, options)

    def build_view(self, kind: str, labeled_rows: IntArray) -> ResidualView:
        """Return the points and axis labels of `kind`. A thinned Q-Q plot keeps `labeled_rows`."""
        points, fit_index = self.points, self.data.fit_index
        standardized_name = "Standardized residual" if self.has_leverage else "Scaled residual"
        residual = "Residual" if points.weight is None else "Weighted residual"
        if fit_index.y_scale.log_base:
            residual += f" of {fit_index.responses[0]}"
        if kind == "qq":
            return ResidualView(
                self._compute_qq_points(labeled_rows), "Normal quantile", standardized_name
            )
        if kind == "leverage":
            x, y = self._get_column("leverage"), self._compute_standardized_residuals()
            x_name, y_name = "Leverage", standardized_name
            if len(x) and x.max() == 1:  # the line passes through such a row, so show it at 0
                y = np.where(x == 1, 0.0, y)
        elif kind == "scale":
            x = self._get_column("fitted")
            y = np.abs(self._compute_standardized_residuals(), out=self._get_scratch_buffer())
            np.sqrt(y, out=y)
            x_name, y_name = "Fitted value", f"√|{standardized_name.lower()}|"
        elif kind == "hist":
            x = y = self._compute_weighted_residuals()
            x_name, y_name = residual, "Count"
        else:
            x, x_name = self._compute_x_values(kind)
            y, y_name = self._compute_weighted_residuals(), residual
        return ResidualView(points._replace(x=x, y=y, weight=None).select_finite(), x_name, y_name)

    def find_influential_rows(self, lines: IntArray, n_lines: int) -> IntArray:
        """Return the rows of `lines` to label: those with leverage 1 or the largest Cook's D."""
        has_labels = self.data.options.point_labels is not None
        if not self.has_leverage:
            score = np.abs(self._compute_standardized_residuals())
        elif np.isnan((score := self._get_column("cooks_d")).sum()):
            score = np.where(self._get_column("leverage") == 1, np.inf, score)
        points = self.points._replace(y=score).select_lines(lines, n_lines)
        if has_labels and can_label_all_points(len(points.row), self.data):
            return points.row
        count = INFLUENTIAL_LABEL_COUNT if has_labels else _DEFAULT_LABEL_COUNT
        return points.row[find_largest(points.y, count)]

    def _get_column(self, name: str) -> FloatArray:
        values, rows = self._columns[name], self.points.row
        return values if len(rows) == len(values) else values[rows]

    def _get_scratch_buffer(self) -> FloatArray:
        """Return the memory of an unused column, to avoid the page faults of a new allocation.

        The Q-Q view finishes with the buffer before the scale view writes to it.
        """
        n_points = len(self.points.row)
        return self._columns.get("student_resid", np.empty(n_points))[:n_points]

    def _compute_weighted_residuals(self) -> FloatArray:
        residuals, weight = self._get_column("resid"), self.points.weight
        return residuals if weight is None else residuals * np.sqrt(weight)

    def _compute_standardized_residuals(self) -> FloatArray:
        if self.has_leverage:
            return self._get_column("std_resid")
        residuals = self._compute_weighted_residuals()
        by_fit = pd.Series(np.abs(residuals)).groupby(self._fit)
        median, mean = (by_fit.transform(name).to_numpy() for name in ("median", "mean"))
        # Both estimate σ under normality. The median is robust, but is 0 with many exact ties.
        sigma = np.where(median > 0, median / special.ndtri(0.75), mean * np.sqrt(np.pi / 2))
        return residuals / sigma

    def _compute_x_values(self, kind: str) -> tuple[FloatArray, str]:
        if kind == "fitted":
            return self._get_column("fitted"), "Fitted value"
        if kind == "x":
            return self.axis.to_axis_units(self.points.x), self.axis.name
        self.data.validate_order("kind='order'")
        order, rows = self.data.get_order(), self.points.row
        ranks = _rank_by_fit(rows if order is None else order.values[rows], self._fit)
        if order is None:
            return ranks, "Order of rows"
        return ranks, "Order in time" if order.time_dtype else f"Order of {order.name}"

    def _compute_qq_points(self, labeled_rows: IntArray) -> Points:
        """Return the standardized residuals against normal quantiles at R's `ppoints`, by fit."""
        fit_as_x: Any = self._fit  # so that `select_finite` filters it with the points
        y = self._compute_standardized_residuals()
        points = self.points._replace(x=fit_as_x, y=y, weight=None).select_finite()
        values, fit = points.y, points.x.astype(np.int64, copy=False)
        sizes = np.bincount(fit) if fit.any() else np.array([len(fit)])
        if len(values) <= MAX_MARKERS:
            rank = _rank_by_fit(values, fit)
        else:
            # `sort` is much faster than `argsort`, so rank only a subset, by binary search.
            keys = values if len(sizes) == 1 else values + fit * (2 * np.abs(values).max() + 1)
            sorted_keys = self._get_scratch_buffer()[: len(keys)]
            sorted_keys[:] = keys
            sorted_keys.sort()
            low, high = (sorted_keys if len(sizes) == 1 else np.sort(values))[
                [_TAIL_POINTS, -_TAIL_POINTS]
            ]
            selected = (values < low) | (values > high)
            selected[:: len(values) // (MAX_MARKERS // 2) + 1] = True
            selected[points.row.searchsorted(labeled_rows).clip(max=len(selected) - 1)] = True
            selected = np.flatnonzero(selected)
            points, fit = points.select(selected), fit[selected]
            first, stop = (
                sorted_keys.searchsorted(keys[selected], side) for side in ("left", "right")
            )
            tie_broken_rank = np.random.default_rng(0).integers(first, stop)
            rank = tie_broken_rank + 1 - (sizes.cumsum() - sizes)[fit]
        a = np.where(sizes[fit] <= 10, 3 / 8, 1 / 2)
        points = points._replace(x=special.ndtri((rank - a) / (sizes[fit] + 1 - 2 * a)))
        return points if len(values) <= MAX_MARKERS else _thin_points(points, labeled_rows)


def _thin_points(points: Points, labeled_rows: IntArray) -> Points:
    """Keep one point per line and cell of a 400 x 400 grid, the extremes and `labeled_rows`."""
    cells = [
        np.round(400 * (values - values.min()) / (np.ptp(values) or 1)) for values in points[:2]
    ]
    is_selected = ~pd.MultiIndex.from_arrays([points.line, *cells]).duplicated() | np.isin(
        points.row, labeled_rows
    )
    is_selected[[points.y.argmin(), points.y.argmax()]] = True
    return points.select(is_selected)


def _rank_by_fit(values: Any, fit: IntArray) -> FloatArray:
    """Return the 1-based rank of each of `values` within its `fit`."""
    sizes, order = np.bincount(fit), np.argsort(values, kind="stable")
    order = order[np.argsort(fit[order].astype(np.min_scalar_type(len(sizes))), kind="stable")]
    ranks = np.empty(len(values))
    ranks[order] = np.arange(1, len(values) + 1) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks
