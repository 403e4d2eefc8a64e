"""The conversions that column errors suggest are executed, and must give the expected slope."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from support import assert_values

Y = [2.0, 1, 4, 3, 7, 5]


def get_error_message(frame, **arguments):
    with pytest.raises((TypeError, ValueError)) as caught:
        frame.slr.fit(**{"x": "x", "y": "y"} | arguments)
    return str(caught.value)


def compute_slope(x):
    present = ~np.isnan(x)
    return np.polyfit(np.array(x)[present], np.array(Y)[present], 1)[0]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize(
    ("text", "expected_x"),
    [
        (["placebo", "drug", "drug", None, "placebo", "drug"], [1, 0, 0, np.nan, 1, 0]),
        (["<0.01", "0.2", None, "0.5", "> 2", "1"], [0.01, 0.2, np.nan, 0.5, 2, 1]),
        (["1", "2", "n/a", "4", "5", "?"], [1, 2, np.nan, 4, 5, np.nan]),
        (["1", "2", "1", "2", "2", None], [1, 2, 1, 2, 2, np.nan]),
        (["1%", "2.5 %", "3%", "4%", "5%", "9%"], [1, 2.5, 3, 4, 5, 9]),
        ([f"2024-01-0{day}" for day in (1, 2, 3, 5, 6, 9)], [1, 2, 3, 5, 6, 9]),
    ],
)
def test_suggested_conversion_gives_the_expected_slope(text, expected_x, dtype):
    frame = pd.DataFrame({"x": pd.Series(text, dtype=dtype), "y": Y})
    message = get_error_message(frame)
    assert "comma" not in message
    code = re.search(r"with ((?:pd\.|df\[).*\))\.( |$)", message)[1]
    converted = eval(code, {"pd": pd, "df": frame})
    assert_values(frame.slr.fit(converted, "y"), {"slope": compute_slope(expected_x)})


@pytest.mark.parametrize(
    ("text", "expected_x"),
    [
        (["1,5", "2", "0,125", "4", "5", "7,25"], [1.5, 2, 0.125, 4, 5, 7.25]),
        (["1,500", "200", "3,125", "4", "5", "7,250"], [1500, 200, 3125, 4, 5, 7250]),
    ],
)
def test_suggested_read_csv_option_gives_the_expected_slope(text, expected_x):
    file = pd.DataFrame({"x": text, "y": np.int64(Y)}).to_csv(sep=";")
    option = re.search(
        r'read_csv\((\w+)=","\)', get_error_message(pd.read_csv(io.StringIO(file), sep=";"))
    )
    frame = pd.read_csv(io.StringIO(file), sep=";", **{option[1]: ","})
    assert_values(frame.slr.fit("x", "y"), {"slope": compute_slope(expected_x)})


def test_categorical_text_error_suggests_scores_and_groups():
    frame = pd.DataFrame({"x": ["low", "mid", "high"] * 2, "y": Y})
    assert re.search(r"score with \.map.*by=", get_error_message(frame))
    scores = frame["x"].map({"low": 1, "mid": 2, "high": 3})
    assert_values(frame.slr.fit(scores, "y"), {"slope": compute_slope([1, 2, 3] * 2)})


def test_list_is_suggested_only_where_supported(five_row_frame):
    both = five_row_frame[["x", "y"]].to_numpy()
    assert "pass a list" in get_error_message(five_row_frame, y=both)
    assert_values(five_row_frame.slr.fit("x", list(both.T)), {"slope": [1, 1.2]})
    assert "list" not in get_error_message(five_row_frame, weights=both)
    expected = r"has shape \(5, 2\).*5 rows\. Pass a column label, or a one-dim[^.]*\.$"
    with pytest.raises(ValueError, match=expected):
        five_row_frame.slr.predict("x", both, 1)


def test_list_for_a_single_column_raises_with_a_hint(five_row_frame):
    with pytest.raises(TypeError, match="Write y='y'"):
        five_row_frame.slr.predict("x", ["y"], 6)
    with pytest.raises(TypeError, match=r"wrap the list in np\.array"):
        five_row_frame.slr.predict([1, 2, 3, 4, 5], "y", 6)
    assert_values(five_row_frame.slr.predict(np.array([1, 2, 3, 4, 5]), "y", 6), {"fitted": 7})
    five_row_frame["z"] = 2 * five_row_frame["y"]
    with pytest.raises(TypeError, match="melt and use by="):
        five_row_frame.slr.predict("x", ["y", "z"], 6)
    stacked = five_row_frame.melt("x").slr.predict("x", "value", 6, by="variable")
    assert_values(stacked, {"fitted": [7, 14]})
