"""Alexander and Govern's (1994) test that heteroskedastic estimates follow one linear model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._distributions.distributions import convert_t_to_z
from ..._typing import FloatArray

# With fewer degrees of freedom than this, a standard error is often severely underestimated.
SMALL_DF = 2.5
_N_REWEIGHTINGS = 5
# The reduction of the statistic by reweighting under the null hypothesis, calibrated by simulation.
# Without this penalty the test is conservative.
_REWEIGHTING_PENALTY = 2.5


class Estimates(NamedTuple):
    """Independent estimates, each with its standard error and that error's degrees of freedom."""

    value: FloatArray
    se: FloatArray
    df: FloatArray
    # Least-squares weights, which do not depend on `se`.
    fixed_weight: FloatArray


def compute_lack_of_fit_statistic(estimates: Estimates, design: FloatArray) -> float:
    """Compute the χ² statistic for the lack of fit of `estimates` to a linear model.

    `design` has shape (n_terms, n_estimates).

    Each t = (estimate − fitted) / se is converted to the normal deviate with the same tail
    probability. Their sum of squares is approximately χ² on n_estimates − n_terms degrees of
    freedom. Alexander and Govern fit with weights 1/se², which minimizes it if `se` is known.

    An estimate with an underestimated `se` dominates that fit and inflates the other residuals, so
    the statistic is the minimum over these fits:

    - The fits with weights 1/se² and with `fixed_weight`.
    - If any df is below `SMALL_DF`, five reweighting iterations from each. Maximizing Student's log
      density −(df + 1)/2 · log(1 + t²/df) gives the weights (df + 1) / (df + t²) / se², which
      downweight outliers. These fits overfit, so their sums get the penalty
      min(2.5, n_estimates − n_terms).
    """
    se, df = estimates.se, estimates.df
    precision = (se.min() / se) ** 2
    n_reweightings = _N_REWEIGHTINGS if df.min() < SMALL_DF else 0
    penalty = min(len(se) - len(design), _REWEIGHTING_PENALTY)
    statistics = []
    for initial_weights in (precision, estimates.fixed_weight):
        t = _compute_wls_residuals(estimates.value, design, initial_weights) / se
        statistics.append(np.sum(convert_t_to_z(t, df) ** 2))
        for _ in range(n_reweightings):
            weights = precision / (1 + (t * t - 1) / (df + 1))  # which allows an infinite df
            t = _compute_wls_residuals(estimates.value, design, weights) / se
            statistics.append(np.sum(convert_t_to_z(t, df) ** 2) + penalty)
    return np.min(statistics)


def _compute_wls_residuals(y: FloatArray, design: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the residuals of `y` on `design` with `weights`, by modified Gram-Schmidt.

    Unlike a solver with a rank tolerance, this accepts terms and weights of any scale.
    """
    rows = np.vstack([design, y])
    for i in range(len(design)):
        term, remaining = rows[i], rows[i + 1 :]
        remaining -= np.outer(remaining @ (weights * term) / (weights @ term**2), term)
    return rows[-1]
