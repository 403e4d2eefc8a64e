"""Search the frame's other columns for `summary`, and pass the findings to the recommender."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._typing import BoolArray
from .candidate_columns import CandidateColumn, list_candidate_columns
from .caveats import Caveat, find_caveats
from .diagnose import Diagnostics, diagnose_fits, is_robust_to
from .recommendations import MIN_FIT_FRACTION, Recommendation, RecommendationKind
from .recommender import recommend_for_call
from .refit import FittedModel, OptionUpdate, Refitter
from .residuals import ResidualReader
from .rules import ColumnSearch
from .structure_search import Structure, find_structure

_MAX_PAIRS_SEARCHED = 10


class SummaryDiagnostics(NamedTuple):
    """Everything that `summary` reports below the estimates."""

    diagnostics: Diagnostics
    structure: Structure
    # The factor by which clustering by `structure.cluster` changes the call's standard error, in
    # the median fit. NaN unless that is the recommendation.
    cluster_se_ratio: float
    caveats: list[Caveat]
    recommendation: Recommendation | None


def diagnose_call(model: FittedModel) -> SummaryDiagnostics:
    """Diagnose every fit of `model`, search the other columns, and select one recommendation."""
    diagnostics = diagnose_fits(*model)
    caveats = find_caveats(model, diagnostics)
    columns = list_candidate_columns(model.data.frame)
    diagnostics, dated_update = _diagnose_in_date_order(model, diagnostics, columns) or (
        diagnostics,
        None,
    )
    # The residuals of one autocorrelated series are correlated within any slowly changing key.
    is_dependent = diagnostics.is_autocorrelated | diagnostics.flagged["seasonal"]
    is_series = dated_update is not None or _is_frequent(
        model, is_dependent & diagnostics.time_order.is_one_series
    )
    structure = _search_columns(model, diagnostics, columns, is_series)
    has_outliers = diagnostics.has_influential_outliers | diagnostics.has_inflating_outliers
    if structure.is_empty and not is_series and _is_frequent(model, has_outliers):
        structure = _search_without_outliers(model, columns)
    search = ColumnSearch(structure, dated_update, _find_time_label(columns))
    recommendation = recommend_for_call(model, diagnostics, search)
    se_ratio = np.nan
    if recommendation and recommendation.update == {"cluster": structure.cluster}:
        se_ratio = _compute_se_ratio(model, {"cluster": structure.cluster})
    return SummaryDiagnostics(diagnostics, structure, se_ratio, caveats, recommendation)


def _is_frequent(model: FittedModel, mask: BoolArray) -> bool:
    return bool(mask.sum() > MIN_FIT_FRACTION * model.results.has_slope.sum())


def _compute_se_ratio(model: FittedModel, update: OptionUpdate) -> float:
    """Return the median ratio of the standard errors with `update` to those of `model`."""
    refit = Refitter(model.data).refit(update)
    if refit is None:
        return np.nan
    ratios = refit.results.require_inference().se / model.results.require_inference().se
    return float(np.nanmedian(ratios))


def _find_time_label(columns: Sequence[CandidateColumn]) -> Hashable | None:
    """Return the label of the only one of `columns` with distinct years or dates, or None."""
    times = [column for column in columns if column.is_calendar and column.head.is_unique]
    return times[0].label if len(times) == 1 else None


def _diagnose_in_date_order(
    model: FittedModel, diagnostics: Diagnostics, columns: Sequence[CandidateColumn]
) -> tuple[Diagnostics, OptionUpdate] | None:
    """Test `model` for autocorrelation along the only date in `columns`, if it has no time order.

    If that leads to a time-series update, return it with `on` added, together with `diagnostics`
    holding the autocorrelation tests in that order. Otherwise return None.
    """
    if diagnostics.time_order.is_ordered.any():
        return None
    dates = [column for column in columns if column.has_dates]
    if len(dates) != 1 or (len(model.results) == 1 and not dates[0].head.is_unique):
        return None
    on = {"on": dates[0].label}
    refit = Refitter(model.data).refit(on)
    if refit is None:
        return None
    ordered = diagnose_fits(*refit)
    modal = recommend_for_call(refit, ordered)
    if modal is None or modal.update is None or modal.kind != RecommendationKind.TIME_SERIES:
        return None
    is_flagged = diagnostics.flagged["autocorrelation"] | ordered.flagged["autocorrelation"]
    merged = replace(
        diagnostics,
        flagged=diagnostics.flagged | {"autocorrelation": is_flagged},
        p_values=diagnostics.p_values._replace(
            autocorrelation_p=ordered.p_values.autocorrelation_p
        ),
        autocorrelation=ordered.autocorrelation,
    )
    return merged, modal.update | on


def _search_columns(
    model: FittedModel,
    diagnostics: Diagnostics,
    columns: Sequence[CandidateColumn],
    is_series: bool,
) -> Structure:
    """Return the structure in `columns` of the first (x, y) pair of `model` that has any.

    The key search is skipped if `is_series` is True.
    """
    data, spec, results = model
    options, fit_index = data.options, data.fit_index
    is_robust = bool(is_robust_to(results, spec, "autocorrelation").any())
    is_series |= is_robust and options.cluster is None
    is_series |= options.diff and options.within is None
    reader = ResidualReader(*model)
    is_testable = reader.has_residual_variance & (results.df > 0)
    offsets = fit_index.get_offset(np.arange(len(results)))
    for offset in range(min(fit_index.fits_per_group, _MAX_PAIRS_SEARCHED)):
        mask = is_testable & (offsets == offset)
        if mask.any():
            structure = find_structure(reader, mask, columns, not is_series, diagnostics)
            if not structure.is_empty:
                return structure
    return Structure()


def _search_without_outliers(model: FittedModel, columns: Sequence[CandidateColumn]) -> Structure:
    """Search `columns` with the Theil-Sen refit of `model`, since outliers can mask clustering."""
    refit = Refitter(model.data).refit({"method": "theil-sen"})
    if refit is None or not model.spec.is_ols:
        return Structure()
    structure = _search_columns(refit, diagnose_fits(*refit), columns, is_series=False)
    return structure._replace(reversal=None)
