"""The effects of `season` on a fit: a minimum of two cycles, and one x range for all seasons."""

from __future__ import annotations

import numpy as np

from .._kernels.status import TOO_FEW_ROWS
from .._timeseries.seasons import Seasons
from .._typing import BoolArray, FloatArray, IntArray
from .lines import FittedLines
from .ols import OLSSolution

_MILLISECOND = 1e-3


def mask_short_series(solution: OLSSolution, x_range: FloatArray) -> OLSSolution:
    """Set the status `too_few_rows` on fits with under two cycles. `x_range` is per line."""
    lines = solution.to_fitted_lines(x_range=x_range)
    return solution.mark_failed(_is_under_two_cycles(lines, len(solution.status)), TOO_FEW_ROWS)


def _is_under_two_cycles(lines: FittedLines, n_fits: int) -> BoolArray:
    """Return, per fit, whether `lines` span under two cycles and have a season with no repeat.

    Such a fit cannot separate its seasons from its trend. Two summers, for example, suffice.
    """
    assert lines.seasons
    first, last = _compute_bound_ordinals(lines, lines.seasons)
    fit, period = lines.fit_indices[lines.has_slope], lines.seasons.period
    first, last = first[lines.has_slope], last[lines.has_slope]
    earliest, latest = np.full(n_fits, np.inf), np.full(n_fits, -np.inf)
    np.minimum.at(earliest, fit, first)
    np.maximum.at(latest, fit, last)
    has_unrepeated_season = np.bincount(fit, last - first < period, n_fits) > 0
    return has_unrepeated_season & (latest - earliest + 1 < 2 * period)


def _compute_bound_ordinals(lines: FittedLines, seasons: Seasons) -> list[FloatArray]:
    indices, line, ordinals = np.arange(len(lines)), lines.line, []
    scale = lines.fit_index.x_scales[0]
    # The bounds are rounded, and a time just before midnight would be in the previous season.
    rounding_margin = (
        _MILLISECOND / scale.seconds_per_unit
        if scale.time_dtype and seasons.frequency is None
        else 0.0
    )
    for bound in lines.x_bounds:
        values, time_dtype = lines.to_data_units(
            line.x, line.x_lo + np.where(lines.has_slope, bound + rounding_margin, np.nan)
        )
        ordinals.append(seasons.to_period_ordinal(indices, values, time_dtype))
    return ordinals


def compute_shared_x_range(lines: FittedLines, n_fits: int) -> FloatArray:
    """Extend the x range of the seasonal `lines` to their fit's, as the trend is in common."""
    assert lines.x_range is not None
    fit, line, fitted = lines.fit_indices, lines.line, np.flatnonzero(lines.has_slope)
    reference: IntArray = np.zeros(n_fits, np.int64)
    reference[fit[fitted]] = fitted
    shift = line.take(reference[fit]).center_x(line.x, line.x_lo)
    widened = []
    for line_bound, sign in zip(lines.x_range, (-1, 1), strict=True):
        fit_bound = np.full(n_fits, -np.inf)
        np.maximum.at(fit_bound, fit[fitted], (line_bound + sign * shift)[fitted])
        widened.append(np.fmax(line_bound, fit_bound[fit] - sign * shift))
    return np.array(widened)
