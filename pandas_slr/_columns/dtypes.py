"""Convert a Series of any dtype to a `Column`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .column import MAX_EXACT_INTEGER, NAT, Column, TimeDtype
from .dtype_errors import NUMBER_TYPES, build_non_numeric_error

_DATETIME_TYPES = (dt.date, np.datetime64)
_TIMEDELTA_TYPES = (dt.timedelta, np.timedelta64)
_TIME_KINDS = ("date", "datetime", "datetime64", "timedelta", "timedelta64", "period")
# Arrow types that lack compute kernels such as `take` and `sort_indices`.
_LIMITED_ARROW_TYPES = ("string_view", "binary_view", "halffloat")


def normalize_storage(series: pd.Series[Any]) -> pd.Series[Any]:
    """Return `series` in a dtype that pandas can reindex, sort and factorize.

    Byte-swapped NumPy data, run-end encoded Arrow data and `_LIMITED_ARROW_TYPES` are copied. Any
    other Series is returned unchanged.
    """
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        native = np.asarray(series).astype(dtype.newbyteorder("="))
        return pd.Series(native, series.index, name=series.name, copy=False)
    if not isinstance(dtype, pd.ArrowDtype):
        return series
    import pyarrow.compute as pc  # optional dependency

    arrow = series.array.__arrow_array__()
    if str(arrow.type).startswith("run_end_encoded"):
        decoded = pd.arrays.ArrowExtensionArray(pc.run_end_decode(arrow))
        return normalize_storage(pd.Series(decoded, series.index, name=series.name))
    if str(getattr(arrow.type, "value_type", arrow.type)) in _LIMITED_ARROW_TYPES:
        return pd.Series(arrow.to_pandas().array, series.index, name=series.name)
    return series


def to_column(name: Hashable, series: pd.Series[Any]) -> Column:
    """Convert `series` to a numeric or time-like `Column`, without a copy where possible."""
    series = normalize_storage(series)
    dtype: Any = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return Column(name, np.asarray(series.values))
    if isinstance(dtype, pd.CategoricalDtype):
        # An unused text category must not cause an error.
        used = series.cat.remove_unused_categories() if dtype.categories.dtype == object else series
        return _take_rows(
            to_column(name, used.cat.categories.to_series()), used.cat.codes.to_numpy()
        )
    if isinstance(dtype, pd.SparseDtype):
        return to_column(name, pd.Series(np.asarray(series)))
    if isinstance(dtype, pd.PeriodDtype):
        codes, periods = pd.factorize(series)  # to_timestamp is slow
        starts = to_column(name, pd.Series(periods.to_timestamp(how="start")))  # type: ignore[attr-defined]
        assert starts.time_dtype
        return _take_rows(
            starts._replace(time_dtype=starts.time_dtype._replace(period_dtype=dtype)), codes
        )
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return _convert_nullable(name, series)
    if isinstance(dtype, pd.StringDtype) or dtype.kind in "USc":
        raise build_non_numeric_error(name, series.dropna())
    if isinstance(dtype, pd.ArrowDtype):
        arrow = series.array.__arrow_array__()
        if hasattr(arrow.type, "index_type"):
            # A dictionary may contain null or NaN, which a pandas Categorical rejects.
            decoded = pd.arrays.ArrowExtensionArray(arrow.cast(arrow.type.value_type))
            return to_column(name, pd.Series(decoded))
        return to_column(name, arrow.to_pandas(date_as_object=False))
    if dtype.kind in "mM":
        times: Any = series.array
        time_dtype = TimeDtype(times.unit, getattr(times, "tz", None), dtype.kind == "m")
        return Column(name, times.asi8, time_dtype=time_dtype)
    objects = series.to_numpy(dtype=object)
    present = ~pd.isna(objects)
    if not present.any():
        return Column(name, np.full(len(objects), np.nan), is_all_missing=True)
    positions = np.where(present, present.cumsum() - 1, -1)
    return _take_rows(_convert_objects(name, objects[present]), positions)


def is_time_like(values: Any) -> bool:
    """Return True if the Series or Index `values` is time-like, without converting it."""
    return pd.api.types.infer_dtype(getattr(values.dtype, "categories", values)) in _TIME_KINDS


def to_numeric_column(parameter_name: str, name: Hashable, series: pd.Series[Any]) -> Column:
    """Convert `series` like `to_column`, but raise TypeError if it is time-like."""
    column = to_column(name, series)
    if column.time_dtype:
        present = series.dropna()
        example = f", such as {present.iloc[0]}" if len(present) else ""
        hint = "" if column.time_dtype.is_duration else "subtract a start date, then "
        raise TypeError(
            f"{parameter_name} {name!r} must be numeric, but contains times{example}; only x may "
            f"be time-like. To convert it, {hint}use .dt.total_seconds(). "
            "The argument order is (x, y)."
        )
    return column


def _convert_nullable(name: Hashable, series: Any) -> Column:
    stored = series.dtype.numpy_dtype
    if stored.kind == "f":
        return Column(name, series.to_numpy(dtype=stored, na_value=np.nan))
    missing = np.asarray(series.array.isna())
    if not missing.any():
        return Column(name, series.to_numpy(dtype=stored))
    return Column(name, series.to_numpy(dtype=stored, na_value=stored.type(0).item()), missing)


def _take_rows(column: Column, positions: NDArray[Any]) -> Column:
    """Return the rows of `column` at `positions`, where -1 gives a missing value."""
    if not len(column.values):
        all_missing = np.full(len(positions), NAT if column.time_dtype else np.nan)
        return Column(column.name, all_missing, time_dtype=column.time_dtype)
    missing = positions < 0
    if column.missing is not None:
        missing |= column.missing[positions]
    values_lo = None if column.values_lo is None else column.values_lo[positions]
    mask = missing if missing.any() else None
    return Column(column.name, column.values[positions], mask, values_lo, column.time_dtype)


def _convert_objects(name: Hashable, objects: NDArray[Any]) -> Column:
    """Convert non-missing Python `objects`, which must be all numbers or all times of one type."""
    kinds = set(map(type, objects))

    def has_only_types(bases: Any) -> bool:
        return all(issubclass(kind, bases) for kind in kinds)

    if has_only_types(NUMBER_TYPES) and np.timedelta64 not in kinds:
        return _convert_python_numbers(name, objects)
    if kinds == {dt.date}:  # via datetime64[D], which supports dates before 1677
        codes, days = pd.factorize(objects)
        return _take_rows(to_column(name, pd.Series(days.astype("M8[D]"))), codes)
    if has_only_types(_TIMEDELTA_TYPES):
        return to_column(name, pd.Series(pd.to_timedelta(objects)))
    if has_only_types(pd.Period):
        codes, periods = pd.factorize(objects)
        has_one_freq = len({period.freq for period in periods}) == 1
        times = pd.Series([period if has_one_freq else period.start_time for period in periods])
        return _take_rows(to_column(name, times), codes)
    if not has_only_types(_DATETIME_TYPES):
        raise build_non_numeric_error(name, objects)
    timezones = {getattr(time, "tzinfo", None) for time in objects}
    if None in timezones and len(timezones) > 1:
        raise TypeError(
            f"{name!r} mixes tz-aware and tz-naive datetimes. Localize the naive values, or "
            "interpret them as UTC with pd.to_datetime(..., utc=True)."
        )
    return to_column(name, pd.Series(pd.to_datetime(objects, utc=len(timezones) > 1)))


def _convert_python_numbers(name: Hashable, objects: NDArray[Any]) -> Column:
    """Convert `objects` to float64, with low parts for integers of magnitude 2**53 or more."""
    try:
        values_hi = objects.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name!r} contains an integer beyond 1.8e308; rescale it.") from None
    wide = np.flatnonzero(np.isfinite(values_hi) & (np.abs(values_hi) >= MAX_EXACT_INTEGER))
    if not len(wide):
        return Column(name, values_hi)
    values_lo = np.zeros(len(values_hi))
    values_lo[wide] = [
        int(exact) - int(nearest)
        for exact, nearest in zip(objects[wide], values_hi[wide], strict=True)
    ]
    return Column(name, values_hi, values_lo=values_lo)
