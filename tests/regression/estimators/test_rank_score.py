"""The default inference of method="quantile": the rank-score test and its inversion."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_values, ignore_fit_warnings

import pandas_slr as slr

INFERENCE_COLUMNS = ["slope_se", "slope_low", "slope_high", "p_value"]


def fit_groups(x, y, weights=None, **options):
    """Fit one quantile line to each row of the matrices `x` and `y`."""
    frame = pd.DataFrame({"g": np.arange(len(x)).repeat(x.shape[1]), "x": x.ravel()})
    weights = None if weights is None else weights.ravel()
    with ignore_fit_warnings():
        return frame.slr.fit("x", y.ravel(), by="g", method="quantile", weights=weights, **options)


def compute_reference_t(x, y, w, q, line, null_slope):
    """Compute the statistic of docs/statistics.md by sorting, for data without ties."""

    def compute_weighted_quantile(values, fraction):
        order = np.argsort(values)
        return values[order][np.searchsorted(w[order].cumsum(), fraction * w.sum())]

    residuals = y - line["intercept"] - line["slope"] * x
    is_off_line, z = np.abs(residuals) > 1e-9, stats.norm.ppf(q)
    h = stats.norm.ppf(0.975) ** 2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z * z + 1)
    h = (h * (w @ w) / w.sum() ** 2) ** (1 / 3)
    while h > min(q, 1 - q):
        h /= 2
    lower, upper = (compute_weighted_quantile(residuals, q + step) for step in (-h, h))
    is_near = (lower <= residuals) & (residuals <= upper) & is_off_line
    d = w * (x - np.average(x, weights=w * is_near))
    squared_psi = np.where(is_off_line, (q - (residuals < 0)) ** 2, q * (1 - q))
    variance = max(q * (1 - q) * (d @ d), squared_psi @ d**2)
    skewness = 0.75 * (2 * q - 1) / np.sqrt(q * (1 - q)) * np.sum(d**3) / (d @ d) ** 1.5

    detrended = y - null_slope * x
    intercept = compute_weighted_quantile(detrended, q)
    scores = w * (q - (detrended < intercept))
    scores[detrended == intercept] -= scores.sum()
    standardized = scores @ x / np.sqrt(variance)
    if not skewness:
        return standardized
    return 6 / skewness * (np.cbrt(1 + skewness * standardized / 2) - 1) + skewness / 6


@pytest.mark.parametrize(("n", "q"), [(21, 0.5), (61, 0.3), (151, 0.9), (3_501, 0.05)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_statistic_and_limits_match_reference(n, q, is_weighted):
    rng = np.random.default_rng(0)
    x, w = rng.gamma(4, size=n), rng.uniform(0.5, 2, n) if is_weighted else np.ones(n)
    y = x * rng.normal(1, 0.3, n)
    line = fit_groups(x[None], y[None], w, quantile=q, null_slope=2, level=0.9).iloc[0]
    t = compute_reference_t(x, y, w, q, line, 2)
    assert_values(line, {"t_value": t, "p_value": 2 * stats.t.sf(abs(t), n - 2)}, 1e-6)
    for limit, sign in ((line["slope_low"], 1), (line["slope_high"], -1)):
        inside, outside = (
            sign * compute_reference_t(x, y, w, q, line, limit + sign * step)
            for step in (1e-8, -1e-8)
        )
        assert inside <= stats.t.ppf(0.95, n - 2) < outside


@pytest.mark.parametrize("decimals", [0, 1, 12])
@pytest.mark.parametrize(("q", "level"), [(0.5, 0.95), (0.85, 0.95), (0.2, 0.6), (0.85, 0.1)])
def test_p_value_agrees_with_interval(decimals, q, level):
    rng = np.random.default_rng(1)
    x = (20 + rng.lognormal(0.5, 0.6, (150, 40))).round(decimals)
    y = (x * rng.normal(1, 0.15, (150, 1)) + rng.normal(0, 0.7, x.shape)).round(decimals)
    options = {"weights": rng.integers(1, 4, x.shape), "quantile": q, "level": level}
    table = fit_groups(x, y, null_slope=1, **options)
    is_below, is_above = table["slope_high"] < 1, table["slope_low"] > 1
    assert is_below.any() or is_above.any()
    assert (table["p_value"] < 1 - level).equals(is_below | is_above)
    greater = fit_groups(x, y, null_slope=1, alternative="greater", **options)
    assert (greater["p_value"] < (1 - level) / 2).equals(is_above)


@pytest.mark.parametrize(("n", "q"), [(30, 0.5), (100, 0.5), (100, 0.9)])
def test_interval_covers_when_variance_rises_at_both_ends(n, q):
    x, errors = np.random.default_rng(2).normal(size=(2, 1_000, n))
    table = fit_groups(x, x + (0.1 + x * x) * (errors - stats.norm.ppf(q)), quantile=q)
    assert 0.93 <= ((table["slope_low"] <= 1) & (table["slope_high"] >= 1)).mean() <= 0.985
    intercept_t = table["intercept"] / table["intercept_se"]
    assert (intercept_t.abs() < 2).mean() >= 0.93


def test_interval_is_at_most_ten_percent_wider_under_equal_variance():
    x, y = np.random.default_rng(3).normal(size=(2, 1_000, 100))
    assert fit_groups(x, y)["slope_se"].mean() < 1.1 * fit_groups(x, y, se="nid")["slope_se"].mean()


def test_standard_error_and_p_value_do_not_depend_on_level():
    x, y = np.random.default_rng(4).normal(size=(2, 5, 30))
    assert_values(fit_groups(x, y, level=0.5), fit_groups(x, y)[["slope_se", "p_value"]], 0)


def test_limit_is_infinite_if_one_sample_cannot_bound_its_quantile():
    # All 10 rows at x = 1 are below their 0.9 quantile with probability 0.35.
    x, y = (np.arange(100) < 10)[None].astype(float), np.random.default_rng(5).normal(size=(1, 100))
    row = fit_groups(x, y, quantile=0.9).iloc[0]
    assert np.isfinite(row["slope_low"])
    assert row["slope_high"] == np.inf


@pytest.mark.parametrize("weight_scale", [1e-100, 1e100])
def test_inference_is_invariant_to_offsets_and_weight_scale(weight_scale):
    x, y, weights = np.random.default_rng(6).integers(1, 2**20, (3, 5, 60)) / 2**10
    expected = fit_groups(x, y, weights, quantile=0.8)[INFERENCE_COLUMNS]
    table = fit_groups(x + 2**40, y - 2**40, weights * weight_scale, quantile=0.8)
    assert_values(table, expected)


def test_intercept_has_standard_error_when_rows_near_the_line_are_tied():
    rng = np.random.default_rng(7)
    x = rng.integers(0, 3, (1, 1_000))
    row = fit_groups(x, x * rng.normal(size=x.shape)).iloc[0]
    assert 0 < row["intercept_se"] < 2 * row["slope_se"]


def test_exact_fit_has_nan_p_value_only_at_the_fitted_slope():
    x = np.arange(30)[None] / 10
    p_values = [fit_groups(x, 1_000 + 0.7 * x, null_slope=b).loc[0, "p_value"] for b in (0.7, 0)]
    assert np.isnan(p_values[0])
    assert p_values[1] < 0.001


@pytest.mark.parametrize("slope", [0.0, 0.7])
@pytest.mark.parametrize("level", [0.95, 0.5])
def test_interval_collapsed_by_ties_is_nan(slope, level):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 100, 200) / 10
    frame = pd.DataFrame({"x": x, "y": np.round(slope * x + rng.normal(0, 0.6, 200).round(), 2)})
    expected = {"slope": slope, "slope_se": np.nan, "slope_low": np.nan, "slope_high": np.nan}
    assert_values(frame.slr.fit("x", "y", method="quantile", level=level), expected)
    assert frame.slr.diagnose("x", "y", method="quantile").loc[0, "concerns"].endswith("ties")
    with pytest.warns(slr.FitWarning, match="undefined_se.*ties"):
        table = frame.slr.fit("x", "y", method="quantile", se="nid", level=level)
    assert_values(table, expected)
