"""compare and contrasts against reference implementations of docs/statistics.md."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, stats
from support import assert_frames_close, assert_values, simulate_groups

import pandas_slr as slr


def simulate_identical_lines(sizes, sigmas, seed):
    """Return groups with the same true line and different means of x."""
    rng, g = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    x = rng.normal(g % 3)
    return pd.DataFrame({"g": g, "x": x, "y": x + rng.normal(0, np.resize(sigmas, len(sizes))[g])})


def simulate_clustered_groups(n_clusters, shared, seed=0):
    """Return three groups whose clusters `k` have random slopes and intercepts."""
    rng, n = np.random.default_rng(seed), 3 * 5 * n_clusters
    g, k = np.arange(n) % 3, np.arange(n) // 3 % n_clusters
    if not shared:
        k = k + g * n_clusters
    slope, intercept = rng.normal(size=(2, 3 * n_clusters))[:, k]
    x = rng.normal(size=n) + intercept
    return pd.DataFrame({"g": g, "k": k, "x": x, "y": intercept + slope * x + rng.normal(size=n)})


def compute_reference_statistic(value, se, df, design, fixed_weight):
    """Return the minimum sum of squared normal deviates over the documented candidate fits."""
    sums, penalty = [], min(2.5, len(value) - design.shape[1])
    for weight in (1 / se**2, fixed_weight):
        for step in range(6 if df.min() < 2.5 else 1):
            root = np.sqrt(weight)
            coefficients = np.linalg.lstsq(design * root[:, None], value * root, rcond=None)[0]
            t = (value - design @ coefficients) / se
            z = stats.norm.isf(stats.t.sf(np.abs(t), df))
            sums.append(np.sum(z**2) + (penalty if step else 0))
            weight = (df + 1) / (df + t**2) / se**2
    return min(sums)


# Relative error of Hill's series for the normal deviate, for df >= 2.
HILL_RTOL = 5e-3
DESIGNS = [
    ([3, 3, 30], [1]),
    ([3] * 7 + [20], [3, 1]),
    ([4, 4, 4, 9], [5, 1]),
    ([5, 8, 40], [4, 1]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("sizes", "sigmas"), DESIGNS)
def test_slope_test_uses_the_minimum_statistic(sizes, sigmas):
    for seed in range(12):
        frame = simulate_identical_lines(sizes, sigmas, seed)
        frame["y"] += seed % 2 * frame["g"] * frame["x"]
        fit_table = frame.slr.fit("x", "y", by="g", stats=["slope", "slope_se", "df_resid", "sxx"])
        slope, se, df, sxx = fit_table.iloc[:, -4:].to_numpy(float).T
        statistic = compute_reference_statistic(slope, se, df, np.ones((len(sizes), 1)), sxx)
        row = frame.slr.compare("x", "y", by="g")
        assert_values(row, {"f_value": statistic / (len(sizes) - 1)}, HILL_RTOL)
        expected = {
            "p_value": stats.chi2.sf(row["f_value"] * (len(sizes) - 1), len(sizes) - 1),
            "common_slope": np.average(slope, weights=sxx),
            "common_slope_se": np.sqrt(np.sum((sxx * se) ** 2)) / sxx.sum(),
        }
        assert_values(row, expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"se": "HC3"}, {"cluster": "k"}])
def test_shift_test_whitens_the_means_and_the_common_slope(options):
    """Derive the covariance of the means and the slope from `predict`, and factor it."""
    for seed in range(6):
        frame = simulate_identical_lines([12, 18, 30], [3, 1], seed)
        frame = frame.assign(y=frame["y"] * (1 + frame["x"] ** 2) + frame["g"], k=frame.index // 3)
        columns = ["slope", "slope_se", "df_test", "sxx", "x_mean", "y_mean", "n_obs"]
        fit_table = frame.slr.fit("x", "y", by="g", stats=columns, **options)
        slope, slope_se, df, sxx, x, y, n = fit_table[columns].to_numpy(float).T
        at_mean, at_offset = (
            frame.slr.predict("x", "y", {"g": [0, 1, 2], "x": x + dx}, by="g", **options)
            for dx in (0, 1)
        )
        sxx_fraction, variance = sxx / sxx.sum(), at_mean["fitted_se"].to_numpy() ** 2
        covariance = np.diag([*variance, np.sum((sxx_fraction * slope_se) ** 2)])
        covariance[3, :3] = (
            sxx_fraction * (at_offset["fitted_se"] ** 2 - variance - slope_se**2) / 2
        )
        covariance[:3, 3] = covariance[3, :3]
        lower = np.linalg.cholesky(covariance)
        se = np.diag(lower)
        whiten = np.linalg.inv(lower / se)

        critical = (at_mean["conf_high"] - at_mean["fitted"]) / at_mean["fitted_se"]
        grid = np.geomspace(100, 1, 20_000)
        mean_df = np.interp(critical, stats.t.isf(0.025, grid), grid)
        if "cluster" in options:
            mean_df = np.maximum(mean_df**2 / (n / 3 - 1), 1)
        slope_df = covariance[3, 3] ** 2 / np.sum((sxx_fraction * slope_se) ** 4 / df)
        statistic = compute_reference_statistic(
            whiten @ [*y, sxx_fraction @ slope],
            se,
            np.array([*mean_df, slope_df]),
            whiten @ np.array([[1, 1, 1, 0], [*x, 1]]).T,
            np.array([*n, sxx.sum()]),
        )
        row = frame.slr.compare("x", "y", by="g", **options)
        assert_values(row, {"shift_f_value": statistic / 2}, HILL_RTOL)


def test_contrast_df_is_bounded_only_for_pairs_with_a_small_group():
    frame = simulate_identical_lines([3, 3, 4, 5, 6, 11, 12, 50, 50], [6, 1, 3], 0)
    fit_table = frame.slr.fit("x", "y", by="g", stats=["slope_se", "sxx", "df_resid"])
    se, sxx, df = fit_table.iloc[:, -3:].to_numpy(float).T
    expected = []
    for pair in map(list, itertools.combinations(range(len(df)), 2)):
        welch, design = (
            v.sum() ** 2 / np.sum(v**2 / df[pair]) for v in (se[pair] ** 2, 1 / sxx[pair])
        )
        expected.append(min(welch, design, 2 * df[pair].min()) if df[pair].min() < 10 else welch)
    table = frame.slr.contrasts("x", "y", "none", by="g")
    p_value = 2 * stats.t.sf(table["t_value"].abs(), expected)
    assert_values(table, {"df_resid": expected, "p_value": p_value})


def test_tukey_falls_back_to_holm_with_a_small_group():
    frame = simulate_identical_lines([11, 30, 30, 30], [2, 1], 1)
    assert_frames_close(
        *(frame.slr.contrasts("x", "y", name, by="g") for name in ("tukey", "holm"))
    )


@pytest.mark.slow
@pytest.mark.parametrize(("sigma", "x_scale"), [(1, 1), (4, 4)])
def test_many_groups_of_five_hold_the_family_wise_error_rate(sigma, x_scale):
    rng, g = np.random.default_rng(0), np.repeat(range(40), [5] * 20 + [50] * 20)
    x = rng.normal(size=len(g)) * np.where(g < 20, x_scale, 1)
    sets = pd.DataFrame(rng.normal(size=(len(g), 200)) * np.where(g < 20, sigma, 1)[:, None])
    table = sets.slr.contrasts(x, sets, "tukey", by=g)
    assert (table.groupby("response")["p_value"].min() < 0.05).mean() <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("adjust", ["holm", "fdr", "tukey"])
def test_tiny_groups_hold_the_family_wise_error_rate(adjust):
    """The unmodified Welch test rejects in 40% of these data sets."""
    sizes, n_sets = [3] * 8 + [50] * 2, 600
    rng, g = np.random.default_rng(0), np.repeat(range(10), sizes)
    sets = pd.DataFrame(rng.normal(size=(len(g), n_sets)))
    table = sets.slr.contrasts(rng.normal(size=len(g)), sets, adjust, by=g)
    assert (table.groupby("response")["p_value"].min() < 0.05).mean() <= 0.09


def compute_reference_cr2(frame, formula):
    """Return the coefficients and Bell and McCaffrey's covariance, from the full hat matrix."""
    fit = smf.ols(formula, frame).fit()
    design, scores = fit.model.exog, []
    inverse = np.linalg.pinv(design)
    for rows in frame.groupby("k").indices.values():
        values, vectors = linalg.eigh(np.eye(len(rows)) - design[rows] @ inverse[:, rows])
        roots = np.where(values > 1e-9, np.abs(values), np.inf) ** -0.5
        scores.append(inverse[:, rows] @ (vectors * roots) @ vectors.T @ fit.resid.to_numpy()[rows])
    names, scores = fit.params.index, np.array(scores)
    return fit.params, pd.DataFrame(scores.T @ scores, names, names)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("within", [None, "k"])
def test_clustered_contrasts_match_the_interaction_model(shared, within):
    frame = simulate_clustered_groups(8, shared).drop([0, 7, 50]).reset_index(drop=True)
    frame["level"] = frame.groupby(["g", "k"] if within else "g").ngroup()
    slopes, covariance = compute_reference_cr2(frame, "y ~ 0 + C(level) + C(g):x")
    contrast = np.array([[1, -1, 0], [1, 0, -1], [0, 1, -1]])
    expected = {
        "slope_diff": contrast @ slopes.iloc[-3:],
        "std_error": np.sqrt(np.diag(contrast @ covariance.iloc[-3:, -3:].to_numpy() @ contrast.T)),
    }
    options = {"by": "g", "cluster": "k", "within": within}
    if shared:
        df = frame.slr.fit("x", "y", **options)["df_test"].to_numpy()
        expected["df_resid"] = np.minimum(df[[0, 0, 1]], df[[1, 2, 2]])
    assert_values(frame.slr.contrasts("x", "y", **options), expected)


@pytest.mark.parametrize("n_clusters", [6, 40])
def test_tukey_requires_enough_clusters(n_clusters):
    frame = simulate_clustered_groups(n_clusters, False)
    frame = pd.concat(
        [frame, simulate_clustered_groups(n_clusters, False, 1).query("g == 0").assign(g=3)]
    )
    frame = frame.assign(k=frame["k"] + 1_000 * frame["g"], y=frame["y"] + frame["g"] * frame["x"])
    holm, tukey = (
        frame.slr.contrasts("x", "y", adjust, by="g", cluster="k") for adjust in ("holm", "tukey")
    )
    range_p = stats.studentized_range.sf(np.sqrt(2) * holm["t_value"].abs(), 4, holm["df_resid"])
    expected = range_p if n_clusters == 40 else holm["p_value"]
    assert_values(tukey, {"p_value": expected}, 1e-6, 1e-10)


def test_shared_clusters_are_invariant_to_units_and_other_columns():
    frame = simulate_clustered_groups(6, True).assign(
        k=lambda f: "k" + f["k"].astype(str), z=lambda f: f["y"] ** 2
    )
    frame["t"] = pd.to_timedelta(frame["x"], unit="D")
    table = frame.slr.contrasts(["x", "t"], ["z", "y"], by="g", cluster="k")
    expected = frame.slr.contrasts("x", "y", by="g", cluster="k")
    assert_values(table.iloc[-3:], expected.loc[:, "slope_diff":], 1e-7)


def test_perfectly_correlated_slopes_have_no_p_value():
    first = simulate_clustered_groups(8, True).query("g == 0")
    frame = pd.concat([first, first.assign(g=1, y=first["y"] + 0.1)])
    table = frame.slr.contrasts("x", "y", by="g", cluster="k")
    assert_values(table, {"slope_diff": 0, "p_value": np.nan}, atol=1e-12)


def test_compare_rejects_shared_clusters_and_suggests_contrasts():
    with pytest.raises(ValueError, match=r"6 values of `cluster`.*Use contrasts"):
        simulate_clustered_groups(6, True).slr.compare("x", "y", by="g", cluster="k")


def test_a_cluster_is_shared_only_through_rows_that_are_used():
    frame = simulate_clustered_groups(6, False)
    padded = pd.concat([frame, frame.iloc[:1].assign(g=2, y=np.nan)])
    assert_frames_close(*(f.slr.compare("x", "y", by="g", cluster="k") for f in (padded, frame)))


@pytest.mark.parametrize("function_name", ["compare", "contrasts"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": ["k", "x"]}, "one key in .cluster."),
        ({"cluster": "k", "equal_var": True}, "equal_var"),
    ],
)
def test_unsupported_cluster_options_raise(function_name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(simulate_clustered_groups(6, False).slr, function_name)("x", "y", by="g", **options)


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({"within": "k"}, "C(g):C(k)"),
        ({"within": ["k", "year"]}, "C(g):C(k) + C(g):C(year)"),
    ],
)
def test_equal_var_with_fixed_effects_matches_the_interaction_f_test(options, levels):
    frame = simulate_clustered_groups(6, True).assign(year=np.arange(90) // 18).iloc[2:]
    parallel, separate = (smf.ols(f"y ~ {levels} + {x}", frame).fit() for x in ("x", "C(g):x"))
    f, p, _ = separate.compare_f_test(parallel)
    row = frame.slr.compare("x", "y", by="g", equal_var=True, **options)
    expected = {"f_value": f, "p_value": p, "df_resid": separate.df_resid}
    expected |= {"common_slope": parallel.params["x"], "common_slope_se": parallel.bse["x"]}
    assert_values(row, expected, 1e-7)
    assert not row.columns.str.startswith("shift").any()
    test = separate.t_test("C(g)[0]:x = C(g)[1]:x")
    pair = frame.slr.contrasts("x", "y", "none", by="g", equal_var=True, **options).iloc[0]
    assert_values(pair, {"std_error": test.sd, "p_value": test.pvalue}, 1e-7)


@pytest.mark.parametrize("function_name", ["compare", "contrasts"])
def test_season_and_diff_match_their_explicit_equivalents(function_name):
    frame = simulate_groups(120).assign(t=np.arange(120)).sort_values("g", kind="stable")
    frame["t"] = frame.groupby("g").cumcount()
    call = getattr(frame.slr, function_name)
    assert_frames_close(
        call("t", "y", by="g", season=4), call("t", "y", by="g", within=frame["t"] % 4)
    )
    differences = frame.groupby("g")[["x", "y"]].diff().add_prefix("Δ").assign(g=frame["g"])
    expected = getattr(differences.slr, function_name)("Δx", "Δy", by="g")
    assert_frames_close(call("x", "y", by="g", diff=True, on="t"), expected)


@pytest.mark.parametrize(
    "second_key",
    [["u", "v"], pd.to_datetime(["2020", "2021"]), pd.period_range("2020", "2021", freq="Y")],
)
def test_mixed_type_labels_round_trip_through_parquet(second_key, tmp_path):
    pytest.importorskip("pyarrow")
    frame = simulate_groups(60, 2).assign(h=list(second_key) * 30)
    table = frame.slr.contrasts("x", "y", by=["g", "h"])
    assert (table["group_1"] == (0, second_key[0])).sum() == 3
    assert table["group_2"].str[0].tolist() == [0, 1, 1, 1, 1, 1]
    pd.concat([table, table[table["p_value"] > 0]]).to_parquet(tmp_path / "pairs.parquet")
    saved = pd.read_parquet(tmp_path / "pairs.parquet")
    assert saved["group_1"].iloc[0].tolist() == ["0", str(second_key[0])]


def test_contrasts_exclude_a_single_cluster_group_with_a_warning():
    frame = simulate_clustered_groups(6, False).assign(k=lambda f: f["k"].where(f["g"] > 0, -1))
    with pytest.warns(slr.FitWarning, match=r"undefined_se.*removing one level"):
        assert len(frame.slr.contrasts("x", "y", by="g", cluster="k")) == 1
