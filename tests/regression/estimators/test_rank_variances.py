"""Theil-Sen and Passing-Bablok under unequal variance and autocorrelation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_frames_close, assert_values, simulate_ar1, stack_replications

THEIL_SEN = {"method": "theil-sen"}
N_REPLICATIONS = 1_000


def simulate_proportional_errors(shape, has_x_error=False, seed=0):
    rng = np.random.default_rng(seed)
    true = 10 ** rng.uniform(0, 2, shape)
    x, y = rng.normal([true, true], 0.05 * true)
    return x if has_x_error else true, y


def compute_pair_signs(x, y):
    return np.sign(x - x[:, None]) * np.sign(np.round(y - y[:, None], 10))


def compute_sen_limits(slopes, critical_score):
    ranks = np.round((len(slopes) + np.array([-1, 1]) * critical_score) / 2).astype(int)
    return {"slope_low": slopes[ranks[0] - 1], "slope_high": slopes[ranks[1]]}


def enumerate_slopes(x, y, level=0):
    level = np.broadcast_to(level, len(x))
    i, j = np.nonzero((x[:, None] < x) & (level[:, None] == level))
    return np.sort((y[j] - y[i]) / (x[j] - x[i]))


@pytest.mark.parametrize(("n_rows", "n_levels"), [(60, 1), (300, 1), (90, 3)])
def test_unequal_variance_uses_the_samara_randles_variance(n_rows, n_levels):
    x, y = simulate_proportional_errors(n_rows)
    level = np.arange(n_rows) % n_levels
    slopes, variance, score = enumerate_slopes(x, y, level), 0, 0
    for mask in (level == value for value in range(n_levels)):
        n = mask.sum()
        row_scores = compute_pair_signs(x[mask], (y - np.median(slopes) * x)[mask]).sum(axis=1)
        variance += (n - 2) * row_scores.var(ddof=1) + n * (n - 1) / 2
        score += compute_pair_signs(x[mask], (y - 0.99 * x)[mask]).sum() / 2
    expected = compute_sen_limits(slopes, stats.norm.ppf(0.975) * np.sqrt(variance))
    expected["t_value"] = (score - np.sign(score)) / np.sqrt(variance)
    frame = pd.DataFrame({"x": x, "y": y, "level": level})
    options = {**THEIL_SEN, "within": "level" if n_levels > 1 else None, "null_slope": 0.99}
    assert_values(frame.slr.fit("x", "y", **options), expected)
    assert "Samara and Randles" in " ".join(frame.slr.summary("x", "y", **options).split())


@pytest.mark.parametrize("method", ["theil-sen", "passing-bablok"])
def test_interval_covers_under_proportional_error(method):
    x, y = simulate_proportional_errors((2 * N_REPLICATIONS, 30), method == "passing-bablok")
    table = stack_replications(x=x, y=y).slr.fit("x", "y", by="g", method=method)
    assert ((table["slope_low"] <= 1) & (table["slope_high"] >= 1)).mean() >= 0.92


def test_interval_usually_equals_scipy_under_equal_variance():
    x, y = np.random.default_rng(0).normal(size=(2, 400, 100))
    table = stack_replications(x=x, y=y).slr.fit("x", "y", by="g", **THEIL_SEN)
    expected = [stats.theilslopes(*dataset).low_slope for dataset in zip(y, x, strict=True)]
    assert np.isclose(table["slope_low"], expected, rtol=1e-12).mean() >= 0.9


@pytest.mark.parametrize(
    "options",
    [
        THEIL_SEN,
        {"method": "passing-bablok"},
        {**THEIL_SEN, "se": "AR1"},
        {**THEIL_SEN, "season": 4},
    ],
)
def test_corrected_groups_match_separate_fits(options):
    rng, frames = np.random.default_rng(0), []
    for group, n_rows in enumerate([30, 200, 12, 160, 36]):
        x = np.arange(n_rows)
        sd = np.abs(x - x.mean()) if group in (0, 3) else 1
        frames.append(pd.DataFrame({"g": group, "x": x, "y": rng.normal(9 * x, sd)}))
    separate = pd.concat([frame.slr.fit("x", "y", by="g", **options) for frame in frames])
    assert_frames_close(
        pd.concat(frames).slr.fit("x", "y", by="g", **options), separate.reset_index(drop=True)
    )


def test_summary_counts_the_fits_of_each_procedure():
    x, y = simulate_proportional_errors((3, 100))
    y[0] = x[0] + np.tile([-1, 0.3, 1, -0.4], 25)
    text = stack_replications(x=x, y=y).slr.summary("x", "y", by="g", **THEIL_SEN)
    assert "test (1 fit) and" in " ".join(text.split())
    assert "variance (2 fits)" in " ".join(text.split())


def test_ar1_variance_of_an_evenly_spaced_trend_matches_the_formula():
    n, x = 120, np.arange(120.0)
    y = 0.01 * x + simulate_ar1(n, 0.5)
    slopes = enumerate_slopes(x, y)
    ranks = stats.rankdata(np.round(y - np.median(slopes) * x, 10)) - (n + 1) / 2
    rho = (n * (ranks[1:] @ ranks[:-1]) / (ranks @ ranks) + 2) / (n - 5)
    factor = (1 + rho) / (1 - rho)
    sd, df = np.sqrt(factor * n * (n - 1) * (2 * n + 5) / 18), (n - 2) / factor
    score = compute_pair_signs(x, y).sum() / 2
    expected = compute_sen_limits(slopes, stats.t.ppf(0.975, df) * sd)
    expected["p_value"] = 2 * stats.t.sf((abs(score) - 1) / sd, df)
    shuffled = pd.DataFrame({"x": x, "y": y}).sample(frac=1, random_state=0)
    assert_values(shuffled.slr.fit("x", "y", on="x", se="AR1", **THEIL_SEN), expected, 1e-6)


@pytest.mark.parametrize(
    ("times", "rho", "options"),
    [
        (np.arange(30), 0.5, {"se": "AR1"}),
        (np.arange(100), 0.8, {"se": "AR1"}),
        (np.r_[0:300:10, 300:370], 0.8, {"se": "AR1"}),
        (np.arange(60), 0.5, {"season": 12}),
        (np.arange(150), 0.8, {"season": 12, "se": "AR1"}),
    ],
)
def test_autocorrelated_errors_hold_the_level_and_keep_power(times, rho, options):
    y = simulate_ar1((N_REPLICATIONS, 50 + times[-1] + 1), rho)[:, 50 + times]
    table = stack_replications(x=times, y=y).slr.fit("x", "y", by="g", **THEIL_SEN, **options)
    is_significant = table["p_value"] < 0.05
    assert is_significant.mean() <= 0.07
    excludes_zero = (table["slope_low"] > 0) | (table["slope_high"] < 0)
    assert (is_significant == excludes_zero).mean() > 0.99
    assert (table["slope_low"] > -2.8 * table["slope"].std()).mean() > 0.4


@pytest.mark.parametrize("options", [{"se": "AR1"}, {"season": 12}])
def test_steep_trend_with_smooth_residuals_has_a_finite_interval(options):
    x = np.arange(36)
    frame = pd.DataFrame({"x": x, "y": x + 0.1 * np.cos(x / 5)})
    fit = frame.slr.fit("x", "y", **THEIL_SEN, **options).iloc[0]
    assert 0.8 < fit["slope_low"] < 1 < fit["slope_high"] < 1.2
    assert fit["p_value"] < 0.05


def test_ar1_band_covers():
    frame = stack_replications(x=np.arange(60), y=simulate_ar1((N_REPLICATIONS, 90), 0.6)[:, 30:])
    band = frame.slr.predict("x", "y", [0, 30, 59], by="g", se="AR1", **THEIL_SEN)
    assert ((band["conf_low"] < 0) & (band["conf_high"] > 0)).groupby(band["x"]).mean().min() > 0.92


def test_ar1_interval_is_not_widened_for_an_uncorrelated_x():
    x, y = np.random.default_rng(1).normal(size=(50, 200)), simulate_ar1((50, 200), 0.8)
    frame = stack_replications(x=x, y=y)
    corrected, published = (
        frame.slr.fit("x", "y", by="g", se=se, **THEIL_SEN) for se in ("AR1", "classical")
    )
    assert 1 <= (corrected["slope_se"] / published["slope_se"]).median() < 1.25


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"se": "HC3"}, "se='HC3'.*requires method='ols'.*keep.*'theil-sen'.*'classical' or 'AR1'"),
        ({"se": "AR1", "method": "ols"}, "se='AR1'.*requires method='theil-sen'.*'ols'.*'HC3'"),
        ({"se": "HC3", "method": "deming"}, r"requires method='ols'\. To keep.*omit se\.$"),
        ({"se": "AR1", "method": "passing-bablok"}, "omit se, or use 'classical'"),
        ({"se": "AR1", "within": "key"}, "se='AR1' models one series per group"),
        ({"se": "AR1", "on": "key"}, "se='AR1' requires one time series per group"),
        ({"se": "AR1"}, "se='AR1' depends on the row order"),
        ({"se": "AR1", "lags": 2}, "lags is not supported"),
    ],
)
def test_invalid_se_raises(options, message):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.permutation(20), "y": rng.random(20), "key": [0, 1] * 10})
    with pytest.raises(ValueError, match=message):
        frame.slr.fit("x", "y", **THEIL_SEN | options)
