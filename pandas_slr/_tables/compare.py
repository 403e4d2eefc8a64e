"""`compare`: tests of equal slopes and intercepts across groups."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.comparison import pooled, separate
from .._regression.comparison.mean_slope import estimate_mean_slopes
from .._regression.comparison.results import ShiftTest
from .._regression.comparison.shared_clusters import count_shared_clusters
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import IntArray
from .compared_groups import get_comparison_outputs, select_comparable_fits
from .frames import build_frame, build_variable_columns
from .plan import TableSpec, compute_table


@public_function
def compare(data: Frame, options: Options) -> pd.DataFrame:
    """Test whether all groups share one slope and one intercept, and estimate their mean slope.

    Returns
    -------
    DataFrame
        A row for each x and y: `predictor, response, n_groups, common_slope, common_slope_se,
        f_value, df_num, df_resid, p_value, shift_f_value, shift_p_value, mean_slope,
        mean_slope_se, mean_slope_low, mean_slope_high, slope_sd`. The last five describe the
        population from which the groups are drawn. Each group has its own standard error, unless
        `equal_var` is set, which gives the analysis of covariance (ANCOVA). The common slope and
        the shift test require method="ols", and the shift test requires one intercept per group.
        Groups without a slope or a positive standard error, or with a missing key, are excluded.
        Groups that share clusters raise a ValueError; `contrasts` accepts them.

    Examples
    --------
    >>> df = pd.DataFrame({"g": list("aaabbb"), "x": [1, 2, 3] * 2, "y": [1, 3, 4, 2, 7, 11]})
    >>> df.slr.compare("x", "y", by="g")[["common_slope", "p_value"]].round(3)
       common_slope  p_value
    0           3.0    0.028
    """
    return compute_table(plan_compare, data, options)


def plan_compare(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    outputs = get_comparison_outputs("compare", fit_index, options)
    return TableSpec(outputs, partial(_build_compare_table, spec), handles_warnings=True)


def _build_compare_table(spec: ModelSpec, results: RegressionResults) -> pd.DataFrame:
    rows = [_compare_groups(spec, results, indices) for indices in select_comparable_fits(results)]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    columns |= estimate_mean_slopes(results)._asdict()
    return build_frame(
        {**build_variable_columns(results.fit_index, np.arange(len(rows))), **columns}
    )


def _compare_groups(
    spec: ModelSpec, results: RegressionResults, indices: IntArray
) -> dict[str, Any]:
    """Compare the fits at `indices`, which have the same x and y."""
    if results.cluster_scores is not None:
        _validate_disjoint_clusters(results, indices)
    tests = pooled if results.options.equal_var else separate
    row = tests.compare_slopes(results, indices)._asdict()
    if not spec.is_ols:  # a mean weighted by Sxx is not that method's common slope
        del row["common_slope"], row["common_slope_se"]
    elif Capability.INTERCEPT in spec.capabilities:
        shift = ShiftTest(np.nan, np.nan)
        if results.options.intercept and len(indices) > 1:
            shift = tests.compare_intercepts(results, indices)
        row |= shift._asdict()
    return row


def _validate_disjoint_clusters(results: RegressionResults, indices: IntArray) -> None:
    if n_shared := count_shared_clusters(results, indices):
        raise ValueError(
            f"compare() requires independent groups, but {n_shared:,} values of `cluster` occur in "
            "more than one group, so the slopes are correlated. Use contrasts() with the same "
            "arguments, which accounts for the covariance. If the groups only reuse labels for "
            "different clusters, make the labels unique."
        )
