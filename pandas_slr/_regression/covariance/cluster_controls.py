"""Each cluster's block of the hat matrix in a model with controls.

Let Z hold the orthonormal regressors: the intercept unless there are fixed effects, the controls,
and x last. With G = ZᵀZ over a cluster's rows, CR2 replaces its slope score by aᵀZᵀe, where
a = (I − G)^(−1/2)·eₓ and eₓ selects x (Bell and McCaffrey, 2002).

Levels that are nested in clusters do not change this. `cr2_fixed_effects.py` adds the others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._data.absorption import DemeanedData
from ..._data.controls import ControlBasis, GroupedRows
from ..._data.fixed_effects import sum_in_parts
from ..._data.model_data import ModelData, VariablePair
from ..._grouping.cells import KeyLevels
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import NoAllocKernel, VectorKernel, to_read_only, to_unsigned
from ..._jit.parallel import split_chunks
from ..._jit.vectorization import add_at, vector_range
from ..._kernels.fixed_effects import get_weight
from ..._typing import BoolArray, FloatArray, IntArray
from ..ols_stats import SufficientStatsArray

# Below this trace, G is replaced by the rank-1 matrix with the same last column. That changes a
# score by less than the squared trace, and leaves at most 100 exact blocks for each regressor.
MIN_EXACT_TRACE = 0.01
# An eigenvalue of G counts as 1 within this tolerance.
_LEVERAGE_TOLERANCE = 1e-9
_MAX_CHUNK_ENTRIES = 8_000_000


class ClusterBlocks(NamedTuple):
    """The functions of G that the estimators require, for one variable pair."""

    # Each has shape (n_clusters,). `max_leverage` is the largest eigenvalue of G, or its bound.
    max_leverage: FloatArray
    is_identifying: BoolArray  # whether the slope is unidentified without this cluster
    variance: FloatArray  # of the CR2 score, under independent errors
    # Each has shape (n_clusters, n_regressors): a, and G·a.
    adjustment: FloatArray
    projection: FloatArray


class ControlCorrection(NamedTuple):
    """The effect of the controls on CR2."""

    # (n_clusters,): increment of the slope score, before its division by √(1 − G[x, x]).
    extra_score: FloatArray
    # (2, n_fits): the mean and half the variance of the variance estimate.
    moments: FloatArray


class ClusteredRegressors:
    """The columns of Z, and their sums over `clusters`. `stats` has one entry per group."""

    def __init__(
        self,
        demeaned: DemeanedData,
        basis: ControlBasis,
        stats: SufficientStatsArray,
        clusters: KeyLevels,
        has_intercept: bool,
    ) -> None:
        self._demeaned, self._stats, self._groups = demeaned, stats, clusters.group
        codes = clusters.read_all()
        if len(demeaned.terms.unused):
            codes = to_read_only(np.where(basis.rows.used_codes >= 0, codes, -1))
        self._rows = GroupedRows(codes, codes, basis.rows.weights, len(clusters.group))
        self._matrices, squares = [basis.columns, demeaned.x[None]], [basis.squares, stats.sxx]
        if has_intercept:
            self._matrices.insert(0, np.ones((1, len(codes))))
            squares.insert(0, stats.weight)
        scales = np.column_stack(squares) ** -0.5
        self._scales = np.where(np.isfinite(scales), scales, 0.0)[clusters.group]
        # Each cluster's diagonal of G, Zᵀ·√w·x and Zᵀ·√w·y, of shape (n_clusters, n_regressors).
        sums = self._sum_products(basis.columns)
        if has_intercept:
            sums = np.hstack([self._sum_products(self._matrices[0])[:, :1], sums])
        self._squares, self._x_products, self._y_products = np.moveaxis(sums, 2, 0) * self._scales
        self._squares *= self._scales

    def _sum_products(self, columns: FloatArray) -> FloatArray:
        """Run `_accumulate_products` on `columns`, and return its `totals` for the clusters."""
        rows, demeaned = self._rows, self._demeaned
        inputs = *map(to_read_only, (columns, demeaned.x, demeaned.y)), rows.weights, rows.codes

        def accumulate(part: slice, totals: FloatArray) -> None:
            cost = columns.size // 2
            _accumulate_products(*inputs, part.start, part.stop, totals, estimated_cost=cost)

        return sum_in_parts(accumulate, len(rows.codes), (rows.n_groups + 1, len(columns) + 1, 3))[
            :-1
        ]

    def _compute_gram_matrices(self, indices: IntArray) -> FloatArray:
        """Compute the upper triangle of G for the clusters at `indices`."""
        lookup = np.full(self._rows.n_groups + 1, -1)
        lookup[indices] = np.arange(len(indices))
        codes, weights = lookup[self._rows.used_codes], self._rows.weights
        selected = (
            slice(None) if len(indices) == self._rows.n_groups else np.flatnonzero(codes >= 0)
        )
        columns = np.vstack([matrix[:, selected] for matrix in self._matrices])
        codes = to_read_only(codes[selected])
        weights = None if weights is None else to_read_only(weights[selected])
        rows, scales = GroupedRows(codes, codes, weights, len(indices)), self._scales[indices]
        gram = np.zeros((len(indices), len(columns), len(columns)))
        for j, column in enumerate(columns):
            gram[:, j, j:] = rows.sum_products(column, columns[j:]) * scales[:, j:]
        return np.nan_to_num(gram * scales[..., None], copy=False, posinf=0.0, neginf=0.0)

    def compute_blocks(self, min_trace: float = MIN_EXACT_TRACE) -> ClusterBlocks:
        """Compute the blocks, exactly for the clusters whose G has at least `min_trace`."""
        trace, last_column = self._squares.sum(axis=1), self._x_products * self._scales[:, -1:]
        variance = last_column[:, -1].copy()
        eigenvalue = np.einsum("ij,ij->i", last_column, last_column) / variance
        factor = np.where(variance > 0, (1 - eigenvalue) ** -0.5, 1.0)[:, None]
        adjustment = last_column * (factor**2 / (factor + 1))
        adjustment[:, -1] += 1.0
        blocks = ClusterBlocks(
            trace, np.zeros(len(trace), np.bool_), variance, adjustment, factor * last_column
        )
        exact, chunk_size = (
            np.flatnonzero(trace >= min_trace),
            _MAX_CHUNK_ENTRIES // last_column.shape[1] ** 2,
        )
        for chunk in split_chunks(slice(0, len(exact)), chunk_size):
            exact_blocks = _decompose_blocks(self._compute_gram_matrices(exact[chunk]))
            for field, values in zip(blocks, exact_blocks, strict=True):
                field[exact[chunk]] = values
        return blocks

    def compute_correction(self, blocks: ClusterBlocks) -> ControlCorrection:
        """Compute the CR2 correction from `blocks`."""
        stats, groups = self._stats, self._groups
        scores = self._y_products - stats.slope[groups, None] * self._x_products
        adjusted = np.einsum("ij,ij->i", blocks.adjustment, scores)
        extra_score = adjusted * np.sqrt(np.maximum(1 - blocks.variance, 0.0)) - scores[:, -1]

        n_groups, size = len(stats.sse), scores.shape[1]
        cross_terms, cost = np.zeros(n_groups), len(groups) * size**2 // 8
        inputs = blocks.projection, to_read_only(groups)
        _sum_cross_terms(*inputs, np.empty((size, size)), cross_terms, estimated_cost=cost)
        mean, squares = (sum_by_code(groups, blocks.variance**k, n_groups) for k in (1, 2))
        return ControlCorrection(
            extra_score / np.sqrt(stats.sse)[groups], np.array([mean, squares + 2 * cross_terms])
        )


def build_clustered_regressors(
    data: ModelData, pair: VariablePair, lines: FloatArray, clusters: KeyLevels
) -> ClusteredRegressors | None:
    """Return the regressors of `pair`, whose kernel table is `lines`; None without controls."""
    if pair.demeaned is None or (basis := pair.demeaned.terms.controls) is None:
        return None
    has_intercept = data.options.intercept and not data.fixed_effects
    stats = SufficientStatsArray._make(lines.T[: len(SufficientStatsArray._fields)])
    return ClusteredRegressors(pair.demeaned, basis, stats, clusters, has_intercept)


def _decompose_blocks(gram: FloatArray) -> ClusterBlocks:
    """Compute the blocks from the upper triangles `gram`, with a pseudoinverse of I − G."""
    eigenvalues, vectors = np.linalg.eigh(gram, "U")
    is_full, x_loadings = eigenvalues > 1 - _LEVERAGE_TOLERANCE, vectors[:, -1]
    loadings = np.where(is_full, 0.0, x_loadings / np.sqrt(1 - eigenvalues))
    return ClusterBlocks(
        max_leverage=eigenvalues[:, -1],
        is_identifying=np.sum(is_full * x_loadings**2, axis=1) > _LEVERAGE_TOLERANCE,
        variance=np.sum(~is_full * eigenvalues * x_loadings**2, axis=1),
        adjustment=np.einsum("ijk,ik->ij", vectors, loadings),
        projection=np.einsum("ijk,ik->ij", vectors, loadings * eigenvalues),
    )


@VectorKernel
def _accumulate_products(
    columns: FloatArray,
    x: FloatArray,
    y: FloatArray,
    weights: FloatArray | None,
    codes: IntArray,
    start: int,
    stop: int,
    totals: FloatArray,
) -> None:
    """Add the weighted products of `columns` and `x` with themselves, `x` and `y` to `totals`.

    `totals` has shape (n_clusters + 1, n_columns + 1, 3). The rest is as in `sum_products`.
    """
    for i in vector_range(start, stop):
        index = to_unsigned(i)
        code, weight = codes[index], get_weight(weights, index)
        x_value, y_value = x[index], y[index]
        for j in range(len(columns) + 1):
            value = columns[j, index] if j < len(columns) else x_value
            add_at(totals, (code, j, 0), weight * value * value)
            add_at(totals, (code, j, 1), weight * value * x_value)
            add_at(totals, (code, j, 2), weight * value * y_value)


@NoAllocKernel
def _sum_cross_terms(
    projection: FloatArray, groups: IntArray, prefix_sums: FloatArray, totals: FloatArray
) -> None:
    """Sum the squared covariances of the scores over each group's pairs of clusters.

    A covariance is minus the inner product of two rows of `projection`. Each cluster is paired
    with the preceding ones, since subtracting its own term from a total could cancel.

    Parameters
    ----------
    projection : float array of shape (n_clusters, n_regressors)
    groups : int array of shape (n_clusters,)
        Sorted.
    prefix_sums : float array of shape (n_regressors, n_regressors)
        Workspace.
    totals : float array of shape (n_groups,)
        Output, zero on entry.
    """
    for i in range(len(groups)):
        is_first, total = i == 0 or groups[i] != groups[i - 1], 0.0
        for j in range(len(prefix_sums)):
            for k in range(j + 1):
                product = projection[i, j] * projection[i, k]
                previous = 0.0 if is_first else prefix_sums[j, k]
                total += (1.0 if j == k else 2.0) * product * previous
                prefix_sums[j, k] = previous + product
        totals[groups[i]] += total
