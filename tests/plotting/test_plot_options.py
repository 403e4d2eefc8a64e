"""The options that select what a plot draws: residuals, points, several x, quantiles and `stat`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    get_band_limits,
    get_figure_text,
    get_legend_texts,
    get_marker_collections,
    get_points,
    simulate_groups,
)

FRAME = simulate_groups(60).assign(
    y=lambda f: f["y"] + 5,
    date=pd.date_range("2001-01-01", periods=60, freq="MS"),
    flag=np.arange(60) % 2 == 0,
    unit=np.arange(60) % 15,
)
QUANTILES = {"method": "quantile", "quantile": [0.75, 0.25, 0.5]}


def get_segments(ax, gid=None):
    """Return the segments of the last collection with `gid`, of shape (n_segments, 2, 2)."""
    collections = [c for c in ax.collections if hasattr(c, "get_segments") and c.get_gid() == gid]
    return np.array(collections[-1].get_segments())


def get_slope(line):
    x, y = line.get_data()
    return (y[-1] - y[0]) / (x[-1] - x[0])


def get_row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("x", "options", "formula"),
    [
        ("x", {}, "y ~ x"),
        ("x", {"by": "g"}, "y ~ x * C(g)"),
        ("x", {"within": "g"}, "y ~ x + C(g)"),
        ("x", {"within": "unit"}, "y ~ x + C(unit)"),
        ("x", {"logx": True, "logy": True}, "np.log(y) ~ np.log(x)"),
        ("flag", {}, "y ~ flag"),
        ("x", {"controls": ["w", "g"]}, "y ~ x + w + g"),
        ("x", {"controls": "w", "intercept": False}, "y ~ 0 + x + w"),
        ("x", {"controls": "w", "within": "g"}, "y ~ x + w + C(g)"),
        ("flag", {"controls": "x", "by": "g"}, "y ~ C(g) * (flag + x)"),
        ("date", {"controls": "x", "season": "quarter"}, "y ~ days + x + C(date.dt.quarter)"),
        ("date", {"season": "quarter"}, "y ~ days + C(date.dt.quarter)"),
    ],
)
def test_residual_segments_span_points_to_fitted_values(x, options, formula):
    ax = FRAME.slr.plot(x, "y", residuals=True, **options)
    segments = get_segments(ax, "residuals")
    y = np.log(segments[..., 1]) if options.get("logy") else segments[..., 1]
    frame = FRAME.assign(days=(FRAME["date"] - FRAME["date"][0]).dt.days)
    assert_allclose(y[:, 0] - y[:, 1], smf.ols(formula, frame).fit().resid, atol=1e-9)
    assert_allclose(segments[:, 0, 0], segments[:, 1, 0])
    assert set(map(tuple, segments[:, 0])) == set(map(tuple, get_points(ax)))


@pytest.mark.parametrize("x", ["w", "flag"])
def test_points_false_draws_only_lines_and_whole_bands(x):
    ax = FRAME.slr.plot(x, "y", by="g", points=False)
    assert len(ax.lines) == len(ax.collections) == 3
    assert not get_marker_collections(ax)
    y = np.concatenate([band.get_paths()[0].vertices[:, 1] for band in ax.collections])
    assert ax.get_ylim()[0] < y.min() < y.max() < ax.get_ylim()[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": False, "bins": 4}, "`bins` has no effect with points=False"),
        ({"points": False, "point_labels": "g"}, "`point_labels` has no effect"),
        ({"points": False, "scatter_kws": {"s": 3}}, "`scatter_kws` has no effect"),
        ({"residuals": True, "bins": 4}, "bins=4.*`residuals`"),
        ({"residuals": True, **QUANTILES}, "one line per point"),
        ({"digits": 5, "label": False}, "digits=5 has no effect"),
        ({"controls": "w", "at": 3}, "`at` is not supported with controls"),
        ({"digits": 0}, "digits=0.*1 to 17"),
        ({"x": ["x"] * 49}, "`x` gives 49 panels"),
        ({"x": ["x"] * 4, "facet": "unit"}, "`facet` with 4 x gives 60 panels"),
        ({"x": ["x", "date"], "sharex": True}, "sharex=True requires"),
    ],
)
def test_conflicting_plot_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        FRAME.slr.plot(**{"x": "x", "y": "y", **options})
    assert not plt.get_fignums()


def test_too_many_residual_segments_raise():
    with pytest.raises(ValueError, match=r"20,001 segments.*plot_residuals"):
        simulate_groups(20_001).slr.plot("x", "y", residuals=True)


def test_digits_sets_significant_digits_of_every_item():
    fit = stats.linregress(FRAME["x"], FRAME["y"])
    ax = FRAME.slr.plot("x", "y", digits=6, label=["equation", "r_squared", "slope_se"])
    text = ax.texts[0].get_text()
    assert f"y = {fit.intercept:.6g} + {fit.slope:.6g}x" in text
    assert f"r² = {fit.rvalue**2:.6g}" in text
    assert text.endswith(f"{fit.stderr:.6g}")
    frame = pd.DataFrame({"x": [0, 1, 2], "y": [2536, 2536 + 1234, 2536 + 2468]})
    assert "y = 2500 + 1200x" in frame.slr.plot("x", "y", digits=2).texts[0].get_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "g"},
        {"within": "g"},
        {"within": "unit"},
        {"controls": "w"},
        {"bins": 4, "logy": True},
        {"method": "theil-sen", "point_labels": "unit"},
        {"at": pd.DataFrame({"x": [20], "flag": [True], "date": pd.to_datetime(["2010"])})},
    ],
    ids=lambda options: "-".join(options),
)
def test_panel_of_each_x_equals_its_separate_plot(options):
    names = ["x", "flag", "date"]
    axes = FRAME.slr.plot(names, "y", **options)
    assert axes.shape == (3,)
    for name, ax in zip(names, axes, strict=True):
        expected = FRAME.slr.plot(name, "y", **options)
        assert ax.get_xlabel().split() == expected.get_xlabel().split()
        assert_allclose(get_points(ax), get_points(expected))
        assert_allclose(ax.get_xlim(), expected.get_xlim())
        for line, expected_line in zip(ax.lines, expected.lines, strict=True):
            assert_allclose(line.get_xydata(), expected_line.get_xydata())


def test_omitted_x_is_the_index():
    ax = FRAME.set_index("date")["y"].slr.plot(per="decade", ahead=3)
    expected = FRAME.slr.plot("date", "y", per="decade", ahead=3)
    assert get_figure_text(ax) == get_figure_text(expected)
    assert_allclose(ax.lines[-1].get_xydata(), expected.lines[-1].get_xydata())
    assert FRAME["y"].set_axis(FRAME["date"].to_numpy()).slr.plot().get_xlabel() == "Date"


def test_several_x_form_the_columns_of_facets():
    axes = FRAME.slr.plot(["x", "w"], "y", facet="g").reshape(3, 2)
    for (_, group), row in zip(FRAME.groupby("g"), axes, strict=True):
        for name, ax in zip(["x", "w"], row, strict=True):
            slope = stats.linregress(group[name], group["y"]).slope
            assert_allclose(get_slope(ax.lines[0]), slope)
            assert f"{abs(slope):.4g}x" in ax.texts[0].get_text()
    assert axes[0, 0].get_xlim() == axes[2, 0].get_xlim() != axes[0, 1].get_xlim()
    assert [ax.get_xlabel() for ax in axes[2]] == ["x", "w"]


def test_every_wrapped_panel_names_its_x():
    names = ["x", "w", "unit", "g", "date"]
    assert [ax.get_xlabel() for ax in FRAME.slr.plot(names, "y")] == names
    assert [ax.get_title() for ax in FRAME.slr.plot(names[:2], "y", xlabel="mg")] == names[:2]


def test_quantile_lines_share_one_set_of_points():
    ax = FRAME.slr.plot("x", "y", **QUANTILES)
    expected = [smf.quantreg("y ~ x", FRAME).fit(q).params["x"] for q in QUANTILES["quantile"]]
    assert_allclose(list(map(get_slope, ax.lines)), expected, rtol=1e-3)
    assert [text.split(":")[0] for text in get_legend_texts(ax)] == ["0.75", "0.25", "0.5"]
    assert_allclose(get_points(ax), FRAME[["x", "y"]])
    assert len({line.get_color() for line in ax.lines}) == 3
    for panel in FRAME.slr.plot("x", "y", facet=True, **QUANTILES):
        assert (len(panel.lines), len(get_points(panel))) == (1, 60)


def test_quantile_lines_take_the_color_of_their_group():
    ax = FRAME.slr.plot("x", "y", by="g", color={0: "red", 1: "blue", 2: "lime"}, **QUANTILES)
    expected = np.repeat([(1, 0, 0, 1), (0, 0, 1, 1), (0, 1, 0, 1)], 3, axis=0)
    assert_allclose([line.get_color() for line in ax.lines], expected)
    assert len({line.get_linestyle() for line in ax.lines[:3]}) == 3
    assert len(get_points(ax)) == 60


def test_plot_slopes_lists_quantiles_in_order():
    ax, table = FRAME.slr.plot_slopes("x", "y", **QUANTILES), FRAME.slr.fit("x", "y", **QUANTILES)
    assert get_row_names(ax) == ["0.5", "0.25", "0.75"]
    assert_allclose(get_segments(ax)[::-1, :, 0], table[["slope_low", "slope_high"]])


def test_plot_slopes_draws_and_ranks_intercepts():
    ax = FRAME.slr.plot_slopes("x", "y", by="unit", stat="intercept", top=4)
    fits = {key: smf.ols("y ~ x", group).fit() for key, group in FRAME.groupby("unit")}
    intercepts = pd.Series({key: fit.params["Intercept"] for key, fit in fits.items()})
    expected = intercepts[intercepts.abs().nlargest(4).index].sort_values()
    assert get_row_names(ax) == list(map(str, expected.index))
    assert_allclose(get_points(ax)[:, 0], expected)
    limits = [fits[key].conf_int().loc["Intercept"] for key in expected.index]
    assert_allclose(get_segments(ax)[..., 0], limits)
    assert ax.get_xlabel() == "Intercept: y at x = 0"


@pytest.mark.parametrize("options", [{}, {"method": "theil-sen"}, {"x": "date", "per": "year"}])
def test_plot_slopes_draws_and_ranks_shrunk_slopes(options):
    options = {"x": "x", "y": "y", "by": FRAME["unit"] % 6, **options}
    ax = FRAME.slr.plot_slopes(stat="shrunk_slope", top=3, **options)
    table = FRAME.slr.fit(shrink=True, **options)
    expected = table.loc[table["shrunk_slope"].abs().nlargest(3).index].sort_values("shrunk_slope")
    assert_allclose(get_points(ax)[:, 0], expected["shrunk_slope"])
    assert_allclose(get_segments(ax)[..., 0], expected[["shrunk_slope_low", "shrunk_slope_high"]])
    assert ax.get_xlabel().startswith("Shrunk slope")


def test_plot_slopes_draws_r_with_fisher_interval():
    ax = FRAME.slr.plot_slopes(["x", "w"], "y", stat="r", logy=True)
    expected = [stats.pearsonr(FRAME[name], np.log(FRAME["y"])) for name in get_row_names(ax)]
    assert_allclose(get_points(ax)[:, 0], [result.statistic for result in expected])
    assert_allclose(get_segments(ax)[..., 0], [result.confidence_interval() for result in expected])


@pytest.mark.parametrize("method", ["ols", "theil-sen", "sma"])
def test_top_of_several_x_does_not_depend_on_units(method):
    frame = FRAME.assign(x=FRAME["x"] * -1e6, w=FRAME["w"] * 1e-6)
    ax = frame.slr.plot_slopes(["w", "x"], "y", top=1, method=method)
    assert get_row_names(ax) == ["x"]
    assert "top 1 by |r|" in get_figure_text(ax)


def test_top_shrunk_slopes_of_several_x_do_not_depend_on_units():
    frame = FRAME.assign(x=FRAME["x"] * 1e6, w=FRAME["w"] * 1e-6)
    groups = pd.Series(np.arange(len(frame)) % 4, frame.index)
    ax = frame.slr.plot_slopes(["w", "x"], "y", by=groups, top=2, stat="shrunk_slope")
    correlations = frame.groupby(groups)[["w", "x", "y"]].corr()["y"].drop("y", level=1).abs()
    assert set(get_row_names(ax)) == {f"{g}, {x}" for g, x in correlations.nlargest(2).index}
    assert "top 2 by |r|" in get_figure_text(ax)


def test_plot_rolling_draws_intercept_and_r():
    last_rows = FRAME.tail(20)
    fit, r = smf.ols("y ~ x", last_rows).fit(), stats.pearsonr(last_rows["x"], last_rows["y"])
    for stat, estimate, limits in [
        ("intercept", fit.params["Intercept"], fit.conf_int().loc["Intercept"]),
        ("r", r.statistic, r.confidence_interval()),
    ]:
        ax = FRAME.slr.plot_rolling("x", "y", 20, stat=stat)
        assert_allclose(ax.lines[0].get_ydata()[-1], estimate)
        assert_allclose(get_band_limits(ax, "confidence").iloc[-1], limits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stat": "r", "se": "HC3"}, "stat='r' requires least squares with classical errors"),
        ({"stat": "r", "method": "theil-sen"}, "stat='r' requires least squares"),
        ({"stat": "intercept", "within": "g"}, "stat='intercept' requires"),
        ({"stat": "intercept", "intercept": False}, "stat='intercept' requires"),
        ({"stat": "r", "null_slope": 1}, "null_slope=1 applies to slopes"),
        ({"stat": "shrunk_slope", "by": "g"}, "at least 4 groups"),
        ({"stat": "p_value"}, "stat='p_value'.*'shrunk_slope'"),
    ],
)
def test_unavailable_stat_raises(options, message):
    with pytest.raises(ValueError, match=message):
        FRAME.slr.plot_slopes("x", "y", **options)


@pytest.mark.parametrize("slope", [0.75, 0, -1])
def test_log_log_reference_line_passes_through_centroid(slope):
    ax = FRAME.slr.plot("x", "y", logx=10, logy=10, null_slope=slope, weights="w")
    (line,) = [line for line in ax.lines if line.get_gid() == "reference"]
    centroid = np.average(np.log10(FRAME[["x", "y"]]), axis=0, weights=FRAME["w"])
    dx, dy = (np.log10(line.get_xydata()) - centroid).T
    assert_allclose(dy, slope * dx, atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_controls_give_the_added_variable_plot(intercept):
    ax = FRAME.slr.plot("x", "y", controls=["w", "g"], intercept=intercept)
    terms = f"{intercept:d} + w + g"
    expected = [
        smf.ols(f"{name} ~ {terms}", FRAME).fit().resid + intercept * FRAME[name].mean()
        for name in "xy"
    ]
    assert_allclose(get_points(ax).T, expected, atol=1e-10)
    fit = smf.ols(f"y ~ {terms} + x", FRAME).fit()
    assert_allclose(get_slope(ax.lines[0]), fit.params["x"])
    band = get_band_limits(ax, "confidence")
    dx = band.index[-1] - intercept * FRAME["x"].mean()
    assert_allclose(band.iloc[-1] - intercept * FRAME["y"].mean(), dx * fit.conf_int().loc["x"])
    assert ax.get_xlabel() == "x, adjusted for w and g"
    assert "partial r²" in get_figure_text(ax)


def test_binary_x_with_controls_shows_adjusted_means():
    ax = FRAME.slr.plot("flag", "y", controls="x")
    fit = smf.ols("y ~ flag + x", FRAME).fit()
    expected = fit.predict(pd.DataFrame({"flag": [False, True], "x": FRAME["x"].mean()}))
    assert_allclose(get_points(ax)[:, 1], expected)


@pytest.mark.slow
def test_residual_plots_and_plot_slopes_use_and_name_the_controls():
    fit, options = smf.ols("y ~ x + w", FRAME).fit(), {"x": "x", "y": "y", "controls": "w"}
    for ax in (FRAME.slr.plot_residuals(**options), FRAME.slr.plot_diagnostics(**options)[0]):
        assert_allclose(get_points(ax).T, [fit.fittedvalues, fit.resid])
        assert "adjusted for w" in get_figure_text(ax)
    ax = FRAME.slr.plot_slopes(**options)
    assert_allclose(get_segments(ax)[0, :, 0], fit.conf_int().loc["x"])
    assert "adjusted for w" in get_figure_text(ax)


def test_caption_false_omits_the_caption():
    for ax in (None, plt.subplots()[1]):
        assert "confidence" not in get_figure_text(FRAME.slr.plot("x", "y", caption=False, ax=ax))


def test_arrhenius_slope_is_not_labeled_as_growth():
    frame = pd.DataFrame({"x": 1000 / np.arange(290, 340, 5)})
    frame["k"] = np.exp(20 - 7 * frame["x"] + np.resize([0.01, -0.01], 10))
    assert "growth" not in get_figure_text(frame.slr.plot("x", "k", logy=True))
    assert frame.slr.plot_slopes("x", "k", logy=True).get_xlabel().startswith("Slope: log(k)")


def test_log_log_slope_is_labeled_as_exponent():
    options = {"logx": True, "logy": True}
    assert "exponent = " in get_figure_text(FRAME.slr.plot("x", "y", label=["slope"], **options))
    assert FRAME.slr.plot_slopes("x", "y", **options).get_xlabel().startswith("Exponent")
