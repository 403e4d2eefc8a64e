"""Time every function, entry point and input type at four sizes, to detect poor scaling.

Prints milliseconds, excluding compilation. For example:

    python benchmarks/speed/bench_scaling.py 1e4 --only series
"""

import argparse
import io
import warnings
from functools import partial

import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import Implementation, format_milliseconds, measure_best_times, simulate_frame

import pandas_slr as slr
import pandas_slr.dask
from pandas_slr._jit.dispatcher import use_engine
from pandas_slr._regression.estimators import ESTIMATORS

SIZES = (100, 10_000, 1_000_000, 10_000_000)
# Each public function, with its positional arguments after x and y.
FUNCTION_ARGS = {
    "fit": (),
    "coefficients": (),
    "anova": (),
    "augment": (),
    "diagnose": (),
    "compare": (),
    "contrasts": (),
    "predict": ([40, 60],),
    "calibrate": (200,),
    "power": (0.1,),
    "rolling": (20,),
    "expanding": (),
    "summary": (),
    "plot": (),
    "plot_residuals": (),
    "plot_diagnostics": (),
    "plot_slopes": (),
    "plot_rolling": (20,),
}
OPTIONS = {
    "HC3": {"se": "HC3"},
    "HAC": {"se": "HAC"},
    "Newey-West": {"se": "HAC", "lags": 5},
    "logarithms": {"logx": True, "logy": 10},
    "1/x^2": {"weights": "1/x^2"},
    "yerr": {"yerr": 2.0},
    "within": {"within": "k"},
    "cluster": {"cluster": "k"},
    "within and cluster": {"within": "k", "cluster": "k"},
    "on, HAC": {"on": "x", "se": "HAC", "lags": 5},
    "adjust": {"adjust": "fdr"},
    "Theil-Sen within": {"method": "theil-sen", "within": "k"},
    **{
        name: {"method": name, **dict.fromkeys(method.required_options, 1.0)}
        for name, method in ESTIMATORS.items()
        if method.fit
    },
}
TWO_KEYS = ["unit", "period"]
# (label, function name, positional arguments after x and y, options)
PANEL_CALLS = [
    ("two keys in within", "fit", (), {"within": TWO_KEYS}),
    ("two in within, one in cluster", "fit", (), {"within": TWO_KEYS, "cluster": "unit"}),
    ("two keys in cluster", "fit", (), {"cluster": TWO_KEYS}),
    ("two in within, two in cluster", "fit", (), {"within": TWO_KEYS, "cluster": TWO_KEYS}),
    ("two keys in within", "augment", (), {"within": TWO_KEYS}),
    ("two keys in within", "diagnose", (), {"within": TWO_KEYS}),
    ("two keys in within", "plot", (), {"within": TWO_KEYS}),
    ("diff within units", "fit", (), {"diff": True, "within": "unit", "on": "period"}),
    ("diff by unit", "fit", (), {"diff": True, "by": "unit", "on": "period"}),
    ("within and cluster", "compare", (), {"by": "arm", "within": "unit", "cluster": "unit"}),
    ("shared clusters", "contrasts", (), {"by": "arm", "cluster": "period"}),
    ("within", "calibrate", (200,), {"within": "arm"}),
    ("fitted and resid", "rolling", (8,), {"by": "unit", "stats": ["fitted", "resid"]}),
    ("bins", "plot", (), {"bins": 20}),
    ("a panel", "summary", (), {}),
]
SERIES_CALLS = [
    ("season", "fit", {"season": 12}),
    ("season, HAC", "fit", {"season": 12, "se": "HAC"}),
    ("seasonal Kendall", "fit", {"season": 12, "method": "theil-sen"}),
    ("ar1 with season", "fit", {"season": 12, "method": "ar1"}),
    ("ar1 with gaps", "fit", {"method": "ar1"}),
    ("season, ahead", "predict", {"season": 12, "ahead": 3}),
    ("ar1, ahead", "predict", {"method": "ar1", "ahead": 3}),
    ("season", "diagnose", {"season": 12}),
    ("ar1", "diagnose", {"method": "ar1"}),
    ("theil-sen", "diagnose", {"method": "theil-sen"}),
]


def materialize_result(result):
    """Compute `result` if it is a Dask frame, or render it if it is a plot."""
    if isinstance(result, dd.DataFrame):
        result.compute()
    elif not isinstance(result, pd.DataFrame | str):
        np.ravel(result)[0].figure.savefig(io.BytesIO())
        plt.close("all")


def iter_function_calls(frame):
    dask_frame = dd.from_pandas(frame, chunksize=2_000_000)
    for name, args in FUNCTION_ARGS.items():
        function, args = getattr(slr, name), ("x", "y", *args)
        if name not in ("compare", "contrasts"):
            yield name, partial(getattr(frame.slr, name), *args)
        yield f"{name}, by=", partial(frame.pipe, function, *args, by="g")
        if not name.startswith("plot"):
            yield (
                f"{name}, groupby",
                lambda function=function, args=args: function(frame.groupby("g"), *args),
            )
        if name in slr.dask.__all__:
            yield f"{name}, Dask", partial(getattr(dask_frame.slr, name), *args, by="g")
    yield "predict at every row", partial(frame.slr.predict, "x", "y", frame, by="g")
    yield "predict ahead, by=", partial(frame.slr.predict, None, "y", ahead=3, by="g")
    yield "augment with stats, by=", partial(frame.slr.augment, "x", "y", stats=["slope"], by="g")


def iter_option_calls(frame):
    frame = frame.abs().assign(k=np.arange(len(frame)) % 12)
    dask_frame = dd.from_pandas(frame, chunksize=2_000_000)
    for name, kwargs in OPTIONS.items():
        yield f"fit, {name}", partial(frame.slr.fit, "x", "y", **kwargs)
        yield f"fit, {name}, by=", partial(frame.slr.fit, "x", "y", by="g", **kwargs)
        yield f"fit, {name}, Dask", partial(dask_frame.slr.fit, "x", "y", by="g", **kwargs)


def iter_panel_calls(frame):
    """Yield calls on an unbalanced panel with about sqrt(n_rows) periods."""
    n_periods = int(np.sqrt(len(frame)))
    cell = np.sort(np.random.default_rng(2).permutation(len(frame) * 5 // 4)[: len(frame)])
    unit, period = np.divmod(cell, n_periods)
    frame = frame[["x", "y"]].assign(unit=unit, period=period, arm=unit % 2)
    for name, function, args, kwargs in PANEL_CALLS:
        yield (
            f"{function}, {name}",
            partial(getattr(frame.slr, function), "x", "y", *args, **kwargs),
        )


def iter_series_calls(frame):
    """Yield calls on one long series and on many of about 100 periods, with 10% missing."""
    step = np.sort(np.random.default_rng(3).permutation(len(frame) * 10 // 9)[: len(frame)])
    long_series = frame[["y"]].assign(x=step)
    grouped_series = frame[["y"]].assign(x=step % 111, g=step // 111)
    dask_frame = dd.from_pandas(grouped_series, chunksize=2_000_000)
    for name, function, kwargs in SERIES_CALLS:
        yield f"{function}, {name}", partial(getattr(long_series.slr, function), "x", "y", **kwargs)
        yield (
            f"{function}, {name}, by=",
            partial(getattr(grouped_series.slr, function), "x", "y", by="g", **kwargs),
        )
        if function == "fit":
            yield (
                f"{function}, {name}, Dask",
                partial(dask_frame.slr.fit, "x", "y", by="g", **kwargs),
            )


def iter_degenerate_calls(frame):
    """Yield calls on worst-case inputs for the selection algorithms of the robust estimators."""
    variant = {
        "ties": frame.round(-1),
        "sorted rows": frame.sort_values("x"),
        "an exact line": frame.assign(y=3 * frame["x"] - 1),
    }
    for variant_name, rows in variant.items():
        for method in ("theil-sen", "passing-bablok", "quantile"):
            yield f"{method}, {variant_name}", partial(rows.slr.fit, "x", "y", method=method)


def iter_input_calls(frame):
    n, rng = len(frame), np.random.default_rng(1)
    with_missing = frame.assign(y=frame["y"].where(rng.random(n) > 0.1))
    times = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**8, n), "s")
    columns = {
        "missing values": lambda: with_missing,
        "float32": lambda: frame.astype({"x": "float32", "y": "float32"}),
        "integers": lambda: frame.astype({"x": "int64", "y": "int64"}),
        "nullable": lambda: with_missing.convert_dtypes(),
        "Arrow": lambda: with_missing.convert_dtypes(dtype_backend="pyarrow"),
        "dates in µs": lambda: frame.assign(x=times.as_unit("us")),
        "dates in ns": lambda: frame.assign(x=times.as_unit("ns")),
        "sorted x": lambda: frame.assign(x=np.arange(n) / 7),
        "from a 2-D array": lambda: pd.DataFrame(
            np.ascontiguousarray(frame), columns=frame.columns, copy=False
        ),
        "filtered": lambda: frame[frame["x"] > 30],
    }
    for name, build_variant in columns.items():
        variant = build_variant()
        yield name, partial(variant.slr.fit, "x", "y")
        yield f"{name}, by=", partial(variant.slr.fit, "x", "y", by="g")
    weighted = frame.assign(w=rng.random(n))
    yield "weights", partial(weighted.slr.fit, "x", "y", weights="w")
    yield "weights, by=", partial(weighted.slr.fit, "x", "y", weights="w", by="g")
    keys = {
        "sorted keys": lambda: np.sort(frame["g"]),
        "skewed keys": lambda: np.minimum(rng.zipf(1.5, n), 10**6),
        "keys with holes": lambda: 1950 + 5 * frame["g"],
        "date keys": lambda: times.normalize(),
        "text keys": lambda: frame["g"].astype(str),
        "object keys": lambda: pd.Series(
            np.array([*map(str, range(999))], "O")[frame["g"]], dtype="O"
        ),
        "missing keys": lambda: frame["g"].where(frame["g"] > 0),
    }
    for name, build_variant in keys.items():
        yield name, partial(frame.assign(g=build_variant()).slr.fit, "x", "y", by="g")
    for name, t in (("Grouper", times), ("Grouper, sorted", times.sort_values())):
        yield name, partial(frame.assign(t=t).slr.fit, "x", "y", by=pd.Grouper(key="t", freq="MS"))


def iter_grouped_analysis_calls(frame):
    """Yield covariates, pooling, quantile lists and window features through each entry point."""
    frame = frame.assign(z=np.sin(frame["x"]), w=np.cos(frame["y"]))
    dask_frame = dd.from_pandas(frame, chunksize=2_000_000)
    for name, function_name, kwargs in (
        ("controls", "fit", {"controls": ["z", "w"]}),
        ("shrink", "fit", {"shrink": True}),
        ("three quantiles", "fit", {"method": "quantile", "quantile": [0.1, 0.5, 0.9]}),
        ("at", "contrasts", {"at": 50}),
        ("two windows", "augment", {"window": [3, 12], "stats": ["slope"]}),
    ):
        function, label = partial(getattr(slr, function_name), **kwargs), f"{function_name}, {name}"
        yield f"{label}, by=", partial(frame.pipe, function, "x", "y", by="g")
        yield f"{label}, groupby", lambda function=function: function(frame.groupby("g"), "x", "y")
        dask_function = getattr(dask_frame.slr, function_name)
        yield f"{label}, Dask", partial(dask_function, "x", "y", by="g", **kwargs)
    series = frame["y"]
    yield "fit, Series", series.slr.fit
    yield "fit, SeriesGroupBy", lambda: series.groupby(frame["g"]).slr.fit()
    yield "rolling, Series", partial(series.slr.rolling, window=12)
    yield "fit, Theil-Sen with AR1", partial(series.slr.fit, method="theil-sen", se="AR1")
    wide = pd.DataFrame(series.to_numpy().reshape(-1, 20))
    yield "fit, axis=1", partial(wide.slr.fit, axis=1)


def measure_call(call):
    (seconds,) = measure_best_times(
        [Implementation(lambda: materialize_result(call()))], budget=0.06, rounds=2
    )
    return seconds


if __name__ == "__main__":
    topics = {
        "functions": iter_function_calls,
        "options": iter_option_calls,
        "analyses": iter_grouped_analysis_calls,
        "panels": iter_panel_calls,
        "series": iter_series_calls,
        "degenerate": iter_degenerate_calls,
        "inputs": iter_input_calls,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=float, default=SIZES, help="numbers of rows")
    parser.add_argument("--only", nargs="+", choices=topics, default=topics)
    args = parser.parse_args()
    matplotlib.use("agg")
    warnings.simplefilter("ignore", slr.FitWarning)
    table = {}
    for size in map(int, args.sizes):
        frame = simulate_frame(size, min(size // 20, 500))
        for topic in args.only:
            for name, call in topics[topic](frame):
                with use_engine("compiled"):
                    seconds = measure_call(call)
                table.setdefault(name, {})[f"{size:,} rows"] = format_milliseconds(seconds)
    print(pd.DataFrame(table).T.to_string())
