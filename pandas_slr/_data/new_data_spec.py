"""How the variables of a fit are evaluated on new rows."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.dtypes import to_column
from .._columns.index_labels import IndexLevel
from .._columns.select import (
    ARRAY_TYPES,
    has_equal_values,
    has_label,
    is_column,
    is_expression,
    is_label,
    select_column,
)
from .._columns.times import parse_times
from .._grouping.keys import list_key_specs
from .._options.option import Options
from .model_data import ModelData
from .model_keys import parse_model_key_specs
from .weighting import convert_list_to_values


class NewDataSpec(NamedTuple):
    """The spec of each variable of a fit for new rows: a label, a callable or None.

    None means that it cannot be evaluated, as with a Series derived from the fitted rows.
    """

    parameter_name: str  # "x" or "y": the variable whose values the new rows have
    value: Any
    weights: Any
    yerr: Any
    keys: list[Any]
    # Whether a list of values is unambiguous.
    accepts_values: bool
    # The fitted rows, with which a callable is tested; None if all are known to be elementwise.
    training_frame: pd.DataFrame | None

    def evaluate(self, at: pd.DataFrame, parameter_name: str, spec: Any) -> pd.Series[Any] | None:
        """Evaluate `spec` on `at`. Return None if it is a callable that is not elementwise."""
        if not callable(spec) or self.training_frame is None or at is self.training_frame:
            return select_column(at, parameter_name, spec)[1]
        return _apply_elementwise(self.training_frame, at, parameter_name, spec)


def build_new_data_spec(data: ModelData, parameter_name: str, at: Any) -> NewDataSpec:
    """Resolve how each variable is read from `at`, which has values of `parameter_name`."""
    frame, options, fit_index = data.frame, data.options, data.fit_index

    def resolve_label(spec: Any, name: Hashable) -> Any:
        """Replace an array or a Series `spec` by its label in `at`, or by None if it has none."""
        spec = convert_list_to_values(frame, spec)
        if at is frame or not isinstance(spec, ARRAY_TYPES):
            return spec
        array_name, values = select_column(frame, "at", spec)
        name = name if array_name is None else array_name
        # 1 / df.x is also named "x", but differs from the column x.
        return name if not has_label(frame, name) or is_column(frame, name, values) else None

    spec, name = (
        getattr(options, parameter_name),
        (fit_index.x_names if parameter_name == "x" else fit_index.y_names)[0],
    )
    if options.diff:
        spec = _get_difference_spec(data, parameter_name, name, at)
    elif isinstance(spec, IndexLevel) and at is not frame:
        spec = locate_index_level(spec, at, frame.index.nlevels)
    elif spec is None:
        positions = pd.Series(data.xs.get_column(0).values, frame.index, name=name)
        spec = positions if at is frame or isinstance(at, pd.DataFrame) else name
        if at is not frame:
            validate_position_column(at, name)
    specs = list_key_specs(frame, data.grouping.by)
    specs = [*specs, *get_fitted_within_specs(frame, options)]
    keys = (fit_index if data.seasons else data.line_groups).labels.keys
    weights, yerr = data.weighting.weights, data.weighting.yerr
    return NewDataSpec(
        parameter_name,
        spec if options.diff else resolve_label(spec, name),
        resolve_label(options.weights, weights.name) if weights else None,
        resolve_label(options.yerr, yerr.name) if yerr else None,
        [resolve_label(key_spec, key.name) for key_spec, key in zip(specs, keys, strict=True)],
        isinstance(at, pd.DataFrame)
        or not callable(spec)
        or is_value_list_unambiguous(frame, parameter_name, spec),
        frame,
    )


def locate_index_level(level: IndexLevel, at: Any, level_count: int) -> Hashable:
    """Return the spec of an omitted x in `at`: a column named like `level`, or else its index.

    `level_count` is the number of levels of the fitted index. A default RangeIndex is only a row
    count, so it is never read as x.
    """
    if not isinstance(at, pd.DataFrame) or level.name in at.columns:
        return level.name
    index = at.index
    if level.name in index.names:
        return IndexLevel(index.names.index(level.name), level.name)
    if index.nlevels != level_count or (isinstance(index, pd.RangeIndex) and index.start == 0):
        raise ValueError(
            f"x is the index of the fitted data, so `at` requires a column {level.name!r} or an "
            f"equivalent index; got the columns {list(at.columns[:20])} and a "
            f"{type(index).__name__}. Add that column, or pass a list of values."
        )
    return level


def validate_position_column(at: Any, name: Hashable) -> None:
    """Raise a ValueError if `at` is a frame without the positions that `x=None` requires."""
    if isinstance(at, pd.DataFrame) and not has_label(at, name):
        raise ValueError(
            "With x=None, `at` requires positions in a column 'row'; got the columns "
            f"{list(at.columns[:20])}. Add that column, or use `ahead`."
        )


def get_fitted_within_specs(frame: pd.DataFrame, options: Options) -> list[Any]:
    """Return the keys of `within` whose levels have lines: with `diff`, all but the first."""
    specs = parse_model_key_specs(frame, "within", options.within)
    return specs[1:] if options.diff else specs


def _get_difference_spec(data: ModelData, parameter_name: str, name: Hashable, at: Any) -> Any:
    """Return the spec of the differences in `at`. Only the fitted frame is differenced here."""
    if at is data.frame:
        differences = (
            (data.xs if parameter_name == "x" else data.ys).get_column(0).read(slice(None))[0]
        )
        return pd.Series(differences, at.index, name=name)
    return get_difference_label(data.options, parameter_name, name, at)


def get_difference_label(
    options: Options, parameter_name: str, name: Hashable, at: Any
) -> Hashable:
    """Return the label of the differences in `at`: `name`, or else that of `parameter_name`."""
    spec = getattr(options, parameter_name)
    spec = spec.name if isinstance(spec, IndexLevel) else spec
    if not isinstance(at, pd.DataFrame) or has_label(at, name) or not is_label(spec):
        return name
    if all(is_label(label) and has_label(at, label) for label in (options.x, options.y)):
        raise ValueError(
            f"With diff=True, `at` must contain first differences, but it has both columns "
            f"{options.x!r} and {options.y!r} and so appears to contain undifferenced data. "
            f"Pass the differences in a column named {name!r}."
        )
    return spec


def is_unambiguous(frame: pd.DataFrame, parameter_name: str, spec: Any, name: Hashable) -> bool:
    """Return True if `name`, that of a callable's result, is not a column of `frame`.

    A list of values in `at` can then only hold outputs of the callable, and not its inputs.
    """
    default_name = repr(spec) if is_expression(spec) else parameter_name
    return not has_label(frame, default_name if name is None else name)


def is_value_list_unambiguous(frame: pd.DataFrame, parameter_name: str, spec: Any) -> bool:
    """Return True if a list of values can only be outputs of `spec`, or `spec` is the identity."""
    name, values = select_column(frame, parameter_name, spec)
    return is_unambiguous(frame, parameter_name, spec, name) or is_column(frame, name, values)


def _apply_elementwise(
    fitted: pd.DataFrame, at: pd.DataFrame, parameter_name: str, spec: Any
) -> pd.Series[Any] | None:
    """Apply the callable `spec` to `at`, or return None if it is not elementwise.

    It is applied to the `fitted` rows alone, with the new rows appended, and with the new rows on
    both sides. A value that differs between those depends on other rows, as in `d.x - d.x.mean()`.
    """
    fitted, at = (rows.loc[:, ~rows.columns.duplicated()] for rows in (fitted, at))
    shared = at.columns[at.columns.isin(fitted.columns)]
    old, new = fitted[shared], at[shared].copy(deep=False)
    for label in shared:
        if old[label].dtype.kind in "mM" and new[label].dtype.kind not in "mM":
            new[label] = parse_times(
                new[label], to_column(label, old[label].iloc[:0]).time_dtype
            ).array
    if not len(old) or not len(new):
        return select_column(new, parameter_name, spec)[1]
    n_fitted, n_new = len(old), len(new)
    # An all-missing column is left for concat to fill in, since pandas 2 would warn of its dtype.
    # The constructor drops the new rows' attrs, which concat would compare even if they are arrays.
    combined = pd.concat([old, pd.DataFrame(new.dropna(axis=1, how="all"))])
    combined.attrs = fitted.attrs
    fitted_values = select_column(combined.iloc[:n_fitted], parameter_name, spec)[1]
    try:
        appended = select_column(combined, parameter_name, spec)[1]
        concatenated_values = select_column(
            combined.take(np.r_[n_fitted : n_fitted + n_new, : n_fitted + n_new]),
            parameter_name,
            spec,
        )[1]
    except ValueError:  # such as from an array of the fitted rows' length
        return None
    new_values = appended.iloc[n_fitted:]
    pairs = (
        (fitted_values, appended.iloc[:n_fitted]),
        (fitted_values, concatenated_values.iloc[n_new:-n_new]),
        (new_values, concatenated_values.iloc[:n_new]),
        (new_values, concatenated_values.iloc[-n_new:]),
    )
    return new_values if all(has_equal_values(a, b) for a, b in pairs) else None
