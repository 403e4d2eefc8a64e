"""A fast CDF of Student's t for large arrays with small degrees of freedom.

One SciPy p-value takes longer than fitting a group of a dozen rows. For small df, a continued
fraction of fixed length has the same precision and can be vectorized.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from .._jit.dispatcher import VectorKernel, to_unsigned
from .._jit.vectorization import vector_range
from .._typing import FloatArray

_MIN_FITS = 20_000
_MAX_DF = 16
_N_TERM_PAIRS = 20  # gives full precision up to `_MAX_DF`
_MAX_T = 1e9  # beyond this, a power of x could underflow before the tail does
_FIT_COST = 4  # in rows


def _compute_half_beta(df: int) -> float:
    """Compute B(`df`/2, 1/2) from B(a + 1, b) = B(a, b)·a/(a + b), in integer arithmetic."""
    factors = range(df - 2, 0, -2)
    ratio = math.prod(factors) / math.prod(k + 1 for k in factors)
    return ratio * (math.pi if df % 2 else 2.0)


_BETAS = np.array([math.nan, *map(_compute_half_beta, range(1, _MAX_DF + 1))])


def compute_t_cdf(df: FloatArray, t: FloatArray, out: FloatArray | None = None) -> FloatArray:
    """Return the CDF of Student's t at `t`, equal to `scipy.special.stdtr(df, t)`."""
    if len(t) < _MIN_FITS or not (df <= _MAX_DF).any():
        return special.stdtr(df, t, out=out)
    out = np.empty(len(t)) if out is None else out
    is_small = (df >= 1) & (df <= _MAX_DF) & (df == np.floor(df)) & (np.abs(t) < _MAX_T)
    if is_small.all():
        out[:] = _compute_small_df_cdf(df, t)
        return out
    small, others = np.flatnonzero(is_small), np.flatnonzero(~is_small)
    out[small] = _compute_small_df_cdf(df[small], t[small])
    out[others] = special.stdtr(df[others], t[others])
    return out


def _compute_small_df_cdf(df: FloatArray, t: FloatArray) -> FloatArray:
    """Compute the CDF at `t` from the two-sided tail I_x(`df`/2, 1/2), x = df/(df + t²).

    The continued fraction of I_x(a, b) (DLMF 8.17.22) converges quickly for
    x < (a + 1)/(a + b + 2). Elsewhere it exceeds 0.08, and is computed as 1 − I_{1−x}(b, a).
    """
    half_df, square = df / 2, t * t
    x, complement = df / (df + square), square / (df + square)
    is_tail = x * (half_df + 2.5) < half_df + 1
    a, b = np.where(is_tail, half_df, 0.5), np.where(is_tail, 0.5, half_df)
    fraction = np.ones(len(t))
    _evaluate_continued_fraction(
        a, b, np.where(is_tail, x, complement), fraction, estimated_cost=_FIT_COST * len(t)
    )
    # Near t = 0, subtracting from 0.5 would amplify the rounding error of x**half_df.
    power = np.where(is_tail, x**half_df, np.exp(-half_df * np.log1p(square / df)))
    factor = power * np.abs(t) / np.sqrt(df + square) / _BETAS[df.astype(np.intp)]
    half_probability = factor / (2 * a * fraction)
    return np.where(
        is_tail,
        np.where(t < 0, half_probability, 1 - half_probability),
        0.5 + np.copysign(half_probability, t),
    )


@VectorKernel
def _evaluate_continued_fraction(
    a: FloatArray, b: FloatArray, x: FloatArray, fraction: FloatArray
) -> None:
    """Evaluate 1 + d₁/(1 + d₂/(1 + …)) of DLMF 8.17.22 by backward recurrence.

    All arrays have shape (n,). `fraction` holds ones on entry and the result on exit.
    """
    for m in range(_N_TERM_PAIRS - 1, -1, -1):
        for i in vector_range(0, len(x)):
            index = to_unsigned(i)
            a_i, b_i, c = a[index], b[index], a[index] + 2 * m
            # d_{2m+2} and then d_{2m+1}, with their denominators multiplied out.
            inner_denominator = (c + 1) * (c + 2) * fraction[index]
            inner_numerator = inner_denominator + (m + 1) * (b_i - m - 1) * x[index]
            term = (a_i + m) * (a_i + b_i + m) * x[index] * inner_denominator
            fraction[index] = 1 - term / (c * (c + 1) * inner_numerator)
