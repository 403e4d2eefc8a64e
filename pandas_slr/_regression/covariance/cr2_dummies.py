"""Exact CR2 for controls with fixed effects whose levels span clusters.

The corrections of `cluster_controls.py` and `cr2_fixed_effects.py` are added as if they were
independent. That fails in a few clusters of high leverage, so such a fit instead treats the dummies
of the spanning levels as further controls.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..._columns.column import Column
from ..._data.absorption import DemeanedData, build_absorbed_terms
from ..._data.model_data import ModelData
from ..._grouping.cells import KeyLevels
from ..._grouping.factorization import Codes
from ..._grouping.groups import Groups
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import to_read_only
from ..._kernels.rows import Rows
from ..._typing import BoolArray, FloatArray, IntArray
from ..ols_stats import SufficientStatsArray
from .cluster_controls import ClusteredRegressors, ControlCorrection

# Adding the corrections changes a score by about half of λ/(1 − λ)/n_clusters, at leverage λ.
_MAX_INTERACTION = 0.01
# Limits of one fit, on its regressors and on its rows times their square.
_MAX_REGRESSORS, _MAX_PRODUCTS = 200, 5e8
_MAX_CHUNK_ENTRIES = 10_000_000


def iter_exact_corrections(
    data: ModelData,
    demeaned: DemeanedData,
    stats: SufficientStatsArray,
    clusters: KeyLevels,
    max_leverage: FloatArray,
    is_spanning: BoolArray,
) -> Iterator[tuple[BoolArray, ControlCorrection]]:
    """Yield masks of the groups that require the exact correction, each with that correction.

    `stats` has one entry per group, `max_leverage` one per cluster, and `is_spanning` one per key
    of `data.fixed_effects`.
    """
    if not is_spanning.any():
        return
    n_groups, keys = len(stats.n), list(map(data.get_key_levels, data.fixed_effects))
    spanning = [key for key, spans in zip(keys, is_spanning, strict=True) if spans]
    nested = [key for key, spans in zip(keys, is_spanning, strict=True) if not spans]
    n_clusters = sum_by_code(clusters.group, max_leverage > 0, n_groups)[clusters.group]
    is_high = max_leverage > _MAX_INTERACTION * n_clusters * (1 - max_leverage)
    sizes = demeaned.terms.count_controls()
    for key in spanning:
        sizes = sizes + np.bincount(key.group, minlength=n_groups)
    is_selected = sum_by_code(clusters.group, is_high, n_groups) > 0
    is_selected &= (sizes <= _MAX_REGRESSORS) & (stats.n * sizes**2 <= _MAX_PRODUCTS)
    entries = np.where(is_selected, stats.n, 0.0) * sizes[is_selected].max(initial=0)
    chunk_codes = np.cumsum(entries) // _MAX_CHUNK_ENTRIES
    for code in np.unique(chunk_codes[is_selected]):
        mask = is_selected & (chunk_codes == code)
        indices = np.flatnonzero(np.append(mask, False)[demeaned.terms.rows.used_codes])
        subset = _add_dummies(data.groups, demeaned, indices, nested, spanning)
        assert subset.terms.controls
        regressors = ClusteredRegressors(
            subset, subset.terms.controls, stats, _take_levels(clusters, indices), not nested
        )
        yield mask, regressors.compute_correction(regressors.compute_blocks())


def _add_dummies(
    groups: Groups,
    demeaned: DemeanedData,
    indices: IntArray,
    nested: Sequence[KeyLevels],
    spanning: Sequence[KeyLevels],
) -> DemeanedData:
    """Return the rows `indices` of `demeaned`, with the dummies of `spanning` as controls."""
    basis, weights = demeaned.terms.controls, demeaned.terms.rows.weights
    assert basis
    columns = list(basis.read_normalized(indices))
    for key in spanning:
        levels = key.row_levels.read(indices)
        ranks = levels - key.group.searchsorted(key.group)[levels]
        columns += [ranks == rank for rank in range(1, ranks.max() + 1)]
    x, y = to_read_only(demeaned.x[indices]), to_read_only(demeaned.y[indices])
    terms = build_absorbed_terms(
        Rows(x, None, y, None, None if weights is None else to_read_only(weights[indices])),
        np.empty(0, np.int64),
        _take_groups(groups, indices),
        [_take_levels(key, indices) for key in nested],
        [Column("control", column) for column in columns],
        intercept=True,
    )
    return demeaned._replace(x=x, y=y, terms=terms)


def _take_groups(groups: Groups, indices: IntArray) -> Groups:
    return Groups(groups.labels, Codes(groups.read(indices), groups.labels.size))


def _take_levels(key: KeyLevels, indices: IntArray) -> KeyLevels:
    return key._replace(row_levels=_take_groups(key.row_levels, indices))
