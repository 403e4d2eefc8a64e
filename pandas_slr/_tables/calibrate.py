"""`calibrate`: inverse prediction of x from observed y."""

import pandas as pd

from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .predictions import compute_prediction_table


@public_function
def calibrate(data: Frame, options: Options) -> pd.DataFrame:
    """Estimate x from each observed y (inverse prediction), with exact confidence limits.

    Returns
    -------
    DataFrame
        The rows and columns of `at`, then `x_estimate, x_se, x_low, x_high, extrapolated`. The
        limits are where the prediction band meets y, and infinite if the slope is too uncertain,
        though with `replicates=np.inf` `x_low` can still be a shelf life.
        For a time-like x the estimate and its limits are times, and `x_se` is in units of `per`.

    Examples
    --------
    >>> standards = pd.DataFrame({"dose": [1, 2, 3, 4, 5], "signal": [2.1, 3.9, 6.2, 7.8, 10.1]})
    >>> standards.slr.calibrate("dose", "signal", 5.0)[["x_estimate", "x_low", "x_high"]].round(2)
       x_estimate  x_low  x_high
    0        2.49   2.15    2.82
    """
    return compute_prediction_table(data, options, "y")
