"""The lines, points and means that `plot` draws for a set of fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data.model_data import ModelData
from .._data.new_data import build_new_data, build_new_data_from_values, convert_mapping_to_frame
from .._data.new_data_spec import build_new_data_spec
from .._regression.lines import FittedLines, Line, LineCovariance
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import FloatArray, IntArray
from .means import (
    Means,
    assign_band_limits,
    compute_binary_means,
    compute_binned_means,
    find_binary_values,
)
from .points import Points, is_per_row, read_used_points
from .text import list_control_names

# Maximum extension of a line beyond the outer bin means, as a fraction of their distance.
_BIN_SPAN_PADDING = 0.2
MAX_LEVEL_LINES = 12
# A seasonal curve with more cycles than this would obscure the trend.
MAX_SEASONAL_CYCLES = 25


class NewX(NamedTuple):
    """The x values of `at` or `ahead`, on the fit's scale, and the line index of each."""

    x: FloatArray
    line: IntArray


class PlotData(NamedTuple):
    """The input of `Plotter`. Coordinates are on the fit's scales."""

    data: ModelData
    spec: ModelSpec
    results: RegressionResults
    lines: FittedLines  # `results.lines`, or one line per fit in place of its levels or seasons
    points: Points
    absorbed_keys: list[str]  # the fixed effects and controls that were removed from `points`
    new_x: NewX
    span: FloatArray  # shape (2, n_lines); first and last drawn x, relative to the line's center
    binary_values: FloatArray | None  # the two values of a binary x
    means: Means | None  # drawn instead of `points`
    has_many_cycles: bool  # whether the data span more than `MAX_SEASONAL_CYCLES`

    @property
    def x_limits(self) -> FloatArray:
        """The first and last drawn x of each line, of shape (2, n_lines)."""
        return self.lines.line.x + (self.lines.line.x_lo + self.span)

    @property
    def has_seasons(self) -> bool:
        return self.data.options.season is not None and not self.absorbed_keys

    @property
    def has_binary_means(self) -> bool:
        return self.means is not None and self.data.options.bins is None

    def is_identity_line(self, slope: float) -> bool:
        """Return True if the reference line with `slope` is y = x."""
        (scale,), y_scale = self.results.fit_index.x_scales, self.results.fit_index.y_scale
        has_same_scales = (
            not (scale.time_dtype or scale.origin) and scale.log_base == y_scale.log_base
        )
        return slope == 1 and has_same_scales and not self.absorbed_keys

    def is_reference_centered(self, slope: float) -> bool:
        """Return True if the reference line with `slope` passes through the centroid.

        The origin is arbitrary for demeaned data, and depends on the units in a log-log plot.
        """
        options = self.data.options
        is_log_log = options.logx and options.logy and not options.diff
        return bool(self.absorbed_keys or is_log_log) and not self.is_identity_line(slope)


def has_row_options(data: ModelData) -> bool:
    """Return True if `point_labels`, `residuals` or `scatter_kws` refers to rows of `data`."""
    options = data.options
    is_styled = any(
        is_per_row(value, data.n_rows) for value in (options.scatter_kws or {}).values()
    )
    return is_styled or options.residuals or options.point_labels is not None


def build_plot_data(
    data: ModelData, spec: ModelSpec, results: RegressionResults, is_per_level: bool
) -> PlotData:
    """Select the lines, points and means of `results`. `is_per_level` is `has_line_per_level`."""
    options, has_many_cycles = data.options, False
    absorbed_keys: list[str] = []
    if not results.is_partial or is_per_level:
        lines, points = results.lines, read_used_points(data).select_finite()
    elif options.season is not None and not data.has_absorbed_terms:
        points = read_used_points(data).select_finite()
        has_many_cycles = _count_seasonal_cycles(results.lines, points) > MAX_SEASONAL_CYCLES
        if has_many_cycles and options.at is None and options.ahead is None:
            lines, points = build_added_variable_data(data, results, keep_x=True)
            absorbed_keys = [options.season if isinstance(options.season, str) else "season"]
        else:
            lines, points = build_seasonal_trend(results, points)
    else:
        lines, points = build_added_variable_data(data, results)
        absorbed_keys = [str(fixed_effect.key.name) for fixed_effect in data.fixed_effects]
        absorbed_keys += list_control_names(data)

    new_x, span = _read_new_x(data, results, lines), lines.x_bounds.copy()
    values = None if len(new_x.x) else find_binary_values(points.x)
    means = None
    if options.bins is not None:
        means = compute_binned_means(data, points, lines, options.bins)
        if not len(new_x.x):
            span = _clip_span_to_means(lines, means.points)
    elif values is not None and _is_mean_comparison(data, spec):
        means = compute_binary_means(data, points, lines, values)
        if options.band is None:
            means = means._replace(limits=np.full_like(means.limits, np.nan))
        elif absorbed_keys:
            means = assign_band_limits(means, lines)
    distance = lines.line.take(new_x.line).center_x(new_x.x, None)
    np.fmin.at(span[0], new_x.line, distance)
    np.fmax.at(span[1], new_x.line, distance)
    return PlotData(
        data,
        spec,
        results,
        lines,
        points,
        absorbed_keys,
        new_x,
        span,
        values,
        means,
        has_many_cycles,
    )


def _is_mean_comparison(data: ModelData, spec: ModelSpec) -> bool:
    """Return True if `spec` is OLS and `data.options` has `points` but needs no individual rows."""
    options = data.options
    needs_rows = options.band in ("prediction", "both") or options.yerr is not None
    return spec.is_ols and options.points and not needs_rows and not has_row_options(data)


def _clip_span_to_means(lines: FittedLines, means: Points) -> FloatArray:
    """Return the x bounds of `lines`, clipped to the range of `means` plus `_BIN_SPAN_PADDING`."""
    first, last = np.full((2, len(lines)), np.nan)
    distance = lines.line.take(means.line).center_x(means.x, None)
    np.fmin.at(first, means.line, distance)
    np.fmax.at(last, means.line, distance)
    padding = np.where(last > first, _BIN_SPAN_PADDING * (last - first), np.inf)
    return np.array(
        [np.fmax(lines.x_bounds[0], first - padding), np.fmin(lines.x_bounds[1], last + padding)]
    )


def _read_new_x(data: ModelData, results: RegressionResults, lines: FittedLines) -> NewX:
    """Resolve `at` or `ahead` in `data.options` to x values for each of `lines`."""
    options, at = data.options, convert_mapping_to_frame(data.options.at)
    if at is None and options.ahead is None:
        return NewX(np.empty(0), np.empty(0, np.int64))
    new_data_spec = build_new_data_spec(data, "x", at)
    fit_index = lines.fit_index
    if results.next_x:  # indexed by group, and shared by all y
        groups = results.fit_index.get_group(lines.fit_indices[fit_index.select_offset(0)])
        future_x = results.next_x.to_series(groups, results.fit_index.x_scales[0].time_dtype)
        rows = build_new_data_from_values(future_x, new_data_spec, lines.fit_index, data.weighting)
    else:
        rows = build_new_data(at, new_data_spec, lines.fit_index, data.weighting)
    x, group = rows.values.read(slice(None))[0], rows.lines.read(slice(0, len(rows.frame)))
    is_valid = (group >= 0) & np.isfinite(x)
    return NewX(fit_index.broadcast_groups(x[is_valid]), fit_index.expand_groups(group[is_valid]))


def has_line_per_level(data: ModelData, results: RegressionResults) -> bool:
    """Return True if each level of `within` in `results` is drawn as a separate line.

    This holds up to `MAX_LEVEL_LINES` levels, and beyond that if each level has a panel, or if the
    lines are extrapolated, since a prediction depends on the level.
    """
    options = data.options
    if results.n_levels is None or data.has_absorbed_terms or options.season is not None:
        return False
    has_panel_per_level = options.facet is True and len(results) == 1
    is_extrapolated = options.at is not None or options.ahead is not None
    return (
        results.n_levels.max(initial=0) <= MAX_LEVEL_LINES or has_panel_per_level or is_extrapolated
    )


def build_added_variable_data(
    data: ModelData, results: RegressionResults, keep_x: bool = False
) -> tuple[FittedLines, Points]:
    """Return the added-variable lines and points of `results`, centered at the mean x and y.

    Its slope and residuals equal those of the fit. The intercept is arbitrary, so the band reflects
    only the slope's standard error. If `keep_x` is True or x is binary, each point is translated
    along the line to its observed x.
    """
    lines, points = results.lines, read_used_points(data.demeaned).select_finite()
    fit = lines.fit_indices[points.line]
    if data.has_absorbed_terms:
        mean = results.data_stats
        center_x, center_y = mean.x + mean.x_lo, mean.y + mean.y_lo
        if not data.options.intercept:  # the line passes through the origin instead
            center_x, center_y = np.zeros(len(results)) + results.origin[0], np.zeros(len(results))
        dx, dy = points.x, points.y
    else:
        weight = np.bincount(points.line, points.weight, len(lines))
        weighted_x = points.x if points.weight is None else points.x * points.weight
        level_x = np.bincount(points.line, weighted_x, len(lines)) / weight
        level_y = lines.line.evaluate(lines.line.center_x(level_x, None))
        # Without a slope, y is not demeaned.
        level_y = np.where(np.isnan(level_y), 0.0, level_y)
        center_x = _average_by_fit(results, level_x, weight)
        center_y = _average_by_fit(results, level_y, weight)
        dx, dy = points.x - level_x[points.line], points.y - level_y[points.line]
    x, y = center_x[fit] + dx, center_y[fit] + dy
    observed_x = next(data.iter_pairs()).read_rows(slice(0, data.n_rows)).x[points.row]
    if keep_x or find_binary_values(observed_x) is not None:
        y = y + np.nan_to_num(results.slope)[fit] * (observed_x - x)
        x, dx = observed_x, observed_x - center_x[fit]
    x_range = np.zeros((2, len(results)))
    np.maximum.at(x_range[0], fit, -dx)
    np.maximum.at(x_range[1], fit, dx)
    covariance = None
    if results.inference and lines.line_covariance:
        sigma = lines.line_covariance.sigma
        covariance = LineCovariance(
            slope_se=results.require_inference().se,
            fitted_se=np.zeros(len(results)),
            df=results.require_inference().df,
            sigma=None if sigma is None else _average_by_fit(results, sigma, lines.has_slope),
            sigma_df=results.df,
        )
    pooled = _build_lines_through(results, center_x, center_y, x_range, covariance)
    return pooled, points._replace(x=x, y=y, line=fit).select_finite()


def _count_seasonal_cycles(lines: FittedLines, points: Points) -> float:
    """Return the number of seasonal cycles spanned by the fit in `lines` with the most `points`."""
    fit = lines.fit_indices[points.line]
    points = points.select(fit == np.bincount(fit, minlength=1).argmax())
    seasons = points.line[np.argsort(points.x, kind="stable")]
    season_count = int(np.count_nonzero(np.bincount(seasons)))
    return int(np.count_nonzero(np.diff(seasons))) / max(season_count, 1)


def build_seasonal_trend(results: RegressionResults, points: Points) -> tuple[FittedLines, Points]:
    """Return the trend lines of `results` (unweighted means over seasons) and their `points`."""
    lines, center_x = results.lines, results.data_stats.x + results.data_stats.x_lo
    center_offset = lines.line.center_x(center_x[lines.fit_indices], None)
    center_y = _average_by_fit(results, lines.line.evaluate(center_offset), lines.has_slope)
    first, last = lines.x_bounds - center_offset
    x_range = np.zeros((2, len(results)))
    np.fmax.at(x_range[0], lines.fit_indices, -first)
    np.fmax.at(x_range[1], lines.fit_indices, last)
    trend = _build_lines_through(results, center_x, center_y, x_range)
    return trend, points._replace(line=lines.fit_indices[points.line])


def _average_by_fit(
    results: RegressionResults, values: FloatArray, weight: np.ndarray
) -> FloatArray:
    """Return the `weight`-weighted mean of the per-line `values` within each fit."""
    fit, terms = results.lines.fit_indices, np.where(weight > 0, values * weight, 0.0)
    return np.bincount(fit, terms, len(results)) / np.bincount(fit, weight, len(results))


def _build_lines_through(
    results: RegressionResults,
    x: FloatArray,
    y: FloatArray,
    x_range: FloatArray,
    covariance: LineCovariance | None = None,
) -> FittedLines:
    """Return one line per fit with the slope of `results`, passing through (`x`, `y`)."""
    zero = np.zeros(len(results))
    line = Line(x, zero, y, zero, results.slope)
    return FittedLines(
        results.fit_index,
        results.lines.confidence_level,
        results.status,
        line,
        results.data_stats.n,
        line_covariance=covariance,
        x_range=x_range,
    )
