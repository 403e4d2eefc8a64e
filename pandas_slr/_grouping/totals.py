"""Grouped sums of unsorted values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._typing import FloatArray, IntArray


def sum_by_code(codes: IntArray, values: NDArray[Any], size: int) -> FloatArray:
    """Sum `values` of shape (n_rows,) or (n_rows, k) by `codes`, which are in range(`size`)."""
    if values.ndim == 1:
        return np.asarray(np.bincount(codes, values, size), np.float64)  # int64 if empty
    return np.column_stack([sum_by_code(codes, column, size) for column in values.T])
