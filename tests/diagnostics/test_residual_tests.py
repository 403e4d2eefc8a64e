"""The residual tests of `diagnose`, and the violations that they flag."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats import diagnostic, stattools
from support import assert_values, ignore_fit_warnings, simulate_ar1, simulate_groups


def test_large_interleaved_groups_agree_with_statsmodels():
    frame = simulate_groups(450_000, 3).assign(x=lambda f: f["x"].round(2))
    table = frame.slr.diagnose("x", "y", by="g")
    errors = {
        se: frame.slr.fit("x", "y", by="g", se=se, lags=lags)
        for se, lags in (("HC3", None), ("HAC", 20))
    }
    for group, subset in frame.groupby("g"):
        design = sm.add_constant(subset["x"].to_numpy())
        model = sm.OLS(subset["y"].to_numpy(), design).fit()
        pure = ((subset["y"] - subset.groupby("x")["y"].transform("mean")) ** 2).sum()
        lack_df, pure_df = subset["x"].nunique() - 2, len(subset) - subset["x"].nunique()
        lack_f = (model.ssr - pure) / lack_df / (pure / pure_df)
        expected = {
            "breusch_pagan_p": diagnostic.het_breuschpagan(model.resid, design)[1],
            "durbin_watson": stattools.durbin_watson(model.resid),
            "jarque_bera_p": stattools.jarque_bera(model.resid)[1],
            "lack_of_fit_p": stats.f.sf(lack_f, lack_df, pure_df),
        }
        assert_values(table.iloc[group], expected, 1e-8)
        assert_values(errors["HC3"].iloc[group], {"slope_se": model.HC3_se[1]})
        newey_west = model.get_robustcov_results("HAC", maxlags=20, use_correction=False)
        assert_values(errors["HAC"].iloc[group], {"slope_se": newey_west.bse[1]})


@pytest.mark.parametrize("n_rows", [0, 1, 2, 3])
def test_p_values_are_nan_with_too_few_rows(five_row_frame, n_rows):
    with ignore_fit_warnings():
        row = five_row_frame.iloc[:n_rows].slr.diagnose("x", "y").iloc[0]
    assert row[["curvature_p", "lack_of_fit_p", "outlier_p"]].isna().all()
    assert row["n_obs"] == n_rows


def test_exact_fit_has_no_violation():
    frame = pd.DataFrame({"x": np.arange(50) // 2 / 7}).assign(y=lambda f: 1 + f["x"] / 3)
    assert frame.slr.diagnose("x", "y").loc[0, "concerns"] == ""


@pytest.mark.parametrize(
    ("concern", "noise"),
    [
        ("unequal_variance", lambda x, e: e * x),
        ("non_normal", lambda x, e: np.exp(e)),
        ("outlier", lambda x, e: e + 9 * (np.arange(len(e)) == 7)),
        ("lack_of_fit", lambda x, e: e + x % 2),
    ],
)
def test_each_violation_is_flagged(concern, noise):
    x = np.tile(np.arange(1.0, 11), 30)
    y = x + noise(x, np.random.default_rng(0).normal(size=300))
    concerns = pd.DataFrame({"x": x, "y": y}).slr.diagnose("x", "y").loc[0, "concerns"]
    assert concern in concerns.split(",")


def diagnose_first_fit(frame, **options):
    return frame.slr.diagnose("x", "y", **options).iloc[0]


def get_concerns(frame, **options):
    return set(diagnose_first_fit(frame, **options)["concerns"].split(",")) - {""}


def compute_added_term_p(y, design, term, weights=1.0):
    return sm.WLS(y, np.column_stack([design, term]), weights).fit().pvalues[-1]


def test_white_test_matches_statsmodels_and_detects_quadratic_variance():
    rng = np.random.default_rng(1)
    x = rng.uniform(-3, 3, 300)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=300) * (0.3 + np.abs(x))})
    design = sm.add_constant(x)
    expected = diagnostic.het_white(sm.OLS(frame["y"], design).fit().resid, design)[1]
    row = diagnose_first_fit(frame)
    assert_values(row, {"white_p": expected})
    assert row["breusch_pagan_p"] > 0.05
    assert "unequal_variance" in row["concerns"]


def test_white_test_equals_breusch_pagan_for_binary_x():
    row = diagnose_first_fit(simulate_groups(40).assign(x=np.arange(40) % 2))
    assert row["white_p"] == row["breusch_pagan_p"]


@pytest.mark.parametrize("weights", [None, "w"])
def test_within_tests_match_the_dummy_variable_model(weights, engine):
    frame = simulate_groups(120, 5).assign(x=lambda f: f["x"].round())
    w = frame["w"].to_numpy() if weights else np.ones(120)
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    design = np.column_stack([pd.get_dummies(frame["g"], dtype=float), x])
    model = sm.OLS(y * np.sqrt(w), design * np.sqrt(w)[:, None]).fit()
    cells = pd.get_dummies(frame.groupby(["g", "x"]).ngroup(), dtype=float).to_numpy()
    influence = model.get_influence()
    largest = np.abs(influence.resid_studentized_external).max()
    expected = {
        "curvature_p": compute_added_term_p(y, design, x * x, w),
        "breusch_pagan_p": diagnostic.het_breuschpagan(model.resid, sm.add_constant(x))[1],
        "jarque_bera_p": stattools.jarque_bera(model.resid)[1],
        "lack_of_fit_p": sm.WLS(y, cells, w).fit().compare_f_test(sm.WLS(y, design, w).fit())[1],
        "outlier_p": min(120 * 2 * stats.t.sf(largest, model.df_resid - 1), 1),
        "max_leverage": influence.hat_matrix_diag.max(),
        "max_cooks_d": influence.cooks_distance[0].max(),
    }
    assert_values(diagnose_first_fit(frame, within="g", weights=weights), expected, 1e-8)


def test_within_autocorrelation_uses_lags_per_level_with_bias_correction():
    frame = simulate_groups(60, 12)
    residuals = frame.slr.augment("x", "y", within="g")["resid"]
    variance = (residuals**2).sum() / (60 - 13)
    products, squared_differences = [], []
    for _, subset in residuals.groupby(frame["g"]):
        e = subset.to_numpy()
        products += list(e[1:] * e[:-1] / variance + 1 / len(e))
        squared_differences += list(np.diff(e) ** 2)
    expected = {
        "autocorrelation_p": stats.chi2.sf(len(products) * np.mean(products) ** 2, 1),
        "durbin_watson": sum(squared_differences) / (residuals**2).sum(),
    }
    assert_values(diagnose_first_fit(frame, within="g"), expected)


@pytest.mark.parametrize("size", [2, 3, 10])
def test_short_levels_are_rarely_flagged_for_autocorrelation(size):
    frame = simulate_groups(300 * 60, 1).assign(
        g=np.arange(300 * 60) // 60, k=np.arange(300 * 60) // size
    )
    concerns = frame.slr.diagnose("x", "y", by="g", within="k")["concerns"]
    assert concerns.str.contains("autocorrelation").mean() < 0.03


def test_ar1_is_tested_on_whitened_residuals():
    x = np.delete(np.arange(90.0), [20, 21, 50])
    frame = pd.DataFrame({"x": x, "y": simulate_ar1(90, 0.7)[x.astype(int)]})
    fit = frame.slr.fit("x", "y", method="ar1").iloc[0]
    cholesky = np.linalg.cholesky(fit["rho"] ** np.abs(x[:, None] - x))
    whitened = np.linalg.solve(cholesky, np.column_stack([frame["y"], np.ones(87), x, x * x]))
    residuals = whitened[:, 0] - whitened[:, 1:3] @ fit[["intercept", "slope"]].to_numpy(float)
    expected = {
        "curvature_p": compute_added_term_p(whitened[:, 0], whitened[:, 1:3], whitened[:, 3]),
        "jarque_bera_p": stattools.jarque_bera(residuals)[1],
        "durbin_watson": stattools.durbin_watson(residuals),
    }
    assert_values(diagnose_first_fit(frame, method="ar1"), expected, 1e-6)


@pytest.mark.parametrize("method", ["theil-sen", "quantile", "sma"])
def test_non_ols_estimators_are_tested_on_their_residuals(method):
    frame = simulate_groups(50, 1)
    frame.loc[7, "y"] += 30
    residuals = frame.slr.augment("x", "y", method=method)["resid"]
    row = diagnose_first_fit(frame, method=method)
    assert_values(row, {"jarque_bera_p": stattools.jarque_bera(residuals)[1]})
    assert_values(row, {"durbin_watson": stattools.durbin_watson(residuals)})
    assert row["outlier_p"] < 1e-6
    assert ("outlier" in row["concerns"]) == (method == "sma")
    assert "max_leverage" not in row


def test_robust_estimator_excludes_outliers_from_the_curvature_test():
    frame = simulate_groups(50, 1)
    frame.loc[frame["x"].idxmax(), "y"] += 300
    e, x = (
        frame.slr.augment("x", "y", method="theil-sen")["resid"].to_numpy(),
        frame["x"].to_numpy(),
    )
    e = e - np.median(e)
    inlier_residuals = np.where(np.abs(e) > 4 * stats.median_abs_deviation(e, scale="normal"), 0, e)
    expected = compute_added_term_p(inlier_residuals, sm.add_constant(x), x * x)
    assert_values(diagnose_first_fit(frame, method="theil-sen"), {"curvature_p": expected})


def test_two_way_effects_are_tested_without_leverage():
    frame = simulate_groups(200, 1).assign(a=np.arange(200) // 10, b=np.arange(200) % 10)
    frame["y"] += frame["a"] ** 2 + 9 * np.sin(frame["b"])
    assert get_concerns(frame, within=["a", "b"]) == set()
    frame["y"] += 0.2 * frame["x"] ** 2
    row = diagnose_first_fit(frame, within=["a", "b"])
    dummies = pd.get_dummies(frame[["a", "b"]].astype(str), dtype=float).iloc[:, :-1]
    design = np.column_stack([dummies, frame["x"]])
    expected = compute_added_term_p(frame["y"].to_numpy(), design, frame["x"] ** 2)
    assert_values(row, {"curvature_p": expected}, 1e-6)
    assert "max_cooks_d" not in row


@pytest.mark.parametrize("alpha_factor", [0.97, 1.03])
def test_influence_test_weights_alpha_by_leverage(alpha_factor):
    frame = simulate_groups(30, 1)
    frame.loc[0, ["x", "y"]] = 30.0, 24.5
    influence = sm.OLS(frame["y"], sm.add_constant(frame["x"])).fit().get_influence()
    assert influence.cooks_distance[0][0] > 1
    p = 2 * stats.t.sf(abs(influence.resid_studentized_external[0]), 27)
    # Six tests apply: no x is repeated, and x is not a time.
    alpha = alpha_factor * 6 * p * 2 / influence.hat_matrix_diag[0]
    assert ("influential" in get_concerns(frame, alpha=alpha)) == (alpha_factor > 1)


@pytest.mark.parametrize("alpha_factor", [0.97, 1.03])
def test_seasonality_is_tested_on_ar1_innovations(alpha_factor):
    dates = pd.date_range("2001", periods=72, freq="MS")
    frame = pd.DataFrame({"x": dates, "y": simulate_ar1(72, 0.6) + 0.9 * (dates.month % 2)})
    e = frame.slr.augment("x", "y")["resid"].to_numpy()
    innovations = pd.Series(e[1:] - (e[1:] @ e[:-1]) / (e[:-1] @ e[:-1]) * e[:-1])
    within_ss = ((innovations - innovations.groupby(dates.month[1:]).transform("mean")) ** 2).sum()
    f = (innovations.var() * 70 - within_ss) / 11 / (within_ss / (71 - 14))
    alpha = alpha_factor * 7 * stats.f.sf(f, 11, 71 - 14)
    assert ("seasonal" in get_concerns(frame, alpha=alpha)) == (alpha_factor > 1)


def test_autocorrelated_daily_series_is_rarely_flagged_as_seasonal():
    days = np.tile(pd.date_range("2001", periods=800), 60)
    frame = pd.DataFrame({"g": np.arange(48_000) // 800, "x": days, "y": simulate_ar1(48_000, 0.9)})
    assert frame.slr.diagnose("x", "y", by="g")["concerns"].str.contains("seasonal").sum() <= 2


@pytest.mark.parametrize("alpha_factor", [0.97, 1.03])
def test_two_series_get_a_ljung_box_test_of_twelve_lags(alpha_factor):
    rng = np.random.default_rng(2)
    y = rng.normal(size=100) + 0.6 * np.sin(np.arange(100) * np.pi / 2)
    frame = pd.DataFrame({"x": rng.normal(size=100), "y": y}, pd.date_range("2001", periods=100))
    residuals = frame.slr.augment("x", "y")["resid"]
    alpha = alpha_factor * 6 * diagnostic.acorr_ljungbox(residuals, [12])["lb_pvalue"].item()
    assert ("autocorrelation" in get_concerns(frame, alpha=alpha)) == (alpha_factor > 1)


@pytest.mark.parametrize(
    ("concern", "options"),
    [
        ("unequal_variance", {"se": "HC3"}),
        ("unequal_variance", {"method": "quantile"}),
        ("autocorrelation", {"se": "HAC"}),
        ("autocorrelation", {"se": "HAC", "lags": 5}),
        ("autocorrelation", {"method": "ar1"}),
        ("autocorrelation", {"cluster": "k"}),
        ("autocorrelation", {"method": "theil-sen", "season": 12}),
    ],
)
def test_violation_is_not_flagged_if_the_model_is_robust_to_it(concern, options):
    x = np.arange(240.0)
    frame = pd.DataFrame({"x": x, "y": simulate_ar1(240, 0.6) * (20 + x), "k": x // 12})
    assert concern in get_concerns(frame)
    assert concern not in get_concerns(frame, **options)


def test_estimator_specific_violations_are_flagged():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60)})
    tied = noise.assign(y=(noise["x"] > 1.7).astype(float))
    walk = pd.DataFrame({"x": range(60), "y": noise["y"].cumsum().cumsum()})
    assert "weak_correlation" in get_concerns(noise, method="sma")
    assert "weak_correlation" not in get_concerns(simulate_groups(60, 1), method="sma")
    assert "random_walk" in get_concerns(walk, method="ar1")
    for method in ("theil-sen", "quantile"):
        assert get_concerns(tied, method=method) & {"ties", "too_few_rows"} == {"ties"}
    for n, options in [
        (21, {"method": "quantile", "quantile": 0.9}),
        (4, {"method": "ar1"}),
        (3, {"method": "theil-sen"}),
        (2, {}),
    ]:
        with ignore_fit_warnings():
            concerns = get_concerns(noise.iloc[:n], **options)
        assert concerns & {"ties", "too_few_rows"} == {"too_few_rows"}


@pytest.mark.parametrize("growth", [0.17, 0.23])
def test_heteroskedasticity_requires_a_20_percent_change_per_sd_of_x(growth):
    z = np.repeat(stats.zscore(np.arange(2_000)), 2)
    frame = pd.DataFrame({"x": z, "y": np.sqrt(1 + growth * z) * np.tile([-1, 1], 2_000)})
    assert diagnose_first_fit(frame)["breusch_pagan_p"] < 1e-9
    assert ("unequal_variance" in get_concerns(frame)) == (growth > 0.2)


def test_robust_covariance_requires_the_robust_curvature_test():
    x, actual, expected = np.arange(80.0), [], []
    for seed in range(25):
        frame = pd.DataFrame({"x": x, "y": simulate_ar1(80, 0.8, seed) + 0.002 * x * x})
        curve = sm.OLS(x * x, sm.add_constant(x)).fit().resid
        model = sm.OLS(frame["y"].to_numpy(), sm.add_constant(np.column_stack([x, curve]))).fit()
        a, b = (v[1:] @ v[:-1] / (v @ v) for v in (model.resid, curve))
        t = model.params[2] / model.HC1_se[2] * np.sqrt((1 - a * b) / (1 + a * b))
        expected.append(2 * stats.t.sf(abs(t), 77) < 0.01)
        actual.append("curvature" in get_concerns(frame, se="HAC"))
    assert actual == expected
    assert 5 < sum(actual) < 20
