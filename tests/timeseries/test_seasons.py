"""`season`, against models with a dummy for each season; and the steps that "ar1" counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import assert_frames_close, assert_values

import pandas_slr as slr

RNG = np.random.default_rng(0)


def make_seasonal_series(dates):
    step = np.arange(len(dates))
    y = 20 + step / 30 + 3 * np.sin(step * np.pi / 6) + RNG.normal(size=len(step))
    return pd.DataFrame({"date": dates, "step": step, "y": y})


MONTHS = make_seasonal_series(pd.date_range("2001-03-01", periods=70, freq="MS"))


@pytest.mark.parametrize(
    ("season", "attribute", "dates"),
    [
        ("month", "month", pd.date_range("1965-01-31", periods=90, freq="ME", unit="ns")),
        ("month", "month", pd.date_range("2020", periods=900, freq="D", tz="Asia/Tokyo")),
        ("quarter", "quarter", pd.date_range("2001", periods=60, freq="MS", unit="s")),
        ("weekday", "day_of_week", pd.bdate_range("1969-12-01", periods=60)),
        ("hour", "hour", pd.date_range("2024-03-28", periods=150, freq="h", tz="Europe/Paris")),
    ],
)
def test_calendar_seasons_equal_dummies(season, attribute, dates):
    rows = make_seasonal_series(dates).assign(
        days=(dates - dates[0]) / pd.Timedelta("1D"), s=getattr(dates, attribute)
    )
    past, future = rows[:-5].sample(frac=1, random_state=0), rows[-5:]
    model = smf.ols("y ~ days + C(s)", past).fit()
    fit = past.slr.fit("date", "y", season=season)
    assert_values(
        fit,
        {
            "slope": model.params["days"],
            "slope_se": model.bse["days"],
            "n_levels": past["s"].nunique(),
        },
    )
    new = model.get_prediction(future).summary_frame()
    expected = {
        "fitted": new["mean"],
        "conf_low": new["mean_ci_lower"],
        "pred_high": new["obs_ci_upper"],
    }
    assert_values(past.slr.predict("date", "y", ahead=5, season=season), expected)
    assert_values(past.slr.predict("date", "y", future[["date"]], season=season), expected)
    assert not past.slr.predict("date", "y", past, season=season)["extrapolated"].any()
    assert_values(past.slr.augment("date", "y", season=season), {"resid": model.resid}, atol=1e-10)


@pytest.mark.parametrize(
    "x",
    [
        "step",
        "date",
        None,
        lambda f: f["date"].dt.to_period("M"),
        lambda f: (2001 + f["step"] / 12).round(3),
    ],
)
@pytest.mark.parametrize("method", ["ols", "ar1", "theil-sen"])
def test_integer_season_is_independent_of_the_time_dtype(x, method):
    frame = MONTHS.assign(y=MONTHS["y"].where(~MONTHS["step"].between(20, 36)))
    frame = frame if x is None else frame.dropna()
    frame = frame.assign(
        t=frame["step"] if x is None else frame[x] if isinstance(x, str) else x(frame)
    )
    options = {"x": x and "t", "y": "y", "season": 12, "method": method}
    by_month = frame.slr.predict("date", "y", frame[-3:], season="month", method=method)
    at = frame[-3:].assign(row=lambda f: f["step"])
    assert_values(frame.slr.predict(at=at, **options), {"fitted": by_month["fitted"]}, 1e-3)


def test_grouped_seasonal_forecast_equals_separate_forecasts():
    later = MONTHS[5:60].assign(y=lambda f: -f["y"])
    frame = pd.concat([MONTHS.assign(g="a"), later.assign(g="b")])
    result = frame.slr.predict("step", "y", by="g", season=12, ahead=3)
    separate_forecasts = pd.concat(
        [rows.slr.predict("step", "y", season=12, ahead=3) for rows in (MONTHS, later)]
    )
    assert result["g"].tolist() == list("aaabbb")
    assert_frames_close(result.drop(columns="g"), separate_forecasts.reset_index(drop=True))


def test_season_and_within_are_additive_effects():
    frame = pd.concat([MONTHS.assign(site=0), MONTHS[9:].assign(site=1, y=RNG.normal(size=61))])
    model = smf.ols("y ~ step + C(site) + C(step % 12)", frame.reset_index()).fit()
    fit = frame.slr.fit("step", "y", within="site", season=12)
    assert_values(fit, {"slope": model.params["step"], "slope_se": model.bse["step"]})


def test_a_season_without_data_has_no_prediction():
    summers = MONTHS[MONTHS["date"].dt.month.isin([6, 7, 8])][:6]
    with pytest.warns(slr.FitWarning, match="1 of 3 rows.*season"):
        result = summers.slr.predict(
            "date", "y", ["2003-07-01", "2003-01-01", None], season="month"
        )
    assert result["fitted"].notna().tolist() == [True, False, False]


@pytest.mark.parametrize("method", ["ols", "ar1", "theil-sen"])
def test_a_group_with_fewer_than_two_cycles_has_no_slope(method):
    frame = pd.concat([MONTHS[:24].assign(g=0), MONTHS[:23].assign(g=1)])
    with pytest.warns(slr.FitWarning, match="two full cycles"):
        fits = frame.slr.fit("date", "y", by="g", season="month", method=method)
    assert fits["fit_status"].tolist() == ["ok", "too_few_rows"]


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (MONTHS[:20], {"x": "date", "season": "month"}, "two full cycles"),
        (MONTHS, {"x": "step", "season": 10**9}, "two full cycles"),
        (MONTHS, {"x": "step", "season": "month"}, "requires dates.*season=12"),
        (MONTHS, {"x": "date", "season": "hour"}, "same season"),
        (MONTHS, {"x": "date", "season": "weekday"}, "requires daily data"),
        (MONTHS, {"x": lambda f: f["y"] ** 2, "season": 12}, "uneven steps.*within"),
        (MONTHS, {"x": "step", "season": 1}, "from 2 to"),
        (MONTHS, {"x": "step", "season": 10**20}, "from 2 to"),
        (
            MONTHS,
            {"x": lambda f: f["date"].dt.year * 100 + f["date"].dt.month, "season": 12},
            "pd.to_datetime",
        ),
        (
            MONTHS,
            {"x": pd.date_range("2001", periods=70, freq="WOM-1TUE"), "season": 12},
            "uneven steps",
        ),
        (MONTHS, {"x": "date", "season": "year"}, "one of 'month'"),
        (
            MONTHS,
            {"x": "step", "season": 12, "method": "sma"},
            "season is not supported with method='sma'",
        ),
        (MONTHS, {"x": "step", "season": 12, "intercept": False}, "one intercept per season"),
    ],
)
def test_invalid_season_raises(frame, options, message):
    with pytest.raises(ValueError, match=message):
        frame.slr.fit(y="y", **options)


@pytest.mark.parametrize("season", ["month", "quarter"])
def test_theil_sen_reads_within_the_month_of_x_as_a_season(season):
    days = pd.date_range("2001", "2003-12-31", freq="3D")
    frame = pd.DataFrame({"date": days, "y": days.day_of_year + RNG.normal(size=len(days))})
    key = getattr(days, season).map("period {}".format)
    fit = frame.slr.fit("date", "y", method="theil-sen", within=key)
    assert_frames_close(fit, frame.slr.fit("date", "y", method="theil-sen", season=season))
    assert abs(fit["slope"].item()) < 0.01  # within a month, y rises by 1 a day
    frame["number"] = np.arange(len(days))
    both = frame.slr.fit(["number", "date"], "y", method="theil-sen", within=key)
    assert_values(both.iloc[1], fit[["slope", "p_value"]])


GAPPED = MONTHS.assign(x=RNG.normal(size=70), y=MONTHS["y"].where(~MONTHS["step"].between(30, 44)))


def test_ar1_gaps_are_independent_of_the_time_axis_source():
    def fit_ar1(frame, **options):
        return frame.slr.fit("x", "y", method="ar1", stats=["slope", "slope_se", "rho"], **options)

    expected, complete_rows = fit_ar1(GAPPED.dropna(), on="step"), GAPPED.dropna()
    for equivalent in (
        fit_ar1(GAPPED),
        fit_ar1(complete_rows, on="date"),
        fit_ar1(complete_rows.set_index("date")[::-1]),
    ):
        assert_frames_close(equivalent, expected)
    assert abs(fit_ar1(complete_rows)["slope"] / expected["slope"] - 1).item() > 1e-3


@pytest.mark.parametrize("source", ["dates", "years", "on"])
def test_ar1_on_row_positions_counts_gaps_in_the_time_axis(source):
    frame = GAPPED.dropna().assign(row=range(55), year=lambda f: f["step"] + 1950)
    expected = frame.slr.fit("row", "y", method="ar1", on="step").iloc[0]
    on = "date" if source == "on" else None
    data = frame if on else frame.set_index("date" if source == "dates" else "year")
    assert_values(data.slr.fit(None, "y", method="ar1", on=on).iloc[0], expected[["slope", "rho"]])
    trend = expected["intercept"] + expected["slope"] * np.array([54, 55])
    forecast = trend[1] + expected["rho"] * (frame["y"].iloc[-1] - trend[0])
    table = data.slr.predict(None, "y", ahead=1, method="ar1", on=on)
    assert_values(table, {"fitted": [forecast]})


def test_ar1_forecasts_only_where_x_measures_the_steps():
    def predict_ar1(x, **options):
        return GAPPED.slr.predict(x, "y", [60, 70, 72], method="ar1", **options)

    fit = GAPPED.slr.fit("step", "y", method="ar1").iloc[0]
    trend = fit["intercept"] + fit["slope"] * np.array([60, 70, 72, 69])
    lagged_residual = np.array([0, fit["rho"], fit["rho"] ** 3]) * (
        GAPPED["y"].iloc[-1] - trend[-1]
    )
    for result in (
        predict_ar1("step"),
        predict_ar1(None),
        predict_ar1("step", on="step"),
        predict_ar1("step", on="date"),
    ):
        assert_values(result, {"fitted": trend[:3] + lagged_residual})
        assert result["conf_low"].isna().tolist() == [False, True, True]
        assert np.isfinite(result["pred_low"]).all()
    assert predict_ar1("x", on="step")["conf_low"].notna().all()


def test_a_forecast_has_the_residuals_degrees_of_freedom():
    def compute_interval_width(level):
        result = MONTHS[:9].slr.predict("step", "y", ahead=1, method="ar1", level=level)
        return (result["pred_high"] - result["pred_low"]).item()

    assert compute_interval_width(0.99) / compute_interval_width(0.5) == pytest.approx(
        stats.t.ppf(0.995, 7) / stats.t.ppf(0.75, 7)
    )


def test_under_two_years_the_month_in_within_is_an_ordinary_key():
    days = pd.date_range("2001", "2002-11-30", freq="3D")
    frame = pd.DataFrame({"date": days, "y": days.day_of_year + RNG.normal(size=len(days))})
    frame["days"] = (days - days[0]).days
    dated, undated = (
        frame.slr.fit(x, "y", method="theil-sen", within=days.month) for x in ("date", "days")
    )
    assert_values(dated, undated[["slope", "p_value"]])


def test_sparse_series_keeps_its_step():
    full = make_seasonal_series(pd.date_range("2001", periods=200, freq="MS"))
    full["y"] = full["y"].where(RNG.random(200) < 0.35).mask(full["step"] == 199, 30)
    complete_rows, columns = full.dropna(), ["slope", "slope_se", "rho"]
    # Read backwards, x is not a time, so the gaps are counted in rows.
    in_rows = full[::-1].slr.fit("step", "y", method="ar1", on=False)
    for frame, options in ((full, {}), (full, {"on": "date"}), (complete_rows, {"on": "step"})):
        assert_values(frame.slr.fit("step", "y", method="ar1", **options), in_rows[columns], 1e-6)
    assert full.slr.predict("step", "y", ahead=1, method="ar1")["conf_low"].isna().all()
    assert_frames_close(
        complete_rows.slr.fit("date", "y", season=12),
        complete_rows.slr.fit("date", "y", season="month"),
    )
