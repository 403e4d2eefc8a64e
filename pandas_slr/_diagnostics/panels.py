"""Detect a panel: entities, such as firms, observed at common and evenly spaced times."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._grouping.segments import Segments
from .._timeseries.frequency import infer_frequency
from .._typing import IntArray
from .candidate_columns import HEAD_ROW_COUNT, CandidateColumn

_MAX_TIME_CANDIDATES = 3


def find_time_column(
    entity: CandidateColumn, columns: Sequence[CandidateColumn]
) -> CandidateColumn | None:
    """Return the column that forms a panel index with `entity`. Dates and years go first."""
    rows = _get_largest_level_rows(entity)
    for column in sorted(columns, key=lambda column: not column.is_calendar):
        if column is entity or not _is_time_candidate(
            column, rows, 2 * len(entity.codes) / entity.n_levels
        ):
            continue
        if _is_evenly_spaced(column) and _is_panel_index(entity, column):
            return column
    return None


def find_integer_entities(columns: Sequence[CandidateColumn]) -> list[CandidateColumn]:
    """Return the non-contiguous integer `columns` that may be the entities of a panel.

    Each forms a panel index with dates, with years, or with a contiguous key of fewer levels.
    """
    candidates = [c for c in columns if c.kind == "integer" and not c.is_key and not c.is_calendar]
    times = [c for c in columns if c.is_calendar and not c.head.is_unique]
    times += [c for c in columns if c.kind == "integer" and c.is_key and not c.is_calendar]
    if not candidates:
        return []
    for time in filter(_is_evenly_spaced, times[:_MAX_TIME_CANDIDATES]):
        rows = _get_largest_level_rows(time)
        entities = [c for c in candidates if _are_distinct(c, rows) and _is_panel_index(c, time)]
        if entities := [c for c in entities if time.is_calendar or c.n_levels > time.n_levels]:
            return entities
    return []


def _are_distinct(column: CandidateColumn, rows: IntArray) -> bool:
    values = column.values.iloc[rows]
    return (
        values.astype(str) if values.dtype == object else values
    ).is_unique  # objects may be unhashable


def _get_largest_level_rows(column: CandidateColumn) -> IntArray:
    """Return the indices of up to `HEAD_ROW_COUNT` rows of the most frequent level of `column`."""
    counts = np.bincount(column.codes, minlength=2)
    return np.flatnonzero(column.codes == 1 + counts[1:].argmax())[:HEAD_ROW_COUNT]


def _is_time_candidate(
    column: CandidateColumn, entity_rows: IntArray, max_time_count: float
) -> bool:
    """Return True if `column` can be a time and is distinct in `entity_rows`.

    Floats must span less than `4 * max_time_count` times their smallest difference.
    """
    if column.kind == "other":
        return False
    if column.kind == "categorical" and not (column.has_dates or column.values.dtype == "category"):
        return False
    if column.kind == "float":
        values = column.values.iloc[entity_rows]
        diffs = np.diff(np.sort(values.to_numpy(np.float64, na_value=np.nan)))
        return bool(len(diffs) and diffs.sum() < 4 * max_time_count * diffs.min())
    return _are_distinct(column, entity_rows)


def _is_evenly_spaced(column: CandidateColumn) -> bool:
    """Return True if over half of the differences between the levels of `column` are one step."""
    if column.numeric_levels is None or len(column.numeric_levels) < 2:
        return False
    levels = np.sort(column.numeric_levels)
    grid = infer_frequency(levels, Segments(np.array([0, len(levels)])), None).grid
    return bool(2 * grid.unit_count[0] > grid.diff_count[0])


def _is_panel_index(entity: CandidateColumn, time: CandidateColumn) -> bool:
    """Return True if (`entity`, `time`) is unique, and covers at least half of their product."""
    # Screen the head first, since factorizing a column of distinct values is slow.
    max_cells = 2 * len(entity.values)
    if entity.head.nunique() * time.head.nunique() > max_cells:
        return False
    has_both = (entity.codes > 0) & (time.codes > 0)
    entities, times = (_compress_codes(column.codes[has_both]) for column in (entity, time))
    n_entities, n_times = entities.max(initial=-1) + 1, times.max(initial=-1) + 1
    if min(n_entities, n_times) < 2 or 2 * len(entities) < n_entities * n_times:
        return False
    return bool(
        2 * len(entities) > len(has_both) and np.bincount(entities * n_times + times).max() == 1
    )


def _compress_codes(codes: IntArray) -> IntArray:
    """Renumber `codes` from 0, without unused values."""
    return ((np.bincount(codes) > 0).cumsum() - 1)[codes]
