"""Tail probabilities and adjusted p-values, against brute-force definitions."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

from pandas_slr._distributions import distributions
from pandas_slr._distributions.multiplicity import adjust_p_values, compute_tukey_p_values
from pandas_slr._distributions.studentized_range import (
    compute_studentized_range_isf,
    compute_studentized_range_sf,
)


def compute_holm_by_closed_testing(p):
    """Return each hypothesis' maximum Bonferroni p-value over the subsets that contain it."""
    sizes = range(1, len(p) + 1)
    sets = [list(s) for size in sizes for s in itertools.combinations(range(len(p)), size)]
    return [min(1, max(len(s) * p[s].min() for s in sets if i in s)) for i in range(len(p))]


def compute_fdr_by_thresholds(p):
    """Return each hypothesis' minimum estimated FDR over the thresholds that reject it."""
    return [
        min(len(p) * threshold / (p <= threshold).sum() for threshold in p if threshold >= value)
        for value in p
    ]


@pytest.mark.parametrize(
    ("method", "reference"),
    [("holm", compute_holm_by_closed_testing), ("fdr", compute_fdr_by_thresholds)],
)
def test_adjusted_p_values_handle_ties_and_nan(method, reference):
    rng = np.random.default_rng(0)
    for _ in range(40):
        p = rng.choice([0, 0.001, 0.01, 0.02, 0.04, 0.3, 0.6, 1, np.nan], 7)
        tested, expected = ~np.isnan(p), np.full(7, np.nan)
        expected[tested] = reference(p[tested])
        np.testing.assert_allclose(adjust_p_values(p, method), expected, rtol=1e-14)


def test_tukey_uses_each_contrasts_df():
    t, df = np.array([-3.1, 0.4, 2.2, np.nan, np.inf]), np.array([4.5, 30, 11, 5, 5])
    p = 2 * stats.t.sf(np.abs(t), df)
    expected = [*stats.studentized_range.sf(np.sqrt(2) * np.abs(t[:3]), 4, df[:3]), np.nan, 0]
    np.testing.assert_allclose(compute_tukey_p_values(p, t, 4, df), expected, rtol=1e-8)
    np.testing.assert_array_equal(compute_tukey_p_values(p, t, 2, df), p)


@pytest.mark.parametrize(
    "df",
    [np.geomspace(1, 500, 50), np.full(1_500, 7.0), np.geomspace(2, 50, 1_500)],
    ids=["integrated", "spline in q", "spline in q and df"],
)
def test_the_range_of_two_means_is_a_t_test_far_into_the_tail(df):
    q = np.random.default_rng(0).permutation(np.geomspace(0.01, 40, len(df)))
    expected = 2 * stats.t.sf(q / np.sqrt(2), df)
    np.testing.assert_allclose(compute_studentized_range_sf(q, 2, df), expected, rtol=1e-6)


@pytest.mark.parametrize("k", [3, 30, 2_000])
@pytest.mark.parametrize(
    "df", [[1.0, 4, np.inf], np.geomspace(10, 1e5, 30)], ids=["solved", "interpolated"]
)
def test_range_quantile_inverts_the_tail(k, df):
    for tail in (0.9, 0.05, 1e-6):
        q = compute_studentized_range_isf(tail, k, np.array(df))
        np.testing.assert_allclose(compute_studentized_range_sf(q, k, np.array(df)), tail, 1e-5)


def test_power_at_a_huge_noncentrality_is_a_chi_squared_tail():
    """With 1 df, s is half-normal. SciPy's series takes a minute for these values."""
    delta = np.array([-1e7, 1e5, 1e7, 1e9])
    power = distributions.compute_t_power(delta, np.ones(4), 1e-8, "greater")
    np.testing.assert_allclose(power, stats.halfnorm.cdf(delta / stats.t.isf(1e-8, 1)), 1e-7)


def test_t_to_z_matches_scipy_alexandergovern():
    rng = np.random.default_rng(0)
    samples = [rng.normal(mean, 1, size) for mean, size in [(9, 3), (0, 4), (1, 9), (0, 40)]]
    means, errors = np.array([[value.mean(), stats.sem(value)] for value in samples]).T
    t = (means - np.average(means, weights=errors**-2)) / errors
    z = distributions.convert_t_to_z(t, np.array([len(value) - 1.0 for value in samples]))
    assert (z**2).sum() == pytest.approx(stats.alexandergovern(*samples).statistic, rel=1e-12)


@pytest.mark.parametrize(
    ("df", "rtol"), [(1, 1e-9), (1.9, 1e-9), (2, 2e-3), (5, 1e-5), (100, 1e-9), (np.inf, 1e-9)]
)
def test_t_to_z_preserves_the_tail_probability(df, rtol):
    t = np.linspace(-6, 6, 24)
    with np.errstate(invalid="ignore"):
        z = distributions.convert_t_to_z(t, np.full(len(t), df))
    np.testing.assert_allclose(z, stats.norm.isf(stats.t.sf(np.abs(t), df)), rtol)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("df", [2.0, 17.0])
def test_power_matches_numerical_integration(alternative, df):
    critical = stats.t.isf(0.05 if alternative == "two-sided" else 0.1, df)

    def compute_power(delta):
        def evaluate_integrand(s):
            above, below = stats.norm.sf(critical * s - delta), stats.norm.sf(critical * s + delta)
            probability = {"two-sided": above + below, "less": below, "greater": above}[alternative]
            return probability * stats.chi.pdf(s, df, scale=df**-0.5)

        return integrate.fixed_quad(evaluate_integrand, 0, 8, n=400)[0]

    deltas = np.array([-1e6, -2.5, 0, 0.7, 4, 1e6])
    actual = distributions.compute_t_power(deltas, np.full(len(deltas), df), 0.1, alternative)
    np.testing.assert_allclose(actual, [compute_power(delta) for delta in deltas], atol=1e-9)


@pytest.mark.parametrize("size", [5, 40_000], ids=["serial", "threaded"])
def test_tails_and_quantiles_equal_scipys(size):
    rng = np.random.default_rng(0)
    t, df = rng.normal(0, 3, size), rng.choice([1, 2.5, 30], size)
    pairs = [
        (distributions.compute_t_p_value(t, df), 2 * stats.t.sf(np.abs(t), df)),
        (distributions.compute_t_p_value(t, df, "less"), stats.t.cdf(t, df)),
        (distributions.compute_t_p_value(t, df, "greater"), stats.t.sf(t, df)),
        (distributions.compute_t_critical(df, 0.025), stats.t.isf(0.025, df)),
        (distributions.compute_f_p_value(t * t, df + 1, df), stats.f.sf(t * t, df + 1, df)),
        *(
            (distributions.compute_chi2_p_value(t * t, k), stats.chi2.sf(t * t, k))
            for k in (1, 2, 3)
        ),
    ]
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, rtol=1e-10)
