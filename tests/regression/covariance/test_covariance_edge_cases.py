"""Edge cases of the covariance estimators and of the comparisons that use them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import (
    assert_frames_close,
    assert_values,
    simulate_groups,
)

import pandas_slr as slr
from pandas_slr._distributions.multiplicity import compute_studentized_range_sf

NAN = np.nan


def test_ar1_rejects_repeated_times():
    options = {"method": "ar1"}
    frame = simulate_groups(60).assign(
        t=lambda f: pd.date_range("2020", periods=20)[f.groupby("g").cumcount()]
    )
    with pytest.raises(ValueError, match=r"'t' has repeated times.*by=.*cluster="):
        frame.slr.fit("t", "y", **options)
    assert frame.slr.fit("t", "y", by="g", **options)["slope_se"].notna().all()


def test_degenerate_groups_do_not_affect_other_groups():
    valid = simulate_groups(40, 4).rename(columns={"g": "k"}).assign(g="valid")
    frame = pd.concat(
        [
            valid,
            valid.assign(g="singleton", k=lambda f: f["k"].mask(f.index == 0, 9)),
            valid.assign(g="one key", k=0),
            valid.assign(g="constant x", x=lambda f: f["k"] * 0.1),
        ]
    )
    with pytest.warns(slr.FitWarning, match="1 constant_x"):
        table = frame.slr.fit("x", "y", by="g", within="k", cluster="k").set_index("g")
    assert table["slope_se"].notna().to_dict() == {
        "constant x": False,
        "valid": True,
        "singleton": True,
        "one key": False,
    }
    for options in ({"cluster": "k"}, {"se": "HC3"}):
        singleton = frame[frame["g"] == "singleton"].slr.fit("x", "y", within="k", **options)
        assert_values(
            singleton, valid[1:].slr.fit("x", "y", within="k", **options)[["slope", "slope_se"]]
        )
    with pytest.warns(slr.FitWarning, match="1 undefined_se"):
        short = pd.concat([valid, valid[:4].assign(g="short")]).slr.fit(
            "x", "y", by="g", method="ar1"
        )
    assert short[["rho", "slope_se"]].isna().to_numpy().tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    "options",
    [
        {"within": "k"},
        {"cluster": "k"},
        {"within": "k", "method": "theil-sen"},
        {"within": "k", "se": "HAC"},
    ],
)
def test_rows_with_missing_keys_are_dropped_and_counted(options):
    frame = simulate_groups(90).assign(k=lambda f: pd.Series(list("abcde"))[f.index % 5].to_numpy())
    with_missing = frame.assign(k=frame["k"].where(frame.index >= 7))
    expected = (
        frame[7:].slr.fit("x", "y", by="g", **options).assign(n_dropped=np.bincount(frame["g"][:7]))
    )
    assert_frames_close(with_missing.slr.fit("x", "y", by="g", **options), expected)


def test_one_row_clusters_match_hc2_at_a_large_offset():
    frame = simulate_groups(30).assign(x=lambda f: f["x"].round() / 4, k=range(30))
    expected = frame.slr.fit("x", "y", se="HC2")[["slope_se"]]
    assert_values(
        frame.assign(x=frame["x"] + 2.0**40).slr.fit("x", "y", cluster="k"), expected, 1e-11
    )


def test_parallel_lines_with_clusters_have_no_band():
    table = simulate_groups(60, 6).slr.predict("x", "y", [1, 2], within="g", cluster="g")
    assert table["g"].tolist() == np.repeat(range(6), 2).tolist()
    assert table["fitted"].notna().all()
    assert table["conf_low"].isna().all()


def test_two_points_suffice_with_known_errors():
    table = pd.DataFrame({"x": [1, 3], "y": [2, 8]}).slr.fit("x", "y", yerr=2)
    expected = {
        "slope_se": np.sqrt(2),
        "p_value": 2 * stats.norm.sf(3 / np.sqrt(2)),
        "chi_squared_p": NAN,
    }
    assert_values(table, expected)


def test_compare_is_alexander_and_governs_test():
    """A slope through the origin at x = 1 is a mean, for which SciPy has that test."""
    frame = simulate_groups(60).assign(x=1.0, y=lambda f: (f["w"] - 1.2) * (1 + 3 * f["g"]))
    expected = stats.alexandergovern(*(rows["y"] for _, rows in frame.groupby("g")))
    table = frame.slr.compare("x", "y", by="g", intercept=False)
    assert_values(
        table, {"f_value": expected.statistic / 2, "p_value": expected.pvalue, "df_resid": np.inf}
    )


def test_with_known_errors_compare_is_the_chi_squared_of_nested_models():
    frame = simulate_groups(60).assign(
        y=lambda f: f["x"] + f["w"] + f["g"] / 9, x=lambda f: f["x"] + f["g"] / 5
    )
    separate, parallel, single = (
        frame.slr.fit("x", "y", yerr="w", **model) for model in ({"by": "g"}, {"within": "g"}, {})
    )
    a, b, c = (table["chi_squared"].sum() for table in (separate, parallel, single))
    expected = {
        "f_value": (b - a) / 2,
        "shift_f_value": (c - b) / 2,
        "common_slope_se": parallel["slope_se"],
    }
    assert_values(frame.slr.compare("x", "y", by="g", yerr="w"), expected)


def test_compare_excludes_missing_keys_and_exact_fits():
    frame = simulate_groups(60).assign(g=lambda f: f["g"].where(f["g"] > 0))
    with pytest.warns(slr.FitWarning, match="missing key") as record:
        assert frame.slr.compare("x", "y", by="g").loc[0, "n_groups"] == 2
    assert len(record) == 1
    assert frame.groupby("g", dropna=False).slr.compare("x", "y").loc[0, "n_groups"] == 3
    exact = simulate_groups(60).assign(y=lambda f: f["y"].where(f["g"] > 0, 2 * f["x"]))
    with pytest.warns(slr.FitWarning, match="no positive standard error"):
        assert len(exact.slr.contrasts("x", "y", by="g")) == 1
    assert simulate_groups(60).slr.compare("x", "y", by="g", se="HAC")["shift_p_value"].isna().all()


def test_interpolated_games_howell_p_values_match_scipy():
    rng = np.random.default_rng(0)
    q, df = rng.uniform(0, 12, 1_500), np.exp(rng.uniform(0, 6, 1_500))
    tail = compute_studentized_range_sf(q, 60, df)[:4]
    np.testing.assert_allclose(tail, stats.studentized_range.sf(q[:4], 60, df[:4]), 1e-5, 1e-9)
