"""Row, cluster and parameter counts for CR1's small-sample factor, with fixest's conventions.

A singleton (the only row of a level) is fitted exactly, so it is not counted, nor is a cluster that
has only singletons. Levels that are nested in clusters count as no parameters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.model_data import ModelData, VariablePair
from ..._grouping.cells import CellGrouping, KeyLevels
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import to_read_only
from ..._kernels.fixed_effects import MULTIPLE_CLUSTERS, UNSEEN, count_level_rows
from ..._kernels.rows import compute_used_mask
from ..._typing import BoolArray, FloatArray, IntArray
from ..ols import OLSSolution


class ClusterCounts(NamedTuple):
    """The counts of each fit, excluding singletons."""

    is_counted: BoolArray  # (n_clusters * fits_per_group,)
    n_clusters: IntArray  # (n_fits,)
    n_rows: FloatArray  # (n_fits,)
    n_coefficients: IntArray | int  # excluding the fixed effects
    n_level_parameters: FloatArray  # (n_fixed_effects, n_fits)
    has_spanning_levels: BoolArray  # (n_fixed_effects,): whether any level spans clusters


def compute_small_sample_factor(counts: ClusterCounts) -> FloatArray:
    """Compute CR1's variance factor G/(G − 1) · (n − 1)/(n − K) for each fit in `counts`."""
    n, clusters = counts.n_rows, counts.n_clusters
    n_parameters = counts.n_coefficients + counts.n_level_parameters.sum(axis=0)
    return clusters / (clusters - 1) * (n - 1) / (n - n_parameters)


def count_clusters_from_cells(
    solution: OLSSolution, clusters: CellGrouping, cell_sizes: FloatArray, cell_lines: IntArray
) -> tuple[ClusterCounts, BoolArray]:
    """Return the counts from `cell_sizes`, and whether each cell's level spans clusters."""
    fit_index, n_fits = solution.fit_index, len(solution.status)
    is_spanning, n_parameters = np.zeros(len(cell_sizes), np.bool_), np.zeros((0, n_fits))
    if solution.levels:
        parent, is_counted = solution.levels.parent, solution.levels.stats.n > 1
        cell_sizes = np.where(is_counted[cell_lines], cell_sizes, 0.0)
        spans_clusters = sum_by_code(cell_lines, cell_sizes > 0, len(parent)) > 1
        is_spanning = spans_clusters[cell_lines]
        n_parameters = _count_level_parameters(parent, is_counted, spans_clusters, n_fits)[None]
    fits = fit_index.expand_groups(clusters.group)
    sizes = sum_by_code(fit_index.expand_groups(clusters.cell_codes), cell_sizes, len(fits))
    counts = _build_cluster_counts(
        fits,
        sizes,
        1 + solution.options.intercept,
        n_parameters,
        np.full(len(n_parameters), is_spanning.any()),
    )
    return counts, is_spanning


def count_clusters_from_rows(data: ModelData, key: KeyLevels) -> ClusterCounts:
    """Count the rows, clusters of `key` and parameters of each fit in `data`."""
    fit_index, n_groups, clusters = data.fit_index, data.groups.labels.size, key.read_all()
    fits = fit_index.expand_groups(key.group)
    sizes, n_parameters = np.empty(len(fits)), np.zeros((len(data.fixed_effects), fit_index.n_fits))
    is_spanning = np.zeros(len(data.fixed_effects), np.bool_)
    n_coefficients = np.full(fit_index.n_fits, 1 + data.options.intercept)
    for index, pair in enumerate(data.iter_pairs()):
        level_counts, is_counted = _drop_singletons(data, pair, clusters)
        codes, pair_fits = _mask_codes(clusters, is_counted), fit_index.select_offset(index)
        sizes[pair_fits] = _count_level_rows(codes, clusters, len(key.group)).n_rows
        if pair.demeaned:
            n_coefficients[pair_fits] += pair.demeaned.terms.count_controls()
        for i, (n_rows, spans_clusters) in enumerate(level_counts):
            groups = data.get_key_levels(data.fixed_effects[i]).group
            is_spanning[i] |= spans_clusters.any()
            n_parameters[i, pair_fits] = _count_level_parameters(
                groups, n_rows > 0, spans_clusters, n_groups
            )
    return _build_cluster_counts(fits, sizes, n_coefficients, n_parameters, is_spanning)


def _build_cluster_counts(
    fits: IntArray,
    sizes: FloatArray,
    n_coefficients: IntArray | int,
    n_level_parameters: FloatArray,
    is_spanning: BoolArray,
) -> ClusterCounts:
    """Aggregate by fit, given each cluster's fit index in `fits` and row count in `sizes`."""
    n_fits = n_level_parameters.shape[1]
    n_clusters = sum_by_code(fits, sizes > 0, n_fits).astype(np.int64)
    n_rows = sum_by_code(fits, sizes, n_fits)
    return ClusterCounts(
        sizes > 0, n_clusters, n_rows, n_coefficients, n_level_parameters, is_spanning
    )


def _count_level_parameters(
    parent: IntArray, is_counted: BoolArray, spans_clusters: BoolArray, size: int
) -> FloatArray:
    """Return n_levels − 1 for each `parent`, or 0 if all its levels are nested in clusters."""
    spans = sum_by_code(parent, spans_clusters, size) > 0
    return np.where(spans, sum_by_code(parent, is_counted, size) - 1.0, 0.0)


class _LevelCounts(NamedTuple):
    """Each level's row count, and whether its rows belong to more than one cluster."""

    n_rows: IntArray
    spans_clusters: BoolArray


def _count_level_rows(levels: IntArray, clusters: IntArray, size: int) -> _LevelCounts:
    counts, level_clusters = np.zeros(size, np.int64), np.full(size, UNSEEN, np.int64)
    count_level_rows(levels, clusters, counts, level_clusters, estimated_cost=len(levels) // 3)
    return _LevelCounts(counts, level_clusters == MULTIPLE_CLUSTERS)


def _drop_singletons(
    data: ModelData, pair: VariablePair, clusters: IntArray
) -> tuple[Sequence[_LevelCounts], BoolArray]:
    """Return the level counts of `pair` without singletons, and the mask of retained rows."""
    keys = [data.get_key_levels(effect) for effect in data.fixed_effects]
    levels = [key.read_all() for key in keys]
    counted = compute_used_mask(pair.read_rows(slice(0, data.n_rows)))
    while True:  # dropping a singleton can create a singleton in the other key
        level_counts = [
            _count_level_rows(_mask_codes(codes, counted), clusters, len(key.group))
            for codes, key in zip(levels, keys, strict=True)
        ]
        if not any((counts.n_rows == 1).any() for counts in level_counts):
            return level_counts, counted
        for codes, counts in zip(levels, level_counts, strict=True):
            counted &= counts.n_rows[codes] != 1


def _mask_codes(codes: IntArray, mask: BoolArray) -> IntArray:
    """Return `codes` with -1 where `mask` is False."""
    return codes if mask.all() else to_read_only(np.where(mask, codes, -1))
