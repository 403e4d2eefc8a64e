"""Columns, options and degenerate inputs of fit, coefficients and anova."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

import pandas_slr as slr

NAN, INF = np.nan, np.inf
MOMENT_COLUMNS = ["x_mean", "y_mean", "sxx", "sst"]
DEFAULT_COLUMNS = (
    "predictor response n_obs slope intercept slope_se intercept_se slope_low slope_high t_value "
    "p_value r_squared sigma n_dropped fit_status"
)
EXTRA_COLUMNS = (
    "intercept_low intercept_high intercept_t_value intercept_p_value r r_low r_high adj_r_squared "
    "f_value df_resid sse ssr sst x_mean y_mean sxx log_lik aic bic"
)
P_VALUE = 0.0861386313139595


def fit_arrays(x, y, **options):
    return pd.DataFrame({"x": x, "y": y}).slr.fit("x", "y", **options).iloc[0]


def test_columns(five_row_frame):
    assert " ".join(five_row_frame.slr.fit("x", "y")) == DEFAULT_COLUMNS
    assert (
        " ".join(five_row_frame.slr.fit("x", "y", stats="all"))
        == f"{DEFAULT_COLUMNS} {EXTRA_COLUMNS}"
    )
    selected = five_row_frame.slr.fit("x", "y", stats=["r", "slope"])
    assert " ".join(selected) == "predictor response r slope"


@pytest.mark.parametrize("column", f"{DEFAULT_COLUMNS} {EXTRA_COLUMNS}".split()[2:])
def test_single_stat_matches_stats_all(column):
    se = None if column in ("r_low", "r_high") else "HC1"
    frame, options = simulate_groups(30), {"by": "g", "weights": "w", "se": se}
    single_stat = frame.slr.fit("x", "y", stats=[column], **options)
    assert_frames_close(
        single_stat, frame.slr.fit("x", "y", stats="all", **options)[single_stat.columns]
    )


@pytest.mark.parametrize(
    "options", [{"logy": True, "adjust": "holm"}, {"cluster": "g"}, {"method": "theil-sen"}]
)
def test_fit_status_is_last_default_column(options):
    assert simulate_groups(30).slr.fit("x", "y", **options).columns[-1] == "fit_status"


@pytest.mark.parametrize("method", ["ols", "sma"])
def test_correlation_interval_matches_scipy(method):
    frame = simulate_groups(12)
    low, high = stats.pearsonr(frame["x"], -frame["y"]).confidence_interval(0.9)
    table = frame.slr.fit("x", -frame["y"], method=method, level=0.9, stats=["r_low", "r_high"])
    assert_values(table, {"r_low": low, "r_high": high})


def test_partial_correlation_interval_counts_fixed_effects():
    frame = simulate_groups(30)
    demeaned = frame[["x", "y"]] - frame.groupby("g")[["x", "y"]].transform("mean")
    margin = stats.norm.ppf(0.975) / np.sqrt(30 - 3 - 2)  # two dummies are partialled out
    low, high = np.tanh(np.arctanh(demeaned["x"].corr(demeaned["y"])) + np.array([-margin, margin]))
    table = frame.slr.fit("x", "y", within="g", stats=["r_low", "r_high"])
    assert_values(table, {"r_low": low, "r_high": high})


@pytest.mark.parametrize(
    "options", [{"se": "HC3"}, {"cluster": "g"}, {"yerr": 1.0}, {"method": "theil-sen"}]
)
def test_correlation_interval_requires_classical_errors(options):
    with pytest.raises(ValueError, match=r"'r_low'.*classical"):
        simulate_groups(30).slr.fit("x", "y", stats=["r_low"], **options)


def test_a_result_is_a_plain_frame_with_independent_writable_columns(five_row_frame):
    table = five_row_frame.slr.fit("x", "y", stats="all")
    assert type(table) is pd.DataFrame
    assert isinstance(table.index, pd.RangeIndex)
    assert not table.attrs
    for frame in (table, five_row_frame.slr.anova("x", "y"), five_row_frame.slr.augment("x", "y")):
        for name in frame.select_dtypes("float"):
            others = frame.drop(columns=name).copy(deep=True)
            frame.loc[0, name] = 99.0
            assert_frames_close(frame.drop(columns=name), others)
    table.columns.name, table.index.name = "changed", "changed"
    table.loc[0, ["predictor", "fit_status"]] = "changed"
    recomputed = five_row_frame.slr.fit("x", "y", stats="all")
    assert (recomputed.columns.name, recomputed.index.name) == (None, None)
    assert recomputed.loc[0, ["predictor", "fit_status"]].tolist() == ["x", "ok"]
    assert five_row_frame["x"].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("scale", [1, 1e15, 1e-9])
def test_scale_of_x(five_row_frame, scale, engine):
    expected = {"slope": 1.2 / scale, "slope_se": 0.476095228569523 / scale, "intercept": -0.2}
    expected |= {"p_value": P_VALUE, "r_squared": 36 / 53}
    assert_values(fit_arrays(five_row_frame["x"] * scale, five_row_frame["y"]), expected, 1e-13)


def test_timestamp_sized_x(five_row_frame):
    expected = {"slope": 0.02, "intercept": -34000000.2}
    assert_values(
        fit_arrays(1.7e9 + 60 * five_row_frame["x"], five_row_frame["y"]), expected, 1e-14
    )


@pytest.mark.parametrize(("alternative", "tail"), [("less", "cdf"), ("greater", "sf")])
def test_one_sided_test_of_any_slope(five_row_frame, alternative, tail):
    row = five_row_frame.slr.fit("x", "y", null_slope=1, alternative=alternative)
    t = 0.2 / 0.476095228569523
    assert_values(row, {"t_value": t, "p_value": getattr(stats.t, tail)(t, 3)})
    assert_values(row, five_row_frame.slr.fit("x", "y")[["slope_low", "slope_high"]])


def test_origin_moves_only_the_intercept(five_row_frame):
    assert_values(five_row_frame.slr.fit("x", "y", origin=3), {"slope": 1.2, "intercept": 3.4})
    constrained = five_row_frame.assign(x=five_row_frame["x"] + 7).slr.fit(
        "x", "y", origin=7, intercept=False
    )
    assert_values(constrained, {"slope": 63 / 55})


def test_through_the_origin(five_row_frame):
    row = five_row_frame.slr.fit("x", "y", intercept=False, stats="all")
    expected = {"slope": 63 / 55, "intercept": 0, "intercept_se": NAN, "intercept_p_value": NAN}
    assert_values(row, expected | {"r_squared": 63**2 / 55 / 79, "sst": 79, "sxx": 10, "x_mean": 3})
    assert five_row_frame.slr.coefficients("x", "y", intercept=False)["term"].tolist() == ["slope"]
    assert five_row_frame.slr.anova("x", "y", intercept=False)["df"].tolist() == [1, 4, 5]


def test_weights(five_row_frame):
    assert_values(
        five_row_frame.slr.fit("x", "y", weights=np.array([1, 2, 1, 4, 1])), {"slope": 63 / 61}
    )
    row = five_row_frame.slr.fit("x", "y", weights=np.array([1, 1, 0, 1, 1]), stats="all")
    expected = {"df_resid": 2, "slope_se": 0.563471, "p_value": 0.166948, "n_dropped": 1}
    assert_values(row, expected, 5e-6)


@pytest.mark.parametrize("column", ["x", "y", "w"])
def test_a_missing_value_drops_its_row(five_row_frame, column):
    five_row_frame["w"] = 1.0
    five_row_frame.loc[4, column] = NAN
    assert_values(
        five_row_frame.slr.fit("x", "y", weights="w"), {"slope": 0.6, "n_obs": 4, "n_dropped": 1}
    )


def test_infinity_in_dropped_row_is_ignored(engine):
    row = fit_arrays(
        [1, 2, 3, 4, INF, 6], [2, 1, 4, 3, NAN, INF], weights=np.array([1, 1, 1, 1, 1, 0])
    )
    assert_values(row, {"slope": 0.6, "n_dropped": 2})


@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize("by", [None, "g"])
def test_lists_drop_missing_values_pairwise(n_columns, by):
    frame, rng = simulate_groups(60), np.random.default_rng(0)
    ys = [f"y{i}" for i in range(n_columns)]
    frame[ys] = np.where(rng.random((60, n_columns)) < 0.1, NAN, rng.normal(size=(60, n_columns)))
    options = {"by": by, "weights": "w", "se": "HC2", "stats": "all"}
    singles = pd.concat([frame.slr.fit(x, y, **options) for x in "xw" for y in ys[::-1]])
    singles = singles.sort_values(by, kind="stable") if by else singles
    assert_frames_close(
        frame.slr.fit(["x", "w"], ys[::-1], **options), singles.reset_index(drop=True)
    )


@pytest.mark.parametrize(
    ("x", "y", "status"),
    [
        ([1, 2, INF], [1, 2, 4], "non_finite"),
        ([1, 2, 3], [-INF, 2, 4], "non_finite"),
        ([INF], [1], "non_finite"),
        ([1e160, 2e160, 4e160], [1, 2, 3], "non_finite"),
        ([1e-170, 2e-170, 4e-170], [1, 2, 3], "non_finite"),
        ([1, 2, 3], [1e-170, 2e-170, 4e-170], "non_finite"),
        ([], [], "too_few_rows"),
        ([1], [2], "too_few_rows"),
        ([1, NAN], [NAN, 2], "too_few_rows"),
        ([0.1] * 7, range(7), "constant_x"),
        ([0.1] * 2, [3, 3], "constant_x"),
    ],
)
@pytest.mark.parametrize("grouped", [False, True])
def test_failed_fit_is_nan_and_warns_once(x, y, status, grouped, engine):
    by = np.zeros(len(x)) if grouped and len(x) else None
    with pytest.warns(slr.FitWarning, match=f"1 {status}") as caught:
        row = fit_arrays(x, y, by=by, stats="all")
    assert [warning.filename for warning in caught] == [__file__]
    assert row["fit_status"] == status
    assert row["n_obs"] + row["n_dropped"] == len(x)
    assert row["slope":].drop(["n_dropped", "df_resid", "fit_status", *MOMENT_COLUMNS]).isna().all()
    assert row[MOMENT_COLUMNS].notna().all() == (status != "non_finite" and row["n_obs"] > 0)


@pytest.mark.parametrize(
    ("x", "y", "status", "expected"),
    [
        (
            [1, 3],
            [2, 8],
            "no_residual_df",
            {"slope": 3, "intercept": -1, "r_squared": 1, "slope_se": NAN, "p_value": NAN},
        ),
        (
            [1, 2, 4, 8, 9, 11, 15],
            [0.1] * 7,
            "constant_y",
            {"slope": 0, "intercept": 0.1, "slope_se": 0, "r_squared": NAN, "p_value": NAN},
        ),
        (
            np.arange(1, 8),
            1 + 2 * np.arange(1, 8),
            "exact_fit",
            {"slope_se": 0, "sigma": 0, "r_squared": 1, "t_value": INF, "p_value": 0},
        ),
        (
            np.arange(1, 8) / 10,
            np.arange(1, 8) / 10 * 0.3,
            "exact_fit",
            {"slope": 0.3, "intercept_t_value": NAN},
        ),
    ],
)
@pytest.mark.parametrize("se", ["classical", "HC3", "HAC"])
def test_degenerate_fits(x, y, status, expected, se, engine):
    row = fit_arrays(x, y, se=se, stats="all")
    assert row["fit_status"] == status
    assert_values(row, expected, 1e-14)


def test_an_exact_slope_equal_to_the_null_has_no_t():
    x = np.arange(1, 8) / 10
    assert np.isnan(fit_arrays(x, 5 + 0.3 * x, null_slope=0.3)["t_value"])


def test_nearly_exact_fit_has_nonzero_se(five_row_frame):
    row = fit_arrays(five_row_frame["x"], 2 * five_row_frame["x"] + 1e-9 * five_row_frame["y"])
    assert row["fit_status"] == "ok"
    assert_values(row, {"slope_se": 4.76095e-10}, 1e-5)


@pytest.mark.parametrize(
    ("x", "y", "status"),
    [
        ([0, 0, 0], [1, 2, 3], "constant_x"),
        ([2], [3], "no_residual_df"),
        ([1, 2, 3], [0, 0, 0], "constant_y"),
        ([1, 2, 3], [5, 5, 5], "ok"),
        ([2, 2, 2], [1, 2, 4], "ok"),
        ([2, 2, 2], [3, 3, 3], "exact_fit"),
        ([], [], "too_few_rows"),
    ],
)
def test_status_through_the_origin(x, y, status, engine):
    with ignore_fit_warnings():
        row = fit_arrays(x, y, intercept=False)
    assert row["fit_status"] == status
    if any(x):
        assert_values(row, {"slope": np.dot(x, y) / np.dot(x, x)})


def test_failed_group_does_not_affect_other_groups(five_row_frame):
    assert_values(
        five_row_frame.slr.fit("x", "y", by=np.array(list("aabbb"))).iloc[:, :7],
        {"slope": [-1, 1.5], "slope_se": [NAN, 5 / 12**0.5]},
    )
    with pytest.warns(slr.FitWarning, match="1 of 3") as caught:
        table = five_row_frame.assign(g=["a", "a", None, "b", "b"]).pipe(slr.fit, "x", "y", by="g")
    assert [warning.filename for warning in caught] == [__file__]
    assert table["n_obs"].tolist() == [2, 2, 1]


@pytest.mark.parametrize("function_name", ["fit", "augment"])
def test_adjust_appends_its_column_to_stats(function_name):
    frame = simulate_groups(30).assign(y=lambda f: f["w"])
    function = getattr(frame.slr, function_name)
    table = function("x", "y", by="g", adjust="fdr", stats=["slope", "p_value"])
    assert list(table.columns[-3:]) == ["slope", "p_value", "p_adjusted"]
    table = table.drop_duplicates("g")
    assert_values(table, {"p_adjusted": stats.false_discovery_control(table["p_value"])})
