"""Inference of the non-OLS estimators, compared with references built from docs/statistics.md."""

import numpy as np
import pandas as pd
import pytest
from reference_band import assert_band_equal, compute_rank_band
from scipy import optimize, stats
from support import assert_values

import pandas_slr as slr
from pandas_slr._regression.estimators import median_line

Z = stats.norm.ppf(0.975)
AT = np.array([-5.0, 2.0, 20.0, 150.0])


def simulate_assay(n, seed=0, decimals=9):
    """Simulate two assays of a value in [1, 100], each with a relative error of 8%."""
    rng = np.random.default_rng(seed)
    true = 10 ** rng.uniform(0, 2, n)
    x, y = true * rng.normal(1, 0.08, (2, n))
    return pd.DataFrame({"x": x, "y": 1.1 * y, "level": np.arange(n) % 3}).round(decimals)


@pytest.mark.parametrize("method", ["theil-sen", "passing-bablok"])
@pytest.mark.parametrize(("n", "decimals"), [(12, 9), (31, 9), (60, 1), (150, 0), (200, 9)])
@pytest.mark.parametrize("direction", [1, -1])
def test_rank_band_matches_the_reference(method, n, decimals, direction):
    frame = simulate_assay(n, n, decimals).assign(y=lambda f: direction * f["y"])
    x, y = frame["x"].to_numpy(), frame["y"].to_numpy()
    fit = frame.slr.fit("x", "y", method=method, se="classical").iloc[0]
    sort_key = x if method == "theil-sen" else x + direction * y
    assert_band_equal(
        frame.slr.predict("x", "y", AT, method=method, se="classical"),
        *compute_rank_band(x, y, fit, sort_key, AT),
    )
    intercept_se = compute_rank_band(x, y, fit, sort_key, 0.0)[1]
    slope_se = (fit["slope_high"] - fit["slope_low"]) / (2 * Z)
    assert_values(fit, {"intercept_se": intercept_se, "slope_se": slope_se}, 1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_homoskedastic_band_matches_the_reference_at_level_80(seed):
    """The estimated variance of S is often below Kendall's here, so the lower limit applies."""
    x, y = np.random.default_rng(seed).normal(size=(2, 25))
    frame, options = (
        pd.DataFrame({"x": x, "y": y}),
        {"method": "theil-sen", "se": "classical", "level": 0.8},
    )
    fit = frame.slr.fit("x", "y", **options).iloc[0]
    expected = compute_rank_band(x, y, fit, x, AT, z=stats.norm.ppf(0.9))
    assert_band_equal(frame.slr.predict("x", "y", AT, **options), *expected, level=0.8)


def test_band_correlation_is_clipped():
    x, y = (
        np.arange(1.0, 13.0),
        np.array([0, 9, -57, -112, -339, 1036, -2436, -3733, -8015, 21267, 9893, 1356]),
    )
    frame = pd.DataFrame({"x": x, "y": y})
    expected = compute_rank_band(
        x, y, frame.slr.fit("x", "y", method="theil-sen", se="classical").iloc[0], x, AT
    )
    assert_band_equal(
        frame.slr.predict("x", "y", AT, method="theil-sen", se="classical"), *expected
    )


def test_two_row_level_has_infinite_fitted_se():
    frame = simulate_assay(40).assign(level=lambda f: f.index < 2)
    table = frame.slr.predict("x", "y", 5, method="theil-sen", within="level")
    assert np.isinf(table["fitted_se"]).tolist() == [False, True]


def test_band_with_fixed_effects_matches_the_reference():
    frame, options = (
        simulate_assay(50),
        {"method": "theil-sen", "within": "level", "se": "classical"},
    )
    x, y, level = frame.to_numpy().T
    expected = compute_rank_band(x, y, frame.slr.fit("x", "y", **options).iloc[0], x, AT, level)
    table = frame.slr.predict("x", "y", pd.DataFrame({"x": AT, "level": 0}), **options)
    assert_band_equal(table, *expected)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["theil-sen", "passing-bablok"])
def test_subsampled_scores_approximate_the_band(method, monkeypatch):
    frame = simulate_assay(4_000)
    expected = frame.slr.predict("x", "y", AT, method=method)[["fitted_se"]]
    monkeypatch.setattr(median_line, "_MAX_SCORE_ROWS", 1_500)
    assert_values(frame.slr.predict("x", "y", AT, method=method), expected, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["theil-sen", "passing-bablok"])
@pytest.mark.parametrize("design", ["equal", "proportional", "miscoded"])
def test_rank_band_has_pointwise_coverage(method, design):
    rng, shape = np.random.default_rng(0), (2_000, 30)
    true = 10 ** rng.uniform(0, 2, shape)
    sd = 0.05 * true if design == "proportional" else 0.5
    x = true + sd * rng.normal(size=shape) * (method == "passing-bablok")
    if design == "miscoded":
        x[:, 0] = 9999
    frame = pd.DataFrame({"x": x.ravel(), "y": rng.normal(true, sd).ravel()})
    table = frame.slr.predict("x", "y", [0, 1, 3, 10, 30, 100], by=frame.index // 30, method=method)
    is_covered = table["x"].between(table["conf_low"], table["conf_high"])
    assert is_covered.groupby(table["x"]).mean().min() >= 0.9
    required_width = (table["fitted"] - table["x"]).abs().groupby(table["x"]).quantile(0.95)
    assert (
        (table["conf_high"] - table["fitted"]).groupby(table["x"]).median() < 1.7 * required_width
    ).all()


def test_passing_bablok_intercept_uses_the_band_only_within_the_x_range():
    frame, options = simulate_assay(40), {"method": "passing-bablok", "stats": "all"}
    band = frame.slr.predict("x", "y", 20, method="passing-bablok").iloc[0]
    expected = {"intercept_low": band["conf_low"], "intercept_high": band["conf_high"]}
    assert_values(frame.slr.fit("x", "y", origin=20, **options), expected)
    fit = frame.slr.fit("x", "y", origin=500, **options).iloc[0]
    intercepts = frame["y"] - fit["slope_low"] * (frame["x"] - 500)
    assert_values(fit, {"intercept_low": intercepts.median()})


def test_sen_variance_is_bounded_below_by_a_fraction_of_kendall_variance():
    rng, n, n_floored = np.random.default_rng(0), 60, 0
    for _ in range(10):
        x = np.where(rng.random(n) < 0.7, 0, rng.normal(size=n))
        y = np.where(rng.random(n) < 0.7, 0, rng.normal(size=n)) + 3 * x * (rng.random(n) < 0.8)
        t, u = (np.unique(values, return_counts=True)[1] for values in (x, y))
        sen_variance = (
            n * (n - 1) * (2 * n + 5) - sum(k * (k - 1) * (2 * k + 5) for k in [*t, *u])
        ) / 18
        kendall_variance = sen_variance + (t @ (t - 1)) * (u @ (u - 1)) / (2 * n * (n - 1))
        kendall_variance += (
            (t * (t - 1) @ (t - 2)) * (u * (u - 1) @ (u - 2)) / (9 * n * (n - 1) * (n - 2))
        )
        n_floored += sen_variance < 0.9 * kendall_variance
        dx, dy = x[:, None] - x, y[:, None] - y
        slopes, span = (
            np.sort(dy[dx > 0] / dx[dx > 0]),
            Z * np.sqrt(max(sen_variance, 0.9 * kendall_variance)),
        )
        expected = {
            "slope_low": slopes[round((len(slopes) - span) / 2) - 1],
            "slope_high": slopes[round((len(slopes) + span) / 2)],
        }
        assert_values(
            pd.DataFrame({"x": x, "y": y}).slr.fit("x", "y", method="theil-sen", se="classical"),
            expected,
        )
    assert n_floored >= 3


def test_slope_se_is_nan_for_decimal_ties_but_not_for_a_nearly_exact_fit():
    x = np.arange(40) / 10
    tied = pd.DataFrame({"x": x, "y": np.round(0.7 * x + (np.arange(40) % 15 == 7), 2)})
    assert tied.slr.fit("x", "y", method="theil-sen")["slope_se"].isna().all()
    noise = np.random.default_rng(0).normal(size=40)
    table, expected = (
        pd.DataFrame({"x": x, "y": y}).slr.fit("x", "y", method="theil-sen", se="classical")
        for y in (x + 2e-12 * noise, noise)
    )
    assert_values(table, 2e-12 * expected[["slope_se"]], 0.01)


def test_sma_band_uses_the_sma_residual_variance():
    frame = simulate_assay(15)
    x, y = frame["x"], frame["y"]
    slope = y.std() / x.std()
    variance = ((y - y.mean() - slope * (x - x.mean())) ** 2).sum() / 13
    slope_se = slope * np.sqrt((1 - x.corr(y) ** 2) / 13)
    se = np.sqrt(variance / 15 + (slope_se * (AT - x.mean())) ** 2)
    table = frame.slr.predict("x", "y", AT, method="sma", se="classical")
    assert_band_equal(table, y.mean() + slope * (AT - x.mean()), se, 13)


def test_sma_null_of_opposite_sign_uses_the_correlation_test():
    frame = simulate_assay(15)
    table = frame.slr.fit("x", "y", method="sma", se="classical", null_slope=-1.1)
    assert_values(table, {"p_value": stats.pearsonr(frame["x"], frame["y"]).pvalue})


def test_exact_sma_fit_has_nan_p_value_at_the_fitted_slope():
    frame = pd.DataFrame({"x": np.arange(9.0)}).assign(y=lambda f: 1 + 0.3 * f["x"])
    for null_slope, p_value in ((0.3 * (1 + 1e-15), np.nan), (0.31, 0.0)):
        table = frame.slr.fit("x", "y", method="sma", null_slope=null_slope)
        assert_values(table, {"p_value": p_value})


def solve_deming(x, y, ratio):
    (sxx, sxy), (_, syy) = np.cov(x, y)
    excess = syy - ratio**2 * sxx
    slope = (excess + np.sqrt(excess**2 + 4 * ratio**2 * sxy**2)) / (2 * sxy)
    return np.array([y.mean() - slope * x.mean(), slope])


def test_log_deming_matches_the_jackknife_with_errors_at_the_geometric_mean():
    frame, n = simulate_assay(15), 15
    x, y = frame["x"].to_numpy(), np.log(frame["y"].to_numpy())
    ratio = (3 / stats.gmean(frame["y"])) / 5
    intercept, slope = solve_deming(x, y, ratio)
    leave_one_out = np.array(
        [solve_deming(np.delete(x, i), np.delete(y, i), ratio) for i in range(n)]
    )
    intercept_se, slope_se = leave_one_out.std(axis=0) * np.sqrt(n - 1)
    table = frame.slr.fit("x", "y", method="deming", xerr=5, yerr=3, logy=True)
    assert_values(table, dict(zip(("slope", "slope_se"), (slope, slope_se), strict=True)))
    assert_values(table, {"intercept": intercept, "intercept_se": intercept_se})

    x, y = np.log(frame["x"].to_numpy()), frame["y"].to_numpy()
    table = frame.slr.fit("x", "y", method="deming", xerr=5, yerr=3, logx=True)
    assert_values(table, {"slope": solve_deming(x, y, 3 / (5 / stats.gmean(frame["x"])))[1]})


def solve_quantile_lp(design, y, w, q):
    bounds = np.column_stack([(q - 1) * w, q * w])
    return -optimize.linprog(-y, A_eq=design.T, b_eq=[0, 0], bounds=bounds).eqlin.marginals


@pytest.mark.parametrize(("n", "q"), [(10, 0.5), (41, 0.3), (51, 0.9), (260, 0.02)])
def test_quantile_covariance_matches_the_reference_sandwich(n, q):
    frame, w = simulate_assay(n), np.random.default_rng(0).uniform(0.5, 2, n)
    design, y, z = np.column_stack([np.ones(n), frame["x"]]), frame["y"], stats.norm.ppf(q)
    h = n ** (-1 / 3) * Z ** (2 / 3) * (1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1)) ** (1 / 3)
    while q - h < 0 or q + h > 1:
        h /= 2
    gaps = design @ (
        solve_quantile_lp(design, y, w, q + h) - solve_quantile_lp(design, y, w, q - h)
    )
    density = np.divide(2 * h, gaps, out=np.zeros(n), where=gaps > 1e-9)
    bread = np.linalg.inv(design.T * w * density @ design)
    covariance = q * (1 - q) * bread @ (design.T * w**2 @ design) @ bread
    at = np.column_stack([np.ones(len(AT)), AT])
    se = np.sqrt(np.diag(at @ covariance @ at.T))
    table = frame.slr.predict("x", "y", AT, method="quantile", se="nid", quantile=q, weights=w)
    assert_band_equal(table, at @ solve_quantile_lp(design, y, w, q), se, n - 2)


def test_quantile_se_requires_five_tail_rows():
    frames = [simulate_assay(n) for n in (49, 50)]
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        tables = [frame.slr.fit("x", "y", method="quantile", quantile=0.9) for frame in frames]
    assert pd.concat(tables)["slope_se"].isna().tolist() == [True, False]
