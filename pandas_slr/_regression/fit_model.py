"""Fit a model to ModelData. Windows and Dask call the same steps on their own moments."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.forecast_index import extend_index
from .._data.model_data import ModelData
from .._kernels.status import OK, UNDEFINED_SE
from .._reductions.second_pass import compute_x_range
from .._typing import FloatArray
from .fit_estimator import fit_estimator
from .flags import Capability, Output
from .lines import FittedLines
from .model_spec import ModelSpec
from .ols import OLSSolution, solve_ols
from .results import RegressionResults, SlopeInference
from .seasonal import compute_shared_x_range, mask_short_series


class SecondPassStats(NamedTuple):
    """Per-line statistics that require the fitted lines. They merge by sum and by maximum."""

    covariance_sums: Any = None  # the result of `CovarianceEstimator.sum_rows`
    x_range: FloatArray | None = None


def fit_model(data: ModelData, spec: ModelSpec, outputs: Output) -> RegressionResults:
    """Fit `spec` to each group, x and y of `data`, and compute the requested `outputs`."""
    solution = solve_ols(data, Output.LIKELIHOOD in outputs)
    if spec.is_ols:
        second_pass_stats = SecondPassStats()
        if requires_second_pass(spec, outputs):
            lines = solution.line_stats.to_kernel_table()
            second_pass_stats = run_second_pass(data.demeaned, lines, spec, outputs)
        results = build_ols_results(solution, spec, outputs, second_pass_stats)
    else:
        results = fit_estimator(data, solution, spec.estimator, outputs)
    if Output.FORECAST_INDEX in outputs:
        return replace(results, next_x=extend_index(data))
    return results


def requires_second_pass(spec: ModelSpec, outputs: Output) -> bool:
    """Return whether the `outputs` of the OLS model `spec` require a second pass over the rows."""
    return _requires_covariance_sums(spec, outputs) or _requires_x_range(spec, outputs)


def _requires_covariance_sums(spec: ModelSpec, outputs: Output) -> bool:
    return spec.covariance.requires_rows and Output.COVARIANCE in outputs


def _requires_x_range(spec: ModelSpec, outputs: Output) -> bool:
    # A seasonal model counts its cycles from the range of x.
    return Output.X_RANGE in outputs or Capability.SEASONS in spec.capabilities


def run_second_pass(
    data: ModelData, lines: FloatArray, spec: ModelSpec, outputs: Output
) -> SecondPassStats:
    """Accumulate the statistics of the rows about `lines`, from `OLSStats.to_kernel_table`."""
    covariance_sums = x_range = None
    if _requires_covariance_sums(spec, outputs):
        covariance_sums = spec.covariance.sum_rows(data, lines)
    if _requires_x_range(spec, outputs):
        x_range = compute_x_range(data, lines)
    return SecondPassStats(covariance_sums, x_range)


def build_ols_results(
    solution: OLSSolution, spec: ModelSpec, outputs: Output, second_pass_stats: SecondPassStats
) -> RegressionResults:
    """Return the results of an OLS `solution`, with inference if `outputs` requests it."""
    spec.require_ols("A fit from sufficient statistics")
    covariance_sums, x_range = second_pass_stats
    if solution.seasons and x_range is not None:
        solution = mask_short_series(solution, x_range)
        x_range = compute_shared_x_range(
            solution.to_fitted_lines(x_range=x_range), len(solution.status)
        )

    status, inference = solution.status, None
    if Output.COVARIANCE in outputs:
        estimate = spec.covariance.estimate_covariance(solution, covariance_sums)
        lines = solution.to_fitted_lines(estimate.covariance, x_range)
        inference = SlopeInference(
            *_gather_slope_se_and_df(lines, len(status)),
            n_clusters=estimate.n_clusters,
            cluster_scores=estimate.cluster_scores if Output.CLUSTER_SCORES in outputs else None,
        )
        if spec.covariance.name != "classical":
            status = np.where(
                (status == OK) & np.isnan(inference.se), np.int8(UNDEFINED_SE), status
            )
    else:
        lines = solution.to_fitted_lines(x_range=x_range)
    return RegressionResults(
        fit_index=solution.fit_index,
        options=solution.options,
        moments=solution.moments,
        centered_stats=solution.centered_stats,
        n_coefficients=solution.ols_stats.n_coefficients,
        status=status,
        slope=solution.ols_stats.stats.slope,
        lines=lines,
        ols_stats=solution.ols_stats,
        n_levels=solution.n_levels,
        inference=inference,
    )


def _gather_slope_se_and_df(lines: FittedLines, n_fits: int) -> tuple[FloatArray, FloatArray]:
    """Return the slope's SE and df for each of `n_fits`, which the fit's `lines` have in common."""
    covariance = lines.covariance
    if lines.parent is None:
        return covariance.slope_se, covariance.df
    se, df = np.full((2, n_fits), np.nan)
    has_slope = lines.has_slope
    se[lines.parent[has_slope]] = covariance.slope_se[has_slope]
    df[lines.parent[has_slope]] = covariance.df[has_slope]
    return se, df
