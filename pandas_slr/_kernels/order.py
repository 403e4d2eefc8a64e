"""Kernels that scan each group in the frame's row order, without sorting."""

from __future__ import annotations

import math

from .._jit.dispatcher import NoAllocKernel, to_unsigned
from .._typing import BoolArray, FloatArray, IntArray


@NoAllocKernel
def mark_decreasing_groups(
    values: FloatArray, codes: IntArray, running_max: FloatArray, is_unsorted: BoolArray
) -> None:
    """Set `is_unsorted` for the groups in which a value is below an earlier one.

    Parameters
    ----------
    values : float64 array of shape (n_rows,)
        NaN is ignored.
    codes : int64 array of shape (n_rows,)
        Group code of each row; -1 if the row is in no group.
    running_max, is_unsorted : arrays of shape (n_groups,)
        Updated in place, and carried from one chunk to the next.
    """
    for i in range(len(codes)):
        if codes[i] >= 0:
            group = to_unsigned(codes[i])
            if values[i] < running_max[group]:
                is_unsorted[group] = True
            elif values[i] > running_max[group]:
                running_max[group] = values[i]


@NoAllocKernel
def find_previous_values(
    values: FloatArray, codes: IntArray, last: FloatArray, previous: FloatArray
) -> None:
    """Lag `values` by one row within each group.

    Parameters
    ----------
    values : float64 array of shape (n_rows,)
    codes : int64 array of shape (n_rows,)
        Group code of each row; -1 if the row is in no group.
    last : float64 array of shape (n_groups,)
        Each group's latest value. Updated in place, and carried from one chunk to the next.
    previous : float64 array of shape (n_rows,)
        Receives the lagged values; NaN for a row in no group.
    """
    for i in range(len(codes)):
        previous[i] = math.nan
        if codes[i] >= 0:
            group = to_unsigned(codes[i])
            previous[i] = last[group]
            last[group] = values[i]
