"""`coefficients`: one row for each term of each fit."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.fit_columns import select_fit_columns
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .frames import build_stacked_frame
from .plan import TableSpec, compute_table

_COEFFICIENT_COLUMNS = {
    "estimate": ("intercept", "slope"),
    "std_error": ("intercept_se", "slope_se"),
    "t_value": ("intercept_t_value", "t_value"),
    "p_value": ("intercept_p_value", "p_value"),
    "conf_low": ("intercept_low", "slope_low"),
    "conf_high": ("intercept_high", "slope_high"),
}


@public_function
def coefficients(data: Frame, options: Options) -> pd.DataFrame:
    """Return the coefficient table, in the format of broom's `tidy`.

    Returns
    -------
    DataFrame
        A row for each fit and term: the keys, `predictor, response, term, estimate, std_error,
        t_value, p_value, conf_low, conf_high`. The intercept is tested two-sided against 0.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> terms = wine.slr.coefficients("Wine.Consumption", "Heart.Disease.Deaths")
    >>> terms[["term", "estimate", "std_error"]].round(2)
            term  estimate  std_error
    0  intercept    260.56      13.84
    1      slope    -22.97       3.56
    """
    return compute_table(plan_coefficients, data, options)


def plan_coefficients(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    return TableSpec(
        Output.COVARIANCE,
        partial(_build_coefficients_table, select_fit_columns("all", spec, fit_index)),
    )


def _build_coefficients_table(available: Sequence[str], results: RegressionResults) -> pd.DataFrame:
    terms = slice(0 if results.options.intercept and "intercept" in available else 1, None)
    missing = np.full(len(results), np.nan)
    columns = {
        column: [results[name] if name in available else missing for name in names[terms]]
        for column, names in _COEFFICIENT_COLUMNS.items()
    }
    return build_stacked_frame(results.fit_index, "term", ("intercept", "slope")[terms], columns)
