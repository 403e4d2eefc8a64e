"""Plots stay readable: no overlapping text, misleading rounding or redundant styles."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import get_figure_text, get_marker_collections, get_points, simulate_groups


def assert_no_overlaps(texts):
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def assert_texts_are_readable(ax):
    ax.figure.draw_without_rendering()
    assert_no_overlaps([*ax.texts, *filter(None, [ax.get_legend()])])
    for text in ax.texts:
        box = text.get_window_extent()
        assert box.count_contains(ax.transData.transform(get_points(ax))) == 0
        assert ax.bbox.count_contains(box.corners()) == 4


@pytest.mark.slow
@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("logy", [False, True])
def test_texts_of_several_calls_on_one_axes_do_not_overlap(is_inverted, logy):
    frame, (_, ax) = simulate_groups(200), plt.subplots()
    ax.yaxis.set_inverted(is_inverted)
    for options in ({}, {"se": "HC3"}, {"method": "theil-sen"}):
        frame.slr.plot("x", "w", ax=ax, logy=logy, **options)
    assert len(ax.texts) == 6
    assert_texts_are_readable(ax)
    assert ax.yaxis_inverted() == is_inverted


@pytest.mark.slow
@pytest.mark.parametrize("sharey", [False, True])
def test_captions_in_a_grid_of_axes_do_not_overlap_points(sharey):
    frame, (_, axes) = simulate_groups(200), plt.subplots(2, 2, sharey=sharey)
    options = [{}, {"se": "HC3", "band": "both"}, {"bins": 5}, {"level": 0.9}]
    for ax, panel_options in zip(axes.flat, options, strict=True):
        frame.slr.plot("x", "w", ax=ax, **panel_options)
    for ax in axes.flat:
        assert_texts_are_readable(ax)


@pytest.mark.slow
@pytest.mark.parametrize("offset", [2e5, -9e5])
def test_long_tick_labels_do_not_overlap(offset):
    frame = simulate_groups(100, 1).assign(y=lambda f: offset + 1.5e4 * f["y"])
    axes = frame.slr.plot_diagnostics("x", "y")
    axes[0].figure.draw_without_rendering()
    for ax in axes:
        assert_no_overlaps(ax.get_xticklabels())


@pytest.mark.parametrize("bins", [5, 8])
def test_at_most_bins_unique_x_values_get_one_mean_each(bins):
    frame = simulate_groups(200).assign(x=np.repeat([1, 2, 3, 4, 5], [150, 20, 12, 10, 8]))
    expected = frame.groupby("x", as_index=False)["y"].mean()
    assert_allclose(get_points(frame.slr.plot("x", "y", bins=bins)), expected)


@pytest.mark.parametrize(
    ("y", "options", "expected_text"),
    [
        (lambda f: 1.00038 * f["x"], {}, "1.0004x"),
        (lambda f: 0.99997 * f["x"], {}, "0.99997x"),
        (lambda f: 1.00038 * f["x"], {"label": ["slope"]}, "slope = 1.0004"),
        (lambda f: f["x"] ** 1.00038, {"logx": 10, "logy": True}, "{1.0004}"),
        (lambda f: (0.1 + 0.2) / 0.3 * f["x"], {}, " 1x"),
    ],
)
def test_slope_is_not_rounded_to_a_single_digit(five_row_frame, y, options, expected_text):
    assert expected_text in five_row_frame.slr.plot("x", y, **options).texts[0].get_text()


def test_many_seasonal_cycles_are_drawn_seasonally_adjusted():
    step = np.arange(600)
    y = 0.002 * step + 8 * np.sin(step * np.pi / 6) + np.random.default_rng(0).normal(size=600)
    frame = pd.DataFrame({"step": step, "y": y})
    ax = frame.slr.plot("step", "y", season=12)
    reference = smf.ols("y ~ step + C(step % 12)", frame).fit()
    trend = y.mean() + reference.params["step"] * (step - step.mean())
    assert_allclose(get_points(ax), np.column_stack([step, trend + reference.resid]), atol=1e-9)
    assert (len(ax.lines), ax.get_xlabel(), ax.get_ylabel()) == (
        1,
        "step",
        "y, adjusted for season",
    )

    ax = frame.slr.plot("step", "y", season=12, ahead=12)
    (forecast,) = [line for line in ax.lines if line.get_gid() == "seasons"]
    expected = reference.predict(pd.DataFrame({"step": np.arange(599, 612)}))
    assert_allclose(forecast.get_ydata(), expected)
    assert_allclose(get_points(ax), frame)


@pytest.mark.parametrize("n_groups", [5, 18])
def test_single_color_gives_many_groups_one_style(n_groups):
    ax = simulate_groups(180, n_groups).slr.plot("x", "y", by="g", color="gray")
    markers = {c.get_paths()[0].vertices.tobytes() for c in get_marker_collections(ax)}
    assert (len(markers), {line.get_linestyle() for line in ax.lines}) == (1, {"-"})
    assert ax.get_legend() is None
    assert f"{n_groups} groups by g" in get_figure_text(ax)


def test_single_color_distinguishes_few_groups_by_dashes():
    ax = simulate_groups(60, 3).slr.plot("x", "y", by="g", color="black")
    assert len({line.get_linestyle() for line in ax.lines}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["none", "tight", "constrained"])
def test_texts_move_below_an_axes_that_the_data_fill(layout):
    x, y = np.random.default_rng(0).uniform(size=(2, 2000))
    frame = pd.DataFrame({"x": x, "y": y, "g": np.arange(2000) % 100})
    figure, (left, right) = plt.subplots(1, 2, layout=layout, figsize=(9, 6))
    left.set_ylim(0, 1)
    for se in ("classical", "HC3"):
        frame.slr.plot("x", "y", ax=left, se=se, label=se == "HC3")
    frame.slr.plot_slopes("x", "y", by="g", ax=right, se="HC3", sort=False)
    figure.draw_without_rendering()
    assert left.get_ylim() == (0, 1)
    assert (len(left.texts), len(right.texts)) == (3, 1)
    for ax in (left, right):
        assert_no_overlaps([ax, ax.xaxis.label, *ax.texts])
        for text in ax.texts:
            assert figure.bbox.count_contains(text.get_window_extent().corners()) == 4
