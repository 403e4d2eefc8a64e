"""Extract the frame and the keys of a pandas GroupBy.

pandas has no public API for this. Every private GroupBy attribute that the package uses is read in
this module.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from .._typing import IntArray
from .keys import Key, KeyColumn, is_binned


class Grouping(NamedTuple):
    """The arguments of `groupby`. The defaults are those of `by=`."""

    by: Any = None
    sort: bool = True
    dropna: bool = False
    observed: bool = True
    # Per key, the column that a GroupBy has already resolved, or None.
    resolved_keys: Sequence[KeyColumn | None] = ()
    # The columns among which an omitted y is chosen: one label, a list of them, or None for all.
    selection: Any = None


def read_grouping(data: Any, by: Any) -> tuple[pd.DataFrame, Grouping]:
    """Return the frame and grouping of `data`: a DataFrame or Series with `by`, or a GroupBy."""
    if isinstance(data, pd.DataFrame):
        return data, Grouping(by)
    if isinstance(data, pd.Series):
        return _convert_series(data, Grouping(by))
    if not isinstance(data, DataFrameGroupBy | SeriesGroupBy):
        raise TypeError(
            f"data must be a pandas DataFrame, Series or GroupBy; got {type(data).__name__}. "
            "For a Dask frame, import pandas_slr.dask and use ddf.slr."
        )
    validate_no_second_grouping(by)
    rows, grouping = _read_groupby(data)
    if isinstance(rows, pd.Series):
        _validate_series_keys(rows, grouping.by)
        return _convert_series(rows, grouping)
    return rows, grouping._replace(selection=normalize_selection(data._selection))


def normalize_selection(selection: Any) -> Any:
    """Return the GroupBy subscript `selection` as one label, a list of labels, or None."""
    return selection if pd.api.types.is_hashable(selection) else list(selection)


def _convert_series(series: pd.Series[Any], grouping: Grouping) -> tuple[pd.DataFrame, Grouping]:
    """Return `series` as a frame with one column, and `grouping` with that column selected."""
    frame = series.to_frame("y" if series.name is None else series.name)
    return frame, grouping._replace(selection=frame.columns[0])


def _validate_series_keys(series: pd.Series[Any], by: Any) -> None:
    """Raise a ValueError if a Grouper in `by` has a `key` that is no index level of `series`."""
    for spec in by if isinstance(by, list) else [by]:
        if isinstance(spec, pd.Grouper) and spec.key not in (None, *series.index.names):
            raise ValueError(
                f"pd.Grouper(key={spec.key!r}) refers to a column that the selected Series does "
                f"not have. Omit the selection, as in df.groupby(...).slr.fit(y={series.name!r}), "
                f"or call set_index({spec.key!r}) first."
            )


def validate_no_second_grouping(by: Any) -> None:
    """Raise a ValueError if `by` is not None; for input that is already a GroupBy."""
    if by is not None:
        raise ValueError(
            f"by={by!r:.80} cannot be used on a GroupBy, which is already grouped. "
            "Pass all keys either to groupby() or to by."
        )


def _read_groupby(grouped: Any) -> tuple[Any, Grouping]:
    grouping = Grouping(grouped.keys, grouped.sort, grouped.dropna, grouped.observed)
    # With `level` on a flat index, pandas ignores the keys.
    has_keys = grouped.level is None or isinstance(grouped.obj.index, pd.MultiIndex)
    is_grouper = has_keys and isinstance(grouped.keys, pd.Grouper)
    original_order = _find_original_order(grouped) if is_grouper else None
    frame = grouped.obj if original_order is None else grouped.obj.take(original_order)
    if is_grouper:  # a Grouper that is not in a list overrides the options of groupby
        grouping = grouping._replace(sort=grouped.keys.sort)
        if is_binned(grouped.keys):
            return frame, grouping
        grouping = grouping._replace(dropna=grouped.keys.dropna)
    elif grouped.level is not None:
        grouping = grouping._replace(by=_convert_levels_to_keys(grouped, has_keys))
    keys = [_read_groupby_key(key, original_order) for key in grouped._grouper.groupings]
    return frame, grouping._replace(resolved_keys=keys)


def _convert_levels_to_keys(grouped: Any, has_keys: bool) -> list[Any]:
    """Return the `by` that is equivalent to the `level` of `grouped`."""
    if has_keys and grouped.keys is not None:  # functions or mappings, applied to the levels
        return [key.grouping_vector for key in grouped._grouper.groupings]
    levels = grouped.level if pd.api.types.is_list_like(grouped.level) else [grouped.level]
    return [pd.Grouper(level=level) for level in levels]


def _find_original_order(grouped: Any) -> IntArray | None:
    """Return the indices that undo a Grouper's sort of `grouped.obj`, or None if it is unsorted."""
    grouper = grouped.keys
    if is_binned(grouper):
        sorter = grouped._grouper.indexer
        return None if sorter is None else _invert_permutation(sorter)

    # Without `freq`, pandas stores the sorter on the Grouper, for the last frame that it sorted.
    # It is trusted if the Grouper was not used after that sort, if this frame is pandas' sorted
    # copy, and if undoing the sort makes the index strictly increasing.
    sorter, index = grouper._indexer_deprecated, grouped.obj.index
    if sorter is None:
        return None
    was_reused = grouper._indexer is not None
    if not was_reused and len(sorter) == len(index) and _is_frame_private(grouped):
        original_order = _invert_permutation(sorter)
        original_index = index.take(original_order)
        if original_index.is_monotonic_increasing and original_index.is_unique:
            return original_order
    key = f"pd.Grouper(level={grouper.level!r})" if grouper.key is None else repr(grouper.key)
    raise ValueError(
        "pd.Grouper(sort=True) may have sorted this frame, and the original row order cannot be "
        "recovered: the Grouper was used more than once, or the index was not strictly increasing. "
        f"Call .slr on the DataFrame with by={key}, which also sorts the groups."
    )


def _is_frame_private(grouped: Any) -> bool:
    """Return True if only `grouped` and its groupers reference its frame.

    A frame that the user sorted leaves no trace on the Grouper. Only the user's reference to it
    distinguishes it from pandas' sorted copy of another frame.
    """
    owners = [grouped, grouped.keys, *grouped._grouper.groupings]
    namespaces = [*map(vars, owners), getattr(grouped, "_cache", {})]
    owner_count = sum(value is grouped.obj for names in namespaces for value in names.values())
    return sys.getrefcount(grouped.obj) == owner_count + 1  # 1 is the argument of this call


def _invert_permutation(permutation: IntArray) -> IntArray:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def _read_groupby_key(pandas_key: Any, original_order: IntArray | None) -> KeyColumn | None:
    """Return `pandas_key` as the GroupBy resolved it, or None if it must be read from the frame.

    Using pandas' copy keeps the groups equal to the GroupBy's, even if the column has since been
    replaced. `original_order` restores the row order of the input.
    """
    if isinstance(pandas_key._orig_grouper, pd.Grouper):
        return None
    values, uniques = pandas_key.grouping_vector, None
    categories = pandas_key._orig_cats
    factorized = getattr(pandas_key, "_cache", {}).get("_codes_and_uniques")
    if categories is not None:
        # pandas may have dropped or reordered the categories.
        if not values.categories.equals(categories):
            values = values.set_categories(categories)
    elif factorized:  # pandas has already factorized the key
        values, unique_values = factorized
        uniques = pd.Series(unique_values, dtype=unique_values.dtype)
    if isinstance(values, pd.Index):
        values = values.to_flat_index()
    if original_order is not None:
        values = values.take(original_order)
    key = Key(pandas_key.name, is_named=pandas_key.name is not None)
    return KeyColumn(key, pd.Series(values, dtype=values.dtype, copy=False), uniques)
