"""O(n²) reference for the rank estimators' confidence band, following docs/statistics.md."""

import numpy as np
from scipy import stats
from support import assert_values

Z = stats.norm.ppf(0.975)


def compute_rounded_sign(values):
    return np.sign(np.round(values, 11))


def compute_rank_band(x, y, fit, sort_key, at, level=None, cycle=None, z=Z):
    """Return the fitted value of level 0 at `at`, its standard error and degrees of freedom."""
    level = np.zeros(len(x)) if level is None else level
    same_level, is_first_level = level[:, None] == level, level == 0
    residuals = y - fit["slope"] * x
    order = compute_rounded_sign(sort_key[:, None] - sort_key) * same_level
    concordance = order * compute_rounded_sign(residuals[:, None] - residuals)
    scores = concordance.sum(axis=1)
    kendall_variance = (np.abs(order).sum() / 2 + (order.sum(axis=1) ** 2).sum()) / 3
    variance = max((scores**2).sum() - np.abs(concordance).sum() / 2, kendall_variance)
    slope_se = fit["slope_se"] * np.sqrt(variance / kendall_variance)

    n, sorted_residuals = is_first_level.sum(), np.sort(residuals[is_first_level])
    signs = compute_rounded_sign(residuals[is_first_level] - np.median(sorted_residuals))
    sum_variance, df = n, len(x) - 1 - len(set(level))
    if cycle is not None and (n_cycles := len(set(cycle[is_first_level]))) < n:
        cycle_sums = np.bincount(cycle[is_first_level], signs)
        sum_variance = max(cycle_sums @ cycle_sums * n_cycles / (n_cycles - 1), n)
        df = n_cycles - 1
    lower_rank = max(round((n - z * np.sqrt(sum_variance)) / 2), 1)
    n_spacings = n + 1 - 2 * lower_rank
    sum_variance += max((signs == 0).sum() - 1, 0) ** 2
    median_se = (
        np.sqrt(sum_variance)
        / 2
        * (sorted_residuals[-lower_rank] - sorted_residuals[lower_rank - 1])
        / n_spacings
    )

    low, high = (
        np.median((y - fit[limit] * x)[is_first_level]) for limit in ("slope_low", "slope_high")
    )
    center = (low - high) / (fit["slope_high"] - fit["slope_low"])
    correlation = np.clip(signs @ scores[is_first_level] / np.sqrt(n * variance), -0.95, 0.95)
    slope_term = slope_se * (at - center)
    se = np.sqrt(median_se**2 + 2 * correlation * median_se * slope_term + slope_term**2)
    return np.median(sorted_residuals) + fit["slope"] * at, se, min(n_spacings, df)


def assert_band_equal(table, fitted, se, df, level=0.95):
    margin = stats.t.ppf((1 + level) / 2, df) * se
    assert_values(table, {"fitted": fitted, "fitted_se": se, "conf_high": fitted + margin}, 1e-7)
