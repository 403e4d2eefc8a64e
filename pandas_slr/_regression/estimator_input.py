"""Build the `EstimatorInput` of a batch of groups."""

from __future__ import annotations

import numpy as np

from .._columns.scale import Scale
from .._data.model_data import ModelData
from .._data.weighting import read_standard_deviations
from .._grouping.segments import Segments
from .._jit.dispatcher import to_read_only
from .._reductions.batches import Batch
from .._typing import FloatArray, IntArray
from .arrays import take_record
from .estimators.base import Estimator, EstimatorInput
from .ols import OLSSolution
from .ols_stats import SufficientStatsArray


def build_estimator_input(
    data: ModelData,
    batch: Batch,
    solution: OLSSolution,
    estimator: Estimator,
    compute_covariance: bool,
) -> tuple[EstimatorInput, IntArray]:
    """Return the estimator's input for `batch`, and the flat indices of the batch's lines."""
    rows, groups, fit_index = batch.rows, batch.segments, data.fit_index
    scale = fit_index.x_scales[batch.x_index]
    x, x_offset = _subtract_offsets(groups, rows.x, rows.x_lo)
    y, y_offset = _subtract_offsets(groups, rows.y, rows.y_lo)
    line_indices, lines, line_codes = batch.fit_indices, groups, None
    if data.levels:
        levels, line_codes = _compact_codes(data.line_groups.read(batch.indexer))
        line_indices = fit_index.ravel(levels, batch.pair_index)
        lines = Segments(to_read_only(np.append(0, np.bincount(line_codes).cumsum())))
    options = data.options
    if fit_index.quantiles:
        quantile_index = fit_index.get_quantile_index(int(batch.fit_indices[0]))
        options = options.replace(quantile=fit_index.quantiles[quantile_index])
    points = EstimatorInput(
        x=x,
        y=y,
        weights=rows.weight if data.weighting.is_weighted else None,
        xerr=_read_measurement_errors(data, batch, estimator, "xerr", rows.x, scale),
        yerr=_read_measurement_errors(data, batch, estimator, "yerr", rows.y, fit_index.y_scale),
        groups=groups,
        lines=lines,
        options=options,
        compute_covariance=compute_covariance,
        total_row_count=data.n_rows * fit_index.fits_per_group,
        ols=_shift_means(
            take_record(solution.ols_stats.stats, batch.fit_indices), x_offset, y_offset
        ),
        x_offset=x_offset,
        y_offset=y_offset,
        origin=(scale.origin - x_offset) + scale.origin_lo,
        unit=scale.unit,
        line_codes=line_codes,
    )
    return points, line_indices


def _compact_codes(codes: IntArray) -> tuple[IntArray, IntArray]:
    """Return the sorted unique `codes`, and each row's index among them."""
    lowest = codes.min()
    is_present = np.bincount(codes - lowest) > 0
    return lowest + np.flatnonzero(is_present), to_read_only(
        (is_present.cumsum() - 1)[codes - lowest]
    )


def _subtract_offsets(
    groups: Segments, values: FloatArray, values_lo: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Subtract an offset from each group's `values`; return the result and the offsets.

    Without `values_lo`, a group is shifted only if its values are within a factor of two of each
    other, which makes the subtraction exact (Sterbenz's lemma).
    """
    offsets = values[groups.starts + groups.sizes // 2]
    if values_lo is None:
        minimum, maximum = groups.min(values), groups.max(values)
        offsets = np.where(
            maximum - minimum <= np.minimum(np.abs(minimum), np.abs(maximum)), offsets, 0.0
        )
        if not offsets.any():
            return values, offsets
    shifted = values - groups.repeat(offsets)
    return to_read_only(shifted if values_lo is None else shifted + values_lo), offsets


def _shift_means(
    stats: SufficientStatsArray, x_offset: FloatArray, y_offset: FloatArray
) -> SufficientStatsArray:
    """Subtract `x_offset` and `y_offset` from the means in `stats`, leaving one float each."""
    zeros = np.zeros(len(x_offset))
    return stats._replace(
        x=(stats.x - x_offset) + stats.x_lo,
        x_lo=zeros,
        y=(stats.y - y_offset) + stats.y_lo,
        y_lo=zeros,
    )


def _read_measurement_errors(
    data: ModelData,
    batch: Batch,
    estimator: Estimator,
    parameter_name: str,
    values: FloatArray,
    scale: Scale,
) -> FloatArray | None:
    """Read `xerr` or `yerr` for the rows of `batch`, on the fitting scale."""
    column = getattr(data.weighting, parameter_name)
    if column is None:
        return None
    if estimator.requires_constant_errors:
        errors = column.read(batch.indexer)[0]
        first = batch.segments.repeat(batch.segments.first(errors))
        if (differs := errors != first).any():
            row = differs.argmax()
            raise ValueError(
                f"method={estimator.name!r} requires {parameter_name} to be constant within each "
                f"group; got {first[row]} and {errors[row]}. For per-point errors, use "
                "method='york'."
            )
    return read_standard_deviations(parameter_name, column, batch.indexer, values, scale)
