"""Kernels that absorb fixed effects from two variables, called x and y.

`first` and `second` have shape (n_rows,) and hold each row's level of the two keys.
`second_effects` has shape (n_second_levels, 2), for x and y. `first_effects` has shape
(n_first_levels, 4): approximate means of x and y, followed by their corrections. Either is
None while it would be 0, which saves its random accesses.
"""

from __future__ import annotations

from .._jit.dispatcher import NoAllocKernel, VectorKernel, register_inline, to_unsigned
from .._jit.vectorization import add_at, vector_range
from .._typing import FloatArray, IntArray
from .rows import Rows, read_row

# Columns of the `totals` of `sum_demeaned`. The sums and squares are for x, then y.
SUMS, SQUARES, N_TOTALS = slice(0, 2), slice(2, 4), 4
# Sentinels of `count_level_rows`.
UNSEEN, MULTIPLE_CLUSTERS = -1, -2


@register_inline
def _get_effect(effects: FloatArray | None, codes: IntArray, i: int, column: int) -> float:
    if effects is None:
        return 0.0
    return effects[to_unsigned(codes[to_unsigned(i)]), column]


@register_inline
def _demean_row(
    rows: Rows,
    i: int,
    first: IntArray,
    second: IntArray,
    first_effects: FloatArray | None,
    second_effects: FloatArray | None,
) -> tuple[float, float, float]:
    """Return x and y of `rows` at `i`, minus `first_effects` and `second_effects`, and its weight.

    The approximate means are subtracted first, so that a large offset loses no precision.
    """
    x, x_lo, y, y_lo, weight = read_row(rows, i)
    x = (x - _get_effect(first_effects, first, i, 0)) + x_lo
    y = (y - _get_effect(first_effects, first, i, 1)) + y_lo
    x = (x - _get_effect(second_effects, second, i, 0)) - _get_effect(first_effects, first, i, 2)
    y = (y - _get_effect(second_effects, second, i, 1)) - _get_effect(first_effects, first, i, 3)
    return x, y, weight


@VectorKernel
def sum_demeaned(
    rows: Rows,
    first: IntArray,
    second: IntArray,
    first_effects: FloatArray | None,
    second_effects: FloatArray | None,
    target: IntArray,
    totals: FloatArray,
) -> None:
    """Add the weighted x, y, x² and y² of the demeaned `rows` to `totals[target]`.

    `totals` has shape (n_levels, N_TOTALS). The other parameters are those of `_demean_row`.
    """
    for i in vector_range(0, len(target)):
        x, y, weight = _demean_row(rows, i, first, second, first_effects, second_effects)
        level = to_unsigned(target[to_unsigned(i)])
        add_at(totals, (level, 0), weight * x)
        add_at(totals, (level, 1), weight * y)
        add_at(totals, (level, 2), weight * x * x)
        add_at(totals, (level, 3), weight * y * y)


@VectorKernel
def write_demeaned(
    rows: Rows,
    first: IntArray,
    second: IntArray,
    first_effects: FloatArray | None,
    second_effects: FloatArray | None,
    x: FloatArray,
    y: FloatArray,
) -> None:
    """Write `_demean_row` of each of `rows` into `x` and `y`, each of shape (n_rows,)."""
    for i in vector_range(0, len(first)):
        index = to_unsigned(i)
        x[index], y[index], _ = _demean_row(rows, i, first, second, first_effects, second_effects)


@register_inline
def get_weight(weights: FloatArray | None, index: int) -> float:
    if weights is None:
        return 1.0
    return weights[index]


@VectorKernel
def sum_effects(
    weights: FloatArray | None,
    source: IntArray,
    effects: FloatArray,
    target: IntArray,
    totals: FloatArray,
) -> None:
    """Add `weights * effects[source]` to `totals[target]` for each row.

    `source` and `target` have shape (n_rows,). `effects` and `totals` have shape (n_levels, 2),
    each for its key.
    """
    for i in vector_range(0, len(source)):
        index = to_unsigned(i)
        source_level, level, weight = (
            to_unsigned(source[index]),
            to_unsigned(target[index]),
            get_weight(weights, index),
        )
        add_at(totals, (level, 0), weight * effects[source_level, 0])
        add_at(totals, (level, 1), weight * effects[source_level, 1])


@register_inline
def _find_root(parents: IntArray, level: int) -> int:
    while parents[to_unsigned(level)] != level:
        parents[to_unsigned(level)] = parents[to_unsigned(parents[to_unsigned(level)])]
        level = parents[to_unsigned(level)]
    return level


@NoAllocKernel
def connect_levels(first: IntArray, second: IntArray, neighbors: IntArray, roots: IntArray) -> None:
    """Find the connected components of the bipartite graph of levels, by union-find.

    Parameters
    ----------
    neighbors : int array of shape (n_first_levels,)
        -1 on entry. On exit, a level of the second key in the same component.
    roots : int array of shape (n_second_levels,)
        The identity on entry. On exit, the smallest level of the component.
    """
    for i in range(len(first)):
        first_level, level = to_unsigned(first[i]), second[i]
        if neighbors[first_level] < 0:
            neighbors[first_level] = level
        elif roots[to_unsigned(level)] != roots[to_unsigned(neighbors[first_level])]:
            root, other_root = _find_root(roots, level), _find_root(roots, neighbors[first_level])
            roots[to_unsigned(max(root, other_root))] = min(root, other_root)
    for level in range(len(roots)):
        roots[level] = _find_root(roots, level)


@NoAllocKernel
def count_level_rows(
    levels: IntArray, clusters: IntArray, counts: IntArray, level_clusters: IntArray
) -> None:
    """Count each level's rows, and record its only cluster or `MULTIPLE_CLUSTERS`.

    `levels` (-1 to skip a row) and `clusters` have shape (n_rows,). The outputs `counts` and
    `level_clusters` have shape (n_levels,), and hold 0 and `UNSEEN` on entry.
    """
    for i in range(len(levels)):
        if levels[i] >= 0:
            level = to_unsigned(levels[i])
            counts[level] += 1
            if level_clusters[level] != clusters[i]:
                level_clusters[level] = (
                    clusters[i] if level_clusters[level] == UNSEEN else MULTIPLE_CLUSTERS
                )
