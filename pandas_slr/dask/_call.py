"""Validate a call on a Dask frame without computing, and decide how its rows must be read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.api import GroupBy

from .._columns.index_labels import IndexLevel, has_text
from .._data.default_variables import resolve_omitted_variables
from .._data.model_data import ModelData, build_model_data_from_frame, is_positional_x
from .._data.model_keys import count_fixed_effects, count_keys
from .._grouping.groupby import Grouping, normalize_selection, validate_no_second_grouping
from .._grouping.groups import Groups, Labels
from .._grouping.matching import match_keys
from .._options.option import Options
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._timeseries.deferred import defer_checks
from .._typing import IntArray
from ._arguments import KEY_PARAMETERS, VARIABLE_PARAMETERS, ArgumentResolver


@dataclass(frozen=True)
class PartitionReader:
    """The resolved arguments of a call, small enough to serialize with every task."""

    options: Options
    grouping: Grouping
    # The scales of x in the empty frame, which all partitions must share.
    x_scales: Any = None

    def read(self, rows: pd.DataFrame) -> ModelData:
        """Return the ModelData of `rows`, with only their observed groups."""
        return build_model_data_from_frame(
            rows, self.grouping._replace(observed=True), self.options, self.x_scales
        )

    def read_validated(self, rows: pd.DataFrame) -> ModelData:
        """Read `rows` without the checks that the fit has already run on all partitions."""
        with defer_checks():
            return self.read(rows)


def get_group_indexer(groups: Groups, all_labels: Labels) -> IntArray:
    """Return the index in `all_labels` of each of one partition's `groups`."""
    # One missing value casts a partition's integer key to float, and so the merged key too.
    keys = [
        key.astype(merged.dtype) if merged.dtype.kind == "f" else key
        for key, merged in zip(groups.labels.values, all_labels.values, strict=True)
    ]
    indexer = match_keys(keys, all_labels).read(slice(0, groups.labels.size))
    if (indexer < 0).any():
        raise ValueError(
            f"The keys {[key.name for key in all_labels.keys]} have a group that was absent from "
            "the first pass over the data. Cast the keys to one dtype in all partitions with "
            "astype(), or call persist() on a frame whose rows change when it is recomputed."
        )
    return indexer


class LazyCall(NamedTuple):
    """The frame and the validated arguments of one call: Dask's counterpart of ModelData."""

    # The user's frame, and the options as the user gave them, with a GroupBy's keys as `by`.
    user_frame: Any
    user_options: Options
    # `user_frame` with a temporary column for each argument that is not one of its columns.
    frame: Any
    # The labels of the columns of `frame` that the call reads.
    required_labels: list[Any]
    # The Dask Series that the temporary columns hold.
    derived_series: list[Any]
    reader: PartitionReader
    # The ModelData of zero rows, from which the columns and dtypes of results are inferred.
    empty_data: ModelData

    @property
    def required_columns(self) -> Any:
        return self.frame[self.required_labels]


def build_lazy_call(data: Any, options: Options) -> LazyCall:
    """Validate `options` against `data`, a Dask DataFrame or GroupBy."""
    if options.axis:
        raise ValueError(
            "axis=1 is not supported on Dask. Each row is fitted separately, so use "
            "ddf.map_partitions(pandas_slr.fit, axis=1)."
        )
    user_frame, grouping = _read_grouping(data, options.by)
    options = resolve_omitted_variables(user_frame._meta, grouping, options)
    if isinstance(options.x, IndexLevel) and has_text(user_frame._meta_nonempty.index):
        raise TypeError(
            "`x` was omitted, so it is the index, which on Dask must be numeric or time-like; got "
            f"strings of dtype {user_frame._meta.index.dtype}. Pass a column as `x`, or convert "
            "the index with dd.to_datetime or dd.to_numeric before set_index."
        )
    user_options = options.replace(by=grouping.by)
    resolver = ArgumentResolver(user_frame)
    resolved = {
        name: resolver.resolve(name, getattr(user_options, name))
        for name in (*VARIABLE_PARAMETERS, *KEY_PARAMETERS)
    }
    grouping = grouping._replace(by=resolved["by"])
    if options.by is None:  # the keys of a GroupBy are not an option
        resolved["by"] = None
    # Tasks must not contain Dask collections, and `at` may be one.
    reader = PartitionReader(options.replace(**resolved, at=None), grouping)

    frame = (
        user_frame.assign(**resolver.temporary_columns)
        if resolver.temporary_columns
        else user_frame
    )
    empty_data = reader.read(frame._meta)
    required_labels = [label for label in frame.columns if label in resolver.labels_read]
    reader = replace(reader, x_scales=empty_data.fit_index.x_scales)
    return LazyCall(
        user_frame,
        user_options,
        frame,
        required_labels,
        list(resolver.temporary_columns.values()),
        reader,
        empty_data,
    )


def _read_grouping(data: Any, by: Any) -> tuple[Any, Grouping]:
    if isinstance(data, dd.DataFrame):
        return data, Grouping(by)
    if not isinstance(data, GroupBy):
        raise TypeError(
            f"data must be a Dask DataFrame or GroupBy; got {type(data).__name__}. "
            "Convert a pandas DataFrame with dd.from_pandas, or a Dask Series with .to_frame()."
        )
    validate_no_second_grouping(by)
    # Dask keeps a Series key as its bare expression, and an option that was not given as None.
    keys = [dd.Series(key) if hasattr(key, "_meta") else key for key in data.by]
    grouping = Grouping(keys, data.sort is not False, data.dropna is not False, data.observed)
    return data.obj, grouping._replace(selection=normalize_selection(data._slice))


def get_shuffle_grouping(reader: PartitionReader) -> Grouping | None:
    """Return the keys to shuffle by before `reader` reads rows; None for no shuffle."""
    options = reader.options
    if option := _find_group_dependent_option(options):
        return require_groups(reader, option)
    if not options.diff:
        return None
    if reader.grouping.by is not None:
        return reader.grouping
    if options.within is None:
        raise ValueError(
            "On Dask, diff=True requires all rows of a series in one partition, but within=None "
            "and by=None. Identify the series with within= or by=, or call compute() to use pandas."
        )
    return Grouping([options.within[0] if isinstance(options.within, list) else options.within])


def find_unmergeable_option(options: Options, spec: ModelSpec, outputs: Output) -> str | None:
    """Return the option that prevents merging `outputs` of `spec` across partitions, or None."""
    if not spec.is_ols:
        return f"method={spec.estimator.name!r}"
    if Output.FORECAST_INDEX in outputs:
        return "ahead"
    if option := _find_group_dependent_option(options):
        return option
    if Output.COVARIANCE in outputs and spec.covariance.requires_whole_groups:
        if count_keys(options.cluster) == 2:
            return "cluster with two keys"
        return f"se={str(options.se).upper()!r}"
    return None


def require_groups(reader: PartitionReader, option: str) -> Grouping:
    """Return `reader.grouping`; raise a ValueError that names `option` if it has no keys."""
    if reader.grouping.by is None:
        raise ValueError(
            f"{option} needs each group's rows in order in one partition, but by=None makes the "
            "whole Dask frame one group. Pass by=, or call compute() to use pandas."
        )
    return reader.grouping


def _find_group_dependent_option(options: Options) -> str | None:
    if is_positional_x(options):
        return "x=None"
    if options.season is not None and not isinstance(options.season, str):
        return f"season={options.season}"
    if options.controls is not None:
        return "controls"
    if count_fixed_effects(options) == 2:
        return "within with two keys" if options.season is None else "within with season"
    return None
