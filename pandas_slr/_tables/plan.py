"""Table specifications, shared by the pandas and Dask implementations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .._data.fit_index import FitIndex
from .._data.model_data import ModelData, build_model_data
from .._options.option import Options
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.results import RegressionResults

# Computes a record of arrays of shape (n_fits,) from the rows and their fits.
Analyzer = Callable[[ModelData, ModelSpec, RegressionResults], Any]


class TableSpec(NamedTuple):
    """The outputs that a table requires, and the function that builds it from the results."""

    outputs: Output
    build: Callable[..., Any]
    # Whether `build` itself warns of fits without a slope, so that there is only one warning.
    handles_warnings: bool = False
    # Runs while the rows are available, which on Dask is before the table is built. Its result
    # is the second argument of `build`.
    analyze: Analyzer | None = None

    def build_and_warn(self, results: RegressionResults, *analysis: Any) -> Any:
        """Build the table from `results` and `analysis`, with one warning if a fit has no slope."""
        return self.build(
            results if self.handles_warnings else warn_failed_fits(results), *analysis
        )


# Validates a call before fitting. On Dask the FitIndex has no groups yet.
TablePlanner = Callable[[FitIndex, Options, ModelSpec], TableSpec]


def compute_table(plan: TablePlanner, data: Any, options: Options) -> Any:
    """Validate `options` against the pandas object `data`, fit, and build the table of `plan`."""
    spec, model_data = build_model_spec(options), build_model_data(data, options)
    table = plan(model_data.fit_index, options, spec)
    results = fit_model(model_data, spec, table.outputs)
    if table.analyze is None:
        return table.build_and_warn(results)
    return table.build_and_warn(results, table.analyze(model_data, spec, results))
