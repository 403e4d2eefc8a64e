"""Vectorized tail probabilities and quantiles."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from .._jit.parallel import split_chunks, thread_map
from .._typing import FloatArray
from .student import compute_t_cdf

# Up to this length, computing every quantile is faster than deduplicating df.
_MAX_DIRECT_QUANTILES = 8
# Number of elements in each thread's task.
_CHUNK_SIZE = 2**15
# Beyond this, the normal term of a noncentral t changes its tail by less than 1e-7.
_MAX_NONCENTRALITY = 1e4


def compute_t_p_value(t: FloatArray, df: FloatArray, alternative: str = "two-sided") -> FloatArray:
    """Return the p-value of Student's `t` for `alternative`; infinite `df` gives the normal's."""
    if alternative == "two-sided":
        return 2 * _apply_in_chunks(compute_t_cdf, df, -np.abs(t))
    return _apply_in_chunks(compute_t_cdf, df, t if alternative == "less" else -t)


def compute_t_critical(df: FloatArray, tail: float) -> FloatArray:
    """Return the upper-`tail` quantile of Student's t, computed once for each unique `df`."""
    if len(df) <= _MAX_DIRECT_QUANTILES:
        return -special.stdtrit(df, tail)
    codes, unique_df = pd.factorize(df, use_na_sentinel=False)
    return -_apply_in_chunks(special.stdtrit, unique_df, np.full(len(unique_df), tail))[codes]


def compute_f_p_value(f: FloatArray, df_num: FloatArray, df_den: FloatArray) -> FloatArray:
    """Return P(F > `f`) on `df_num` and `df_den` degrees of freedom."""
    return _apply_in_chunks(special.fdtrc, df_num, df_den, f)


def compute_chi2_p_value(statistic: FloatArray, df: FloatArray | int) -> FloatArray:
    """Return P(χ² > `statistic`), using a faster closed form if `df` is the int 1 or 2."""
    if isinstance(df, int) and df == 1:
        return special.erfc(np.sqrt(statistic / 2))
    if isinstance(df, int) and df == 2:
        return np.exp(-statistic / 2)
    return special.chdtrc(df, statistic)


def convert_t_to_z(t: FloatArray, df: FloatArray) -> FloatArray:
    """Return the z ≥ 0 whose normal tail equals that of Student's t on `df` beyond |`t`|.

    This is Hill's (1970) series in the notation of Alexander and Govern (1994). It is much faster
    than composing the two distribution functions, which is done for df < 2, where the series is
    inaccurate. For |t| ≤ 6 its error is 0.2% at df = 2 and 0.001% at df = 5.
    """
    a = df - 0.5
    b, c = 48 * a * a, np.sqrt(a * np.log1p(t * t / df))
    series = (4 * c**7 + 33 * c**5 + 240 * c**3 + 855 * c) / (10 * b * b + 8 * b * c**4 + 1000 * b)
    z = np.where(df == np.inf, np.abs(t), c + (c**3 + 3 * c) / b - series)
    is_small_df = df < 2
    z[is_small_df] = -special.ndtri(special.stdtr(df[is_small_df], -np.abs(t[is_small_df])))
    return z


def compute_t_power(
    noncentrality: FloatArray, df: FloatArray, alpha: float, alternative: str
) -> FloatArray:
    """Return the power at `noncentrality` of a t test with `df`, `alpha` and `alternative`."""
    from scipy.stats import nct  # slow to import, and only needed here

    def compute_sf(critical: FloatArray, delta: FloatArray) -> FloatArray:
        """Return P(t > `critical`) for the noncentrality `delta`."""
        # Where SciPy's series would converge slowly or warn, t is in effect (z + delta) / s with
        # z = 0. Suppressing its warning instead would not be thread-safe.
        is_extreme = np.abs(delta) > np.minimum(40 * (1 + np.abs(critical)), _MAX_NONCENTRALITY)
        ratio = np.maximum(delta / critical, 0.0)
        limit = special.chdtr(df, df * ratio * ratio)
        probability = nct.sf(critical, df, np.where(is_extreme, 0.0, delta))
        probability = np.where(is_extreme, np.where(critical < 0, 1 - limit, limit), probability)
        probability = np.where(df == np.inf, special.ndtr(delta - critical), probability)
        series_failed = np.isnan(probability) & ~np.isnan(delta) & ~np.isnan(df)
        return np.where(series_failed, delta > critical, probability)

    if alternative == "two-sided":
        critical = compute_t_critical(df, alpha / 2)
        return np.minimum(
            compute_sf(critical, noncentrality) + compute_sf(critical, -noncentrality), 1.0
        )
    return compute_sf(
        compute_t_critical(df, alpha), noncentrality if alternative == "greater" else -noncentrality
    )


def _apply_in_chunks(function: Callable[..., FloatArray], *arrays: FloatArray) -> FloatArray:
    """Apply the elementwise `function`, in threads if `arrays` are longer than `_CHUNK_SIZE`."""
    size = len(arrays[0])
    if size <= _CHUNK_SIZE:
        return function(*arrays)
    out = np.empty(size)
    thread_map(
        lambda chunk: function(*(a[chunk] for a in arrays), out=out[chunk]),
        split_chunks(slice(0, size), _CHUNK_SIZE),
    )
    return out
