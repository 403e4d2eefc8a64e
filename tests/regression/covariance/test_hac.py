"""HAC standard errors on one series and, with repeated times, Driscoll and Kraay's."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal, stats
from support import assert_frames_close, assert_values, read_shared_csv, simulate_groups

import pandas_slr as slr
from pandas_slr._regression.covariance import cosine_transform


def compute_ewc_covariance(design, y, times):
    """Return the covariance and cosine count from dense matrices. Column 0 of `design` is x."""
    time_dummies = pd.get_dummies(times).to_numpy(float).T
    n_times, bread = len(time_dummies), np.linalg.pinv(design)
    n_cosines = max(2, int(0.4 * n_times ** (2 / 3) + 1e-9))
    angles = np.pi * np.outer(np.arange(1, n_cosines + 1), np.arange(n_times) + 0.5) / n_times
    cosines = np.sqrt(2 / n_times) * np.cos(angles) @ time_dummies
    annihilator = np.eye(len(y)) - design @ bread
    coefficients = cosines @ (bread * (annihilator @ y)).T
    divisor = np.sum((cosines * bread[0] @ annihilator) ** 2) / np.sum(bread[0] ** 2)
    return coefficients.T @ coefficients / divisor, n_cosines


def simulate_panel(n_units, n_times, n_groups=1, rho=0.5, seed=0):
    """Return shuffled panels with a slope of 0, in which the units share AR(1) shocks."""
    rng = np.random.default_rng(seed)
    shape = (n_groups, n_units, n_times)
    group, unit, time = np.indices(shape).reshape(3, -1)

    def simulate_variable():
        shocks = rng.normal(size=(n_groups, 1, n_times)) + rng.normal(size=shape)
        return signal.lfilter([1], [1, -rho], shocks).ravel()

    columns = {"g": group, "unit": unit, "year": 1950 + time}
    frame = pd.DataFrame({**columns, "x": simulate_variable(), "y": simulate_variable()})
    return frame.sample(frac=1, random_state=seed)


@pytest.mark.parametrize(("n", "n_times"), [(4, 0), (5, 0), (37, 0), (125, 0), (40, 9), (125, 40)])
@pytest.mark.parametrize("model", [{}, {"intercept": False}, {"within": "g"}])
def test_ewc_matches_its_matrix_definition(n, n_times, model):
    frame = simulate_groups(n + 2 * ("within" in model))
    times = frame.index % n_times if n_times else frame.index
    levels = np.eye(3)[frame["g"]] if "within" in model else np.ones((n, int(not model)))
    root = np.sqrt(frame["w"].to_numpy())
    design = np.hstack([frame[["x"]], levels]) * root[:, None]
    covariance, n_cosines = compute_ewc_covariance(design, frame["y"] * root, times)
    options = {"se": "HAC", "weights": "w", **model}
    if n_times:
        frame, options["on"] = frame.assign(t=times), "t"
    row = frame.slr.fit("x", "y", **options)
    assert_values(row, {"slope_se": np.sqrt(covariance[0, 0]), "df_test": n_cosines})
    assert_values(row, {"p_value": 2 * stats.t.sf(row["t_value"].abs(), n_cosines)})
    prediction = frame.slr.predict("x", "y", {"x": 0, "w": 1, "g": [0]}, **options)
    expected = np.sqrt(covariance[1, 1]) if levels.size else 0
    assert_values(prediction, {"fitted_se": expected}, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("lags", [None, 30])
def test_long_seasonal_series_match_the_matrix_definition(lags, monkeypatch):
    monkeypatch.setattr(cosine_transform, "_MAX_CHUNK_ENTRIES", 10_000)
    rng, n = np.random.default_rng(0), 2_503
    hours = np.sort(rng.choice(3_000, n, replace=False))
    frame = pd.DataFrame({"t": pd.Timestamp(0) + pd.to_timedelta(hours, "h"), "g": 0})
    frame["y"] = signal.lfilter([1], [1, -0.8], rng.normal(size=n))
    design = np.column_stack([hours / 24, np.eye(24)[hours % 24]])
    if lags:
        model = sm.OLS(frame["y"].to_numpy(), design)
        covariance = model.fit(cov_type="HAC", cov_kwds={"maxlags": lags}).cov_params()
    else:
        covariance, _ = compute_ewc_covariance(design, frame["y"].to_numpy(), hours)
    stacked = pd.concat([frame, frame.iloc[:300].assign(g=1), frame.assign(g=2)])
    options = {"by": "g", "season": "hour", "se": "HAC", "lags": lags}
    table = stacked.slr.fit("t", "y", **options)
    assert_values(table.iloc[::2], {"slope_se": [covariance[0, 0] ** 0.5] * 2}, 1e-11)
    at, rows = frame.iloc[:60].assign(g=2), design[:60]
    expected = np.sqrt(np.sum(rows @ covariance * rows, axis=1))
    assert_values(stacked.slr.predict("t", "y", at, **options), {"fitted_se": expected})


def test_ewc_with_unit_and_time_effects_matches_its_matrix_definition():
    frame = simulate_panel(6, 30)
    design = pd.get_dummies(frame[["x", "unit", "year"]], columns=["unit", "year"], drop_first=True)
    design = design.assign(intercept=1).to_numpy(float)
    covariance, _ = compute_ewc_covariance(design, frame["y"].to_numpy(), frame["year"])
    row = frame.slr.fit("x", "y", within=["unit", "year"], on="year", se="HAC")
    assert_values(row, {"slope_se": np.sqrt(covariance[0, 0])})


@pytest.mark.usefixtures("engine")
def test_driscoll_kraay_matches_r_in_any_row_order():
    frame = read_shared_csv("grunfeld").sample(frac=1, random_state=0)
    options = {"within": "firm", "on": "year", "se": "HAC", "lags": 2}
    row = frame.slr.fit("value", "inv", stats=["slope_se", "df_test"], **options)
    assert_values(row, {"slope_se": 0.0672423029099255, "df_test": 19})  # sandwich::vcovPL


@pytest.mark.parametrize("options", [{}, {"lags": 3}])
@pytest.mark.parametrize("x", ["year", "date"])
def test_a_balanced_panel_trend_equals_that_of_its_period_means(x, options):
    frame = simulate_panel(4, 30).assign(date=lambda f: pd.to_datetime(f["year"].astype(str)))
    expected = frame.groupby(x, as_index=False)["y"].mean().slr.fit(x, "y", se="HAC", **options)
    for within in (None, "unit"):
        row = frame.slr.fit(x, "y", within=within, se="HAC", **options)
        assert_values(row, expected[["slope", "slope_se"]])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"lags": 2}])
@pytest.mark.parametrize("within", [None, "unit", ["unit", "year"]])
def test_groups_and_responses_are_independent(within, options):
    frame = simulate_panel(5, 14, 3).sample(frac=0.8, random_state=0)
    frame = frame[frame["unit"] > frame["g"] - 1].assign(z=lambda f: f["y"].where(f["unit"] != 2))
    options = {"within": within, "on": "year", "se": "HAC", **options}
    table = frame.slr.fit("x", ["y", "z"], by="g", **options).drop(columns="g")
    expected = [rows.slr.fit("x", y, **options) for _, rows in frame.groupby("g") for y in "yz"]
    assert_frames_close(table, pd.concat(expected, ignore_index=True), check_dtype=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x", "within"), [("x", "unit"), ("x", ["unit", "year"]), ("year", "unit")]
)
def test_driscoll_kraay_holds_its_level(x, within):
    frame = simulate_panel(5, 40, 1_000)
    p_values = frame.slr.fit(x, "y", by="g", within=within, on="year", se="HAC")["p_value"]
    # At 40 times with rho=0.5 the rate is 5 to 9%, as for one series. Its standard error is 0.9%.
    assert 0.03 < (p_values < 0.05).mean() < 0.11


def test_a_panel_may_have_thousands_of_units():
    row = simulate_panel(1_500, 8).slr.fit("x", "y", within="unit", on="year", se="HAC")
    assert row["fit_status"].item() == "ok"


@pytest.mark.parametrize("options", [{}, {"lags": 1}])
def test_two_distinct_times_give_undefined_se(options):
    with pytest.warns(slr.FitWarning, match="at least 3 distinct times"):
        row = simulate_panel(9, 2).slr.fit("x", "y", on="year", se="HAC", **options)
    assert row["fit_status"].item() == "undefined_se"


def test_summary_names_the_procedure():
    frame = simulate_panel(3, 20, 2)

    def get_summary_text(rows, **options):
        return " ".join(rows.slr.summary("x", "y", on="year", se="HAC", **options).split())

    assert "Uses Driscoll-Kraay errors, with" in get_summary_text(frame)
    assert "Uses Driscoll-Kraay errors, 2 lags" in get_summary_text(frame, lags=2)
    assert "Uses Newey-West errors, 2 lags" in get_summary_text(frame, lags=2, by=["g", "unit"])
    mixed = frame[(frame["g"] == 0) | (frame["unit"] == 0)]
    assert "HAC errors (Driscoll-Kraay where times repeat)" in get_summary_text(mixed, by="g")


def test_the_level_limit_names_its_parameter():
    frame = simulate_groups(2_400).assign(t=np.arange(2_400), key=np.arange(2_400) // 2)
    with pytest.raises(ValueError, match=r"at most 1,000 seasons.*season=1200 has 1,200"):
        frame.slr.fit("t", "y", season=1200, se="HAC")
    with pytest.raises(ValueError, match=r"at most 1,000 levels of `within`.*got 1,200"):
        frame.slr.fit("x", "y", within="key", se="HAC")
