"""Benchmarks of least squares, windows and plots. Each `bench_*` function yields one topic."""

import io
from functools import partial

import duckdb
import matplotlib.pyplot as plt
import numbagg
import numpy as np
import pandas as pd
import pingouin
import polars as pl
import seaborn
import statsmodels.api as sm
import talib
from harness import Benchmark, Implementation, get_slopes, simulate_frame
from statsmodels.regression.rolling import RollingOLS
from statsmodels.stats import diagnostic, stattools

import pandas_slr as slr

ROWS = 10_000_000
LINE_STATS = ["slope", "intercept", "r_squared"]
REGR = "regr_slope(y, x) AS slope, regr_intercept(y, x) AS intercept, regr_r2(y, x) AS r_squared"


def make_duckdb_runner(frame, query):
    connection = duckdb.connect()
    connection.register("frame", frame)
    return lambda: connection.execute(query).df()


def bench_small():
    wine = slr.datasets.wine()
    x, y = "Wine.Consumption", "Heart.Disease.Deaths"
    baseline = Implementation(
        lambda: pingouin.linear_regression(wine[x], wine[y]), lambda t: t["coef"][1:]
    )
    candidate = Implementation(lambda: wine.slr.fit(x, y), get_slopes)
    yield Benchmark("19 rows, default table", 1, candidate, {"pingouin": baseline})
    rows = simulate_frame(24)
    baseline = baseline._replace(run=lambda: pingouin.linear_regression(rows["x"], rows["y"]))
    candidate = Implementation(lambda: rows.slr.fit("x", "y"), get_slopes)
    yield Benchmark(
        "24 rows, a call each in turn", 1, candidate, {"pingouin": baseline}, interleaved=True
    )


def bench_ungrouped():
    frame = simulate_frame(ROWS)
    polars_frame, x, y = pl.from_pandas(frame), pl.col("x"), pl.col("y")
    moments = [
        pl.cov(x, y).alias("xy"),
        x.var().alias("xx"),
        y.var().alias("yy"),
        x.mean(),
        y.mean(),
    ]
    baselines = {
        "polars": Implementation(lambda: polars_frame.select(moments), lambda t: t["xy"] / t["xx"]),
        "DuckDB": Implementation(
            make_duckdb_runner(frame, f"SELECT {REGR} FROM frame"), get_slopes
        ),
    }
    yield Benchmark(
        "1e7 rows", 2, Implementation(lambda: frame.slr.fit("x", "y"), get_slopes), baselines
    )


def _iter_grouped_benchmarks(name, frame, keys, goal, groupby_goal=None, stats=None):
    """Yield two benchmarks against DuckDB: one with `by=`, and one with a new GroupBy."""

    def extract_values(table):
        fitted = table[table["slope"].notna() & (table["r_squared"] < 1 - 1e-9)]
        return fitted.sort_values(keys)[LINE_STATS]

    key_list = ", ".join(keys)
    query = f"SELECT {key_list}, {REGR} FROM frame GROUP BY {key_list}"
    baselines = {"DuckDB": Implementation(make_duckdb_runner(frame, query), extract_values)}
    by = Implementation(lambda: frame.slr.fit("x", "y", by=keys, stats=stats), extract_values)
    yield Benchmark(f"{name}, `by=`", goal, by, baselines)
    with_groupby = Implementation(
        lambda: frame.groupby(keys).slr.fit("x", "y", stats=stats), extract_values
    )
    yield Benchmark(f"{name}, `groupby`", groupby_goal or goal, with_groupby, baselines)


def bench_groups():
    for label, count in (("1e2", 100), ("1e4", 10_000)):
        frame = simulate_frame(ROWS, count)
        yield from _iter_grouped_benchmarks(f"1e7 rows, {label} integer groups", frame, ["g"], 3)
        frame = frame.astype({"g": "category"})
        frame["g"] = frame["g"].cat.rename_categories(lambda g: f"id{g:05}")
        yield from _iter_grouped_benchmarks(f"1e7 rows, {label} categories", frame, ["g"], 3, 1.5)


def bench_keys():
    frame = simulate_frame(ROWS, 10_000)
    names = pd.Series([f"store-{g:05}" for g in range(10_000)]).array
    ids = np.random.default_rng(1).integers(0, 10**15, 10_000)
    g = frame["g"].to_numpy()
    yield from _iter_grouped_benchmarks(
        "1e7 rows, 1e4 strings", frame.assign(g=names.take(g)), ["g"], 2
    )
    yield from _iter_grouped_benchmarks(
        "1e7 rows, 1e4 sparse ids", frame.assign(g=ids[g]), ["g"], 2
    )
    two_key_frame = frame.assign(g=g // 100, h=g % 100)
    yield from _iter_grouped_benchmarks("1e7 rows, 100 × 100 keys", two_key_frame, ["g", "h"], 2)


def bench_many_groups():
    yield from _iter_grouped_benchmarks(
        "1e7 rows, 1e6 groups", simulate_frame(ROWS, 10**6), ["g"], 2, stats=LINE_STATS
    )


def bench_many_columns():
    values = np.random.default_rng(0).normal(size=(2_520, 3_001))
    frame = pd.DataFrame(values, columns=["x", *(f"y{i}" for i in range(3_000))])
    ys, x, matrix = list(frame.columns[1:]), values[:, 0].copy(), values[:, 1:].copy()
    baselines = {
        "`np.polyfit`": Implementation(lambda: np.polyfit(x, matrix, 1), lambda fit: fit[0])
    }
    candidate = Implementation(lambda: frame.slr.fit("x", ys), get_slopes)
    yield Benchmark("2,520 rows, 3,000 y columns", 5, candidate, baselines)


def bench_wide_table():
    rng, years = np.random.default_rng(0), np.arange(2000, 2024)
    cells = rng.normal(size=(ROWS // 20, 24)) + np.outer(rng.normal(size=ROWS // 20), years - 2000)
    wide = pd.DataFrame(cells, columns=years)
    yield Benchmark(
        "`axis=1`, 500,000 rows of 24 columns",
        4,
        Implementation(lambda: wide.slr.fit(axis=1, stats=["slope", "intercept"]), get_slopes),
        {
            "`np.polyfit`": Implementation(
                lambda: np.polyfit(years, wide.to_numpy().T, 1), lambda fit: fit[0]
            )
        },
    )


def bench_augment():
    frame = simulate_frame(ROWS, 10_000)
    query = f"""
        SELECT intercept + slope * x AS fitted, y - fitted AS resid
        FROM frame JOIN (SELECT g, {REGR} FROM frame GROUP BY g) USING (g)"""

    def extract_values(table):
        return np.sort(table["resid"])

    candidate = Implementation(lambda: frame.slr.augment("x", "y", by="g"), extract_values)
    baselines = {"DuckDB join": Implementation(make_duckdb_runner(frame, query), extract_values)}
    yield Benchmark("`augment`, 1e7 rows, 1e4 groups", 1, candidate, baselines)


def bench_post_estimation():
    frame = simulate_frame(1_000_000, 10_000)
    subset, grouped = frame[frame["g"] < 500], frame.groupby("g").slr

    def make_loop_baseline(compute_statistic, subset=subset):
        def run():
            parts = (rows.to_numpy() for _, rows in subset.groupby("g")[["x", "y"]])
            return [
                compute_statistic(sm.OLS(part[:, 1], sm.add_constant(part[:, 0])).fit())
                for part in parts
            ]

        return {"statsmodels loop": Implementation(run, np.asarray, data_fraction=500 / 10_000)}

    def run_diagnostics(model):
        stattools.durbin_watson(model.resid), stattools.jarque_bera(model.resid)
        model.get_influence().cooks_distance  # noqa: B018
        return diagnostic.het_breuschpagan(model.resid, model.model.exog)[1]

    for name, run, column, compute_statistic in (
        ("`diagnose`", partial(grouped.diagnose, "x", "y"), "breusch_pagan_p", run_diagnostics),
        (
            "`predict`",
            partial(grouped.predict, "x", "y", 60),
            "pred_low",
            lambda model: model.get_prediction([1, 60]).conf_int(obs=True)[0, 0],
        ),
        ("HC3", partial(grouped.fit, "x", "y", se="HC3"), "slope_se", lambda m: m.HC3_se[1]),
    ):
        candidate = Implementation(run, lambda table, column=column: table[column])
        yield Benchmark(
            f"{name}, 1e6 rows, 1e4 groups", 50, candidate, make_loop_baseline(compute_statistic)
        )

    # The worst case, since three log transforms are fitted in every group.
    curved = frame.assign(x=frame["x"].abs(), y=np.exp(frame["x"] / 10 + frame["y"] % 0.1))
    candidate = Implementation(
        partial(curved.slr.diagnose, "x", "y", by="g"), lambda t: t["breusch_pagan_p"]
    )
    yield Benchmark(
        "`diagnose`, every group curved",
        50,
        candidate,
        make_loop_baseline(run_diagnostics, curved[curved["g"] < 500]),
    )


def bench_data_layouts():
    rows, rng = 6_000_000, np.random.default_rng(2)
    frame = simulate_frame(rows, 3_000)
    yield next(_iter_grouped_benchmarks("6e6 rows, 3,000 shuffled groups", frame, ["g"], 4.5))
    yield next(
        _iter_grouped_benchmarks(
            "the same, sorted by key", frame.sort_values("g", ignore_index=True), ["g"], 8
        )
    )
    wrapped = pd.DataFrame(np.ascontiguousarray(frame, float), columns=frame.columns, copy=False)
    yield next(
        _iter_grouped_benchmarks("the same in a row-major array, float keys", wrapped, ["g"], 2.5)
    )
    zipf = frame.assign(g=np.minimum(rng.zipf(1.3, rows), 10**6))
    yield next(_iter_grouped_benchmarks("6e6 rows, Zipf's keys", zipf, ["g"], 3))
    small_groups = simulate_frame(850_000 * 7).assign(g=np.repeat(np.arange(850_000), 7))
    yield next(
        _iter_grouped_benchmarks(
            "850,000 sorted groups of 7, default table", small_groups, ["g"], 2
        )
    )
    yield next(
        _iter_grouped_benchmarks(
            "6e6 rows, 1e6 groups, default table", simulate_frame(rows, 10**6), ["g"], 2
        )
    )

    g, values = rng.integers(0, 20, 5_000), rng.normal(size=(5_000, 301))
    wide = pd.DataFrame(values, columns=["x", *(f"y{i}" for i in range(300))]).assign(g=g)
    ys = list(wide.columns[1:-1])

    def fit_each_group():
        return [np.polyfit(group["x"], group[ys], 1)[0] for _, group in wide.groupby("g")]

    candidate = Implementation(lambda: wide.slr.fit("x", ys, by="g"), get_slopes)
    yield Benchmark(
        "300 y columns in 20 groups, 5,000 rows",
        5,
        candidate,
        {"`np.polyfit`": Implementation(fit_each_group, np.ravel)},
    )


def bench_logarithms():
    frame = simulate_frame(ROWS).abs()

    def fit_precomputed_logs():
        logs = pd.DataFrame({name: np.log(frame[name]) for name in "xy"}, copy=False)
        return logs.slr.fit("x", "y")

    candidate = Implementation(lambda: frame.slr.fit("x", "y", logx=True, logy=True), get_slopes)
    yield Benchmark(
        "1e7 rows, `logx` and `logy`",
        round(1 / 1.2, 2),
        candidate,
        {"`np.log`, then `fit`": Implementation(fit_precomputed_logs, get_slopes)},
    )


def bench_output_options():
    months = pd.date_range("2020", periods=12, freq="MS")
    frame = simulate_frame(1_200_000).assign(
        g=np.repeat(np.arange(100_000), 12), x=np.tile(months, 100_000)
    )
    grouped, at = frame.groupby("g").slr, pd.date_range("2021", periods=3, freq="MS")
    candidate = Implementation(lambda: grouped.predict("x", "y", ahead=3), lambda t: t["fitted"])
    baseline = Implementation(lambda: grouped.predict("x", "y", at), candidate.extract_values)
    yield Benchmark("`ahead=3`, 1e5 groups", 0.5, candidate, {"pandas_slr `predict(at)`": baseline})
    candidate, baseline = (
        Implementation(partial(grouped.augment, "x", "y", stats=s)) for s in (["slope"], None)
    )
    yield Benchmark(
        "`augment(stats=)`, 1e5 groups", 0.5, candidate, {"pandas_slr `augment`": baseline}
    )


def bench_summary():
    frame, rng = simulate_frame(1_000_000)[["x", "y"]], np.random.default_rng(1)
    n_rows, names = len(frame), pd.Series([f"name {i}" for i in range(1_000)]).array
    kinds = [
        lambda: rng.normal(size=n_rows),
        lambda: rng.integers(0, 100, n_rows),
        lambda: np.sort(rng.integers(0, 5_000, n_rows)),
        lambda: names.take(rng.integers(0, 1_000, n_rows)),
        lambda: pd.Categorical.from_codes(rng.integers(0, 8, n_rows), names[:8]),
    ]
    frame = frame.assign(**{f"other{i}": kinds[i % len(kinds)]() for i in range(50)})
    candidate = Implementation(lambda: frame.slr.summary("x", "y"))
    baselines = {'`describe(include="all")`': Implementation(lambda: frame.describe(include="all"))}
    yield Benchmark("`summary`, 1e6 rows with 50 other columns", 0.5, candidate, baselines)


def _make_polars_slope(window):
    x, y = pl.col("x"), pl.col("y")
    return (pl.rolling_cov(x, y, window_size=window) / x.rolling_var(window)).alias("slope")


def compute_median_abs_slope(result):
    """Summarize the slopes in `result`, since running sums lose digits in some windows."""
    return np.nanmedian(np.abs(result if isinstance(result, np.ndarray) else get_slopes(result)))


def bench_window_specialists(n_rows=3_000_000):
    frame = simulate_frame(n_rows)
    x, y = frame["x"].to_numpy(copy=True), frame["y"].to_numpy(copy=True)

    def compute_numbagg_slopes(window):
        return numbagg.move_cov(x, y, window=window) / numbagg.move_var(x, window=window)

    cases = [
        (None, 1, "TA-Lib", partial(talib.LINEARREG_SLOPE, y)),
        ("x", 3, "numbagg", compute_numbagg_slopes),
    ]
    for predictor, goal, baseline_name, compute_slopes in cases:
        for window in (7, 14, 250):
            run = partial(frame.slr.rolling, predictor, "y", window, stats=["slope"])
            baseline = Implementation(partial(compute_slopes, window), compute_median_abs_slope)
            yield Benchmark(
                f"rolling slope, `x={predictor!r}`, {n_rows:,} rows, window {window}",
                goal,
                Implementation(run, compute_median_abs_slope),
                {baseline_name: baseline},
            )


def bench_short_windows():
    frame = simulate_frame(6_000_000, 3_000)
    polars_frame = pl.from_pandas(frame)
    for window, by, goal in ((3, None, 2), (8, None, 2), (20, None, 2), (60, "g", 3)):
        candidate = Implementation(
            partial(frame.slr.rolling, "x", "y", window, by=by, stats=["slope"]),
            compute_median_abs_slope,
        )
        slope = _make_polars_slope(window).over(by) if by else _make_polars_slope(window)
        name = f"rolling slope, 6e6 rows, window {window}"
        if by:
            name += ", 3,000 shuffled groups"
        yield Benchmark(
            name,
            goal,
            candidate,
            {
                "polars": Implementation(
                    partial(polars_frame.select, slope), compute_median_abs_slope
                )
            },
        )


def bench_rolling():
    x, y, slope = pl.col("x"), pl.col("y"), _make_polars_slope(250)
    frame = simulate_frame(1_000_000)
    polars_frame = pl.from_pandas(frame)
    candidate = Implementation(
        lambda: frame.slr.rolling("x", "y", 250, stats=["slope"]), get_slopes
    )
    baselines = {"polars": Implementation(lambda: polars_frame.select(slope), get_slopes)}
    yield Benchmark("rolling slope, 1e6 rows, window 250", 2, candidate, baselines)

    head = frame.iloc[:20_000]
    baseline = Implementation(
        lambda: RollingOLS(head["y"], sm.add_constant(head["x"]), 250).fit().bse["x"],
        np.asarray,
        data_fraction=0.02,
    )
    candidate = Implementation(
        lambda: frame.slr.rolling("x", "y", 250), lambda table: table["slope_se"]
    )
    yield Benchmark("the same with standard errors", 500, candidate, {"RollingOLS": baseline})

    dated = frame.assign(t=pd.date_range("2000", periods=len(frame), freq="h"))
    polars_dated = pl.from_pandas(dated)

    def compute_rolling_mean(values):
        return values.rolling_mean_by("t", "10d")

    moments = (compute_rolling_mean(x * y) - compute_rolling_mean(x) * compute_rolling_mean(y)) / (
        compute_rolling_mean(x * x) - compute_rolling_mean(x) ** 2
    )
    candidate = Implementation(
        lambda: dated.slr.rolling("x", "y", "10D", on="t", stats=["slope"]),
        lambda t: get_slopes(t)[9:],
    )
    baselines = {
        "polars": Implementation(
            lambda: polars_dated.select(slope=moments), lambda t: get_slopes(t)[9:]
        )
    }
    yield Benchmark("rolling slope, 1e6 rows, window 10 days", None, candidate, baselines)

    for order, g in (("sorted", np.repeat), ("interleaved", np.tile)):
        panel = simulate_frame(3_000 * 2_520).assign(g=g(np.arange(3_000), 2_520))
        polars_panel = pl.from_pandas(panel)
        candidate = Implementation(
            partial(panel.slr.rolling, "x", "y", 250, by="g", stats=["slope"]), get_slopes
        )
        baselines = {
            "polars": Implementation(partial(polars_panel.select, slope.over("g")), get_slopes)
        }
        yield Benchmark(f"rolling slope, 3,000 {order} groups of 2,520", None, candidate, baselines)


def bench_plots():
    def make_plot_implementation(draw):
        def run():
            draw().figure.savefig(io.BytesIO(), format="png")
            plt.close("all")

        return Implementation(run)

    frame = simulate_frame(1_000_000)
    baselines = {
        "`regplot(ci=None)`": make_plot_implementation(
            lambda: seaborn.regplot(frame, x="x", y="y", ci=None)
        )
    }
    yield Benchmark(
        "1e6 points plotted and saved",
        10,
        make_plot_implementation(lambda: frame.slr.plot("x", "y")),
        baselines,
    )
    positive = np.exp(frame[["x", "y"]] / 20)

    def plot_on_log_axes():
        ax = seaborn.regplot(positive, x="x", y="y", ci=None)
        ax.loglog()
        return ax

    candidate = make_plot_implementation(lambda: positive.slr.plot("x", "y", logx=True, logy=True))
    yield Benchmark(
        "the same on log axes",
        10,
        candidate,
        {"`regplot(ci=None)`": make_plot_implementation(plot_on_log_axes)},
    )
    large_frame = simulate_frame(ROWS)
    candidate = make_plot_implementation(lambda: large_frame.slr.plot_diagnostics("x", "y")[0])
    baseline = make_plot_implementation(lambda: large_frame.slr.plot("x", "y"))
    yield Benchmark("`plot_diagnostics`, 1e7 rows", 0.2, candidate, {"pandas_slr `plot`": baseline})
    candidate = make_plot_implementation(lambda: large_frame.slr.plot("x", "y", bins=20))
    yield Benchmark("`plot(bins=20)`, 1e7 rows", 1, candidate, {"pandas_slr `plot`": baseline})
    subset = simulate_frame(1_000)
    baselines = {
        "`regplot(robust=True)`": make_plot_implementation(
            lambda: seaborn.regplot(subset, x="x", y="y", robust=True)
        )
    }
    yield Benchmark(
        "a robust line and band, 1,000 rows",
        15,
        make_plot_implementation(lambda: subset.slr.plot("x", "y", method="theil-sen")),
        baselines,
    )
    small_frame = simulate_frame(1_704, 5)  # the shape of gapminder by continent
    baselines = {
        "`lmplot`": make_plot_implementation(
            lambda: seaborn.lmplot(small_frame, x="x", y="y", hue="g")
        )
    }
    candidate = make_plot_implementation(lambda: small_frame.slr.plot("x", "y", by="g"))
    yield Benchmark("1,704 points in 5 groups, with bands", 2, candidate, baselines)


TOPICS = [
    bench_small,
    bench_ungrouped,
    bench_groups,
    bench_keys,
    bench_many_groups,
    bench_many_columns,
    bench_wide_table,
    bench_data_layouts,
    bench_logarithms,
    bench_augment,
    bench_post_estimation,
    bench_output_options,
    bench_summary,
    bench_rolling,
    bench_short_windows,
    bench_window_specialists,
    bench_plots,
]
