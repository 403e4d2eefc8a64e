"""The text of `summary` agrees with the fitted model."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ignore_fit_warnings, simulate_groups

DIRECTIONS = r"\b(rises?|falls?|doubles|halves|higher|lower)\b"


def get_summary_text(frame, x="x", y="y", **options):
    """Return the output of `summary` on one line."""
    return " ".join(frame.slr.summary(x, y, **options).split())


def simulate_line(x, line, sigma=0.05, seed=0):
    return pd.DataFrame({"x": x, "y": line + np.random.default_rng(seed).normal(0, sigma, len(x))})


def parse_estimate(text, after):
    """Parse the estimate and two confidence limits that follow the text `after`."""
    remainder = text[text.index(after) + len(after) :].replace("95% interval", "")
    return [float(number) for number in re.findall(r"[-+]?\d[\d.]*(?:e[-+]\d+)?", remainder)[:3]]


def compute_slope_and_limits(x, y):
    fit = stats.linregress(x, y)
    return fit.slope + np.array([0, -1, 1]) * stats.t.isf(0.025, len(x) - 2) * fit.stderr


def assert_estimate_in_text(text, after, expected):
    np.testing.assert_allclose(parse_estimate(text, after), expected, rtol=6e-4)


X = np.linspace(1, 20, 60)


@pytest.mark.parametrize(
    "options",
    [{}, {"logy": True}, {"logx": True, "logy": True}]
    + [{"method": name} for name in ("theil-sen", "quantile", "sma", "passing-bablok")],
)
def test_no_direction_is_claimed_for_unrelated_variables(options):
    text = get_summary_text(simulate_line(X, 50, 6, seed=5), **options)
    assert "the direction is not established" in text
    assert not re.search(DIRECTIONS, text)


def test_an_interval_around_zero_keeps_the_signs_of_the_table():
    frame = simulate_line(X, -0.02 * X, 2)
    assert_estimate_in_text(
        get_summary_text(frame), "y changes by", compute_slope_and_limits(X, frame["y"])
    )


@pytest.mark.parametrize(("sign", "verb"), [(1, "rise"), (-1, "fall")])
def test_tied_data_report_only_the_direction(sign, verb):
    x = np.arange(300)
    text = get_summary_text(
        pd.DataFrame({"x": x, "y": sign * ((x > 200) & (x % 2 == 0))}), method="theil-sen"
    )
    assert f"y tends to {verb} (tau" in text
    assert "Ties hide the size" in text
    assert "0 to 0" not in text


@pytest.mark.parametrize(
    ("options", "min_rows"),
    [
        ({}, 3),
        ({"method": "quantile", "quantile": 0.9}, 50),
        ({"method": "quantile", "quantile": 0.3}, 17),
        ({"method": "ar1"}, 5),
        ({"within": "g"}, 5),
    ],
)
def test_missing_interval_states_minimum_row_count(options, min_rows):
    frame = simulate_line(X, X, 1).assign(g=np.arange(60) % 3)
    with ignore_fit_warnings():
        text = get_summary_text(frame.iloc[: min_rows - 1], **options)
    assert f"no interval, since these errors need {min_rows} rows or more" in text
    assert not re.search(DIRECTIONS, text)
    assert "(95% interval" in get_summary_text(frame.iloc[:min_rows], **options)


def test_other_reasons_for_a_missing_interval():
    frame = simulate_line(np.r_[np.zeros(9), 1], 0).assign(one=1)
    with ignore_fit_warnings():
        assert "leverage of 1" in get_summary_text(frame, se="HC3")
        assert "two clusters" in get_summary_text(frame, cluster="one")
        text = get_summary_text(simulate_groups(12), by="g", method="quantile")
    assert "3 slopes have no interval" in text


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"method": "quantile", "quantile": 0.8}, "the 0.8 quantile of y rises"),
        ({"method": "quantile", "logy": True}, "the median of y rises"),
        ({"logy": True}, "the geometric mean of y rises"),
        ({"method": "theil-sen"}, "the median over pairs of rows"),
        ({"method": "sma"}, "The line is symmetric"),
        ({"method": "deming", "xerr": 1, "yerr": 1}, "The line is symmetric"),
    ],
)
def test_only_a_mean_changes_on_average(options, expected_text):
    text = get_summary_text(simulate_line(X, 5 + X, 1), **options)
    assert expected_text in text
    assert "on average" not in text


@pytest.mark.parametrize("bases", [(True, True), (2, 10)])
def test_a_power_law_gives_its_elasticity_in_any_bases(bases):
    frame = simulate_line(X, 10 / np.sqrt(X))
    text = get_summary_text(frame, logx=bases[0], logy=bases[1])
    power = compute_slope_and_limits(np.log(X), np.log(frame["y"]))
    assert_estimate_in_text(text, "The elasticity is", power)
    assert_estimate_in_text(
        text, "doubling of x, the geometric mean of y falls by", 100 * (1 - 2 ** power[[0, 2, 1]])
    )


def test_growth_gives_its_doubling_time_with_limits():
    frame = simulate_line(X, 2 ** (X / 7))
    spans = np.log(2) / compute_slope_and_limits(X, np.log(frame["y"]))
    assert_estimate_in_text(
        get_summary_text(frame, logy=True), "it doubles every", spans[[0, 2, 1]]
    )


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        (np.array([False, True]), "True rather than False"),
        (pd.array([False, True], "boolean"), "True rather than False"),
        (np.array([0, 1]), "1 rather than 0"),
        (np.array([2.5, 10]), "10 rather than 2.5"),
    ],
)
def test_two_values_of_x_are_two_groups(values, expected_text):
    arm = np.arange(40) % 2
    frame = simulate_line(values[arm], -3.0 * arm, 1)
    first, second = frame["y"][arm == 0], frame["y"][arm == 1]
    expected = [first.mean() - second.mean(), *stats.ttest_ind(first, second).confidence_interval()]
    assert_estimate_in_text(
        get_summary_text(frame), f"Where x is {expected_text}, y is lower by", expected
    )


@pytest.mark.parametrize(
    ("x", "opening"),
    [
        (1 / np.linspace(400, 300, 60), "For each 0.0001 more in x"),
        (X / 25, "For each 0.1 more in x"),
        (X * 1e4, "For each 10000 more in x"),
        (X * 100, "For each 100 more in x"),
        (pd.date_range("2000", periods=60, freq="QS"), "For each year that passes"),
        (pd.period_range("2000", periods=60, freq="Q"), "For each year that passes"),
        (pd.date_range("2000", periods=60, freq="10min"), "For each hour that passes"),
    ],
)
def test_x_increment_depends_on_range(x, opening):
    text = get_summary_text(simulate_line(x, np.exp(X / 30)), logy=True)
    assert 0.1 < parse_estimate(text, f"{opening}, the geometric mean of y rises by")[0] < 50


def test_a_given_unit_of_time_is_kept_and_a_narrow_x_is_not_doubled():
    frame = simulate_line(pd.date_range("2000", periods=60, freq="30D"), X)
    days = 30.0 * np.arange(60)
    expected = 7 * compute_slope_and_limits(days, frame["y"])
    assert_estimate_in_text(
        get_summary_text(frame, per="week"), "each week that passes, y rises by", expected
    )
    frame = simulate_line(100 + X, X)
    expected = np.log(1.1) * compute_slope_and_limits(np.log(frame["x"]), frame["y"])
    assert_estimate_in_text(
        get_summary_text(frame, logx=10), "each 10% more in x, y rises by", expected
    )


def test_large_change_is_formatted_as_factor():
    frame = simulate_line(X, -8 * X, 1).assign(y=lambda f: np.exp(f["y"]))
    factors = np.exp(-compute_slope_and_limits(X, np.log(frame["y"])))
    assert_estimate_in_text(
        get_summary_text(frame, logy=True), "falls by a factor of", factors[[0, 2, 1]]
    )


def test_narrow_interval_gets_more_digits():
    estimate, low, high = parse_estimate(get_summary_text(simulate_line(X, X, 1e-4)), "y rises by")
    assert low < estimate < high


def test_exact_lines():
    assert "y rises by 2, with no residual" in get_summary_text(pd.DataFrame({"x": X, "y": 2 * X}))
    assert "y does not change at all" in get_summary_text(pd.DataFrame({"x": X, "y": 0.1}))


def test_levels_are_named():
    frame = simulate_groups(90).assign(year=np.arange(90) % 5)
    assert "x, within the same g, y rises" in get_summary_text(frame, within="g")
    assert "with fixed effects for g and year" in get_summary_text(frame, within=["g", "year"])
    unnamed = get_summary_text(frame, within=frame["g"].to_numpy())
    assert "y on x, within levels:" in unnamed
    assert "within within" not in unnamed


def test_changes_are_explained():
    frame = simulate_groups(90).abs().assign(t=np.arange(90))
    text = get_summary_text(frame, diff=True, logy=True, within="g", on="t")
    assert "more in Δx, Δlog(y) rises" in text
    assert "the change from one row to the next of the same g" in text
    assert "doubles" not in text


@pytest.mark.parametrize(("years", "is_expected"), [(9, True), (10, False)])
def test_few_cycles_make_the_seasons_independent(years, is_expected):
    dates = pd.date_range("2000", periods=12 * years, freq="MS")
    frame = simulate_line(dates, dates.month + dates.year.to_numpy(), 1)
    options = {"method": "theil-sen", "season": "month"}
    assert "count as independent" not in get_summary_text(frame, **options)
    text = get_summary_text(frame, se="classical", **options)
    assert ("the seasons count as independent" in text) == is_expected
    assert "adjusted for season" in text


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [0, 1, 2, 3, 4, 12])
@pytest.mark.parametrize("method", ["ols", "ar1", "theil-sen", "quantile", "sma", "passing-bablok"])
def test_text_contains_no_nan(method, n_rows):
    frame = pd.DataFrame({"x": np.arange(1.0, 13), "flat": 3.0, "tied": [1.0] * 11 + [2], "g": 1})
    frame = frame.assign(line=2 * frame["x"], y=np.sin(frame["x"]) + 2).iloc[:n_rows]
    with ignore_fit_warnings():
        for y in ("flat", "tied", "line", "y"):
            for options in ({}, {"logy": True}, {"by": "g"}):
                assert not re.search(
                    r"\bnan\b", get_summary_text(frame, "x", y, method=method, **options), re.I
                )


@pytest.mark.parametrize("by", [None, "g"])
def test_wide_characters_stay_within_80_columns(by):
    name = "一人当たりの年間消費量" * 5
    frame = (
        simulate_groups(60)
        .assign(g=lambda f: name + f["g"].astype(str))
        .rename(columns={"x": name})
    )
    lines = frame.slr.summary(name, "y", by=by).splitlines()
    widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines]
    assert 70 < max(widths) <= 80
    if by:  # the groups differ only in their last character
        assert len({line.split()[0] for line in lines if "..." in line}) == 3


def test_heading_says_that_each_x_is_fitted_separately():
    frame = simulate_groups(40)
    assert get_summary_text(frame, ["x", "w"]).startswith("y on x, w, each fitted separately:")
    assert "separately" not in get_summary_text(frame, "x", ["y", "w"])


def test_concern_marker_is_not_an_asterisk():
    frame = simulate_line(X, X**2).assign(z=lambda f: f["x"] + np.sin(f["y"] * 1e3))
    lines = frame.slr.summary("x", ["y", "z"]).splitlines()
    assert "*" not in "".join(lines)
    assert [line[0] for line in lines if line.endswith(" !")] == ["y"]
    assert "! Concerns:" in lines


def test_log_log_slope_is_called_an_exponent():
    text = get_summary_text(simulate_line(X, X**0.75), logx=True, logy=True)
    assert "the exponent of the power law" in text


def test_arrhenius_fit_gives_a_slope_and_no_half_life():
    x = 1000 / np.linspace(300, 350, 12)
    frame = simulate_line(x, 20 - 7 * x).assign(y=lambda f: np.exp(f["y"]))
    text = get_summary_text(frame, logy=True)
    expected = compute_slope_and_limits(x, np.log(frame["y"]))
    assert_estimate_in_text(text, "The slope of log(y) is", expected)
    assert "halves" not in text


def test_binary_x_with_logy_has_no_doubling_time():
    arm = np.arange(40) % 2
    assert "doubl" not in get_summary_text(simulate_line(arm, 1 + arm), logy=True)
