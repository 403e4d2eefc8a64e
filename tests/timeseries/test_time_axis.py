"""Every order-dependent call resolves the same time axis, however the times are written."""

import numpy as np
import pandas as pd
import pytest
from support import assert_values, ignore_fit_warnings

STATS = ["slope", "slope_se", "p_value", "n_obs"]
ENCODINGS = {
    "years": lambda years: years,
    "float years": lambda years: years.astype("float32"),
    "dates": lambda years: pd.to_datetime(years.astype(str), format="%Y"),
    "periods": lambda years: pd.to_datetime(years.astype(str), format="%Y").dt.to_period("Y"),
}


def get_scale_free(table):
    """Select the columns that do not depend on the unit of x."""
    return table[["p_value", "n_obs"]]


# Each takes the frame and `on`, and groups by "g".
CALLS = {
    "ar1": lambda f, **on: get_scale_free(f.slr.fit("t", "y", by="g", method="ar1", **on)),
    "HAC": lambda f, **on: get_scale_free(f.slr.fit("t", "y", by="g", se="HAC", lags=2, **on)),
    "rolling": lambda f, **on: f.slr.rolling("t", "y", 4, by="g", stats=["fitted"], **on)[
        ["fitted"]
    ].sort_index(),
    "forecast": lambda f, **on: f.slr.predict("t", "y", by="g", method="ar1", ahead=2, **on)[
        ["fitted"]
    ],
    "season": lambda f, **on: f.slr.fit("t", "y", by="g", season=3, **on)[["sigma", "n_obs"]],
    "row season": lambda f, **on: f.set_index("t").slr.fit(None, "y", by="g", season=3, **on)[
        STATS
    ],
    "diff": lambda f, **on: f.set_index("t").slr.fit("x", "y", by="g", diff=True, **on)[STATS],
    "index ar1": lambda f, **on: f.set_index("t").slr.fit("x", "y", by="g", method="ar1", **on)[
        STATS
    ],
    "diagnose": lambda f, **on: f.slr.diagnose("t", "y", by="g", **on)[["autocorrelation_p"]],
}


def make_years(years, seed=0):
    rng = np.random.default_rng(seed)
    size = len(years)
    return pd.DataFrame(
        {"t": years, "x": rng.normal(size=size), "y": rng.normal(size=size).cumsum()}
    )


def make_perturbed_series(seed):
    """Return a yearly series, with rows dropped, duplicated or shuffled, and short groups."""
    rng = np.random.default_rng(seed)
    frame = make_years(1950 + np.arange(rng.choice([7, 20, 60])), seed).assign(g=0)
    is_dropped, has_short_groups, is_duplicated, is_shuffled = (seed >> np.arange(4)) % 2
    if is_dropped:
        frame = frame.sample(max(6, int(len(frame) * rng.choice([0.4, 0.9]))), random_state=seed)
        frame = frame.sort_index()
    if is_duplicated:
        frame = pd.concat([frame, frame.sample(1, random_state=seed)]).sort_index()
    if has_short_groups:
        short = [make_years(1952 + np.arange(g + 2), g).assign(g=g) for g in (1, 2)]
        frame = pd.concat([frame, *short])
    frame = frame.reset_index(drop=True)
    return frame.sample(frac=1, random_state=seed) if is_shuffled else frame


def call_or_error(call, frame, **on):
    try:
        with ignore_fit_warnings():
            return call(frame, **on)
    except ValueError as error:
        return str(error)


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("seed", range(16))
def test_years_dates_and_periods_give_the_same_result_or_an_error(seed, call):
    frame = make_perturbed_series(seed)
    is_sorted = frame.index.is_monotonic_increasing
    expected = call_or_error(call, frame.assign(t=ENCODINGS["dates"](frame["t"])))
    for name, encode in ENCODINGS.items():
        encoded = frame.assign(t=encode(frame["t"]))
        result = call_or_error(call, encoded)
        if isinstance(result, str) and "on='t'" in result:
            assert "years" in name
            assert not is_sorted
            result = call_or_error(call, encoded, on="t")
        if isinstance(expected, str):
            assert "repeated times" in expected
            assert "repeated times" in result
        else:  # leap days make dates slightly uneven
            pd.testing.assert_frame_equal(result, expected, rtol=0.02, atol=2e-3)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_ar1_rejects_stacked_years(is_sorted):
    frame = make_years(np.tile(np.arange(1990, 2020), 2))
    with pytest.raises(ValueError, match=r"repeated times.*by"):
        (frame.sort_values("t") if is_sorted else frame).slr.fit("t", "y", method="ar1")


@pytest.mark.parametrize("start", [0, 1950])
@pytest.mark.parametrize("dtype", [int, float])
def test_one_duplicate_does_not_hide_a_shuffled_time(start, dtype):
    frame = make_years((start + np.r_[:60, 7]).astype(dtype))
    with pytest.raises(ValueError, match="on='t'"):
        frame.sample(frac=1, random_state=0).slr.fit("t", "y", method="ar1")
    with pytest.raises(ValueError, match="repeated times"):
        frame.sort_values("t").slr.fit("t", "y", method="ar1")


@pytest.mark.parametrize("start", [0, 2000])
def test_short_groups_do_not_hide_an_unsorted_time(start):
    frame = make_years(start - np.r_[:8, :2, :3]).assign(g=list("aaaaaaaabbccc"))
    with pytest.raises(ValueError, match="on='t'"):
        frame.slr.rolling("t", "y", 3, by="g")


def test_sparse_numbers_in_the_range_of_years_are_not_times():
    frame = make_years([2100, 1510, 1777, 1620, 1999, 1843])
    pd.testing.assert_frame_equal(
        frame.slr.rolling("t", "y", 3), frame.slr.rolling("t", "y", 3, on=False)
    )


@pytest.mark.parametrize(("count", "span"), [(7, 7), (40, 120)])
def test_few_or_sparse_years_are_forecast(count, span):
    frame = make_years(1900 + np.sort(np.random.default_rng(1).choice(span, count, replace=False)))
    forecast = frame.slr.predict("t", "y", method="ar1", ahead=1)
    pd.testing.assert_frame_equal(
        forecast, frame.slr.predict("t", "y", method="ar1", ahead=1, on="t")
    )
    assert forecast["conf_low"].isna().all()
    assert forecast["t"].item() == frame["t"].max() + 1


QUARTERS = pd.period_range("2015Q1", periods=24, freq="Q").to_timestamp()
MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")
WEEKS = pd.date_range("2015-01-05", periods=120, freq="W-MON")
DAYS = pd.date_range("2015-12-01", periods=60)
DATE_CODES = {
    "yyyyq": (QUARTERS, QUARTERS.year * 10 + QUARTERS.quarter),
    "yyyy.q": (QUARTERS, QUARTERS.year + QUARTERS.quarter / 10),
    "yyyymm": (MONTHS, MONTHS.year * 100 + MONTHS.month),
    "yyyy.mm": (MONTHS, MONTHS.year + MONTHS.month / 100),
    "yymm": (MONTHS, MONTHS.year % 100 * 100 + MONTHS.month),
    "yyyyww": (WEEKS, WEEKS.strftime("%G%V").astype(int)),
    "yyyy.ww": (WEEKS, WEEKS.strftime("%G.%V").astype(float)),
    "yyww": (WEEKS, WEEKS.strftime("%G%V").astype(int) - 200_000),
    "yyyyddd": (DAYS, DAYS.strftime("%Y%j").astype(int)),
    "yyyymmdd": (DAYS, DAYS.strftime("%Y%m%d").astype(int)),
    "yyyymmddhh": (DAYS, DAYS.strftime("%Y%m%d%H").astype(int)),
}


@pytest.mark.parametrize("name", DATE_CODES)
def test_date_codes_raise_and_the_suggested_conversion_works(name):
    dates, codes = DATE_CODES[name]
    frame = make_years(codes)
    for x, options in [
        ("t", {"season": 4, "at": 1}),
        (None, {"season": 4, "on": "t", "at": 1}),
        ("t", {"ahead": 1}),
        ("t", {"method": "ar1", "at": 1}),
        ("x", {"method": "ar1", "on": "t", "at": 1}),
        ("x", {"diff": True, "on": "t", "at": 1}),
    ]:
        with pytest.raises(ValueError, match=f"contains {name} date codes") as error:
            frame.slr.predict(x, "y", **options)
    conversion = str(error.value).split("to dates with ")[1].removesuffix(".")
    converted = pd.Index(eval(conversion, {"pd": pd, "x": frame["t"]}))
    assert list(converted.to_timestamp() if "q" in name else converted) == list(dates)
    assert len(frame.slr.rolling("x", "y", 5, on="t")) == len(frame)  # their order is right


def test_ahead_does_not_make_a_thirteenth_month():
    with pytest.raises(ValueError, match="yyyymm date codes"):
        make_years(np.arange(201901, 201913)).slr.predict("t", "y", ahead=1)


@pytest.mark.parametrize(
    "values",
    [2015 + np.arange(20) / 4, 2015.5 + np.arange(20), 201512 + 100 * np.arange(20), np.arange(20)],
)
def test_evenly_spaced_numbers_are_not_date_codes(values):
    assert make_years(values[:-1]).slr.predict("t", "y", ahead=1)["t"].item() == values[-1]


PANEL = pd.DataFrame(
    {
        "firm": list("aaaabbbb"),
        "year": [2001, 2002, 2003, 2004, 2001, 2002, 2009, 2010],
        "x": [1, 2, 4, 5, 1, 3, 13, 14],
        "y": [2, 3.1, 4.9, 6, 1, 3.1, 43, 43.9],
    }
)


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_diff_does_not_span_missing_years(encode):
    # Firm c has no consecutive years, and gets the panel's step.
    sparse = pd.DataFrame({"firm": "c", "year": [2001, 2003, 2005], "x": [0, 5, 7], "y": [9, 1, 4]})
    frame = pd.concat([PANEL, sparse]).assign(year=lambda f: encode(f["year"]))
    fit = frame[::-1].slr.fit("x", "y", within="firm", diff=True, on="year", intercept=False)
    assert_values(fit, {"slope": 10.9 / 11, "n_obs": 5, "n_dropped": 6})
    two_way = frame.slr.fit("x", "y", within="firm", cluster="year", se="CR1", diff=True)
    assert two_way["n_obs"].item() == 5


@pytest.mark.parametrize(
    ("times", "gap_count"),
    [
        (pd.date_range("2024", periods=30, freq="W").delete([9]), 1),
        (pd.date_range("2024", periods=30, freq="BME").delete([9, 20]), 2),
        (pd.date_range("2024", periods=30, freq="SMS", tz="Europe/Oslo").delete([9]), 1),
        (pd.bdate_range("2024", periods=60).delete([4, 5, 6, 7]), 0),
        (pd.bdate_range("2024", periods=60).delete(np.arange(20, 25)), 1),
        (pd.date_range("2024-10-10", periods=40, tz="Europe/Oslo").delete(np.arange(14, 20)), 0),
        (pd.date_range("2024", periods=200, freq="bh").delete(np.arange(50, 110)), 1),
        (pd.Timestamp("2024") + pd.to_timedelta([0, 3, 20, 29, 70, 72, 95, 140], "D"), 0),
        (np.r_[0:10, 12:20] * 0.5, 1),
        (np.array([0, 0.7, 3.1, 4.2, 9.9, 11, 17.3]), 0),
    ],
)
def test_diff_gaps_depend_on_the_frequency(times, gap_count):
    assert (
        make_years(times).slr.fit("x", "y", diff=True, on="t")["n_dropped"].item() == 1 + gap_count
    )


@pytest.mark.parametrize(
    "encode",
    [
        lambda dates: dates,
        lambda dates: dates.dt.strftime("%Y-%m-%d"),
        lambda dates: pd.Categorical(dates.dt.strftime("M%m"), ordered=True),
    ],
)
def test_diff_recognizes_the_time_among_the_keys(encode):
    frame = make_years(np.tile(MONTHS[:10], 4)).assign(firm=np.repeat(list("abcd"), 10))
    frame["t"] = encode(frame["t"])
    shuffled = frame.sample(frac=1, random_state=0)
    for keys in ({"within": ["firm", "t"]}, {"within": "firm", "cluster": "t"}):
        with pytest.raises(ValueError, match="on='t'"):
            shuffled.slr.fit("x", "y", diff=True, **keys)
    with pytest.raises(ValueError, match="'t' is a time"):
        frame.slr.fit("x", "y", diff=True, within=["t", "firm"])


def test_diff_finds_gaps_beside_a_missing_time_key_and_rejects_a_duplicate():
    options = {"within": "firm", "cluster": "year", "se": "CR1", "diff": True}
    frame = PANEL.assign(year=PANEL["year"].mask(PANEL.index == 3))
    assert frame.slr.fit("x", "y", **options)["n_obs"].item() == 4
    frame = pd.concat([PANEL, PANEL.iloc[[0, 1, 1]].assign(firm="c")])
    with pytest.raises(ValueError, match="repeated times"):
        frame.slr.fit("x", "y", **options)


def make_weekday_series(times):
    noise = np.random.default_rng(0).normal(0, 0.1, len(times))
    return pd.DataFrame({"t": times, "y": 3.0 * times.day_of_week + noise})


CLOSES = pd.bdate_range("2024-01-01 16:00", periods=250, normalize=False, tz="America/New_York")


def test_business_days_keep_their_seasons_in_utc():
    frame = make_weekday_series(CLOSES)
    in_utc = frame.assign(t=CLOSES.tz_convert("UTC"))
    assert_values(in_utc.slr.fit("t", "y", season=5), frame.slr.fit("t", "y", season=5)[STATS])


@pytest.mark.parametrize(
    ("times", "season"),
    [
        (CLOSES.insert(5, CLOSES[4] + pd.Timedelta("1D")), 5),
        (pd.bdate_range("2024", periods=100, tz="Europe/Berlin").tz_convert("UTC"), 5),
        (pd.bdate_range("2024", periods=100, freq="C", weekmask="1111110"), 6),
    ],
)
def test_an_integer_season_raises_where_closures_would_shift_it(times, season):
    with pytest.raises(ValueError, match=r"uneven steps.*season='weekday'"):
        make_weekday_series(times).slr.fit("t", "y", season=season)


def test_positions_count_a_missing_month():
    frame = make_years(MONTHS).assign(step=np.arange(60)).drop(17).set_index("t")
    options = {"season": 12, "ahead": 3}
    expected = frame.slr.predict("step", "y", **options)
    assert_values(
        frame.slr.predict(None, "y", **options), {"row": [60, 61, 62], "fitted": expected["fitted"]}
    )


@pytest.mark.parametrize("freq", ["W", "MS", "ME", "QE", "B", "D", "h", "bh"])
@pytest.mark.parametrize("position", [0, 11, 28, 29])
def test_one_extra_or_missing_row_keeps_the_frequency(freq, position):
    times = pd.date_range("2024-01-03 09:00", periods=32, freq=freq)
    offset = pd.Timedelta({"B": "5h", "D": "5h", "h": "30min", "bh": "30min"}.get(freq, "1D"))
    extra = times[:30].insert(position + 1, times[position] + offset)
    for observed in (extra, times[:30].delete(min(position, 28))):
        assert make_years(observed).slr.predict("t", "y", ahead=2)["t"].tolist() == list(times[30:])


def test_business_hours_require_an_observed_closure():
    times = pd.date_range("2024-01-04", "2024-01-05 22:00", freq="h").delete(23)
    result = make_years(times).slr.predict("t", "y", ahead=2)["t"]
    assert result.tolist() == list(pd.to_datetime(["2024-01-05 23:00", "2024-01-06 00:00"]))


@pytest.mark.parametrize(
    ("zone", "start"), [("America/Santiago", "2023-08-25"), ("Africa/Cairo", "2023-04-19")]
)
@pytest.mark.parametrize("size", [9, 10, 11, 20])
def test_days_continue_over_a_skipped_midnight(zone, start, size):
    times = pd.date_range(start, periods=size + 2).tz_localize(zone, nonexistent="shift_forward")
    assert make_years(times[:size]).slr.predict("t", "y", ahead=2)["t"].tolist() == list(
        times[size:]
    )


@pytest.mark.parametrize("dtype", [int, float])
def test_jittered_steps_do_not_depend_on_the_dtype(dtype):
    frame = make_years(np.array([10, 20, 31, 40, 50, 60, 71, 80, 90, 101], dtype))
    assert frame.slr.predict("t", "y", ahead=1)["t"].item() == pytest.approx(101 + 91 / 9)


def test_ahead_names_the_last_year_with_a_time_zone():
    years = pd.date_range("2001", periods=9, freq="YS", tz="Europe/Oslo", unit="s")
    with pytest.raises(ValueError, match=r"ahead=9000.*year 9999"):
        make_years(years).slr.predict("t", "y", ahead=9000)
