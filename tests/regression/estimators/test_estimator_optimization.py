"""The York and quantile optimizers compared with brute force, and fits at extreme magnitudes."""

import numpy as np
import pandas as pd
import pytest
from support import assert_values, ignore_fit_warnings

from pandas_slr._jit import dispatcher

COEFFICIENT_COLUMNS = ["slope", "slope_se", "intercept", "intercept_se"]


@pytest.fixture(autouse=True)
def compiled_engine():
    with dispatcher.use_engine("compiled"):
        yield


def to_long_frame(**columns):
    """Stack `columns` of shape (n_datasets, n) into one DataFrame with the key `g`."""
    n_sets, n = columns["x"].shape
    flat = {name: values.ravel() for name, values in columns.items()}
    return pd.DataFrame({"g": np.repeat(np.arange(n_sets), n), **flat})


def compute_chi_squared(x, y, xerr, yerr, slopes):
    """Compute York's χ² at `slopes`, of shape (n_datasets, n_slopes)."""
    x, y, xerr, yerr, slopes = (
        x[:, None],
        y[:, None],
        xerr[:, None],
        yerr[:, None],
        slopes[..., None],
    )
    weights, residuals = 1 / (yerr**2 + slopes**2 * xerr**2), y - slopes * x
    residuals -= np.average(residuals, 2, weights, keepdims=True)
    return (weights * residuals**2).sum(axis=2)


@pytest.mark.slow
def test_york_skips_a_local_minimum():
    frame = pd.DataFrame(
        {
            "x": [1.05, 1.4, 1.09, 37.1, -0.05],
            "y": [0.68, 1.42, 0.68, -0.86, -0.16],
            "xerr": [0.26, 0.24, 1.08, 14.73, 0.13],
            "yerr": [0.16, 0.08, 0.21, 0.04, 1.16],
        }
    )
    table = frame.slr.fit("x", "y", method="york", xerr="xerr", yerr="yerr")
    assert_values(table, {"slope": 1.454, "chi_squared": 6.85}, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "log_spread", "kind"),
    [
        (3, 1.5, "uncorrelated"),
        (4, 3, "uncorrelated"),
        (6, 5, "uncorrelated"),
        (8, 2, "line"),
        (5, 2, "some exact x"),
    ],
)
def test_york_finds_the_global_minimum_for_heterogeneous_errors(n, log_spread, kind):
    rng, n_sets = np.random.default_rng(n), 600
    xerr, yerr = rng.lognormal(-1, log_spread, (2, n_sets, n))
    x, y = rng.normal(size=(2, n_sets, n))
    if kind == "line":
        x, y = x + xerr * rng.normal(size=x.shape), x * rng.normal(size=(n_sets, 1)) + yerr * y
    if kind == "some exact x":
        xerr *= rng.random(x.shape) < 0.7
    frame = to_long_frame(x=x, y=y, xerr=xerr, yerr=yerr)
    table = frame.slr.fit("x", "y", by="g", method="york", xerr="xerr", yerr="yerr")

    sizes, (i, j) = np.exp(np.linspace(-10, 10, 250)), np.triu_indices(n, 1)
    pairwise_slopes = (y[:, i] - y[:, j]) / (x[:, i] - x[:, j])
    candidate_slopes = np.hstack([np.tile([*sizes, *-sizes], (n_sets, 1)), pairwise_slopes])
    actual = compute_chi_squared(x, y, xerr, yerr, table[["slope"]].to_numpy())[:, 0]
    assert (
        actual <= compute_chi_squared(x, y, xerr, yerr, candidate_slopes).min(axis=1) * (1 + 1e-9)
    ).all()
    assert_values(table, {"chi_squared": actual}, 1e-6, 1e-12)


def test_york_downweights_an_outlier_with_a_large_error():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.arange(9.0), "xerr": 0.3, "yerr": rng.uniform(0.5, 1, 9)})
    frame["y"] = 2 * frame["x"] + rng.normal(size=9)
    options = {"method": "york", "xerr": "xerr", "yerr": "yerr"}
    expected = frame.slr.fit("x", "y", **options)[COEFFICIENT_COLUMNS]
    for outlier in ({"y": 1e20, "yerr": 1e20}, {"x": 1e20, "xerr": 1e26}):
        contaminated = pd.concat([frame, frame[:1].assign(**outlier)])
        assert_values(contaminated.slr.fit("x", "y", **options), expected, 1e-6)


def simulate_tied_data(kind, rng, shape):
    def draw_integers(count):
        return rng.integers(0, count, shape).astype(float)

    grid = np.broadcast_to(np.arange(shape[1], dtype=float), shape)
    x, y = {
        "integer": (draw_integers(5), draw_integers(5)),
        "two arms": (draw_integers(2), rng.normal(size=shape)),
        "decimal": (x := 5 + draw_integers(30) / 10, np.round(x + rng.normal(0, 0.2, shape), 1)),
        "collinear": (grid / 10, 0.07 * grid + (draw_integers(8) == 0)),
        "even steps": (grid.copy(), draw_integers(4)),
    }[kind]
    x[:, -1] = x[:, -2] + 1
    return x, y


TIE_PATTERNS = ["integer", "two arms", "decimal", "collinear", "even steps"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", TIE_PATTERNS)
@pytest.mark.parametrize(("q", "is_weighted"), [(0.5, False), (0.25, False), (0.5, True)])
def test_quantile_loss_equals_the_brute_force_minimum(kind, q, is_weighted):
    rng = np.random.default_rng(0)
    x, y = simulate_tied_data(kind, rng, (300, 12))
    w = rng.integers(1, 4, x.shape) / 10 if is_weighted else np.ones(x.shape)
    table = to_long_frame(x=x, y=y, w=w).slr.fit(
        "x", "y", by="g", method="quantile", quantile=q, weights="w", stats=["slope", "intercept"]
    )

    def compute_loss(intercepts, slopes):
        residuals = y[:, None] - intercepts[..., None] - slopes[..., None] * x[:, None]
        return (w[:, None] * residuals * (q - (residuals < 0))).sum(axis=2)

    i, j = np.triu_indices(12, 1)
    slopes = (y[:, i] - y[:, j]) / np.where(x[:, i] == x[:, j], 1, x[:, i] - x[:, j])
    min_loss = compute_loss(y[:, i] - slopes * x[:, i], slopes).min(axis=1)
    actual = compute_loss(table[["intercept"]].to_numpy(), table[["slope"]].to_numpy())[:, 0]
    np.testing.assert_allclose(actual, min_loss, 1e-11, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("kind", TIE_PATTERNS)
@pytest.mark.parametrize("shape", [(100, 20), (3, 3_200)])
@pytest.mark.parametrize("weights", [None, "w"])
def test_quantile_fit_is_invariant_to_row_order(kind, shape, weights):
    rng = np.random.default_rng(1)
    x, y = simulate_tied_data(kind, rng, shape)
    frame = to_long_frame(x=x, y=y, w=rng.integers(1, 4, shape) / 10)
    with ignore_fit_warnings():
        original, shuffled = (
            rows.slr.fit("x", "y", by="g", method="quantile", weights=weights)[COEFFICIENT_COLUMNS]
            for rows in (frame, frame.sample(frac=1, random_state=0))
        )
    assert_values(original, shuffled, 1e-8, 1e-10)


def test_nonunique_quantile_optimum_resolves_to_the_lowest_line():
    """Any value between the two middle y at each x is a median."""
    frame = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1, 1, 1], "y": [1, 2, 4, 8, 10, 20, 40, 80]})
    table = frame.slr.fit("x", "y", method="quantile", stats=["slope", "intercept"])
    assert_values(table, {"intercept": 2, "slope": 18})


def test_tie_break_preserves_a_nearly_degenerate_optimum():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 2, 10, 20], "w": [1, 1 + 1e-7, 1, 1 + 1e-7]})
    table = frame.slr.fit("x", "y", method="quantile", weights="w", stats=["slope", "intercept"])
    assert_values(table, {"intercept": 2, "slope": 18})


def simulate_line(n):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    return pd.DataFrame({"x": x, "y": 2 * x + 3 * rng.normal(size=n)})


@pytest.mark.slow
@pytest.mark.parametrize("method", ["deming", "sma", "york", "theil-sen", "quantile"])
@pytest.mark.parametrize(("a", "b"), [(1e100, 1e-100), (1e-100, 1e100), (1e150, 1e-150)])
def test_fit_is_equivariant_to_extreme_scaling(method, a, b):
    def fit_scaled(a, b):
        errors = {"xerr": a, "yerr": 2 * b} if method in ("deming", "york") else {}
        table = (simulate_line(200) * [a, b]).slr.fit("x", "y", method=method, **errors)
        return table[[*COEFFICIENT_COLUMNS, "slope_low"]] / [b / a, b / a, b, b, b / a]

    assert_values(fit_scaled(a, b), fit_scaled(1, 1))


@pytest.mark.parametrize("method", ["deming", "york"])
def test_negligible_yerr_gives_the_inverse_regression(method):
    frame = simulate_line(30)
    table = (frame * [1e-100, 1e100]).slr.fit("x", "y", method=method, xerr=1, yerr=1)
    assert_values(table, {"slope": 1e200 / np.polyfit(frame["y"], frame["x"], 1)[0]})


@pytest.mark.parametrize("method", ["theil-sen", "passing-bablok"])
@pytest.mark.parametrize("n", [40, 200])
@pytest.mark.parametrize(("x", "y"), [(1e20, 1e20), (5.0, 1e100)])
def test_rank_fit_is_invariant_to_outlier_magnitude(method, n, x, y):
    tables = [
        pd.concat([simulate_line(n), pd.DataFrame({"x": [x], "y": [y]}).clip(upper=limit)]).slr.fit(
            "x", "y", method=method
        )
        for limit in (None, 1e9)
    ]
    assert tables[0].loc[0, "fit_status"] == "ok"
    assert_values(tables[0], tables[1][COEFFICIENT_COLUMNS], 1e-6)


def test_quantile_line_through_an_extreme_outlier_retains_precision():
    frame = simulate_line(41)
    outlier = pd.concat([frame, pd.DataFrame({"x": [1e20], "y": [1e20]})])
    row = outlier.slr.fit("x", "y", method="quantile", se="nid").iloc[0]
    assert_values(row, {"slope": 1, "intercept": np.median(frame["y"] - frame["x"])})
    assert row["fit_status"] == "ok"
    assert 0 < row["slope_se"] < np.inf
