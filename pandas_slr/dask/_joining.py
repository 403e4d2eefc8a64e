"""Concatenate the results of partitions that have disjoint groups, in global group order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._data.fit_index import FitIndex, build_level_labels
from .._grouping.cells import find_cells, group_cells
from .._grouping.factorization import Codes
from .._grouping.groupby import Grouping
from .._grouping.groups import Groups
from .._grouping.keys import KeyColumn
from .._regression.arrays import scatter_records, take_record
from .._regression.covariance.base import ClusterScores
from .._regression.lines import FittedLines
from .._regression.results import RegressionResults
from .._typing import IntArray
from ._merging import concat_key_columns, concat_series, merge_labels

Record = TypeVar("Record", RegressionResults, FittedLines)

# Fields without one entry per fit or line, which are concatenated separately.
_NON_ARRAY_FIELDS = {"fit_index", "options", "lines", "parent", "inference", "next_x"}


class AnalyzedResults(NamedTuple):
    """Regression results, and the record that a table's `Analyzer` returned for them, if any."""

    results: RegressionResults
    analysis: Any


class PartitionResults(NamedTuple):
    """The results of one shuffled partition, and the ID of each group's first row.

    The ID is -1 for a time bin that is empty here, and may have rows in another partition.
    """

    results: RegressionResults
    analysis: Any
    first_row_ids: IntArray


def concat_results(
    grouping: Grouping, empty: AnalyzedResults, parts: Sequence[PartitionResults]
) -> AnalyzedResults:
    """Return the results of all groups. A group without rows in any of `parts` gets `empty`."""
    empty_results = empty.results
    partition_results = [part.results for part in parts]
    first_row_ids = np.concatenate([part.first_row_ids for part in parts])
    labels, groups = merge_labels(
        [results.fit_index.labels for results in partition_results], grouping, first_row_ids
    )
    fit_index = empty_results.fit_index._replace(labels=labels)

    # The index of each group in the concatenation of `parts` and `empty_results`.
    positions = np.full(labels.size, len(first_row_ids))
    observed = np.flatnonzero(first_row_ids >= 0)
    positions[np.concatenate(groups)[observed]] = observed
    indices, padded = fit_index.expand_groups(positions), [*partition_results, empty_results]

    # Per partition, the global index of each of its fits.
    targets = [fit_index.expand_groups(indexer) for indexer in groups]
    if empty_results.lines.parent is None:
        lines = _take_from_records([results.lines for results in padded], indices, fit_index)
    else:
        lines = _concat_level_lines(
            [results.lines for results in partition_results], targets, fit_index
        )
    # Cluster scores have one entry per cluster, so they are concatenated separately.
    inferences = [
        part.inference and part.inference._replace(cluster_scores=None) for part in padded
    ]
    inference = _take_from_arrays(inferences, list(map(len, padded)), indices)
    if inference is not None:
        inference = inference._replace(
            cluster_scores=_concat_cluster_scores(partition_results, targets)
        )
    group_counts = [part.fit_index.labels.size for part in padded]
    next_x = _take_from_arrays([part.next_x for part in padded], group_counts, positions)
    results = replace(
        _take_from_records(padded, indices, fit_index),
        lines=lines,
        inference=inference,
        next_x=next_x,
    )
    analyses = [*(part.analysis for part in parts), empty.analysis]
    return AnalyzedResults(results, _take_from_arrays(analyses, list(map(len, padded)), indices))


def _concat_level_lines(
    partition_results: Sequence[FittedLines], targets: Sequence[IntArray], fit_index: FitIndex
) -> FittedLines:
    """Concatenate the lines of `partition_results`, by group and then `within` level or season.

    `targets` holds, for each partition, the index in `fit_index` of each of its fits.
    """
    line_fit_indices = [
        indexer[lines.fit_indices]
        for indexer, lines in zip(targets, partition_results, strict=True)
    ]
    group_of_level = fit_index.get_group(
        np.concatenate(line_fit_indices)[fit_index.select_offset(0)]
    )
    all_labels = [lines.fit_index.labels for lines in partition_results]
    key = concat_key_columns(
        [KeyColumn(labels.keys[-1], labels.values[-1]) for labels in all_labels]
    )
    groups = Groups(fit_index.labels, Codes(group_of_level, fit_index.labels.size))
    cells, positions = find_cells(groups, len(group_of_level), key, None)
    assert cells.within
    labels = build_level_labels(fit_index.labels, cells, group_cells(cells, cells.within))
    indices = fit_index.expand_groups(np.argsort(positions.read(slice(None))))
    concatenated = _take_from_records(partition_results, indices, fit_index._replace(labels=labels))
    return replace(concatenated, parent=fit_index.expand_groups(cells.group))


def _concat_cluster_scores(
    partition_results: Sequence[RegressionResults], targets: Sequence[IntArray]
) -> ClusterScores | None:
    partition_scores = [
        results.cluster_scores._replace(fit=indexer[results.cluster_scores.fit])
        for results, indexer in zip(partition_results, targets, strict=True)
        if results.cluster_scores is not None
    ]
    if not partition_scores:
        return None
    return ClusterScores(
        fit=np.concatenate([scores.fit for scores in partition_scores]),
        key=concat_series([scores.key for scores in partition_scores]),
        score=np.concatenate([scores.score for scores in partition_scores]),
    )


def _take_from_records(records: Sequence[Record], indices: IntArray, fit_index: FitIndex) -> Record:
    """Concatenate the array fields of `records`, and take the entries at `indices`."""
    sizes = [len(record) for record in records]
    concatenated = {
        field.name: _take_from_arrays(
            [getattr(record, field.name) for record in records], sizes, indices
        )
        for field in fields(records[0])
        if field.name not in _NON_ARRAY_FIELDS
    }
    return replace(records[0], fit_index=fit_index, **concatenated)


def _take_from_arrays(records: Sequence[Any], sizes: Sequence[int], indices: IntArray) -> Any:
    """Concatenate `records` of arrays whose last axes have `sizes`, and take `indices`."""
    ends = np.cumsum(sizes)
    positions = np.split(np.arange(ends[-1]), ends[:-1])
    stacked = scatter_records(list(zip(positions, records, strict=True)), ends[-1])
    return take_record(stacked, indices)
