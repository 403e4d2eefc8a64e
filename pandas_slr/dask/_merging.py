"""Merge the statistics and labels of partitions that may share groups."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._grouping.cells import Cells, find_cells
from .._grouping.factorization import Codes
from .._grouping.groupby import Grouping
from .._grouping.groups import Groups, Labels, build_groups, decode_categorical, take_values
from .._grouping.keys import KeyColumn
from .._grouping.time_bins import bin_times
from .._reductions.moments import Moments, merge_moments
from .._regression.fit_model import SecondPassStats
from .._typing import FloatArray, IntArray

# Keeps every group, in order of first occurrence, until the user's options are applied.
UNSORTED_GROUPING = Grouping(sort=False)


class FirstPass(NamedTuple):
    """The moments of a set of rows: per cell if `cells` is not None, otherwise per group."""

    labels: Labels
    moments: Moments
    cells: Cells | None


class PartialSecondPass(NamedTuple):
    """The second-pass sums of a set of rows, with one entry per index in `lines`."""

    lines: IntArray
    sums: SecondPassStats


def merge_first_passes(
    fit_index: FitIndex, grouping: Grouping, passes: Sequence[FirstPass]
) -> FirstPass:
    """Merge `passes` into the first pass of all their rows."""
    labels, groups = merge_labels([partial_pass.labels for partial_pass in passes], grouping)
    all_cells = [partial_pass.cells for partial_pass in passes if partial_pass.cells]
    if all_cells:
        cells, targets = _merge_cells(labels, groups, all_cells)
        size = len(cells.group)
    else:
        cells, targets, size = None, np.concatenate(groups), labels.size
    moments = merge_moments(
        [partial_pass.moments for partial_pass in passes],
        fit_index.expand_groups(targets),
        size * fit_index.fits_per_group,
    )
    return FirstPass(labels, moments, cells)


def merge_second_passes(
    passes: Sequence[PartialSecondPass], lines: IntArray | None = None
) -> PartialSecondPass:
    """Merge `passes`, with one entry per index in `lines` (default: the union of their lines)."""
    pass_lines = np.concatenate([partial_pass.lines for partial_pass in passes])
    lines = np.unique(pass_lines) if lines is None else lines
    targets, size = lines.searchsorted(pass_lines), len(lines)

    def reduce_by_line(
        arrays: Sequence[FloatArray | None], combine: np.ufunc, identity: float
    ) -> FloatArray | None:
        present = [array for array in arrays if array is not None]
        if not present:
            return None
        total = np.full((len(present[0]), size), identity)
        for row, values in zip(total, np.concatenate(present, axis=1), strict=True):
            combine.at(row, targets, values)
        return total

    covariance_sums = reduce_by_line(
        [partial_pass.sums.covariance_sums for partial_pass in passes], np.add, 0.0
    )
    x_range = reduce_by_line(
        [partial_pass.sums.x_range for partial_pass in passes], np.maximum, -np.inf
    )
    return PartialSecondPass(lines, SecondPassStats(covariance_sums, x_range))


def merge_labels(
    parts: Sequence[Labels], grouping: Grouping, first_row_ids: IntArray | None = None
) -> tuple[Labels, list[IntArray]]:
    """Return the union of the labels `parts`, and the index in it of each part's groups.

    The order of first occurrence follows `first_row_ids` if given, and otherwise `parts`.
    """
    ends = np.cumsum([labels.size for labels in parts])
    order = np.arange(ends[-1]) if first_row_ids is None else np.argsort(first_row_ids)
    columns = []
    for i in range(len(parts[0].keys)):
        column = concat_key_columns(
            [KeyColumn(labels.keys[i], labels.values[i]) for labels in parts]
        )
        columns.append(column._replace(values=take_values(column.values, order)))
    merged, positions = build_groups(columns, grouping), np.empty(ends[-1], np.int64)
    positions[order] = merged.read(slice(0, ends[-1]))
    return merged.labels, np.split(positions, ends[:-1])


def concat_key_columns(chunks: Sequence[KeyColumn]) -> KeyColumn:
    """Concatenate `chunks` of one key. Time bins get the categories of the combined time span."""
    key, values = chunks[0].key, concat_series([chunk.values for chunk in chunks])
    if key.span is None:
        return KeyColumn(key, values)
    times = concat_series([pd.Series(chunk.key.span) for chunk in chunks]).sort_values().array
    key = key._replace(span=times[[0, -1]] if len(times) else times)
    bins = bin_times(key.span, key.grouper).categories
    codes = bins.get_indexer(pd.Index(values))
    if ((codes < 0) & values.notna()).any():
        raise ValueError(
            f"The time bins of key={key.name!r} differ between partitions. "
            "Pass a fixed origin, such as origin='epoch', to pd.Grouper."
        )
    return KeyColumn(key, pd.Series(pd.Categorical.from_codes(codes, bins)))


def _merge_cells(
    labels: Labels, groups: Sequence[IntArray], parts: Sequence[Cells]
) -> tuple[Cells, IntArray]:
    """Return the union of the cells `parts`, and the concatenated indices of their cells in it.

    `groups[i]` holds the indices in `labels` of the groups of `parts[i]`.
    """
    group_of_cell = np.concatenate(
        [group_indexer[cells.group] for group_indexer, cells in zip(groups, parts, strict=True)]
    )
    levels = [cells.within for cells in parts if cells.within]
    clusters = [cells.cluster for cells in parts if cells.cluster]
    merged, positions = find_cells(
        Groups(labels, Codes(group_of_cell, labels.size)),
        len(group_of_cell),
        concat_key_columns(levels) if levels else None,
        concat_key_columns(clusters) if clusters else None,
    )
    missing_key_counts = np.concatenate([cells.missing_key_counts for cells in parts])
    missing_key_counts = np.bincount(
        np.concatenate(groups), missing_key_counts, labels.size
    ).astype(np.int64)
    return merged._replace(missing_key_counts=missing_key_counts), positions.read(slice(None))


def concat_series(chunks: Sequence[pd.Series[Any]]) -> pd.Series[Any]:
    """Concatenate `chunks` in a common dtype, with a new RangeIndex."""
    # The dtype of an empty chunk is unreliable.
    chunks = [chunk for chunk in chunks if len(chunk)] or chunks[:1]
    if all(isinstance(chunk.dtype, pd.CategoricalDtype) for chunk in chunks):
        chunks = _unify_categories(chunks)
    else:
        chunks = [decode_categorical(chunk) for chunk in chunks]
    if len({chunk.dtype for chunk in chunks}) > 1:
        chunks = _cast_all_missing_chunks(chunks)
    return pd.concat(chunks, ignore_index=True)


def concat_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames` that have the same columns, keeping their index."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    first = frames[0]
    index = first.index.append([frame.index for frame in frames[1:]])
    columns = {
        i: concat_series([frame.iloc[:, i] for frame in frames]) for i in range(first.shape[1])
    }
    concatenated = pd.DataFrame(columns, pd.RangeIndex(len(index)), copy=False)
    concatenated.columns, concatenated.index = first.columns, index
    return concatenated


def _unify_categories(chunks: Sequence[pd.Series[Any]]) -> Sequence[pd.Series[Any]]:
    all_categories = [chunk.cat.categories for chunk in chunks if len(chunk.cat.categories)]
    if not all_categories:
        return chunks
    categories = all_categories[0]
    if not all(chunk_categories.equals(categories) for chunk_categories in all_categories):
        # Unknown categories differ by partition; their sorted union is independent of partitioning.
        categories = functools.reduce(pd.Index.union, all_categories).sort_values()
    return [chunk.cat.set_categories(categories) for chunk in chunks]


def _cast_all_missing_chunks(chunks: Sequence[pd.Series[Any]]) -> list[pd.Series[Any]]:
    """Cast each all-missing chunk to the dtype of the first chunk that has a value."""
    template = next((chunk for chunk in chunks if chunk.notna().any()), chunks[0])
    empty = template.iloc[:0].reset_index(drop=True)
    return [chunk if chunk.notna().any() else empty.reindex(range(len(chunk))) for chunk in chunks]
