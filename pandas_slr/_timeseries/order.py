"""Sort keys: reading them from `on`, the index or a model key, and applying them within groups."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._columns.column import Column, Indexer, TimeDtype
from .._columns.dtypes import is_time_like, to_column
from .._columns.select import select_column
from .._columns.times import parse_times
from .._columns.variables import ResolvedColumn
from .._grouping.groups import Groups
from .._grouping.keys import KeyColumn
from .._grouping.segments import Segments
from .._grouping.sorting import argsort_segments, sort_by_group
from .._jit.parallel import map_chunks, split_chunks
from .._kernels.order import mark_decreasing_groups
from .._options.option import Options
from .._options.validation import is_bool
from .._typing import BoolArray
from .numeric_dates import is_year_range


class SortKey(NamedTuple):
    """The value by which each row is sorted. Missing values sort last."""

    name: Hashable
    values: NDArray[Any]
    missing: BoolArray | None
    time_dtype: TimeDtype | None

    @property
    def description(self) -> str:
        """The key's name in error messages."""
        return "the index" if self.name is None else repr(self.name)

    def to_column(self) -> Column:
        """Return the key as a Column."""
        return Column(self.name, self.values, self.missing, time_dtype=self.time_dtype)

    def validate_no_missing(self, rows: Indexer, required_by: str) -> None:
        """Raise a ValueError if the key is missing in any of `rows`."""
        if self.missing is not None and (count := int(self.missing[rows].sum())):
            raise ValueError(
                f"{required_by} requires a non-missing sort key, but {self.description} has "
                f"{count} missing values. Remove those rows with dropna."
            )


def to_sort_key(column: Column) -> SortKey:
    """Convert `column` to a sort key."""
    values, missing = column.values, column.is_missing()
    if column.values_lo is not None:  # Python integers that are too wide for any dtype
        values = np.unique(values + 1j * column.values_lo, return_inverse=True)[1]
    if not missing.any():
        return SortKey(column.name, values, None, column.time_dtype)
    sentinel = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else np.inf
    return SortKey(column.name, np.where(missing, sentinel, values), missing, column.time_dtype)


def has_on(options: Options) -> bool:
    """Return True if `on` names a variable, and so is neither None nor False."""
    return options.on is not None and not _is_false(options.on)


def _is_false(on: Any) -> bool:
    return is_bool(on) and not on


def resolve_sort_key(frame: pd.DataFrame, on: Any) -> SortKey | None:
    """Return the sort key from `on`, else from a time-like index; None for the frame's order."""
    if _is_false(on):
        return None
    column = get_index_times(frame) if on is None else read_on_column(frame, on)
    return to_sort_key(column) if column else None


def read_on_column(frame: pd.DataFrame, on: Any) -> Column:
    """Read the option `on`: times, ISO dates as text, numbers, or ordered categories."""
    if isinstance(on, ResolvedColumn):
        name, values = on.name, frame[on.column]
    else:
        name, values = select_column(frame, "on", on)
    column = _convert_sortable(name, values)
    if column is None:
        raise ValueError(
            f"on={name!r} must be time-like, numeric or an ordered categorical; got dtype "
            f"{values.dtype}. Convert it with pd.to_datetime, or to an ordered categorical."
        )
    return column


def read_time_key(key: KeyColumn) -> Column | None:
    """Read `key`, of `within` or `cluster`, as `on` would be read; return None if it cannot be."""
    return _convert_sortable(key.key.name, key.values)


def _convert_sortable(name: Hashable, values: pd.Series[Any]) -> Column | None:
    if getattr(values.dtype, "ordered", False) and not is_time_like(values):
        return Column(name, values.cat.codes.to_numpy(), values.isna().to_numpy())
    try:
        return to_column(name, values)
    except TypeError:
        time_dtype = TimeDtype("us", None, False)
    try:
        parse_times(values.iloc[:1].astype(object), time_dtype)  # fails early on other text
        return to_column(name, parse_times(values.astype(object), time_dtype))
    except (TypeError, ValueError):
        return None


def get_index_times(frame: pd.DataFrame) -> Column | None:
    """Return the index of `frame` if it is time-like, else its only time-like level, else None."""
    index = frame.index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    positions = [i for i, level in enumerate(levels) if is_time_like(level)]
    if len(positions) != 1:
        return None
    times = _read_index_level(index, positions[0])
    return times if times.time_dtype else None


def get_index_years(frame: pd.DataFrame) -> Column | None:
    """Return the only named index level of `frame` whose first value passes `is_year_range`.

    An unnamed index is never years, since a slice of a RangeIndex would qualify.
    """
    index = frame.index
    if not len(index):
        return None
    positions = []
    for i, name in enumerate(index.names):
        level = index.levels[i] if isinstance(index, pd.MultiIndex) else index
        if name is not None and level.dtype.kind in "iuf" and len(level):
            first = np.nan if pd.isna(level[0]) else level[0]
            if is_year_range(first, first):
                positions.append(i)
    return _read_index_level(index, positions[0]) if len(positions) == 1 else None


def _read_index_level(index: pd.Index[Any], position: int) -> Column:
    level = index.get_level_values(position) if isinstance(index, pd.MultiIndex) else index
    return to_column(level.name, pd.Series(level, copy=False))


def compute_row_positions(groups: Groups, n_rows: int, sort_key: SortKey | None) -> Column:
    """Return each row's position in `groups` sorted by `sort_key`; missing where that key is."""
    sorter = sort_by_group(groups, n_rows)
    if sort_key:
        sorter = sorter.sort_by_values(sort_key.values)
    segments, positions = Segments(sorter.offsets), np.zeros(n_rows, np.int64)
    positions[sorter.get_full_indexer()] = np.arange(sorter.n_rows) - segments.repeat(
        segments.starts
    )
    return Column("row", positions, sort_key.missing if sort_key else None)


def find_unsorted_groups(column: Column, groups: Groups) -> BoolArray:
    """Return, for each group, whether `column` decreases between two of its rows."""
    n_groups, n_rows = groups.labels.size, len(column.values)
    running_max, is_unsorted = np.full(n_groups, -np.inf), np.zeros(n_groups, np.bool_)

    def is_sorted(chunk: slice) -> bool:
        values = column.read(slice(max(chunk.start - 1, 0), chunk.stop))[0]
        return bool((values[1:] >= values[:-1]).all())

    if groups.codes is None and all(map_chunks(is_sorted, n_rows)):
        return is_unsorted
    for chunk in split_chunks(slice(0, n_rows)):
        values, codes = column.read(chunk)[0], groups.read(chunk)
        mark_decreasing_groups(values, codes, running_max, is_unsorted, estimated_cost=n_rows // 4)
    return is_unsorted


def sort_finite_values(
    column: Column, groups: Groups, mask: BoolArray | None = None, min_size: int = 0
) -> tuple[NDArray[Any], Segments]:
    """Return the finite values of `column`, sorted within groups, and a segment for each group.

    The segment of a group outside `mask`, or with fewer than `min_size` values, is empty.
    """
    sorter = sort_by_group(groups, len(column.values))
    rows, segments = sorter.get_full_indexer(), Segments(sorter.offsets)
    values = column.values[rows]
    is_finite = ~(column.is_missing(rows) | np.isinf(values))
    if not is_finite.all():
        finite_indices = np.flatnonzero(is_finite)
        values, segments = (
            values[finite_indices],
            Segments(finite_indices.searchsorted(segments.offsets)),
        )
    is_selected = (segments.sizes >= min_size) & (True if mask is None else mask)
    if not is_selected.all():
        values = values[segments.repeat(is_selected)]
        segments = Segments.from_sizes(segments.sizes * is_selected)
    order = argsort_segments(segments.offsets, values)
    return values if order is None else values[order], segments
