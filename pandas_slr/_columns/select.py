"""Resolve a column argument, such as x or y, against a DataFrame."""

from __future__ import annotations

import difflib
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.core.common import apply_if_callable

from .._options.validation import is_number
from .dtypes import normalize_storage
from .index_labels import IndexLevel

ARRAY_TYPES = (np.ndarray, pd.Series, pd.Index, ExtensionArray)
# Unequal Series usually differ in their first rows, so those are compared first.
_PREFIX_ROWS = 64


def is_expression(spec: Any) -> bool:
    return type(spec).__name__ == "Expression"  # pd.col, added in pandas 3.0


def is_label(spec: Any) -> bool:
    return (
        not callable(spec) and not isinstance(spec, ARRAY_TYPES) and pd.api.types.is_hashable(spec)
    )


def has_label(frame: pd.DataFrame, label: Hashable) -> bool:
    return label is not None and (label in frame.columns or label in frame.index.names)


def select_column(
    frame: pd.DataFrame, parameter_name: str, spec: Any
) -> tuple[Hashable, pd.Series[Any]]:
    """Return the name (or None) and the values of `spec`, aligned with the rows of `frame`.

    `spec` is a column or index label, an array, a Series or a callable."""
    if isinstance(spec, IndexLevel):
        return spec.name, spec.read(frame)
    if isinstance(spec, str) or is_label(spec):
        return spec, normalize_storage(_get_by_label(frame, parameter_name, spec))
    if callable(spec):
        spec = apply_if_callable(spec, frame.copy(deep=False))
        if np.isscalar(spec):
            spec = np.full(len(frame), spec)
    elif not isinstance(spec, ARRAY_TYPES):
        raise TypeError(
            f"{parameter_name} must be one column (a label, array, Series or callable); got a "
            f"{type(spec).__name__}. {_suggest_single_column(frame, parameter_name, spec)}"
        )
    return getattr(spec, "name", None), _align_to_frame(frame, parameter_name, spec)


def _suggest_single_column(frame: pd.DataFrame, parameter_name: str, spec: Any) -> str:
    """Return a hint for a list or DataFrame `spec` passed where one column is required."""
    if isinstance(spec, list) and len(spec) == 1 and is_label(spec[0]):
        return f"Write {parameter_name}={spec[0]!r}."
    if isinstance(spec, list) and len(spec) == len(frame) and all(map(is_number, spec)):
        return "To give a value for each row, wrap the list in np.array."
    if parameter_name == "controls":
        return "For several controls, pass a flat list."
    if parameter_name == "y":
        return "For several y, make one call for each, or stack them with melt and use by=."
    return f"For several {parameter_name}, make one call for each."


def is_column(frame: pd.DataFrame, name: Hashable, values: pd.Series[Any]) -> bool:
    """Return True if `values` equals the column or index level `name`, ignoring dtype."""
    if not has_label(frame, name):
        return False
    matches: Any = (
        frame[name] if name in frame.columns else _get_by_label(frame, "x", name).to_frame()
    )
    columns = [matches] if matches.ndim == 1 else [column for _, column in matches.items()]
    return any(has_equal_values(normalize_storage(column), values) for column in columns)


def has_equal_values(a: pd.Series[Any], b: pd.Series[Any]) -> bool:
    """Return True if `a` and `b` are elementwise equal, ignoring their indexes."""
    if isinstance(a.dtype, np.dtype) and a.dtype == b.dtype:
        left_buffer, right_buffer = (np.asarray(item).__array_interface__ for item in (a, b))
        if all(left_buffer[key] == right_buffer[key] for key in ("data", "strides", "shape")):
            return True
    for rows in (slice(_PREFIX_ROWS), slice(_PREFIX_ROWS, None)):
        left, right = (item.iloc[rows].reset_index(drop=True) for item in (a, b))
        if left.equals(right):
            continue
        present = left.notna()
        if left.dtype == right.dtype or not present.equals(right.notna()):
            return False
        if not (np.asarray(left[present]) == np.asarray(right[present])).all():
            return False
    return True


def _align_to_frame(frame: pd.DataFrame, parameter_name: str, values: Any) -> pd.Series[Any]:
    """Align `values` with the rows of `frame`: a Series by index, and an array by position."""
    if isinstance(values, pd.Series):
        values = normalize_storage(values)
        if values.index.equals(frame.index):
            return values
        if values.index.has_duplicates:
            raise ValueError(
                f"{parameter_name} is a Series that cannot be aligned: its index has duplicates "
                "and differs from the DataFrame's. Pass its .to_numpy() to match rows by position."
            )
        if values.dtype.kind in "iu" and isinstance(values.dtype, np.dtype):
            values = values.convert_dtypes()  # NaN would force a lossy cast to float64
        return values.reindex(frame.index)
    if np.shape(values) != (len(frame),):
        raise ValueError(
            f"{parameter_name} has shape {np.shape(values)}, but must have one value for each of "
            f"the DataFrame's {len(frame)} rows. Pass a column label, or a one-dimensional array "
            "of that length."
        )
    array = values.to_flat_index() if isinstance(values, pd.Index) else values
    return normalize_storage(pd.Series(array, copy=False))


def _get_by_label(frame: pd.DataFrame, parameter_name: str, label: Hashable) -> pd.Series[Any]:
    """Return the column or index level `label`; raise if it is absent or ambiguous."""
    levels = frame.index.names.count(label) if label is not None else 0
    level = None
    if levels:
        level = pd.Series(frame.index.get_level_values(frame.index.names.index(label)))
    if label not in frame.columns:
        if level is None:
            raise _build_unknown_label_error(frame, parameter_name, label)
        matches, count = level, levels
    else:
        matches = frame[label]
        count = matches.shape[1] if matches.ndim == 2 else 1
        matches = matches.iloc[:, 0] if matches.ndim == 2 else matches  # type: ignore[call-overload]
        if count == 1 and level is not None and not matches.reset_index(drop=True).equals(level):
            raise ValueError(
                f"{parameter_name}={label!r} is ambiguous: it is both a column and an index level, "
                "with different values. Rename one of them, or pass the values as an array."
            )
    if count > 1:
        raise ValueError(
            f"{parameter_name}={label!r} names {count} columns. Make the labels unique, use the "
            "full tuple for a MultiIndex, or select by position, as in df.iloc[:, 0]."
        )
    return matches


def _build_unknown_label_error(
    frame: pd.DataFrame, parameter_name: str, label: Hashable
) -> KeyError:
    """Build the error for a `label` that is not in `frame`, suggesting the closest matches."""
    labels = [*frame.columns, *(name for name in frame.index.names if name is not None)]
    labels_by_key: dict[str, list[Hashable]] = {}
    for candidate in labels:
        labels_by_key.setdefault(str(candidate).strip().casefold(), []).append(candidate)
    close_keys = difflib.get_close_matches(str(label).strip().casefold(), labels_by_key)
    if close_keys:
        hint = (
            "Did you mean "
            + " or ".join(repr(item) for c in close_keys for item in labels_by_key[c])
            + "?"
        )
    else:
        hint = f"The labels are {labels[:20]}{' and more' if len(labels) > 20 else ''}."
    if isinstance(label, int | float):
        hint += " To pass values, not labels, use a NumPy array."
    return KeyError(f"{parameter_name}={label!r} is not a column or an index level. {hint}")
