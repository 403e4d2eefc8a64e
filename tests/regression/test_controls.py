"""`controls`, against regressions on the full design matrix, R and exact arithmetic."""

from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import linalg
from support import (
    assert_frames_close,
    assert_values,
    ignore_fit_warnings,
    read_shared_csv,
    read_shared_json,
)

import pandas_slr as slr
import pandas_slr.dask

CONTROLS = ["a", "b", "c"]
WITHIN_CASES = [None, "firm", ["firm", "year"]]


def simulate_panel(n_firms=14, n_years=9, seed=0):
    """Return an unbalanced panel in which x and y both depend on the controls."""
    rng, n = np.random.default_rng(seed), n_firms * n_years
    firm, year = np.divmod(np.arange(n), n_years)
    a, b, c = rng.normal(size=(3, n)) + rng.normal(size=(3, n_firms))[:, firm]
    x = a - b + rng.normal(size=n) + rng.normal(size=n_firms)[firm]
    y = x + 2 * a + c + rng.normal(size=n_years)[year] + rng.normal(size=n) * (1 + abs(x) / 2)
    columns = {"firm": firm, "year": year, "a": a, "b": b, "c": c, "x": x, "y": y}
    frame = pd.DataFrame(columns).assign(w=rng.uniform(0.3, 3, n), g=rng.integers(0, 2, n))
    return frame[rng.random(n) < 0.9]


def fit_full_model(frame, within=None, weights=None, controls=CONTROLS, **fit_options):
    dummies = [f"C({key})" for key in ([within] if isinstance(within, str) else within or [])]
    formula = " + ".join(["y ~ x", *controls, *dummies])
    return smf.wls(formula, frame, weights=frame[weights] if weights else 1.0).fit(**fit_options)


def get_slope_statistics(model):
    return {"slope": model.params["x"], "slope_se": model.bse["x"], "df_resid": model.df_resid}


def compute_cr2(model, clusters):
    """Return the CR2 standard error and df of x, from the n × n hat matrix."""
    design, labels = model.model.wexog, np.asarray(clusters)
    inverse = np.linalg.pinv(design)
    annihilator = np.eye(len(design)) - design @ inverse
    weights = np.zeros((len(design), len(set(labels))))
    for column, label in zip(weights.T, set(labels), strict=True):
        mask = labels == label
        values, vectors = linalg.eigh(annihilator[np.ix_(mask, mask)])
        root = vectors * np.where(values > 1e-9, abs(values), np.inf) ** -0.5 @ vectors.T
        column[mask] = root @ inverse[model.model.exog_names.index("x"), mask]
    covariance = weights.T @ annihilator @ weights
    return {
        "slope_se": np.linalg.norm(np.asarray(model.wresid) @ weights),
        "df_test": np.trace(covariance) ** 2 / np.sum(covariance**2),
    }


def compute_exact_slope(frame, controls):
    """Return the slope of x and its standard error, by Gram-Schmidt in rational arithmetic."""
    names = [*controls, "x", "y"]
    columns = [np.full(len(frame), Fraction(1))]
    columns += [np.array([Fraction(value) for value in frame[name].tolist()]) for name in names]
    for i in range(len(columns) - 1):
        basis = columns[i]
        coefficients = [column @ basis / (basis @ basis) for column in columns[i + 1 :]]
        for j, coefficient in enumerate(coefficients, i + 1):
            columns[j] = columns[j] - coefficient * basis
    mse = columns[-1] @ columns[-1] / (len(frame) - len(names))
    return {"slope": float(coefficients[0]), "slope_se": float(mse / (basis @ basis)) ** 0.5}


def test_results_match_r():
    cases = [case for case in read_shared_json("adjusted") if "controls" in case["options"]]
    assert len(cases) >= 6
    for case in cases:
        frame = read_shared_csv(case["data"].removesuffix(".csv"))
        table = frame.slr.fit(case["x"], case["y"], **case["options"])
        assert_values(table, case["expect"], min(case["rtol"], 1e-4))


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("within", WITHIN_CASES)
def test_slope_and_errors_match_the_full_model(within, weights):
    frame, options = simulate_panel(), {"controls": CONTROLS, "within": within, "weights": weights}
    model = fit_full_model(frame, within, weights)
    partial_r_squared = model.tvalues["x"] ** 2 / (model.tvalues["x"] ** 2 + model.df_resid)
    expected = {"p_value": model.pvalues["x"], "log_lik": model.llf, "sigma": model.scale**0.5}
    table = frame.slr.fit("x", "y", **options, stats="all")
    assert_values(table, get_slope_statistics(model) | expected | {"r_squared": partial_r_squared})
    assert_values(table, {"sxx": model.scale / model.bse["x"] ** 2, "aic": model.aic + 2})
    assert "intercept" not in table
    assert ("n_levels" in table) == (within is not None)
    for se in ("HC0", "HC1", "HC2", "HC3"):
        expected = get_slope_statistics(fit_full_model(frame, within, weights, cov_type=se))
        assert_values(frame.slr.fit("x", "y", **options, se=se, stats="all"), expected)
    rows = frame.slr.augment("x", "y", **options)
    assert_values(rows, {"fitted": model.fittedvalues, "resid": model.resid}, atol=1e-11)
    anova = frame.slr.anova("x", "y", **options)
    assert_values(anova.iloc[:2], {"df": [1, model.df_resid]})
    assert_values(anova.iloc[:1], {"f_value": model.tvalues["x"] ** 2})
    power = frame.slr.power("x", "y", 0.3, **options)
    assert_values(power, {"noncentrality": 0.3 / model.bse["x"]})


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("within", [*WITHIN_CASES, "year", ["year", "g"]])
def test_cr2_matches_its_definition(within, weights):
    frame = simulate_panel()
    expected = compute_cr2(fit_full_model(frame, within, weights), frame["firm"])
    table = frame.slr.fit(
        "x", "y", controls=CONTROLS, within=within, weights=weights, cluster="firm"
    )
    assert_values(table, expected)


@pytest.mark.parametrize(("within", "rtol"), [(None, 1e-5), (["firm", "year"], 0.005)])
def test_cr2_of_many_small_clusters_is_close_to_its_definition(within, rtol):
    frame = simulate_panel(150, 4)
    expected = compute_cr2(fit_full_model(frame, within), frame["firm"])
    table = frame.slr.fit("x", "y", controls=CONTROLS, within=within, cluster="firm")
    assert_values(table, {"slope_se": expected["slope_se"]}, rtol)
    assert_values(table, {"df_test": expected["df_test"]}, 4 * rtol)


@pytest.mark.slow
def test_cr2_holds_its_level_on_real_placebos():
    panel, rng, n_sets = read_shared_csv("grunfeld"), np.random.default_rng(0), 400
    firm = pd.factorize(panel["firm"])[0]
    start = np.where(
        rng.random((n_sets, 10)).argsort() < 5, rng.integers(1940, 1951, (n_sets, 10)), 9999
    )
    frame = pd.concat([panel] * n_sets, keys=range(n_sets), names=["set"])
    frame["x"] = (panel["year"].to_numpy() >= start[:, firm]).ravel()
    options = {
        "controls": ["value", np.log(frame["value"])],
        "within": ["firm", "year"],
        "cluster": "firm",
    }
    p_values = frame.slr.fit("x", "inv", by="set", logy=True, **options)["p_value"]
    assert p_values.notna().all()
    assert 0.02 < (p_values < 0.05).mean() < 0.075  # its standard error is 0.011


def test_cr1_counts_the_controls():
    frame = simulate_panel()
    model = fit_full_model(frame, cov_type="cluster", cov_kwds={"groups": frame["firm"]})
    table = frame.slr.fit("x", "y", controls=CONTROLS, cluster="firm", se="CR1")
    assert_values(table, {"slope_se": model.bse["x"], "df_test": 13})

    keys = frame[["firm", "year"]].to_numpy()
    model = fit_full_model(
        frame, cov_type="cluster", cov_kwds={"groups": keys, "use_correction": False}
    )
    factor = 9 / 8 * (len(frame) - 1) / model.df_resid
    table = frame.slr.fit("x", "y", controls=CONTROLS, cluster=["firm", "year"])
    assert_values(table, {"slope_se": model.bse["x"] * factor**0.5})


@pytest.mark.parametrize("within", [None, "firm"])
def test_hac_matches_the_full_model(within):
    frame = simulate_panel(3, 90).assign(year=lambda f: np.arange(len(f)))
    model = fit_full_model(frame, within, cov_type="HAC", cov_kwds={"maxlags": 3})
    options = {"controls": CONTROLS, "within": within, "se": "HAC", "on": "year"}
    assert_values(frame.slr.fit("x", "y", **options, lags=3), {"slope_se": model.bse["x"]})

    design, n = model.model.exog, len(frame)
    n_cosines, inverse = int(0.4 * n ** (2 / 3)), np.linalg.pinv(design)
    cosines = np.cos(np.pi * np.outer(np.arange(1, n_cosines + 1), np.arange(n) + 0.5) / n)
    slope_weights = inverse[model.model.exog_names.index("x")]
    weights = cosines * slope_weights * (2 / n) ** 0.5
    expectation = np.sum((weights - weights @ design @ inverse) ** 2) / np.sum(slope_weights**2)
    expected = np.linalg.norm(weights @ model.resid.to_numpy()) / expectation**0.5
    assert_values(frame.slr.fit("x", "y", **options), {"slope_se": expected, "df_test": n_cosines})


def test_known_errors_season_and_logarithms_combine_with_controls():
    frame = simulate_panel()
    model = fit_full_model(frame, weights="w")
    table = frame.slr.fit("x", "y", controls=CONTROLS, yerr=frame["w"] ** -0.5)
    assert_values(table, {"slope_se": model.bse["x"] / model.scale**0.5, "chi_squared": model.ssr})

    table = frame.slr.fit(np.exp(frame["x"]), 2 ** frame["y"], logx=True, logy=2, controls=CONTROLS)
    assert_values(table, {"slope": fit_full_model(frame).params["x"]})

    series = frame.assign(x=np.arange(len(frame)), year=np.arange(len(frame)) % 4)
    table = series.slr.fit("x", "y", season=4, controls=CONTROLS, stats="all")
    assert_values(table, get_slope_statistics(fit_full_model(series, "year")) | {"n_levels": 4})


@pytest.mark.parametrize("intercept", [True, False])
def test_diff_applies_to_the_controls(intercept):
    frame = simulate_panel().assign(year=lambda f: f.groupby("firm").cumcount())
    differences = frame.groupby("firm")[["x", *CONTROLS, "y"]].diff().dropna()
    design = differences.drop(columns="y")
    model = sm.OLS(differences["y"], sm.add_constant(design) if intercept else design).fit()
    options = {"within": "firm", "diff": True, "on": "year", "intercept": intercept, "stats": "all"}
    table = frame.slr.fit("x", "y", controls=CONTROLS, **options)
    assert_values(table, get_slope_statistics(model) | {"n_dropped": 14})
    table = frame.slr.fit("x", "y", controls=CONTROLS, cluster="firm", **options)
    assert_values(table, compute_cr2(model, frame["firm"][differences.index]))


def test_origin_applies_without_an_intercept():
    frame = simulate_panel()
    model = smf.ols("y ~ 0 + x + a", frame.assign(x=frame["x"] - 3)).fit(cov_type="HC3")
    table = frame.slr.fit("x", "y", controls="a", intercept=False, origin=3, se="HC3", stats="all")
    assert_values(table, get_slope_statistics(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"se": "HC3", "within": "year"},
        {"se": "HAC", "on": "year"},
        {"cluster": "firm", "weights": "w"},
        {"cluster": "firm", "within": ["firm", "year"]},
        {"cluster": ["firm", "year"], "within": "firm"},
    ],
)
def test_groups_and_lists_with_missing_values_match_separate_fits(options):
    frame, rng = simulate_panel(20, 12), np.random.default_rng(1)
    frame = frame.assign(x2=frame["x"] ** 2, y2=frame["y"] - frame["b"] ** 2, y3=frame["y"] ** 2)
    for name in ("a", "x2", "y3", "firm", "g"):
        frame[name] = frame[name].mask(rng.random(len(frame)) < 0.04)
    options, xs, ys = options | {"controls": CONTROLS}, ["x", "x2"], ["y", "y2", "y3"]
    table = frame.groupby("g").slr.fit(xs, ys, **options)
    required = ["a", "firm"] if "cluster" in options else ["a"]
    expected = pd.concat(
        group.dropna(subset=[x, y, *required]).slr.fit(x, y, **options).assign(n_dropped=len(group))
        for _, group in frame.groupby("g")
        for x in xs
        for y in ys
    ).assign(n_dropped=lambda f: f["n_dropped"] - f["n_obs"])
    assert_frames_close(table.drop(columns="g"), expected.reset_index(drop=True), 1e-9)
    lazy = dd.from_pandas(frame, npartitions=3).groupby("g", dropna=True)
    assert_frames_close(lazy.slr.fit(xs, ys, **options).compute(), table, 1e-9)


def test_augment_predicts_a_row_without_y_but_not_a_row_without_a_control():
    frame = simulate_panel().reset_index(drop=True)
    frame.loc[0, "y"] = frame.loc[1, "b"] = np.nan
    original, model = frame.copy(), fit_full_model(frame.iloc[2:])
    rows = frame.slr.augment("x", "y", controls=CONTROLS)
    assert_values(rows, {"fitted": model.predict(frame)})
    assert rows["resid"].isna().tolist() == [True, True] + [False] * (len(frame) - 2)
    pd.testing.assert_frame_equal(frame, original)


def test_compare_tests_the_interaction_with_separate_controls():
    frame = simulate_panel()
    model = smf.ols("y ~ g * (x + a + b + c)", frame).fit()
    options = {"by": "g", "controls": CONTROLS, "equal_var": True}
    assert_values(frame.slr.compare("x", "y", **options), {"p_value": model.pvalues["g:x"]})
    expected = {"slope_diff": -model.params["g:x"], "std_error": model.bse["g:x"]}
    assert_values(frame.slr.contrasts("x", "y", **options), expected)


@pytest.mark.parametrize("offset", [0, 1e12])
@pytest.mark.parametrize("within", WITHIN_CASES)
def test_collinear_controls_count_once(within, offset):
    frame = simulate_panel().assign(a=lambda f: f["a"] + offset)
    frame = frame.assign(total=frame["a"] + frame["b"], constant=0.1, copy=frame["c"] / 3)
    options = {"within": within, "weights": "w", "se": "HC3", "stats": ["slope_se", "df_resid"]}
    table = frame.slr.fit("x", "y", controls=["constant", "total", *CONTROLS, "copy"], **options)
    expected = frame.slr.fit("x", "y", controls=CONTROLS, **options)
    assert_frames_close(table, expected, 1e-3 if offset else 1e-10)
    assert table["df_resid"][0] == expected["df_resid"][0]


def test_dummies_of_many_sorted_rows_count_once():
    n, rng = 390_000, np.random.default_rng(0)
    level = np.arange(n) * 3 // (n + 7)
    frame = pd.DataFrame({name: 0.7 + 0.3 * (level == i) for i, name in enumerate(CONTROLS)})
    frame = frame.assign(x=rng.normal(size=n), y=rng.normal(size=n), explained=level / 7)
    with pytest.warns(slr.FitWarning, match="1 constant_x"):
        table = frame.slr.fit(["x", "explained"], "y", controls=CONTROLS, stats="all")
    assert table["df_resid"][0] == n - 4


def test_a_control_that_is_constant_in_each_level_is_omitted():
    frame = simulate_panel().assign(size=lambda f: np.sqrt(f["firm"] + 0.1))
    table = frame.slr.fit("x", "y", controls=["size", "a"], within="firm", weights="w", stats="all")
    assert_values(table, get_slope_statistics(fit_full_model(frame, "firm", "w", ["a"])))


def test_float32_fractions_that_sum_to_one_count_once():
    frame = simulate_panel().assign(a=lambda f: f["w"] / 4, b=lambda f: 1 - f["a"])
    frame = frame.astype({"a": np.float32, "b": np.float32})
    table = frame.slr.fit("x", "y", controls=["a", "b"], stats="all")
    assert_values(table, get_slope_statistics(fit_full_model(frame, controls=["a"])))


@pytest.mark.parametrize("name", ["a", "x", "y"])
def test_an_offset_loses_no_digits(name):
    frame = simulate_panel(6, 6)
    frame[name] += 1e12
    table = frame.slr.fit("x", "y", controls=CONTROLS)
    assert_values(table, compute_exact_slope(frame, CONTROLS), 1e-13)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "datetime64[ns]", "timedelta64[ns]"])
def test_nanosecond_controls_are_exact(dtype):
    frame = simulate_panel(6, 6).assign(a=lambda f: (9 * f["a"]).astype("int64") + 17 * 10**17)
    table = frame.astype({"a": dtype}).slr.fit("x", "y", controls=CONTROLS)
    assert_values(table, compute_exact_slope(frame, CONTROLS), 1e-13)


@pytest.mark.parametrize("distance", [1e-4, 1e-7, 1e-9])
@pytest.mark.parametrize("name", ["b", "x"])
def test_near_collinearity_loses_only_the_condition_number(name, distance):
    frame = simulate_panel(6, 6)
    frame[name] = frame["a"] + distance * frame[name]
    table = frame.slr.fit("x", "y", controls=CONTROLS)
    assert_values(table, compute_exact_slope(frame, CONTROLS), 2e-15 / distance)


@pytest.mark.parametrize("within", WITHIN_CASES)
def test_each_degenerate_group_has_its_status(within):
    frame = simulate_panel()
    infinite = frame["b"].where(np.arange(len(frame)) != 3, np.inf)
    groups = {
        "ok": frame,
        "constant_x": frame.assign(x=frame["a"] / 3 - frame["c"] + 7),
        "constant_y": frame.assign(y=frame["a"] / 3 - frame["c"]),
        "exact_fit": frame.assign(y=frame["x"] / 7 + frame["a"] / 3),
        "too_few_rows": frame.iloc[:4],
        "too_few_rows without a control": frame.assign(c=np.nan),
        "non_finite": frame.assign(b=infinite),
        "non_finite from overflow": frame.assign(b=frame["b"] * 1e200),
        "non_finite from underflow": frame.assign(b=frame["b"] * 1e-200),
        "undefined_se": frame.assign(x=1.0 * (np.arange(len(frame)) == 5) + frame["a"]),
    }
    stacked = pd.concat(groups, names=["case"]).groupby("case", sort=False)
    for options in ({"se": "HC3"}, {"cluster": "firm"}, {"cluster": ["firm", "year"]}):
        with pytest.warns(slr.FitWarning, match="remove any control that determines x"):
            table = stacked.slr.fit("x", "y", controls=CONTROLS, within=within, **options)
        assert table["fit_status"].tolist() == [case.split()[0] for case in groups]
        assert (table["n_obs"] + table["n_dropped"]).tolist() == list(map(len, groups.values()))


@pytest.mark.parametrize("se", ["CR1", "CR2"])
@pytest.mark.parametrize("within", [None, "year", ["firm", "year"]])
def test_one_treated_cluster_gives_undefined_se(within, se):
    frame = simulate_panel()
    options = {"controls": CONTROLS, "within": within, "cluster": "firm", "se": se}
    for n_treated, expected in ((1, "undefined_se"), (2, "ok")):
        is_treated = (frame["firm"] < n_treated) & (frame["year"] > 3)
        with ignore_fit_warnings():
            assert frame.slr.fit(is_treated, "y", **options)["fit_status"][0] == expected


def test_a_control_that_one_cluster_identifies_keeps_the_standard_error():
    frame = simulate_panel().assign(a=lambda f: f["a"] * (f["firm"] == 0))
    table = frame.slr.fit("x", "y", controls=CONTROLS, cluster="firm")
    assert_values(table, compute_cr2(fit_full_model(frame), frame["firm"]))


def test_at_most_50_controls_are_supported():
    values = np.random.default_rng(0).normal(size=(120, 53))
    names = [f"c{i}" for i in range(51)]
    frame = pd.DataFrame(values, columns=["x", "y", *names])
    expected = get_slope_statistics(fit_full_model(frame, controls=names[:50]))
    assert_values(frame.slr.fit("x", "y", controls=names[:50], stats="all"), expected)
    with pytest.raises(ValueError, match="at most 50 variables; got 51"):
        frame.slr.fit("x", "y", controls=names)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_or_categorical_control_points_to_within(dtype):
    frame = simulate_panel().assign(g=lambda f: f["g"].map({0: "u", 1: "v"}).astype(dtype))
    with pytest.raises(TypeError, match="pass within='g'"):
        frame.slr.fit("x", "y", controls=["a", "g"])


def test_hint_for_a_derived_categorical_control_names_no_label():
    frame = simulate_panel()
    with pytest.raises(TypeError, match="pass it as within"):
        frame.slr.fit("x", "y", controls=["a", pd.cut(frame["a"], 3)])


def test_summary_names_the_controls():
    text = " ".join(
        simulate_panel().slr.summary("x", "y", controls=CONTROLS, within="firm").split()
    )
    assert "y on x, within firm, adjusted for a, b and c: least squares" in text
    assert "within the same firm and holding a, b and c constant" in text


def test_unsupported_combinations_raise():
    frame = simulate_panel()
    with pytest.raises(ValueError, match="controls is not supported with method='theil-sen'"):
        frame.slr.fit("x", "y", controls="a", method="theil-sen")
    with pytest.raises(TypeError, match="coefficients are not stored"):
        frame.slr.predict("x", "y", 1, controls="a")
    with pytest.raises(TypeError, match="full refit per window"):
        frame.slr.rolling("x", "y", 9, controls="a")
    with pytest.raises(ValueError, match=r"controls .* by=None"):
        dd.from_pandas(frame, npartitions=2).slr.fit("x", "y", controls="a")


@pytest.mark.parametrize("within", WITHIN_CASES)
@pytest.mark.parametrize("options", [{}, {"se": "HC3"}, {"se": "HAC"}, {"cluster": "firm"}])
def test_an_empty_frame_has_no_slope(within, options):
    frame, options = simulate_panel().iloc[:0], options | {"controls": CONTROLS, "within": within}
    assert frame.slr.fit("x", "y", by="g", **options).empty
    with pytest.warns(slr.FitWarning, match="too_few_rows"):
        frame.slr.fit("x", "y", **options)
