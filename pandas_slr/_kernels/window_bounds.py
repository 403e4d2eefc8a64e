"""Half-open row bounds of moving windows."""

from __future__ import annotations

from .._jit.dispatcher import NoAllocKernel, VectorKernel, to_unsigned
from .._jit.vectorization import vector_range, where
from .._typing import IntArray


@VectorKernel
def compute_count_bounds(
    offsets: IntArray, first: int, lookback: int, lookahead: int, begin: IntArray, end: IntArray
) -> None:
    """Write the bounds of windows of `lookback` preceding and `lookahead` following rows.

    Parameters
    ----------
    offsets : int64 array of shape (n_groups + 1,)
        The group boundaries to which windows are clipped, from the group of row `first` on.
    first : int
        The row of the first window.
    lookback, lookahead : int
        A `lookahead` of -1 excludes each window's row.
    begin, end : int64 arrays of shape (n_windows,)
        Receive the bounds.
    """
    start = group = 0
    while start < len(begin):
        low, high = offsets[group], offsets[group + 1]
        stop = min(high - first, len(begin))
        for k in vector_range(start, stop):
            left, right = first + k - lookback, first + k + lookahead + 1
            begin[to_unsigned(k)] = where(left > low, left, low)
            end[to_unsigned(k)] = where(right < high, right, high)
        start, group = stop, group + 1


@NoAllocKernel
def compute_time_bounds(
    times: IntArray,
    offsets: IntArray,
    lookback: int,
    lookahead: int,
    centered: bool,
    begin: IntArray,
    end: IntArray,
) -> None:
    """Write the bounds of the windows from `time - lookback` to `time + lookahead`.

    Parameters
    ----------
    times : int64 array of shape (n_rows,)
        Sorted within each group.
    offsets : int64 array of shape (n_groups + 1,)
        The group boundaries.
    lookback, lookahead : int
        In the unit of `times`. A negative `lookahead` makes the window open on the right.
    centered : bool
        Only a centered window includes later rows.
    begin, end : int64 arrays of shape (n_rows,)
        Receive the bounds.
    """
    for group in range(len(offsets) - 1):
        low, high = offsets[group], offsets[group + 1]
        first = last = low
        for i in range(low, high):
            # A span too long for int64 wraps to a negative number.
            while first < i and not 0 <= times[i] - times[first] <= lookback:
                first += 1
            if centered:
                last = max(last, i)
                while last < high and 0 <= times[last] - times[i] <= lookahead:
                    last += 1
            elif lookahead >= 0:
                last = i + 1
            elif times[i] != times[last]:  # stop before all rows of the same time
                last = i
            begin[i], end[i] = min(first, last), last
