"""Accumulate rows into sufficient statistics, by contiguous run or by group code.

Each group has a *record* of `RECORD_SIZE` floats: its `SufficientStats`, followed by the pending
`BlockSums` of the rows that are not merged yet.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._jit.dispatcher import NoAllocKernel, register_inline, to_unsigned
from .._jit.intrinsics import add_if_below, add_reassociated, prefetch
from .._jit.vectorization import add_sequential, vector_range
from .._typing import FloatArray, IntArray
from .block_sums import (
    SUMS_SIZE,
    ZERO_SUMS,
    BlockSums,
    accumulate_sums,
    combine_sums,
    compute_row_terms,
    compute_sum_limits,
    compute_unchecked_terms,
    is_finite,
    is_well_conditioned,
    load_sums,
    merge_block_sums,
    store_sums,
)
from .rows import Row, Rows, is_used, read_row
from .sufficient_stats import (
    EMPTY_STATS,
    STATS_SIZE,
    SufficientStats,
    extract_line,
    load_stats,
    make_row_stats,
    merge_stats,
    store_stats,
)

# Maximum length of an uncompensated sum, whose rounding error grows with its length.
MAX_BLOCK_SIZE = 1024
_MIN_VECTOR_SUM_LENGTH = 32
RECORD_SIZE = STATS_SIZE + SUMS_SIZE  # two cache lines
_CACHE_LINE = 64  # bytes
# Rows processed in about the latency of loading a record from main memory.
_PREFETCH_DISTANCE = 64
BUCKET_COUNT = 32


class Shard(NamedTuple):
    """A subset of the records: those whose bucket has its bit set in `bucket_mask`.

    Blocks of `2**shift` consecutive records are assigned to the `BUCKET_COUNT` buckets cyclically,
    which balances the shards when the frequent keys are adjacent.
    """

    shift: int
    bucket_mask: int


@register_inline
def is_in_shard(record: Any, shard: Shard) -> Any:
    """Return 1 where `record`, an index or an array of indices, is in `shard`, and else 0."""
    bucket = (record >> shard.shift) & (BUCKET_COUNT - 1)
    return (shard.bucket_mask >> bucket) & 1


@register_inline
def _sum_block(
    rows: Rows, start: int, stop: int, line: SufficientStats, add: Callable[[float, float], float]
) -> BlockSums:
    sums = ZERO_SUMS
    for i in vector_range(start, stop):
        sums = accumulate_sums(sums, compute_row_terms(line, read_row(rows, i)), add)
    return sums


@register_inline
def accumulate_run(
    rows: Rows, start: int, stop: int, stats: SufficientStats, reassociate: bool
) -> SufficientStats:
    """Return `stats` updated with the used rows in `range(start, stop)`.

    Rows are summed in the largest well-conditioned blocks, and in the worst case merged singly.
    `reassociate` enables `add_reassociated`, and requires a cost of `ALWAYS_COMPILE_COST` or more.
    """
    while stats.weight == 0.0 and start < stop:  # empty statistics have no reference line
        if is_used(read_row(rows, start)):
            stats = extract_line(make_row_stats(read_row(rows, start)))
            break
        start += 1
    size, is_first_pass = MAX_BLOCK_SIZE, True
    while start < stop:
        end = min(start + size, stop)
        if reassociate and end - start >= _MIN_VECTOR_SUM_LENGTH:
            sums = _sum_block(rows, start, end, stats, add_reassociated)
        else:
            sums = _sum_block(rows, start, end, stats, add_sequential)
        updated = merge_block_sums(stats, sums)
        if is_well_conditioned(updated, sums) or not is_finite(stats):
            stats, start, size = updated, end, min(size * 4, MAX_BLOCK_SIZE)
        elif is_first_pass and stats.weight == 0.0 and is_finite(updated):
            stats = extract_line(updated)  # inaccurate, but a much better reference line
        elif end - start > 1:
            size = max((end - start) // 8, 1)
        else:
            stats, start = merge_stats(stats, make_row_stats(read_row(rows, start))), end
        is_first_pass = False
    return stats if stats.weight != 0.0 else EMPTY_STATS


@NoAllocKernel
def accumulate_runs(
    rows: Rows,
    responses: FloatArray,
    offsets: IntArray,
    targets: IntArray,
    records: FloatArray,
    dropped_counts: IntArray,
    reassociate: bool,
) -> None:
    """Add each contiguous run of rows to its record, for one or more responses.

    Parameters
    ----------
    rows : Rows of length n_rows
        `rows.y` is ignored in favour of `responses`.
    responses : float64 array of shape (n_responses, n_rows)
    offsets : int64 array of shape (n_runs + 1,)
        Run i is `offsets[i]:offsets[i + 1]`.
    targets : int64 array of shape (n_runs,)
        Response k of run i goes to record `targets[i] + k`. A target of -1 skips the run.
    records : float64 array of shape (n_records, RECORD_SIZE)
        Updated in place.
    dropped_counts : int64 array of shape (n_records,)
        Incremented by each record's number of unused rows.
    reassociate : bool
        See `accumulate_run`.
    """
    table = records.T
    for k in range(len(responses)):
        pair = Rows(rows.x, rows.x_lo, responses[k], rows.y_lo, rows.weight)
        for run in range(len(targets)):
            if targets[run] >= 0:
                target = targets[run] + k
                stats = _load_merged_stats(table, target)
                start, stop = offsets[run], offsets[run + 1]
                updated = accumulate_run(pair, start, stop, stats, reassociate)
                dropped_counts[target] += stop - start - int(updated.n - stats.n)
                store_stats(table, target, updated)
                store_sums(table, STATS_SIZE, target, ZERO_SUMS)


@NoAllocKernel
def select_shard_rows(
    codes: IntArray, code_offset: int, lookup: IntArray | None, shard: Shard, out: IntArray
) -> int:
    """Write the indices of the rows that belong to `shard` to `out`, and return their count.

    `codes`, `code_offset` and `lookup` are as in `accumulate_by_code`. `out` has shape (n_rows,).
    """
    count = 0
    for i in range(len(codes)):
        out[to_unsigned(count)] = i  # unconditional, since a branch would be mispredicted
        count += is_in_shard(_look_up(codes[to_unsigned(i)] - code_offset, lookup), shard)
    return count


@NoAllocKernel
def accumulate_by_code(
    rows: Rows,
    indices: IntArray | None,
    codes: IntArray,
    code_offset: int,
    lookup: IntArray | None,
    records: FloatArray,
    dropped_counts: IntArray,
) -> None:
    """Add each row to the record of its group. The rows may be in any order.

    Parameters
    ----------
    rows : Rows of length n_rows
    indices : int64 array or None
        The rows to add, in increasing order. None adds all rows.
    codes : int64 array of shape (n_rows,)
    code_offset : int
        Subtracted from each code.
    lookup : int64 array of shape (n_codes,) or None
        Maps `code - code_offset` to a record; None is the identity. Negative records are skipped.
    records : C-contiguous float64 array of shape (n_records, RECORD_SIZE)
        Updated in place.
    dropped_counts : int64 array of shape (n_records,)
        Incremented by each record's number of unused rows.
    """
    count = len(codes) if indices is None else len(indices)
    last, table = count - 1, records.T
    for j in range(count):
        if lookup is not None:
            ahead = _look_up(min(j + 2 * _PREFETCH_DISTANCE, last), indices)
            prefetch(lookup, codes[to_unsigned(ahead)] - code_offset, 0)
        ahead = _look_up(min(j + _PREFETCH_DISTANCE, last), indices)
        prefetch_record = _look_up(codes[to_unsigned(ahead)] - code_offset, lookup)
        prefetch(records, prefetch_record, 0)
        prefetch(records, prefetch_record, _CACHE_LINE)
        if indices is not None:  # the hardware prefetcher does not follow an irregular stride
            prefetch(rows.x, ahead, 0)
            prefetch(rows.y, ahead, 0)
            prefetch(codes, _look_up(min(j + 3 * _PREFETCH_DISTANCE, last), indices), 0)
        i = _look_up(j, indices)
        record, row = _look_up(codes[to_unsigned(i)] - code_offset, lookup), read_row(rows, i)
        if record < 0:
            continue
        stats = load_stats(table, record)
        terms = compute_unchecked_terms(stats, row)
        limits = compute_sum_limits(stats, MAX_BLOCK_SIZE)
        if row[4] > 0.0 and add_if_below(records, record, terms, limits):  # fast path
            continue
        if is_used(row):
            _add_row_checked(table, record, row)
        else:
            dropped_counts[record] += 1


@register_inline
def _look_up(index: int, table: IntArray | None) -> int:
    """Return `table[index]`, where a `table` of None is the identity."""
    if table is None:
        return index
    return table[to_unsigned(index)]


@register_inline
def _add_row_checked(table: FloatArray, record: int, row: Row) -> None:
    """Add `row` to the pending sums of `record` in `table`.

    If the sums would be ill-conditioned or exceed `MAX_BLOCK_SIZE` rows, merge them and `row` into
    the record's statistics instead.
    """
    stats, sums = load_stats(table, record), load_sums(table, STATS_SIZE, record)
    updated = combine_sums(sums, compute_row_terms(stats, row))
    if updated[0] > MAX_BLOCK_SIZE or not is_well_conditioned(stats, updated):
        store_stats(
            table, record, merge_stats(_load_merged_stats(table, record), make_row_stats(row))
        )
        updated = ZERO_SUMS
    store_sums(table, STATS_SIZE, record, updated)


@register_inline
def _load_merged_stats(table: FloatArray, record: int) -> SufficientStats:
    """Return the statistics of `record` in `table`, with its pending sums merged."""
    stats, sums = load_stats(table, record), load_sums(table, STATS_SIZE, record)
    return merge_block_sums(stats, sums) if sums[0] > 0.0 else stats


@NoAllocKernel
def merge_records(records: FloatArray, targets: IntArray, out: FloatArray) -> None:
    """Merge each record, including its pending sums, into a column of `out`.

    Parameters
    ----------
    records : float64 array of shape (n_records, RECORD_SIZE)
    targets : int64 array of shape (n_records,)
        Column of `out` for each record, or -1 to skip it.
    out : float64 array of shape (STATS_SIZE, n_fits)
        Updated in place.
    """
    for i in range(len(targets)):
        if targets[i] < 0:
            continue
        stats = _load_merged_stats(records.T, i)
        if stats.weight != 0.0:
            store_stats(out, targets[i], merge_stats(load_stats(out, targets[i]), stats))
