"""Map and reduce arbitrary Python objects, such as the moments of a partition.

Dask DataFrames map and reduce only frames, so each object is boxed in a frame of one cell.

A task function is never a closure or a lambda. Those require cloudpickle, which cannot send a graph
that reads Parquet through Arrow's file system to a cluster.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from .._jit.parallel import disable_threads
from .._timeseries.deferred import DeferredCheck, defer_checks, run_deferred_checks
from .._warnings import ignore_fp_errors

TaskFunction = Callable[..., Any]

OBJECT_META = pd.DataFrame({"box": pd.Series(dtype=object)})
# The number of objects that each task of a reduction merges.
_SPLIT_EVERY = 8


@dataclass
class _Box:
    """An object, and the checks that were deferred while computing it."""

    value: Any
    deferred_checks: list[DeferredCheck] = field(default_factory=list)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"box": np.array([self])})


def map_to_objects(function: TaskFunction, frame: Any, *shared: Any) -> Any:
    """Return one lazy object per partition of `frame`: `function(partition, *shared)`.

    Checks that depend on all rows are deferred until `reduce_objects`.
    """
    return map_to_frames(
        partial(_box_result_with_checks, function), frame, *shared, meta=OBJECT_META
    )


def reduce_objects(objects: Any, merge: TaskFunction, aggregate: TaskFunction) -> Any:
    """Reduce `objects` to one lazy object, by a tree of `merge` with `aggregate` at its root.

    Both take a list of objects in partition order.
    """
    return objects.reduction(
        pd.DataFrame,
        combine=partial(_merge_boxes, merge),
        aggregate=partial(_aggregate_boxes, aggregate),
        meta=OBJECT_META,
        split_every=_SPLIT_EVERY,
    )


def reduce_deferred_checks(objects: Any) -> Any:
    """Return a lazy object whose computation runs the deferred checks of `objects`."""
    checks_only = objects.map_partitions(partial(_merge_boxes, _discard_values), meta=OBJECT_META)
    return reduce_objects(checks_only, _discard_values, _discard_values)


def _discard_values(values: list[Any]) -> None:
    """Discard `values`, so that only the deferred checks are passed on."""


def apply_to_object(function: TaskFunction, lazy_object: Any, *shared: Any) -> Any:
    """Return the lazy object `function(lazy_object, *shared)`."""
    return map_to_frames(partial(_box_result, function), lazy_object, *shared, meta=OBJECT_META)


def map_to_frames(function: TaskFunction, frame: Any, *shared: Any, meta: pd.DataFrame) -> Any:
    """Apply `function(partition, *shared)` to each partition of `frame`; return a Dask frame."""
    return frame.map_partitions(
        partial(run_task, function),
        *shared,
        meta=meta.iloc[:0],
        enforce_metadata=False,
        align_dataframes=False,
    )


def broadcast_object(lazy_object: Any) -> Any:
    """Convert `lazy_object` to a Delayed, to pass to every partition of a later pass.

    As a frame, it would stop Dask from treating the results as co-aligned with their source. It
    gets a separate graph, so the later pass rereads the partitions instead of holding them.
    """
    (box,) = lazy_object.to_delayed()
    return dask.delayed(_unbox_argument)(box)


@ignore_fp_errors
def run_task(function: TaskFunction, *arguments: Any) -> Any:
    """Call `function` on the unboxed `arguments` in one thread; Dask provides the parallelism."""
    with disable_threads():
        return function(*map(_unbox_argument, arguments))


def _unbox_argument(argument: Any) -> Any:
    is_one_cell = isinstance(argument, pd.DataFrame) and argument.shape == (1, 1)
    if is_one_cell and isinstance(argument.iat[0, 0], _Box):
        return argument.iat[0, 0].value
    return argument


def _box_result(function: TaskFunction, *arguments: Any) -> pd.DataFrame:
    return _Box(function(*arguments)).to_frame()


def _box_result_with_checks(function: TaskFunction, *arguments: Any) -> pd.DataFrame:
    with defer_checks() as checks:
        return _Box(function(*arguments), checks).to_frame()


@ignore_fp_errors
def _merge_boxes(merge: TaskFunction, boxes: pd.DataFrame) -> pd.DataFrame:
    checks = [check for box in boxes["box"] for check in box.deferred_checks]
    return _Box(merge([box.value for box in boxes["box"]]), checks).to_frame()


@ignore_fp_errors
def _aggregate_boxes(aggregate: TaskFunction, boxes: pd.DataFrame) -> pd.DataFrame:
    run_deferred_checks(check for box in boxes["box"] for check in box.deferred_checks)
    return _box_result(aggregate, [box.value for box in boxes["box"]])
