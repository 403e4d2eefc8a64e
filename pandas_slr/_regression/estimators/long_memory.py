"""Detection of residual autocorrelation that decays more slowly than AR(1), and block means.

Means of long blocks are close to AR(1) whatever the short-range dependence, so a fit to them
estimates the low-frequency variance that determines the error of a trend.
"""

from __future__ import annotations

import numpy as np

from ..._grouping.segments import Segments
from ..._typing import BoolArray, FloatArray
from .base import EstimatorInput

N_BLOCKS = 20
_MIN_ROWS = 30
# About one AR(1) series in eight exceeds this, which costs about 6 points of power.
_CRITICAL_Z = 1.15


def has_long_memory(points: EstimatorInput, residuals: FloatArray) -> BoolArray:
    """Return True where `residuals` correlate with the sum of their lags 2 and 3, given lag 1.

    That partial correlation is 0 for AR(1) errors, even with randomly missing rows, and positive
    with a positive AR(2) term or measurement noise. Detrending biases it by about -4/n, or half
    of that with seasons.
    """
    groups, n = points.groups, points.n
    lagged, sums = residuals, [groups.sum(residuals * residuals)]
    for _ in range(3):
        lagged = np.roll(lagged, 1)
        lagged[groups.starts] = 0.0
        sums.append(groups.sum(residuals * lagged))
    _, r1, r2, r3 = sums / sums[0]
    covariance = r2 + r3 - r1 * (r1 + r2)
    correlation = covariance / np.sqrt((1 - r1**2) * (2 + 2 * r1 - (r1 + r2) ** 2))
    bias = np.where(points.group_lines.sizes > 1, -2, -4) / n
    return (n >= _MIN_ROWS) & (correlation - bias > _CRITICAL_Z / np.sqrt(n))


def average_blocks(
    points: EstimatorInput, residuals: FloatArray, mask: BoolArray
) -> EstimatorInput:
    """Return `N_BLOCKS` centered means of x and of `residuals` for each group in `mask`.

    Blocks have equal row counts, and their gaps are in units of the median gap. Only the fields
    that `RestrictedLikelihood` reads, and x and y, are replaced.
    """
    groups, rows = points.groups.select(mask)
    starts = groups.starts[:, None] + groups.sizes[:, None] * np.arange(N_BLOCKS) // N_BLOCKS
    blocks = Segments(np.append(starts, groups.n_rows))
    x, y, times = (
        (blocks.sum(values) / blocks.sizes).reshape(-1, N_BLOCKS)
        for values in (points.x[rows], residuals[rows], points.periods[rows].cumsum())
    )
    gaps = np.diff(times)
    elapsed = np.zeros(times.shape)
    elapsed[:, 1:] = np.maximum(np.rint(gaps / np.median(gaps, axis=1, keepdims=True)), 1)
    block_groups = Segments(np.arange(len(x) + 1) * N_BLOCKS)
    return points._replace(
        x=(x - x.mean(axis=1, keepdims=True)).ravel(),
        y=(y - y.mean(axis=1, keepdims=True)).ravel(),
        groups=block_groups,
        lines=block_groups,
        line_codes=None,
        elapsed_periods=elapsed.ravel(),
    )
