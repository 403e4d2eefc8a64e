"""Two keys in `within` and in `cluster`, against models with a dummy for every level."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.sparse.linalg import spsolve
from support import (
    ROOT,
    assert_frames_close,
    assert_values,
    ignore_fit_warnings,
    read_case_options,
    read_shared_csv,
    read_shared_json,
)

import pandas_slr as slr
from pandas_slr._data import fixed_effects

KEYS = ["firm", "year"]
R_REFERENCE = json.loads((ROOT / "tests/validation/reference/panels.json").read_text())


def simulate_panel(n_firms=14, n_years=6, sample_fraction=0.75, seed=0):
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    x = rng.normal(size=n_firms)[firm] + year + rng.normal(size=len(firm))
    y = 0.5 * x + 3 * rng.normal(size=n_firms)[firm] - year**2 + rng.standard_t(5, len(firm))
    frame = pd.DataFrame({"firm": firm, "year": year + 2000, "x": x, "y": y})
    frame["w"] = rng.uniform(0.5, 2, len(frame))
    return frame.sample(frac=sample_fraction, random_state=seed)


def fit_dummy_model(frame, weights=1.0, **options):
    dummies = pd.get_dummies(frame[KEYS].astype(str), dtype=float).to_numpy()
    u, s, _ = np.linalg.svd(dummies, full_matrices=False)
    design = np.column_stack([frame["x"], u[:, s > 1e-9]])
    root = np.sqrt(np.broadcast_to(weights, len(frame)))
    return sm.OLS(frame["y"].to_numpy() * root, design * root[:, None]).fit(use_t=True, **options)


def get_slope_statistics(model):
    return {"slope": model.params[0], "slope_se": model.bse[0], "p_value": model.pvalues[0]}


@pytest.mark.slow
@pytest.mark.parametrize("case", range(14), ids=lambda i: f"case {i}")
def test_combined_options_against_r(case):
    case = read_shared_json("combined")[case]
    data = case["data"]
    frame = (
        read_shared_csv(data.removesuffix(".csv")) if isinstance(data, str) else pd.DataFrame(data)
    )
    options = read_case_options(case)
    result = getattr(frame.slr, case["verb"])(case["x"], case["y"], **options)
    assert_values(result, case["expect"], case["rtol"])


@pytest.mark.parametrize("case", R_REFERENCE["cases"], ids=lambda case: case["name"])
def test_clustered_errors_against_fixest_and_estimatr(case):
    result = pd.DataFrame(R_REFERENCE["data"][case["data"]]).slr.fit("x", "y", **case["options"])
    assert_values(result, case["expect"], case["rtol"])


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("weights", [None, "w"])
def test_two_fixed_effects_match_the_dummy_model(weights):
    frame = simulate_panel()
    model = fit_dummy_model(frame, 1.0 if weights is None else frame["w"].to_numpy())
    fit = frame.slr.fit("x", "y", within=KEYS, weights=weights, stats="all")
    assert_values(
        fit, get_slope_statistics(model) | {"df_resid": model.df_resid, "sse": model.ssr}, 1e-11
    )
    assert_values(fit, {"x_mean": np.average(frame["x"], weights=weights and frame[weights])})
    assert fit["n_levels"].item() == 14 + 6
    assert "intercept" not in fit


@pytest.mark.slow
@pytest.mark.parametrize("se", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_robust_errors_with_two_keys(se, weights):
    frame = pd.concat(
        [simulate_panel(seed=1).assign(g=0), simulate_panel(5, 9, 0.9, seed=2).assign(g=1)]
    )
    table = frame.slr.fit("x", "y", by="g", within=KEYS, se=se, weights=weights)
    for g, rows in frame.groupby("g"):
        model = fit_dummy_model(rows, 1.0 if weights is None else rows["w"].to_numpy(), cov_type=se)
        assert_values(table.iloc[g], get_slope_statistics(model))


def test_each_connected_component_counts_one_intercept():
    disconnected = simulate_panel(seed=3).assign(
        firm=lambda f: f["firm"] + 100, year=lambda f: f["year"] + 50
    )
    frame = pd.concat([simulate_panel(), disconnected])
    model = fit_dummy_model(frame)
    fit = frame.slr.fit("x", "y", within=KEYS, stats="all")
    assert_values(fit, get_slope_statistics(model) | {"df_resid": model.df_resid})


@pytest.mark.slow
def test_missing_rows_are_dropped_per_pair_and_group():
    frame = pd.concat(
        [simulate_panel(seed=seed).assign(g=seed) for seed in range(3)], ignore_index=True
    )
    frame["z"] = frame["y"].where(frame.index % 5 > 0) * 2 + frame["w"]
    frame["firm"] = frame["firm"].astype(str).where(frame.index != 7)
    frame.loc[frame["g"] == 2, "x"] = np.r_[np.inf, frame.loc[frame["g"] == 2, "x"][1:]]
    with pytest.warns(slr.FitWarning, match="2 non_finite"):
        table = frame.slr.fit("x", ["y", "z"], by="g", within=KEYS, cluster="firm")
    for i, (g, y) in enumerate([(0, "y"), (0, "z"), (1, "y"), (1, "z")]):
        rows = frame[frame["g"] == g].dropna(subset=["firm", y]).assign(y=lambda f, y=y: f[y])
        expected_row = rows.slr.fit("x", "y", within=KEYS, cluster="firm")
        assert_values(table.iloc[i], {"slope": fit_dummy_model(rows).params[0], "n_obs": len(rows)})
        assert_values(
            table.iloc[i], expected_row[["slope_se", "df_test", "n_clusters"]].iloc[0].to_dict()
        )
        assert table["n_dropped"][i] == 63 - len(rows)


def test_large_offsets_preserve_precision():
    frame = simulate_panel().assign(
        x=lambda f: (f["x"] * 1024).round(), y=lambda f: (f["y"] * 1024).round()
    )
    shifted = frame.assign(
        x=frame["x"].astype("int64") + 2**60, y=frame["y"] + 2.0**40 * frame["firm"]
    )
    assert_values(
        shifted.slr.fit("x", "y", within=KEYS), get_slope_statistics(fit_dummy_model(frame)), 1e-12
    )


@pytest.mark.parametrize(
    "x", [lambda f: f["year"], lambda f: 0.1 * f["year"] - f["firm"] / 3, lambda f: f["firm"] / 7]
)
def test_x_collinear_with_fixed_effects_is_constant_x(x):
    with pytest.warns(slr.FitWarning, match="constant_x"):
        assert np.isnan(simulate_panel().slr.fit(x, "y", within=KEYS)["slope"].item())


def make_chain_panel(length):
    """Return a panel whose level graph is a path, which is the slowest case to converge."""
    rng, link = np.random.default_rng(0), np.arange(4 * length)
    x, y = rng.normal(size=(2, len(link)))
    return pd.DataFrame({"firm": link // 4, "year": (link + 2) // 4, "x": x, "y": x + y})


@pytest.mark.slow
def test_a_long_chain_of_levels_converges():
    frame = make_chain_panel(150)
    assert_values(
        frame.slr.fit("x", "y", within=KEYS), get_slope_statistics(fit_dummy_model(frame)), 1e-10
    )


def test_a_rotating_panel_converges_in_few_iterations(monkeypatch):
    monkeypatch.setattr(fixed_effects, "MAX_ITERATIONS", 40)
    rng, firm = np.random.default_rng(0), np.repeat(np.arange(2_000), 3)
    year = firm // 2 + np.tile([0, 1, 2], 2_000)
    x, y, walk = rng.normal(size=(3, len(firm)))
    frame = pd.DataFrame({"firm": firm, "year": rng.permutation(1_002)[year], "x": x, "y": x + y})
    frame = frame.assign(y=frame["y"] + walk.cumsum()[year], w=rng.uniform(0.1, 10, len(firm)))
    dummies = [
        sparse.eye_array(2_000, format="csr")[firm],
        sparse.eye_array(1_002, format="csr")[year][:, 1:],
    ]
    design = sparse.hstack([*dummies, x[:, None]], format="csr")
    weighted = design.T @ sparse.diags_array(frame["w"].to_numpy())
    expected = spsolve((weighted @ design).tocsc(), weighted @ frame["y"].to_numpy(), "NATURAL")[-1]
    invalid = frame.iloc[:900].assign(w=lambda f: f["w"].where(f.index != 7, np.inf))
    stacked = pd.concat(
        [frame.assign(g=0), invalid.assign(g=1), frame.iloc[:900].assign(g=2, x=np.inf)]
    )
    with pytest.warns(slr.FitWarning, match="2 non_finite"):
        table = stacked.slr.fit("x", "y", by="g", within=KEYS, weights="w")
    assert_values(table, {"slope": [expected, np.nan, np.nan]})


def test_non_convergence_gives_undefined_slope(monkeypatch):
    monkeypatch.setattr(fixed_effects, "MAX_ITERATIONS", 30)
    frame = pd.concat([make_chain_panel(150).assign(g=0), simulate_panel().assign(g=1)])
    with pytest.warns(slr.FitWarning, match="Too few rows connect the levels"):
        table = frame.slr.fit("x", "y", by="g", within=KEYS)
    assert table["fit_status"].tolist() == ["undefined_slope", "ok"]
    assert table[["slope", "slope_se", "r_squared"]].iloc[0].isna().all()


@pytest.mark.slow
def test_memory_is_subquadratic_in_the_level_count():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40_000, 2)), columns=["x", "y"])
    frame[KEYS] = rng.integers(0, 5_000, (len(frame), 2))
    frame.slr.fit("x", "y", within=KEYS, cluster=KEYS)
    tracemalloc.start()
    frame.slr.fit("x", "y", within=KEYS, cluster=KEYS)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000**2


def test_augment_matches_the_dummy_model():
    frame = simulate_panel().reset_index(drop=True)
    frame.loc[3, "y"] = np.nan
    rows = frame.slr.augment("x", "y", within=KEYS)
    dummies = pd.get_dummies(frame[KEYS].astype(str), dtype=float).assign(x=frame["x"])
    fitted = dummies @ np.linalg.lstsq(dummies.drop(3), frame["y"].drop(3), rcond=None)[0]
    assert list(rows.columns[len(frame.columns) :]) == ["fitted", "resid"]
    assert_values(rows, {"fitted": fitted, "resid": frame["y"] - fitted}, 1e-10, 1e-10)


def test_anova_and_power_match_the_dummy_model():
    frame = simulate_panel()
    model = fit_dummy_model(frame)
    table = frame.slr.anova("x", "y", within=KEYS)
    assert table["df"].tolist() == [1, model.df_resid, model.df_resid + 1]
    assert_values(table.iloc[0], {"f_value": model.tvalues[0] ** 2})
    power = frame.slr.power("x", "y", 0.3, within=KEYS)
    assert_values(power, {"noncentrality": 0.3 / model.bse[0]})


def test_non_positive_two_way_variance_falls_back_to_the_larger_one_way():
    # Residuals with alternating signs cancel within each firm and year, but not within cells.
    firm, year = np.divmod(np.arange(36), 6)
    noise = np.random.default_rng(0).normal(0, 0.1, 36)
    x = np.where(firm < 3, 1.0, -1.0) * np.where(year < 3, 1.0, -1.0)
    frame = pd.DataFrame(
        {"firm": firm, "year": year, "x": x, "y": x * (-1.0) ** (firm + year) + noise}
    )
    one_way = [frame.slr.fit("x", "y", cluster=key, se="CR1")["slope_se"].item() for key in KEYS]
    assert_values(frame.slr.fit("x", "y", cluster=KEYS), {"slope_se": max(one_way)})


def test_a_row_with_a_missing_cluster_has_a_fitted_value():
    frame = (
        simulate_panel()
        .reset_index(drop=True)
        .assign(state=lambda f: (f["firm"] // 2).where(f.index != 4))
    )
    rows = frame.slr.augment("x", "y", within="firm", cluster="state", stats=["n_dropped"])
    prediction = frame.drop(4).slr.predict("x", "y", frame.loc[[4]], within="firm")
    assert_values(rows.loc[4], {"fitted": prediction["fitted"].item(), "n_dropped": 1})


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"within": KEYS},
        {"cluster": KEYS},
        {"within": KEYS, "cluster": "firm"},
        {"within": KEYS, "cluster": KEYS},
        {"within": KEYS, "se": "HC3"},
    ],
)
def test_frames_without_usable_rows_give_too_few_rows(options):
    frame = simulate_panel()
    with ignore_fit_warnings():
        for rows in (frame[:0], frame[:1], frame.assign(y=np.nan), frame.assign(year=None)):
            assert rows.slr.fit("x", "y", **options)["fit_status"].tolist() == ["too_few_rows"]
        assert frame[:0].slr.fit("x", "y", by="w", **options).empty


def test_results_are_invariant_to_key_form_and_order():
    frame = simulate_panel()
    expected = frame.slr.fit("x", "y", within=KEYS, cluster=KEYS)
    indexed = frame.assign(firm=frame["firm"].map("f{}".format).astype("category")).set_index(KEYS)
    assert_frames_close(indexed.slr.fit("x", "y", within=KEYS[::-1], cluster=KEYS[::-1]), expected)
    values = [frame["firm"].to_numpy(), frame["year"] / 2]
    assert_frames_close(
        frame.slr.fit("x", "y", within=values, cluster=[key + 0 for key in values]), expected
    )


@pytest.mark.parametrize(
    ("function_name", "options", "message"),
    [
        ("fit", {"within": [*KEYS, "w"]}, "one or two keys; got 3"),
        ("fit", {"cluster": [*KEYS, "w"]}, "one or two keys; got 3"),
        ("fit", {"within": ("firm", "year")}, r"pass \['firm', 'year'\]"),
        ("fit", {"within": ["firm", "firm"]}, "twice"),
        ("fit", {"within": KEYS, "method": "theil-sen"}, "at most one set of fixed effects"),
        ("fit", {"cluster": KEYS, "se": "CR2"}, "only CR1"),
        ("predict", {"within": KEYS, "at": 1}, "at most one fixed effect"),
        ("calibrate", {"within": KEYS, "at": 1}, "at most one fixed effect"),
    ],
)
def test_invalid_key_options_raise(function_name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(simulate_panel().slr, function_name)("x", "y", **options)


def test_two_way_se_with_two_clusters_is_invariant_to_row_order():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(100), [0, 1], [0, 1, 2]], names=["g", "u", "t"])
    frame = frame.to_frame(index=False).assign(y=rng.normal(size=600))
    table = [
        rows.slr.fit("t", "y", by="g", cluster=["u", "t"])["intercept_se"]
        for rows in (frame, frame.sample(frac=1, random_state=0))
    ]
    np.testing.assert_allclose(*table, rtol=1e-6)
