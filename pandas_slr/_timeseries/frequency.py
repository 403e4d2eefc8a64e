"""Vectorized frequency inference: each series' calendar, and a step in its ordinals.

Throughout, `values` are numbers, or the int64 values of `time_dtype`. They are finite and sorted
within each of `segments`. Values may repeat, and segments may be empty. In a balanced panel, only
the first segment is examined.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._columns.column import NAT, Column, TimeDtype
from .._columns.times import DAY
from .._grouping.segments import Segments
from .._typing import BoolArray, FloatArray, IntArray
from .calendars import (
    BUSINESS_DAYS,
    DAYS,
    FIXED,
    MEAN_PERIOD_DAYS,
    Calendars,
    infer_calendars,
    to_fractional_ordinals,
)
from .grid import Grid, compute_diffs, get_max_outliers, infer_grid

# A series with fewer distinct values is too short to show whether it is evenly spaced.
MIN_EVENLY_SPACED_VALUES = 8


class Frequency(NamedTuple):
    """The frequency of each series. Each array has shape (n_segments,)."""

    calendars: Calendars
    grid: Grid  # in ordinals of the calendar
    # Position 0, as in `to_fractional_ordinals`: a sum of two floats, so that no digit is lost.
    origin: FloatArray
    origin_lo: FloatArray
    # In ordinals, or in seconds for times without a calendar. NaN if all values are equal.
    step: FloatArray
    # The position of the last value.
    last: FloatArray
    # Its ordinal; 0 for numbers.
    last_ordinal: IntArray

    def to_position(
        self, indices: IntArray, values: Any, time_dtype: TimeDtype | None
    ) -> FloatArray:
        """Return the steps from the origin of the series `indices` to `values`; NaN if missing.

        `values` may be new, unsorted and in any time unit.
        """
        whole, fraction = _split_ordinals(self.calendars, indices, values, time_dtype)
        distance = (whole - self.origin[indices]) + (fraction - self.origin_lo[indices])
        return distance / self.step[indices]


def infer_frequency(values: Any, segments: Segments, time_dtype: TimeDtype | None) -> Frequency:
    """Infer the frequency of `values` in each of `segments`: its calendar, then its grid."""
    segments, has_rows = segments.drop_empty()
    indices = np.where(has_rows, has_rows.cumsum() - 1, -1)
    if segments.has_identical_values(values):
        values, segments = values[: segments.sizes[0]], Segments(segments.offsets[:2])
        indices = np.minimum(indices, 0)
    calendars, ordinals = infer_calendars(values, segments, time_dtype)
    grid = infer_grid(compute_diffs(ordinals, segments), segments)
    series = np.arange(segments.n_segments)
    origin, origin_lo = _split_ordinals(calendars, series, segments.first(values), time_dtype)
    scale, last_ordinal = np.ones(len(series)), np.zeros(len(series), np.int64)
    if time_dtype:
        is_fixed = calendars.kind == FIXED
        scale[is_fixed] = 10**9 // time_dtype.resolution_ns
        origin = np.where(is_fixed, origin, segments.first(ordinals))
        origin_lo, last_ordinal = origin_lo * is_fixed, segments.last(ordinals)
    origin_lo, step = origin_lo + grid.origin_offset / scale, grid.step / scale
    frequency = Frequency(calendars, grid, origin, origin_lo, step, step, last_ordinal)
    last = frequency.to_position(series, segments.last(values), time_dtype)
    frequency = frequency._replace(last=last)
    return frequency if len(series) == len(indices) else _take_series(frequency, indices)


def concatenate_frequencies(records: Sequence[Any]) -> Any:
    """Concatenate the series of the `Frequency` tuples in `records`."""
    if isinstance(records[0], tuple):
        return type(records[0])(*map(concatenate_frequencies, zip(*records, strict=True)))
    return np.concatenate(records)


def _take_series(record: Any, indices: IntArray) -> Any:
    """Index each array of the nested tuple `record` by `indices`; -1 gives NaN, 0 or False."""
    if isinstance(record, tuple):
        return type(record)(*(_take_series(field, indices) for field in record))
    fill_value = np.full(1, np.nan if record.dtype.kind == "f" else 0, record.dtype)
    return np.concatenate([record, fill_value])[indices]


def count_elapsed_periods(
    values: Any, segments: Segments, time_dtype: TimeDtype | None
) -> FloatArray:
    """Return the whole steps between consecutive `values`: at least 1; 0 where `segments` start."""
    segments, _ = segments.drop_empty()
    if segments.has_identical_values(values):
        first_segment = Segments(segments.offsets[:2])
        periods = count_elapsed_periods(values[: segments.sizes[0]], first_segment, time_dtype)
        return np.tile(periods, segments.n_segments)
    periods, diffs = np.ones(len(values)), segments.diff(values)
    diffs[segments.starts] = segments.last(diffs)
    is_uneven = segments.min(diffs) != segments.max(diffs)
    if is_uneven.any():
        uneven, rows = segments.select(is_uneven)
        diffs = compute_diffs(infer_calendars(values[rows], uneven, time_dtype)[1], uneven)
        periods[rows] = np.fmax(np.rint(diffs / uneven.repeat(infer_grid(diffs, uneven).step)), 1)
    periods[segments.starts] = 0.0
    return periods


def is_evenly_spaced(values: Any, segments: Segments) -> BoolArray:
    """Return, for each of `segments`, whether its numeric `values` are an evenly spaced index.

    That requires at least `MIN_EVENLY_SPACED_VALUES` distinct values on a regular grid, at most
    `get_max_outliers` duplicates, and more than half of the differences equal to one step.
    """
    is_candidate = segments.sizes >= MIN_EVENLY_SPACED_VALUES
    segments, rows = segments.select(is_candidate)
    values, result = values[rows], np.zeros(len(is_candidate), np.bool_)
    if segments.has_identical_values(values):
        values, segments = values[: segments.sizes[0]], Segments(segments.offsets[:2])
    if segments.n_segments:
        grid = infer_grid(compute_diffs(values, segments), segments)
        value_count = grid.diff_count + 1
        result[is_candidate] = (
            grid.is_regular
            & (2 * grid.unit_count > grid.diff_count)
            & (value_count >= MIN_EVENLY_SPACED_VALUES)
            & (segments.sizes - value_count <= get_max_outliers(value_count))
        )
    return result


def compute_nominal_diffs(
    values: Any, segments: Segments, time_dtype: TimeDtype | None
) -> FloatArray:
    """Compute differences of `values` that are comparable between non-empty `segments`.

    Those of times are in days, and all months have the same length.
    """
    diffs = compute_diffs(values, segments)
    if time_dtype is None:
        return diffs
    days = diffs / (DAY * 10**9 // time_dtype.resolution_ns)
    calendars, ordinals = infer_calendars(values, segments, time_dtype)
    days = np.where(
        segments.repeat(np.isin(calendars.kind, (DAYS, BUSINESS_DAYS))), days.round(), days
    )
    period_days = segments.repeat(MEAN_PERIOD_DAYS[calendars.kind])
    return np.where(period_days > 0, segments.diff(ordinals) * period_days, days)


def _split_ordinals(
    calendars: Calendars, indices: IntArray, values: Any, time_dtype: TimeDtype | None
) -> tuple[FloatArray, FloatArray]:
    """Return the ordinals of `values` in the calendars `indices`, as a sum of two floats."""
    if time_dtype is None:
        rounded, remainder = Column(None, values).read(slice(None))
        return rounded, np.zeros(len(values)) if remainder is None else remainder
    missing = values == NAT
    int_times = np.where(missing, 0, values)
    whole, fraction = to_fractional_ordinals(calendars.take(indices), int_times, time_dtype)
    whole[missing] = np.nan
    return whole, fraction
