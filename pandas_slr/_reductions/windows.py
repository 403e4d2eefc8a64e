"""Moments or slopes of each row's moving window, produced in chunks that fit the CPU cache."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._columns.column import Column, Indexer
from .._data.model_data import ModelData, VariablePair, is_positional_x
from .._data.window import Window
from .._grouping.sorting import GroupSorter, sort_by_group
from .._jit.dispatcher import Kernel, to_read_only
from .._jit.parallel import CHUNK_SIZE, map_chunks, split_chunks, thread_map
from .._jit.simd import SIMD_LANE_COUNT
from .._kernels.accumulate import MAX_BLOCK_SIZE
from .._kernels.fixed_windows import (
    REFIT,
    Tiles,
    allocate_buffers,
    scan_complete_slopes,
    scan_slopes,
    scan_stats,
)
from .._kernels.rows import Rows
from .._kernels.status import assign_statuses
from .._kernels.sufficient_stats import STATS_SIZE
from .._kernels.window_bounds import compute_count_bounds, compute_time_bounds
from .._kernels.windows import compute_window_stats
from .._typing import FloatArray, IntArray
from .moments import Moments, RowReader, build_moments

_WINDOW_CHUNK_SIZE = 42_000
_WINDOW_COST = 5  # in rows
# Each chunk refits its windows' shared rows, so chunks grow with the window to keep time linear.
_CHUNKS_PER_WINDOW = 8

# Tiles of short windows have several blocks, up to this many windows.
_MAX_TILE_SIZE = 200
# Uncompiled, each tile is one element of a NumPy array. Scans require the first of these tile
# counts, and tiles have several blocks only above the second.
_MIN_TILE_COUNT, _TARGET_TILE_COUNT = 24, 1_000
# Each group's last tile is padded. This is the maximum ratio of all tiles' sizes to the row count.
_MAX_PADDING_RATIO = 4
_TIME_SAMPLE_SIZE = 61


def sort_window_rows(data: ModelData, window: Window) -> GroupSorter:
    """Sort the rows of `data` by group, and within each group by `window.order`."""
    sorter = sort_by_group(data.groups, data.n_rows)
    if window.order is None:
        return sorter
    if window.order.missing is not None:
        window.order.validate_no_missing(sorter.get_full_indexer(), "A window")
    return sorter.sort_by_values(window.order.values)


class WindowFitter:
    """Fits the windows of `data`. A *chunk* is a slice of the rows in the order of `sorter`.

    Windows of a fixed row count are scanned in tiles, as are time windows that mostly have one
    row count. All other windows, and those that the scans reject, go to `compute_window_stats`.
    """

    def __init__(self, data: ModelData, sorter: GroupSorter, window: Window) -> None:
        self._data, self._sorter, self._min_rows = data, sorter, max(window.min_periods, 2)
        self._estimated_cost = _WINDOW_COST * sorter.n_rows * data.fit_index.n_pairs
        self._time_bounds = _compute_time_bounds(sorter, window) if window.is_time_based else None
        if self._time_bounds is None:
            max_size = int(sorter.segments.sizes.max(initial=1))
            lookback, lookahead = (
                min(n, max_size - 1) for n in (window.lookback, window.lookahead)
            )
            self._max_length, is_regular = min(lookback + lookahead + 1, max_size), True
        else:
            lookback, lookahead, is_regular = _find_typical_extent(self._time_bounds)
            self._max_length = int(np.diff(self._time_bounds, axis=0).max(initial=0))
        self._extent = lookback, lookahead
        self._tiles = _build_tiles(sorter, lookback, lookahead) if is_regular else None

        self._readers: list[Callable[[Indexer], Rows]]
        if _has_implicit_x(data):
            columns = map(data.ys.get_column, range(len(data.ys.names)))
            self._pairs, self._readers = [], [partial(_read_y, column) for column in columns]
        else:
            self._pairs = list(data.iter_pairs())
            self._readers = [pair.read_rows for pair in self._pairs]
        # Copying in frame order loads each cache line once, instead of once per group.
        is_copied = sorter.inverse_permutation is not None or self._max_length > _WINDOW_CHUNK_SIZE
        self._sorted_rows = [_copy_sorted_rows(read, sorter) for read in self._readers if is_copied]

    def map_chunks(self, function: Callable[[int, slice], None], slopes_only: bool) -> None:
        """Call `function(pair_index, chunk)` for all pairs and chunks, in threads."""
        n_rows, tiles = self._sorter.n_rows, self._tiles
        size = _WINDOW_CHUNK_SIZE
        if slopes_only and tiles is not None:  # no temporary arrays have to fit the cache
            size = min(max(n_rows // 8, CHUNK_SIZE), 4 * CHUNK_SIZE)
        if tiles is None:
            size = max(size, self._max_length // _CHUNKS_PER_WINDOW)
            chunks = split_chunks(slice(0, n_rows), size)
        else:
            starts = tiles.start[:: size // tiles.size // SIMD_LANE_COUNT * SIMD_LANE_COUNT]
            chunks = [slice(*pair) for pair in itertools.pairwise([*starts.tolist(), n_rows])]
        tasks = list(itertools.product(range(len(self._readers)), chunks))
        # Small tasks are batched, and a small input is one batch, since a thread would cost more.
        is_small = self._estimated_cost < 10 * min(size, CHUNK_SIZE)
        batches = split_chunks(
            slice(0, len(tasks)), max(len(tasks) if is_small else size // n_rows, 1)
        )
        thread_map(lambda batch: list(itertools.starmap(function, tasks[batch])), batches)

    def compute_moments(self, pair_index: int, chunk: slice, likelihood: bool) -> Moments:
        """Compute the moments of variable pair `pair_index` for each window in `chunk`.

        If `likelihood` is True, they include `log_weights`.
        """
        begin, end = self._get_bounds(chunk)

        def fit_windows(read: RowReader) -> tuple[FloatArray, IntArray]:
            if self._tiles is None:
                return self._fit_bounded(pair_index, read, begin, end), end - begin
            stats = np.empty((STATS_SIZE, len(begin)))
            refits = self._scan_tiles(scan_stats, self._tiles, pair_index, read, chunk, stats)
            if len(refits):
                stats[:, refits] = self._fit_bounded(pair_index, read, begin[refits], end[refits])
            return stats, end - begin

        return build_moments(self._data, fit_windows, likelihood)

    def compute_slopes(self, pair_index: int, chunk: slice, out: FloatArray) -> bool:
        """Write the slopes of the lines with an intercept in `chunk` to `out`, or NaN for none.

        Return False if no window has a slope, or if `out` is not written because no scan applies.
        """
        if self._tiles is None:
            return False
        read = VariablePair.read_rows
        is_complete = self._min_rows == self._tiles.length and not self._data.weighting.is_weighted
        kernel = scan_complete_slopes if is_complete else scan_slopes
        refits = self._scan_tiles(kernel, self._tiles, pair_index, read, chunk, out[None])
        if count := len(refits):
            begin, end = self._get_bounds(chunk)
            stats = self._fit_bounded(pair_index, read, begin[refits], end[refits])
            status, (slope, sse) = np.empty(count, np.int8), np.empty((2, count))
            assign_statuses(
                stats, stats, 2, self._min_rows, status, slope, sse, estimated_cost=count
            )
            out[refits] = slope
        if (unit := self._data.fit_index.x_scales[0].unit) != 1:
            out *= unit
        return not (np.isnan(out[-1]) and np.isnan(out).all())

    def _scan_tiles(
        self,
        kernel: Kernel,
        tiles: Tiles,
        pair_index: int,
        read: RowReader,
        chunk: slice,
        out: FloatArray,
    ) -> IntArray:
        """Run `kernel` on the tiles of `chunk`, and return the indices in `out` to refit."""
        selected = slice(*tiles.start.searchsorted([chunk.start, chunk.stop]))
        start = max(chunk.start - tiles.lookback, 0)
        stop = min(chunk.stop + tiles.size + tiles.length, self._sorter.n_rows)
        rows = self._read_rows(pair_index, read, slice(start, stop))
        tiles = Tiles._make([*(bound[selected] - start for bound in tiles[:3]), *tiles[3:]])
        buffers = allocate_buffers(tiles, len(out))
        has_refits = kernel(
            rows, tiles, self._min_rows, buffers, out, estimated_cost=self._estimated_cost
        )
        if self._time_bounds is not None:
            differs = self._time_bounds[:, chunk] != self._compute_count_bounds(chunk)
            return np.flatnonzero(differs[0] | differs[1] | (out[0] == REFIT))
        return np.flatnonzero(out[0] == REFIT) if has_refits else np.empty(0, np.int64)

    def _fit_bounded(
        self, pair_index: int, read: RowReader, begin: IntArray, end: IntArray
    ) -> FloatArray:
        """Return the stats table of the windows from the sorted rows `begin` to `end`."""
        start, stop = int(begin[0]), int(end[-1])
        rows = self._read_rows(pair_index, read, slice(start, stop))
        if not self._pairs:  # x is implicit
            offsets = self._sorter.offsets
            offsets = offsets[offsets.searchsorted(start, "right") - 1 : offsets.searchsorted(stop)]
            sizes = np.diff(np.maximum(offsets, start), append=stop)
            x = np.arange(start, stop, dtype=np.float64) - offsets.repeat(sizes)
            rows = rows._replace(x=to_read_only(x))
        estimated_cost = self._estimated_cost if self._tiles is None else _WINDOW_COST * len(begin)
        return compute_window_stats(rows, begin - start, end - start, estimated_cost)

    def _read_rows(self, pair_index: int, read: RowReader, positions: slice) -> Rows:
        """Read the sorted rows `positions`. An implicit x is None."""
        if read is not VariablePair.read_rows:
            return read(self._pairs[pair_index], self._sorter.get_row_indexer(positions))
        if self._sorted_rows:
            fields = self._sorted_rows[pair_index]
            return Rows._make(None if field is None else field[positions] for field in fields)
        return self._readers[pair_index](positions)

    def _get_bounds(self, chunk: slice) -> IntArray:
        """Return the range of sorted rows of each window in `chunk`, of shape (2, n_windows)."""
        if self._time_bounds is None:
            return self._compute_count_bounds(chunk)
        return self._time_bounds[:, chunk]

    def _compute_count_bounds(self, chunk: slice) -> IntArray:
        offsets, bounds = self._sorter.offsets, np.empty((2, chunk.stop - chunk.start), np.int64)
        offsets = offsets[offsets.searchsorted(chunk.start, "right") - 1 :]
        compute_count_bounds(
            offsets, chunk.start, *self._extent, *bounds, estimated_cost=self._estimated_cost
        )
        return bounds


def _has_implicit_x(data: ModelData) -> bool:
    """Return True if x in `data` is each sorted row's position in its group, so only y is read."""
    options = data.options
    if not is_positional_x(options) or data.weighting.is_weighted or options.logx or options.logy:
        return False
    return data.explicit_order is None or data.explicit_order.missing is None


def _read_y(column: Column, indexer: Indexer) -> Rows:
    return Rows._make([None, None, *column.read(indexer), None])


def _copy_sorted_rows(read: Callable[[Indexer], Rows], sorter: GroupSorter) -> Rows:
    """Copy the rows that `read` returns into the order of `sorter`."""
    positions, n_rows, fields = sorter.inverse_permutation, sorter.n_rows, dict[int, FloatArray]()
    if positions is None:
        return read(slice(0, n_rows))

    def fill_chunk(chunk: slice) -> None:
        for i, values in enumerate(read(chunk)):
            if values is not None:  # a low part may be present in only some chunks
                out = fields[i] if i in fields else fields.setdefault(i, np.zeros(n_rows + 1))
                out[positions[chunk]] = values

    map_chunks(fill_chunk, len(positions))
    return Rows._make(
        to_read_only(fields[i]) if i in fields else None for i in range(len(Rows._fields))
    )


def _build_tiles(sorter: GroupSorter, lookback: int, lookahead: int) -> Tiles | None:
    """Divide the windows of `lookback` and `lookahead` rows in each group of `sorter` into tiles.

    Return None if the window length is not in 1 to `MAX_BLOCK_SIZE`, there are fewer than
    `_MIN_TILE_COUNT` tiles, or the padded tiles exceed `_MAX_PADDING_RATIO` times the row count.
    """
    length, n_rows, offsets = lookback + lookahead + 1, sorter.n_rows, sorter.offsets
    if not 0 < length <= MAX_BLOCK_SIZE or n_rows < _MIN_TILE_COUNT:
        return None
    sizes = sorter.segments.sizes
    max_size = min(_MAX_TILE_SIZE, n_rows // max(_TARGET_TILE_COUNT, 4 * len(sizes)))
    size = length * max(max_size // length, 1)
    counts = -(-sizes // size)
    n_tiles = int(counts.sum())
    if n_tiles < _MIN_TILE_COUNT or n_tiles * size > _MAX_PADDING_RATIO * n_rows:
        return None
    shifts = offsets[:-1] - size * (counts.cumsum() - counts)
    start = np.arange(0, n_tiles * size, size, dtype=np.int64) + shifts.repeat(counts)
    group_start, group_stop = offsets[:-1].repeat(counts), offsets[1:].repeat(counts)
    return Tiles(start, group_start, group_stop, size, length, lookback)


def _compute_time_bounds(sorter: GroupSorter, window: Window) -> IntArray:
    """Return the row range in `sorter` of each row's time `window`, of shape (2, n_rows)."""
    assert window.order
    times = to_read_only(window.order.values[sorter.get_full_indexer()])
    bounds = np.empty((2, len(times)), np.int64)
    extent = window.lookback, window.lookahead, window.centered
    compute_time_bounds(times, sorter.offsets, *extent, *bounds, estimated_cost=len(times))
    return bounds


def _find_typical_extent(bounds: IntArray) -> tuple[int, int, bool]:
    """Return the median lookback and lookahead of `_TIME_SAMPLE_SIZE` windows in `bounds`.

    The third value is True if more than half of those windows have both medians.
    """
    n_rows = bounds.shape[1]
    if n_rows < _MIN_TILE_COUNT:
        return 0, 0, False
    rows = np.linspace(0, n_rows - 1, _TIME_SAMPLE_SIZE).astype(np.int64)
    extents = np.stack([rows - bounds[0, rows], bounds[1, rows] - rows - 1])
    median: Any = np.sort(extents)[:, _TIME_SAMPLE_SIZE // 2]
    is_regular = (extents == median[:, None]).all(axis=0).mean() > 0.5 and median[1] >= -1
    return int(median[0]), int(median[1]), bool(is_regular)
