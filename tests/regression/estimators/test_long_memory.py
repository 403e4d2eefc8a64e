"""The errors of method="ar1" when the residuals have longer memory than AR(1)."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from support import assert_frames_close, assert_values, stack_replications

N_REPLICATIONS = 2_000


def simulate_errors(n_rows, coefficients, noise_sd=0.0, n_replications=N_REPLICATIONS):
    """Simulate autoregressive errors of unit variance, plus white noise."""
    rng = np.random.default_rng(0)
    shocks = rng.normal(size=(n_replications, 100 + n_rows))
    errors = signal.lfilter([1], [1, *np.negative(coefficients)], shocks)[:, 100:]
    return errors / errors.std() + noise_sd * rng.normal(size=errors.shape)


def fit_default_and_classical(x, y, **options):
    frame = stack_replications(x=x, y=y)
    return [
        frame.slr.fit("x", "y", by="g", method="ar1", se=se, stats="all", **options)
        for se in (None, "classical")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "coefficients", "noise_sd", "season"),
    [
        (np.arange(100), (0.5, 0.3), 0, None),
        (np.arange(100), (0.3, 0.6), 0, None),
        (np.arange(100), (0.9,), 1, None),
        (np.r_[:50, 300:350], (0.3, 0.6), 0, None),
        (np.arange(120), (0.3, 0.6), 0, 12),
    ],
)
def test_long_memory_holds_the_level(times, coefficients, noise_sd, season):
    y = simulate_errors(times[-1] + 1, coefficients, noise_sd)[:, times]
    default, classical = fit_default_and_classical(times, y, season=season)
    assert (default["p_value"] < 0.05).mean() <= 0.1 < (classical["p_value"] < 0.05).mean()
    assert (default["slope_high"] >= classical["slope_high"]).all()
    assert_frames_close(*(table[["slope", "rho", "sigma"]] for table in (default, classical)))


@pytest.mark.parametrize("rho", [0.0, 0.5])
def test_ar1_errors_lose_at_most_8_points_of_power(rho):
    default, classical = fit_default_and_classical(np.arange(100), simulate_errors(100, (rho,)))
    threshold = -2.8 * default["slope"].std()
    loss = (classical["slope_low"] > threshold).mean() - (default["slope_low"] > threshold).mean()
    assert loss <= 0.08
    assert (default["slope_se"] == classical["slope_se"]).mean() > 0.85


def test_slope_of_an_uncorrelated_x_is_not_widened():
    y = simulate_errors(100, (0.9,), 1, 200)
    default, classical = fit_default_and_classical(np.random.default_rng(1).random(y.shape), y)
    assert (default["slope_se"] / classical["slope_se"]).mean() < 1.05


def test_band_and_summary_follow_the_widened_errors():
    y = simulate_errors(100, (0.3, 0.6), n_replications=1)[0]
    frame = pd.DataFrame({"x": np.arange(100), "y": y})
    fit = frame.slr.fit("x", "y", method="ar1", stats="all").iloc[0]
    default, classical = (
        frame.slr.predict("x", "y", [0, 50, 99], method="ar1", se=se) for se in (None, "classical")
    )
    assert (default["fitted_se"] > 1.2 * classical["fitted_se"]).all()
    assert_values(default[:1], {"conf_low": fit["intercept_low"]})
    assert "widened for longer memory" in " ".join(
        frame.slr.summary("x", "y", method="ar1").split()
    )
