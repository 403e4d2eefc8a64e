"""The Series accessor, and the defaults of an omitted x or y."""

import inspect

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, get_points, simulate_groups

import pandas_slr as slr
import pandas_slr.dask
from pandas_slr._options.signature import PUBLIC_FUNCTIONS

N_ROWS = 36
VALUES = 10 + np.arange(N_ROWS) / 2 + np.random.default_rng(0).normal(size=N_ROWS)
MONTHS = pd.date_range("2020", periods=N_ROWS, freq="MS")
YEARS = pd.Index(np.arange(1980, 1980 + N_ROWS))
# For each index: the index, and the values of x that it stands for if they differ.
INDEXES = {
    "datetime": (MONTHS, None),
    "zoned": (MONTHS.tz_localize("Asia/Tokyo"), None),
    "period": (MONTHS.to_period("M"), None),
    "timedelta": (pd.to_timedelta(np.arange(N_ROWS), "h"), None),
    "range": (pd.RangeIndex(N_ROWS), None),
    "years": (YEARS, None),
    "float": (pd.Index(np.arange(N_ROWS) / 4), None),
    "text years": (YEARS.astype(str), YEARS),
    "text dates": (MONTHS.strftime("%Y-%m-%d"), MONTHS),
    "text months": (pd.CategoricalIndex(MONTHS.strftime("%Y-%m")), MONTHS),
}
REQUIRED_ARGUMENTS = {
    "calibrate": {"at": [12.0]},
    "plot_rolling": {"window": 6},
    "power": {"slope": 0.1},
    "predict": {"ahead": 2},
    "rolling": {"window": 6},
}


@pytest.fixture
def panel():
    """Sales of two cities, indexed by city and month."""
    index = pd.MultiIndex.from_product([["a", "b"], MONTHS], names=["city", "month"])
    return pd.Series(np.r_[VALUES, 2 * VALUES[::-1]], index, name="sales")


def assert_results_equal(actual, expected):
    if isinstance(expected, pd.DataFrame):
        assert_frames_close(actual, expected)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        for left, right in zip(np.ravel(actual), np.ravel(expected), strict=True):
            assert (left.get_xlabel(), left.get_ylabel()) == (
                right.get_xlabel(),
                right.get_ylabel(),
            )
            for line, expected_line in zip(left.lines, right.lines, strict=True):
                np.testing.assert_array_equal(line.get_xydata(), expected_line.get_xydata())


@pytest.mark.slow
@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_series_function_matches_frame_function(function_name, panel):
    arguments = REQUIRED_ARGUMENTS.get(function_name, {})
    by, grouped = "city", panel.groupby(level="city")
    if function_name == "plot_diagnostics":
        by, grouped = None, panel["a"]
        panel = grouped
    function = getattr(slr, function_name)
    expected = function(panel.to_frame(), "month", "sales", by=by, **arguments)
    assert_results_equal(getattr(grouped.slr, function_name)(**arguments), expected)
    assert_results_equal(panel.pipe(function, by=by, **arguments), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "t"])
@pytest.mark.parametrize("kind", INDEXES)
def test_omitted_x_is_the_index(kind, name):
    index, x = INDEXES[kind]
    series, label = pd.Series(VALUES, index.rename(name)), name or "x"
    frame = pd.DataFrame({label: index if x is None else x, "y": VALUES})
    assert_frames_close(series.slr.fit(), frame.slr.fit(label, "y"), check_dtype=False)
    expected = frame.slr.predict(label, "y", ahead=3, method="ar1")
    assert_frames_close(series.slr.predict(ahead=3, method="ar1"), expected, check_dtype=False)

    expected = frame.slr.predict(label, "y", frame.tail(2))["fitted"]
    for at in (frame[label].tail(2), frame.tail(2), series.to_frame("z").tail(2)):
        assert_values(series.slr.predict(at=at), {"fitted": expected})
    assert_values(series.slr.predict(at=series).tail(2), {"fitted": expected})
    assert series.slr.rolling(window=5).index.equals(series.index)
    assert series.slr.summary() == frame.slr.summary(label, "y")


def test_series_plot_draws_values_against_index():
    ax = pd.Series(VALUES, YEARS.astype(str)).slr.plot()
    np.testing.assert_allclose(get_points(ax), np.column_stack([YEARS, VALUES]))


def test_series_positional_arguments_skip_y():
    series = pd.Series(VALUES, MONTHS)
    expected = series.to_frame("y").slr.rolling(None, "y", 4)
    assert_frames_close(series.slr.rolling(None, 4), expected)
    assert_frames_close(slr.rolling(series, None, 4), expected)
    assert_frames_close(slr.rolling(data=series, x=None, window=4), expected)
    with pytest.raises(TypeError, match=r"\(x, window\).*rolling\(window=\.\.\.\)"):
        series.slr.rolling(4)
    with pytest.raises(TypeError, match="The Series is y"):
        series.slr.fit(y="y")
    with pytest.raises(TypeError, match=r"The Series is y, so they are only \(x\)"):
        series.slr.fit(None, "y")


@pytest.mark.parametrize(
    ("name", "index_name", "expected"),
    [
        ("x", None, ["index", "x"]),
        ("t", "t", ["t", "t"]),
        (0, None, ["x", 0]),
        (None, "y", ["y", "y"]),
    ],
)
def test_series_name_may_equal_index_name(name, index_name, expected):
    row = pd.Series(VALUES, YEARS.rename(index_name), name=name).slr.fit().iloc[0]
    assert row[["predictor", "response"]].tolist() == expected
    assert row["slope"] == pytest.approx(np.polyfit(YEARS, VALUES, 1)[0])


@pytest.mark.parametrize(
    "group",
    [
        lambda series: series.groupby("city"),
        lambda series: series.groupby(level=-2),
        lambda series: series.groupby(series.index.get_level_values(0)),
        lambda series: series.rename_axis([None, None]).groupby(level=0),
        lambda series: series.swaplevel().groupby(pd.Grouper(level="city")),
        lambda series: series.reset_index("city").groupby("city")["sales"],
        lambda series: series.reset_index("city").assign(z=1).groupby("city")[["sales"]],
        lambda series: (
            series.reset_index("city").assign(z=1).groupby("city", as_index=False)["sales"]
        ),
    ],
)
def test_groupby_fits_selected_column_against_free_level(group, panel):
    days = (MONTHS - MONTHS[0]).days
    slopes = [np.polyfit(days, panel[city], 1)[0] for city in "ab"]
    assert_values(group(panel).slr.fit(), {"slope": slopes})


def test_time_bins_leave_their_level_free(panel):
    keys = ["city", pd.Grouper(level="month", freq="YS")]
    expected = panel.to_frame().slr.fit("month", "sales", by=keys)
    assert_frames_close(panel.groupby(keys).slr.fit(), expected)
    shuffled = panel["a"].sample(frac=1, random_state=0).groupby(pd.Grouper(freq="YS"))
    assert_values(shuffled.slr.fit(), {"slope": expected["slope"][:3]})


def test_ambiguous_input_shows_the_call(panel):
    with pytest.raises(ValueError, match=r"by='city'.*x='month'"):
        panel.slr.fit()
    with pytest.raises(ValueError, match=r"by=pd.Grouper\(level=0\).*get_level_values\(1\)"):
        panel.rename_axis([None, None]).slr.fit()
    with pytest.raises(TypeError, match=r"'total'.*x=None"):
        pd.Series([1, 2, 3], ["2001", "2002", "total"]).slr.fit()
    with pytest.raises(ValueError, match=r"column 'x'.*\['year'\]"):
        pd.Series(VALUES, YEARS).slr.predict(at={"year": [2030]})
    with pytest.raises(ValueError, match="pass it as y="):
        panel["a"].to_frame().slr.fit("sales")
    with pytest.raises(TypeError, match=r"predict\(y=\.\.\.\)"):
        panel["a"].to_frame().slr.predict(ahead=1)
    with pytest.raises(ValueError, match=r"slr.fit\(y='sales'\)"):
        panel.reset_index().groupby(pd.Grouper(key="month", freq="YS"))["sales"].slr.fit()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ["g", "x", "y", "w", 0]),
        ({"x": "x", "by": "g", "weights": "w", "on": False}, ["y", 0]),
        ({"x": ["x", "w"], "cluster": "g"}, ["y", 0]),
        ({"x": lambda frame: np.log(frame["w"]), "by": pd.Grouper(key="g")}, ["x", "y", 0]),
        ({"x": pd.Index(["x", "y"]), "within": "g", "yerr": "w"}, [0]),
    ],
)
def test_omitted_y_is_every_unused_numeric_column(arguments, expected):
    frame = simulate_groups(N_ROWS).assign(text="a", date=MONTHS, span=MONTHS - MONTHS[0])
    frame[0] = pd.array(VALUES, "Float64")
    assert_frames_close(frame.slr.fit(**arguments), frame.slr.fit(y=expected, **arguments))


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, "month"])
def test_omitted_variables_on_dask_match_pandas(name):
    frame = simulate_groups(N_ROWS).drop(columns="x").set_axis(MONTHS.rename(name))
    lazy, future = dd.from_pandas(frame, npartitions=3), frame.shift(40, "MS")
    for call in (
        lambda data: data.slr.fit(),
        lambda data: data.groupby("g")[["w", "y"]].slr.fit(method="theil-sen"),
        lambda data: data.slr.rolling(y="y", window=4, by="g"),
        lambda data: data.slr.predict(y="y", ahead=2, by="g"),
        lambda data: data.slr.predict(y="y", at=future),
        lambda data: data.slr.predict(y="y", at=data),
    ):
        actual, expected = call(lazy).compute(scheduler="sync"), call(frame)
        if "response" in expected and "predictor" in expected:
            actual, expected = (
                t.sort_values(list(t)[:3], ignore_index=True) for t in (actual, expected)
            )
        assert_frames_close(actual, expected, 1e-8, check_dtype=False, check_freq=False)
    with pytest.raises(
        TypeError, match="on Dask must be numeric or time-like; got strings of dtype"
    ):
        dd.from_pandas(frame.set_axis(YEARS.astype(str)), npartitions=2).slr.fit()


@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_series_method_documents_every_option_except_y(function_name, panel):
    expected = [name for name in PUBLIC_FUNCTIONS[function_name] if name not in ("data", "y")]
    for data in (panel, panel.groupby("city")):
        method = getattr(data.slr, function_name)
        assert list(inspect.signature(method).parameters) == expected
        assert all(f"\n{name} : " in method.__doc__ for name in expected)
        assert "\ny : " not in method.__doc__


def test_series_hints_omit_x_and_y(panel):
    with pytest.raises(AttributeError, match=r"`rolling\(window=20\)`"):
        panel.slr.moving()
    with pytest.raises(AttributeError, match=r"`fit\(\)`"):
        panel.groupby("city").slr.trend()
    with pytest.raises(TypeError, match=r'`fit\(method="theil-sen"\)`'):
        panel.slr.anova(method="sma")


def test_multi_index_error_suggests_the_time_level_as_x():
    levels = [pd.date_range("2020", periods=3), ["a", "b"]]
    series = pd.Series(range(6), pd.MultiIndex.from_product(levels, names=["date", "firm"]))
    with pytest.raises(ValueError, match="by='firm' to fit each separately, or pass x='date'"):
        series.slr.fit()
