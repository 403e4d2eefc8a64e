"""`augment` with a window, and with lists of y and of windows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, simulate_groups

import pandas_slr as slr
import pandas_slr.dask


@pytest.fixture
def frame():
    """Three interleaved series in shuffled order, with a duplicate index."""
    frame = simulate_groups(60).assign(key=np.arange(60) % 4, second_key=np.arange(60) % 7)
    frame["t"] = pd.Timestamp("2024") + pd.to_timedelta(np.arange(60) * 7 % 60, "D")
    return frame.set_axis(np.arange(60) // 2)


def test_left_closed_window_uses_only_preceding_rows(frame):
    table = frame.slr.augment("x", "y", by="g", on="t", window=4, closed="left", stats=["slope"])
    assert list(table) == [*frame, "fitted", "resid", "slope"]
    assert_frames_close(table[list(frame)], frame)
    series = table[table["g"] == 1].sort_values("t")
    assert series["slope"].iloc[:4].isna().all()
    for stop in range(4, len(series)):
        past, row = series.iloc[stop - 4 : stop], series.iloc[stop]
        line = np.polyfit(past["x"], past["y"], 1)
        fitted = np.polyval(line, row["x"])
        assert_values(row, {"slope": line[0], "fitted": fitted, "resid": row["y"] - fitted})


def test_lists_add_name_parts_and_match_window_functions(frame):
    stats = ["fitted", "resid", "slope_low", "fit_status"]
    options = {"by": "g", "on": "t", "min_periods": 3, "level": 0.5, "logy": True}
    windows = {"3": 3, "20D": "20D", "30D": pd.Timedelta(days=30), "expanding": "expanding"}
    table = frame.slr.augment(
        "x", ["x", "w"], window=list(windows.values()), stats=stats[2:], prefix="p_", **options
    )
    assert table.shape[1] == frame.shape[1] + 2 * 4 * 4
    for y in ("x", "w"):
        for suffix, window in windows.items():
            if suffix == "expanding":
                expected = frame.slr.expanding("x", y, stats=stats, **options)
            else:
                expected = frame.slr.rolling("x", y, window, stats=stats, **options)
            actual = table[[f"p_{y}_{name}_{suffix}" for name in stats]]
            assert_frames_close(
                actual.set_axis(stats, axis=1), expected[stats].astype({"fit_status": str})
            )


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        ("y", {"window": [5]}, ["fitted_5", "resid_5"]),
        (["y"], {"window": 5}, ["y_fitted", "y_resid"]),
        (["y"], {"window": 5, "diff": True}, ["y_fitted", "y_resid"]),
        (["y", "w"], {"method": "sma"}, ["y_fitted", "y_resid", "w_fitted", "w_resid"]),
    ],
)
def test_only_lists_add_name_parts(frame, y, options, expected):
    assert list(frame.slr.augment("x", y, **options)) == [*frame, *expected]


@pytest.mark.parametrize(
    "options",
    [
        {"by": "g", "stats": ["slope", "fit_status"], "se": "HC3"},
        {"by": "g", "within": "key"},
        {"within": ["key", "second_key"]},
        {"controls": "key"},
        {"by": "g", "method": "theil-sen"},
    ],
    ids=str,
)
def test_list_of_y_matches_separate_calls(frame, options):
    frame["w"] = frame["w"].where(np.arange(60) != 7)
    expected = frame
    for y in ("y", "w"):
        expected = expected.slr.augment("x", y, prefix=f"{y}_", **options)
    assert_frames_close(frame.slr.augment("x", ["y", "w"], **options), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"window": [3, "expanding"], "on": "t", "closed": "left", "stats": ["slope", "fit_status"]},
        {"window": "20D", "on": "t", "center": True, "weights": lambda f: f["x"] + 1},
        {"within": "key", "stats": ["slope"]},
    ],
    ids=["lists", "duration", "no window"],
)
def test_dask_matches_pandas(frame, options):
    lazy = dd.from_pandas(frame, npartitions=3).slr.augment("x", ["y", "w"], by="g", **options)
    expected = frame.slr.augment("x", ["y", "w"], by="g", **options)
    assert list(lazy.columns) == list(expected)
    assert_frames_close(lazy.compute(scheduler="sync"), expected, 1e-8, check_dtype=False)


def test_window_without_any_slope_warns(frame):
    with pytest.warns(slr.FitWarning, match="No window has a slope") as caught:
        frame.slr.augment("x", "y", window=[3, 100])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"closed": "left"}, "closed requires window"),
        ({"window": 5, "method": "sma"}, "method is not supported with window=5.*refit"),
        ({"window": 5, "se": "HC3", "stats": "all"}, "se is not supported with window=5"),
        ({"window": 5, "controls": "w"}, "controls is not supported with window=5"),
        ({"window": 5, "level": 0.5}, "stats=None"),
        ({"window": 5, "stats": "slope"}, "a list of columns"),
        ({"window": [5, 5]}, "without duplicates"),
        ({"window": []}, "non-empty"),
        ({"window": [5, 2.5]}, "window=2.5"),
        ({"window": "expanding", "center": True}, "Omit center"),
        ({"y": ["y", "y"]}, "duplicate names"),
    ],
)
def test_invalid_options_raise(frame, options, message):
    with pytest.raises(ValueError, match=message):
        frame.slr.augment(**{"x": "x", "y": "y"} | options)
