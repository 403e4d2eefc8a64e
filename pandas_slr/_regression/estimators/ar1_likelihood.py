"""Generalized least squares at any ρ, from sums accumulated in one pass over the rows.

Errors k periods apart have correlation φ = ρ^k. They form a Markov chain, so the inverse of their
correlation matrix R involves only adjacent rows. For columns a and b,

    a'R⁻¹b = a₁b₁ + Σ (aᵢ − φ aᵢ₋₁)(bᵢ − φ bᵢ₋₁) / (1 − φ²),    log |R| = Σ log(1 − φ²).

Let Δa be the difference of two adjacent values, Sa their sum, and t = (1 − φ)/(1 + φ). Then
aᵢ − φ aᵢ₋₁ = (1 + φ)(Δa + t Sa)/2, the cross terms telescope, and

    a'R⁻¹b = (a₁b₁ + aₙbₙ)/2 + Σ (Δa Δb / t + t Sa Sb)/4,    1 − φ² = 4t / (1 + t)².

This form has no cancellation as |ρ| → 1. t depends only on the gap k, so the products are summed
once per distinct gap, and the cost of one value of ρ is independent of the row count.

ρ is parameterized as θ = atanh ρ. The columns are (1, x, y), where x is the centered regressor and
y the OLS residual, each scaled to unit norm.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._grouping.segments import Segments
from ..._jit.dispatcher import to_read_only
from ..._kernels.seasonal_effects import SeasonalSeries, absorb_seasonal_effects
from ..._typing import FloatArray, IntArray
from .base import EstimatorInput


class AdjacentPairs(NamedTuple):
    """The differences and sums of adjacent values of one column."""

    # Shape (n_rows,), unscaled; 0 in a group's first row.
    differences: FloatArray
    sums: FloatArray
    # Shape (n_groups,): the column's norm, and its first and last values divided by the norm.
    scale: FloatArray
    first: FloatArray
    last: FloatArray

    @classmethod
    def from_values(cls, values: FloatArray, scale: FloatArray, groups: Segments) -> AdjacentPairs:
        differences, sums = np.empty(len(values)), np.empty(len(values))
        np.subtract(values[1:], values[:-1], out=differences[1:])
        np.add(values[1:], values[:-1], out=sums[1:])
        differences[groups.starts] = sums[groups.starts] = 0.0
        first, last = groups.first(values), groups.last(values)
        return cls(differences, sums, scale, first / scale, last / scale)


class GLSSolution(NamedTuple):
    """GLS fits at given values of ρ. Each field has shape (n_trials, n_selected).

    Variances are in units of σ². With seasons, `center` and `fitted` refer to the last row's
    season.
    """

    # Restricted, with σ profiled out, up to an additive constant.
    log_likelihood: FloatArray
    sigma_squared: FloatArray
    slope: FloatArray
    slope_variance: FloatArray
    # The x at which the fitted value is uncorrelated with the slope, and that fitted value.
    center: FloatArray
    fitted: FloatArray
    fitted_variance: FloatArray


class DummyCoefficients(NamedTuple):
    """Coefficients of the regression of (1, x, y) on the seasonal dummies, of shape (n_lines,).

    All are 0 for the line of a group's last row, which is the reference level.
    """

    constant: FloatArray
    x: FloatArray
    y: FloatArray
    # In units of σ².
    variance: FloatArray


class RestrictedLikelihood:
    """The restricted likelihood of ρ in each group of an `EstimatorInput`."""

    def __init__(self, points: EstimatorInput, x: AdjacentPairs, y: AdjacentPairs) -> None:
        self.residual_df = points.n - points.group_lines.sizes - 1
        self._gaps = gaps = _DistinctGaps(points)
        self._seasons: _SeasonalEffects | None = None
        if points.line_codes is not None:
            self._seasons = _SeasonalEffects(points, points.line_codes, gaps, x, y)

        # The products are in the order 1·1, 1·x, 1·y, x·x, x·y, y·y. The constant's S is 2, and
        # its Δ is 0.
        x_scale, y_scale = x.scale[gaps.group], y.scale[gaps.group]
        scales = np.array([x_scale * x_scale, x_scale * y_scale, y_scale * y_scale])
        self._difference_terms = gaps.sum_products(x.differences, y.differences) / scales / 4
        sum_terms = gaps.sum_products(x.sums, y.sums) / scales / 4
        one_x, one_y = gaps.sum_by_gap(x.sums) / x_scale / 2, gaps.sum_by_gap(y.sums) / y_scale / 2
        self._sum_terms = np.array([gaps.counts, one_x, one_y, *sum_terms])
        self._endpoint_terms = np.zeros((6, points.groups.n_segments))
        for a, b in ((x.first, y.first), (x.last, y.last)):
            self._endpoint_terms += np.array([np.ones(len(a)), a, b, a * a, a * b, b * b]) / 2
        # Periods covered by each series, including the first.
        self.span = 1 + np.bincount(gaps.group, gaps.counts * gaps.lengths)

    def solve(self, groups: IntArray, theta: FloatArray) -> GLSSolution:
        """Fit `groups`, of shape (n_selected,), at `theta`, of shape (n_trials, n_selected)."""
        sizes = self._gaps.sizes[groups]
        if sizes.max() > 4 * sizes.mean():
            # Groups are padded to the largest gap count, so large ones are solved separately.
            is_large = sizes > 2 * sizes.mean()
            fields = np.empty((len(GLSSolution._fields), *theta.shape))
            for mask in (is_large, ~is_large):
                fields[..., mask] = self.solve(groups[mask], theta[:, mask])
            return GLSSolution(*fields)

        gaps, ratios = self._gaps.compute_ratios(groups, theta)
        products = np.einsum("pkg,ktg->ptg", self._sum_terms.take(gaps, axis=1), ratios)
        products[3:] += np.einsum(
            "pkg,ktg->ptg", self._difference_terms.take(gaps, axis=1), 1 / ratios
        )
        products += self._endpoint_terms.take(groups, axis=1)[:, None]
        logs = np.log(4 * ratios / (1 + ratios) ** 2)
        log_determinant = np.einsum("kg,ktg->tg", self._gaps.counts[gaps], logs)
        if self._seasons:
            projections = self._seasons.compute_projections(groups, ratios)
            products -= projections[:6]
            log_determinant += projections[6]

        ones, one_x, one_y, xx, xy, yy = products
        center, fitted = one_x / ones, one_y / ones
        xx, xy, yy = xx - center * one_x, xy - center * one_y, yy - fitted * one_y
        slope, df = xy / xx, self.residual_df[groups]
        sigma_squared = (yy - slope * xy) / df
        return GLSSolution(
            log_likelihood=-(df * np.log(sigma_squared) + log_determinant + np.log(ones * xx)) / 2,
            sigma_squared=sigma_squared,
            slope=slope,
            slope_variance=1 / xx,
            center=center,
            fitted=fitted,
            fitted_variance=1 / ones,
        )

    def compute_dummy_coefficients(self, theta: FloatArray) -> DummyCoefficients:
        """Compute the seasonal dummies' coefficients at `theta`, of shape (n_groups,)."""
        groups = np.arange(len(theta))
        if self._seasons is None:
            return DummyCoefficients(*np.zeros((4, len(groups))))
        _, ratios = self._gaps.compute_ratios(groups, theta[None])
        return self._seasons.compute_dummy_coefficients(ratios)


class _DistinctGaps:
    """The distinct gaps between adjacent rows; those of group i begin at `offsets[i]`.

    A group's first gap has length 1. A padding gap with no row pairs follows the last group.
    """

    def __init__(self, points: EstimatorInput) -> None:
        self._groups, group_ids = points.groups, np.arange(points.groups.n_segments)
        row_gaps = np.empty(0) if points.elapsed_periods is None else points.elapsed_periods
        # Most gaps have length 1, so only the rows after a longer gap are factorized.
        self._rows = np.flatnonzero(row_gaps > 1)
        n_longer = np.diff(self._rows.searchsorted(points.groups.offsets))
        group = np.repeat(group_ids, n_longer)
        code, lengths = pd.factorize(row_gaps[self._rows])
        key_codes, keys = pd.factorize(group * len(lengths) + code)
        key_groups, key_length_codes = np.divmod(keys, max(len(lengths), 1))

        self.sizes = 1 + np.bincount(key_groups, minlength=len(group_ids))
        self.offsets = np.append(0, self.sizes.cumsum())
        self.group = np.append(np.repeat(group_ids, self.sizes), 0)
        self._row_gap_indices = key_codes + group + 1
        # For each distinct gap: its length in periods, and its number of row pairs.
        self.lengths = np.ones(len(self.group))
        self.lengths[np.arange(len(keys)) + key_groups + 1] = lengths[key_length_codes]
        self.counts = np.bincount(self._row_gap_indices, minlength=len(self.group)).astype(
            np.float64
        )
        self.counts[self.offsets[:-1]] = points.n - 1 - n_longer

    def sum_by_gap(self, row_values: FloatArray) -> FloatArray:
        """Sum `row_values`, of shape (n_rows,), by distinct gap. The input is overwritten."""
        totals = np.zeros(len(self.group))
        np.add.at(totals, self._row_gap_indices, row_values[self._rows])
        row_values[self._rows] = 0.0
        totals[self.offsets[:-1]] = self._groups.sum(row_values)
        return totals

    def sum_products(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Sum `x`·`x`, `x`·`y` and `y`·`y` by distinct gap; the result has shape (3, n_gaps)."""
        buffer = np.empty(len(x))
        return np.array(
            [self.sum_by_gap(np.multiply(a, b, out=buffer)) for a, b in ((x, x), (x, y), (y, y))]
        )

    def get_row_gap_indices(self) -> IntArray:
        """Return the index of the distinct gap that precedes each row."""
        gap = self._groups.repeat(self.offsets[:-1])
        gap[self._rows] = self._row_gap_indices
        return gap

    def compute_ratios(self, groups: IntArray, theta: FloatArray) -> tuple[IntArray, FloatArray]:
        """Compute the ratio t at `theta` for each distinct gap of `groups`.

        For one period, t = exp(−2θ). For k periods, |φ| = |ρ|^k gives tanh(k atanh(exp(−2|θ|))),
        or its reciprocal if φ is negative.

        Returns
        -------
        gaps : int64 array of shape (max_gaps, n_selected)
            Gap indices, filled with the padding gap.
        ratios : float64 array of shape (max_gaps, n_trials, n_selected)
        """
        sizes = self.sizes[groups]
        k = np.arange(sizes.max())[:, None]
        gaps = np.where(k < sizes, self.offsets[groups] + k, self.offsets[-1])
        ratios = np.empty((len(k), *theta.shape))
        np.exp(-2 * theta, out=ratios[0])
        if len(k) > 1:
            lengths = self.lengths[gaps[1:, None]]
            longer = np.tanh(lengths * np.arctanh(np.exp(-2 * np.abs(theta))))
            ratios[1:] = np.where((theta < 0) & (lengths % 2 == 1), 1 / longer, longer)
        return gaps, ratios


class _SeasonalEffects:
    """The seasons of each group, in the layout that `absorb_seasonal_effects` requires."""

    def __init__(
        self,
        points: EstimatorInput,
        line_codes: IntArray,
        gaps: _DistinctGaps,
        x: AdjacentPairs,
        y: AdjacentPairs,
    ) -> None:
        group_lines, first_rows = points.group_lines, points.groups.starts
        line_offsets, n_lines = group_lines.offsets, group_lines.sizes
        group_start = group_lines.repeat(group_lines.starts)
        group_size = group_lines.repeat(n_lines)
        # Each cycle is rotated to end with the last row's season, which keeps M tridiagonal.
        last_line = group_lines.repeat(points.groups.last(line_codes))
        season = (np.arange(line_offsets[-1]) - last_line - 1) % group_size
        self._season_indices = group_start + season

        transitions = _find_transitions(points, line_codes, gaps)
        group = np.repeat(np.arange(len(first_rows)), np.diff(transitions.offsets))
        earlier, later = season[transitions.earlier], season[transitions.later]

        def sum_by_transition(
            constant_totals: Any, x_values: FloatArray, y_values: FloatArray
        ) -> FloatArray:
            """Return the scaled totals of (1, x, y), of shape (n_transitions, 3)."""
            total_x = np.bincount(transitions.row_codes, x_values) / x.scale[group]
            total_y = np.bincount(transitions.row_codes, y_values) / y.scale[group]
            return np.column_stack([constant_totals, total_x, total_y])

        # The envelope of M.
        row = np.arange(line_offsets[-1]) - group_start
        first_column = row.copy()
        np.minimum.at(
            first_column,
            line_offsets[group] + np.maximum(earlier, later),
            np.minimum(earlier, later),
        )
        widths = row - first_column + 1
        row_starts = widths.cumsum() - widths
        seasons = SeasonalSeries(
            offsets=line_offsets,
            transition_offsets=transitions.offsets,
            first_column=first_column,
            row_offset=row_starts - row_starts[group_start] - first_column,
            earlier=earlier,
            later=later,
            gap=transitions.gap - gaps.offsets[group],
            differences=sum_by_transition(np.zeros(len(group)), x.differences, y.differences),
            sums=sum_by_transition(2.0 * transitions.pair_counts, x.sums, y.sums),
            first_season=season[line_codes[first_rows]],
            first_row=np.column_stack([np.ones(len(first_rows)), x.first, y.first]),
        )
        self._seasons = SeasonalSeries(*map(to_read_only, seasons))
        self._max_envelope_size = group_lines.sum(widths).max()
        self._max_seasons = n_lines.max()
        # The `estimated_cost` of one value of ρ and of the inverse.
        widths[line_offsets[1:] - 1] = 1
        factorization_cost = group_lines.sum(widths * (3 + widths / 10))
        self._trial_cost = 5 * np.diff(transitions.offsets) + factorization_cost
        self._inverse_cost = float(widths @ group_size) / 2

    def compute_projections(
        self, groups: IntArray, ratios: FloatArray, inverse: FloatArray | None = None
    ) -> FloatArray:
        """Return the 6 entries of B'M⁻¹B and log |M| of `groups` at `ratios`, along axis 0."""
        n_trials, ratios = ratios.shape[1], np.ascontiguousarray(ratios.transpose(2, 0, 1))
        projections = np.zeros((len(groups), 7, n_trials))
        cost = n_trials * self._trial_cost[groups].sum()
        absorb_seasonal_effects(
            self._seasons,
            *map(to_read_only, (groups, ratios / 4, 0.25 / ratios)),
            np.empty((self._max_envelope_size, n_trials)),
            np.empty((self._max_seasons, 3, n_trials)),
            projections,
            np.empty((0, 5)) if inverse is None else inverse,
            estimated_cost=cost if inverse is None else cost + self._inverse_cost,
        )
        return projections.transpose(1, 2, 0)

    def compute_dummy_coefficients(self, ratios: FloatArray) -> DummyCoefficients:
        inverse = np.zeros((len(self._season_indices), 5))
        self.compute_projections(np.arange(ratios.shape[-1]), ratios, inverse)
        return DummyCoefficients(*inverse[self._season_indices, :4].T)


class _Transitions(NamedTuple):
    """Pairs of adjacent rows, grouped by their two lines and their gap."""

    # The transition that ends at each row, and the offsets of each group's transitions.
    row_codes: IntArray
    offsets: IntArray
    # Shape (n_transitions,): the two lines, the distinct gap, and the number of row pairs.
    earlier: IntArray
    later: IntArray
    gap: IntArray
    pair_counts: IntArray


def _find_transitions(points: EstimatorInput, line: IntArray, gaps: _DistinctGaps) -> _Transitions:
    """Factorize the pairs of adjacent rows, given each row's `line` code.

    A group's first row ends no pair, so it joins a within-line transition with a count of 0.
    """
    first_rows, gap = points.groups.starts, gaps.get_row_gap_indices()
    previous_line = np.roll(line, 1)
    previous_line[first_rows] = line[first_rows]
    # A distinct gap belongs to one group, so line codes need only be unique within a group.
    base = 1 << int(points.group_lines.sizes.max()).bit_length()
    keys = (gap * base + (line & (base - 1))) * base + (previous_line & (base - 1))
    row_codes, distinct = pd.factorize(keys)  # in order of appearance, and so group by group
    representative = np.empty(len(distinct), np.int64)
    representative[row_codes] = np.arange(len(keys))
    pair_counts = np.bincount(row_codes)
    pair_counts[row_codes[first_rows]] -= 1
    starts = np.append(row_codes[first_rows], len(distinct))
    return _Transitions(
        row_codes,
        starts,
        previous_line[representative],
        line[representative],
        gap[representative],
        pair_counts,
    )
