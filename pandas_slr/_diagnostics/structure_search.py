"""Search the frame's other columns for omitted clusters, a panel, or a sign reversal."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._columns.select import is_label
from .._data.model_keys import count_keys
from .._distributions.distributions import compute_t_p_value
from .._jit.parallel import CHUNK_SIZE, thread_map
from .._options.option import Options
from .._regression.results import RegressionResults
from .._typing import BoolArray
from .candidate_columns import CandidateColumn
from .cluster_statistics import ClusterStatistics, FrameResiduals
from .diagnose import Diagnostics
from .panels import find_integer_entities, find_time_column
from .recommendations import MIN_CLUSTERS
from .refit import OptionUpdate, Refitter
from .residuals import ResidualReader
from .shared_times import COLLINEAR_X_FRACTION, MIN_SE_RATIO
from .violations import has_standard_error

# The partial R² from which a panel's entities are reported, whatever their `se_ratio`.
_MIN_ENTITY_R2 = 0.25
# Excludes columns with most rows in two or three levels, such as marital status.
_MIN_EFFECTIVE_LEVELS = 4.5
# Thresholds of `_is_identifier`.
_CONSTANT_X_FRACTION, _MIN_IDS = 0.95, 20
_MAX_ID_CORRELATION, _MAX_ID_CORRELATION_CONSTANT_X = 0.4, 0.7
_MAX_REVERSAL_LEVELS = 9
_MAX_CANDIDATES = 5  # columns tried as a panel's entity, or for a reversal


class Panel(NamedTuple):
    """The labels of a panel's entity and time columns."""

    entity: Hashable
    time: Hashable
    # The times are dates or years, or have significant effects. If not, they may be row numbers.
    needs_time_effects: bool
    # x is nearly equal across entities at each time, as age is at each visit. Time effects would
    # leave only noise in x to identify the slope.
    x_is_function_of_time: bool


class Structure(NamedTuple):
    """The structure in the frame's other columns. A field is None if nothing was detected."""

    # The column within whose levels the residuals are correlated.
    cluster: Hashable | None = None
    panel: Panel | None = None
    # The column within whose levels the slope has the opposite sign (Simpson's paradox).
    reversal: Hashable | None = None

    @property
    def is_empty(self) -> bool:
        return all(field is None for field in self)


def find_structure(
    reader: ResidualReader,
    mask: BoolArray,
    columns: Sequence[CandidateColumn],
    search_keys: bool,
    diagnostics: Diagnostics,
) -> Structure:
    """Test `columns` against the residuals of the fits in `mask`, which have one x and one y.

    If `search_keys` is False, only reversals are searched for.
    """
    data, results, first_fit = reader.data, reader.results, int(np.argmax(mask))
    x_name = data.xs.names[data.fit_index.get_x(first_fit)]
    y_name = data.ys.names[data.fit_index.get_y(first_fit)]
    columns = [column for column in columns if not _is_variable(column, y_name)]
    regressors = [x_name, *(data.controls.names if data.controls else ())]
    others = [c for c in columns if not any(_is_variable(c, name) for name in regressors)]
    keys, integer_ids, strata = [], [], []
    if search_keys:
        entities = find_integer_entities(columns)
        keys = [c for c in others if c.is_key or c in entities or _is_in_model(c, data.options)]
        integer_ids = [c for c in others if c not in keys and c.is_id_candidate]
    if len(results) == 1 and _is_significant(results) and count_keys(data.options.within) < 2:
        strata = [column for column in others if column.has_few_levels]
    if not (keys or integer_ids or strata):
        return Structure()
    search = _StructureSearch(reader, mask, keys, integer_ids, strata)
    x_repeats = (2 * diagnostics.statistics.n_distinct_x <= results.data_stats.n)[mask].any()
    panel = search.find_panel(columns, diagnostics.time_order.x_is_time.any(), x_repeats)
    return Structure(search.find_clustering(), panel, search.find_reversal())


class _StructureSearch:
    """Computes the `ClusterStatistics` of each candidate column once, and applies the thresholds.

    `keys` may identify clusters, and so may `integer_ids` if they pass `_is_identifier`. `strata`
    have few enough levels to be tested for a reversal.
    """

    def __init__(
        self,
        reader: ResidualReader,
        mask: BoolArray,
        keys: list[CandidateColumn],
        integer_ids: list[CandidateColumn],
        strata: list[CandidateColumn],
    ) -> None:
        self.results, self.options = reader.results, reader.data.options
        self.refitter, self.residuals = Refitter(reader.data), FrameResiduals(reader, mask)
        columns = list(dict.fromkeys(keys + integer_ids + strata))
        is_large = reader.data.n_rows > CHUNK_SIZE
        computed = thread_map(self._compute_statistics, columns, parallel=is_large)
        self.statistics = {c: stats for c, stats in zip(columns, computed, strict=True) if stats}
        self.keys = list(filter(self._has_cluster_levels, keys))
        self.integer_ids = list(filter(self._has_cluster_levels, integer_ids))
        self.strata = list(filter(self._has_few_levels, strata))
        self.alpha_per_key = self.options.alpha / max(len(self.keys + self.integer_ids), 1)

    def _compute_statistics(self, column: CandidateColumn) -> ClusterStatistics | None:
        return self.residuals.compute_cluster_statistics(column.codes, column.n_levels)

    def _has_cluster_levels(self, column: CandidateColumn) -> bool:
        statistics = self.statistics.get(column)
        if statistics is None or statistics.n_effective_levels < _MIN_EFFECTIVE_LEVELS:
            return False
        max_levels = self.residuals.n_rows / self.residuals.n_fits / 2
        return MIN_CLUSTERS <= statistics.n_levels <= max_levels

    def _has_few_levels(self, column: CandidateColumn) -> bool:
        statistics = self.statistics.get(column)
        return statistics is not None and 2 <= statistics.n_levels <= _MAX_REVERSAL_LEVELS

    def find_clustering(self) -> Hashable | None:
        """Return the clustered key with the largest `se_ratio`. Uncertain ids rank last."""

        def rank_key(column: CandidateColumn) -> tuple[bool, float]:
            statistics = self.statistics[column]
            x_varies = statistics.x_between_fraction < _CONSTANT_X_FRACTION
            return column in self.integer_ids and x_varies, -statistics.se_ratio

        for key in filter(self._is_clustered, sorted(self.keys + self.integer_ids, key=rank_key)):
            if key in self.integer_ids and not self._is_identifier(key):
                continue
            if not self.residuals.is_binning(key.codes):
                return key.label
        return None

    def _is_identifier(self, column: CandidateColumn) -> bool:
        """Return True if the unsorted integers in `column` are entity ids, not a quantity like age.

        Consecutive ids, such as the teachers of one school, may be correlated up to
        `_MAX_ID_CORRELATION`, or `_MAX_ID_CORRELATION_CONSTANT_X` if x is constant in each level.
        """
        statistics = self.statistics[column]
        if column.numeric_levels is None:
            return False
        correlation = self.residuals.compute_level_correlation(column.codes, column.numeric_levels)
        if statistics.x_between_fraction >= _CONSTANT_X_FRACTION:
            return correlation < _MAX_ID_CORRELATION_CONSTANT_X
        return statistics.n_effective_levels >= _MIN_IDS and correlation < _MAX_ID_CORRELATION

    def _is_clustered(self, key: CandidateColumn) -> bool:
        statistics = self.statistics[key]
        is_large = self.options.cluster is None and statistics.se_ratio >= MIN_SE_RATIO
        return is_large and statistics.p_value < self.alpha_per_key

    def find_panel(
        self, columns: list[CandidateColumn], x_is_time: np.bool_, x_repeats: np.bool_
    ) -> Panel | None:
        """Return a panel among `columns` with entity effects or time effects, or None.

        Time effects suffice if the call has the entity, or if x is a function of the time, which
        requires `x_repeats`.
        """
        for key in sorted(self.keys, key=self._rank_entity)[:_MAX_CANDIDATES]:
            has_entity_effects = self._is_clustered(key) or self._has_entity_effects(key)
            is_entity = has_entity_effects or _is_in_model(key, self.options)
            if not (is_entity or x_repeats):
                continue
            time = find_time_column(key, columns)
            # The years and months of one series also form a grid, but years are not entities.
            if time is None or (x_is_time and self.residuals.is_binning(key.codes)):
                continue
            if not (is_entity or self._is_collinear_with_x(time)):
                continue
            has_time_effects = self._has_time_effects(time)
            if has_entity_effects or has_time_effects:
                if self._are_swapped(key, time):
                    return Panel(time.label, key.label, True, self._is_collinear_with_x(key))
                needs_effects = has_time_effects or time.is_calendar
                return Panel(key.label, time.label, needs_effects, self._is_collinear_with_x(time))
        return None

    def _has_entity_effects(self, key: CandidateColumn) -> bool:
        statistics = self.statistics[key]
        is_large = self.options.cluster is None and statistics.partial_r2 >= _MIN_ENTITY_R2
        return is_large and statistics.p_value < self.alpha_per_key

    def _rank_entity(self, key: CandidateColumn) -> tuple[bool, bool, bool, float]:
        """Return the sort key of `key`: model keys first, calendars last, then by decreasing R²."""
        is_unused = not _is_in_model(key, self.options)
        return is_unused, key.is_calendar, not key.is_key, -self.statistics[key].partial_r2

    def _are_swapped(self, key: CandidateColumn, time: CandidateColumn) -> bool:
        """Return True if `key` is the time and `time` is the entity.

        This occurs in a panel with integer ids that is sorted by time. If neither holds years, they
        are swapped if clustering by `time` gives over `MIN_SE_RATIO` times the standard error of
        clustering by `key`, in most fits.
        """
        if time.is_calendar or time.n_levels < MIN_CLUSTERS or _is_in_model(key, self.options):
            return False
        if key.is_calendar or key.kind != "integer":
            return key.is_calendar
        within = extend_within(self.options, [key.label, time.label])
        by_key, by_time = (self.refitter.refit(within | {"cluster": c.label}) for c in (key, time))
        if by_key is None or by_time is None:
            return False
        is_larger = (
            by_time.results.require_inference().se
            > MIN_SE_RATIO * by_key.results.require_inference().se
        )
        return bool(is_larger.mean() > 0.5)

    def _has_time_effects(self, time: CandidateColumn) -> bool:
        statistics = self._compute_statistics(time)
        if statistics is None:
            return False
        return statistics.partial_r2 > 0 and statistics.p_value < self.options.alpha

    def _is_collinear_with_x(self, time: CandidateColumn) -> bool:
        statistics = self._compute_statistics(time)
        return statistics is not None and statistics.x_between_fraction > COLLINEAR_X_FRACTION

    def find_reversal(self) -> Hashable | None:
        """Return the label of a column in `strata` whose fixed effects reverse the slope, or None.

        The refit must satisfy `_is_significant`.
        """
        results, stats = self.results, self.results.centered_stats
        t = stats.slope[0] * np.sqrt(stats.sxx[0] * results.df[0] / stats.sse[0])
        # The slope with each column as a fixed effect, relative to the call's slope.
        ratios = {column: 1 + self.statistics[column].slope_change / t for column in self.strata}
        reversing = sorted((c for c in ratios if ratios[c] < 0), key=ratios.__getitem__)
        for column in reversing[:_MAX_CANDIDATES]:
            update = extend_within(self.options, [column.label])
            if not update or self.residuals.is_binning(column.codes):
                continue
            refit = self.refitter.refit(update)
            if refit is None or not _is_significant(refit.results):
                continue
            if refit.results.slope[0] * results.slope[0] < 0:
                return column.label
        return None


def iter_structure_updates(structure: Structure, options: Options) -> Iterator[OptionUpdate]:
    """Yield the updates that account for `structure`, by decreasing preference."""
    if (panel := structure.panel) and not (options.diff and options.within is None):
        cluster = {"cluster": panel.entity} if options.cluster is None else {}
        choices = [[panel.entity]]
        if not panel.x_is_function_of_time:
            choices.insert(0, [panel.entity, panel.time])
            if panel.needs_time_effects:
                choices.append([panel.time])
        for labels in choices:
            if within := extend_within(options, labels):
                yield within | cluster
        if cluster:
            yield cluster
    if structure.cluster is not None:
        yield {"cluster": structure.cluster}
    if structure.reversal is not None:
        yield extend_within(options, [structure.reversal])


def extend_within(options: Options, labels: Sequence[Hashable]) -> OptionUpdate:
    """Return the update that appends `labels` to `within`.

    It is empty if no label is new, if there would be over two keys, or if a given key is no label.
    """
    within_keys = _list_keys(options.within)
    if not all(map(is_label, within_keys)):
        return {}
    keys = within_keys + [label for label in labels if label not in within_keys]
    if len(keys) == len(within_keys) or len(keys) > 2:
        return {}
    return {"within": keys if len(keys) == 2 else keys[0]}


def _list_keys(spec: Any) -> list[Any]:
    if spec is None:
        return []
    return list(spec) if isinstance(spec, list) and len(spec) <= 2 else [spec]


def _is_in_model(column: CandidateColumn, options: Options) -> bool:
    """Return True if `within` or `cluster` names `column`."""
    keys = _list_keys(options.within) + _list_keys(options.cluster)
    return any(is_label(key) and key == column.label for key in keys)


def _is_significant(results: RegressionResults) -> bool:
    p_value = compute_t_p_value(
        results.slope / results.require_inference().se, results.require_inference().df
    )
    return bool(has_standard_error(results)[0] and p_value[0] < results.options.alpha)


def _is_variable(column: CandidateColumn, name: Hashable) -> bool:
    """Return True if the variable called `name` is `column` or is derived from it."""
    return str(name) in (str(column.label), f"f({column.label})")
