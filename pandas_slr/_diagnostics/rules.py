"""The rules that propose a recommendation for each fit.

A rule is a generator of `Candidate`s. To add one, write the generator and insert it in `RULES` at
its priority. The recommender verifies each update by refitting.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._caching import cached_property
from .._data.model_keys import count_keys
from .._regression.estimators import ESTIMATORS
from .._regression.results import RegressionResults
from .._typing import BoolArray, FloatArray
from . import messages
from .diagnose import Diagnostics, diagnose_fits
from .logarithms import LOG_TRANSFORMS, is_variance_stabilized_by_logy, select_log_transform
from .recommendations import MIN_CLUSTERS, Recommendation, RecommendationKind
from .refit import FittedModel, OptionUpdate, Refitter, get_variable_spec
from .residuals import ResidualReader
from .seasonality import SEASONS
from .shared_times import MIN_SE_RATIO, run_shared_times_test
from .structure_search import Structure, extend_within, iter_structure_updates
from .violations import has_standard_error

_MAX_SLIGHT_CURVATURE = 0.1  # partial R² of x²
_COVARIANCE_OPTIONS = ("cluster", "se", "lags")


class Candidate(NamedTuple):
    """A recommendation for the fits in `mask` that do not have one yet."""

    recommendation: Recommendation
    mask: BoolArray
    # False if the recommender must still check that the update yields a standard error.
    is_verified: bool
    # Of shape (n_fits,), if the text differs between the fits.
    texts: NDArray[np.object_] | None = None


class ColumnSearch(NamedTuple):
    """The findings of `summary` in the frame's other columns."""

    structure: Structure
    # The time-series update that applies in the order of the only date column, including `on`.
    dated_update: OptionUpdate | None
    # The only column of distinct years or dates.
    time_label: Hashable | None


@dataclass
class RuleContext:
    """The inputs of a rule."""

    model: FittedModel
    diagnostics: Diagnostics
    search: ColumnSearch | None
    refitter: Refitter
    # The fits without a recommendation. The recommender updates it after every candidate.
    pending: BoolArray

    @cached_property
    def reader(self) -> ResidualReader:
        return ResidualReader(*self.model)

    @property
    def accepts_cluster(self) -> bool:
        return messages.accepts_cluster(self.model.spec, self.model.data.options)

    @property
    def unknown_order_message(self) -> str:
        time_label = self.search.time_label if self.search else None
        return messages.describe_unknown_order(self.accepts_cluster, time_label)


def preserves_standard_errors(model: FittedModel, update: OptionUpdate) -> bool:
    """Return True if the whole call runs with `update` and keeps every standard error positive.

    A standard error of 0 means that the added fixed effects explain all of y.
    """
    refit = Refitter(model.data).refit(update)
    if refit is None:
        return False
    before, after = (
        has_standard_error(results) & (results.require_inference().se > 0)
        for results in (model.results, refit.results)
    )
    return bool(after.any() and after[before].all())


def _propose_update(
    kind: RecommendationKind, update: OptionUpdate, mask: BoolArray, is_verified: bool = False
) -> Candidate:
    return Candidate(Recommendation.from_update(kind, update), mask, is_verified)


def _propose_message(
    text: str, mask: BoolArray, kind: RecommendationKind = RecommendationKind.MESSAGE
) -> Candidate:
    return Candidate(Recommendation(kind, text), mask, is_verified=True)


def _recommend_date_order(context: RuleContext) -> Iterator[Candidate]:
    """Propose `context.search.dated_update`, the time-series update along the only date column."""
    if context.search and (update := context.search.dated_update):
        yield _propose_update(
            RecommendationKind.TIME_SERIES, update, context.pending, is_verified=True
        )


def _recommend_log_transform(context: RuleContext) -> Iterator[Candidate]:
    """Propose the entry of `LOG_TRANSFORMS` that removes the curvature in `context.diagnostics`.

    If the rows look like a series of unknown order, with no key to explain it, and the transform
    would leave a near unit root, request the time order instead.
    """
    diagnostics, search = context.diagnostics, context.search
    selected = select_log_transform(context.refitter, context.reader, diagnostics)
    is_unordered = diagnostics.flagged["autocorrelation"] & ~diagnostics.time_order.is_ordered
    for index, update in enumerate(LOG_TRANSFORMS):
        mask, has_unit_root = selected == index, np.zeros(len(selected), np.bool_)
        if search and search.structure.is_empty:
            for fit_indices, refit in context.refitter.iter_refits(update, mask & is_unordered):
                has_unit_root[fit_indices] = diagnose_fits(*refit).has_unit_root_without_order
        yield _propose_message(context.unknown_order_message, mask & has_unit_root)
        yield _propose_update(RecommendationKind.LOG_TRANSFORM, update, mask, is_verified=True)


def _recommend_for_panel_trend(context: RuleContext) -> Iterator[Candidate]:
    """Propose entity effects and the wider interval if the panel's x depends only on time.

    The panel is `context.search.structure.panel`.
    """
    panel = context.search.structure.panel if context.search else None
    data, time_order = context.model.data, context.diagnostics.time_order
    if panel is None or not panel.x_is_function_of_time or data.options.diff:
        return
    within = extend_within(data.options, [panel.entity])
    on = {} if time_order.has_repeated_times.any() else {"on": panel.time}
    favors_hac = np.zeros(len(context.pending), np.bool_)
    classical = dict.fromkeys(_COVARIANCE_OPTIONS) | within | on
    for fit_indices, refit in context.refitter.iter_refits(classical, context.pending):
        test = run_shared_times_test(ResidualReader(*refit), refit.results.has_slope)
        favors_hac[fit_indices] = test.favors_hac
    updates = [within | {"se": "HAC"} | on, within | {"cluster": panel.entity}]
    yield from _propose_wider_covariance(context, updates, context.pending, favors_hac)


def _recommend_for_structure(context: RuleContext) -> Iterator[Candidate]:
    """Propose `within` or `cluster` from `context.search.structure`, for the whole call."""
    if context.search is None:
        return
    model, structure, pending = context.model, context.search.structure, context.pending
    for update in iter_structure_updates(structure, model.data.options):
        if update and pending.any() and preserves_standard_errors(model, update):
            yield _propose_update(RecommendationKind.STRUCTURE, update, pending, is_verified=True)


def _recommend_for_shared_times(context: RuleContext) -> Iterator[Candidate]:
    """Propose se="HAC" or `cluster`, whichever is wider, for a trend with shared times."""
    diagnostics, test = context.diagnostics, context.diagnostics.shared_times
    is_dependent = diagnostics.flagged["clustered"] | diagnostics.is_autocorrelated
    mask = test.is_applicable & is_dependent & context.pending
    updates: list[OptionUpdate] = [{"se": "HAC"}]
    if (key := _get_series_key(context)) is not None:
        updates.append({"cluster": key})
    yield from _propose_wider_covariance(context, updates, mask, test.favors_hac)


def _propose_wider_covariance(
    context: RuleContext, updates: list[OptionUpdate], mask: BoolArray, favors_hac: BoolArray
) -> Iterator[Candidate]:
    """Propose, for each fit in `mask`, the one of `updates` that gives the widest interval.

    The first update has Driscoll-Kraay errors, for shocks common to the units. Unless
    `favors_hac`, it is only a fallback for the second, which clusters by unit for unit-specific
    slopes. An update only adds options, so a covariance that must replace an explicit one is
    proposed in a message, and only if it widens the interval by the factor `MIN_SE_RATIO`.
    """
    if not (mask.any() and context.model.spec.is_ols):
        return
    options, results = context.model.data.options, context.model.results
    widths = np.array([_compute_interval_widths(context, update, mask) for update in updates])
    widths[0, ~favors_hac & widths[1:].any(axis=0)] = 0.0
    explicit_options = [name for name in _COVARIANCE_OPTIONS if options.is_set(name)]
    min_width = MIN_SE_RATIO * _compute_slope_interval_width(results) if explicit_options else 0.0
    for index, update in enumerate(updates):
        is_widest = mask & (widths.argmax(axis=0) == index) & (widths[index] > min_width)
        candidate = _propose_update(
            RecommendationKind.SHARED_TIMES, update, is_widest, is_verified=True
        )
        if not explicit_options:
            yield candidate
        elif arguments := candidate.recommendation.text.removeprefix("try "):
            reason = messages.UNIT_SLOPES if "cluster" in update else messages.SHARED_SHOCKS
            text = f"{reason} Give {arguments} in place of {explicit_options[0]}=."
            yield _propose_message(text, is_widest, RecommendationKind.SHARED_TIMES)


def _compute_interval_widths(
    context: RuleContext, update: OptionUpdate, mask: BoolArray
) -> FloatArray:
    """Return the interval widths in `mask` with `update` as the covariance options; 0 if none."""
    widths = np.zeros(len(mask))
    update = dict.fromkeys(_COVARIANCE_OPTIONS) | update
    for fit_indices, (_, _, results) in context.refitter.iter_refits(update, mask):
        is_valid = has_standard_error(results)
        if results.n_clusters is not None:
            is_valid &= results.n_clusters >= MIN_CLUSTERS
        widths[fit_indices] = np.where(is_valid, _compute_slope_interval_width(results), 0.0)
    return widths


def _compute_slope_interval_width(results: RegressionResults) -> FloatArray:
    """Return the slope interval widths of `results`, independent of `per`, which refits change."""
    return (results["slope_high"] - results["slope_low"]) / results.unit


def _get_series_key(context: RuleContext) -> object:
    """Return the first key of `within` in the options of `context.model`, or None."""
    within = context.model.data.options.within
    return within[0] if count_keys(within) == 2 else within


def _recommend_entity_clusters(context: RuleContext) -> Iterator[Candidate]:
    """Propose clustering by the first key of `within` if its levels are autocorrelated series."""
    key, diagnostics = _get_series_key(context), context.diagnostics
    mask = diagnostics.is_autocorrelated & ~diagnostics.time_order.is_one_series
    if key is not None and mask.any():
        mask &= context.reader.count_series() >= MIN_CLUSTERS
        yield _propose_update(RecommendationKind.CLUSTER, {"cluster": key}, mask)


def _report_unsupported_clusters(context: RuleContext) -> Iterator[Candidate]:
    """Propose a message for a dependence between rows that has no valid update in `context`."""
    (data, spec, _), test = context.model, context.diagnostics.shared_times
    if context.search and (key := context.search.structure.cluster) is not None:
        text = messages.describe_unsupported_cluster(key, spec, data.options)
        yield _propose_message(text, context.pending)
    for reason, mask in (
        (messages.SHARED_SHOCKS, test.has_shared_shocks),
        (messages.UNIT_SLOPES, test.has_unit_slopes),
    ):
        yield _propose_message(f"{reason} {messages.AGGREGATE_HINT}", mask)


def _recommend_season(context: RuleContext) -> Iterator[Candidate]:
    """Propose `season` from `context.diagnostics.seasonality`. The option requires a single x."""
    if len(context.model.data.xs.names) > 1:
        return
    is_seasonal = context.diagnostics.flagged["seasonal"]
    season = context.diagnostics.seasonality.season
    for index in np.unique(season[is_seasonal]):
        mask = is_seasonal & (season == index)
        yield _propose_update(RecommendationKind.SEASON, {"season": SEASONS[index]}, mask)


def _report_level_shift(context: RuleContext) -> Iterator[Candidate]:
    """Report the x of each `context.diagnostics.level_shift`, which AR(1) errors would absorb."""
    test, fit_index = context.diagnostics.level_shift, context.model.data.fit_index
    mask = test.is_detected & context.pending
    texts, fit_indices = np.full(len(mask), "", object), np.flatnonzero(mask)
    x_indices = fit_index.get_x(fit_indices)
    for x_index in np.unique(x_indices).tolist():
        selected, name = fit_indices[x_indices == x_index], fit_index.x_names[x_index]
        codes, values = test.decode_x(selected, fit_index.x_scales[x_index].time_dtype).factorize()
        distinct_texts = [messages.describe_level_shift(name, value) for value in values]
        texts[selected] = np.array(distinct_texts, object)[codes]
    yield _propose_message(messages.LEVEL_SHIFTS, mask, RecommendationKind.LEVEL_SHIFT)._replace(
        texts=texts
    )


def _recommend_time_series_model(context: RuleContext) -> Iterator[Candidate]:
    """Propose AR(1) errors, `diff` or HAC where `context.diagnostics.is_autocorrelated_series`."""
    data, diagnostics = context.model.data, context.diagnostics
    is_series = diagnostics.is_autocorrelated_series
    if not is_series.any():
        return
    # If the tests sorted the rows by x on their own, the update has to request that order.
    orders = context.reader.orders
    on = {}
    if any(order is not None and data.get_order(i) is None for i, order in enumerate(orders)):
        if len(orders) > 1:  # `on` cannot name a different column for each x
            return
        on = {"on": get_variable_spec(data, "x", 0)}

    def propose(update: OptionUpdate, mask: BoolArray) -> Candidate:
        return _propose_update(RecommendationKind.TIME_SERIES, update | on, is_series & mask)

    if data.options.diff:
        # Differences are often negatively autocorrelated, and HAC then gains nothing.
        yield propose({"se": "HAC"}, ~diagnostics.is_autocorrelation_harmless)
        return
    is_strong, autocorrelation = diagnostics.is_strongly_autocorrelated, diagnostics.autocorrelation
    # An x that rarely changes leaves too few nonzero differences, so it is treated as a trend.
    is_trend = diagnostics.time_order.x_is_time | (is_strong & ~autocorrelation.x_changes_often)
    yield propose({"method": "ar1"}, is_trend)
    yield propose({"se": "AR1"}, is_trend)  # for Theil-Sen
    if not any(scale.time_dtype for scale in data.fit_index.x_scales):
        needs_diff = is_strong & ~is_trend
        log_diff = {"logx": True, "logy": True, "diff": True}
        yield propose(log_diff, needs_diff & autocorrelation.is_multiplicative)
        yield propose({"diff": True}, needs_diff)
    yield propose({"se": "HAC"}, is_series)


def _report_unit_root(context: RuleContext) -> Iterator[Candidate]:
    """Request the time order where `context.diagnostics.has_unit_root_without_order`.

    Later rules would only refine a spurious regression.
    """
    mask = context.diagnostics.has_unit_root_without_order
    yield _propose_message(context.unknown_order_message, mask)


def _recommend_robust_estimator(context: RuleContext) -> Iterator[Candidate]:
    """Propose method="theil-sen" where outliers change the slope or inflate its standard error."""
    mask = context.diagnostics.has_influential_outliers | context.diagnostics.has_inflating_outliers
    yield _propose_update(RecommendationKind.OUTLIERS, {"method": "theil-sen"}, mask)


def _recommend_for_heteroskedasticity(context: RuleContext) -> Iterator[Candidate]:
    """Propose HC3 or, where the call does not support it, a variance-stabilizing `logy`."""
    mask, method = context.diagnostics.is_heteroskedastic, context.model.data.options.method
    if "unequal_variance" in ESTIMATORS[method].robust_to:  # but its `se` is not
        yield _propose_message(messages.PUBLISHED_INTERVAL, mask)
    yield _propose_update(RecommendationKind.HETEROSKEDASTICITY, {"se": "HC3"}, mask)
    results = context.model.results
    mask = is_variance_stabilized_by_logy(context.refitter, results, mask & context.pending)
    yield _propose_update(
        RecommendationKind.HETEROSKEDASTICITY, {"logy": True}, mask, is_verified=True
    )


def _report_remaining_violations(context: RuleContext) -> Iterator[Candidate]:
    """Propose a message for each violation in `context.diagnostics` that no option addresses.

    The messages are in order of decreasing severity.
    """
    diagnostics, results = context.diagnostics, context.model.results
    flagged, time_order = diagnostics.flagged, diagnostics.time_order
    statistics, outliers = diagnostics.statistics, diagnostics.outliers
    is_autocorrelated = diagnostics.is_autocorrelated
    is_slight = diagnostics.curvature.partial_r2 < _MAX_SLIGHT_CURVATURE
    has_replicates = 2 * statistics.n_distinct_x <= results.data_stats.n
    propose = _propose_message

    yield propose(messages.TOO_FEW_ROWS, flagged["too_few_rows"])
    yield propose(messages.TIES, flagged["ties"])
    yield propose(messages.WEAK_CORRELATION, flagged["weak_correlation"])
    yield propose(messages.RANDOM_WALK, flagged["random_walk"])
    yield propose(messages.REPEATED_TIMES, is_autocorrelated & time_order.has_repeated_times)
    is_unordered = is_autocorrelated & ~time_order.is_ordered
    yield propose(context.unknown_order_message, is_unordered)
    is_harmful = is_autocorrelated & ~diagnostics.is_autocorrelation_harmless
    yield propose(messages.AUTOCORRELATION, is_harmful)
    yield propose(messages.UNIT_LEVERAGE, statistics.has_unit_leverage & flagged["influential"])
    yield propose(messages.CURVATURE, diagnostics.is_nonlinear & ~is_slight)
    for count in np.unique(outliers.outlier_count[outliers.changes_slope]).tolist():
        mask = outliers.changes_slope & (outliers.outlier_count == count)
        yield propose(messages.describe_outliers(count), mask)
    yield propose(messages.CURVATURE, flagged["curvature"] & ~is_slight)
    yield propose(messages.SLIGHT_CURVATURE, flagged["curvature"])
    yield propose(messages.SEASONALITY, flagged["seasonal"])
    yield propose(messages.HETEROGENEOUS_SLOPES, flagged["lack_of_fit"] & results.has_levels)
    if not results.options.diff:
        text = messages.describe_correlated_replicates(context.accepts_cluster)
        yield propose(text, flagged["lack_of_fit"] & has_replicates)
    yield propose(messages.LACK_OF_FIT, flagged["lack_of_fit"])
    yield propose(messages.HETEROSKEDASTICITY, flagged["unequal_variance"])
    yield propose(messages.HARMLESS_AUTOCORRELATION, is_autocorrelated)
    yield propose(messages.INFLATING_OUTLIERS, outliers.inflates_se & outliers.is_contaminated)
    yield propose(messages.HEAVY_TAILS, outliers.inflates_se)
    for shape in np.unique(diagnostics.residual_shape[flagged["non_normal"]]).tolist():
        mask = flagged["non_normal"] & (diagnostics.residual_shape == shape)
        yield propose(messages.describe_non_normality(shape), mask)
    yield propose(messages.HARMLESS_OUTLIERS, flagged["outlier"] | flagged["influential"])


# By decreasing priority. Each fit gets the first candidate that applies and is verified.
RULES: tuple[Callable[[RuleContext], Iterator[Candidate]], ...] = (
    _recommend_date_order,
    _recommend_log_transform,
    _recommend_for_panel_trend,
    _recommend_for_structure,
    _recommend_for_shared_times,
    _recommend_entity_clusters,
    _report_unsupported_clusters,
    _recommend_season,
    _report_level_shift,
    _recommend_time_series_model,
    _report_unit_root,
    _recommend_robust_estimator,
    _recommend_for_heteroskedasticity,
    _report_remaining_violations,
)
