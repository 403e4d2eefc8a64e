"""The calendars that a series of times can follow, such as month ends or business days.

A calendar numbers its times with consecutive ordinals: in business days, Monday's is Friday's
plus 1. This module infers each series' calendar, and converts between times and ordinals.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import TimeDtype
from .._columns.times import DAY, to_times
from .._grouping.segments import Segments
from .._typing import BoolArray, FloatArray, IntArray
from .grid import compute_diffs, find_outlier_neighbors, get_max_outliers

_SECOND_NS = 10**9
_HOUR_NS = 3600 * _SECOND_NS
_DAY_NS = DAY * _SECOND_NS
_FIRST_MONDAY = 4  # days since 1970
_LAST_LOCALIZABLE_DAY = 2_932_895  # 9999-12-30; time zones use Python's datetime
_MONTH_DAYS = 365.2425 / 12
# A series with fewer distinct times must lie on its calendar without exception.
_MIN_VALUES_FOR_OUTLIERS = 5
# Without an observed weekend, business hours need a nightly closure of at least this length.
_MIN_CLOSURE_NS = 4 * _HOUR_NS


def _apply_tabulated(function: Callable[[IntArray], IntArray], integers: IntArray) -> IntArray:
    """Return `function(integers)`, by lookup table if their range is under half of their count.

    A lookup is faster than NumPy's date conversions.
    """
    if len(integers):
        minimum, maximum = integers.min(), integers.max()
        if maximum - minimum < len(integers) // 2:
            return function(np.arange(minimum, maximum + 1))[integers - minimum]
    return function(integers)


def _to_month_ordinal(day: IntArray) -> IntArray:
    return _apply_tabulated(lambda days: days.view("M8[D]").astype("M8[M]").view(np.int64), day)


def _get_month_start(month: IntArray) -> IntArray:
    return _apply_tabulated(lambda m: m.view("M8[M]").astype("M8[D]").view(np.int64), month)


def _get_day_in_month(month: IntArray, day_of_month: Any) -> IntArray:
    """Return `day_of_month` of each `month`, clipped to the month's last day."""
    return np.minimum(_get_month_start(month) + day_of_month, _get_month_start(month + 1)) - 1


def _to_business_ordinal(day: IntArray) -> IntArray:
    """Return the business-day ordinal of each `day`; for a weekend, that of the next Monday."""
    week, weekday = np.divmod(day - _FIRST_MONDAY, 7)
    return 5 * week + np.minimum(weekday, 5)


def _from_business_ordinal(ordinal: IntArray) -> IntArray:
    week, weekday = np.divmod(ordinal, 5)
    return 7 * week + weekday + _FIRST_MONDAY


def _to_half_month_ordinal(day: IntArray, split_day: int) -> IntArray:
    """Return the half-month ordinal of each `day`; the second half starts on `split_day`."""
    month = _to_month_ordinal(day)
    return 2 * month + (day - _get_month_start(month) + 1 >= split_day)


class _DateCalendar(NamedTuple):
    """A calendar of whole days, which are counted from 1970."""

    # For a day that is not in the calendar, the ordinal of the previous or the next one.
    to_ordinal: Callable[[IntArray], IntArray]
    # Takes the ordinal and the day of the month, which only `MONTHS` uses.
    from_ordinal: Callable[[IntArray, IntArray], IntArray]

    def floor_day(self, day: IntArray, day_of_month: IntArray) -> tuple[IntArray, BoolArray]:
        """Return the last ordinal on or before each `day`, and whether it is on that day."""
        ordinal = self.to_ordinal(day)
        calendar_day = self.from_ordinal(ordinal, day_of_month)
        return ordinal - (calendar_day > day), calendar_day == day


(
    FIXED,
    MONTHS,
    BUSINESS_MONTH_ENDS,
    BUSINESS_MONTH_STARTS,
    DAYS,
    SEMI_MONTH_STARTS,
    SEMI_MONTH_ENDS,
    BUSINESS_DAYS,
    BUSINESS_HOURS,
) = range(9)
# By calendar kind: the mean days per ordinal where that varies with the month, and otherwise 0.
MEAN_PERIOD_DAYS = np.array([0, 1, 1, 1, 0, 0.5, 0.5, 0, 0]) * _MONTH_DAYS

# Ties go to the calendar that is listed first.
_DATE_CALENDARS = {
    MONTHS: _DateCalendar(_to_month_ordinal, _get_day_in_month),
    BUSINESS_MONTH_ENDS: _DateCalendar(
        _to_month_ordinal,
        lambda month, _: _from_business_ordinal(
            _to_business_ordinal(_get_month_start(month + 1)) - 1
        ),
    ),
    BUSINESS_MONTH_STARTS: _DateCalendar(
        _to_month_ordinal,
        lambda month, _: _from_business_ordinal(_to_business_ordinal(_get_month_start(month))),
    ),
    DAYS: _DateCalendar(lambda day: day, lambda ordinal, _: ordinal),
    SEMI_MONTH_STARTS: _DateCalendar(
        lambda day: _to_half_month_ordinal(day, 15),
        lambda half, _: _get_day_in_month(half // 2, np.where(half % 2, 15, 1)),
    ),
    SEMI_MONTH_ENDS: _DateCalendar(
        lambda day: _to_half_month_ordinal(day, 16),
        lambda half, _: _get_day_in_month(half // 2, np.where(half % 2, 31, 15)),
    ),
    BUSINESS_DAYS: _DateCalendar(
        _to_business_ordinal, lambda ordinal, _: _from_business_ordinal(ordinal)
    ),
}


class Calendars(NamedTuple):
    """The calendar of each series. In a `FIXED` one, the ordinals are the stored values."""

    kind: IntArray
    # For `MONTHS`; 31 means the month's end.
    day_of_month: IntArray
    # The wall time of a day's first ordinal, in nanoseconds.
    opening_time: IntArray
    # For `BUSINESS_HOURS`. The length is in nanoseconds.
    slots_per_day: IntArray
    slot_length: IntArray

    def take(self, indices: Any) -> Calendars:
        """Return the calendars at `indices`."""
        return Calendars(*(field[indices] for field in self))


def infer_calendars(
    values: Any, segments: Segments, time_dtype: TimeDtype | None
) -> tuple[Calendars, Any]:
    """Infer the calendar of each non-empty segment of sorted `values`, and each value's ordinal.

    A calendar is eligible if it contains all times but `get_max_outliers` outliers, which get the
    ordinal before them. The one with the fewest outliers and longer-than-minimal differences is
    selected, so business days are selected only if Monday does follow Friday somewhere.
    """
    calendars = Calendars(*np.zeros((len(Calendars._fields), segments.n_segments), np.int64))
    if time_dtype is None or time_dtype.is_duration or not len(values):
        return calendars, values
    day, time = _to_wall_time(values, time_dtype)
    selection = _CalendarSelection(values, segments, calendars.kind)
    calendars.opening_time[:] = _compute_recent_median(time, segments)
    has_one_time = segments.min(time) == segments.max(time)
    is_daily, series_day, is_on_time = has_one_time, day, np.ones(len(day), np.bool_)
    if not has_one_time.all():
        # Daylight saving time moves the time of day by an hour when times are converted to UTC.
        shift, lag = np.divmod(time - segments.repeat(calendars.opening_time) + _HOUR_NS, _DAY_NS)
        series_day = day + shift
        is_on_time = (lag <= 2 * _HOUR_NS) & ((segments.diff(series_day) > 0) | ~selection.is_new)
        is_on_time[segments.starts] = lag[segments.starts] <= 2 * _HOUR_NS
        is_daily = segments.count_true(~is_on_time & selection.is_new) <= selection.max_outliers
        # A day whose midnight is skipped starts 24 hours after the last, but is not a fixed step.
        allows_fixed = ~has_one_time & ~(is_daily & (calendars.opening_time == 0))
        selection.update(FIXED, allows_fixed, values[segments.select(allows_fixed)[1]])
    if is_daily.any():
        calendars.day_of_month[:] = _infer_day_of_month(series_day, segments, is_daily)
        is_business_period = isinstance(
            getattr(time_dtype.period_dtype, "freq", None), pd.offsets.BusinessDay
        )
        for kind in _DATE_CALENDARS:
            if kind != DAYS or not is_business_period:
                _try_date_calendar(selection, kind, is_daily, series_day, is_on_time, calendars)
    if (is_intraday := ~is_daily & (selection.penalty != 0)).any():
        _try_business_hours(selection, is_intraday, values, day, time, calendars)
    return calendars, selection.ordinals


class _CalendarSelection:
    """The best calendar so far for each segment, which is written to `kind`."""

    def __init__(self, values: IntArray, segments: Segments, kind: IntArray) -> None:
        self.segments, self.kind, self.ordinals = segments, kind, values.copy()
        # False for a duplicate of the previous row.
        self.is_new = segments.diff(values) > 0
        self.is_new[segments.starts] = True
        value_count = segments.count_true(self.is_new)
        self.max_outliers = get_max_outliers(value_count) * (
            value_count >= _MIN_VALUES_FOR_OUTLIERS
        )
        # -1 until a calendar is eligible. At 0, no other calendar is tried.
        self.penalty = np.full(segments.n_segments, -1)

    def update(
        self, kind: int, mask: BoolArray, ordinals: IntArray, is_member: BoolArray | None = None
    ) -> None:
        """Select `kind` for the segments in `mask` where it is eligible and has a lower penalty.

        `ordinals` and `is_member` cover the rows of those segments.
        """
        segments, rows = self.segments.select(mask)
        diffs = segments.diff(ordinals)
        penalty = segments.count_true(diffs > segments.repeat(segments.min_positive(diffs)))
        # When daylight saving time ends, later times can have earlier ordinals.
        is_eligible = segments.all(diffs.view(np.int64) >= 0) | (kind == FIXED)
        if is_member is not None:
            outlier_count = segments.count_true(~is_member & self.is_new[rows])
            is_eligible &= outlier_count <= self.max_outliers[mask]
            # No other calendar is tried for exact months, whatever their gaps.
            penalty = np.where((kind == MONTHS) & (outlier_count == 0), 0, penalty + outlier_count)
        best_penalty = self.penalty[mask]
        is_better = is_eligible & ((best_penalty < 0) | (penalty < best_penalty))
        updated = mask.copy()
        updated[mask] = is_better
        self.kind[updated], self.penalty[updated] = kind, penalty[is_better]
        self.ordinals[self.segments.select(updated)[1]] = ordinals[segments.select(is_better)[1]]


def _compute_recent_median(values: IntArray, segments: Segments) -> IntArray:
    """Return the median of each segment's last three `values`, which one outlier cannot move."""
    rows = np.maximum(segments.offsets[1:] - np.arange(1, 4)[:, None], segments.starts)
    return np.sort(values[rows], axis=0)[1]


def _infer_day_of_month(day: IntArray, segments: Segments, mask: BoolArray) -> IntArray:
    """Return the most frequent day of the month of `day` in each segment; 31 for month ends.

    The result is 0 outside `mask`, and for a segment whose mean step is under 14 days.
    """
    inferred = np.zeros(segments.n_segments, np.int64)
    day_count = segments.count_true(segments.diff(day) > 0)
    mask = mask & (14 * day_count <= segments.last(day) - segments.first(day))
    if mask.any():
        segments, rows = segments.select(mask)
        month = _to_month_ordinal(day[rows])
        month_start = _get_month_start(month)
        day_of_month = day[rows] - month_start + 1
        month_length = _get_month_start(month + 1) - month_start
        candidates = np.array(
            [
                np.full(segments.n_segments, 31),
                segments.max(day_of_month),
                _compute_recent_median(day_of_month, segments),
            ]
        )
        is_match = np.minimum(segments.repeat(candidates), month_length) == day_of_month
        inferred[mask] = np.choose(segments.count_true(is_match).argmax(axis=0), candidates)
    return inferred


def _try_date_calendar(
    selection: _CalendarSelection,
    kind: int,
    is_daily: BoolArray,
    day: IntArray,
    is_on_time: BoolArray,
    calendars: Calendars,
) -> None:
    """Update `selection` with the date calendar `kind`, for the segments in `is_daily`."""
    calendar, day_of_month = _DATE_CALENDARS[kind], calendars.day_of_month
    mask = is_daily & (selection.penalty != 0)
    if kind == MONTHS:
        mask &= day_of_month > 0
    if mask.any():  # a segment's first and last days rule out most calendars at little cost
        ends = selection.segments.first(day), selection.segments.last(day)
        mask &= np.any([calendar.floor_day(end, day_of_month)[1] for end in ends], axis=0)
    if mask.any():
        segments, rows = selection.segments.select(mask)
        ordinals, is_member = calendar.floor_day(day[rows], segments.repeat(day_of_month[mask]))
        selection.update(kind, mask, ordinals, is_member & is_on_time[rows])


def _try_business_hours(
    selection: _CalendarSelection,
    mask: BoolArray,
    int_times: IntArray,
    day: IntArray,
    time: IntArray,
    calendars: Calendars,
) -> None:
    """Update `selection` in `mask` with business hours, from the earliest `time` to the latest."""
    segments, rows = selection.segments.select(mask)
    day, time = day[rows], time[rows]
    is_excluded = find_outlier_neighbors(compute_diffs(int_times[rows], segments), segments)
    opening_time = segments.min(np.where(is_excluded, _DAY_NS, time))
    since_opening = time - segments.repeat(opening_time)
    regular_times = np.where(is_excluded, 0, since_opening)
    slot_length = np.maximum(np.gcd.reduceat(regular_times, segments.starts), 1)
    slot_count = segments.max(regular_times) // slot_length + 1
    business_day = _to_business_ordinal(day)
    slot, remainder = np.divmod(since_opening, segments.repeat(slot_length))
    row_slot_count = segments.repeat(slot_count)
    is_weekday = _from_business_ordinal(business_day) == day
    is_member = is_weekday & (remainder == 0) & (slot >= 0) & (slot < row_slot_count)
    slot = np.where(is_weekday, np.clip(slot, -1, row_slot_count - 1), -1)

    closure = _DAY_NS - slot_count * slot_length
    has_weekend = segments.first(business_day) // 5 < segments.last(business_day) // 5
    has_evidence = has_weekend | ((closure >= _MIN_CLOSURE_NS) & (closure > slot_length))
    is_member &= segments.repeat(has_evidence)
    selection.update(BUSINESS_HOURS, mask, business_day * row_slot_count + slot, is_member)
    calendars.opening_time[mask] = opening_time
    calendars.slot_length[mask], calendars.slots_per_day[mask] = slot_length, slot_count


def _to_wall_time(int_times: IntArray, time_dtype: TimeDtype) -> tuple[IntArray, IntArray]:
    """Convert `int_times` to the local day since 1970 and the local time of day in nanoseconds."""
    if time_dtype.tz:
        codes, uniques = pd.factorize(
            int_times
        )  # time zones are slow, and groups share their times
        int_times = to_times(time_dtype, uniques).tz_localize(None).asi8[codes]
    units_per_day = _DAY_NS // time_dtype.resolution_ns
    day = int_times // units_per_day
    return day, (int_times - day * units_per_day) * time_dtype.resolution_ns


def to_fractional_ordinals(
    calendars: Calendars, int_times: IntArray, time_dtype: TimeDtype
) -> tuple[FloatArray, FloatArray]:
    """Convert each of `int_times` to a whole ordinal of its calendar and a fraction of the next.

    A `FIXED` calendar counts seconds here, so that the result does not depend on the time unit.
    """
    seconds, remainder = np.divmod(int_times, _SECOND_NS // time_dtype.resolution_ns)
    whole = seconds.astype(np.float64)
    fraction = remainder * (time_dtype.resolution_ns / _SECOND_NS)
    for kind in np.unique(calendars.kind[calendars.kind != FIXED]):
        rows = np.flatnonzero(calendars.kind == kind)
        subset = calendars.take(rows)
        day, time = _to_wall_time(int_times[rows], time_dtype)
        if kind == BUSINESS_HOURS:
            business_day = _to_business_ordinal(day)
            slot = (time - subset.opening_time) / subset.slot_length
            slot = np.clip(slot, 0, subset.slots_per_day)
            slot[_from_business_ordinal(business_day) != day] = 0
            whole[rows] = business_day * subset.slots_per_day + np.floor(slot)
            fraction[rows] = slot % 1
        else:
            calendar = _DATE_CALENDARS[kind]
            shift, time = np.divmod(time - subset.opening_time, _DAY_NS)
            day += shift
            ordinal, _ = calendar.floor_day(day, subset.day_of_month)
            start, end = (calendar.from_ordinal(ordinal + i, subset.day_of_month) for i in (0, 1))
            whole[rows], fraction[rows] = ordinal, (day - start + time / _DAY_NS) / (end - start)
    return whole, fraction


def from_ordinals(calendars: Calendars, ordinals: IntArray, time_dtype: TimeDtype) -> IntArray:
    """Convert `ordinals`, of shape (n_steps, n_calendars), to int64 values of `time_dtype`.

    Raises OverflowError, with the limit and the remedy, for a time that is out of range.
    """
    int_times, units_per_day = ordinals.copy(), _DAY_NS // time_dtype.resolution_ns
    for kind in np.unique(calendars.kind):
        columns = np.flatnonzero(calendars.kind == kind)
        ordinal = ordinals[:, columns].ravel()
        if kind == FIXED:
            _validate_day_range(ordinal // units_per_day, time_dtype)
            continue
        subset = calendars.take(np.tile(columns, len(ordinals)))
        time: Any = subset.opening_time
        if kind == BUSINESS_HOURS:
            business_day, slot = np.divmod(ordinal, subset.slots_per_day)
            day, time = _from_business_ordinal(business_day), time + slot * subset.slot_length
        else:
            day = _DATE_CALENDARS[kind].from_ordinal(ordinal, subset.day_of_month)
        _validate_day_range(day, time_dtype)
        wall_int_times = day * units_per_day + time // time_dtype.resolution_ns
        wall = to_times(time_dtype._replace(tz=None), wall_int_times)
        local = wall.tz_localize(time_dtype.tz, ambiguous=True, nonexistent="shift_forward")
        int_times[:, columns] = local.asi8.reshape(len(ordinals), -1)
    return int_times


def _validate_day_range(day: IntArray, time_dtype: TimeDtype) -> None:
    last_day = int(day.max())
    if last_day >= np.iinfo(np.int64).max // (_DAY_NS // time_dtype.resolution_ns):
        raise OverflowError(
            f"x would exceed the range of 64 bits in the time unit {time_dtype.unit!r}. Reduce "
            "`ahead`, or convert x to a coarser unit with .dt.as_unit()."
        )
    if time_dtype.tz and last_day > _LAST_LOCALIZABLE_DAY:
        raise OverflowError(
            f"x has tz={str(time_dtype.tz)!r} and would exceed the year 9999, the limit for "
            "tz-aware dates. Reduce `ahead`, or remove the time zone with .dt.tz_localize(None)."
        )
