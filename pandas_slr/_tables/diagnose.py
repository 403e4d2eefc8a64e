"""`diagnose`: the residual tests and the recommendation of each fit."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.model_data import ModelData
from .._diagnostics.diagnose import Diagnostics, diagnose_fits, has_leverage
from .._diagnostics.level_shift import LevelShiftTest
from .._diagnostics.recommendations import Recommendations
from .._diagnostics.recommender import recommend_options, withdraw_invalid_updates
from .._diagnostics.refit import evaluate_callables
from .._diagnostics.violations import decode_violations, encode_violations
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .frames import build_summary_frame, decode_column, decode_labels
from .plan import TableSpec, compute_table


class _Analysis(NamedTuple):
    diagnostics: Diagnostics
    recommendations: Recommendations


@public_function
def diagnose(data: Frame, options: Options) -> pd.DataFrame:
    """Test each fit for curvature, heteroskedasticity, autocorrelation and outliers.

    Normality, lack of fit, seasonality and level shifts are tested too. Only `summary` searches the
    frame's other columns for clusters and panels.

    Returns
    -------
    DataFrame
        One row per fit: the keys, `predictor, response, n_obs, curvature_p, breusch_pagan_p,
        white_p, durbin_watson, autocorrelation_p, jarque_bera_p, lack_of_fit_p, outlier_p,
        max_leverage, max_cooks_d, n_influential, shift_x, concerns, fit_status, advice`. The three
        leverage columns require OLS without controls or two fixed effects. `shift_x` is the first x
        after a level shift, or missing. `concerns` lists the violations that are significant and
        large, and to which the model is not robust. `advice` is `try` followed by the options to
        add, or a sentence if no option helps. Both are empty if nothing is flagged.

    Examples
    --------
    >>> curved = pd.DataFrame({"x": range(8), "y": [1.1, 1.9, 4.2, 7.9, 16.3, 31.8, 64.5, 127.0]})
    >>> curved.slr.diagnose("x", "y").loc[0, "advice"]
    'try logy=True'
    """
    return compute_table(plan_diagnose, data, evaluate_callables(data, options))


def plan_diagnose(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    """Return the `TableSpec` of `diagnose`, with leverage if `options` and `spec` support it."""
    build = partial(_build_diagnose_table, has_leverage(options, spec))
    return TableSpec(Output.COVARIANCE, build, analyze=_analyze_fits)


def _analyze_fits(data: ModelData, spec: ModelSpec, results: RegressionResults) -> _Analysis:
    diagnostics = diagnose_fits(data, spec, results)
    return _Analysis(diagnostics, recommend_options(data, spec, results, diagnostics))


def _build_shift_column(test: LevelShiftTest, fit_index: FitIndex) -> Any:
    """Return `shift_x` of `test` in the dtype of x, or as objects if the x dtypes differ."""
    time_dtypes = [scale.time_dtype for scale in fit_index.x_scales]
    if len(set(time_dtypes)) == 1:
        return test.decode_x(slice(None), time_dtypes[0]).array.copy()
    values = np.empty(fit_index.n_fits, object)
    for x_index, time_dtype in enumerate(time_dtypes):
        mask = fit_index.get_x(np.arange(fit_index.n_fits)) == x_index
        values[mask] = test.decode_x(mask, time_dtype).astype(object)
    return values


def _build_diagnose_table(
    with_leverage: bool, results: RegressionResults, analysis: _Analysis
) -> pd.DataFrame:
    diagnostics = analysis.diagnostics
    statistics, p_values = diagnostics.statistics, diagnostics.p_values
    columns: dict[str, Any] = {
        "curvature_p": p_values.curvature_p,
        "breusch_pagan_p": p_values.breusch_pagan_p,
        "white_p": p_values.white_p,
        "durbin_watson": statistics.durbin_watson,
        "autocorrelation_p": p_values.autocorrelation_p,
        "jarque_bera_p": p_values.jarque_bera_p,
        "lack_of_fit_p": p_values.lack_of_fit_p,
        "outlier_p": p_values.outlier_p,
    }
    if with_leverage:
        columns["max_leverage"] = statistics.max_leverage
        columns["max_cooks_d"] = statistics.max_cooks_d
        columns["n_influential"] = np.nan_to_num(statistics.n_influential).astype(np.int64)
    columns["shift_x"] = _build_shift_column(diagnostics.level_shift, results.fit_index)
    codes, bitmasks = pd.factorize(encode_violations(diagnostics.flagged))
    names = [",".join(decode_violations(bitmask)) for bitmask in bitmasks.tolist()]
    columns["concerns"] = decode_labels(["", *names], codes + 1)
    columns["fit_status"] = decode_column("fit_status", results.status, results.fit_index)
    # On Dask, the groups of all partitions meet only here.
    recommendations = withdraw_invalid_updates(analysis.recommendations, diagnostics)
    codes, texts = pd.factorize(recommendations.text)
    columns["advice"] = decode_labels(["", *texts], codes + 1)
    return build_summary_frame(results.fit_index, {"n_obs": results["n_obs"], **columns})
