"""Heteroskedasticity- and autocorrelation-consistent (HAC) covariance estimators.

Each group's scores form one time series. Scores that share a time are summed first, which also
allows for correlation between the units of a panel (Driscoll and Kraay, 1998).
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.model_data import ModelData
from ..._grouping.segments import Segments
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import NoAllocKernel, register_inline, to_read_only
from ..._kernels.influence import scale_rows
from ..._options.option import Options
from ..._reductions.batches import Batch, map_batches
from ..._reductions.second_pass import ROW_COST
from ..._typing import FloatArray, IntArray
from ..lines import LineCovariance
from ..ols import OLSSolution
from .base import CovarianceEstimator, CovarianceResult, compute_sandwich_covariance
from .cosine_transform import (
    NestedCodes,
    count_cosines,
    iter_group_transforms,
    iter_level_transforms,
)

# Each level has a series over all periods of its group. This limits levels × periods / rows.
MAX_LEVELS = 1_000
# Rows of the table that `sum_rows` returns. The first three are the meat before its division.
_MEAT_SLOPE, _DIVISOR, _N_PERIODS, _N_SUMS = range(2, 6)


class _Scores(NamedTuple):
    """The scores of a batch, whose rows are in time order within each of `segments`."""

    segments: Segments
    periods: NestedCodes
    levels: NestedCodes  # one for each group, without fixed effects
    intercept: FloatArray  # (n_rows,)
    slope: FloatArray  # (n_periods,)


class _HACCovariance(CovarianceEstimator):
    """Base class that reads each group's scores as a time series."""

    requires_rows = requires_whole_groups = True
    robust_to = ("unequal_variance", "autocorrelation")

    def compute_meat(self, scores: _Scores) -> FloatArray:
        """Compute each level's meat from `scores`, before its division by `compute_divisor`.

        The result has shape (3, n_levels), for intercept², intercept·slope and slope². The last is
        0 except in each group's first level.
        """
        raise NotImplementedError

    def compute_divisor(
        self, data: ModelData, batch: Batch, periods: NestedCodes, scaled: FloatArray
    ) -> FloatArray:
        """Compute each group's divisor from `scaled`, the output of `scale_rows`."""
        raise NotImplementedError

    def compute_df(self, n_periods: FloatArray, n_rows: FloatArray) -> FloatArray:
        """Compute the slope's df from `n_periods` and `n_rows`, before the residual df caps it."""
        raise NotImplementedError

    def sum_rows(self, data: ModelData, lines: FloatArray) -> FloatArray:
        n_groups = data.groups.labels.size
        line_groups = np.arange(n_groups) if data.levels is None else data.levels.group
        line_fits = data.fit_index.expand_groups(line_groups)
        has_slope = sum_by_code(line_fits, ~np.isnan(lines[:, 0]), data.fit_index.n_fits) > 0
        sums = np.zeros((_N_SUMS, len(lines)))
        line_offsets = line_groups.searchsorted(np.arange(n_groups + 1))
        data.validate_order("se='HAC'", allow_repeats=True)
        write_sums = partial(self._write_batch_sums, data, lines, line_offsets, sums)
        map_batches(data, has_slope, write_sums, data.get_order)
        return sums

    def _write_batch_sums(
        self,
        data: ModelData,
        lines: FloatArray,
        line_offsets: IntArray,
        sums: FloatArray,
        batch: Batch,
    ) -> None:
        """Fill the columns of `sums` for `batch`. A fit's totals are stored in its first line."""
        periods, fit_index = _find_periods(batch), data.fit_index
        groups = fit_index.get_group(batch.fit_indices)
        first_lines, n_levels = line_offsets[groups], np.diff(line_offsets)[groups]
        _validate_level_count(data.options, n_levels, periods, batch)
        line_codes = data.line_groups.read(batch.indexer)
        scaled = np.empty((3, len(line_codes)))
        codes = to_read_only(fit_index.ravel(line_codes, batch.pair_index))
        scale_rows(batch.rows, codes, lines, scaled, estimated_cost=ROW_COST * data.n_rows)
        residual, q_intercept, q_slope = scaled

        levels = _number_levels(line_codes, first_lines, n_levels, batch.segments)
        scores = residual * q_intercept, periods.sum(residual * q_slope)
        meat = self.compute_meat(_Scores(batch.segments, periods, levels, *scores))
        level_lines = np.arange(levels.offsets[-1]) + np.repeat(
            first_lines - levels.offsets[:-1], n_levels
        )
        sums[:_DIVISOR, fit_index.ravel(level_lines, batch.pair_index)] = meat
        columns = fit_index.ravel(first_lines, batch.pair_index)
        sums[_DIVISOR, columns] = self.compute_divisor(data, batch, periods, scaled)
        sums[_N_PERIODS, columns] = np.diff(periods.offsets)

    def estimate_covariance(self, solution: OLSSolution, row_sums: FloatArray) -> CovarianceResult:
        lines, (meat_mean, meat_cross, *fit_totals) = solution.line_stats, row_sums
        meat_slope, divisor, n_periods = map(solution.pool_lines, fit_totals)
        meat = np.array([meat_mean, meat_cross, meat_slope]) / divisor
        df = np.minimum(self.compute_df(n_periods, lines.stats.n), lines.df)
        # A line through as many period means as it has coefficients leaves every score sum at 0.
        df[(n_periods <= 1 + solution.options.intercept) | (df < 1)] = np.nan
        covariance = compute_sandwich_covariance(lines, meat, df)
        has_repeats = lines.has_slope & (n_periods < lines.stats.n)
        return CovarianceResult(covariance._replace(is_driscoll_kraay=has_repeats))


class NeweyWestCovariance(_HACCovariance):
    """Newey and West's (1987) estimator, with Bartlett weights over `lags` lags.

    With repeated times the test has n_periods − 1 degrees of freedom, as in fixest.
    """

    def __init__(self, name: str, options: Options) -> None:
        super().__init__(name, options)
        self.lags = options.lags or 0

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        name = _format_procedure("Newey-West", covariance)
        return f"{name}, {self.lags} {'lag' if self.lags == 1 else 'lags'}"

    def compute_meat(self, scores: _Scores) -> FloatArray:
        meat = np.zeros((3, scores.levels.offsets[-1]))
        inputs = (
            to_read_only(scores.segments.offsets),
            *map(to_read_only, (*scores.periods, *scores.levels, scores.intercept, scores.slope)),
        )
        workspace, cost = np.zeros((2, meat.shape[1])), ROW_COST * len(scores.intercept)
        _sum_bartlett(*inputs, float(self.lags), workspace, meat, estimated_cost=cost)
        return meat

    def compute_divisor(
        self, data: ModelData, batch: Batch, periods: NestedCodes, scaled: FloatArray
    ) -> FloatArray:
        return np.full(len(batch.fit_indices), self.lags + 1.0)

    def compute_df(self, n_periods: FloatArray, n_rows: FloatArray) -> FloatArray:
        return np.where(n_periods < n_rows, n_periods - 1, np.inf)


class EWCCovariance(_HACCovariance):
    """The equal-weighted cosine estimator of Lazarus, Lewis, Stock and Watson (2018).

    The fit removes low-frequency components from the residuals. The meat is therefore divided not
    by the number of cosines but by the expected value of its slope term under independent errors.
    For a unit-norm cosine c and orthonormal regressors m (intercepts and controls) and s (slope),
    that is Σc²s² − Σ_m (Σcsm)² − (Σcs²)².
    """

    has_adjusted_df = True

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        return _format_procedure("HAC", covariance)

    def compute_meat(self, scores: _Scores) -> FloatArray:
        segments, periods, levels = scores.segments, scores.periods, scores.levels
        meat, level_groups = np.zeros((3, levels.offsets[-1])), Segments(levels.offsets).segment_ids
        # The slope's coefficients are stored at the indices of each group's first periods.
        slope = np.empty(len(scores.slope))
        for groups, n_cosines, transform in iter_group_transforms(periods.offsets, scores.slope):
            coefficients = transform[:, 1 : n_cosines + 1]
            slope[periods.offsets[groups, None] + np.arange(n_cosines)] = coefficients
            meat[_MEAT_SLOPE, levels.offsets[groups]] = np.sum(coefficients**2, axis=1)
        for codes, intercept in iter_level_transforms(segments, periods, levels, scores.intercept):
            indices = periods.offsets[level_groups[codes], None] + np.arange(intercept.shape[1])
            meat[0, codes] = np.sum(intercept**2, axis=1)
            meat[1, codes] = np.sum(intercept * slope[indices], axis=1)
        return meat

    def compute_divisor(
        self, data: ModelData, batch: Batch, periods: NestedCodes, scaled: FloatArray
    ) -> FloatArray:
        divisor, leverage = np.empty(len(batch.fit_indices)), periods.sum(scaled[2] ** 2)
        for groups, n_cosines, coefficients in iter_group_transforms(periods.offsets, leverage):
            # A squared cosine is a cosine of twice the frequency, which is aliased beyond n.
            n, frequencies = coefficients.shape[-1], 2 * np.arange(1, n_cosines + 1)
            aliased = np.minimum(n - np.abs(n - frequencies), n - 1)
            doubled = coefficients[:, aliased] * np.sign(n - frequencies)
            expected = 1 / n + doubled / np.sqrt(2 * n) - coefficients[:, 1 : n_cosines + 1] ** 2
            divisor[groups] = expected.sum(axis=-1)
        return divisor - _compute_intercept_projection(data, batch, periods, scaled)

    def compute_df(self, n_periods: FloatArray, n_rows: FloatArray) -> FloatArray:
        return np.minimum(
            count_cosines(n_periods), np.where(n_periods < n_rows, n_periods - 2, np.inf)
        )


def _format_procedure(series_name: str, covariance: LineCovariance | None) -> str:
    """Name the procedure that produced `covariance`: `series_name`, Driscoll-Kraay, or both."""
    is_panel = covariance.is_driscoll_kraay if covariance else None
    if covariance is None or is_panel is None or not is_panel.any():
        return f"{series_name} errors"
    if (is_panel | np.isnan(covariance.slope_se)).all():
        return "Driscoll-Kraay errors"
    return f"{series_name} errors (Driscoll-Kraay where times repeat)"


def _find_periods(batch: Batch) -> NestedCodes:
    """Factorize the times of `batch`. Without a sort key, each row is a period."""
    n_rows = batch.segments.offsets[-1]
    if batch.order is None:
        return NestedCodes(np.arange(n_rows), batch.segments.offsets)
    batch.order.validate_no_missing(batch.indexer, "se='HAC'")
    times, is_first = batch.order.values[batch.indexer], np.ones(n_rows + 1, np.bool_)
    is_first[1:-1] = times[1:] != times[:-1]
    is_first[batch.segments.offsets] = True
    codes = np.cumsum(is_first) - 1
    return NestedCodes(codes[:-1], to_read_only(codes[batch.segments.offsets]))


def _number_levels(
    codes: IntArray, first_codes: IntArray, n_levels: IntArray, segments: Segments
) -> NestedCodes:
    """Renumber `codes`, of which each of `segments` has `n_levels` from `first_codes`."""
    offsets = Segments.from_sizes(n_levels).offsets
    shifts = offsets[:-1] - first_codes
    return NestedCodes(codes + segments.repeat(shifts) if shifts.any() else codes, offsets)


def _validate_level_count(
    options: Options, n_levels: IntArray, periods: NestedCodes, batch: Batch
) -> None:
    """Raise ValueError if a group's `n_levels` exceeds `MAX_LEVELS` times its rows per period."""
    limits = MAX_LEVELS * batch.segments.sizes // np.diff(periods.offsets)
    if (n_levels <= limits).all():
        return
    group = np.argmax(n_levels > limits)
    prefix, count = f"se='HAC' supports at most {limits[group]:,}", f"{n_levels[group]:,}"
    if options.season is not None:
        raise ValueError(
            f"{prefix} seasons in a group, but season={options.season!r} has {count}. Use a "
            "shorter cycle, aggregate the rows to a coarser frequency, or use method='ar1'."
        )
    raise ValueError(
        f"{prefix} levels of `within` in this group; got {count}. For many subjects, pass the "
        "same key as `cluster`."
    )


def _compute_intercept_projection(
    data: ModelData, batch: Batch, periods: NestedCodes, scaled: FloatArray
) -> FloatArray:
    """Compute Σ_m (Σcsm)² of `EWCCovariance`, summed over cosines, for each group of `batch`.

    With two fixed effects the regressors m are not orthogonal. A panel then takes the larger of
    the two keys' sums, which is a lower bound, and exact if it is balanced and one key is the time.
    """
    _, q_intercept, q_slope = scaled
    segments = batch.segments

    def find_levels(codes: IntArray) -> NestedCodes:
        first_codes = segments.min(codes)
        return _number_levels(codes, first_codes, segments.max(codes) - first_codes + 1, segments)

    def project(levels: NestedCodes, values: FloatArray) -> FloatArray:
        squares = np.empty(levels.offsets[-1])
        for codes, coefficients in iter_level_transforms(segments, periods, levels, values):
            squares[codes] = np.sum(coefficients**2, axis=1)
        return Segments(levels.offsets).sum(squares)

    lines = find_levels(data.line_groups.read(batch.indexer))
    projection = project(lines, q_intercept * q_slope)
    if batch.pair.demeaned is None:
        return projection
    uses_keys = (np.diff(periods.offsets) < segments.sizes) | (not data.is_two_way)
    for key in data.fixed_effects if uses_keys.any() else ():
        levels = find_levels(data.get_key_levels(key).row_levels.read(batch.indexer))
        level_periods = np.empty(levels.offsets[-1], np.int64)
        level_periods[levels.codes] = periods.codes
        if (level_periods[levels.codes] == periods.codes).all():  # c is constant, so Σsm is 0
            continue
        _validate_level_count(data.options, np.diff(levels.offsets) * uses_keys, periods, batch)
        level_norms = np.sqrt(sum_by_code(levels.codes, q_intercept**2, len(level_periods)))
        key_projection = project(levels, q_intercept * q_slope / level_norms[levels.codes])
        projection = np.maximum(projection, key_projection * uses_keys)
    if basis := batch.pair.demeaned.terms.controls:
        for q_control in basis.read_orthonormal(batch.indexer):
            projection += project(lines, q_control * q_slope)
    return projection


@register_inline
def _update_moving_sum(
    level: int, change: float, step: int, slope_total: float, state: FloatArray, meat: FloatArray
) -> None:
    """Add the terms of `level` since its moving sum last changed, then add `change` to that sum."""
    meat[0, level] += state[0, level] * state[0, level] * (step - state[1, level])
    meat[1, level] -= change * slope_total
    state[0, level] += change
    state[1, level] = step


@NoAllocKernel
def _sum_bartlett(
    row_offsets: IntArray,
    periods: IntArray,
    period_offsets: IntArray,
    levels: IntArray,
    level_offsets: IntArray,
    intercept_scores: FloatArray,
    slope_scores: FloatArray,
    lags: float,
    state: FloatArray,
    meat: FloatArray,
) -> None:
    """Write the Bartlett-weighted meat, times `lags` + 1. The inputs are the fields of `_Scores`.

    The weighted sum over all lags equals the sum of squares of the scores' moving sums. A level's
    moving sum changes only where one of its rows enters or leaves the window, so the cost grows
    with neither `lags` nor the number of levels.

    Parameters
    ----------
    state : float array of shape (2, n_levels)
        Workspace, zero on entry: each level's moving sum, and the step at which it last changed.
    meat : float array of shape (3, n_levels)
        Output, zero on entry.
    """
    for group in range(len(row_offsets) - 1):
        start, stop = period_offsets[group], period_offsets[group + 1]
        entering = leaving = row_offsets[group]
        # Longer moving sums would only repeat the sum of all scores, which is zero.
        width = int(min(lags + 1.0, stop - start))
        slope_sum = slope_total = slope_squares = 0.0
        for step in range(start, stop + width):
            while entering < row_offsets[group + 1] and periods[entering] == step:
                change = intercept_scores[entering]
                _update_moving_sum(levels[entering], change, step, slope_total, state, meat)
                entering += 1
            while leaving < entering and periods[leaving] == step - width:
                change = -intercept_scores[leaving]
                _update_moving_sum(levels[leaving], change, step, slope_total, state, meat)
                leaving += 1
            if step < stop:
                slope_sum += slope_scores[step]
            if step - width >= start:
                slope_sum -= slope_scores[step - width]
            slope_total += slope_sum
            slope_squares += slope_sum * slope_sum
        meat[_MEAT_SLOPE, level_offsets[group]] = slope_squares
