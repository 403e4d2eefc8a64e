"""Follow-up test for the fits that are flagged for curvature.

Autocorrelation can mimic curvature, and curvature can mimic both autocorrelation and
heteroskedasticity. To separate them, x² is added to the model and the residuals are tested again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._distributions.distributions import compute_chi2_p_value, compute_t_p_value
from .._typing import BoolArray, FloatArray, IntArray
from .residual_statistics import COLLINEARITY_TOLERANCE
from .residuals import (
    ResidualReader,
    Residuals,
    factorize_combinations,
    remove_projection,
    to_unit_norm,
)

# Significance level of the follow-up tests that run on fits flagged by the first pass.
FOLLOW_UP_ALPHA = 0.01


class CurvatureTest(NamedTuple):
    """Result of adding x² to the model. Each field has shape (n_fits,)."""

    partial_r2: FloatArray
    # Robust to heteroskedasticity, autocorrelation and clustering.
    robust_p: FloatArray
    # Of the residuals after fitting x²: the lag-1 autocorrelation and White's test.
    lag_correlation: FloatArray
    white_p: FloatArray
    # The lag-1 autocorrelation of their first differences, which is 0 for a random walk.
    difference_correlation: FloatArray
    mean_y: FloatArray

    @property
    def is_significant(self) -> BoolArray:
        return self.robust_p < FOLLOW_UP_ALPHA


def run_curvature_test(reader: ResidualReader, mask: BoolArray) -> CurvatureTest:
    """Test x² in the fits selected by `mask`. The other fits get NaN."""

    def run_on_batch(residuals: Residuals) -> CurvatureTest:
        cluster_keys = list(reader.iter_cluster_codes(residuals.batch))
        if residuals.time_order.has_repeated_times.any():
            cluster_keys.append(residuals.periods.segment_ids)
        df = reader.results.df[residuals.batch.fit_indices]
        return _test_quadratic_term(residuals, df, cluster_keys)

    return reader.gather_records(run_on_batch, mask, CurvatureTest)


def _test_quadratic_term(
    residuals: Residuals, df: FloatArray, cluster_keys: list[IntArray]
) -> CurvatureTest:
    """Test x² with White's variance, inflated for AR(1) errors and regressors.

    If the residuals and the regressor have lag-1 autocorrelations a and b, the variance of the sum
    of their products is inflated by (1 + ab) / (1 - ab).

    Parameters
    ----------
    residuals : Residuals
        One batch.
    df : float array of shape (n_fits_in_batch,)
        Residual degrees of freedom of the linear model.
    cluster_keys : list of int arrays of shape (n_rows,)
        Codes of the clusters and of repeated times. The largest variance is used.
    """
    segments, regressor = residuals.segments, residuals.remove_linear_fit(residuals.square)
    squared_norm = segments.sum(regressor * regressor)
    is_identified = squared_norm > COLLINEARITY_TOLERANCE * segments.sum(residuals.square**2)
    regressor = regressor * segments.repeat(np.where(is_identified, 1 / np.sqrt(squared_norm), 0.0))
    coefficient = segments.sum(regressor * residuals.shape_residual)
    remainder = residuals.shape_residual - segments.repeat(coefficient) * regressor
    lag_correlation = segments.sum(remainder * residuals.lag_values(remainder)) / segments.sum(
        remainder * remainder
    )
    correlation_product = np.fmax(
        lag_correlation * segments.sum(regressor * residuals.lag_values(regressor)), 0.0
    )
    scores = regressor * remainder
    variance = segments.sum(scores * scores) * (1 + correlation_product) / (1 - correlation_product)
    for clusters in cluster_keys:
        cells = factorize_combinations(residuals.fit_of_row, clusters)
        variance = np.maximum(variance, segments.sum(scores * np.bincount(cells, scores)[cells]))
    t = coefficient / np.sqrt(variance * segments.sizes / (df - 1))
    differences = np.where(residuals.has_previous, remainder - residuals.lag_values(remainder), 0.0)
    return CurvatureTest(
        partial_r2=coefficient**2,
        robust_p=compute_t_p_value(t, df - 1),
        lag_correlation=lag_correlation,
        white_p=_compute_white_p(residuals, remainder),
        difference_correlation=segments.sum(differences * residuals.lag_values(differences))
        / segments.sum(differences * differences),
        mean_y=segments.sum(residuals.observations.y) / segments.sizes,
    )


def _compute_white_p(residuals: Residuals, values: FloatArray) -> FloatArray:
    """Return the p-value of White's (1980) test: n·R² of the squared `values` on x and x²."""
    segments = residuals.segments

    def center_values(values: FloatArray) -> FloatArray:
        return values - segments.repeat(segments.sum(values) / segments.sizes)

    squares, trend = (
        to_unit_norm(center_values(values**2), segments),
        to_unit_norm(residuals.z, segments),
    )
    quadratic = to_unit_norm(
        remove_projection(center_values(residuals.z**2), trend, segments), segments
    )
    r2 = segments.sum(squares * trend) ** 2 + segments.sum(squares * quadratic) ** 2
    return compute_chi2_p_value(segments.sizes * r2, 2)
