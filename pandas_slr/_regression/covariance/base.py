"""The covariance estimator interface, the homoskedastic estimators and the sandwich formula."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from ..._data.model_data import ModelData
from ..._options.option import Options
from ..._typing import FloatArray, IntArray
from ..lines import LineCovariance
from ..ols import OLSSolution
from ..ols_stats import OLSStats


class ClusterScores(NamedTuple):
    """The slope score of each cluster of each fit. A fit's squared scores sum to its variance."""

    fit: IntArray
    key: pd.Series[Any]  # the cluster's label
    score: FloatArray  # in the units of the slope, on the fit's scales


class CovarianceResult(NamedTuple):
    """The output of `CovarianceEstimator.estimate_covariance`."""

    covariance: LineCovariance  # of each line
    n_clusters: IntArray | None = None  # of each fit
    cluster_scores: ClusterScores | None = None


class CovarianceEstimator:
    """Base class of the covariance estimators for least squares. `name` is the value of `se`."""

    requires_rows: bool = False
    requires_whole_groups: bool = False
    # Whether the slope's degrees of freedom differ from the residuals' in every call.
    has_adjusted_df: ClassVar[bool] = False
    # The violations in `diagnose` under which the estimator remains valid.
    robust_to: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str, options: Options) -> None:
        self.name = name

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        """Name the procedure for summaries and captions. For HAC it depends on `covariance`."""
        return f"{self.name} errors"

    def sum_rows(self, data: ModelData, lines: FloatArray) -> Any:
        """Reduce the rows of `data` to the input of `estimate_covariance`.

        `lines` is the output of `OLSStats.to_kernel_table`. Unless `requires_whole_groups`, the
        result is an array of shape (..., n_lines) that is additive over disjoint sets of rows.
        """
        raise NotImplementedError

    def estimate_covariance(self, solution: OLSSolution, row_sums: Any) -> CovarianceResult:
        """Estimate the covariance of `solution`. `row_sums` is None unless `requires_rows`."""
        raise NotImplementedError


class HomoskedasticCovariance(CovarianceEstimator):
    """The classical estimator s²(XᵀWX)⁻¹."""

    def estimate_covariance(self, solution: OLSSolution, row_sums: None) -> CovarianceResult:
        lines = solution.line_stats
        return CovarianceResult(
            _compute_homoskedastic_covariance(lines, np.sqrt(lines.mse), lines.df)
        )


class KnownVarianceCovariance(CovarianceEstimator):
    """The estimator (XᵀWX)⁻¹ for `yerr`, whose weights are inverse variances, so that σ = 1."""

    has_adjusted_df = True

    def format_description(self, covariance: LineCovariance | None = None) -> str:
        return "known errors"

    def estimate_covariance(self, solution: OLSSolution, row_sums: None) -> CovarianceResult:
        lines = solution.line_stats
        sigma = np.where(lines.has_slope, 1.0, np.nan)
        return CovarianceResult(_compute_homoskedastic_covariance(lines, sigma, df=sigma * np.inf))


def _compute_homoskedastic_covariance(
    lines: OLSStats, sigma: FloatArray, df: FloatArray
) -> LineCovariance:
    stats = lines.stats
    return LineCovariance(
        sigma / np.sqrt(stats.sxx), sigma / np.sqrt(stats.weight), df, sigma=sigma
    )


def compute_sandwich_covariance(
    lines: OLSStats, meat: FloatArray, df: FloatArray | None = None
) -> LineCovariance:
    """Compute the covariance of each of `lines` from the `meat` of a sandwich estimator.

    A score is a row's residual times its orthonormal regressor, both from `scale_row`. In that
    basis the bread is the identity.

    Parameters
    ----------
    meat : float array of shape (3, n_lines)
        Summed score products intercept², intercept·slope and slope². The last is summed over all
        levels of the line's fit.
    df : float array of shape (n_lines,), optional
        Degrees of freedom of the slope, if not the residuals'. NaN gives NaN standard errors.
    """
    stats = lines.stats
    is_defined = ~np.isnan(lines.df if df is None else df + lines.df)
    meat_mean, meat_cross, meat_slope = np.where(
        is_defined, np.where(stats.sse == 0, 0.0, meat), np.nan
    )
    # Regressing the intercept's error on the slope's gives the x where they are uncorrelated.
    coefficient = np.where(meat_slope > 0, meat_cross / meat_slope, 0.0)
    meat_at_center = meat_mean - coefficient * meat_cross
    # With two clusters this is exactly 0, and the result must not depend on rounding.
    meat_at_center[meat_at_center < 1e-12 * np.abs(meat_mean)] = 0.0
    root_sse, root_sxx, root_weight = map(np.sqrt, (stats.sse, stats.sxx, stats.weight))
    return LineCovariance(
        slope_se=root_sse * np.sqrt(meat_slope) / root_sxx,
        fitted_se=root_sse * np.sqrt(meat_at_center) / root_weight,
        df=lines.df if df is None else np.where(is_defined, df, np.nan),
        center_offset=-coefficient * root_sxx / root_weight,
        sigma=np.sqrt(lines.mse),
        sigma_df=None if df is None else lines.df,
    )
