"""Standardize the residuals of any estimator for the residual tests.

Rows are multiplied by the square roots of their weights and, with AR(1) errors, whitened. Under the
model the residuals are then independent and homoskedastic. Each fit's residuals are scaled to unit
norm, so the tests do not depend on the data's units.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, get_type_hints

import numpy as np
import pandas as pd

from .._caching import cached_property
from .._columns.column import Column
from .._data.model_data import ModelData
from .._data.model_keys import read_model_keys
from .._grouping.cells import find_levels
from .._grouping.groups import Groups
from .._grouping.segments import Segments
from .._jit.parallel import CHUNK_SIZE
from .._kernels.rows import Rows
from .._kernels.status import EXACT_FIT
from .._reductions.batches import Batch, map_batches
from .._regression.arrays import scatter_records
from .._regression.flags import Capability
from .._regression.lines import Line
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._regression.series_steps import count_series_steps
from .._timeseries.order import SortKey
from .._typing import BoolArray, FloatArray, IntArray
from .batch_concatenation import ConcatenatedBatch, attach_x, concatenate_compatible
from .time_order import TimeOrderInfo, choose_orders, find_previous_in_level, infer_time_order

Result = TypeVar("Result")

_MAX_ROWS_TO_CONCATENATE = 5_000
_MAD_TO_SIGMA = 1.4826
_OUTLIER_THRESHOLD = 4.0  # robust standard deviations from the median


@dataclass
class Residuals:
    """The used rows of a batch of fits, contiguous by fit and in time order."""

    batch: Batch
    # In the data's units.
    x: Column
    segments: Segments
    time_order: TimeOrderInfo
    # x and y on the fit's scales, before demeaning.
    observations: Rows
    sqrt_weight: FloatArray | float
    # For each fixed effect, the level of each row, numbered from 0 in this batch.
    levels: Sequence[IntArray]
    # An orthonormal basis of the weighted controls, of shape (n_controls, n_rows).
    q_controls: FloatArray | None
    # The index of each row's predecessor, or -1. None if it is the preceding row of the fit.
    previous: IntArray | None
    # These five are described in `ScaledRows`.
    residual: FloatArray
    shape_residual: FloatArray
    q_intercept: FloatArray
    q_slope: FloatArray
    z: FloatArray
    # The regressor of the curvature test: x², less any fixed effects and controls.
    square: FloatArray
    # With AR(1) errors: the same batch before whitening.
    unwhitened: Residuals | None = None

    @cached_property
    def fit_of_row(self) -> IntArray:
        return self.segments.segment_ids

    @cached_property
    def periods(self) -> Segments:
        """The rows of each fit at each distinct time. Without a sort key, each row is a time."""
        is_first = np.ones(self.segments.n_rows + 1, np.bool_)
        if self.batch.order is not None:
            times = self.batch.order.values[self.batch.indexer]
            is_first[1:-1] = times[1:] != times[:-1]
            is_first[self.segments.starts] = True
        return Segments(np.flatnonzero(is_first))

    @cached_property
    def linear_residual(self) -> FloatArray:
        """The residuals of the OLS line. Unlike `shape_residual`, they keep their outliers."""
        if self.residual is self.shape_residual:
            return self.residual
        residual = self.remove_linear_fit(self.remove_absorbed_terms(self.residual))
        return to_unit_norm(residual, self.segments)

    def lag_values(self, values: FloatArray) -> FloatArray:
        """Return `values` at each row's predecessor, or 0 if it has none."""
        if self.previous is not None:
            return np.append(values, 0.0)[self.previous]
        return shift_in_segments(values, self.segments)

    @cached_property
    def has_previous(self) -> BoolArray:
        return self.lag_values(np.ones(len(self.z))) > 0

    def remove_absorbed_terms(self, values: FloatArray) -> FloatArray:
        """Return the residuals of the weighted `values` on the fixed effects and the controls."""
        values = _demean_by_level(values, self.levels, self.sqrt_weight)
        for direction in () if self.q_controls is None else self.q_controls:
            values = remove_projection(values, direction, self.segments)
        return values

    def remove_linear_fit(self, values: FloatArray) -> FloatArray:
        """Return the residuals of `values` on `q_intercept` and `q_slope`."""
        centered = remove_projection(values, self.q_intercept, self.segments)
        return remove_projection(centered, self.q_slope, self.segments)


class ResidualReader:
    """Reads the residuals of `results` in batches of whole groups."""

    def __init__(self, data: ModelData, spec: ModelSpec, results: RegressionResults) -> None:
        self.data, self.spec, self.results = data, spec, results
        self.orders: list[SortKey | None] = choose_orders(data)
        self.has_residual_variance = results.status > EXACT_FIT
        if Capability.KNOWN_VARIANCE in spec.capabilities:  # an exact fit then has status ok
            self.has_residual_variance &= results.centered_stats.sse > results.rounding_tolerance**2
        self._fixed_effect_levels = []
        if data.has_absorbed_terms:
            self._fixed_effect_levels = [
                data.get_key_levels(key).row_levels for key in data.fixed_effects
            ]
        # The first key of `within` identifies the series.
        self.series_levels = None
        if data.options.diff and data.options.within is not None:
            key = read_model_keys(data.frame, data.options)[0][0]
            self.series_levels = find_levels(data.groups, data.n_rows, key).row_levels
        elif data.options.within is not None:
            self.series_levels = (
                self._fixed_effect_levels[0] if data.has_absorbed_terms else data.line_groups
            )

    def map_batches(self, function: Callable[[Residuals], Result], mask: BoolArray) -> list[Result]:
        """Apply `function` to batches of the fits in `mask`, in threads."""
        if not mask.any():
            return []
        demeaned, get_order = self.data.demeaned, self.orders.__getitem__
        is_needed = mask.reshape(demeaned.groups.labels.size, -1).any(axis=1)
        if not is_needed.all():  # skip gathering the rows of the other groups
            lookup = np.where(is_needed, np.arange(is_needed.size), -1)
            demeaned = replace(
                demeaned, groups=demeaned.groups.remap_codes(lookup, demeaned.groups.labels)
            )
        if self._can_concatenate_pairs:
            batches = map_batches(demeaned, mask, partial(attach_x, self.data), get_order)
            return [
                function(self._read_batch(concatenated))
                for concatenated in concatenate_compatible(batches)
            ]

        def run_on_batch(batch: Batch) -> Result:
            return function(self._read_batch(attach_x(self.data, batch)))

        # The tests hold a dozen values per row, so their batches are smaller than usual.
        return map_batches(demeaned, mask, run_on_batch, get_order, max_rows=CHUNK_SIZE)

    @property
    def _can_concatenate_pairs(self) -> bool:
        """Return True if there are several (x, y) pairs of at most `_MAX_ROWS_TO_CONCATENATE` rows.

        The model must have no fixed effects, controls, series levels or required time order.
        """
        data = self.data
        is_pair_independent = not (
            data.fixed_effects
            or data.controls
            or self.series_levels
            or self.spec.estimator.requires_time_order
        )
        return (
            is_pair_independent
            and data.fit_index.n_pairs > 1
            and data.n_rows <= _MAX_ROWS_TO_CONCATENATE
        )

    def gather_records(
        self, function: Callable[[Residuals], Result], mask: BoolArray, record_type: type[Result]
    ) -> Result:
        """Apply `function` to batches of the fits in `mask`, and join its `record_type` results.

        Every array of the result has shape (n_fits,), with NaN, 0 or False outside `mask`.
        """
        parts = self.map_batches(lambda item: (item.batch.fit_indices, function(item)), mask)
        return scatter_records(
            parts or [(np.empty(0, np.int64), _make_empty_record(record_type))], len(mask)
        )

    def count_series(self) -> IntArray:
        """Return each fit's number of levels in the first key of `within`."""
        assert self.series_levels
        data, all_rows = self.data, slice(0, self.data.n_rows)
        group_of_level = np.full(self.series_levels.labels.size + 1, -1)
        group_of_level[self.series_levels.read(all_rows)] = data.groups.read(all_rows)
        counts = np.bincount(group_of_level[:-1] + 1, minlength=data.groups.labels.size + 1)
        return data.fit_index.broadcast_groups(counts[1:])

    def iter_cluster_codes(self, batch: Batch) -> Iterator[IntArray]:
        """Yield the cluster of each row of `batch`, for each key of `cluster`."""
        return (levels.read(batch.indexer) for levels in self._cluster_levels)

    @cached_property
    def _cluster_levels(self) -> list[Groups]:
        return [self.data.get_key_levels(key).row_levels for key in self.data.clusters]

    def _read_batch(self, concatenated: ConcatenatedBatch) -> Residuals:
        batch = concatenated.batch
        data, segments = self.data, batch.segments
        if data.options.on is not None:
            batch.validate_order("The check of autocorrelation", require_unique=False)
        time_order, previous = infer_time_order(data, concatenated, segments), None
        if self.series_levels is not None:
            previous = find_previous_in_level(
                self.series_levels.read(batch.indexer), segments, time_order.is_one_series
            )
        sqrt_weight = 1.0 if batch.rows.weight is None else np.sqrt(batch.rows.weight)
        observations, levels = self._read_original_rows(batch), self._read_level_codes(batch)
        dx, residual = self._compute_deviations(batch, segments)
        if not self.has_residual_variance[batch.fit_indices].all():
            residual[segments.repeat(~self.has_residual_variance[batch.fit_indices])] = np.nan
        z = _standardize_x(observations, segments)
        residual = to_unit_norm(sqrt_weight * residual, segments)
        square = sqrt_weight * z * z
        if not data.options.intercept:  # x·z spans the same models as x², and is better conditioned
            x = dx if data.controls is None else observations.x
            square = sqrt_weight * z * to_unit_norm(x, segments)
        basis = batch.pair.demeaned.terms.controls if batch.pair.demeaned else None
        residuals = Residuals(
            batch=batch,
            x=concatenated.x,
            segments=segments,
            time_order=time_order,
            observations=observations,
            sqrt_weight=sqrt_weight,
            levels=levels,
            q_controls=basis.read_orthonormal(batch.indexer) if basis else None,
            previous=previous,
            residual=residual,
            shape_residual=residual,
            q_intercept=self._compute_q_intercept(sqrt_weight, levels, segments, len(z)),
            q_slope=to_unit_norm(sqrt_weight * dx, segments),
            z=z,
            square=square,
        )
        residuals.square = residuals.remove_absorbed_terms(square)
        return residuals if self.spec.is_ols else self._orthogonalize(residuals)

    def _read_original_rows(self, batch: Batch) -> Rows:
        """Return the rows of `batch` before absorbing controls or two fixed effects."""
        if not self.data.has_absorbed_terms:
            return batch.rows
        y = self.data.ys.get_column(self.data.fit_index.unravel_pair(batch.pair_index)[1])
        return self.data.get_pair(batch.x_index, y).read_rows(batch.indexer)

    def _read_level_codes(self, batch: Batch) -> list[IntArray]:
        keys = [self.data.line_groups] if self.data.levels else self._fixed_effect_levels
        codes = [key.read(batch.indexer) for key in keys]
        return [key_codes - key_codes.min() for key_codes in codes]

    def _compute_deviations(
        self, batch: Batch, segments: Segments
    ) -> tuple[FloatArray, FloatArray]:
        """Return x relative to the center of its line, and the residual, per row of `batch`."""
        rows, line = batch.rows, self.results.lines.line
        if self.data.levels:
            levels = self.data.line_groups.read(batch.indexer)
            line = line.take(self.data.fit_index.ravel(levels, batch.pair_index))
        else:
            line = Line._make(map(segments.repeat, line.take(batch.fit_indices)))
        dx = line.center_x(rows.x, rows.x_lo)
        return dx, line.center_y(rows.y, rows.y_lo) - line.slope * dx

    def _compute_q_intercept(
        self,
        sqrt_weight: FloatArray | float,
        levels: Sequence[IntArray],
        segments: Segments,
        n_rows: int,
    ) -> FloatArray:
        """Return `sqrt_weight` with unit norm in each of `segments`, or each level of `levels[0]`.

        This is the weighted constant regressor. It is 0 if `intercept` is False.
        """
        if not self.data.options.intercept:
            return np.zeros(n_rows)
        if not isinstance(sqrt_weight, np.ndarray) and not levels:
            return segments.repeat(1 / np.sqrt(segments.sizes))
        sqrt_weights = np.broadcast_to(sqrt_weight, n_rows)
        if not levels:
            return to_unit_norm(sqrt_weights, segments)
        return (
            sqrt_weights / np.sqrt(np.bincount(levels[0], sqrt_weights * sqrt_weights))[levels[0]]
        )

    def _orthogonalize(self, residuals: Residuals) -> Residuals:
        """Orthogonalize the `residuals` of an estimator other than OLS.

        The tests require `q_intercept`, `q_slope` and `shape_residual` to be mutually orthogonal,
        which holds by construction only for OLS.
        """
        segments, residual = residuals.segments, residuals.residual
        if self.spec.estimator.has_ar1_errors:
            unwhitened = _orthogonalize_residuals(residuals, residual)
            residuals = replace(self._whiten_residuals(residuals), unwhitened=unwhitened)
            residual = residuals.residual
        elif "outlier" in self.spec.estimator.robust_to:
            # The estimator ignores outliers, so the tests of functional form set them to 0.
            deviations, is_outlier = detect_outliers(residual, segments)
            residual = np.where(is_outlier, 0.0, deviations)
        return _orthogonalize_residuals(residuals, residual)

    def _whiten_residuals(self, residuals: Residuals) -> Residuals:
        """Apply the AR(1) whitening transform to `residuals` and their regressors."""
        segments = residuals.segments
        rho = np.nan_to_num(self.results.estimator_columns["rho"][residuals.batch.fit_indices])
        elapsed = count_series_steps(self.data, residuals.batch).elapsed_periods
        correlation = np.where(elapsed > 0, segments.repeat(rho) ** elapsed, 0.0)
        innovation_sd = np.sqrt(np.maximum(1 - correlation * correlation, 1e-16))

        def whiten_values(values: FloatArray) -> FloatArray:
            return to_unit_norm(
                (values - correlation * shift_in_segments(values, segments)) / innovation_sd,
                segments,
            )

        return replace(
            residuals,
            levels=[],
            residual=whiten_values(residuals.residual),
            q_intercept=whiten_values(np.ones(len(elapsed))),
            q_slope=whiten_values(residuals.remove_absorbed_terms(residuals.q_slope)),
            square=whiten_values(residuals.square),
        )


def _orthogonalize_residuals(residuals: Residuals, values: FloatArray) -> Residuals:
    """Orthogonalize `q_slope`, and set `shape_residual` to the OLS residuals of `values`."""
    segments, slope = residuals.segments, residuals.remove_absorbed_terms(residuals.q_slope)
    if not residuals.levels:
        slope = remove_projection(slope, residuals.q_intercept, segments)
    residuals = replace(residuals, q_slope=to_unit_norm(slope, segments))
    values = residuals.remove_linear_fit(residuals.remove_absorbed_terms(values))
    return replace(residuals, shape_residual=to_unit_norm(values, segments))


def _make_empty_record(record_type: type[Result]) -> Result:
    """Return a `record_type` of empty arrays, with the dtypes of its annotations."""
    dtypes = {FloatArray: np.float64, IntArray: np.int64, BoolArray: np.bool_}
    hints = get_type_hints(record_type).values()
    return record_type(
        *(np.empty(0, dtypes[h]) if h in dtypes else _make_empty_record(h) for h in hints)
    )


def to_unit_norm(values: FloatArray, segments: Segments) -> FloatArray:
    """Scale `values` to unit Euclidean norm in each segment."""
    return values * segments.repeat(1 / np.sqrt(segments.sum(values * values)))


def remove_projection(values: FloatArray, direction: FloatArray, segments: Segments) -> FloatArray:
    """Subtract from `values` their projection on `direction`, which has unit norm per segment."""
    return values - segments.repeat(segments.sum(values * direction)) * direction


def sort_segments(values: FloatArray, segments: Segments) -> FloatArray:
    """Sort `values` within each segment. Similar sizes are padded and sorted as one matrix."""
    if len(segments.sizes) == 1:
        return np.sort(values)
    sorted_values, size_classes = np.empty_like(values), np.frexp(segments.sizes)[1]
    for size_class in np.unique(size_classes):
        selected, rows = segments.select(size_classes == size_class)
        is_filled = np.arange(selected.sizes.max()) < selected.sizes[:, None]
        matrix = np.full(is_filled.shape, np.inf)
        matrix[is_filled] = values[rows]
        matrix.sort(axis=1)
        sorted_values[rows] = matrix[is_filled]
    return sorted_values


def detect_outliers(
    values: FloatArray, segments: Segments, threshold: float = _OUTLIER_THRESHOLD
) -> tuple[FloatArray, BoolArray]:
    """Return the deviations of `values` from the median of their segment, and an outlier mask.

    An outlier deviates by over `threshold` robust standard deviations, estimated from the MAD.
    """

    def compute_median(row_values: FloatArray) -> FloatArray:
        sorted_values = sort_segments(row_values, segments)
        lower = segments.starts + (segments.sizes - 1) // 2
        upper = segments.starts + segments.sizes // 2
        return (sorted_values[lower] + sorted_values[upper]) / 2

    deviations = values - segments.repeat(compute_median(values))
    sigma = segments.repeat(_MAD_TO_SIGMA * compute_median(np.abs(deviations)))
    # If most values are tied, the MAD is 0 and defines no outliers.
    return deviations, (np.abs(deviations) > threshold * sigma) & (sigma > 0)


def factorize_combinations(*keys: FloatArray | IntArray) -> IntArray:
    """Return a code, from 0, for each distinct combination of `keys`."""
    codes = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        key_codes, distinct = pd.factorize(key)
        codes = pd.factorize(codes * len(distinct) + key_codes)[0]
    return codes


def shift_in_segments(values: FloatArray, segments: Segments) -> FloatArray:
    """Shift `values` down by one row, with 0 in the first row of each segment."""
    shifted = np.empty_like(values)
    shifted[1:] = values[:-1]
    shifted[segments.starts] = 0.0
    return shifted


def _standardize_x(rows: Rows, segments: Segments) -> FloatArray:
    """Return the unweighted z-scores of `rows.x` in each of `segments`."""
    x = rows.x - segments.repeat(segments.first(rows.x))  # so that a large offset costs no digits
    if rows.x_lo is not None:
        x += rows.x_lo
    x -= segments.repeat(segments.sum(x) / segments.sizes)
    x *= segments.repeat(np.sqrt(segments.sizes / segments.sum(x * x)))
    return x


def _demean_by_level(
    values: FloatArray, levels: Sequence[IntArray], sqrt_weight: FloatArray | float
) -> FloatArray:
    """Subtract each level's weighted mean from `values`, which include `sqrt_weight`.

    Two fixed effects get three rounds of alternating projections. Any remainder only reduces the
    power of a test.
    """
    sqrt_weights = np.broadcast_to(sqrt_weight, len(values))
    n_rounds = 3 if len(levels) == 2 else 1
    for _ in range(n_rounds):
        for codes in levels:
            means = np.bincount(codes, sqrt_weights * values) / np.bincount(
                codes, sqrt_weights * sqrt_weights
            )
            values = values - sqrt_weights * means[codes]
    return values
