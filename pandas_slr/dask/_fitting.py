"""Lazy fitting: a tree reduction over partitions where possible, otherwise a shuffle by group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.model_data import ModelData
from .._grouping.factorization import Codes, find_first_rows
from .._grouping.groupby import Grouping
from .._reductions.moments import compute_moments
from .._regression.fit_model import (
    SecondPassStats,
    build_ols_results,
    fit_model,
    requires_second_pass,
    run_second_pass,
)
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.ols import OLSSolution, solve_from_moments
from .._regression.results import RegressionResults
from .._tables.plan import Analyzer
from .._typing import FloatArray
from ._call import (
    LazyCall,
    PartitionReader,
    find_unmergeable_option,
    get_group_indexer,
    get_shuffle_grouping,
    require_groups,
)
from ._joining import AnalyzedResults, PartitionResults, concat_results
from ._merging import (
    UNSORTED_GROUPING,
    FirstPass,
    PartialSecondPass,
    merge_first_passes,
    merge_second_passes,
)
from ._shuffle import ShuffledPartition, map_shuffled_partitions
from ._tasks import TaskFunction, apply_to_object, broadcast_object, map_to_objects, reduce_objects


class LazyResults(NamedTuple):
    """A lazy `RegressionResults`, and the results of zero rows from which to build `meta`."""

    lazy: Any
    empty: RegressionResults


class _SecondPassInput(NamedTuple):
    """The OLS solution, and its lines in the table format that the second pass reads."""

    solution: OLSSolution
    table: FloatArray


def fit_lazily(call: LazyCall, spec: ModelSpec, outputs: Output) -> LazyResults:
    """Build the task graph that fits `spec` and computes `outputs`."""
    reader, empty = call.reader, fit_model(call.empty_data, spec, outputs)
    if option := find_unmergeable_option(reader.options, spec, outputs):
        require_groups(reader, option)
    if option or (reader.options.diff and reader.grouping.by is not None):
        analyzed = _fit_whole_groups(call, partial(_fit_and_analyze, spec, outputs, None))
        return LazyResults(apply_to_object(attrgetter("results"), analyzed), empty)
    return LazyResults(_fit_by_merging(call, spec, outputs), empty)


def analyze_lazily(
    call: LazyCall, spec: ModelSpec, outputs: Output, analyze: Analyzer
) -> tuple[Any, AnalyzedResults]:
    """Return the lazy result of `analyze` on each group of `call`, and an empty one for `meta`.

    Both are `AnalyzedResults`.
    """
    fit = partial(_fit_and_analyze, spec, outputs, analyze)
    empty = fit(call.empty_data)
    require_groups(call.reader, "diagnose")
    return _fit_whole_groups(call, fit), empty


def _fit_and_analyze(
    spec: ModelSpec, outputs: Output, analyze: Analyzer | None, data: ModelData
) -> AnalyzedResults:
    results = fit_model(data, spec, outputs)
    return AnalyzedResults(results, analyze(data, spec, results) if analyze else None)


def _fit_whole_groups(call: LazyCall, fit: Callable[[ModelData], AnalyzedResults]) -> Any:
    """Shuffle the rows of `call` by group, `fit` each partition, and concatenate the results."""
    reader = call.reader
    empty_group = replace(reader, grouping=Grouping()).read(call.empty_data.frame)
    concat = partial(_concat_partition_results, reader.grouping, fit(empty_group))
    partition_results = map_shuffled_partitions(
        partial(_fit_shuffled_partition, reader, fit), call.required_columns, reader.grouping
    )
    return reduce_objects(partition_results, _concatenate_lists, concat)


def _fit_shuffled_partition(
    reader: PartitionReader,
    fit: Callable[[ModelData], AnalyzedResults],
    partition: ShuffledPartition,
) -> list[PartitionResults]:
    data = reader.read(partition.rows)
    groups = data.groups
    # Code 0 is for the rows that a GroupBy drops.
    first_rows = find_first_rows(Codes(groups.read(slice(None)) + 1, groups.labels.size + 1))[1:]
    # An empty time bin has first row -1, which indexes the appended row ID -1.
    first_row_ids = np.append(partition.row_ids, -1)[first_rows]
    return [PartitionResults(*fit(data), first_row_ids)]


def _concatenate_lists(lists: Sequence[list[PartitionResults]]) -> list[PartitionResults]:
    return list(chain.from_iterable(lists))


def _concat_partition_results(
    grouping: Grouping, empty: AnalyzedResults, lists: Sequence[list[PartitionResults]]
) -> AnalyzedResults:
    return concat_results(grouping, empty, _concatenate_lists(lists))


def _fit_by_merging(call: LazyCall, spec: ModelSpec, outputs: Output) -> Any:
    """Fit `spec` to `call` by least squares in one or two passes, each a tree reduction."""
    reader, fit_index = call.reader, call.empty_data.fit_index
    solution = reduce_objects(
        _map_pass(partial(_run_first_pass, reader, outputs), call),
        partial(merge_first_passes, fit_index, UNSORTED_GROUPING),
        partial(_solve_first_pass, reader, fit_index),
    )
    if not requires_second_pass(spec, outputs):
        return apply_to_object(partial(_build_one_pass_results, spec, outputs), solution)
    solved = broadcast_object(apply_to_object(_attach_kernel_table, solution))
    passes = _map_pass(partial(_run_second_pass, reader, spec, outputs), call, solved)
    merged = reduce_objects(passes, merge_second_passes, merge_second_passes)
    return apply_to_object(partial(_build_two_pass_results, spec, outputs), merged, solved)


def _map_pass(function: TaskFunction, call: LazyCall, *shared: Any) -> Any:
    """Apply `function` to each partition of `call`; with `diff`, after shuffling by series."""
    grouping = get_shuffle_grouping(call.reader)
    if grouping is None:
        return map_to_objects(function, call.required_columns, *shared)
    return map_shuffled_partitions(
        partial(_apply_to_rows, function), call.required_columns, grouping, *shared
    )


def _apply_to_rows(function: TaskFunction, partition: ShuffledPartition, *shared: Any) -> Any:
    return function(partition.rows, *shared)


def _run_first_pass(reader: PartitionReader, outputs: Output, rows: pd.DataFrame) -> FirstPass:
    data = reader.read(rows)
    moments = compute_moments(data, Output.LIKELIHOOD in outputs)
    return FirstPass(data.groups.labels, moments, data.cells)


def _solve_first_pass(
    reader: PartitionReader, fit_index: FitIndex, passes: Sequence[FirstPass]
) -> OLSSolution:
    merged = merge_first_passes(fit_index, reader.grouping, passes)
    fit_index = fit_index._replace(labels=merged.labels)
    return solve_from_moments(fit_index, reader.options, merged.moments, merged.cells)


def _attach_kernel_table(solution: OLSSolution) -> _SecondPassInput:
    return _SecondPassInput(solution, solution.line_stats.to_kernel_table())


def _run_second_pass(
    reader: PartitionReader,
    spec: ModelSpec,
    outputs: Output,
    rows: pd.DataFrame,
    solved: _SecondPassInput,
) -> PartialSecondPass:
    data, fit_index = reader.read(rows), solved.solution.line_index
    lines = fit_index.expand_groups(get_group_indexer(data.line_groups, fit_index.labels))
    return PartialSecondPass(lines, run_second_pass(data, solved.table[lines], spec, outputs))


def _build_one_pass_results(
    spec: ModelSpec, outputs: Output, solution: OLSSolution
) -> RegressionResults:
    return build_ols_results(solution, spec, outputs, SecondPassStats())


def _build_two_pass_results(
    spec: ModelSpec, outputs: Output, second_pass: PartialSecondPass, solved: _SecondPassInput
) -> RegressionResults:
    all_lines = np.arange(len(solved.solution.fit_indices))
    sums = merge_second_passes([second_pass], all_lines).sums
    return build_ols_results(solved.solution, spec, outputs, sums)
