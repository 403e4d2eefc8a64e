"""The term of the seasonal Kendall variance that sums over pairs of cycles."""

from __future__ import annotations

from typing import NamedTuple

from .._jit.dispatcher import NoAllocKernel, register_inline, to_unsigned
from .._typing import BoolArray, FloatArray, IntArray


class CellTable(NamedTuple):
    """Index of cells, where a cell is the rows of one line in one cycle.

    Cells are ordered by line, then cycle. Non-empty cycles are numbered across all groups.

    Attributes
    ----------
    offsets : int64 array of shape (n_cells + 1,)
        Row offsets of the cells.
    cycle : int64 array of shape (n_cells,)
    line_stop : int64 array of shape (n_cells,)
        Index of the first cell of the next line.
    by_cycle : int64 array of shape (n_cells,)
        Cell indices sorted by cycle.
    cycle_offsets : int64 array of shape (n_cycles + 1,)
        Offsets of the cycles in `by_cycle`.
    group_cycle_offsets : int64 array of shape (n_groups + 1,)
        Index of each group's first cycle.
    """

    offsets: IntArray
    cycle: IntArray
    line_stop: IntArray
    by_cycle: IntArray
    cycle_offsets: IntArray
    group_cycle_offsets: IntArray


@NoAllocKernel
def sum_squared_scores(
    y: FloatArray,
    cells: CellTable,
    is_pooled: BoolArray,
    strides: IntArray,
    scores: FloatArray,
    out: FloatArray,
) -> None:
    """Compute each group's Σ A[c, d]² over the cycles c < d (Hirsch and Slack, 1984).

    A[c, d] is the number of concordant minus discordant pairs between cycles c and d.

    Parameters
    ----------
    y : float64 array of shape (n_rows,)
        Sorted within each cell.
    cells : CellTable
    is_pooled : bool array of shape (n_groups,)
        If True, A is summed over the lines before squaring; otherwise after.
    strides : int64 array of shape (n_groups,)
        Only every `stride`-th c is evaluated, and the sum is multiplied by `stride`.
    scores : float64 array of shape (n_cycles,)
        Scratch buffer, initially 0.
    out : float64 array of shape (n_groups,)
    """
    for group in range(len(out)):
        stride, stop = strides[group], cells.group_cycle_offsets[group + 1]
        total = 0.0
        for cycle in range(cells.group_cycle_offsets[group] + stride // 2, stop, stride):
            last = cells.cycle_offsets[cycle + 1] - 1
            for index in range(cells.cycle_offsets[cycle], last + 1):
                cell = cells.by_cycle[index]
                for later in range(cell + 1, cells.line_stop[cell]):
                    later_cycle = to_unsigned(cells.cycle[to_unsigned(later)])
                    scores[later_cycle] += _compute_cell_score(y, cells.offsets, cell, later)
                if index == last or not is_pooled[group]:
                    for later_cycle in range(cycle + 1, stop):
                        total += scores[later_cycle] * scores[later_cycle]
                        scores[later_cycle] = 0.0
        out[group] = total * stride


@register_inline
def _compute_cell_score(y: FloatArray, offsets: IntArray, cell: int, later: int) -> int:
    """Return the concordant minus discordant pair count of `y` between `cell` and `later`."""
    first, stop = offsets[to_unsigned(cell)], offsets[to_unsigned(cell + 1)]
    later_first, later_stop = offsets[to_unsigned(later)], offsets[to_unsigned(later + 1)]
    if stop - first == 1 and later_stop - later_first == 1:  # the usual case needs no loop
        before, after = y[to_unsigned(first)], y[to_unsigned(later_first)]
        return int(after > before) - int(after < before)
    score, below, below_or_equal = 0, first, first
    for row in range(later_first, later_stop):
        value = y[to_unsigned(row)]
        while below < stop and y[to_unsigned(below)] < value:
            below += 1
        below_or_equal = max(below_or_equal, below)
        while below_or_equal < stop and y[to_unsigned(below_or_equal)] == value:
            below_or_equal += 1
        score += (below - first) - (stop - below_or_equal)
    return score
