"""`power`: the power of the slope's t test."""

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._distributions.distributions import compute_t_power
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .frames import build_summary_frame
from .plan import TableSpec, compute_table


@public_function
def power(data: Frame, options: Options) -> pd.DataFrame:
    """Compute the power of the slope's t test for a given true slope, at the observed x.

    Returns
    -------
    DataFrame
        A row for each fit and slope: the keys, `predictor, response, slope, sigma,
        noncentrality, power`.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> table = wine.slr.power("Wine.Consumption", "Heart.Disease.Deaths", [-5, -10])
    >>> table[["slope", "power"]].round(2)
       slope  power
    0   -5.0   0.26
    1  -10.0   0.75
    """
    return compute_table(plan_power, data, options)


def plan_power(fit_index: FitIndex, options: Options, spec: ModelSpec) -> TableSpec:
    if options.sigma is not None and options.yerr is not None:
        raise ValueError(
            f"power() got both sigma={options.sigma!r} and yerr, which each specify the error "
            "standard deviation. Pass only one of them."
        )
    return TableSpec(Output.COVARIANCE, _build_power_table)


def _build_power_table(results: RegressionResults) -> pd.DataFrame:
    options, estimated_sigma = results.options, np.sqrt(results.ols.mse)
    if options.yerr is not None:  # the weights are then the inverse variances
        estimated_sigma = np.where(results.has_slope, 1.0, np.nan)
    indices = np.repeat(np.arange(len(results)), len(options.slope))
    slopes = np.tile(options.slope, len(results))
    sigmas = (
        estimated_sigma[indices] if options.sigma is None else np.full(len(indices), options.sigma)
    )
    unit_slope_se = np.where(
        results.has_slope, results.unit / np.sqrt(results.ols.stats.sxx), np.nan
    )
    noncentrality = (slopes - options.null_slope) / (sigmas * unit_slope_se[indices])
    probability = compute_t_power(
        noncentrality, results.require_inference().df[indices], options.alpha, options.alternative
    )
    columns = {
        "slope": slopes,
        "sigma": sigmas,
        "noncentrality": noncentrality,
        "power": probability,
    }
    return build_summary_frame(results.fit_index, columns, len(options.slope))
