"""The non-OLS estimators, compared with brute force and on degenerate data."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

import pandas_slr as slr
from pandas_slr._jit import dispatcher
from pandas_slr._regression.estimators import ESTIMATORS

ESTIMATOR_OPTIONS = {
    name: {"method": name, **dict.fromkeys(estimator.required_options, 0.5)}
    for name, estimator in ESTIMATORS.items()
    if estimator.fit
}
parametrize_estimators = pytest.mark.parametrize(
    "options", ESTIMATOR_OPTIONS.values(), ids=ESTIMATOR_OPTIONS
)
GENERATORS = {
    "smooth": lambda rng, n: (x := rng.normal(size=n), 0.3 * x + rng.standard_t(2, n)),
    "integer": lambda rng, n: (x := rng.integers(0, 9, n), x // 3 + rng.integers(0, 4, n)),
    "decimal": lambda rng, n: (
        x := rng.integers(50, 90, n) / 10,
        np.round(x + rng.normal(0, 0.4, n), 1),
    ),
    "zeros": lambda rng, n: (np.arange(n), rng.exponential(size=n) * (rng.random(n) < 0.3)),
    "collinear": lambda rng, n: (x := np.arange(n) / 10, 0.7 * x + (rng.random(n) < 0.1)),
    "binary": lambda rng, n: (rng.integers(0, 2, n), rng.integers(0, 2, n)),
    "decreasing": lambda rng, n: (x := rng.integers(0, 30, n), -2 * x + rng.integers(0, 25, n)),
}


def simulate_pattern(pattern, n, seed):
    x, y = GENERATORS[pattern](np.random.default_rng(seed), n)
    x[:2] = x.min(), x.min() + 1
    return pd.DataFrame({"x": x, "y": y}, dtype=float)


def compute_pairwise_slopes(frame):
    i, j = np.triu_indices(len(frame), 1)
    dx, dy = (frame[name].to_numpy()[j] - frame[name].to_numpy()[i] for name in "xy")
    return np.sort(dy[dx != 0] / dx[dx != 0])


def assert_theil_sen_correct(frame):
    row, slopes = (
        frame.slr.fit("x", "y", method="theil-sen", se="classical").iloc[0],
        compute_pairwise_slopes(frame),
    )
    slope = np.median(slopes)
    assert_values(
        row, {"slope": slope, "intercept": np.median(frame["y"] - slope * frame["x"])}, 1e-13, 1e-13
    )
    if frame["y"].nunique() > 1:
        test = stats.kendalltau(frame["x"], frame["y"], method="asymptotic")
        score = np.sign(slopes).sum()
        z = stats.norm.isf(test.pvalue / 2) * (1 - 1 / abs(score)) if score else 0.0
        assert_values(row, {"tau": test.statistic}, 1e-12, 1e-15)
        assert z == np.inf or abs(row["t_value"]) == pytest.approx(z, rel=1e-7, abs=1e-12)
    return row


@pytest.mark.slow
@given(st.sampled_from(list(GENERATORS)), st.integers(3, 60), st.integers(0, 999))
def test_theil_sen_slope_is_the_median_pairwise_slope(pattern, n, seed):
    assert_theil_sen_correct(simulate_pattern(pattern, n, seed))


@pytest.mark.slow
@pytest.mark.parametrize("pattern", GENERATORS)
@pytest.mark.parametrize("n", [130, 400, 2_500])
def test_interval_contraction_matches_enumeration(pattern, n):
    for seed in range(3):
        frame = simulate_pattern(pattern, n, seed)
        row = assert_theil_sen_correct(frame)
        if pattern not in ("binary", "integer"):  # SciPy's variance fails with many ties in both
            limits = stats.theilslopes(frame["y"], frame["x"])
            assert_values(
                row, {"slope_low": limits.low_slope, "slope_high": limits.high_slope}, 1e-13
            )


@pytest.mark.parametrize("pattern", GENERATORS)
@pytest.mark.parametrize("n", [40, 900])
def test_within_restricts_pairs_to_one_level(pattern, n):
    frame = simulate_pattern(pattern, n, 0).assign(s=lambda f: np.minimum(f.index % 7, 2))
    slopes = np.concatenate([compute_pairwise_slopes(rows) for _, rows in frame.groupby("s")])
    rows = frame.slr.augment("x", "y", method="theil-sen", within="s", stats=["slope"])
    assert_values(rows.iloc[0], {"slope": np.median(slopes)}, 1e-13)
    np.testing.assert_allclose(rows.groupby("s")["resid"].median(), 0, atol=1e-12)


def test_nonzero_null_slope_preserves_decimal_ties():
    frame = simulate_pattern("decimal", 50, 0)
    detrended = frame.assign(y=(frame["y"] - frame["x"]).round(1))
    expected = detrended.slr.fit("x", "y", method="theil-sen", alternative="less")[["p_value"]]
    table = frame.slr.fit("x", "y", method="theil-sen", null_slope=1, alternative="less")
    assert_values(table, expected)


def compute_exact_passing_bablok(frame):
    """Compute the published estimates in rational arithmetic on the decimal values."""
    points = [tuple(Fraction(repr(value)) for value in row) for row in frame.to_numpy().tolist()]
    sign, slopes = -1 if np.sign(compute_pairwise_slopes(frame)).sum() < 0 else 1, []
    for (x1, y1), (x2, y2) in itertools.combinations(points, 2):
        if (x1, y1) != (x2, y2):
            slopes.append(sign * (y2 - y1) / (x2 - x1) if x1 != x2 else np.inf * (y2 - y1))
    slopes, n = sorted(slope for slope in slopes if slope != -1), len(points)
    shift, size = sum(slope < -1 for slope in slopes), len(slopes)

    def get_order_statistic(rank):
        return (
            -np.inf
            if rank < 1
            else float(slopes[rank + shift - 1])
            if rank + shift <= size
            else np.inf
        )

    lowest = round((size - stats.norm.ppf(0.975) * np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    low, high = sorted(
        [sign * get_order_statistic(lowest), sign * get_order_statistic(size - lowest + 1)]
    )
    slope = sign * (get_order_statistic((size + 1) // 2) + get_order_statistic(size // 2 + 1)) / 2
    expected = {"slope": slope, "slope_low": low, "slope_high": high}
    if np.isfinite(low + high) and frame["x"].min() > 0:
        expected["intercept_low"] = np.median(frame["y"] - high * frame["x"])
    return expected if np.isfinite(slope) else dict.fromkeys(expected, np.nan)


@pytest.mark.slow
@given(
    st.sampled_from(["smooth", "integer", "decimal", "decreasing", "binary"]),
    st.sampled_from([4, 9, 30, 120]),
    st.integers(0, 999),
)
def test_passing_bablok_matches_exact_arithmetic(pattern, n, seed):
    frame = simulate_pattern(pattern, n, seed).round(6)
    with ignore_fit_warnings():
        assert_values(
            frame.slr.fit("x", "y", method="passing-bablok", se="classical", stats="all"),
            compute_exact_passing_bablok(frame),
            1e-9,
            1e-12,
        )


def assert_quantile_optimal(frame, q, weights):
    with ignore_fit_warnings():  # small samples have no standard error
        row = frame.slr.fit("x", "y", method="quantile", quantile=q, weights=weights).iloc[0]
    residuals = frame["y"] - row["intercept"] - row["slope"] * frame["x"]
    design = np.array([np.ones(len(frame)), frame["x"]])
    bounds = np.column_stack([(q - 1) * weights, q * weights])
    dual = optimize.linprog(-frame["y"], A_eq=design, b_eq=[0, 0], bounds=bounds)
    assert np.sum(weights * residuals * (q - (residuals < 0))) == pytest.approx(
        -dual.fun, rel=1e-10, abs=1e-10
    )
    assert frame.loc[residuals.abs() < 1e-9, "x"].nunique() >= 2


@pytest.mark.slow
@given(
    st.sampled_from(list(GENERATORS)),
    st.integers(3, 80),
    st.sampled_from([0.05, 0.3, 0.5, 0.9]),
    st.integers(0, 999),
)
def test_quantile_loss_matches_linprog(pattern, n, q, seed):
    weights = np.random.default_rng(seed).uniform(0.1, 3, n) if seed % 2 else np.ones(n)
    assert_quantile_optimal(simulate_pattern(pattern, n, seed), q, weights)


@pytest.mark.parametrize("pattern", GENERATORS)
@pytest.mark.parametrize("q", [0.02, 0.5])
def test_quantile_preprocessing_finds_the_optimum(pattern, q):
    assert_quantile_optimal(
        simulate_pattern(pattern, 5_000, 1), q, np.random.default_rng(0).lognormal(size=5_000)
    )


def test_york_gives_the_published_solution_for_pearsons_data():
    """York, Evensen, Martínez and Delgado (2004), with York's (1966) weights."""
    frame = pd.DataFrame({"x": [0, 0.9, 1.8, 2.6, 3.3, 4.4, 5.2, 6.1, 6.5, 7.4]})
    frame["y"] = [5.9, 5.4, 4.4, 4.6, 3.5, 3.7, 2.8, 2.8, 2.4, 1.5]
    xerr = np.array([1000, 1000, 500, 800, 200, 80, 60, 20, 1.8, 1]) ** -0.5
    yerr = np.array([1, 1.8, 4, 8, 20, 20, 70, 70, 100, 500]) ** -0.5
    expected = {
        "slope": -0.48053,
        "intercept": 5.47991,
        "slope_se": 0.05799,
        "intercept_se": 0.29497,
    }
    assert_values(frame.slr.fit("x", "y", method="york", xerr=xerr, yerr=yerr), expected, 1e-4)


@given(st.integers(3, 25), st.integers(0, 999))
def test_york_minimizes_chi_squared(n, seed):
    rng = np.random.default_rng(seed)
    x, y, (xerr, yerr) = rng.normal(size=n), rng.normal(size=n), rng.lognormal(-1, 0.5, (2, n))
    row = (
        pd.DataFrame({"x": x, "y": y})
        .slr.fit("x", "y", method="york", xerr=xerr, yerr=yerr)
        .iloc[0]
    )
    slopes = np.tan(np.linspace(-1.57, 1.57, 3_000))[:, None]
    weights, residuals = 1 / (yerr**2 + slopes**2 * xerr**2), y - slopes * x
    residuals -= np.average(residuals, 1, weights, keepdims=True)
    assert row["chi_squared"] <= (weights * residuals**2).sum(axis=1).min() * (1 + 1e-12)


def test_york_with_exact_x_is_least_squares_with_known_errors():
    frame = simulate_groups(30)
    columns = ["slope", "intercept_se", "p_value", "chi_squared", "chi_squared_p"]
    expected = frame.slr.fit("x", "y", yerr="w")[columns]
    assert_values(frame.slr.fit("x", "y", method="york", xerr=0, yerr="w"), expected)


def test_sma_null_slope_uses_the_pitman_test():
    frame = simulate_groups(25, 1)
    expected = stats.pearsonr(frame["y"] - 0.7 * frame["x"], frame["y"] + 0.7 * frame["x"]).pvalue
    assert_values(
        frame.slr.fit("x", "y", method="sma", se="classical", null_slope=0.7), {"p_value": expected}
    )
    mirrored = -frame.slr.fit("x", "y", method="sma").loc[0, "slope"]
    table = frame.slr.fit("x", "y", method="sma", se="classical", null_slope=mirrored)
    assert table.loc[0, "p_value"] < 1e-4


@parametrize_estimators
def test_large_offsets_and_nanosecond_times_retain_precision(options):
    unshifted = (simulate_groups(140, 1) * 1024).round() / 1024
    unshifted = unshifted.drop_duplicates("x").sort_values("x")
    if ESTIMATORS[options["method"]].requires_time_order:  # same gaps for numeric and time-like x
        options = {**options, "on": "x"}
    columns = ["slope", "slope_se", "slope_low", "intercept_se"]
    expected = unshifted.slr.fit("x", "y", **options)[columns]
    assert_values((unshifted + 1e12).slr.fit("x", "y", origin=1e12, **options), expected, 1e-8)
    start, step = pd.Timestamp("2024-05-06 07:08:09.123456789"), pd.Timedelta(1024, "ns")
    dated = unshifted.assign(x=start + pd.to_timedelta((unshifted["x"] * 1024).astype(int), "ns"))
    assert_values(dated.slr.fit("x", "y", origin=start, per=step, **options), expected, 1e-8)


@parametrize_estimators
def test_grouped_fits_match_separate_fits(options):
    frame = simulate_groups(400, 4).assign(z=lambda f: f["y"].where(f.index % 5 > 0) ** 2)
    table = frame.slr.fit("x", ["y", "z"], by="g", **options).drop(columns="g")
    separate = [rows.slr.fit("x", y, **options) for _, rows in frame.groupby("g") for y in "yz"]
    assert_frames_close(table, pd.concat(separate, ignore_index=True), 1e-7)


@parametrize_estimators
def test_degenerate_groups_report_their_status(options, engine):
    groups = {
        "too_few_rows": ([1], [2]),
        "constant_x": ([2, 2, 2], [1, 2, 4]),
        "non_finite": ([1, 2, 3], [1, np.inf, 2]),
        "no_residual_df": ([1, 2], [1, 3]),
        "constant_y": (range(12), [5] * 12),
        "exact_fit": (range(12), 1 + 0.3 * np.arange(12)),
    }
    frame = pd.concat(
        pd.DataFrame({"g": g, "x": x, "y": y}, dtype=object) for g, (x, y) in groups.items()
    )
    with pytest.warns(slr.FitWarning, match="3 of 6"):
        table = frame.slr.fit("x", "y", by="g", **options).set_index("g").loc[list(groups)]
    has_known_errors = options["method"] == "york"
    assert table["fit_status"].tolist() == (
        [*list(groups)[:3], *["ok"] * 3] if has_known_errors else list(groups)
    )
    assert_values(table, {"slope": [np.nan] * 3 + [2, 0, 0.3]}, atol=1e-15)
    standard_errors = table["slope_se"].iloc[3:]
    assert (
        (standard_errors > 0).all()
        if has_known_errors
        else standard_errors.fillna(-1).tolist() == [-1, 0, 0]
    )


@pytest.mark.parametrize("method", ["sma", "deming", "york"])
def test_zero_correlation_gives_undefined_slope(method):
    frame = pd.DataFrame({"x": [-1, 1, -1, 1], "y": [-3, -3, 3, 3]})
    with pytest.warns(slr.FitWarning, match="undefined_slope"):
        assert frame.slr.fit("x", "y", **ESTIMATOR_OPTIONS[method])["slope"].isna().all()


def test_small_samples_and_ties_give_non_finite_inference(five_row_frame):
    assert_values(
        five_row_frame[:4].slr.fit("x", "y", method="theil-sen"),
        {"slope_low": -np.inf, "slope_high": np.inf},
    )
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        assert five_row_frame.slr.fit("x", "y", method="quantile")["slope_se"].isna().all()
    tied = pd.DataFrame({"x": range(40), "y": [0] * 38 + [1, 2]})
    assert_values(
        tied.slr.fit("x", "y", method="theil-sen"),
        {"slope": 0, "slope_high": 0, "slope_se": np.nan},
    )
    assert tied.slr.predict("x", "y", 3, method="theil-sen")["conf_low"].isna().all()


@parametrize_estimators
def test_compiled_and_uncompiled_are_bitwise_equal(options):
    frame, tables = simulate_groups(450, 3), []
    for engine in ("compiled", "uncompiled"):
        with dispatcher.use_engine(engine):
            tables.append(frame.slr.fit("x", "y", by=frame["g"] > 0, **options))
    assert_frames_close(*tables, check_exact=True)


@parametrize_estimators
def test_inapplicable_columns_are_omitted(options):
    table = simulate_groups(40).slr.fit("x", "y", stats="all", **options)
    assert table.notna().all(axis=None)
    assert not {"f_value", "aic", "adj_r_squared"} & set(table)
    with pytest.raises(ValueError, match=r"'aic'.*requires method='ols'"):
        simulate_groups(40).slr.fit("x", "y", stats=["aic"], **options)
    has_sigma = "pred_low" in simulate_groups(40).slr.predict("x", "y", 1, **options)
    assert has_sigma == ("sigma" in table) == (options["method"] == "ar1")
    assert list(simulate_groups(40).slr.augment("x", "y", **options))[4:] == ["fitted", "resid"]


@parametrize_estimators
def test_output_depends_on_the_declaration_and_not_on_the_estimator_name(options, monkeypatch):
    noise = pd.DataFrame({"x": np.arange(40), "y": np.random.default_rng(1).normal(size=40)})
    expected_table = noise.slr.diagnose("x", "y", **options)
    expected_text = noise.slr.summary("x", "y", **options)
    renamed = ESTIMATORS[options["method"]]._replace(name="renamed")
    monkeypatch.setitem(ESTIMATORS, options["method"], renamed)
    assert_frames_close(noise.slr.diagnose("x", "y", **options), expected_table)
    assert noise.slr.summary("x", "y", **options) == expected_text
