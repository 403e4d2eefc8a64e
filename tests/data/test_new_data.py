"""`at` and `ahead`: how new rows are interpreted, and which inputs are ambiguous."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

import pandas_slr as slr

LINE = pd.DataFrame({"x": np.arange(101.0)}).assign(y=lambda f: 3 * f["x"] + np.sin(f["x"]))
AT = pd.DataFrame({"x": [10.0, 11, 12]})
requires_pd_col = pytest.mark.skipif(not hasattr(pd, "col"), reason="pd.col came with pandas 3")


@pytest.mark.parametrize(
    "spec",
    [
        lambda d: (d.x - d.x.mean()) / d.x.std(),
        lambda d: d.x.clip(upper=d.x.quantile(0.9)),
        lambda d: d.x.rank(),
        lambda d: d.x.cumsum(),
        lambda d: d.x.shift(),
    ],
)
def test_non_elementwise_callable_raises(spec):
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        LINE.slr.predict(spec, "y", AT)
    with pytest.warns(slr.FitWarning, match="`at` does not contain"):
        assert (
            LINE.slr.predict("x", "y", AT, weights=lambda d: spec(d) ** 2)["pred_low"].isna().all()
        )


def test_callable_with_unchanged_aggregates_is_accepted():
    expected = LINE.slr.predict("x", "y", AT)
    assert_frames_close(
        LINE.slr.predict(lambda d: (d.x - d.x.min()) / np.ptp(d.x), "y", AT), expected
    )
    assert_frames_close(
        LINE.astype({"x": "f4"}).slr.predict(lambda d: d.x * 2 + 1, "y", AT), expected
    )
    np.testing.assert_allclose(expected["fitted"], [30, 33, 36], atol=0.1)


def test_imputing_callable_raises():
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        LINE.slr.predict(lambda d: d.x.fillna(d.x.mean()), "y", {"x": [10, None]})


@requires_pd_col
def test_non_elementwise_key_raises():
    with pytest.raises(ValueError, match="by='x' was derived"):
        LINE.slr.predict("x", "y", {"x": [90, 99]}, by=pd.col("x") > pd.col("x").mean() - 0.5)
    assert_values(
        LINE.slr.predict("x", "y", AT, by=pd.col("x") > 50), LINE[:51].slr.predict("x", "y", AT)
    )


@pytest.mark.parametrize("spec", [lambda d: d.x - 50, lambda d: d.x.to_numpy() - 50])
def test_value_list_for_a_transformed_column_raises(spec):
    with pytest.raises(ValueError, match=r"ambiguous.*column"):
        LINE.slr.predict(spec, "y", [10])
    assert_frames_close(
        LINE.slr.predict(lambda d: d.x, "y", [10]), LINE.slr.predict("x", "y", [10])
    )
    assert LINE.slr.predict(LINE["x"] - 50, "y", [10]).columns[0] == "f(x)"


def test_dict_is_equivalent_to_a_frame():
    frame = simulate_groups(30)
    for at in ({"x": [1, 2], "g": 2}, {"x": 1, "g": 0}):
        expected = frame.slr.predict("x", "y", pd.DataFrame(at, range(np.size(at["x"]))), by="g")
        assert_frames_close(frame.slr.predict("x", "y", at, by="g"), expected)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("literal", ["2024-01-02", dt.date(2024, 1, 2)])
def test_time_key_accepts_strings_and_dates(literal, zone):
    frame = simulate_groups(30).assign(
        day=lambda f: pd.date_range("2024", periods=3, tz=zone)[f["g"]]
    )
    expected = frame[frame["g"] == 1].slr.predict("x", "y", 5)[["fitted"]]
    assert_values(frame.slr.predict("x", "y", {"day": [literal], "x": 5}, by="day"), expected)


def test_quarter_string_uses_the_fitted_fiscal_year(five_row_frame):
    five_row_frame["t"] = pd.period_range("2015Q1", periods=5, freq="Q-MAR")
    assert_values(five_row_frame.slr.predict("t", "y", "2016Q1", per="quarter"), {"fitted": 5.8})
    keyed = simulate_groups(30).assign(t=lambda f: five_row_frame["t"].array[f["g"]])
    assert keyed.slr.predict("x", "y", {"t": "2015Q2", "x": 1}, by="t")["fitted"].notna().all()


def test_distant_time_allocates_no_intermediate_bins():
    frame = simulate_groups(40).assign(t=pd.date_range("2024", periods=40, freq="100ms"))
    at = {"t": [pd.Timestamp("2026"), pd.Timestamp("2024-01-01 00:00:03.95")], "x": 1}
    tracemalloc.start()
    with pytest.warns(slr.FitWarning, match="1 of 2 rows.*unseen"):
        table = frame.slr.predict("x", "y", at, by=pd.Grouper(key="t", freq="s"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table["fitted"].isna().tolist() == [True, False]
    assert peak < 100e6


@pytest.mark.parametrize(
    "grid",
    [
        pd.Index(np.arange(9, dtype="i1") * 15 + 7),
        pd.Index(2020 + np.arange(9) / 12),
        pd.date_range("2023-09-01", periods=9, freq="MS", unit="s"),
        pd.date_range("2023-08-31", periods=9, freq="ME"),
        pd.date_range("2021-03-31", periods=9, freq="QE", tz="Europe/Oslo"),
        pd.date_range("2024-03-25 09:00", periods=9, freq="D", tz="Europe/Oslo"),
        pd.date_range("2024-03-30 19:00", periods=9, freq="h", tz="Europe/Oslo"),
        pd.date_range("2024-01-07", periods=9, freq="W"),
        pd.DatetimeIndex([pd.Timestamp("2023-07-30") + pd.DateOffset(months=i) for i in range(9)]),
        pd.period_range("2020Q1", periods=9, freq="Q"),
        pd.timedelta_range("1h", periods=9, freq="90min"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_ahead_uses_each_groups_frequency(grid):
    positions = {"a": [5, 0, 1, 1, 3], "b": [0, 2, 4]}
    frame = pd.concat(
        pd.DataFrame({"g": g, "x": grid[indices], "y": np.sin(indices)})
        for g, indices in positions.items()
    )
    table = frame.slr.predict("x", "y", ahead=2, by="g")
    at = pd.DataFrame({"g": list("aabb"), "x": grid[[6, 7, 6, 8]]})
    assert_frames_close(
        table, frame.slr.predict("x", "y", at, by="g"), check_dtype=grid.dtype != "i1"
    )


def test_ahead_with_positional_x_and_a_single_row_group():
    frame = pd.DataFrame({"g": list("aaaab"), "y": [1, 3, 5, None, 2]})
    with ignore_fit_warnings():
        table = frame.slr.predict(None, "y", ahead=1, by="g")
    assert_values(table, {"row": [4, np.nan], "fitted": [9, np.nan]})


@pytest.mark.parametrize(
    "x", [[0, 2, 5], [0.1, 0.35, 0.47], pd.to_datetime(["2024-01-01", "2024-01-04", "2024-01-11"])]
)
def test_ahead_on_irregular_x_suggests_at(x):
    with pytest.raises(ValueError, match=r"irregular in group k.*with at"):
        pd.DataFrame({"g": "k", "x": x, "y": [1, 3, 2]}).slr.predict("x", "y", ahead=1, by="g")


def test_exactly_one_of_at_and_ahead_is_required(five_row_frame):
    with pytest.raises(ValueError, match="mutually exclusive"):
        five_row_frame.slr.predict("x", "y", 1, ahead=1)
    with pytest.raises(TypeError, match=r"requires `at`.*`ahead`"):
        five_row_frame.slr.predict("x", "y")


@pytest.mark.parametrize("rule", ["1/x", "1/x^2", "1/y", "1/y^2"])
def test_weight_rule_is_evaluated_at_the_estimate_for_its_standard_error(rule):
    frame = simulate_groups(40, 1).assign(x=lambda f: f["x"] + 1, y=lambda f: f["y"] + 5)
    compute_weights = lambda f: f[rule[2]] ** -(len(rule) // 2)  # noqa: E731
    table = frame.slr.calibrate("x", "y", {"y": [7.0, 9.0], "n": [1, 3]}, "n", weights=rule)
    for row in table.itertuples():
        at = pd.DataFrame({"x": [row.x_estimate], "y": row.y}).assign(w=compute_weights)
        expected = frame.assign(w=compute_weights).slr.calibrate("x", "y", at, row.n, weights="w")
        assert_values(table.iloc[[row.Index]], expected[["x_estimate", "x_se"]])


def test_limits_are_infinite_where_the_slope_is_uncertain(five_row_frame):
    assert_values(
        five_row_frame.slr.calibrate("x", "y", 4),
        {"x_estimate": 3.5, "x_low": -np.inf, "x_high": np.inf},
    )


def test_infinite_replicates_invert_the_confidence_band():
    frame = simulate_groups(30, 1)
    limits = frame.slr.calibrate("x", "y", 3, np.inf, weights="w").iloc[0]
    band = frame.slr.predict(
        "x", "y", {"x": limits[["x_low", "x_high"]].astype(float), "w": 1}, weights="w"
    )
    assert_values({"ends": [band["conf_high"].iloc[0], band["conf_low"].iloc[1]]}, {"ends": [3, 3]})


@pytest.mark.parametrize(
    "x",
    [
        pd.date_range("2259", periods=3, freq="YS").as_unit("ns"),
        np.arange(2**63, 2**63 + 3, dtype="u8"),
    ],
)
def test_ahead_raises_on_integer_overflow(x):
    with pytest.raises(ValueError, match="64 bits"):
        pd.DataFrame({"x": x, "y": [1, 3, 2]}).slr.predict("x", "y", ahead=2)


def test_existing_row_column_is_not_used_as_the_position(five_row_frame):
    assert_values(five_row_frame.slr.predict(None, "y", {"row": [5]}), {"fitted": 7})
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        five_row_frame.assign(row=9).slr.predict(None, "y", {"row": [5]})
