"""`expanding`: regression in an expanding window."""

import pandas as pd

from .._data.window import EXPANDING
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .rolling import compute_window_table


@public_function
def expanding(data: Frame, options: Options) -> pd.DataFrame:
    """Fit a line in an expanding window (each row and all before it), within each group.

    Returns
    -------
    DataFrame
        As from `rolling`.

    Examples
    --------
    >>> df = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 1, 4, 3, 7]})
    >>> df.slr.expanding("x", "y")["slope"].round(2).tolist()
    [nan, -1.0, 1.0, 0.6, 1.2]
    """
    return compute_window_table(data, options.replace(window=EXPANDING))
