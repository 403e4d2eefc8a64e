"""`augment`: fitted values, residuals and influence measures for each input row."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Indexer
from .._columns.variables import expand_column_specs, read_variables
from .._data.fit_index import FitIndex
from .._data.model_data import ModelData, build_model_data
from .._data.window import EXPANDING
from .._grouping.groups import Labels
from .._jit.parallel import map_chunks
from .._options.declarations import FitOptions, Frame, LineOptions, RollingOptions
from .._options.option import Options
from .._options.signature import collect_parameters, public_function
from .._options.unsupported import get_unsupported_message
from .._options.validation import make_validation_error
from .._reductions.second_pass import compute_row_influence
from .._regression.arrays import take_record
from .._regression.failed_fits import warn_failed_fits
from .._regression.fit_columns import get_required_outputs, select_fit_columns
from .._regression.fit_model import fit_model
from .._regression.lines import Line
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.ols_stats import OLSStats
from .._regression.results import RegressionResults
from .._typing import FloatArray
from .frames import append_columns, decode_column
from .rolling import fit_windows, warn_if_no_slope

_INFLUENCE_COLUMNS = ("fitted", "resid", "std_resid", "student_resid", "leverage", "cooks_d")


def _list_extra_options(family: type, other_family: type) -> list[str]:
    """Return the options of `family` that `other_family` does not have."""
    return [
        name for name in collect_parameters(family) if name not in collect_parameters(other_family)
    ]


_STATS_ONLY_OPTIONS = _list_extra_options(FitOptions, LineOptions)
_WINDOW_ONLY_OPTIONS = _list_extra_options(RollingOptions, FitOptions)
_NON_WINDOW_OPTIONS = _list_extra_options(FitOptions, RollingOptions)


@public_function
def augment(data: Frame, options: Options) -> pd.DataFrame:
    """Append each row's fitted value, residuals and influence measures.

    Returns
    -------
    DataFrame
        The input's rows, index and columns, then `fitted, resid, std_resid, student_resid,
        leverage, cooks_d, influential`, and any `stats`. Methods other than "ols", two-way
        fixed effects and `controls` give only the first two. A duplicate name gets the suffix
        `_slr`. With `window`, the columns are `fitted`, `resid` and any `stats`. They are named
        ``{prefix}{y}_{column}_{window}``, with a part for each of y and `window` that is a list.

    Examples
    --------
    >>> wine = slr.datasets.wine()
    >>> rows = wine.slr.augment("Wine.Consumption", "Heart.Disease.Deaths")
    >>> rows.nlargest(1, "leverage")[["Country", "fitted", "resid", "leverage"]].round(2)
      Country  fitted  resid  leverage
    6  France   51.55  19.45      0.38

    Features from each row's preceding rows only:

    >>> df = pd.DataFrame({"sales": [2, 1, 4, 3, 7]})
    >>> rows = df.slr.augment(None, ["sales"], window=[2, 3], closed="left", stats=["slope"])
    >>> rows.filter(like="slope").tail(2).round(1)
       sales_slope_2  sales_slope_3
    3            3.0            1.0
    4           -1.0            1.0
    """
    windows = list_windows(options)
    model, model_data = build_model_spec(options), build_model_data(data, options)
    if windows:
        return build_window_augment_table(model_data)
    stats = select_stat_columns(model_data.fit_index, options, model)
    results = warn_failed_fits(fit_model(model_data, model, get_required_outputs(stats)))
    return build_augment_table(model_data, split_results(results, stats))


class AugmentInput(NamedTuple):
    """The part of the results that `augment` reads; small, as Dask sends it to each partition."""

    group_labels: Labels
    stats: dict[str, Any]  # arrays of shape (n_groups,)
    line_labels: Labels
    line: Line
    # None for other estimators, which have no leverage or influence measures.
    ols_stats: OLSStats | None

    @classmethod
    def from_results(cls, results: RegressionResults, stats: Sequence[str] = ()) -> "AugmentInput":
        lines, columns = results.lines, {name: results[name] for name in stats}
        return cls(
            results.fit_index.labels, columns, lines.fit_index.labels, lines.line, lines.ols_stats
        )

    def take(self, groups: Indexer, lines: Indexer) -> "AugmentInput":
        """Select the given `groups` and `lines`, for data that contains only those."""
        return self._replace(
            stats=take_record(self.stats, groups),
            line=self.line.take(lines),
            ols_stats=take_record(self.ols_stats, lines),
        )


def split_results(results: RegressionResults, stats: Sequence[str]) -> list[AugmentInput]:
    """Return the lines and the columns `stats` of `results`, separately for each y."""
    combined, fit_index = AugmentInput.from_results(results, stats), results.fit_index
    return [
        combined.take(indexer, indexer)  # y is innermost among both the fits and the lines
        for indexer in map(fit_index.select_offset, range(len(fit_index.y_names)))
    ]


def select_stat_columns(fit_index: FitIndex, options: Options, spec: ModelSpec) -> list[str]:
    """Return the columns named by `options.stats`; if None, reject `_STATS_ONLY_OPTIONS`."""
    _validate_stats_only_options(options)
    return [] if options.stats is None else select_fit_columns(options.stats, spec, fit_index)


def _validate_stats_only_options(options: Options) -> None:
    if options.stats is None and (
        unused := " and ".join(filter(options.is_set, _STATS_ONLY_OPTIONS))
    ):
        raise ValueError(
            f"augment() got {unused}, which affects only the columns requested with `stats`, but "
            f"stats=None. Pass stats=[...] or remove {unused}."
        )


def build_augment_table(
    data: ModelData, fitted: Sequence[AugmentInput], frame: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Append the columns of each y in `fitted` to `frame`, which defaults to `data.frame`.

    `frame` must have the rows of `data`.
    """
    added: dict[str, Any] = {}
    for y_index, (prefix, y_fitted) in enumerate(
        zip(_format_y_prefixes(data), fitted, strict=True)
    ):
        columns = compute_row_columns(data.select_response(y_index), y_fitted)
        columns |= _broadcast_stats(data, y_fitted.stats)
        added |= {prefix + name: values for name, values in columns.items()}
    return append_columns(data.frame if frame is None else frame, added, data.options.prefix)


def list_windows(options: Options) -> dict[str, Any]:
    """Return each size in `options.window` by its column suffix, after validating `options`."""
    if options.window is None:
        if unused := " and ".join(filter(options.is_set, _WINDOW_ONLY_OPTIONS)):
            raise ValueError(f"{unused} requires window. Pass window=..., or remove {unused}.")
        return {}
    if name := next(filter(options.is_set, _NON_WINDOW_OPTIONS), None):
        reason = get_unsupported_message("rolling", name) or f"Remove {name} or window."
        raise ValueError(f"{name} is not supported with window={options.window!r}. {reason}")
    _validate_stats_only_options(options)
    is_list = pd.api.types.is_list_like(options.window, allow_sets=False)
    sizes = list(options.window) if is_list else [options.window]
    windows = {
        f"_{_format_window(size)}" if is_list else "": (
            EXPANDING if isinstance(size, str) and size == "expanding" else size
        )
        for size in sizes
    }
    if not sizes or len(windows) < len(sizes):
        raise make_validation_error("window", sizes, "a non-empty list without duplicates")
    if options.center and any(size is EXPANDING for size in windows.values()):
        raise ValueError("center=True is not supported with window='expanding'. Omit center.")
    return windows


def build_window_augment_table(data: ModelData, frame: pd.DataFrame | None = None) -> pd.DataFrame:
    """Append the columns of each y and window of `data` to `frame`, by default `data.frame`."""
    options, stats = data.options, data.options.stats
    if stats is None or pd.api.types.is_list_like(stats, allow_sets=False):
        stats = ["fitted", "resid", *(() if stats is None else stats)]
    windows: dict[str, dict[str, Any]] = {}
    for suffix, size in list_windows(options).items():
        results = fit_windows(replace(data, options=options.replace(window=size)), stats)
        warn_if_no_slope(results.status_counts, options, suffix)
        # stats="all" has these two last.
        windows[suffix] = dict.fromkeys(("fitted", "resid")) | results.columns
    added = {
        f"{prefix}{name}{suffix}": decode_column(name, values[y_index], data.fit_index)
        for y_index, prefix in enumerate(_format_y_prefixes(data))
        for suffix, columns in windows.items()
        for name, values in columns.items()
    }
    return append_columns(data.frame if frame is None else frame, added, options.prefix)


def _format_y_prefixes(data: ModelData) -> list[str]:
    """Return the column prefix of each y of `data`: its name if `y` is a list, else ''."""
    frame, options = data.frame, data.options
    if expand_column_specs(frame, "y", options.y) is None:
        return [""]
    names = (read_variables(frame, "y", options.y) if options.diff else data.ys).names
    prefixes = [f"{name}_" for name in names]
    if len(set(prefixes)) < len(prefixes):
        raise ValueError(
            f"augment() names its columns after each y, but y has duplicate names: {list(names)}. "
            "Remove or rename the duplicates."
        )
    return prefixes


def _format_window(size: Any) -> str:
    """Format the window `size` for a column name, such as "12" or "90D"."""
    if not isinstance(size, dt.timedelta | np.timedelta64):
        return str(getattr(size, "freqstr", size))
    days, remainder = divmod(pd.Timedelta(size), pd.Timedelta(days=1))
    return pd.tseries.frequencies.to_offset(pd.Timedelta(size)).freqstr if remainder else f"{days}D"


def compute_row_columns(data: ModelData, fitted: AugmentInput) -> dict[str, Any]:
    """Compute the fitted values and residuals of `data` from `fitted`; for OLS, influence too."""
    columns: dict[str, Any]
    if data.has_absorbed_terms:  # their leverage is not computed
        columns = _compute_fitted_and_residuals(data.demeaned, fitted.line)
        columns["fitted"] += data.demeaned.demeaned_pairs[0].compute_y_effects()
    elif fitted.ols_stats is None:
        columns = _compute_fitted_and_residuals(data, fitted.line)
    else:
        influence, influential = compute_row_influence(data, fitted.ols_stats.to_kernel_table())
        columns = {
            **dict(zip(_INFLUENCE_COLUMNS, influence, strict=True)),
            "influential": influential,
        }
    if data.options.logx or data.options.logy:  # a row of weight 0 may have no logarithm
        for name in ("fitted", "resid"):
            columns[name][np.isinf(columns[name])] = np.nan
    columns["fitted"] = data.fit_index.y_scale.inverse_transform(columns["fitted"])
    return columns


def _compute_fitted_and_residuals(data: ModelData, line: Line) -> dict[str, FloatArray]:
    (pair,), (fitted, resid) = data.iter_pairs(), np.empty((2, data.n_rows))
    # A row in no group has the code -1, which selects the appended NaN.
    padded = Line._make(np.append(values, np.nan) for values in line)

    def fill_chunk(chunk: slice) -> None:
        row_lines = padded.take(data.line_groups.read(chunk))
        fitted[chunk], resid[chunk] = row_lines.compute_fitted_and_residuals(pair.read_rows(chunk))

    map_chunks(fill_chunk, data.n_rows)
    return {"fitted": fitted, "resid": resid}


def _broadcast_stats(data: ModelData, stats: dict[str, Any]) -> dict[str, Any]:
    """Broadcast per-group `stats` to rows. A row without a group gets a missing value."""
    groups = data.groups.read(slice(0, data.n_rows if stats else 0))
    return {
        name: pd.api.extensions.take(
            decode_column(name, values, data.fit_index), groups, allow_fill=True
        )
        for name, values in stats.items()
    }
