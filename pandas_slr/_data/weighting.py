"""Row weights: from a column, from a rule such as 1/x², or from known standard deviations."""

from __future__ import annotations

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Column, Indexer
from .._columns.scale import Scale
from .._columns.select import has_label
from .._columns.times import to_nanoseconds
from .._columns.variables import read_variable
from .._jit.dispatcher import to_read_only
from .._options.option import Options
from .._options.validation import is_integer, is_number, make_validation_error
from .._typing import BoolArray, FloatArray

WEIGHT_RULES = {"1/x": ("x", 1), "1/x^2": ("x", 2), "1/y": ("y", 1), "1/y^2": ("y", 2)}


class Weighting(NamedTuple):
    """The source of the row weights: a column, a rule, known errors, or none."""

    weights: Column | None = None
    rule: str | None = None
    xerr: Column | None = None
    yerr: Column | None = None
    # The mask of rows with a missing control, fixed-effect key or cluster key.
    excluded: BoolArray | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether rows have variance weights. With `xerr`, the estimator derives them instead."""
        return bool(self.weights or self.rule or (self.yerr and not self.xerr))

    def read_weights(
        self, indexer: Indexer, x: FloatArray, y: FloatArray, y_scale: Scale
    ) -> FloatArray | None:
        """Return the weights of the rows in `indexer`, or None if all are 1.

        `x` and `y` are those rows' transformed values. A rule's weight at a non-positive value is
        infinite, which fails the fit; NaN would silently drop the row.
        """
        weights = None
        if self.weights:
            weights = _read_non_negative("weights", self.weights, indexer)
        elif self.rule:
            variable, power = WEIGHT_RULES[self.rule]
            values = x if variable == "x" else y
            weights = np.where((values <= 0) | (values == np.inf), np.inf, 1 / values**power)
        elif self.xerr and self.yerr:
            weights = np.where(
                self.xerr.is_missing(indexer) | self.yerr.is_missing(indexer), 0.0, 1.0
            )
        elif self.yerr:
            weights = read_standard_deviations("yerr", self.yerr, indexer, y, y_scale) ** -2.0
        if self.excluded is not None:
            weights = np.where(self.excluded[indexer], 0.0, 1.0 if weights is None else weights)
        return None if weights is None else to_read_only(weights)


UNWEIGHTED = Weighting()


def read_standard_deviations(
    parameter_name: str, errors: Column, indexer: Indexer, values: FloatArray, scale: Scale
) -> FloatArray:
    """Read `errors` and convert them to `scale`, by the delta method at `values`."""
    raw_errors = _read_non_negative(parameter_name, errors, indexer)
    if errors.time_dtype and scale.time_dtype:
        seconds = raw_errors * (errors.time_dtype.resolution_ns / 1e9)
        return seconds / scale.seconds_per_unit
    # A value with an undefined logarithm must keep its weight, so that the status reports it.
    return raw_errors / scale.compute_inverse_derivative(
        np.where(np.isinf(values), 0.0, values) if scale.log_base else values
    )


def build_weighting(frame: pd.DataFrame, options: Options) -> Weighting:
    """Resolve the options `weights`, `xerr` and `yerr` against `frame`."""
    spec = options.weights
    if spec is None and options.yerr is None:
        return UNWEIGHTED
    if spec is None:
        xerr = resolve_error_column(frame, "xerr", options.xerr)
        yerr = resolve_error_column(frame, "yerr", options.yerr)
        return Weighting(xerr=xerr, yerr=yerr)
    if isinstance(spec, str) and not has_label(frame, spec):
        rule = spec.replace(" ", "").replace("**", "^").replace("²", "^2").lower()
        if rule in WEIGHT_RULES:
            return Weighting(rule=rule)
        if rule.startswith("1/"):
            raise make_validation_error(
                "weights", spec, f"a column, or one of {', '.join(map(repr, WEIGHT_RULES))}"
            )
    return Weighting(read_variable(frame, "weights", convert_list_to_values(frame, spec)))


def resolve_error_column(frame: pd.DataFrame, parameter_name: str, spec: Any) -> Column | None:
    """Resolve `spec`, a scalar or a variable, to a column of standard deviations."""
    if spec is None:
        return None
    if not is_scalar_error(spec):
        errors = read_variable(frame, parameter_name, convert_list_to_values(frame, spec))
        if errors.time_dtype and not errors.time_dtype.is_duration:
            raise TypeError(
                f"{parameter_name}={errors.name!r} contains dates; expected timedeltas or numbers. "
                "Pass the standard deviation of each measurement."
            )
        return errors
    if is_integer(spec) and has_label(frame, spec):
        raise ValueError(
            f"{parameter_name}={spec} is ambiguous: it is both a number and a column label. Pass "
            f"{parameter_name}={spec}.0 for the number, or {parameter_name}=df[{spec}] for the "
            "column."
        )
    magnitude = spec if is_number(spec) else to_nanoseconds(pd.Timedelta(spec))
    if magnitude < 0:
        raise ValueError(
            f"{parameter_name}={spec!r} is negative; a standard deviation must be >= 0."
        )
    scalar = read_variable(pd.DataFrame({parameter_name: [spec]}), parameter_name, parameter_name)
    return scalar._replace(values=np.broadcast_to(scalar.values, len(frame)))


def is_scalar_error(errors: Any) -> bool:
    """Return whether `errors` is a single number or timedelta."""
    return is_number(errors) or isinstance(errors, dt.timedelta | np.timedelta64)


def convert_list_to_values(frame: pd.DataFrame, spec: Any) -> Any:
    """Convert a list of `len(frame)` items to an Index, so that it is not read as labels."""
    is_values = isinstance(spec, list) and len(spec) == len(frame)
    return pd.Index(spec, tupleize_cols=False) if is_values else spec


def _read_non_negative(parameter_name: str, column: Column, indexer: Indexer) -> FloatArray:
    """Read weights or standard deviations from `column`; raise ValueError if any is negative."""
    values, _ = column.read(indexer)
    negative = values < 0
    if negative.any():
        hint = (
            "Weights are inverse variances: pass positive values, or 0 to exclude a row."
            if parameter_name == "weights"
            else "Standard deviations must be >= 0: replace a sentinel such as -999 with NaN."
        )
        raise ValueError(
            f"{parameter_name} {column.name!r} has a negative value, "
            f"{values[negative][0]:g}. {hint}"
        )
    return values
