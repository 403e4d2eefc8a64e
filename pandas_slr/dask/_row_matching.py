"""Match rows to their results by exact value, after Dask has reordered the rows.

Rows that are equal in every column that a call reads are matched in order of occurrence. That is
exact where Dask preserves the row order; elsewhere such rows are interchangeable.
"""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._typing import IntArray


class Candidates(NamedTuple):
    """The rows of one source partition that equal a selected row, and their results."""

    rows: pd.DataFrame
    results: pd.DataFrame


def find_candidates(
    selection: pd.DataFrame, rows: pd.DataFrame, results: pd.DataFrame
) -> Candidates:
    """Return the `rows` that equal any row of `selection`, with their `results`."""
    rows = rows[selection.columns]
    selected_codes, codes = _factorize_rows(selection, [rows], not _has_default_index(selection))
    mask = np.isin(codes, selected_codes)
    return Candidates(rows[mask], results[mask])


def match_results(
    selection: pd.DataFrame, candidates: list[Candidates], is_tail: bool
) -> pd.DataFrame:
    """Return the result of each row of `selection`. If `is_tail`, match ties from the end."""
    candidates = [part for part in candidates if len(part.rows)] or candidates[:1]
    rows = [part.rows for part in candidates]
    # A default index breaks ties if Dask has preserved it.
    for include_index in (True, False) if _has_default_index(selection) else (True,):
        selected_codes, codes = _factorize_rows(selection, rows, include_index)
        indexer = _enumerate_ties(codes, is_tail).get_indexer(
            _enumerate_ties(selected_codes, is_tail)
        )
        if (indexer >= 0).all():
            results = pd.concat([part.results for part in candidates])
            return results.take(indexer).set_axis(selection.index)
    raise ValueError(
        f"{(indexer < 0).sum()} of {len(selection)} selected rows have no result, because the Dask "
        "frame returned different rows when it was recomputed. Call .persist() on the frame first."
    )


def _has_default_index(rows: pd.DataFrame) -> bool:
    """Return True if `rows` has an unnamed integer index, as a merge assigns in arrival order."""
    return rows.index.name is None and rows.index.dtype.kind in "iu"


def _enumerate_ties(codes: IntArray, from_end: bool) -> pd.MultiIndex:
    """Pair each of `codes` with the count of equal codes before it, or after it if `from_end`."""
    ranks = pd.Series(codes).groupby(codes).cumcount(ascending=not from_end)
    return pd.MultiIndex.from_arrays([codes, ranks])


def _factorize_rows(
    selection: pd.DataFrame, others: Sequence[pd.DataFrame], include_index: bool
) -> list[IntArray]:
    """Return the row codes of `selection` and of all `others`. Only equal rows share a code."""
    frames = [selection, *others]
    columns = [[frame.iloc[:, i] for frame in frames] for i in range(selection.shape[1])]
    if include_index:
        columns.append([pd.Series(frame.index.to_flat_index()) for frame in frames])
    codes = np.zeros(sum(map(len, frames)), np.int64)
    for chunks in columns:
        column_codes = _factorize_column(chunks) + 1
        codes = pd.factorize(codes * (column_codes.max(initial=0) + 1) + column_codes)[0]
    return np.split(codes, [len(selection)])


def _factorize_column(chunks: Sequence[pd.Series[Any]]) -> IntArray:
    """Factorize the concatenation of `chunks` without casting. Missing values share one code."""
    dtype = chunks[0].dtype
    is_native = isinstance(dtype, np.dtype) and dtype.kind in "biufmM" and dtype.isnative
    is_vectorized = is_native or isinstance(dtype, pd.DatetimeTZDtype | pd.StringDtype)
    if is_vectorized and all(chunk.dtype == dtype for chunk in chunks):
        return pd.factorize(pd.concat(chunks, ignore_index=True))[0]
    # Python compares integers with floats exactly, whereas a common dtype would round them.
    codes: dict[Hashable, int] = {}
    values = (_to_hashable(value) for chunk in chunks for value in chunk.tolist())
    return np.fromiter((codes.setdefault(value, len(codes)) for value in values), np.int64)


def _to_hashable(value: Any) -> Hashable:
    """Return a dictionary key that is equal for copies of `value`; None if it is missing."""
    if isinstance(value, np.ndarray):
        return _to_hashable(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_to_hashable, value))
    if isinstance(value, Mapping):
        return _to_hashable(list(value.items()))
    if isinstance(value, set):
        return frozenset(value)
    if pd.api.types.is_scalar(value):
        return None if pd.isna(value) else value
    is_compared_by_value = isinstance(value, Hashable) and type(value).__eq__ is not object.__eq__
    return value if is_compared_by_value else pickle.dumps(value)
