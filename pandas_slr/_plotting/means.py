"""Means of y with confidence intervals, in quantile bins of x or at the values of a binary x."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._data.model_data import ModelData, build_model_data
from .._grouping.groups import take_values
from .._jit.dispatcher import VectorKernel, register_inline, to_read_only, to_unsigned
from .._jit.parallel import split_range, thread_map
from .._jit.vectorization import add_at, is_any_true, vector_range, where
from .._options.option import Options
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.lines import FittedLines
from .._regression.model_spec import build_model_spec
from .._typing import FloatArray, IntArray
from .palette import Palette
from .points import Points, draw_points, draw_vertical_segments

MAX_MEANS = 20_000
# Above this many rows, bin edges are estimated from a random subsample of this size.
_EDGE_SAMPLE_SIZE, _MIN_ROWS_PER_BIN = 100_000, 100
_CELLS_PER_BIN = 32


class Means(NamedTuple):
    """Means as points, with their confidence limits."""

    points: Points  # `points.row` indexes the columns of `limits`
    limits: FloatArray  # shape (2, n_means)


def find_binary_values(x: FloatArray) -> FloatArray | None:
    """Return the two unique values of `x` if each occurs at least twice, otherwise None."""
    if len(x) < 4 or len(np.unique(x[:100])) > 2:
        return None
    values = np.array([x.min(), x.max()])
    counts = [np.count_nonzero(x == value) for value in values]
    return values if sum(counts) == len(x) and min(counts) > 1 else None


def compute_binary_means(
    data: ModelData, points: Points, lines: FittedLines, values: FloatArray
) -> Means:
    """Return the mean y of `points` for each of `lines`, at each of the two `values` of x."""
    return _compute_means(data, points, lines, np.tile(values[1:], (len(lines), 1)))


def assign_band_limits(means: Means, lines: FittedLines) -> Means:
    """Return `means` with their limits taken from the confidence band of `lines`.

    With fixed effects absorbed, that band reflects only the slope's standard error. Two intervals
    then overlap exactly when the interval of the difference contains 0.
    """
    line_indices, y = means.points.line, means.points.y
    dx = lines.line.take(line_indices).center_x(means.points.x, None)
    fitted_se = lines.covariance.compute_fitted_se(line_indices, dx)
    margin = lines.compute_fitted_critical_value(line_indices, dx) * fitted_se
    return means._replace(limits=np.array([y - margin, y + margin]))


def compute_binned_means(data: ModelData, points: Points, lines: FittedLines, bins: int) -> Means:
    """Return the mean x and y of `points` for each of `lines`, in `bins` quantile bins of x."""
    if bins * len(lines) > MAX_MEANS:
        raise ValueError(
            f"bins={bins} gives {bins * len(lines):,} means, which exceeds the limit of "
            f"{MAX_MEANS:,}. Reduce `bins`, or filter to fewer groups."
        )
    return _compute_means(data, points, lines, compute_quantile_edges(points, lines.n_rows, bins))


def draw_means(ax: Axes, means: Means, lines: IntArray, palette: Palette) -> None:
    """Draw `means`, which are in axis units, with their intervals as vertical bars."""
    points = means.points
    draw_points(ax, points, lines, palette, n_rows=None)
    limits = means.limits[:, points.row]
    draw_vertical_segments(ax, points, limits, palette, linewidth=1.2, gid="intervals")


def _compute_means(data: ModelData, points: Points, lines: FittedLines, edges: FloatArray) -> Means:
    """Return the weighted means of `points` between each line's `edges`, on the fit's scales.

    The variance of a mean is the sandwich estimate Σ w²e² / (Σ w)² times m / (m − 1), with m − 1
    degrees of freedom, where m = (Σ w)² / Σ w² is Kish's effective sample size. Without weights
    this is the standard t interval. It is valid for both precision and sampling weights.
    """
    y_offset = np.nan_to_num(lines.line.y + lines.line.y_lo, posinf=0.0, neginf=0.0)
    all_sums, bin_of_point = compute_bin_sums(points, edges, y_offset)
    nonempty_bins = np.flatnonzero(all_sums.w > 0)
    sums = BinSums._make(values[nonempty_bins] for values in all_sums)
    shift = sums.w_d / sums.w
    y = sums.y_offset + shift
    if data.clusters:
        margin = _compute_clustered_margins(data, points, bin_of_point)
    else:
        sum_of_squares = np.maximum(sums.ww_dd - shift * (2 * sums.ww_d - shift * sums.ww), 0.0)
        df = sums.w**2 / sums.ww - 1
        df = np.where(df > 1e-9, df, np.nan)
        margin = lines.compute_critical_value(df) * np.sqrt(sum_of_squares * (df + 1) / df) / sums.w
    line = nonempty_bins // (edges.shape[1] + 1)
    means = Points(sums.w_x / sums.w, y, line, np.arange(len(nonempty_bins)), None)
    return Means(means, np.array([y - margin, y + margin]))


def _compute_clustered_margins(
    data: ModelData, points: Points, bin_of_point: IntArray
) -> FloatArray:
    """Return the cluster-robust margin of error of the mean of `points` by `bin_of_point`.

    A mean is the OLS slope of y on a constant without an intercept, so this reuses `fit_model`.
    """
    ones = np.ones(len(points.x), np.int8)
    frame = pd.DataFrame({"one": ones, "y": points.y, "bin": bin_of_point}, copy=False)
    options = Options(
        {"x": "one", "y": "y", "by": "bin", "intercept": False, "weights": points.weight},
        cluster=[take_values(key.values, points.row) for key in data.clusters],
        se=data.options.se,
        level=data.options.level,
    )
    spec = build_model_spec(options)
    results = fit_model(build_model_data(frame, options), spec, Output.COVARIANCE)
    margins: FloatArray = results["slope_high"] - results["slope"]
    return margins


class BinSums(NamedTuple):
    """Sums per bin, of shape (n_lines * n_bins,). w is the weight, and d is y - `y_offset`."""

    w: FloatArray
    w_x: FloatArray
    w_d: FloatArray
    ww: FloatArray
    ww_d: FloatArray
    ww_dd: FloatArray
    y_offset: FloatArray


class _BinLookup(NamedTuple):
    """Lookup tables that map x to its bin in expected constant time.

    Equal-width cells span each line's first to last edge. A cell gives the lowest possible bin,
    and a linear search continues from there only if the cell contains an edge.
    """

    first_edge: FloatArray  # shape (n_lines,)
    cells_per_x: FloatArray  # shape (n_lines,)
    lowest_bin: IntArray  # shape (n_lines, n_cells); flat bin indices
    next_edge: FloatArray  # shape (n_lines * n_bins,); exclusive upper edge of each bin


def compute_quantile_edges(points: Points, n_rows: FloatArray, bins: int) -> FloatArray:
    """Return the inclusive lower edge of each bin except the first, of shape (n_lines, bins - 1).

    `n_rows` is each line's point count. Tied x values go to the bin of their average rank. A line
    with at most `bins` unique x values gets one bin for each. An empty bin has the next one's edge.
    """
    n_lines = len(n_rows)
    sample_size = max(_EDGE_SAMPLE_SIZE / max(n_lines, 1), _MIN_ROWS_PER_BIN * bins)
    if n_rows.sum() > _EDGE_SAMPLE_SIZE and len(points.x):
        points = _subsample_points(points, np.where(n_rows > 0, sample_size / n_rows, 0.0))
    by_line = pd.Series(points.x).groupby(points.line)
    quantile = (by_line.rank().to_numpy() - 0.5) / np.bincount(points.line)[points.line]
    dense_rank = by_line.rank(method="dense")
    is_discrete = dense_rank.groupby(points.line).transform("max") <= bins
    bin_index = np.where(is_discrete, dense_rank - 1, quantile * bins).astype(np.int64)
    bin_minimum = np.full(n_lines * bins, np.inf)
    np.minimum.at(bin_minimum, points.line * bins + bin_index, points.x)
    reversed_edges = bin_minimum.reshape(n_lines, bins)[:, :0:-1]
    return np.minimum.accumulate(reversed_edges, axis=1)[:, ::-1]


def compute_bin_sums(
    points: Points, edges: FloatArray, y_offset: FloatArray
) -> tuple[BinSums, Any]:
    """Return the sums between each line's `edges`, and the flat bin index of each point.

    `y_offset`, of shape (n_lines,), is subtracted from y to prevent cancellation in the squares.
    """
    lookup, size, offsets = _build_bin_lookup(edges), edges.shape[1] + 1, to_read_only(y_offset)
    bin_of_point = np.empty(len(points.x), np.int32)

    def sum_chunk(chunk: slice) -> FloatArray:
        x, y, line = (to_read_only(values[chunk]) for values in (points.x, points.y, points.line))
        weight = None if points.weight is None else to_read_only(points.weight[chunk])
        sums, bins = np.zeros((len(edges) * size, len(BinSums._fields) - 1)), bin_of_point[chunk]
        _accumulate_bin_sums(
            x, y, weight, line, offsets, lookup, sums, bins, estimated_cost=len(points.x)
        )
        return sums

    sums = np.sum(thread_map(sum_chunk, split_range(len(points.x))), axis=0)
    return BinSums._make([*sums.T, np.repeat(y_offset, size)]), bin_of_point


def _subsample_points(points: Points, probabilities: FloatArray) -> Points:
    """Sample `points` with each line's probability in `probabilities`, using a fixed seed."""
    rng, n, max_probability = np.random.default_rng(0), len(points.x), min(probabilities.max(), 1.0)
    if max_probability < 0.5:  # avoid a pass over all points
        points = points.select(rng.integers(0, n, int(max_probability * n)))
        probabilities = probabilities / max_probability
    return points.select(np.flatnonzero(rng.random(len(points.x)) < probabilities[points.line]))


def _build_bin_lookup(edges: FloatArray) -> _BinLookup:
    n_lines, size = len(edges), edges.shape[1] + 1
    n_cells, is_edge = _CELLS_PER_BIN * size, np.isfinite(edges)
    first = np.where(is_edge[:, 0], edges[:, 0], 0.0)
    width = np.max(edges, axis=1, where=is_edge, initial=-np.inf) - first
    cells_per_x = np.where(width > 1e-300, (n_cells - 1) / width, 0.0)
    line = np.nonzero(is_edge)[0]
    cell = _find_cell(edges[is_edge], first[line], cells_per_x[line], n_cells)
    in_cell = np.bincount(line * n_cells + cell, minlength=n_lines * n_cells).reshape(-1, n_cells)
    lowest_bin = size * np.arange(n_lines)[:, None] + in_cell.cumsum(axis=1) - in_cell
    next_edge = np.column_stack([edges, np.full(n_lines, np.inf)]).ravel()
    return _BinLookup._make(map(to_read_only, (first, cells_per_x, lowest_bin, next_edge)))


@register_inline
def _find_cell(x: Any, first_edge: Any, cells_per_x: Any, n_cells: int) -> Any:
    position = (x - first_edge) * cells_per_x
    position = where(position > 0.0, position, 0.0)
    return np.int64(where(position < n_cells - 1.0, position, n_cells - 1.0))


@register_inline
def _get_weight(weight: FloatArray | None, index: Any) -> Any:
    if weight is None:
        return 1.0
    return weight[index]


@VectorKernel
def _accumulate_bin_sums(
    x: FloatArray,
    y: FloatArray,
    weight: FloatArray | None,
    lines: IntArray,
    y_offset: FloatArray,
    lookup: _BinLookup,
    sums: FloatArray,
    bins: Any,
) -> None:
    """Find the bin of each row and add the row to that bin's sums.

    Parameters
    ----------
    x, y, weight : float64 arrays of shape (n_rows,)
        `weight` is None for unit weights.
    lines : int64 array of shape (n_rows,)
        Line index of each row.
    y_offset : float64 array of shape (n_lines,)
    lookup : _BinLookup
    sums : float64 array of shape (n_lines * n_bins, 6)
        Incremented in place. The columns are the first six fields of `BinSums`.
    bins : int32 array of shape (n_rows,)
        Receives the flat bin index of each row.
    """
    for index in vector_range(0, len(x)):
        i = to_unsigned(index)
        line = to_unsigned(lines[i])
        cell = _find_cell(
            x[i], lookup.first_edge[line], lookup.cells_per_x[line], lookup.lowest_bin.shape[1]
        )
        bin_index = lookup.lowest_bin[line, to_unsigned(cell)]
        while is_any_true(lookup.next_edge[to_unsigned(bin_index)] <= x[i]):
            bin_index = bin_index + where(lookup.next_edge[to_unsigned(bin_index)] <= x[i], 1, 0)
        bins[i] = bin_index
        sum_index, w, d = to_unsigned(bin_index), _get_weight(weight, i), y[i] - y_offset[line]
        add_at(sums, (sum_index, 0), w)
        add_at(sums, (sum_index, 1), w * x[i])
        add_at(sums, (sum_index, 2), w * d)
        add_at(sums, (sum_index, 3), w * w)
        add_at(sums, (sum_index, 4), w * w * d)
        add_at(sums, (sum_index, 5), w * w * d * d)
