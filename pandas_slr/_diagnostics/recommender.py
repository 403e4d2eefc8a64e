"""Select recommendations: the first candidate that applies and that a refit verifies."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._data.model_data import ModelData
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import BoolArray
from . import messages
from .diagnose import Diagnostics
from .recommendations import MIN_FIT_FRACTION, Recommendation, RecommendationKind, Recommendations
from .refit import FittedModel, OptionUpdate, Refitter
from .rules import RULES, ColumnSearch, RuleContext, preserves_standard_errors
from .violations import has_standard_error


def recommend_options(
    data: ModelData,
    spec: ModelSpec,
    results: RegressionResults,
    diagnostics: Diagnostics,
    search: ColumnSearch | None = None,
) -> Recommendations:
    """Apply `RULES` to the `diagnostics` of each fit in `results`, verifying updates by a refit.

    `search` holds the findings in the frame's other columns, which only `summary` reads.
    """
    recommendations = Recommendations.make_empty(len(results))
    pending = results.has_slope.copy()
    model = FittedModel(data, spec, results)
    context = RuleContext(model, diagnostics, search, Refitter(data), pending)
    for rule in RULES:
        if not pending.any():
            break
        for recommendation, applicable_mask, is_verified, texts in rule(context):
            mask = applicable_mask & pending
            if not (recommendation.text and mask.any()):
                continue
            if recommendation.update and not is_verified:
                mask &= _verify_update(context.refitter, recommendation.update, mask)
            recommendations.assign(mask, recommendation)
            if texts is not None:
                recommendations.text[mask] = texts[mask]
            pending[mask] = False
    return withdraw_invalid_updates(recommendations, diagnostics)


def _verify_update(refitter: Refitter, update: OptionUpdate, mask: BoolArray) -> BoolArray:
    """Return True in `mask` where `update` overrides no option and yields a standard error."""
    has_se = np.zeros(len(mask), np.bool_)
    if not any(map(refitter.data.options.is_set, update)):
        for fit_indices, refit in refitter.iter_refits(update, mask):
            has_se[fit_indices] = has_standard_error(refit.results)
    return has_se


def withdraw_invalid_updates(
    recommendations: Recommendations, diagnostics: Diagnostics
) -> Recommendations:
    """Replace time-series `recommendations` with a message if `diagnostics` has repeated times.

    The updated call would raise if any group has repeated times.
    """
    if not diagnostics.time_order.has_repeated_times.any():
        return recommendations
    updated = Recommendations._make(values.copy() for values in recommendations)
    message = Recommendation(RecommendationKind.MESSAGE, messages.REPEATED_TIMES)
    updated.assign(updated.kind == RecommendationKind.TIME_SERIES, message)
    return updated


def recommend_for_call(
    model: FittedModel, diagnostics: Diagnostics, search: ColumnSearch | None = None
) -> Recommendation | None:
    """Return the most frequent per-fit recommendation that is valid for all of `model`, or None."""
    recommendations = recommend_options(*model, diagnostics, search)
    for candidate in _iter_by_frequency(model.results, recommendations):
        update = candidate.update
        # The refit of a single fit was already the whole call.
        if update is None or len(model.results) == 1 or preserves_standard_errors(model, update):
            return candidate
    return None


def _iter_by_frequency(
    results: RegressionResults, recommendations: Recommendations
) -> Iterator[Recommendation]:
    """Yield the distinct `recommendations` of over `MIN_FIT_FRACTION` of the fits with a slope."""
    is_shift = recommendations.kind == RecommendationKind.LEVEL_SHIFT
    if len(set(recommendations.text[is_shift])) > 1:  # each names its own x
        recommendations.text[is_shift] = messages.LEVEL_SHIFTS
    codes, texts = pd.factorize(recommendations.text)
    counts, n_slopes = np.bincount(codes), results.has_slope.sum()
    for code in np.argsort(-counts, kind="stable"):
        if texts[code] and counts[code] > MIN_FIT_FRACTION * n_slopes:
            recommendation = recommendations.get_recommendation(int(np.argmax(codes == code)))
            if recommendation.update is None and counts[code] < n_slopes:
                text = f"For {counts[code]:,} of the {len(results):,} fits: {texts[code]}"
                recommendation = recommendation._replace(text=text)
            yield recommendation
