"""Numbers that stand for dates: years, and date codes such as 202401."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Column
from .._jit.parallel import split_chunks
from .._typing import BoolArray, FloatArray
from .deferred import is_deferring, run_or_defer_check
from .grid import MAX_SPARSITY

MIN_YEAR, MAX_YEAR = 1500, 2200
# Most columns are ruled out by this many leading rows.
_PREFIX_ROWS = 32


def is_year_range(minimum: Any, maximum: Any) -> Any:
    """Return True where numbers from `minimum` to `maximum` could be calendar years."""
    return (minimum >= MIN_YEAR) & (maximum <= MAX_YEAR)


def tabulate_years(column: Column) -> BoolArray | None:
    """Return a mask of the years from 1500 to 2200 in `column`, or None if it has other values."""
    if column.time_dtype:
        return None
    observed = np.zeros(MAX_YEAR - MIN_YEAR + 1, np.bool_)
    for rows in _split_prefix(len(column.values)):
        values = _read_finite(column, rows)
        if len(values) and not is_year_range(values.min(), values.max()):
            return None
        years = values.astype(np.int64)
        if (years != values).any():
            return None
        observed[years - MIN_YEAR] = True
    return observed


def has_dense_years(tables: Sequence[BoolArray | None]) -> bool:
    """Return True if the years in `tables` span at most `MAX_SPARSITY` times their count.

    `tables` are results of `tabulate_years`.
    """
    masks = [table for table in tables if table is not None]
    if len(masks) < len(tables):
        return False
    years = np.flatnonzero(np.any(masks, axis=0))
    return len(years) > 1 and bool(years[-1] - years[0] <= MAX_SPARSITY * len(years))


def infer_is_years(column: Column, affects_result: bool = True) -> bool:
    """Return True if the distinct values of `column`, over all groups, are years.

    A Dask task sees only some groups, so it assumes years if its values are in their range. If
    that `affects_result`, a deferred check raises where all rows together contradict it.
    """
    table = tabulate_years(column)
    if not is_deferring():
        return has_dense_years([table])
    is_years = table is not None and bool(table.any())
    validate = partial(_validate_assumed_years, column.name)
    run_or_defer_check(("years", column.name), validate, (table, is_years and affects_result))
    return is_years


def _validate_assumed_years(name: Hashable, partial_results: list[Any]) -> None:
    tables, was_assumed = zip(*partial_results, strict=True)
    if any(was_assumed) and not has_dense_years(tables):
        raise ValueError(
            f"{name!r} is inferred to contain years in some partitions but not in the whole frame, "
            f"so the time axis is ambiguous. Pass on={name!r} to use it, or on=False to keep the "
            "frame's order."
        )


class _DateCodeFormat(NamedTuple):
    """A year followed by fixed-width decimal fields."""

    name: str
    fields: tuple[tuple[int, int, int], ...]  # (base, minimum, maximum), the last field first
    conversion: str  # of a Series `x`, for the error message
    scale: int = 1  # the factor that makes the codes integers
    has_century: bool = True

    def is_match(self, values: Any) -> Any:
        """Return True where `values`, a float or an array, are valid codes."""
        scaled = values * self.scale
        codes = (scaled + 0.5) // 1
        # float32 holds 2015.12 only to within 1e-4.
        is_valid = abs(scaled - codes) <= (0.02 if self.scale > 1 else 0.0)
        for base, minimum, maximum in self.fields:
            codes, field = divmod(codes, base)
            is_valid = is_valid & (field >= minimum) & (field <= maximum)
        if self.has_century:
            return is_valid & is_year_range(codes, codes)
        return is_valid & (codes >= 0) & (codes < 100)

    def has_rollover(self, sorted_codes: FloatArray) -> bool:
        """Return True if distinct `sorted_codes` jump where a field restarts: 202412 to 202501."""
        base, _, maximum = self.fields[0]
        codes = np.rint(sorted_codes * self.scale)
        diffs, carries = np.diff(codes), np.diff(codes // base)
        if not self.has_century:  # small numbers need the exact jump from the last period to 1
            return bool(
                (diffs == 1).any() and ((carries == 1) & (diffs <= base - maximum + 2)).any()
            )
        if len(self.fields) > 1:  # the first days of months never have consecutive codes
            year_base = np.prod([field[0] for field in self.fields])
            return bool((carries > 0).any() and (np.diff(codes // year_base) == 0).any())
        # Decimal years and round numbers are valid week codes too, but never consecutive ones.
        is_same_year = diffs == 1 if maximum > 12 or self.scale > 1 else carries == 0
        return bool(is_same_year.any() and (carries > 0).any())


def _format_conversion(text: str, date_format: str) -> str:
    return f"pd.to_datetime({text}, format={date_format!r})"


_QUARTER, _MONTH, _WEEK, _DAY = (10, 1, 4), (100, 1, 12), (100, 1, 53), (100, 1, 31)
_TEXT, _PADDED_TEXT = "x.astype(str)", "x.astype(str).str.zfill(4)"
_DECIMAL_TEXT = "x.map('{:.2f}'.format)"
_FORMATS = (
    _DateCodeFormat(
        "yyyyq", (_QUARTER,), "pd.PeriodIndex.from_fields(year=x // 10, quarter=x % 10, freq='Q')"
    ),
    _DateCodeFormat(
        "yyyy.q",
        (_QUARTER,),
        "pd.PeriodIndex(x.map('{:.1f}'.format).str.replace('.', 'Q'), freq='Q')",
        scale=10,
    ),
    _DateCodeFormat("yyyymm", (_MONTH,), _format_conversion(_TEXT, "%Y%m")),
    _DateCodeFormat("yyyy.mm", (_MONTH,), _format_conversion(_DECIMAL_TEXT, "%Y.%m"), scale=100),
    _DateCodeFormat("yyyyww", (_WEEK,), _format_conversion(f"{_TEXT} + '1'", "%G%V%u")),
    _DateCodeFormat(
        "yyyy.ww", (_WEEK,), _format_conversion(f"{_DECIMAL_TEXT} + '1'", "%G.%V%u"), scale=100
    ),
    _DateCodeFormat("yyyyddd", ((1000, 1, 366),), _format_conversion(_TEXT, "%Y%j")),
    _DateCodeFormat("yyyymmdd", (_DAY, _MONTH), _format_conversion(_TEXT, "%Y%m%d")),
    _DateCodeFormat(
        "yyyymmddhh", ((100, 0, 23), _DAY, _MONTH), _format_conversion(_TEXT, "%Y%m%d%H")
    ),
    _DateCodeFormat("yymm", (_MONTH,), _format_conversion(_PADDED_TEXT, "%y%m"), has_century=False),
    _DateCodeFormat(
        "yyww",
        (_WEEK,),
        _format_conversion(f"'20' + {_PADDED_TEXT} + '1'", "%G%V%u"),
        has_century=False,
    ),
)


def validate_no_date_codes(
    column: Column, required_by: str, forecast: FloatArray | None = None
) -> None:
    """Raise a ValueError if `column` holds date codes, whose differences are not elapsed time.

    Codes within one year are evenly spaced. They raise only if the values in `forecast`, which
    extend them, are invalid codes.
    """
    if column.time_dtype:
        return
    format_indices, codes = _match_formats(column)
    overrun_indices = {
        index
        for index in format_indices
        if forecast is not None and not _FORMATS[index].is_match(forecast).all()
    }
    validate = partial(_validate_codes, column.name, required_by)
    key = ("date codes", column.name, required_by)
    run_or_defer_check(key, validate, (format_indices, overrun_indices, codes))


def _match_formats(column: Column) -> tuple[set[int], FloatArray]:
    """Return the indices of the `_FORMATS` that match `column` and, if any, its distinct values."""
    indices, codes = set(range(len(_FORMATS))), np.empty(0)
    for rows in _split_prefix(len(column.values)):
        values = pd.unique(_read_finite(column, rows))
        if len(values):
            first = float(values[0])
            indices = {
                i
                for i in indices
                if _FORMATS[i].is_match(first) and _FORMATS[i].is_match(values).all()
            }
        if not indices:
            return indices, np.empty(0)
        codes = np.union1d(codes, values)
    return indices, codes


def _validate_codes(name: Hashable, required_by: str, partial_results: list[Any]) -> None:
    format_indices, overrun_indices, codes = zip(*partial_results, strict=True)
    for index in sorted(set.intersection(*format_indices)):
        code_format, sorted_codes = _FORMATS[index], np.unique(np.concatenate(codes))
        is_overrun = (
            code_format.has_century
            and code_format.scale == 1
            and any(index in indices for indices in overrun_indices)
            and (np.diff(sorted_codes) <= 3).any()
        )
        if is_overrun or code_format.has_rollover(sorted_codes):
            example = round(sorted_codes[-1], 2)
            raise ValueError(
                f"{required_by} counts time steps, but {name!r} contains {code_format.name} "
                f"date codes such as {example:.10g}, which are not evenly spaced. Convert the "
                f"column x to dates with {code_format.conversion}."
            )


def _split_prefix(n_rows: int) -> list[slice]:
    """Split `n_rows` rows into a prefix of `_PREFIX_ROWS` and then chunks."""
    if n_rows <= _PREFIX_ROWS:
        return [slice(0, n_rows)]
    return [slice(0, _PREFIX_ROWS), *split_chunks(slice(_PREFIX_ROWS, n_rows))]


def _read_finite(column: Column, rows: slice) -> FloatArray:
    values = column.read(rows)[0]
    return values[np.isfinite(values)]
