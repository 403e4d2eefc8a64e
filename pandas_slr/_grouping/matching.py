"""Assign new rows to the fitted groups by their key values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._columns.dtypes import is_time_like, to_column
from .._columns.times import get_int_times, parse_times, to_times
from .factorization import factorize_keys
from .groups import SINGLE_GROUP, Groups, Labels, decode_categorical, find_observed_groups
from .keys import Key
from .time_bins import bin_new_times, to_time_array


def match_keys(keys: Sequence[pd.Series[Any]], fitted: Labels) -> Groups:
    """Return the group among `fitted` of each row of `keys`; -1 if it matches none."""
    if not keys:
        return SINGLE_GROUP
    codes, order, labels = find_observed_groups(keys, sort=False)
    # Factorizing the fitted and the new labels together gives equal labels the same code.
    concatenated = [
        _concat_labels(fitted_labels, new_labels)
        for fitted_labels, new_labels in zip(fitted.values, labels, strict=True)
    ]
    joint = factorize_keys(concatenated, sort=False)
    joint_codes = joint.read(slice(None))
    fitted_group = np.full(joint.size, -1, np.int64)
    fitted_group[joint_codes[: fitted.size]] = np.arange(fitted.size)
    lookup = np.full(codes.size, -1, np.int64)
    lookup[order] = fitted_group[joint_codes[fitted.size :]]
    return Groups(fitted, codes).remap_codes(lookup, fitted)


def apply_fitted_bins(key: Key, values: pd.Series[Any]) -> pd.Series[Any]:
    """Return `values`, with times replaced by their fitted bin if `key` is a time Grouper."""
    if not key.is_time_bins:
        return values
    time_dtype = to_column(key.name, pd.Series(key.span)).time_dtype
    times = to_time_array(key.name, parse_times(values, time_dtype))
    if getattr(times, "tz", None) and getattr(key.span, "tz", None):
        times = times.tz_convert(key.span.tz)
    return bin_new_times(times, key.span, key.grouper)


def _concat_labels(fitted_labels: pd.Series[Any], new_labels: pd.Series[Any]) -> pd.Series[Any]:
    """Concatenate `fitted_labels` and `new_labels` in a dtype that preserves label equality."""
    if fitted_labels.dtype != new_labels.dtype or fitted_labels.dtype == object:
        fitted_labels, new_labels = _unify_time_dtypes(
            decode_categorical(fitted_labels), decode_categorical(new_labels)
        )
        # Compare as Python values, so that no cast rounds a label.
        fitted_labels, new_labels = fitted_labels.astype(object), new_labels.astype(object)
    return pd.concat([fitted_labels, new_labels])


def _unify_time_dtypes(fitted_labels: Any, new_labels: Any) -> tuple[Any, Any]:
    """Convert `fitted_labels` and `new_labels` to a common dtype if the former are times.

    The labels may be strings, dates or Periods.
    """
    if not is_time_like(fitted_labels):
        return fitted_labels, new_labels
    try:
        fitted = to_column("by", fitted_labels)
        columns = fitted, to_column("at", parse_times(new_labels, fitted.time_dtype))
    except (TypeError, ValueError):  # the new labels are not times, so they match no group
        return fitted_labels, new_labels
    fitted_times, new_times = (
        pd.Series(to_times(column.time_dtype, get_int_times(column)))
        if column.time_dtype
        else labels
        for column, labels in zip(columns, (fitted_labels, new_labels), strict=True)
    )
    return fitted_times, new_times
