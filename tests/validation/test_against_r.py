"""Every statistic against R, from reference/make_reference.R: weighted, and through the origin."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import assert_values

REFERENCE = json.loads((Path(__file__).parent / "reference" / "reference.json").read_text())
DATA, AT = pd.DataFrame(REFERENCE["data"]), pd.DataFrame(REFERENCE["at"])
COVARIANCE_OPTIONS = {
    **{name: {"se": name} for name in ("classical", "HC0", "HC1", "HC2", "HC3")},
    "HAC": {"se": "HAC", "lags": 2},
    "HAC7": {"se": "HAC", "lags": 7},
}


@pytest.fixture(
    params=REFERENCE["models"], ids=lambda m: f"weighted={m['weighted']},intercept={m['intercept']}"
)
def model(request, engine):
    return request.param


def call_function(model, function_name, *args, **options):
    weights = "w" if model["weighted"] else None
    return getattr(DATA.slr, function_name)(
        "x", "y", *args, by="g", weights=weights, intercept=model["intercept"], **options
    )


def assert_groups_match(model, table, get_expected):
    assert sorted(set(table["g"])) == list(model["groups"])
    for group, expected in model["groups"].items():
        assert_values(table[table["g"] == group], get_expected(expected))


def build_new_data():
    return AT.merge(pd.DataFrame({"g": list("dcba")}), how="cross")


def test_fit(model):
    assert_groups_match(model, call_function(model, "fit", stats="all"), lambda r: r["fit"])


def test_anova(model):
    table = call_function(model, "anova")
    assert_groups_match(model, table[table["source"] != "total"], lambda r: r["anova"])


@pytest.mark.parametrize("se", COVARIANCE_OPTIONS)
def test_coefficients(model, se):
    table = call_function(model, "coefficients", level=0.9, **COVARIANCE_OPTIONS[se])
    assert_groups_match(model, table, lambda r: r["coefficients"][se])


@pytest.mark.parametrize("se", COVARIANCE_OPTIONS)
def test_fitted_se(model, se):
    table = call_function(model, "predict", build_new_data(), **COVARIANCE_OPTIONS[se])
    assert_groups_match(model, table, lambda r: {"fitted_se": r["fitted_se"][se]})


def test_predict(model):
    assert_groups_match(
        model, call_function(model, "predict", build_new_data(), level=0.9), lambda r: r["predict"]
    )


def test_calibrate_inverts_the_prediction_interval(model):
    """Assert that calibrating a prediction limit from R returns its x as a limit."""
    for group, r in model["groups"].items():
        for y, column in (("fitted", "x_estimate"), ("pred_high", "x_low"), ("pred_low", "x_high")):
            at = AT[["w"]].assign(g=group, y=r["predict"][y])
            assert_values(call_function(model, "calibrate", at, level=0.9), {column: AT["x"]})


def test_augment(model):
    assert_groups_match(model, call_function(model, "augment"), lambda r: r["augment"])


def test_diagnose(model):
    assert_groups_match(model, call_function(model, "diagnose"), lambda r: r["diagnose"])


def test_power(model):
    assert_groups_match(model, call_function(model, "power", 0.2), lambda r: r["power"])


def test_compare(model):
    assert_values(call_function(model, "compare", equal_var=True), model["compare"])


@pytest.mark.parametrize("adjust", ["holm", "tukey", "none"])
def test_contrasts(model, adjust):
    table = call_function(model, "contrasts", adjust, equal_var=True)
    assert (table["group_1"] + table["group_2"]).tolist() == ["ab", "ac", "ad", "bc", "bd", "cd"]
    # R's ptukey is good to about 1e-8, absolutely.
    assert_values(table, model["contrasts"][adjust], atol=1e-8 if adjust == "tukey" else 0)
