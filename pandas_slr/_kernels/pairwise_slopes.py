"""Order statistics of pairwise slopes.

The points of each line are sorted by x, then y. A pair is two points of one line in different
cells. A cell is a run of consecutive points; points with equal x are always in the same cell.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._jit.dispatcher import NoAllocKernel, register_inline, register_subroutine, to_unsigned
from .._jit.vectorization import vector_range
from .._typing import FloatArray, IntArray
from .inversions import SortState, slice_segments, sort_and_sample
from .selection import advance_random_state, draw_integer, select_kth, select_ranks
from .sufficient_stats import EPSILON

# Up to this many pairs, enumerating all slopes is faster than interval contraction.
MAX_ENUMERATED_PAIRS = 6_000
# Margin on each side of a rank, in standard errors of the corresponding sample rank.
_MARGIN = 2.3
_MAX_ITERATIONS = 500
_RELATIVE_TOLERANCE = 4 * EPSILON  # exceeds the rounding error of a pairwise slope
_ABSOLUTE_TOLERANCE = 1e-200  # applies at a slope of 0


class SlopeQuery(NamedTuple):
    """The requested order statistics of each group, and their output array.

    Attributes
    ----------
    group_line_offsets : int64 array of shape (n_groups + 1,)
        Index of each group's first line.
    n_pairs : int64 array of shape (n_groups,)
    ranks : int64 array of shape (n_groups, n_ranks)
        Zero-based ranks, ascending in each row.
    out : float64 array of shape (n_groups, n_ranks)
        Receives the slopes; -inf or inf for a rank outside `range(n_pairs)`.
    max_enumerated_pairs : int
        Groups with at most this many pairs are enumerated.
    """

    group_line_offsets: IntArray
    n_pairs: IntArray
    ranks: IntArray
    out: FloatArray
    max_enumerated_pairs: int


class Cursor(NamedTuple):
    """The slope at which the points are currently sorted, and the number of smaller slopes."""

    slope: float
    n_below: int


class Bracket(NamedTuple):
    """A slope interval that contains the ranks `first:stop`, and the size of its sample."""

    low: float
    high: float
    first: int
    stop: int
    n_sampled: int


@NoAllocKernel
def select_by_enumeration(
    x: FloatArray,
    y: FloatArray,
    cell: FloatArray,
    line_offsets: IntArray,
    query: SlopeQuery,
    slopes: FloatArray,
) -> None:
    """Answer `query` for groups with at most `query.max_enumerated_pairs` pairs, in O(n²) time.

    Parameters
    ----------
    x, y, cell : float64 arrays of shape (n_rows,)
        Coordinates and cell label of each point.
    line_offsets : int64 array of shape (n_lines + 1,)
        Row offsets of the lines.
    query : SlopeQuery
    slopes : float64 array of shape (query.max_enumerated_pairs,)
        Scratch buffer.
    """
    for group in range(len(query.n_pairs)):
        if query.n_pairs[group] > query.max_enumerated_pairs:
            continue
        size = 0
        for line in range(query.group_line_offsets[group], query.group_line_offsets[group + 1]):
            next_cell, stop = line_offsets[line], line_offsets[line + 1]
            for i in range(line_offsets[line], stop):
                x_i, y_i, cell_i = x[to_unsigned(i)], y[to_unsigned(i)], cell[to_unsigned(i)]
                while next_cell < stop and cell[to_unsigned(next_cell)] == cell_i:
                    next_cell += 1
                for k in vector_range(0, stop - next_cell):
                    j = to_unsigned(next_cell + k)
                    slopes[to_unsigned(size + k)] = (y[j] - y_i) / (x[j] - x_i)
                size += stop - next_cell
        select_ranks(slopes, size, query.ranks[group], query.out[group])


@NoAllocKernel
def select_by_contraction(
    lines: SortState,
    cells: SortState,
    group_cell_offsets: IntArray,
    query: SlopeQuery,
    initial_sample: FloatArray,
    sample: FloatArray,
) -> None:
    """Answer `query` for groups with more than `query.max_enumerated_pairs` pairs.

    Randomized interval contraction (Matoušek, 1991; Dillencourt, Mount and Netanyahu, 1992) takes
    O(n log n) expected time and O(n) memory. x and y must be scaled to sums of squares near 1.

    Parameters
    ----------
    lines : SortState
        One segment per line.
    cells : SortState
        One segment per cell, to subtract the inversions within cells. It needs no segments if x is
        constant within each cell.
    group_cell_offsets : int64 array of shape (n_groups + 1,)
        Index of each group's first segment in `cells`.
    query : SlopeQuery
    initial_sample : float64 array of shape (MAX_ENUMERATED_PAIRS + 2 * max_group_size,)
    sample : float64 array of shape (MAX_ENUMERATED_PAIRS + 3 * max_group_size,)
        Scratch buffers.
    """
    for group in range(len(query.n_pairs)):
        if query.n_pairs[group] > query.max_enumerated_pairs:
            _select_group_slopes(
                slice_segments(
                    lines, query.group_line_offsets[group], query.group_line_offsets[group + 1]
                ),
                slice_segments(cells, group_cell_offsets[group], group_cell_offsets[group + 1]),
                query.n_pairs[group],
                query.ranks[group],
                query.out[group],
                initial_sample,
                sample,
            )


@register_inline
def _select_group_slopes(
    lines: SortState,
    cells: SortState,
    n_pairs: int,
    ranks: IntArray,
    out: FloatArray,
    initial_sample: FloatArray,
    sample: FloatArray,
) -> None:
    """Write one group's slopes at `ranks` to `out`; both have shape (n_ranks,).

    A sample of the slopes in a bracket gives a narrower bracket around a rank. Sorting the points
    at its endpoints counts the slopes below each and samples those between. This repeats until the
    sample contains every slope in the bracket.
    """
    n = lines.offsets[-1] - lines.offsets[0]

    # The search for each rank starts from one bracket around all of them.
    highest = min(ranks[-1], n_pairs - 1) / n_pairs
    lowest = min(max(ranks[0], 0) / n_pairs, highest)
    n_drawn = _sample_pair_slopes(lines, initial_sample)
    candidate, high, fraction = _bracket_quantiles(
        initial_sample, n_drawn, lowest, highest, _MARGIN
    )
    low, high = candidate - _compute_tolerance(candidate), high + _compute_tolerance(high)
    stride = 1 + int(fraction * n_pairs / (1.5 * n))
    cursor, initial_bracket = _sample_bracket(
        lines, cells, Cursor(-math.inf, 0), low, high, stride, initial_sample
    )

    bracket, values = initial_bracket, initial_sample
    for k in range(len(ranks) - 1, -1, -1):
        rank = ranks[k]
        if rank < 0 or rank >= n_pairs:
            out[k] = -math.inf if rank < 0 else math.inf
            continue
        if not bracket.first <= rank < bracket.stop:
            bracket, values = initial_bracket, initial_sample
        tightest, is_stalled = Bracket(-math.inf, math.inf, 0, n_pairs, 0), False
        out[k] = math.nan
        for _ in range(_MAX_ITERATIONS):
            tightest = _tighten_bracket(tightest, rank, bracket.low, bracket.first)
            tightest = _tighten_bracket(tightest, rank, bracket.high, bracket.stop)
            contains_rank, size = bracket.first <= rank < bracket.stop, bracket.stop - bracket.first
            if contains_rank and bracket.n_sampled == size:
                out[k] = select_kth(values, 0, size, rank - bracket.first)
                break
            low, high, expected = tightest.low, tightest.high, float(tightest.stop - tightest.first)
            if high - low <= 4 * _compute_tolerance(min(abs(low), abs(high))) < math.inf:
                out[k] = candidate if low <= candidate <= high else (low + high) / 2  # all tie
                break
            can_narrow = contains_rank and bracket.n_sampled > 0
            if can_narrow:
                # A stalled bracket has large ties at its endpoints, so test a single slope.
                quantile, margin = (
                    (rank - bracket.first + 0.5) / size,
                    0.0 if is_stalled else _MARGIN,
                )
                candidate, upper, fraction = _bracket_quantiles(
                    values, bracket.n_sampled, quantile, quantile, margin
                )
                low = max(candidate - _compute_tolerance(candidate), low)
                high = min(upper + _compute_tolerance(upper), high)
                expected = fraction * size
            stride = 1 if expected <= 0.75 * len(sample) else 1 + int(expected / (n + 500))
            cursor, bracket = _sample_bracket(lines, cells, cursor, low, high, stride, sample)
            values = sample
            if can_narrow:
                is_stalled = 2 * (bracket.stop - bracket.first) > tightest.stop - tightest.first


@register_inline
def _compute_tolerance(slope: float) -> float:
    """Return the distance from `slope` within which slopes differ only by rounding error."""
    return _RELATIVE_TOLERANCE * abs(slope) + _ABSOLUTE_TOLERANCE


@register_subroutine
def _tighten_bracket(tightest: Bracket, rank: int, slope: float, n_below: int) -> Bracket:
    """Move an endpoint of `tightest` to `slope` if the result is narrower and contains `rank`."""
    if n_below <= rank and slope > tightest.low:
        return Bracket(slope, tightest.high, n_below, tightest.stop, 0)
    if n_below > rank and slope < tightest.high:
        return Bracket(tightest.low, slope, tightest.first, n_below, 0)
    return tightest


@register_inline
def _sample_pair_slopes(lines: SortState, slopes: FloatArray) -> int:
    """Write the slopes of random row pairs of `lines` to `slopes`, and return their count."""
    x, y, line_offsets = lines.x, lines.y, lines.offsets
    size, state = 0, 1
    for line in range(len(line_offsets) - 1):
        start, n = line_offsets[line], line_offsets[line + 1] - line_offsets[line]
        for i in range(start, start + n, 1 + n // 250_000):
            state = advance_random_state(state)
            j = start + draw_integer(state, n)
            if lines.cell[i] != lines.cell[j]:
                slopes[size] = (y[j] - y[i]) / (x[j] - x[i])
                size += 1
    return size


@register_subroutine
def _bracket_quantiles(
    sample: FloatArray, size: int, lowest: float, highest: float, margin: float
) -> tuple[float, float, float]:
    """Return bounds on the quantiles `lowest` and `highest` of `sample[:size]`.

    `margin` widens the bounds, in standard errors of a sample quantile's rank. The third value is
    the fraction of the sample between the bounds. `sample` is partitioned in place.
    """
    middle = (lowest + highest) / 2
    rank_margin = margin * (math.sqrt(size * middle * (1 - middle)) + 1)
    first, last = math.floor(lowest * size - rank_margin), math.floor(highest * size + rank_margin)
    high = select_kth(sample, 0, size, last) if last < size else math.inf
    low = select_kth(sample, 0, min(last + 1, size), first) if 0 <= first < size else -math.inf
    return low, high, min((last - first + 1) / max(size, 1), 1.0)


@register_subroutine
def _sample_bracket(
    lines: SortState,
    cells: SortState,
    cursor: Cursor,
    low: float,
    high: float,
    stride: int,
    sample: FloatArray,
) -> tuple[Cursor, Bracket]:
    """Sort `lines` at `low` and `high`, and write about 1 in `stride` slopes between to `sample`.

    Return the updated `cursor` and the `Bracket`. Pairs within one of `cells` are excluded.
    """
    near, far = (high, low) if cursor.slope >= high else (low, high)
    n_before = n_sampled = 0
    for slope, pass_stride in ((near, 0), (far, stride)):
        n_before = cursor.n_below
        n_inversions, n_sampled = sort_and_sample(lines, slope, pass_stride, sample)
        n_inversions -= sort_and_sample(cells, slope, 0, sample)[0]
        cursor = Cursor(
            slope, n_before + n_inversions if slope > cursor.slope else n_before - n_inversions
        )
    first, stop = min(n_before, cursor.n_below), max(n_before, cursor.n_below)
    return cursor, Bracket(low, high, first, stop, n_sampled)
