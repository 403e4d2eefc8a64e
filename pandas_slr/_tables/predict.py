"""`predict`: fitted values and intervals at new values of x."""

import pandas as pd

from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .predictions import compute_prediction_table


@public_function
def predict(data: Frame, options: Options) -> pd.DataFrame:
    """Predict y at new values of x, with confidence and prediction intervals.

    Returns
    -------
    DataFrame
        The rows and columns of `at`, then `fitted, fitted_se, conf_low, conf_high, pred_low,
        pred_high, extrapolated`. `pred_*` exist only where the model has a σ, and a weighted
        fit's need the weights in `at` too. After a series' last row, method="ar1" forecasts.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> new = wine.slr.predict("Wine.Consumption", "Heart.Disease.Deaths", [5, 12])
    >>> new[["Wine.Consumption", "fitted", "pred_low", "pred_high", "extrapolated"]].round(1)
       Wine.Consumption  fitted  pred_low  pred_high  extrapolated
    0                 5   145.7      62.4      229.0         False
    1                12   -15.1    -121.2       91.0          True
    """
    return compute_prediction_table(data, options, "x")
