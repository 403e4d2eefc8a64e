"""Result records shared by the pooled and the separate-variance comparisons."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..._typing import FloatArray


class SlopeTest(NamedTuple):
    """The test that all groups have one slope. The fields are columns of `compare`."""

    n_groups: int
    common_slope: float
    common_slope_se: float
    f_value: float
    df_num: int
    df_resid: float
    p_value: float


class ShiftTest(NamedTuple):
    """The test that parallel lines are one line. The fields are columns of `compare`."""

    shift_f_value: float
    shift_p_value: float


class ContrastResults(NamedTuple):
    """The first group's estimate minus the second's, for each contrast, in the reported units."""

    estimate: FloatArray
    se: FloatArray
    df: NDArray[Any]
    t: FloatArray
    # Whether the studentized range holds the familywise error rate on these degrees of freedom.
    supports_tukey: bool = True
