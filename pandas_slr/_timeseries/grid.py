"""Step inference from the first differences of many series at once.

Throughout, `diffs` is a float64 array of shape (n_rows,) that holds each row's distance from the
previous row of its segment. It is 0 in a segment's first row and for a duplicate.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._grouping.segments import Segments
from .._typing import BoolArray, FloatArray, IntArray

# A sparse series spans at most this many steps per value.
MAX_SPARSITY = 5
# In steps: the largest deviation of a difference from a whole multiple on an exact grid.
_EXACT_TOLERANCE = 1e-3
# As a fraction of the difference: the largest deviation on a jittered or rounded grid.
_JITTER_TOLERANCE = 0.1
# In steps: the differences this close to the step are averaged to refine it.
_REFINEMENT_TOLERANCE = 0.25
# The fraction of the differences that must be the smallest, for that to be a sparse series' step.
_MIN_SMALLEST_FRACTION = 0.15
# A value is an extra row, not evidence of a finer grid, if that grid would miss this many rows.
_MIN_MISSING_PER_OUTLIER = 4


class Grid(NamedTuple):
    """The inferred step of each series. Each field has shape (n_segments,)."""

    step: FloatArray  # NaN with fewer than two distinct values
    # Whether the differences are whole multiples of `step`, apart from jitter and outliers.
    is_regular: BoolArray
    # Whether they are so without jitter or outliers.
    is_exact: BoolArray
    unit_count: IntArray  # differences of one step
    diff_count: IntArray  # non-zero differences
    # From the first value to the nearest grid point, and from the last value to the next one.
    origin_offset: FloatArray
    next_offset: FloatArray


def get_max_outliers(value_count: Any) -> Any:
    """Return how many of `value_count` values may be extra rows: 5%, and at least 1."""
    return np.maximum(value_count // 20, 1)


def compute_diffs(sorted_values: Any, segments: Segments) -> FloatArray:
    """Difference `sorted_values` in `segments`; 0 for floats that differ only by rounding error."""
    diffs = segments.diff(sorted_values).astype(np.float64, copy=False)
    if sorted_values.dtype.kind == "f":
        epsilon = float(np.finfo(sorted_values.dtype).eps)
        is_noise = diffs <= 4 * epsilon * np.abs(sorted_values, dtype=np.float64)
        # Where the float resolution is as coarse as the steps, all differences are real.
        diffs[is_noise & (diffs < 1e-3 * segments.repeat(segments.max(diffs)))] = 0.0
    return diffs


def infer_grid(diffs: FloatArray, segments: Segments) -> Grid:
    """Infer the step of `diffs` in each non-empty segment, by the first rule that applies.

    1. The median difference, if the others are exact multiples of it, apart from outliers.
    2. The median, if over half of the differences are within 10% of it, and the others within 10%
       of a multiple. It is refined by `_refine_step`, so that months as decimal years, which
       differ by 0.083 or 0.084, have a step of 1/12 that does not drift over a gap.
    3. The smallest difference, if the others are multiples of it, and either it makes up
       `_MIN_SMALLEST_FRACTION` of them or at least 1 / `MAX_SPARSITY` of the grid is observed.
       Most rows of such a series are missing.

    Otherwise the series is irregular, and its step is the refined median.
    """
    diff_count, smallest = segments.count_true(diffs > 0), segments.min_positive(diffs)
    zeros, is_regular = np.zeros(len(smallest)), np.ones(len(smallest), np.bool_)
    if (smallest == segments.max(diffs)).all():
        step = np.where(diff_count > 0, smallest, np.nan)
        return Grid(step, is_regular, is_regular.copy(), diff_count, diff_count, zeros, step)

    median = _compute_median(diffs, segments)
    is_off_grid, is_regular = _match_exact_grid(diffs, segments, median)
    has_outliers = is_regular & ~segments.all(~is_off_grid)
    is_exact = is_regular & ~has_outliers
    on_grid_diffs = np.where(is_off_grid & segments.repeat(is_regular), 0.0, diffs)
    step = _refine_step(on_grid_diffs, segments, median)
    unit_count, outlier_count = _count_multiples(diffs, segments, step)
    if not is_regular.all():
        max_count = 2 * ((diff_count + 1) // 20)
        for units, outliers in (
            (unit_count.copy(), outlier_count),
            _count_multiples(diffs, segments, median),
        ):
            is_jittered = ~is_regular & (2 * units > diff_count) & (outliers <= max_count)
            unit_count[is_jittered] = units[is_jittered]
            is_regular |= is_jittered
    if (is_candidate := ~is_regular & (median > 1.5 * smallest)).any():
        fine_step = _refine_step(diffs, segments, smallest)
        multiples = diffs / segments.repeat(fine_step)
        deviation = segments.max(np.abs(multiples - np.rint(multiples)))
        units, outliers = _count_multiples(diffs, segments, fine_step)
        is_common = units >= np.maximum(_MIN_SMALLEST_FRACTION * diff_count, 2)
        is_covered = np.rint(segments.sum(multiples)) <= MAX_SPARSITY * (diff_count + 1)
        is_sparse = is_candidate & (
            (is_common & (deviation < _REFINEMENT_TOLERANCE))
            | (is_covered & (deviation < _EXACT_TOLERANCE))
        )
        step[is_sparse], unit_count[is_sparse] = fine_step[is_sparse], units[is_sparse]
        is_regular |= is_sparse & (outliers == 0)
        is_exact |= is_sparse & (deviation < _EXACT_TOLERANCE)

    origin_offset, next_offset = zeros, step
    if has_outliers.any():
        leading, trailing = _sum_outer_diffs(diffs, segments, on_grid_diffs > 0) * has_outliers
        origin_offset = np.nan_to_num(leading - np.rint(leading / step) * step)
        next_offset = (np.floor(trailing / step + _JITTER_TOLERANCE) + 1) * step - trailing
    return Grid(step, is_regular, is_exact, unit_count, diff_count, origin_offset, next_offset)


def find_outlier_neighbors(diffs: FloatArray, segments: Segments) -> BoolArray:
    """Return a mask of the rows that `diffs` show to be, or adjoin, outliers of an exact grid."""
    is_off_grid, is_regular = _match_exact_grid(diffs, segments, _compute_median(diffs, segments))
    is_off_grid &= segments.repeat(is_regular)
    return is_off_grid | np.append(is_off_grid[1:], False)


def _match_exact_grid(
    diffs: FloatArray, segments: Segments, step: FloatArray
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the `diffs` off the grid of `step`, and of the regular `segments`.

    A regular segment has at most `get_max_outliers` extra rows. An extra row splits one difference
    into two off-grid ones, or adds one at either end.
    """
    multiples = diffs / segments.repeat(step)
    rounded = np.rint(multiples)
    is_off_grid = (diffs > 0) & ((np.abs(multiples - rounded) > _EXACT_TOLERANCE) | (rounded == 0))
    off_grid_count = segments.count_true(is_off_grid)
    unit_count = segments.count_true((rounded == 1) & ~is_off_grid)
    outlier_count = (off_grid_count + 1) // 2
    ratio = step / segments.min_positive(diffs)
    has_finer_grid = (
        (ratio > 1.5)
        & (np.abs(ratio - np.rint(ratio)) < _EXACT_TOLERANCE)
        & (unit_count * (np.rint(ratio) - 1) < _MIN_MISSING_PER_OUTLIER * outlier_count)
    )
    has_few_outliers = (
        (outlier_count <= get_max_outliers(segments.count_true(diffs > 0) + 1))
        & (unit_count >= 3)
        & ~has_finer_grid
    )
    return is_off_grid, (off_grid_count == 0) | has_few_outliers


def _count_multiples(
    diffs: FloatArray, segments: Segments, step: FloatArray
) -> tuple[IntArray, IntArray]:
    """Count the `diffs` within 10% of one `step`, and those within 10% of no multiple of it."""
    multiples = diffs / segments.repeat(step)
    rounded = np.rint(multiples)
    # The excess keeps a deviation of exactly 10% from failing by rounding error.
    is_off_grid = np.abs(multiples - rounded) > (_JITTER_TOLERANCE + 1e-12) * rounded
    return segments.count_true((rounded == 1) & ~is_off_grid), segments.count_true(is_off_grid)


def _refine_step(diffs: FloatArray, segments: Segments, step: FloatArray) -> FloatArray:
    """Return each segment's mean of the `diffs` within `_REFINEMENT_TOLERANCE` steps of `step`."""
    row_step = segments.repeat(step)
    excess = diffs - row_step
    is_near = np.abs(excess) < _REFINEMENT_TOLERANCE * row_step
    return step + segments.sum(excess * is_near) / np.maximum(segments.count_true(is_near), 1)


def _compute_median(diffs: FloatArray, segments: Segments) -> FloatArray:
    """Return the lower median of each segment's non-zero `diffs`, or NaN if it has none."""
    smallest, diff_count = segments.min_positive(diffs), segments.count_true(diffs > 0)
    median = np.where(diff_count > 0, smallest, np.nan)
    # Usually half of the differences equal the smallest, and no sort is needed.
    needs_sort = 2 * segments.count_true(diffs == segments.repeat(smallest)) < diff_count
    if needs_sort.any():
        segments, rows = segments.select(needs_sort)
        if segments.n_segments == 1:
            ordered = np.sort(diffs[rows])
        else:  # complex numbers sort by their real part first, which keeps each segment together
            ordered = np.sort(segments.segment_ids + 1j * diffs[rows]).imag
        median[needs_sort] = ordered[segments.offsets[1:] - 1 - diff_count[needs_sort] // 2]
    return median


def _sum_outer_diffs(diffs: FloatArray, segments: Segments, mask: BoolArray) -> FloatArray:
    """Sum the `diffs` before each segment's first row in `mask`, and those after its last.

    The result has shape (2, n_segments).
    """
    rows = np.arange(len(diffs))
    first = segments.repeat(segments.min(np.where(mask, rows, len(rows))))
    last = segments.repeat(segments.max(np.where(mask, rows, -1)))
    return segments.sum(diffs * np.array([rows < first, rows > last]))
