"""The Dask tables with one result per row: `augment`, `predict`, `calibrate` and windows.

The first three fit the model and then broadcast the results to every partition. Windows shuffle
the rows by group. All of them compute their columns with the pandas code.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from .._data.model_data import is_positional_x
from .._data.new_data import NewData, build_new_data, convert_mapping_to_frame
from .._data.new_data_spec import NewDataSpec
from .._data.weighting import Weighting
from .._grouping.groupby import Grouping
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import get_required_outputs
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._tables.augment import (
    AugmentInput,
    build_augment_table,
    build_window_augment_table,
    list_windows,
    select_stat_columns,
    split_results,
)
from .._tables.predictions import (
    build_forecast_rows,
    build_prediction_table,
    get_new_data_index,
    get_prediction_outputs,
)
from .._tables.rolling import build_window_table, fit_windows, warn_if_no_slope
from ._alignment import build_aligned_result, list_identifying_labels
from ._arguments import drop_temporary_columns
from ._call import (
    LazyCall,
    PartitionReader,
    get_group_indexer,
    get_shuffle_grouping,
    require_groups,
)
from ._fitting import fit_lazily
from ._new_data import build_lazy_new_data_spec
from ._shuffle import transform_groups
from ._tasks import apply_to_object, broadcast_object, map_to_frames

# Takes a partition and any broadcast results; returns the partition with columns appended.
RowFunction = Callable[..., pd.DataFrame]


def augment_lazily(call: LazyCall, spec: ModelSpec) -> Any:
    """Return the `augment` table, aligned with the frame of `call`."""
    if list_windows(call.reader.options):
        grouping = require_groups(call.reader, "window")
        add_windows = partial(_augment_rows_by_window, call.reader)
        return _extend_whole_groups(add_windows, call, grouping, add_windows(call.frame._meta))
    stats = select_stat_columns(call.empty_data.fit_index, call.reader.options, spec)
    lazy_results = fit_lazily(call, spec, get_required_outputs(stats))
    fitted = apply_to_object(partial(_build_fitted_rows, stats), lazy_results.lazy)
    function = partial(_augment_rows, call.reader)
    meta = function(call.frame._meta, split_results(lazy_results.empty, stats))
    if shuffle_keys := get_shuffle_grouping(call.reader):
        return _extend_whole_groups(function, call, shuffle_keys, meta, broadcast_object(fitted))
    return _extend_partitions(function, call.frame, broadcast_object(fitted), meta)


def _build_fitted_rows(stats: list[str], results: RegressionResults) -> list[AugmentInput]:
    return split_results(warn_failed_fits(results), stats)


def _augment_rows(
    reader: PartitionReader, rows: pd.DataFrame, fitted: list[AugmentInput]
) -> pd.DataFrame:
    data = reader.read_validated(rows)
    groups = get_group_indexer(data.groups, fitted[0].group_labels)
    lines = get_group_indexer(data.line_groups, fitted[0].line_labels)
    partition_inputs = [y_fitted.take(groups, lines) for y_fitted in fitted]
    return build_augment_table(data, partition_inputs, drop_temporary_columns(rows))


def _augment_rows_by_window(reader: PartitionReader, rows: pd.DataFrame) -> pd.DataFrame:
    return build_window_augment_table(reader.read(rows), drop_temporary_columns(rows))


def predict_or_calibrate_lazily(parameter_name: str, call: LazyCall, spec: ModelSpec) -> Any:
    """Return the `predict` table if `parameter_name` is "x", or the `calibrate` table if "y"."""
    options, weighting = call.user_options, call.empty_data.weighting
    outputs = get_prediction_outputs(options, parameter_name)
    at, new_data_spec = build_lazy_new_data_spec(
        call, parameter_name, convert_mapping_to_frame(options.at)
    )
    lazy_results = fit_lazily(call, spec, outputs)
    checked_results = apply_to_object(warn_failed_fits, lazy_results.lazy)

    if not isinstance(at, dd.DataFrame):
        empty_new_data = _read_pandas_new_data(
            new_data_spec, weighting, at, lazy_results.empty
        ).drop_rows()
        function = partial(_predict_at_pandas_data, new_data_spec, weighting, at)
        return map_to_frames(
            function,
            checked_results,
            meta=build_prediction_table(empty_new_data, lazy_results.empty, parameter_name),
        )

    quantiles = call.empty_data.fit_index.quantiles
    # With `x=None` or `diff` the variable is not a column, so it is recomputed from whole groups.
    is_implicit = options.diff or (parameter_name == "x" and is_positional_x(options))
    if (
        options.at is call.user_frame
        and is_implicit
        and (grouping := get_shuffle_grouping(call.reader))
    ):
        if quantiles:
            raise ValueError(
                f"On Dask, quantile={list(quantiles)} is not supported with x=None or diff=True "
                "when `at` is the fitted frame. Pass one quantile per call, or the new values of x "
                "as `at`."
            )
        function = partial(_predict_training_rows, call.reader, new_data_spec, weighting)
        meta = function(at._meta, lazy_results.empty)
        return _extend_whole_groups(
            function, call, grouping, meta, broadcast_object(checked_results)
        )
    function = partial(_predict_partition, new_data_spec, weighting)
    fitted, meta = broadcast_object(checked_results), function(at._meta, lazy_results.empty)
    if quantiles:  # each row of `at` is repeated, so the result is not aligned with it
        return _map_partitions(function, fitted, meta, at)
    return _extend_partitions(function, at, fitted, meta)


def _predict_at_pandas_data(
    new_data_spec: NewDataSpec, weighting: Weighting, at: Any, results: RegressionResults
) -> pd.DataFrame:
    return build_prediction_table(
        _read_pandas_new_data(new_data_spec, weighting, at, results),
        results,
        new_data_spec.parameter_name,
    )


def _read_pandas_new_data(
    new_data_spec: NewDataSpec, weighting: Weighting, at: Any, results: RegressionResults
) -> NewData:
    if results.options.ahead:
        return build_forecast_rows(results, new_data_spec, weighting)
    return build_new_data(at, new_data_spec, get_new_data_index(results), weighting)


def _predict_partition(
    new_data_spec: NewDataSpec, weighting: Weighting, at: pd.DataFrame, results: RegressionResults
) -> pd.DataFrame:
    rows = build_new_data(at, new_data_spec, get_new_data_index(results), weighting)
    return build_prediction_table(
        rows._replace(frame=drop_temporary_columns(at)), results, new_data_spec.parameter_name
    )


def _predict_training_rows(
    reader: PartitionReader,
    new_data_spec: NewDataSpec,
    weighting: Weighting,
    rows: pd.DataFrame,
    results: RegressionResults,
) -> pd.DataFrame:
    data = reader.read_validated(rows)
    variable = (data.xs if new_data_spec.parameter_name == "x" else data.ys).get_column(0)
    new_data_spec = new_data_spec._replace(value=variable.read(slice(None))[0])
    return _predict_partition(new_data_spec, weighting, rows, results)


def _extend_partitions(function: RowFunction, frame: Any, fitted: Any, meta: pd.DataFrame) -> Any:
    """Append the columns of `function` to `frame`, applying it to each partition independently."""
    return build_aligned_result(
        frame, partial(_map_partitions, function, fitted, meta), meta, is_elementwise=True
    )


def _map_partitions(function: RowFunction, fitted: Any, meta: pd.DataFrame, frame: Any) -> Any:
    return map_to_frames(function, frame, fitted, meta=meta)


def _extend_whole_groups(
    function: RowFunction, call: LazyCall, grouping: Grouping, meta: pd.DataFrame, *fitted: Any
) -> Any:
    """Append the columns of `function`, which requires whole groups, to the frame of `call`.

    Only the required columns are shuffled, and only the new columns are shuffled back.
    """
    labels = meta.columns[len(call.user_frame.columns) :]
    required_labels = list_identifying_labels(call)
    if call.user_options.is_set("replicates"):  # it may refer to any column
        required_labels = list(call.frame.columns)
    new_columns = partial(_compute_new_columns, function, labels)
    compute = partial(
        _shuffle_and_extend, new_columns, required_labels, grouping, fitted, meta, labels
    )
    return build_aligned_result(call.frame, compute, meta)


def _compute_new_columns(
    function: RowFunction, labels: Any, rows: pd.DataFrame, *fitted: Any
) -> pd.DataFrame:
    """Return only the columns that `function` appends, named `labels`."""
    return function(rows, *fitted).iloc[:, -len(labels) :].set_axis(labels, axis=1)


def _shuffle_and_extend(
    new_columns: RowFunction,
    required_labels: list[Any],
    grouping: Grouping,
    fitted: tuple[Any, ...],
    meta: pd.DataFrame,
    labels: Any,
    frame: Any,
) -> Any:
    new_values = transform_groups(
        new_columns, frame[required_labels], grouping, *fitted, meta=meta[labels]
    )
    return map_to_frames(_append_columns, frame, new_values, meta=meta)


def _append_columns(rows: pd.DataFrame, new_values: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([drop_temporary_columns(rows), new_values.set_axis(rows.index)], axis=1)


def fit_windows_lazily(call: LazyCall, spec: ModelSpec) -> Any:
    """Return the `rolling` or `expanding` table of `call`; with one y, aligned with its frame."""
    grouping = require_groups(call.reader, "rolling() or expanding()")
    function = partial(_fit_windows_wide, call.reader)
    frame = call.frame[list_identifying_labels(call)]
    wide = transform_groups(function, frame, grouping, meta=function(frame._meta))
    tables = [_select_response(wide, i) for i in range(len(call.empty_data.fit_index.y_names))]
    if len(tables) == 1:
        return tables[0]
    return dd.concat([table.clear_divisions() for table in tables])


def _fit_windows_wide(reader: PartitionReader, rows: pd.DataFrame) -> pd.DataFrame:
    """Fit the windows of `rows`, prefixing the columns of each response with its index."""
    data = reader.read(rows)
    windows = fit_windows(data, reader.options.stats)
    warn_if_no_slope(windows.status_counts, reader.options)
    positions, tables = pd.RangeIndex(len(rows)), []
    for i in range(len(data.fit_index.y_names)):
        table = build_window_table(data.fit_index, windows.columns, positions, slice(i, i + 1))
        tables.append(table.add_prefix(f"{i}:"))
    return pd.concat(tables, axis=1).set_axis(rows.index)


def _select_response(wide: Any, response: int) -> Any:
    prefix = f"{response}:"
    names = {name: name.removeprefix(prefix) for name in wide.columns if name.startswith(prefix)}
    return wide[list(names)].rename(columns=names)
