"""Batches of whole groups, for computations that need each group's rows to be contiguous."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from .._columns.column import Indexer
from .._data.model_data import ModelData, VariablePair
from .._grouping.segments import Segments
from .._grouping.sorting import argsort_segments, sort_by_group
from .._jit.dispatcher import to_read_only
from .._jit.parallel import CHUNK_SIZE, thread_map
from .._kernels.rows import Rows, compute_used_mask
from .._timeseries.order import SortKey
from .._typing import BoolArray, IntArray

Result = TypeVar("Result")

# Below the minimum, NumPy calls are so short that threads mostly wait for the GIL.
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = CHUNK_SIZE // 4, 3 * CHUNK_SIZE // 2


class Batch(NamedTuple):
    """The used rows of several whole groups, for one (x, y) pair and one quantile."""

    pair: VariablePair
    pair_index: int
    x_index: int
    fit_indices: IntArray  # flat index of each segment's fit
    segments: Segments  # one per group; none is empty
    rows: Rows
    indexer: Indexer  # positions of `rows` in the frame
    order: SortKey | None  # the key by which each segment is sorted

    def validate_order(self, required_by: str, require_unique: bool = True) -> None:
        """Raise ValueError if a sort key is missing or, with `require_unique`, duplicated.

        `required_by` names the option or function in the message.
        """
        if self.order is None:
            return
        self.order.validate_no_missing(self.indexer, required_by)
        if not require_unique:
            return
        times = self.order.values[self.indexer]
        is_duplicate = times[1:] == times[:-1]
        is_duplicate[self.segments.starts[1:] - 1] = False
        if is_duplicate.any():
            raise ValueError(
                f"{required_by} requires one time series per group, but {self.order.description} "
                "has repeated times within a group. Pass by= to fit each series separately, or "
                "use method='ols' with cluster= for a pooled fit."
            )


def map_batches(
    data: ModelData,
    fit_mask: BoolArray,
    function: Callable[[Batch], Result],
    get_order: Callable[[int], SortKey | None] | None = None,
    max_rows: int = _MAX_BATCH_ROWS,
) -> list[Result]:
    """Split the selected fits into batches, and return the result of `function` for each.

    Parameters
    ----------
    data : ModelData
    fit_mask : bool array of shape (n_fits,)
        The fits to include. Each must have at least one used row.
    function : callable
        Called with each `Batch`, possibly from several threads.
    get_order : callable, optional
        Maps an x index to the key that sorts each group's rows. The default is frame order.
    max_rows : int
        Approximate maximum row count of a batch. A longer group is not split.
    """
    sorter, fit_index = sort_by_group(data.groups, data.n_rows), data.fit_index
    sorter.get_full_indexer()  # cache it before the threads start
    total_rows = sorter.n_rows * fit_index.fits_per_group
    batch_rows = int(np.clip(math.ceil(total_rows / 4), _MIN_BATCH_ROWS, max_rows))
    first_groups = sorter.offsets.searchsorted(np.arange(0, sorter.n_rows, batch_rows))
    group_bounds = np.unique([0, *first_groups, len(sorter.offsets) - 1]).tolist()
    orders = [get_order(i) if get_order else None for i in range(len(fit_index.x_names))]

    def process_batch(task: tuple[int, VariablePair, int, int]) -> Result:
        """Apply `function` to the sorted, used rows of the selected fits in `task`'s groups."""
        offset, pair, start, stop = task
        pair_index, x_index = fit_index.get_pair(offset), fit_index.get_x(offset)
        order = orders[x_index]
        fit_indices = fit_index.ravel(np.arange(start, stop, dtype=np.int64), offset)
        offsets = sorter.offsets[start : stop + 1]
        indexer = sorter.get_row_indexer(slice(offsets[0], offsets[-1]))
        rows, offsets = pair.read_rows(indexer), offsets - offsets[0]
        row_mask, is_selected = compute_used_mask(rows), fit_mask[fit_indices]
        if not is_selected.all():
            row_mask &= np.repeat(is_selected, np.diff(offsets))
            offsets, fit_indices = offsets[np.append(is_selected, True)], fit_indices[is_selected]
        if not row_mask.all():
            indices = np.flatnonzero(row_mask)
            rows, indexer = _take_rows(rows, indexer, indices)
            offsets = indices.searchsorted(offsets)
        if order and (permutation := argsort_segments(offsets, order.values[indexer])) is not None:
            rows, indexer = _take_rows(rows, indexer, permutation)
        segments = Segments(to_read_only(offsets))
        batch = Batch(pair, pair_index, x_index, fit_indices, segments, rows, indexer, order)
        return function(batch)

    tasks = [
        (offset, pair, start, stop)
        for offset, pair in data.iter_offsets()
        for start, stop in itertools.pairwise(group_bounds)
        if fit_mask[fit_index.select_offset(offset)][start:stop].any()
    ]
    return thread_map(process_batch, tasks, parallel=total_rows >= _MIN_BATCH_ROWS)


def _take_rows(rows: Rows, indexer: Indexer, indices: IntArray) -> tuple[Rows, IntArray]:
    """Return `rows` at `indices`, and their positions in the frame given those of `rows`."""
    subset = Rows._make(None if field is None else to_read_only(field[indices]) for field in rows)
    return subset, indexer.start + indices if isinstance(indexer, slice) else indexer[indices]
