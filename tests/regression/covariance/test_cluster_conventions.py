"""Clustered standard errors against dense-matrix references written from docs/statistics.md."""

import numpy as np
import pandas as pd
import pytest
from support import assert_values
from test_panels import KEYS, simulate_panel


def make_dummies(values):
    return pd.get_dummies(values, dtype=float).to_numpy()


def compute_reference_cr2(frame, within, cluster):
    """Compute CR2 for levels that span clusters: scale each cell mean, then each cluster score."""
    root = np.sqrt(frame["w"].to_numpy())
    design = root[:, None] * np.hstack([make_dummies(frame[key]) for key in within])
    annihilator = np.eye(len(frame)) - design @ np.linalg.pinv(design)
    x, y = (
        annihilator @ (root * frame["x"].to_numpy()),
        annihilator @ (root * frame["y"].to_numpy()),
    )
    sxx = x @ x
    e = y - x * (x @ y) / sxx
    variance, absorbed, influence_vectors = 0.0, 0.0, []
    for rows in make_dummies(frame[cluster]).T:
        cluster_x = rows * x
        scaled = cluster_x.copy()
        for level in np.hstack([make_dummies(frame[key]) for key in within]).T:
            cell = rows * level * root
            h = cell @ cell / (level @ root**2)
            if 0 < h < 1 - 1e-12:
                scaled += (1 / np.sqrt(1 - h) - 1) * cell * (cell @ cluster_x) / (cell @ cell)
                absorbed += h * (cell @ cluster_x) ** 2 / (cell @ cell) / sxx
        leverage = (scaled @ cluster_x) ** 2 / (cluster_x @ cluster_x) / sxx
        variance += (scaled @ e) ** 2 / (1 - leverage) / sxx**2
        influence_vectors.append(
            (cluster_x - x * (cluster_x @ cluster_x) / sxx)
            / np.sqrt(1 - cluster_x @ cluster_x / sxx)
        )
    gram = np.array(influence_vectors) @ np.transpose(influence_vectors)
    satterthwaite = np.trace(gram) ** 2 / np.sum(gram**2)
    return {"slope_se": np.sqrt(variance), "df_test": satterthwaite * (1 - absorbed)}


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("within", "cluster"), [(["year"], "firm"), (KEYS, "firm"), (KEYS, "year"), (KEYS, "state")]
)
def test_cr2_where_levels_span_clusters(within, cluster):
    frame = simulate_panel(seed=5).assign(state=lambda f: f["firm"] % 5)
    fit = frame.slr.fit("x", "y", within=within, cluster=cluster, weights="w")
    assert_values(fit, compute_reference_cr2(frame, within, cluster))


def compute_reference_cr1(frame, *keys):
    """Return the coefficients' covariance by the intersection of `keys`, and the cluster count."""
    design = np.column_stack([np.ones(len(frame)), frame["x"]])
    bread = np.linalg.pinv(design)
    e = frame["y"].to_numpy() - design @ bread @ frame["y"].to_numpy()
    scores = (bread * e) @ make_dummies(frame.groupby(list(keys)).ngroup())
    return scores @ scores.T * (len(frame) - 1) / (len(frame) - 2), scores.shape[1]


@pytest.mark.slow
def test_non_positive_two_way_variances_use_the_one_way_fallback():
    def compute_center_variance(covariance):
        return covariance[0, 0] - covariance[0, 1] ** 2 / covariance[1, 1]

    observed_cases = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        frame = simulate_panel(5, 4, 1.0).assign(x=rng.normal(size=20), y=rng.normal(size=20))
        (first, g1), (second, g2) = (
            compute_reference_cr1(frame, "firm"),
            compute_reference_cr1(frame, "year"),
        )
        combined = (
            (first + second - compute_reference_cr1(frame, *KEYS)[0])
            * min(g1, g2)
            / (min(g1, g2) - 1)
        )
        one_way = first * g1 / (g1 - 1), second * g2 / (g2 - 1)
        observed_cases.add((combined[1, 1] > 0, compute_center_variance(combined) > 0))
        if combined[1, 1] <= 0:
            combined = max(one_way, key=lambda covariance: covariance[1, 1])
        center_variance = (
            compute_center_variance(combined)
            if compute_center_variance(combined) > 0
            else max(map(compute_center_variance, one_way))
        )
        expected = {
            "slope_se": np.sqrt(combined[1, 1]),
            "intercept_se": np.sqrt(center_variance + combined[0, 1] ** 2 / combined[1, 1]),
            "df_test": 3,
            "n_clusters": 4,
        }
        assert_values(frame.slr.fit("x", "y", cluster=KEYS), expected)
    assert observed_cases >= {(True, True), (True, False), (False, True)}


def test_singletons_do_not_count_as_clusters():
    frame = simulate_panel()
    singletons = pd.DataFrame(
        {"firm": [90, 91, 91], "year": [2001, 2002, 1900], "x": 1.0, "y": [3, 1, 2]}
    )
    for within, extra in (("firm", singletons[:2]), (KEYS, singletons)):
        options = {"within": within, "cluster": "firm", "se": "CR1"}
        expected = frame.slr.fit("x", "y", **options)[["slope_se", "p_value", "n_clusters"]]
        assert_values(pd.concat([frame, extra]).slr.fit("x", "y", **options), expected)


@pytest.mark.parametrize("se", ["CR1", "CR2"])
def test_contrast_with_the_negated_group_has_twice_the_standard_error(se):
    frame = simulate_panel()
    combined = pd.concat([frame.assign(g=0), frame.assign(g=1, y=-frame["y"])])
    slope_se = frame.slr.fit("x", "y", cluster="firm", se=se)["slope_se"]
    assert_values(
        combined.slr.contrasts("x", "y", by="g", cluster="firm", se=se), {"std_error": 2 * slope_se}
    )
