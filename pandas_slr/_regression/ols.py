"""Ordinary least squares from moments, with a status per fit. Every estimator starts from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._caching import cached_property
from .._columns.scale import LINEAR
from .._data.absorption import DemeanedData
from .._data.fit_index import FitIndex, build_level_labels
from .._data.model_data import ModelData
from .._grouping.cells import CellGrouping, Cells, group_cells
from .._kernels.status import (
    NO_RESIDUAL_DF,
    NON_FINITE,
    NON_POSITIVE,
    OK,
    TOO_FEW_ROWS,
    UNDEFINED_SLOPE,
    assign_statuses,
    constrain_to_origin,
)
from .._kernels.sufficient_stats import N, X, Y
from .._options.option import Options
from .._reductions.moments import Moments, compute_moments, merge_moments, merge_stats_by_target
from .._timeseries.seasons import Seasons
from .._typing import BoolArray, FloatArray, IntArray
from .arrays import take_record
from .lines import FittedLines, Line, LineCovariance, StatusArray
from .ols_stats import OLSStats, SufficientStatsArray

_STATUS_COST = 3  # per fit, in units of the cost of one row


@dataclass(frozen=True)
class LevelStats:
    """The fixed-effect levels of all groups, with one entry per level, x and y."""

    fit_index: FitIndex
    parent: IntArray  # the index of each level's fit
    stats: SufficientStatsArray  # of the level's rows


@dataclass(frozen=True)
class OLSSolution:
    """The least-squares point estimates of each fit, without inference."""

    fit_index: FitIndex
    options: Options
    moments: Moments
    # Sums of squares about the model's center. Unlike `ols_stats`, defined for failed fits too.
    centered_stats: SufficientStatsArray
    status: StatusArray
    ols_stats: OLSStats
    levels: LevelStats | None = None
    n_levels: IntArray | None = None
    # With `within` or `cluster`: the cells, and the statistics of each cell, x and y.
    cells: Cells | None = None
    cell_stats: SufficientStatsArray | None = None
    # With `season`. Its frequency, if any, has one entry per group.
    seasons: Seasons | None = None

    @property
    def fit_indices(self) -> IntArray:
        """The index of each line's fit."""
        return np.arange(len(self.status)) if self.levels is None else self.levels.parent

    @property
    def is_partial(self) -> bool:
        """Whether the slope is adjusted for fixed effects or controls."""
        return self.n_levels is not None or self.options.controls is not None

    @property
    def line_index(self) -> FitIndex:
        return self.fit_index if self.levels is None else self.levels.fit_index

    @cached_property
    def line_stats(self) -> OLSStats:
        """The statistics of each line: one per level if there are levels, else one per fit."""
        if self.levels is None:
            return self.ols_stats
        level_stats, parent, fit_stats = self.levels.stats, self.levels.parent, self.ols_stats.stats
        stats = level_stats._replace(
            n=fit_stats.n[parent],
            sxx=fit_stats.sxx[parent],
            slope=np.where(level_stats.n > 0, fit_stats.slope[parent], np.nan),
            sse=fit_stats.sse[parent],
        )
        n_coefficients = np.broadcast_to(self.ols_stats.n_coefficients, len(self.status))
        return OLSStats(stats, n_coefficients[parent])

    def pool_lines(self, line_values: NDArray[Any]) -> NDArray[Any]:
        """Return, for each line, the sum of `line_values` over all lines of the same fit."""
        if self.levels is None:
            return line_values
        return np.bincount(self.levels.parent, line_values)[self.levels.parent]

    def to_fitted_lines(
        self, covariance: LineCovariance | None = None, x_range: FloatArray | None = None
    ) -> FittedLines:
        """Return the fitted lines, with their `covariance` and `x_range` if those are known."""
        stats = self.line_stats.stats
        status, n_rows, parent, seasons = self.status, stats.n, None, None
        if self.levels is not None:
            n_rows, parent = self.levels.stats.n, self.levels.parent
            status = np.where(n_rows > 0, status[parent], TOO_FEW_ROWS).astype(np.int8)
            seasons = take_record(self.seasons, self.fit_index.get_group(parent))
        return FittedLines(
            fit_index=self.line_index,
            confidence_level=self.options.level,
            status=status,
            line=Line(stats.x, stats.x_lo, stats.y, stats.y_lo, stats.slope),
            n_rows=n_rows,
            parent=parent,
            ols_stats=self.line_stats,
            line_covariance=covariance,
            x_range=x_range,
            seasons=seasons,
        )

    def mark_failed(self, mask: BoolArray, status: int) -> OLSSolution:
        """Return a copy in which the successful fits in `mask` have `status` and a NaN slope."""
        mask = mask & self.ols_stats.has_slope
        stats = self.ols_stats.stats
        stats = stats._replace(
            slope=np.where(mask, np.nan, stats.slope), sse=np.where(mask, np.nan, stats.sse)
        )
        return replace(
            self,
            status=np.where(mask, status, self.status).astype(np.int8),
            ols_stats=OLSStats(stats, self.ols_stats.n_coefficients),
        )


def solve_ols(data: ModelData, likelihood: bool = False) -> OLSSolution:
    """Fit `data` by least squares. `likelihood` also accumulates the log weights."""
    fit_index, options = data.fit_index, data.options
    if not data.has_absorbed_terms:
        moments = compute_moments(data, likelihood)
        if fit_index.quantiles:  # they share the moments of their pair
            moments = take_record(moments, np.arange(fit_index.n_fits) // fit_index.fits_per_pair)
        solution = solve_from_moments(fit_index, options, moments, data.cells)
        return replace(solution, seasons=data.seasons.seasons) if data.seasons else solution
    return _solve_absorbed(data, likelihood)


def _solve_absorbed(data: ModelData, likelihood: bool) -> OLSSolution:
    """Fit the residuals of x and y on the controls and the fixed effects of `data`."""
    fit_index, options = data.fit_index, data.options

    def stack_pairs(get_values: Callable[[DemeanedData], Any]) -> Any:
        return np.column_stack(list(map(get_values, data.demeaned.demeaned_pairs))).ravel()

    moments = compute_moments(replace(data, cell_groups=None), likelihood)
    # The residuals of x are already measured from `origin`.
    unshifted = fit_index._replace(x_scales=[LINEAR] * len(fit_index.x_scales))
    demeaned = solve_from_moments(unshifted, options, compute_moments(data.demeaned), data.cells)
    rank = stack_pairs(lambda pair: pair.terms.compute_rank())
    solution = _solve_demeaned(fit_index, options, moments, np.array(demeaned.centered_stats), rank)
    n_levels = stack_pairs(lambda pair: pair.terms.count_levels()) if data.fixed_effects else None
    solution = replace(
        solution, n_levels=n_levels, cells=demeaned.cells, cell_stats=demeaned.cell_stats
    ).mark_failed(~stack_pairs(lambda pair: pair.has_converged), UNDEFINED_SLOPE)
    # A non-finite control turns every residual into NaN, which would read as too few rows.
    is_non_finite = ~stack_pairs(lambda pair: pair.terms.has_finite_controls())
    status = np.where(is_non_finite, np.minimum(solution.status, NON_FINITE), solution.status)
    return replace(solution, status=status)


def solve_from_moments(
    fit_index: FitIndex,
    options: Options,
    moments: Moments,
    cells: Cells | None = None,
    min_rows: int = 0,
) -> OLSSolution:
    """Fit by least squares from `moments`, which has one entry per fit, or per cell with `cells`.

    For windows, `moments` has any number of entries, and each requires `min_rows` rows.
    """
    if cells is None:
        return _solve_single_intercept(fit_index, options, moments, min_rows)
    group_moments = merge_moments([moments], fit_index.expand_groups(cells.group), fit_index.n_fits)
    group_moments = group_moments._replace(
        row_counts=group_moments.row_counts + fit_index.broadcast_groups(cells.missing_key_counts)
    )
    if cells.within is None:
        solution = _solve_single_intercept(fit_index, options, group_moments, min_rows)
    else:
        levels = group_cells(cells, cells.within)
        solution = _solve_parallel_lines(fit_index, options, group_moments, moments, cells, levels)
    # Calendar seasons do not depend on the rows.
    seasons = Seasons(options.season) if isinstance(options.season, str) else None
    cell_stats = SufficientStatsArray._make(moments.stats)
    return replace(solution, cells=cells, cell_stats=cell_stats, seasons=seasons)


def _solve_single_intercept(
    fit_index: FitIndex, options: Options, moments: Moments, min_rows: int
) -> OLSSolution:
    centered_stats, n_fits = moments.stats, len(moments.row_counts)
    if not options.intercept:
        centered_stats = centered_stats.copy()
        origin = np.full(n_fits, fit_index.get_x_scale_attribute("origin"))
        origin_lo = np.full(n_fits, fit_index.get_x_scale_attribute("origin_lo"))
        constrain_to_origin(centered_stats, origin, origin_lo, estimated_cost=_STATUS_COST * n_fits)
    n_coefficients = 2 if options.intercept else 1
    return _build_solution(fit_index, options, moments, centered_stats, n_coefficients, min_rows)


def _solve_parallel_lines(
    fit_index: FitIndex,
    options: Options,
    group_moments: Moments,
    cell_moments: Moments,
    cells: Cells,
    levels: CellGrouping,
) -> OLSSolution:
    """Fit one slope per group and one intercept for each of `levels`, from `cell_moments`."""
    n_fits, parent = len(group_moments.row_counts), fit_index.expand_groups(levels.group)
    level_stats = merge_stats_by_target(
        cell_moments.stats, fit_index.expand_groups(levels.cell_codes), len(parent)
    )
    n_levels = np.bincount(parent, level_stats[N] > 0, n_fits).astype(np.int64)

    # With all level means set to 0, merging gives the within-level sums of squares.
    demeaned_stats = level_stats.copy()
    demeaned_stats[X : Y + 2] = 0.0
    centered_stats = merge_stats_by_target(demeaned_stats, parent, n_fits)
    solution = _solve_demeaned(fit_index, options, group_moments, centered_stats, n_levels)
    line_index = fit_index._replace(labels=build_level_labels(fit_index.labels, cells, levels))
    return replace(
        solution,
        levels=LevelStats(line_index, parent, SufficientStatsArray._make(level_stats)),
        n_levels=n_levels,
    )


def _solve_demeaned(
    fit_index: FitIndex,
    options: Options,
    moments: Moments,
    centered_stats: FloatArray,
    n_absorbed: IntArray,
) -> OLSSolution:
    """Fit `centered_stats`, from which `n_absorbed` coefficients have been absorbed."""
    # Statuses assume two coefficients, so subtract one row for each additional one.
    reduced_stats = centered_stats.copy()
    reduced_stats[N] = np.maximum(reduced_stats[N] - (n_absorbed - 1), 0)
    solution = _build_solution(fit_index, options, moments, reduced_stats, 2, 0)
    ols_stats = OLSStats(solution.ols_stats.stats._replace(n=moments.stats[N]), n_absorbed + 1)
    return replace(
        solution, centered_stats=SufficientStatsArray._make(centered_stats), ols_stats=ols_stats
    )


def _build_solution(
    fit_index: FitIndex,
    options: Options,
    moments: Moments,
    centered_stats: FloatArray,
    n_coefficients: int,
    min_rows: int,
) -> OLSSolution:
    n_fits = centered_stats.shape[1]
    status, slope, sse = np.empty(n_fits, np.int8), np.empty(n_fits), np.empty(n_fits)
    assign_statuses(
        centered_stats,
        moments.stats,
        n_coefficients,
        min_rows,
        status,
        slope,
        sse,
        estimated_cost=_STATUS_COST * n_fits,
    )
    if moments.invalid_values is not None:
        has_non_positive = moments.invalid_values[X] + moments.invalid_values[X + 1] > 0
        status[has_non_positive & (status == NON_FINITE)] = NON_POSITIVE
    if options.yerr is not None and options.xerr is None:  # known variance requires no residual df
        status[status >= NO_RESIDUAL_DF] = OK
    stats = SufficientStatsArray._make(centered_stats)
    ols_stats = OLSStats(stats._replace(slope=slope, sse=sse), n_coefficients)
    return OLSSolution(fit_index, options, moments, stats, status, ols_stats)
