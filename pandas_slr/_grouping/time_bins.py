"""Compute the bins of a `pd.Grouper(freq=...)` without sorting the frame."""

from __future__ import annotations

import bisect
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._columns.column import NAT
from .._columns.dtypes import to_column
from .._columns.times import get_int_times, to_times
from .._jit.parallel import map_chunks
from .._typing import IntArray

# A long array of times is divided into about 2**16 equal buckets.
_BUCKET_BITS = 16
# Below eight rows per bucket, sorting is as fast.
_MIN_ROWS_FOR_BUCKETS = 8 * 2**_BUCKET_BITS


def to_time_array(name: Hashable, values: pd.Series[Any]) -> Any:
    """Convert time-like `values` to a pandas array of datetimes, timedeltas or Periods."""
    if isinstance(values.dtype, pd.PeriodDtype):
        return values.array
    column = to_column(name, values).cast_all_missing_to_time()
    if column.time_dtype is None:
        source = "the index" if name is None else f"key={name!r}"
        raise TypeError(
            f"pd.Grouper(freq=...) requires times, but {source} has dtype {values.dtype}. "
            "Pass a datetime column as key, or convert it with pd.to_datetime."
        )
    return to_times(column.time_dtype, get_int_times(column)).array


def bin_times(times: Any, grouper: Any) -> pd.Categorical:
    """Return the `grouper` bin of each of `times`, with pandas' labels and empty bins included."""
    if len(times) < _MIN_ROWS_FOR_BUCKETS or times.asi8.max() == NAT:  # NaT is the least integer
        return _bin_by_sorting(times, grouper)
    return _bin_by_buckets(times, grouper)


def _bin_by_buckets(times: Any, grouper: Any) -> pd.Categorical:
    """Bin `times` by `grouper`, with a lookup in a uniform grid of about 2**`_BUCKET_BITS` buckets.

    Only the bucket edges, and the times in buckets that cross a bin edge, must be sorted.
    """
    int_times = times.asi8
    earliest = int(int_times.min(where=int_times != NAT, initial=np.iinfo(np.int64).max))
    latest = int(int_times.max())
    # A bucket spans 2**shift time units.
    shift = max((latest - earliest).bit_length() - _BUCKET_BITS, 0)
    first_bucket = earliest >> shift

    def bin_int_times(int_values: IntArray) -> pd.Categorical:
        time_values = times.take(np.zeros(len(int_values), np.intp))  # a new array of this dtype
        time_values.asi8[:] = int_values
        return _bin_by_sorting(time_values, grouper)

    starts = np.arange(first_bucket, (latest >> shift) + 1, dtype=np.int64) << shift
    edges = bin_int_times(np.append(np.maximum(starts, earliest), latest))
    bin_of_bucket = np.where(edges.codes[:-1] == edges.codes[1:], edges.codes[1:], -1)

    def look_up_chunk(chunk: slice) -> Any:
        codes = bin_of_bucket.take((int_times[chunk] >> shift) - first_bucket, mode="clip")
        return np.where(int_times[chunk] == NAT, -1, codes)

    codes = np.concatenate(map_chunks(look_up_chunk, len(int_times)))
    unresolved = np.flatnonzero(codes < 0)
    # The two extremes go first, because pandas derives the bin edges from them.
    codes[unresolved] = bin_int_times(np.append([earliest, latest], int_times[unresolved])).codes[
        2:
    ]
    return pd.Categorical.from_codes(codes, dtype=edges.dtype, validate=False)


def _bin_by_sorting(times: Any, grouper: Any) -> pd.Categorical:
    """Count the sorted `times` per bin of `grouper`, and derive the bin codes from the counts."""
    int_times = times.asi8
    present = int_times != NAT
    if not present.any():
        return pd.Categorical.from_codes(np.full(len(int_times), -1), pd.Index(times[:0]))
    is_sorted = bool(present[0] and (int_times[1:] >= int_times[:-1]).all())
    if is_sorted:
        ordered = times
    else:
        ordered = times[present]  # a copy
        ordered.asi8.sort()
    counts = _count_in_bins(pd.Index(ordered, copy=False), grouper)
    sizes = counts.to_numpy()
    # -1 for NaT and then each bin's number, in the narrowest dtype that holds them.
    bin_codes = np.arange(-1, len(sizes), dtype=np.min_scalar_type(-len(sizes) - 1))
    if is_sorted:
        codes = np.repeat(bin_codes[1:], sizes)
    else:
        # A time is in the last bin whose first time is no later. An empty bin repeats the next
        # bin's first time, so no row lands in it, and NaT comes before every bin.
        first_times = ordered.asi8[np.minimum(sizes.cumsum() - sizes, len(ordered) - 1)]
        first_times = first_times[: np.flatnonzero(sizes)[-1] + 1]
        codes = np.concatenate(
            map_chunks(
                lambda chunk: bin_codes[first_times.searchsorted(int_times[chunk], "right")],
                len(int_times),
            )
        )
    return pd.Categorical.from_codes(codes, counts.index, validate=False)


def _count_in_bins(times: Any, grouper: Any) -> pd.Series[int]:
    """Count the sorted `times` in each bin of `grouper`, as `resample` does.

    `resample` fails on a day whose midnight is skipped by daylight saving time. So bins of a day
    or longer are computed in wall time, and shorter ones start at the first day's first instant.
    """
    tz, freq, origin = getattr(times, "tz", None), grouper.freq, grouper.origin

    def localize_times(wall_times: Any) -> Any:
        return wall_times.tz_localize(tz, ambiguous=True, nonexistent="shift_forward")

    starts_at_local_midnight = tz is not None and origin == "start_day"
    follows_calendar = isinstance(freq, pd.offsets.Day) or not isinstance(freq, pd.offsets.Tick)
    uses_wall_time = starts_at_local_midnight and follows_calendar
    if uses_wall_time:
        # Labelled as UTC, because pandas 3 bins naive times by other rules, such as for `offset`.
        times = times.tz_localize(None).tz_localize("UTC")
    elif starts_at_local_midnight:
        origin = localize_times(times[0].tz_localize(None).normalize())
    rows = pd.Series(np.zeros(len(times), np.int8), times)
    counts = rows.resample(
        freq, closed=grouper.closed, label=grouper.label, origin=origin, offset=grouper.offset
    ).size()
    if uses_wall_time:
        return counts.set_axis(localize_times(pd.DatetimeIndex(counts.index).tz_localize(None)))
    return counts


def bin_new_times(times: Any, span: Any, grouper: Any) -> pd.Series[Any]:
    """Return the label of the fitted bin that contains each of `times`.

    `span` holds the minimum and maximum of the fitted times. A time outside the fitted bins gets
    the label 0, which matches no bin. It is not passed to pandas, because it could shift the bins,
    which start at the first day, or make pandas allocate millions of them.
    """
    new = pd.Series(times)
    if not len(span):
        return new

    def bin_with_span(rows: pd.Series[Any]) -> pd.Series[Any]:
        """Return the bin labels of `span`, followed by those of `rows`."""
        bins = bin_times(pd.concat([pd.Series(span), rows]).array, grouper)
        return pd.Series(bins.categories.array.take(bins.codes, allow_fill=True))

    end_labels = bin_with_span(new.iloc[:0])

    def find_end_bin_extreme(outside_times: pd.Series[Any], end: int) -> Any:
        """Return the most extreme of `outside_times` in the first (`end` = 0) or last (-1) bin.

        Return `span[end]` if none is in that bin.
        """
        candidates = outside_times.drop_duplicates().sort_values(ascending=end != 0)

        def is_outside_end_bin(i: int) -> bool:
            labels = bin_with_span(candidates.iloc[[i]])
            return labels.tolist() != [*end_labels, end_labels.iloc[end]]

        n_inside = bisect.bisect_left(range(len(candidates)), True, key=is_outside_end_bin)
        return candidates.iloc[n_inside - 1] if n_inside else span[end]

    nearby_times = _select_times_near_span(new, span, grouper.freq)
    inside = new.between(
        find_end_bin_extreme(nearby_times[nearby_times < span[0]], 0),
        find_end_bin_extreme(nearby_times[nearby_times > span[-1]], -1),
    )
    bin_labels = bin_with_span(new.where(inside)).iloc[len(span) :].reset_index(drop=True)
    return bin_labels if inside.all() else bin_labels.astype(object).where(inside | new.isna(), 0)


def _select_times_near_span(times: pd.Series[Any], span: Any, freq: Any) -> pd.Series[Any]:
    """Drop the `times` more than `3 * freq` outside `span`, which cannot be in a fitted bin."""
    if isinstance(times.dtype, pd.PeriodDtype):
        return times
    first, last = span
    if times.dtype.kind == "M":  # naive arithmetic cannot hit a nonexistent time
        first, last = first.tz_localize(None), last.tz_localize(None)
    margin_before = first - (first - 3 * freq)
    margin_after = (last + 3 * freq) - last
    return times[times.between(span[0] - margin_before, span[-1] + margin_after)]
