"""The calls in docs/coming-from.md give the results of the calls that they translate."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.regression.rolling import RollingOLS
from statsmodels.stats.multitest import multipletests
from support import ROOT, assert_values, simulate_groups

PAGE = (ROOT / "docs" / "coming-from.md").read_text(encoding="utf-8")
TRANSLATIONS = re.findall(r"\| `([^`]*)`[^\n]*\| `(df\.[^`]*slr[^`]*)` \|\n", PAGE)
DATA = simulate_groups(90).abs().assign(t=[*range(9)] * 10)
NEW_DATA = pd.DataFrame({"x": [1]})


def evaluate_call(call):
    return eval(call, {"df": DATA, "new": NEW_DATA})


def get_slope_columns(results):
    return {"slope": results.params["x"], "slope_se": results.bse["x"]}


def compute_python_references():
    """Map the start of each statsmodels, SciPy or NumPy call on the page to its result."""
    x, y, w = DATA["x"], DATA["y"], DATA["w"]
    model = smf.ols("y ~ x", DATA)
    results = model.fit()
    prediction = results.get_prediction(NEW_DATA).summary_frame()
    influence = results.get_influence().summary_frame()
    by_group = [stats.linregress(rows["x"], rows["y"]) for _, rows in DATA.groupby("g")]
    _, covariance = optimize.curve_fit(
        lambda x, a, b: a + b * x,
        x,
        y,
        sigma=w,
        absolute_sigma=True,
        jac=lambda x, a, b: np.column_stack([np.ones(len(x)), x]),
    )
    theil_sen = stats.theilslopes(y, x, method="joint")
    return {
        "m.params": {"estimate": results.params, "conf_low": results.conf_int()[0]},
        "m.get_prediction": {"fitted": prediction["mean"], "pred_low": prediction["obs_ci_lower"]},
        "m.get_influence": {"cooks_d": influence["cooks_d"], "leverage": influence["hat_diag"]},
        "wls(": get_slope_columns(smf.wls("y ~ x", DATA, weights=w).fit()),
        'fit(cov_type="HC3"': {"p_value": model.fit(cov_type="HC3", use_t=True).pvalues["x"]},
        'fit(cov_type="cluster"': get_slope_columns(
            model.fit(cov_type="cluster", cov_kwds={"groups": DATA["g"]})
        ),
        "multipletests": {
            "p_adjusted": multipletests([fit.pvalue for fit in by_group], method="fdr_bh")[1]
        },
        "RollingOLS": {
            "slope": RollingOLS.from_formula("y ~ x", window=20, data=DATA).fit().params["x"]
        },
        "linregress": {"r": stats.linregress(x, y).rvalue},
        "df.groupby": {"slope": [fit.slope for fit in by_group]},
        "np.polyfit(df.x, df[[": {"slope": np.polyfit(x, DATA[["y", "w"]], 1)[0]},
        "np.polyfit(df.x, df.y": {"slope": np.polyfit(x, y, 1, w=w)[0]},
        "curve_fit": {"slope_se": np.sqrt(covariance[1, 1])},
        "theilslopes": {"slope": theil_sen.slope, "intercept": theil_sen.intercept},
    }


def test_translations_match_python_libraries():
    for prefix, expected in compute_python_references().items():
        (call,) = [call for source, call in TRANSLATIONS if source.startswith(prefix)]
        assert_values(evaluate_call(call), expected, 1e-8)


@pytest.mark.parametrize("call", sorted({call for _, call in TRANSLATIONS}))
def test_translation_gives_a_successful_fit(call):
    """The tests in validation/ compare the values with those of R."""
    result = evaluate_call(call)
    if isinstance(result, pd.DataFrame):
        assert np.isfinite(result.select_dtypes("float")).any(axis=None)
        if "fit_status" in result:
            assert result["fit_status"].iloc[-1] == "ok"
    elif isinstance(result, str):
        assert "95% interval" in result
    else:
        assert all(ax.lines for ax in np.ravel(result))
