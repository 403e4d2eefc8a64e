"""Cases of compare, contrasts and power that the R reference values do not cover."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_frames_close, assert_values, simulate_groups

import pandas_slr as slr
from pandas_slr._distributions.multiplicity import compute_studentized_range_sf


@pytest.mark.parametrize("function_name", ["compare", "contrasts"])
def test_groups_without_a_slope_are_excluded(function_name):
    frame = simulate_groups(30)
    padded = pd.concat([pd.DataFrame({"g": -1, "x": 2.0, "y": [1.0, 5, 9]}), frame])
    with pytest.warns(slr.FitWarning):
        table = getattr(padded.slr, function_name)("x", "y", by="g")
    assert_frames_close(table, getattr(frame.slr, function_name)("x", "y", by="g"))


def test_one_group_gives_no_test_and_no_contrasts(five_row_frame):
    grouped = five_row_frame.assign(g=1).groupby("g").slr
    assert_values(grouped.compare("x", "y"), {"common_slope": 1.2, "p_value": np.nan, "df_num": 0})
    assert grouped.contrasts("x", "y").empty


def test_multiple_keys_give_tuple_labels_for_each_response():
    frame = simulate_groups(60, 2).assign(h=["u", "v"] * 30)
    table = frame.slr.contrasts("x", ["y", "w"], by=["g", "h"])
    assert table["response"].tolist() == ["y"] * 6 + ["w"] * 6
    assert table.loc[0, ["group_1", "group_2"]].tolist() == [(0, "u"), (0, "v")]
    assert_frames_close(
        table.iloc[6:].reset_index(drop=True), frame.slr.contrasts("x", "w", by=["g", "h"])
    )


def test_too_many_groups_raise():
    with pytest.raises(ValueError, match=r"2,001 groups.*compare"):
        simulate_groups(6_003, 2_001).slr.contrasts("x", "y", by="g")


@pytest.mark.slow
@pytest.mark.parametrize(("k", "df"), [(3, 1), (5, 12), (40, 300), (1_000, 5_000)])
def test_tukey_agrees_with_scipy(k, df):
    q = np.linspace(0.5, 8, 1_501)  # long enough to use the spline
    expected = stats.studentized_range.sf(q[::300], k, df)
    for tail in (
        compute_studentized_range_sf(q[::300], k, df),
        compute_studentized_range_sf(q, k, df)[::300],
    ):
        np.testing.assert_allclose(tail, expected, rtol=1e-7, atol=1e-10)


def test_tukey_for_two_means_is_the_t_test_far_into_the_tail():
    t = np.array([0.1, 3, 30, 300])
    expected = 2 * stats.t.sf(t, 25)
    np.testing.assert_allclose(
        compute_studentized_range_sf(t * np.sqrt(2), 2, 25), expected, rtol=1e-7
    )


def test_power_at_zero_and_very_large_slopes(five_row_frame):
    table = five_row_frame.slr.power("x", "y", [0, 50, -1e9], alpha=0.1)
    assert_values(table, {"slope": [0, 50, -1e9], "power": [0.1, 1, 1]})


def test_tukey_is_games_howell_for_groups_with_ten_or_more_degrees_of_freedom():
    frame = simulate_groups(60, 4).assign(y=lambda f: f["w"] * (1 + f["g"]))
    fits = [stats.linregress(rows["x"], rows["y"]) for _, rows in frame.groupby("g")]
    slopes, variances = np.array([(fit.slope, fit.stderr**2) for fit in fits]).T
    pairs = np.array(np.triu_indices(4, 1))
    total = variances[pairs].sum(axis=0)
    df = total**2 / (variances[pairs] ** 2 / 13).sum(axis=0)
    q = np.abs(slopes[pairs[0]] - slopes[pairs[1]]) * np.sqrt(2 / total)
    table = frame.slr.contrasts("x", "y", "tukey", by="g")
    np.testing.assert_allclose(table["p_value"], stats.studentized_range.sf(q, 4, df), 1e-6)
