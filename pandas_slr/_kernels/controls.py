"""Kernels for Gram-Schmidt orthogonalization in each group. The rows need not be sorted.

`vector` and `codes` have shape (n_rows,), and `columns` has shape (n_columns, n_rows). Only the
rows from `start` to `stop` are processed. A code of -1 selects the last row of a table.
"""

from __future__ import annotations

from .._jit.dispatcher import VectorKernel, to_unsigned
from .._jit.vectorization import add_at, vector_range
from .._typing import FloatArray, IntArray
from .fixed_effects import get_weight


@VectorKernel
def sum_products(
    vector: FloatArray,
    columns: FloatArray,
    weights: FloatArray | None,
    codes: IntArray,
    start: int,
    stop: int,
    totals: FloatArray,
) -> None:
    """Add `weights` · `vector` · `columns` of the rows `start:stop` to `totals[codes]`.

    `totals` has shape (n_codes + 1, n_columns).
    """
    for i in vector_range(start, stop):
        index = to_unsigned(i)
        code, weighted = codes[index], get_weight(weights, index) * vector[index]
        for j in range(len(columns)):
            add_at(totals, (code, j), weighted * columns[j, index])


@VectorKernel
def subtract_and_sum(
    vector: FloatArray,
    columns: FloatArray,
    coefficients: FloatArray,
    codes: IntArray,
    next_vector: FloatArray,
    weights: FloatArray | None,
    used_codes: IntArray,
    start: int,
    stop: int,
    totals: FloatArray,
) -> None:
    """Subtract `vector` times `coefficients[codes]` from `columns`, then do as `sum_products`.

    One pass does both, since memory bandwidth is the limit. `coefficients` has the shape of
    `totals`. `next_vector` may be a view of the first of `columns`.
    """
    for i in vector_range(start, stop):
        index = to_unsigned(i)
        code, used_code = codes[index], used_codes[index]
        value, weight = vector[index], get_weight(weights, index)
        for j in range(len(columns)):
            residual = columns[j, index] - coefficients[code, j] * value
            columns[j, index] = residual
            add_at(totals, (used_code, j), weight * next_vector[index] * residual)
