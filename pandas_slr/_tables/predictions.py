"""Evaluation of the fitted lines on new data, shared by `predict` and `calibrate`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._columns.column import NAT, Indexer
from .._data.fit_index import FitIndex
from .._data.model_data import build_model_data
from .._data.model_keys import count_fixed_effects
from .._data.new_data import (
    NewData,
    build_new_data,
    build_new_data_from_values,
    convert_mapping_to_frame,
    read_replicates,
    validate_at_and_ahead,
)
from .._data.new_data_spec import NewDataSpec, build_new_data_spec
from .._data.weighting import Weighting
from .._jit.parallel import map_chunks
from .._options.option import Options
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.lines import FittedLines
from .._regression.model_spec import build_model_spec
from .._regression.prediction import WeightFunction, estimate_x, predict_y
from .._regression.results import RegressionResults
from .._typing import FloatArray, IntArray
from .._warnings import emit_warning
from .frames import append_columns, build_frame, build_key_columns

_CHUNK_SIZE = 16_000  # small enough for the many temporary arrays to stay in cache

# Maps (row indexer, line indices, values, low parts, weight function) to result columns.
LineEvaluator = Callable[
    [Indexer, IntArray, FloatArray, FloatArray | None, WeightFunction], dict[str, Any]
]


def compute_prediction_table(data: Any, options: Options, variable: str) -> pd.DataFrame:
    """Fit `data` and evaluate the lines at new values of `variable`, which is "x" or "y"."""
    outputs, at = get_prediction_outputs(options, variable), convert_mapping_to_frame(options.at)
    spec, model_data = build_model_spec(options), build_model_data(data, options)
    at = model_data.frame if at is data else at  # a fitted Series stands for its rows
    new_data_spec = build_new_data_spec(model_data, variable, at)
    fit_index = (
        model_data.fit_index
        if model_data.seasons
        else model_data.fit_index._replace(labels=model_data.line_groups.labels)
    )
    rows = (
        None
        if options.ahead
        else build_new_data(at, new_data_spec, fit_index, model_data.weighting)
    )
    results = warn_failed_fits(fit_model(model_data, spec, outputs))
    return build_prediction_table(
        rows or build_forecast_rows(results, new_data_spec, model_data.weighting), results, variable
    )


def get_prediction_outputs(options: Options, variable: str) -> Output:
    """Validate `options` and return the outputs required for new values of `variable`.

    `variable` is "x" for `predict` and "y" for `calibrate`.
    """
    function_name = "predict" if variable == "x" else "calibrate"
    if count_fixed_effects(options) == 2:
        raise ValueError(
            f"{function_name}() supports at most one fixed effect, but `within` and `season` "
            "specify two, which are absorbed and not stored. Move one key to `by`, or use "
            "augment() for the fitted values of the input rows."
        )
    if variable == "y" and options.cluster is not None and count_fixed_effects(options):
        raise ValueError(
            "calibrate() requires the standard error of each level's intercept, which is undefined "
            "when `cluster` is combined with `within`. Remove `cluster`."
        )
    validate_at_and_ahead(options, required=variable == "x")
    return (
        Output.COVARIANCE
        | Output.X_RANGE
        | (Output.FORECAST_INDEX if options.ahead else Output.NONE)
    )


def get_new_data_index(results: RegressionResults) -> FitIndex:
    """Return the FitIndex of `results` that new rows are matched against. Seasons derive from x."""
    return results.fit_index if results.lines.seasons else results.lines.fit_index


def build_forecast_rows(
    results: RegressionResults, new_data_spec: NewDataSpec, weighting: Weighting
) -> NewData:
    """Build the `ahead` rows that follow each group's last x, from `results.next_x`."""
    assert results.next_x
    fit_index = results.fit_index
    fit_indices = np.arange(len(results)) if results.lines.seasons else results.lines.fit_indices
    groups = fit_index.get_group(fit_indices[fit_index.select_offset(0)])
    values = results.next_x.to_series(groups, fit_index.x_scales[0].time_dtype)
    return build_new_data_from_values(values, new_data_spec, get_new_data_index(results), weighting)


def build_prediction_table(
    rows: NewData, results: RegressionResults, variable: str
) -> pd.DataFrame:
    """Build the table of `predict` if `variable` is "x", or of `calibrate` if it is "y"."""
    columns = (_compute_predict_columns if variable == "x" else _compute_calibrate_columns)(
        rows, results
    )
    frame = rows.frame
    if rows.is_list:
        labels, (name,) = rows.lines.labels, frame.columns
        keys = build_key_columns(labels, len(frame) // max(labels.size, 1), {name})
        frame = build_frame({**keys, name: frame.iloc[:, 0].array.copy()})
    if quantiles := results.fit_index.quantiles:
        columns = {"quantile": np.tile(quantiles, len(frame)), **columns}
        frame = frame.take(np.arange(len(frame)).repeat(len(quantiles)))
        if rows.is_list:
            frame = frame.reset_index(drop=True)
    return append_columns(frame, columns, results.options.prefix)


def _compute_predict_columns(rows: NewData, results: RegressionResults) -> dict[str, Any]:
    lines = results.lines

    def evaluate(
        indexer: Indexer,
        line_indices: IntArray,
        x: FloatArray,
        x_lo: FloatArray | None,
        compute_weights: WeightFunction,
    ) -> dict[str, Any]:
        outside = lines.is_extrapolated(
            line_indices, lines.line.take(line_indices).center_x(x, x_lo)
        )
        return {**predict_y(lines, line_indices, x, x_lo, compute_weights), "extrapolated": outside}

    weighted_columns = "" if lines.covariance.sigma is None else "pred_low and pred_high"
    return _evaluate_lines(rows, lines, evaluate, weighted_columns)


def _compute_calibrate_columns(rows: NewData, results: RegressionResults) -> dict[str, Any]:
    lines = results.lines
    replicates = read_replicates(results.options.replicates, rows, len(lines))
    weight_rule = rows.weighting.rule if rows.weighting else None

    def evaluate(
        indexer: Indexer,
        line_indices: IntArray,
        y: FloatArray,
        y_lo: FloatArray | None,
        compute_weights: WeightFunction,
    ) -> dict[str, Any]:
        return estimate_x(
            lines, line_indices, y, y_lo, compute_weights, replicates[indexer], weight_rule
        )

    weighted_columns = "x_se, x_low and x_high" if (replicates < np.inf).any() else ""
    columns = _evaluate_lines(rows, lines, evaluate, weighted_columns)
    for name in ("x_estimate", "x_low", "x_high"):
        columns[name] = lines.fit_index.x_scales[0].to_output_array(columns[name])
    return columns


def _find_season_lines(
    lines: FittedLines, groups: IntArray, x: FloatArray, x_lo: FloatArray | None
) -> IntArray:
    """Return the index in `lines` for each of `groups` and the season of `x`, or -1 if none."""
    line_indices = np.where(
        groups >= 0, lines.find_season_lines(np.maximum(groups, 0), x, x_lo), -1
    )
    if len(lines):  # a missing x has no season, but gives NaN on any line without a warning
        line_indices[(groups >= 0) & ~np.isfinite(x)] = 0
    return line_indices


def _evaluate_lines(
    rows: NewData, lines: FittedLines, evaluate: LineEvaluator, weighted_columns: str
) -> dict[str, Any]:
    """Call `evaluate` on the `rows` that match one of `lines`; fill the others with NaN and warn.

    `weighted_columns` names the columns that depend on the rows' weights, or is empty. With a list
    of quantiles, each new row has one consecutive result for each.
    """
    n_rows, weighting, fit_index = len(rows.frame), rows.weighting, lines.fit_index
    empty_result = evaluate(slice(0, 0), np.empty(0, np.int64), np.empty(0), None, lambda x, y: 1.0)
    shape = n_rows, fit_index.fits_per_group
    columns = {name: np.empty(shape, values.dtype) for name, values in empty_result.items()}

    def fill_chunk(chunk: slice) -> list[int]:
        line_indices = rows.lines.read(chunk)
        if lines.seasons:
            line_indices = _find_season_lines(lines, line_indices, *rows.values.read(chunk))
        matched, invalid_weight_count = np.flatnonzero(line_indices >= 0), [0]
        indexer: Indexer = chunk
        if len(matched) < len(line_indices):
            indexer = chunk.start + matched
            for column in columns.values():
                column[chunk] = {"f": np.nan, "i": NAT, "b": False}[column.dtype.kind]

        def compute_weights(x: FloatArray, y: FloatArray) -> FloatArray | float:
            weights = (
                np.nan
                if weighting is None
                else weighting.read_weights(indexer, x, y, fit_index.y_scale)
            )
            if weighting and weighting.rule:
                invalid_weight_count[0] = int(np.sum(weights == np.inf))
                return np.where(weights == np.inf, np.nan, weights)  # type: ignore[arg-type]
            return 1.0 if weights is None else weights

        values, values_lo = rows.values.read(indexer)
        non_positive = (values == -np.inf) & bool(rows.values.log_base)
        values = np.where(non_positive, np.nan, values) if rows.values.log_base else values
        for offset in range(fit_index.fits_per_group):
            offset_lines = fit_index.ravel(line_indices[matched], offset)
            evaluated = evaluate(indexer, offset_lines, values, values_lo, compute_weights)
            for name, result in evaluated.items():
                columns[name][indexer, offset] = result
        return [len(line_indices) - len(matched), int(non_positive.sum()), *invalid_weight_count]

    unmatched_count, non_positive, invalid_weight_count = np.sum(
        [[0, 0, 0], *map_chunks(fill_chunk, n_rows, _CHUNK_SIZE)], axis=0
    )
    if unmatched_count:
        emit_warning(
            f"{unmatched_count} of {n_rows} rows of `at` belong to an unseen "
            f"{'group or season' if lines.seasons else 'group'}, which has no line; "
            "they are NaN."
        )
    if non_positive:
        emit_warning(
            f"{non_positive} of {n_rows} values of `at` are not positive and have no logarithm; "
            "they are NaN."
        )
    if weighted_columns and invalid_weight_count:
        rule = weighting and weighting.rule
        emit_warning(
            f"{weighted_columns} are NaN in {invalid_weight_count} of {n_rows} rows: "
            f"weights={rule!r} requires a positive value."
        )
    if weighted_columns and weighting is None and n_rows:
        emit_warning(
            f"{weighted_columns} are NaN: the fit used `weights` or `yerr`, but `at` does not "
            "contain them. Pass them as a column label or an elementwise callable, and `at` as a "
            "DataFrame with that column; or use a rule such as weights='1/x^2'."
        )
    return {name: column.ravel() for name, column in columns.items()}
