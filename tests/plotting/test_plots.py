"""Plots show the values of the tables, and follow matplotlib's and pandas' conventions."""

import io
import itertools

import matplotlib as mpl
import matplotlib.dates as mdates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.nonparametric.smoothers_lowess import lowess
from support import (
    WINE,
    get_band_limits,
    get_figure_text,
    get_legend_texts,
    get_marker_collections,
    get_points,
    ignore_fit_warnings,
    simulate_groups,
)

import pandas_slr as slr

KINDS = ["fitted", "x", "qq", "scale", "leverage", "order", "hist"]


def assert_no_overlap_with_points(ax, label):
    ax.figure.draw_without_rendering()
    box = label.get_window_extent()
    assert box.count_contains(ax.transData.transform(get_points(ax))) == 0
    assert ax.figure.bbox.count_contains(box.corners()) == 4


@pytest.mark.parametrize("options", [{}, {"se": "HC3", "level": 0.8}, {"intercept": False}])
def test_line_and_bands_match_predict(options):
    wine = slr.datasets.wine()
    ax = wine.slr.plot(*WINE, band="both", **options)
    x, y = ax.lines[0].get_data()
    table = wine.slr.predict(*WINE, x, **options)
    assert_allclose([x[0], x[-1]], [0.7, 9.1])
    assert_allclose(y, table["fitted"])
    assert_allclose(get_band_limits(ax, "confidence"), table[["conf_low", "conf_high"]])
    assert_allclose(get_band_limits(ax, "prediction"), table[["pred_low", "pred_high"]])
    assert_allclose(get_points(ax), wine[list(WINE)])
    assert (ax.get_xlabel(), ax.get_ylabel()) == WINE


@pytest.mark.parametrize(
    ("overrides", "options", "text"),
    [
        ({}, {}, "y = −0.2 + 1.2x,  r² = 0.679"),
        ({"y": [7, 3, 4, 1, 2]}, {}, "y = 7 − 1.2x,  r² = 0.679"),
        ({}, {"intercept": False}, "y = 1.145x,  r² = 0.913"),
        ({}, {"origin": 3}, "y = 3.4 + 1.2(x − 3),  r² = 0.679"),
        ({"x": np.arange(1, 6) * 1e9}, {}, "y = −0.2 + 1.2×10⁻⁹x,  r² = 0.679"),
        ({"y": 4}, {}, "y = 4 + 0x"),
        (
            {"x": pd.date_range("2024-03-01", periods=5)},
            {"per": "week", "origin": "2024-03-01"},
            "y = 1 + 8.4 per week since 2024-03-01,  r² = 0.679",
        ),
    ],
)
def test_equation_label_text(five_row_frame, overrides, options, text):
    assert [
        t.get_text() for t in five_row_frame.assign(**overrides).slr.plot("x", "y", **options).texts
    ] == [text]


def test_band_and_label_can_be_disabled(five_row_frame):
    ax = five_row_frame.slr.plot("x", "y", band=None, label=False)
    assert (len(ax.collections), len(ax.texts), len(ax.lines)) == (1, 0, 1)


def test_line_is_accurate_for_timestamp_sized_x(five_row_frame):
    assert_allclose(
        five_row_frame.slr.plot(1.7e9 + 60 * five_row_frame["x"], "y")
        .lines[0]
        .get_ydata()[[0, -1]],
        [1, 5.8],
    )


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_get_a_date_axis(five_row_frame, unit, zone):
    five_row_frame["t"] = pd.date_range("2024-03-01", periods=5, tz=zone, unit=unit)
    ax = five_row_frame.slr.plot("t", "y")
    assert isinstance(ax.xaxis.get_major_formatter(), mdates.ConciseDateFormatter)
    assert_allclose(get_points(ax)[:, 0], mdates.date2num(five_row_frame["t"]), rtol=1e-12)


def test_each_line_spans_x_range_of_its_group():
    frame = simulate_groups(60).assign(x=lambda f: f["x"] + 20 * f["g"])
    ax = frame.slr.plot("x", "y", by="g")
    ends = [line.get_xdata()[[0, -1]] for line in ax.lines]
    assert_allclose(ends, frame.groupby("g")["x"].agg(["min", "max"]))
    assert [mpl.colors.to_hex(line.get_color()) for line in ax.lines] == [
        mpl.colors.to_hex(f"C{i}") for i in range(3)
    ]
    assert ax.get_legend().get_title().get_text() == "g"


def test_facets_share_their_axes():
    axes = simulate_groups(60, 5).slr.plot("x", "y", by="g", facet=True)
    assert [ax.get_title() for ax in axes] == [f"g = {g}" for g in range(5)]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1
    assert len(axes[0].figure.axes) == 5


def test_marker_size_increases_with_weight(five_row_frame):
    weights = np.array([1, 2, 1, 4, 3])
    sizes = get_marker_collections(five_row_frame.slr.plot("x", "y", weights=weights))[
        0
    ].get_sizes()
    assert stats.rankdata(sizes).tolist() == stats.rankdata(weights).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("by", [None, "g"])
def test_labels_do_not_overlap_uniformly_distributed_points(seed, by):
    frame = simulate_groups(600, seed=seed).assign(y=lambda f: f["w"])
    ax = frame.slr.plot("x", "y", by=by)
    assert_no_overlap_with_points(ax, ax.get_legend() or ax.texts[0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_residual_legends_do_not_overlap_points(kind):
    ax = simulate_groups(150).slr.plot_residuals("x", "y", by="g", kind=kind)
    assert_no_overlap_with_points(ax, ax.get_legend())


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_residual_points_match_augment(kind):
    wine = slr.datasets.wine()
    rows = wine.slr.augment(*WINE)
    expected = {
        "fitted": (rows["fitted"], rows["resid"]),
        "x": (rows[WINE[0]], rows["resid"]),
        "qq": (stats.norm.ppf((rows["std_resid"].rank() - 0.5) / 19), rows["std_resid"]),
        "scale": (rows["fitted"], rows["std_resid"].abs() ** 0.5),
        "leverage": (rows["leverage"], rows["std_resid"]),
        "order": (range(1, 20), rows["resid"]),
    }
    assert_allclose(
        get_points(wine.slr.plot_residuals(*WINE, kind=kind)).T, expected[kind], atol=1e-12
    )


def test_the_histogram_counts_every_residual():
    ax = simulate_groups(200).slr.plot_residuals("x", "y", by="g", kind="hist")
    assert sum(bar.get_height() for bar in ax.patches) == 200


def test_residual_smoother_matches_statsmodels_lowess():
    frame = pd.DataFrame({"x": np.linspace(-1, 1, 200)}).assign(y=lambda f: f["x"] ** 2)
    ax = frame.slr.plot_residuals("x", "y", kind="x")
    ((x, y),) = [line.get_data() for line in ax.lines if line.get_gid() == "trend"]
    resid = frame["y"] - frame["y"].mean()
    assert_allclose(y, lowess(resid, frame["x"], frac=0.75, it=0, xvals=x), atol=0.03)


@pytest.mark.slow
def test_diagnostics_label_rows_with_largest_cooks_distance():
    wine = slr.datasets.wine().set_index("Country")
    expected = set(wine.slr.augment(*WINE).nlargest(3, "cooks_d").index)
    axes = wine.slr.plot_diagnostics(*WINE)
    axes[0].figure.draw_without_rendering()
    assert len(axes) == 4
    for ax in axes:
        names = [text for text in ax.texts if text.get_text() in wine.index]
        assert {text.get_text() for text in names} == expected
        boxes = map(mpl.text.Text.get_window_extent, names)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.slow
def test_plot_slopes_matches_sorted_fit_without_label_overlap():
    frame = simulate_groups(1_420, 142)
    table = frame.slr.fit("x", "y", by="g", se="HC1", level=0.9).sort_values("slope")
    ax = frame.slr.plot_slopes("x", "y", by="g", se="HC1", level=0.9)
    assert_allclose(get_points(ax)[:, 0], table["slope"])
    assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], table[["slope_low", "slope_high"]]
    )
    ax.figure.draw_without_rendering()
    names = ax.get_yticklabels()
    assert [name.get_text() for name in names] == table["g"].astype(str).tolist()
    assert min(name.get_fontsize() for name in names) >= 7
    boxes = [name.get_window_extent() for name in names]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    assert_allclose(
        get_points(frame.slr.plot_slopes("x", "y", by="g", top=5))[:, 0], table["slope"].iloc[-5:]
    )


@pytest.mark.parametrize("function_name", ["plot", "plot_residuals", "plot_slopes"])
def test_ax_and_style_options_are_applied(five_row_frame, function_name):
    _, ax = plt.subplots()
    style = {"scatter_kws": {"s": 99, "marker": "s"}, "line_kws": {"lw": 4}, "color": "red"}
    assert (
        getattr(five_row_frame.slr, function_name)("x", "y", ax=ax, title="$ title $", **style)
        is ax
    )
    assert ax.get_title() == "$ title $"
    assert get_marker_collections(ax)[0].get_sizes().tolist() == [99]
    assert_allclose(get_marker_collections(ax)[0].get_facecolor()[0, :3], [1, 0, 0])
    assert len(plt.get_fignums()) == 1


def test_figsize_line_kws_and_color_cycle_are_applied(five_row_frame):
    with mpl.rc_context({"axes.prop_cycle": mpl.cycler(color=["#ff0000", "#00ff00"])}):
        ax = five_row_frame.slr.plot("x", "y", figsize=(3, 2), line_kws={"lw": 4, "ls": ":"})
        five_row_frame.slr.plot("y", "x", ax=ax)
    assert ax.figure.get_size_inches().tolist() == [3, 2]
    assert (ax.lines[0].get_linewidth(), ax.lines[0].get_linestyle()) == (4, ":")
    assert [mpl.colors.to_hex(line.get_color()) for line in ax.lines] == ["#ff0000", "#00ff00"]


@pytest.mark.parametrize(
    "function_name", ["plot", "plot_residuals", "plot_diagnostics", "plot_slopes"]
)
def test_plots_do_not_call_show_modify_rcparams_or_leak_figures(
    five_row_frame, function_name, monkeypatch
):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show() was called"))
    settings = dict(mpl.rcParams)
    with pytest.raises(AttributeError):
        getattr(five_row_frame.slr, function_name)("x", "y", scatter_kws={"no_such_keyword": 1})
    assert not plt.get_fignums()
    getattr(five_row_frame.slr, function_name)("x", "y")
    assert dict(mpl.rcParams) == settings


@pytest.mark.slow
def test_large_input_draws_density_with_outlier_markers():
    frame = simulate_groups(200_000, 1)
    frame.loc[777, "y"] = 60
    ax = frame.slr.plot("x", "y")
    assert len(ax.images) == 1
    assert len(get_points(ax)) < 2_000
    assert frame.loc[777, ["x", "y"]].tolist() in get_points(ax).tolist()
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.polyval(np.polyfit(frame["x"], frame["y"], 1), x))
    qq = get_points(frame.slr.plot_residuals("x", "y", kind="qq"))
    assert len(qq) < 2_000
    assert qq[:, 1].max() == frame.slr.augment("x", "y")["std_resid"].max()


def test_failed_fit_draws_points_and_failure_reason(five_row_frame):
    frame = pd.concat([five_row_frame.assign(g="a"), five_row_frame.assign(g="b", x=2.0)])
    with pytest.warns(slr.FitWarning):
        ax = frame.slr.plot("x", "y", by="g")
    assert (len(get_points(ax)), len(ax.lines)) == (10, 1)
    assert get_legend_texts(ax)[1] == "b: no line: constant x"


@pytest.mark.slow
@pytest.mark.parametrize("style", ["default", "grayscale"])
def test_legend_handles_are_unique(style):
    with plt.style.context(style):
        handles = simulate_groups(300, 30).slr.plot("x", "y", by="g").get_legend().legend_handles
    assert len({(handle.get_color(), handle.get_marker()) for handle in handles}) == 30


def test_many_groups_draw_one_collection_without_legend():
    ax = simulate_groups(1_000, 100).slr.plot("x", "y", by="g", band=None, line_kws={"lw": 2})
    assert ax.get_legend() is None
    assert len(ax.collections[-1].get_segments()) == 100


@pytest.mark.parametrize(("n_groups", "facet"), [(49, True), (20_001, False)])
def test_exceeding_panel_or_line_limit_raises(n_groups, facet):
    with pytest.raises(ValueError, match=r"limit.*plot_slopes"):
        simulate_groups(3 * n_groups, n_groups).slr.plot("x", "y", by="g", facet=facet)
    assert not plt.get_fignums()


@pytest.mark.slow
def test_user_text_is_not_parsed_as_mathtext():
    names = ["$\\nope{$", "_hidden", "a$b$c"]
    frame = simulate_groups(30).assign(g=lambda f: np.array(names)[f["g"]])
    frame = frame.rename(columns={"x": "$x_$", "g": "_$g^$"}).set_index("_$g^$", drop=False)
    grouped = frame.reset_index(drop=True).groupby("_$g^$").slr
    with ignore_fit_warnings():
        ax, facets = grouped.plot("$x_$", "y", label=False), grouped.plot("$x_$", "y", facet=True)
        slopes, diagnostics = (
            grouped.plot_slopes("$x_$", "y"),
            frame.slr.plot_diagnostics("$x_$", "y"),
        )
    for panel in (ax, facets[0], slopes, diagnostics[0]):
        panel.figure.draw_without_rendering()  # raises if a name is parsed as mathtext
    assert get_legend_texts(ax) == names
    assert [facet.get_title() for facet in facets] == names
    assert {name.get_text() for name in slopes.get_yticklabels()} == set(names)


@pytest.mark.slow
@pytest.mark.parametrize("freq", ["MS", "ME", "W", "h"])
def test_overlay_on_pandas_period_axis_aligns_points(freq):
    frame = simulate_groups(48).set_axis(pd.date_range("2020", periods=48, freq=freq, name="t"))
    ax = frame["y"].plot()
    positions = ax.lines[0].get_xydata()
    frame.slr.plot("t", "y", ax=ax).figure.draw_without_rendering()
    assert_allclose(get_points(ax), positions)
    assert_allclose(ax.lines[-1].get_xdata()[[0, -1]], positions[[0, -1], 0])


def test_a_small_group_keeps_its_markers_in_a_density():
    frame = simulate_groups(50_000, 1).assign(g=lambda f: f.index < 30)
    assert len(get_marker_collections(frame.slr.plot("x", "y", by="g"))[1].get_offsets()) == 30


def test_legend_keeps_existing_entries_and_can_be_recreated():
    _, ax = plt.subplots()
    ax.plot([0, 1], [0, 1], label="$theory$")
    ax.legend()
    simulate_groups(30, 2).slr.plot("x", "y", by="g", label=False, ax=ax)
    assert get_legend_texts(ax) == ["$theory$", "0", "1"]
    ax.legend(loc="lower right")
    assert get_legend_texts(ax) == ["$theory$", "0", "1"]


def test_markers_distinguish_groups_if_all_colors_are_overridden():
    style = {"line_kws": {"color": "k"}, "scatter_kws": {"color": "grey"}}
    handles = simulate_groups(30).slr.plot("x", "y", by="g", **style).get_legend().legend_handles
    assert {(h.get_color(), h.get_markerfacecolor()) for h in handles} == {("k", "grey")}
    assert len({handle.get_marker() for handle in handles}) == 3


@pytest.mark.parametrize("function_name", ["plot", "plot_slopes"])
def test_line_kws_apply_to_line_collections(function_name):
    style = {"dashes": (2, 2), "solid_capstyle": "round", "lw": 3}
    ax = getattr(simulate_groups(200, 40).slr, function_name)("x", "y", by="g", line_kws=style)
    (lines,) = [c for c in ax.collections if isinstance(c, mpl.collections.LineCollection)]
    assert list(lines.get_linewidth()) == [3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function_name", "options"), [("plot", {"facet": True}), ("plot_slopes", {})]
)
def test_long_names_stay_inside_the_figure(function_name, options):
    x = "Gross domestic product per capita (2011 US dollars)"
    frame = simulate_groups(60, 5).rename(columns={"x": x})
    frame["g"] = "The United Kingdom of Great Britain, region " + frame["g"].astype(str)
    axes = np.ravel(getattr(frame.slr, function_name)(x, "y", by="g", title=f"{x}, {x}", **options))
    axes[0].figure.draw_without_rendering()
    for text in (text for ax in axes for text in (ax.title, ax.xaxis.label) if text.get_text()):
        assert axes[0].figure.bbox.count_contains(text.get_window_extent().corners()) == 4


@pytest.mark.parametrize("is_log_before", [False, True])
def test_line_interpolates_exact_fit_on_log_axes(is_log_before):
    frame = pd.DataFrame({"x": np.geomspace(0.01, 1e4, 13)}).eval("y = 1 + x")
    (_, ax) = plt.subplots()
    if is_log_before:
        ax.loglog()
    frame.slr.plot("x", "y", ax=ax).loglog()
    assert_allclose(
        np.interp(np.log(frame["x"]), *np.log(ax.lines[0].get_data())),
        np.log(frame["y"]),
        atol=0.01,
    )


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after", "logx"])
def test_density_cells_are_uniform_on_log_axis(when):
    rng, (_, ax) = np.random.default_rng(0), plt.subplots()
    frame = pd.DataFrame({"x": 10 ** rng.uniform(0, 5, 100_000), "y": rng.random(100_000)})
    if when == "before":
        ax.set_xscale("log")
    frame.slr.plot("x", "y", ax=ax, logx=when == "logx").set_xscale("log")
    ax.figure.draw_without_rendering()
    opacity = ax.images[0].get_array()[..., 3].mean(axis=0)[1:-1]
    assert opacity.min() > 0.85 * opacity.max()
    assert ax.get_xlim()[0] < 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"format": "pdf"}, {"format": "svg"}, {"dpi": 150}])
def test_a_density_can_be_saved(options):
    saved = io.BytesIO()
    simulate_groups(30_000).slr.plot("x", "y").figure.savefig(saved, **options)
    assert len(saved.getvalue()) > 5_000


def test_density_has_no_aliasing_and_highest_opacity_at_mode():
    rng = np.random.default_rng(0)
    degrees = pd.DataFrame({"x": np.arange(33_000), "y": rng.normal(10, 8, 33_000).round()})
    opacity = degrees.slr.plot("x", "y").images[0].get_array()[..., 3].mean(axis=1)
    assert opacity[len(opacity) // 3 : -len(opacity) // 3].min() > 0.3
    flags = pd.DataFrame(rng.random((20_001, 2)) < 0.05, columns=["x", "y"])
    (collection,) = get_marker_collections(flags.slr.plot("x", "y", band="both"))
    assert collection.get_offsets()[collection.get_alpha().argmax()].tolist() == [0, 0]


def test_rounding_error_is_formatted_as_zero():
    frame = pd.DataFrame({"x": [0.1, 0.2, 0.3, 0.4, 0.5], "y": [0.3, 0.7, 0.1, 0.7, 0.3]})
    label = ["equation", "r_squared", "r", "p_value", "n_obs"]
    assert (
        frame.slr.plot("x", "y", label=label).texts[0].get_text()
        == "y = 0.42 + 0x,  r² = 0,  r = 0,  p = 1,  n = 5"
    )
    scores = simulate_groups(50).pipe(lambda f: (f - f.mean()) / f.std())
    assert scores.slr.plot("x", "y").texts[0].get_text().startswith("y = 0 + ")


@pytest.mark.parametrize(
    ("y", "options", "text"),
    [
        (lambda f: 8.46 * f.x**0.752, {"logx": 10, "logy": True}, r"y = 8.46·x$^{\mathrm{0.752}}$"),
        (lambda f: 3 * np.exp(-0.25 * f.x), {"logy": 10}, r"y = 3·e$^{\mathrm{{-}0.25x}}$"),
        (lambda f: 1 + 2 * np.log2(f.x), {"logx": 2}, "y = 1 + 2·log2(x)"),
    ],
)
def test_log_transforms_set_log_axes_and_back_transformed_equation(
    five_row_frame, y, options, text
):
    ax = five_row_frame.assign(y=y).slr.plot("x", "y", label=["equation"], **options)
    assert ax.texts[0].get_text() == text
    assert [ax.get_xscale(), ax.get_yscale()] == [
        "log" if name in options else "linear" for name in ("logx", "logy")
    ]
    assert_allclose(get_points(ax), five_row_frame.assign(y=y))
    assert_allclose(ax.lines[0].get_ydata(), y(pd.DataFrame({"x": ax.lines[0].get_xdata()})))


@pytest.mark.parametrize(
    ("times", "text"),
    [
        (
            pd.date_range("2001-07-01", periods=5, freq="8766h"),
            "y = 1.605 + 1.2 per year since 2002-01-01",
        ),
        (pd.period_range("2024-02", periods=5, freq="M"), "y = 1 + 1.2 per month since 2024-02-01"),
        (
            pd.date_range("2024-03-01 08:00", periods=5, freq="h"),
            "y = 1 + 1.2 per hour since 2024-03-01 08:00:00",
        ),
    ],
)
def test_datetime_equation_origin_is_within_data_range(five_row_frame, times, text):
    assert (
        five_row_frame.assign(x=times).slr.plot("x", "y", label=["equation"]).texts[0].get_text()
        == text
    )


def test_notes_and_legend_handles_match_line_colors_on_shared_axes(five_row_frame):
    ax = five_row_frame.slr.plot("x", "y")
    five_row_frame.slr.plot("x", lambda f: 9 - f["y"], ax=ax)
    colors = [mpl.colors.to_hex(line.get_color()) for line in ax.lines]
    for artists in (ax.legend(labels=["a", "b"]).legend_handles, ax.texts):
        assert [mpl.colors.to_hex(artist.get_color()) for artist in artists] == colors


def test_second_call_reuses_slope_rows_and_duration_unit():
    frame = simulate_groups(90).assign(t=lambda f: pd.to_timedelta(f.index, "h"))
    ax = frame.slr.plot_slopes("x", "y", by="g")
    frame.slr.plot_slopes("x", lambda f: -f["y"], by="g", ax=ax)
    first, second = (
        np.asarray(collection.get_offsets()) for collection in get_marker_collections(ax)
    )
    assert_allclose(second[::-1] * [-1, 1], first, atol=0.25)
    ax = frame[:9].slr.plot("t", "y", ax=frame.slr.plot("t", "y"))
    assert_allclose(get_points(ax)[90:], get_points(ax)[:9])


def test_points_align_on_axis_shared_with_pandas_plot():
    frame = simulate_groups(48).set_axis(pd.date_range("2020", periods=48, freq="MS", name="t"))
    _, (top, bottom) = plt.subplots(2, sharex=True)
    positions = frame["y"].plot(ax=top).lines[0].get_xydata()
    assert_allclose(get_points(frame.slr.plot("t", "y", ax=bottom)), positions)
    assert_allclose(get_points(frame.slr.plot("t", "y", ax=top.twinx())), positions)


@pytest.mark.slow
@pytest.mark.parametrize("function_name", ["plot", "plot_slopes"])
@pytest.mark.parametrize("n_rows", [60, 30_000])
def test_existing_limits_and_inversion_are_preserved(function_name, n_rows):
    frame = simulate_groups(n_rows).assign(g=lambda f: "$\\nope{" + f["g"].astype(str) + "$")
    (_, ax) = plt.subplots()
    ax.invert_yaxis()
    ax.set_xlim(1, 3)
    getattr(frame.slr, function_name)("x", "y", by="g", ax=ax).spines["left"].set_position(
        ("outward", 9)
    )
    ax.figure.draw_without_rendering()
    assert (ax.yaxis_inverted(), ax.get_xlim()) == (True, (1, 3))


def test_a_colorbar_has_one_scale_and_allows_a_tight_layout():
    frame = simulate_groups(60)
    ax = frame.slr.plot("x", "y", by="g", scatter_kws={"c": frame["y"]})
    ax.figure.colorbar(get_marker_collections(ax)[0])
    ax.figure.tight_layout()
    assert {collection.get_clim() for collection in get_marker_collections(ax)} == {
        (frame["y"].min(), frame["y"].max())
    }


def test_low_df_groups_do_not_set_limits_and_missing_intervals_are_hollow():
    small_groups = pd.DataFrame({"g": [8, 8, 8, 9, 9], "x": [1, 2, 9, 1, 5], "y": [3, 25, 9, 2, 9]})
    frame = pd.concat([simulate_groups(300), small_groups])
    assert np.ptp(frame.slr.plot("x", "y", by="g").get_ylim()) < 1.6 * np.ptp(frame["y"])
    ax = frame.slr.plot_slopes("x", "y", by="g", sort=False)
    assert np.ptp(ax.get_xlim()) < 5
    assert (get_marker_collections(ax)[0].get_facecolor()[:, 3] == 0).tolist() == [
        True,
        *[False] * 4,
    ]


def test_sentinel_date_raises_with_its_value(five_row_frame):
    five_row_frame["t"] = np.array([*["2024-01-01"] * 4, "9999-12-31"], "M8[s]")
    with pytest.raises(ValueError, match="'t' contains the date 9999-12-31"):
        five_row_frame.slr.plot("t", "y")


@pytest.mark.slow
def test_facet_sets_panels_and_by_sets_colors():
    frame = simulate_groups(120).assign(k=np.arange(120) % 2, h=np.arange(120) // 60)
    axes = frame[(frame["g"] > 0) | (frame["k"] > 0)].slr.plot("x", "y", by="k", facet="g")
    assert [[mpl.colors.to_hex(line.get_color()) for line in ax.lines] for ax in axes] == [
        [mpl.colors.to_hex(f"C{k}") for k in expected] for expected in ([1], [0, 1], [0, 1])
    ]
    grid = frame.groupby("k").slr.plot("x", "y", facet=("h", "g"), sharey=False)
    assert [ax.get_title() for ax in grid] == [
        f"h = {h}, g = {g}" for h in (0, 1) for g in range(3)
    ]
    assert_allclose(
        np.sort(get_points(grid[4]), 0), np.sort(frame.query("h == 1 and g == 1")[["x", "y"]], 0)
    )
    assert len({ax.get_ylim() for ax in grid}) == 6


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"band": "both", "level": 0.9}, "90% confidence and prediction bands"),
        ({"se": "HC3"}, "95% confidence band; HC3 errors"),
        ({"method": "theil-sen"}, "95% confidence band; Theil-Sen"),
        ({"band": "prediction", "weights": "w"}, "prediction band (at the median weight)"),
    ],
)
def test_caption_describes_band(options, expected_text):
    assert expected_text in get_figure_text(simulate_groups(40).slr.plot("x", "y", **options))
    assert expected_text in get_figure_text(
        simulate_groups(40).slr.plot("x", "y", ax=plt.subplots()[1], **options)
    )


@pytest.mark.parametrize(
    "options",
    [{"method": "quantile"}, {"within": "g"}, {"weights": "1/x^2", "band": "both"}, {"logy": True}],
)
def test_extrapolated_lines_are_dashed_and_match_predict(options):
    frame = simulate_groups(60).abs()
    ax = frame.slr.plot("x", "y", at=15, **options)
    fit_options = {k: v for k, v in options.items() if k != "band"}
    solid, dashed = ax.lines[0], ax.lines[len(ax.lines) // 2]
    assert (solid.is_dashed(), dashed.is_dashed()) == (False, True)
    assert_allclose(dashed.get_xdata()[[0, -1]], [solid.get_xdata()[-1], 15])
    table = frame.slr.predict("x", "y", dashed.get_xdata(), **fit_options)[
        : len(dashed.get_xdata())
    ]
    assert_allclose(dashed.get_ydata(), table["fitted"])
    if "band" in options:
        assert_allclose(
            get_band_limits(ax, "prediction").iloc[-1],
            table[["pred_low", "pred_high"]].iloc[-1].astype(float),
        )


def test_known_errors_draw_bars_and_marker_sizes_are_bounded():
    frame = simulate_groups(20)
    ax = frame.slr.plot("x", "y", method="york", xerr=0.1, yerr="w")
    x_lengths, y_lengths = (
        np.ptp(np.array(bars.get_segments()), axis=1) for bars in ax.containers[0].lines[2]
    )
    assert_allclose([x_lengths[:, 0], y_lengths[:, 1]], [[0.2] * 20, 2 * frame["w"]])
    weights = np.geomspace(1, 1e7, 20)
    sizes = get_marker_collections(frame.slr.plot("x", "y", weights=weights))[0].get_sizes()
    assert sizes.max() < 6 * sizes.min()
    ax = frame.slr.plot_residuals("x", "y", weights=weights)
    assert_allclose(
        get_points(ax)[:, 1], frame.slr.augment("x", "y", weights=weights)["resid"] * weights**0.5
    )


@pytest.mark.slow
def test_point_labels_cover_all_points_or_most_influential():
    frame = simulate_groups(200, 1).assign(name=lambda f: "$" + f.index.astype(str))
    frame.loc[77, "y"] += 30
    for rows, count in ((frame[70:82], 12), (frame, 6)):
        names = {
            text.get_text()
            for text in rows.slr.plot("x", "y", point_labels="name", label=False).texts
        }
        assert (len(names), "$77" in names) == (count, True)
    halves = frame[:31].slr.plot(
        "x", "y", facet=frame.index[:31] > 10, point_labels="name", label=False
    )
    assert [len(ax.texts) for ax in halves] == [11, 6]


def test_legend_headroom_is_bounded():
    frame = simulate_groups(600, 6).assign(y=lambda f: f["w"])
    assert np.ptp(frame.slr.plot("x", "y", by="g").get_ylim()) < 1.1 * 1.25 * np.ptp(frame["y"])


def test_plot_slopes_orders_periods_chronologically_and_y_by_slope():
    frame = simulate_groups(90).assign(
        month=lambda f: pd.period_range("2024-01", periods=3, freq="M")[f["g"]]
    )

    def get_row_labels(*args, **options):
        ax = frame.slr.plot_slopes("x", *args, **options)
        ax.figure.draw_without_rendering()
        return [name.get_text() for name in ax.get_yticklabels()][::-1]

    assert get_row_labels("y", by="month") == ["2024-01", "2024-02", "2024-03"]
    assert get_row_labels("y", by="month", sort=True) == ["2024-03", "2024-02", "2024-01"]
    assert get_row_labels(["w", "y"]) == ["y", "w"]


def test_plot_rolling_matches_rolling_on_time_axis():
    frame = (
        simulate_groups(90, 2)
        .assign(t=pd.date_range("2024", periods=90))
        .sample(frac=1, random_state=0)
    )
    ax = frame.slr.plot_rolling("x", ["y", "w"], 12, by="g", on="t")
    group = frame[frame["g"] == 1].sort_values("t")
    assert_allclose(
        ax.lines[2].get_data(),
        [mdates.date2num(group["t"]), group.slr.rolling("x", "y", 12)["slope"]],
    )
    assert get_legend_texts(ax) == ["0, y", "0, w", "1, y", "1, w"]
    assert frame.set_index("t").slr.plot_rolling("x", "y", 12).get_xlabel() == "t"
    assert frame.slr.plot_rolling("x", "y", 12).get_xlabel() == "Row"
    assert len(get_points(frame[:12].slr.plot_rolling("x", "y", 12))) == 1
