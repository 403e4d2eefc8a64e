"""The text of the recommendations that add no option. None may begin with "try"."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from .._options.option import Options
from .._regression.model_spec import ModelSpec
from .recommendations import format_literal

_MAX_OUTLIERS_TO_INSPECT = 20
_AUTOCORRELATED = "The residuals are autocorrelated (neighbouring rows are alike)"

TOO_FEW_ROWS = (
    "There are too few rows or clusters for this standard error, or one of them alone determines "
    "the slope. More data are needed."
)
TIES = (
    "Too many values are tied for this method to give a confidence interval. Least squares, which "
    "compares means, is not affected by ties."
)
WEAK_CORRELATION = (
    "x and y show no correlation, so this slope is only the ratio of their standard deviations, "
    "and its sign is chance. Do not read it as a relation."
)
RANDOM_WALK = (
    "The residuals behave like a random walk (they drift without returning to the line), so even "
    "this p-value is too small. Read the slope as a description of this period, not as evidence "
    "of a lasting trend or relation."
)
REPEATED_TIMES = (
    f"{_AUTOCORRELATED}, but some rows have the same time, so they are not one series. Give by= "
    "the key that identifies each series, or take the mean at each time."
)
SHARED_SHOCKS = (
    "Rows at the same time share a shock, so they are not independent and the slope's interval is "
    "too narrow."
)
UNIT_SLOPES = (
    "The slope differs between the levels of within, so its interval is too narrow for their mean."
)
AGGREGATE_HINT = "Fit the mean of y at each time, or use by= for a slope per unit."
_SHIFT_HINT = (
    "so one line does not describe these data, and its slope and p-value are misleading. "
    "Fit the two periods separately, with an indicator of them as by=."
)
LEVEL_SHIFTS = f"The level of y shifts abruptly, at the shift_x that diagnose gives, {_SHIFT_HINT}"
AUTOCORRELATION = (
    f"{_AUTOCORRELATED}, and no option that is compatible with this call corrects for that, so do "
    "not rely on the p-value or the confidence interval."
)
HARMLESS_AUTOCORRELATION = (
    f"{_AUTOCORRELATED}, but x does not follow the same pattern, so the slope's standard error is "
    "barely affected."
)
CURVATURE = (
    "A line does not describe these data, since the relation is curved. Read the slope only as an "
    "average over this range of x, and see plot_residuals."
)
SLIGHT_CURVATURE = (
    "The relation is somewhat curved, so a line describes these data only roughly. Read the slope "
    "as an average over this range of x."
)
SEASONALITY = (
    "The residuals are seasonal (they repeat with the calendar), but season cannot be added to "
    "this call. Use complete cycles of data, so that seasonality does not bias the slope."
)
UNIT_LEVERAGE = "A single row determines the slope, which is undefined without it. Check that row."
HETEROSKEDASTICITY = (
    "The residuals are heteroskedastic (their variance changes with x), and no option that is "
    "compatible with this call corrects for that, so the slope's interval is only approximate."
)
PUBLISHED_INTERVAL = (
    "The residuals are heteroskedastic (their variance changes with x), which the interval that se "
    "selects does not allow for. Omit se for one that does."
)
HETEROGENEOUS_SLOPES = (
    "One slope does not fit every level: either it differs between them, or the relation is not "
    "linear. Read it as their average, or give the key as by= for a slope each."
)
LACK_OF_FIT = (
    "Rows with the same x agree more closely with each other than with the line. See "
    "plot_residuals for a pattern, and check for duplicated rows."
)
HARMLESS_OUTLIERS = (
    "There are outliers (rows far from the others), but the slope changes little without them, so "
    "mainly prediction intervals suffer."
)
INFLATING_OUTLIERS = (
    "The most extreme residuals barely move the slope, but they inflate its standard error and so "
    "widen its interval. Check those rows for mistakes; plot_residuals shows them."
)
HEAVY_TAILS = (
    "The most extreme residuals inflate the slope's standard error, and make prediction intervals "
    "unreliable. The slope is still that of the mean."
)
# Indexed by `Diagnostics.residual_shape`.
RESIDUAL_SHAPES = (
    "light-tailed, as a uniform distribution is",
    "heavy-tailed",
    "skewed to the left",
    "skewed to the right",
)


def accepts_cluster(spec: ModelSpec, options: Options) -> bool:
    """Return True if the estimator of `spec` supports `cluster` and `options.yerr` is None."""
    return "cluster" in spec.estimator.supported_options and options.yerr is None


def describe_unknown_order(has_cluster: bool, time_label: Hashable | None) -> str:
    """Return the request for a time order. It names `cluster` only if `has_cluster`."""
    remedy = "give cluster= their key" if has_cluster else "fit one row for each group"
    text = (
        f"{_AUTOCORRELATED}. If the rows are a time series, give on= its column of times; if they "
        f"come in groups, such as subjects, {remedy}."
    )
    return (
        text if time_label is None else f"{text} The times may be in {format_literal(time_label)}."
    )


def describe_correlated_replicates(has_cluster: bool) -> str:
    """Return the message for lack of fit among replicates. It names `cluster` if `has_cluster`."""
    remedy = "cluster= should name them" if has_cluster else "should be averaged first"
    return (
        "The means of y at each x lie further from the line than chance allows. Either a line does "
        f"not describe these data, or rows with the same x have a common error, and {remedy}."
    )


def describe_level_shift(x_name: Hashable, value: Any) -> str:
    """Return the message for a level shift whose first x is `value`, a number or a time."""
    if isinstance(value, pd.Timestamp):
        value = str(value.tz_localize(None)).removesuffix(" 00:00:00")
    elif isinstance(value, float):
        value = f"{value:.15g}"
    return f"The level of y shifts abruptly at {x_name} = {value}, {_SHIFT_HINT}"


def describe_non_normality(shape: int) -> str:
    """Return the message for residuals of `RESIDUAL_SHAPES[shape]` that do not affect the slope."""
    return (
        f"The residuals are not normally distributed: they are {RESIDUAL_SHAPES[shape]}. The slope "
        "is still that of the mean, and only prediction intervals suffer much."
    )


def describe_outliers(count: int) -> str:
    """Return the message for `count` outliers that change the slope."""
    if count > _MAX_OUTLIERS_TO_INSPECT:
        return (
            f"The residuals have heavy tails: {count:,} outliers (rows far from the others) move "
            "the slope. Keep them unless they are mistakes. The line describes the mean of y, and "
            "the median has another slope."
        )
    if count == 1:
        subject, pronoun = "One outlier (a row far from the others) moves", "it"
    else:
        subject, pronoun = f"{count:,} outliers (rows far from the others) move", "them"
    return (
        f"{subject} the slope. Check {pronoun} for mistakes, and report the fit both with and "
        f"without {pronoun}. Do not go on deleting rows. plot_residuals shows {pronoun}."
    )


def describe_unsupported_cluster(key: Hashable, spec: ModelSpec, options: Options) -> str:
    """Return the message for a clustered column `key` that cannot be passed as `cluster`."""
    if not spec.is_ols:
        return (
            f"The slope's interval is too narrow, since method={format_literal(options.method)} "
            f"treats the rows as independent. Fit one row for each {key}, or use least squares."
        )
    text = (
        f"The p-value is too small, but cluster={format_literal(key)} cannot be added to this call."
    )
    for name in ("se", "yerr"):
        if options.is_set(name):
            return f"{text} Give it in place of {name}=."
    return f"{text} Too few clusters determine the slope for it to have a standard error."
