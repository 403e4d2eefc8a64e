"""Lazy versions of the table functions, for Dask DataFrames.

Importing this module registers `.slr` on every Dask DataFrame and GroupBy.
"""

try:
    from dask.dataframe.api import GroupBy
    from dask.dataframe.extensions import register_dataframe_accessor
except ImportError as error:
    raise ImportError(
        "pandas_slr.dask requires Dask. Install it with: pip install 'pandas-slr[dask]'"
    ) from error

from .._accessor import make_accessor
from ._functions import (
    DASK_FUNCTIONS,
    anova,
    augment,
    calibrate,
    coefficients,
    compare,
    contrasts,
    diagnose,
    expanding,
    fit,
    power,
    predict,
    rolling,
)

__all__ = [
    "anova",
    "augment",
    "calibrate",
    "coefficients",
    "compare",
    "contrasts",
    "diagnose",
    "expanding",
    "fit",
    "power",
    "predict",
    "rolling",
]

_accessor = make_accessor(*DASK_FUNCTIONS)
register_dataframe_accessor("slr")(_accessor)
GroupBy.slr = property(_accessor)
