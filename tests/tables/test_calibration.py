"""The limits of `calibrate`, against the band of `predict`, and of the doubling time."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import assert_values, read_shared_csv, simulate_groups

SHELF_LIFE_OPTIONS = {"replicates": np.inf, "level": 0.9}
INSIGNIFICANT_TREND = pd.DataFrame({"x": [0, 3, 6, 6], "y": [104, 103.2, 102.8, 103.3]})


@pytest.mark.parametrize(
    "options",
    [
        {"se": "HC3"},
        {"se": "HAC"},
        {"within": "g"},
        {"within": "g", "se": "HC1"},
        {"cluster": "k", "se": "CR1"},
    ],
)
@pytest.mark.parametrize(("replicates", "band"), [(1, "pred"), (np.inf, "conf")])
def test_limits_lie_on_the_band(options, replicates, band):
    frame = simulate_groups(60).assign(
        y=lambda f: f["g"] + f["x"] + np.sin(f.index) * f["x"] / 3, k=np.arange(60) % 9
    )
    table = frame.slr.calibrate("x", "y", 8.0, replicates, **options)
    for limit, side in (("x_low", "high"), ("x_high", "low"), ("x_estimate", None)):
        predictions = frame.slr.predict("x", "y", table.assign(x=table[limit]), **options)
        assert_values(
            {"y": predictions[f"{band}_{side}" if side else "fitted"]}, {"y": [8.0] * len(table)}
        )


def test_weight_rule_limits_match_r():
    frame = read_shared_csv("rl95_toluene")
    table = frame.slr.calibrate("amount", "peak_area", 500, weights="1/x^2")
    assert_values(table, {"x_low": 184.88081255045, "x_high": 1384.5573657839})


def simulate_standards(relative_noise=0.1, slope=2):
    rng, x = np.random.default_rng(0), np.repeat([2.0, 3, 5, 8, 12, 20], 3)
    y = 45 * (slope < 0) + slope * x * (1 + relative_noise * rng.normal(size=len(x)))
    return pd.DataFrame({"x": x, "y": y})


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        *((rule, {}) for rule in ("1/x", "1/x^2", "1/y", "1/y^2")),
        ("1/x", {"logy": True}),
        ("1/x^2", {"logy": 10, "se": "HC3"}),
        ("1/y", {"logx": True}),
        ("1/y^2", {"logx": 2}),
        ("1/x^2", {"intercept": False}),
    ],
)
@pytest.mark.parametrize("replicates", [1, 3, np.inf])
def test_weight_rule_limits_lie_on_the_band(rule, options, replicates):
    for slope in (2, -1) if "intercept" not in options else (2,):
        frame, y = simulate_standards(slope=slope), 15 if slope > 0 else 36
        table = frame.slr.calibrate("x", "y", y, replicates, weights=rule, **options)
        limits = table.loc[0, ["x_low", "x_high"]].tolist()
        band = frame.slr.predict("x", "y", limits, weights=rule, **options)
        transform = np.log if "logy" in options else np.asarray
        fitted = transform(band["fitted"])
        conf, pred = (transform(band[name]) - fitted for name in ("conf_high", "pred_high"))
        margin = np.sqrt(conf**2 + (pred**2 - conf**2) / replicates)
        np.testing.assert_allclose(fitted + np.sign(slope) * margin * [1, -1], transform(y))


def test_a_band_that_widens_faster_than_the_line_has_only_a_lower_limit():
    frame = simulate_standards(relative_noise=0.5)
    table = frame.slr.calibrate("x", "y", 15, weights="1/x^2")
    assert table["x_high"].item() == np.inf
    band = frame.slr.predict("x", "y", table["x_low"].item(), weights="1/x^2")
    assert_values(band, {"pred_high": 15})


@pytest.mark.parametrize("rule", ["1/x", "1/x^2"])
def test_a_reading_inside_the_band_of_a_blank_has_a_negative_lower_limit(rule):
    frame = simulate_standards()
    blank = frame.slr.fit("x", "y", weights=rule)["intercept"].item()
    row = frame.slr.calibrate("x", "y", blank + 0.01, weights=rule).iloc[0]
    assert -np.inf < row["x_low"] < 0 < row["x_estimate"] < row["x_high"] < np.inf


@pytest.mark.parametrize("value", [95, 111])
def test_an_insignificant_slope_has_a_finite_shelf_life(value):
    def compute_band_distance(x):
        band = INSIGNIFICANT_TREND.slr.predict("x", "y", x, level=0.9)
        return band["conf_low" if value < 100 else "conf_high"].item() - value

    table = INSIGNIFICANT_TREND.slr.calibrate("x", "y", value, **SHELF_LIFE_OPTIONS)
    line = np.polyfit(INSIGNIFICANT_TREND["x"], INSIGNIFICANT_TREND["y"], 1)
    estimate = (value - line[1]) / line[0] if value < 100 else np.inf
    assert_values(
        table,
        {
            "x_low": optimize.brentq(compute_band_distance, 6, 1e4),
            "x_high": np.inf,
            "x_estimate": estimate,
        },
    )
    assert table["extrapolated"].item()


def test_a_zero_slope_has_a_finite_shelf_life():
    frame = pd.DataFrame({"x": [0, 0, 6, 6], "y": [100.0, 101, 101, 100]})
    table = frame.slr.calibrate("x", "y", 95, **SHELF_LIFE_OPTIONS)
    assert_values(frame.slr.predict("x", "y", table["x_low"].item(), level=0.9), {"conf_low": 95})


@pytest.mark.parametrize(("value", "replicates"), [(95, 1), (103.3, np.inf), (104.3, np.inf)])
def test_an_insignificant_slope_otherwise_has_infinite_limits(value, replicates):
    table = INSIGNIFICANT_TREND.slr.calibrate("x", "y", value, replicates, level=0.9)
    assert_values(table, {"x_low": -np.inf, "x_high": np.inf})


def test_calibrate_rejects_cluster_with_within():
    with pytest.raises(ValueError, match="each level's intercept"):
        simulate_groups(30).slr.calibrate("x", "y", 1, within="g", cluster="g")


@pytest.mark.parametrize(
    ("rate", "signs"), [(0.5, "++"), (-0.5, "--"), (0.03, "+i"), (-0.05, "i-")]
)
def test_doubling_limits_invert_the_slope_limits(rate, signs):
    x = np.arange(7.0)
    frame = pd.DataFrame({"x": x, "y": np.exp(rate * x + 0.3 * (-1) ** x)})
    fit = frame.slr.fit("x", "y", logy=10, stats="all").iloc[0]
    low, high = np.log10(2) / fit["slope_high"], np.log10(2) / fit["slope_low"]
    expected = [-np.inf if signs[0] == "i" else low, np.inf if signs[1] == "i" else high]
    assert_values(fit, dict(zip(["doubling_low", "doubling_high"], expected, strict=True)))
    assert fit["doubling_low"] < fit["doubling"] < fit["doubling_high"]
