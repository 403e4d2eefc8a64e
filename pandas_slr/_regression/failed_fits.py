"""One warning per call for all failed fits, with their causes and a remedy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._data.model_keys import count_fixed_effects
from .._kernels.status import (
    CONSTANT_X,
    NO_RESIDUAL_DF,
    NON_POSITIVE,
    STATUSES,
    TOO_FEW_ROWS,
    UNDEFINED_SE,
    UNDEFINED_SLOPE,
)
from .._kernels.sufficient_stats import Y
from .._options.option import Options
from .._typing import BoolArray, IntArray
from .._warnings import emit_warning
from .results import RegressionResults


def warn_failed_fits(results: RegressionResults, *others: RegressionResults) -> RegressionResults:
    """Emit one FitWarning for all fits in `results` with no slope or status `undefined_se`.

    `others` are the results of the same model on other x, and are counted with `results`.
    """
    validate_season_coverage(results)
    if message := describe_failed_fits([results, *others]):
        emit_warning(message)
    return results


def validate_season_coverage(results: RegressionResults) -> None:
    """Raise ValueError if all non-empty `results` have under two cycles, or all have one season."""
    season, has_rows = results.options.season, results.data_stats.n > 0
    if season is None or results.n_levels is None or not has_rows.any():
        return
    if (results.status[has_rows] == TOO_FEW_ROWS).all():
        raise ValueError(
            f"season={season!r} requires at least two full cycles of x to separate seasonality "
            "from trend, but no group has that many. Omit season, or use a shorter cycle."
        )
    if (results.n_levels[has_rows] == 1).all():
        raise ValueError(
            f"season={season!r} requires at least two seasons, but all values of x are in the "
            "same season. Omit season, or use a longer cycle."
        )


def describe_failed_fits(
    all_results: Sequence[RegressionResults], mask: BoolArray | slice = slice(None)
) -> str:
    """Describe the fits of `all_results` in `mask` with no slope or no SE; "" if there are none."""
    status = np.concatenate([results.status[mask] for results in all_results])
    messages = (
        _describe_missing_slopes(all_results, status),
        _describe_undefined_se(all_results[0], status),
    )
    return " ".join(filter(None, messages))


def _describe_undefined_se(results: RegressionResults, status: NDArray[np.int8]) -> str:
    options = results.options
    if not (count := np.count_nonzero(status == UNDEFINED_SE)):
        return ""
    if options.cluster is not None:
        cause = (
            "removing one level of `cluster` would leave the slope unidentified, as with a single "
            "treated unit. A clustered standard error requires variation in x without that cluster"
        )
    elif results.ols_stats is None:
        cause = (
            f"method={options.method!r} has too few rows or distinct x values, or too many ties "
            "in y, for its standard error. Add rows, or use method='ols'"
        )
    elif options.se == "HAC":
        cause = "se='HAC' requires at least 3 distinct times. Pass a finer `on`, or omit `se`"
    else:
        cause = (
            f"one row with leverage 1 identifies the slope, so se={options.se!r} is undefined. "
            "Omit `se` to assume equal variance"
        )
    return f"No standard error for {count} of {len(status)} fits ({count} undefined_se): {cause}."


def _describe_missing_slopes(
    all_results: Sequence[RegressionResults], status: NDArray[np.int8]
) -> str:
    if (status >= NO_RESIDUAL_DF).all():
        return ""
    counts = np.bincount(status, minlength=len(STATUSES))
    has_infinite_weight = any(
        invalid is not None and (invalid[Y] + invalid[Y + 1] > 0).any()
        for invalid in (results.moments.invalid_values for results in all_results)
    )
    return (
        f"No slope for {counts[:NO_RESIDUAL_DF].sum()} of {counts.sum()} fits "
        f"({format_failure_counts(counts)}); see the fit_status column of fit()."
        + format_failure_hint(counts, all_results[0].options, has_infinite_weight)
    )


def format_failure_counts(counts: IntArray) -> str:
    """Format the failure statuses in `counts`, which holds the number of fits per status."""
    failure_counts = enumerate(counts[:NO_RESIDUAL_DF])
    return ", ".join(f"{count} {STATUSES[code]}" for code, count in failure_counts if count)


def format_failure_hint(
    counts: IntArray, options: Options, has_infinite_weight: bool = False
) -> str:
    """Return a remedy for the failures in `counts`, with a leading space, or an empty string."""
    log_options = " and ".join(name for name in ("logx", "logy") if getattr(options, name))
    if counts[NON_POSITIVE] and log_options:
        return (
            f" With {log_options}, values must be positive: filter the rows, as in "
            "df[df[name] > 0], or add a constant."
        )
    if counts[NON_POSITIVE]:
        return (
            f" weights={options.weights!r} requires positive values, and is infinite at 0: filter "
            "the rows, as in df[df[name] > 0], or pass weights as a column."
        )
    if has_infinite_weight:
        return (
            " A weight is infinite, as results from 1/x at x = 0 or from yerr = 0: drop that row, "
            "or assign it a finite weight."
        )
    if counts[TOO_FEW_ROWS] and options.season is not None:
        return " With season, each group requires two full cycles of an evenly spaced x."
    if counts[CONSTANT_X] and options.controls is not None:
        return " x must vary after adjusting for `controls`: remove any control that determines x."
    if counts[UNDEFINED_SLOPE] and count_fixed_effects(options) == 2:
        return " Too few rows connect the levels of the two keys to estimate the fixed effects."
    return ""
