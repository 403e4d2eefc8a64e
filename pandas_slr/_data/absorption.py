"""Absorb the fixed effects and the controls from x and y.

By the Frisch-Waugh-Lovell theorem, the regression of one residual on the other has the slope and
the residuals of the full model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._columns.column import Column
from .._grouping.cells import KeyLevels
from .._grouping.groups import Groups
from .._jit.dispatcher import to_read_only
from .._jit.parallel import map_chunks
from .._kernels.rows import Rows, compute_used_mask
from .._typing import BoolArray, FloatArray, IntArray
from .controls import (
    ColumnSquares,
    ControlBasis,
    GroupedRows,
    get_relative_precision,
    orthogonalize_controls,
)
from .fixed_effects import (
    CANCELLATION_LIMIT,
    DemeanResult,
    FixedEffectDesign,
    build_design,
    demean_rows,
    slice_rows,
)


class AbsorbedTerms(NamedTuple):
    """The regressors other than x. Variable pairs with the same rows and weights share them."""

    rows: GroupedRows
    unused: IntArray  # row indices
    # The fixed effects, or else each group's intercept. None for a line through the origin.
    design: FixedEffectDesign | None
    controls: ControlBasis | None
    has_converged: BoolArray  # (n_groups,)

    def is_applicable(self, rows: Rows, unused: IntArray) -> bool:
        """Return whether `rows`, which omit the indices `unused`, can share these terms."""
        weights = self.rows.weights
        if weights is None or rows.weight is None:
            return weights is rows.weight and np.array_equal(unused, self.unused)
        return np.array_equal(unused, self.unused) and np.array_equal(weights, rows.weight, True)

    def has_finite_controls(self) -> BoolArray:
        """Return, for each group, whether `controls` and their squares are finite."""
        if self.controls is None:
            return np.ones(self.rows.n_groups, np.bool_)
        return ~np.isnan(self.controls.squares.sum(axis=1))

    def count_levels(self) -> IntArray:
        """Count each group's observed levels of `design`."""
        return self.design.count_levels() if self.design else np.zeros(self.rows.n_groups, np.int64)

    def count_controls(self) -> IntArray:
        """Count each group's linearly independent columns of `controls`."""
        if self.controls is None:
            return np.zeros(self.rows.n_groups, np.int64)
        return np.count_nonzero(self.controls.squares < np.inf, axis=1)

    def compute_rank(self) -> IntArray:
        """Count each group's absorbed coefficients: the rank of `design` and `controls`."""
        return self.count_controls() + (self.design.compute_rank() if self.design else 0)


class DemeanedData(NamedTuple):
    """One variable pair after absorbing `terms`. Unused rows have values where identified."""

    x: FloatArray
    y: FloatArray
    terms: AbsorbedTerms
    # Returns the part of each row's y that `terms` explain.
    compute_y_effects: Callable[[], FloatArray]
    has_converged: BoolArray  # (n_groups,)


def find_unused_rows(rows: Rows, groups: Groups) -> IntArray:
    """Return the indices of the `rows` that are unused or in none of `groups`.

    A row with a missing key or control must have a weight of 0.
    """

    def find_in_chunk(chunk: slice) -> IntArray:
        is_used = compute_used_mask(slice_rows(rows, chunk))
        if groups.codes:
            is_used &= groups.read(chunk) >= 0
        return chunk.start + np.flatnonzero(~is_used)

    return np.concatenate([np.empty(0, np.int64), *map_chunks(find_in_chunk, len(rows.x))])


def build_absorbed_terms(
    rows: Rows,
    unused: IntArray,
    groups: Groups,
    keys: Sequence[KeyLevels],
    controls: Sequence[Column],
    intercept: bool,
) -> AbsorbedTerms:
    """Prepare to absorb up to two `keys` and any `controls`, given the weights of `rows`."""
    n_rows, n_groups = len(rows.x), groups.labels.size
    codes = used_codes = to_read_only(groups.read(slice(0, n_rows)))
    if len(unused):
        used_codes = codes.copy()
        used_codes[unused] = -1
    grouped_rows = GroupedRows(codes, to_read_only(used_codes), rows.weight, n_groups)
    if intercept and not keys:
        keys = [KeyLevels(groups, np.arange(n_groups), has_missing_keys=False)]
    design = build_design(keys, n_groups, n_rows, unused, rows.weight) if keys else None
    terms = AbsorbedTerms(grouped_rows, unused, design, None, np.ones(n_groups, np.bool_))
    if not controls:
        return terms

    n_controls, results = len(controls), []
    columns = np.empty((n_controls, n_rows))
    for i in range(0, n_controls, 2):
        # The kernels demean two columns at once, so an odd count repeats the last control.
        j = min(i + 1, n_controls - 1)
        pair = Rows(*controls[i].read(slice(None)), *controls[j].read(slice(None)), rows.weight)
        results.append(_demean_pair(terms, pair, (columns[i], columns[j])))
    total = np.hstack([result.total_squares for result in results])[:, :n_controls]
    raw = np.hstack([result.raw_squares for result in results])[:, :n_controls]
    rounding = np.array([get_relative_precision(column) for column in controls]) ** 2 * raw
    return terms._replace(
        controls=orthogonalize_controls(grouped_rows, columns, total, rounding),
        has_converged=np.all([result.has_converged for result in results], axis=0),
    )


def absorb_terms(terms: AbsorbedTerms, rows: Rows, precisions: Sequence[float]) -> DemeanedData:
    """Return the residuals of x and y of `rows` on `terms`.

    `precisions` holds the relative rounding errors of x and y. A variable that `terms` explain
    within rounding error gets residuals of exactly 0.
    """
    values, basis = np.empty((2, len(rows.x))), terms.controls
    demeaned = _demean_pair(terms, rows, list(values))
    total, residual = demeaned.total_squares, demeaned.residual_squares
    rounding = np.square(precisions) * demeaned.raw_squares
    if basis:
        coefficients = basis.remove_projection(values)
        rounding += np.sum(coefficients**2 * basis.rounding.T[..., None], axis=0)
        residual = residual - np.nansum(coefficients**2 * basis.squares.T[..., None], axis=0)
        if (residual < CANCELLATION_LIMIT * total).any():
            residual = terms.rows.sum_squares(values)
    is_collinear = ColumnSquares(total, residual, rounding).is_collinear() & (total < np.inf)
    for column, is_zero in zip(values, is_collinear.T, strict=True):
        if is_zero.any():
            column[np.append(is_zero, False)[terms.rows.used_codes]] = 0.0

    def compute_y_effects() -> FloatArray:
        effects = demeaned.compute_y_effects()
        if basis:
            for column, y_coefficients in zip(basis.columns, coefficients[..., 1], strict=True):
                effects += np.append(y_coefficients, np.nan)[terms.rows.codes] * column
        return effects

    has_converged = terms.has_converged & demeaned.has_converged
    return DemeanedData(values[0], values[1], terms, compute_y_effects, has_converged)


def _demean_pair(terms: AbsorbedTerms, rows: Rows, out: Sequence[FloatArray]) -> DemeanResult:
    """Call `demean_rows`, or copy x and y of `rows` to `out` if there is no intercept."""
    if terms.design:
        return demean_rows(terms.design, rows, out)
    out[0][:] = rows.x if rows.x_lo is None else rows.x + rows.x_lo
    out[1][:] = rows.y if rows.y_lo is None else rows.y + rows.y_lo
    squares = terms.rows.sum_squares(out)
    return DemeanResult(
        squares, squares, squares, terms.has_converged, lambda: np.zeros(len(rows.x))
    )
