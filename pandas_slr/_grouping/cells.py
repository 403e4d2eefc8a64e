"""Cells: the combinations of group, `within` level and cluster that the first pass aggregates."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import IntArray
from .groupby import Grouping
from .groups import (
    Groups,
    Labels,
    build_groups,
    decode_categorical,
    find_observed_groups,
    validate_hashable,
)
from .keys import Key, KeyColumn


class Cells(NamedTuple):
    """The group and the key values of each cell.

    The `cluster` of a cell may be missing. Its rows are then excluded from the fit, but still get
    the fitted line of their level.
    """

    group: IntArray
    within: KeyColumn | None
    cluster: KeyColumn | None
    # Per group, the number of rows whose `within` key is missing; they are in no cell.
    missing_key_counts: IntArray


class CellGrouping(NamedTuple):
    """The levels or clusters of all groups: each cell's code, and each code's group and value."""

    cell_codes: IntArray
    group: IntArray
    values: pd.Series[Any]


class KeyLevels(NamedTuple):
    """The levels of one key, numbered separately in each group."""

    row_levels: Groups  # -1 for a row whose group or key is missing
    group: IntArray  # of each level
    has_missing_keys: bool  # among the rows that have a group

    def read_all(self) -> IntArray:
        """Return the level code of every row."""
        assert self.row_levels.codes
        return self.row_levels.read(slice(0, len(self.row_levels.codes.values)))


def find_cells(
    groups: Groups, n_rows: int, within: KeyColumn | None, cluster: KeyColumn | None
) -> tuple[Cells, Groups]:
    """Return the observed cells of `groups`, `within` and `cluster`, and the cell of each row.

    A row's cell is -1 if its group or its level of `within` is missing.
    """
    columns = [column for column in (within, None if cluster is within else cluster) if column]
    keys = [column.values for column in columns]
    if groups.codes:
        keys.insert(0, pd.Series(groups.read(slice(0, n_rows)), copy=False))
    try:
        codes, order, labels = find_observed_groups(keys, sort=True)
    except (TypeError, NotImplementedError):
        validate_hashable(columns)
        raise
    group = labels.pop(0).to_numpy() if groups.codes else np.zeros(len(order), np.int64)
    is_valid = group >= 0
    if within:
        is_valid &= labels[0].notna().to_numpy()
    first, last = (labels[end][is_valid].reset_index(drop=True) for end in (0, -1))
    missing_key_counts = np.zeros(groups.labels.size, np.int64)
    has_missing_key = ~is_valid & (group >= 0)
    if has_missing_key.any():
        rows = np.bincount(codes.read(slice(None)), minlength=codes.size)
        np.add.at(missing_key_counts, group[has_missing_key], rows[order[has_missing_key]])
    cells = Cells(
        group[is_valid],
        _replace_values(within, first),
        _replace_values(cluster, last),
        missing_key_counts,
    )
    return cells, Groups(Labels(len(cells.group)), codes.reorder_codes(order[is_valid]))


def find_levels(groups: Groups, n_rows: int, key: KeyColumn) -> KeyLevels:
    """Factorize `key` within each of `groups`."""
    cells, rows = find_cells(groups, n_rows, key, None)
    return KeyLevels(rows, cells.group, bool(cells.missing_key_counts.any()))


def _replace_values(column: KeyColumn | None, values: pd.Series[Any]) -> KeyColumn | None:
    if column is None:
        return None
    return KeyColumn(column.key, values if column.key.span is None else decode_categorical(values))


def group_cells(cells: Cells, column: KeyColumn) -> CellGrouping:
    """Group `cells` into levels if `column` is `cells.within`, or else into clusters."""
    if cells.within is None or cells.cluster is None:  # one cell per level or cluster
        return CellGrouping(np.arange(len(cells.group), dtype=np.int64), cells.group, column.values)
    keys = [KeyColumn(Key(None), pd.Series(cells.group)), KeyColumn(Key(None), column.values)]
    subgroups = build_groups(keys, Grouping())
    group, values = subgroups.labels.values
    return CellGrouping(subgroups.read(slice(None)), group.to_numpy(), values)
