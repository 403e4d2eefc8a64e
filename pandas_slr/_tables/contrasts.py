"""`contrasts`: pairwise differences between the groups' slopes or fitted values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.new_data import read_x_value
from .._data.new_data_spec import is_value_list_unambiguous
from .._distributions.distributions import compute_t_p_value
from .._distributions.multiplicity import (
    adjust_p_values,
    compute_adjusted_critical_values,
    compute_tukey_p_values,
)
from .._grouping.groupby import read_grouping
from .._options.declarations import Frame, OneOrMany
from .._options.option import Options
from .._options.signature import public_function
from .._regression.comparison import pooled, welch
from .._regression.comparison.estimates import compute_fitted_values, select_slopes
from .._regression.comparison.results import ContrastResults
from .._regression.comparison.shared_clusters import count_shared_clusters
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import FloatArray, IntArray
from .compared_groups import build_group_labels, get_comparison_outputs, select_comparable_fits
from .frames import build_frame, build_variable_columns, take_labels
from .plan import TableSpec, compute_table

MAX_GROUPS = 2_000
MAX_CONTRASTS = 50_000_000

# A double-double on the fit's scale, as arrays of length 1.
_XValue = tuple[FloatArray, FloatArray]


@public_function
def contrasts(data: Frame, options: Options) -> pd.DataFrame:
    """Test the difference in slope, or in the fitted value at one x, between every two groups.

    Returns
    -------
    DataFrame
        A row for each x, y and pair of groups: `predictor, response, group_1, group_2,
        slope_diff, std_error, df_resid, t_value, p_value, conf_low, conf_high`. With `at`,
        `fitted_diff` replaces `slope_diff`. The tests are Welch's, unless `equal_var` is set. They
        allow for clusters that two groups share, and for small groups, whose standard errors are
        often underestimated. With several keys a group is a tuple. Groups are excluded as by
        `compare`, and more than 2,000 raise a ValueError.

    Examples
    --------
    >>> df = pd.DataFrame({"g": list("aaaaabbbbb"), "x": [1, 2, 3, 4, 5] * 2})
    >>> df["y"] = [1, 3, 4, 6, 6, 2, 7, 8, 11, 16]
    >>> pairs = df.slr.contrasts("x", "y", by="g")
    >>> pairs[["group_1", "group_2", "slope_diff", "p_value"]].round(3)
      group_1 group_2  slope_diff  p_value
    0       a       b        -1.9    0.009
    """
    options = build_contrast_options(vars(options))
    validate_contrast_x(
        options,
        lambda spec: is_value_list_unambiguous(read_grouping(data, options.by)[0], "x", spec),
    )
    return compute_table(plan_contrasts, data, options)


def validate_contrast_x(options: Options, is_unambiguous: Callable[[Any], bool]) -> None:
    """Raise ValueError if `options.contrast_x` is set and a callable x fails `is_unambiguous`.

    `at` could then be either the input or the output of the callable.
    """
    if options.contrast_x is None:
        return
    x = options.x.spec if isinstance(options.x, OneOrMany) else options.x
    if not all(map(is_unambiguous, filter(callable, x if isinstance(x, list) else [x]))):
        raise ValueError(
            f"at={options.contrast_x!r} is ambiguous, because x is a callable that transforms its "
            "column: it could be the input or the output. Assign the result to a new column, and "
            "pass that as x. For logarithms, use logx."
        )


def build_contrast_options(arguments: dict[str, Any]) -> Options:
    """Rename `adjust` and `at` in `arguments`, which differ from those of `fit` and `predict`."""
    return Options(
        arguments,
        adjust=None,
        adjust_contrasts=arguments["adjust"],
        at=None,
        contrast_x=arguments.get("at"),
    )


def plan_contrasts(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    outputs = get_comparison_outputs("contrasts", fit_index, options)
    _validate_table_size(fit_index)
    x_values = None
    if (at := options.contrast_x) is not None:
        if Capability.INTERCEPT not in spec.capabilities:
            raise ValueError(
                f"contrasts(at={at!r}) requires one fitted value and its standard error for each "
                "group, but `within`, `season` and `controls` leave a group without an intercept. "
                "Omit them, or omit `at` to compare the slopes."
            )
        x_values = list(map(partial(read_x_value, at), fit_index.x_names, fit_index.x_scales))
    return TableSpec(outputs, partial(_build_contrasts_table, x_values), handles_warnings=True)


def _build_contrasts_table(
    x_values: list[_XValue] | None, results: RegressionResults
) -> pd.DataFrame:
    fit_index = results.fit_index
    _validate_table_size(fit_index)  # on Dask, the groups are known only now
    blocks = [
        _compute_contrast_columns(
            results, indices, x_values[fit_index.get_x(offset)] if x_values else None
        )
        for offset, indices in enumerate(select_comparable_fits(results))
    ]
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    labels = build_group_labels(fit_index.labels)
    for name in ("group_1", "group_2"):
        columns[name] = take_labels(labels, columns[name])
    pair_of_row = np.repeat(np.arange(len(blocks)), [len(block["p_value"]) for block in blocks])
    return build_frame({**build_variable_columns(fit_index, pair_of_row), **columns})


def _compute_contrast_columns(
    results: RegressionResults, indices: IntArray, x_value: _XValue | None
) -> dict[str, Any]:
    """Compute all pairwise contrasts of the fits at `indices`, which share x and y."""
    if x_value is None:
        estimates = select_slopes(results, indices)
    else:
        _validate_independent_fitted_values(results, indices)
        estimates = compute_fitted_values(results, indices, *x_value)
    first, second = np.triu_indices(len(indices), 1)
    tests = pooled if results.options.equal_var else welch
    differences = tests.contrast_estimates(results, indices, estimates, first, second)
    p_value, margin = _compute_adjusted_inference(differences, len(indices), results.options)
    group_codes = results.fit_index.get_group(indices)
    return {
        "group_1": group_codes[first],
        "group_2": group_codes[second],
        "slope_diff" if x_value is None else "fitted_diff": differences.estimate,
        "std_error": differences.se,
        "df_resid": differences.df,
        "t_value": differences.t,
        "p_value": p_value,
        "conf_low": differences.estimate - margin,
        "conf_high": differences.estimate + margin,
    }


def _compute_adjusted_inference(
    differences: ContrastResults, n_groups: int, options: Options
) -> tuple[FloatArray, FloatArray]:
    """Return the p-values and interval half-widths of `differences` among `n_groups` groups.

    Both are adjusted by `options.adjust_contrasts`.
    """
    t, df, method = differences.t, differences.df.astype(np.float64), options.adjust_contrasts
    if method == "tukey" and not differences.supports_tukey:
        method = "holm"
    p, margin = compute_t_p_value(t, df), differences.se.copy()
    has_se = np.isfinite(margin)
    margin[has_se] *= compute_adjusted_critical_values(
        df[has_se], 1 - options.level, method, n_groups
    )
    if method == "tukey":
        return compute_tukey_p_values(p, t, n_groups, df), margin
    return adjust_p_values(p, method), margin


def _validate_independent_fitted_values(results: RegressionResults, indices: IntArray) -> None:
    if results.cluster_scores is not None and (n_shared := count_shared_clusters(results, indices)):
        raise ValueError(
            f"contrasts() with `at` requires independent groups, but {n_shared:,} values of "
            "`cluster` occur in more than one group, so a difference of fitted values has no "
            "standard error. Omit `at` to compare the slopes. If the groups only reuse labels for "
            "different clusters, make the labels unique."
        )


def _validate_table_size(fit_index: FitIndex) -> None:
    size = fit_index.labels.size
    n_rows = size * (size - 1) // 2 * fit_index.fits_per_group
    if size > MAX_GROUPS or n_rows > MAX_CONTRASTS:
        raise ValueError(
            f"contrasts of {size:,} groups would have {n_rows:,} rows; the limits are "
            f"{MAX_GROUPS:,} groups and {MAX_CONTRASTS:,} rows. Filter to the groups of "
            "interest, or use compare for one overall test."
        )
