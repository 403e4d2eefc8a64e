"""CR2 correction for absorbed fixed effects whose levels span clusters.

A cell is the rows of one cluster in one level. For that level's intercept alone, CR2 scales the
cell's mean residual by κ = 1/√(1 − h), where h is the cell's fraction of the level's weight. The
sum over both keys is exact for a balanced panel and approximate otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._data.model_data import ModelData
from ..._grouping.cells import KeyLevels
from ..._grouping.sorting import sort_by_group
from ..._jit.dispatcher import NoAllocKernel, to_read_only, to_unsigned
from ..._jit.intrinsics import prefetch
from ..._jit.parallel import split_range, thread_map
from ..._kernels.influence import FULL_LEVERAGE
from ..._kernels.rows import Rows, read_row
from ..._typing import FloatArray, IntArray
from ..ols_stats import SufficientStatsArray

# Each thread allocates a table of all levels, so it requires at least this many rows per level.
_MIN_ROWS_PER_LEVEL = 64
# A cluster's rows are not contiguous, so each is prefetched this many iterations ahead.
_PREFETCH_DISTANCE = 24


class CR2FixedEffectCorrection(NamedTuple):
    """Sums over each cluster's cells, which are 0 where no level spans clusters.

    A cell has the weight W, and the weighted means x̄ of x and ē of the residuals.
    """

    # Increment of the slope score: Σ(κ − 1)·W·x̄·ē / √(Sxx·SSE).
    extra_score: FloatArray
    # Increment of the cluster's fraction of Sxx: Σ(κ − 1)·W·x̄² / Sxx.
    extra_leverage: FloatArray
    # Fraction of Sxx that the intercepts absorb from this cluster's x: Σh·W·x̄² / Sxx.
    absorbed_fraction: FloatArray


def compute_cr2_correction(
    data: ModelData, clusters: KeyLevels, stats: SufficientStatsArray, spanning_keys: Sequence[int]
) -> CR2FixedEffectCorrection:
    """Compute the CR2 correction for each of `clusters` and each variable pair of `data`.

    `data` is demeaned, and `stats` has one entry per fit. `spanning_keys` holds the indices in
    `data.fixed_effects` of the keys whose levels span clusters.
    """
    fits = data.fit_index.expand_groups(clusters.group)
    sums = np.zeros((len(fits), 3))
    if spanning_keys:
        sorter = sort_by_group(clusters.row_levels, data.n_rows)
        order = to_read_only(np.arange(data.n_rows) if sorter.order is None else sorter.order)
        for index, pair in enumerate(data.iter_pairs()):
            indexer = data.fit_index.select_offset(index)
            rows, slopes = pair.read_rows(slice(None)), to_read_only(stats.slope[fits[indexer]])
            design = data.demeaned_pairs[index].terms.design
            assert design
            for key in spanning_keys:
                levels = design.get_factor(data.get_key_levels(data.fixed_effects[key]))
                sums[indexer] += _sum_cells(
                    rows, order, sorter.offsets, slopes, levels.codes, levels.weight
                )
    score, leverage, absorbed = sums.T
    sxx, sse = stats.sxx[fits], stats.sse[fits]
    return CR2FixedEffectCorrection(
        score / np.sqrt(sxx) / np.sqrt(sse), leverage / sxx, absorbed / sxx
    )


def _sum_cells(
    rows: Rows,
    order: IntArray,
    offsets: IntArray,
    slopes: FloatArray,
    levels: IntArray,
    level_weights: FloatArray,
) -> FloatArray:
    """Run `_accumulate_cells` on `rows` in threads, split at `offsets`, and return its `sums`."""
    sums, level_weights = np.zeros((len(slopes), 3)), to_read_only(level_weights)

    def accumulate_part(part: slice) -> None:
        start, stop = offsets[:-1].searchsorted([part.start, part.stop])
        clusters = to_read_only(offsets[start : stop + 1]), slopes[start:stop]
        outputs = np.zeros((len(level_weights), 3)), sums[start:stop]
        _accumulate_cells(
            rows, order, *clusters, levels, level_weights, *outputs, estimated_cost=len(order)
        )

    parts = split_range(int(offsets[-1]), _MIN_ROWS_PER_LEVEL * len(level_weights))
    thread_map(accumulate_part, parts)
    return sums


@NoAllocKernel
def _accumulate_cells(
    rows: Rows,
    order: IntArray,
    offsets: IntArray,
    slopes: FloatArray,
    levels: IntArray,
    level_weights: FloatArray,
    cells: FloatArray,
    sums: FloatArray,
) -> None:
    """Write each cluster's unnormalized `CR2FixedEffectCorrection` for one key.

    Parameters
    ----------
    order : int array of shape (n_rows,)
        Row indices sorted by cluster.
    offsets : int array of shape (n_clusters + 1,)
        Start of each cluster in `order`.
    slopes : float array of shape (n_clusters,)
    levels : int array of shape (n_rows,)
        Level of each row. The last level is the sentinel for unused rows.
    level_weights : float array of shape (n_levels,)
    cells : float array of shape (n_levels, 3)
        Workspace, zero on entry and on exit.
    sums : float array of shape (n_clusters, 3)
        Output.
    """
    for cluster in range(len(slopes)):
        for position in range(offsets[cluster], offsets[cluster + 1]):
            next_row = order[to_unsigned(min(position + _PREFETCH_DISTANCE, len(order) - 1))]
            prefetch(rows.x, next_row, 0)
            prefetch(rows.y, next_row, 0)
            prefetch(levels, next_row, 0)
            i = to_unsigned(order[to_unsigned(position)])
            x, _, y, _, weight = read_row(rows, i)
            level = to_unsigned(levels[i])
            cells[level, 0] += weight
            cells[level, 1] += weight * x
            cells[level, 2] += weight * (y - slopes[cluster] * x)
        score = extra_leverage = absorbed = 0.0
        for position in range(offsets[cluster], offsets[cluster + 1]):
            level = to_unsigned(levels[to_unsigned(order[to_unsigned(position)])])
            weight, sum_x, sum_residual = cells[level, 0], cells[level, 1], cells[level, 2]
            cells[level, 0] = cells[level, 1] = cells[level, 2] = 0.0
            leverage = weight / level_weights[level]
            if 0.0 < leverage < FULL_LEVERAGE and level + 1 < len(cells):
                mean_x, excess = sum_x / weight, 1.0 / math.sqrt(1.0 - leverage) - 1.0
                score += excess * mean_x * sum_residual
                extra_leverage += excess * mean_x * sum_x
                absorbed += leverage * mean_x * sum_x
        sums[cluster, 0], sums[cluster, 1], sums[cluster, 2] = score, extra_leverage, absorbed
