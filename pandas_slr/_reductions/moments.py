"""The first pass: sufficient statistics for each group or cell, and each (x, y) pair."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._columns.column import Indexer
from .._data.model_data import ModelData, VariablePair
from .._data.weighting import WEIGHT_RULES
from .._grouping.groups import Groups
from .._grouping.sorting import GroupSorter, sort_by_group
from .._jit.dispatcher import ALWAYS_COMPILE_COST, to_read_only
from .._jit.parallel import CHUNK_SIZE, get_chunk_size, split_chunks, split_range, thread_map
from .._jit.thread_count import get_thread_count
from .._kernels.accumulate import (
    BUCKET_COUNT,
    MAX_BLOCK_SIZE,
    RECORD_SIZE,
    Shard,
    accumulate_by_code,
    accumulate_runs,
    is_in_shard,
    merge_records,
    select_shard_rows,
)
from .._kernels.response_matrix import SCRATCH_SHAPE, TILE_SIZE, fit_response_matrix
from .._kernels.rows import Rows, compute_used_mask
from .._kernels.sufficient_stats import STATS_SIZE, N, X
from .._typing import FloatArray, IntArray

RowReader = Callable[[VariablePair, Indexer], Rows]

# A stats table of shape (STATS_SIZE, n_fits), and each fit's row count including unused rows.
StatsAndCounts = tuple[FloatArray, IntArray]

# Each part starts from empty records, which take the slow path for about this many rows.
_MIN_ROWS_PER_GROUP_PER_PART = 256
# Every shard scans all codes of its part, so more shards gain little.
_MAX_SHARDS = 8
_MIN_RUN_LENGTH = 6
_MIN_ROWS_TO_FIND_RUNS = 50_000
# Up to this row count, data with long groups is sorted by group first. That costs at most 1 ms
# compiled, and saves up to 1 s uncompiled, because only contiguous runs are vectorized.
_MAX_ROWS_TO_SORT = 200_000
_MIN_GROUP_SIZE_TO_SORT = 64
_FIRST_RECORD = to_read_only(np.zeros(1, np.int64))

# Uncompiled costs, in the unit of a kernel's `estimated_cost`.
_MERGE_COST = 2
_UNSORTED_ROW_COST = 2
_RUN_COST = 50
_RUN_ROW_COST = 0.04


class Moments(NamedTuple):
    """The output of the first pass. The last axis of each array has length n_fits."""

    stats: FloatArray
    row_counts: IntArray  # including unused rows
    # Stats table whose mean x is the mean log weight. Only the log-likelihood requires it.
    log_weights: FloatArray | None = None
    # Stats table that identifies the cause of non-finite `stats`, and is None otherwise. Its mean x
    # is the fraction of used rows with an invalid non-positive value. Its mean y is the fraction
    # with an infinite weight.
    invalid_values: FloatArray | None = None


def build_moments(
    data: ModelData, fit: Callable[[RowReader], StatsAndCounts], likelihood: bool
) -> Moments:
    """Build `Moments` by calling `fit` with the `RowReader` of each required field.

    `likelihood` requests `log_weights`.
    """
    stats, rows = fit(VariablePair.read_rows)
    is_weighted = data.weighting.is_weighted
    log_weights = invalid_values = None
    if likelihood and is_weighted:
        log_weights, _ = fit(_read_log_weights)
    may_be_invalid = is_weighted or data.options.logx or data.options.logy
    if may_be_invalid and not np.isfinite(stats.sum()):
        invalid_values, _ = fit(_read_invalid_values)
    return Moments(stats, rows, log_weights, invalid_values)


def compute_moments(data: ModelData, likelihood: bool = False) -> Moments:
    """Compute the moments of each (x, y) pair per cell, or per group if `data` has no cells."""
    groups = data.cell_groups or data.groups
    return build_moments(data, lambda read: _fit_pairs(data, groups, read), likelihood)


def merge_moments(moments_list: Sequence[Moments], targets: IntArray, size: int) -> Moments:
    """Merge `moments_list` into `size` fits. `targets` maps its concatenated fits to those."""

    def merge_field(field: str) -> Any:
        results = [getattr(moments, field) for moments in moments_list]
        if all(stats is None for stats in results):
            return None
        filled = [
            np.zeros_like(moments.stats) if stats is None else stats
            for moments, stats in zip(moments_list, results, strict=True)
        ]
        return merge_stats_by_target(np.concatenate(filled, axis=1), targets, size)

    rows = np.bincount(
        targets, np.concatenate([moments.row_counts for moments in moments_list]), size
    )
    return Moments(
        merge_field("stats"),
        rows.astype(np.int64),
        merge_field("log_weights"),
        merge_field("invalid_values"),
    )


def merge_stats_by_target(stats: FloatArray, targets: IntArray, size: int) -> FloatArray:
    """Merge column i of `stats` into column `targets[i]` of a new table with `size` columns.

    A target of -1 skips the column.
    """
    records = np.zeros((len(targets), RECORD_SIZE))
    records[:, :STATS_SIZE] = stats.T
    return _merge_record_tables([records], targets, size)


def _read_log_weights(pair: VariablePair, indexer: Indexer) -> Rows:
    rows = pair.read_rows(indexer)
    assert rows.weight is not None
    logs = to_read_only(np.where(compute_used_mask(rows), np.log(rows.weight), np.nan))
    return Rows(x=logs, x_lo=None, y=logs, y_lo=None, weight=None)


def _read_invalid_values(pair: VariablePair, indexer: Indexer) -> Rows:
    """Return the 0/1 indicators of `pair` at `indexer` whose means are `Moments.invalid_values`."""
    rows, rule = pair.read_rows(indexer), pair.weighting.rule
    non_positive = np.zeros(len(rows.x), np.bool_)
    for variable, column, values in (("x", pair.x, rows.x), ("y", pair.y, rows.y)):
        if column.log_base:
            non_positive |= values == -np.inf
        elif rule and WEIGHT_RULES[rule][0] == variable:
            non_positive |= values <= 0
    infinite = np.zeros_like(non_positive) if rows.weight is None else rows.weight == np.inf
    x, y = (
        to_read_only(np.where(compute_used_mask(rows), flag, np.nan))
        for flag in (non_positive, infinite)
    )
    return Rows(x=x, x_lo=None, y=y, y_lo=None, weight=None)


def _merge_record_tables(
    tables: list[FloatArray], targets: IntArray, size: int, has_unique_targets: bool = False
) -> FloatArray:
    """Merge the records of all `tables` into a stats table with `size` columns.

    With `has_unique_targets`, no two records write to one column, so chunks run in threads.
    """
    stats = np.zeros((STATS_SIZE, size))
    targets = to_read_only(targets.astype(np.int64, copy=False))

    def merge_chunk(chunk: slice) -> None:
        for records in tables:
            merge_records(
                records[chunk], targets[chunk], stats, estimated_cost=_MERGE_COST * len(targets)
            )

    all_records = slice(0, len(targets))
    thread_map(
        merge_chunk,
        split_chunks(all_records, CHUNK_SIZE // 4) if has_unique_targets else [all_records],
    )
    return stats


def _fit_pairs(data: ModelData, groups: Groups, read: RowReader) -> StatsAndCounts:
    """Fit each (x, y) pair of `data` in each of `groups`, on the rows that `read` returns.

    The fits are in C order of (group, x, y).
    """
    has_common_weights = not (data.weighting.rule or data.weighting.yerr)
    if data.ys.matrix is not None and read is VariablePair.read_rows and has_common_weights:
        results = [_fit_matrix(data, groups, i) for i in range(len(data.xs.names))]
    elif (
        groups.codes
        and _MIN_GROUP_SIZE_TO_SORT * groups.labels.size <= data.n_rows <= _MAX_ROWS_TO_SORT
    ):
        sorter = sort_by_group(groups, data.n_rows)
        results = [_fit_sorted_groups(sorter, pair, read) for pair in data.iter_pairs()]
    elif groups.codes:
        results = [_fit_groups(data.n_rows, groups, pair, read) for pair in data.iter_pairs()]
    else:
        results = [_fit_ungrouped(data.n_rows, pair, read) for pair in data.iter_pairs()]
    if len(results) == 1:
        return results[0]
    n_groups = groups.labels.size
    fits_per_group = len(results[0][1]) // max(n_groups, 1)  # in each of `results`
    stats = np.concatenate(
        [table.reshape(STATS_SIZE, n_groups, fits_per_group) for table, _ in results], axis=-1
    )
    rows = np.concatenate(
        [table.reshape(n_groups, fits_per_group) for _, table in results], axis=-1
    )
    return stats.reshape(STATS_SIZE, rows.size), rows.ravel()


def _add_runs(
    rows: Rows,
    responses: FloatArray,
    offsets: IntArray,
    targets: IntArray,
    records: FloatArray,
    dropped_counts: IntArray,
    total_rows: int,
) -> None:
    """Call `accumulate_runs` on the chunk `rows`, with the estimated cost of `total_rows` rows."""
    is_large = total_rows >= ALWAYS_COMPILE_COST
    total_runs = total_rows * len(targets) / max(len(rows.x), 1)
    estimated_cost = total_rows if is_large else _RUN_ROW_COST * total_rows + _RUN_COST * total_runs
    accumulate_runs(
        rows,
        responses,
        offsets,
        targets,
        records,
        dropped_counts,
        is_large,
        estimated_cost=estimated_cost,
    )


def _fit_ungrouped(n_rows: int, pair: VariablePair, read: RowReader) -> StatsAndCounts:
    """Return the stats table and row count of `pair` over all `n_rows` rows, read with `read`."""

    def fit_part(part: slice) -> FloatArray:
        record, dropped_counts = np.zeros((1, RECORD_SIZE)), np.zeros(1, np.int64)
        for chunk in split_chunks(part):
            rows = read(pair, chunk)
            offsets = to_read_only(np.array([0, len(rows.x)], np.int64))
            _add_runs(rows, rows.y[None], offsets, _FIRST_RECORD, record, dropped_counts, n_rows)
        return record

    records, count = thread_map(fit_part, split_range(n_rows)), np.array([n_rows], np.int64)
    if len(records) == 1:
        return records[0][:, :STATS_SIZE].T.copy(), count
    targets = np.zeros(len(records), np.int64)
    return _merge_record_tables([np.concatenate(records)], targets, 1), count


def _fit_sorted_groups(sorter: GroupSorter, pair: VariablePair, read: RowReader) -> StatsAndCounts:
    """Fit `pair` in each group of `sorter`, after copying its rows into a contiguous run."""
    rows, offsets = read(pair, sorter.get_full_indexer()), to_read_only(sorter.offsets)
    n_groups = len(offsets) - 1
    records, dropped_counts = np.zeros((n_groups, RECORD_SIZE)), np.zeros(n_groups, np.int64)
    targets = to_read_only(np.arange(n_groups, dtype=np.int64))
    _add_runs(rows, rows.y[None], offsets, targets, records, dropped_counts, sorter.n_rows)
    return np.ascontiguousarray(records[:, :STATS_SIZE].T), np.diff(offsets)


def _fit_matrix(data: ModelData, groups: Groups, x_index: int) -> StatsAndCounts:
    """Fit all columns of `data.ys.matrix` to the x at `x_index`, after sorting rows by `groups`."""
    assert data.ys.matrix
    matrix = data.fit_index.y_scale.transform(data.ys.matrix)
    sorter = sort_by_group(groups, data.n_rows)
    indexer, offsets = sorter.get_full_indexer(), to_read_only(sorter.offsets)
    rows = data.get_pair(x_index, data.ys.get_column(0)).read_rows(indexer)
    n_columns, n_groups = len(matrix.values), groups.labels.size
    stats = np.empty((STATS_SIZE, n_groups, n_columns))

    def fit_by_runs(values: NDArray[Any]) -> FloatArray:
        """Return the stats of the responses `values`, of shape (STATS_SIZE, n_groups, n)."""
        if sorter.order is not None:
            values = values.take(sorter.order, axis=1)
        responses, _ = matrix._replace(values=values).read(slice(None))
        records = np.zeros((n_groups * len(values), RECORD_SIZE))
        dropped_counts = np.zeros(len(records), np.int64)
        targets = to_read_only(len(values) * np.arange(n_groups, dtype=np.int64))
        _add_runs(rows, responses, offsets, targets, records, dropped_counts, matrix.values.size)
        return records.T[:STATS_SIZE].reshape(STATS_SIZE, n_groups, len(values))

    def fit_by_simd(values: NDArray[Any]) -> FloatArray:
        """Return the stats of the responses `values` as in `fit_by_runs`, for ungrouped data."""
        responses, _ = matrix._replace(values=values.T).read(slice(None))
        table = np.zeros((STATS_SIZE, len(values)))
        table[X] = rows.x[np.isfinite(rows.x).argmax()]
        fit_response_matrix(
            rows, responses, np.empty(SCRATCH_SHAPE), table, estimated_cost=matrix.values.size
        )
        if len(failed := np.flatnonzero(table[N] < 0)):
            table[:, failed] = fit_by_runs(values[failed])[:, 0]
        return table[:, None]

    is_wide = groups.codes is None and data.n_rows <= MAX_BLOCK_SIZE and n_columns >= TILE_SIZE
    fit_columns = fit_by_simd if is_wide else fit_by_runs
    chunk_size = max(CHUNK_SIZE // data.n_rows, TILE_SIZE if is_wide else 8)

    def fit_chunk(columns: slice) -> None:
        stats[..., columns] = fit_columns(matrix.values[columns])

    chunks = split_chunks(slice(0, n_columns), chunk_size)
    thread_map(fit_chunk, chunks, parallel=len(chunks) > 2)
    return stats.reshape(STATS_SIZE, n_groups * n_columns), np.repeat(np.diff(offsets), n_columns)


def _fit_groups(n_rows: int, groups: Groups, pair: VariablePair, read: RowReader) -> StatsAndCounts:
    """Fit `pair` in each of `groups`, by accumulating one record table per part and merging them.

    Since each part needs a table, `n_rows` is split into more than 2 parts only while each has
    `_MIN_ROWS_PER_GROUP_PER_PART` rows per group. Idle threads divide a part's records into shards.
    Each record still receives the same rows in the same order, so the result does not depend on
    the thread count.
    """
    assert groups.codes
    size, code_offset = groups.labels.size, groups.codes.offset
    raw_codes, (lookup, targets) = groups.codes.to_raw_codes(), groups.codes.to_record_mapping()
    chunk_size = get_chunk_size(pair.is_zero_copy and raw_codes.is_zero_copy)
    parts = split_range(n_rows, _MIN_ROWS_PER_GROUP_PER_PART * size)
    shards = _split_records(len(targets), get_thread_count() // len(parts) if parts[1:] else 1)
    part_results = [
        (_allocate_aligned_records(len(targets)), np.zeros(len(targets), np.int64)) for _ in parts
    ]

    def add_chunk(
        chunk: slice, shard: Shard | None, records: FloatArray, dropped: IntArray
    ) -> None:
        codes, indices = raw_codes.read(chunk), None
        offsets = _find_long_runs(codes) if n_rows >= _MIN_ROWS_TO_FIND_RUNS else None
        if offsets is not None:
            run_targets = codes[offsets[:-1]] - code_offset
            run_targets = run_targets if lookup is None else lookup[run_targets]
            if shard:
                run_targets = np.where(is_in_shard(run_targets, shard), run_targets, -1)
            rows, run_targets = read(pair, chunk), to_read_only(run_targets)
            _add_runs(rows, rows.y[None], offsets, run_targets, records, dropped, n_rows)
            return
        indexer: Indexer = chunk
        cost = _UNSORTED_ROW_COST * n_rows
        if shard:
            out = np.empty(len(codes), np.int64)
            count = select_shard_rows(codes, code_offset, lookup, shard, out, estimated_cost=cost)
            indices = out[:count]
            if not pair.is_zero_copy:  # convert only this shard's rows
                indexer, codes, indices = chunk.start + indices, to_read_only(codes[indices]), None
        rows = read(pair, indexer)
        accumulate_by_code(
            rows, indices, codes, code_offset, lookup, records, dropped, estimated_cost=cost
        )

    def run_task(task: tuple[int, Shard | None]) -> None:
        part_index, shard = task
        for chunk in split_chunks(parts[part_index], chunk_size):
            add_chunk(chunk, shard, *part_results[part_index])

    thread_map(run_task, list(itertools.product(range(len(parts)), shards)))
    has_unique_targets = bool(np.bincount(targets + 1)[1:].max(initial=0) <= 1)
    stats = _merge_record_tables(
        [records for records, _ in part_results], targets, size, has_unique_targets
    )
    rows = stats[N].astype(np.int64)
    for _, dropped_counts in part_results:
        indices = np.flatnonzero(dropped_counts)
        indices = indices[targets[indices] >= 0]
        np.add.at(rows, targets[indices], dropped_counts[indices])
    return stats, rows


def _split_records(record_count: int, shard_count: int) -> Sequence[Shard | None]:
    """Divide `record_count` records into at most `shard_count` shards; [None] means undivided."""
    shard_count = min(shard_count, _MAX_SHARDS)
    if shard_count < 2 or record_count < BUCKET_COUNT:
        return [None]
    shift = max((record_count // (16 * BUCKET_COUNT)).bit_length() - 1, 0)
    bounds = [BUCKET_COUNT * i // shard_count for i in range(shard_count + 1)]
    return [Shard(shift, 2**stop - 2**start) for start, stop in itertools.pairwise(bounds)]


def _find_long_runs(codes: IntArray) -> IntArray | None:
    """Return the offsets of the runs of equal `codes`.

    Return None if the mean run length of `codes`, or of its first `16 * _MIN_RUN_LENGTH` entries,
    is below `_MIN_RUN_LENGTH`.
    """
    for prefix in (codes[: 16 * _MIN_RUN_LENGTH], codes):  # a short one rejects most unsorted keys
        changes = prefix[1:] != prefix[:-1]
        if np.count_nonzero(changes) * _MIN_RUN_LENGTH > len(prefix):
            return None
    return to_read_only(np.concatenate([[0], np.flatnonzero(changes) + 1, [len(codes)]]))


def _allocate_aligned_records(size: int) -> FloatArray:
    """Return `size` zeroed records, each aligned to a cache line."""
    buffer = np.zeros((size + 1) * RECORD_SIZE)
    start = -buffer.ctypes.data // buffer.itemsize % RECORD_SIZE
    return buffer[start : start + size * RECORD_SIZE].reshape(size, RECORD_SIZE)
