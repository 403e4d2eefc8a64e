"""The model that a call's options specify: estimator, covariance type and capabilities."""

from __future__ import annotations

from typing import NamedTuple

from .._data.model_keys import count_fixed_effects
from .._options.option import Options
from .combinations import select_estimator
from .covariance import CovarianceEstimator, select_covariance_estimator
from .estimators.base import Estimator
from .flags import Capability


class ModelSpec(NamedTuple):
    """A call's estimator and covariance type, and the capabilities that determine its columns."""

    estimator: Estimator
    covariance: CovarianceEstimator
    capabilities: Capability

    @property
    def is_ols(self) -> bool:
        return self.estimator.fit is None

    def require_ols(self, feature: str) -> None:
        """Raise ValueError unless the estimator is OLS. `feature` is the message's subject."""
        if not self.is_ols:
            raise ValueError(
                f"{feature} is defined only for least squares; got "
                f"method={self.estimator.name!r}. Use method='ols'."
            )


def build_model_spec(options: Options) -> ModelSpec:
    """Select the estimator and covariance type for `options`, and validate their combination."""
    estimator = select_estimator(options)
    # For another estimator, `se` has selected its variant and names no least-squares covariance.
    covariance = select_covariance_estimator(options.replace(se=None) if estimator.fit else options)

    capabilities = estimator.capabilities
    if count_fixed_effects(options) > 0:
        capabilities |= Capability.FIXED_EFFECTS
    elif options.controls is None:
        capabilities |= Capability.INTERCEPT
        if Capability.TEST in capabilities:
            capabilities |= Capability.INTERCEPT_TEST
    if estimator.fit is None:
        is_known = options.yerr is not None
        capabilities |= Capability.KNOWN_VARIANCE if is_known else Capability.ESTIMATED_VARIANCE
        if covariance.has_adjusted_df:
            capabilities |= Capability.ADJUSTED_DF
    is_classical = covariance.name == "classical" and options.yerr is None
    if is_classical and Capability.CORRELATION in capabilities:
        capabilities |= Capability.CORRELATION_INTERVAL
    if options.season is not None:
        capabilities |= Capability.SEASONS
    if options.cluster is not None:
        capabilities |= Capability.CLUSTERS
    if options.logy and not options.logx:
        capabilities |= Capability.GROWTH
    if options.adjust is not None:
        capabilities |= Capability.ADJUSTED_P_VALUES
    if options.shrink:
        capabilities |= Capability.SHRINKAGE
    return ModelSpec(estimator, covariance, capabilities)
