"""Invertible transforms between a variable's data units and its fitting units."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._options.validation import is_integer, is_number, make_validation_error
from .._typing import FloatArray
from .column import NAT, Column, TimeDtype, compute_log
from .dtypes import to_column
from .times import (
    DAY,
    MONTH,
    convert_months_to_seconds,
    count_months,
    localize_times,
    parse_period,
    to_nanoseconds,
    to_times,
)

SECONDS = {
    "second": 1,
    "minute": 60,
    "hour": 3_600,
    "day": DAY,
    "week": 7 * DAY,
    "month": MONTH,
    "quarter": 3 * MONTH,
    "year": 12 * MONTH,
    "decade": 120 * MONTH,
}
_MONTH_BASED_OFFSETS = (pd.offsets.MonthEnd, pd.offsets.QuarterEnd, pd.offsets.YearEnd)


class Scale(NamedTuple):
    """The transform of one variable: identity, logarithm or time.

    The fitting units are, respectively, the values, their logarithms, and the resolution of
    `time_dtype` or months.
    """

    # The base of the logarithm, or 0 for none.
    log_base: float = 0.0
    # The x at which the intercept is reported, in fitting units, as a double-double.
    origin: float = 0.0
    origin_lo: float = 0.0
    # The slope is reported per this many fitting units.
    unit: float = 1.0
    time_dtype: TimeDtype | None = None
    # Whether the fitting unit is the calendar month, so that monthly Periods are evenly spaced.
    counts_months: bool = False
    # For a time-like variable: `per` and `origin` as displayed in tables.
    unit_name: str | None = None
    origin_time: Any = None

    def transform(self, column: Column) -> Column:
        """Convert `column` from data units to fitting units."""
        if self.log_base:
            return column._replace(log_base=self.log_base)
        if self.counts_months and column.time_dtype:
            return Column(column.name, count_months(column))
        return column.convert_resolution(self.time_dtype)

    def inverse_transform(self, values_hi: FloatArray, values_lo: FloatArray | None = None) -> Any:
        """Convert the double-double `values_hi + values_lo` from fitting units to data units.

        Times are returned as int64 values of `output_time_dtype`, with NaT where out of range.
        """
        values = values_hi if values_lo is None else values_hi + values_lo
        if self.log_base:
            return np.exp(values) if self.log_base == math.e else np.power(self.log_base, values)
        if self.time_dtype is None:
            return values
        if self.counts_months:
            return _to_int_times(
                convert_months_to_seconds(values),
                0.0,
                10**9 // self.output_time_dtype.resolution_ns,
            )
        return _to_int_times(
            values_hi,
            0.0 if values_lo is None else values_lo,
            self.time_dtype.resolution_ns // self.output_time_dtype.resolution_ns,
        )

    def compute_inverse_derivative(self, values: FloatArray) -> FloatArray | float:
        """Return the derivative of `inverse_transform` at `values`, in `per` units for times."""
        return (
            self.inverse_transform(values) * math.log(self.log_base)
            if self.log_base
            else 1 / self.unit
        )

    def to_output_array(self, values: Any) -> Any:
        """Convert `values` from `inverse_transform` to an array, of pandas times if time-like."""
        return values if self.time_dtype is None else to_times(self.output_time_dtype, values).array

    @property
    def output_time_dtype(self) -> TimeDtype:
        """The dtype of estimated times, with a resolution of at least microseconds."""
        assert self.time_dtype
        return (
            self.time_dtype if self.time_dtype.unit == "ns" else self.time_dtype._replace(unit="us")
        )

    @property
    def seconds_per_unit(self) -> float:
        """The length of one fitting unit, in seconds."""
        assert self.time_dtype
        return MONTH if self.counts_months else self.time_dtype.resolution_ns / 1e9

    def format_name(self, name: Hashable) -> Hashable:
        """Return the display name of the variable `name` on this scale."""
        if not self.log_base:
            return name
        return f"log({name})" if self.log_base == math.e else f"log{self.log_base:g}({name})"


LINEAR = Scale()


def build_scale(x: Column, log: float, per: Any, origin: Any) -> Scale:
    """Build the scale of `x` from the options `logx`, `per` and `origin`."""
    if x.time_dtype is None:
        return _build_numeric_scale(x, log, origin)
    if log:
        raise ValueError(
            f"logx requires a numeric x, but x={x.name!r} is time-like. For growth over time, use "
            "logy. Otherwise subtract a start time and divide by a unit, such as "
            "pd.Timedelta(days=1)."
        )
    unit_name, length = _parse_per("day" if per is None else per)
    time = _parse_origin(origin, x.time_dtype)
    scale = Scale(time_dtype=x.time_dtype, unit_name=unit_name, origin_time=time)
    is_monthly = x.time_dtype.period_dtype and isinstance(
        x.time_dtype.period_dtype.freq, _MONTH_BASED_OFFSETS
    )
    if is_monthly and SECONDS.get(unit_name, 0) >= MONTH:
        (months,) = count_months(to_column("origin", pd.Series([time.tz_localize(None)])))
        return scale._replace(origin=months, unit=SECONDS[unit_name] / MONTH, counts_months=True)
    values_hi, values_lo = _split_fraction(
        Fraction(to_nanoseconds(time), x.time_dtype.resolution_ns)
    )
    return scale._replace(
        origin=values_hi, origin_lo=values_lo, unit=length / x.time_dtype.resolution_ns
    )


def _build_numeric_scale(x: Column, log: float, origin: Any) -> Scale:
    if origin is None:
        return Scale(log) if log else LINEAR
    if not is_number(origin):
        raise make_validation_error(
            "origin", origin, f"a finite number, since x {x.name!r} is numeric"
        )
    if not log:
        values_hi, values_lo = _split_fraction(
            Fraction(int(origin) if is_integer(origin) else float(origin))
        )
        return Scale(origin=values_hi, origin_lo=values_lo)
    if origin <= 0:
        raise make_validation_error(
            "origin", origin, "a positive number, in the units of x, since logx is set"
        )
    return Scale(log, float(compute_log(np.array([float(origin)]), log)[0]))


def _to_int_times(values_hi: FloatArray, values_lo: FloatArray | float, factor: int) -> Any:
    """Return `(values_hi + values_lo) * factor` rounded to int64, or NaT on overflow."""
    integer_part = np.round(values_hi)
    remainder = np.round((values_hi - integer_part + values_lo) * factor)
    # Added in halves, because the difference of two valid times can overflow int64.
    half = np.trunc(remainder / 2)
    int_times = (
        integer_part.astype(np.int64) * factor
        + half.astype(np.int64)
        + (remainder - half).astype(np.int64)
    )
    return np.where(np.abs(integer_part * factor + remainder) < 9.22e18, int_times, NAT)


def _split_fraction(exact: Fraction) -> tuple[float, float]:
    """Return `exact` as the high and low parts of a double-double."""
    return float(exact), float(exact - Fraction(float(exact)))


def _parse_per(per: Any) -> tuple[str, int]:
    """Return the name of the time unit `per`, and its length in nanoseconds."""
    if isinstance(per, str) and per in SECONDS:
        return per, SECONDS[per] * 10**9
    if isinstance(per, dt.timedelta | np.timedelta64) and pd.Timedelta(per) > pd.Timedelta(0):
        return str(pd.Timedelta(per)), to_nanoseconds(pd.Timedelta(per))
    raise make_validation_error(
        "per", per, f"one of {', '.join(map(repr, SECONDS))}, or a positive Timedelta"
    )


def _parse_origin(origin: Any, time_dtype: TimeDtype) -> Any:
    """Convert `origin` to a Timestamp or Timedelta. Strings are parsed as for `at`."""
    if origin is None:
        epoch = pd.Timestamp("1970-01-01", tz="UTC" if time_dtype.tz else None)
        return pd.Timedelta(0) if time_dtype.is_duration else epoch
    if isinstance(origin, str):
        # Accept any of pandas' quarter formats, such as "4Q22".
        if time_dtype.period_dtype and "Q" in origin.upper():
            origin = pd.Period(origin, time_dtype.period_dtype.freq)
        else:
            origin = parse_period(origin, time_dtype) or origin
    if isinstance(origin, pd.Period):
        origin = origin.start_time
    if time_dtype.is_duration:
        parse, expected = pd.Timedelta, "a duration such as '2h', since x contains durations"
    else:
        parse, expected = pd.Timestamp, "a date such as '2020-01-01', since x contains dates"  # type: ignore[assignment]
    # pandas would read a number, such as the year 2020, as nanoseconds.
    if is_number(origin) and not (origin == 0 and time_dtype.is_duration):
        raise make_validation_error("origin", origin, expected)
    try:
        time: Any = parse(origin)
    except (TypeError, ValueError):
        time = pd.NaT
    if time is pd.NaT:
        raise make_validation_error("origin", origin, expected)
    if time_dtype.is_duration:
        return time
    if time_dtype.tz is None and time.utcoffset():
        raise make_validation_error(
            "origin", origin, "a tz-naive date, unless x is localized with .dt.tz_localize"
        )
    if time_dtype.tz is not None and time.tz is None:
        return localize_times(pd.Series([time]), time_dtype.tz, "origin").iloc[0]
    return time
