"""Byte-swapped NumPy columns and encoded Arrow columns give the results of plain columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from support import assert_values

X = np.array([1.0, 3, 2, 5, 4, 9, 6])
VALUES = np.array([1.0, 2, 4, np.nan, 7, 8, 3])
LABELS = ["a", "b", "a", "a", "b", "a", "b"]


def wrap_arrow(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


NULLABLE = pa.array(VALUES, from_pandas=True)
NUMERIC_COLUMNS = {
    "big-endian": pd.Series(VALUES.astype(">f8")),
    "halffloat": wrap_arrow(pa.array(VALUES.astype("float16"), from_pandas=True)),
    "dictionary": wrap_arrow(NULLABLE.dictionary_encode()),
    "dictionary containing null": wrap_arrow(NULLABLE.dictionary_encode("encode")),
    "dictionary containing NaN": wrap_arrow(pa.array(VALUES).dictionary_encode()),
    "run-end encoded": wrap_arrow(pc.run_end_encode(NULLABLE)),
}
TEXT_COLUMNS = {
    "string_view": wrap_arrow(pa.array(LABELS, pa.string_view())),
    "dictionary": wrap_arrow(pa.array(LABELS).dictionary_encode()),
}


@pytest.mark.parametrize("storage", NUMERIC_COLUMNS)
def test_numeric_storage_as_x_y_and_weights(storage):
    frame = pd.DataFrame({"x": X, "y": X**2, "values": NUMERIC_COLUMNS[storage]})
    x, values = X[~np.isnan(VALUES)], VALUES[~np.isnan(VALUES)]
    weighted_slope = np.polyfit(x, x**2, 1, w=np.sqrt(values))[0]
    misaligned = frame["values"].set_axis([0, 1, 2, 99, 4, 5, 6])  # row 3 is missing either way
    for spec in ("values", misaligned, frame["values"].array):
        assert_values(frame.slr.fit(spec, "x"), {"slope": np.polyfit(values, x, 1)[0]})
        assert_values(frame.slr.fit("x", spec), {"slope": np.polyfit(x, values, 1)[0]})
        assert_values(frame.slr.fit("x", "y", weights=spec), {"slope": weighted_slope})


@pytest.mark.parametrize("dtype", [">i4", ">u8", ">f8"])
def test_many_big_endian_responses(dtype):
    columns = {f"y{k}": (k * X).astype(dtype) for k in range(1, 21)}
    frame = pd.DataFrame({"x": X, **columns})
    for step in (1, -1):
        table = frame.slr.fit("x", list(columns)[::step])
        assert_values(table, {"slope": np.arange(1, 21)[::step]})
    table = frame.slr.fit("x", pd.DataFrame({"y3": frame["y3"], "y1": frame["y2"]}))
    assert_values(table, {"slope": [3, 2]})


def test_big_endian_durations():
    frame = pd.DataFrame({"t": X.astype("int64").astype(">m8[s]"), "y": 2 * X})
    assert_values(frame.slr.fit("t", "y", per="second"), {"slope": 2})


@pytest.mark.parametrize("storage", TEXT_COLUMNS)
@pytest.mark.parametrize("parameter_name", ["x", "y", "weights"])
def test_text_storage_raises_the_non_numeric_error(storage, parameter_name):
    frame = pd.DataFrame({"x": X, "y": X**2, "label": TEXT_COLUMNS[storage]})
    for spec in ("label", frame["label"][:-1]):
        with pytest.raises(TypeError, match=r"label.* text, such as 'a'"):
            frame.slr.fit(**{"x": "x", "y": "y", parameter_name: spec})


@pytest.mark.parametrize("storage", TEXT_COLUMNS)
def test_text_storage_as_a_group_key(storage):
    frame = pd.DataFrame({"x": X, "y": X**2, "label": TEXT_COLUMNS[storage]})
    masks = [np.array(LABELS) == label for label in "ab"]
    expected = [np.polyfit(X[mask], X[mask] ** 2, 1)[0] for mask in masks]
    assert_values(frame.slr.fit("x", "y", by="label"), {"slope": expected})
