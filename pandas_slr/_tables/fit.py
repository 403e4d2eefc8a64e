"""`fit`: one row of estimates for each fit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.wide_table import build_wide_data
from .._jit.parallel import CHUNK_SIZE, thread_map
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import get_required_outputs, select_fit_columns
from .._regression.fit_model import fit_model
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.results import COLUMNS, RegressionResults
from .frames import build_frame, build_label_index, build_summary_frame, decode_column
from .plan import TableSpec, compute_table

# Reserved even if not requested, so that a key's name does not depend on `stats`.
_RESERVED_NAMES = list(COLUMNS)[: list(COLUMNS).index("fit_status") + 1]


@public_function
def fit(data: Frame, options: Options) -> pd.DataFrame:
    """Fit the line y = intercept + slope * x, for the whole frame or every group.

    Returns
    -------
    DataFrame
        A row for each group, x and y: the keys, `predictor`, `response`, then by default
        `n_obs, slope, intercept, slope_se, intercept_se, slope_low, slope_high, t_value,
        p_value, r_squared, sigma, n_dropped, fit_status`. Some options add columns or remove
        undefined ones. A failed fit is NaN, with the cause in `fit_status`. With `axis=1`, the
        rows and index are those of the frame.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> line = wine.slr.fit("Wine.Consumption", "Heart.Disease.Deaths")
    >>> line[["n_obs", "slope", "intercept", "r_squared"]].round(2)
       n_obs  slope  intercept  r_squared
    0     19 -22.97     260.56       0.71
    """
    return _fit_each_row(data, options) if options.axis else compute_table(plan_fit, data, options)


def plan_fit(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    columns = select_fit_columns(options.stats, spec, fit_index)
    return TableSpec(get_required_outputs(columns), partial(_build_fit_table, columns))


def _build_fit_table(columns: Sequence[str], results: RegressionResults) -> pd.DataFrame:
    table = _compute_columns(columns, results)
    return build_summary_frame(results.fit_index, table, reserved=_RESERVED_NAMES)


def _fit_each_row(data: Any, options: Options) -> pd.DataFrame:
    """Return the table of `axis=1`, which has the index of the frame `data`."""
    spec, model_data = build_model_spec(options), build_wide_data(data, options)
    fit_index = model_data.fit_index
    columns = select_fit_columns(options.stats, spec, fit_index)
    results = warn_failed_fits(fit_model(model_data, spec, get_required_outputs(columns)))
    # Categoricals, as in `rolling`: repeating two strings would take a fifth of the call.
    names = {"predictor": fit_index.predictors[0], "response": fit_index.y_scale.format_name("y")}
    identifiers = {
        column: pd.Categorical.from_codes(np.zeros(len(data), np.int8), build_label_index([name]))
        for column, name in names.items()
    }
    return build_frame(identifiers | _compute_columns(columns, results), data.index.copy())


def _compute_columns(columns: Sequence[str], results: RegressionResults) -> dict[str, Any]:
    def build_column(name: str) -> Any:
        return decode_column(name, results[name], results.fit_index)

    if results.options.shrink:
        _ = results.shrunk_slopes  # compute once, not in the thread of each of its columns
    # With very many small groups, the table takes as long as the fits.
    values = thread_map(build_column, columns, parallel=len(results) > CHUNK_SIZE)
    return dict(zip(columns, values, strict=True))
