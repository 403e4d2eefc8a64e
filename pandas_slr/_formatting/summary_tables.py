"""The tables of `summary`, as rows of strings. An undefined value is shown as a dash."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._kernels.status import OK, STATUSES
from .._regression.comparison.mean_slope import estimate_mean_slopes, is_comparable
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import BoolArray
from .evidence import count_interval_digits, has_interval
from .text import (
    format_column_title,
    format_confidence_level,
    format_fraction,
    format_group_names,
    format_number,
    format_quantile,
    get_display_coefficients,
)

# Marks a fit with a concern. An asterisk would read as significance.
CONCERN_MARKER = "!"
_MISSING_TEXT = "-"
_MIN_P_VALUE = 1e-300
_MAX_DIGITS = 7  # limited by the table width
_MAX_MEAN_SLOPES = 3
_FIT_STATISTICS = ("r_squared", "sigma", "chi_squared", "n_levels", "n_clusters")


def build_coefficient_rows(results: RegressionResults, columns: Collection[str]) -> list[list[str]]:
    """Return the coefficient table of a single fit whose available columns are `columns`."""
    intercept, slope = get_display_coefficients(results, 0)
    terms = [("slope", slope, "p_value")]
    if results.options.intercept and "intercept" in columns:
        terms.append(("intercept", intercept, "intercept_p_value"))
    rows = [
        [
            "",
            "estimate",
            "std. error",
            f"{format_confidence_level(results.options.level)} interval",
            "p",
        ]
    ]
    for term, estimate, p_column in terms:
        se = _format_optional_number(results[f"{term}_se"][0])
        p = _format_p_value(results, p_column, 0) if p_column in columns else _MISSING_TEXT
        rows.append(
            [
                term,
                format_number(estimate, _count_digits(results, term, 0)),
                se,
                _format_interval(results, term, 0),
                p,
            ]
        )
    return rows if "p_value" in columns else [row[:-1] for row in rows]


def format_row_count(results: RegressionResults) -> str:
    """Format `n_obs` and `n_dropped` of the single fit in `results`."""
    used, dropped = results["n_obs"][0], results["n_dropped"][0]
    return f"n = {used:,} ({dropped:,} dropped)" if dropped else f"n = {used:,}"


def format_fit_statistics(
    results: RegressionResults, spec: ModelSpec, columns: Collection[str]
) -> str:
    """Format the statistics in `columns` of a single fit: "n = 20, r² = 0.950, s = 8.02."."""
    parts = [format_row_count(results)]
    for name in (*_FIT_STATISTICS, *spec.estimator.extra_columns):
        if name == "sigma" and _is_random_walk(results):
            continue  # its variance is unbounded, so σ reflects only the upper bound on ρ
        if name in columns and not math.isnan(value := results[name][0]):
            title = (
                name
                if name in spec.estimator.extra_columns
                else _format_statistic_title(name, results)
            )
            is_fraction = name == "r_squared" or (
                name in spec.estimator.extra_columns and 0.999 < value < 1
            )
            parts.append(
                f"{title} = {_format_r_squared(value) if is_fraction else format_number(value)}"
            )
    text = f"{', '.join(parts)}."
    return text if results.status[0] == OK else f"{text} Status: {STATUSES[results.status[0]]}."


def _is_random_walk(results: RegressionResults) -> bool:
    return results.lines.forecast is not None and bool(
        (results.lines.forecast.is_random_walk == 1).any()
    )


def _format_statistic_title(name: str, results: RegressionResults) -> str:
    if name == "r_squared" and not results.options.intercept:
        return "uncentred r²"
    return format_column_title(name, results)


def build_fit_rows(
    results: RegressionResults, columns: Collection[str], is_marked: BoolArray
) -> list[list[str]]:
    """Return a table row for each fit in `results`, truncated according to `display.max_rows`."""
    titles = {"name": "", "n": "n", "slope": "slope"}
    titles["interval"] = f"{format_confidence_level(results.options.level)} interval"
    if "p_value" in columns:
        titles["p_value"] = "p"
    if "r_squared" in columns:
        titles["r_squared"] = "r²"
    titles["mark"] = ""
    first, last = _select_displayed_rows(len(results))
    rows = [
        titles,
        *(_format_fit_cells(results, index, columns, is_marked[index]) for index in first),
    ]
    if last:
        rows.append({"name": "..."})
        rows += [_format_fit_cells(results, index, columns, is_marked[index]) for index in last]
    return [[row.get(name, "") for name in titles] for row in rows]


def describe_mean_slopes(results: RegressionResults) -> list[str]:
    """Return a paragraph on the mean and SD of the slopes in `results`; none below two groups."""
    fit_index = results.fit_index
    counts = fit_index.unravel_groups(is_comparable(results) & ~results.has_missing_key).sum(axis=1)
    offsets = np.flatnonzero(counts > 1)
    if not len(offsets):
        return []
    estimates = np.transpose(estimate_mean_slopes(results))
    level = format_confidence_level(results.options.level)
    sentences = []
    for offset in offsets[:_MAX_MEAN_SLOPES]:
        mean, _, low, high, sd = estimates[offset]
        digits = min(count_interval_digits(low, high), _MAX_DIGITS)
        name = ", ".join(_list_variable_names(fit_index, offset))
        sentences.append(
            f"{f'For {name}, the' if name else 'The'} mean slope of {counts[offset]:,} groups is "
            f"{format_number(mean, digits)} ({level} interval {format_number(low, digits)} to "
            f"{format_number(high, digits)}), and the true slopes have a standard deviation of "
            f"{format_number(sd, 3)}."
        )
    sentences.append("This treats the groups as a random sample (random effects, REML).")
    if len(offsets) > _MAX_MEAN_SLOPES:
        sentences.append(f"Only the first {_MAX_MEAN_SLOPES} of {len(offsets):,} means are shown.")
    return [" ".join(sentences)]


def _select_displayed_rows(size: int) -> tuple[Sequence[int], Sequence[int]]:
    """Return the indices, of `size` rows, before and after the ellipsis of `display.max_rows`."""
    max_rows, min_rows = pd.get_option("display.max_rows"), pd.get_option("display.min_rows")
    if max_rows is None or size <= max(max_rows, 2):
        return range(size), ()
    half = max(min(min_rows or max_rows, max_rows) // 2, 1)
    return range(half), range(size - half, size)


def _format_fit_cells(
    results: RegressionResults, index: int, columns: Collection[str], is_marked: bool
) -> dict[str, str]:
    cells = {"name": _format_fit_name(results, index), "n": f"{results['n_obs'][index]:,}"}
    if not results.has_slope[index]:
        return cells | {"interval": STATUSES[results.status[index]]}
    cells["slope"] = format_number(
        get_display_coefficients(results, index).slope, _count_digits(results, "slope", index)
    )
    cells["interval"] = _format_interval(results, "slope", index)
    if "p_value" in columns:
        cells["p_value"] = _format_p_value(results, "p_value", index)
    if "r_squared" in columns:
        cells["r_squared"] = _format_r_squared(results["r_squared"][index])
    if is_marked:
        cells["mark"] = CONCERN_MARKER
    return cells


def _format_fit_name(results: RegressionResults, index: int) -> str:
    """Return the group, x, y and quantile of fit `index`, omitting those constant in `results`."""
    fit_index = results.fit_index
    group = fit_index.get_group(index)
    parts = format_group_names(fit_index.labels, [group]) if fit_index.labels.keys else []
    return ", ".join([*parts, *_list_variable_names(fit_index, index)])


def _list_variable_names(fit_index: FitIndex, index: int) -> list[str]:
    """Return the x, y and quantile of fit `index`, omitting those constant in `fit_index`."""
    parts, x_index, y_index = [], fit_index.get_x(index), fit_index.get_y(index)
    if len(fit_index.x_names) > 1:
        parts.append(str(fit_index.predictors[x_index]))
    if len(fit_index.y_names) > 1:
        parts.append(str(fit_index.responses[y_index]))
    if fit_index.quantiles:
        parts.append(format_quantile(fit_index.quantiles[fit_index.get_quantile_index(index)]))
    return parts


def _format_optional_number(value: float, digits: int = 4) -> str:
    return _MISSING_TEXT if math.isnan(value) else format_number(value, digits)


def _format_r_squared(value: float) -> str:
    if math.isnan(value):
        return _MISSING_TEXT
    return f"{value:.3f}" if value < 0.001 else format_fraction(value)


def _format_interval(results: RegressionResults, term: str, index: int) -> str:
    low, high = results[f"{term}_low"][index], results[f"{term}_high"][index]
    if not has_interval(results, index) or math.isnan(low) or math.isnan(high):
        return _MISSING_TEXT
    digits = _count_digits(results, term, index)
    return f"{format_number(low, digits)} to {format_number(high, digits)}"


def _count_digits(results: RegressionResults, term: str, index: int) -> int:
    required_digits = count_interval_digits(
        results[f"{term}_low"][index], results[f"{term}_high"][index]
    )
    return min(required_digits, _MAX_DIGITS)


def _format_p_value(results: RegressionResults, column: str, index: int) -> str:
    """Format `results[column][index]`, as a bound below `_MIN_P_VALUE` unless the fit is exact."""
    p = results[column][index]
    if p < _MIN_P_VALUE and results["slope_se"][index] != 0:
        return f"<{_MIN_P_VALUE:g}"
    return _format_optional_number(p, 2)
