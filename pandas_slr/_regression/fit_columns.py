"""Select the columns of `fit` that a call requests. `results.COLUMNS` defines them."""

from __future__ import annotations

import difflib
import functools
import operator
from collections.abc import Sequence
from typing import Any

from .._data.fit_index import FitIndex
from .._options.validation import make_validation_error
from .estimators import ESTIMATORS
from .flags import Capability, Output
from .model_spec import ModelSpec
from .results import COLUMNS, SHRUNK_COLUMNS

IDENTIFIER_COLUMNS = ("predictor", "response")
_COLUMN_SYNONYMS = {
    **dict.fromkeys(("r2", "r^2", "r²", "rsq", "rsquared"), "r_squared"),
    **dict.fromkeys(("p", "pvalue", "pval"), "p_value"),
    **dict.fromkeys(("se", "stderr", "std_error"), "slope_se"),
    **dict.fromkeys(("beta", "coef", "b"), "slope"),
    **dict.fromkeys(("alpha", "const"), "intercept"),
    **{"n": "n_obs", "t": "t_value", "rvalue": "r", "rmse": "sigma"},
}
# The hint for a requested column whose required capability the model does not have.
_CAPABILITY_HINTS: dict[Capability | None, str] = {
    Capability.INTERCEPT: "With within or season, each level has its own intercept; use "
    "predict(). With controls, only the slope of x is reported.",
    Capability.INTERCEPT_TEST: "It requires a single intercept and a method with a test.",
    Capability.OLS: "It requires method='ols'.",
    Capability.ESTIMATED_VARIANCE: "It requires method='ols' without yerr.",
    Capability.CORRELATION: "It is not defined for this method.",
    Capability.CORRELATION_INTERVAL: (
        "Fisher's interval requires a method that reports r, and classical errors without yerr."
    ),
    Capability.SIGMA: "This method does not estimate σ.",
    Capability.TEST: "This method has no hypothesis test.",
    Capability.T_DISTRIBUTION: "This method does not use a t test.",
    Capability.TIME_X: "It requires a time-like x.",
    Capability.GROWTH: "It requires logy, without logx.",
    Capability.FIXED_EFFECTS: "It requires within or season.",
    Capability.CLUSTERS: "It requires cluster.",
    Capability.KNOWN_VARIANCE: "It requires yerr.",
    Capability.ADJUSTED_P_VALUES: "It requires adjust.",
    Capability.SHRINKAGE: "It requires shrink=True.",
}


def select_fit_columns(
    stats: Any,
    spec: ModelSpec,
    fit_index: FitIndex,
    default: Sequence[str] = (),
    parameter_name: str = "stats",
) -> list[str]:
    """Return the column names that `stats` requests; raise ValueError for an unavailable one.

    If `stats` is None, return the model's default columns, restricted to `default` if that is not
    empty. `parameter_name` is the name of `stats` in error messages.
    """
    has_time_x = any(scale.time_dtype for scale in fit_index.x_scales)
    defaults, supported = _list_model_columns(
        spec.capabilities, spec.estimator.extra_columns, has_time_x
    )
    if stats is None:
        return [name for name in defaults if name in default or not default]
    available = list(dict.fromkeys([*defaults, *supported]))
    if isinstance(stats, str) and stats == "all":
        return [name for name in available if name in defaults or not COLUMNS[name].default]
    if isinstance(stats, str | set) or not hasattr(stats, "__iter__"):
        raise make_validation_error(
            parameter_name, stats, "'all', or a list of columns such as ['slope', 'p_value']"
        )
    requested = [name for name in stats if name not in IDENTIFIER_COLUMNS]
    for name in requested:
        if name not in available:
            raise ValueError(
                f"{parameter_name} contains {name!r}, which is not an available column. "
                f"{_format_column_hint(str(name), available)}"
                f"Choose from {', '.join(available)}."
            )
    if Capability.ADJUSTED_P_VALUES in spec.capabilities:
        requested.append("p_adjusted")  # otherwise `adjust` would have no effect
    if Capability.SHRINKAGE in spec.capabilities and set(requested).isdisjoint(SHRUNK_COLUMNS):
        requested += SHRUNK_COLUMNS
    return list(dict.fromkeys(map(str, requested)))


@functools.cache
def _list_model_columns(
    capabilities: Capability, extra_columns: tuple[str, ...], has_time_x: bool
) -> tuple[list[str], list[str]]:
    """Return the default columns for `capabilities`, and the supported entries of `COLUMNS`."""
    flags = list(capabilities | Capability.TIME_X if has_time_x else capabilities)
    supported = [name for name, column in COLUMNS.items() if column.requires in (None, *flags)]
    defaults = [name for name in supported if COLUMNS[name].default in (True, *flags)]
    # A notebook elides the middle columns of a wide table, but always shows the last.
    defaults.remove("fit_status")
    return [*defaults, *extra_columns, "fit_status"], supported


def get_required_outputs(columns: Sequence[str]) -> Output:
    """Return the outputs that must be computed for `columns`."""
    return _combine_outputs(tuple(columns))


@functools.lru_cache  # each `|` of two flags takes about a microsecond on Python 3.11
def _combine_outputs(columns: tuple[str, ...]) -> Output:
    outputs = (COLUMNS[name].outputs for name in columns if name in COLUMNS)
    return functools.reduce(operator.or_, outputs, Output.NONE)


def _format_column_hint(name: str, available: Sequence[str]) -> str:
    """Return why column `name` is unavailable, or the closest available name, or ""."""
    if name in COLUMNS:
        return _CAPABILITY_HINTS[COLUMNS[name].requires] + " "
    for estimator in ESTIMATORS.values():
        if name in estimator.extra_columns:
            return f"It requires method={estimator.name!r}. "
    query = _COLUMN_SYNONYMS.get(name.lower(), name.lower())
    matches = difflib.get_close_matches(query, available, n=1)
    return f"Did you mean {matches[0]!r}? " if matches else ""
