"""Per-row results that Dask can assign back to their source frame, whatever its index.

Alignment depends on Dask's private classes, which only `_expressions` and `_lineage` import. This
module imports those two on first use, after checking that the installed Dask behaves as they
assume. The summary tables never use them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.local import get_sync

from ._call import LazyCall

NEWEST_TESTED_DASK = "2027.1.0"


def build_aligned_result(
    frame: Any, compute: Callable[[Any], Any], meta: pd.DataFrame, is_elementwise: bool = False
) -> Any:
    """Return `compute(frame)` as a Dask frame that is aligned with `frame`.

    Parameters
    ----------
    frame : dask.dataframe.DataFrame
    compute : callable
        Must preserve the number of partitions and the index of each. It is called during
        lowering, after the optimizer has fixed the partitioning of `frame`.
    meta : pandas.DataFrame
        The columns and dtypes of the result.
    is_elementwise : bool
        Whether `compute` treats each row independently. It is then fused with the task that reads
        the partition, so that no partition waits in memory. It must return its input columns,
        which is how Dask knows to share one read between `frame` and the result.
    """
    check_dask_compatibility()
    from ._expressions import build_result_collection

    return build_result_collection(frame, compute, meta, is_elementwise)


def list_identifying_labels(call: LazyCall) -> list[Hashable]:
    """List the columns that `call` requires, and those that its temporary columns derive from.

    Rows are matched without the temporary columns, so their source columns must be kept.
    """
    check_dask_compatibility()
    from ._lineage import find_columns_read

    labels = set(call.required_labels)
    for series in call.derived_series:
        labels.update(find_columns_read(series, call.user_frame))
    return [label for label in call.frame.columns if label in labels]


def is_transferable(function: Any, frame: Any, at: Any) -> bool:
    """Return True if the callable variable `function`, fitted on `frame`, also applies to `at`."""
    check_dask_compatibility()
    from ._lineage import is_same_mapping

    return is_same_mapping(function, frame, at)


@functools.cache
def check_dask_compatibility() -> None:
    """Raise a RuntimeError unless results stay aligned in a set of 12-row pipelines.

    A success is cached for the process. The pipelines run in the calling thread and ignore the
    configured scheduler and callbacks.
    """
    try:
        from . import _expressions, _lineage  # noqa: F401

        for is_elementwise in (False, True):
            build = functools.partial(
                _expressions.build_result_collection, is_elementwise=is_elementwise
            )
            for pipeline in _iter_probe_pipelines(build):
                _check_probe_pipeline(*pipeline)
    except Exception as error:
        raise RuntimeError(
            f"Per-row results are not supported on dask {dask.__version__}: its internals differ "
            f"from those of dask {NEWEST_TESTED_DASK}, the newest tested version ({error}). "
            f"Install 'dask<={NEWEST_TESTED_DASK}', or upgrade pandas-slr. Summary tables such as "
            "fit() are unaffected."
        ) from error


def _iter_probe_pipelines(build: Callable[..., Any]) -> Iterator[tuple[str, Any, int, int]]:
    """Yield a pipeline for each assumption: name, lazy frame, expected row count and `size`."""

    def build_results(frame: Any) -> Any:
        frame = frame[["id", "key"]]
        return build(frame, _map_probe_results, _compute_probe_results(frame._meta))

    def assign_results(frame: Any) -> Any:
        results = build_results(frame)
        return frame.assign(result_id=results["result_id"], size=results["size"])

    source = dd.from_map(_read_probe_partition, range(3), meta=_read_probe_partition(0).iloc[:0])
    assigned = assign_results(source)
    yield "assign", assigned[["id", "result_id", "size"]], 12, 4
    yield "partitions", assigned.partitions[1], 4, 4
    filtered = source[source["key"] > 0]
    filtered = filtered[build_results(filtered)["size"] == 3]
    yield "filter", filtered.assign(result_id=filtered["id"], size=3), 9, 3
    ordered = source.set_index("rank", divisions=[0, 2, 3], shuffle_method="tasks")
    yield "head", assign_results(ordered).head(5, compute=False), 5, 6


def _check_probe_pipeline(name: str, lazy_frame: Any, row_count: int, size: int) -> None:
    """Raise unless `lazy_frame` has `row_count` distinct rows, each with its own result."""
    optimized = lazy_frame.optimize()
    keys = optimized.__dask_keys__()
    partitions = get_sync(dict(optimized.__dask_graph__()), keys, callbacks=[])
    rows = pd.concat(partitions)
    is_aligned = (rows["id"] == rows["result_id"]) & (rows["size"] == size)
    # Alignment by index would shuffle the rows, and so leave a partition empty.
    has_all_rows = len(rows) == rows["id"].nunique() == row_count and all(map(len, partitions))
    if not (has_all_rows and is_aligned.all()):
        raise ValueError(
            f"the alignment check {name!r} expected {row_count} distinct, aligned rows and no "
            f"empty partition; got {is_aligned.sum()} aligned rows in partitions of sizes "
            f"{list(map(len, partitions))}"
        )


def _read_probe_partition(number: int, columns: list[str] | None = None) -> pd.DataFrame:
    """Return 4 rows with a constant index, in an order that depends on the number of `columns`.

    So two reads that project different numbers of columns pair the wrong rows.
    """
    keys = np.roll(np.arange(4), 0 if columns is None else len(columns))
    rows = pd.DataFrame({"id": keys + 4 * number, "key": keys, "rank": keys}, index=0 * keys)
    return rows if columns is None else rows[columns]


def _map_probe_results(frame: Any) -> Any:
    return frame.map_partitions(_compute_probe_results, meta=_compute_probe_results(frame._meta))


def _compute_probe_results(rows: pd.DataFrame) -> pd.DataFrame:
    """Append each row's `id`, and the row count of the partition that it was computed in."""
    return rows.assign(result_id=rows["id"].to_numpy(), size=len(rows))
