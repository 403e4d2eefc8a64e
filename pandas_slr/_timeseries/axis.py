"""The time axis of a call, which every order-dependent computation shares.

`on`, a time-like x and a time-like index sort the rows. Numbers, such as years, are only inferred
to be times, so they never reorder the rows: if the frame's order contradicts them, it is ambiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._caching import cached_property
from .._columns.column import Column
from .._columns.select import has_label
from .._grouping.groups import Groups
from .._grouping.keys import KeyColumn
from .._grouping.segments import Segments
from .._jit.parallel import map_chunks
from .._typing import BoolArray, FloatArray, IntArray
from .deferred import run_or_defer_check, validate_majority
from .frequency import MIN_EVENLY_SPACED_VALUES, is_evenly_spaced
from .numeric_dates import has_dense_years, infer_is_years, tabulate_years, validate_no_date_codes
from .order import (
    SortKey,
    find_unsorted_groups,
    get_index_years,
    read_time_key,
    sort_finite_values,
    to_sort_key,
)

_MIN_ROWS_TO_SAMPLE = 20_000
_SAMPLED_GROUPS = 15
# A random sample of a fraction s of n evenly spaced values has about n·s² adjacent pairs, whose
# differences are equal and minimal. Samples are sized to expect 150, and must have 16.
_EXPECTED_ADJACENT_PAIRS, _MIN_ADJACENT_PAIRS = 150, 16


@dataclass
class NumericTimes:
    """A numeric column that may be a time: years, or an evenly spaced index in each group."""

    column: Column
    groups: Groups
    # False for the frame's index, where evenly spaced numbers are usually row labels.
    allows_any_step: bool = True

    @cached_property
    def is_unsorted(self) -> BoolArray:
        """For each group, whether the column decreases somewhere in the frame's order."""
        return find_unsorted_groups(self.column, self.groups)

    @cached_property
    def is_time(self) -> BoolArray:
        """For each group, whether the column is a time, judged by all rows that have a value."""
        is_time = np.zeros(self.groups.labels.size, np.bool_)
        if self.allows_any_step:
            mask = ~self.is_unsorted if self._is_ruled_out else ~is_time
            if mask.any():
                is_time = is_evenly_spaced(*self._sort_long_groups(mask))
        return is_time | infer_is_years(self.column, affects_result=not is_time.all())

    @cached_property
    def has_repeats(self) -> BoolArray:
        """For each group, whether the column is a time that has a duplicate."""
        is_years = tabulate_years(self.column) is not None
        if not is_years and (self._is_ruled_out or not self.allows_any_step):
            return np.zeros(self.groups.labels.size, np.bool_)
        min_size = 0 if is_years else MIN_EVENLY_SPACED_VALUES
        has_ties = _find_ties(*sort_finite_values(self.column, self.groups, None, min_size))
        return has_ties & self.is_time if has_ties.any() else has_ties

    @property
    def is_ambiguous(self) -> bool:
        """Whether the column is a time by which the rows are not sorted."""
        if not (self.is_time & self.is_unsorted).any():
            return False
        count, total = self._count_votes(self.is_unsorted)
        return bool(self.is_time.all()) or 2 * count > total

    def validate_order(self, frame: pd.DataFrame, required_by: str, allow_repeats: bool) -> None:
        """Raise a ValueError naming `required_by` if `column` is a time and is unsorted.

        Unless it holds years, it is a time if over half of the unsorted groups with at least
        `MIN_EVENLY_SPACED_VALUES` values are evenly spaced. `allow_repeats` exempts the groups in
        which it repeats.
        """
        years = tabulate_years(self.column)
        if years is None and self._is_ruled_out:
            is_unsorted, votes = True, (0, self.groups.labels.size)
        else:
            mask = self.is_unsorted & ~self.has_repeats if allow_repeats else self.is_unsorted
            is_unsorted, votes = bool(mask.any()), self._count_votes(mask)
        name = self.column.name
        on = f"on={name!r}" if has_label(frame, name) else "the values of x as on"
        message = (
            f"{required_by} depends on the row order, but the rows are not sorted by {name!r}, "
            f"which looks like a time. Pass {on} to sort by it, or on=False to keep the frame's "
            "order. If it has repeated times because several series are stacked, pass their key "
            "as by."
        )
        run_or_defer_check(message, partial(_validate_sorted, message), (years, is_unsorted, votes))

    def _count_votes(self, mask: BoolArray) -> tuple[int, int]:
        """Return the evenly spaced and total counts of the groups in `mask`.

        Groups with fewer than `MIN_EVENLY_SPACED_VALUES` values are not counted.
        """
        if not (self.allows_any_step and mask.any()):
            return 0, 0
        values, segments = self._sort_long_groups(mask)
        return int(is_evenly_spaced(values, segments).sum()), int((segments.sizes > 0).sum())

    def _sort_long_groups(self, mask: BoolArray) -> tuple[FloatArray, Segments]:
        return sort_finite_values(self.column, self.groups, mask, MIN_EVENLY_SPACED_VALUES)

    @cached_property
    def _is_ruled_out(self) -> bool:
        """Whether a sample shows that `column` is unsorted and not evenly spaced.

        False if it has at most `_MIN_ROWS_TO_SAMPLE` rows.
        """
        n_rows, n_groups = len(self.column.values), self.groups.labels.size
        if n_rows <= _MIN_ROWS_TO_SAMPLE or not n_groups:
            return False
        rng = np.random.default_rng(0)
        sampled_groups = rng.choice(n_groups, min(n_groups, _SAMPLED_GROUPS), replace=False)
        rows, fraction = _sample_rows(self.groups, sampled_groups, n_rows, rng)
        codes, values = self.groups.read(rows), self.column.read(rows)[0]
        uneven_count = 0
        for group in sampled_groups:
            sample = values[(codes == group) & np.isfinite(values)]
            if len(sample) >= MIN_EVENLY_SPACED_VALUES and (sample[1:] < sample[:-1]).any():
                if _is_possibly_evenly_spaced(np.sort(sample), fraction):
                    return False
                uneven_count += 1
        return 2 * uneven_count > len(sampled_groups)


@dataclass
class TimeAxis:
    """The row order and the times of a call, for one x."""

    frame: pd.DataFrame
    # From `on`, a time-like x or a time-like index.
    explicit_key: SortKey | None
    # x if it holds numbers or durations; None if it holds dates or positions, or is differenced.
    numeric_x: NumericTimes | None
    # Without an explicit key or `on=False`: the columns that may be the time.
    candidates: Sequence[NumericTimes]
    # The numbers on which steps would be counted.
    step_column: Column | None

    @cached_property
    def sort_key(self) -> SortKey | None:
        """The key that sorts the rows, and whose ties are repeated times; None for no sorting.

        Inferred times are the key only if they repeat. Otherwise, see `validate_order`.
        """
        for candidate in self.candidates:
            if candidate.has_repeats.any():
                return to_sort_key(candidate.column)
        return self.explicit_key

    @cached_property
    def index_years(self) -> SortKey | None:
        """The index, if it holds years that are a candidate for the time."""
        for candidate in self.candidates:
            if candidate is not self.numeric_x and candidate.is_time.all():
                return to_sort_key(candidate.column)
        return None

    def validate_order(self, required_by: str, allow_repeats: bool = False) -> None:
        """Raise a ValueError if the rows are not sorted by an inferred time.

        `allow_repeats` exempts the groups in which it repeats, for a caller that sums by time.
        """
        for candidate in self.candidates:
            candidate.validate_order(self.frame, required_by, allow_repeats)

    def validate_steps(self, required_by: str) -> None:
        """Raise a ValueError naming `required_by` if `step_column` holds date codes."""
        if column := self.step_column:
            validate_no_date_codes(column, required_by)
        self.step_column = None  # each batch calls this, and one check suffices


def resolve_time_axis(
    frame: pd.DataFrame, x: Column | None, groups: Groups, on: Any, explicit_key: SortKey | None
) -> TimeAxis:
    """Resolve the time axis from `on`, else a time-like x, else a time-like index, else numbers.

    Parameters
    ----------
    x : Column or None
        None if x is the row position, or has been differenced.
    explicit_key : SortKey or None
        The result of `resolve_sort_key(frame, on)`.
    """
    sort_key = to_sort_key(x) if x and x.time_dtype and on is None else explicit_key
    is_numeric = x is not None and (x.time_dtype is None or x.time_dtype.is_duration)
    numeric_x = NumericTimes(x, groups) if x and is_numeric else None
    candidates = []
    if sort_key is None and on is None:
        if numeric_x:
            candidates.append(numeric_x)
        years = get_index_years(frame)
        if years and not (x and x.name == years.name):
            candidates.append(NumericTimes(years, groups, allows_any_step=False))
    step_column = sort_key.to_column() if sort_key and on is not None else x
    return TimeAxis(frame, sort_key, numeric_x, candidates, step_column)


def resolve_panel_times(keys: Sequence[KeyColumn], series: Groups) -> Column | None:
    """Return the key that is the time of a panel that `diff` reads in the frame's order.

    `keys` are those of `within` and `cluster`; the first defines `series`. Another key is the time
    if `on` would accept it and over half of `series` have no duplicate of it. Raises a ValueError
    if the rows are not sorted by it, or if the first key is the time.
    """
    panel_times, has_dates = None, False
    for key in keys[1:]:
        if key is keys[0] or (times := read_time_key(key)) is None:
            continue
        has_dates = has_dates or _has_dates(times)
        is_unsorted = find_unsorted_groups(times, series)
        mask = is_unsorted if is_unsorted.any() else ~is_unsorted
        is_unique = ~_find_ties(*sort_finite_values(times, series, mask))
        message = (
            f"diff=True depends on the row order, but the rows are not sorted by {times.name!r}. "
            f"Pass on={times.name!r} to sort by it, or on=False to keep the frame's order."
        )
        votes = (is_unique & is_unsorted).sum(), is_unsorted.sum()
        run_or_defer_check(message, partial(validate_majority, message), votes)
        if panel_times is None and 2 * is_unique.sum() > len(is_unique) and not is_unsorted.any():
            panel_times = times
    if not has_dates and any(key is not keys[0] for key in keys):
        _validate_series_key(keys[0])
    return panel_times


def _validate_series_key(key: KeyColumn) -> None:
    """Raise a ValueError if `key`, the first of `within`, which defines the series, is a time."""
    times = read_time_key(key)
    if times and (getattr(key.values.dtype, "ordered", False) or _has_dates(times)):
        raise ValueError(
            f"diff=True takes differences within the first key of within, but {times.name!r} is a "
            f"time. List the unit first and pass on={times.name!r}, or pass on=False to difference "
            f"the rows of each {times.name!r} in the frame's order."
        )


def _has_dates(times: Column) -> bool:
    return times.time_dtype is not None or infer_is_years(times, affects_result=False)


def _validate_sorted(message: str, partial_results: list[Any]) -> None:
    year_tables, is_unsorted, votes = zip(*partial_results, strict=True)
    if any(is_unsorted) and has_dense_years(year_tables):
        raise ValueError(message)
    validate_majority(message, list(votes))


def _find_ties(sorted_values: Any, segments: Segments) -> BoolArray:
    """Return, for each of `segments`, whether its `sorted_values` have a duplicate."""
    is_tie = np.append(False, sorted_values[1:] == sorted_values[:-1])
    is_tie[segments.starts[segments.sizes > 0]] = False
    return np.diff(np.flatnonzero(is_tie).searchsorted(segments.offsets)) > 0


def _sample_rows(
    groups: Groups, sampled_groups: IntArray, n_rows: int, rng: np.random.Generator
) -> tuple[IntArray, float]:
    """Return a random sample of `n_rows`, and the fraction of each group's rows that is returned.

    If `_EXPECTED_ADJACENT_PAIRS` per group require a fraction of 0.05 or more, return all rows of
    `sampled_groups` instead.
    """
    fraction = np.sqrt(_EXPECTED_ADJACENT_PAIRS * groups.labels.size / n_rows)
    if fraction < 0.05:
        rows = np.sort(rng.integers(0, n_rows, int(fraction * n_rows)))
        return rows[np.diff(rows, prepend=-1) > 0], fraction
    is_sampled = np.zeros(groups.labels.size + 1, np.bool_)
    is_sampled[sampled_groups] = True
    chunk_rows = map_chunks(
        lambda chunk: chunk.start + np.flatnonzero(is_sampled[groups.read(chunk)]), n_rows
    )
    return np.concatenate(chunk_rows), 1.0


def _is_possibly_evenly_spaced(sorted_sample: FloatArray, fraction: float) -> bool:
    """Return False if `sorted_sample`, `fraction` of a group's values, rules out even spacing."""
    if fraction == 1:
        return bool(is_evenly_spaced(sorted_sample, Segments(np.array([0, len(sorted_sample)])))[0])
    diffs = np.sort(np.diff(sorted_sample))
    expected_pairs = len(sorted_sample) * fraction
    duplicate_count = np.count_nonzero(diffs == 0)
    if duplicate_count > 2 + expected_pairs / 5:  # four times the number that outliers can give
        return False
    if expected_pairs < _EXPECTED_ADJACENT_PAIRS / 2:
        return True
    diffs = diffs[duplicate_count:]
    return bool(diffs[_MIN_ADJACENT_PAIRS] <= 1.25 * diffs[1])
