"""Convert any `by` argument that `groupby` accepts to named key columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.select import has_label, is_expression, is_label, select_column
from .._columns.variables import ResolvedColumn
from .time_bins import bin_times, to_time_array


class Key(NamedTuple):
    """The metadata of a variable that defines groups, levels or clusters."""

    # The name of its column in results.
    name: Hashable
    # False if the user's key had no name, in which case `name` is a default.
    is_named: bool = True
    # The parameter that it was passed to, such as "by" or "within".
    parameter_name: str = "by"
    # For time bins only: the `pd.Grouper`, and an array of the data's earliest and latest time.
    # Together they determine the bin edges, so that new rows get the same bins.
    grouper: Any = None
    span: Any = None

    @property
    def is_time_bins(self) -> bool:
        return self.span is not None


class KeyColumn(NamedTuple):
    """A key, and its value in every row."""

    key: Key
    values: pd.Series[Any]
    # The uniques, if pandas has already factorized the key. `values` then holds the codes, with -1
    # for a row that pandas drops.
    uniques: Any = None


def list_key_specs(frame: pd.DataFrame, by: Any) -> list[Any]:
    """Return `by` as a list with one entry per key."""
    if by is None:
        return []
    if not isinstance(by, list):
        return [by]
    if not by:
        raise ValueError("by=[] is empty. Pass at least one key, or omit by.")
    # As in pandas, a list as long as the frame holds one key's values, unless all are columns.
    if len(by) == len(frame) > 1:
        are_scalars = all(
            is_label(s) and not isinstance(s, pd.Grouper | ResolvedColumn) for s in by
        )
        if are_scalars and not all(has_label(frame, spec) for spec in by):
            return [pd.Series(by, index=frame.index)]
    return by


def read_key(frame: pd.DataFrame, parameter_name: str, spec: Any) -> KeyColumn:
    """Read the key `spec` from `frame`. A Grouper with `freq` gives the time bin of each row."""
    name, values = read_key_values(frame, parameter_name, spec)
    key = Key(name, is_named=name is not None, parameter_name=parameter_name)
    if not is_binned(spec):
        return KeyColumn(key, values)
    times = to_time_array(name, values)
    key = key._replace(grouper=spec, span=compute_time_span(times))
    return KeyColumn(key, pd.Series(bin_times(times, spec)))


def compute_time_span(times: Any) -> Any:
    """Return the array [min, max] of `times`, or an empty array if all are missing."""
    return pd.Series([times.min(), times.max()], dtype=times.dtype).dropna().array


def set_default_name(column: KeyColumn, default_name: str) -> KeyColumn:
    """Return `column`, with its key named `default_name` if it is unnamed."""
    if column.key.is_named:
        return column
    return column._replace(key=column.key._replace(name=default_name))


def is_binned(spec: Any) -> bool:
    """Return True if `spec` is a `pd.Grouper` with a `freq`."""
    return isinstance(spec, pd.Grouper) and spec.freq is not None


def read_key_values(
    frame: pd.DataFrame, parameter_name: str, spec: Any
) -> tuple[Hashable, pd.Series[Any]]:
    """Return the name (or None) and the values of the key `spec`, before any time binning."""
    if isinstance(spec, ResolvedColumn):
        return spec.name, frame[spec.column]
    if isinstance(spec, pd.Grouper):
        if spec.key is not None:
            return select_column(frame, parameter_name, spec.key)
        level: Any = spec.level
        index = frame.index.get_level_values(0 if level is None else level)
        return index.name, pd.Series(index)
    # As in groupby, a function given to `by` is applied to each index label. In any other option
    # it is applied to the frame, as in assign.
    is_function_of_labels = parameter_name == "by" and callable(spec) and not is_expression(spec)
    if is_function_of_labels or isinstance(spec, Mapping):
        mapped = frame.index.map(spec.get if isinstance(spec, Mapping) else spec)
        return frame.index.name, pd.Series(mapped.to_flat_index())
    if isinstance(spec, list | range):
        spec = np.asarray(pd.Series(spec))
    return select_column(frame, parameter_name, spec)
