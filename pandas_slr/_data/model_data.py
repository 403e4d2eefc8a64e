"""The validated data of one call: variables, scales, weights, groups and model keys."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._caching import cached_property
from .._columns.column import Column, Indexer
from .._columns.scale import LINEAR, Scale, build_scale
from .._columns.select import is_label
from .._columns.variables import LazyColumns, Variables, read_variables
from .._grouping.cells import CellGrouping, Cells, KeyLevels, find_cells, find_levels, group_cells
from .._grouping.groupby import Grouping, read_grouping
from .._grouping.groups import Groups, build_groups, read_keys
from .._grouping.keys import KeyColumn
from .._jit.compile_policy import update_runtime_weight
from .._kernels.rows import Rows
from .._options.declarations import OneOrMany
from .._options.option import Options
from .._options.validation import is_number
from .._timeseries.axis import TimeAxis, resolve_time_axis
from .._timeseries.order import (
    SortKey,
    compute_row_positions,
    has_on,
    read_on_column,
    resolve_sort_key,
)
from .._timeseries.seasons import RowSeasons, assign_seasons, compute_step_positions
from .._typing import BoolArray, IntArray
from .absorption import DemeanedData, absorb_terms, build_absorbed_terms, find_unused_rows
from .controls import find_missing_controls, get_relative_precision, read_controls
from .default_variables import resolve_omitted_variables
from .differencing import build_series_layout, compute_differences
from .fit_index import FitIndex, build_level_labels
from .model_keys import read_model_keys
from .weighting import WEIGHT_RULES, Weighting, build_weighting


class VariablePair(NamedTuple):
    """The columns of one regression."""

    x: Column
    y: Column
    weighting: Weighting
    y_scale: Scale
    # Only in `ModelData.demeaned`: the source of `x` and `y`.
    demeaned: DemeanedData | None = None

    def read_rows(self, indexer: Indexer) -> Rows:
        (x, x_lo), (y, y_lo) = self.x.read(indexer), self.y.read(indexer)
        return Rows(x, x_lo, y, y_lo, self.weighting.read_weights(indexer, x, y, self.y_scale))

    @property
    def is_zero_copy(self) -> bool:
        return (
            self.x.is_zero_copy
            and self.y.is_zero_copy
            and not any(self.weighting[:-1])
            and self.weighting.excluded is None
        )


@dataclass(frozen=True)
class ModelData:
    """The columns and keys of a call, resolved against its frame."""

    frame: pd.DataFrame
    options: Options
    grouping: Grouping
    fit_index: FitIndex
    groups: Groups
    # In the data's units. With `diff`, these are the first differences.
    xs: Variables
    ys: Variables
    weighting: Weighting
    # The keys of `within`, followed by the season.
    fixed_effects: Sequence[KeyColumn] = ()
    clusters: Sequence[KeyColumn] = ()
    seasons: RowSeasons | None = None
    # With `diff`, these are the first differences.
    controls: Variables | None = None
    # With one cluster key, or one fixed-effect key and no controls: the cells, and each row's cell.
    cells: Cells | None = None
    cell_groups: Groups | None = None
    # Only in `demeaned`: each (x, y) pair after absorbing the controls and fixed effects.
    demeaned_pairs: Sequence[DemeanedData] = ()
    _levels_by_key: dict[int, KeyLevels] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.frame.index)

    def get_pair(self, x_index: int, y: Column) -> VariablePair:
        x_scale, y_scale = self.fit_index.x_scales[x_index], self.fit_index.y_scale
        x = x_scale.transform(self.xs.get_column(x_index))
        return VariablePair(x, y_scale.transform(y), self.weighting, y_scale)

    def iter_pairs(self) -> Iterator[VariablePair]:
        """Yield the columns of each (x, y) pair, in the order of `fit_index`."""
        if self.demeaned_pairs:
            yield from map(_make_demeaned_pair, self.demeaned_pairs)
            return
        for i in range(len(self.xs.names)):
            first = self.get_pair(i, self.ys.get_column(0))
            yield first
            for j in range(1, len(self.ys.names)):
                yield first._replace(y=first.y_scale.transform(self.ys.get_column(j)))

    def select_response(self, y_index: int) -> ModelData:
        """Return the data of the y at `y_index` alone, in a call with one x."""
        if len(self.ys.names) == 1:
            return self
        y = self.ys.get_column(y_index)
        return replace(
            self,
            fit_index=self.fit_index._replace(y_names=[y.name]),
            ys=Variables([y.name], [y]),
            demeaned_pairs=self.demeaned.demeaned_pairs[y_index : y_index + 1],
        )

    def iter_offsets(self) -> Iterator[tuple[int, VariablePair]]:
        """Yield the offset and the columns of each fit of a group. Quantiles share their pair."""
        repeats = range(self.fit_index.fits_per_pair)
        return enumerate(pair for pair in self.iter_pairs() for _ in repeats)

    @property
    def is_two_way(self) -> bool:
        return len(self.fixed_effects) == 2

    @property
    def has_absorbed_terms(self) -> bool:
        """Whether each fit has one line, through residuals on controls or two fixed effects."""
        return self.is_two_way or self.controls is not None

    @property
    def demeaned(self) -> ModelData:
        """The data to which the lines are fitted: `self`, unless it `has_absorbed_terms`."""
        return self._demeaned if self.has_absorbed_terms and not self.demeaned_pairs else self

    @cached_property
    def _demeaned(self) -> ModelData:
        keys = [self.get_key_levels(key) for key in self.fixed_effects]
        controls = self.controls.list_columns() if self.controls else []
        terms, demeaned_pairs, intercept = None, [], self.options.intercept
        for index, pair in enumerate(self.iter_pairs()):
            rows = pair.read_rows(slice(0, self.n_rows))
            if not intercept:
                scale = self.fit_index.x_scales[self.fit_index.unravel_pair(index)[0]]
                x_lo = (0.0 if rows.x_lo is None else rows.x_lo) - scale.origin_lo
                rows = rows._replace(x=(rows.x - scale.origin) + x_lo, x_lo=None)
            unused = find_unused_rows(rows, self.groups)
            if terms is None or not terms.is_applicable(rows, unused):
                terms = build_absorbed_terms(rows, unused, self.groups, keys, controls, intercept)
            precisions = get_relative_precision(pair.x), get_relative_precision(pair.y)
            demeaned_pairs.append(absorb_terms(terms, rows, precisions))
        # Each y has its own demeaned x, so the responses cannot be fitted as one matrix.
        ys = Variables(self.ys.names, self.ys.list_columns())
        return replace(self, ys=ys, demeaned_pairs=demeaned_pairs)

    def get_key_levels(self, key: KeyColumn) -> KeyLevels:
        """Factorize `key`, one of `fixed_effects` or `clusters`, within each group."""
        if id(key) not in self._levels_by_key:
            self._levels_by_key[id(key)] = find_levels(self.groups, self.n_rows, key)
        return self._levels_by_key[id(key)]

    @cached_property
    def levels(self) -> CellGrouping | None:
        """The levels, each with its own line, if there is exactly one set of fixed effects."""
        cells = self.cells
        return group_cells(cells, cells.within) if cells and cells.within else None

    @cached_property
    def line_groups(self) -> Groups:
        """Each row's line: that of its level if there are `levels`, else that of its group."""
        if self.levels is None or self.cells is None or self.cell_groups is None:
            return self.groups
        labels = build_level_labels(self.fit_index.labels, self.cells, self.levels)
        return self.cell_groups.remap_codes(self.levels.cell_codes, labels)

    def get_time_axis(self, x_index: int = 0) -> TimeAxis:
        """Return the time axis of the fits on the x at `x_index`."""
        return self._time_axes[x_index]

    @cached_property
    def _time_axes(self) -> list[TimeAxis]:
        options, n_x = self.options, len(self.xs.names)
        # With `diff`, the order was validated before x was differenced.
        on = False if options.diff and options.on is None else options.on
        is_derived = options.diff or is_positional_x(options)
        xs = [None if is_derived else self.xs.get_column(i) for i in range(n_x)]
        return [resolve_time_axis(self.frame, x, self.groups, on, self.explicit_order) for x in xs]

    def get_order(self, x_index: int = 0) -> SortKey | None:
        """Return the sort key for the x at `x_index`; None for the frame's order."""
        return self.get_time_axis(x_index).sort_key

    def is_x_time(self, x_index: int) -> BoolArray:
        """Return, per group, whether x `x_index` is time-like, positional or an inferred time."""
        numeric_x = self.get_time_axis(x_index).numeric_x
        if numeric_x and not numeric_x.column.time_dtype:
            return numeric_x.is_time
        return np.full(self.groups.labels.size, not self.options.diff)

    @cached_property
    def explicit_order(self) -> SortKey | None:
        """The sort key from `on` or a time-like index; None for the frame's order."""
        return resolve_sort_key(self.frame, self.options.on)

    @cached_property
    def positions(self) -> IntArray:
        """Each row's position in its group, in the frame's order."""
        return compute_row_positions(self.groups, self.n_rows, None).values

    def validate_order(self, required_by: str, allow_repeats: bool = False) -> None:
        """Call `TimeAxis.validate_order(required_by, allow_repeats)` for each x."""
        for axis in self._time_axes:
            axis.validate_order(required_by, allow_repeats)


def _make_demeaned_pair(demeaned: DemeanedData) -> VariablePair:
    weights = demeaned.terms.rows.weights
    weighting = Weighting(None if weights is None else Column("weights", weights))
    return VariablePair(
        Column("x", demeaned.x), Column("y", demeaned.y), weighting, LINEAR, demeaned
    )


def is_positional_x(options: Options) -> bool:
    """Return whether `options.x` is None, which selects each row's position in its group."""
    return (options.x.spec if isinstance(options.x, OneOrMany) else options.x) is None


def build_model_data(data: Any, options: Options) -> ModelData:
    """Resolve and validate `options` against `data`, a DataFrame or a GroupBy."""
    return build_model_data_from_frame(*read_grouping(data, options.by), options)


def build_model_data_from_frame(
    frame: pd.DataFrame,
    grouping: Grouping,
    options: Options,
    x_scales: Sequence[Scale] | None = None,
) -> ModelData:
    """Resolve and validate `options` against `frame`. Partitions share `x_scales`."""
    options = resolve_omitted_variables(frame, grouping, options)
    xs = None if is_positional_x(options) else read_variables(frame, "x", options.x)
    ys = read_variables(frame, "y", options.y)
    update_runtime_weight(len(frame) * len(ys.names) * (1 if xs is None else len(xs.names)))
    groups = build_groups([] if grouping.by is None else read_keys(frame, grouping), grouping)
    effects, clusters = read_model_keys(frame, options)
    controls = read_controls(frame, options.controls)
    if has_on(options) and is_label(options.on):
        # Validate the label even if the result does not depend on row order.
        read_on_column(frame.iloc[:0], options.on)
    log_x, log_y = options.logx, options.logy
    if options.diff:
        keys = [*effects, *clusters] if effects else []
        series = find_levels(groups, len(frame), effects.pop(0)).row_levels if effects else groups
        xs, ys, controls = _difference_variables(
            frame, options, xs, ys, controls, groups, series, keys
        )
        log_x = log_y = False
    elif xs is None:
        xs = Variables(["row"], [Column("row", np.empty(0, np.int64))])  # enough for the scale
    xs = _apply_declared_dtypes(xs, options, x_scales)
    y_scale = Scale(log_y) if log_y else LINEAR
    x_scales = x_scales or _build_x_scales(xs, log_x, options)
    if is_positional_x(options):  # windows mostly do not read the positions
        xs = xs._replace(columns=LazyColumns(partial(_compute_positions, frame, options, groups)))
    quantiles = options.quantile if isinstance(options.quantile, tuple) else ()
    fit_index = FitIndex(groups.labels, xs.names, ys.names, x_scales, y_scale, quantiles)
    weighting = build_weighting(frame, options)
    _validate_weighting(weighting, fit_index, options)
    seasons = None
    if options.season is not None:
        seasons = _assign_seasons(xs, groups, options, options.season)
        effects = [*effects, seasons.to_key()]
    within = effects[0] if len(effects) == 1 and controls is None else None
    cluster = clusters[0] if len(clusters) == 1 else None
    cells = cell_groups = None
    if within or cluster:
        cells, cell_groups = find_cells(groups, len(frame), within, cluster)
    data = ModelData(
        frame=frame,
        options=options,
        grouping=grouping,
        fit_index=fit_index,
        groups=groups,
        xs=xs,
        ys=ys,
        weighting=weighting,
        fixed_effects=effects,
        clusters=clusters,
        seasons=seasons,
        controls=controls,
        cells=cells,
        cell_groups=cell_groups,
    )
    return _exclude_incomplete_rows(data) if effects or clusters or controls else data


def _difference_variables(
    frame: pd.DataFrame,
    options: Options,
    xs: Variables | None,
    ys: Variables,
    controls: Variables | None,
    groups: Groups,
    series: Groups,
    keys: Sequence[KeyColumn],
) -> tuple[Variables, Variables, Variables | None]:
    """Difference `xs`, `ys` and `controls` along `series`; see `build_series_layout` for `keys`."""
    if xs is None or any(column.time_dtype for column in xs.columns):
        raise ValueError(
            "diff=True regresses the differences of two series, but x is time itself, whose "
            "differences are only the step sizes. For a trend with autocorrelated errors, use "
            "method='ar1'."
        )
    layout = build_series_layout(frame, options.on, xs, groups, series, keys)
    variables = [(xs, options.logx), (ys, options.logy), *([(controls, 0.0)] if controls else [])]
    differences = compute_differences(variables, layout)
    return differences[0], differences[1], differences[2] if controls else None


def _compute_positions(frame: pd.DataFrame, options: Options, groups: Groups) -> Column:
    """Compute the x of `x=None`: each row's position in its group of `groups`.

    With an integer `options.season`, missing time steps have positions too.
    """
    sort_key = resolve_sort_key(frame, options.on)
    if options.season is not None and not isinstance(options.season, str):
        axis = resolve_time_axis(frame, None, groups, options.on, sort_key)
        if times := sort_key or axis.index_years:
            return compute_step_positions(options.season, times.to_column(), groups)
    return compute_row_positions(groups, len(frame), sort_key)


def _apply_declared_dtypes(
    xs: Variables, options: Options, x_scales: Sequence[Scale] | None
) -> Variables:
    """Cast all-missing `xs` to time if `options` imply it; validate them against `x_scales`."""
    has_date_as_origin = not (options.origin is None or is_number(options.origin))
    if options.per is not None or has_date_as_origin or isinstance(options.season, str):
        xs = xs._replace(columns=[column.cast_all_missing_to_time() for column in xs.columns])
    for column, scale in zip(xs.columns, x_scales or (), strict=False):
        if column.time_dtype and not scale.time_dtype:
            raise TypeError(
                f"x={column.name!r} contains times, but its dtype in the Dask metadata is not "
                "time-like. Convert it first, with dd.to_datetime or dd.to_timedelta."
            )
    return xs


def _build_x_scales(xs: Variables, log_base: float, options: Options) -> list[Scale]:
    per, n_x = options.per, len(xs.names)
    scales = [build_scale(xs.get_column(i), log_base, per, options.origin) for i in range(n_x)]
    if per is not None and not any(scale.time_dtype for scale in scales):
        raise ValueError(
            f"per={per!r} requires a time-like x, but {xs.names[0]!r} is numeric. Omit per and "
            "rescale x or the slope, or convert x: years with "
            "pd.to_datetime(x.astype(str), format='%Y'), Unix times with "
            "pd.to_datetime(x, unit='s')."
        )
    return scales


def _validate_weighting(weighting: Weighting, fit_index: FitIndex, options: Options) -> None:
    if weighting.rule and options.diff:
        raise ValueError(
            f"weights={weighting.rule!r} requires positive values, but with diff=True the "
            "variables are signed differences. Use logx and logy, or pass weights as a column."
        )
    if weighting.rule:
        variable = WEIGHT_RULES[weighting.rule][0]
        scales = fit_index.x_scales if variable == "x" else [fit_index.y_scale]
        if any(scale.log_base or scale.time_dtype for scale in scales):
            cause = f"log{variable} is set" if scales[0].log_base else "it is time-like"
            raise ValueError(
                f"weights={weighting.rule!r} requires an untransformed numeric {variable}, but "
                f"{cause}. Omit weights, since a log transform stabilizes "
                "proportional errors, or pass weights as a column."
            )
    has_time_xerr = weighting.xerr and weighting.xerr.time_dtype
    if has_time_xerr and not all(scale.time_dtype for scale in fit_index.x_scales):
        raise TypeError("xerr contains durations, but x is numeric. Pass xerr in the units of x.")


def _assign_seasons(
    xs: Variables, groups: Groups, options: Options, season: str | int
) -> RowSeasons:
    if len(xs.names) > 1:
        raise ValueError(
            f"season={season!r} is derived from x, so it supports only one x; got "
            f"{len(xs.names)}. Fit each x in a separate call."
        )
    return assign_seasons(season, xs.get_column(0), groups, is_positional_x(options))


def _exclude_incomplete_rows(data: ModelData) -> ModelData:
    """Return `data` with zero weight on rows with a missing control or model key."""
    masks = find_missing_controls(data.controls) if data.controls else []
    if data.cells and data.cell_groups:
        cells, all_rows = data.cells, slice(0, data.n_rows)
        if cells.missing_key_counts.any():
            masks.append(data.cell_groups.read(all_rows) < 0)
        if cells.cluster and cells.cluster.values.hasnans:
            is_cluster_missing = np.append(cells.cluster.values.isna(), False)
            masks.append(is_cluster_missing[data.cell_groups.read(all_rows)])
    for keys, is_in_cells in (
        (data.fixed_effects, not data.has_absorbed_terms),
        (data.clusters, len(data.clusters) == 1),
    ):
        if not is_in_cells:
            key_levels = map(data.get_key_levels, keys)
            masks += [levels.read_all() < 0 for levels in key_levels if levels.has_missing_keys]
    if not masks:
        return data
    return replace(data, weighting=data.weighting._replace(excluded=np.logical_or.reduce(masks)))
