"""Sort points by y - slope * x and count the inversions.

Two points swap order exactly when `slope` passes the slope of the line through them. The inversions
between two orders therefore count the pairwise slopes between the two values, and merge sort finds
them in O(n log n) (Matoušek, 1991; Dillencourt, Mount and Netanyahu, 1992).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._jit.dispatcher import (
    NoAllocKernel,
    register_inline,
    register_overload,
    register_subroutine,
    to_unsigned,
)
from .._jit.vectorization import vector_range
from .._typing import FloatArray, IntArray
from .selection import advance_random_state, draw_integer

_SPLITTER = 2.0**27 + 1
_DISABLED_INDEX = 2**62
_INSERTION_SORT_SIZE = 16  # length of the initial sorted runs


class SortState(NamedTuple):
    """Points and their order at the most recent slope. Each segment is sorted separately.

    Attributes
    ----------
    x, y, cell : float64 arrays of shape (n_rows,)
        Two points with equal `cell` are not a pair, so their slope is never sampled.
    offsets : int64 array of shape (n_segments + 1,)
    order : int64 array of shape (n_rows,)
        Point indices in sorted order. Updated in place.
    inversion_counts : int64 array of shape (n_rows,) or (0,)
        Incremented by each point's inversion count, unless empty.
    keys, scratch_order, scratch_keys : arrays of shape (n_rows,)
        Scratch buffers.
    """

    x: FloatArray
    y: FloatArray
    cell: FloatArray
    offsets: IntArray
    order: IntArray
    inversion_counts: IntArray
    keys: FloatArray
    scratch_order: IntArray
    scratch_keys: FloatArray


class Sampler(NamedTuple):
    """State of a random sampler that selects about 1 in `stride` inversions."""

    stride: int
    # Zero-based index of the next inversion to sample.
    next_index: int
    n_sampled: int
    random_state: int


@NoAllocKernel
def sort_at_slope(sort_state: SortState, slope: float, counts: FloatArray) -> None:
    """Sort each segment by y - slope * x and count its inversions.

    Parameters
    ----------
    sort_state : SortState
    slope : float
        -inf sorts by x, then y.
    counts : float64 array of shape (n_segments,)
        Receives each segment's inversion count, relative to the previous order.
    """
    _sort_segments(sort_state, slope, counts)


@register_inline
def _merge_sort_segments(sort_state: SortState, slope: float, counts: FloatArray) -> None:
    for segment in range(len(counts)):
        counts[segment] = sort_and_sample(
            slice_segments(sort_state, segment, segment + 1), slope, 0, counts
        )[0]


@register_overload(_merge_sort_segments)
def _sort_segments(sort_state: SortState, slope: float, counts: FloatArray) -> None:
    """Sort each segment of `sort_state` by y - `slope` * x, and write its inversions to `counts`.

    This uses NumPy, since an uncompiled merge sort is about 20 times slower.
    """
    order, offsets = sort_state.order, sort_state.offsets
    x: Any = sort_state.x[order]
    y: Any = sort_state.y[order]
    high, low = _compute_sort_key(x, y, slope)
    segments = np.repeat(np.arange(len(counts)), np.diff(offsets))
    permutation = np.lexsort(np.array([low, high, segments]))
    predecessor_counts = _count_larger_predecessors(permutation)
    counts[:] = np.diff(np.append(0, predecessor_counts.cumsum())[offsets])
    order[:] = order[permutation]
    if len(sort_state.inversion_counts):
        # A point moves forward by its smaller successors, and back by its larger predecessors.
        displacement = np.arange(len(order)) - permutation
        sort_state.inversion_counts[order] += 2 * predecessor_counts[permutation] + displacement


def _count_larger_predecessors(permutation: IntArray) -> IntArray:
    """Count the earlier, larger elements of each element of the array that `permutation` sorts.

    Iteration `bit` counts the pairs that lie in opposite halves of a block of 2**(bit + 1) indices.
    """
    counts = np.zeros(len(permutation), np.int64)
    for bit in range((len(permutation) - 1).bit_length()):
        indices = permutation[np.argsort(permutation >> (bit + 1), kind="stable")]
        is_right = (indices >> bit) & 1
        left_count_to_block_end = ((indices >> (bit + 1)) + 1) << bit
        counts[indices] += is_right * (left_count_to_block_end - np.cumsum(1 - is_right))
    return counts


@register_inline
def slice_segments(sort_state: SortState, first: int, stop: int) -> SortState:
    """Return a view of `sort_state` restricted to the segments `first:stop`."""
    return SortState(
        x=sort_state.x,
        y=sort_state.y,
        cell=sort_state.cell,
        offsets=sort_state.offsets[first : stop + 1],
        order=sort_state.order,
        inversion_counts=sort_state.inversion_counts,
        keys=sort_state.keys,
        scratch_order=sort_state.scratch_order,
        scratch_keys=sort_state.scratch_keys,
    )


@register_subroutine
def sort_and_sample(
    sort_state: SortState, slope: float, stride: int, sample: FloatArray
) -> tuple[int, int]:
    """Merge sort each segment by y - slope * x, sampling the slopes of inverted pairs.

    The merges move only misordered points, so a small change of `slope` is cheap.

    Parameters
    ----------
    sort_state : SortState
    slope : float
    stride : int
        About 1 in `stride` inversions is sampled: all if 1, none if 0.
    sample : float64 array of shape (capacity,)
        Receives the sampled slopes.

    Returns
    -------
    n_inversions : int
    n_sampled : int
        0 if `sample` overflowed.
    """
    offsets = sort_state.offsets
    for i in vector_range(offsets[0], offsets[-1]):
        point = to_unsigned(sort_state.order[to_unsigned(i)])
        sort_state.keys[to_unsigned(i)] = _compute_sort_key(
            sort_state.x[point], sort_state.y[point], slope
        )[0]
    count, sampler = 0, Sampler(stride, stride // 2 if stride else _DISABLED_INDEX, 0, 1)
    for segment in range(len(offsets) - 1):
        low, high = offsets[segment], offsets[segment + 1]
        for start in range(low, high, _INSERTION_SORT_SIZE):
            stop = min(start + _INSERTION_SORT_SIZE, high)
            count, sampler = _run_insertion_sort(
                sort_state, slope, start, stop, count, sampler, sample
            )
        width = _INSERTION_SORT_SIZE
        while width < high - low:
            for middle in range(low + width, high, 2 * width):
                start, stop = middle - width, min(middle + width, high)
                count, sampler = _merge_runs(
                    sort_state, slope, start, middle, stop, count, sampler, sample
                )
            width *= 2
    return count, sampler.n_sampled if sampler.n_sampled <= len(sample) else 0


@register_inline
def _run_insertion_sort(
    sort_state: SortState,
    slope: float,
    start: int,
    stop: int,
    count: int,
    sampler: Sampler,
    sample: FloatArray,
) -> tuple[int, Sampler]:
    """Insertion sort `order[start:stop]`; return the updated inversion `count` and `sampler`."""
    x, y, order, keys = sort_state.x, sort_state.y, sort_state.order, sort_state.keys
    inversion_counts = sort_state.inversion_counts
    counts_per_point = len(inversion_counts) > 0
    for i in range(start + 1, stop):
        key, point, j = keys[to_unsigned(i)], order[to_unsigned(i)], i
        while j > start:
            other_key, other = keys[to_unsigned(j - 1)], order[to_unsigned(j - 1)]
            if other_key < key:
                break
            if other_key == key and not _is_greater_on_tie(x, y, slope, other, point):
                break
            keys[to_unsigned(j)], order[to_unsigned(j)] = other_key, other
            j, count = j - 1, count + 1
            if counts_per_point:
                inversion_counts[to_unsigned(other)] += 1
            if sampler.next_index < count:
                sampler = _sample_inversion(sort_state, other, point, sampler, sample)
        keys[to_unsigned(j)], order[to_unsigned(j)] = key, point
        if counts_per_point:
            inversion_counts[to_unsigned(point)] += i - j
    return count, sampler


@register_inline
def _merge_runs(
    sort_state: SortState,
    slope: float,
    start: int,
    middle: int,
    stop: int,
    count: int,
    sampler: Sampler,
    sample: FloatArray,
) -> tuple[int, Sampler]:
    """Merge the runs `start:middle` and `middle:stop`; return the updated `count` and `sampler`."""
    x, y, order, keys = sort_state.x, sort_state.y, sort_state.order, sort_state.keys
    left_order, left_keys = sort_state.scratch_order, sort_state.scratch_keys
    inversion_counts = sort_state.inversion_counts
    counts_per_point = len(inversion_counts) > 0

    # Copy the points of the left run that must move to the scratch buffers.
    left, right = middle, middle
    key, point = keys[to_unsigned(middle)], order[to_unsigned(middle)]
    while left > start:
        other_key, other = keys[to_unsigned(left - 1)], order[to_unsigned(left - 1)]
        if other_key < key or (
            other_key == key and not _is_greater_on_tie(x, y, slope, other, point)
        ):
            break
        left -= 1
        left_keys[to_unsigned(left)], left_order[to_unsigned(left)] = other_key, other

    while left < middle and right < stop:
        other_key, other = left_keys[to_unsigned(left)], left_order[to_unsigned(left)]
        key, point = keys[to_unsigned(right)], order[to_unsigned(right)]
        # Taking the right point inverts it with all remaining left points. A bit mask replaces the
        # branch, which would be mispredicted half of the time.
        is_right_selected = int(other_key > key)
        if other_key == key:
            is_right_selected = int(_is_greater_on_tie(x, y, slope, other, point))
        mask, output_index = -is_right_selected, to_unsigned(left + right - middle)
        selected = (point & mask) | (other & ~mask)
        keys[output_index], order[output_index] = min(key, other_key), selected
        count += (middle - left) & mask
        if counts_per_point:
            inversion_counts[to_unsigned(selected)] += ((middle - left) & mask) | (
                (right - middle) & ~mask
            )
        while sampler.next_index < count:
            other = left_order[to_unsigned(middle - (count - sampler.next_index))]
            sampler = _sample_inversion(sort_state, other, point, sampler, sample)
        left, right = left + 1 - is_right_selected, right + is_right_selected

    for i in range(left, middle):
        output_index, other = to_unsigned(i + right - middle), left_order[to_unsigned(i)]
        keys[output_index], order[output_index] = left_keys[to_unsigned(i)], other
        if counts_per_point:
            inversion_counts[to_unsigned(other)] += right - middle
    return count, sampler


@register_inline
def _sample_inversion(
    sort_state: SortState, point: int, other: int, sampler: Sampler, sample: FloatArray
) -> Sampler:
    """Append the slope between `point` and `other` to `sample`; return the updated `sampler`."""
    stride, next_index, n_sampled, state = sampler
    i, j = to_unsigned(point), to_unsigned(other)
    if sort_state.cell[i] != sort_state.cell[j]:
        if n_sampled >= len(sample):
            return Sampler(stride, _DISABLED_INDEX, n_sampled + 1, state)
        sample[to_unsigned(n_sampled)] = (sort_state.y[i] - sort_state.y[j]) / (
            sort_state.x[i] - sort_state.x[j]
        )
        n_sampled += 1
    state = advance_random_state(state)
    return Sampler(stride, next_index + 1 + draw_integer(state, 2 * stride - 1), n_sampled, state)


@register_subroutine
def _is_greater_on_tie(x: FloatArray, y: FloatArray, slope: float, i: int, j: int) -> bool:
    """Return True if point `i` sorts after point `j`, given equal high parts of their keys."""
    return _compute_sort_key(x[i], y[i], slope)[1] > _compute_sort_key(x[j], y[j], slope)[1]


@register_inline
def _compute_sort_key(x: float, y: float, slope: float) -> tuple[float, float]:
    """Return `y - slope * x` as a double-double, so that near ties are ordered correctly.

    Uses Dekker's two-product and Knuth's two-sum.
    """
    if abs(slope) == math.inf:
        return (x if slope < 0 else -x), y
    product, (a, b), (c, d) = slope * x, _split_float(slope), _split_float(x)
    product_error = ((a * c - product) + a * d + b * c) + b * d
    total = y - product
    virtual = total - y
    error = ((y - (total - virtual)) - (product + virtual)) - product_error
    high = total + error
    return high, error - (high - total)


@register_inline
def _split_float(value: float) -> tuple[float, float]:
    """Split `value` into high and low parts of 26 bits each, whose products are exact."""
    scaled = _SPLITTER * value
    high = scaled - (scaled - value)
    return high, value - high
