"""The default inference of method="sma", against explicit leave-one-out fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_values

import pandas_slr as slr


def fit_groups(x, y, **options):
    """Fit one axis to each row of the matrices `x` and `y`."""
    frame = pd.DataFrame({"g": np.arange(len(x)).repeat(x.shape[1]), "x": x.ravel()})
    return frame.slr.fit("x", y.ravel(), by="g", method="sma", **options)


def simulate_proportional_errors(shape):
    rng = np.random.default_rng(0)
    return 10 ** rng.uniform(0, 2, shape) * rng.normal(1, 0.05, (2, *shape))


def compute_jackknife_se(estimates):
    return np.std(estimates, axis=0) * np.sqrt(len(estimates) - 1)


@pytest.mark.parametrize("sign", [1, -1])
def test_inference_matches_explicit_jackknife(sign, engine):
    n, at = 25, np.array([0, 20, 150])
    x, y = simulate_proportional_errors((n,)) * [[1], [3 * sign]]
    samples = [(np.delete(x, i), np.delete(y, i)) for i in range(n)]
    slope = sign * y.std() / x.std()
    log_ratios = np.log([b.std() / a.std() / abs(slope) for a, b in samples])
    log_se = compute_jackknife_se(log_ratios)
    df = round(2 * n / (stats.kurtosis(log_ratios, fisher=False) - (n - 3) / (n - 1)), 2)
    low, high = np.sort(slope * np.exp(np.array([-1, 1]) * stats.t.ppf(0.975, df) * log_se))
    p_value = 2 * stats.t.sf(abs(np.log(abs(slope) / 2.9)) / log_se, df)
    frame = pd.DataFrame({"x": x, "y": y})
    assert_values(
        frame.slr.fit("x", "y", method="sma", null_slope=2.9 * sign),
        {"slope_se": abs(slope) * log_se, "slope_low": low, "slope_high": high, "p_value": p_value},
    )

    fitted = [
        b.mean() + slope * (1 + log_ratio) * (at - a.mean())
        for (a, b), log_ratio in zip(samples, log_ratios, strict=True)
    ]
    band = frame.slr.predict("x", "y", at, method="sma")
    assert_values(band, {"fitted_se": compute_jackknife_se(fitted)})

    products = stats.zscore(x) * stats.zscore(y)
    r = products.mean()
    t = r * np.sqrt((n - 2) / (1 - r * r) / np.mean(products**2))
    assert_values(frame.slr.fit("x", "y", method="sma"), {"t_value": t})


@pytest.mark.parametrize("null_slope", [-1.5, -0.3, 0, 0.3, 1, 1.5])
def test_p_value_agrees_with_interval(null_slope):
    x, errors = np.random.default_rng(1).normal(size=(2, 300, 15))
    y = np.linspace(-2, 2, 300)[:, None] * x + errors
    table = fit_groups(x, y, null_slope=null_slope, level=0.9)
    is_above = table["slope_low"] > null_slope
    assert (table["p_value"] < 0.1).equals(is_above | (table["slope_high"] < null_slope))
    greater = fit_groups(x, y, null_slope=null_slope, alternative="greater")
    assert (greater["p_value"] < 0.05).equals(is_above)


@pytest.mark.parametrize("n", [30, 100])
def test_interval_covers_under_proportional_errors(n):
    table = fit_groups(*simulate_proportional_errors((2_000, n)))
    assert 0.93 <= ((table["slope_low"] <= 1) & (table["slope_high"] >= 1)).mean() <= 0.98


@pytest.mark.parametrize("n", [3, 30])
def test_correlation_test_holds_its_level_under_unequal_variance(n):
    x, errors = np.random.default_rng(2).normal(size=(2, 2_000, n))
    y = errors * (np.abs(x) if n > 3 else 1)
    assert (fit_groups(x, y)["p_value"] < 0.05).mean() <= 0.07


def test_swapping_variables_inverts_the_interval():
    x, y = simulate_proportional_errors((3, 20))
    table, swapped = fit_groups(x, y), fit_groups(y, x)
    assert_values(swapped, {"slope_low": 1 / table["slope_high"], "p_value": table["p_value"]})


def test_standard_error_keeps_its_digits_for_a_nearly_exact_fit():
    x, errors = np.random.default_rng(3).integers(-(2**10), 2**10, (2, 1, 30))
    expected = fit_groups(x, x + errors * 2.0**-20)[["slope_se"]] * 2.0**-16
    assert_values(fit_groups(x, x + errors * 2.0**-36), expected, 1e-4)


def test_one_row_with_all_variation_in_x_gives_undefined_se():
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        row = fit_groups(np.array([[0, 0, 0, 0, 1]]), np.array([[1, 2, 3, 2, 9]])).iloc[0]
    assert row[["slope_se", "slope_low", "slope_high", "p_value"]].isna().all()
