"""Log transforms, derived and multiple columns, row order, and aliasing of results."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

import pandas_slr as slr

POSITIVE = simulate_groups(60).assign(x=lambda f: f["x"] + 1, y=lambda f: f["y"] + 5)
LOGGED = POSITIVE.assign(x=np.log10(POSITIVE["x"]), y=np.log(POSITIVE["y"]))
LOGS = {"logx": 10, "logy": True}


@pytest.mark.parametrize(
    ("function_name", "args"),
    [
        ("coefficients", ()),
        ("anova", ()),
        ("diagnose", ()),
        ("compare", ()),
        ("contrasts", ()),
        ("power", (0.1,)),
        ("rolling", (9,)),
        ("expanding", ()),
    ],
)
def test_log_options_match_pre_transformed_data(function_name, args):
    table = getattr(POSITIVE.slr, function_name)("x", "y", *args, by="g", **LOGS)
    assert_values(
        table, getattr(LOGGED.slr, function_name)("x", "y", *args, by="g").select_dtypes("number")
    )
    assert set(table["response"]) == {"log(y)"}


def test_inputs_and_outputs_are_in_data_units():
    rows, reference = POSITIVE.slr.augment("x", "y", **LOGS), LOGGED.slr.augment("x", "y")
    assert_values(rows, {"fitted": np.exp(reference["fitted"]), "resid": reference["resid"]})
    actual = POSITIVE.slr.calibrate("x", "y", 12, **LOGS)
    reference = LOGGED.slr.calibrate("x", "y", np.log(12))
    assert_values(actual, 10 ** reference[["x_estimate", "x_low", "x_high"]])
    assert_values(actual, {"x_se": reference["x_se"] * actual["x_estimate"] * np.log(10)})
    expected = LOGGED.slr.fit("x", "y", origin=2, yerr=0.5 / POSITIVE["y"])[
        ["intercept", "slope_se"]
    ]
    assert_values(POSITIVE.slr.fit("x", "y", origin=100, yerr=0.5, **LOGS), expected)


@pytest.mark.parametrize("count", [15, 16])
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    "options", [{"logy": 2}, {"weights": "1/y"}, {"weights": "w", "within": "k"}]
)
def test_matrix_path_matches_single_column_path(count, by, options):
    frame = POSITIVE.assign(
        k=np.arange(60) % 2, **{f"y{i}": POSITIVE["y"] + i for i in range(count)}
    )
    table = frame.slr.fit("x", frame.columns[5:], by=by, stats="all", **options)
    expected = frame.slr.fit("x", "y3", by=by, stats="all", **options)
    assert_frames_close(table.iloc[3::count].reset_index(drop=True), expected)


@pytest.mark.parametrize("base", [True, 2, 10, 3])
def test_growth_is_invariant_to_the_log_base(base):
    frame = pd.DataFrame(
        {"t": pd.period_range("2000", periods=9, freq="Y"), "y": 5 * 0.8 ** np.arange(9)}
    )
    expected = {"growth": -0.2, "doubling": np.log(2) / np.log(0.8)}
    assert_values(frame.slr.fit("t", "y", logy=base, per="year"), expected)


@pytest.mark.parametrize("value", [0, -1, -np.inf])
@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"logy": True}, "logy.*must be positive"),
        ({"logy": True, "yerr": 1}, "logy"),
        ({"weights": "1/y^2"}, "requires positive values"),
        ({"logy": 10, "method": "sma"}, "logy"),
    ],
)
def test_non_positive_value_sets_the_status_and_is_not_dropped(value, options, hint):
    frame = POSITIVE.assign(
        y=POSITIVE["y"].mask(POSITIVE.index == POSITIVE["g"].eq(1).argmax(), value)
    )
    with pytest.warns(slr.FitWarning, match=f"1 non_positive.*{hint}"):
        table = frame.slr.fit("x", "y", by="g", **options)
    assert table["fit_status"].tolist() == ["ok", "non_positive", "ok"]
    assert table["n_dropped"].sum() == 0


def test_non_positive_value_affects_only_its_windows_and_predictions(five_row_frame):
    statuses = five_row_frame.assign(y=[0, 1, 4, 3, 7]).slr.rolling("x", "y", 3, logy=True)[
        "fit_status"
    ]
    assert statuses.tolist()[2:] == ["non_positive", "ok", "ok"]
    with pytest.warns(slr.FitWarning, match="2 of 3 values of `at`"):
        assert five_row_frame.slr.predict("x", "y", [0, -1, 1], logx=True)["fitted"].count() == 1
    with pytest.warns(slr.FitWarning, match="weight is infinite.*drop that row"):
        five_row_frame.slr.fit("x", "y", weights=1 / (five_row_frame["x"] - 1))


@pytest.mark.slow
def test_log_transform_does_not_copy_the_column():
    frame = simulate_groups(4_000_000).abs()
    frame.slr.fit("x", "y", **LOGS)
    tracemalloc.start()
    frame.slr.fit("x", "y", **LOGS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * len(frame)


def test_derived_variable_gets_a_distinct_name(five_row_frame):
    ys = [
        "y",
        lambda d: np.log(d.y),
        five_row_frame["y"] ** 2,
        five_row_frame["y"].astype(int),
        np.log(five_row_frame["y"]).rename("z"),
    ]
    assert five_row_frame.slr.fit("x", ys)["response"].tolist() == ["y", "f(y)", "f2(y)", "y", "z"]
    assert five_row_frame.slr.plot(np.log(five_row_frame["x"]), "y").get_xlabel() == "f(x)"
    if hasattr(pd, "col"):
        assert five_row_frame.slr.fit(pd.col("x") * 2, pd.col("y")).loc[
            0, ["predictor", "response"]
        ].tolist() == [repr(pd.col("x") * 2), "y"]


def test_dataframe_or_index_of_labels_selects_several_columns():
    frame = simulate_groups(30)
    expected = frame.slr.fit("x", ["y", "w"])
    assert_frames_close(frame.slr.fit("x", frame[["y", "w"]]), expected)
    assert_frames_close(frame.slr.fit("x", frame.columns[2:]), expected)
    assert frame.slr.fit("x", frame[["y", "w"]].diff())["response"].tolist() == ["f(y)", "f(w)"]
    square = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match=r"labels or a value.*list\(y\)"):
        square.slr.fit(0, square.columns)


def test_row_position_follows_the_sort_key_and_counts_missing_rows():
    frame = simulate_groups(40).assign(
        y=lambda f: f["y"].where(f.index % 6 > 0), t=pd.date_range("2020", periods=40)
    )
    frame["row"] = frame.groupby("g").cumcount()
    shuffled, expected = frame.sample(frac=1, random_state=0), frame.slr.fit("row", "y", by="g")
    assert_frames_close(frame.slr.fit(None, "y", by="g"), expected)
    assert_frames_close(shuffled.slr.fit(None, "y", by="g", on="t"), expected)
    assert_frames_close(shuffled.set_index("t").slr.fit(None, "y", by="g"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [slice(None, None, -1), np.random.default_rng(0).permutation(90)])
@pytest.mark.parametrize("by", [None, "g"])
def test_order_dependent_results_follow_time_order(rows, by):
    frame = simulate_groups(90).assign(t=pd.date_range("2020", periods=90))
    reordered = frame.iloc[rows]
    for function_name, args in (("rolling", (9,)), ("rolling", ("20D",)), ("expanding", ())):
        table = getattr(reordered.slr, function_name)("x", "y", *args, by=by, on="t")
        assert_frames_close(
            table, getattr(frame.slr, function_name)("x", "y", *args, by=by, on="t").iloc[rows]
        )
    as_text = reordered.astype({"t": str}).slr.rolling("x", "y", 9, by=by, on="t")
    assert_frames_close(as_text, frame.slr.rolling("x", "y", 9, by=by).iloc[rows])
    for function_name, options in (
        ("fit", {"se": "HAC"}),
        ("fit", {"method": "ar1"}),
        ("diagnose", {}),
    ):
        # "ar1" uses the gaps in t, so the sorted frame also needs on="t".
        on = "t" if "method" in options else None
        expected = getattr(frame.slr, function_name)("x", "y", by=by, on=on, **options)
        assert_frames_close(
            getattr(reordered.set_index("t").slr, function_name)("x", "y", by=by, **options),
            expected,
            1e-6,
        )
        assert_frames_close(
            getattr(reordered.slr, function_name)("x", "y", by=by, on="t", **options),
            expected,
            1e-6,
        )


@pytest.mark.parametrize(("freq", "per"), [("M", "month"), ("Q", "quarter"), ("Y", "year")])
def test_periods_are_evenly_spaced(freq, per):
    frame = pd.DataFrame({"t": pd.period_range("2023-01", periods=3, freq=freq), "y": [0, 10, 20]})
    assert_values(
        frame.slr.fit("t", "y", per=per, origin="2023-01-01"),
        {"slope": 10, "intercept": 0},
        1e-14,
        1e-12,
    )
    assert (
        frame.slr.calibrate("t", "y", 20, per=per).loc[0, "x_estimate"] == frame["t"][2].start_time
    )


def test_hint_for_integer_years_gives_the_expected_slope(five_row_frame):
    five_row_frame["year"] = 2000 + five_row_frame["x"].astype(int)
    with pytest.raises(ValueError, match=r"pd.to_datetime\(x.astype\(str\), format='%Y'\)"):
        five_row_frame.slr.fit("year", "y", per="decade")
    assert_values(
        five_row_frame.slr.fit(
            pd.to_datetime(five_row_frame["year"].astype(str), format="%Y"), "y", per="decade"
        ),
        {"slope": 12},
        1e-3,
    )


CALLS = {
    "fit": lambda f: f.slr.fit("x", "y", by="g", stats="all"),
    "contrasts": lambda f: f.slr.contrasts("x", "y", by="g"),
    "diagnose": lambda f: f.slr.diagnose("x", "y", by="g"),
    "augment": lambda f: f.slr.augment("x", "y", by="g", stats=["slope"]),
    "predict at a Series": lambda f: f.slr.predict("x", "y", f["x"]),
    "predict at an array": lambda f: f.slr.predict("x", "y", f["x"].to_numpy()),
    "predict at the frame": lambda f: f.slr.predict("x", "y", f, by="g"),
    "calibrate": lambda f: f.slr.calibrate("x", "y", {"y": f["y"]}),
    "rolling": lambda f: f.slr.rolling("x", "y", 5),
}


@pytest.mark.parametrize("n_rows", [30, 3_000])
@pytest.mark.parametrize("call", CALLS)
def test_mutating_a_result_does_not_modify_the_input(call, n_rows):
    frame = simulate_groups(n_rows).set_axis(pd.Index(np.arange(n_rows) * 2, name="i"))
    frame.attrs = {"units": {"x": "m"}}
    before, result = frame.copy(deep=True), CALLS[call](frame)
    assert call != "augment" or result.attrs == frame.attrs
    result.index.name = result.columns.name = "changed"
    result.attrs.get("units", {}).clear()
    for i in range(result.shape[1]):
        result.iloc[0, i] = result.iloc[-1, i]
    assert_frames_close(frame, before.rename_axis("i"), check_exact=True)
    assert (frame.attrs, frame.columns.name) == ({"units": {"x": "m"}}, None)


@pytest.mark.parametrize("dtype", [int, str, "category"])
@pytest.mark.parametrize("used", [False, True])
def test_groupby_uses_the_keys_from_its_creation(dtype, used):
    frame = simulate_groups(30).astype({"g": dtype})
    expected, grouped = frame.slr.fit("x", "y", by="g"), frame.groupby("g", observed=True)
    if used:
        grouped.size()
    frame["g"] = 0
    assert_frames_close(grouped.slr.fit("x", "y"), expected)


def test_augment_stats_match_groupby_transform():
    frame = simulate_groups(30).assign(g=lambda f: f["g"].where(f.index > 0))
    rows = frame.groupby("g").slr.augment("x", "y", stats=["y_mean", "n_obs"])
    expected = frame.groupby("g")["y"].transform
    assert_values(rows, {"y_mean": expected("mean"), "n_obs": expected("count")})


def test_sums_are_reported_when_the_slope_is_undefined():
    with ignore_fit_warnings():
        table = pd.DataFrame({"x": 2, "y": [1, 2, 6]}).slr.fit("x", "y", stats="all")
    assert_values(table, {"slope": np.nan, "x_mean": 2, "y_mean": 3, "sxx": 0, "sst": 14})


def test_typo_hint_single_window_warning_and_small_sample_power(five_row_frame):
    with pytest.raises(ValueError, match="Did you mean 'r_squared'"):
        five_row_frame.slr.fit("x", "y", stats=["r2"])
    with pytest.warns(slr.FitWarning, match="No window has a slope") as caught:
        five_row_frame.slr.rolling("x", ["y", "y"], 6)
    assert len(caught) == 1
    assert 0 < five_row_frame[:3].slr.power("x", "y", 50, alpha=1e-4).loc[0, "power"] < 1
