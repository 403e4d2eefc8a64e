"""Run an estimator other than OLS on batches of groups, and assemble its `RegressionResults`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.model_data import ModelData
from .._jit.dispatcher import to_read_only
from .._kernels.status import EXACT_FIT, NO_RESIDUAL_DF, OK, UNDEFINED_SE, UNDEFINED_SLOPE
from .._kernels.sufficient_stats import EPSILON
from .._reductions.batches import Batch, map_batches
from .._reductions.second_pass import compute_x_range
from .._timeseries.frequency import Frequency
from .._timeseries.order import SortKey
from .._typing import BoolArray, FloatArray, IntArray
from .arrays import map_arrays, scatter_records, take_record
from .cycles import find_cycles
from .estimator_input import build_estimator_input
from .estimators.base import Estimator, EstimatorInput, EstimatorResult
from .flags import Capability, Output
from .forecast import AR1ForecastState
from .lines import FittedLines, Line, LineCovariance, StatusArray
from .ols import OLSSolution
from .results import RegressionResults, SlopeInference
from .seasonal import compute_shared_x_range, mask_short_series
from .series_steps import count_series_steps, infer_x_frequency

# At a lower `level`, the discrete rank score can give a point interval even without ties.
_MIN_LEVEL_FOR_TIES = 0.8


class _FitEstimates(NamedTuple):
    """The per-fit arrays of an `EstimatorResult`."""

    slope: FloatArray
    inference: SlopeInference
    columns: Mapping[str, FloatArray]
    # Whether all rows lie on the estimator's line; evaluated only where the OLS fit is exact.
    is_exact: BoolArray


class _LineEstimates(NamedTuple):
    """The per-line arrays of an `EstimatorResult`."""

    line: Line
    covariance: LineCovariance
    forecast: AR1ForecastState | None = None
    frequency: Frequency | None = None


class _BatchEstimates(NamedTuple):
    """The estimates of one batch, with their flat fit indices and line indices."""

    fit_indices: IntArray
    fit_estimates: _FitEstimates
    line_indices: IntArray
    line_estimates: _LineEstimates


def fit_estimator(
    data: ModelData, solution: OLSSolution, estimator: Estimator, outputs: Output
) -> RegressionResults:
    """Fit `estimator` to each group. The OLS `solution` gives initial values and failed fits."""
    if solution.seasons:
        solution = mask_short_series(
            solution, compute_x_range(data, solution.line_stats.to_kernel_table())
        )
    if estimator.requires_time_order:
        data.validate_order(estimator.time_order_option)
    fit_mask, order = solution.ols_stats.has_slope, _get_row_order(data, estimator)
    batch_estimates: list[_BatchEstimates] = []
    fit_index = data.fit_index
    for x_index in range(len(fit_index.x_names)):
        if not estimator.has_ar1_errors and (cycles := find_cycles(data, x_index)):
            x_mask = fit_index.broadcast_x(np.arange(len(fit_index.x_names)) == x_index)
            is_seasonal = x_mask & fit_index.broadcast_groups(cycles.is_seasonal)
            fit_batch = partial(_fit_batch, data, solution, estimator, outputs, cycles.row_cycles)
            batch_estimates += map_batches(data, fit_mask & is_seasonal, fit_batch, order)
            fit_mask = fit_mask & ~is_seasonal
    if fit_mask.any():
        fit_batch = partial(_fit_batch, data, solution, estimator, outputs, None)
        batch_estimates += map_batches(data, fit_mask, fit_batch, order)
    batch_estimates = batch_estimates or [_build_empty_estimates(estimator)]

    lines = solution.to_fitted_lines()
    fit_estimates = scatter_records(
        [(batch.fit_indices, batch.fit_estimates) for batch in batch_estimates],
        len(solution.status),
    )
    line_estimates = scatter_records(
        [(batch.line_indices, batch.line_estimates) for batch in batch_estimates], len(lines)
    )
    return _build_results(data, solution, lines, estimator, fit_estimates, line_estimates, outputs)


def _fit_batch(
    data: ModelData,
    solution: OLSSolution,
    estimator: Estimator,
    outputs: Output,
    cycles: FloatArray | None,
    batch: Batch,
) -> _BatchEstimates:
    """Fit `estimator` to `batch`. For seasonal levels, `cycles` has shape (data.n_rows,)."""
    assert estimator.fit
    points, lines = build_estimator_input(
        data, batch, solution, estimator, Output.COVARIANCE in outputs
    )
    frequency = None
    if estimator.requires_time_order:
        batch.validate_order(estimator.time_order_option)
        data.get_time_axis(batch.x_index).validate_steps(estimator.time_order_option)
        steps = count_series_steps(data, batch)
        points = points._replace(elapsed_periods=steps.elapsed_periods)
        if Output.X_RANGE in outputs:
            frequency = take_record(
                infer_x_frequency(data, batch, steps), points.group_lines.segment_ids
            )
    if cycles is not None:
        row_cycles = cycles[batch.indexer]
        row_cycles = row_cycles - points.groups.repeat(points.groups.min(row_cycles))
        points = points._replace(cycles=to_read_only(row_cycles.astype(np.int64)))
    result = estimator.fit(points)
    is_exact = solution.status[batch.fit_indices] == EXACT_FIT
    if is_exact.any():
        is_exact &= _is_exact_fit(points, result)
    fit_estimates, line_estimates = _split_result(points, result, is_exact)
    return _BatchEstimates(
        batch.fit_indices, fit_estimates, lines, line_estimates._replace(frequency=frequency)
    )


def _get_row_order(data: ModelData, estimator: Estimator) -> Callable[[int], SortKey | None] | None:
    """Return `get_order` for `map_batches`: by time if `estimator` requires it, else by level."""
    if estimator.requires_time_order:
        return data.get_order
    if data.levels:
        by_level = SortKey(None, data.line_groups.read(slice(0, data.n_rows)), None, None)
        return lambda x_index: by_level
    return None


def _is_exact_fit(points: EstimatorInput, result: EstimatorResult) -> BoolArray:
    """Return, per group, whether all `points` lie on `result` within their rounding error.

    OLS uses the largest row as its reference, so one extreme outlier can make any fit seem exact.
    """
    line = points.groups.segment_ids if points.line_codes is None else points.line_codes
    slope, x, y = points.groups.repeat(result.slope), result.x[line], result.y[line]
    residuals = (points.y - y) - slope * (points.x - x)
    y_magnitude = np.abs(points.y) + np.abs(y) + np.abs(points.groups.repeat(points.y_offset))
    x_magnitude = np.abs(points.x) + np.abs(x) + np.abs(points.groups.repeat(points.x_offset))
    magnitudes = y_magnitude + np.abs(slope) * x_magnitude
    # A row near 0 still inherits the rounding error of the rows that determine the line.
    geometric_mean = np.exp(points.groups.sum(np.log(magnitudes + 1e-300)) / points.n)
    exceeds_tolerance = np.abs(residuals) > 256 * EPSILON * (
        magnitudes + points.groups.repeat(geometric_mean)
    )
    return points.groups.all(~exceeds_tolerance)


def _split_result(
    points: EstimatorInput, result: EstimatorResult, is_exact: BoolArray
) -> tuple[_FitEstimates, _LineEstimates]:
    """Split `result` into per-fit and per-line records, and restore the offsets of x and y."""
    to_lines = points.group_lines.repeat

    def fill_if_none(values: FloatArray | None, like: FloatArray) -> FloatArray:
        """Return `values`, or NaN of the length of `like` if the estimator omitted them."""
        return np.full(len(like), np.nan) if values is None else values

    slope_se = fill_if_none(result.slope_se, result.slope)
    df = fill_if_none(result.df, result.slope)
    intercept_limits = result.intercept_limits
    line = Line(
        x=to_lines(points.x_offset),
        x_lo=result.x,
        y=to_lines(points.y_offset),
        y_lo=result.y,
        slope=to_lines(result.slope),
    )
    covariance = LineCovariance(
        slope_se=to_lines(slope_se) if result.band_slope_se is None else result.band_slope_se,
        fitted_se=fill_if_none(result.fitted_se, result.x),
        df=to_lines(df) if result.band_df is None else result.band_df,
        center_offset=result.center_offset,
        sigma=None if result.sigma is None else to_lines(result.sigma),
        sigma_df=None if result.sigma_df is None else to_lines(result.sigma_df),
        intercept_limits=None if intercept_limits is None else intercept_limits + points.y_offset,
    )
    inference = SlopeInference(
        slope_se, df, result.slope_limits, result.test, procedure=result.procedure
    )
    fit_estimates = _FitEstimates(result.slope, inference, dict(result.columns), is_exact)
    return fit_estimates, _LineEstimates(line, covariance, result.forecast)


def _build_empty_estimates(estimator: Estimator) -> _BatchEstimates:
    """Return zero-length estimates, so the columns of `estimator` exist if every fit fails."""
    empty, no_indices = np.empty(0), np.empty(0, np.int64)
    names = list(estimator.extra_columns)
    if Capability.SIGMA in estimator.capabilities:
        names.append("sigma")
    if Capability.KNOWN_VARIANCE in estimator.capabilities:
        names.append("chi_squared")
    fit_estimates = _FitEstimates(
        empty, SlopeInference(empty, empty), dict.fromkeys(names, empty), np.empty(0, bool)
    )
    covariance = LineCovariance(
        empty, empty, empty, sigma=empty if Capability.SIGMA in estimator.capabilities else None
    )
    line_estimates = _LineEstimates(Line(empty, empty, empty, empty, empty), covariance)
    return _BatchEstimates(no_indices, fit_estimates, no_indices, line_estimates)


def _compute_statuses(
    solution: OLSSolution, estimator: Estimator, fit_estimates: _FitEstimates
) -> StatusArray:
    """Return the OLS statuses of `solution`, updated for the `fit_estimates` of `estimator`."""
    status, has_slope = solution.status.copy(), np.isfinite(fit_estimates.slope)
    status[(status == EXACT_FIT) & ~fit_estimates.is_exact] = OK
    if Capability.KNOWN_VARIANCE in estimator.capabilities:  # inference does not use the residuals
        status[has_slope] = OK
    status[solution.ols_stats.has_slope & ~has_slope] = UNDEFINED_SLOPE
    return status


def _mask_se_by_status(se: FloatArray, status: StatusArray) -> FloatArray:
    """Return `se` with 0 where `status` is an exact fit, and NaN where only ties make it 0."""
    inexact_se = np.where(se == 0, np.nan, se)
    exact_se = np.where(np.isfinite(se), 0.0, se)
    se = np.where(status > EXACT_FIT, inexact_se, exact_se)
    return np.where(status > NO_RESIDUAL_DF, se, np.nan)


def _mask_arrays(mask: BoolArray, record: Any) -> Any:
    """Set the arrays of `record` to NaN where `mask` is False."""
    return map_arrays(lambda values: np.where(mask, values, np.nan), record)


def _build_results(
    data: ModelData,
    solution: OLSSolution,
    ols_lines: FittedLines,
    estimator: Estimator,
    fit_estimates: _FitEstimates,
    line_estimates: _LineEstimates,
    outputs: Output,
) -> RegressionResults:
    """Build results from `fit_estimates` and `line_estimates`; NaN where undefined by status."""
    status = _compute_statuses(solution, estimator, fit_estimates)
    has_slope, has_residual_df = status >= NO_RESIDUAL_DF, status > NO_RESIDUAL_DF
    inference = None
    if Output.COVARIANCE in outputs:
        unmasked = fit_estimates.inference
        has_test = False if unmasked.test is None else ~np.isnan(unmasked.test[0])
        has_no_se = np.isnan(unmasked.se) | ((unmasked.se == 0) & (unmasked.limits is None))
        status[(status == OK) & has_no_se & np.logical_not(has_test)] = UNDEFINED_SE
        has_limits = has_slope
        if estimator.kind == "quantile" and unmasked.limits is not None:
            # Ties can collapse the interval to a point, which does not measure precision.
            is_collapsed = unmasked.se == 0
            if solution.options.level >= _MIN_LEVEL_FOR_TIES:
                is_collapsed |= unmasked.limits[0] == unmasked.limits[1]
            has_limits = has_slope & ~(is_collapsed & (status == OK))
        inference = SlopeInference(
            se=_mask_se_by_status(unmasked.se, status),
            df=_mask_arrays(has_residual_df, unmasked.df),
            limits=_mask_arrays(has_limits, unmasked.limits),
            test=_mask_arrays(has_residual_df, unmasked.test),
            procedure=unmasked.procedure,
        )
    columns = dict(fit_estimates.columns)
    if Capability.CORRELATION in estimator.capabilities:
        columns["r_squared"] = solution.ols_stats.stats.ssr / solution.ols_stats.stats.sst
    return RegressionResults(
        fit_index=solution.fit_index,
        options=solution.options,
        moments=solution.moments,
        centered_stats=solution.centered_stats,
        n_coefficients=solution.ols_stats.n_coefficients,
        status=status,
        slope=_mask_arrays(has_slope, fit_estimates.slope),
        lines=_build_lines(data, ols_lines, line_estimates, status, outputs),
        estimator_columns=_mask_arrays(has_slope, columns),
        n_levels=solution.n_levels,
        inference=inference,
    )


def _build_lines(
    data: ModelData,
    ols_lines: FittedLines,
    estimates: _LineEstimates,
    fit_status: StatusArray,
    outputs: Output,
) -> FittedLines:
    """Build the lines from `estimates`. `ols_lines` supplies labels, seasons and row counts."""
    status = np.where(ols_lines.has_slope, fit_status[ols_lines.fit_indices], ols_lines.status)
    has_slope = status >= NO_RESIDUAL_DF
    line = estimates.line._replace(slope=_mask_arrays(has_slope, estimates.line.slope))
    covariance = None
    if Output.COVARIANCE in outputs:
        unmasked = estimates.covariance
        covariance = unmasked._replace(
            slope_se=_mask_se_by_status(unmasked.slope_se, status),
            fitted_se=_mask_se_by_status(unmasked.fitted_se, status),
            df=_mask_arrays(status > NO_RESIDUAL_DF, unmasked.df),
            intercept_limits=_mask_arrays(has_slope, unmasked.intercept_limits),
        )
    x_range = compute_x_range(data, line.to_kernel_table()) if Output.X_RANGE in outputs else None
    lines = replace(
        ols_lines,
        status=status,
        line=line,
        ols_stats=None,
        line_covariance=covariance,
        x_range=x_range,
        forecast=estimates.forecast,
        frequency=estimates.frequency,
    )
    if lines.seasons and x_range is not None:
        return replace(lines, x_range=compute_shared_x_range(lines, len(fit_status)))
    return lines
