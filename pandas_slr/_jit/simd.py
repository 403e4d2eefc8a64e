"""Explicit SIMD, for loops that advance many independent recurrences in lockstep.

LLVM vectorizes only innermost loops, so `vector_range` cannot keep such state in registers. A
*vector* has one value per lane. It is a NumPy array in Python, and a SIMD register in compiled code
(`simd_backend.py`). Vectors support arithmetic, ordered comparisons, `&`, `|`, `~`, `abs`, `where`
and `is_any_true`. Lanes do not interact, so results do not depend on the lane count.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._typing import FloatArray, IntArray

Vector = Any

SIMD_LANE_COUNT = 8  # `get_lane_count()` in compiled code
_NUMPY_LANE_COUNT = 4_096


def get_lane_count() -> int:
    """Return the maximum number of lanes in a vector."""
    return _NUMPY_LANE_COUNT


def load_lanes(array: IntArray, first: int) -> Vector:
    """Return up to `get_lane_count()` elements of `array`, starting at index `first`.

    Compiled code fills the remaining lanes with the last element.
    """
    return array[first : first + _NUMPY_LANE_COUNT]


def get_buffer_size(vector_count: int) -> int:
    """Return the length of a float64 array that holds `vector_count` aligned vectors."""
    return (vector_count + 1) * SIMD_LANE_COUNT


def view_buffer(buffer: FloatArray, prototype: tuple[Vector, ...]) -> Any:
    """Return storage in `buffer`, indexed from 0, for tuples of the same type as `prototype`."""
    return {}


def load_transposed(
    array: FloatArray, start: Vector, low: Vector, high: Vector, count: int, buffer: FloatArray
) -> Any:
    """Return `count` vectors, of which number j is `array[start + j]`, or NaN outside `low:high`.

    `low` and `high` bound j, and `high` must not exceed `count`. Compiled code stores the vectors
    in `buffer`, with `count` rounded up to a multiple of `SIMD_LANE_COUNT`.
    """
    j = np.arange(count)[:, None]
    return np.where((low <= j) & (j < high), array.take(start + j, mode="clip"), np.nan)


def store_transposed(out: FloatArray, start: Vector, high: Vector, count: int, items: Any) -> None:
    """Set `out[:, start + j]` to `items[j]`, from `view_buffer`, in the lanes where `j < high`.

    `count` is as in `load_transposed`.
    """
    j = np.arange(count)[:, None]
    mask, values = j < high, np.stack([items[i] for i in range(count)], axis=1)
    out[:, (start + j)[mask]] = values[:, mask]
