"""The option `controls`: its columns, and an orthogonal basis of them in each group.

The basis is the Q of a QR factorization by modified Gram-Schmidt, which skips each column that the
previous ones explain. Applying the same steps to x and y gives residuals as accurate as
Householder's (Björck, 1967). The normal equations would lose twice as many digits.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Column, Indexer
from .._columns.variables import Variables, expand_column_specs, read_variables
from .._jit.dispatcher import to_read_only
from .._jit.parallel import CHUNK_SIZE, thread_map
from .._kernels import controls as kernels
from .._kernels.sufficient_stats import EPSILON
from .._typing import BoolArray, FloatArray, IntArray
from .fixed_effects import CANCELLATION_LIMIT, sum_in_parts

MAX_CONTROLS = 50
# Relative to the norm of the column demeaned by the first key.
_COLLINEARITY_TOLERANCE = 1e-11
# Below this sum of squares, the terms may have underflowed.
_MIN_SQUARES = 1e-280


def read_controls(frame: pd.DataFrame, spec: Any) -> Variables | None:
    """Resolve `spec`, the validated value of `controls`, to numeric or time-like columns."""
    if spec is None:
        return None
    if (count := len(expand_column_specs(frame, "controls", spec) or ())) > MAX_CONTROLS:
        raise ValueError(
            f"`controls` supports at most {MAX_CONTROLS} variables; got {count}. If they are the "
            "dummies of one key, pass that key as within=. To pass one control's values, use an "
            "array or a Series instead of a list."
        )
    return read_variables(frame, "controls", spec)


def find_missing_controls(controls: Variables) -> list[BoolArray]:
    """Return the mask of missing rows of each of `controls` that has any."""
    columns = controls.list_columns()
    masks = thread_map(Column.is_missing, columns, parallel=len(columns[0].values) > CHUNK_SIZE)
    return [mask for mask in masks if mask.any()]


class ColumnSquares(NamedTuple):
    """Weighted sums of squares of some columns, each of shape (n_groups, n_columns)."""

    total: FloatArray  # before absorbing a second key or any control
    residual: FloatArray
    rounding: FloatArray  # the part of `residual` that the rounding of the input could explain

    def is_collinear(self) -> BoolArray:
        """Return where `residual` is within `rounding` or `_COLLINEARITY_TOLERANCE`.

        It must also be at most `CANCELLATION_LIMIT` times `total`.
        """
        tolerance = np.maximum(self.rounding, _COLLINEARITY_TOLERANCE**2 * self.total)
        return (self.residual <= tolerance) & (self.residual <= CANCELLATION_LIMIT * self.total)


def get_relative_precision(column: Column) -> float:
    """Return the relative rounding error of the values of `column`, which is 0 for integers."""
    if column.values.dtype.kind == "f" and column.values_lo is None:
        return max(float(np.finfo(column.values.dtype).eps), EPSILON)
    return EPSILON if column.log_base else 0.0


class GroupedRows(NamedTuple):
    """The group and weight of each row. The code -1 selects the last row of a table."""

    codes: IntArray  # -1 for a row in no group
    used_codes: IntArray  # -1 for any unused row
    weights: FloatArray | None
    n_groups: int

    def sum_products(self, vector: FloatArray, columns: FloatArray) -> FloatArray:
        """Return each group's weighted inner products of `vector` with `columns`.

        `columns` has shape (n_columns, n_rows), and the result (n_groups, n_columns).
        """
        inputs = to_read_only(vector), to_read_only(columns), self.weights, self.used_codes

        def accumulate(part: slice, totals: FloatArray) -> None:
            cost = columns.size // 4
            kernels.sum_products(*inputs, part.start, part.stop, totals, estimated_cost=cost)

        return sum_in_parts(accumulate, len(vector), (self.n_groups + 1, len(columns)))[:-1]

    def sum_squares(self, columns: Iterable[FloatArray]) -> FloatArray:
        """Return each group's weighted sum of squares of each of `columns`."""
        return np.hstack([self.sum_products(column, column[None]) for column in columns])

    def subtract_and_sum(
        self,
        vector: FloatArray,
        columns: FloatArray,
        coefficients: FloatArray,
        next_vector: FloatArray,
    ) -> FloatArray:
        """Subtract `vector` times `coefficients`, of shape (n_groups, n_columns), from `columns`.

        Return `sum_products(next_vector, columns)` of the result.
        """
        table = np.vstack([coefficients, np.full(len(columns), np.nan)])
        inputs = to_read_only(vector), columns, table, self.codes, to_read_only(next_vector)

        def accumulate(part: slice, totals: FloatArray) -> None:
            rows = self.weights, self.used_codes, part.start, part.stop
            kernels.subtract_and_sum(*inputs, *rows, totals, estimated_cost=columns.size // 2)

        return sum_in_parts(accumulate, len(vector), table.shape)[:-1]


class ControlBasis(NamedTuple):
    """The controls, orthogonal to the fixed effects and to each other in each group."""

    rows: GroupedRows
    columns: FloatArray  # (n_controls, n_rows)
    # Each has shape (n_groups, n_controls). `squares` is infinite for a collinear control, so that
    # dividing by it omits that control, and NaN for a control with non-finite values.
    squares: FloatArray
    rounding: FloatArray  # as in `ColumnSquares`

    def read_normalized(self, indexer: Indexer) -> FloatArray:
        """Return `columns` at the rows `indexer`, with unit weighted norm or 0 if collinear."""
        return self.columns[:, indexer] / np.sqrt(self.squares.T)[:, self.rows.codes[indexer]]

    def read_orthonormal(self, indexer: Indexer) -> FloatArray:
        """Return Q at the used rows `indexer`, with shape (n_controls, n_selected).

        It includes the root of the weights, as `scale_row` does, so its squares sum to leverage.
        """
        values = self.read_normalized(indexer)
        return values if self.rows.weights is None else values * np.sqrt(self.rows.weights[indexer])

    def remove_projection(self, values: FloatArray) -> FloatArray:
        """Replace `values`, of shape (n_columns, n_rows), by their residuals on the basis.

        Return the coefficients, with shape (n_controls, n_groups, n_columns).
        """
        coefficients = np.empty((len(self.columns), self.rows.n_groups, len(values)))
        products = self.rows.sum_products(self.columns[0], values)
        for j, column in enumerate(self.columns):
            coefficients[j] = products / self.squares[:, j, None]
            next_column = self.columns[min(j + 1, len(self.columns) - 1)]
            products = self.rows.subtract_and_sum(column, values, coefficients[j], next_column)
        return coefficients


def orthogonalize_controls(
    rows: GroupedRows, columns: FloatArray, total: FloatArray, rounding: FloatArray
) -> ControlBasis:
    """Orthogonalize the demeaned controls `columns`, of shape (n_controls, n_rows), in place.

    `total` and `rounding` are as in `ColumnSquares`, and are modified too.
    """
    squares = np.empty_like(total)
    for j in np.flatnonzero((total < _MIN_SQUARES).any(axis=0)).tolist():
        # An underflow must not make a control appear constant.
        is_varying = rows.sum_products(np.sign(columns[j]), columns[j, None])[:, 0] > 0
        total[is_varying & (total[:, j] < _MIN_SQUARES), j] = np.nan
    products = rows.sum_products(columns[0], columns)
    for j, column in enumerate(columns):
        is_collinear = ColumnSquares(total[:, j], products[:, 0], rounding[:, j]).is_collinear()
        is_finite = np.isfinite(total[:, j] + products[:, 0])
        squares[:, j] = np.where(is_finite, np.where(is_collinear, np.inf, products[:, 0]), np.nan)
        if j + 1 < len(columns):
            coefficients = products[:, 1:] / squares[:, j, None]
            products = rows.subtract_and_sum(column, columns[j + 1 :], coefficients, columns[j + 1])
            rounding[:, j + 1 :] += coefficients**2 * rounding[:, j, None]
    return ControlBasis(rows, columns, squares, rounding)
