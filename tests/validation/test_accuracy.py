"""Numerical accuracy on ill-conditioned data, against exact arithmetic."""

import math

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_values,
    compute_exact_fit,
    ignore_fit_warnings,
    read_shared_json,
    simulate_groups,
)

HARD_X = np.random.default_rng(7).uniform(0, 10, 100)
HARD_NOISE = np.random.default_rng(8).normal(size=100)
STEPS, PLAIN_Y = np.arange(100), 3 + 2 * HARD_X + HARD_NOISE
TREND = 3 + 0.5 * STEPS + HARD_NOISE
# x, y and the required number of correct digits: 16 - k if the noise is 1e-k of the signal, or
# None if the sums of squares overflow or underflow and the status must be non_finite.
HARD_CASES = {
    "plain": (HARD_X, PLAIN_Y, 12),
    "x offset": (HARD_X + 1e9, PLAIN_Y, 12),
    "y offset": (HARD_X, PLAIN_Y + 1e9, 12),
    "seconds": (1.7e9 + STEPS, TREND, 12),
    "days in seconds": (1.7e9 + 86_400 * STEPS, TREND, 12),
    "days in nanoseconds": (17 * 10**17 + 86_400 * 10**9 * STEPS.astype("i8"), TREND, 12),
    "microseconds in nanoseconds": (17 * 10**17 + 1_000 * STEPS.astype("i8"), TREND, 12),
    "noise of 1e-9": (HARD_X, 3 + 2 * HARD_X + 1e-9 * HARD_NOISE, 5),
    "noise of 1e-12": (HARD_X, 3 + 2 * HARD_X + 1e-12 * HARD_NOISE, 3),
    "small x": (HARD_X * 1e-9, PLAIN_Y, 12),
    "float32 years": ((1925 + STEPS).astype("f4"), TREND.astype("f4"), 12),
    "large int32": ((2e8 * HARD_X).astype("i4"), (5e7 * PLAIN_Y).astype("i4"), 12),
    "tiny intercept": (1e3 * HARD_X, 1e-6 + 2e3 * HARD_X + 1e-7 * HARD_NOISE, 4),
    "huge x": (HARD_X * 1e160, PLAIN_Y, None),
    "tiny x": (HARD_X * 1e-160, PLAIN_Y, None),
    "huge x and y": (HARD_X * 1e160, PLAIN_Y * 1e160, None),
    "tiny x and y": (HARD_X * 1e-160, PLAIN_Y * 1e-160, None),
}
COLUMNS = ["slope", "intercept", "slope_se", "sigma"]


@pytest.fixture(params=HARD_CASES)
def case(request):
    x, y, digits = HARD_CASES[request.param]
    exact = {name: compute_exact_fit(x, y)[name] if digits else math.nan for name in COLUMNS}
    return {"frame": pd.DataFrame({"x": x, "y": y}), "exact": exact, "digits": digits}


def assert_case(row, case, expected=None):
    assert row["fit_status"] == ("ok" if case["digits"] else "non_finite")
    assert_values(row, expected or case["exact"], 10.0 ** -(case["digits"] or 0))


def assert_ungrouped(case):
    assert_case(case["frame"].slr.fit("x", "y").iloc[0], case)


def assert_grouped(case, n_others=1_000):
    others = simulate_groups(n_others).astype(case["frame"].dtypes)
    frame = pd.concat([others, case["frame"].assign(g=9)]).sample(frac=1, random_state=0)
    assert_case(frame.slr.fit("x", "y", by="g").iloc[-1], case)


def assert_grouped_in_large_frame(case):
    assert_grouped(case, 500_000)


def assert_in_window(case):
    frame = pd.concat([case["frame"].iloc[::-1], case["frame"]])
    stats = [*case["exact"], "fit_status"]
    assert_case(
        frame.slr.rolling("x", "y", len(case["frame"]), on=False, stats=stats).iloc[-1], case
    )


def assert_when_replicated(case):
    n, copies = len(case["frame"]), 10_000
    frame = case["frame"].iloc[np.repeat(np.arange(n), copies)].assign(g=0)
    shrink = math.sqrt((n - 2) / (n * copies - 2))
    expected = dict(case["exact"])
    expected["slope_se"] *= shrink
    expected["sigma"] *= shrink * math.sqrt(copies)
    for by in (None, "g"):
        assert_case(frame.slr.fit("x", "y", by=by).iloc[0], case, expected)


SMALL_ASSERTIONS, LARGE_ASSERTIONS = (
    (assert_ungrouped, assert_grouped, assert_in_window),
    (assert_grouped_in_large_frame, assert_when_replicated),
)


@pytest.mark.parametrize("assertion", SMALL_ASSERTIONS)
def test_hard_cases(case, assertion, engine):
    with ignore_fit_warnings():
        assertion(case)


@pytest.mark.slow
@pytest.mark.parametrize("assertion", LARGE_ASSERTIONS)
def test_hard_cases_at_scale(case, assertion):
    with ignore_fit_warnings():
        assertion(case)


@pytest.mark.slow
def test_published_hard_cases():
    for case in read_shared_json("hard_fits").values():
        y = np.array(case["y"], "float32" if case["dtype"] == "float32" else None)
        case["frame"] = pd.DataFrame({"x": np.array(case["x"], case["dtype"]), "y": y})
        if "or_status" in case:
            case |= {"exact": dict.fromkeys(COLUMNS, math.nan), "digits": None}
        for assertion in (*SMALL_ASSERTIONS, *LARGE_ASSERTIONS):
            with ignore_fit_warnings():
                assertion(case)


def build_hard_cases(n=300):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, n), rng.normal(size=n)
    spike = np.where(np.arange(n) == 0, 1e12, 0)
    return {
        "x offset": (x + 1e9, 2 * x + noise, 12),
        "y offset": (x, 1e9 + 2 * x + noise, 12),
        "nanoseconds": (
            1_700_000_000_000_000_001 + 37 * np.arange(n),
            0.1 * np.arange(n) + noise,
            12,
        ),
        "unsigned": (np.uint64(2**64 - 9999) + np.arange(n, dtype="u8"), np.arange(n) + noise, 12),
        "huge integer y": (np.arange(n), 2**60 + (100 * x).astype("i8") + np.arange(n), 12),
        "first x is a spike": (x + spike, 2 * x + noise, 12),
        "first y is a spike": (x, 2 * x + noise + spike, 12),
        "growing x": (1.1 ** np.arange(n), np.arange(n) + noise, 12),
        "little noise": (x, 3 + 2 * x + 1e-9 * noise, 6),
    }


@pytest.mark.parametrize("name", build_hard_cases())
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("weighted", [False, True])
def test_digits_against_exact_arithmetic(name, by, weighted, engine):
    x, y, digits = build_hard_cases()[name]
    weights = 10 ** np.random.default_rng(1).uniform(-3, 3, len(x)) if weighted else None
    frame = pd.DataFrame({"x": x, "y": y, "g": 0})
    table = frame.slr.fit("x", "y", by=by, weights=weights)
    expected = compute_exact_fit(x, y, weights)
    # The intercept is mean y less slope times mean x, and has only the digits of those.
    y_mean = abs(np.average(y, weights=weights))
    assert_values(table, {"intercept": expected.pop("intercept")}, 10.0**-digits, 1e-13 * y_mean)
    assert_values(table, expected, 10.0**-digits)


def test_groups_with_large_offsets():
    frame = simulate_groups(600).assign(x=lambda f: f["x"] + 1e9 * f["g"])
    table = frame.slr.fit("x", "y", by="g")
    for group, rows in frame.groupby("g"):
        assert_values(table.iloc[group], compute_exact_fit(rows["x"], rows["y"]), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "g"])
def test_an_exact_line_stays_exact_over_millions_of_rows(by):
    frame = simulate_groups(3_000_000).assign(y=lambda f: 0.3 + 0.7 * f["x"])
    table = frame.slr.fit("x", "y", by=by)
    assert set(table["fit_status"]) == {"exact_fit"}
    np.testing.assert_allclose(table["slope"], 0.7, rtol=1e-14)


def test_residuals_and_robust_errors_keep_their_digits_at_an_offset():
    unshifted = simulate_groups(200).assign(x=lambda f: f["x"].round() / 4)
    shifted = unshifted.assign(
        x=unshifted["x"] + 2.0**40
    )  # exactly representable, so the same regression
    columns = ["fitted", "resid", "student_resid", "leverage", "cooks_d"]
    assert_values(shifted.slr.augment("x", "y"), unshifted.slr.augment("x", "y")[columns], 1e-11)
    for se in ("HC3", "HAC"):
        expected = unshifted.slr.fit("x", "y", se=se)[["slope_se"]]
        assert_values(shifted.slr.fit("x", "y", se=se), expected, 1e-12)
    for function_name in ("diagnose", "compare"):
        expected = getattr(unshifted.slr, function_name)("x", "y", by="g").select_dtypes("number")
        assert_values(getattr(shifted.slr, function_name)("x", "y", by="g"), expected, 1e-10)


@pytest.mark.parametrize("scale", [1e-157, 1e-200])
def test_group_that_starts_with_underflowing_x(scale):
    frame = simulate_groups(24, n_groups=2)
    frame.loc[:9, "x"] *= scale
    table = frame.slr.fit("x", "y", by="g")
    for group, rows in frame.groupby("g"):
        assert_values(table.iloc[group], compute_exact_fit(rows["x"], rows["y"]), 1e-8)
