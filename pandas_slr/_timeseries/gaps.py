"""The missing steps of a time axis, across which `diff` takes no difference."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._columns.column import TimeDtype
from .._columns.times import DAY
from .._grouping.groups import Groups
from .._grouping.segments import Segments
from .._grouping.sorting import sort_by_group
from .._typing import FloatArray, IntArray
from .deferred import is_deferring, run_or_defer_check
from .frequency import compute_nominal_diffs
from .grid import infer_grid
from .numeric_dates import tabulate_years
from .order import SortKey

# In days. Shorter gaps in daily or finer data are closures. The hour is for daylight saving time.
_MAX_CLOSURE = 7 + 1 / 24
# In steps: a longer difference spans a missing step.
_MAX_STEP_LENGTH = 1.5
# An axis with off-grid times still has a step if most differences, and this many, equal it.
_MIN_UNIT_DIFFS = 5


def find_rows_after_gaps(
    times: SortKey, series: Groups, groups: Groups, min_diff: float, max_diff: float
) -> IntArray:
    """Return the positions of the rows that follow a missing step of `times` in their series.

    All series of a group share one step, which is inferred from their pooled differences.

    Parameters
    ----------
    times : SortKey
        Non-missing and distinct within each of `series`.
    series : Groups
        `groups`, or a refinement of them.
    min_diff, max_diff : float
        The range of the differences of `times.values` within series.
    """
    time_dtype = times.time_dtype
    # Only then can Dask split a group's series between tasks.
    is_split = is_deferring() and groups.codes is None and series.codes is not None
    max_closure_diff = _MAX_CLOSURE * DAY * 1e9 / time_dtype.resolution_ns if time_dtype else 0.0
    if not is_split and max_diff <= max(_MAX_STEP_LENGTH * min_diff, max_closure_diff):
        return np.empty(0, np.int64)
    sorter = sort_by_group(series, len(times.values)).sort_by_values(times.values)
    rows = np.arange(len(times.values))[sorter.get_full_indexer()]
    segments, _ = Segments(sorter.offsets).drop_empty()
    diffs = np.nan_to_num(compute_nominal_diffs(times.values[rows], segments, time_dtype), posinf=0)
    codes = groups.read(rows)
    order = np.argsort(codes, kind="stable")
    rows, diffs = rows[order], diffs[order]
    group_segments, _ = Segments.from_sizes(np.bincount(codes)).drop_empty()
    years = tabulate_years(times.to_column())
    limits = _compute_max_diffs(diffs, group_segments, time_dtype, years is not None)
    is_gap = diffs > group_segments.repeat(limits)
    if is_split and len(limits):
        partial_result = (*np.unique(diffs, return_counts=True), limits[0], years is not None)
        run_or_defer_check(
            "diff step",
            partial(_validate_shared_step, times.description, time_dtype),
            partial_result,
        )
    return rows[is_gap]


def _compute_max_diffs(
    diffs: FloatArray, segments: Segments, time_dtype: TimeDtype | None, is_years: bool
) -> FloatArray:
    """Return the limit above which `diffs` are gaps in each of `segments`; inf if irregular."""
    grid = infer_grid(diffs, segments)
    is_dense = 2 * grid.unit_count >= grid.diff_count
    if time_dtype is None:
        has_step = grid.is_regular & (is_dense | is_years)
        return np.where(has_step, _MAX_STEP_LENGTH * grid.step, np.inf)
    has_step = np.where(
        grid.is_regular,
        is_dense | (grid.step > 6.9),
        is_dense & (grid.unit_count >= _MIN_UNIT_DIFFS),
    )
    return np.where(has_step, np.maximum(_MAX_STEP_LENGTH * grid.step, _MAX_CLOSURE), np.inf)


def _validate_shared_step(
    description: str, time_dtype: TimeDtype | None, partial_results: list[Any]
) -> None:
    """Raise a ValueError if a task's gaps differ from those of the pooled `partial_results`."""
    diffs, counts, limits, is_years = zip(*partial_results, strict=True)
    all_diffs = np.repeat(np.concatenate(diffs), np.concatenate(counts))
    segments = Segments(np.array([0, len(all_diffs)]))
    (shared_limit,) = _compute_max_diffs(all_diffs, segments, time_dtype, all(is_years))
    for task_diffs, limit in zip(diffs, limits, strict=True):
        if ((task_diffs > limit) != (task_diffs > shared_limit)).any():
            raise ValueError(
                f"diff=True requires one time step for all series, but that of {description} "
                "differs between partitions. Use fewer partitions, or add the missing periods as "
                "rows of NaN."
            )
