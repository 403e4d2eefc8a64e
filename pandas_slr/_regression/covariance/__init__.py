"""Covariance estimators for least squares, with one class for each covariance type."""

from __future__ import annotations

from ..._data.model_keys import count_keys
from ..._options.option import Options
from .base import CovarianceEstimator, HomoskedasticCovariance, KnownVarianceCovariance
from .clustered import ClusteredCovariance
from .hac import EWCCovariance, NeweyWestCovariance
from .heteroskedastic import HeteroskedasticCovariance
from .two_way_clustered import TwoWayClusteredCovariance

__all__ = ["COVARIANCE_ESTIMATORS", "CovarianceEstimator", "select_covariance_estimator"]

# Keyed by `se` and by the option that modifies it. Each modifier's first entry is its default.
COVARIANCE_ESTIMATORS: dict[tuple[str, str | None], type[CovarianceEstimator]] = {
    ("classical", None): HomoskedasticCovariance,
    ("classical", "yerr"): KnownVarianceCovariance,
    ("HC0", None): HeteroskedasticCovariance,
    ("HC1", None): HeteroskedasticCovariance,
    ("HC2", None): HeteroskedasticCovariance,
    ("HC3", None): HeteroskedasticCovariance,
    ("HAC", None): EWCCovariance,
    ("HAC", "lags"): NeweyWestCovariance,
    ("CR2", "cluster"): ClusteredCovariance,
    ("CR1", "cluster"): ClusteredCovariance,
    ("CR1", "two-way cluster"): TwoWayClusteredCovariance,
}
_DEFAULT_SE = {modifier: se for se, modifier in reversed(COVARIANCE_ESTIMATORS)}
_UNSUPPORTED_SE_MESSAGES = {
    None: "requires `cluster`, the key whose rows may be correlated; got cluster=None. Pass "
    "`cluster`, or omit `se`.",
    "yerr": "is not supported with `yerr`, which gives the variances. To estimate their scale, "
    "pass weights of 1 / yerr**2.",
    "cluster": "is not supported with `cluster`, which is already robust to unequal variance and "
    "autocorrelation. Omit `se` for CR2, or use se='CR1'.",
    "two-way cluster": "is not supported with two keys in `cluster`, since only CR1 has an "
    "established two-way form. Omit `se`, or pass one key to use CR2.",
}


def select_covariance_estimator(options: Options) -> CovarianceEstimator:
    """Return the estimator that `options` selects, or raise ValueError if `se` conflicts."""
    if options.lags is not None and options.se != "HAC":
        raise ValueError(
            f"lags={options.lags!r} applies only to se='HAC'; got se={options.se!r}. "
            "Pass se='HAC', or omit `lags`."
        )
    modifier: str | None
    if options.yerr is not None:
        modifier = "yerr"
    elif options.cluster is not None:
        modifier = "cluster" if count_keys(options.cluster) == 1 else "two-way cluster"
    else:
        modifier = None if options.lags is None else "lags"
    se = options.se or _DEFAULT_SE[modifier]
    if (se, modifier) not in COVARIANCE_ESTIMATORS:
        raise ValueError(f"se={se!r} {_UNSUPPORTED_SE_MESSAGES[modifier]}")
    return COVARIANCE_ESTIMATORS[se, modifier](se, options)
