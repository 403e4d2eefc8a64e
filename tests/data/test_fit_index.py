"""FitIndex's conversions between flat indices and coordinates, against NumPy's."""

import numpy as np
import pytest

from pandas_slr._columns.scale import LINEAR
from pandas_slr._data.fit_index import FitIndex
from pandas_slr._grouping.groups import Labels


@pytest.mark.parametrize("shape", [(4, 1, 1, 1), (4, 2, 3, 1), (4, 1, 1, 5), (4, 2, 3, 5)])
def test_conversions_match_c_order(shape):
    n_groups, n_x, n_y, fits_per_pair = shape
    labels = Labels(n_groups, [], [])
    index = FitIndex(labels, range(n_x), range(n_y), [LINEAR] * n_x, LINEAR, [0.5] * fits_per_pair)
    fits, groups = np.arange(np.prod(shape)), np.arange(n_groups)
    group, x, y, quantile = np.unravel_index(fits, shape)
    by_group = fits.reshape(n_groups, -1)

    assert index.n_fits == len(fits)
    np.testing.assert_array_equal(index.get_group(fits), group)
    np.testing.assert_array_equal([index.get_x(fits), index.get_y(fits)], [x, y])
    np.testing.assert_array_equal(index.unravel_pair(index.get_pair(fits)), [x, y])
    pairs = np.ravel_multi_index((x, y), (len(index.x_names), len(index.y_names)))
    np.testing.assert_array_equal(index.get_pair(fits), pairs)
    np.testing.assert_array_equal(index.get_quantile_index(fits), quantile)
    np.testing.assert_array_equal(index.broadcast_quantiles(np.arange(fits_per_pair)), quantile)
    np.testing.assert_array_equal(index.broadcast_groups(groups), group)
    np.testing.assert_array_equal(index.broadcast_x(np.arange(n_x)), x)
    np.testing.assert_array_equal(index.expand_groups(groups[::-1]), by_group[::-1].ravel())
    for offset, expected in enumerate(by_group.T):
        np.testing.assert_array_equal(index.ravel(groups, offset), expected)
        np.testing.assert_array_equal(fits[index.select_offset(offset)], expected)
        np.testing.assert_array_equal(index.get_offset(expected), offset)
