"""The option `ahead`: extend each group's x beyond its last value, at its own frequency."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import TimeDtype
from .._columns.times import to_times
from .._grouping.segments import Segments
from .._timeseries.calendars import from_ordinals
from .._timeseries.frequency import infer_frequency
from .._timeseries.grid import Grid
from .._timeseries.numeric_dates import validate_no_date_codes
from .._timeseries.order import sort_finite_values
from .._typing import BoolArray, FloatArray, IntArray
from .model_data import ModelData, is_positional_x

MAX_NEW_ROWS = 100_000_000
_BUSINESS_OFFSETS = (pd.offsets.BusinessDay, pd.offsets.BusinessHour)  # and their subclasses


class ForecastIndex(NamedTuple):
    """The next values of x."""

    values: Any  # numbers or int64 times, of shape (ahead, n_groups)
    # False for a group with fewer than two distinct x, whose `values` are meaningless.
    has_step: BoolArray

    def to_series(self, groups: IntArray, time_dtype: TimeDtype | None) -> pd.Series[Any]:
        """Concatenate the values of each of `groups`."""
        validate_row_count(len(self.values), len(groups))
        values = self.values.T[groups].ravel()
        if time_dtype:
            values = to_times(time_dtype, values)
            if time_dtype.period_dtype:
                values = values.to_period(time_dtype.period_dtype.freq)
        series = pd.Series(values, copy=False)
        if self.has_step.all():
            return series
        return series.where(np.repeat(self.has_step[groups], len(self.values)))


def validate_row_count(ahead: int, n_lines: int) -> None:
    """Raise a ValueError if `ahead` rows for each of `n_lines` exceed `MAX_NEW_ROWS`."""
    if ahead * n_lines > MAX_NEW_ROWS:
        raise ValueError(
            f"ahead={ahead:,} would give {ahead * n_lines:,} rows; the limit is {MAX_NEW_ROWS:,}. "
            "Reduce `ahead`, or filter to fewer groups."
        )


def extend_index(data: ModelData) -> ForecastIndex:
    """Compute the next `ahead` values of x in `data`; raise a ValueError if x is irregular."""
    x, ahead, n_groups = data.xs.get_column(0), data.options.ahead or 0, data.groups.labels.size
    has_levels = data.options.within is not None
    validate_row_count(ahead, data.line_groups.labels.size if has_levels else n_groups)
    if (declared := _extend_by_index_freq(data, ahead)) is not None:
        return declared
    values, segments = sort_finite_values(x, data.groups)
    segments, has_rows = segments.drop_empty()
    frequency = infer_frequency(values, segments, x.time_dtype)
    grid, steps = frequency.grid, np.arange(ahead)[:, None]
    last = frequency.last_ordinal if x.time_dtype else segments.last(values)
    has_step, is_regular = grid.diff_count > 0, grid.is_regular
    try:
        if x.values_lo is not None:
            raise OverflowError(
                "x has values that int64 and float64 cannot represent in 64 bits. Subtract an "
                "offset from x, or pass the new values as `at`."
            )
        extended = _add_steps(last, grid, steps, round_steps=x.time_dtype is not None)
        if x.time_dtype:
            extended = from_ordinals(frequency.calendars, extended, x.time_dtype)
    except OverflowError as error:
        raise ValueError(f"ahead={ahead} cannot extend x={x.name!r}: {error}") from None
    if data.fit_index.x_scales[0].log_base and not x.time_dtype:
        is_geometric, geometric = _extend_by_ratio(values, segments, grid, steps)
        if is_geometric.any():
            extended = np.where(is_geometric, geometric, extended)
            is_regular = is_regular | is_geometric
    if not is_positional_x(data.options):
        validate_no_date_codes(x, "ahead", extended[:, has_step])
    if not is_regular.all():
        raise _make_irregular_error(data, np.flatnonzero(has_rows)[is_regular.argmin()])
    index = ForecastIndex(np.zeros((ahead, n_groups), extended.dtype), np.zeros(n_groups, np.bool_))
    index.values[:, has_rows], index.has_step[has_rows] = extended, has_step
    return index


def _extend_by_index_freq(data: ModelData, ahead: int) -> ForecastIndex | None:
    """Extend x by `ahead` steps if it is the index of ungrouped `data` with a business `freq`.

    The times alone show neither future holidays nor a weekend that they have not yet crossed.
    """
    index: Any = data.frame.index
    if index.dtype.kind != "M" or data.groups.codes is not None or not len(index):
        return None
    if not isinstance(getattr(index, "freq", None), _BUSINESS_OFFSETS) or index.freq.n < 1:
        return None
    if not np.array_equal(data.xs.get_column(0).values, index.asi8):
        return None
    times: Any = pd.date_range(index[-1], periods=ahead + 1, freq=index.freq)
    return ForecastIndex(times[1:].as_unit(index.unit).asi8[:, None], np.array([True]))


def _add_steps(last: Any, grid: Grid, steps: IntArray, round_steps: bool) -> Any:
    """Return the points `steps` of `grid` after `last`; int64 if they and `last` are integers."""
    offsets = np.nan_to_num(grid.next_offset + steps * grid.step)
    if round_steps:
        offsets = np.rint(offsets)
    if last.dtype.kind == "f" or (offsets % 1 != 0).any():
        return last + offsets
    overflow_message = (
        "x would exceed the range of 64 bits. Reduce `ahead`, or convert x to a dtype with a "
        "wider range."
    )
    if (offsets >= 2.0**63).any() or (last.astype(np.int64) + offsets < last - 1e6).any():
        raise OverflowError(overflow_message)
    last = last.astype(np.int64)
    extended = last + offsets.astype(np.int64)
    if (extended < last).any():
        raise OverflowError(overflow_message)
    return extended


def _extend_by_ratio(
    values: Any, segments: Segments, grid: Grid, steps: IntArray
) -> tuple[BoolArray, FloatArray]:
    """Return which `segments` of `values` are geometric series, and their next values.

    Doses of 1, 2, 4 and 8 fit a step of 1 with gaps, but a ratio of 2 without any. The one that
    spans fewer steps is selected, and a tie, as with two distinct values, keeps the difference.
    """
    is_positive = segments.first(values) > 0
    positive = np.where(segments.repeat(is_positive), values.astype(np.float64), 1.0)
    log_frequency = infer_frequency(np.log(positive), segments, None)
    step_count = (segments.last(positive) - segments.first(positive)) / grid.step
    is_geometric = log_frequency.grid.is_exact & (
        np.rint(log_frequency.last) < np.where(grid.is_regular, np.rint(step_count), np.inf)
    )
    # A ratio of 2 or 10 is made exact, so that it gives round numbers.
    ratio = np.exp(log_frequency.step)
    ratio = np.where(np.abs(ratio - np.rint(ratio)) < 1e-12 * ratio, np.rint(ratio), ratio)
    return is_geometric, segments.last(positive) * ratio ** (steps + 1)


def _make_irregular_error(data: ModelData, group: int) -> ValueError:
    keys = ", ".join(str(key.iloc[group]) for key in data.groups.labels.values)
    location = f" in group {keys}" if keys else ""
    return ValueError(
        f"ahead requires evenly spaced x, but {data.xs.names[0]!r} is irregular{location}. "
        "Pass the new values of x with at."
    )
