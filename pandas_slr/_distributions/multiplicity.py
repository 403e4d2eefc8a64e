"""Multiple-testing adjustments of p-values and confidence intervals."""

from __future__ import annotations

import numpy as np

from .._typing import FloatArray
from .distributions import compute_t_critical
from .studentized_range import compute_studentized_range_isf, compute_studentized_range_sf


def adjust_p_values(p: FloatArray, method: str) -> FloatArray:
    """Adjust `p` by `method`: "holm", "fdr" or "none".

    Holm (1979) multiplies the i-th smallest of m p-values by m − i + 1 and takes the cumulative
    maximum. Benjamini and Hochberg (1995) multiply it by m / i and take the reverse cumulative
    minimum. NaN is preserved and, as in R's `p.adjust`, does not count in m.
    """
    adjusted = p.copy()
    tested = np.flatnonzero(~np.isnan(p))
    ascending = tested[np.argsort(p[tested])]
    m = len(tested)
    rank = np.arange(1, m + 1)
    if method == "holm":
        adjusted[ascending] = np.maximum.accumulate(p[ascending] * (m - rank + 1))
    elif method == "fdr":
        scaled = p[ascending] * m / rank
        adjusted[ascending] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1.0)


def compute_tukey_p_values(
    p: FloatArray, t: FloatArray, n_groups: int, df: FloatArray
) -> FloatArray:
    """Adjust the two-sided p-values `p` of the pairwise statistics `t` by Tukey's method.

    Each √2·|t| is referred to the studentized range of `n_groups` means. With a separate `df` for
    each contrast, this is Games and Howell's (1976) test. `p` is unchanged if `n_groups` is 2, and
    where it is 0 or NaN.
    """
    adjusted = p.copy()
    tested = np.flatnonzero(p > 0)
    if n_groups > 2 and len(tested):
        q = np.sqrt(2) * np.abs(t[tested])
        adjusted[tested] = compute_studentized_range_sf(q, n_groups, df[tested])
    return np.minimum(adjusted, 1.0)


def compute_adjusted_critical_values(
    df: FloatArray, alpha: float, method: str, n_groups: int
) -> FloatArray:
    """Return the two-sided critical t value of each pair of groups, on its `df`.

    The intervals are simultaneous for `method` "tukey" and, by Bonferroni's bound, for "holm".
    """
    if method == "tukey" and n_groups > 2:
        return compute_studentized_range_isf(alpha, n_groups, df) / np.sqrt(2)
    return compute_t_critical(df, alpha / 2 / (max(len(df), 1) if method == "holm" else 1))
