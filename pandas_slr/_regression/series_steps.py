"""The elapsed steps between the rows of a series, for an estimator that counts gaps.

Steps are measured on `on`; else on x, if it is a time; else on an index of times or years; else in
rows, including those without a y. The row positions of `x=None` are the last of these.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._columns.column import Column
from .._data.model_data import ModelData, is_positional_x
from .._grouping.segments import Segments
from .._reductions.batches import Batch
from .._timeseries.frequency import Frequency, count_elapsed_periods, infer_frequency
from .._timeseries.order import has_on
from .._typing import BoolArray, FloatArray


class SeriesSteps(NamedTuple):
    """The steps of one batch."""

    elapsed_periods: FloatArray  # for each row, since the previous row
    # For each group, whether x measures them. Only then has a new x a position in the series.
    is_x_time: BoolArray


def count_series_steps(data: ModelData, batch: Batch) -> SeriesSteps:
    """Count the steps between the sorted rows of each group of `batch`."""
    axis, x = data.get_time_axis(batch.x_index), data.xs.get_column(batch.x_index)
    segments, values = batch.segments, x.values[batch.indexer]
    is_increasing = np.append(True, values[1:] > values[:-1])
    is_increasing[segments.starts] = True
    is_x_time = segments.all(is_increasing)
    if is_x_time.any():
        is_x_time &= data.is_x_time(batch.x_index)[data.fit_index.get_group(batch.fit_indices)]
    if is_positional_x(data.options) and (key := batch.order or axis.index_years):
        # Each position after the last row is one step, so x still locates a forecast.
        periods = count_elapsed_periods(key.values[batch.indexer], segments, key.time_dtype)
        return SeriesSteps(periods, is_x_time)
    if has_on(data.options) and batch.order:
        times = batch.order.values[batch.indexer]
        periods = count_elapsed_periods(times, segments, batch.order.time_dtype)
        is_on = segments.all(times == values)
        if (is_x_time := is_x_time & ~is_on).any():  # x may count the same steps as `on`
            is_on |= is_x_time & segments.all(_count_x_steps(x, batch, is_x_time) == periods)
        return SeriesSteps(periods, is_on)
    periods = _count_x_steps(x, batch, is_x_time)
    if not is_x_time.all():
        if key := batch.order or axis.index_years:
            fallback = count_elapsed_periods(key.values[batch.indexer], segments, key.time_dtype)
        elif isinstance(batch.indexer, slice):  # no row was dropped
            fallback = segments.diff(np.arange(len(values), dtype=np.float64))
        else:
            fallback = segments.diff(data.positions[batch.indexer]).astype(np.float64)
        periods = np.where(segments.repeat(is_x_time), periods, fallback)
    return SeriesSteps(periods, is_x_time)


def infer_x_frequency(data: ModelData, batch: Batch, steps: SeriesSteps) -> Frequency:
    """Infer each group's frequency of x. Its step is NaN where x does not measure the steps."""
    x, segments = data.xs.get_column(batch.x_index), batch.segments
    values = x.values[batch.indexer][segments.select(steps.is_x_time)[1]]
    return infer_frequency(
        values, Segments.from_sizes(segments.sizes * steps.is_x_time), x.time_dtype
    )


def _count_x_steps(x: Column, batch: Batch, mask: BoolArray) -> FloatArray:
    """Count the elapsed steps of `x` in the groups of `mask`. Other rows get NaN."""
    values = x.values[batch.indexer]
    periods, (segments, rows) = np.full(len(values), np.nan), batch.segments.select(mask)
    periods[rows] = count_elapsed_periods(values[rows], segments, x.time_dtype)
    return periods
