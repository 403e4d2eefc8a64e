"""Detect known failure modes of the call's estimator or covariance type from its residuals."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._timeseries.order import has_on
from .._typing import BoolArray
from .diagnose import Diagnostics
from .messages import accepts_cluster
from .recommendations import MIN_CLUSTERS
from .refit import FittedModel, Refitter

# HAC standard errors are too small above this lag-1 autocorrelation ρ, if n(1 - ρ) is too small.
_MAX_HAC_AUTOCORRELATION, _MIN_HAC_EFFECTIVE_ROWS = 0.8, 50
# Weights of 1/y² shrink the line by about 2v² at a coefficient of variation v: 2% at this one.
_MAX_RELATIVE_RESIDUAL_SD = 0.1


class Caveat(NamedTuple):
    """A warning for the fits in `mask`."""

    mask: BoolArray
    text: str


def find_caveats(model: FittedModel, diagnostics: Diagnostics) -> list[Caveat]:
    """Return the caveats from `diagnostics` that apply to at least one fit of `model`."""
    return [caveat for caveat in _iter_caveats(model, diagnostics) if caveat.mask.any()]


def _iter_caveats(model: FittedModel, diagnostics: Diagnostics) -> Iterator[Caveat]:
    data, spec, results = model
    options, statistics, stats = results.options, diagnostics.statistics, results.data_stats
    rho, is_hac = statistics.lag_correlation, spec.is_ols and spec.covariance.name == "HAC"
    if spec.estimator.has_ar1_errors and options.se == "classical":
        # A positive AR(2) coefficient inflates the estimate of ρ, which leaves the whitened
        # residuals negatively autocorrelated. The test is one-sided.
        is_significant = diagnostics.p_values.autocorrelation_p / 2 < options.alpha
        yield Caveat(
            is_significant & (rho * np.sign(results["rho"]) < -0.1),
            "Caution: the autocorrelation (the likeness of neighbouring residuals) lasts longer "
            "than AR(1) allows for, as it does under measurement noise. So the p-value is too "
            "small. Omit se for errors that allow for it.",
        )
    is_strongly_autocorrelated = (rho > _MAX_HAC_AUTOCORRELATION) & (
        stats.n * (1 - rho) < _MIN_HAC_EFFECTIVE_ROWS
    )
    if is_hac and is_strongly_autocorrelated.any():
        is_trend = diagnostics.time_order.x_is_time.any()
        hint = "" if is_trend or options.diff else " Relate the changes instead, with diff=True."
        if is_trend and Refitter(data).refit({"method": "ar1", "se": None, "lags": None}):
            hint = ' Give method="ar1" in place of se=.'
        yield Caveat(
            is_strongly_autocorrelated,
            "Caution: the autocorrelation (the likeness of neighbouring residuals) is so strong "
            f"that even HAC standard errors are too small.{hint}",
        )
    if spec.is_ols and isinstance(options.weights, str) and options.weights.startswith("1/y"):
        # Under either rule, the ratio of these weighted sums of squares estimates v².
        y_sum_of_squares = stats.sst + stats.weight * stats.y**2
        yield Caveat(
            results.centered_stats.sse > _MAX_RELATIVE_RESIDUAL_SD**2 * y_sum_of_squares,
            "Caution: the residuals are large for weights that come from y. These favour the rows "
            "that are low by chance, which biases the line toward 0. Weights by x do not.",
        )
    if options.se == "nid":
        is_non_monotonic = statistics.variance_quadratic_r2 > statistics.variance_trend_r2
        yield Caveat(
            diagnostics.tolerated["unequal_variance"] & is_non_monotonic,
            "Caution: the residual variance changes with x, and not steadily. These errors "
            "assume that the nearby quantiles are linear too. Omit se to avoid that.",
        )
    if (n_clusters := results.n_clusters) is not None:
        yield Caveat(
            (n_clusters > 1) & (n_clusters < MIN_CLUSTERS) & results.has_slope,
            "Caution: so few clusters leave the standard error almost no degrees of freedom. If "
            "they are groups to be compared, and not a sample of many, give the key as by= or "
            "within=.",
        )
    if has_on(options) and options.within is None and options.cluster is None and not is_hac:
        parameter_name = "cluster" if accepts_cluster(spec, options) else "by"
        is_flagged = diagnostics.flagged["autocorrelation"] | diagnostics.flagged["clustered"]
        yield Caveat(
            diagnostics.time_order.has_repeated_times & ~is_flagged,
            "Caution: several rows have the same value of on, so they are not one series, and "
            f"autocorrelation (likeness over time) would go undetected. Give {parameter_name}= the "
            "key that identifies each series.",
        )
