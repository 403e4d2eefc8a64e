"""Cluster-robust covariance estimators CR1 and CR2, for one key in `cluster`.

A cluster's scores and its block of the hat matrix follow from its sufficient statistics, so no
second pass is required unless terms are absorbed. Both use the basis of `scale_row`.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._data.model_data import ModelData
from ..._data.model_keys import has_absorbed_terms
from ..._grouping.cells import CellGrouping, KeyLevels, group_cells
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import NoAllocKernel, to_read_only
from ..._kernels.influence import FULL_LEVERAGE
from ..._options.option import Options
from ..._typing import BoolArray, FloatArray, IntArray
from ..arrays import take_record
from ..lines import DIRECTIONS, LineCovariance, SatterthwaiteDF
from ..ols import OLSSolution
from ..ols_stats import SufficientStatsArray
from .base import ClusterScores, CovarianceEstimator, CovarianceResult, compute_sandwich_covariance
from .cluster_controls import MIN_EXACT_TRACE, ControlCorrection, build_clustered_regressors
from .cluster_counts import (
    ClusterCounts,
    compute_small_sample_factor,
    count_clusters_from_cells,
    count_clusters_from_rows,
)
from .cluster_leverage import REFIT_SCREEN, compute_cell_sxx_loss, has_identifying_cluster
from .cr2_dummies import iter_exact_corrections
from .cr2_fixed_effects import CR2FixedEffectCorrection, compute_cr2_correction

_CLUSTER_COST = 10  # in rows
# A cluster's terms: its two scores, and the three entries of its block of the hat matrix.
_MEAN_SCORE, _SLOPE_SCORE, _MEAN_LEVERAGE, _CROSS_LEVERAGE, _SLOPE_LEVERAGE = range(5)


class _FixedEffectTerms(NamedTuple):
    """The quantities that depend on how the fixed effects and controls intersect the clusters."""

    counts: ClusterCounts
    correction: CR2FixedEffectCorrection
    has_identifying_cluster: BoolArray  # (n_fits,)
    controls: ControlCorrection | None = None


class ClusteredCovariance(CovarianceEstimator):
    """CR1 as in fixest, or Bell and McCaffrey's (2002) CR2 with Satterthwaite's df."""

    has_adjusted_df = True
    robust_to = ("unequal_variance", "autocorrelation")

    def __init__(self, name: str, options: Options) -> None:
        super().__init__(name, options)
        # Cell statistics represent only one fixed effect, and no controls.
        self.requires_rows = self.requires_whole_groups = has_absorbed_terms(options)

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        return f"clustered errors ({self.name})"

    def sum_rows(self, data: ModelData, lines: FloatArray) -> _FixedEffectTerms:
        assert data.cells and data.cell_groups  # noqa: PT018
        clusters = KeyLevels(data.cell_groups, data.cells.group, has_missing_keys=False)
        counts = count_clusters_from_rows(data, clusters)
        is_spanning, is_cr2 = counts.has_spanning_levels, self.name == "CR2"
        stats = SufficientStatsArray._make(lines.T[: len(SufficientStatsArray._fields)])
        spanning_keys = np.flatnonzero(is_spanning & is_cr2).tolist()
        correction = compute_cr2_correction(data, clusters, stats, spanning_keys)
        is_undefined = np.zeros(len(lines), np.bool_)
        controls = None
        if data.controls and is_cr2:
            controls = ControlCorrection(
                np.empty(len(counts.is_counted)), np.empty((2, len(lines)))
            )
        for index, pair in enumerate(data.iter_pairs()):
            fits = data.fit_index.select_offset(index)
            pair_lines = to_read_only(lines[fits])
            regressors = build_clustered_regressors(data, pair, pair_lines, clusters)
            min_trace = MIN_EXACT_TRACE if is_cr2 else REFIT_SCREEN
            blocks = regressors.compute_blocks(min_trace) if regressors else None
            is_undefined[fits] = has_identifying_cluster(
                data, pair, pair_lines, clusters, blocks, bool(is_spanning.any())
            )
            if not (controls and regressors and blocks):
                continue
            extra_score, moments = controls.extra_score[fits], controls.moments[:, fits]
            extra_score[:], moments[:] = regressors.compute_correction(blocks)
            inputs = data.demeaned_pairs[index], take_record(stats, fits), clusters
            for mask, exact in iter_exact_corrections(
                data, *inputs, blocks.max_leverage, is_spanning
            ):
                is_exact = mask[clusters.group]
                extra_score[is_exact] = exact.extra_score[is_exact]
                moments[:, mask] = exact.moments[:, mask]
                for values in correction:  # `exact` includes the fixed effects
                    values[fits][is_exact] = 0.0
        return _FixedEffectTerms(counts, correction, is_undefined, controls)

    def estimate_covariance(
        self, solution: OLSSolution, row_sums: _FixedEffectTerms | None
    ) -> CovarianceResult:
        assert solution.cells and solution.cells.cluster  # noqa: PT018
        fit_index, lines, line_fits = solution.fit_index, solution.line_stats, solution.fit_indices
        n_fits, stats, is_cr2 = len(solution.status), solution.ols_stats.stats, self.name == "CR2"
        clusters = group_cells(solution.cells, solution.cells.cluster)
        fits = fit_index.expand_groups(clusters.group)
        terms, effect_terms = _compute_cluster_terms(solution, clusters, row_sums, is_cr2)
        meat, mean, half_variance = _sum_over_clusters(terms, fits, n_fits, is_cr2)
        counts, correction, is_undefined, controls = effect_terms
        if controls:
            mean[0], half_variance[0] = controls.moments
        if is_cr2:
            # Intercepts that span clusters consume a fraction of the degrees of freedom.
            df_fraction = 1 - sum_by_code(fits, correction.absorbed_fraction, n_fits)
            df = np.maximum(df_fraction * mean[0] ** 2 / half_variance[0], 1.0)
            factor = np.ones(n_fits)
        else:
            factor, df = compute_small_sample_factor(counts), counts.n_clusters - 1.0
        # An exact fit keeps its standard error of 0, unless no cluster's score has any variance.
        is_defined = (counts.n_clusters > 1) & (mean[0] > 1e-9) & ~(is_undefined & (stats.sse > 0))
        df = np.where(is_defined, df, np.nan)[line_fits]
        covariance = compute_sandwich_covariance(lines, (factor * meat)[:, line_fits], df)
        if solution.is_partial:
            covariance = covariance._replace(fitted_se=np.full(len(lines), np.nan))
        elif is_cr2:
            x_std = np.sqrt(lines.stats.sxx / lines.stats.weight)
            satterthwaite_df = SatterthwaiteDF(mean, half_variance, x_std)
            covariance = covariance._replace(satterthwaite_df=satterthwaite_df)

        used = np.flatnonzero(counts.is_counted)
        slope_scale = np.sqrt(factor * stats.sse) / np.sqrt(stats.sxx)
        keys = clusters.values.take(fit_index.get_group(used)).reset_index(drop=True)
        scores = terms[_SLOPE_SCORE, used] * slope_scale[fits[used]]
        return CovarianceResult(
            covariance, counts.n_clusters, ClusterScores(fits[used], keys, scores)
        )


def _compute_cluster_terms(
    solution: OLSSolution,
    clusters: CellGrouping,
    effect_terms: _FixedEffectTerms | None,
    is_cr2: bool,
) -> tuple[FloatArray, _FixedEffectTerms]:
    """Sum the cells of `solution` by `clusters` into an array of shape (5, n_clusters).

    If `effect_terms` is None, it is computed from the cells too. If `is_cr2`, the slope scores are
    corrected for intercepts that span clusters.
    """
    cells, cell_stats, fit_index = solution.cells, solution.cell_stats, solution.fit_index
    assert cells and cell_stats  # noqa: PT018
    cell_clusters = fit_index.expand_groups(clusters.cell_codes)
    fits = fit_index.expand_groups(clusters.group)
    cell_lines = fit_index.expand_groups(
        group_cells(cells, cells.within).cell_codes if cells.within else cells.group
    )
    cell = _compute_cell_terms(cell_stats, take_record(solution.line_stats.stats, cell_lines))

    def sum_by_cluster(cell_values: FloatArray) -> FloatArray:
        return sum_by_code(cell_clusters, cell_values, len(fits))

    terms, cross_leverage = np.zeros((5, len(fits))), cell.q_intercept * cell.q_slope
    terms[_SLOPE_SCORE] = sum_by_cluster(cell.residual * cell.q_slope + cell.within_score)
    terms[_SLOPE_LEVERAGE] = sxx_fraction = sum_by_cluster(cell.q_slope**2 + cell.within_leverage)
    if not solution.is_partial:  # other intercepts have no clustered standard error
        terms[_MEAN_SCORE] = sum_by_cluster(cell.residual * cell.q_intercept)
        terms[_MEAN_LEVERAGE] = sum_by_cluster(cell.q_intercept**2)
        terms[_CROSS_LEVERAGE] = sum_by_cluster(cross_leverage)
    if effect_terms is None:
        counts, spans = count_clusters_from_cells(solution, clusters, cell_stats.n, cell_lines)
        excess = np.where(spans, 1 / np.sqrt(1 - cell.q_intercept**2) - 1, 0.0)
        correction = CR2FixedEffectCorrection(
            extra_score=sum_by_cluster(excess * cell.q_slope * cell.residual),
            extra_leverage=sum_by_cluster(excess * cell.q_slope**2),
            absorbed_fraction=sum_by_cluster(spans * cross_leverage**2),
        )
        cell_loss = compute_cell_sxx_loss(cross_leverage, cell.q_intercept**2)
        is_identifying = sxx_fraction + sum_by_cluster(cell_loss) >= FULL_LEVERAGE
        is_undefined = sum_by_code(fits, is_identifying, len(solution.status)) > 0
        effect_terms = _FixedEffectTerms(counts, correction, is_undefined)
    correction = effect_terms.correction
    if effect_terms.controls:
        terms[_SLOPE_SCORE] += effect_terms.controls.extra_score
    if is_cr2 and correction.absorbed_fraction.any():
        terms[_SLOPE_SCORE] += correction.extra_score
        leverage = (sxx_fraction + correction.extra_leverage) ** 2 / sxx_fraction
        terms[_SLOPE_SCORE] *= _compute_bias_correction(sxx_fraction, leverage)
    return terms, effect_terms


class _CellTerms(NamedTuple):
    """Each cell in the units of `scale_row`; 0 for an empty cell.

    The cell mean acts as one weighted row. The variation of x within the cell adds `within_score`
    to the slope score and `within_leverage` to its leverage.
    """

    residual: FloatArray
    q_intercept: FloatArray
    q_slope: FloatArray
    within_score: FloatArray
    within_leverage: FloatArray


def _compute_cell_terms(cell: SufficientStatsArray, line: SufficientStatsArray) -> _CellTerms:
    dx = line.center_x(cell.x, cell.x_lo)
    mean_residual = (cell.y - line.y) + (cell.y_lo - line.y_lo) - line.slope * dx
    root_weight, root_sxx, root_sse = map(np.sqrt, (cell.weight, line.sxx, line.sse))
    sxx_fraction = cell.sxx / line.sxx
    terms = _CellTerms(
        residual=root_weight * mean_residual / root_sse,
        q_intercept=root_weight / np.sqrt(line.weight),
        q_slope=root_weight * dx / root_sxx,
        within_score=sxx_fraction * (cell.slope - line.slope) * root_sxx / root_sse,
        within_leverage=sxx_fraction,
    )
    return _CellTerms._make(np.where(cell.n > 0, values, 0.0) for values in terms)


def _compute_bias_correction(sxx_fraction: FloatArray, leverage: FloatArray) -> FloatArray:
    """Compute the additional factor on a cluster's CR2 score if its levels span clusters.

    With independent errors, the expected squared score is biased by the factor 1 − `leverage`. The
    standard adjustment corrects only for 1 − `sxx_fraction`.
    """
    factor = np.where(leverage < FULL_LEVERAGE, np.sqrt((1 - sxx_fraction) / (1 - leverage)), 0.0)
    return np.where(sxx_fraction > 0, factor, 1.0)


def _sum_over_clusters(
    terms: FloatArray, fits: IntArray, n_fits: int, is_cr2: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Sum `terms` by `fits` into the meat and two moments of `_accumulate_clusters`, fits last."""
    meat, moments = np.zeros((n_fits, 3)), np.zeros((n_fits, 2, len(DIRECTIONS)))
    outputs = np.zeros((n_fits, len(DIRECTIONS), 3)), meat, moments
    directions = to_read_only([np.sin(DIRECTIONS), np.cos(DIRECTIONS)])
    cost = _CLUSTER_COST * len(fits)
    _accumulate_clusters(
        terms, to_read_only(fits), directions, is_cr2, *outputs, estimated_cost=cost
    )
    return meat.T, moments[:, 0].T, moments[:, 1].T


@NoAllocKernel
def _accumulate_clusters(
    terms: FloatArray,
    fits: IntArray,
    directions: FloatArray,
    is_cr2: bool,
    prefix_sums: FloatArray,
    meat: FloatArray,
    moments: FloatArray,
) -> None:
    """Add each cluster to its fit's sums, as Bell and McCaffrey (2002) define them.

    CR2 multiplies a cluster's residuals by (I − H)^(−1/2), where H is its block of the hat matrix.
    H has rank 2, so that is a scaling along each eigenvector of a 2 × 2 matrix.

    Parameters
    ----------
    terms : float array of shape (5, n_clusters)
        If `is_cr2`, the slope scores are replaced by the adjusted ones.
    fits : int array of shape (n_clusters,)
        Fit of each cluster.
    directions : float array of shape (2, n_directions)
        Unit vectors in the plane of intercept and slope.
    prefix_sums : float array of shape (n_fits, n_directions, 3)
        Workspace, zero on entry.
    meat : float array of shape (n_fits, 3)
        Output.
    moments : float array of shape (n_fits, 2, n_directions)
        Output: the mean and half the variance of the variance estimate in each direction.
    """
    for i in range(len(fits)):
        fit, a, b, c = fits[i], terms[2, i], terms[3, i], terms[4, i]
        # The eigenvectors of [[a, b], [b, c]] are (u, v) and (-v, u).
        half, radius = (a - c) / 2, np.sqrt((a - c) * (a - c) / 4 + b * b)
        u, v = (half + radius, b) if half >= 0 else (b, radius - half)
        length = np.sqrt(u * u + v * v)
        u, v = (u / length, v / length) if length > 0 else (1.0, 0.0)
        large, small = (a + c) / 2 + radius, max((a + c) / 2 - radius, 0.0)
        major_scale = 1 / math.sqrt(1 - large) if large < FULL_LEVERAGE else 0.0
        minor_scale = 1 / math.sqrt(1 - small) if small < FULL_LEVERAGE else 0.0
        mean, slope = terms[0, i], terms[1, i]
        if is_cr2:
            major, minor = (
                major_scale * (u * mean + v * slope),
                minor_scale * (u * slope - v * mean),
            )
            mean, slope = u * major - v * minor, v * major + u * minor
            terms[1, i] = slope
        meat[fit, 0] += mean * mean
        meat[fit, 1] += mean * slope
        meat[fit, 2] += slope * slope
        for k in range(directions.shape[1]):
            major = major_scale * (u * directions[0, k] + v * directions[1, k])
            minor = minor_scale * (u * directions[1, k] - v * directions[0, k])
            # The variance of this cluster's score. Its covariance with another's is minus the
            # product of their vectors (p, q).
            variance = large * (1 - large) * major * major + small * (1 - small) * minor * minor
            p, q = u * large * major - v * small * minor, v * large * major + u * small * minor
            # Pair with preceding clusters only: subtracting a cluster's term from the sum over all
            # clusters would cancel catastrophically if it has most of the leverage.
            pp, pq, qq = prefix_sums[fit, k, 0], prefix_sums[fit, k, 1], prefix_sums[fit, k, 2]
            moments[fit, 0, k] += variance
            moments[fit, 1, k] += variance * variance + 2 * (
                p * p * pp + 2 * p * q * pq + q * q * qq
            )
            prefix_sums[fit, k, 0] = pp + p * p
            prefix_sums[fit, k, 1] = pq + p * q
            prefix_sums[fit, k, 2] = qq + q * q
