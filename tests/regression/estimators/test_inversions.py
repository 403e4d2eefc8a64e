"""Inversion counts, against a comparison of all pairs."""

import numpy as np
import pytest

from pandas_slr._kernels.inversions import sort_at_slope
from pandas_slr._regression.estimators.pair_slopes import _allocate_sort_state


@pytest.mark.parametrize("slope", [0.0, 0.5])
def test_inversion_counts_match_brute_force(slope, engine):
    x, y = np.random.default_rng(0).integers(0, 12, (2, 150)).astype(float)
    offsets = np.array([0, 1, 1, 40, 150])
    offsets.flags.writeable = False
    state = _allocate_sort_state(x, y, x, offsets)._replace(
        inversion_counts=np.zeros(150, np.int64)
    )
    counts = np.empty(4)
    sort_at_slope(state, slope, counts, estimated_cost=150)

    keys, segments = y - slope * x, np.repeat(np.arange(4), np.diff(offsets))
    is_inverted = np.triu((keys[:, None] > keys) & (segments[:, None] == segments))
    np.testing.assert_array_equal(counts, np.bincount(segments, is_inverted.sum(axis=0)))
    np.testing.assert_array_equal(state.inversion_counts, (is_inverted | is_inverted.T).sum(axis=0))
    np.testing.assert_array_equal(state.order, np.lexsort((keys, segments)))
