"""Stable sorts of rows by group, and by value within each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._caching import cached_property
from .._columns.column import Indexer, gather
from .._jit.parallel import map_chunks, split_chunks, split_range, thread_map
from .._kernels.codes import assign_sorted_indices, count_codes
from .._typing import IntArray
from .groups import Groups
from .segments import Segments


@dataclass
class GroupSorter:
    """A permutation of the rows that makes each group contiguous.

    Attributes
    ----------
    segments : Segments
        The range of each group in sorted order. A group without rows has an empty segment.
    inverse_permutation : int64 array of shape (len(frame),) or None
        The sorted index of each row, or `n_rows` for a row in no group. None if the frame is
        already sorted.
    """

    segments: Segments
    inverse_permutation: IntArray | None

    @property
    def offsets(self) -> IntArray:
        return self.segments.offsets

    @property
    def n_rows(self) -> int:
        """The number of rows that belong to a group."""
        return self.segments.n_rows

    @cached_property
    def order(self) -> IntArray | None:
        """The frame position of the row at each sorted index."""
        if (inverse := self.inverse_permutation) is None:
            return None
        order = np.empty(self.n_rows + 1, np.int64)

        def invert_chunk(chunk: slice) -> None:
            order[inverse[chunk]] = np.arange(chunk.start, chunk.stop, dtype=np.int64)

        map_chunks(invert_chunk, len(inverse))
        return order[:-1]

    def get_row_indexer(self, sorted_range: slice) -> Indexer:
        """Return the frame positions of the rows in `sorted_range`."""
        return sorted_range if self.order is None else self.order[sorted_range]

    def get_full_indexer(self) -> Indexer:
        """Return the frame positions of all grouped rows, in sorted order."""
        return self.get_row_indexer(slice(0, self.n_rows))

    def sort_by_values(self, values: NDArray[Any]) -> GroupSorter:
        """Return a sorter that also sorts each group by `values`, which are in frame order."""
        order = argsort_segments(self.offsets, gather(values, self.get_full_indexer()))
        if order is None:
            return self
        inverse = np.full(len(values), self.n_rows, np.int64)
        inverse[order if self.order is None else self.order[order]] = np.arange(self.n_rows)
        return GroupSorter(self.segments, inverse)

    def to_frame_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """Permute `values`, of shape (n_columns, n_rows + 1), from sorted order to frame order.

        The last entry of each column is the fill value for rows in no group.
        """
        if (inverse := self.inverse_permutation) is None:
            return values[..., : self.n_rows]
        out = np.empty((len(values), len(inverse)), values.dtype)

        def permute_chunk(chunk: slice) -> None:
            for source, target in zip(values, out, strict=True):
                source.take(inverse[chunk], out=target[chunk], mode="clip")

        map_chunks(permute_chunk, len(inverse))
        return out


def sort_by_group(groups: Groups, n_rows: int) -> GroupSorter:
    """Sort `n_rows` rows by `groups` with a stable counting sort, excluding rows in no group."""
    n_groups = groups.labels.size
    if groups.codes is None:
        return GroupSorter(Segments(np.array([0, n_rows], np.int64)), None)
    row_ranges = split_range(n_rows, 64 * n_groups)

    def count_rows(row_range: slice) -> tuple[IntArray, bool]:
        """Return the row count of each group in `row_range`, and whether its codes are sorted."""
        counts, is_sorted = np.zeros(n_groups, np.int64), True
        for chunk in split_chunks(row_range):
            overlap = min(chunk.start, 1)  # to check the order across the chunk boundary
            codes = groups.read(slice(chunk.start - overlap, chunk.stop))
            count_codes(codes[overlap:], counts, estimated_cost=n_rows)
            is_sorted = is_sorted and bool(codes[0] >= 0 and (codes[1:] >= codes[:-1]).all())
        return counts, is_sorted

    range_results = thread_map(count_rows, row_ranges)
    counts = np.array([counts for counts, _ in range_results])
    segments = Segments.from_sizes(counts.sum(axis=0))
    if all(is_sorted for _, is_sorted in range_results):
        return GroupSorter(segments, None)
    next_indices = segments.starts + counts.cumsum(axis=0) - counts
    inverse, sentinel = np.empty(n_rows, np.int64), segments.offsets[-1]

    def scatter_range(i: int) -> None:
        for chunk in split_chunks(row_ranges[i]):
            codes = groups.read(chunk)
            assign_sorted_indices(
                codes, next_indices[i], sentinel, inverse[chunk], estimated_cost=n_rows // 6
            )

    thread_map(scatter_range, range(len(row_ranges)))
    return GroupSorter(segments, inverse)


def argsort_segments(offsets: IntArray, values: NDArray[Any]) -> IntArray | None:
    """Return the indices that stably sort each `values[offsets[i]:offsets[i + 1]]`.

    Returns None if every segment is already sorted.
    """
    decreases = np.append(values[1:] < values[:-1], False)
    decreases[offsets[(offsets > 0)] - 1] = False
    if not decreases.any():
        return None
    order = np.argsort(values, kind="stable")
    if len(offsets) == 2:
        return order
    # NumPy's stable sort is a radix sort for integers of up to 16 bits.
    segment_ids = np.arange(len(offsets) - 1, dtype=np.min_scalar_type(len(offsets)))
    return order[np.argsort(np.repeat(segment_ids, np.diff(offsets))[order], kind="stable")]
