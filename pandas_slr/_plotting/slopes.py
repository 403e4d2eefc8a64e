"""Implementation of `plot_slopes`."""

from __future__ import annotations

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import FixedFormatter, FixedLocator, Formatter

from .._columns.dtypes import is_time_like
from .._columns.scale import Scale
from .._data.fit_index import FitIndex
from .._data.model_data import build_model_data
from .._formatting.text import (
    compute_percent_change,
    compute_x_std,
    format_confidence_level,
    format_failure_reason,
    format_group_names,
    format_key_names,
    format_slope_unit,
    format_value,
)
from .._formatting.time_units import fit_in_display_units
from .._grouping.groups import Labels
from .._options.option import Options
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import get_required_outputs, select_fit_columns
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.results import RegressionResults
from .._typing import FloatArray, IntArray
from .curves import expand_data_limits, select_nearby_limits
from .facets import Facets, build_line_labels
from .labels import choose_growth_step, is_power_law, typeset_number
from .palette import NO_LEGEND, Palette, build_palette, get_reference_style, get_text_box_style
from .panels import open_panels
from .text import LITERAL_TEXT, format_adjustment, format_caption, list_control_names, wrap_text

MAX_LABELED_SLOPES = 400
_MAX_DRAWN_SLOPES = 5_000
_INCHES_PER_ROW, _INCHES_PER_CHAR = 0.16, 0.08
_MIN_FONT_SIZE = 5.0  # points
_DODGE = 0.2  # rows


# The requirement of each `stat` that some models do not meet.
_STAT_REQUIREMENTS = {
    "intercept": "one estimated intercept, so omit `within`, `season`, `controls` and `intercept`",
    "r": "least squares with classical errors, so omit `method`, `se`, `cluster` and `yerr`",
}


class StatAxis(NamedTuple):
    """The axis of the column `stat`. Slopes are growth rates if only y is log-transformed."""

    fit_index: FitIndex
    options: Options
    growth_step: float | None  # the increment of x per which slopes are shown as growth rates

    @classmethod
    def from_estimates(
        cls, fit_index: FitIndex, options: Options, x_stds: FloatArray, estimates: FloatArray
    ) -> StatAxis:
        """Choose slopes or growth rates by `choose_growth_step` on `x_stds` and `estimates`."""
        step = choose_growth_step(fit_index, x_stds, estimates) if is_slope_stat(options) else None
        return cls(fit_index, options, step)

    def to_axis_units(self, slopes: Any) -> Any:
        """Convert `slopes` to axis coordinates. Growth is a fraction, as in `fit`."""
        if self.growth_step is None:
            return slopes
        return (
            compute_percent_change(slopes * self.growth_step, self.fit_index.y_scale.log_base) / 100
        )

    def configure(self, axis: Axis) -> None:
        if self.growth_step and axis.isDefault_majfmt:
            axis.set_major_formatter(
                lambda fraction, _: Formatter.fix_minus(
                    format_confidence_level(round(fraction, 12))
                )
            )

    @property
    def name(self) -> str:
        fit_index, stat = self.fit_index, self.options.stat
        x, y = (
            names[0] if len(names) == 1 else default
            for names, default in ((fit_index.x_names, "x"), (fit_index.y_names, "y"))
        )
        response = fit_index.y_scale.format_name(y)
        if stat == "r":
            is_partial = any(map(self.options.is_set, ("within", "season", "controls")))
            title = "Partial correlation" if is_partial else "Correlation"
            predictor = fit_index.predictors[0] if len(fit_index.x_names) == 1 else "each predictor"
            return f"{title} (r) of {response} with {predictor}"
        if stat == "intercept":
            origin, *others = set(map(_format_origin, fit_index.x_scales))
            return f"Intercept: {response} at {x} = {'its origin' if others else origin}"
        title = stat.replace("_", " ")
        if is_power_law(fit_index):
            return f"{title.replace('slope', 'exponent').capitalize()} (elasticity): {y} on {x}"
        pairs = zip(fit_index.x_scales, fit_index.predictors, strict=True)
        units = {format_slope_unit(scale, name, self.growth_step or 1.0) for scale, name in pairs}
        unit = units.pop() if len(units) == 1 else "per unit of x"
        if self.growth_step:
            subject = f" of {y}" if len(fit_index.y_names) == 1 else ""
            return f"{title.replace('slope', 'growth').capitalize()}{subject} (% {unit})"
        return f"{title.capitalize()}: {response} {unit}"


def _format_origin(scale: Scale) -> str:
    """Format `scale.origin`, the x at which the intercept is evaluated, in data units."""
    if scale.time_dtype:
        return format_value(scale.origin_time)
    return typeset_number(scale.log_base**scale.origin if scale.log_base else scale.origin, 12)


def is_slope_stat(options: Options) -> bool:
    """Return True if `stat` has the units of a slope."""
    return options.stat.endswith("slope")


def select_stat_columns(spec: ModelSpec, fit_index: FitIndex, options: Options) -> list[str]:
    """Return the columns of `options.stat` and its limits; raise ValueError if `spec` has none."""
    stat = options.stat
    columns = [stat, f"{stat}_low", f"{stat}_high"]
    if is_slope_stat(options):
        return columns
    if options.null_slope:
        raise ValueError(
            f"null_slope={options.null_slope:g} applies to slopes; got stat={stat!r}. Omit it."
        )
    is_fixed = stat == "intercept" and not options.intercept
    if is_fixed or not set(columns) <= set(select_fit_columns("all", spec, fit_index)):
        raise ValueError(f"stat={stat!r} requires {_STAT_REQUIREMENTS[stat]}.")
    return columns


def draw_slopes(source: Any, options: Options) -> Axes:
    """Fit `source` and draw `options.stat` with its interval for each fit, for `plot_slopes`."""
    spec, data = build_model_spec(options), build_model_data(source, options)
    columns = select_stat_columns(spec, data.fit_index, options)
    outputs = get_required_outputs(columns) | Output.COVARIANCE
    if is_slope_stat(options):
        _, results = fit_in_display_units(data, spec, outputs)
    else:  # an intercept keeps the origin of `fit`
        results = fit_model(data, spec, outputs)
    labels = build_line_labels(warn_failed_fits(results).fit_index)
    axis = StatAxis.from_estimates(
        results.fit_index, options, compute_x_std(results), results["slope"]
    )
    order, is_ranked = _select_row_order(results, labels, options)
    is_labeled, names = len(order) <= MAX_LABELED_SLOPES, []
    width, height = mpl.rcParams["figure.figsize"]
    if is_labeled:
        names = format_group_names(labels, order) if labels.keys else ["all rows"]
        width += _INCHES_PER_CHAR * max(max(map(len, names), default=0) - 12, 0)
        height = 1.5 + max(_INCHES_PER_ROW * len(order), min(0.35 * len(order), 4.0))
    with open_panels(options, size=(width, height)) as panels:
        (ax,), fit_indices = panels.axes, np.arange(len(results))
        one_panel = Facets(
            np.zeros_like(fit_indices), [""], None, fit_indices, labels, hues_share_panels=False
        )
        palette = build_palette(ax, one_panel, options)
        y_positions: Any = np.arange(len(order), dtype=np.float64)
        previous_names = getattr(ax.yaxis.get_major_formatter(), "names", [])
        if is_labeled and previous_names:  # reuse the rows of an earlier call
            all_names = list(dict.fromkeys([*previous_names, *names]))
            y_positions = pd.Index(all_names).get_indexer(pd.Index(names)) - _DODGE
            names = all_names
        axis.configure(ax.xaxis)
        has_missing_intervals = _draw_intervals(
            ax, results, columns, axis, order, y_positions, palette
        )
        if ax.get_autoscaley_on() or previous_names:
            y_limits = [-0.7, max(len(names), len(order), 1) - 0.3]
            ax.set_ylim(*sorted(y_limits, reverse=bool(ax.yaxis_inverted())))
        if is_labeled:
            size = _set_row_labels(ax, names, panels.owns_figure)
            style = {"va": "center", "fontsize": size, "bbox": get_text_box_style(ax, pad=0)}
            for y, fit in zip(y_positions, order, strict=True):
                if reason := format_failure_reason(results, fit):
                    ax.text(0.02, y, reason, style, transform=ax.get_yaxis_transform())
        max_chars = int(10 * ax.figure.bbox.height / ax.figure.dpi)
        panels.set_axis_labels(
            [axis.name], wrap_text(_format_y_label(results, labels, order, is_ranked), max_chars)
        )
        notes = [format_adjustment(list_control_names(data))]
        notes += ["hollow: no interval"] if has_missing_intervals else []
        if len(order) < len(results) and _is_selected_by_correlation(results):
            notes.append(f"top {len(order):,} by |r|")
        kind = "empirical Bayes" if options.stat == "shrunk_slope" else "confidence"
        caption = format_caption(spec, options, f"{kind} intervals", notes, results=results)
        panels.finalize(caption)
        return ax


def _format_y_label(
    results: RegressionResults, labels: Labels, order: IntArray, is_ranked: bool
) -> str:
    """Return the label of the y axis, which lists the fits in `order`."""
    text = format_key_names(labels)
    if len(order) < len(results):
        text += f" ({len(order):,} of {len(results):,})"
    if len(order) <= MAX_LABELED_SLOPES:
        return text
    text = f"{len(order):,} groups by {text}"
    if is_ranked:
        text += f", ranked by {results.options.stat.replace('_', ' ')}"
    if failed_count := int((~results.has_slope[order]).sum()):
        text += f" ({failed_count:,} have none)"
    return text


def _select_row_order(
    results: RegressionResults, labels: Labels, options: Options
) -> tuple[IntArray, bool]:
    """Return the indices of `results` from the bottom row up, and if they are sorted by `stat`.

    If so, fits without a slope are lowest. Otherwise the keys are in order from the top down.
    """
    order, is_ranked, values = np.arange(len(results)), options.sort, results[options.stat]
    if options.top is not None:
        scores = np.abs(values)
        if _is_selected_by_correlation(results):
            stats = results.centered_stats  # Pearson's r, which only OLS has as a column
            scores = np.where(results.has_slope, stats.ssr / stats.sst, np.nan)
        order = np.sort(np.argsort(-scores, kind="stable")[: options.top])
    if is_ranked is None:
        is_ranked = not any(
            is_time_like(key) or getattr(key.dtype, "ordered", False) for key in labels.values
        )
    if not is_ranked:
        return order[::-1], False
    return order[np.argsort(np.nan_to_num(values[order], nan=-np.inf), kind="stable")], True


def _is_selected_by_correlation(results: RegressionResults) -> bool:
    """Return True if `top` ranks `results` by r, because slopes on several x differ in units."""
    return is_slope_stat(results.options) and len(results.fit_index.x_names) > 1


def _draw_intervals(
    ax: Axes,
    results: RegressionResults,
    columns: list[str],
    axis: StatAxis,
    order: IntArray,
    y_positions: FloatArray,
    palette: Palette,
) -> bool:
    """Draw the estimate and limits in `columns` for the fits `order` at `y_positions`.

    Return True if any estimate has no interval.
    """
    is_labeled = len(order) <= MAX_LABELED_SLOPES
    rows = np.flatnonzero(np.isfinite(results[columns[0]][order]))
    if len(rows) > _MAX_DRAWN_SLOPES:  # adjacent rows overlap, so subsample all but the tails
        tail_count = _MAX_DRAWN_SLOPES // 10
        middle = rows[
            np.linspace(
                tail_count, len(rows) - tail_count - 1, _MAX_DRAWN_SLOPES - 2 * tail_count
            ).astype(int)
        ]
        rows = np.concatenate([rows[:tail_count], middle, rows[-tail_count:]])
    fit_indices, y_positions = order[rows], y_positions[rows]
    null_slope = axis.to_axis_units(results.options.null_slope)
    values = axis.to_axis_units(np.array([results[name][fit_indices] for name in columns]))
    estimate, limits = values[0], values[1:]
    colors = palette.colors[fit_indices] if len(fit_indices) else palette.colors[:1]
    is_missing, has_enough_df = np.isnan(limits[0]), results.df[fit_indices] >= 3
    reference_values = np.concatenate([estimate, [null_slope], *limits[:, has_enough_df]])
    visible_limits = select_nearby_limits(
        limits, reference_values, 0.25 if has_enough_df.any() else np.inf
    )
    # Clip infinite limits to a finite value outside the view.
    clip_limit = 1e3 * np.abs(np.concatenate([estimate, visible_limits, [null_slope]])).max()
    segments = np.stack(
        [limits.clip(-clip_limit, clip_limit).T, np.column_stack([y_positions, y_positions])],
        axis=-1,
    )
    style = palette.get_collection_style(
        colors, alpha=None if is_labeled else 0.15, zorder=2, label=NO_LEGEND
    )
    ax.add_collection(LineCollection(list(segments), **style), autolim=False)
    scatter_kws = dict(results.options.scatter_kws or {})
    area = 30 if len(order) < 40 else 14
    marker_style: dict[str, Any] = {"s": area if is_labeled else 4, "zorder": 3}
    markers = ax.scatter(
        estimate,
        y_positions,
        **marker_style | (scatter_kws if "c" in scatter_kws else {"color": colors, **scatter_kws}),
    )
    if is_missing.any():
        markers.update_scalarmappable()
        faces = np.broadcast_to(markers.get_facecolor(), (len(y_positions), 4))
        markers.set(
            array=None, edgecolor=faces, facecolor=np.where(is_missing[:, None], 0.0, faces)
        )
    ax.axvline(null_slope, **get_reference_style())
    expand_data_limits(ax, "x", np.append(visible_limits, null_slope))
    return bool(is_missing.any())


class _LiteralFormatter(FixedFormatter):
    """Tick formatter that disables mathtext on each call, since moving a spine resets the ticks."""

    def __init__(self, names: list[str], step: int) -> None:
        super().__init__(names[::step])
        self.names = names

    def format_ticks(self, values: Any) -> list[str]:
        axis: Any = self.axis
        for tick in axis.get_major_ticks(len(values)):
            for label in (tick.label1, tick.label2):
                label.set(**LITERAL_TEXT)
        return super().format_ticks(values)


def _set_row_labels(ax: Axes, names: list[str], owns_figure: bool) -> float:
    """Set `names` as the y tick labels of `ax`, and return their font size."""
    height_points = ax.get_window_extent().height * 72 / ax.figure.dpi
    if owns_figure:  # the layout will stretch the Axes over most of the figure
        height_points = max(height_points, ax.figure.bbox.height * 72 / ax.figure.dpi - 90)
    max_font_size = 0.75 * height_points / max(len(names), 1)
    default_font_size = mpl.font_manager.FontProperties(
        size=mpl.rcParams["ytick.labelsize"]
    ).get_size_in_points()
    # If the panel is too short for all labels at `_MIN_FONT_SIZE`, show every `step`-th label.
    step = int(np.ceil(_MIN_FONT_SIZE / max_font_size))
    size = float(np.clip(max_font_size, _MIN_FONT_SIZE, default_font_size))
    ax.yaxis.set_major_locator(FixedLocator(range(0, len(names), step)))
    ax.yaxis.set_major_formatter(_LiteralFormatter(names, step))
    ax.tick_params(axis="y", labelsize=size)
    if len(names) > 20:
        ax.grid(True, axis="y", linewidth=0.4, alpha=0.4)
        ax.tick_params(axis="x", top=True, labeltop=len(names) > 40)
    return size
