"""Mean squared error and coverage of `shrink=True`, and coverage of `compare`'s mean slope.

The data sets of one design are columns of y, which share x. The true slopes have mean 1, and σ is
lognormal. The oracle is the posterior mean given the true parameters, including each group's σ.
"""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

N_DATASETS = 1_000


def compute_table_cells(n_groups, slope_sd, log_sigma_sd, **options):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(n_groups), rng.integers(3, 61, n_groups))
    x, true_slope = rng.normal(size=len(group)), rng.normal(1, slope_sd, (n_groups, N_DATASETS))
    sigma = rng.lognormal(0, log_sigma_sd, true_slope.shape)
    y = pd.DataFrame(true_slope[group] * x[:, None] + rng.normal(0, sigma[group]))
    fits = y.slr.fit(x, y, by=group, shrink=True, stats=["slope", "sxx"], **options)
    slope, sxx, shrunk, low, high = fits.iloc[:, -5:].to_numpy().T.reshape(5, n_groups, -1)
    oracle = 1 + slope_sd**2 / (slope_sd**2 + sigma**2 / sxx) * (slope - 1)
    means = y.slr.compare(x, y, by=group, **options)
    covered = (
        (low < true_slope) & (true_slope < high),
        (means["mean_slope_low"] < 1) & (means["mean_slope_high"] > 1),
    )
    return [
        *(f"{np.mean((values - true_slope) ** 2):.4f}" for values in (slope, shrunk, oracle)),
        *(f"{100 * np.mean(mask):.1f}" for mask in covered),
    ]


if __name__ == "__main__":
    print("| design | MSE: raw | shrunk | oracle | coverage: shrunk | mean |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, parameters, options in (
        ("200 groups, equal σ", (200, 0.3, 0), {}),
        ("200 groups", (200, 0.3, 1), {}),
        ('200 groups, `se="HC3"`', (200, 0.3, 1), {"se": "HC3"}),
        ("200 groups, τ = 0.05", (200, 0.05, 1), {}),
        ("20 groups", (20, 0.3, 1), {}),
        ("4 groups", (4, 0.3, 1), {}),
    ):
        print(f"| {name} | {' | '.join(compute_table_cells(*parameters, **options))} |", flush=True)
