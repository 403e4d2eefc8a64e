"""Second passes, which evaluate each row against its fitted line.

`lines` has one row per fitted line, in the format of `_kernels/influence.py`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._data.model_data import ModelData, VariablePair
from .._jit.dispatcher import to_read_only
from .._jit.parallel import map_chunks, split_chunks, split_range, thread_map
from .._kernels.influence import extend_x_range, write_row_diagnostics
from .._typing import BoolArray, FloatArray

ROW_COST = 3  # per-row cost of these kernels, relative to the first pass


def compute_row_influence(data: ModelData, lines: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Compute each row's residuals and influence about `lines`, for `data` with one (x, y) pair.

    Returns
    -------
    measures : float64 array of shape (6, n_rows)
        Fitted value; raw, standardized and studentized residual; leverage; Cook's distance.
    is_influential : bool array of shape (n_rows,)
    """
    (pair,) = data.iter_pairs()
    n_rows, groups, lines = data.n_rows, data.line_groups, to_read_only(lines)
    out, flags = np.empty((6, n_rows)), np.empty(n_rows, np.bool_)

    def fill_chunk(chunk: slice) -> None:
        rows, codes = pair.read_rows(chunk), groups.read(chunk)
        write_row_diagnostics(
            rows, codes, lines, chunk.start, out, flags, estimated_cost=ROW_COST * n_rows
        )

    map_chunks(fill_chunk, n_rows)
    return out, flags


def compute_x_range(data: ModelData, lines: FloatArray) -> FloatArray:
    """Return the maximum x deviation in `data` below and above the center of each of `lines`.

    The result has shape (2, n_lines).
    """
    return reduce_rows(data, lines, extend_x_range, (), np.maximum, np.full(2, -np.inf))


def reduce_rows(
    data: ModelData,
    lines: FloatArray,
    kernel: Callable[..., None],
    options: tuple[Any, ...],
    combine: np.ufunc,
    initial: FloatArray,
) -> FloatArray:
    """Run an order-independent reduction over the rows of each line.

    Parameters
    ----------
    data : ModelData
    lines : float64 array of shape (n_lines, STATS_SIZE + 1)
    kernel : Kernel
        Called as `kernel(rows, codes, lines, *options, table)` to update `table[code]` in place.
    options : tuple
    combine : ufunc
        Reduces the per-thread tables.
    initial : float64 array of shape (n_outputs,)
        Initial value of each row of `table`.

    Returns
    -------
    float64 array of shape (n_outputs, n_lines)
    """
    groups, fit_index, n_rows = data.line_groups, data.fit_index, data.n_rows
    size = groups.labels.size

    def reduce_pair(pair: VariablePair, pair_lines: FloatArray) -> FloatArray:
        def reduce_part(part: slice) -> FloatArray:
            table = np.tile(initial, (size, 1))
            for chunk in split_chunks(part):
                rows, codes = pair.read_rows(chunk), groups.read(chunk)
                kernel(rows, codes, pair_lines, *options, table, estimated_cost=ROW_COST * n_rows)
            return table

        return combine.reduce(thread_map(reduce_part, split_range(n_rows, 64 * size)))

    out = np.empty((len(initial), size * fit_index.fits_per_group))
    for offset, pair in data.iter_offsets():
        line_indexer = fit_index.select_offset(offset)
        out[:, line_indexer] = reduce_pair(pair, to_read_only(lines[line_indexer])).T
    return out
