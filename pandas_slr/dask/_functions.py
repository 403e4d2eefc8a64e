"""The public Dask functions. Each takes its pandas arguments and returns a lazy table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas_slr

from .._data.window import EXPANDING
from .._options.option import Options
from .._options.signature import PUBLIC_FUNCTIONS
from .._regression.model_spec import ModelSpec, build_model_spec
from .._tables.anova import plan_anova
from .._tables.coefficients import plan_coefficients
from .._tables.compare import plan_compare
from .._tables.contrasts import build_contrast_options, plan_contrasts, validate_contrast_x
from .._tables.diagnose import plan_diagnose
from .._tables.fit import plan_fit
from .._tables.plan import TablePlanner, TableSpec
from .._tables.power import plan_power
from .._warnings import ignore_fp_errors
from ._call import LazyCall, build_lazy_call
from ._fitting import analyze_lazily, fit_lazily
from ._joining import AnalyzedResults
from ._new_data import has_unambiguous_output
from ._row_tables import augment_lazily, fit_windows_lazily, predict_or_calibrate_lazily
from ._tasks import map_to_frames

DaskFunction = Callable[..., Any]


def _make_dask_function(
    pandas_function: Any, build: Callable[[LazyCall, ModelSpec], Any], to_options: Any = Options
) -> DaskFunction:
    """Return a function that validates its arguments like `pandas_function`, then calls `build`."""

    @ignore_fp_errors
    @functools.wraps(pandas_function, assigned=("__name__", "__qualname__", "__doc__"))
    def dask_function(*args: Any, **kwargs: Any) -> Any:
        arguments = pandas_function.read_arguments(*args, **kwargs)
        data = arguments.pop("data")
        options = to_options(arguments)
        spec = build_model_spec(options)
        return build(build_lazy_call(data, options), spec)

    return dask_function


def _build_summary_table(plan: TablePlanner, call: LazyCall, spec: ModelSpec) -> Any:
    """Build the single-partition table that `plan` specifies for `call`, such as that of `fit`."""
    table = plan(call.empty_data.fit_index, call.reader.options, spec)
    if table.analyze is not None:
        lazy, empty = analyze_lazily(call, spec, table.outputs, table.analyze)
        return map_to_frames(partial(_build_analyzed_table, table), lazy, meta=table.build(*empty))
    lazy_results = fit_lazily(call, spec, table.outputs)
    return map_to_frames(
        table.build_and_warn, lazy_results.lazy, meta=table.build(lazy_results.empty)
    )


def _build_contrasts_table(call: LazyCall, spec: ModelSpec) -> Any:
    validate_contrast_x(call.user_options, partial(has_unambiguous_output, call, "x"))
    return _build_summary_table(plan_contrasts, call, spec)


def _build_analyzed_table(table: TableSpec, analyzed: AnalyzedResults) -> Any:
    return table.build_and_warn(*analyzed)


def _make_unsupported_function(name: str) -> DaskFunction:
    """Return a stub for the function `name`, which does not return a table and always raises."""

    def dask_function(*args: Any, **kwargs: Any) -> Any:
        """Not available on Dask."""
        raise NotImplementedError(
            f"{name}() is not supported on Dask, because it does not return a table. Call it on a "
            f"pandas DataFrame: after compute(), or in a task as pandas_slr.{name}(frame, ...)."
        )

    dask_function.__name__ = name
    return dask_function


fit = _make_dask_function(pandas_slr.fit, partial(_build_summary_table, plan_fit))
coefficients = _make_dask_function(
    pandas_slr.coefficients, partial(_build_summary_table, plan_coefficients)
)
anova = _make_dask_function(pandas_slr.anova, partial(_build_summary_table, plan_anova))
diagnose = _make_dask_function(pandas_slr.diagnose, partial(_build_summary_table, plan_diagnose))
power = _make_dask_function(pandas_slr.power, partial(_build_summary_table, plan_power))
compare = _make_dask_function(pandas_slr.compare, partial(_build_summary_table, plan_compare))
contrasts = _make_dask_function(
    pandas_slr.contrasts, _build_contrasts_table, build_contrast_options
)
augment = _make_dask_function(pandas_slr.augment, augment_lazily)
predict = _make_dask_function(pandas_slr.predict, partial(predict_or_calibrate_lazily, "x"))
calibrate = _make_dask_function(pandas_slr.calibrate, partial(predict_or_calibrate_lazily, "y"))
rolling = _make_dask_function(pandas_slr.rolling, fit_windows_lazily)
expanding = _make_dask_function(
    pandas_slr.expanding, fit_windows_lazily, partial(Options, window=EXPANDING)
)

DASK_FUNCTIONS = [
    globals().get(name) or _make_unsupported_function(name) for name in PUBLIC_FUNCTIONS
]
