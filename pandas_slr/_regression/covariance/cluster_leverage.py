"""Detect a slope that a single cluster identifies, so that no clustered standard error exists.

The residuals of that cluster are orthogonal to its part of x, so its score carries no information
on its error and the sandwich is far too small.

With at most one fixed effect, removing a cluster removes from Sxx the fraction

    Σ q_slope² over its rows  +  Σ over its cells of (Σ q_intercept·q_slope)² / (1 − h),

where a cell is the cluster's rows in one level and h is their fraction of the level's weight.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..._columns.column import Column
from ..._data.absorption import absorb_terms, build_absorbed_terms, find_unused_rows
from ..._data.model_data import ModelData, VariablePair
from ..._grouping.cells import KeyLevels
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import VectorKernel, to_read_only, to_unsigned
from ..._jit.parallel import map_chunks, split_chunks
from ..._jit.vectorization import add_at, is_any_true, vector_range, where
from ..._kernels.influence import FULL_LEVERAGE, scale_row, scale_rows
from ..._kernels.rows import Rows, compute_used_mask, is_used, read_row
from ..._kernels.sufficient_stats import EPSILON, load_stats
from ..._reductions.second_pass import ROW_COST
from ..._typing import BoolArray, FloatArray, IntArray
from .cluster_controls import ClusterBlocks

# A dense table of all level pairs is faster than hashing, and is used up to this size per row.
_MAX_CELLS_PER_ROW = 3
# An identifying cluster holds about 1 − h of Sxx. Cells are examined only if some cluster holds
# this fraction of that value, with h taken as its fraction of the group's weight.
_CELL_SCREEN = 0.1
# With two fixed effects, or with one and controls, the formula is approximate. From this value, a
# refit decides.
REFIT_SCREEN = 0.4


class CrossClassification:
    """The cells of two keys with non-negative codes. Cells may be empty."""

    def __init__(self, first: IntArray, n_first: int, second: IntArray, n_second: int) -> None:
        self._n_first, self._n_second = n_first, n_second
        self._codes, self._cells = first * n_second + second, None
        if n_first * n_second > _MAX_CELLS_PER_ROW * len(first):
            self._codes, self._cells = pd.factorize(self._codes)

    def sum_by_cell(self, values: FloatArray) -> FloatArray:
        """Sum the rows' `values` by cell."""
        size = self._n_first * self._n_second if self._cells is None else len(self._cells)
        return sum_by_code(self._codes, values, size)

    def sum_by_first(self, cell_values: FloatArray) -> FloatArray:
        """Sum `cell_values` by level of the first key."""
        if self._cells is None:
            return cell_values.reshape(self._n_first, self._n_second).sum(axis=1)
        return sum_by_code(self._cells // self._n_second, cell_values, self._n_first)


def compute_cell_sxx_loss(cross_leverage: FloatArray, weight_fraction: FloatArray) -> FloatArray:
    """Return each cell's `cross_leverage`² / (1 − `weight_fraction`), plus its rounding error."""
    complement = 1 - weight_fraction
    loss = cross_leverage**2 / complement * (1 + 64 * EPSILON / complement)
    return np.where(weight_fraction < FULL_LEVERAGE, loss, 0.0)


def has_identifying_cluster(
    data: ModelData,
    pair: VariablePair,
    lines: FloatArray,
    clusters: KeyLevels,
    blocks: ClusterBlocks | None,
    has_spanning_levels: bool,
) -> BoolArray:
    """Return, for each group, whether removing one of `clusters` leaves the slope unidentified.

    `lines` is the kernel table of the lines of `pair`. `blocks` is None without controls. They
    decide exactly, unless the levels of a fixed effect span clusters.
    """
    n_groups, n_clusters = data.groups.labels.size, len(clusters.group)
    if blocks and not has_spanning_levels:
        return sum_by_code(clusters.group, blocks.is_identifying, n_groups) > 0
    has_high_leverage = blocks.max_leverage >= REFIT_SCREEN if blocks else False
    leverage = np.zeros((n_clusters, 2))
    for chunk in split_chunks(slice(0, data.n_rows if len(lines) and n_clusters else 0)):
        inputs = (
            pair.read_rows(chunk),
            data.line_groups.read(chunk),
            clusters.row_levels.read(chunk),
        )
        _accumulate_leverage(*inputs, lines, leverage, estimated_cost=ROW_COST * data.n_rows)
    cluster_weights, loss = leverage.T
    group_weights = sum_by_code(clusters.group, cluster_weights, n_groups)[clusters.group]
    passes_screen = (loss > 0) & ~(loss < _CELL_SCREEN * (1 - cluster_weights / group_weights))
    is_candidate = (sum_by_code(clusters.group, passes_screen | has_high_leverage, n_groups) > 0)[
        clusters.group
    ]
    if not is_candidate.any():
        return np.zeros(n_groups, np.bool_)

    _, q_intercept, q_slope = scale_all_rows(data, pair, lines, lambda scaled: scaled)
    codes, weights = clip_negative_codes(clusters.read_all()), q_intercept**2
    keys = [data.get_key_levels(key) for key in data.fixed_effects]
    if not keys:
        cross_leverage = sum_by_code(codes, q_intercept * q_slope, n_clusters)
        loss += compute_cell_sxx_loss(cross_leverage, cluster_weights)
    for key in keys:
        if key is clusters:  # each cell is a whole level
            continue
        levels = clip_negative_codes(key.read_all())
        level_weights = sum_by_code(levels, weights, len(key.group))
        q_level = np.where(weights > 0, q_intercept / np.sqrt(level_weights)[levels], 0.0)
        cells = CrossClassification(codes, n_clusters, levels, len(key.group))
        cell_sums = cells.sum_by_cell(q_level * q_slope), cells.sum_by_cell(q_level**2)
        loss += cells.sum_by_first(compute_cell_sxx_loss(*cell_sums))
    if not pair.demeaned:
        return sum_by_code(clusters.group, is_candidate & (loss >= FULL_LEVERAGE), n_groups) > 0

    x = to_read_only(np.where(weights > 0, q_slope / q_intercept, 0.0))
    basis = pair.demeaned.terms.controls
    columns = basis.read_normalized(slice(None)) if basis else ()
    controls = [Column("control", column) for column in columns]
    row_groups, has_cluster = clusters.group[codes], np.zeros(n_groups, np.bool_)
    candidates = np.flatnonzero(is_candidate & (loss >= REFIT_SCREEN) | has_high_leverage)
    while len(candidates):  # each iteration removes one candidate from every group that has one
        groups, first = np.unique(clusters.group[candidates], return_index=True)
        is_retained = np.isin(clusters.group, groups)
        is_retained[candidates[first]] = False
        retained_weights = to_read_only(np.where(is_retained[codes], weights, 0.0))
        rows = Rows(x, None, x, None, retained_weights)
        unused = find_unused_rows(rows, data.groups)
        terms = build_absorbed_terms(rows, unused, data.groups, keys, controls, intercept=True)
        demeaned = absorb_terms(terms, rows, (EPSILON, EPSILON))
        squares = np.where(retained_weights > 0, retained_weights * demeaned.x**2, 0.0)
        has_cluster[groups] = (
            sum_by_code(row_groups, squares, n_groups)[groups] <= 1 - FULL_LEVERAGE
        )
        candidates = np.delete(candidates, first)
        candidates = candidates[~has_cluster[clusters.group[candidates]]]
    return has_cluster


@VectorKernel
def _accumulate_leverage(
    rows: Rows, line_codes: IntArray, cluster_codes: IntArray, lines: FloatArray, out: FloatArray
) -> None:
    """Add each used row's q_intercept² and q_slope² to `out`, of shape (n_clusters, 2)."""
    for i in vector_range(0, len(line_codes)):
        line, cluster = line_codes[to_unsigned(i)], cluster_codes[to_unsigned(i)]
        row = read_row(rows, i)
        is_valid = (line >= 0) & (cluster >= 0) & is_used(row)
        if is_any_true(is_valid):
            _, q_intercept, q_slope = scale_row(load_stats(lines.T, to_unsigned(line)), row)
            add_at(out, (to_unsigned(cluster), 0), where(is_valid, q_intercept * q_intercept, 0.0))
            add_at(out, (to_unsigned(cluster), 1), where(is_valid, q_slope * q_slope, 0.0))


def scale_all_rows(
    data: ModelData,
    pair: VariablePair,
    lines: FloatArray,
    transform: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Return `transform` of `scale_rows`, with shape (n_outputs, n_rows), and 0 for unused rows.

    `lines` is the kernel table of the lines of `pair`. `transform` is applied to each chunk.
    """
    out = np.zeros((len(transform(np.empty((3, 0)))), data.n_rows))

    def fill_chunk(chunk: slice) -> None:
        rows, codes = pair.read_rows(chunk), data.line_groups.read(chunk)
        scaled, cost = np.empty((3, len(codes))), ROW_COST * data.n_rows
        scale_rows(rows, clip_negative_codes(codes), lines, scaled, estimated_cost=cost)
        values = transform(scaled)
        is_valid = compute_used_mask(rows) & (codes >= 0) & np.isfinite(values)
        out[:, chunk] = np.where(is_valid, values, 0.0)

    if len(lines):
        map_chunks(fill_chunk, data.n_rows)
    return out


def clip_negative_codes(codes: IntArray) -> IntArray:
    """Replace -1 in `codes` by 0, for rows whose values are 0 and so may be added to any sum."""
    return codes if codes.min(initial=0) >= 0 else to_read_only(np.maximum(codes, 0))
