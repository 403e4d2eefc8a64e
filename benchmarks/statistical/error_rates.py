"""False positive rates at a nominal 5%, and power.

Usage: python benchmarks/statistical/error_rates.py [topic ...]

The topic "general", in this file, compares pandas_slr with the corresponding statsmodels call. Each
other topic is a module error_rates_<topic>.py. Together they take several minutes.

A design is a function `simulate(rng, n_datasets, effect)` that returns a long DataFrame.
"""

import argparse
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import signal, stats

import pandas_slr as slr

N_DATASETS, N_BASELINE_DATASETS = 10_000, 1_000


def simulate_ar1(rng, shape, rho):
    """Simulate stationary AR(1) series with unit variance along the last axis of `shape`."""
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


def to_long_frame(**columns):
    """Stack `columns` of shape (n_datasets, n) into one DataFrame with the key `set`."""
    arrays = np.broadcast_arrays(*columns.values())
    dataset_ids = np.repeat(np.arange(len(arrays[0])), arrays[0].shape[1])
    return pd.DataFrame(
        {"set": dataset_ids, **{k: a.ravel() for k, a in zip(columns, arrays, strict=True)}}
    )


def make_trend_design(n, rho):
    def simulate(rng, n_datasets, effect):
        x, slope_se = np.arange(n), np.sqrt(12 / n**3 * min((1 + rho) / (1 - rho), n / 6))
        return to_long_frame(x=x, y=effect * slope_se * x + simulate_ar1(rng, (n_datasets, n), rho))

    return simulate


def make_autocorrelated_design(n, rho):
    def simulate(rng, n_datasets, effect):
        x, errors = simulate_ar1(rng, (2, n_datasets, n), rho)
        slope_se = np.sqrt(3 / n * (1 + rho**2) / (1 - rho**2))
        return to_long_frame(x=x, y=effect * slope_se * x + errors * (0.5 + np.abs(x)))

    return simulate


def make_cluster_design(count, largest):
    def simulate(rng, n_datasets, effect):
        key = np.repeat(np.arange(count), np.geomspace(3, largest, count).round().astype(int))
        x, errors = rng.normal(size=(2, n_datasets, count))[..., key] + rng.normal(
            size=(2, n_datasets, len(key))
        )
        return to_long_frame(key=key, x=x, y=effect * 0.8 / np.sqrt(count) * x + errors)

    return simulate


def make_group_design(sizes, sigmas):
    def simulate(rng, n_datasets, effect):
        key = np.repeat(np.arange(len(sizes)), sizes)
        x, sigma = rng.normal(key % 3, 1, (n_datasets, len(key))), np.resize(sigmas, len(sizes))
        slope_offsets = (
            effect * (-1) ** np.arange(len(sizes)) * sigma / np.sqrt(sizes) / len(sizes) ** 0.4
        )
        return to_long_frame(
            key=key, x=x, y=(1 + slope_offsets[key]) * x + sigma[key] * rng.normal(size=x.shape)
        )

    return simulate


def make_well_specified_design(n):
    def simulate(rng, n_datasets, effect):
        x = rng.lognormal(0, 0.5, (min(n_datasets, 40_000_000 // n), n))
        quadratic_term = effect * max(3 / np.sqrt(n), 0.1) * (x - x.mean()) ** 2
        return to_long_frame(x=x, y=x + quadratic_term + rng.normal(size=x.shape))

    return simulate


def make_slope_test(**options):
    return lambda frame: frame.slr.fit("x", "y", by="set", **options)["p_value"]


def make_compare_test(column):
    def compute_p_values(frame):
        """Call `compare` once per data set, because `by` is needed for the compared groups."""
        n = (frame["set"] == 0).sum()
        key, p_values = frame["key"].to_numpy()[:n], []
        for x, y in frame[["x", "y"]].to_numpy().reshape(-1, n, 2)[:4_000].transpose(0, 2, 1):
            p_values.append(pd.DataFrame({"key": key}).slr.compare(x, y, by="key").loc[0, column])
        return p_values

    return compute_p_values


def passes_diagnostics(frame):
    return frame.slr.diagnose("x", "y", by="set")["concerns"] == ""


def build_ols_model(rows):
    return sm.OLS(rows["y"].to_numpy(), sm.add_constant(rows["x"].to_numpy()))


def compute_glsar_p_value(rows):
    model = sm.GLSAR(rows["y"].to_numpy(), sm.add_constant(rows["x"].to_numpy()), rho=1)
    return model.iterative_fit().pvalues[1]


def compute_newey_west_p_value(rows):
    lags = int(4 * (len(rows) / 100) ** (2 / 9))
    return build_ols_model(rows).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).pvalues[1]


def compute_clustered_p_value(rows):
    return (
        build_ols_model(rows).fit(cov_type="cluster", cov_kwds={"groups": rows["key"]}).pvalues[1]
    )


def make_ancova_test(column):
    def compute_p_values(rows):
        levels = np.eye(rows["key"].max() + 1)[rows["key"]]
        x = rows[["x"]].to_numpy()
        y = rows["y"].to_numpy()
        designs = [sm.add_constant(x), np.hstack([levels, x]), np.hstack([levels, levels * x])]
        small, large = (sm.OLS(y, design).fit() for design in designs[column == "p_value" :][:2])
        return large.compare_f_test(small)[1]

    return compute_p_values


def compute_min_diagnostic_p_value(rows):
    fit = build_ols_model(rows).fit()
    checks = [
        sm.stats.het_breuschpagan(fit.resid, fit.model.exog)[1],
        stats.jarque_bera(fit.resid).pvalue,
    ]
    return min(checks) * (fit.get_influence().cooks_distance[0].max() <= 1)


def iter_cases():
    for n, rho in ((30, 0), (30, 0.5), (30, 0.9), (100, 0.8), (500, 0.3), (500, 0.9)):
        yield (
            f'`"ar1"`: a trend, {n} rows, ρ = {rho}',
            "2.5 to 7",
            make_trend_design(n, rho),
            make_slope_test(method="ar1"),
            compute_glsar_p_value,
        )
    for n, rho in ((200, 0.5), (200, 0.7), (1_000, 0.8)):
        name = f"HAC: x and errors ρ = {rho}, heteroskedastic, {n:,} rows"
        yield (
            name,
            "up to 9",
            make_autocorrelated_design(n, rho),
            make_slope_test(se="HAC"),
            compute_newey_west_p_value,
        )
    for count, largest in ((8, 30), (8, 150), (30, 60)):
        name = f"`cluster`: {count} of 3 to {largest} rows"
        yield (
            name,
            "2.5 to 8",
            make_cluster_design(count, largest),
            make_slope_test(cluster="key"),
            compute_clustered_p_value,
        )
    for name, sizes, sigmas in (
        ("2 groups of 3, equal σ", [3, 3], [1]),
        ("10 high-variance rows and 60 low-variance", [10, 60], [4, 1]),
        ("10 groups of 3 to 30, unequal σ", range(3, 31, 3), [4, 1, 2]),
        ("150 groups of 3, equal σ", [3] * 150, [1]),
        ("150 groups of 12, unequal σ", [12] * 150, [4, 1, 2]),
    ):
        for test_name, column in (("slopes", "p_value"), ("shift", "shift_p_value")):
            yield (
                f"`compare`, {test_name}: {name}",
                "2.5 to 9",
                make_group_design(list(sizes), sigmas),
                make_compare_test(column),
                make_ancova_test(column),
            )
    for n in (3, 5, 12, 100, 10_000, 1_000_000):
        yield (
            f"`diagnose`: {n:,} rows",
            "up to 7",
            make_well_specified_design(n),
            passes_diagnostics,
            compute_min_diagnostic_p_value,
        )


def format_rejection_rate(p_values):
    return f"{100 * np.mean(np.asarray(p_values, float) < 0.05):.1f}"


def report_general_rates():
    print(
        "| design | target, % | false positives | statsmodels' | power | statsmodels' |\n"
        "|---|---|--:|--:|--:|--:|"
    )
    for name, target, simulate, candidate, baseline in iter_cases():
        cells = []
        for effect in (0,) if "shift" in name else (0, 3):
            frame = simulate(np.random.default_rng(effect), N_DATASETS, effect)
            subset = frame[
                frame["set"]
                < (N_BASELINE_DATASETS // 5 if "150 groups" in name else N_BASELINE_DATASETS)
            ]
            cells += [
                format_rejection_rate(candidate(frame)),
                format_rejection_rate([baseline(rows) for _, rows in subset.groupby("set")]),
            ]
        print(f"| {name} | {target} | {' | '.join([*cells, '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("error_rates_*.py"))
    topics = {file.stem.removeprefix("error_rates_"): file for file in files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of: general, {', '.join(topics)}")
    warnings.simplefilter("ignore", slr.FitWarning)
    for topic in parser.parse_args().topics or ["general", *topics]:
        print(f"\n## {topic}\n")
        if topic == "general":
            report_general_rates()
        else:
            runpy.run_path(str(topics[topic]), run_name="__main__")
