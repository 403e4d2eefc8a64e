"""Heteroskedasticity-consistent covariance estimators HC0 to HC3."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._data.absorption import AbsorbedTerms
from ..._data.fixed_effects import FixedEffectDesign, build_pair_weights
from ..._data.model_data import ModelData
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import VectorKernel, to_read_only, to_unsigned
from ..._jit.parallel import split_chunks
from ..._jit.vectorization import add_at, is_any_true, vector_range, where
from ..._kernels.influence import compute_leverage, scale_row, scale_rows
from ..._kernels.rows import Rows, is_used, read_row
from ..._kernels.sufficient_stats import load_stats
from ..._reductions.second_pass import reduce_rows
from ..._typing import FloatArray, IntArray
from ..ols import OLSSolution
from .base import CovarianceEstimator, CovarianceResult, compute_sandwich_covariance

_LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# With absorbed terms, leverage comes from a factorization and counts as 1 within this tolerance.
_LEVERAGE_TOLERANCE = 1e-10
MAX_LEVELS = 2_000
_MAX_CHUNK_ENTRIES = 4_000_000


class HeteroskedasticCovariance(CovarianceEstimator):
    """White's sandwich, with MacKinnon and White's (1985) corrections for small samples."""

    requires_rows = True
    robust_to = ("unequal_variance",)

    def sum_rows(self, data: ModelData, lines: FloatArray) -> FloatArray:
        power = _LEVERAGE_POWER[self.name]
        if data.demeaned_pairs and power:
            return _compute_absorbed_meat(data, lines, power)
        return reduce_rows(data, lines, _accumulate_meat, (power,), np.add, np.zeros(3))

    def estimate_covariance(self, solution: OLSSolution, row_sums: FloatArray) -> CovarianceResult:
        lines, (meat_mean, meat_cross, meat_slope) = solution.line_stats, row_sums
        meat = np.array([meat_mean, meat_cross, solution.pool_lines(meat_slope)])
        if self.name == "HC1":
            meat *= lines.stats.n / lines.df
        return CovarianceResult(compute_sandwich_covariance(lines, meat))


def _compute_absorbed_meat(data: ModelData, lines: FloatArray, power: int) -> FloatArray:
    """Compute the HC2 (`power` 1) or HC3 (2) meat of `lines`, adding the absorbed leverage.

    The result has shape (3, n_fits). Its intercept term is NaN.
    """
    meat = np.full((3, len(lines)), np.nan)
    for index, pair in enumerate(data.iter_pairs()):
        fits, absorbed = data.fit_index.select_offset(index), data.demeaned_pairs[index].terms
        pair_lines, used = to_read_only(lines[fits]), np.flatnonzero(absorbed.rows.used_codes >= 0)
        used = used[~np.isnan(pair_lines[data.groups.read(used), 0])]
        groups, scaled = data.groups.read(used), np.empty((3, len(used)))
        scale_rows(pair.read_rows(used), groups, pair_lines, scaled, estimated_cost=len(used))
        residual, _, q_slope = scaled
        complement = 1 - _compute_absorbed_leverage(absorbed, used)
        # A row that the absorbed terms alone fit exactly does not affect the slope.
        mask, complement = complement > _LEVERAGE_TOLERANCE, complement - q_slope**2
        terms = (residual * q_slope) ** 2 / complement**power
        terms = np.where(complement > _LEVERAGE_TOLERANCE, terms, np.nan)
        meat[2, fits] = np.bincount(groups[mask], terms[mask], len(pair_lines))
    meat[1] = 0.0
    return meat


@VectorKernel
def _accumulate_meat(
    rows: Rows, codes: IntArray, lines: FloatArray, power: int, meat: FloatArray
) -> None:
    """Add each row's score products to `meat`, divided by (1 − leverage)**power.

    Parameters
    ----------
    codes : int array of shape (n_rows,)
        Line of each row, or -1.
    lines : float array of shape (n_lines, COEFFICIENTS + 1)
    meat : float array of shape (n_lines, 3)
        Updated in place. NaN if a row with leverage 1 affects the term.
    """
    for i in vector_range(0, len(codes)):
        code, row = codes[to_unsigned(i)], read_row(rows, i)
        is_valid = (code >= 0) & is_used(row)
        if not is_any_true(is_valid):
            continue
        line = to_unsigned(code)
        residual, mean, slope = scaled = scale_row(load_stats(lines.T, line), row)
        factor = residual * residual
        if power > 0:
            complement = 1.0 - compute_leverage(scaled)
            divisor = where(
                complement > 0.0, complement if power == 1 else complement * complement, math.nan
            )
            # A singleton level does not affect the slope, and must not make its term NaN.
            factor = where((slope == 0.0) & (complement == 0.0), 0.0, factor / divisor)
            mean = where(complement == 0.0, math.nan, mean)
        add_at(meat, (line, 0), where(is_valid, factor * mean * mean, 0.0))
        add_at(meat, (line, 1), where(is_valid, factor * mean * slope, 0.0))
        add_at(meat, (line, 2), where(is_valid, factor * slope * slope, 0.0))


def _compute_absorbed_leverage(terms: AbsorbedTerms, used: IntArray) -> FloatArray:
    """Compute the leverage of the rows `used` in the model with only `terms`."""
    design, leverage = terms.design, np.zeros(len(used))
    if design and design.is_two_way:
        leverage = _compute_two_way_leverage(design, used)
    elif design:
        weights = 1.0 if design.weights is None else design.weights[used]
        leverage = weights / design.first.weight[design.first.codes[used]]
    if terms.controls:
        for chunk in split_chunks(slice(0, len(used))):
            basis = terms.controls.read_orthonormal(used[chunk])
            leverage[chunk] += np.einsum("ij,ij->j", basis, basis)
    return leverage


def _compute_two_way_leverage(design: FixedEffectDesign, used: IntArray) -> FloatArray:
    """Compute the leverage of the rows `used` under only the two fixed effects of `design`.

    In the notation of `_data/fixed_effects.py`, let C = W₂ − Nᵀ W₁⁻¹ N and P = W₁⁻¹ N. After
    demeaning by the first key, the second key's dummies for a row in levels a and b are
    z = e_b − P_a, so its leverage is w (1/W₁[a] + z C⁺ zᵀ). C has a block for each connected
    component.
    """
    from scipy import sparse  # slow to import

    first, second = design.first.codes[used], design.second.codes[used]
    weights = np.ones(len(used)) if design.weights is None else design.weights[used]
    shape = len(design.first.weight), len(design.second.weight)
    max_block_size = int(np.bincount(design.second.component[np.unique(second)]).max(initial=1))
    if max_block_size > MAX_LEVELS:
        raise ValueError(
            f"se='HC2' and 'HC3' support at most {MAX_LEVELS:,} connected levels in the smaller "
            f"key of `within`; got {max_block_size:,}. Use se='HC1', which is "
            "similar at this size, or `cluster`."
        )
    pairs, fractions = build_pair_weights(design, used)
    normal_matrix = sparse.diags_array(sum_by_code(second, weights, shape[1])) - _multiply_sparse(
        pairs.T, fractions
    )
    inverse = _invert_blocks(sparse.csr_array(normal_matrix), design.second.component)

    leverage, order = 1 / design.first.weight[first], np.argsort(first, kind="stable")
    starts, diagonal = first[order].searchsorted(np.arange(shape[0] + 1)), inverse.diagonal()
    for levels in split_chunks(slice(0, shape[0]), max(_MAX_CHUNK_ENTRIES // max_block_size, 1)):
        rows = order[starts[levels.start] : starts[levels.stop]]
        if len(rows):
            local_first, product = (
                first[rows] - levels.start,
                _multiply_sparse(fractions[levels], inverse),
            )
            product.sort_indices()
            squares = np.ravel(product.multiply(fractions[levels]).sum(axis=1))
            cross_terms = np.ravel(product[local_first, second[rows]])
            leverage[rows] += diagonal[second[rows]] - 2 * cross_terms + squares[local_first]
    return weights * leverage


def _multiply_sparse(left: Any, right: Any) -> Any:
    """Return the sparse `left @ right`, by BLAS (30 times as fast) if both densities exceed 25%."""
    from scipy import sparse

    if all(4 * matrix.nnz > matrix.shape[0] * matrix.shape[1] for matrix in (left, right)):
        return sparse.csr_array(left.toarray() @ right.toarray())
    return left @ right


def _invert_blocks(matrix: Any, components: IntArray) -> Any:
    """Compute a generalized inverse of `matrix`, dropping the first level of all `components`."""
    from scipy import sparse

    levels = np.flatnonzero((components != np.arange(len(components))) & (matrix.diagonal() > 0))
    levels = levels[np.argsort(components[levels], kind="stable")]
    sizes = np.bincount(components[levels], minlength=len(components))[components[levels]]
    inverse = sparse.csr_array(matrix.shape)
    matrix.sort_indices()
    for size in np.unique(sizes):  # all the blocks of one size at once
        blocks = levels[sizes == size].reshape(-1, size)
        row_indices, column_indices = (
            np.repeat(blocks, size, axis=1).ravel(),
            np.tile(blocks, size).ravel(),
        )
        values = np.linalg.inv(np.reshape(matrix[row_indices, column_indices], (-1, size, size)))
        inverse = inverse + sparse.csr_array(
            (values.ravel(), (row_indices, column_indices)), matrix.shape
        )
    return inverse
