"""Kernels for the residuals, leverage and influence of rows relative to their fitted lines.

`lines` has shape (n_lines, COEFFICIENTS + 1), so that each line is contiguous: its
`SufficientStats`, then its number of coefficients. `codes` has shape (n_rows,) and holds each row's
line, or -1.
"""

from __future__ import annotations

import math

import numpy as np

from .._jit.dispatcher import NoAllocKernel, VectorKernel, register_inline, to_unsigned
from .._jit.vectorization import is_any_true, vector_range, where
from .._typing import BoolArray, FloatArray, IntArray
from .rows import Row, Rows, is_used, read_row
from .sufficient_stats import EPSILON, STATS_SIZE, SufficientStats, compute_deviations, load_stats

COEFFICIENTS = STATS_SIZE
# A leverage of at least this value is 1 within rounding error.
FULL_LEVERAGE = 1.0 - 1e-12
_NAN = math.nan

# The scale-free values √w·e/√SSE, √w/√Σw and √w·dx/√Sxx. The squares of each sum to 1 over the fit.
# The last two, q_intercept and q_slope, are the row of the orthonormal design matrix, so their
# squares sum to the row's leverage.
ScaledRow = tuple[float, float, float]


@register_inline
def scale_row(line: SufficientStats, row: Row) -> ScaledRow:
    """Return the scaled residual and orthonormal regressors of `row` about `line`."""
    dx, e = compute_deviations(line, row)
    root = np.sqrt(row[4])
    residual = where(line.sse > 0.0, root * e / np.sqrt(line.sse), _NAN)
    return residual, root / np.sqrt(line.weight), root * dx / np.sqrt(line.sxx)


@register_inline
def compute_leverage(scaled: ScaledRow) -> float:
    """Return the leverage of the row `scaled`, rounded to 1 if at least `FULL_LEVERAGE`."""
    leverage = scaled[1] * scaled[1] + scaled[2] * scaled[2]
    return where(leverage >= FULL_LEVERAGE, 1.0, leverage)


@register_inline
def compute_influence(
    scaled: ScaledRow, n: float, n_coefficients: float
) -> tuple[float, float, float, float]:
    """Return the standardized and studentized residuals, leverage and Cook's D of `scaled`.

    The definitions are R's, with `n - n_coefficients` residual degrees of freedom.
    """
    leverage, df = compute_leverage(scaled), n - n_coefficients
    inflation = 1.0 / where(leverage == 1.0, _NAN, 1.0 - leverage)
    sse_fraction = scaled[0] * scaled[0] * inflation  # removed by deleting this row
    standardized = scaled[0] * np.sqrt(df * inflation)
    is_exact_without_row = sse_fraction > 1.0 - 16 * EPSILON * inflation
    # The ratio of σ to its leave-one-out value.
    ratio = where(is_exact_without_row, math.inf, np.sqrt((df - 1.0) / (df * (1.0 - sse_fraction))))
    studentized = where(df < 2.0, _NAN, standardized * ratio)
    cooks_d = sse_fraction * df * leverage * inflation / n_coefficients
    return standardized, studentized, leverage, cooks_d


@register_inline
def is_influential(leverage: float, cooks_d: float) -> bool:
    return (cooks_d > 1.0) | (leverage == 1.0)


@VectorKernel
def write_row_diagnostics(
    rows: Rows, codes: IntArray, lines: FloatArray, start: int, out: FloatArray, flags: BoolArray
) -> None:
    """Write each row's diagnostics, from the output index `start`.

    Parameters
    ----------
    out : float array of shape (6, n_total_rows)
        Receives the fitted value, the residual and the four values of `compute_influence`.
    flags : bool array of shape (n_total_rows,)
        Receives `is_influential`.
    """
    for i in vector_range(0, len(codes)):
        code, row = codes[to_unsigned(i)], read_row(rows, i)
        fitted = resid = _NAN
        measures = (_NAN, _NAN, _NAN, _NAN)
        has_line = code >= 0
        if is_any_true(has_line):
            line = load_stats(lines.T, code)
            dx, e = compute_deviations(line, row)
            fitted = where(has_line, line.y + (line.y_lo + line.slope * dx), _NAN)
            resid = where(has_line, e, _NAN)
            row_measures = compute_influence(
                scale_row(line, row), line.n, lines[to_unsigned(code), COEFFICIENTS]
            )
            measures = where(has_line & is_used(row), row_measures, measures)
        standardized, studentized, leverage, cooks_d = measures
        index = to_unsigned(start + i)
        out[0, index], out[1, index], out[2, index] = fitted, resid, standardized
        out[3, index], out[4, index], out[5, index] = studentized, leverage, cooks_d
        flags[index] = is_influential(leverage, cooks_d)


@VectorKernel
def scale_rows(rows: Rows, codes: IntArray, lines: FloatArray, out: FloatArray) -> None:
    """Write `scale_row` of each of `rows` about `lines[codes]` into `out`, of shape (3, n_rows).

    `codes` must not contain -1.
    """
    for i in vector_range(0, len(codes)):
        index = to_unsigned(i)
        line = load_stats(lines.T, codes[index])
        out[0, index], out[1, index], out[2, index] = scale_row(line, read_row(rows, i))


@NoAllocKernel
def extend_x_range(rows: Rows, codes: IntArray, lines: FloatArray, distances: FloatArray) -> None:
    """Update `distances[codes]` with the maxima of −dx and dx over the used `rows`.

    dx is the deviation from the mean x of `lines[codes]`. `distances` has shape (n_lines, 2).
    """
    for i in range(len(codes)):
        row = read_row(rows, i)
        if codes[i] >= 0 and is_used(row):
            line = to_unsigned(codes[i])
            dx, _ = compute_deviations(load_stats(lines.T, line), row)
            distances[line, 0] = max(distances[line, 0], -dx)
            distances[line, 1] = max(distances[line, 1], dx)
