"""Measure the correlation of residuals within a column's levels, and its effect on the slope."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from .._jit.dispatcher import to_read_only
from .._jit.parallel import split_chunks
from .._kernels.residual_sums import LevelSums, sum_by_level
from .._typing import BoolArray, FloatArray, IntArray
from .residuals import ResidualReader, Residuals, factorize_combinations

_ROUNDING_TOLERANCE = 1e-9
_MAX_MISSING_FRACTION = 0.1  # of the used rows, since a refit drops rows with a missing key


class ClusterStatistics(NamedTuple):
    """Statistics of one column. Levels are nested in the groups, whose sums are pooled."""

    n_levels: float  # mean per group
    # n² over the sum of the squared level sizes (the inverse Simpson index).
    n_effective_levels: float
    # The one-way ANOVA of the residuals. If the call's fixed effects make every level mean 0, the
    # test that `se_ratio` is 1.
    p_value: float
    # The adjusted R² of that ANOVA.
    partial_r2: float
    # The CR2 standard error of the slope over its HC1 standard error.
    se_ratio: float
    # The fraction of the variance of x that is between the levels.
    x_between_fraction: float
    # The change in the slope, in classical standard errors, with the column as a fixed effect.
    slope_change: float


class FrameResiduals:
    """The residuals of one x and y in frame order, with 0 in unused rows.

    In each fit, `residual` has unit variance and `q_slope` has unit norm.
    """

    def __init__(self, reader: ResidualReader, mask: BoolArray) -> None:
        data, results = reader.data, reader.results
        self.sqrt_weight, self.residual, self.q_slope, self.x, self.y = np.zeros((5, data.n_rows))

        def scatter_batch(residuals: Residuals) -> float:
            indexer, segments, df = (
                residuals.batch.indexer,
                residuals.segments,
                results.df[residuals.batch.fit_indices],
            )
            residual = np.nan_to_num(
                residuals.shape_residual * segments.repeat(np.sqrt(df)), copy=False
            )
            self.sqrt_weight[indexer], self.residual[indexer] = residuals.sqrt_weight, residual
            self.q_slope[indexer], self.x[indexer], self.y[indexer] = (
                residuals.q_slope,
                residuals.z,
                residuals.observations.y,
            )
            return float(segments.sum((residuals.q_slope * residual) ** 2) @ (segments.sizes / df))

        self._hc1_variance = sum(reader.map_batches(scatter_batch, mask))
        self.is_used = self.sqrt_weight > 0
        self.n_rows, self.n_fits = int(self.is_used.sum()), int(mask.sum())
        self._df = float(results.df[mask].sum())
        self._has_one_intercept = data.options.intercept and not results.has_levels
        self.groups = None
        if data.groups.labels.size > 1:
            self.groups = data.groups.read(slice(0, data.n_rows)) + 1

    def compute_cluster_statistics(
        self, codes: IntArray, n_levels: int
    ) -> ClusterStatistics | None:
        """Return the statistics of `codes`, or None if over `_MAX_MISSING_FRACTION` are missing.

        `codes` has shape (n_rows,), with values from 1 to `n_levels`, and 0 for a missing value.
        """
        level_sums = self._sum_by_level(codes, n_levels)
        if level_sums is None:
            return None
        sums, group = level_sums
        df_levels = len(sums.n) - self.n_fits
        df_within = self._df - df_levels
        between = (sums.weighted_residual**2 / sums.weight).sum()
        within = np.maximum(self._df - between, 0.0)
        variance_ratio = self._compute_cr2_variance(sums, group) / self._hc1_variance
        if between > _ROUNDING_TOLERANCE * self._df:
            p = special.fdtrc(df_levels, df_within, between / df_levels / (within / df_within))
        else:
            # Satterthwaite's degrees of freedom for a sum of squares with the clusters' sizes.
            df = sums.slope_slope.sum() ** 2 / (sums.slope_slope**2).sum()
            p = special.chdtrc(df, df * variance_ratio)
        x_between = (sums.weighted_slope**2 / sums.weight).sum()
        xy_between = (sums.weighted_slope * sums.weighted_residual / sums.weight).sum()
        return ClusterStatistics(
            n_levels=len(sums.n) / self.n_fits,
            n_effective_levels=float(sums.n.sum() ** 2 / (sums.n**2).sum() / self.n_fits),
            p_value=float(p),
            partial_r2=float(1 - within / max(df_within, 1.0)),
            se_ratio=float(np.sqrt(variance_ratio)),
            x_between_fraction=float(x_between / self.n_fits),
            slope_change=float(-xy_between / (self.n_fits - x_between)),
        )

    def _compute_cr2_variance(self, sums: LevelSums, group: IntArray) -> FloatArray:
        """Return the CR2 variance, dividing each cluster's score in `sums` by sqrt(1 - leverage).

        The leverage is taken along the cluster's x, which is exact if x is constant in the cluster.
        """
        leverage = sums.slope_slope
        if self._has_one_intercept:
            intercept_term = sums.weighted_slope**2 / np.bincount(group, sums.weight)[group]
            leverage = leverage + np.nan_to_num(intercept_term / sums.slope_slope)
        squares = sums.slope_residual**2 / (1 - leverage)
        return squares.sum(where=leverage < 1 - _ROUNDING_TOLERANCE)

    def _sum_by_level(self, codes: IntArray, n_levels: int) -> tuple[LevelSums, IntArray] | None:
        """Return the sums and the group of each non-empty (group, level) cell of `codes`.

        Return None if over `_MAX_MISSING_FRACTION` of `codes` are 0 (missing).
        """
        size, cells = n_levels + 1, codes
        if self.groups is not None:
            cells = np.where(codes > 0, factorize_combinations(codes + size * self.groups) + 1, 0)
            size = int(cells.max()) + 1
        sums = LevelSums(*np.zeros((len(LevelSums._fields), size)))
        for chunk in split_chunks(slice(0, len(cells))):
            rows = (
                cells[chunk].astype(np.int64),
                self.sqrt_weight[chunk],
                self.residual[chunk],
                self.q_slope[chunk],
            )
            sum_by_level(*map(to_read_only, rows), sums, estimated_cost=2 * len(cells))
        if sums.n[0] > _MAX_MISSING_FRACTION * self.n_rows:
            return None
        group = np.zeros(size, np.int64)
        if self.groups is not None:
            group[cells] = self.groups
        nonempty = slice(1, None) if sums.n[1:].all() else 1 + np.flatnonzero(sums.n[1:])
        return LevelSums._make(values[nonempty] for values in sums), group[nonempty]

    def compute_level_correlation(self, codes: IntArray, level_values: FloatArray) -> float:
        """Return the lag-1 autocorrelation of the level means, sorted by `level_values`.

        It is near 1 for a quantity such as age, and near 0 for an id. The sampling variance of the
        means is subtracted, since it would bias every result toward 0.
        """
        order, size = 1 + np.argsort(level_values), len(level_values) + 1
        weights = np.bincount(codes, self.sqrt_weight**2, size)[order]
        sums = np.bincount(codes, self.sqrt_weight * self.residual, size)[order]
        weights, means = weights[weights > 0], sums[weights > 0] / weights[weights > 0]
        between = weights @ means**2
        error_variance = (self._df - between) / (self._df - len(means))
        pair_weights = np.sqrt(weights[1:] * weights[:-1])
        covariance = pair_weights @ (means[1:] * means[:-1]) / pair_weights.sum()
        return float(covariance * weights.sum() / (between - error_variance * len(means)))

    def is_binning(self, codes: IntArray) -> bool:
        """Return True if the levels in `codes` are bins of x or of y.

        Levels with a single x each are not bins, but entities that were assigned that x.
        """
        used = self.is_used & (codes > 0)
        x_low, x_high = _compute_level_ranges(codes[used], self.x[used])
        if _are_disjoint(x_low, x_high) and 2 * (x_high > x_low).sum() > len(x_low):
            return True
        return _are_disjoint(*_compute_level_ranges(codes[used], self.y[used]))


def _compute_level_ranges(codes: IntArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the minimum and the maximum of `values` in each non-empty level."""
    size = int(codes.max()) + 1
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, codes, values)
    np.maximum.at(high, codes, values)
    return low[low <= high], high[low <= high]


def _are_disjoint(low: FloatArray, high: FloatArray) -> bool:
    """Return True if the intervals [`low`, `high`] overlap at most in their endpoints."""
    order = np.lexsort((high, low))
    low, high = low[order], high[order]
    return bool(((high[:-1] <= low[1:]) & (low[:-1] < high[1:])).all())
