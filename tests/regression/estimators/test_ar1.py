"""The AR(1) estimator, compared with dense GLS and grid search."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import assert_values, read_case_options, read_shared_csv, read_shared_json

import pandas_slr as slr


class DenseGLS:
    """Reference generalized least squares with the dense correlation ρ^|s − t|."""

    def __init__(self, rows, season, rho):
        self.t, self.y, self.rho, self.season = (
            rows["t"].to_numpy(),
            rows["y"].to_numpy(),
            rho,
            season,
        )
        self.levels = np.unique(self.t % season)
        self.X = self.build_design(rows["x"].to_numpy(), self.t)
        correlation = self.compute_correlation(self.t)
        self.precision = np.linalg.inv(correlation)
        information = self.X.T @ self.precision @ self.X
        self.beta = np.linalg.solve(information, self.X.T @ self.precision @ self.y)
        self.residuals, self.df = self.y - self.X @ self.beta, len(self.t) - len(self.beta)
        self.variance = self.residuals @ self.precision @ self.residuals / self.df
        self.covariance = self.variance * np.linalg.inv(information)
        determinants = np.linalg.slogdet(correlation)[1] + np.linalg.slogdet(information)[1]
        self.log_likelihood = -(self.df * np.log(self.variance) + determinants) / 2

    def build_design(self, x, t):
        return np.column_stack([x, (t % self.season)[:, None] == self.levels])

    def compute_correlation(self, t):
        return self.rho ** np.abs(t[:, None] - self.t)

    def predict_trend(self, t):
        design = self.build_design(t, t)
        return design @ self.beta, np.sqrt(np.diag(design @ self.covariance @ design.T))

    def compute_forecast(self, t):
        """Return Goldberger's predictor at `t` and its standard error, using all rows."""
        correlation = self.compute_correlation(t)
        weights = correlation @ self.precision
        adjusted_design = self.build_design(t, t) - weights @ self.X
        variance = self.variance * (1 - np.sum(weights * correlation, axis=1))
        variance += np.diag(adjusted_design @ self.covariance @ adjusted_design.T)
        return self.predict_trend(t)[0] + weights @ self.residuals, np.sqrt(variance)


def compute_satterthwaite_df(rows, season, rho):
    """Return the documented degrees of freedom, and whether the random-walk limit applies."""
    before, at, after = (
        DenseGLS(rows, season, np.tanh(np.arctanh(rho) + d)) for d in (-0.01, 0, 0.01)
    )
    gradient = np.log(after.covariance[0, 0] / before.covariance[0, 0]) / 0.02
    information = (2 * at.log_likelihood - before.log_likelihood - after.log_likelihood) / 0.01**2
    df = max(2 / (2 / at.df + gradient**2 / information), 1)
    random_walk_variance = DenseGLS(rows, season, 1 - 1e-6).covariance[0, 0]
    max_t = stats.t.ppf(0.975, at.df) * np.sqrt(max(random_walk_variance / at.covariance[0, 0], 1))
    if stats.t.ppf(0.975, df) <= max_t:
        return df, False
    return optimize.brentq(lambda df: stats.t.ppf(0.975, df) - max_t, 1, at.df + 1), True


def simulate_series(rng, gaps, rho, season=1):
    t, errors = np.cumsum(gaps), rng.normal(size=len(gaps))
    for i in range(1, len(t)):
        phi = rho ** gaps[i]
        errors[i] = phi * errors[i - 1] + np.sqrt(1 - phi**2) * errors[i]
    return pd.DataFrame(
        {"t": t, "x": t, "y": 0.1 * t + rng.normal(size=season)[t % season] + errors}
    )


def draw_gaps(rng, n, max_gap):
    """Draw `n` gaps, of which under half exceed 1, so that the median is 1."""
    gaps = np.ones(n, int)
    gaps[rng.choice(np.arange(1, n), (n - 2) // 3, replace=False)] = rng.integers(
        1, max_gap + 1, (n - 2) // 3
    )
    return gaps


def simulate_panel(season, max_gap):
    rng = np.random.default_rng(season + max_gap)
    return pd.concat(
        simulate_series(rng, draw_gaps(rng, 3 * season + n, max_gap), rho, season).assign(g=g)
        for g, (n, rho) in enumerate([(40, -0.7), (25, 0.0), (60, 0.6), (30, 0.85), (20, 0.7)])
    )


def make_options(season):
    return {"method": "ar1", "by": "g"} | ({"season": season} if season > 1 else {})


DESIGNS = [(1, 1), (1, 9), (2, 1), (4, 1), (7, 3), (12, 30)]


@pytest.mark.slow
@pytest.mark.parametrize(("season", "max_gap"), DESIGNS)
def test_slope_se_and_df_match_dense_gls(season, max_gap, engine):
    frame = simulate_panel(season, max_gap)
    options = make_options(season) | {"se": "classical"}
    table = frame.sample(frac=1, random_state=0).slr.fit("x", "y", on="t", **options)
    for (_, rows), (_, actual) in zip(frame.groupby("g"), table.iterrows(), strict=True):
        dense = DenseGLS(rows, season, actual["rho"])
        se = np.sqrt(dense.covariance[0, 0])
        assert_values(
            actual, {"slope": dense.beta[0], "slope_se": se, "sigma": dense.variance**0.5}, 1e-7
        )
        df = (
            compute_satterthwaite_df(rows, season, actual["rho"])[0]
            if actual["rho"] < 0.999
            else dense.df
        )
        assert_values(actual, {"slope_high": actual["slope"] + stats.t.ppf(0.975, df) * se}, 1e-3)


def test_interval_is_no_wider_than_that_of_a_random_walk():
    rng = np.random.default_rng(0)
    frame = pd.concat(simulate_series(rng, np.ones(15, int), 0.7).assign(g=g) for g in range(30))
    table = frame.slr.fit("x", "y", method="ar1", by="g").query("rho < 0.99")
    df, limited = zip(
        *(
            compute_satterthwaite_df(frame[frame["g"] == row.g], 1, row.rho)
            for row in table.itertuples()
        ),
        strict=True,
    )
    assert 3 < sum(limited) < len(limited) - 3
    critical = (table["slope_high"] - table["slope"]) / table["slope_se"]
    assert_values({"t": critical}, {"t": stats.t.ppf(0.975, df)}, 1e-3)


@pytest.mark.parametrize(("season", "max_gap"), DESIGNS)
def test_trend_and_forecast_match_dense_gls(season, max_gap):
    frame, options = simulate_panel(season, max_gap), make_options(season) | {"se": "classical"}
    rhos = frame.slr.fit("x", "y", **options)["rho"]
    ahead = frame.slr.predict("x", "y", ahead=14, **options)
    in_sample = frame.slr.predict("x", "y", frame[["g", "x"]], **options)
    for g, rows in frame.groupby("g"):
        dense = DenseGLS(rows, season, rhos[g])
        fitted, se = dense.predict_trend(dense.t)
        se = se if rhos[g] < 0.999 else np.full(len(se), np.nan)
        assert_values(in_sample[in_sample["g"] == g], {"fitted": fitted, "fitted_se": se}, 1e-6)
        fitted, se = dense.compute_forecast(dense.t[-1] + np.arange(1, 15))
        margin = stats.t.ppf(0.975, dense.df) * se
        expected = {"fitted": fitted, "pred_low": fitted - margin, "pred_high": fitted + margin}
        assert_values(ahead[ahead["g"] == g], expected, 1e-6)


def test_random_walk_has_a_forecast_but_no_intercept_se():
    y = np.random.default_rng(1).normal(size=60).cumsum().cumsum()
    frame, diffs = pd.DataFrame({"x": np.arange(60), "y": y}), np.diff(y)
    row = frame.slr.fit("x", "y", method="ar1").iloc[0]
    assert np.isnan(row["intercept_se"])
    assert_values(row, {"slope": diffs.mean(), "slope_se": stats.sem(diffs)}, 1e-3)
    h = np.arange(1, 6)
    margin = stats.t.ppf(0.975, 58) * diffs.std(ddof=1) * np.sqrt(h + h**2 / 59)
    table = frame.slr.predict("x", "y", ahead=5, method="ar1")
    assert_values(table, {"fitted": y[-1] + h * diffs.mean()}, 1e-4)
    assert_values({"margin": table["pred_high"] - table["fitted"]}, {"margin": margin}, 1e-3)


def test_intercept_se_is_nan_if_endpoint_correlation_exceeds_the_threshold():
    walks = np.random.default_rng(0).normal(size=(2000, 30)).cumsum(axis=1)
    frame = pd.DataFrame({"g": np.repeat(range(2000), 30), "y": walks.ravel()})
    table = frame.slr.fit(None, "y", method="ar1", by="g")
    correlation = table["rho"] ** 30
    assert correlation.between(0.8, 0.9).any()
    assert correlation.between(0.9, 0.99).any()
    assert table["intercept_se"].isna().equals(correlation > 0.9)


def test_random_walk_is_detected_across_a_long_gap():
    t, gaps = np.r_[0:15, 100_000:100_015], np.r_[np.ones(14), 99_986, np.ones(14)]
    diffs = np.sqrt(gaps) * np.random.default_rng(3).normal(size=29)
    frame = pd.DataFrame({"t": t, "x": np.sin(t), "y": np.r_[0, diffs.cumsum()]})
    frame.loc[15:, "y"] += 5000
    row = frame.slr.fit("x", "y", method="ar1", on="t").iloc[0]
    dx, dy = np.diff(frame["x"]), np.diff(frame["y"])
    assert np.isnan(row["intercept_se"])
    assert_values(row, {"slope": np.sum(dx * dy / gaps) / np.sum(dx * dx / gaps)}, 1e-3)


@pytest.mark.parametrize("rho", [0.7, -0.7])
def test_fractional_horizon_uses_the_real_part_of_the_power(rho):
    rows = simulate_series(np.random.default_rng(0), np.ones(40, int), rho)
    dense = DenseGLS(rows, 1, rows.slr.fit("x", "y", method="ar1")["rho"][0])
    h = np.array([0.25, 0.999, 1.001, 2.5])
    expected = dense.predict_trend(np.array([40]))[0] + h * dense.beta[0]
    expected += (complex(dense.rho) ** h).real * dense.residuals[-1]
    assert_values(rows.slr.predict("x", "y", 40 + h, method="ar1"), {"fitted": expected})


def test_group_with_many_distinct_gaps_matches_its_separate_fit():
    rng = np.random.default_rng(0)
    group_gaps = [draw_gaps(rng, 150, 60), *np.ones((20, 10), int)]
    frame = pd.concat(
        simulate_series(rng, gaps, 0.6).assign(g=g) for g, gaps in enumerate(group_gaps)
    )
    separate = pd.concat(rows.slr.fit("x", "y", method="ar1") for _, rows in frame.groupby("g"))
    grouped = frame.slr.fit("x", "y", method="ar1", by="g")
    assert_values(grouped, separate[["slope", "slope_se", "rho"]], 1e-7)


def test_300_seasons_match_dense_gls():
    rng = np.random.default_rng(0)
    rows = simulate_series(rng, draw_gaps(rng, 700, 2), 0.6, 300)
    actual = rows.slr.fit("x", "y", method="ar1", season=300).iloc[0]
    dense = DenseGLS(rows, 300, actual["rho"])
    assert_values(actual, {"slope": dense.beta[0], "slope_se": dense.covariance[0, 0] ** 0.5})


def test_exact_or_short_series_keeps_the_ols_line(five_row_frame):
    exact = five_row_frame.assign(y=2 * five_row_frame["x"]).slr.predict(
        "x", "y", ahead=1, method="ar1", on="x"
    )
    assert_values(exact, {"fitted": 12, "pred_low": 12, "pred_high": 12})
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        short = five_row_frame[:4].slr.predict("x", "y", ahead=1, method="ar1", on="x")
    assert_values(short, {"fitted": 4, "pred_low": np.nan})


def compute_log_likelihoods(t, x, y, season, rho):
    """Compute the restricted log-likelihood by whitening, of shape (n_series, n_rho)."""
    phi = rho[..., None] ** np.diff(t, prepend=t[:, :1])[:, None]
    phi[..., 0] = 0
    columns = np.dstack([(t % season)[..., None] == np.arange(season), x, y])[:, None]
    whitened = columns - phi[..., None] * np.roll(columns, 1, axis=2)
    whitened /= np.sqrt(1 - phi**2)[..., None]
    logs = np.log(np.abs(np.diagonal(np.linalg.qr(whitened, "r"), axis1=-2, axis2=-1)))
    df = t.shape[1] - season - 1
    return -df * logs[..., -1] - logs[..., :-1].sum(-1) - np.log1p(-(phi**2)).sum(-1) / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "season", "max_gap"), [(5, 1, 1), (7, 1, 4), (12, 1, 99), (11, 2, 6)]
)
def test_optimizer_finds_the_global_maximum(n, season, max_gap):
    """Short heavy-tailed series often have a multimodal likelihood."""
    rng, n_sets = np.random.default_rng(n), 1000
    gaps = np.array([draw_gaps(rng, n, max_gap) for _ in range(n_sets)])
    t = gaps.cumsum(axis=1)
    x = t if season > 1 else rng.normal(size=t.shape).cumsum(axis=1)
    y, rho = rng.standard_t(2, t.shape), rng.choice([-0.95, -0.5, 0, 0.5, 0.95, 1], n_sets)
    for i in range(1, n):
        y[:, i] += rho ** gaps[:, i] * y[:, i - 1]
    frame = pd.DataFrame({"g": np.repeat(range(n_sets), n), "t": t.flat, "x": x.flat, "y": y.flat})
    actual = frame.slr.fit("x", "y", on="t", **make_options(season))["rho"].to_numpy()
    grid = compute_log_likelihoods(t, x, y, season, np.tanh(np.linspace(-5.5, 5.5, 221))[None])
    assert (
        compute_log_likelihoods(t, x, y, season, actual[:, None])[:, 0] > grid.max(axis=1) - 1e-6
    ).all()
    is_increasing = np.diff(grid, prepend=-np.inf, append=-np.inf) > 0
    assert np.sum(np.sum(is_increasing[:, :-1] & ~is_increasing[:, 1:], axis=1) > 1) >= 10


def test_results_match_nlme():
    cases = [
        case for case in read_shared_json("combined") if case["options"].get("method") == "ar1"
    ]
    assert cases
    for case in cases:
        data = case["data"]
        frame = (
            pd.DataFrame(data)
            if isinstance(data, dict)
            else read_shared_csv(data.removesuffix(".csv"))
        )
        table = getattr(frame.slr, case["verb"])(case["x"], case["y"], **read_case_options(case))
        assert_values(table, case["expect"], case["rtol"])
