"""Determine whether the rows of each fit form a time series, and in which order."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.model_data import ModelData
from .._grouping.segments import Segments
from .._grouping.sorting import argsort_segments
from .._timeseries.order import SortKey, to_sort_key
from .._typing import BoolArray, FloatArray, IntArray
from .batch_concatenation import ConcatenatedBatch


class TimeOrderInfo(NamedTuple):
    """Masks of shape (n_fits,)."""

    # x is time-like, a sorted and evenly spaced index, or None.
    x_is_time: BoolArray
    # The rows are known to be in time order.
    is_ordered: BoolArray
    has_repeated_times: BoolArray
    # The rows are in time order, and are not several series with a level each.
    is_one_series: BoolArray


def choose_orders(data: ModelData) -> list[SortKey | None]:
    """Return the sort key of the residual tests for each x of `data`; None means frame order.

    The call's sort key has priority. Without one, an unsorted x that is evenly spaced, such as
    years, is the sort key.
    """
    orders = []
    for index in range(len(data.xs.names)):
        axis = data.get_time_axis(index)
        order, x = axis.sort_key, axis.numeric_x
        if order is None and x and axis.candidates and x.is_ambiguous:
            order = to_sort_key(x.column)
        orders.append(order)
    return orders


def infer_time_order(
    data: ModelData, concatenated: ConcatenatedBatch, segments: Segments
) -> TimeOrderInfo:
    """Return the `TimeOrderInfo` of the fits in the batch `concatenated`, split by `segments`."""
    (batch, x), size, options = concatenated, len(segments.sizes), data.options
    x_is_time = np.ones(size, np.bool_)
    if not x.time_dtype:
        compare = np.less if batch.order is None else np.less_equal
        x_is_time = compare_adjacent_rows(compare, x.values, segments)
        groups = data.fit_index.get_group(batch.fit_indices)
        x_indices = data.fit_index.get_x(batch.fit_indices)
        for x_index in np.unique(x_indices[x_is_time]):
            x_is_time &= (x_indices != x_index) | data.is_x_time(x_index)[groups]
    if batch.order is None:
        is_ordered = x_is_time | (options.on is not None or options.diff)
        is_one_series = x_is_time if options.within is not None else is_ordered
        return TimeOrderInfo(x_is_time, is_ordered, np.zeros(size, np.bool_), is_one_series)
    are_distinct = compare_adjacent_rows(np.not_equal, batch.order.values[batch.indexer], segments)
    return TimeOrderInfo(x_is_time, np.ones(size, np.bool_), ~are_distinct, are_distinct)


def compare_adjacent_rows(
    compare: Callable[..., BoolArray], values: FloatArray, segments: Segments
) -> BoolArray:
    """Return True for each of `segments` where `compare(values[i], values[i + 1])` always holds."""
    is_satisfied = np.empty(len(values), np.bool_)
    compare(values[:-1], values[1:], out=is_satisfied[1:])
    is_satisfied[segments.starts] = True
    return segments.all(is_satisfied)


def find_previous_in_level(
    levels: IntArray, segments: Segments, is_one_series: BoolArray
) -> IntArray:
    """Return the index of each row's predecessor with the same code in `levels`, or -1.

    The levels are ignored in segments where `is_one_series` is True.
    """
    series = np.where(segments.repeat(is_one_series), 0, levels)
    rows = argsort_segments(np.append(segments.starts, len(series)), series)
    if rows is None:
        rows = np.arange(len(series))
    is_continuation = np.append(False, series[rows[1:]] == series[rows[:-1]])
    is_continuation[segments.starts] = False
    previous = np.empty(len(series), np.int64)
    previous[rows] = np.where(is_continuation, np.roll(rows, 1), -1)
    return previous
