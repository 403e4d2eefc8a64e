"""Shuffle rows by group, and shuffle per-row results back to their source partitions.

Each partition is split into one chunk per target partition. A chunk is pickled with the ID of each
row, which encodes its source partition and position. So row order and dtypes are preserved,
whichever shuffle method Dask selects.
"""

from __future__ import annotations

import datetime as dt
import numbers
import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._grouping.factorization import Codes
from .._grouping.groupby import Grouping
from .._grouping.groups import Groups, Labels, build_groups, decode_categorical, read_keys
from .._grouping.sorting import sort_by_group
from .._timeseries.deferred import run_or_defer_check
from .._typing import IntArray
from ._alignment import build_aligned_result
from ._merging import UNSORTED_GROUPING, concat_frames, merge_labels
from ._tasks import (
    TaskFunction,
    map_to_frames,
    map_to_objects,
    reduce_deferred_checks,
    run_task,
)

_SHUFFLE_META = pd.DataFrame(
    {"target": pd.Series(dtype=np.int64), "chunk": pd.Series(dtype=object)}
)
# A row ID holds the row's position in its low bits, and the source partition in the rest.
_POSITION_BITS = 40


HashArray = NDArray[np.uint64]

_MULTIPLIER = np.uint64(1_000_003)
_UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ShuffledPartition(NamedTuple):
    """A subset of the rows in frame order, and the ID of each row."""

    rows: pd.DataFrame
    row_ids: IntArray


def map_shuffled_partitions(
    function: TaskFunction, frame: Any, grouping: Grouping, *shared: Any
) -> Any:
    """Shuffle `frame` by `grouping`, and return one lazy object per resulting partition.

    `function` takes a `ShuffledPartition`, followed by the `shared` objects.
    """
    return _shuffle_and_run(function, grouping, shared, frame)


def transform_groups(
    function: TaskFunction, frame: Any, grouping: Grouping, *shared: Any, meta: pd.DataFrame
) -> Any:
    """Apply `function` to whole groups, and return its per-row results aligned with `frame`.

    `function` takes the rows and the `shared` objects, and returns a frame of the same length.
    """
    return build_aligned_result(
        frame, partial(_shuffle_and_return, function, grouping, shared, meta), meta
    )


def _shuffle_and_run(
    function: TaskFunction, grouping: Grouping, shared: Sequence[Any], frame: Any
) -> Any:
    shuffled = _shuffle_by_group(frame, grouping)
    return map_to_objects(
        partial(_run_on_shuffled_partition, function, grouping), shuffled, *shared
    )


def _shuffle_and_return(
    function: TaskFunction,
    grouping: Grouping,
    shared: Sequence[Any],
    meta: pd.DataFrame,
    frame: Any,
) -> Any:
    results = _shuffle_and_run(partial(_split_results, function), grouping, shared, frame)
    chunks = map_to_frames(_serialize_chunks, results, meta=_SHUFFLE_META)
    returned = _route_chunks(chunks, frame.npartitions)
    collect = partial(_collect_results, meta)
    return map_to_frames(collect, returned, reduce_deferred_checks(results), meta=meta)


def _shuffle_by_group(frame: Any, grouping: Grouping) -> Any:
    n_targets = _estimate_partition_count(frame)
    split_rows = partial(_split_partition, grouping, n_targets)
    chunks = frame.map_partitions(
        split_rows, meta=_SHUFFLE_META, enforce_metadata=False, clear_divisions=True
    )
    return _route_chunks(chunks, n_targets)


def _estimate_partition_count(frame: Any) -> int:
    """Return `frame.npartitions`, or that of the input of its first sort, without computing.

    To count its partitions, a sort or `set_index` would compute quantiles. They are the
    expressions with an `upsample` parameter.
    """
    sorts = [expr for expr in frame.expr.walk() if "upsample" in expr._parameters]
    if not sorts:
        return frame.npartitions
    return min(sorts, key=lambda expr: len(list(expr.walk()))).frame.npartitions


def _route_chunks(chunks: Any, n_partitions: int) -> Any:
    """Move each of `chunks` to the one of `n_partitions` that its `target` column specifies."""
    return chunks.set_index("target", divisions=list(range(n_partitions + 1)))


def _split_partition(
    grouping: Grouping, n_targets: int, rows: pd.DataFrame, partition_info: Any = None
) -> pd.DataFrame:
    """Split `rows` into up to `n_targets` serialized chunks, by the hash of the `grouping` keys."""
    number = partition_info["number"]

    def split_rows() -> pd.DataFrame:
        groups = _find_groups(rows, grouping)
        group_targets = (_hash_rows(groups.labels.values) % np.uint64(n_targets)).astype(np.int64)
        row_ids = (number << _POSITION_BITS) + np.arange(len(rows), dtype=np.int64)
        chunks = _split_rows(rows, row_ids, groups.remap_codes(group_targets, Labels(n_targets)))
        if number == 0:  # send every target an empty chunk, so that it knows the columns
            empty = ShuffledPartition(rows.iloc[:0], row_ids[:0])
            chunks = dict.fromkeys(range(n_targets), empty) | chunks
        return _serialize_chunks(chunks)

    return run_task(split_rows)


def _find_groups(rows: pd.DataFrame, grouping: Grouping) -> Groups:
    return build_groups(read_keys(rows, grouping), UNSORTED_GROUPING)


def _run_on_shuffled_partition(
    function: TaskFunction, grouping: Grouping, serialized: pd.DataFrame, *shared: Any
) -> Any:
    partition = _deserialize_chunks(serialized)
    run_or_defer_check(
        "split groups", _validate_disjoint_groups, _find_observed_labels(partition.rows, grouping)
    )
    return function(partition, *shared)


def _find_observed_labels(rows: pd.DataFrame, grouping: Grouping) -> Labels:
    groups = _find_groups(rows, grouping)
    return groups.labels.take(np.flatnonzero(np.bincount(groups.read(slice(None)))))


def _validate_disjoint_groups(partition_labels: list[Labels]) -> None:
    """Raise a ValueError if a group occurs in more than one of `partition_labels`."""
    labels, groups = merge_labels(partition_labels, UNSORTED_GROUPING)
    split = np.flatnonzero(np.bincount(np.concatenate(groups)) > 1)
    if len(split):
        key_values = ", ".join(
            f"{key.name!r}={values.iloc[split[0]]!r}"
            for key, values in zip(labels.keys, labels.values, strict=True)
        )
        raise ValueError(
            f"The group {key_values} of `by` was split across partitions by the shuffle, because "
            "equal key values have different representations. Cast each key in `by` to one dtype "
            "with astype()."
        )


def _split_results(
    function: TaskFunction, partition: ShuffledPartition, *shared: Any
) -> dict[int, ShuffledPartition]:
    """Apply `function` to `partition`, and split its results by source partition."""
    results = function(partition.rows, *shared)
    partitions = partition.row_ids >> _POSITION_BITS
    count = int(partitions.max(initial=0)) + 1
    return _split_rows(results, partition.row_ids, Groups(Labels(count), Codes(partitions, count)))


def _collect_results(meta: pd.DataFrame, serialized: pd.DataFrame, checks: Any) -> pd.DataFrame:
    """Return the results in `serialized` in row order. `checks` is only a task dependency."""
    return _deserialize_chunks(serialized).rows if len(serialized) else meta


def _split_rows(
    rows: pd.DataFrame, row_ids: IntArray, targets: Groups
) -> dict[int, ShuffledPartition]:
    """Split `rows` into one chunk per non-empty group of `targets`."""
    sorter = sort_by_group(targets, len(rows))
    offsets, order = sorter.offsets, sorter.order
    if order is not None:
        rows, row_ids = rows.take(order), row_ids[order]
    chunks = {}
    for target in np.flatnonzero(np.diff(offsets)).tolist():
        span = slice(offsets[target], offsets[target + 1])
        chunks[target] = ShuffledPartition(rows.iloc[span], row_ids[span])
    return chunks


def _serialize_chunks(chunks: dict[int, ShuffledPartition]) -> pd.DataFrame:
    """Return a frame with one row for each of `chunks`: its target partition and its pickle."""
    pickles = [pickle.dumps(chunk, protocol=5) for chunk in chunks.values()]
    targets = np.array(list(chunks), np.int64)
    return pd.DataFrame({"target": targets, "chunk": pd.Series(pickles, dtype=object)})


def _deserialize_chunks(serialized: pd.DataFrame) -> ShuffledPartition:
    """Unpickle the chunks in `serialized`, and concatenate them in order of row ID."""
    chunks = [pickle.loads(chunk) for chunk in serialized["chunk"]]
    chunks.sort(key=lambda chunk: chunk.row_ids[:1].tolist())
    rows = concat_frames([chunk.rows for chunk in chunks])
    row_ids = np.concatenate([chunk.row_ids for chunk in chunks])
    if (np.diff(row_ids) < 0).any():
        order = np.argsort(row_ids, kind="stable")
        rows, row_ids = rows.take(order), row_ids[order]
    return ShuffledPartition(rows, row_ids)


def _hash_rows(columns: Sequence[pd.Series[Any]]) -> HashArray:
    """Hash each row of `columns`, so that equal values collide in any process and dtype.

    Files of one data set often store a key differently: a missing value makes integers floats and
    Booleans objects. So numbers and times are hashed as the nearest float, and missing values as 0.
    Unequal rows may collide too: the hash only selects a target partition.
    """
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in map(decode_categorical, columns):
        is_present = column.notna().to_numpy()
        hashes *= _MULTIPLIER
        if is_present.any():
            hashes[is_present] += _hash_column(column[is_present])
    return hashes


def _hash_column(column: pd.Series[Any]) -> HashArray:
    if column.dtype.kind in "biuf":
        return _hash_numbers(column.to_numpy(np.float64))
    if isinstance(column.array, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        return _hash_numbers(
            _convert_to_seconds(column.astype(np.int64).to_numpy(), column.dt.unit)
        )
    if isinstance(column.dtype, pd.StringDtype):
        return _hash_strings(column.to_numpy(object))
    return _hash_objects(column.tolist())


def _hash_objects(values: list[Any]) -> HashArray:
    canonical = np.array([_canonicalize_value(value) for value in values], object)
    is_string = np.array([isinstance(value, str) for value in canonical])
    hashes = np.empty(len(canonical), np.uint64)
    hashes[is_string] = _hash_strings(canonical[is_string])
    hashes[~is_string] = _hash_numbers(canonical[~is_string].astype(np.float64))
    return hashes


def _canonicalize_value(value: Any) -> float | str:
    """Return a float or a string that is identical for all values equal to `value`."""
    if isinstance(value, tuple):
        return str([_canonicalize_value(item) for item in value])
    if isinstance(value, pd.Interval):
        return _canonicalize_value((value.left, value.right))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, dt.date | np.datetime64):
        time = pd.Timestamp(value)
        return float(_convert_to_seconds(time.asm8.view(np.int64), time.unit))
    if isinstance(value, dt.timedelta | np.timedelta64):
        duration = pd.Timedelta(value)
        return float(_convert_to_seconds(duration.asm8.view(np.int64), duration.unit))
    if isinstance(value, numbers.Number | np.bool_):
        return complex(value).real + 0.0  # type: ignore[arg-type]
    return str(value)


def _convert_to_seconds(int_times: Any, unit: str) -> Any:
    """Convert `int_times` of `unit` to seconds, so that equal times give equal floats."""
    seconds, remainder = np.divmod(int_times, _UNITS_PER_SECOND[unit])
    return seconds + remainder / _UNITS_PER_SECOND[unit]


def _hash_numbers(values: NDArray[Any]) -> HashArray:
    # Adding 0.0 turns -0.0 into 0.0, whose bits differ.
    return pd.util.hash_array(values.astype(np.float64) + 0.0)


def _hash_strings(values: NDArray[Any]) -> HashArray:
    return pd.util.hash_array(values, categorize=False)
