"""Construction of result DataFrames from arrays and labels."""

from __future__ import annotations

import copy
import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._grouping.groups import Labels
from .._kernels.status import STATUSES
from .._typing import IntArray

_MAX_CACHED_LABELS = 2_000
# From this width, consolidated blocks are faster than one array per column.
_MIN_WIDE_FRAME_COLUMNS = 64


def build_label_index(labels: Sequence[Hashable]) -> pd.Index[Any]:
    """Return an Index of `labels` without coercion: tuples stay tuples, and integers integers."""
    types = set(map(type, labels))
    if types == {str} and len(labels) <= _MAX_CACHED_LABELS:
        return _get_cached_text_index(tuple(labels)).copy(deep=True)
    is_mixed = len(types - {type(None)}) > 1
    return pd.Index(labels, dtype=object if is_mixed else None, tupleize_cols=False)


@functools.lru_cache(maxsize=256)
def _get_cached_text_index(labels: tuple[str, ...]) -> Any:
    """Return a cached Index of `labels`; constructing one dominates the run time of one fit."""
    return pd.Index(labels)


def decode_labels(labels: Sequence[Hashable], codes: Any) -> Any:
    """Return an array with `labels[code]` for each of `codes`."""
    if len(codes) == 1 and type(labels[codes[0]]) is str:
        # For the table of a single small fit, `take` would be a fifth of the whole call.
        return _get_cached_text_index((labels[codes[0]],)).values.copy()
    return take_labels(build_label_index(labels).array, codes)


def get_column_categories(name: str, fit_index: FitIndex) -> Sequence[Hashable] | None:
    """Return the categories that the codes of column `name` index, or None if it is numeric."""
    if name == "x_unit":
        return [scale.unit_name for scale in fit_index.x_scales]
    if name == "x_origin":
        return [scale.origin_time for scale in fit_index.x_scales]
    if name == "fit_status":
        return STATUSES
    return None


def decode_column(name: str, values: Any, fit_index: FitIndex) -> Any:
    """Return `values` of column `name`, with any category codes replaced by their labels."""
    labels = get_column_categories(name, fit_index)
    return values if labels is None else decode_labels(labels, values)


def take_labels(labels: Any, codes: Any) -> Any:
    """Return the entries of the pandas array `labels` at the indices `codes`."""
    return _unwrap_numpy_array(labels.take(codes))


def _unwrap_numpy_array(values: Any) -> Any:
    """Return the ndarray inside `values` if it is a NumpyExtensionArray, else `values`."""
    return np.asarray(values) if type(values) is pd.arrays.NumpyExtensionArray else values


def build_frame(columns: Mapping[Any, Any], index: pd.Index[Any] | None = None) -> pd.DataFrame:
    """Build a DataFrame from `columns` without copying; it takes ownership of the arrays."""
    arrays = {}
    for position, column in enumerate(columns.values()):
        values = _unwrap_numpy_array(column)
        if isinstance(values, np.ndarray) and values.dtype == object:
            # From a bare array, pandas would infer a string or datetime dtype.
            values = pd.Series(values, dtype=object, copy=False)
        arrays[position] = values
    frame = pd.DataFrame(arrays, pd.RangeIndex(len(arrays[0])), copy=False)
    frame.columns = build_label_index(list(columns))
    if index is not None:
        frame.index = index
    return frame


def build_key_columns(
    labels: Labels, repeats: int, used_names: Collection[Hashable]
) -> dict[Hashable, Any]:
    """Return the keys of `labels`, each repeated `repeats` times, renamed to avoid `used_names`."""
    columns: dict[Hashable, Any] = {}
    names = [key.name for key in labels.keys]
    for name, values in zip(names, labels.values, strict=True):
        if name in used_names or name in columns:
            name = _deduplicate_name(name, "_key", {*used_names, *columns, *names})
        columns[name] = _unwrap_numpy_array(values.array.repeat(repeats))
    return columns


def build_variable_columns(fit_index: FitIndex, pairs: IntArray) -> dict[str, Any]:
    """Return the `predictor` and `response` columns for the pair indices `pairs`."""
    if fit_index.n_pairs > 1:
        predictor, response = fit_index.unravel_pair(pairs)
    else:  # all indices are 0; skip the integer division
        predictor = response = pairs
    return {
        "predictor": decode_labels(fit_index.predictors, predictor),
        "response": decode_labels(fit_index.responses, response),
    }


def build_summary_frame(
    fit_index: FitIndex,
    columns: Mapping[str, Any],
    rows_per_fit: int = 1,
    reserved: Sequence[str] = (),
) -> pd.DataFrame:
    """Build a table of the keys, predictor, response and quantile of `fit_index`, and `columns`.

    A key is renamed if its name is that of another column or is in `reserved`.
    """
    n_rows = fit_index.n_fits * rows_per_fit
    if fit_index.n_pairs > 1:
        pairs = fit_index.get_pair(np.arange(n_rows) // rows_per_fit)
    else:
        pairs = np.zeros(n_rows, np.int64)
    results: dict[Any, Any] = build_variable_columns(fit_index, pairs)
    if fit_index.quantiles:
        results["quantile"] = fit_index.broadcast_quantiles(fit_index.quantiles).repeat(
            rows_per_fit
        )
    results |= columns
    keys = build_key_columns(
        fit_index.labels, fit_index.fits_per_group * rows_per_fit, {*results, *reserved}
    )
    return build_frame({**keys, **results})


def build_stacked_frame(
    fit_index: FitIndex, label_column: str, labels: Sequence[str], columns: dict[str, list[Any]]
) -> pd.DataFrame:
    """Build a table with one row for each fit and each of `labels`, such as the terms.

    Column `label_column` holds the labels. Each entry of `columns` is a list with one array of
    shape (n_fits,) for each label.
    """
    n_fits = fit_index.n_fits
    table = {label_column: decode_labels(labels, np.tile(np.arange(len(labels)), n_fits))}
    table |= {name: np.stack(parts, axis=1).ravel() for name, parts in columns.items()}
    return build_summary_frame(fit_index, table, len(labels))


def append_columns(frame: pd.DataFrame, columns: Mapping[str, Any], prefix: str) -> pd.DataFrame:
    """Return a copy of `frame` with `columns` appended, renamed to avoid duplicate names."""
    used_names = {*frame.columns.get_level_values(0), *frame.index.names}
    names = [_deduplicate_name(prefix + name, "_slr", used_names) for name in columns]
    added = build_frame(dict(zip(names, columns.values(), strict=True)), frame.index)
    if isinstance(frame.columns, pd.MultiIndex):
        padding = ("",) * (frame.columns.nlevels - 1)
        added.columns = pd.MultiIndex.from_tuples([(name, *padding) for name in names])
    added.columns = added.columns.set_names(frame.columns.names)
    # pandas 3 joins frames without a copy. pandas 2 makes several, where one is enough.
    if pd.__version__.startswith("2.") and frame.shape[1] < _MIN_WIDE_FRAME_COLUMNS:
        arrays = [*(column.array.copy() for _, column in frame.items()), *columns.values()]
        joined = build_frame(dict(enumerate(arrays)), frame.index)
        joined.columns = frame.columns.append(added.columns)
    else:
        # The constructor drops a subclass and `attrs`, which concat would try to compare.
        joined = pd.concat([pd.DataFrame(frame), added], axis=1)
    joined.index = frame.index.copy()
    joined.attrs = copy.deepcopy(frame.attrs)
    return joined


def _deduplicate_name(name: Hashable, suffix: str, used_names: Collection[Hashable]) -> Hashable:
    """Append `suffix` to `name` until it is not in `used_names`."""
    while name in used_names:
        name = f"{name}{suffix}"
    return name
