"""Contiguous ranges of rows, such as the groups of a sorted frame, and reductions over them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._typing import BoolArray, IntArray


class Segments:
    """Consecutive ranges of rows: segment i is `offsets[i]:offsets[i + 1]`.

    `repeat` and the reductions work along the last axis. The reductions require non-empty
    segments, as `ufunc.reduceat` does; see `drop_empty`.

    Parameters
    ----------
    offsets : int64 array of shape (n_segments + 1,)
        Non-decreasing, from 0 to `n_rows`.
    """

    __slots__ = ("offsets", "sizes", "starts")

    def __init__(self, offsets: IntArray) -> None:
        self.offsets = offsets
        self.starts: IntArray = offsets[:-1]
        self.sizes: IntArray = offsets[1:] - self.starts

    @classmethod
    def from_sizes(cls, sizes: IntArray) -> Segments:
        """Build consecutive segments with the row counts `sizes`."""
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return cls(offsets)

    @property
    def n_segments(self) -> int:
        return len(self.sizes)

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def segment_ids(self) -> IntArray:
        """The segment index of each row."""
        return np.repeat(np.arange(self.n_segments, dtype=np.int64), self.sizes)

    def drop_empty(self) -> tuple[Segments, BoolArray]:
        """Return the non-empty segments, and the mask that selects them."""
        has_rows = self.sizes > 0
        if has_rows.all():
            return self, has_rows
        return Segments(self.offsets[np.append(has_rows, True)]), has_rows

    def select(self, mask: BoolArray) -> tuple[Segments, Any]:
        """Return the segments where `mask` is True, and the indexer of their rows."""
        if mask.all():
            return self, slice(None)
        return Segments.from_sizes(self.sizes[mask]), np.flatnonzero(self.repeat(mask))

    def has_identical_values(self, values: Any) -> bool:
        """Return True if there are 2 or more segments and all have the same `values`."""
        if self.n_segments < 2 or (self.sizes != self.sizes[0]).any():
            return False
        return bool((values[self.sizes[0] :] == values[: -self.sizes[0]]).all())

    def repeat(self, values: Any) -> Any:
        """Repeat `values`, one per segment along the last axis, for each row of the segment."""
        return np.repeat(values, self.sizes, axis=-1)

    # The reductions are named as in pandas' GroupBy.

    def first(self, values: Any) -> Any:
        return values[..., self.starts]

    def last(self, values: Any) -> Any:
        return values[..., self.offsets[1:] - 1]

    def all(self, values: BoolArray) -> BoolArray:
        return np.logical_and.reduceat(values, self.starts, axis=-1)

    def count_true(self, values: BoolArray) -> IntArray:
        return np.add.reduceat(values, self.starts, axis=-1, dtype=np.int64)

    def sum(self, values: Any) -> Any:
        return np.add.reduceat(values, self.starts, axis=-1)

    def min(self, values: Any) -> Any:
        return np.minimum.reduceat(values, self.starts, axis=-1)

    def max(self, values: Any) -> Any:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def diff(self, sorted_values: Any) -> Any:
        """Return the first differences of 1-D `sorted_values`, with 0 in each segment's first row.

        Floats give float64. Integers give uint64, which holds any non-negative difference exactly.
        """
        if sorted_values.dtype.kind == "f":
            sorted_values = sorted_values.astype(np.float64, copy=False)
        else:
            sorted_values = sorted_values.astype(np.int64, copy=False).view(np.uint64)
        diffs = np.empty_like(sorted_values)
        np.subtract(sorted_values[1:], sorted_values[:-1], out=diffs[1:])
        diffs[self.starts] = 0
        return diffs

    def min_positive(self, values: Any) -> Any:
        """Return each segment's smallest positive value, or 0 if its `values` are all 0."""
        return self.min(np.where(values > 0, values, self.repeat(self.max(values))))
