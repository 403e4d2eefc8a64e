"""`diff=True`, compared with differences computed by pandas."""

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values

import pandas_slr as slr

RNG = np.random.default_rng(0)
PRICES = pd.DataFrame({"firm": np.repeat(list("abcde"), 12), "year": np.tile(np.arange(12), 5)})
PRICES["x"] = np.exp(RNG.normal(0, 0.1, 60).cumsum())
PRICES["y"] = PRICES["x"] ** 1.3 * np.exp(RNG.normal(0, 0.05, 60).cumsum())
PRICES.loc[17, "y"] = np.nan
NAMES = ["predictor", "response"]


def difference_with_pandas(frame, log=False):
    values = np.log(frame[["x", "y"]]) if log else frame[["x", "y"]]
    return frame.assign(**values.groupby(frame["firm"]).diff())


def assert_equal_except_names(actual, expected):
    assert_frames_close(
        *(table.drop(columns=NAMES, errors="ignore") for table in (actual, expected)), 1e-9
    )


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("function_name", ["fit", "coefficients", "anova", "compare", "contrasts"])
def test_differences_are_taken_within_groups(function_name, log):
    shuffled = PRICES.sample(frac=1, random_state=0)
    result = getattr(shuffled.slr, function_name)(
        "x", "y", by="firm", on="year", diff=True, logx=log, logy=log
    )
    assert_equal_except_names(
        result, getattr(difference_with_pandas(PRICES, log).slr, function_name)("x", "y", by="firm")
    )
    assert result[NAMES].iloc[0].tolist() == (["Δlog(x)", "Δlog(y)"] if log else ["Δx", "Δy"])


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "firm"}, {"method": "quantile"}, {"intercept": False}, {"weights": "year"}],
)
def test_the_first_key_of_within_is_not_fitted(options):
    result = PRICES.slr.fit("x", "y", within="firm", diff=True, logx=True, logy=True, **options)
    assert_equal_except_names(
        result, difference_with_pandas(PRICES, True).slr.fit("x", "y", **options)
    )


def test_the_second_key_of_within_is_fitted():
    result = PRICES.slr.fit("x", "y", within=["firm", "year"], cluster="firm", diff=True)
    assert_equal_except_names(
        result, difference_with_pandas(PRICES).slr.fit("x", "y", within="year", cluster="firm")
    )
    assert result["n_dropped"].item() == 5 + 2


def test_panel_unsorted_by_its_time_key_raises():
    shuffled, options = (
        PRICES.sample(frac=1, random_state=0),
        {"within": ["firm", "year"], "diff": True},
    )
    with pytest.raises(ValueError, match=r"on='year'.*on=False"):
        shuffled.slr.fit("x", "y", **options)
    assert_frames_close(
        shuffled.slr.fit("x", "y", on="year", **options), PRICES.slr.fit("x", "y", **options)
    )
    quarters = PRICES.slr.fit("x", "y", within=["firm", PRICES["year"] % 4], diff=True)
    assert quarters["n_levels"].item() == 4


def test_inputs_and_outputs_are_differences():
    options, returns = (
        {"within": "firm", "diff": True, "logx": True, "logy": True},
        difference_with_pandas(PRICES, True),
    )
    expected = returns.slr.predict("x", "y", [-0.1, 0.2])
    for at in ([-0.1, 0.2], {"x": [-0.1, 0.2]}, {"Δlog(x)": [-0.1, 0.2]}):
        assert_frames_close(
            PRICES.slr.predict("x", "y", at, **options).iloc[:, 1:], expected.iloc[:, 1:]
        )
    with pytest.raises(ValueError, match=r"Pass the differences in a column named 'Δlog\(x\)'"):
        PRICES.slr.predict("x", "y", PRICES.tail(), **options)
    rows = returns.slr.augment("x", "y").iloc[:, 4:]
    assert_frames_close(PRICES.slr.augment("x", "y", **options).iloc[:, 4:], rows)
    assert_values(PRICES.slr.predict("x", "y", PRICES, **options), {"fitted": rows["fitted"]})
    estimates = PRICES.slr.calibrate("x", "y", -0.05, **options)
    assert_frames_close(estimates.iloc[:, 1:], returns.slr.calibrate("x", "y", -0.05).iloc[:, 1:])


def test_rolling_log_differences_of_many_columns():
    prices = pd.DataFrame(
        np.exp(RNG.normal(0, 0.01, (40, 20)).cumsum(axis=0)), pd.bdate_range("2024", periods=40)
    ).add_prefix("s")
    returns, options = np.log(prices).diff(), {"diff": True, "logx": True, "logy": True}
    stocks = list(prices.columns[1:])
    assert_equal_except_names(
        prices[::-1].slr.fit("s0", stocks, **options), returns.slr.fit("s0", stocks)
    )
    assert_equal_except_names(
        prices.slr.rolling("s0", stocks, 9, **options), returns.slr.rolling("s0", stocks, 9)
    )


def test_wide_integers_keep_their_digits_and_small_ones_their_sign():
    small = pd.DataFrame({"x": np.array([9, 3, 7, 1, 8], "uint8"), "y": [5, 1, 4, 2, 9]})
    expected = small.astype(float).diff().slr.fit("x", "y")
    assert_equal_except_names(small.slr.fit("x", "y", diff=True), expected)
    assert_equal_except_names(
        (small.astype("int64") + 2**62).slr.fit("x", "y", diff=True), expected
    )


@pytest.mark.parametrize(
    ("values", "logy", "status"),
    [
        ([-2, -3], True, "non_positive"),
        ([0, 0], True, "non_positive"),
        ([np.inf] * 2, False, "non_finite"),
    ],
)
def test_invalid_values_are_not_treated_as_missing(values, logy, status):
    frame = pd.DataFrame({"x": [1.0, 4, 2, 7, 3, 9], "y": [*values, np.nan, 2, 5, 4]})
    with pytest.warns(slr.FitWarning, match=status):
        frame.slr.fit("x", "y", diff=True, logy=logy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": None}, "time itself"),
        ({"x": lambda f: pd.to_datetime(f["year"])}, "time itself"),
        ({"on": "year"}, "repeated times.*within="),
        ({"within": "firm", "method": "ar1"}, "one series"),
        ({"cluster": "firm"}, "requires within"),
        ({"season": 4}, "diff=True is not supported with season"),
        ({"ahead": 2, "at": None}, "no next value"),
        ({"weights": "1/x"}, "signed differences"),
    ],
)
def test_unsupported_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        PRICES.slr.predict(**{"x": "x", "y": "y", "at": 1, "diff": True} | options)
