"""Group codes and group labels. A frame without keys is a single group."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Indexer
from .._jit.dispatcher import to_read_only
from .._typing import IntArray
from .factorization import Codes, factorize_keys, find_first_rows, find_observed_codes
from .groupby import Grouping
from .keys import Key, KeyColumn, list_key_specs, read_key, set_default_name


class Labels(NamedTuple):
    """The number of groups, their keys, and the value of each key in each group."""

    size: int = 1
    keys: Sequence[Key] = ()
    values: Sequence[pd.Series[Any]] = ()

    def take(self, groups: IntArray) -> Labels:
        """Return the labels at the indices `groups`."""
        return Labels(
            len(groups), self.keys, [take_values(values, groups) for values in self.values]
        )


class Groups(NamedTuple):
    """The groups' labels, and the group of each row. `codes` is None if there are no keys."""

    labels: Labels
    codes: Codes | None

    def read(self, indexer: Indexer) -> IntArray:
        """Return the group code of each row in `indexer`, or -1 for a row in no group."""
        if self.codes is None:
            size = indexer.stop - indexer.start if isinstance(indexer, slice) else len(indexer)
            return to_read_only(np.zeros(size, np.int64))
        return self.codes.read(indexer)

    def remap_codes(self, lookup: IntArray, labels: Labels) -> Groups:
        """Move the rows of group i to group `lookup[i]` of `labels`; -1 means no group."""
        assert self.codes
        if self.codes.lookup is not None:
            # Compose the lookups. The appended -1 maps the code -1 to itself.
            lookup = np.append(lookup, -1)[self.codes.lookup]
        return Groups(labels, self.codes._replace(size=labels.size, lookup=lookup))


SINGLE_GROUP = Groups(Labels(), None)


def read_keys(frame: pd.DataFrame, grouping: Grouping) -> list[KeyColumn]:
    """Read each key of `grouping.by` from `frame`, naming an unnamed key as `reset_index` would."""
    specs = list_key_specs(frame, grouping.by)
    columns = []
    for i, (spec, resolved_key) in enumerate(itertools.zip_longest(specs, grouping.resolved_keys)):
        column = read_key(frame, "by", spec) if resolved_key is None else resolved_key
        columns.append(set_default_name(column, "index" if len(specs) == 1 else f"level_{i}"))
    return columns


def build_groups(columns: Sequence[KeyColumn], grouping: Grouping) -> Groups:
    """Return the groups of `columns` under `grouping`, with pandas' labels and order."""
    if not columns:
        return SINGLE_GROUP
    grouping = _resolve_groupby_options(grouping, columns)
    # `order` lists the code of each group of the result, and `labels` has its value of each key.
    try:
        codes, order, labels = find_observed_groups(
            [column.values for column in columns], sort=grouping.sort and grouping.observed
        )
    except (TypeError, NotImplementedError):
        validate_hashable(columns)
        raise
    for i, column in enumerate(columns):
        if column.uniques is not None:
            order, labels = _filter_groups(order, labels, labels[i].to_numpy() >= 0)
            labels[i] = take_values(column.uniques, labels[i].to_numpy())
    if not grouping.observed:
        order, labels = _add_unobserved_groups(order, labels, grouping)
    elif grouping.dropna and any(label.hasnans for label in labels):
        has_every_key = np.logical_and.reduce([label.notna().to_numpy() for label in labels])
        order, labels = _filter_groups(order, labels, has_every_key)
    keys = [column.key for column in columns]
    for i, key in enumerate(keys):
        if key.is_time_bins:  # pandas labels bins with times, not categories
            labels[i] = decode_categorical(labels[i])
    return Groups(Labels(len(order), keys, labels), codes.reorder_codes(order))


def validate_hashable(columns: Sequence[KeyColumn]) -> None:
    """Raise a TypeError that names the first of `columns` with an unhashable value, e.g. a list.

    This loops over the rows, so call it only after factorization has failed.
    """
    for key, values, _ in columns:
        value = next(itertools.filterfalse(pd.api.types.is_hashable, values), None)
        if value is not None:
            raise TypeError(
                f"{key.parameter_name}={key.name!r} must contain hashable values, but contains the "
                f"{type(value).__name__} {value!r:.40}. Convert the values with .map(tuple) or "
                ".astype(str), or give each element its own row with .explode()."
            )


def _resolve_groupby_options(grouping: Grouping, columns: Sequence[KeyColumn]) -> Grouping:
    """Return `grouping` with the `sort` and `observed` that pandas applies to `columns`."""
    if len(columns) == 1 and columns[0].key.is_time_bins:
        # Time bins that are the only key are always in order, with the empty ones among them.
        return grouping._replace(sort=True, observed=False)
    has_categories = any(
        isinstance(column.values.dtype, pd.CategoricalDtype) and not column.key.is_time_bins
        for column in columns
    )
    # Only a categorical key can have groups without rows.
    return grouping if has_categories else grouping._replace(observed=True)


def _filter_groups(
    order: IntArray, labels: list[pd.Series[Any]], mask: Any
) -> tuple[IntArray, list[pd.Series[Any]]]:
    indices = np.flatnonzero(mask)
    return order[indices], [take_values(label, indices) for label in labels]


def find_observed_groups(
    keys: Sequence[pd.Series[Any]], sort: bool
) -> tuple[Codes, IntArray, list[pd.Series[Any]]]:
    """Factorize the observed combinations of `keys`.

    Returns
    -------
    codes : Codes
        The code of each row.
    order : int64 array of shape (n_groups,)
        The observed codes, sorted by key if `sort`, else by first occurrence.
    labels : list of Series of length n_groups
        The value of each key for each entry of `order`.
    """
    codes = factorize_keys(keys, sort)
    if sort and len(keys) == 1 and _is_identity_coded(keys[0], codes):
        # The labels follow from the codes, which saves finding a row of each group.
        order = find_observed_codes(codes)
        dtype = keys[0].to_numpy().dtype.newbyteorder("=")
        return codes, order, [pd.Series((order + codes.offset).astype(dtype), copy=False)]
    first_rows = find_first_rows(codes)
    order = np.flatnonzero(first_rows >= 0)
    if not sort:
        order = order[np.argsort(first_rows[order])]
    # Taking the labels from each group's first row preserves their values and dtype.
    return codes, order, [take_values(key, first_rows[order]) for key in keys]


def _is_identity_coded(key: pd.Series[Any], codes: Codes) -> bool:
    """Return True if `codes` is a view of the NumPy integers in `key`, up to an offset."""
    is_integer = isinstance(key.dtype, np.dtype) and key.dtype.kind in "iu"
    return is_integer and np.may_share_memory(codes.values, key.to_numpy())


def take_values(key: pd.Series[Any], rows: IntArray) -> pd.Series[Any]:
    """Return the values of `key` at the indices `rows`, in native byte order."""
    if isinstance(key.dtype, np.dtype):
        native = key.dtype.newbyteorder("=")
        return pd.Series(key.to_numpy()[rows].astype(native, copy=False), dtype=native, copy=False)
    return pd.Series(key.array.take(rows), copy=False)


def decode_categorical(label: pd.Series[Any]) -> pd.Series[Any]:
    """Cast a categorical `label` to the dtype of its categories; return any other unchanged."""
    if not isinstance(label.dtype, pd.CategoricalDtype):
        return label
    return pd.Series(label.cat.categories.array.take(label.cat.codes.to_numpy(), allow_fill=True))


def _add_unobserved_groups(
    order: IntArray, labels: list[pd.Series[Any]], grouping: Grouping
) -> tuple[IntArray, list[pd.Series[Any]]]:
    """Return `order` and `labels` with the unobserved groups added, with code -1.

    pandas enumerates and orders them, by grouping a Series with one row per observed group.
    """
    grouped = pd.Series(order).groupby(
        labels, sort=grouping.sort, dropna=grouping.dropna, observed=False
    )
    code_of_group = grouped.min()
    index = code_of_group.index
    labels = [pd.Series(index.get_level_values(i).array) for i in range(index.nlevels)]
    return code_of_group.fillna(-1).to_numpy(np.int64), labels
