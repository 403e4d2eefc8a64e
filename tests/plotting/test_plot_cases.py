"""Plots of bins, fixed effects, seasons, binary x, multiple y and growth, and overlays on Axes."""

import io

import matplotlib as mpl
import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import (
    WINE,
    get_band_limits,
    get_figure_text,
    get_legend_texts,
    get_marker_collections,
    get_points,
    simulate_groups,
)

import pandas_slr as slr
from pandas_slr._jit import dispatcher


def filter_by_gid(artists, name):
    return [artist for artist in artists if artist.get_gid() == name]


def get_intervals(ax):
    (bars,) = filter_by_gid(ax.collections, "intervals")
    return np.array(bars.get_segments())[..., 1]


def compute_t_interval(values, level=0.95):
    return stats.t.interval(level, len(values) - 1, np.mean(values), stats.sem(values))


def simulate_panel(n_firms=15, n_years=8):
    rng = np.random.default_rng(1)
    frame = pd.MultiIndex.from_product([range(n_firms), range(n_years)], names=["firm", "year"])
    frame = frame.to_frame(index=False)
    frame["x"] = 5 + frame["firm"] + frame["year"] + rng.normal(size=len(frame))
    frame["y"] = 90 + 2 * frame["x"] - 5 * frame["firm"] + rng.normal(size=len(frame))
    frame["w"] = rng.uniform(0.5, 2, len(frame))
    return frame.sample(frac=0.9, random_state=0).sort_index()


def simulate_monthly_series(n_years=5):
    rng, step = np.random.default_rng(2), np.arange(12 * n_years)
    noise = np.convolve(rng.normal(size=len(step) + 5), 0.6 ** np.arange(6), "valid")
    y = 50 + 0.5 * step + 8 * np.sin(step * np.pi / 6) + noise
    dates = pd.date_range("2015", periods=len(step), freq="MS")
    return pd.DataFrame({"date": dates, "step": step, "y": y})


@pytest.mark.parametrize("engine", ["compiled", "uncompiled"])
@pytest.mark.parametrize("is_log", [False, True])
def test_bins_are_quantile_means_and_line_is_fitted_to_all_rows(engine, is_log):
    frame = simulate_groups(140, 1).abs()
    with dispatcher.use_engine(engine):
        ax = frame.slr.plot("x", "y", bins=7, level=0.9, logx=is_log, logy=is_log)
    transform, inverse_transform = (np.log, np.exp) if is_log else (np.asarray, np.asarray)
    x, y = transform(frame.sort_values("x")[["x", "y"]].to_numpy()).T.reshape(2, 7, 20)
    assert_allclose(get_points(ax), inverse_transform([x.mean(axis=1), y.mean(axis=1)]).T)
    assert_allclose(
        get_intervals(ax), inverse_transform([compute_t_interval(subset, 0.9) for subset in y])
    )
    line_x, line_y = transform(ax.lines[0].get_data())
    assert_allclose(line_y, np.polyval(np.polyfit(x.ravel(), y.ravel(), 1), line_x))
    assert ("geometric means in 7 bins" if is_log else " means in 7 bins") in get_figure_text(ax)


def test_bins_are_per_group_and_do_not_split_ties():
    frame = simulate_groups(120, 2).assign(x=lambda f: f["x"] + 50 * f["g"])
    ax = frame.slr.plot("x", "y", by="g", bins=3)
    thirds = frame.groupby("g")["x"].transform(lambda x: pd.qcut(x, 3, labels=False))
    assert_allclose(get_points(ax), frame.groupby(["g", thirds.rename("third")])[["x", "y"]].mean())
    tied = simulate_groups(100, 1).assign(x=np.minimum(np.arange(100), 20))
    ax = tied.slr.plot("x", "y", bins=10)
    assert_allclose(get_points(ax)[:, 0], [4.5, 14.5, 20])
    assert "in 3 bins" in get_figure_text(ax)


def test_subsampled_bin_edges_give_nearly_equal_counts():
    x = np.random.default_rng(0).random(500_000)
    frame = pd.DataFrame({"x": np.sort(x), "y": x, "g": np.arange(len(x)) % 1000 == 0})
    large, small = (
        c.get_offsets()[:, 0]
        for c in get_marker_collections(frame.slr.plot("x", "y", by="g", bins=10))
    )
    assert_allclose(large, np.arange(0.05, 1, 0.1), atol=0.005)
    assert_allclose(small, frame.loc[frame["g"], "x"].to_numpy().reshape(10, 50).mean(axis=1))


def test_bin_intervals_use_weights_and_clusters():
    frame = simulate_groups(200, 1).sort_values("x").assign(school=np.arange(200) % 10)
    halves = [frame[:100], frame[100:]]
    expected = []
    for subset in halves:
        fit = smf.wls("y ~ 1", subset, weights=subset["w"]).fit(cov_type="HC0")
        m = subset["w"].sum() ** 2 / (subset["w"] ** 2).sum()
        se = fit.bse.iloc[0] * np.sqrt(m / (m - 1))
        expected.append(stats.t.interval(0.95, m - 1, fit.params.iloc[0], se))
    ax = frame.slr.plot("x", "y", bins=2, weights="w")
    assert_allclose(get_intervals(ax), expected)
    assert_allclose(
        get_points(ax)[:, 0], [np.average(subset["x"], weights=subset["w"]) for subset in halves]
    )
    # With clusters of one size, CR2 is the t interval of their means.
    cluster_intervals = [
        compute_t_interval(subset.groupby("school")["y"].mean()) for subset in halves
    ]
    assert_allclose(
        get_intervals(frame.slr.plot("x", "y", bins=2, cluster="school")), cluster_intervals
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 1}, "integer >= 2"),
        ({"bins": 30_000}, "limit"),
        ({"bins": 5, "point_labels": "firm"}, "bin means instead of rows"),
        ({"within": ["firm", "year"], "at": 3}, "two fixed effects.*added-variable"),
    ],
)
def test_invalid_plot_options_raise_before_opening_a_figure(options, message):
    with pytest.raises(ValueError, match=message):
        simulate_panel().slr.plot("x", "y", **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("keys", [["firm"], ["firm", "year"]])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_fixed_effect_levels_give_added_variable_plot(keys, weighted):
    frame = simulate_panel() if weighted else simulate_panel().assign(w=1.0)
    options = {"within": keys, "weights": "w" if weighted else None}
    dummies = " + ".join(f"C({key})" for key in keys)
    means = np.average(frame[["x", "y"]], axis=0, weights=frame["w"])
    residuals = [
        smf.wls(f"{name} ~ {dummies}", frame, weights=frame["w"]).fit().resid for name in "xy"
    ]
    full = smf.wls(f"y ~ x + {dummies}", frame, weights=frame["w"]).fit()
    ax = frame.slr.plot("x", "y", **options)
    assert_allclose(get_points(ax), np.transpose(residuals) + means)
    ((x, y),) = [line.get_data() for line in ax.lines]
    assert_allclose(y, means[1] + full.params["x"] * (x - means[0]))
    end_limits = means[1] + full.conf_int().loc["x"] * (x[-1] - means[0])
    assert_allclose(get_band_limits(ax, "confidence").iloc[-1], end_limits)
    assert ax.get_xlabel() == f"x, adjusted for {' and '.join(keys)}"
    assert len(get_points(frame.slr.plot("x", "y", bins=6, **options))) == 6


@pytest.mark.parametrize(("bins", "n_points"), [(None, 107), (4, 4)])
def test_failed_fixed_effects_fit_draws_finite_rows(bins, n_points):
    frame = simulate_panel()
    frame.iloc[0, frame.columns.get_loc("x")] = 0.0
    with pytest.warns(slr.FitWarning, match="non_positive"):
        ax = frame.slr.plot("x", "y", within="firm", logx=True, bins=bins)
    assert np.isfinite(get_points(ax)).all(axis=1).sum() == n_points


@pytest.mark.slow
def test_few_levels_extrapolation_or_facets_draw_line_per_level():
    assert len(simulate_panel(12).slr.plot("x", "y", within="firm").lines) == 12
    assert len(simulate_panel(13).slr.plot("x", "y", within="firm", at=99).lines) == 26
    assert len(simulate_panel(13).slr.plot("x", "y", within="firm", facet=True)) == 13


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ("date", {"season": "month"}),
        ("date", {"season": "month", "method": "ar1", "logy": True}),
        ("step", {"season": 12, "method": "theil-sen"}),
    ],
)
def test_seasonal_curve_and_extrapolation_match_predict(x, options):
    frame = simulate_monthly_series()
    ax = frame.slr.plot(x, "y", ahead=14, **options)
    in_sample, ahead = filter_by_gid(ax.lines, "seasons")
    assert_allclose(
        in_sample.get_ydata(), frame.slr.predict(x, "y", frame[x].tolist(), **options)["fitted"]
    )
    table = frame.slr.predict(x, "y", ahead=14, **options)
    assert_allclose(ahead.get_ydata()[1:], table["fitted"])
    assert_allclose(ahead.get_xdata()[1:], mdates.date2num(table[x]) if x == "date" else table[x])
    assert (len(ax.lines), len(get_marker_collections(ax)), ax.get_legend()) == (4, 1, None)
    if "method" not in options:  # with whole cycles, the trend goes through the means
        assert_allclose(
            np.interp(get_points(ax)[:, 0].mean(), *ax.lines[0].get_data()), frame["y"].mean()
        )


def test_ar1_forecast_and_interval_match_predict():
    frame = simulate_monthly_series()
    ax = frame.slr.plot("step", "y", method="ar1", ahead=5)
    table = frame.slr.predict("step", "y", ahead=5, method="ar1")
    ahead = ax.lines[1]
    assert_allclose(ahead.get_ydata()[0], frame["y"].iloc[-1], rtol=1e-3)
    assert_allclose(np.interp(table["step"], *ahead.get_data()), table["fitted"], rtol=1e-4)
    assert_allclose(
        get_band_limits(ax, "prediction").iloc[-1], table[["pred_low", "pred_high"]].iloc[-1]
    )


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([False, True], ["False", "True"]),
        ([0, 2.5], ["0", "2.5"]),
        (pd.to_datetime(["2020-01-01", "2021-06-01"]), ["2020-01-01", "2021-06-01"]),
    ],
)
def test_binary_x_draws_two_means(values, ticks):
    y = simulate_groups(40)["y"].to_numpy().reshape(2, 20)
    ax = pd.DataFrame({"x": np.repeat(values, 20), "y": y.ravel()}).slr.plot("x", "y")
    assert_allclose(get_points(ax), np.column_stack([ax.get_xticks(), y.mean(axis=1)]))
    assert_allclose(get_intervals(ax), [compute_t_interval(subset) for subset in y])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ticks
    test = stats.ttest_ind(y[1], y[0])
    low, high = test.confidence_interval()
    expected_text = (
        f"difference = {np.diff(y.mean(axis=1))[0]:.3g} (95% CI {low:.3g} to {high:.3g})"
    )
    assert ax.texts[0].get_text().replace("−", "-") == f"{expected_text},  p = {test.pvalue:.2g}"


@pytest.mark.parametrize("keys", [["firm"], ["firm", "year"]])
def test_binary_x_with_fixed_effects_draws_adjusted_means(keys):
    frame = simulate_panel()
    frame["x"] = frame["year"] > frame["firm"] % 7
    full = smf.ols("y ~ x + " + " + ".join(f"C({key})" for key in keys), frame).fit()
    ax = frame.slr.plot("x", "y", within=keys)
    distances = np.array([0, 1]) - frame["x"].mean()
    assert_allclose(get_points(ax)[:, 1], frame["y"].mean() + full.params["x[T.True]"] * distances)
    assert_allclose(
        np.ptp(get_intervals(ax), axis=1).sum(), np.ptp(full.conf_int().loc["x[T.True]"].to_numpy())
    )
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["False", "True"]
    assert ax.get_xlabel() == "x"


def test_singleton_x_value_is_not_treated_as_binary(five_row_frame):
    assert len(get_points(five_row_frame.assign(x=[8, 8, 8, 8, 19]).slr.plot("x", "y"))) == 5


def test_multiple_y_get_separate_colors_or_panels():
    frame = simulate_groups(60)
    frame.loc[3, "w"] = np.nan
    ax = frame.slr.plot("x", ["y", "w"], at=20)
    steps = frame.slr.plot(None, ["y", "w"], by="g", ahead=2).lines[6:]
    assert [line.get_xdata()[-1].round(9) for line in steps] == [21] * 6
    axes = frame.slr.plot("x", ["y", "w"], facet=True)
    assert [entry[:2] for entry in get_legend_texts(ax)] == ["y:", "w:"]
    assert [panel_ax.get_title() for panel_ax in axes] == ["y", "w"]
    assert axes[0].get_ylim() != axes[1].get_ylim()
    for i, name in enumerate(["y", "w"]):
        subset = frame[["x", name]].dropna()
        assert_allclose(get_marker_collections(ax)[i].get_offsets(), subset)
        assert_allclose(get_points(axes[i]), subset)
        assert_allclose(
            ax.lines[2 + i].get_ydata()[-1], np.polyval(np.polyfit(*subset.T.to_numpy(), 1), 20)
        )
    by_group = frame.slr.plot("x", ["y", "w"], by="g", facet=True, label=False)
    assert_allclose(
        get_marker_collections(by_group[2])[1].get_offsets(),
        frame.loc[frame["g"] == 2, ["x", "w"]].dropna(),
    )
    shared = frame.slr.plot("x", ["y", "w"], facet=True, sharey=True)
    assert shared[0].get_ylim() == shared[1].get_ylim()


@pytest.mark.parametrize(
    "options", [{}, {"method": "passing-bablok"}, {"logx": 10, "logy": 10}, {"bins": 4}]
)
def test_null_slope_one_draws_identity_line(options):
    frame = simulate_groups(40).abs()
    ax = frame.slr.plot("x", "y", null_slope=1, **options)
    ((x, y),) = [line.get_data() for line in filter_by_gid(ax.lines, "reference")]
    assert_allclose(y, x)
    assert_allclose(x[[0, -1]], ax.lines[0].get_xdata()[[0, -1]])
    assert "line of identity" in get_figure_text(ax)


def test_explicit_null_slope_sets_reference_line_and_p_value(five_row_frame):
    assert not filter_by_gid(five_row_frame.slr.plot("x", "y").lines, "reference")
    assert (
        not filter_by_gid(five_row_frame.slr.plot("x", "y", null_slope=0).lines, "reference")[0]
        .get_ydata()
        .any()
    )
    p = 2 * stats.t.sf(0.2 / 0.476095228569523, 3)
    ax = five_row_frame.slr.plot("x", "y", null_slope=1, label=["p_value"])
    assert ax.texts[0].get_text() == f"p (against a slope of 1) = {p:.2g}"


def test_growth_is_percentage_per_inferred_time_unit():
    years = np.arange(40) / 4
    dates = pd.Timestamp("2000") + pd.to_timedelta(years * 365.25, "D")
    frame = pd.DataFrame({"date": dates, "year": 2000 + years, "y": 7 * 1.05**years})
    for x in ("date", "year"):
        assert "growth = 5% per year" in frame.slr.plot(x, "y", logy=10).texts[0].get_text()
        slopes = frame.slr.plot_slopes(x, "y", logy=10)
        rolling_ax = frame.slr.plot_rolling(x, "y", 8, logy=True)
        assert slopes.get_xlabel() == rolling_ax.get_ylabel() == "Growth of y (% per year)"
        assert_allclose([get_points(slopes)[0, 0], rolling_ax.lines[0].get_ydata()[-1]], 0.05)
        assert slopes.xaxis.get_major_formatter()(0.05) == "5%"
        assert rolling_ax.yaxis.get_major_formatter()(-0.125) == "−12.5%"
    assert frame.slr.plot_slopes("date", "y").get_xlabel() == "Slope: y per year"
    assert frame.slr.plot_slopes("date", "y", null_slope=0.01).get_xlabel() == "Slope: y per day"
    assert frame.slr.plot_rolling("date", "y", 8, per="week").get_ylabel() == "Slope: y per week"


def test_plot_rolling_band_none_omits_band():
    ax = simulate_groups(40).slr.plot_rolling("x", "y", 10, band=None)
    assert not ax.collections
    assert "confidence" not in get_figure_text(ax)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function_name", ["plot", "plot_residuals", "plot_diagnostics", "plot_slopes"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"within": ["firm", "year"]},
        {"within": "firm", "diff": True, "on": "year", "logx": True, "logy": True},
        {"within": ["firm", "year"], "diff": True, "on": "year"},
    ],
)
def test_every_plot_supports_fixed_effects_and_differencing(function_name, options):
    frame = simulate_panel()
    ax = np.ravel(getattr(frame.slr, function_name)("x", "y", **options))[0]
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "linear")
    slope = frame.slr.fit("x", "y", **options)["slope"][0]
    if function_name == "plot":
        assert_allclose(np.polyfit(*ax.lines[0].get_data(), 1)[0], slope)
    elif function_name == "plot_slopes":
        assert_allclose(get_points(ax)[0, 0], slope)
    else:
        resid = frame.slr.augment("x", "y", **options)["resid"].dropna()
        assert_allclose(np.sort(get_points(ax)[:, 1]), np.sort(resid))


@pytest.mark.slow
def test_two_fixed_effects_omit_leverage_and_seasons_share_color():
    with pytest.raises(ValueError, match="two fixed effects"):
        simulate_panel().slr.plot_residuals("x", "y", within=["firm", "year"], kind="leverage")
    last = simulate_panel().slr.plot_diagnostics("x", "y", within=["firm", "year"])[-1]
    assert last.get_title() == "Residuals against x"
    ax = simulate_monthly_series().slr.plot_residuals("date", "y", season="month", kind="x")
    (collection,) = get_marker_collections(ax)
    assert_allclose(
        collection.get_offsets()[:, 1],
        simulate_monthly_series().slr.augment("date", "y", season="month")["resid"],
    )


def test_order_plot_raises_for_ambiguous_order():
    frame = simulate_monthly_series().sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="on="):
        frame.slr.plot_residuals("step", "y", kind="order")
    ax = frame.slr.plot_residuals("step", "y", kind="order", on="step")
    assert_allclose(get_points(ax)[:, 0], frame["step"] + 1)


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["pdf", "svg"])
def test_vector_formats_rebin_each_density_after_scale_change(file_format):
    frame = np.exp(simulate_groups(30_000, 1) / 3)
    ax = frame.slr.plot("x", lambda f: 50 * f["y"], ax=frame.slr.plot("x", "y"))
    ax.loglog()
    ax.figure.savefig(io.BytesIO(), format=file_format)
    for image in ax.images:
        residuals, right, bottom, top = image.get_extent()
        to_data = image.get_transform() + ax.transData.inverted()
        corners = to_data.transform(
            [(residuals, bottom), ((residuals + right) / 2, bottom), (right, top)]
        )
        low, high = np.log10(frame["x"].agg(["min", "max"]))
        assert_allclose(np.log10(corners[:, 0]), [low, (low + high) / 2, high], atol=0.05)


HOURS = pd.timedelta_range("1h", periods=25, freq="h", name="t")
MONTHS = pd.date_range("2020", periods=25, freq="MS", name="t")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("index", "keywords"),
    [
        (HOURS.as_unit("ns"), {}),
        (HOURS.as_unit("s"), {}),
        (MONTHS, {"secondary_y": True}),
        (MONTHS, {"secondary_y": "w"}),
        (MONTHS, {"secondary_y": "y"}),
    ],
)
def test_overlay_on_pandas_series_aligns_points_and_expands_limits(index, keywords):
    frame = simulate_groups(25).set_axis(index)
    ax = frame[["y", "w"]].plot(**keywords)
    positions = (
        next(panel_ax for panel_ax in ax.figure.axes if panel_ax.lines).lines[0].get_xydata()[:, 0]
    )
    frame.slr.plot("t", "y", ax=ax, ahead=6).figure.draw_without_rendering()
    assert_allclose(get_points(ax)[:, 0], positions)
    assert ax.get_xlim()[1] >= ax.lines[-1].get_xdata()[-1] > positions[-1]
    assert ax.yaxis.get_visible()


@pytest.mark.slow
@pytest.mark.parametrize("index", [MONTHS, pd.Index(range(2000, 2025), name="t"), HOURS])
def test_overlay_on_pandas_bars_aligns_points_or_raises(index):
    frame = simulate_groups(25).set_axis(index)
    ax = frame["y"].plot.bar()
    centers = [bar.get_x() + bar.get_width() / 2 for bar in ax.patches]
    if centers[0] == 0:
        with pytest.raises(ValueError, match="x=None"):
            frame.slr.plot("t", "y", ax=ax)
    frame.slr.plot(None if centers[0] == 0 else "t", "y", ax=ax)
    assert_allclose(get_points(ax)[:, 0], centers)


def test_label_avoids_artists_of_twin_axes(five_row_frame):
    _, left_ax = plt.subplots()
    left_ax.plot([1, 2], [1, 1], [1, 5], [0, 0])  # the first lies in the upper left corner
    ax = five_row_frame.slr.plot("x", "y", ax=left_ax.twinx())
    assert (
        not ax.texts[0].get_window_extent().count_contains(left_ax.transData.transform([[1.5, 1]]))
    )


@pytest.mark.slow
def test_unicode_minus_false_gives_ascii_minus(five_row_frame):
    frame = five_row_frame.assign(y=1e-9 * five_row_frame["y"].to_numpy()[::-1])
    with mpl.rc_context({"axes.unicode_minus": False}):
        for ax in (
            frame.slr.plot("x", "y", label=["equation", "slope_low", "p_value"]),
            frame.slr.plot("x", "y", logy=True),
            frame.slr.plot_slopes("x", "y", logy=True),
            frame.slr.plot(np.array([-1, -1, 1, 1, 1]), "y"),
        ):
            ax.figure.draw_without_rendering()
            assert "-" in get_figure_text(ax)
            assert not {"−", "⁻"} & set(get_figure_text(ax))


@pytest.mark.slow
def test_group_names_are_escaped_next_to_mathtext():
    names = np.array(["$\\nope{$", "a$b", "c\\"])
    frame = simulate_groups(30).abs().assign(g=lambda f: names[f["g"]])
    ax = frame.slr.plot("x", "y", by="g", logx=True, logy=True)
    ax.figure.draw_without_rendering()  # raises if a name is parsed as mathtext
    assert [entry.split(":")[0].replace("\\$", "$") for entry in get_legend_texts(ax)] == list(
        names
    )


@pytest.mark.parametrize(
    ("label", "text"),
    [
        (["slope_low", "slope_high"], "slope: 95% CI −0.315 to 2.72"),
        (["slope_low", "slope", "slope_high"], "slope = 1.2 (95% CI −0.315 to 2.72)"),
        (["slope_high", "slope_se"], "upper 95% limit of slope = 2.72,  SE of slope = 0.476"),
    ],
)
def test_label_items_format_estimates_and_intervals(five_row_frame, label, text):
    assert five_row_frame.slr.plot("x", "y", label=label).texts[0].get_text() == text


def test_labels_use_display_titles_and_caption_reports_weights(five_row_frame):
    columns = five_row_frame.slr.fit("x", "y", logy=True, stats="all").columns.drop(
        ["predictor", "response"]
    )
    ax = five_row_frame.slr.plot("x", "y", logy=True, label=list(columns), figsize=(9, 9))
    assert "_" not in ax.texts[0].get_text()
    assert "weighted" in get_figure_text(five_row_frame.slr.plot("x", "y", weights="x"))
    assert "weighted" not in get_figure_text(five_row_frame.slr.plot("x", "y"))


def test_facet_titles_prefix_boolean_values_with_key_name():
    frame = simulate_groups(60, 2).assign(new=lambda f: f["x"] > 5, land="Peru")
    axes = frame.slr.plot("x", "y", facet=("land", "new"))
    assert [ax.get_title() for ax in axes] == ["Peru, new = False", "Peru, new = True"]
    assert frame.slr.plot("x", "y", facet="land").shape == (1,)


@pytest.mark.slow
@pytest.mark.parametrize("function_name", ["plot", "plot_residuals"])
def test_point_labels_avoid_frame_and_leader_lines(function_name):
    ax = getattr(slr.datasets.wine().slr, function_name)(*WINE, point_labels="Country")
    ax.figure.draw_without_rendering()
    names = [text for text in ax.texts if isinstance(text, mpl.text.Annotation)]
    boxes = [mpl.text.Text.get_window_extent(name) for name in names]
    assert len(names) == 19
    for name, box in zip(names, boxes, strict=True):
        assert ax.bbox.padded(-3).count_contains(box.corners()) == 4
        others = [other for other in boxes if other is not box]
        assert not box.count_overlaps(others)
        if name.arrow_patch.get_visible():
            leader = name.arrow_patch.get_path().transformed(name.arrow_patch.get_transform())
            assert not any(leader.intersects_bbox(other, filled=False) for other in others)


YEARS, DOSES = [2000, 2001, 2002], [0.5, 1, 2]
CATEGORICAL_PLOTS = {
    # seaborn's categorical plots convert their levels to strings, as the first does.
    "string_bars": lambda ax, x, y: ax.bar(x.astype(str), y),
    "string_line": lambda ax, x, y: ax.plot(x.astype(str), y),
    "pandas_bars": lambda ax, x, y: y.set_axis(x.astype(str)).plot.bar(ax=ax),
    "pandas_line": lambda ax, x, y: y.set_axis(x.astype(str)).plot(ax=ax),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATEGORICAL_PLOTS)
@pytest.mark.parametrize("x", [YEARS, DOSES, [2, 1, 0], MONTHS[:3]])
def test_categorical_axis_accepts_only_row_positions(kind, x):
    frame, (_, ax) = pd.DataFrame({"x": x, "y": [1.0, 3.0, 4.0]}), plt.subplots()
    CATEGORICAL_PLOTS[kind](ax, frame["x"], frame["y"])
    for target in (ax, ax.twinx()):
        with pytest.raises(ValueError, match=r"categorical x axis.*'x'.*x=None"):
            frame.slr.plot("x", "y", ax=target)
    with pytest.raises(ValueError, match="categorical x axis"):
        frame.slr.plot_residuals("x", "y", kind="x", ax=ax)
    assert_allclose(get_points(frame.slr.plot(None, "y", ax=ax)), [[0, 1], [1, 3], [2, 4]])


def test_box_plot_axis_rejects_its_labels_as_x():
    frame, (_, ax) = pd.DataFrame({"x": YEARS, "y": [1.0, 3.0, 4.0]}), plt.subplots()
    ax.boxplot([[0, 2], [2, 4], [3, 5]])
    ax.set_xticklabels(YEARS)
    with pytest.raises(ValueError, match="categorical x axis"):
        frame.slr.plot("x", "y", ax=ax)


@pytest.mark.parametrize("labels", [["0", "1", "2"], ["low", "medium", "high"], ["5", "10", "20"]])
def test_categorical_axis_accepts_category_codes(labels):
    frame, (_, ax) = pd.DataFrame({"x": [0, 1, 2, 2], "y": [1.0, 3.0, 4.0, 6.0]}), plt.subplots()
    ax.bar(labels, [1, 3, 5])
    assert_allclose(get_points(frame.slr.plot("x", "y", ax=ax)), frame)


@pytest.mark.slow
@pytest.mark.parametrize("tz", [None, "Europe/Berlin", "Asia/Tokyo"])
@pytest.mark.parametrize("holidays", [[], [5, 12]])
def test_overlay_on_pandas_business_days_keeps_positions_and_string_limits(tz, holidays):
    days = pd.bdate_range("2024-03-20", periods=25, name="t").delete(holidays).tz_localize(tz)
    frame = simulate_groups(len(days)).set_axis(days)
    ax = frame["y"].plot()
    expected_points = ax.lines[0].get_xydata()
    expected_limits = ax.set_xlim("2024-03-25", "2024-04-10")
    frame.slr.plot("t", "y", ax=ax).figure.draw_without_rendering()
    assert_allclose(get_points(ax), expected_points, rtol=1e-12)
    assert ax.set_xlim("2024-03-25", "2024-04-10") == expected_limits


def test_weekend_rows_do_not_shift_weekdays_on_a_business_day_axis():
    frame = simulate_groups(21).set_axis(pd.date_range("2024-03-20", periods=21, name="t"))
    ax = frame["y"].asfreq("B").plot()
    expected = ax.lines[0].get_xydata()
    assert_allclose(
        get_points(frame.slr.plot("t", "y", ax=ax))[frame.index.day_of_week < 5],
        expected,
        rtol=1e-12,
    )


@pytest.mark.parametrize("scale", ["linear", "log_fit", "log_afterwards"])
def test_relim_keeps_the_limits_of_a_density(scale):
    frame, is_log_fit = np.exp(simulate_groups(30_000, 1) / 3), scale == "log_fit"
    ax = frame.slr.plot("x", "y", logx=is_log_fit, logy=is_log_fit, label=False)
    if scale == "log_afterwards":
        ax.loglog()
    ax.figure.draw_without_rendering()
    expected = ax.get_xlim(), ax.get_ylim()
    ax.relim()
    ax.autoscale_view()
    assert_allclose((ax.get_xlim(), ax.get_ylim()), expected)


@pytest.mark.parametrize("function_name", ["plot", "plot_slopes"])
def test_caption_names_driscoll_kraay_errors_of_a_panel(function_name):
    draw = getattr(simulate_panel(n_years=30).slr, function_name)
    ax = draw("x", "y", within="firm", on="year", se="HAC")
    assert "Driscoll-Kraay errors" in get_figure_text(ax)


def test_several_x_share_one_warning():
    frame = pd.DataFrame({"a": 1, "b": 2, "c": [1, 2, 3], "y": [2, 1, 4]})
    with pytest.warns(slr.FitWarning, match=r"2 of 3 fits \(2 constant_x\)") as record:
        frame.slr.plot(["a", "b", "c"], "y")
    assert len(record) == 1


@pytest.mark.parametrize("logy", [False, True])
def test_residual_segments_without_points_are_within_the_limits(logy):
    frame = pd.DataFrame({"x": range(41), "y": [5, 6] * 10 + [90] + [5, 6] * 9 + [0.5, 6]})
    low, high = frame.slr.plot("x", "y", residuals=True, points=False, logy=logy).get_ylim()
    assert low < 0.5
    assert high > 90
