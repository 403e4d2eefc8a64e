"""`summary`: a text report of the fit and its diagnostics."""

import numpy as np

from .._data.model_data import build_model_data
from .._diagnostics.refit import FittedModel, evaluate_callables
from .._diagnostics.summary_diagnostics import diagnose_call
from .._formatting.diagnostics_text import (
    DiagnosticsText,
    describe_within_keys,
    format_diagnostics,
)
from .._formatting.evidence import describe_missing_intervals
from .._formatting.model import describe_inference, describe_slopes, format_heading
from .._formatting.slope import describe_slope
from .._formatting.summary_tables import (
    build_coefficient_rows,
    build_fit_rows,
    describe_mean_slopes,
    format_fit_statistics,
    format_row_count,
)
from .._formatting.text import format_equation, format_failure_reason
from .._formatting.text_layout import format_table, wrap_paragraph
from .._formatting.time_units import fit_in_display_units
from .._kernels.status import STATUSES
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import select_fit_columns
from .._regression.flags import Output
from .._regression.model_spec import build_model_spec
from .._typing import BoolArray

_INDENT = "  "


class Summary(str):
    """A string whose repr is its text, so that a prompt displays it unescaped."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@public_function
def summary(data: Frame, options: Options) -> str:
    """Return a text report of the fit and its diagnostics, wrapped to 80 columns.

    Returns
    -------
    str
        The equation, the coefficients, the interpretation of the slope, any violated assumptions
        with their tests, and the recommended options. Several fits get one row each, truncated
        like a long DataFrame. A time-like x has the unit and origin that `plot` would select,
        unless `per` and `origin` are given.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> wine.slr.summary("Wine.Consumption", "Heart.Disease.Deaths").splitlines()[2]
    '  Heart.Disease.Deaths = 260.6 - 22.97·Wine.Consumption'
    """
    spec = build_model_spec(options)
    model_data = build_model_data(data, evaluate_callables(data, options))
    model_data, results = fit_in_display_units(
        model_data, spec, Output.COVARIANCE | Output.CLUSTER_SCORES
    )
    warn_failed_fits(results)
    model = FittedModel(model_data, spec, results)
    closing, is_marked = DiagnosticsText([], np.zeros(len(results), np.bool_))
    if results.has_slope.any():
        closing, is_marked = format_diagnostics(model, diagnose_call(model))
    if len(results) == 1 and not results.fit_index.labels.keys:
        body = _format_single_fit(model)
    else:
        body = _format_multiple_fits(model, is_marked)
    heading = wrap_paragraph(format_heading(model_data, results, spec))
    return Summary("\n\n".join([heading, *body, *describe_within_keys(model), *closing]))


def _format_single_fit(model: FittedModel) -> list[str]:
    """Return the paragraphs of the one fit in `model`: equation, coefficients, interpretation."""
    data, spec, results = model
    if not results.has_slope[0]:
        reason = f"{format_failure_reason(results, 0)} ({STATUSES[results.status[0]]})"
        return [wrap_paragraph(f"There is {reason}; {format_row_count(results)}.")]
    fit_index = results.fit_index
    columns = select_fit_columns("all", spec, fit_index)
    x, y = str(fit_index.x_names[0]), str(fit_index.y_names[0])
    statistics = wrap_paragraph(format_fit_statistics(results, spec, columns))
    return [
        wrap_paragraph(format_equation(results, 0, x, y, typeset=False), _INDENT),
        format_table(build_coefficient_rows(results, columns), _INDENT),
        statistics + "\n" + wrap_paragraph(describe_inference(results, spec)),
        wrap_paragraph(describe_slope(data, results, spec)),
    ]


def _format_multiple_fits(model: FittedModel, is_marked: BoolArray) -> list[str]:
    """Return a table with a row per fit in `model`, marked where `is_marked`, and its caption."""
    data, spec, results = model
    columns = select_fit_columns("all", spec, results.fit_index)
    sentences = [
        describe_slopes(data, results, spec),
        describe_inference(results, spec),
        describe_missing_intervals(results, spec),
    ]
    return [
        format_table(build_fit_rows(results, columns, is_marked)),
        wrap_paragraph(" ".join(sentences)),
        *map(wrap_paragraph, describe_mean_slopes(results)),
    ]
