"""Tail probabilities and quantiles of the studentized range, for Tukey's method.

For k standard normals with range W, and an independent estimate s of their σ on df degrees of
freedom, the studentized range is Q = W / s. Its tail is a double integral:

    P(W > w) = k ∫ φ(z) Φ(z)^(k-1) [1 - (1 - Φ(z - w) / Φ(z))^(k-1)] dz
    P(Q > q) = ∫ P(W > q·s) f(s) ds

In the first, z is the maximum of the normals, and the bracket is the conditional probability that
any other is below z - w. In the second, f is the density of s.

`scipy.stats.studentized_range` takes milliseconds per value and computes 1 - cdf, which loses small
p-values. Here both integrals use the trapezoid rule in log space, which converges rapidly for
smooth integrands that vanish at both ends.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from .._typing import FloatArray
from .._warnings import ignore_fp_errors

LogTail = Callable[[FloatArray], FloatArray]

# P(W > 60) is far below the smallest float.
_MAX_RANGE = 60.0
# The number of widths at which P(W > w) is tabulated.
_N_WIDTHS = 1_000
# The integral over s omits a fraction of about exp(-_TRUNCATION) of the tail probability.
_TRUNCATION = 22.0
# Up to this many values are integrated directly. Larger inputs are interpolated from a grid.
_MAX_INTEGRATED_VALUES = 1_000
# Up to this many distinct df have their quantiles solved. More are interpolated from this many.
_N_QUANTILE_NODES = 12
_MAX_NEWTON_STEPS = 50
_MAX_DF = 1e12  # degrees of freedom


@ignore_fp_errors
def compute_studentized_range_sf(q: FloatArray, k: int, df: FloatArray | float) -> FloatArray:
    """Return P(Q > `q`) for the studentized range of `k` means on `df` degrees of freedom."""
    df = np.minimum(np.broadcast_to(df, q.shape), _MAX_DF)
    if len(q) <= _MAX_INTEGRATED_VALUES:
        return np.exp(_integrate_log_tail(q, df, k))
    if df.min() == df.max():
        return np.exp(_interpolate_in_q(q, df[:1], k))
    return np.exp(_interpolate_in_q_and_df(q, df, k))


@ignore_fp_errors
def compute_studentized_range_isf(tail: float, k: int, df: FloatArray) -> FloatArray:
    """Return the q with P(Q > q) = `tail` for `k` means, for each `df`.

    For more than `_N_QUANTILE_NODES` distinct `df`, log q is interpolated by a polynomial, with an
    error below 1e-7 for df ≥ 10.
    """
    unique_df, codes = np.unique(np.fmin(df, _MAX_DF), return_inverse=True)
    if len(unique_df) <= _N_QUANTILE_NODES:
        return np.exp(_solve_log_quantile(tail, k, unique_df))[codes]
    # The quantile is smooth in 1/df, but for large k it is sharply curved near 0.
    offset = 0.01
    log_inverse_df = np.log(1 / unique_df + offset)
    polynomial = np.polynomial.Chebyshev.interpolate(
        lambda nodes: _solve_log_quantile(tail, k, 1 / (np.exp(nodes) - offset)),
        _N_QUANTILE_NODES - 1,
        domain=[log_inverse_df[-1], log_inverse_df[0] + 1e-6],  # never of length 0
    )
    return np.exp(polynomial(log_inverse_df))[codes]


def _solve_log_quantile(tail: float, k: int, df: FloatArray) -> FloatArray:
    """Solve P(Q > q) = `tail` for log q by Newton's method, from Bonferroni's upper bound.

    The log tail is concave in log q, so the iterates decrease monotonically to the root.
    """
    log_q, delta = np.log(-np.sqrt(2) * special.stdtrit(df, tail / (k * (k - 1)))), 1e-5
    for _ in range(_MAX_NEWTON_STEPS):
        q = np.exp(np.concatenate([log_q, log_q + delta]))
        log_tail, shifted = _integrate_log_tail(q, np.tile(df, 2), k).reshape(2, -1)
        step = delta * (log_tail - np.log(tail)) / (shifted - log_tail)
        log_q -= step
        if np.abs(step).max(initial=0) < 1e-6:  # the remaining error is of the order of its square
            break
    return log_q


@functools.lru_cache(maxsize=32)  # `contrasts` needs the same one for each x and y
def _tabulate_range_tail(k: int) -> LogTail:
    """Return log P(W > w) for the range of `k` normals, as a spline in w."""
    # Quadratic spacing puts more knots near 0, where the curvature is largest.
    widths = np.linspace(0, np.sqrt(_MAX_RANGE), _N_WIDTHS) ** 2
    return _build_spline(widths, _compute_log_range_tail(widths, k))


def _compute_log_range_tail(width: FloatArray, k: int) -> FloatArray:
    """Return log P(W > `width`) for `k` normals, by the module docstring's first integral."""
    step = 0.05
    # Given this range, the mode of the maximum is near width / 2.
    z = width[:, None] / 2 + np.arange(-9, 9, step)
    log_cdf = special.log_ndtr(z)
    log_one_exceeds = np.minimum(special.log_ndtr(z - width[:, None]) - log_cdf, 0.0)
    log_any_exceeds = np.log(-np.expm1((k - 1) * np.log1p(-np.exp(log_one_exceeds))))
    # Where the single probability p would underflow, 1 - (1 - p)^(k-1) is (k - 1)·p.
    log_any_exceeds = np.where(
        log_one_exceeds < -600, log_one_exceeds + np.log(k - 1), log_any_exceeds
    )
    log_terms = (k - 1) * log_cdf - z * z / 2 + log_any_exceeds
    return special.logsumexp(log_terms, axis=1) + np.log(k * step / np.sqrt(2 * np.pi))


def _integrate_log_tail(q: FloatArray, df: FloatArray, k: int) -> FloatArray:
    """Return log P(Q > `q`) for `k` means on `df`, by the second integral, over u = log s.

    Since df·s² is χ², the density of u is proportional to exp(df·(u - (e^(2u) - 1) / 2)), with its
    peak at 0 and a standard deviation of about 1/√(2·df). Its constant is found by the same rule.
    P(W > w) is at most k²·exp(-w²/4), and the product of that bound and the density is the same
    density shifted to e^(2u) = 1 / (1 + q²/(2·df)). The grid covers the shifted density.
    """
    # The limits bracket the offsets at which the log density has fallen by df·decrease.
    decrease = (_TRUNCATION + 2 * np.log(k)) / df
    low = -decrease - np.minimum(np.sqrt(decrease), 0.5)
    high = np.log1p(2 * (decrease + np.sqrt(decrease))) / 2
    # The step resolves both the density and the decline of P(W > w), which steepens with k.
    max_step = 0.7 / np.sqrt(2 * df + 20 * np.log(k) ** 1.5)
    n_points = int(np.max((high - low) / max_step, initial=0)) + 2
    offset = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, n_points)

    def compute_log_density(u: FloatArray) -> FloatArray:
        return df[:, None] * (u - np.expm1(2 * u) / 2)

    u = offset - np.log1p(q * q / (2 * df))[:, None] / 2
    width = q[:, None] * np.exp(u)
    tabulated = np.minimum(width, _MAX_RANGE)
    log_terms = compute_log_density(u) + _tabulate_range_tail(k)(tabulated)
    log_terms -= (width**2 - tabulated**2) / 4
    log_max = log_terms.max(axis=1)
    integral = np.exp(log_terms - log_max[:, None]).sum(axis=1)
    return log_max + np.log(integral / np.exp(compute_log_density(offset)).sum(axis=1))


def _interpolate_in_q(q: FloatArray, df: FloatArray, k: int) -> FloatArray:
    """Return log P(Q > `q`) for `k` means and a single `df`, from a spline in log(1 + q)."""
    knots = np.linspace(0, np.log1p(max(q.max(), 1.0)), 2_000)
    return _build_spline(knots, _integrate_log_tail(np.expm1(knots), df, k))(np.log1p(q))


def _interpolate_in_q_and_df(q: FloatArray, df: FloatArray, k: int) -> FloatArray:
    """Return log P(Q > `q`) for `k` means, from a spline in log(1 + q) and log `df`.

    The spline interpolates the remainder after the leading term, which is small and smooth.
    """
    from scipy.interpolate import RectBivariateSpline  # slow to import

    def compute_leading_term(q: FloatArray, df: FloatArray) -> FloatArray:
        """Return the log of the mean of exp(-(q·s)²/4), from the generating function of χ²."""
        return -df / 2 * np.log1p(q * q / (2 * df))

    # There are 60 knots to each unit of log(1 + q), and at least 4 to each unit of log df.
    max_knot = np.log1p(max(q.max(), 1.0))
    knots = np.linspace(0, max_knot, int(60 * max_knot))
    grid_q = np.expm1(knots)
    n_df = 8 + int(4 * np.log(df.max() / df.min()))
    grid_df = np.geomspace(df.min() / 1.05, df.max() * 1.05, n_df)
    remainders = [
        _integrate_log_tail(grid_q, df_value, k) - compute_leading_term(grid_q, df_value)
        for df_value in grid_df[:, None]
    ]
    spline = RectBivariateSpline(np.log(grid_df), knots, np.array(remainders), kx=5, ky=5)
    return spline.ev(np.log(df), np.log1p(q)) + compute_leading_term(q, df)


def _build_spline(knots: FloatArray, values: FloatArray) -> LogTail:
    """Return the quintic spline that interpolates `values` at `knots`."""
    from scipy.interpolate import PPoly, make_interp_spline  # slow to import

    # PPoly finds each interval by bisection, and evaluates several times as fast as BSpline.
    return PPoly.from_spline(make_interp_spline(knots, values, k=5))
