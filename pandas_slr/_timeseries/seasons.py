"""The option `season`: the season and the cycle of any value of x."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._columns.column import NAT, Column, TimeDtype
from .._columns.times import DAY, get_int_times, to_times
from .._grouping.groups import Groups
from .._grouping.keys import Key, KeyColumn
from .._grouping.segments import Segments
from .._jit.parallel import CHUNK_SIZE, map_chunks, thread_map
from .._typing import BoolArray, FloatArray, IntArray
from .calendars import BUSINESS_DAYS
from .deferred import run_or_defer_check, validate_majority
from .frequency import MIN_EVENLY_SPACED_VALUES, Frequency, concatenate_frequencies, infer_frequency
from .grid import get_max_outliers
from .numeric_dates import is_year_range, validate_no_date_codes
from .order import sort_finite_values

SEASONS_PER_CYCLE = {"month": 12, "quarter": 4, "weekday": 7, "hour": 24}
_THURSDAY = 3  # the weekday of 1970-01-01, with Monday as 0
_MIN_MONTH_DAYS = 28
# In steps: a value that is further from a whole position has no clear season.
_MAX_POSITION_ERROR = 0.3


class Seasons(NamedTuple):
    """The option `season` and, if that is a number of steps, the frequency of x in each group."""

    season: str | int
    frequency: Frequency | None = None

    @property
    def period(self) -> int:
        """The number of seasons in a cycle."""
        return SEASONS_PER_CYCLE[self.season] if isinstance(self.season, str) else self.season

    def to_period_ordinal(
        self, indices: IntArray, values: NDArray[Any], time_dtype: TimeDtype | None
    ) -> FloatArray:
        """Count the seasons that have elapsed at each of `values`; NaN where it is missing.

        `values` are numbers or int64 values of `time_dtype`, and `indices` are their series in
        `frequency`. `divmod(ordinal, period)` is the cycle and the season.
        """
        if self.frequency is not None:
            steps = np.rint(self.frequency.to_position(indices, values, time_dtype))
            return np.where(np.isfinite(steps), steps, np.nan)
        assert time_dtype
        codes, int_times = pd.factorize(values)  # calendars are slow, and groups share their times
        if not time_dtype.is_duration:
            int_times = to_times(time_dtype, int_times).tz_localize(None).asi8
        unit = {"weekday": "D", "hour": "h"}.get(str(self.season), "M")
        ordinals = int_times.view(f"M8[{time_dtype.unit}]").astype(f"M8[{unit}]").astype(np.int64)
        if self.season == "quarter":
            ordinals //= 3
        elif self.season == "weekday":
            ordinals += _THURSDAY
        return np.where(int_times == NAT, np.nan, ordinals)[codes]


class RowSeasons(NamedTuple):
    """The result of `Seasons.to_period_ordinal` for each row."""

    seasons: Seasons
    ordinals: FloatArray

    def to_key(self) -> KeyColumn:
        """Return each row's season, from 0, as a key like that of `within`."""
        missing, season = np.isnan(self.ordinals), self.seasons.season
        codes = np.where(missing, 0, self.ordinals).astype(np.int64) % self.seasons.period
        key = Key(season if isinstance(season, str) else "season", parameter_name="season")
        return KeyColumn(key, pd.Series(pd.arrays.IntegerArray(codes, missing), copy=False))


def assign_seasons(season: str | int, x: Column, groups: Groups, is_position: bool) -> RowSeasons:
    """Compute each row's `season` from `x`, or raise a ValueError if `x` has no such seasons.

    `is_position` means that `x` already counts steps, as with `x=None`.
    """
    if isinstance(season, str):
        x = x.cast_all_missing_to_time()
        _validate_calendar_season(season, x)
        seasons = Seasons(season)
    elif is_position:
        row_counts = Segments.from_sizes(np.full(groups.labels.size, 2))
        positions = np.tile([0, 1], groups.labels.size)
        seasons = Seasons(season, infer_frequency(positions, row_counts, None))
    else:
        seasons = Seasons(season, _infer_even_frequency(season, x, groups))
    values = get_int_times(x) if x.time_dtype else x.read(slice(None))[0]
    ordinals = np.full(len(values), np.nan)

    def fill_chunk(chunk: slice) -> None:
        codes = np.maximum(groups.read(chunk), 0)
        ordinals[chunk] = seasons.to_period_ordinal(codes, values[chunk], x.time_dtype)

    if groups.labels.size:
        map_chunks(fill_chunk, len(values))
    return RowSeasons(seasons, ordinals)


def compute_step_positions(period: int, times: Column, groups: Groups) -> Column:
    """Return the x of `x=None` under `season=period`: steps of `times` since each group's first."""
    ordinals = assign_seasons(period, times, groups, is_position=False).ordinals
    missing = np.isnan(ordinals)
    positions = np.where(missing, 0, ordinals).astype(np.int64)
    return Column("row", positions, missing if missing.any() else None)


def _validate_calendar_season(season: str, x: Column) -> None:
    if x.time_dtype is None or (x.time_dtype.is_duration and season != "hour"):
        validate_no_date_codes(x, f"season={season!r}")
        raise ValueError(
            f"season={season!r} requires dates, but x={x.name!r} contains "
            f"{'durations' if x.time_dtype else 'numbers'}. Pass the number of steps in a cycle, "
            f"such as season={SEASONS_PER_CYCLE[season]}, or convert x with pd.to_datetime."
        )
    if season == "weekday":
        days = np.unique(pd.unique(get_int_times(x)) // (DAY * 10**9 // x.time_dtype.resolution_ns))
        run_or_defer_check("weekday", partial(_validate_submonthly, x.name), days)


def _validate_submonthly(name: Hashable, partial_days: list[IntArray]) -> None:
    days = np.unique(np.concatenate(partial_days))
    if len(days) >= MIN_EVENLY_SPACED_VALUES and np.diff(days).min() >= _MIN_MONTH_DAYS - 1:
        raise ValueError(
            f"season='weekday' requires daily data, but the dates of x {name!r} are at least a "
            "month apart. Use season='month' or season='quarter'."
        )


def _infer_even_frequency(period: int, times: Column, groups: Groups) -> Frequency:
    """Infer the frequency of `times` in each of `groups`, with a step of NaN where it is uneven.

    Raise a ValueError if over half of the groups are uneven, as `_validate_even_steps` counts them.
    """
    validate_no_date_codes(times, f"season={period}")
    values, segments = _drop_duplicates(*sort_finite_values(times, groups))
    if times.time_dtype is None and values.dtype.kind != "f":
        values = values.astype(np.float64)

    def infer_chunk(bounds: tuple[int, int]) -> tuple[Frequency, BoolArray]:
        offsets = segments.offsets[bounds[0] : bounds[1] + 1]
        chunk_values, chunk = values[offsets[0] : offsets[-1]], Segments(offsets - offsets[0])
        frequency = infer_frequency(chunk_values, chunk, times.time_dtype)
        return frequency, _has_even_steps(period, chunk_values, chunk, times.time_dtype, frequency)

    split_indices = np.unique(
        segments.starts.searchsorted(np.arange(CHUNK_SIZE, len(values), CHUNK_SIZE))
    )
    chunks = list(itertools.pairwise([0, *split_indices, segments.n_segments]))
    frequencies, masks = zip(*thread_map(infer_chunk, chunks), strict=True)
    frequency, is_uneven = concatenate_frequencies(frequencies), ~np.concatenate(masks)
    description = "the index" if times.name is None else repr(times.name)
    remedy = (
        "Pass a calendar season, such as season='month' or season='weekday'."
        if times.time_dtype
        else "If its values stand for dates, convert them with pd.to_datetime. If a column holds "
        "each row's season, pass it as within."
    )
    message = f"season={period} counts time steps, but {description} has uneven steps. {remedy}"
    votes = [
        ((is_uneven & mask).sum(), mask.sum())
        for mask in (segments.sizes >= MIN_EVENLY_SPACED_VALUES, segments.sizes > 2)
    ]
    run_or_defer_check(message, partial(_validate_even_steps, message), votes)
    return frequency._replace(step=np.where(is_uneven, np.nan, frequency.step))


def _validate_even_steps(message: str, partial_votes: list[Any]) -> None:
    """Raise ValueError(`message`) if over half of the groups in `partial_votes` are uneven.

    The groups with at least `MIN_EVENLY_SPACED_VALUES` values are counted or, if there are none,
    those with at least 3.
    """
    long_votes, all_votes = np.sum(partial_votes, axis=0)
    validate_majority(message, [long_votes if long_votes[1] else all_votes])


def _has_even_steps(
    period: int,
    values: NDArray[Any],
    segments: Segments,
    time_dtype: TimeDtype | None,
    frequency: Frequency,
) -> BoolArray:
    """Return, for each segment of distinct `values`, whether its seasons can be counted."""
    ids, grid, n_segments = segments.segment_ids, frequency.grid, segments.n_segments
    positions = frequency.to_position(ids, values, time_dtype)
    steps = np.rint(positions)
    error_count = np.bincount(ids, np.abs(positions - steps) > _MAX_POSITION_ERROR, n_segments)
    # A weekend row among business days belongs to no season.
    allows_outliers = (frequency.calendars.kind != BUSINESS_DAYS) | (grid.step > 1)
    is_even = error_count <= get_max_outliers(segments.sizes) * (allows_outliers & grid.is_regular)
    if time_dtype is None:
        is_years = np.bincount(ids, ~is_year_range(values, values), n_segments) == 0
        is_short = segments.sizes < MIN_EVENLY_SPACED_VALUES
        is_even &= grid.is_regular & ((2 * grid.unit_count > grid.diff_count) | is_years | is_short)
    is_even &= 3 * _count_rows_in_shifted_cycles(period, steps, segments) <= segments.sizes
    return is_even | (segments.sizes == 0)


def _count_rows_in_shifted_cycles(period: int, steps: FloatArray, segments: Segments) -> FloatArray:
    """Count each segment's rows in which `period` counts rows, and not steps.

    With a recurring closure that no calendar describes, such as a Sunday-to-Thursday week, the rows
    form equal blocks. If the block size divides `period` but the block interval does not, the
    seasons would shift at every closure.
    """
    is_block_start = np.diff(steps, prepend=np.nan) != 1
    is_block_start[segments.starts[segments.sizes > 0]] = True
    starts = np.flatnonzero(is_block_start)
    sizes, intervals = np.diff(starts), np.diff(steps[starts])
    is_shifted = (sizes > 1) & (period % sizes == 0) & (period % intervals > 0)
    is_shifted[1:] &= (sizes[1:] == sizes[:-1]) & (intervals[1:] == intervals[:-1])
    is_shifted[:1] = False
    ids = segments.offsets.searchsorted(starts[:-1], side="right") - 1
    return np.bincount(ids, sizes * is_shifted, segments.n_segments).astype(np.float64)


def _drop_duplicates(sorted_values: NDArray[Any], segments: Segments) -> tuple[Any, Segments]:
    is_new = np.ones(len(sorted_values), np.bool_)
    is_new[1:] = sorted_values[1:] != sorted_values[:-1]
    is_new[segments.starts[segments.sizes > 0]] = True
    return sorted_values[is_new], Segments(np.flatnonzero(is_new).searchsorted(segments.offsets))
