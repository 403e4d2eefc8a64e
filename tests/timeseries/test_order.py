"""The row order of each function, and the errors for an ambiguous order."""

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values

RNG = np.random.default_rng(0)
YEARS = pd.DataFrame({"year": np.arange(1950, 2010), "y": RNG.normal(size=60).cumsum()})
SHUFFLED = YEARS.sample(frac=1, random_state=0)
CALLS = {
    "ar1": lambda frame, x, **on: frame.slr.fit(x, "y", method="ar1", **on),
    "HAC": lambda frame, x, **on: frame.slr.fit(x, "y", se="HAC", **on),
    "Newey-West": lambda frame, x, **on: frame.slr.fit(x, "y", se="HAC", lags=3, **on),
    "rolling": lambda frame, x, **on: frame.slr.rolling(x, "y", 5, **on).sort_index(),
    "expanding": lambda frame, x, **on: frame.slr.expanding(x, "y", **on).sort_index(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("frame", [SHUFFLED, YEARS[::-1]], ids=["shuffled", "newest first"])
def test_unsorted_years_raise_without_on(call, frame):
    with pytest.raises(ValueError, match=r"on='year'.*on=False"):
        call(frame, "year")
    assert_frames_close(call(frame, "year", on="year"), call(YEARS, "year"))
    in_frame_order = call(frame, "year", on=False)
    assert_frames_close(in_frame_order, call(frame, "year", on=np.arange(len(frame))))


@pytest.mark.parametrize(
    "x",
    [
        lambda f: (f["year"] / 12).round(3),
        lambda f: (f["year"] / 12).round(2),
        lambda f: f["year"].where(f["year"] < 1980, f["year"] + 500),
        lambda f: f["year"].where(f["year"] % 7 > 0),
        lambda f: f["year"].astype("Int32"),
        lambda f: f["year"].astype("category"),
        lambda f: pd.to_timedelta(f["year"], "D"),
    ],
)
def test_evenly_spaced_x_is_detected_in_any_dtype(x):
    with pytest.raises(ValueError, match="on=False"):
        SHUFFLED.slr.rolling(x, "y", 20)


@pytest.mark.parametrize(
    "x", [lambda f: f["y"] ** 2, lambda f: f["year"] // 2, lambda f: (f["year"] - 1940) ** 2]
)
def test_other_numbers_keep_the_frames_order(x):
    assert_frames_close(SHUFFLED.slr.rolling(x, "y", 9), SHUFFLED.slr.rolling(x, "y", 9, on=False))


def test_one_shuffled_group_among_sorted_ones_raises():
    frame = pd.concat([YEARS.assign(g=g) for g in range(30)] + [SHUFFLED.assign(g=30)])
    with pytest.raises(ValueError, match="on=False"):
        frame.slr.fit("year", "y", by="g", method="ar1")


@pytest.mark.parametrize("n_groups", [1, 2, 400])
@pytest.mark.parametrize("layout", ["shuffled", "reversed", "by month"])
def test_sampling_separates_large_evenly_spaced_x_from_random_x(n_groups, layout):
    step, g = np.divmod(np.arange(240_000), n_groups)
    frame = pd.DataFrame(
        {"g": g, "step": step, "x": RNG.normal(size=len(g)), "y": 1.0 * (g + step % 7)}
    )
    rows = {
        "shuffled": RNG.permutation(len(g)),
        "reversed": -1 - np.arange(len(g)),
        "by month": np.argsort(step % 12, kind="stable"),
    }
    frame = frame.iloc[rows[layout]]
    with pytest.raises(ValueError, match="on=False"):
        frame.slr.rolling("step", "y", 5, by="g")
    assert len(frame.slr.rolling("x", "y", 5, by="g", stats=["slope"])) == len(frame)


DATED = YEARS.assign(date=pd.date_range("2020", periods=60), x=RNG.normal(size=60))


@pytest.mark.parametrize("function_name", ["rolling", "expanding"])
def test_row_windows_follow_time_order(function_name):
    def fit_windows(frame, x, **on):
        window = (4,) if function_name == "rolling" else ()
        return getattr(frame.slr, function_name)(x, "y", *window, **on)

    indexed, periods = DATED.set_index("date"), DATED.assign(date=DATED["date"].dt.to_period("D"))
    for frame, x in [(DATED, "date"), (periods, "date"), (indexed, "x"), (indexed, None)]:
        assert_frames_close(fit_windows(frame[::-1], x)[::-1], fit_windows(frame, x))
    unindexed = fit_windows(DATED[::-1], "x").set_axis(indexed.index[::-1])
    assert_frames_close(fit_windows(indexed[::-1], "x", on=False), unindexed, check_freq=False)


def test_missing_date_is_allowed_only_among_sorted_dates():
    frame = DATED.assign(date=DATED["date"].where(DATED.index != 9))
    options = {"window": 4, "min_periods": 3}
    assert_frames_close(
        frame.slr.rolling("date", "y", **options),
        frame.slr.rolling("date", "y", on=False, **options),
    )
    with pytest.raises(ValueError, match="1 missing"):
        frame[::-1].slr.rolling("date", "y", **options)


def test_duration_window_requires_times():
    with pytest.raises(ValueError, match="on=False selects no time column"):
        DATED.slr.rolling("date", "y", "9D", on=False)


@pytest.mark.parametrize("logy", [False, True])
def test_windows_give_one_step_forecasts(logy):
    frame = DATED.assign(y=DATED["y"] + 30, g=DATED.index % 2).sample(frac=1, random_state=1)
    options = {
        "by": "g",
        "on": "date",
        "closed": "left",
        "stats": ["resid", "n_obs", "fitted"],
        "logy": logy,
    }
    rolling, expanding = (
        frame.slr.rolling("x", "y", 6, **options),
        frame.slr.expanding("x", "y", **options),
    )
    assert list(rolling) == ["response", "resid", "n_obs", "fitted"]
    y = np.log(frame["y"]) if logy else frame["y"]
    for row in (20, 41, 59):
        for table, earlier in (
            (rolling, range(row - 12, row, 2)),
            (expanding, range(row % 2, row, 2)),
        ):
            line = np.polyfit(frame["x"][list(earlier)], y[list(earlier)], 1)
            fitted = np.polyval(line, frame["x"][row])
            expected = {"fitted": np.exp(fitted) if logy else fitted, "resid": y[row] - fitted}
            assert_values(table.loc[row], expected | {"n_obs": len(earlier)})
    assert expanding.loc[[0, 1], "n_obs"].tolist() == [0, 0]
