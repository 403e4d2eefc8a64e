"""Counts and order statistics of pairwise slopes, for Theil-Sen and Passing-Bablok.

A pair is two points of the same line. The functions require points sorted by `sort_points`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._grouping.segments import Segments
from ..._jit.dispatcher import to_read_only
from ..._kernels.inversions import SortState, sort_at_slope
from ..._kernels.pairwise_slopes import (
    MAX_ENUMERATED_PAIRS,
    SlopeQuery,
    select_by_contraction,
    select_by_enumeration,
)
from ..._kernels.sufficient_stats import EPSILON
from ..._typing import BoolArray, FloatArray, IntArray
from ..arrays import take_record
from .base import EstimatorInput

# A small call enumerates larger groups too. Compiled, that costs at most about 50 ms more than
# contraction; uncompiled, enumeration is vectorized and saves seconds of compilation.
_MAX_SMALL_CALL_ROWS, _MAX_SMALL_CALL_PAIRS = 40_000, 100_000


class PairCounts(NamedTuple):
    """Pair counts and the null variance of Kendall's S. Each field has shape (n_groups,)."""

    # Among the pairs with distinct x.
    concordant: FloatArray
    discordant: FloatArray
    distinct_x: FloatArray
    # Pairs with equal x and distinct y.
    vertical: FloatArray
    # Kendall's (1970) full correction for ties in both x and y, and Sen's (1968) abbreviated one.
    variance: FloatArray
    sen_variance: FloatArray

    @property
    def score(self) -> FloatArray:
        """Kendall's S."""
        return self.concordant - self.discordant


class SlopeSorter:
    """Sorts each line's points by y - slope·x, for a sequence of slopes.

    Two points swap order when the slope passes their pairwise slope. Starting from the order of x,
    the inversions are therefore the pairs with smaller slopes.
    """

    def __init__(self, points: EstimatorInput, x: FloatArray, y: FloatArray) -> None:
        self._sort_state = _allocate_sort_state(x, y, x, points.lines.offsets)
        self._cost = points.total_row_count
        self.order = self._sort_state.order
        # Per line, in the most recent sort.
        self.inversion_counts = np.empty(points.lines.n_segments)

    def sort(self, slope: float) -> IntArray:
        """Sort at `slope` and return the permutation. A slope of -inf sorts by x, then y."""
        sort_at_slope(self._sort_state, slope, self.inversion_counts, estimated_cost=self._cost)
        return self.order

    def count_row_inversions(self, slope: float) -> IntArray:
        """Sort at `slope` and return the number of inversions that involve each row."""
        sort_state = self._sort_state._replace(inversion_counts=np.zeros(len(self.order), np.int64))
        sort_at_slope(sort_state, slope, self.inversion_counts, estimated_cost=self._cost)
        return sort_state.inversion_counts


def sort_points(points: EstimatorInput) -> EstimatorInput:
    """Sort `points` by x, then y, within each line."""
    is_increasing = points.x[1:] > points.x[:-1]
    is_increasing[points.lines.offsets[1:-1] - 1] = True
    if is_increasing.all():
        return points
    order = SlopeSorter(points, points.x, points.y).sort(-np.inf)
    cycles = None if points.cycles is None else points.cycles[order]
    return points._replace(x=points.x[order], y=points.y[order], cycles=cycles)


def subtract_slope(points: EstimatorInput, slope: FloatArray | float) -> EstimatorInput:
    """Subtract `slope`·x from `points.y`, and tie results that differ only by rounding error.

    `slope` is a scalar or has shape (n_groups,).
    """
    row_slope = points.groups.repeat(slope) if np.ndim(slope) else slope
    x_offset, y_offset = (
        points.groups.repeat(points.x_offset),
        points.groups.repeat(points.y_offset),
    )
    rounding_error = (
        2 * EPSILON * (np.abs(points.y + y_offset) + np.abs(row_slope * (points.x + x_offset)))
    )
    # With a large offset, values that differ in their last few bits can still be exact.
    line = points.ols
    scale = np.hypot(np.sqrt(line.sse), np.sqrt(line.sxx) * np.hypot(line.slope, slope))
    tolerance = np.minimum(rounding_error, points.groups.repeat(1e-9 * scale / np.sqrt(points.n)))

    y = points.y - row_slope * points.x
    order = sort_by_y(points._replace(y=y)).order
    sorted_values, tolerance = y[order], tolerance[order]
    is_distinct = np.ones(len(y), bool)
    is_distinct[1:] = np.diff(sorted_values) > tolerance[1:] + tolerance[:-1]
    is_distinct[points.lines.starts] = True
    y[order] = sorted_values[is_distinct][is_distinct.cumsum() - 1]
    return points._replace(y=y)


def sort_by_y(points: EstimatorInput) -> SlopeSorter:
    """Sort `points` by y within each line, so that the inversions are the discordant pairs."""
    sorter = SlopeSorter(points, points.x, points.y)
    sorter.sort(0.0)
    return sorter


def count_pairs(points: EstimatorInput, by_y: SlopeSorter | None = None) -> PairCounts:
    """Count concordant, discordant and tied pairs of `points`. `by_y` is from `sort_by_y`."""
    line_offsets, by_y = points.lines.offsets, by_y or sort_by_y(points)
    discordant = by_y.inversion_counts
    n = np.diff(line_offsets).astype(np.float64)
    pairs, triples = _count_pairs_and_triples(n)
    x_pairs, x_triples = _count_ties(line_offsets, points.x)
    y_pairs, y_triples = _count_ties(line_offsets, points.y[by_y.order])
    both_pairs, _ = _count_ties(line_offsets, points.x, points.y)
    # The standard variance formulas, expressed in counts of pairs and triples.
    variance = (pairs - x_pairs) * (pairs - y_pairs) / np.maximum(pairs, 1)
    variance += 2 / 3 * (triples - x_triples) * (triples - y_triples) / np.maximum(triples, 1)
    line_counts = PairCounts(
        concordant=pairs - x_pairs - y_pairs + both_pairs - discordant,
        discordant=discordant,
        distinct_x=pairs - x_pairs,
        vertical=x_pairs - both_pairs,
        variance=variance,
        sen_variance=(pairs - x_pairs - y_pairs) + 2 / 3 * (triples - x_triples - y_triples),
    )
    return PairCounts(*points.group_lines.sum(np.array(line_counts)))


def find_tie_offsets(line_offsets: IntArray, *columns: FloatArray | IntArray) -> IntArray:
    """Return the offsets, of shape (n_runs + 1,), of the runs of rows equal in all `columns`.

    Runs are split at `line_offsets`.
    """
    is_start = np.zeros(len(columns[0]) + 1, bool)
    for column in columns:
        is_start[1:-1] |= column[1:] != column[:-1]
    is_start[line_offsets] = True
    return np.flatnonzero(is_start)


def count_smaller_and_larger(
    line_offsets: IntArray, sorted_values: FloatArray
) -> tuple[IntArray, IntArray]:
    """Count each row's smaller and larger `sorted_values` within its line in `line_offsets`."""
    ties = find_tie_offsets(line_offsets, sorted_values)
    tie_sizes, line_sizes = np.diff(ties), np.diff(line_offsets)
    smaller = np.repeat(ties[:-1], tie_sizes) - np.repeat(line_offsets[:-1], line_sizes)
    larger = np.repeat(line_offsets[1:], line_sizes) - np.repeat(ties[1:], tie_sizes)
    return smaller, larger


def compute_centered_ranks(points: EstimatorInput, values: FloatArray) -> FloatArray:
    """Return the count of smaller minus the count of larger `values` in each row's line."""
    order = sort_by_y(points._replace(y=values)).order
    smaller, larger = count_smaller_and_larger(points.lines.offsets, values[order])
    ranks = np.empty(len(values))
    ranks[order] = smaller - larger
    return ranks


def select_slopes(points: EstimatorInput, n_pairs: FloatArray, ranks: FloatArray) -> FloatArray:
    """Select the order statistics at `ranks` of the pairwise slopes of each group of `points`.

    Two points are not a pair if they have the same x or, with `season`, the same cycle.

    Parameters
    ----------
    n_pairs : float64 array of shape (n_groups,)
    ranks : float64 array of shape (n_ranks, n_groups)
        One-based and ascending along axis 0.

    Returns
    -------
    float64 array of shape (n_ranks, n_groups)
        -inf or inf for a rank outside [1, n_pairs].
    """
    x, y, line_offsets = to_read_only(points.x), to_read_only(points.y), points.lines.offsets
    cell = x if points.cycles is None else to_read_only(points.cycles.astype(np.float64))
    is_small_call = points.total_row_count <= _MAX_SMALL_CALL_ROWS
    max_pairs = _MAX_SMALL_CALL_PAIRS if is_small_call else MAX_ENUMERATED_PAIRS
    query = SlopeQuery(
        group_line_offsets=points.group_lines.offsets,
        n_pairs=n_pairs.astype(np.int64),
        ranks=np.ascontiguousarray(ranks.T - 1, np.int64),
        out=np.empty(ranks.shape[::-1]),
        max_enumerated_pairs=max_pairs,
    )
    is_small = n_pairs <= max_pairs
    if is_small.any():
        cost = 5 * points.total_row_count * points.n[is_small].sum() / len(x)
        select_by_enumeration(
            x, y, cell, line_offsets, query, np.empty(max_pairs), estimated_cost=cost
        )
    if not is_small.all():
        _select_large_groups(points, cell, query)
    return query.out.T + 0.0  # converts -0.0 to 0.0


def update_slopes(
    points: EstimatorInput,
    n_pairs: FloatArray,
    ranks: FloatArray,
    slopes: FloatArray,
    mask: BoolArray,
) -> FloatArray:
    """Return a copy of `slopes` with the result of `select_slopes` for the groups in `mask`."""
    groups, rows = points.groups.select(mask)
    lines, _ = points.lines.select(points.group_lines.repeat(mask))
    selected = points._replace(
        x=points.x[rows],
        y=points.y[rows],
        cycles=None if points.cycles is None else points.cycles[rows],
        groups=groups,
        lines=Segments(to_read_only(lines.offsets)),
        ols=take_record(points.ols, mask),
        total_row_count=points.total_row_count * groups.n_rows // len(points.x),
    )
    slopes = slopes.copy()
    slopes[:, mask] = select_slopes(selected, n_pairs[mask], ranks[:, mask])
    return slopes


def get_median_ranks(n: FloatArray) -> list[FloatArray]:
    """Return the two one-based ranks whose values average to the median of `n` values."""
    return [np.floor((n + 1) / 2), np.ceil((n + 1) / 2)]


def compute_z_critical(points: EstimatorInput) -> float:
    """Return the normal critical value of a two-sided interval at the option `level`."""
    return special.ndtri((1 + points.options.level) / 2)


def _select_large_groups(points: EstimatorInput, cell: FloatArray, query: SlopeQuery) -> None:
    """Fill `query.out` for the groups with more than `query.max_enumerated_pairs` pairs."""
    is_large = query.n_pairs > query.max_enumerated_pairs
    x_unit, y_unit = points.compute_scale_factors()
    x, y = points.x / points.groups.repeat(x_unit), points.y / points.groups.repeat(y_unit)
    lines = _allocate_sort_state(x, y, cell, points.lines.offsets)
    cells, group_cell_offsets = lines, np.zeros(len(points.groups.offsets), np.int64)
    if points.cycles is not None:
        cell_offsets = to_read_only(find_tie_offsets(points.lines.offsets, cell))
        cells = lines._replace(offsets=cell_offsets, order=lines.order.copy())
        group_cell_offsets = cell_offsets.searchsorted(points.groups.offsets)
    max_size = int(points.n.max())
    sort_cost = points.total_row_count * np.log2(points.lines.sizes.max() + 1)
    select_by_contraction(
        lines,
        cells,
        group_cell_offsets,
        query,
        np.empty(MAX_ENUMERATED_PAIRS + 2 * max_size),
        np.empty(MAX_ENUMERATED_PAIRS + 3 * max_size),
        estimated_cost=2.5 * sort_cost * points.n[is_large].sum() / len(x),
    )
    query.out[is_large] *= (y_unit / x_unit)[is_large, None]


def _allocate_sort_state(
    x: FloatArray, y: FloatArray, cell: FloatArray, line_offsets: IntArray
) -> SortState:
    n = len(x)
    return SortState(
        x=to_read_only(x),
        y=to_read_only(y),
        cell=to_read_only(cell),
        offsets=line_offsets,
        order=np.arange(n, dtype=np.int64),
        inversion_counts=np.empty(0, np.int64),
        keys=np.empty(n),
        scratch_order=np.empty(n, np.int64),
        scratch_keys=np.empty(n),
    )


def _count_pairs_and_triples(n: FloatArray) -> tuple[FloatArray, FloatArray]:
    pairs = n * (n - 1) / 2
    return pairs, pairs * (n - 2) / 3


def _count_ties(line_offsets: IntArray, *columns: FloatArray) -> FloatArray:
    """Count tied pairs and triples in the sorted `columns`; the result has shape (2, n_lines)."""
    starts, n_lines = find_tie_offsets(line_offsets, *columns), len(line_offsets) - 1
    sizes = np.diff(starts)
    tied = np.flatnonzero(sizes > 1)
    line = line_offsets.searchsorted(starts[tied], "right") - 1
    pairs, triples = _count_pairs_and_triples(sizes[tied].astype(np.float64))
    return np.array([np.bincount(line, pairs, n_lines), np.bincount(line, triples, n_lines)])
