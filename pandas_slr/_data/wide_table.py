"""The data of `fit(axis=1)`, which fits each row of a frame against the column labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._columns.column import Column
from .._columns.dtypes import to_numeric_column
from .._columns.index_labels import find_unparsable_labels, parse_labels
from .._columns.select import ARRAY_TYPES, is_label
from .._columns.variables import Variables
from .._jit.compile_policy import update_runtime_weight
from .._options.declarations import OMITTED, OneOrMany
from .._options.option import Options
from .._options.validation import is_bool
from .model_data import ModelData, build_model_data
from .weighting import WEIGHT_RULES, is_scalar_error

# The options that take one value for each column, or a DataFrame with one for each cell.
_VARIABLE_OPTIONS = ("x", "weights", "xerr", "yerr", "on", "within", "cluster", "controls")
# With only these options, one pass suffices and all rows are read in place as one matrix.
_MATRIX_OPTIONS = frozenset(
    {"x", "y", "axis", "per", "origin", "intercept"}
    | {"stats", "level", "null_slope", "alternative", "adjust"}
)
_Y_LABEL = "y"


def build_wide_data(data: Any, options: Options) -> ModelData:
    """Return data with one fit for each row of the frame `data`, in the frame's order.

    In general the cells are stacked, with a group for each row and the column labels as the index.
    """
    _validate_wide_call(data, options)
    x = options.x.spec if isinstance(options.x, OneOrMany) else options.x
    options = options.replace(x=x, y=_Y_LABEL)
    labels = data.columns
    if x is not None:
        labels = _parse_column_labels(labels) if x is OMITTED else _read_time_labels(labels)
    cells = _read_cells(data)
    row_count, column_count = cells.shape

    has_matrix_options = not any(map(options.is_set, vars(options).keys() - _MATRIX_OPTIONS))
    is_x_per_cell = isinstance(x, pd.DataFrame) or callable(x)
    is_matrix = has_matrix_options and cells.dtype.kind == "f" and not is_x_per_cell
    repeats = 1 if is_matrix and row_count else row_count
    stacked = pd.DataFrame(
        {_Y_LABEL: cells[:repeats].ravel()},
        labels.take(np.tile(np.arange(column_count), repeats)),
        copy=False,
    )
    specs = {
        name: _stack_variable(data, name, getattr(options, name), repeats, labels.names)
        for name in _VARIABLE_OPTIONS
    }
    if repeats == row_count:
        by = np.repeat(np.arange(row_count), column_count)
        return build_model_data(stacked, options.replace(**specs, by=by))
    first_row = build_model_data(stacked, options.replace(**specs))
    update_runtime_weight(cells.size)
    ys = Variables(range(row_count), [Column(_Y_LABEL, cells)])
    return replace(first_row, ys=ys, fit_index=first_row.fit_index._replace(y_names=ys.names))


def _validate_wide_call(data: Any, options: Options) -> None:
    """Raise if `data` is not a DataFrame with columns, or `options` conflict with `axis=1`."""
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"axis=1 fits each row of a DataFrame; got a {type(data).__name__}. Omit axis, or "
            "call df.slr.fit(axis=1) on the ungrouped DataFrame."
        )
    if options.by is not None:
        raise ValueError(
            "by is not supported with axis=1, where each row is a group. To fit groups of rows, "
            "reshape with melt and omit axis."
        )
    if options.y is not OMITTED:
        raise ValueError(
            "y is not supported with axis=1, where y is the cells of each row. Select the columns "
            "first, as in df[columns].slr.fit(axis=1)."
        )
    if isinstance(options.quantile, tuple):
        raise ValueError(
            f"quantile={list(options.quantile)} is not supported with axis=1, whose result has one "
            "row for each row of the frame. Make one call for each quantile."
        )
    if options.diff and options.x is OMITTED:
        raise ValueError(
            "diff=True is not supported with axis=1 and the column labels as x, whose differences "
            "are only the step sizes. For autocorrelated errors, use method='ar1'."
        )
    if not data.shape[1]:
        raise ValueError(
            "axis=1 requires at least one column, but the DataFrame has none. Select the "
            "columns that contain y."
        )


def _parse_column_labels(columns: pd.Index[Any]) -> pd.Index[Any]:
    """Return `columns` as numbers or times, named "x" if they have no name."""
    if isinstance(columns, pd.MultiIndex):
        raise ValueError(
            f"With axis=1, x is the column labels, but they have {columns.nlevels} levels. Select "
            f"one block, as in df[{columns[0][0]!r}].slr.fit(axis=1), or pass a level as x."
        )
    labels = parse_labels(columns)
    if labels is not None:
        return labels.rename("x" if labels.name in (None, _Y_LABEL) else labels.name)
    invalid = list(columns[find_unparsable_labels(columns)])
    hint = (
        f"Exclude them: df.drop(columns={invalid!r:.400}).slr.fit(axis=1)."
        if len(invalid) < len(columns)
        else "Convert the labels, or pass one x for each column as an array."
    )
    raise ValueError(
        "With axis=1, x is the column labels, which must be all numbers or all ISO dates; "
        f"{len(invalid)} of {len(columns)} are not, such as {invalid[0]!r}. {hint} For the "
        "positions of the columns, use df.slr.fit(x=None, axis=1)."
    )


def _read_time_labels(columns: pd.Index[Any]) -> pd.Index[Any]:
    """Return `columns`, which are not x, parsed and named if they can be the time axis."""
    labels = None if isinstance(columns, pd.MultiIndex) else parse_labels(columns)
    if labels is None:
        return columns
    return labels.rename("columns") if labels.name in (None, _Y_LABEL) else labels


def _read_cells(frame: pd.DataFrame) -> NDArray[Any]:
    """Return the values of `frame`, of shape (n_rows, n_columns), with NaN where missing.

    They are floats, or Python objects if float64 would round an integer.
    """
    if all(isinstance(dtype, np.dtype) and dtype == np.float64 for dtype in set(frame.dtypes)):
        return frame.to_numpy()
    cells = np.empty(frame.shape, order="F")
    for position, (label, values) in enumerate(frame.items()):
        cells[:, position], values_lo = to_numeric_column("y", label, values).read(slice(None))
        if values_lo is not None:
            return frame.astype(object).to_numpy()
    return cells


def _stack_variable(
    frame: pd.DataFrame, parameter_name: str, spec: Any, repeats: int, level_names: Sequence[Any]
) -> Any:
    """Convert `spec` from one value per column, or per cell, to one per stacked cell.

    A scalar error, a weight rule, one of `level_names` or a callable applies to the stacked cells
    unchanged.
    """
    column_count = frame.shape[1]
    stack = partial(
        _stack_variable, frame, parameter_name, repeats=repeats, level_names=level_names
    )
    if isinstance(spec, OneOrMany):
        return OneOrMany(stack(spec.spec))
    if isinstance(spec, pd.DataFrame):
        if not (spec.index.equals(frame.index) and spec.columns.equals(frame.columns)):
            raise ValueError(
                f"With axis=1, a DataFrame as {parameter_name} must have the index and the columns "
                f"of the data. Pass {parameter_name}.reindex_like(df)."
            )
        return _read_cells(spec).ravel()
    if isinstance(spec, list) and all(not is_label(item) or item in level_names for item in spec):
        return list(map(stack, spec))
    if not isinstance(spec, (list, range, *ARRAY_TYPES)):
        _validate_level_name(parameter_name, spec, level_names)
        return spec
    if isinstance(spec, pd.Series) and not spec.index.equals(frame.columns):
        is_aligned = spec.index.is_unique and frame.columns.isin(spec.index).all()
        spec = spec.reindex(frame.columns) if is_aligned else None
    if np.shape(spec) != (column_count,):
        raise ValueError(
            f"With axis=1, {parameter_name} must have one value for each of the {column_count} "
            "columns: a list, an array, or a Series indexed by the column labels. For one value "
            "per cell, pass a DataFrame like the data."
        )
    values = pd.Series(spec)
    return pd.Index(values.take(np.tile(np.arange(column_count), repeats)), tupleize_cols=False)


def _validate_level_name(parameter_name: str, spec: Any, level_names: Sequence[Any]) -> None:
    """Raise a KeyError if `spec` is a label but not one of `level_names`."""
    if spec is None or spec is OMITTED or is_bool(spec) or callable(spec) or not is_label(spec):
        return
    is_rule = parameter_name == "weights" and spec in WEIGHT_RULES
    is_error = parameter_name in ("xerr", "yerr") and is_scalar_error(spec)
    if not (is_rule or is_error or spec in level_names):
        raise KeyError(
            f"With axis=1, {parameter_name}={spec!r} must name a level of the columns. Pass one "
            "value for each column, such as a row df.loc[label], or a DataFrame like the data."
        )
