"""Two-way clustered covariance (Cameron, Gelbach and Miller, 2011), with fixest's conventions.

The meat is that of the first key, plus that of the second, minus that of their intersection.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._data.model_data import ModelData, VariablePair
from ..._grouping.cells import KeyLevels
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import to_read_only
from ..._jit.parallel import thread_map
from ..._typing import BoolArray, FloatArray, IntArray
from ..lines import LineCovariance
from ..ols import OLSSolution
from .base import CovarianceEstimator, CovarianceResult, compute_sandwich_covariance
from .cluster_controls import build_clustered_regressors
from .cluster_counts import ClusterCounts, compute_small_sample_factor, count_clusters_from_rows
from .cluster_leverage import (
    REFIT_SCREEN,
    CrossClassification,
    clip_negative_codes,
    has_identifying_cluster,
    scale_all_rows,
)


class _TwoWaySums(NamedTuple):
    counts: list[ClusterCounts]  # for each key
    meats: FloatArray  # (3, 3, n_fits): by the first key, the second, and their intersection
    has_identifying_cluster: BoolArray  # (n_fits,)


class TwoWayClusteredCovariance(CovarianceEstimator):
    """CR1 for two keys in `cluster`."""

    requires_rows = requires_whole_groups = has_adjusted_df = True
    robust_to = ("unequal_variance", "autocorrelation")

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        return "two-way clustered errors (CR1)"

    def sum_rows(self, data: ModelData, lines: FloatArray) -> _TwoWaySums:
        keys = [data.get_key_levels(key) for key in data.clusters]
        counts = [count_clusters_from_rows(data, key) for key in keys]
        n_groups, n_fits = data.groups.labels.size, data.fit_index.n_fits
        meats = np.zeros((3, 3, n_fits))
        is_undefined = np.zeros(n_fits, np.bool_)
        if not all(len(key.group) for key in keys):
            return _TwoWaySums(counts, meats, is_undefined)
        # With fixed effects or controls, only the slope has a clustered standard error.
        regressors = slice(2 if data.fixed_effects or data.controls else 1, None)
        for index, pair in enumerate(data.iter_pairs()):
            fits = data.fit_index.select_offset(index)
            pair_lines = to_read_only(lines[fits])
            scores = scale_all_rows(
                data, pair, pair_lines, lambda scaled: scaled[0] * scaled[regressors]
            )
            meats[..., fits] = _compute_meats(scores, keys[0], keys[1], n_groups)
            is_undefined[fits] = _has_identifying_cluster(data, pair, pair_lines, keys, counts)
        return _TwoWaySums(counts, meats, is_undefined)

    def estimate_covariance(self, solution: OLSSolution, row_sums: _TwoWaySums) -> CovarianceResult:
        (first, second), (first_meat, second_meat, intersection_meat), is_undefined = row_sums
        lines, line_fits = solution.line_stats, solution.fit_indices
        # Levels that are nested in the clusters of either key count as no parameters.
        counts = first._replace(
            n_clusters=np.minimum(first.n_clusters, second.n_clusters),
            n_level_parameters=np.minimum(first.n_level_parameters, second.n_level_parameters),
        )
        meat = compute_small_sample_factor(counts) * (first_meat + second_meat - intersection_meat)
        first_meat = compute_small_sample_factor(first) * first_meat
        second_meat = compute_small_sample_factor(second) * second_meat
        # The difference can be negative, and a true 0 can round to a small positive value.
        is_positive = meat[2] > 1e-12 * (first_meat[2] + second_meat[2])
        larger_meat = np.where(first_meat[2] > second_meat[2], first_meat, second_meat)
        meat = np.where(is_positive, meat, larger_meat)
        is_undefined = (counts.n_clusters < 2) | is_undefined & (solution.ols_stats.stats.sse > 0)
        df = np.where(is_undefined, np.nan, counts.n_clusters - 1.0)[line_fits]
        covariance = compute_sandwich_covariance(lines, meat[:, line_fits], df)
        if solution.is_partial:
            fitted_se = np.full(len(lines), np.nan)
        else:  # the variance of the fitted value at the center has the same fallback
            first_se, second_se = (
                compute_sandwich_covariance(lines, one_way_meat, df).fitted_se
                for one_way_meat in (first_meat, second_meat)
            )
            fitted_se = covariance.fitted_se
            fitted_se = np.where(fitted_se == 0, np.maximum(first_se, second_se), fitted_se)
        return CovarianceResult(covariance._replace(fitted_se=fitted_se), counts.n_clusters)


def _has_identifying_cluster(
    data: ModelData,
    pair: VariablePair,
    lines: FloatArray,
    keys: list[KeyLevels],
    counts: list[ClusterCounts],
) -> BoolArray:
    """Return, for each group, whether `has_identifying_cluster` holds for either of `keys`."""

    def is_identified_by_key(i: int) -> BoolArray:
        regressors = build_clustered_regressors(data, pair, lines, keys[i])
        blocks = regressors.compute_blocks(REFIT_SCREEN) if regressors else None
        is_spanning = bool(counts[i].has_spanning_levels.any())
        return has_identifying_cluster(data, pair, lines, keys[i], blocks, is_spanning)

    first, second = thread_map(is_identified_by_key, range(2))
    return first | second


def _compute_meats(
    scores: FloatArray, first: KeyLevels, second: KeyLevels, n_groups: int
) -> FloatArray:
    """Compute the meat by `first`, `second` and their intersection; shape (3, 3, `n_groups`).

    `scores` has shape (2, n_rows) for the intercept and the slope, or (1, n_rows) for the slope.
    """
    first_codes, second_codes = (clip_negative_codes(key.read_all()) for key in (first, second))

    def multiply_scores(sums: list[FloatArray]) -> list[FloatArray]:
        slope = sums[-1]
        return [slope**2] if len(sums) == 1 else [sums[0] ** 2, sums[0] * slope, slope**2]

    def sum_by_key(codes: IntArray, size: int) -> list[FloatArray]:
        return multiply_scores([sum_by_code(codes, values, size) for values in scores])

    def sum_by_intersection() -> list[FloatArray]:
        cells = CrossClassification(first_codes, len(first.group), second_codes, len(second.group))
        products = multiply_scores([cells.sum_by_cell(values) for values in scores])
        return [cells.sum_by_first(values) for values in products]

    tasks = (  # the slowest starts first
        sum_by_intersection,
        lambda: sum_by_key(second_codes, len(second.group)),
        lambda: sum_by_key(first_codes, len(first.group)),
    )
    cluster_products = thread_map(lambda task: task(), tasks)[::-1]
    meats = np.zeros((3, 3, n_groups))
    for meat, products, key in zip(meats, cluster_products, (first, second, first), strict=True):
        meat[-len(products) :] = [sum_by_code(key.group, values, n_groups) for values in products]
    return meats
