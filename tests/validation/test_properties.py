"""Property-based tests of invariants that hold for any data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import (
    assert_frames_close,
    assert_values,
    compute_exact_fit,
    ignore_fit_warnings,
    simulate_groups,
)

from pandas_slr._data.model_data import build_model_data
from pandas_slr._jit import dispatcher
from pandas_slr._options.option import Options
from pandas_slr._reductions.moments import compute_moments, merge_moments

# Multiples of 1/64, so that the shifts and scalings below are exact.
values = st.integers(-64_000, 64_000).map(lambda n: n / 64)
rows = st.tuples(values, values, st.integers(1, 640).map(lambda n: n / 64), st.integers(0, 3))
frames = st.lists(rows, min_size=3, max_size=40).map(
    lambda rows: pd.DataFrame(rows, columns=["x", "y", "w", "g"])
)
offsets = st.sampled_from([0, 1e3, -1e6, 1e9, 1e12])


def assert_exact(row, x, y, w=None, intercept=True):
    """Assert 11 correct digits or, for a value near 0, 12 digits relative to the data's scale."""
    expected = compute_exact_fit(x, y, w, intercept)
    y_size = np.ptp(y) if intercept else np.abs(y).max()
    slope_size = y_size / (np.ptp(x) if intercept else np.abs(x).max())
    sizes = {
        "slope": slope_size,
        "slope_se": slope_size,
        "sigma": y_size,
        "intercept": np.abs(y).max() + slope_size * np.abs(x).max(),
        "r_squared": 1,
    }
    for name, size in sizes.items():
        assert_values(row, {name: expected[name]}, 1e-11, 1e-12 * size)


@pytest.mark.slow
@given(frames, offsets, offsets, st.booleans(), st.booleans())
def test_equals_exact_arithmetic(frame, x_offset, y_offset, weighted, intercept):
    assume(frame["x"].nunique() > 1)
    x, y, w = frame["x"] + x_offset, frame["y"] + y_offset, frame["w"] if weighted else None
    row = frame.slr.fit(x, y, weights=w, intercept=intercept).iloc[0]
    assume(row["fit_status"] != "exact_fit" or max(abs(x_offset), abs(y_offset)) < 1e9)
    assert_exact(row, x, y, w, intercept)


@pytest.mark.slow
@given(frames, offsets)
def test_each_group_equals_its_own_exact_fit(frame, offset):
    frame["x"] += offset * frame["g"]
    with ignore_fit_warnings():
        table = frame.slr.fit("x", "y", by="g", weights="w").set_index("g")
    for group, group_rows in frame.groupby("g"):
        assert table.loc[group, "n_obs"] == len(group_rows)
        if len(group_rows) > 2 and group_rows["x"].nunique() > 1:
            assert_exact(table.loc[group], group_rows["x"], group_rows["y"], group_rows["w"])


@pytest.mark.slow
@given(frames, st.randoms())
def test_invariance_to_row_order(frame, random):
    assume(frame["x"].nunique() > 1)
    shuffled = frame.iloc[random.sample(range(len(frame)), len(frame))]
    assert_exact(shuffled.slr.fit("x", "y").iloc[0], frame["x"], frame["y"])


@pytest.mark.slow
@given(st.integers(0, 999), st.lists(st.integers(0, 50), max_size=6), offsets)
def test_merged_partitions_equal_one_pass(seed, cuts, offset):
    frame = simulate_groups(50, 1, seed).assign(x=lambda f: f["x"] + offset)

    def compute_partial_moments(rows):
        return compute_moments(
            build_model_data(rows, Options({"x": "x", "y": "y", "weights": "w"}))
        )

    def summarize_stats(states):
        n, weight, x, x_lo, y, y_lo, *sums = states[:, 0]
        return [n, weight, x - offset + x_lo, y + y_lo, *sums]

    parts = [
        compute_partial_moments(frame.iloc[rows]) for rows in np.split(np.arange(50), sorted(cuts))
    ]
    merged = merge_moments(parts, np.zeros(len(parts), np.int64), 1)
    np.testing.assert_allclose(
        summarize_stats(merged.stats),
        summarize_stats(compute_partial_moments(frame).stats),
        rtol=1e-12,
    )


@pytest.mark.slow
@given(st.integers(0, 999), offsets, st.integers(-100, 100), st.integers(-100, 100))
def test_shift_and_scale_equivariance(seed, shift, x_power, y_power):
    frame, a, b = (simulate_groups(20, 1, seed) * 64).round() / 64, 2.0**x_power, -(2.0**y_power)
    before = frame.slr.fit("x", "y").iloc[0]
    expected = {
        "slope": before["slope"] * b / a,
        "slope_se": before["slope_se"] * -b / a,
        "intercept": b * (before["intercept"] - before["slope"] * shift),
        "t_value": -before["t_value"],
        "r_squared": before["r_squared"],
    }
    assert_values(frame.slr.fit((frame["x"] + shift) * a, frame["y"] * b), expected, 1e-11)


@pytest.mark.parametrize("n_rows", [20, 400])
def test_compiled_and_uncompiled_give_the_same_bits(n_rows):
    """Cover both interpreted paths: scalar iteration at 20 rows and vectorized at 400."""
    frame, tables = simulate_groups(n_rows, 2), []
    frame.loc[::7, "y"] = np.nan
    frame["g"] = frame["g"].where(frame.index != 3)
    for engine in ("compiled", "uncompiled"):
        with dispatcher.use_engine(engine), ignore_fit_warnings():
            tables.append(
                [
                    frame.slr.fit("x", "y", se="HC3"),
                    frame.slr.fit("x", "y", by="g", weights="w", se="HAC"),
                    frame.groupby("g").slr.augment("x", "y"),
                    frame.slr.diagnose("x", "y", by="g"),
                    frame.slr.rolling("x", "y", n_rows // 4, by="g"),
                ]
            )
    for compiled, uncompiled in zip(*tables, strict=True):
        assert_frames_close(compiled, uncompiled, check_exact=True)
