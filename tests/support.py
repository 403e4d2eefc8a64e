"""Reference implementations, data generators and assertions shared by the tests."""

import json
import math
import warnings
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.text import Text
from scipy import signal

import pandas_slr as slr
from pandas_slr._regression.estimators import ESTIMATORS

ROOT = Path(__file__).parent.parent
WINE = ("Wine.Consumption", "Heart.Disease.Deaths")


def get_shared_path(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}, which is not part of the project")
    return path


def read_shared_csv(name):
    return pd.read_csv(get_shared_path(f"data/{name}.csv"))


def read_shared_json(name):
    return json.loads(get_shared_path(f"cases/{name}.json").read_text())


def compute_exact_fit(x, y, weights=None, intercept=True):
    """Fit weighted least squares in rational arithmetic, and round only the results."""
    x, y = ([Fraction(value) for value in np.asarray(column).tolist()] for column in (x, y))
    w = [1] * len(x) if weights is None else [Fraction(v) for v in np.asarray(weights).tolist()]
    x_mean, y_mean = (
        sum(a * b for a, b in zip(w, v, strict=True)) / sum(w) if intercept else 0 for v in (x, y)
    )
    rows = [(a, b - x_mean, c - y_mean) for a, b, c in zip(w, x, y, strict=True)]
    sxx, sst = sum(a * b * b for a, b, _ in rows), sum(a * c * c for a, _, c in rows)
    slope = sum(a * b * c for a, b, c in rows) / sxx
    sse = sst - slope * slope * sxx
    mse = sse / (len(x) - 1 - intercept)
    return {
        "slope": float(slope),
        "intercept": float(y_mean - slope * x_mean),
        "slope_se": math.sqrt(mse / sxx),
        "sigma": math.sqrt(mse),
        "r_squared": float(1 - sse / sst) if sst else math.nan,
    }


def assert_values(table, expected, rtol=1e-9, atol=0.0):
    """Assert that each column (or entry) of `table` named in `expected` is close to its values."""
    for name, values in expected.items():
        actual, values = np.asarray(table[name], float), np.asarray(values, float)
        assert actual.size == values.size, name
        np.testing.assert_allclose(actual.ravel(), values.ravel(), rtol, atol, err_msg=name)


def assert_frames_close(actual, expected, rtol=1e-10, atol=1e-13, **options):
    pd.testing.assert_frame_equal(actual, expected, rtol=rtol, atol=atol, **options)


@contextmanager
def ignore_fit_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", slr.FitWarning)
        yield


def simulate_groups(n_rows, n_groups=3, seed=0):
    """Return noisy linear data in interleaved groups `g`, with weights `w`."""
    rng = np.random.default_rng(seed)
    g, x = rng.permutation(n_rows) % n_groups, rng.uniform(0, 10, n_rows)
    y = 1 + (0.5 + g % 5) * x + rng.normal(size=n_rows)
    return pd.DataFrame({"g": g, "x": x, "y": y, "w": rng.uniform(0.5, 2, n_rows)})


def get_marker_collections(ax):
    return [c for c in ax.collections if isinstance(c, PathCollection)]


def get_points(ax):
    return np.concatenate([np.asarray(c.get_offsets()) for c in get_marker_collections(ax)])


def get_band_limits(ax, kind):
    (band,) = [c for c in ax.collections if c.get_gid() == f"{kind} band"]
    corners = pd.DataFrame(band.get_paths()[0].vertices, columns=["x", "y"])
    return corners.groupby("x")["y"].agg(["min", "max"])


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_figure_text(ax):
    return " | ".join(text.get_text() for text in np.ravel(ax)[0].figure.findobj(Text))


def simulate_ar1(n_rows, rho, seed=0):
    """Return an AR(1) series with coefficient `rho` and standard normal innovations."""
    return signal.lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=n_rows))


def stack_replications(**columns):
    """Stack arrays of shape (n_replications, n_rows) into one frame with the group key `g`."""
    arrays = np.broadcast_arrays(*columns.values())
    frame = pd.DataFrame({name: a.ravel() for name, a in zip(columns, arrays, strict=True)})
    return frame.assign(g=frame.index // arrays[0].shape[1])


def read_case_options(case):
    """Return the options of a reference `case`, with the `se` of the method's published errors."""
    options = {name: np.inf if value == "inf" else value for name, value in case["options"].items()}
    variants = ESTIMATORS[options.get("method", "ols")].se_variants
    published = [se for se in ("classical", "nid") if se in variants]
    return options | {"se": published[0]} if published else options
