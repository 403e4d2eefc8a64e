"""Monte Carlo tests with one group per replication. Tolerances are four standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from support import stack_replications

from pandas_slr._regression.estimators import ESTIMATORS

SAMPLES, X, SLOPE, INTERCEPT, SIGMA = 20_000, np.linspace(1, 9, 12), 0.4, 3.0, 2.0
SXX = ((X - X.mean()) ** 2).sum()


def simulate_replications(x=X, count=SAMPLES, weights=1.0):
    noise = np.random.default_rng(0).normal(0, SIGMA / np.sqrt(weights), (count, len(x)))
    return pd.DataFrame(
        {
            "g": np.repeat(np.arange(count), len(x)),
            "x": np.tile(x, count),
            "y": (INTERCEPT + SLOPE * x + noise).ravel(),
        }
    )


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * np.std(values) / np.sqrt(len(values))


def test_estimates_are_unbiased_with_the_textbook_variances():
    fits = simulate_replications().slr.fit("x", "y", by="g")
    assert_mean(fits["slope"], SLOPE)
    assert_mean(fits["intercept"], INTERCEPT)
    assert_mean(fits["sigma"] ** 2, SIGMA**2)
    assert_mean((fits["slope"] - SLOPE) ** 2, SIGMA**2 / SXX)
    assert_mean((fits["intercept"] - INTERCEPT) ** 2, SIGMA**2 * (1 / 12 + X.mean() ** 2 / SXX))


def test_intervals_cover_95_percent():
    fits = simulate_replications().slr.fit("x", "y", by="g", stats="all")
    for name, truth in (("slope", SLOPE), ("intercept", INTERCEPT)):
        assert_mean((fits[f"{name}_low"] < truth) & (truth < fits[f"{name}_high"]), 0.95)


def test_weighted_prediction_intervals_cover_95_percent():
    frame = simulate_replications(weights=1 / X).assign(w=lambda f: 1 / f["x"])
    at = pd.DataFrame({"g": range(SAMPLES), "x": 11.0, "w": 1 / 11})
    limits = frame.slr.predict("x", "y", at, by="g", weights="w")
    mean = INTERCEPT + SLOPE * 11
    new = pd.Series(np.random.default_rng(1).normal(mean, SIGMA * np.sqrt(11), SAMPLES))
    assert_mean(new.between(limits["pred_low"], limits["pred_high"]), 0.95)
    assert_mean((limits["conf_low"] < mean) & (mean < limits["conf_high"]), 0.95)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_power_is_the_rate_of_rejection(alternative):
    frame, test = simulate_replications(), {"alternative": alternative, "null_slope": 0.25}
    stated = frame.iloc[:12].slr.power("x", "y", SLOPE, SIGMA, **test).loc[0, "power"]
    assert_mean(frame.slr.fit("x", "y", by="g", **test)["p_value"] < 0.05, stated)


@pytest.mark.slow
@pytest.mark.parametrize("n", [30, 200])
def test_false_positive_rate_of_diagnose(n):
    checks = simulate_replications(np.repeat(np.linspace(0, 9, n // 2), 2), 4_000).slr.diagnose(
        "x", "y", by="g"
    )
    assert 0.03 < (checks["concerns"] != "").mean() < 0.07


def test_curvature_is_detected():
    x = np.arange(1, 101) / 10
    y = (x - 5) ** 2 + np.random.default_rng(0).normal(0, 5, 100)
    assert "curvature" in pd.DataFrame({"x": x, "y": y}).slr.diagnose("x", "y").loc[0, "concerns"]


def simulate_ar1(rng, shape, rho):
    shocks = rng.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)


def compute_rejections(frame, **options):
    return (frame.slr.fit("x", "y", by="g", **options)["p_value"] < 0.05).mean()


@pytest.mark.slow
@pytest.mark.parametrize(("n", "rho"), [(30, 0), (30, 0.8), (60, 0.9), (300, 0.5)])
def test_false_positive_rate_of_ar1_trend(n, rho):
    frame = stack_replications(
        x=np.arange(n), y=simulate_ar1(np.random.default_rng(0), (4_000, n), rho)
    )
    assert 0.025 < compute_rejections(frame, method="ar1") < 0.07


def test_false_positive_rate_of_hac():
    x, errors = simulate_ar1(np.random.default_rng(0), (2, 4_000, 200), 0.7)
    assert (
        compute_rejections(stack_replications(x=x, y=errors * (0.5 + np.abs(x))), se="HAC") < 0.09
    )


def test_false_positive_rate_with_eight_unequal_clusters():
    rng, key = np.random.default_rng(0), np.repeat(range(8), [3, 4, 6, 8, 11, 16, 22, 30])
    x, y = rng.normal(size=(2, 4_000, 8))[..., key] + rng.normal(size=(2, 4_000, 100))
    assert 0.025 < compute_rejections(stack_replications(x=x, y=y, key=key), cluster="key") < 0.08


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "sigmas"), [([10, 60], [4, 1]), ([3] * 60, [1]), ([3, 30] * 5, [3, 1, 1])]
)
def test_false_positive_rate_of_compare(sizes, sigmas):
    rng, key = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    x, noise = rng.normal(key % 3), rng.normal(size=(len(key), 1_500))
    frame = pd.DataFrame(x[:, None] + noise * np.resize(sigmas, len(sizes))[key, None])
    rates = (frame.slr.compare(x, frame, by=key)[["p_value", "shift_p_value"]] < 0.05).mean()
    assert rates.between(0.025, 0.09).all()


@pytest.mark.parametrize("n", [3, 4, 5, 8, 15, 2_000])
def test_false_positive_rate_of_diagnose_by_sample_size(n):
    x, noise = np.random.default_rng(0).normal(size=(2, 1_000, n))
    assert (
        stack_replications(x=np.exp(x), y=noise).slr.diagnose("x", "y", by="g")["concerns"] != ""
    ).mean() < 0.07


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in ESTIMATORS if name != "ols"])
def test_coverage_under_each_estimators_assumptions(method):
    rng = np.random.default_rng(0)
    x_has_error = method in ("deming", "york", "sma", "passing-bablok")
    true_x, (x_noise, y_noise) = np.linspace(5, 25, 50), rng.normal(size=(2, 3_000, 50))
    frame = stack_replications(x=true_x + x_has_error * x_noise, y=3 + 2 * (true_x + y_noise))
    options = {
        "method": method,
        "by": "g",
        **dict(zip(ESTIMATORS[method].required_options, (1, 2), strict=False)),
    }
    terms = frame.slr.coefficients("x", "y", **options)
    band = frame.slr.predict("x", "y", [6, 15], **options)
    for table, key, truth in (
        (terms, "term", np.tile([3, 2], 3_000)),
        (band, "x", 3 + 2 * band["x"]),
    ):
        covered = (table["conf_low"] < truth) & (truth < table["conf_high"])
        assert covered.groupby(table[key]).mean().between(0.91, 0.99).all()
