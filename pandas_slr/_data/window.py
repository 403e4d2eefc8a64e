"""The window of `rolling` and `expanding`, with the semantics of pandas."""

from __future__ import annotations

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.times import to_nanoseconds
from .._options.validation import is_integer, make_validation_error
from .._timeseries.axis import NumericTimes
from .._timeseries.order import SortKey, find_unsorted_groups, to_sort_key
from .model_data import ModelData, is_positional_x


# A class, so that its identity survives pickling to a Dask worker.
class EXPANDING:
    """The sentinel for an expanding window."""


_UNBOUNDED = 2**62
_EXPECTED_WINDOW = "a positive number of rows, or a fixed length of time such as '90D' or '12h'"


class Window(NamedTuple):
    """The inclusive bounds of a window relative to its row, in rows or time units of `order`."""

    lookback: int
    lookahead: int
    min_periods: int
    order: SortKey | None
    is_time_based: bool = False
    centered: bool = False


def is_row_window(window: Any) -> bool:
    """Return True if `window` is a number of rows, and not a duration."""
    return window is EXPANDING or is_integer(window)


def build_window(data: ModelData, window: Any) -> Window:
    """Build the window from `window` and the options `closed`, `center` and `min_periods`."""
    options = data.options
    closed_left, closed_right = (
        options.closed in ("left", "both"),
        options.closed in ("right", "both", None),
    )

    def get_min_periods(default: int) -> int:
        return default if options.min_periods is None else min(options.min_periods, _UNBOUNDED)

    if is_row_window(window):
        order = _resolve_row_order(data)
        if window is EXPANDING:
            return Window(_UNBOUNDED, 0 if closed_right else -1, get_min_periods(1), order)
        size = min(int(window), _UNBOUNDED)
        if size < 1:
            raise make_validation_error("window", window, _EXPECTED_WINDOW)
        if get_min_periods(size) > size:
            raise make_validation_error(
                "min_periods", options.min_periods, f"at most the window's {size} rows"
            )
        lookahead = (size - 1) // 2 if options.center else 0
        lookback = size - 1 - lookahead
        return Window(
            lookback + 1 if closed_left else lookback,
            lookahead if closed_right else lookahead - 1,
            get_min_periods(size),
            order,
        )

    length, order = _parse_duration(window), data.explicit_order or data.get_order()
    if not data.n_rows:
        return Window(0, 0, 1, order)
    if order is None or order.time_dtype is None:
        name = "the index" if order is None else order.description
        cause = (
            "on=False selects no time column" if options.on is False else f"{name} is not time-like"
        )
        raise ValueError(
            f"window={window!r} is a duration, but {cause}. Pass a column of times as on=, "
            "converted with pd.to_datetime if necessary."
        )
    step = order.time_dtype.resolution_ns * (2 if options.center else 1)

    def count_time_units(is_inclusive: bool) -> int:
        """Count the whole time units from the row to an inclusive or exclusive bound."""
        return min((length if is_inclusive else length - 1) // step, 2**63 - 1)

    lookahead = 0 if closed_right else -1
    if options.center:
        lookahead = count_time_units(closed_right)
    return Window(
        count_time_units(closed_left), lookahead, get_min_periods(1), order, True, options.center
    )


def _resolve_row_order(data: ModelData) -> SortKey | None:
    """Return the sort key of `data`: `on`, else a time-like index, else x if dates, else None."""
    order = data.explicit_order
    if data.options.on is not None:
        return order
    x = None if is_positional_x(data.options) else data.xs.get_column(0)
    if order is None and x and x.time_dtype and not x.time_dtype.is_duration:
        order = to_sort_key(x)
    if order is None:
        data.validate_order("A window")
        if x and x.time_dtype:  # durations do not sort a window's rows, so they count as numbers
            NumericTimes(x, data.groups).validate_order(data.frame, "A window", False)
    elif (
        order.missing is not None and not find_unsorted_groups(order.to_column(), data.groups).any()
    ):
        return None  # a row without a time keeps its position if all other rows are sorted
    return order


def _parse_duration(window: Any) -> int:
    """Convert the duration `window` to nanoseconds."""
    try:
        if isinstance(window, dt.timedelta | np.timedelta64):
            length = to_nanoseconds(pd.Timedelta(window))
        else:
            length = pd.tseries.frequencies.to_offset(window).nanos
    except (TypeError, ValueError, AttributeError) as error:
        raise make_validation_error("window", window, _EXPECTED_WINDOW) from error
    if length <= 0:
        raise make_validation_error("window", window, _EXPECTED_WINDOW)
    return length
