"""Entry points, variable specifications, and error messages for invalid arguments."""

import inspect
import pydoc

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, simulate_groups

import pandas_slr as slr

FUNCTION_NAMES = [name for name in slr.__all__ if inspect.isfunction(getattr(slr, name))]


def test_accessors_and_functions_return_equal_results():
    frame = simulate_groups(30)
    expected = frame.slr.fit("x", "y", by="g")
    assert_frames_close(frame.groupby("g").slr.fit("x", "y"), expected)
    assert_frames_close(frame.groupby("g")[["x", "y"]].slr.fit("x", "y"), expected)
    assert_frames_close(frame.pipe(slr.fit, "x", "y", by="g"), expected)
    assert_frames_close(frame.groupby("g").pipe(slr.fit, x="x", y="y"), expected)


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_accessor_methods_support_help_and_completion(name, five_row_frame):
    for accessor in (five_row_frame.slr, five_row_frame.groupby("x").slr):
        method = getattr(accessor, name)
        assert name in dir(accessor)
        assert list(inspect.signature(method).parameters)[:2] == ["x", "y"]
        assert getattr(slr, name).__doc__.splitlines()[0] in pydoc.render_doc(method)


def test_accessor_reflects_later_mutation(five_row_frame):
    five_row_frame.slr.fit("x", "y")
    five_row_frame["y"] *= 2
    assert_values(five_row_frame.slr.fit("x", "y"), {"slope": 2.4})


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (lambda f: f["x"].to_numpy(), "x"),
        (lambda f: pd.Index(f["x"], name="named"), "named"),
        (lambda f: f["x"].iloc[::-1].rename("reversed"), "reversed"),
        (lambda f: lambda frame: frame["x"] + 0, "x"),
        (lambda f: "level", "level"),
        (lambda f: pd.col("x") * 1 if hasattr(pd, "col") else "x", "x"),
    ],
)
def test_x_accepts_arrays_callables_and_index_levels(five_row_frame, spec, name):
    five_row_frame.index = pd.Index([1, 2, 3, 4, 5], name="level")
    table = five_row_frame.slr.fit(spec(five_row_frame), "y")
    assert table.loc[0, "predictor"] == name
    assert_values(table, {"slope": 1.2})


@pytest.mark.parametrize("n_extra_columns", [0, 70], ids=["narrow", "wide"])
def test_array_in_attrs_propagates_to_callable_and_result(five_row_frame, n_extra_columns):
    frame = pd.concat([five_row_frame, pd.DataFrame(np.zeros((5, n_extra_columns)))], axis=1)
    frame.attrs = {"factors": np.array([2.0, 3.0])}
    rows = frame.slr.augment(lambda d: d["x"] * d.attrs["factors"][0], "y")
    assert_values(rows, {"fitted": [1.0, 2.2, 3.4, 4.6, 5.8]})
    assert rows.attrs["factors"].tolist() == [2.0, 3.0]


def test_unnamed_columns_in_a_list_are_numbered(five_row_frame):
    table = five_row_frame.slr.fit(
        "x", [five_row_frame["y"].to_numpy(), "y", five_row_frame["y"].to_numpy()]
    )
    assert table["response"].tolist() == ["y1", "y", "y3"]


def test_label_is_not_parsed_as_expression(five_row_frame):
    assert_values(
        five_row_frame.rename(columns={"x": "y + 1"}).slr.fit("y + 1", "y"), {"slope": 1.2}
    )


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "n/a", "4", "5"], r"'odd'.*'n/a'.*pd\.to_numeric"),
        (["1,5", "2", "3", "4", "5"], r"'1,5'.*decimal=\",\""),
        ([1, 2, "three", 4, 5], "'three'"),
        (pd.Categorical(list("abcde")), "'a'"),
        (pd.array(list("abcde"), "string[pyarrow]"), "'a'"),
        (["2024-01-01"] * 5, r"pd\.to_datetime"),
        (np.arange(5) + 1j, "complex"),
        (pd.interval_range(0, 5), "Interval"),
    ],
)
def test_non_numeric_column_raises(five_row_frame, values, message):
    five_row_frame["odd"] = values
    for x, y, weights in (("odd", "y", None), ("x", "odd", None), ("x", "y", "odd")):
        with pytest.raises(TypeError, match=message):
            five_row_frame.slr.fit(x, y, weights=weights)


def test_datetime_y_raises(five_row_frame):
    with pytest.raises(TypeError, match=r"'t'.* contains times.*total_seconds"):
        five_row_frame.assign(t=pd.date_range("2024", periods=5)).slr.fit("x", "t")


@pytest.mark.parametrize("label", ["height", "Height ", "Hieght"])
def test_unknown_label_suggests_close_match(five_row_frame, label):
    frame = five_row_frame.rename(columns={"x": "Height"})
    for arguments in ({"x": label}, {"x": "y", "by": label}, {"x": "y", "weights": label}):
        with pytest.raises(KeyError, match="Did you mean 'Height'"):
            frame.slr.fit(y="y", **arguments)


@pytest.mark.parametrize(
    ("function_name", "options", "message"),
    [
        ("fit", {"se": "HC9"}, "se='HC9'.*'HC3'"),
        ("fit", {"lags": 2}, "lags=2.*HAC"),
        ("fit", {"se": "HAC", "lags": -1}, "lags=-1"),
        ("fit", {"level": 95}, "level=95.*0.95"),
        ("fit", {"alternative": "both"}, "alternative='both'.*'less'"),
        ("fit", {"null_slope": np.nan}, "null_slope"),
        ("fit", {"intercept": "no"}, "intercept='no'"),
        ("fit", {"per": "day"}, "per='day'.*numeric"),
        ("fit", {"origin": "2020"}, "origin='2020'"),
        ("fit", {"stats": ["slop"]}, "'slop'.*'slope'"),
        ("fit", {"stats": "slope"}, "stats='slope'.*list"),
        ("fit", {"weights": np.array([1, 1, -2, 1, 1])}, "negative value, -2"),
        ("fit", {"weights": np.ones(4)}, "5 rows"),
        ("augment", {"prefix": 1}, "prefix=1"),
        ("calibrate", {"at": 1, "replicates": 0}, "replicates=0"),
        ("diagnose", {"alpha": 5}, "alpha=5"),
        ("power", {"slope": "steep"}, "slope='steep'"),
        ("power", {"slope": 1, "sigma": -1}, "sigma=-1"),
        ("compare", {}, "requires groups"),
        ("contrasts", {"adjust": "sidak"}, "adjust='sidak'.*'tukey'"),
        ("plot", {"band": "all"}, "band='all'.*'both'"),
        ("plot_residuals", {"kind": "pp"}, "kind='pp'.*'qq'"),
        ("plot_slopes", {"top": 0}, "top=0"),
    ],
)
def test_invalid_option_value_raises(five_row_frame, function_name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(five_row_frame.slr, function_name)("x", "y", **options)


def test_ambiguous_argument_raises(five_row_frame):
    with pytest.raises(ValueError, match="x='x' names 2 columns"):
        five_row_frame[["x", "x", "y"]].slr.fit("x", "y")
    with pytest.raises(ValueError, match="both a column and an index level"):
        five_row_frame.rename_axis("x").slr.fit("x", "y")
    with pytest.raises(ValueError, match="by='y' cannot be used on a GroupBy"):
        five_row_frame.groupby("x").slr.fit("x", "y", by="y")
    with pytest.raises(TypeError, match="one column"):
        five_row_frame.slr.predict("x", ["y", "y"], 1)
    with pytest.raises(TypeError, match="DataFrame, Series or GroupBy; got ndarray"):
        slr.fit(five_row_frame.to_numpy(), "x", "y")
