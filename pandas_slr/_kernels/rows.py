"""The row representation that kernels read."""

from __future__ import annotations

from typing import NamedTuple

from .._jit.dispatcher import register_inline, to_unsigned
from .._typing import BoolArray, FloatArray

# The fields of `Rows`, for one row. A plain tuple is faster than a named one in uncompiled loops.
Row = tuple[float, float, float, float, float]


class Rows(NamedTuple):
    """Read-only float64 arrays of shape (n_rows,), with NaN for missing values.

    The exact x is `x + x_lo`, and likewise for y. The low part holds what float64 rounds off an
    integer beyond 2**53, and is None if there is no such value. `weight` is None if unweighted.
    """

    x: FloatArray
    x_lo: FloatArray | None
    y: FloatArray
    y_lo: FloatArray | None
    weight: FloatArray | None


@register_inline
def get_or_default(values: FloatArray | None, index: int, default: float) -> float:
    """Return `values[index]`, or `default` if `values` is None."""
    if values is None:
        return default
    return values[index]


@register_inline
def read_row(rows: Rows, index: int) -> Row:
    """Return the row of `rows` at `index`. An absent low part is 0, and an absent weight is 1."""
    i = to_unsigned(index)
    return (
        rows.x[i],
        get_or_default(rows.x_lo, i, -0.0),  # adding -0.0, unlike 0.0, compiles to nothing
        rows.y[i],
        get_or_default(rows.y_lo, i, -0.0),
        get_or_default(rows.weight, i, 1.0),
    )


@register_inline
def is_used(row: Row) -> bool:
    """Return True if `row` enters the fit: x and y are not NaN, and the weight is positive."""
    x, _, y, _, weight = row
    return (x == x) & (y == y) & (weight > 0.0)


def compute_used_mask(rows: Rows) -> BoolArray:
    """Return `is_used` for each of `rows`."""
    weight = 1.0 if rows.weight is None else rows.weight
    return is_used((rows.x, 0.0, rows.y, 0.0, weight))  # type: ignore[arg-type, return-value]
