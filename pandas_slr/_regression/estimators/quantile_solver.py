"""Runs the quantile regression kernels on a batch of groups."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import quantile_line
from ..._typing import FloatArray
from .base import EstimatorInput

_ROW_COST = 6  # relative to one row of OLS


class QuantileLines(NamedTuple):
    """A point on each group's line, and its slope."""

    x: FloatArray
    y: FloatArray
    slope: FloatArray


class QuantileSolver:
    """Fits each group's quantile line, reusing its buffers across quantiles.

    If the optimum is not unique, as is common with ties, it selects the line that is lowest just
    right of the mean x. This is independent of row order and unbiased between steep and flat
    lines. A negligible negative score at that x breaks the tie.
    """

    def __init__(self, points: EstimatorInput) -> None:
        self._points = points
        self.weights = weights = (
            np.ones(len(points.x)) if points.weights is None else points.weights
        )
        self._data = quantile_line.WeightedPoints(*np.array([points.x, points.y, weights]))
        line = points.ols
        self._total_weight = line.weight
        # Offset from the mean: a row often lies there, and the line could still rotate about it.
        mean_distance = (
            points.groups.sum(weights * np.abs(points.x - points.groups.repeat(line.x)))
            / line.weight
        )
        self._tie_x = line.x + mean_distance / (30 * math.pi)
        max_size = int(points.n.max())
        self._scratch = quantile_line.Scratch(
            values=np.empty(max_size),
            weights=np.empty(max_size),
            residuals=np.empty(max_size),
            on_line=np.empty(max_size, np.int64),
            subsample=quantile_line.WeightedPoints(*np.empty((3, max_size))),
        )

    def solve(
        self,
        quantiles: FloatArray,
        initial_slopes: FloatArray,
        target_scores: FloatArray | float = 0.0,
    ) -> QuantileLines:
        """Fit at `quantiles`, starting from `initial_slopes`; each has shape (n_groups,).

        Return the lines whose rank scores equal `target_scores`; NaN where there is none.
        """
        points, out = self._points, np.full((len(quantiles), 3), np.nan)
        arguments = *self._build_arguments(quantiles, initial_slopes, target_scores), out
        if points.n.max() >= quantile_line.MIN_SUBSAMPLING_ROWS:
            quantile_line.fit_from_subsamples(*arguments, estimated_cost=2 * points.total_row_count)
        if np.isnan(out[:, 2]).any():
            quantile_line.fit_by_descent(
                *arguments, estimated_cost=_ROW_COST * points.total_row_count
            )
        return QuantileLines(*out.T)

    def evaluate_slopes(
        self, quantiles: FloatArray, slopes: FloatArray
    ) -> tuple[QuantileLines, FloatArray]:
        """Return the optimal lines with the fixed `slopes`, and their rank scores."""
        out = np.empty((len(quantiles), 3))
        quantile_line.evaluate_slopes(
            *self._build_arguments(quantiles, slopes, 0.0),
            out,
            estimated_cost=2 * self._points.total_row_count,
        )
        x, y, rank_scores = out.T
        return QuantileLines(x, y, slopes), rank_scores

    def _build_arguments(
        self, quantiles: FloatArray, slopes: FloatArray, target_scores: FloatArray | float
    ) -> tuple[Any, ...]:
        tie_break_weights = -1e-9 * np.minimum(quantiles, 1 - quantiles) * self._total_weight
        problems = quantile_line.QuantileProblems(
            quantiles,
            slopes.copy(),
            tie_break_weights,
            self._tie_x,
            np.full(len(slopes), target_scores),
        )
        return self._data, self._points.groups.offsets, problems, self._scratch
