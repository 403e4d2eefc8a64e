"""The option `at` of predict, calibrate and plot: new rows with a value, a line and a weight."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Column, TimeDtype
from .._columns.dtypes import to_column, to_numeric_column
from .._columns.scale import Scale
from .._columns.select import ARRAY_TYPES, has_label, is_expression, select_column
from .._columns.times import parse_times
from .._grouping.factorization import Codes
from .._grouping.groups import Groups
from .._grouping.keys import Key, read_key_values
from .._grouping.matching import apply_fitted_bins, match_keys
from .._options.option import Options
from .._options.validation import is_number, make_validation_error
from .._typing import FloatArray
from .fit_index import FitIndex
from .new_data_spec import NewDataSpec
from .weighting import Weighting, convert_list_to_values, is_scalar_error, resolve_error_column


class NewData(NamedTuple):
    """The rows to predict or calibrate.

    `frame` is `at` itself or, if `is_list`, one column that repeats the values for each line.
    """

    frame: pd.DataFrame
    is_list: bool
    values: Column  # on the fit's scale
    lines: Groups
    # None if the fit has weights and these rows have none.
    weighting: Weighting | None

    def drop_rows(self) -> NewData:
        """Return a copy with the same columns and no rows, from which Dask infers `meta`."""
        return self._replace(frame=self.frame.iloc[:0])


def convert_mapping_to_frame(at: Any) -> Any:
    """Convert `at` to a DataFrame if it is a dict of columns, and else return it unchanged."""
    if not isinstance(at, Mapping):
        return at
    has_list = any(map(pd.api.types.is_list_like, at.values()))
    try:
        return pd.DataFrame(dict(at), index=None if has_list else [0])
    except ValueError as error:
        raise make_validation_error(
            "at", at, "a dict of scalars and of lists of equal length"
        ) from error


def build_new_data(
    at: Any, new_data_spec: NewDataSpec, fit_index: FitIndex, weighting: Weighting
) -> NewData:
    """Read `at`, and match each of its rows with one of the lines of `fit_index`.

    `weighting` is that of the fitted rows.
    """
    parameter_name = new_data_spec.parameter_name
    time_dtype = fit_index.x_scales[0].time_dtype if parameter_name == "x" else None
    if not isinstance(at, pd.DataFrame):
        if not new_data_spec.accepts_values:
            raise ValueError(
                f"A list of values in `at` is ambiguous, because {parameter_name} is a callable "
                "that transforms its column: they could be its inputs or its outputs. Pass `at` as "
                "a DataFrame or dict with the original column, or assign the result to a new "
                f"column. For logarithms, use log{parameter_name}."
            )
        parsed = parse_times(_to_series(at), time_dtype)
        return build_new_data_from_values(
            parsed.take(np.tile(np.arange(len(parsed)), fit_index.labels.size)),
            new_data_spec,
            fit_index,
            weighting,
        )
    series = (
        None
        if new_data_spec.value is None
        else new_data_spec.evaluate(at, f"at's {parameter_name}", new_data_spec.value)
    )
    if series is None:
        raise ValueError(
            f"{parameter_name} was derived from the fitted rows, so it cannot be evaluated on "
            f"`at`. Assign it to a column of both frames, or pass {parameter_name} as an "
            "elementwise callable, with any aggregate such as a mean replaced by a constant."
        )
    keys = [
        _read_key(at, key, spec, new_data_spec)
        for key, spec in zip(fit_index.labels.keys, new_data_spec.keys, strict=True)
    ]
    values = _read_values(parse_times(series, time_dtype), parameter_name, fit_index)
    return NewData(
        at,
        False,
        values,
        match_keys(keys, fit_index.labels),
        _read_weighting(at, new_data_spec, weighting),
    )


def build_new_data_from_values(
    values: pd.Series[Any], new_data_spec: NewDataSpec, fit_index: FitIndex, weighting: Weighting
) -> NewData:
    """Build new data from `values`, which are ordered by line, with an equal count for each."""
    name, size = _get_variable_name(new_data_spec.parameter_name, fit_index), fit_index.labels.size
    frame = (
        values.reset_index(drop=True)
        .to_frame()
        .set_axis(pd.Index([name], tupleize_cols=False), axis=1)
    )
    lines = Groups(
        fit_index.labels, Codes(np.repeat(np.arange(size), len(values) // max(size, 1)), size)
    )
    return NewData(
        frame,
        True,
        _read_values(values, new_data_spec.parameter_name, fit_index),
        lines,
        _read_weighting(frame, new_data_spec, weighting),
    )


def read_x_value(at: Any, name: Hashable, scale: Scale) -> tuple[FloatArray, FloatArray]:
    """Return the scalar `at` on the `scale` of x `name`, as a double-double of length 1."""
    if isinstance(at, str) and scale.time_dtype is None:
        raise make_validation_error("at", at, f"a number, since x {name!r} is numeric")
    series = parse_times(_to_series(at), scale.time_dtype)
    x, x_lo = _transform_x(series, name, scale).read(slice(None))
    if not np.isfinite(x).all():
        expected = "a positive number, since logx is set" if scale.log_base else "a finite value"
        raise make_validation_error("at", at, expected)
    return x, np.zeros(1) if x_lo is None else x_lo


def read_replicates(spec: Any, rows: NewData, n_lines: int) -> Any:
    """Resolve `spec` to the number of measurements averaged in the y of each of `rows`."""
    expected = "a whole number, 1 or more; np.inf; or a column of at"
    if is_number(spec) or (isinstance(spec, float) and spec == np.inf):
        counts = np.full(1, float(spec))
    elif rows.is_list and isinstance(spec, (list, *ARRAY_TYPES)):
        counts = np.tile(
            to_numeric_column("replicates", "replicates", pd.Series(spec)).read(slice(None))[0],
            n_lines,
        )
        if len(counts) != len(rows.frame):
            raise make_validation_error("replicates", spec, "one number for each value in at")
    else:
        name, series = select_column(
            rows.frame, "replicates", convert_list_to_values(rows.frame, spec)
        )
        counts = to_numeric_column("replicates", name, series).read(slice(None))[0]
    if (is_invalid := (counts < 1) | (counts > np.floor(counts))).any():
        raise make_validation_error(
            "replicates", spec if is_number(spec) else float(counts[is_invalid][0]), expected
        )
    return np.broadcast_to(counts, len(rows.frame))


def validate_at_and_ahead(options: Options, required: bool) -> None:
    """Raise if both `at` and `ahead` are passed, or if one is `required` and neither is."""
    if options.at is not None and options.ahead is not None:
        raise ValueError(
            f"`at` and ahead={options.ahead} are mutually exclusive. Pass only one of them."
        )
    if options.diff and options.ahead is not None:
        raise ValueError(
            f"ahead={options.ahead} is not supported with diff=True, because x is a first "
            "difference and has no next value. Pass the new differences of x as `at`."
        )
    if required and options.at is None and options.ahead is None:
        raise TypeError(
            "predict() requires `at` (new values of x) or `ahead` (a number of steps); got "
            "neither. If x is omitted, pass `at` by keyword."
        )


def _get_variable_name(parameter_name: str, fit_index: FitIndex) -> Hashable:
    return (fit_index.x_names if parameter_name == "x" else fit_index.y_names)[0]


def _read_values(series: pd.Series[Any], parameter_name: str, fit_index: FitIndex) -> Column:
    """Transform `series`, new values of `parameter_name`, to its scale in `fit_index`.

    Times must be of the fitted kind: durations, tz-aware dates or tz-naive dates.
    """
    name, (scale,) = _get_variable_name(parameter_name, fit_index), fit_index.x_scales
    if parameter_name == "y":
        return fit_index.y_scale.transform(to_numeric_column("at", name, series))
    return _transform_x(series, name, scale)


def _transform_x(series: pd.Series[Any], name: Hashable, scale: Scale) -> Column:
    column = to_column(name, series)
    if _describe_dtype(column.time_dtype) == _describe_dtype(scale.time_dtype):
        return scale.transform(column)
    if column.is_missing().all():
        return Column(name, np.full(len(series), np.nan))
    raise TypeError(
        f"`at` contains {_describe_dtype(column.time_dtype)} (dtype {series.dtype}), but "
        f"x={name!r} contains {_describe_dtype(scale.time_dtype)}. Convert `at` with "
        "pd.to_numeric, pd.to_datetime, pd.to_timedelta or .tz_localize."
    )


def _describe_dtype(time_dtype: TimeDtype | None) -> str:
    if time_dtype is None or time_dtype.is_duration:
        return "durations" if time_dtype else "numbers"
    return "dates with a time zone" if time_dtype.tz else "dates without a time zone"


def _to_series(at: Any) -> pd.Series[Any]:
    """Convert `at`, a scalar or a one-dimensional list-like, to a Series."""
    if at is None or isinstance(at, set) or callable(at) or np.ndim(at) > 1:
        raise TypeError(
            "`at` must be a scalar, a one-dimensional list-like, a pandas DataFrame or a dict of "
            f"columns; got {type(at)}."
        )
    if not pd.api.types.is_list_like(at):
        at = [at[()] if isinstance(at, np.ndarray) else at]
    series = pd.Series(at)
    if isinstance(series.dtype, np.dtype):
        return series.astype(series.dtype.newbyteorder("="))
    return series


def _read_key(at: pd.DataFrame, key: Key, spec: Any, new_data_spec: NewDataSpec) -> pd.Series[Any]:
    """Read the group key `key` from the rows of `at`."""
    if isinstance(spec, pd.Grouper) and (key.is_named or has_label(at, key.name)):
        spec = key.name  # a level of the fitted rows may be a column of the new
    try:
        if is_expression(spec) or (callable(spec) and key.parameter_name != "by"):
            values = new_data_spec.evaluate(at, key.parameter_name, spec)
        else:
            values = None if spec is None else read_key_values(at, key.parameter_name, spec)[1]
    except KeyError as error:
        raise KeyError(
            f"`at` requires the group key {key.name!r} to match each row with a fit. Add that "
            "column, or pass a list of values to evaluate every group."
        ) from error
    if values is None:
        raise ValueError(
            f"{key.parameter_name}={key.name!r} was derived from the fitted rows, so it cannot be "
            "evaluated on `at`. Assign it to a column of both frames, or pass `at` as a list."
        )
    return apply_fitted_bins(key, values)


def _read_weighting(
    frame: pd.DataFrame, new_data_spec: NewDataSpec, fitted: Weighting
) -> Weighting | None:
    """Read `weights` or `yerr` from `frame`. Return None if only `fitted` has them."""
    if fitted.rule or not fitted.is_weighted:
        return Weighting(rule=fitted.rule)
    parameter_name = "weights" if fitted.weights else "yerr"
    spec = getattr(new_data_spec, parameter_name)
    if parameter_name == "yerr" and is_scalar_error(spec) and not has_label(frame, spec):
        return Weighting(yerr=resolve_error_column(frame, parameter_name, spec))
    series = read_optional_variable(frame, parameter_name, spec, new_data_spec)
    return (
        None
        if series is None
        else Weighting(**{parameter_name: to_numeric_column(parameter_name, series.name, series)})  # type: ignore[arg-type]
    )


def read_optional_variable(
    frame: pd.DataFrame, parameter_name: str, spec: Any, new_data_spec: NewDataSpec
) -> pd.Series[Any] | None:
    """Read `spec` from `frame`, or return None if a column that it requires is absent."""
    if not (callable(spec) or isinstance(spec, ARRAY_TYPES) or has_label(frame, spec)):
        return None
    try:
        return new_data_spec.evaluate(frame, parameter_name, spec)
    except (KeyError, AttributeError, ValueError) as error:
        # pd.col reports an absent column with a ValueError.
        if isinstance(error, ValueError) and "not found" not in str(error):
            raise
        return None
