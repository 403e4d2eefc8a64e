"""rolling and expanding equal `fit` on the rows that pandas puts in each window."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    assert_frames_close,
    assert_values,
    compute_exact_fit,
    ignore_fit_warnings,
    simulate_groups,
)

from pandas_slr._jit.dispatcher import use_engine

NAN = np.nan
STATS = ["n_obs", "slope", "intercept", "slope_se", "p_value", "r_squared", "aic", "fit_status"]


def get_pandas_windows(frame, by, make_windows):
    """Return the (window row, member row) positions of pandas' windows, shape (2, n_members)."""
    members = []
    for _, group in frame.assign(row=range(len(frame))).groupby(by or np.zeros(len(frame))):
        positions = make_windows(pd.Series(range(len(group)), group["t"], float))
        for row, low, high in zip(group["row"], positions.min(), positions.max(), strict=True):
            if low == low:
                members += [(row, member) for member in group["row"].iloc[int(low) : int(high) + 1]]
    return np.array(members, int).reshape(-1, 2).T


def assert_windows_match_fit(table, frame, by, make_windows, min_periods, x="x", **options):
    window, members = get_pandas_windows(frame, by, make_windows)
    rows = frame.iloc[members].assign(window=pd.Categorical(window, range(len(frame))))
    with ignore_fit_warnings():
        expected = rows.groupby("window", observed=False).slr.fit(x, "y", stats=STATS, **options)
    is_too_short = expected["n_obs"] < min_periods
    expected.loc[is_too_short, STATS[1:]] = [*[NAN] * 6, "too_few_rows"]
    assert table.index.equals(frame.index)
    assert table["fit_status"].tolist() == expected["fit_status"].tolist()
    assert_values(table, expected[STATS[:-1]], 1e-9, 1e-11)


@st.composite
def draw_panel(draw):
    n, seed = draw(st.integers(1, 40)), draw(st.integers(0, 9_999))
    rng, frame = np.random.default_rng(seed), simulate_groups(n, 2, seed)
    frame["t"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 3, n).cumsum(), "D")
    frame["t"] = frame["t"].dt.as_unit(draw(st.sampled_from(["s", "ns"])))
    frame["y"] = frame["y"].where(rng.random(n) > 0.15)
    frame["w"] *= rng.random(n) > 0.1
    return frame.set_axis(rng.integers(0, 5, n))


groupings = st.sampled_from([None, "g"])
model_options = st.fixed_dictionaries(
    {"weights": st.sampled_from([None, "w"]), "intercept": st.booleans()}
)
window_options = st.fixed_dictionaries(
    {"center": st.booleans(), "closed": st.sampled_from([None, "right", "left", "both", "neither"])}
)


@pytest.mark.slow
@given(
    draw_panel(),
    groupings,
    model_options,
    window_options,
    st.integers(1, 15),
    st.none() | st.integers(0, 15),
)
def test_row_count_windows_match_fit(frame, by, options, alignment, size, min_periods):
    min_periods = min_periods and min(min_periods, size)
    with ignore_fit_warnings():
        table = frame.slr.rolling(
            "x", "y", size, by=by, min_periods=min_periods, stats=STATS, **alignment, **options
        )

    def make_windows(series):
        return series.rolling(size, min_periods=0, **alignment)

    assert_windows_match_fit(
        table, frame, by, make_windows, size if min_periods is None else min_periods, **options
    )


@pytest.mark.slow
@given(
    draw_panel(),
    groupings,
    model_options,
    window_options,
    st.integers(1, 12),
    st.booleans(),
    st.sampled_from("xt"),
)
def test_time_windows_match_fit(frame, by, options, alignment, days, descending, x):
    frame = frame.iloc[::-1] if descending else frame
    with ignore_fit_warnings():
        table = frame.slr.rolling(
            x, "y", f"{days}D", on="t", by=by, stats=STATS, **alignment, **options
        )
    time_order = np.argsort(frame["t"].to_numpy(), kind="stable")
    table, frame = table.iloc[time_order], frame.iloc[time_order]

    def make_windows(series):
        return series.rolling(f"{days}D", min_periods=0, **alignment)

    assert_windows_match_fit(table, frame, by, make_windows, 1, x, **options)


@pytest.mark.slow
@given(draw_panel(), groupings, model_options, st.integers(0, 6))
def test_expanding_windows_match_fit(frame, by, options, min_periods):
    with ignore_fit_warnings():
        table = frame.slr.expanding(
            "x", "y", by=by, min_periods=min_periods, stats=STATS, **options
        )
    assert_windows_match_fit(
        table, frame, by, lambda series: series.expanding(0), min_periods, **options
    )


def test_outlier_does_not_affect_later_windows(engine):
    frame = pd.DataFrame({"x": [1, 2, 1e12, 4, 5, 6, 7], "y": [2, 1, 4, 3, 7, 5, 9]})
    assert_values(frame.slr.rolling("x", "y", 3).iloc[-2:], {"slope": [1, 1]}, 1e-15)


@pytest.mark.slow
@pytest.mark.parametrize("size", [5, 30])
@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    ("value", "length"), [(1e12, 1), (1e200, 1), (np.inf, 1), (0.1, 35), (NAN, 35)]
)
def test_windows_adjacent_to_extreme_values_have_eleven_digits(size, column, value, length, engine):
    frame = simulate_groups(130, 1).assign(x=lambda f: f["x"] + 1e9 + 3 * f.index)
    frame.loc[50 : 49 + length, column] = value
    table = frame.slr.rolling("x", "y", size, stats="all")
    for last in [*range(size - 1, 50), *range(49 + length + size, 130)]:
        rows = frame.iloc[last - size + 1 : last + 1]
        assert_values(table.iloc[last], compute_exact_fit(rows["x"], rows["y"]), 1e-11)
    expected_statuses = {
        1e200: "non_finite",
        np.inf: "non_finite",
        0.1: f"constant_{column}",
        1e12: "ok",
    }
    assert table["fit_status"].iloc[49 + length] == expected_statuses.get(value, "too_few_rows")


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 250, 70_000, None])
@pytest.mark.parametrize("by", [None, "g"])
def test_long_random_walk_windows_match_fit(size, by):
    rng = np.random.default_rng(0)
    frame = simulate_groups(500_000, 2).assign(x=1e9 + rng.normal(size=500_000).cumsum())
    frame["y"] += rng.normal(size=500_000).cumsum()
    accessor = frame.groupby(by).slr if by else frame.slr
    table = accessor.rolling("x", "y", size) if size else accessor.expanding("x", "y")
    group = frame[frame["g"] == 1] if by else frame
    for last in [*rng.integers(70_000, len(group), 12), 119_999, 120_000, len(group) - 1]:
        rows = group.iloc[last + 1 - (size or last + 1) : last + 1]
        expected = rows.slr.fit("x", "y")[["n_obs", "slope", "intercept", "slope_se", "r_squared"]]
        assert_values(table.loc[rows.index[-1]], expected, 1e-11)


def test_multiple_responses_are_stacked():
    frame = simulate_groups(40).set_axis(range(100, 140))
    table = frame.slr.rolling("x", ["y", "w"], 5, by="g")
    assert " ".join(table) == "response n_obs slope intercept slope_se r_squared fit_status"
    assert table.index.tolist() == frame.index.tolist() * 2
    wide = table.pivot(columns="response")["slope"]
    for name in ("y", "w"):
        assert_values(wide, {name: frame.slr.rolling("x", name, 5, by="g")["slope"]})


def test_time_window_uses_the_index_by_default(five_row_frame):
    dated = five_row_frame.set_axis(pd.date_range("2024-03-29", periods=5, tz="Asia/Tokyo"))
    assert_frames_close(
        dated.slr.rolling("x", "y", "3D"), dated.slr.rolling("x", "y", 3, min_periods=1)
    )


def test_rows_with_a_missing_group_key_have_no_fit(five_row_frame):
    table = five_row_frame.assign(g=[1, None, 1, 1, None]).groupby("g").slr.expanding("x", "y")
    assert_values(table, {"n_obs": [1, 0, 2, 3, 0], "slope": [NAN, NAN, 1, 3 / 7, NAN]})


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (0, {}, "window=0.*positive"),
        (2.5, {}, "window=2.5"),
        ("-3D", {"on": "t"}, "window='-3D'"),
        ("1MS", {"on": "t"}, "fixed length"),
        ("3D", {}, "is not time-like.*on="),
        (3, {"on": "text"}, "on='text' must be time-like, numeric.*got dtype"),
        ("3D", {"on": "gap"}, "'gap' has 1 missing.*dropna"),
        (3, {"min_periods": 4}, "min_periods=4"),
        (3, {"closed": "open"}, "closed='open'"),
    ],
)
def test_invalid_window_arguments_raise(five_row_frame, window, options, message):
    t = pd.date_range("2024", periods=5)
    frame = five_row_frame.assign(t=t, text=list("abcde"), gap=t.where(t != t[2]))
    with pytest.raises(ValueError, match=message):
        frame.slr.rolling("x", "y", window, **options)


def make_scanned_frame(case):
    """Return enough rows for the scans of `fixed_windows.py`, with the irregularity `case`."""
    rng, frame = np.random.default_rng(1), simulate_groups(900, 3)
    frame["t"] = pd.Timestamp("2024") + pd.to_timedelta(np.delete(np.arange(902), [300, 700]), "D")
    x, y, w = (frame[name].to_numpy(float, copy=True) for name in "xyw")
    rows = rng.choice(900, 25, replace=False)
    if case == "missing":
        y[rng.random(900) < 0.2], x[rows], y[400:470], w[rows - 1] = NAN, NAN, NAN, 0
    elif case == "offset":
        x, y = x + 1e12, y - 1e12
    elif case == "wide integers":
        x, y = ((1_000 * values).astype(np.int64) + 2**60 for values in (x, y))
    elif case == "spikes":
        x[rows[:12]], y[rows[12:]], w[rows[::3]] = 1e12, -1e12, 1e-24
    elif case == "tiny noise":
        y = 3 * x + 1e-4 * rng.normal(size=900)
    elif case == "constant":
        x[100:220], y[180:330], y[500:700] = 0.1, 0.3, 2 * x[500:700]
    elif case == "out of range":
        x[50], y[150], x[250], y[350] = np.inf, -np.inf, 1e200, 1e200
        x[450:550], y[650:750] = x[450:550] * 1e-100, y[650:750] * 1e-200
    return frame.assign(x=x, y=y, w=w)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    ["missing", "offset", "wide integers", "spikes", "tiny noise", "constant", "out of range"],
)
@pytest.mark.parametrize(
    ("size", "by", "min_periods", "alignment", "weights"),
    [
        (7, None, 7, {}, None),
        (30, "g", 3, {"center": True}, "w"),
        (12, "g", 0, {"closed": "left"}, None),
        ("9D", None, 1, {"closed": "both"}, None),
    ],
)
def test_scanned_windows_match_fit(case, size, by, min_periods, alignment, weights):
    frame = make_scanned_frame(case)
    options = {"on": "t", "by": by, "min_periods": min_periods, "weights": weights, **alignment}
    table = frame.slr.rolling("x", "y", size, stats=STATS, **options)

    def make_windows(series):
        return series.rolling(size, min_periods=0, **alignment)

    assert_windows_match_fit(table, frame, by, make_windows, min_periods, weights=weights)
    for stats in (["slope"], None):
        subset = frame.slr.rolling("x", "y", size, stats=stats, **options)
        assert_frames_close(subset, table[subset.columns], rtol=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["offset", "wide integers", "spikes"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_scanned_windows_match_exact_arithmetic(case, weights):
    frame = make_scanned_frame(case)
    table = frame.slr.rolling("x", "y", 20, weights=weights, stats=["slope", "slope_se"])
    slopes = frame.slr.rolling("x", "y", 20, weights=weights, stats=["slope"])
    for last in range(19, 900, 9):
        rows = frame.iloc[last - 19 : last + 1]
        exact = compute_exact_fit(rows["x"], rows["y"], weights and rows["w"])
        assert_values(table.iloc[last], {name: exact[name] for name in table.columns[1:]}, 1e-12)
        assert_values(slopes.iloc[last], {"slope": exact["slope"]}, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["missing", "spikes", "constant"])
@pytest.mark.parametrize("options", [{}, {"by": "g", "min_periods": 2, "center": True}])
def test_implicit_positions_match_an_explicit_x(case, options):
    frame = make_scanned_frame(case)
    frame["row"] = frame.groupby(options.get("by", np.zeros(900))).cumcount()
    frame = frame.sample(frac=1, random_state=0)
    for stats in (["slope"], None, ["fitted"]):
        implicit, explicit = (
            frame.slr.rolling(x, "y", 6, on="t", stats=stats, **options) for x in (None, "row")
        )
        assert_frames_close(implicit, explicit, rtol=1e-12)


def test_scanned_columns_are_in_the_units_of_x():
    frame = make_scanned_frame("missing")
    options = {"per": "week", "origin": "2025-01-01", "min_periods": 3}
    table = frame.slr.rolling("t", "y", 10, stats="all", **options)
    default = frame.slr.rolling("t", "y", 10, **options)
    assert_frames_close(default, table[default.columns], check_exact=True)
    slopes = frame.slr.rolling("t", "y", 10, stats=["slope"], **options)
    assert_values(slopes, {"slope": table["slope"]}, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(("stats", "min_periods"), [(None, 3), (["slope"], 3), (["slope"], 10)])
def test_scans_are_bit_identical_in_both_engines(stats, min_periods):
    frame, tables = make_scanned_frame("missing"), []
    for engine in ("uncompiled", "compiled"):
        with use_engine(engine):
            tables.append(
                frame.slr.rolling("x", "y", 10, by="g", stats=stats, min_periods=min_periods)
            )
    assert_frames_close(*tables, check_exact=True)


def test_slope_scan_warns_if_no_window_has_a_slope():
    with pytest.warns(UserWarning, match="No window has a slope.*constant_x"):
        simulate_groups(900).assign(x=0.1).slr.rolling("x", "y", 5, stats=["slope"])


def test_rounding_errors_do_not_accumulate_in_long_scans():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25_000)
    frame = pd.DataFrame({"x": x, "y": 2 * x + 1e-7 * rng.normal(size=25_000)})
    table = frame.slr.rolling("x", "y", 1_000)
    for stop in (2_000, 7_500, 13_001, 20_100, 25_000):
        rows = frame.iloc[stop - 1_000 : stop]
        exact = compute_exact_fit(rows["x"], rows["y"])
        assert_values(table.iloc[stop - 1], {"slope_se": exact["slope_se"]}, 2e-10)
