"""Time-like x: storage types, `per`, `origin` and string parsing."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import assert_values

import pandas_slr as slr

DAYS = pd.Series(pd.date_range("2024-03-01", periods=5))
STORAGE = {
    **{unit: DAYS.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "zoned": DAYS.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    "Arrow": DAYS.astype("timestamp[ms][pyarrow]"),
    "Arrow zoned": DAYS.dt.tz_localize("UTC").astype(pd.ArrowDtype(pa.timestamp("ns", "UTC"))),
    "Arrow dates": DAYS.dt.date.astype("date32[pyarrow]"),
    "date objects": DAYS.dt.date,
    "Timestamp objects": DAYS.astype(object),
    "periods": DAYS.dt.to_period("D"),
    "categorical": DAYS.astype("category"),
    "durations": DAYS - pd.Timestamp("1970-01-01"),
    "Arrow durations": (DAYS - pd.Timestamp("1970-01-01")).astype("duration[s][pyarrow]"),
    "timedelta objects": (DAYS - pd.Timestamp("1970-01-01")).astype(object),
}
FIRST_DAY = (dt.date(2024, 3, 1) - dt.date(1970, 1, 1)).days


@pytest.mark.parametrize("kind", STORAGE)
def test_fit_is_independent_of_time_storage(five_row_frame, kind):
    five_row_frame["t"] = STORAGE[kind]
    table = five_row_frame.slr.fit("t", "y", stats="all")
    expected = {"slope": 1.2, "intercept": 1 - 1.2 * FIRST_DAY, "sxx": 10, "x_mean": FIRST_DAY + 2}
    assert_values(table, expected | {"slope_se": 0.476095228569523}, 1e-13)
    assert table.loc[0, "x_unit"] == "day"
    assert_values(
        five_row_frame.slr.predict("t", "y", five_row_frame), {"fitted": [1, 2.2, 3.4, 4.6, 5.8]}
    )
    with_missing = five_row_frame.assign(t=five_row_frame["t"].where(five_row_frame["x"] < 5))
    assert_values(with_missing.slr.fit("t", "y"), {"slope": 0.6, "n_dropped": 1})


@pytest.mark.parametrize(
    ("per", "days"),
    [
        *[("second", 1 / 86_400), ("minute", 1 / 1_440), ("hour", 1 / 24), ("week", 7)],
        *[
            ("month", 365.25 / 12),
            ("year", 365.25),
            ("decade", 3_652.5),
            (pd.Timedelta("6h"), 0.25),
        ],
    ],
)
def test_per_scales_the_slope(five_row_frame, per, days):
    assert_values(five_row_frame.assign(t=DAYS).slr.fit("t", "y", per=per), {"slope": 1.2 * days})


@pytest.mark.parametrize("origin", ["2024-03-03", dt.date(2024, 3, 3), np.datetime64("2024-03-03")])
@pytest.mark.parametrize("tz", [None, "Asia/Tokyo"])
def test_origin_is_localized_to_the_time_zone_of_x(five_row_frame, origin, tz):
    table = five_row_frame.assign(t=DAYS.dt.tz_localize(tz)).slr.fit("t", "y", origin=origin)
    assert_values(table, {"intercept": 3.4})
    assert table.loc[0, "x_origin"] == pd.Timestamp("2024-03-03", tz=tz)


def test_dates_outside_the_nanosecond_range_are_supported(five_row_frame):
    five_row_frame["t"] = [dt.date(1066, 10, day) for day in range(10, 15)]
    assert_values(
        five_row_frame.slr.fit("t", "y", origin="1066-10-12"), {"slope": 1.2, "intercept": 3.4}
    )


def test_nanosecond_steps_retain_precision(five_row_frame):
    five_row_frame["t"] = pd.Timestamp("2024-03-01").as_unit("ns") + pd.to_timedelta(
        five_row_frame["x"], "ns"
    )
    assert_values(five_row_frame.slr.fit("t", "y", per="second"), {"slope": 1.2e9}, 1e-14)
    assert_values(five_row_frame.slr.augment("t", "y"), {"fitted": [1, 2.2, 3.4, 4.6, 5.8]}, 1e-14)


@pytest.mark.parametrize(
    "at", ["2024-03-03 12:00", [pd.Timestamp("2024-03-03 12:00").as_unit("ns")]]
)
def test_predict_and_calibrate_support_time_like_x(five_row_frame, at):
    five_row_frame["t"] = DAYS.dt.as_unit("s")
    assert_values(five_row_frame.slr.predict("t", "y", at), {"fitted": 4.0, "extrapolated": False})
    actual, numeric_result = (five_row_frame.slr.calibrate(x, "y", 4.0, level=0.8) for x in "tx")
    assert five_row_frame.slr.calibrate("t", "y", 4.0)[["x_low", "x_high"]].isna().all(axis=None)
    assert actual.loc[0, "x_estimate"] == pd.Timestamp("2024-03-03 12:00")
    width = (actual["x_high"] - actual["x_low"]) / pd.Timedelta("1D")
    assert_values({"width": width}, {"width": numeric_result["x_high"] - numeric_result["x_low"]})
    assert_values(actual, numeric_result[["x_se"]])


def test_order_dependent_statistics_use_time_order():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"t": pd.date_range("2020", periods=80), "y": rng.normal(size=80).cumsum()}
    )
    numeric, shuffled = frame.assign(t=range(80)), frame.sample(frac=1, random_state=0)
    expected = numeric.slr.fit("t", "y", se="HAC")[["slope_se"]]
    assert_values(shuffled.slr.fit("t", "y", se="HAC"), expected)
    dated, numeric_result = shuffled.slr.diagnose("t", "y"), numeric.slr.diagnose("t", "y")
    assert_values(dated, numeric_result[["durbin_watson", "autocorrelation_p"]])
    assert "autocorrelation" in dated.loc[0, "concerns"]
    assert "autocorrelation" in numeric_result.loc[0, "concerns"]


def test_ambiguous_time_arguments_raise(five_row_frame):
    five_row_frame["t"] = DAYS
    with pytest.raises(ValueError, match="origin=2020"):
        five_row_frame.slr.fit("t", "y", origin=2020)
    with pytest.raises(ValueError, match=r"per='fortnight'.*'week'"):
        five_row_frame.slr.fit("t", "y", per="fortnight")
    with pytest.raises(TypeError, match=r"`at` contains numbers \(dtype \w+64\)"):
        five_row_frame.slr.predict("t", "y", 2025)
    with pytest.raises(TypeError, match="with a time zone"):
        five_row_frame.slr.predict("t", "y", pd.Timestamp("2025", tz="UTC"))


@pytest.mark.parametrize(
    "at",
    [
        ["2024-03-02T00:00+01:00", "2024-03-03T01:00+02:00", None],
        [dt.date(2024, 3, 2), "2024-03-03", pd.NaT],
        [pd.Timestamp("2024-03-02"), "2024-03-03 00:00:00", None],
        pd.array(["2024-03-02", "2024-03-03", None], pd.ArrowDtype(pa.string())),
    ],
)
def test_at_parses_time_strings(five_row_frame, at):
    five_row_frame["t"] = DAYS.dt.tz_localize("Europe/Paris")
    assert_values(five_row_frame.slr.predict("t", "y", at), {"fitted": [2.2, 3.4, np.nan]})
    assert_values(five_row_frame.slr.predict("t", "y", pd.NaT), {"fitted": np.nan})


def test_a_new_rows_time_bin_does_not_depend_on_the_other_rows(five_row_frame):
    five_row_frame["t"] = DAYS + pd.Timedelta(days=9)
    frame = pd.concat(
        [five_row_frame, five_row_frame.assign(t=five_row_frame["t"] + pd.Timedelta(days=61), y=1)]
    )
    at = pd.DataFrame({"t": ["2024-03-09", "2024-06-30", "2024-02-29", "2024-07-01", "2023-01-01"]})
    with pytest.warns(slr.FitWarning, match="3 of 5"):
        table = frame.slr.predict("t", "y", at, by=pd.Grouper(key="t", freq="2MS"))
    assert_values(table, {"fitted": [-0.2, 1, np.nan, np.nan, np.nan]})


def test_empty_object_column_is_accepted_as_time_like(five_row_frame):
    empty = five_row_frame.assign(t=DAYS.dt.date).iloc[:0]
    with pytest.warns(slr.FitWarning):
        row = empty.slr.fit("t", "y", per="year", origin="2024").iloc[0]
    assert (row["fit_status"], row["x_unit"]) == ("too_few_rows", "year")
    assert empty.slr.fit("t", "y", by=pd.Grouper(key="t", freq="D")).empty


@pytest.mark.parametrize(
    ("times", "text", "row"),
    [
        (pd.period_range("2022", periods=5, freq="Y-JUN"), "2024", 2),
        (pd.period_range("2022Q1", periods=5, freq="Q-MAR"), "2022Q4", 3),
        (pd.period_range("2021-11", periods=5, freq="M"), "2022Q1", 2),
        (pd.date_range("2022-09-29", periods=5), "2022Q4", 2),
        (pd.date_range("2022-09-29", periods=5, tz="Asia/Tokyo"), "2022-q4", 2),
        # A nonexistent midnight, then an ambiguous one.
        (pd.date_range("2018-11-04 01:00", periods=5, tz="America/Sao_Paulo"), "2018-11-04", 0),
        (
            pd.date_range("2023-11-05 04:00", periods=5, tz="UTC").tz_convert("America/Havana"),
            "2023-11-05",
            0,
        ),
    ],
)
def test_origin_and_at_parse_strings_identically(five_row_frame, times, text, row):
    five_row_frame["t"] = times
    fitted = five_row_frame.slr.augment("t", "y")["fitted"][row]
    assert_values(five_row_frame.slr.fit("t", "y", origin=text), {"intercept": fitted})
    assert_values(five_row_frame.slr.predict("t", "y", [text, None]), {"fitted": [fitted, np.nan]})


def test_at_accepts_mixed_quarter_and_date_strings(five_row_frame):
    five_row_frame["t"] = pd.date_range("2022-09-29", periods=5)
    table = five_row_frame.slr.predict("t", "y", ["2022Q4", None, "2022-09-30"])
    assert_values(table, {"fitted": [3.4, np.nan, 2.2]})


@pytest.mark.parametrize("option", ["origin", "at"])
def test_nonexistent_local_time_raises(five_row_frame, option):
    five_row_frame["t"] = DAYS.dt.tz_localize("Europe/Oslo")
    with pytest.raises(ValueError, match=f"{option} contains.*ambiguous or nonexistent"):
        five_row_frame.slr.predict("t", "y", **{"at": "2024-03-01", option: "2024-03-31 02:30"})
    assert (
        len(
            five_row_frame.slr.predict("t", "y", **{"at": "2024", option: "2024-03-31 02:30+01:00"})
        )
        == 1
    )
