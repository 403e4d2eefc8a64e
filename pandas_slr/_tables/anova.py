"""`anova`: the analysis of variance of each fit."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._distributions.distributions import compute_t_p_value
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .frames import build_stacked_frame
from .plan import TableSpec, compute_table


@public_function
def anova(data: Frame, options: Options) -> pd.DataFrame:
    """Compute the analysis of variance table of each fit.

    Returns
    -------
    DataFrame
        Three rows for each fit (`regression`, `residual`, `total`): the keys, `predictor,
        response, source, df, sum_sq, mean_sq, f_value, p_value`. With `within` or `season`, the
        total is the within-level sum of squares.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> table = wine.slr.anova("Wine.Consumption", "Heart.Disease.Deaths")
    >>> table[["source", "df", "sum_sq", "f_value"]].round(1)
           source  df   sum_sq  f_value
    0  regression   1  59813.6     41.7
    1    residual  17  24391.4      NaN
    2       total  18  84204.9      NaN
    """
    return compute_table(plan_anova, data, options)


def plan_anova(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    return TableSpec(Output.NONE, _build_anova_table)


def _build_anova_table(results: RegressionResults) -> pd.DataFrame:
    missing = np.full(len(results), np.nan)
    total_df = np.maximum(
        results["n_obs"] - (results.n_coefficients - 1), 0
    )  # excluding the intercepts
    columns: dict[str, list[Any]] = {
        "df": [total_df - results["df_resid"], results["df_resid"], total_df],
        "sum_sq": [
            results["ssr"],
            results["sse"],
            np.where(results.has_slope, results["sst"], np.nan),
        ],
        "mean_sq": [results["ssr"], results.ols.mse, missing],
        "f_value": [results["f_value"], missing, missing],
        "p_value": [compute_t_p_value(np.sqrt(results["f_value"]), results.df), missing, missing],
    }
    return build_stacked_frame(
        results.fit_index, "source", ("regression", "residual", "total"), columns
    )
