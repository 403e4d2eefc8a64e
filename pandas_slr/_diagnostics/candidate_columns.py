"""The frame's columns and index levels, as candidates for `within`, `cluster` and `on`.

A frame can be large and have any dtype, so each column is screened by its dtype and its first rows,
and an unreadable column is skipped.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._caching import cached_property
from .._columns.dtypes import is_time_like, to_column
from .._columns.select import select_column
from .._timeseries.numeric_dates import is_year_range
from .._typing import IntArray
from .recommendations import format_literal

HEAD_ROW_COUNT = 2_000
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].*)?)?")

ColumnKind = Literal["categorical", "datetime", "timedelta", "integer", "float", "other"]


@dataclass(eq=False)
class CandidateColumn:
    """A column or index level, with lazily computed properties."""

    label: Hashable
    values: pd.Series[Any]

    @cached_property
    def head(self) -> pd.Series[Any]:
        """The non-missing values among the first `HEAD_ROW_COUNT` rows."""
        head = self.values.iloc[:HEAD_ROW_COUNT]
        return head.dropna() if head.hasnans else head

    @cached_property
    def kind(self) -> ColumnKind:
        """The kind of value in `head`. Floats without a fractional part count as integers."""
        dtype = self.values.dtype
        if self.head.empty:
            return "other"
        if is_time_like(self.head):
            is_duration = isinstance(self.head.iloc[0], pd.Timedelta)
            return "timedelta" if is_duration else "datetime"
        if isinstance(dtype, pd.CategoricalDtype) or dtype.kind == "b":
            return "categorical"
        if dtype.kind in "iu":
            return "integer"
        if dtype.kind == "f":
            return "integer" if (self.head.to_numpy(np.float64) % 1 == 0).all() else "float"
        values = self.head.to_numpy(object)
        inferred = pd.api.types.infer_dtype(values)
        if inferred == "integer":
            return "integer"
        return "categorical" if inferred in ("string", "boolean") else "other"

    @cached_property
    def factorization(self) -> tuple[IntArray, pd.Index[Any]]:
        """The codes, which start at 1 and are 0 for a missing value, and the unique values."""
        codes, uniques = _factorize_column(self.values)
        code_dtype = np.min_scalar_type(-len(uniques) - 1)  # many columns are held at once
        return np.add(codes, 1, dtype=code_dtype, casting="unsafe"), uniques

    @property
    def codes(self) -> IntArray:
        return self.factorization[0]

    @property
    def n_levels(self) -> int:
        """The number of levels, including unused categories."""
        return len(self.factorization[1])

    @cached_property
    def has_few_levels(self) -> bool:
        """True if `head` has fewer than 10 distinct values."""
        return self.kind != "other" and self.head.nunique() < 10

    @cached_property
    def is_key(self) -> bool:
        """True for a categorical column, and for integers whose equal values are contiguous."""
        if self.kind != "integer":
            return self.kind == "categorical"
        head_codes, uniques = pd.factorize(self.head)
        if not _are_contiguous(head_codes, len(uniques)):
            return False
        codes = self.codes if self.codes.all() else self.codes[self.codes > 0]
        return _are_contiguous(codes, self.n_levels)

    @cached_property
    def is_id_candidate(self) -> bool:
        """True for integers that repeat, but whose equal values are not contiguous."""
        if self.kind != "integer" or self.is_key:
            return False
        return 6 <= self.head.nunique() <= 0.99 * len(self.head)

    @cached_property
    def has_dates(self) -> bool:
        """True for datetimes, and for ISO 8601 strings such as 2024-03-01."""
        if self.kind != "categorical":
            return self.kind == "datetime"
        first = self.head.iloc[0]
        return (
            isinstance(first, str)
            and bool(_ISO_DATE.fullmatch(first))
            and self.numeric_levels is not None
        )

    @cached_property
    def is_calendar(self) -> bool:
        """True for dates, and for integers in the range of calendar years."""
        if self.kind != "integer":
            return self.has_dates
        return bool(is_year_range(self.head.min(), self.head.max()))

    @cached_property
    def numeric_levels(self) -> NDArray[np.float64] | None:
        """The unique values as floats, or None unless all are numbers or times."""
        uniques = pd.Series(self.factorization[1])
        try:
            if pd.api.types.infer_dtype(uniques) == "string":
                uniques = pd.to_datetime(uniques, format="ISO8601", utc=True)
            return to_column(self.label, uniques).read(slice(None))[0]
        except (TypeError, ValueError, OverflowError):
            return None


def _factorize_column(values: pd.Series[Any]) -> tuple[NDArray[Any], pd.Index[Any]]:
    """Return `pd.factorize(values)`, without hashing if the values can serve as codes."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.dtype.categories
    if values.dtype == np.bool_:
        return values.to_numpy().view(np.int8), pd.Index([False, True])
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        integers = values.to_numpy()
        minimum, maximum = integers.min(), integers.max()
        if int(maximum) - int(minimum) < min(len(integers), np.iinfo(integers.dtype).max):
            offsets = (integers - minimum).astype(np.intp, copy=False)
            is_present = np.zeros(int(maximum) - int(minimum) + 1, np.bool_)
            is_present[offsets] = True
            codes = offsets if is_present.all() else (is_present.cumsum() - 1)[offsets]
            return codes, pd.Index(minimum + np.flatnonzero(is_present).astype(integers.dtype))
    try:
        return pd.factorize(values)
    except (TypeError, ValueError, NotImplementedError):  # e.g. a list after the head
        return np.full(len(values), -1), pd.Index([])


def _are_contiguous(codes: NDArray[Any], n_levels: int) -> bool:
    """Return True if equal `codes` are contiguous, up to 10% extra runs. No level is empty."""
    n_runs = 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))
    return n_runs <= min(1.1 * n_levels + 2, 0.9 * len(codes))


def list_candidate_columns(frame: pd.DataFrame) -> list[CandidateColumn]:
    """Return the columns and index levels of `frame` with a unique label that has a literal."""
    columns = []
    for label in dict.fromkeys([*frame.columns, *frame.index.names]):
        if format_literal(label) is None or isinstance(label, bool):
            continue
        try:
            values = _decode_values(select_column(frame, "within", label)[1])
        except (KeyError, TypeError, ValueError, NotImplementedError):
            continue
        if values is not None:
            columns.append(CandidateColumn(label, values))
    return columns


def _decode_values(values: pd.Series[Any]) -> pd.Series[Any] | None:
    """Return `values` in a dtype that pandas can factorize, or None if it cannot be a key."""
    dtype: Any = values.dtype
    if isinstance(dtype, pd.ArrowDtype):
        if hasattr(dtype.pyarrow_dtype, "index_type"):  # dictionary-encoded
            return values.array.__arrow_array__().to_pandas()
        return values if dtype.kind in "biufMmU" else None
    if isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return values.astype(np.float64)
    return None if isinstance(dtype, pd.SparseDtype) or dtype.kind in "cSV" else values
