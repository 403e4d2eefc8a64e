"""Error rate, width and power of the corrected 95% intervals, beside those of se="classical"."""

from functools import partial

import numpy as np
from error_rates import to_long_frame
from scipy import signal

import pandas_slr  # noqa: F401

N_DATASETS = 2_000
THEIL_SEN = {"method": "theil-sen"}


def simulate_assays(rng, n, error_model, x_has_error=False):
    """Simulate the line y = x; return the frame and the true slope."""
    true, sd = rng.normal(size=(N_DATASETS, n)), 0.3
    if error_model == "5% error over two decades":
        true = 10 ** rng.uniform(0, 2, true.shape)
        sd = 0.05 * true
    elif error_model == "variance that grows at both ends":
        sd = 0.3 * np.abs(true)
    x = rng.normal(true, sd) if x_has_error else true
    return to_long_frame(x=x, y=rng.normal(true, sd), level=np.arange(n) % 3), 1


def simulate_series(rng, times, coefficients, noise_sd=0.0):
    """Simulate autoregressive errors without a trend; return the frame and the true slope."""
    shocks = rng.normal(size=(N_DATASETS, times[-1] + 201))
    errors = signal.lfilter([1], [1, *np.negative(coefficients)], shocks)[:, 200 + times]
    return to_long_frame(x=times, y=rng.normal(errors / errors.std(), noise_sd)), 0


def iter_unequal_variance_designs():
    for method in ("theil-sen", "passing-bablok"):
        for error_model, n in (
            ("constant variance", 100),
            ("5% error over two decades", 30),
            ("5% error over two decades", 100),
            ("variance that grows at both ends", 30),
        ):
            simulate = partial(
                simulate_assays, n=n, error_model=error_model, x_has_error=method != "theil-sen"
            )
            yield f'`"{method}"`: {error_model}, {n} rows', simulate, {"method": method}
    simulate = partial(simulate_assays, n=60, error_model="5% error over two decades")
    name = '`"theil-sen"` within 3 levels: 5% error over two decades, 60 rows'
    yield name, simulate, THEIL_SEN | {"within": "level"}


def iter_serial_rank_designs():
    for name, times, rho in (
        ("30 rows", np.arange(30), 0.5),
        ("30 rows", np.arange(30), 0.8),
        ("100 rows", np.arange(100), 0.0),
        ("100 rows", np.arange(100), 0.8),
        ("30 rows 10 steps apart and 70 adjacent", np.r_[0:300:10, 300:370], 0.8),
    ):
        simulate = partial(simulate_series, times=times, coefficients=[rho])
        yield f'`se="AR1"`: {name}, ρ = {rho}', simulate, THEIL_SEN | {"se": "AR1"}
    for years, rho in ((3, 0.8), (5, 0.0), (5, 0.5), (5, 0.8)):
        simulate = partial(simulate_series, times=np.arange(12 * years), coefficients=[rho])
        name = f"Seasonal Kendall: {years} years of months, ρ = {rho}"
        yield name, simulate, THEIL_SEN | {"season": 12}


def iter_long_memory_designs():
    rows, campaigns = np.arange(100), np.r_[:50, 300:350]
    for name, times, coefficients, noise_sd, season in (
        ("100 rows, ρ = 0", rows, [0.0], 0, None),
        ("100 rows, ρ = 0.5", rows, [0.5], 0, None),
        ("100 rows, ρ = 0.8", rows, [0.8], 0, None),
        ("100 rows, AR(2) with 0.5 and 0.3", rows, [0.5, 0.3], 0, None),
        ("100 rows, AR(2) with 0.3 and 0.6", rows, [0.3, 0.6], 0, None),
        ("100 rows, ρ = 0.9 plus equal noise", rows, [0.9], 1, None),
        ("two campaigns of 50 rows, AR(2) with 0.3 and 0.6", campaigns, [0.3, 0.6], 0, None),
        ("10 years of months, ρ = 0.9 plus equal noise", np.arange(120), [0.9], 1, 12),
    ):
        simulate = partial(
            simulate_series, times=times, coefficients=coefficients, noise_sd=noise_sd
        )
        yield f'`"ar1"`: {name}', simulate, {"method": "ar1", "season": season}


def format_rejection_rates(tables, slope):
    rates = (((table["slope_low"] > slope) | (table["slope_high"] < slope)) for table in tables)
    return " | ".join(f"{100 * rate.mean():.1f}" for rate in rates)


def report_design(name, simulate, options):
    """Print a table row. Power is against a slope 2.8 standard deviations of the estimate away."""
    frame, true_slope = simulate(np.random.default_rng(0))
    tables = [
        frame.slr.fit("x", "y", by="set", **options | override)
        for override in ({}, {"se": "classical"})
    ]
    corrected, classical = (table["slope_high"] - table["slope_low"] for table in tables)
    false_slope = true_slope - 2.8 * tables[0]["slope"].std()
    print(
        f"| {name} | {format_rejection_rates(tables, true_slope)} "
        f"| {format_rejection_rates(tables, false_slope)} "
        f"| {(corrected / classical).median():.2f}, {corrected.mean() / classical.mean():.2f} "
        f"| {100 * (corrected == classical).mean():.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    print(
        "| design | false positives | classical | power | classical "
        "| width ratio: median, mean | unchanged |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    for design in (
        *iter_unequal_variance_designs(),
        *iter_serial_rank_designs(),
        *iter_long_memory_designs(),
    ):
        report_design(*design)
