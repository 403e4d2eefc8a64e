"""Segments reduce and broadcast as pandas' groupby does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pandas_slr._grouping.segments import Segments

SIZES = np.array([0, 3, 0, 0, 1, 4, 0])


@pytest.mark.parametrize("reduction", ["first", "last", "sum", "min", "max"])
def test_reductions_match_pandas_along_the_last_axis(reduction):
    segments = Segments.from_sizes(SIZES)
    values = np.random.default_rng(0).integers(-9, 9, (2, segments.n_rows))
    expected = pd.DataFrame(values.T).groupby(segments.segment_ids).agg(reduction)
    nonempty, mask = segments.drop_empty()
    assert_array_equal(np.flatnonzero(mask), expected.index)
    assert_array_equal(getattr(nonempty, reduction)(values), expected.T)


def test_select_returns_new_offsets_and_the_row_indexer():
    selected, indexer = Segments(np.array([0, 2, 3, 6])).select(np.array([True, False, True]))
    assert selected.offsets.tolist() == [0, 2, 5]
    assert indexer.tolist() == [0, 1, 3, 4, 5]


def test_diff_is_exact_across_the_int64_range():
    diffs = Segments(np.array([0, 2, 4])).diff(np.array([-(2**63), 2**63 - 1, 5, 7]))
    assert diffs.tolist() == [0, 2**64 - 1, 0, 2]
