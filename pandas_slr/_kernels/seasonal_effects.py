"""Absorb seasonal fixed effects in a regression with AR(1) errors.

Let D be the seasonal dummies, R the error correlation matrix and V the columns (1, x, y). With
M = D'R⁻¹D and B = D'R⁻¹V, absorbing the effects subtracts B'M⁻¹B from V'R⁻¹V.
`_regression/estimators/ar1_likelihood.py` expresses R⁻¹ as a sum over pairs of adjacent rows.

M is nonzero only where one season follows another, so it is tridiagonal if no row is missing. It
uses envelope storage: each row from its first nonzero entry to the diagonal. The factorization
M = L·diag(pivots)·L' has no fill outside the envelope (George and Liu, 1981, ch. 4).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._jit.dispatcher import NoAllocKernel, register_subroutine
from .._jit.vectorization import vector_range
from .._typing import FloatArray, IntArray


class SeasonalSeries(NamedTuple):
    """The seasons of each group, and the transitions between them.

    A group's last season is the reference level, which has no dummy. A transition aggregates all
    pairs of adjacent rows with the same two seasons and the same gap.
    """

    # Shape (n_groups + 1,): offsets of the seasons and of the transitions. The other fields number
    # seasons from 0 within each group.
    offsets: IntArray
    transition_offsets: IntArray
    # Shape (n_seasons,): the first nonzero column of each row of M, and the row's storage offset.
    # M[i, j] is at `row_offset[i] + j`.
    first_column: IntArray
    row_offset: IntArray
    # Shape (n_transitions,): the two seasons, and the index among the group's distinct gaps.
    earlier: IntArray
    later: IntArray
    gap: IntArray
    # Shape (n_transitions, 3): totals of the pairs' differences and sums, for each column of V.
    # The constant's sum is twice the number of pairs.
    differences: FloatArray
    sums: FloatArray
    # Shapes (n_groups,) and (n_groups, 3): the season and the V of each group's first row.
    first_season: IntArray
    first_row: FloatArray


@NoAllocKernel
def absorb_seasonal_effects(
    seasons: SeasonalSeries,
    groups: IntArray,
    sum_weights: FloatArray,
    difference_weights: FloatArray,
    matrix: FloatArray,
    border: FloatArray,
    projections: FloatArray,
    inverse: FloatArray,
) -> None:
    """Compute B'M⁻¹B and log |M| for each of `groups` and each trial value of ρ.

    Parameters
    ----------
    seasons : SeasonalSeries
    groups : int64 array of shape (n_selected,)
    sum_weights, difference_weights : float64 arrays of shape (n_selected, max_gaps, n_trials)
        Weights in R⁻¹ of a pair's sum and difference, for each distinct gap.
    matrix : float64 array of shape (max_envelope_size, n_trials)
    border : float64 array of shape (max_seasons, 3, n_trials)
        Scratch buffers for one group's M and B.
    projections : float64 array of shape (n_selected, 7, n_trials)
        Initially 0. Receives the upper triangle of B'M⁻¹B in row-major order, then log |M|.
    inverse : float64 array of shape (n_seasons, 5) or (0, 5)
        Initially 0. Unless empty, receives M⁻¹B and the diagonal of M⁻¹ for the first trial.
    """
    n_trials = matrix.shape[1]
    for i in range(len(groups)):
        low, high = seasons.offsets[groups[i]], seasons.offsets[groups[i] + 1]
        first_column, offset = seasons.first_column[low:high], seasons.row_offset[low:high]
        _initialize_system(seasons, groups[i], offset, matrix, border)
        _add_pairs(
            seasons,
            groups[i],
            offset,
            sum_weights[i],
            difference_weights[i],
            matrix,
            border,
        )
        _factorize_ldl(first_column, offset, matrix, border)
        for row in range(high - low - 1):
            pivots = matrix[offset[row] + row]
            for trial in vector_range(0, n_trials):
                one, x, y = border[row, 0, trial], border[row, 1, trial], border[row, 2, trial]
                inverse_pivot = 1 / pivots[trial]
                projections[i, 0, trial] += one * one * inverse_pivot
                projections[i, 1, trial] += one * x * inverse_pivot
                projections[i, 2, trial] += one * y * inverse_pivot
                projections[i, 3, trial] += x * x * inverse_pivot
                projections[i, 4, trial] += x * y * inverse_pivot
                projections[i, 5, trial] += y * y * inverse_pivot
        for trial in range(n_trials):
            projections[i, 6, trial] = _compute_log_determinant(offset, matrix, trial)
        if len(inverse):
            _compute_inverse_terms(first_column, offset, matrix, border, inverse[low:high])


@register_subroutine
def _initialize_system(
    seasons: SeasonalSeries, group: int, offset: IntArray, matrix: FloatArray, border: FloatArray
) -> None:
    """Set `matrix` (M) and `border` (B) to the term of the first row of `group`.

    The last row is in the reference level, so it has no term.
    """
    n_seasons, n_trials, first = len(offset), matrix.shape[1], seasons.first_season[group]
    for entry in range(offset[n_seasons - 1] + n_seasons):
        for trial in vector_range(0, n_trials):
            matrix[entry, trial] = 0.5 if entry == offset[first] + first else 0.0
    for row in range(n_seasons):
        for v in range(3):
            value = seasons.first_row[group, v] / 2 if row == first else 0.0
            for trial in vector_range(0, n_trials):
                border[row, v, trial] = value


@register_subroutine
def _add_pairs(
    seasons: SeasonalSeries,
    group: int,
    offset: IntArray,
    sum_weights: FloatArray,
    difference_weights: FloatArray,
    matrix: FloatArray,
    border: FloatArray,
) -> None:
    """Add the terms of the adjacent row pairs of `group` to `matrix` (M) and `border` (B).

    In a pair, a dummy's sum is 1 for both seasons, and its difference is 1 for the later and −1
    for the earlier. If both rows are in one season, the sum is 2 and the difference is 0. The
    reference level's rows are never read.
    """
    n_trials = matrix.shape[1]
    for k in range(seasons.transition_offsets[group], seasons.transition_offsets[group + 1]):
        earlier, later, n_pairs = seasons.earlier[k], seasons.later[k], seasons.sums[k, 0] / 2
        sum_weight = sum_weights[seasons.gap[k]]
        difference_weight = difference_weights[seasons.gap[k]]
        off_diagonal = matrix[offset[max(earlier, later)] + min(earlier, later)]
        if earlier == later:
            for trial in vector_range(0, n_trials):
                off_diagonal[trial] += 4 * n_pairs * sum_weight[trial]
        else:
            earlier_diagonal, later_diagonal = (
                matrix[offset[earlier] + earlier],
                matrix[offset[later] + later],
            )
            for trial in vector_range(0, n_trials):
                diagonal_term = n_pairs * (sum_weight[trial] + difference_weight[trial])
                earlier_diagonal[trial] += diagonal_term
                later_diagonal[trial] += diagonal_term
                off_diagonal[trial] += n_pairs * (sum_weight[trial] - difference_weight[trial])
        for v in range(3):
            total = seasons.sums[k, v]
            difference = 0.0 if earlier == later else seasons.differences[k, v]
            for trial in vector_range(0, n_trials):
                sum_term, difference_term = (
                    total * sum_weight[trial],
                    difference * difference_weight[trial],
                )
                border[earlier, v, trial] += sum_term - difference_term
                border[later, v, trial] += sum_term + difference_term


@register_subroutine
def _factorize_ldl(
    first_column: IntArray, offset: IntArray, matrix: FloatArray, border: FloatArray
) -> None:
    """Replace `matrix` by L below the diagonal and the pivots on it, and `border` (B) by L⁻¹B."""
    n_trials = matrix.shape[1]
    for row in range(len(offset) - 1):
        first, row_offset = first_column[row], offset[row]
        for column in range(first + 1, row):
            entries = matrix[row_offset + column]
            for k in range(max(first, first_column[column]), column):
                left, above = matrix[row_offset + k], matrix[offset[column] + k]
                for trial in vector_range(0, n_trials):
                    entries[trial] -= left[trial] * above[trial]
        for column in range(first, row):
            entries, pivots = matrix[row_offset + column], matrix[row_offset + row]
            earlier_pivots = matrix[offset[column] + column]
            for trial in vector_range(0, n_trials):
                multiplier = entries[trial] / earlier_pivots[trial]
                pivots[trial] -= multiplier * entries[trial]
                entries[trial] = multiplier
            for v in range(3):
                for trial in vector_range(0, n_trials):
                    border[row, v, trial] -= entries[trial] * border[column, v, trial]


@register_subroutine
def _compute_log_determinant(offset: IntArray, matrix: FloatArray, trial: int) -> float:
    """Return log |M| from the pivots in column `trial` of `matrix`, or NaN if any is not positive.

    To save `log` calls, the pivots are multiplied until their product leaves (1e-100, 1e100).
    """
    logarithm, product = 0.0, 1.0
    for row in range(len(offset) - 1):
        product *= matrix[offset[row] + row, trial]
        if not product > 0:
            return math.nan
        if not 1e-100 < product < 1e100:
            logarithm, product = logarithm + math.log(product), 1.0
    return logarithm + math.log(product)


@register_subroutine
def _compute_inverse_terms(
    first_column: IntArray,
    offset: IntArray,
    matrix: FloatArray,
    border: FloatArray,
    inverse: FloatArray,
) -> None:
    """Write M⁻¹B and the diagonal of M⁻¹ to `inverse`, for the first value of ρ.

    `matrix` and `border` are from `_factorize_ldl`. L⁻¹ is computed one column at a time.
    """
    scratch_column = 4
    for season in range(len(offset) - 1):
        for row in range(season, len(offset) - 1):
            entry = 1.0 if row == season else 0.0
            for column in range(max(season, first_column[row]), row):
                entry -= matrix[offset[row] + column, 0] * inverse[column, scratch_column]
            inverse[row, scratch_column] = entry
            scaled_entry = entry / matrix[offset[row] + row, 0]
            for v in range(3):
                inverse[season, v] += scaled_entry * border[row, v, 0]
            inverse[season, 3] += scaled_entry * entry
