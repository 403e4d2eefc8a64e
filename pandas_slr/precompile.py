"""Populate Numba's on-disk cache, so that later processes do not compile.

    python -m pandas_slr.precompile

Run it once after installing or upgrading, for example while building a container image. Kernels
are compiled per type signature, so this runs representative calls of the public functions.
"""

from __future__ import annotations

import argparse
import itertools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from . import FitWarning, fit, plot
from ._jit.dispatcher import use_engine
from ._jit.thread_count import use_thread_count

# A public function's name, positional arguments and keyword arguments.
Call = tuple[str, tuple[Any, ...], dict[str, Any]]

# Some factorization and p-value code paths run only at this row count.
_LARGE_ROW_COUNT = 500_000
# An estimator may use different kernels for long and short groups.
_LONG_GROUP_SIZE, _SHORT_GROUP_SIZE = 4_800, 48


def _make_example_frame(n_rows: int) -> pd.DataFrame:
    """Build series of `_SHORT_GROUP_SIZE` days, with a column for each option that takes one."""
    rng, row = np.random.default_rng(0), np.arange(n_rows)
    x = rng.uniform(1, 2, n_rows)
    day = pd.Timestamp("2000-01-01") + pd.to_timedelta(row % 50_000, unit="D")
    return pd.DataFrame(
        {
            "x": x,
            "y": x + rng.uniform(1, 2, n_rows),
            "weight": rng.uniform(1, 2, n_rows),
            "day": day.as_unit("us"),
            # Nanosecond timestamps exceed float64 precision, so they have another type signature.
            "timestamp": day.as_unit("ns")
            + pd.to_timedelta(rng.integers(0, 999, n_rows), unit="ns"),
            "series": row // _SHORT_GROUP_SIZE,
            "step": row % _SHORT_GROUP_SIZE,
            "shuffled": rng.integers(0, 20, n_rows),
        }
    )


def _iter_ols_calls() -> Iterator[Call]:
    for x in ("x", "timestamp"):
        for weights in (None, "weight"):
            options = {"weights": weights, "by": "shuffled"}
            for function_name in ("summary", "diagnose", "augment", "compare", "contrasts"):
                yield function_name, (x, "y"), options
            for se in ("HC3", "HAC"):
                yield "fit", (x, "y"), {**options, "se": se}
            for stats in (None, ["slope"]):
                yield "rolling", (x, "y", 50), {**options, "stats": stats}
            yield "expanding", (x, "y"), {"weights": weights}
            yield "summary", (x, "y"), {"weights": weights}
            yield "fit", (x, "y"), {"weights": weights, "by": "series"}
    yield "rolling", ("x", "y", "10D"), {"on": "day"}
    for stats in (None, ["slope"]):
        for predictor, min_periods in itertools.product((None, "x", "timestamp"), (None, 3)):
            yield "rolling", (predictor, "y", 50), {"stats": stats, "min_periods": min_periods}
    yield "calibrate", ("x", "y", 3.0), {}
    yield "fit", ("x", ["y", "weight"]), {"by": "shuffled", "intercept": False}


def _iter_panel_calls() -> Iterator[Call]:
    two_keys = ["series", "step"]
    for options in (
        {"within": "series", "cluster": "series"},
        {"within": "series", "se": "HC3"},
        {"within": "step", "se": "HAC", "on": "day"},
        {"cluster": "shuffled", "se": "CR1"},
        {"cluster": two_keys},
        {"within": two_keys, "cluster": "series"},
        {"within": two_keys, "cluster": two_keys},
        {"within": two_keys, "se": "HC1"},
        {"within": "series", "cluster": "shuffled", "controls": ["weight", "timestamp", "step"]},
        {"controls": ["timestamp", "weight"], "by": "shuffled"},
        {"within": "series", "diff": True, "on": "step"},
    ):
        for weights in (None, "weight"):
            yield "fit", ("x", "y"), {**options, "weights": weights}
    yield "augment", ("x", "y"), {"within": two_keys}
    yield "contrasts", ("x", "y"), {"by": "shuffled", "cluster": "series"}


def _iter_time_series_calls() -> Iterator[Call]:
    for options in ({}, {"se": "HAC", "lags": 3}, {"method": "ar1"}, {"method": "theil-sen"}):
        yield "summary", ("day", "y"), {**options, "season": "month"}
        yield "predict", ("step", "y"), {**options, "season": 4, "by": "series", "ahead": 2}
    yield "fit", ("x", "y"), {"diff": True, "by": "shuffled", "on": "day"}
    yield "rolling", ("x", "y", 50), {"stats": ["fitted", "resid"], "closed": "left"}


def _iter_estimator_calls() -> Iterator[Call]:
    for options in (
        {"method": "theil-sen", "null_slope": 1},
        {"method": "passing-bablok"},
        {"method": "quantile"},
        {"method": "quantile", "weights": "weight"},
        {"method": "york", "xerr": 0.1, "yerr": "weight"},
        {"method": "deming", "xerr": 1.0, "yerr": 1.0},
        {"method": "sma"},
        {"method": "ar1", "on": "day"},
    ):
        for by in (None, "series"):
            yield "summary", ("x", "y"), {**options, "by": by}


def _iter_group_keys(n_rows: int) -> Iterator[Any]:
    """Yield one group key for each factorization code path."""
    codes = np.random.default_rng(0).integers(0, 100, n_rows)
    yield codes
    yield codes.astype(np.float64)
    yield codes * 10**12
    yield codes * 4_000  # a narrow range, of which few values occur
    yield pd.Series([f"key {code}" for code in range(100)]).array.take(codes)
    yield np.arange(n_rows) // 7


def precompile() -> None:
    """Run calls that together cover every kernel's common type signatures."""
    small_frame, large_frame = (
        _make_example_frame(_LONG_GROUP_SIZE),
        _make_example_frame(_LARGE_ROW_COUNT),
    )
    for iter_calls in (
        _iter_ols_calls,
        _iter_panel_calls,
        _iter_time_series_calls,
        _iter_estimator_calls,
    ):
        for function_name, args, options in iter_calls():
            getattr(small_frame.slr, function_name)(*args, **options)
    for weights in (None, "weight"):
        plot(small_frame, "x", "y", bins=10, weights=weights, ax=Figure().subplots())
    fit(pd.DataFrame(small_frame["y"].to_numpy().reshape(-1, 8)), axis=1)
    for key in _iter_group_keys(_LARGE_ROW_COUNT):
        # The cache may be used on a machine with more or fewer cores than this one.
        for weights, thread_count in itertools.product((None, "weight"), (2, 8)):
            with use_thread_count(thread_count):
                fit(large_frame, "x", "y", by=key, weights=weights)


def main() -> None:
    argparse.ArgumentParser(
        prog="python -m pandas_slr.precompile", description=__doc__.splitlines()[0]
    ).parse_args()
    print("Compiling the kernels of pandas_slr. This takes a minute or two.", flush=True)
    start = time.perf_counter()
    with use_engine("compiled"), warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        warnings.filterwarnings("error", "Numba did not load")
        precompile()
    print(f"Done in {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
