"""The seasonal Kendall score and its variance (Hirsch and Slack, 1984).

A pair is two rows of one season in different cycles. Let A[c, d] be the number of concordant minus
discordant pairs between cycles c and d. The score S is the sum of A over c < d. Without a trend the
cycles are exchangeable, and the permutation variance of S is

    (Σ A[c, d]² over c < d  +  Σ over c of (Σ over d of A[c, d])²) / 3.

On complete data this equals the sum of Hirsch and Slack's covariances between all seasons. It also
holds with missing rows and with several rows per season. For independent seasons it is applied to
each season separately; with one row per cycle, that gives Kendall's variance.
"""

from __future__ import annotations

import numpy as np

from ..._grouping.segments import Segments
from ..._jit.dispatcher import to_read_only
from ..._kernels.cycles import CellTable, sum_squared_scores
from ..._timeseries.frequency import count_elapsed_periods
from ..._typing import FloatArray, IntArray
from . import pair_slopes
from .base import EstimatorInput
from .serial_ranks import RankSeries

# With fewer cycles the covariance terms leave the test no power, so they are omitted.
MIN_CYCLES = 10
# The first sum costs rows × cycles operations. Above this limit it is estimated from evenly spaced
# cycles; it is then only about 1.5 / cycles of the variance.
_MAX_OPERATIONS = 100_000_000
_MIN_SAMPLED_CYCLES = 32


class SeasonalPairs:
    """Pair counts between cells of sorted points. A cell is the rows of one line in one cycle."""

    def __init__(self, points: EstimatorInput, row_cycles: IntArray, allow_pooling: bool) -> None:
        cells = Segments(pair_slopes.find_tie_offsets(points.lines.offsets, row_cycles))
        self._group_cells = group_cells = Segments(
            cells.offsets.searchsorted(points.groups.offsets)
        )
        line_cells = Segments(cells.offsets.searchsorted(points.lines.offsets))
        cycle_in_group = cells.first(row_cycles)
        sort_key = group_cells.segment_ids * (cycle_in_group.max() + 1) + cycle_in_group
        by_cycle = np.argsort(sort_key, kind="stable")
        cycle_offsets = pair_slopes.find_tie_offsets(group_cells.offsets, cycle_in_group[by_cycle])
        cycle = np.empty_like(by_cycle)
        cycle[by_cycle] = Segments(cycle_offsets).segment_ids
        self._group_cycles = Segments(cycle_offsets.searchsorted(group_cells.offsets))
        self._cells = CellTable(
            offsets=cells.offsets,
            cycle=cycle,
            line_stop=line_cells.repeat(line_cells.offsets[1:]),
            by_cycle=by_cycle,
            cycle_offsets=cycle_offsets,
            group_cycle_offsets=self._group_cycles.offsets,
        )
        # The number of non-empty cycles in each group.
        self.n_cycles = self._group_cycles.sizes
        self.n_cells = group_cells.sizes.astype(np.float64)
        # For each group, whether the variance includes the covariances between seasons.
        self.is_pooled = (self.n_cycles >= MIN_CYCLES) & allow_pooling
        self._row_cells = cells.segment_ids
        # The first x of each row's cell, or None if every cell has one row.
        self.cell_x = cells.repeat(cells.first(points.x)) if len(cycle) < len(points.x) else None

    def count_pairs(self, points: EstimatorInput) -> pair_slopes.PairCounts:
        """Count the pairs of `points`, whose y may differ from that passed to the constructor."""
        points = self._tie_x_within_cells(points)
        by_y = pair_slopes.sort_by_y(points)
        counts = pair_slopes.count_pairs(points, by_y)
        variance = self._compute_variance(points, by_y.order)
        no_pairs = np.zeros(len(variance))
        return counts._replace(vertical=no_pairs, variance=variance, sen_variance=variance)

    def compute_score_variance(self, points: EstimatorInput) -> FloatArray:
        """Compute the variance of S for `points`, by the formula in the module docstring."""
        points = self._tie_x_within_cells(points)
        return self._compute_variance(points, pair_slopes.sort_by_y(points).order)

    def build_rank_series(self, points: EstimatorInput, residuals: FloatArray) -> RankSeries:
        """Return the cells in time order, with their mean x rank and total `residuals` rank."""
        cells, groups = Segments(self._cells.offsets), self._group_cells
        times = cells.sum(points.x) / cells.sizes
        order = np.lexsort((times, groups.segment_ids))
        x_ranks, residual_ranks = (
            cells.sum(pair_slopes.compute_centered_ranks(points, values))[order]
            for values in (points.x, residuals)
        )
        elapsed_periods = count_elapsed_periods(times[order], groups, None)
        return RankSeries(groups, x_ranks / cells.sizes[order], residual_ranks, elapsed_periods)

    def _compute_variance(self, points: EstimatorInput, by_y: IntArray) -> FloatArray:
        cells, is_pooled = self._cells, self.is_pooled
        strides = np.ceil(points.n * self.n_cycles / _MAX_OPERATIONS).astype(np.int64)
        strides = np.maximum(np.minimum(strides, self.n_cycles // _MIN_SAMPLED_CYCLES), 1)
        squared_scores = np.empty(len(strides))
        sum_squared_scores(
            to_read_only(points.y),
            cells,
            is_pooled,
            strides,
            np.zeros(self._group_cycles.n_rows),
            squared_scores,
            estimated_cost=points.total_row_count * np.max(self.n_cycles / strides) / 2,
        )

        # Up to sign, Σ A[c, d] over d is the sum of the centered ranks of the rows in cycle c.
        smaller, larger = pair_slopes.count_smaller_and_larger(points.lines.offsets, points.y[by_y])
        cell_sums = np.bincount(self._row_cells[by_y], smaller - larger)
        cycle_sums = np.bincount(cells.cycle, cell_sums)
        squared_sums = np.where(
            is_pooled, self._group_cycles.sum(cycle_sums**2), self._group_cells.sum(cell_sums**2)
        )
        return (squared_scores + squared_sums) / 3

    def _tie_x_within_cells(self, points: EstimatorInput) -> EstimatorInput:
        """Give `points` equal x within each cell, so that they form no pair, and sort by y."""
        if self.cell_x is None:
            return points
        return pair_slopes.sort_points(points._replace(x=self.cell_x))
