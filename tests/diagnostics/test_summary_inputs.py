"""`summary` and `diagnose` with unusual columns, singleton levels and callable arguments."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, ignore_fit_warnings

SCHOOL = np.arange(300) // 20


def make_clustered_frame():
    rng = np.random.default_rng(1)
    y = rng.normal(size=15)[SCHOOL] + rng.normal(size=300)
    return pd.DataFrame({"x": SCHOOL % 2, "y": y})


def make_arrow_column(type_name):
    pa = pytest.importorskip("pyarrow")
    strings, integers = pa.array(SCHOOL.astype(str)), pa.array(SCHOOL)
    arrays = {
        "string_view": lambda: pa.array(strings.to_pylist(), pa.string_view()),
        "large_string": lambda: strings.cast(pa.large_string()),
        "dictionary": strings.dictionary_encode,
        "integer_dictionary": integers.dictionary_encode,
        "halffloat": lambda: pa.array(SCHOOL.astype(np.float16)),
        "run_end": lambda: pa.RunEndEncodedArray.from_arrays(20 * np.arange(1, 16), range(15)),
        "binary_view": lambda: pa.array([b"a"] * 300, pa.binary_view()),
        "binary": lambda: pa.array([b"a"] * 300),
        "list": lambda: pa.array([["a"]] * 300, pa.list_(pa.string_view())),
        "struct": lambda: pa.array([{"a": 1}] * 300),
        "map": lambda: pa.array([[("a", 1)]] * 300, pa.map_(pa.string(), pa.int8())),
        "null": lambda: pa.nulls(300),
        "decimal": lambda: pa.array([Decimal("1.5")] * 300),
        "time": lambda: pa.array([dt.time(1)] * 300),
        "date": lambda: pa.array([dt.date(2020, 1, 1)] * 300),
        "duration": lambda: pa.array([dt.timedelta(1)] * 300),
        "interval": lambda: pa.array([(1, 1, 1)] * 300, pa.month_day_nano_interval()),
    }
    return pd.arrays.ArrowExtensionArray(arrays[type_name]())


@pytest.mark.parametrize("dtype", [">i2", ">i8", ">u4", ">f8", "float16", "longdouble"])
def test_numpy_key_of_any_width_and_byte_order_is_detected(dtype):
    frame = make_clustered_frame()
    expected = frame.assign(school=SCHOOL).slr.summary("x", "y")
    assert expected.endswith('try cluster="school"')
    assert frame.assign(school=SCHOOL.astype(dtype)).slr.summary("x", "y") == expected


@pytest.mark.parametrize(
    "type_name",
    ["string_view", "large_string", "dictionary", "integer_dictionary", "halffloat", "run_end"],
)
def test_arrow_key_of_any_encoding_is_detected(type_name):
    frame = make_clustered_frame()
    expected = frame.assign(school=SCHOOL).slr.summary("x", "y")
    assert frame.assign(school=make_arrow_column(type_name)).slr.summary("x", "y") == expected


def test_unused_columns_of_other_dtypes_do_not_change_the_summary():
    frame = make_clustered_frame().assign(school=SCHOOL)
    names = ["binary_view", "binary", "list", "struct", "map", "null", "decimal", "time", "date"]
    names += ["duration", "interval"]
    columns = {name: make_arrow_column(name) for name in names}
    columns |= {dtype: np.zeros(300, dtype) for dtype in (">c16", ">M8[s]", ">m8[s]", "S3")}
    assert frame.assign(**columns).slr.summary("x", "y") == frame.slr.summary("x", "y")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"within": "id"}, "fixed effects"),
        ({"within": ["period", "id"]}, "fixed effects"),
        ({"within": "id", "by": "period"}, "fixed effects"),
        ({"within": "id", "method": "theil-sen"}, "fixed effects"),
        ({"within": "id", "diff": True}, "no first differences"),
    ],
)
def test_summary_names_the_key_whose_levels_have_one_row(options, cause):
    frame = make_clustered_frame().assign(id=np.arange(300), period=np.arange(300) % 4)
    with ignore_fit_warnings():
        text = " ".join(frame.slr.summary("x", "y", **options).split())
        assert "one row" not in frame.iloc[:1].slr.summary("x", "y", **options)
    assert "Every level of within='id' has one row" in text
    assert cause in text


@pytest.mark.parametrize("function_name", ["diagnose", "summary"])
def test_callables_are_evaluated_once(function_name):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 30, 240)
    y = np.where(np.arange(240) < 160, np.exp(0.1 * x + 0.1 * rng.normal(size=240)), x + 9)
    frame = pd.DataFrame({"x": x, "y": y, "w": 1.0, "g": np.arange(240) // 80}, index=[7] * 240)
    calls = []

    def make_getter(label):
        def get_column(data):
            calls.append(label)
            return data[label]

        return get_column

    function = getattr(frame.slr, function_name)
    actual = function(make_getter("x"), [make_getter("y")], weights=make_getter("w"), by="g")
    expected = function("x", ["y"], weights="w", by="g")
    assert sorted(calls) == ["w", "x", "y"]
    if function_name == "diagnose":
        assert_frames_close(actual, expected)
        assert actual["advice"].tolist() == ["try logy=True", "try logy=True", ""]
    else:
        assert actual == expected
        assert actual.endswith("try logy=True")


def test_summary_names_the_test_and_p_value_of_a_concern():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 30, 120)
    frame = pd.DataFrame({"x": x, "y": x + x * rng.normal(size=120)})
    row = frame.slr.diagnose("x", "y").iloc[0]
    assert row["breusch_pagan_p"] < row["white_p"]
    text = " ".join(frame.slr.summary("x", "y").split())
    assert "heteroskedasticity" in text
    reported = float(text.split("(Breusch-Pagan test, p = ")[1].split(")")[0])
    assert reported == pytest.approx(row["breusch_pagan_p"], rel=0.05)
    assert "Breusch-Pagan" not in frame.slr.summary("x", "y", se="HC3")
