"""`rolling`, and the window computation that it shares with `expanding`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.model_data import ModelData, build_model_data
from .._data.window import Window, build_window
from .._grouping.sorting import GroupSorter
from .._kernels.rows import Rows
from .._kernels.status import NO_RESIDUAL_DF, OK, STATUSES
from .._kernels.sufficient_stats import STATS_SIZE
from .._kernels.window_columns import compute_line_columns
from .._options.declarations import Frame
from .._options.option import Options
from .._options.signature import public_function
from .._reductions.moments import Moments
from .._reductions.windows import WindowFitter, sort_window_rows
from .._regression.failed_fits import format_failure_counts, format_failure_hint
from .._regression.fit_columns import get_required_outputs, select_fit_columns
from .._regression.fit_model import SecondPassStats, build_ols_results
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.ols import OLSSolution, solve_from_moments
from .._regression.results import RegressionResults
from .._timeseries.deferred import run_or_defer_check
from .._typing import FloatArray, IntArray
from .._warnings import emit_warning
from .frames import build_frame, build_label_index, decode_column

_DEFAULT_COLUMNS = ("n_obs", "slope", "intercept", "slope_se", "r_squared", "fit_status")
_ROW_COLUMNS = ("fitted", "resid")
_STATUS_DTYPE = pd.CategoricalDtype(list(STATUSES))
_HAS_SLOPE_COUNTS = np.bincount([OK], minlength=len(STATUSES))


class WindowResults(NamedTuple):
    """The result columns of a window function, each of shape (n_responses, n_rows)."""

    columns: dict[str, Any]
    # Windows per status. A chunk in which any window has a slope counts as one that is OK.
    status_counts: IntArray
    window: Window
    sorter: GroupSorter


@public_function
def rolling(data: Frame, options: Options) -> pd.DataFrame:
    """Fit a line in a moving window of rows or of time, within each group.

    Returns
    -------
    DataFrame
        The input's rows and index, once for each y: `response`, then by default `n_obs, slope,
        intercept, slope_se, r_squared, fit_status`. `stats` can also request `fitted` and
        `resid`, from each window's line at the row's own x.

    Examples
    --------
    >>> df = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 1, 4, 3, 7]})
    >>> df.assign(beta=df.slr.rolling("x", "y", 3)["slope"].round(2))
       x  y  beta
    0  1  2   NaN
    1  2  1   NaN
    2  3  4   1.0
    3  4  3   1.0
    4  5  7   1.5
    """
    return compute_window_table(data, options)


def compute_window_table(data: Any, options: Options) -> pd.DataFrame:
    """Run `rolling` or `expanding` on the pandas object `data`."""
    model_data = build_model_data(data, options)
    computed = fit_windows(model_data, options.stats)
    warn_if_no_slope(computed.status_counts, options)
    return build_window_table(model_data.fit_index, computed.columns, model_data.frame.index)


def fit_windows(data: ModelData, stats: Any) -> WindowResults:
    """Fit the window of each row of `data`; return the columns `stats` in the input's row order."""
    fit_index, options = data.fit_index, data.options
    model, window = build_model_spec(options), build_window(data, options.window)
    names = _select_window_columns(stats, model, fit_index)
    row_names = [name for name in names if name in _ROW_COLUMNS]
    pairs = list(data.iter_pairs()) if row_names else []
    slopes_only = names == ["slope"] and options.intercept
    is_default_table = (
        set(names) == set(_DEFAULT_COLUMNS) and options.intercept and options.yerr is None
    )
    outputs, status_counts = get_required_outputs(names), [np.zeros(len(STATUSES), np.int64)]
    options = options.replace(min_periods=window.min_periods)
    solve = partial(solve_from_moments, fit_index, options, min_rows=window.min_periods)

    def compute_columns(solution: OLSSolution, rows: Rows | None) -> dict[str, Any]:
        """Return the columns of the windows in `solution`, which are labelled by `rows`."""
        results = build_ols_results(solution, model, outputs, SecondPassStats())
        row_values = _evaluate_at_current_rows(results, rows) if rows else {}
        return {name: row_values[name] if name in row_values else results[name] for name in names}

    def store_chunk(response: int, chunk: slice) -> None:
        """Store the columns of `response` in `chunk`, and record whether any window has a slope."""
        out = {name: values[response, chunk] for name, values in columns.items()}
        if slopes_only and fitter.compute_slopes(response, chunk, out["slope"]):
            status_counts.append(_HAS_SLOPE_COUNTS)
            return
        solution = solve(fitter.compute_moments(response, chunk, Output.LIKELIHOOD in outputs))
        has_slope = solution.status.max() >= NO_RESIDUAL_DF
        status_counts.append(
            _HAS_SLOPE_COUNTS if has_slope else np.bincount(solution.status, None, len(STATUSES))
        )
        if is_default_table:
            _write_default_columns(solution, out, data.n_rows)
            return
        rows = pairs[response].read_rows(sorter.get_row_indexer(chunk)) if row_names else None
        for name, values in compute_columns(solution, rows).items():
            out[name][:] = values

    empty_moments, missing = (
        Moments(np.zeros((STATS_SIZE, 1)), np.zeros(1, np.int64)),
        np.full(1, np.nan),
    )
    empty = compute_columns(solve(empty_moments), Rows(missing, None, missing, None, None))
    sorter = sort_window_rows(data, window)
    shape = len(fit_index.y_names), sorter.n_rows + (sorter.inverse_permutation is not None)
    columns = {name: np.empty(shape, values.dtype) for name, values in empty.items()}
    for name, values in empty.items():  # for rows that a GroupBy drops for their missing key
        columns[name][:, sorter.n_rows :] = values
    fitter = WindowFitter(data, sorter, window)
    fitter.map_chunks(store_chunk, slopes_only)
    in_order = {name: sorter.to_frame_order(columns.pop(name)) for name in names}
    return WindowResults(in_order, np.sum(status_counts, axis=0), window, sorter)


def _write_default_columns(solution: OLSSolution, out: dict[str, Any], n_rows: int) -> None:
    """Write `_DEFAULT_COLUMNS` of `solution`, one chunk of `n_rows` windows, to `out`."""
    stats, scale = solution.ols_stats.stats, solution.fit_index.x_scales[0]
    out["n_obs"][:], out["fit_status"][:] = stats.n, solution.status
    np.multiply(stats.slope, scale.unit, out=out["slope"])
    compute_line_columns(
        solution.moments.stats,
        stats.slope,
        stats.sse,
        (float(scale.origin), float(scale.origin_lo), float(scale.unit)),
        *(out[name] for name in ("intercept", "slope_se", "r_squared")),
        estimated_cost=n_rows,
    )


def _select_window_columns(stats: Any, spec: ModelSpec, fit_index: FitIndex) -> list[str]:
    """Return the columns named by `stats`, which may include `fitted` and `resid`."""
    if stats is None or isinstance(stats, str | set) or not np.iterable(stats):
        names = select_fit_columns(stats, spec, fit_index, _DEFAULT_COLUMNS)
        return names if stats is None else [*names, *_ROW_COLUMNS]
    requested: list[Any] = list(stats)
    fit_names = select_fit_columns(
        [name for name in requested if name not in _ROW_COLUMNS], spec, fit_index
    )
    return [name for name in dict.fromkeys(requested) if name in (*fit_names, *_ROW_COLUMNS)]


def _evaluate_at_current_rows(results: RegressionResults, rows: Rows) -> dict[str, FloatArray]:
    """Evaluate each window's line in `results` at the x of its row in `rows`."""
    fitted, resid = results.lines.line.compute_fitted_and_residuals(rows)
    fitted[np.isinf(fitted)], resid[np.isinf(resid)] = (
        np.nan,
        np.nan,
    )  # logarithm of a non-positive value
    return {"fitted": results.fit_index.y_scale.inverse_transform(fitted), "resid": resid}


def warn_if_no_slope(status_counts: IntArray, options: Options, key: str = "") -> None:
    """Warn if no window has a slope; `status_counts` is the number of windows per status.

    On Dask, the counts of all partitions are summed for each `key`.
    """
    run_or_defer_check(f"windows{key}", partial(_warn_if_all_failed, options), status_counts)


def _warn_if_all_failed(options: Options, partial_counts: list[IntArray]) -> None:
    status_counts = np.sum(partial_counts, axis=0)
    if status_counts.any() and not status_counts[NO_RESIDUAL_DF:].any():
        hint = (
            format_failure_hint(status_counts, options)
            or " Increase window or decrease min_periods."
        )
        emit_warning(f"No window has a slope ({format_failure_counts(status_counts)}).{hint}")


def build_window_table(
    fit_index: FitIndex,
    columns: dict[str, Any],
    index: "pd.Index[Any]",
    responses: slice = slice(None),
) -> pd.DataFrame:
    """Build the result, with the rows of `index` repeated for each of `responses`."""

    def decode_values(name: str, values: Any) -> Any:
        if name == "fit_status":
            return pd.Categorical.from_codes(values, dtype=_STATUS_DTYPE, validate=False)
        return decode_column(name, values, fit_index)

    response = _build_response_column(fit_index.responses, responses, len(index))
    count = len(fit_index.y_names[responses])
    table = {
        name: decode_values(name, values[responses].ravel()) for name, values in columns.items()
    }
    index = index.copy() if count == 1 else index.take(np.tile(np.arange(len(index)), count))
    return build_frame({"response": response, **table}, index)


def _build_response_column(names: Sequence[Any], selection: slice, n_rows: int) -> pd.Categorical:
    """Repeat each of `names[selection]` `n_rows` times, as a Categorical: strings are slower."""
    codes, distinct = pd.factorize(build_label_index(names))
    stacked = np.zeros((len(codes[selection]), n_rows), np.min_scalar_type(-len(distinct) - 2))
    if codes[selection].any():  # untouched zeros cost neither time nor memory
        stacked[:] = codes[selection, None]
    return pd.Categorical.from_codes(stacked.ravel(), distinct, validate=False)
