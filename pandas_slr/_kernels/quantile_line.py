"""Exact minimization of Koenker and Bassett's (1978) check loss for one regressor.

A row's loss is weight·q·residual above the line and weight·(1 - q)·|residual| below it. Some
optimal line passes through two rows. Wesolowsky's (1981) descent rotates the line about one of its
rows while the loss decreases, which ends at another row, and repeats.

A row's score, the negative derivative of its loss with respect to its fitted value, is q·weight
above the line and (q - 1)·weight below it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._jit.dispatcher import (
    NoAllocKernel,
    register_inline,
    register_overload,
    register_subroutine,
    to_unsigned,
)
from .._jit.vectorization import add_sequential, vector_range, where
from .._typing import FloatArray, IntArray
from .selection import advance_random_state, draw_integer, select_kth, select_weighted_quantile
from .sufficient_stats import EPSILON

# From this group size on, a pilot fit to a subsample fixes the residual signs of most rows.
MIN_SUBSAMPLING_ROWS = 3_000
_FIXED_TOLERANCE_ITERATIONS, _MAX_ITERATIONS = 40, 65
_RESIDUAL_TOLERANCE = 16 * EPSILON  # relative; a row with a smaller residual is on the line


class WeightedPoints(NamedTuple):
    x: FloatArray
    y: FloatArray
    weights: FloatArray


class TrialLine(NamedTuple):
    """A point on the line, and its slope."""

    x: float
    y: float
    slope: float


class Subgradient(NamedTuple):
    """The negative subgradient over some rows: Σ score, and Σ score·(x - origin)."""

    total: float
    moment: float
    origin: float


class Scratch(NamedTuple):
    """Scratch buffers, each of shape (max_group_size,)."""

    values: FloatArray
    weights: FloatArray
    # Each row's residual (exactly 0 on the line), and the indices of the rows on the line.
    residuals: FloatArray
    on_line: IntArray
    subsample: WeightedPoints


class QuantileProblems(NamedTuple):
    """The parameters of each group's problem, each of shape (n_groups,).

    A small score `tie_break_weights`, applied at `tie_break_x`, makes the optimum unique. Each
    loss has the added term `target_scores`·slope, whose minimizer is the slope at which the rank
    score equals `target_scores`. It is NaN if the rank score never attains that value.
    """

    quantiles: FloatArray
    initial_slopes: FloatArray
    tie_break_weights: FloatArray
    tie_break_x: FloatArray
    target_scores: FloatArray


_NO_LINE = TrialLine(0.0, 0.0, math.nan)


@NoAllocKernel
def fit_by_descent(
    data: WeightedPoints,
    offsets: IntArray,
    problems: QuantileProblems,
    scratch: Scratch,
    out: FloatArray,
) -> None:
    """Fit each group whose slope in `out` is NaN, by descent on all its rows.

    Parameters
    ----------
    data : WeightedPoints of shape (n_rows,)
    offsets : int64 array of shape (n_groups + 1,)
    problems : QuantileProblems
    scratch : Scratch
    out : float64 array of shape (n_groups, 3)
        Receives the fields of each group's `TrialLine`.
    """
    for group in range(len(out)):
        if out[group, 2] != out[group, 2]:
            rows = _slice_points(data, offsets[group], offsets[group + 1])
            q, initial_slope = problems.quantiles[group], problems.initial_slopes[group]
            subgradient = _get_fixed_subgradient(problems, group)
            line = _minimize_loss(
                rows, q, _fit_intercept(rows, q, initial_slope, scratch), subgradient, scratch
            )
            out[group, 0], out[group, 1], out[group, 2] = line


@NoAllocKernel
def fit_from_subsamples(
    data: WeightedPoints,
    offsets: IntArray,
    problems: QuantileProblems,
    scratch: Scratch,
    out: FloatArray,
) -> None:
    """Fit each group of at least `MIN_SUBSAMPLING_ROWS` rows with `_fit_with_preprocessing`.

    The parameters are those of `fit_by_descent`. The slope is NaN where the preprocessing fails.
    """
    for group in range(len(out)):
        if offsets[group + 1] - offsets[group] >= MIN_SUBSAMPLING_ROWS:
            rows = _slice_points(data, offsets[group], offsets[group + 1])
            q, initial_slope = problems.quantiles[group], problems.initial_slopes[group]
            subgradient = _get_fixed_subgradient(problems, group)
            line = _fit_with_preprocessing(rows, q, initial_slope, subgradient, scratch)
            out[group, 0], out[group, 1], out[group, 2] = line


@NoAllocKernel
def evaluate_slopes(
    data: WeightedPoints,
    offsets: IntArray,
    problems: QuantileProblems,
    scratch: Scratch,
    out: FloatArray,
) -> None:
    """Fit each group's intercept with its slope fixed at `problems.initial_slopes`.

    The rank score is the negative derivative, with respect to the slope, of the loss minimized over
    the intercept. Where tied residuals make that an interval, it is the value nearest to 0. The
    parameters are those of `fit_by_descent`, except:

    Parameters
    ----------
    out : float64 array of shape (n_groups, 3)
        Receives the x and y of a row on each group's line, and the rank score.
    """
    for group in range(len(out)):
        rows = _slice_points(data, offsets[group], offsets[group + 1])
        q = problems.quantiles[group]
        line = _fit_intercept(rows, q, problems.initial_slopes[group], scratch)
        subgradient, _, n_on_line = _compute_subgradient(
            rows, q, line, Subgradient(0.0, 0.0, 0.0), _RESIDUAL_TOLERANCE, scratch
        )
        rank_score = 0.0
        for direction in (1.0, -1.0):
            gain, _ = _choose_pivot(rows, q, direction, subgradient, n_on_line, scratch)
            rank_score += direction * max(gain, 0.0)
        out[group, 0], out[group, 1], out[group, 2] = line.x, line.y, rank_score


@register_inline
def _get_fixed_subgradient(problems: QuantileProblems, group: int) -> Subgradient:
    return Subgradient(
        problems.tie_break_weights[group],
        -problems.target_scores[group],
        problems.tie_break_x[group],
    )


@register_inline
def _slice_points(data: WeightedPoints, start: int, stop: int) -> WeightedPoints:
    return WeightedPoints(data.x[start:stop], data.y[start:stop], data.weights[start:stop])


@register_inline
def _compute_residual(x: float, y: float, line: TrialLine) -> float:
    return (y - line.y) - line.slope * (x - line.x)


@register_inline
def _fit_intercept(data: WeightedPoints, q: float, slope: float, scratch: Scratch) -> TrialLine:
    """Return the `q`-quantile line of `data` with the given `slope`. It passes through a row."""
    x, y, weights = data
    total = 0.0
    for i in vector_range(0, len(x)):
        scratch.values[i] = scratch.residuals[i] = y[i] - slope * x[i]
        scratch.weights[i] = weights[i]
        total = add_sequential(total, weights[i])
    intercept = select_weighted_quantile(scratch.values, scratch.weights, len(x), q * total)
    row = _find_index(scratch.residuals, len(x), intercept)
    return TrialLine(x[row], y[row], slope)


@register_inline
def _find_index(values: FloatArray, size: int, value: float) -> int:
    """Return the first index of `value` in `values[:size]`, or `size - 1` if it is absent."""
    index = 0
    while index < size - 1 and values[to_unsigned(index)] != value:
        index += 1
    return index


@register_subroutine
def _minimize_loss(
    data: WeightedPoints,
    q: float,
    line: TrialLine,
    fixed_subgradient: Subgradient,
    scratch: Scratch,
) -> TrialLine:
    """Return the `q`-quantile line of `data`, by descent from `line`, which passes through a row.

    The slope is NaN if the descent fails. `fixed_subgradient` is the contribution of rows that are
    omitted from `data` because their residual signs are fixed.
    """
    x, y, _ = data
    tolerance = _RESIDUAL_TOLERANCE
    for step in range(_MAX_ITERATIONS):
        # Rounding can misclassify the rows on the line, which makes the descent cycle.
        if step >= _FIXED_TOLERANCE_ITERATIONS:
            tolerance *= 2
        subgradient, moment_magnitude, n_on_line = _compute_subgradient(
            data, q, line, fixed_subgradient, tolerance, scratch
        )
        gain, direction, pivot = -math.inf, 0.0, 0
        for trial_direction in (1.0, -1.0):
            trial_gain, trial_pivot = _choose_pivot(
                data, q, trial_direction, subgradient, n_on_line, scratch
            )
            if trial_gain > gain:
                gain, direction, pivot = trial_gain, trial_direction, trial_pivot
        # The initial line may interpolate only one x; it is then rotated even at zero gain.
        if not gain > tolerance * moment_magnitude and (
            step > 0 or _has_distinct_x(x, n_on_line, scratch)
        ):
            return line
        entering = _search_rotation(data, pivot, direction, gain, scratch)
        if entering < 0:
            break
        # Anchor the line at the row with the smaller |x|: an outlier would cause cancellation.
        anchor = pivot if abs(x[pivot]) <= abs(x[entering]) else entering
        line = TrialLine(
            x[anchor], y[anchor], (y[entering] - y[pivot]) / (x[entering] - x[pivot]) + 0.0
        )
    return _NO_LINE


@register_inline
def _has_distinct_x(x: FloatArray, n_on_line: int, scratch: Scratch) -> bool:
    differs = False
    for k in range(1, n_on_line):
        differs |= x[scratch.on_line[k]] != x[scratch.on_line[0]]
    return differs


@register_inline
def _compute_subgradient(
    data: WeightedPoints,
    q: float,
    line: TrialLine,
    fixed_subgradient: Subgradient,
    tolerance: float,
    scratch: Scratch,
) -> tuple[Subgradient, float, int]:
    """Compute the subgradient at `line`, and fill `scratch.residuals` and `scratch.on_line`.

    Returns
    -------
    subgradient : Subgradient
        Over the rows off the line, plus `fixed_subgradient`.
    moment_magnitude : float
        Σ |score·dx|, the scale of the moment's rounding error.
    n_on_line : int
    """
    x, y, weights = data
    total = fixed_subgradient.total
    moment = fixed_subgradient.moment + fixed_subgradient.total * (
        fixed_subgradient.origin - line.x
    )
    moment_magnitude = 0.0
    for i in vector_range(0, len(x)):
        dx, dy = x[i] - line.x, y[i] - line.y
        residual, threshold = dy - line.slope * dx, tolerance * (abs(dy) + abs(line.slope * dx))
        above, below = where(residual > threshold, 1.0, 0.0), where(residual < -threshold, 1.0, 0.0)
        scratch.residuals[i] = residual * (above + below)
        score = weights[i] * (q * above - (1 - q) * below)
        total, moment = add_sequential(total, score), add_sequential(moment, score * dx)
        moment_magnitude = add_sequential(moment_magnitude, abs(score * dx))
    return (
        Subgradient(total, moment, line.x),
        moment_magnitude,
        _find_zeros(scratch.residuals, len(x), scratch.on_line),
    )


@register_inline
def _find_zeros_loop(values: FloatArray, size: int, indices: IntArray) -> int:
    count = 0
    for i in range(size):
        if values[i] == 0:
            indices[to_unsigned(count)] = i
            count += 1
    return count


@register_overload(_find_zeros_loop)
def _find_zeros(values: FloatArray, size: int, indices: IntArray) -> int:
    """Write the indices of the zeros in `values[:size]` to `indices`, and return their count."""
    zeros = np.flatnonzero(values[:size] == 0)
    indices[: len(zeros)] = zeros
    return len(zeros)


@register_inline
def _choose_pivot(
    data: WeightedPoints,
    q: float,
    direction: float,
    subgradient: Subgradient,
    n_on_line: int,
    scratch: Scratch,
) -> tuple[float, int]:
    """Return the steepest descent rate as the slope moves in `direction` (±1), and its pivot row.

    The rotation moves the other rows off the line, which adds to the loss at the rate `right_cost`
    right of the pivot and 1 - `right_cost` left of it. The optimal pivot is the weighted quantile
    of x at which these terms cancel `subgradient.total`.
    """
    x, weights, on_line = data.x, data.weights, scratch.on_line
    right_cost, total = 1 - q if direction > 0 else q, 0.0
    for k in range(n_on_line):
        scratch.values[k], scratch.weights[k] = x[on_line[k]], weights[on_line[k]]
        total += weights[on_line[k]]
    target_weight = right_cost * total - direction * subgradient.total
    pivot_x = select_weighted_quantile(scratch.values, scratch.weights, n_on_line, target_weight)
    gain = direction * (subgradient.moment - subgradient.total * (pivot_x - subgradient.origin))
    pivot = 0
    for k in range(n_on_line):
        row = on_line[k]
        dx = x[row] - pivot_x
        gain -= weights[row] * (right_cost * dx if dx > 0 else (right_cost - 1) * dx)
        if dx == 0:
            pivot = row
    return gain, pivot


@register_inline
def _search_rotation(
    data: WeightedPoints, pivot: int, direction: float, gain: float, scratch: Scratch
) -> int:
    """Return the row that ends the line search for a rotation about `pivot`, or -1 if none does.

    The loss initially decreases at the rate `gain`. Each row that the line passes reduces the rate
    by weight·|x - x[pivot]|.
    """
    x, weights, slope_changes = data.x, data.weights, scratch.residuals
    count, total_weight = 0, 0.0
    for i in range(len(x)):
        dx = x[i] - x[pivot]
        slope_changes[i] = direction * scratch.residuals[i] / dx
        scratch.values[to_unsigned(count)] = slope_changes[i]
        scratch.weights[to_unsigned(count)] = weights[i] * abs(dx)
        is_ahead = (slope_changes[i] > 0) & (dx != 0)
        count += int(is_ahead)
        total_weight += weights[i] * abs(dx) if is_ahead else 0.0
    if count == 0 or total_weight < gain * (1 - 1e-9):
        return -1
    change = select_weighted_quantile(scratch.values, scratch.weights, count, gain)
    return _find_index(slope_changes, len(x), change)


@register_inline
def _fit_with_preprocessing(
    data: WeightedPoints, q: float, initial_slope: float, fixed: Subgradient, scratch: Scratch
) -> TrialLine:
    """Return the `q`-quantile line of `data`, by Portnoy and Koenker's (1997) preprocessing.

    Only the rows near a pilot line, fitted from `initial_slope`, are solved. The other rows'
    residual signs are fixed, then verified. The slope is NaN if verification fails for every band
    that contains under 60% of the rows.
    """
    x, y, weights = data
    n, size, subsample = len(x), int(2 * len(x) ** (2 / 3)), scratch.subsample
    state, center, mean_deviation = 1, 0.0, 0.0
    for k in range(size):
        state = advance_random_state(state)
        i = k * n // size + draw_integer(state, n // size)
        subsample.x[k], subsample.y[k], subsample.weights[k] = x[i], y[i], weights[i]
        center += x[i] / size
    for k in range(size):
        mean_deviation += abs(subsample.x[k] - center) / size
    rows = _slice_points(subsample, 0, size)
    pilot = _minimize_loss(
        rows,
        q,
        _fit_intercept(rows, q, initial_slope, scratch),
        Subgradient(0.0, 0.0, 0.0),
        scratch,
    )
    if pilot.slope != pilot.slope or mean_deviation == 0:
        return _NO_LINE

    fraction = 7 * math.sqrt(q * (1 - q) / size)
    while fraction < 0.6:
        # The band widens away from the center, like the pilot line's standard error.
        for k in vector_range(0, size):
            i = k * n // size
            scratch.values[k] = abs(_compute_residual(x[i], y[i], pilot)) / (
                mean_deviation + abs(x[i] - center)
            )
        width = select_kth(scratch.values, 0, size, int(fraction * size))
        total, moment = fixed.total, fixed.moment + fixed.total * (fixed.origin - pilot.x)
        for i in vector_range(0, n):
            residual = _compute_residual(x[i], y[i], pilot)
            is_near = abs(residual) <= width * (mean_deviation + abs(x[i] - center))
            scratch.residuals[i] = where(is_near, 0.0, 1.0)  # input to _find_zeros
            score = where(is_near, 0.0, weights[i] * where(residual < 0, q - 1, q))
            total = add_sequential(total, score)
            moment = add_sequential(moment, score * (x[i] - pilot.x))
        count = _find_zeros(scratch.residuals, n, scratch.on_line)
        for k in vector_range(0, count):
            i = scratch.on_line[k]
            subsample.x[k], subsample.y[k], subsample.weights[k] = x[i], y[i], weights[i]
        line = _minimize_loss(
            _slice_points(subsample, 0, count),
            q,
            pilot,
            Subgradient(total, moment, pilot.x),
            scratch,
        )
        n_crossed = 0
        for i in vector_range(0, n):
            residual = _compute_residual(x[i], y[i], pilot)
            is_fixed = abs(residual) > width * (mean_deviation + abs(x[i] - center))
            has_crossed = is_fixed & ((residual < 0) != (_compute_residual(x[i], y[i], line) < 0))
            n_crossed = add_sequential(n_crossed, where(has_crossed, 1, 0))
        if n_crossed == 0 and line.slope == line.slope:
            return line
        fraction *= 3
    return _NO_LINE
