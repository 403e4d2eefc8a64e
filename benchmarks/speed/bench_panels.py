"""Benchmarks of two-way fixed effects, controls, seasons, differencing and missing periods."""

import tempfile

import numpy as np
import pandas as pd
import pymannkendall
import statsmodels.api as sm
from bench_estimators import make_fit_candidate, make_r_baseline
from harness import Benchmark, Implementation, get_slopes, simulate_frame

MONTHS = pd.date_range("2000", periods=240, freq="MS")


def bench_two_keys():
    frame, rng = simulate_frame(4_000_000, 15_000), np.random.default_rng(1)
    frame["h"] = rng.integers(0, 300, len(frame))
    frame["x"] += rng.normal(0, 5, 15_000)[frame["g"]] + rng.normal(0, 5, 300)[frame["h"]]
    for cluster, formula in (("g", "~g"), (["g", "h"], "~g + h")):
        code = f"coef(feols(y ~ x | g + h, d, cluster = {formula}, nthreads = 0))"
        key_count = "one key" if cluster == "g" else "two keys"
        with tempfile.TemporaryDirectory() as directory:
            yield Benchmark(
                f"two keys in `within`, {key_count} in `cluster`, 4e6 rows, 15,000 × 300 levels",
                3,
                make_fit_candidate(frame, within=["g", "h"], cluster=cluster),
                make_r_baseline("fixest", frame, code, directory),
            )


def simulate_controls(n_rows, n_groups, n_controls):
    """Return a frame whose x and y depend on its controls, and the controls' names."""
    frame, rng = simulate_frame(n_rows, n_groups), np.random.default_rng(1)
    names = [f"c{i}" for i in range(n_controls)]
    for name in names:
        frame[name] = rng.normal(size=n_rows)
        frame[["x", "y"]] += 3 * frame[[name]].to_numpy()
    return frame, names


def bench_controls(n_rows=4_000_000, n_groups=10_000):
    frame, names = simulate_controls(n_rows, 15_000, 5)
    code = f"coef(feols(y ~ x + {' + '.join(names)} | g, d, cluster = ~g, nthreads = 0))[1]"
    for se in ("CR1", "CR2"):  # fixest computes CR1
        with tempfile.TemporaryDirectory() as directory:
            yield Benchmark(
                f"5 controls with `within` and `cluster` ({se}), 4e6 rows, 15,000 levels",
                2,
                make_fit_candidate(frame, controls=names, within="g", cluster="g", se=se),
                make_r_baseline("fixest", frame, code, directory),
            )

    frame, names = simulate_controls(100 * n_groups, n_groups, 2)
    subset = frame[frame["g"] < n_groups // 20]

    def fit_each_group():
        values = subset.assign(one=1.0)[["y", "one", "x", *names]].to_numpy()
        groups = subset.groupby("g").indices.values()
        fits = (sm.OLS(values[rows, 0], values[rows, 1:]).fit() for rows in groups)
        return [(fit.params[1], fit.pvalues[1]) for fit in fits]

    baseline = Implementation(fit_each_group, lambda rows: np.array(rows)[:, 0], 1 / 20)
    yield Benchmark(
        "2 controls in each of 10,000 groups of 100 rows",
        50,
        make_fit_candidate(frame, by="g", controls=names),
        {"statsmodels loop": baseline},
    )


def bench_rotating_panel(n_periods=25_000):
    """Compare 10 times the periods with 10 runs. A ratio of 1 means linear time."""

    def make_implementation(count):
        unit = np.repeat(np.arange(4 * count), 3)
        frame = simulate_frame(len(unit)).assign(g=unit, h=unit // 4 + np.arange(len(unit)) % 3)
        return make_fit_candidate(frame, within=["g", "h"])._replace(extract_values=None)

    yield Benchmark(
        "two keys in `within`, a rotating panel of 25,000 periods",
        0.5,
        make_implementation(n_periods),
        {"10 × 2,500 periods": make_implementation(n_periods // 10)._replace(data_fraction=0.1)},
    )


def bench_seasonal_hac(n_rows=1_000_000):
    frame = simulate_frame(n_rows).assign(x=pd.date_range("1900", periods=n_rows, freq="h"))
    yield Benchmark(
        'HAC with `season="hour"`, 1e6 rows',
        0.25,
        make_fit_candidate(frame, se="HAC", season="hour"),
        {"without `season`": make_fit_candidate(frame, se="HAC")._replace(extract_values=None)},
    )


def simulate_stations(count):
    """Return a frame of 240 months for `count` stations, and its y with shape (count, 240)."""
    month = np.arange(len(MONTHS))
    y = np.random.default_rng(0).normal(size=(count, len(MONTHS)))
    for i in month[1:]:
        y[:, i] += 0.5 * y[:, i - 1]
    y += np.sin(month * np.pi / 6) + 0.001 * month
    columns = {"g": np.repeat(np.arange(count), len(MONTHS)), "x": np.tile(MONTHS, count)}
    return pd.DataFrame({**columns, "y": y.ravel()}), y


def bench_seasonal_kendall():
    frame, y = simulate_stations(3_000)

    def fit_each_station():
        return [pymannkendall.correlated_seasonal_test(series).Tau for series in y[:15]]

    yield Benchmark(
        "seasonal Kendall, 3,000 stations of 20 years",
        200,
        make_fit_candidate(
            frame, lambda table: table["tau"], by="g", method="theil-sen", season="month"
        ),
        {
            "pyMannKendall loop": Implementation(
                fit_each_station, np.asarray, data_fraction=15 / 3_000
            )
        },
    )


def bench_differencing():
    shuffled = simulate_frame(6_000_000, 3_000)
    sorted_frame = shuffled.sort_values("g", kind="stable", ignore_index=True)
    for order, frame in (("sorted", sorted_frame), ("shuffled", shuffled)):

        def fit_precomputed_diffs(frame=frame):
            return frame.groupby("g")[["x", "y"]].diff().slr.fit("x", "y", by=frame["g"])

        yield Benchmark(
            f"`diff`, 6e6 rows, 3,000 {order} groups",
            1.5,
            make_fit_candidate(frame, by="g", diff=True),
            {"`groupby.diff`, then `fit`": Implementation(fit_precomputed_diffs, get_slopes)},
        )


def bench_seasons_and_gaps():
    """Yield AR(1) benchmarks. Results are not compared: GLSAR ignores gaps and is not REML."""
    frame, y = simulate_stations(3_000)
    month = np.arange(len(MONTHS))

    def make_glsar_baseline(series, designs):
        def run():
            return [
                sm.GLSAR(values, design, rho=1).iterative_fit().params[0]
                for values, design in zip(series, designs, strict=True)
            ]

        return {"GLSAR loop": Implementation(run, data_fraction=len(series) / len(y))}

    design = np.column_stack([month, np.eye(12)[month % 12]])
    yield Benchmark(
        '`"ar1"` with `season`, 3,000 stations of 20 years',
        25,
        make_fit_candidate(frame, by="g", method="ar1", season="month"),
        make_glsar_baseline(y[:150], [design] * 150),
    )
    is_observed = np.random.default_rng(1).random(y.shape) > 0.2
    series = [values[mask] for values, mask in zip(y[:150], is_observed, strict=False)]
    designs = [sm.add_constant(month[mask], prepend=False) for mask in is_observed[:150]]
    yield Benchmark(
        '`"ar1"`, the same with a fifth of the months missing',
        25,
        make_fit_candidate(frame[is_observed.ravel()], by="g", method="ar1"),
        make_glsar_baseline(series, designs),
    )


TOPICS = [
    bench_two_keys,
    bench_controls,
    bench_rotating_panel,
    bench_seasonal_hac,
    bench_seasonal_kendall,
    bench_differencing,
    bench_seasons_and_gaps,
]
