"""Kernels over group codes."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._jit.dispatcher import NoAllocKernel, VectorKernel, to_unsigned
from .._jit.vectorization import add_at, is_any_true, vector_range, where
from .._typing import BoolArray, FloatArray, IntArray


@NoAllocKernel
def record_first_rows(codes: IntArray, min_code: int, start: int, first_rows: IntArray) -> int:
    """Record the first row of each code, and return the number of newly seen codes.

    Parameters
    ----------
    codes : int64 array of shape (n_rows,)
    min_code : int
        Subtracted from each code.
    start : int
        Row index of `codes[0]`.
    first_rows : int64 array of shape (n_codes,)
        First row index plus 1, or 0 for an unseen code. Updated in place.
    """
    n_new = 0
    for i in range(len(codes)):
        code = to_unsigned(codes[i] - min_code)
        if first_rows[code] == 0:
            first_rows[code] = start + i + 1
            n_new += 1
    return n_new


@NoAllocKernel
def find_min_max(codes: IntArray) -> tuple[int, int]:
    """Return the minimum and maximum of non-empty `codes` in one pass; NumPy needs two."""
    low = high = codes[0]
    for i in range(len(codes)):
        low, high = min(low, codes[i]), max(high, codes[i])
    return low, high


@VectorKernel
def mark_observed_codes(codes: IntArray, min_code: int, is_observed: BoolArray) -> None:
    """Set `is_observed[code - min_code]` to True for each of `codes`."""
    for i in vector_range(0, len(codes)):
        is_observed[to_unsigned(codes[to_unsigned(i)] - min_code)] = True


@NoAllocKernel
def cast_integral_floats(
    values: FloatArray, missing_code: int, out: NDArray[np.int32]
) -> tuple[int, int, int]:
    """Cast floats to int32, replacing NaN by `missing_code`.

    Parameters
    ----------
    values : float64 array of shape (n_rows,)
    missing_code : int
        Also the exclusive bound on the absolute value of a valid input.
    out : int32 array of shape (n_rows,)

    Returns
    -------
    low, high : int
        The minimum and maximum of `out`.
    invalid_count : int
        The number of non-NaN `values` that are fractional or out of bounds.
    """
    low, high, invalid_count = missing_code, -missing_code, 0
    for i in range(len(values)):
        value = values[i]
        integer = int(value if abs(value) < missing_code else missing_code)
        is_changed = (integer != value) & (value == value)
        invalid_count += is_changed | (value == missing_code)
        out[i], low, high = integer, min(low, integer), max(high, integer)
    return low, high, invalid_count


@VectorKernel
def count_codes(codes: IntArray, counts: IntArray) -> None:
    """Increment `counts[code]` for each non-negative entry of `codes`."""
    for i in vector_range(0, len(codes)):
        code = codes[to_unsigned(i)]
        if is_any_true(code >= 0):
            add_at(counts, to_unsigned(code), where(code >= 0, 1, 0))


@NoAllocKernel
def assign_sorted_indices(
    codes: IntArray, next_index: IntArray, sentinel: int, out: IntArray
) -> None:
    """Run the scatter step of a stable counting sort.

    Parameters
    ----------
    codes : int64 array of shape (n_rows,)
        Group code of each row; -1 if the row is in no group.
    next_index : int64 array of shape (n_groups,)
        Next output index of each group. Incremented in place.
    sentinel : int
        Index written for rows whose code is -1.
    out : int64 array of shape (n_rows,)
        Receives each row's index in sorted order.
    """
    for i in range(len(codes)):
        out[i] = sentinel
        if codes[i] >= 0:
            code = to_unsigned(codes[i])
            out[i] = next_index[code]
            next_index[code] += 1
