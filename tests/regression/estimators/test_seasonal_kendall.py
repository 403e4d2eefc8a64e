"""Theil-Sen with `season`, compared with pair enumeration and with EnvStats."""

import numpy as np
import pandas as pd
import pytest
from reference_band import assert_band_equal, compute_rank_band
from scipy import signal, stats
from support import assert_frames_close, assert_values, read_shared_csv

from pandas_slr._jit import dispatcher
from pandas_slr._regression.estimators import seasonal_kendall

Z = stats.norm.ppf(0.975)


def compute_score_and_variance(y, line, cycle):
    """Compute Kendall's S and its variance from each line's matrix A of cycle scores."""
    in_cycle = np.eye(len(set(cycle)))[np.unique(cycle, return_inverse=True)[1]]
    tables = []
    for mask in (line == value for value in set(line)):
        signs = np.sign(np.round(y[mask] - y[mask, None], 10))
        tables.append(in_cycle[mask].T @ signs @ in_cycle[mask])
    if len(set(cycle)) >= 10:
        tables = [sum(tables)]
    variance = sum((np.triu(a) ** 2).sum() + (a.sum(axis=1) ** 2).sum() for a in tables) / 3
    return np.triu(sum(tables)).sum(), variance


def enumerate_pairs(x, y, line, cycle, null_slope=0.0):
    x, y, line, cycle = map(np.asarray, (x, y, line, cycle))
    i, j = np.nonzero((line[:, None] == line) & (cycle[:, None] < cycle))
    slopes = np.sort((y[j] - y[i]) / (x[j] - x[i]))
    score, variance = compute_score_and_variance(y, line, cycle)
    span = Z * np.sqrt(variance)
    padded = np.concatenate([[-np.inf], slopes, [np.inf]])
    expected = {
        "slope": np.median(slopes),
        "slope_low": padded[max(round((len(slopes) - span) / 2), 0)],
        "slope_high": padded[min(round((len(slopes) + span) / 2) + 1, len(slopes) + 1)],
        "tau": score / np.sqrt(len(slopes) * np.count_nonzero(slopes)),
    }
    score, variance = compute_score_and_variance(y - null_slope * x, line, cycle)
    return expected | {"t_value": (score - np.sign(score)) / np.sqrt(variance)}


def simulate_ar1(rng, shape, rho=0.5):
    return signal.lfilter([1], [1, -rho], rng.normal(size=shape))


@pytest.mark.parametrize("n_cycles", [2, 3, 9, 10, 45])
@pytest.mark.parametrize(("decimals", "kept_fraction"), [(9, 1.0), (0, 1.0), (1, 0.7)])
@pytest.mark.parametrize("null_slope", [0.0, 0.1])
def test_integer_seasons_with_ties_and_missing_rows_match_enumeration(
    n_cycles, decimals, kept_fraction, null_slope
):
    rng, x = np.random.default_rng(n_cycles), np.arange(12 * n_cycles)
    y = np.round(0.01 * x + 3 * np.sin(x * np.pi / 6) + simulate_ar1(rng, len(x)), decimals)
    is_retained = (rng.random(len(x)) < kept_fraction) | (x == 0) | (x == x[-1])
    frame = pd.DataFrame({"x": x, "y": np.where(is_retained, y, np.nan)})
    table = frame.slr.fit(
        "x", "y", method="theil-sen", se="classical", season=12, null_slope=null_slope
    )
    x, y = x[is_retained], y[is_retained]
    assert_values(table, enumerate_pairs(x, y, x % 12, x // 12, null_slope), 1e-9, 1e-12)


def simulate_daily_samples(n_years, n_rows, decimals=9):
    """Simulate unsorted observations on random days, drawn with replacement."""
    rng = np.random.default_rng(n_rows)
    days = np.append(rng.integers(0, 365 * n_years, n_rows - 2), [0, 365 * n_years - 1])
    y = np.round(2e-4 * days + simulate_ar1(rng, 365 * n_years + 1, 0.9)[days], decimals)
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"date": dates, "day": days, "y": y})


@pytest.mark.parametrize(("n_years", "n_rows"), [(3, 150), (3, 900), (12, 200), (12, 1_500)])
@pytest.mark.parametrize("decimals", [9, 0])
@pytest.mark.parametrize("null_slope", [0.0, 1e-3])
def test_rows_of_one_cell_form_no_pair(n_years, n_rows, decimals, null_slope):
    frame = simulate_daily_samples(n_years, n_rows, decimals)
    table = frame.slr.fit(
        "date", "y", method="theil-sen", se="classical", season="month", null_slope=null_slope
    )
    dates = frame["date"].dt
    expected = enumerate_pairs(frame["day"], frame["y"], dates.month, dates.year, null_slope)
    assert_values(table, expected, 1e-9, 1e-15)


@pytest.mark.parametrize(("n_years", "n_rows"), [(5, 400), (11, 600), (11, None)])
@pytest.mark.parametrize("decimals", [9, 1])
def test_seasonal_band_matches_the_reference(n_years, n_rows, decimals):
    frame = simulate_daily_samples(n_years, n_rows or 900, decimals)
    if n_rows is None:
        frame = frame[~frame["date"].dt.to_period("M").duplicated()]
    x, y, dates = frame["day"].to_numpy(), frame["y"].to_numpy(), frame["date"].dt
    month, year = dates.month.to_numpy() - 1, dates.year.to_numpy()
    options = {"method": "theil-sen", "se": "classical", "season": "month"}
    fit = frame.slr.fit("date", "y", **options).iloc[0].to_dict()
    residual_variance, y_variance = (
        compute_score_and_variance(y - b * x, month, year)[1] for b in (fit["slope"], 0)
    )
    fit["slope_se"] *= np.sqrt(residual_variance / y_variance)
    days = np.array([3, 750, 3_660])  # all in January
    fitted, se, df = compute_rank_band(x, y, fit, year, days, month, year)
    at = pd.Timestamp("2001-01-01") + pd.to_timedelta(days, "D")
    table = frame.slr.predict("date", "y", at, **options)
    assert_band_equal(table, fitted, se, min(df, n_years - 2) if n_years >= 10 else df)


def test_cycles_are_counted_per_group_on_both_engines():
    frames = [simulate_daily_samples(*size) for size in ((3, 100), (12, 900), (4, 600), (11, 150))]
    options = {"method": "theil-sen", "season": "month"}
    with dispatcher.use_engine("uncompiled"):
        separate = pd.concat([frame.slr.fit("date", "y", **options) for frame in frames])
    with dispatcher.use_engine("compiled"):
        table = pd.concat(frames, keys=range(4), names=["g"]).slr.fit(
            "date", "y", by="g", **options
        )
    assert_frames_close(table.drop(columns="g"), separate.reset_index(drop=True))


def test_subsampled_cycles_approximate_the_variance(monkeypatch):
    frame = pd.DataFrame({"x": range(2_400), "y": simulate_ar1(np.random.default_rng(0), 2_400)})
    x = frame["x"].to_numpy()
    score, variance = compute_score_and_variance(frame["y"].to_numpy(), x % 4, x // 4)
    monkeypatch.setattr(seasonal_kendall, "_MAX_OPERATIONS", 1)
    table = frame.slr.fit("x", "y", method="theil-sen", season=4)
    assert_values(table, {"t_value": (score - np.sign(score)) / np.sqrt(variance)}, 3e-4)


def test_manaus_trend_matches_envstats():
    """`kendallSeasonalTrendTest(independent.obs = FALSE)`."""
    table = read_shared_csv("manaus").slr.fit(
        "step", "height", method="theil-sen", se="classical", season=12
    )
    assert_values(table, {"slope": 0.000572214230054547, "t_value": 1.64193998128601})
    # EnvStats interpolates between the two slopes on each side of a limit's rank.
    assert_values(table, {"slope_low": -0.000108879779642, "slope_high": 0.00125}, 2e-3)


def test_false_positive_rate_is_controlled_under_autocorrelation():
    y = simulate_ar1(np.random.default_rng(0), (3_000, 140))[:, 20:]
    frame = pd.DataFrame({"y": y.ravel()}).assign(x=lambda f: f.index % 120)
    table = frame.slr.fit("x", "y", by=frame.index // 120, method="theil-sen", season=12)
    assert 0.02 <= (table["p_value"] < 0.05).mean() <= 0.07


@pytest.mark.parametrize(("freq", "n_rows", "rho"), [("MS", 144, 0.5), ("5D", 876, 0.8)])
def test_band_covers_under_autocorrelation_without_inflation_by_the_trend(freq, n_rows, rho):
    dates, n_sets = pd.date_range("2001-01-01", periods=n_rows, freq=freq), 300
    y = (
        simulate_ar1(np.random.default_rng(0), (n_sets, n_rows), rho)
        + (dates - dates[0]).days.values
    )
    frame = pd.DataFrame({"date": np.tile(dates, n_sets), "y": y.ravel()})
    at = dates[[0, n_rows // 2, -1]]
    table = frame.slr.predict(
        "date", "y", at, by=frame.index // n_rows, method="theil-sen", season="month"
    )
    true = (table["date"] - dates[0]).dt.days
    assert true.between(table["conf_low"], table["conf_high"]).groupby(true).mean().min() >= 0.9
    required_width = (table["fitted"] - true).abs().groupby(true).quantile(0.95)
    assert (
        (table["conf_high"] - table["fitted"]).groupby(true).median() < 1.6 * required_width
    ).all()
