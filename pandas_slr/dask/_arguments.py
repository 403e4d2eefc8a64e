"""Resolve the variables and keys of a call, so that each partition can read them independently.

A label is unchanged. A Dask Series, or the result of a callable, is assigned to the frame as a
temporary column, and the argument becomes a `ResolvedColumn` that refers to it.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import dask.dataframe as dd
import pandas as pd
from pandas.core.common import apply_if_callable

from .._columns.select import has_label, is_expression, is_label
from .._columns.variables import ResolvedColumn
from .._grouping.keys import is_binned
from .._options.declarations import OneOrMany

VARIABLE_PARAMETERS = ("x", "y", "weights", "xerr", "yerr", "on", "controls")
KEY_PARAMETERS = ("by", "within", "cluster")
# Attribute access, subscripts and membership tests: how an `eval` string can reach other rows.
_NON_ELEMENTWISE_SYNTAX = re.compile(r"\.\s*[A-Za-z_]{2}|\w\s*\[|\bin\s+[A-Za-z_`]")


_PREFIX = "__slr_"


_CALENDAR_PERIODS = (
    *(
        getattr(pd.offsets, period + end)
        for period in ("Month", "Quarter", "Year", "BMonth", "BQuarter", "BYear", "SemiMonth")
        for end in ("Begin", "End")
    ),
    pd.offsets.Day,
    pd.offsets.Week,
    pd.offsets.BDay,
)
_DATA_DEPENDENT_ORIGINS = ("start", "start_day", "end", "end_day")


def make_temporary_label(name: Any) -> str:
    return f"{_PREFIX}{name}"


def is_temporary_label(label: Any) -> bool:
    return str(label).startswith(_PREFIX)


def drop_temporary_columns(rows: Any) -> Any:
    """Return the pandas or Dask frame `rows` without its temporary columns."""
    user_selection = [label for label in rows.columns if not is_temporary_label(label)]
    return rows if len(user_selection) == len(rows.columns) else rows[user_selection]


class ArgumentResolver:
    """Resolves the arguments of one call, recording the columns that they add and read."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.temporary_columns: dict[str, Any] = {}
        self.labels_read: set[Hashable] = set()

    def resolve(self, parameter_name: str, spec: Any) -> Any:
        """Resolve `spec`, the argument of `parameter_name`, which may list several variables."""
        if isinstance(spec, OneOrMany):
            return OneOrMany(self._resolve_list(parameter_name, _expand_to_list(spec.spec)))
        return (
            self._resolve_list(parameter_name, spec)
            if parameter_name in KEY_PARAMETERS
            else self._resolve_item(parameter_name, spec)
        )

    def _resolve_list(self, parameter_name: str, spec: Any) -> Any:
        if isinstance(spec, list):
            return [self._resolve_item(parameter_name, item) for item in spec]
        return self._resolve_item(parameter_name, spec)

    def _resolve_item(self, parameter_name: str, spec: Any) -> Any:
        evaluated = _evaluate_argument(self.frame, parameter_name, spec)
        if not isinstance(evaluated, dd.Series):
            if isinstance(evaluated, pd.Grouper):
                self.labels_read.add(evaluated.key)
            elif is_label(evaluated):
                self.labels_read.add(evaluated)
            return evaluated
        column = self._add_temporary_column(evaluated)
        if is_expression(spec) and parameter_name in VARIABLE_PARAMETERS:
            return ResolvedColumn(column, repr(spec))
        is_index = isinstance(evaluated, dd.Index) and evaluated._name == self.frame.index._name
        is_computed = not is_index and (callable(spec) or isinstance(spec, dd.Series))
        is_derived = is_computed and has_label(self.frame._meta, evaluated.name)
        return ResolvedColumn(column, evaluated.name, is_derived)

    def _add_temporary_column(self, values: Any) -> str:
        label = make_temporary_label(len(self.temporary_columns))
        self.temporary_columns[label] = index_to_series(self.frame, values)
        self.labels_read.add(label)
        return label


def index_to_series(frame: Any, values: Any) -> Any:
    """Convert `values`, if a Dask Index such as `frame.index.day`, to a Series like `frame`.

    Dask would align an Index by value.
    """
    if not isinstance(values, dd.Index):
        return values
    meta = _build_series(frame._meta.index, values._meta)
    return frame.index.map_partitions(_build_series, values, meta=meta)


def _build_series(index: pd.Index[Any], values: pd.Index[Any]) -> pd.Series[Any]:
    return pd.Series(values, index)


def _expand_to_list(spec: Any) -> Any:
    if isinstance(spec, dd.DataFrame):
        return [spec[label] for label in spec.columns]
    return spec.tolist() if isinstance(spec, pd.Index) else spec


def _evaluate_argument(frame: Any, parameter_name: str, spec: Any) -> Any:
    """Return `spec` as a Dask Series, or unchanged if each partition can read it directly."""
    # Applied to the whole frame, as in Dask's assign: x - x.mean() must not vary by partition.
    if is_expression(spec) or (callable(spec) and parameter_name != "by"):
        spec = apply_if_callable(spec, frame)
    if isinstance(spec, dd.Series):
        if not _is_column(frame, spec):
            _validate_eval_calls(frame, parameter_name, spec)
            return spec
        spec = spec.name
    if isinstance(spec, list) or getattr(spec, "ndim", 0) > 0:
        raise TypeError(
            f"On Dask, {parameter_name} must be a column label, a Dask Series or a callable that "
            f"returns one; got {type(spec).__name__}, which cannot be aligned with the partitions. "
            "Assign the values to a column, and pass its label."
        )
    if is_binned(spec):
        validate_fixed_bins(spec, frame._meta)
    accepts_categories = parameter_name in VARIABLE_PARAMETERS and parameter_name != "controls"
    if accepts_categories and _has_unknown_categories(frame, spec):
        # Declared as object dtype, because only the partitions know if the categories are numeric.
        return frame[spec].map_partitions(pd.Series, meta=(spec, object), enforce_metadata=False)
    return spec


def list_derived_expressions(frame: Any, series: Any) -> list[Any]:
    """List the Dask expressions that `series` depends on and `frame` does not."""
    frame_names = {expr._name for expr in frame.expr.walk()}
    return [expr for expr in series.expr.walk() if expr._name not in frame_names]


def _validate_eval_calls(frame: Any, parameter_name: str, series: Any) -> None:
    """Raise if `series` comes from a `DataFrame.eval` that can read other rows.

    Dask runs `eval` on each partition separately, so "a - a.mean()" would not center by the mean
    of the frame.
    """
    for expr in list_derived_expressions(frame, series):
        if type(expr).__name__ == "Eval" and _NON_ELEMENTWISE_SYNTAX.search(expr.operands[1]):
            raise ValueError(
                f"{parameter_name} uses eval({expr.operands[1]!r}), which Dask evaluates per "
                "partition, so its values could depend on the partitioning. Use Series operations "
                "instead, such as lambda f: f['a'] - f['a'].mean()."
            )


def _has_unknown_categories(frame: Any, label: Any) -> bool:
    if not is_label(label) or label not in frame.columns:
        return False
    return frame._meta.dtypes.to_dict().get(label) == "category" and not frame[label].cat.known


def _is_column(frame: Any, series: Any) -> bool:
    """Return True if `series` is an unmodified column of `frame`, possibly via a projection."""
    if series.name not in frame.columns:
        return False
    user_selection = frame[series.name]
    return (
        series._name == user_selection._name
        or series.simplify()._name == user_selection.simplify()._name
    )


def validate_fixed_bins(grouper: Any, meta: pd.DataFrame) -> None:
    """Raise a ValueError unless the time `grouper` has the same bin edges in every partition."""
    if not _has_fixed_bins(grouper, meta.dtypes.to_dict().get(grouper.key, meta.index.dtype)):
        raise ValueError(
            f"The bins of pd.Grouper(freq={grouper.freq.freqstr!r}, origin={grouper.origin!r}) "
            "depend on where the data starts, so they would differ between partitions. Use a "
            "single calendar period such as 'D' or 'MS', pass origin='epoch' for hours or shorter, "
            "or group by a column such as ddf[key].dt.floor('7D')."
        )


def _has_fixed_bins(grouper: Any, time_dtype: Any) -> bool:
    freq = grouper.freq
    if isinstance(freq, pd.offsets.Day) and grouper.origin in ("start", "end"):
        return False
    if not isinstance(freq, pd.offsets.Tick):
        return freq.n == 1 and type(freq) in _CALENDAR_PERIODS
    if grouper.origin not in _DATA_DEPENDENT_ORIGINS:
        return True
    if grouper.origin != "start_day" or time_dtype.kind == "m":
        return False
    # pandas counts from the first day's midnight. All midnights are equivalent if `freq` divides a
    # day, or an hour where daylight saving time can shift midnight.
    period = pd.Timedelta(hours=1 if getattr(time_dtype, "tz", None) else 24)
    return freq == pd.offsets.Day() or period % pd.Timedelta(freq) == pd.Timedelta(0)
