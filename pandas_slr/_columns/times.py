"""Conversions between pandas times, their int64 values, month counts and strings."""

from __future__ import annotations

import datetime as dt
import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._typing import FloatArray
from .column import NANOSECONDS, NAT, Column, TimeDtype

DAY = 86_400  # seconds
MONTH = DAY * 1461 // 48  # a twelfth of 365.25 days
_QUARTER = r"\d{4}-?[Qq][1-4]"
_YEAR_QUARTER_OR_MONTH = rf"\d{{4}}|{_QUARTER}|\d{{4}}-(?:0[1-9]|1[0-2])"


def to_times(time_dtype: TimeDtype, int_times: NDArray[np.int64]) -> Any:
    """Convert `int_times` to a DatetimeIndex or TimedeltaIndex of `time_dtype`."""
    unit, tz = time_dtype.unit, time_dtype.tz
    if time_dtype.is_duration:
        return pd.TimedeltaIndex(int_times.view(f"m8[{unit}]"))
    times = pd.DatetimeIndex(int_times.view(f"M8[{unit}]"))
    return times.tz_localize("UTC").tz_convert(tz) if tz else times


def get_int_times(times: Column) -> NDArray[np.int64]:
    """Return `times` as int64 counts of its time unit, with `NAT` where missing."""
    return times.values if times.missing is None else np.where(times.missing, NAT, times.values)


def to_nanoseconds(time: pd.Timestamp | pd.Timedelta) -> int:
    """Return `time` in nanoseconds as a Python int, which unlike `.value` cannot overflow."""
    return int(time.to_numpy().astype(np.int64)) * NANOSECONDS[time.unit]


def count_months(times: Column) -> FloatArray:
    """Return the calendar months from 1970 to `times`, including the fraction of the month."""
    assert times.time_dtype
    codes, int_times = pd.factorize(get_int_times(times))
    instants = int_times.view(f"M8[{times.time_dtype.unit}]")
    month = instants.astype("M8[M]")
    start = month.astype(instants.dtype)
    end = (month + np.timedelta64(1, "M")).astype(instants.dtype)
    return (month.astype(np.int64) + (instants - start) / (end - start))[codes]


def convert_months_to_seconds(months: FloatArray) -> FloatArray:
    """Convert `months` since 1970, as returned by `count_months`, to seconds since 1970."""
    integer_months = np.floor(np.clip(np.nan_to_num(months), -1e9, 1e9)).astype(np.int64)
    start, end = (
        (integer_months + i).view("M8[M]").astype("M8[s]").astype(np.int64) for i in (0, 1)
    )
    return np.asarray(start + (months - integer_months) * (end - start), float)


def parse_period(text: str, time_dtype: TimeDtype) -> pd.Period | None:
    """Parse `text` such as "2024" or "2022Q4" as a Period; return None for any other format.

    If `time_dtype` is a Period dtype, its frequency is used, so fiscal years and quarters match.
    """
    if time_dtype.period_dtype and re.fullmatch(_YEAR_QUARTER_OR_MONTH, text):
        return pd.Period(text, time_dtype.period_dtype.freq)
    if not time_dtype.is_duration and re.fullmatch(_QUARTER, text):
        return pd.Period(text, "Q")
    return None


def localize_times(
    times: pd.Series[Any], tz: dt.tzinfo | None, parameter_name: str
) -> pd.Series[Any]:
    """Localize the tz-naive `times` to `tz`.

    An ambiguous or nonexistent midnight maps to the first instant of that day. Any other ambiguous
    or nonexistent time raises ValueError.
    """
    local = times.dt.tz_localize(tz, ambiguous="NaT", nonexistent="NaT")
    is_ambiguous = local.isna() & times.notna()
    if (is_invalid := is_ambiguous & (times != times.dt.normalize())).any():
        raise ValueError(
            f"{parameter_name} contains {times[is_invalid].iloc[0]}, which is ambiguous or "
            f"nonexistent in the time zone {tz}. Include its UTC offset, such as +01:00."
        )
    if is_ambiguous.any():
        is_first = np.ones(len(times), np.bool_)
        return times.dt.tz_localize(tz, ambiguous=is_first, nonexistent="shift_forward")
    return local


def parse_times(series: pd.Series[Any], time_dtype: TimeDtype | None) -> pd.Series[Any]:
    """Parse the strings and dates in `series` as `time_dtype`, as pandas does in comparisons."""
    if time_dtype is None or series.dtype.kind not in "OU":
        return series
    present = series.dropna()
    kinds = set(map(type, present)) if series.dtype == object else set(map(type, present.iloc[:1]))
    if not kinds & {str, np.str_, dt.date}:
        return series
    text = series.astype(str).where(series.notna().to_numpy())
    periods = {string: parse_period(string, time_dtype) for string in text.dropna().unique()}
    if time_dtype.period_dtype and None not in periods.values():
        return text.map(periods)
    if starts := {string: str(period.start_time) for string, period in periods.items() if period}:
        text = text.map(starts).fillna(text)
    has_offset = present.astype(str).str.contains(r":\d\d(?:\.\d+)? ?[Z+-]")
    message = (
        f"`at` contains strings, such as {present.iloc[0]!r}, that cannot all be parsed as times. "
        "Use ISO 8601 ('2024-03-31'), with a UTC offset on all or none, or convert them with "
        "pd.to_datetime or pd.to_timedelta."
    )
    if has_offset.any() != has_offset.all():
        raise ValueError(message)
    try:
        if time_dtype.is_duration:
            return pd.to_timedelta(text)
        times = pd.to_datetime(text, format="ISO8601", utc=bool(has_offset.any()))
    except ValueError as error:
        raise ValueError(message) from error
    if times.dt.tz is None:
        return localize_times(times, time_dtype.tz, "at")
    return times.dt.tz_convert(time_dtype.tz or "UTC")
