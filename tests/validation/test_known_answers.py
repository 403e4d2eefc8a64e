"""Real data, with answers from R 4.2 and NIST."""

import numpy as np
import pytest
from support import WINE, assert_values, read_shared_csv, read_shared_json

import pandas_slr as slr


@pytest.fixture
def wine():
    return slr.datasets.wine()


def test_wine_fit(wine, engine):
    expected = {
        "n_obs": 19,
        "intercept": 260.56337505,
        "intercept_se": 13.835362254,
        "slope": -22.96876741,
        "slope_se": 3.557390239,
        "slope_low": -30.47420475,
        "slope_high": -15.46333006,
        "t_value": -6.456634179,
        "p_value": 5.913276101e-06,
        "r_squared": 0.7103332229,
    }
    assert_values(wine.slr.fit(*WINE), expected)


def test_wine_anova(wine):
    table = wine.slr.anova(*WINE)
    assert table["source"].tolist() == ["regression", "residual", "total"]
    expected = {
        "df": [1, 17, 18],
        "sum_sq": [59813.572, 24391.376, 84204.947],
        "f_value": [41.68812, np.nan, np.nan],
    }
    assert_values(table, expected, 2e-7)


def test_wine_prediction(wine):
    expected = {
        "fitted": 51.54759164,
        "conf_low": 2.413142967,
        "conf_high": 100.6820403,
        "pred_low": -42.26547674,
        "pred_high": 145.36066,
        "extrapolated": False,
    }
    assert_values(wine.slr.predict(*WINE, 9.1), expected)


def test_wine_hc3(wine):
    assert_values(wine.slr.fit(*WINE, se="hc3"), {"slope_se": 3.446027}, 2e-7)
    assert_values(wine.slr.fit(*WINE, se="HC3"), {"p_value": 3.9822e-06}, 2e-5)


def test_wine_power(wine):
    expected = {"noncentrality": -2.8110494849, "power": 0.7547615561}
    assert_values(wine.slr.power(*WINE, -10), expected)


def test_draft_lottery():
    table = read_shared_csv("draft1970").slr.fit("Day.of.Year", "Draft.Number", stats="all")
    expected = {
        "intercept": 225.0092222,
        "intercept_se": 10.8119658,
        "slope": -0.2260594,
        "slope_se": 0.0510617,
        "t_value": -4.42718,
        "p_value": 1.263829e-05,
        "sigma": 103.2107,
        "df_resid": 364,
        "r_squared": 0.05109473,
        "adj_r_squared": 0.04848784,
        "f_value": 19.59993,
    }
    assert_values(table, expected, 1e-6)


def test_gapminder():
    table = (
        read_shared_csv("gapminder").slr.fit("year", "lifeExp", by="country").set_index("country")
    )
    assert len(table) == 142
    assert_values(table.loc["Zimbabwe"], {"slope": -0.09302097902})


def test_penguins():
    species = read_shared_csv("penguins").groupby("species")
    table = species.slr.compare("flipper_length_mm", "body_mass_g", equal_var=True)
    expected = {"f_value": 5.53198, "df_num": 2, "df_resid": 336, "p_value": 0.0043271}
    assert_values(table, expected, 1e-5)


def test_massart_calibration():
    standards = read_shared_csv("massart97ex3")
    assert_values(standards.slr.diagnose("x", "y"), {"lack_of_fit_p": 4.4458e-06}, 2e-5)
    expected = {"x_estimate": 6.093810073, "x_se": 1.576878138}
    assert_values(standards.slr.calibrate("x", "y", 15), expected)


def test_diagnose_distinguishes_anscombe_datasets():
    concerns = read_shared_csv("anscombe").slr.diagnose("x", "y", by="dataset")["concerns"]
    clean, curved, outlier, high_leverage = (set(text.split(",")) for text in concerns)
    assert clean == {""}
    assert "curvature" in curved
    assert "outlier" in outlier
    assert "curvature" not in outlier
    assert high_leverage == {"influential"}


@pytest.mark.parametrize("name", ["nist_norris", "nist_noint1", "nist_noint2"])
def test_nist_to_eleven_digits(name, engine):
    case = read_shared_json("nist_certified")[f"{name}.csv"]
    table = read_shared_csv(name).slr.fit(
        "x", "y", intercept=case["intercept_in_model"], stats="all"
    )
    assert_values(table, case["certified"], 1e-11)
