"""The option `diff`: first differences of each variable along each series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.column import Column, Indexer
from .._columns.scale import Scale
from .._columns.variables import Variables
from .._grouping.factorization import Codes
from .._grouping.groups import Groups
from .._grouping.keys import KeyColumn
from .._jit.dispatcher import to_read_only
from .._jit.parallel import CHUNK_SIZE, split_chunks, thread_map
from .._kernels.order import find_previous_values
from .._timeseries.axis import NumericTimes, resolve_panel_times, resolve_time_axis
from .._timeseries.gaps import find_rows_after_gaps
from .._timeseries.numeric_dates import infer_is_years, tabulate_years, validate_no_date_codes
from .._timeseries.order import SortKey, resolve_sort_key, to_sort_key
from .._typing import FloatArray, IntArray

# As `Column.read` returns them: the nearest floats, and the low parts of wide integers.
SplitValues = tuple[FloatArray, FloatArray | None]


class SeriesLayout(NamedTuple):
    """The series of each row, and an order of all rows in which every series is sorted."""

    series: Groups
    n_rows: int
    order: IntArray | None = None  # None for the frame's order
    # The positions of the rows that follow a missing step.
    rows_after_gaps: IntArray = np.empty(0, np.int64)

    def iter_lagged(self, column: Column) -> Iterator[tuple[Indexer, SplitValues, SplitValues]]:
        """Yield chunks of row indices, with the current and the lagged values of `column`.

        The lagged value is NaN in a series' first row, and in a row that is in no series.
        """
        n_series, cost = self.series.labels.size, self.n_rows // 4
        last, last_lo, has_lo = np.full(n_series, np.nan), np.zeros(n_series), False
        for chunk in split_chunks(slice(0, self.n_rows)):
            indexer = chunk if self.order is None else self.order[chunk]
            (values, values_lo), codes = column.read(indexer), self.series.read(indexer)
            lagged, lagged_lo = np.empty(len(codes)), None
            find_previous_values(values, codes, last, lagged, estimated_cost=cost)
            has_lo = has_lo or values_lo is not None
            if has_lo:
                values_lo = to_read_only(np.zeros(len(codes))) if values_lo is None else values_lo
                lagged_lo = np.empty(len(codes))
                find_previous_values(values_lo, codes, last_lo, lagged_lo, estimated_cost=cost)
            yield indexer, (values, values_lo), (lagged, lagged_lo)


def build_series_layout(
    frame: pd.DataFrame,
    on: Any,
    xs: Variables,
    groups: Groups,
    series: Groups,
    keys: Sequence[KeyColumn],
) -> SeriesLayout:
    """Sort each of `series` by `on` and find its gaps; raise for missing or repeated times.

    `keys` are those of `within` and then `cluster`. The first defines `series`.
    """
    layout, times = SeriesLayout(series, len(frame)), resolve_sort_key(frame, on)
    is_inferred = times is None and on is None
    if is_inferred:
        times = _infer_times(frame, xs, series, keys)
    if times is None:
        return layout
    validate_no_date_codes(times.to_column(), "diff=True")
    layout_with_times = layout
    if times.missing is not None:
        codes = series.read(slice(0, len(frame)))
        if not is_inferred:
            times.validate_no_missing(np.flatnonzero(codes >= 0), "diff=True")
        # A row without an inferred time keeps its position, and gaps are found among the others.
        timed_codes = Codes(np.where(times.missing, -1, codes), series.labels.size)
        layout_with_times = layout._replace(series=Groups(series.labels, timed_codes))
    min_diff, max_diff = _compute_diff_range(times, layout_with_times)
    if min_diff <= 0 and not is_inferred:
        layout = layout._replace(order=np.argsort(times.values))
        min_diff, max_diff = _compute_diff_range(times, layout)
    if min_diff <= 0:
        remedy = " To keep the frame's order, pass on=False." if is_inferred else ""
        raise ValueError(
            f"diff=True requires unique times in each series, but {times.description} has repeated "
            "times. Pass the key of the series as by= for one fit each, or as within= for one "
            f"pooled fit.{remedy}"
        )
    gaps = find_rows_after_gaps(times, layout_with_times.series, groups, min_diff, max_diff)
    return layout._replace(rows_after_gaps=gaps)


def _infer_times(
    frame: pd.DataFrame, xs: Variables, series: Groups, keys: Sequence[KeyColumn]
) -> SortKey | None:
    """Return the time key among `keys`, else years in `xs` or the index of `frame`, else None.

    The rows of each of `series` must be sorted by it.
    """
    times, candidates = resolve_panel_times(keys, series), list[NumericTimes]()
    for i in range(len(xs.names)):
        axis = resolve_time_axis(frame, xs.get_column(i), series, None, None)
        axis.validate_order("diff=True")
        validate_no_date_codes(xs.get_column(i), "diff=True")
        candidates += axis.candidates
    times = times or next(
        (candidate.column for candidate in candidates if _has_uneven_years(candidate)), None
    )
    return to_sort_key(times) if times else None


def _has_uneven_years(candidate: NumericTimes) -> bool:
    """Return True if `candidate` holds sorted years with gaps or duplicates.

    Other years cannot affect `diff`.
    """
    column, is_uneven = candidate.column, False
    if tabulate_years(column) is not None and not candidate.is_unsorted.any():
        layout = SeriesLayout(candidate.groups, len(column.values))
        min_diff, max_diff = _compute_diff_range(to_sort_key(column), layout)
        is_uneven = min_diff == 0 or min_diff < max_diff
    return infer_is_years(column, affects_result=is_uneven) and is_uneven


def _compute_diff_range(times: SortKey, layout: SeriesLayout) -> tuple[float, float]:
    """Return the minimum and maximum difference of `times`, in the order of `layout`."""
    min_diff, max_diff = np.inf, -np.inf
    for _, current, lagged in layout.iter_lagged(Column(times.name, times.values)):
        diffs = _subtract_lagged(current, lagged)
        min_diff = np.fmin.reduce(diffs, initial=min_diff)
        max_diff = np.fmax.reduce(diffs, initial=max_diff)
        if min_diff <= 0:
            break
    return min_diff, max_diff


def compute_differences(
    variables: Sequence[tuple[Variables, float]], layout: SeriesLayout
) -> list[Variables]:
    """Difference each of `variables` along `layout`, as logarithms unless its base is 0."""

    def difference_column(task: tuple[Column, float]) -> Column:
        column, log_base = task
        difference = _difference_matrix if column.values.ndim == 2 else _difference_vector
        diffs = difference(column, bool(log_base), layout)
        diffs[..., layout.rows_after_gaps] = np.nan
        return Column(_format_name(column.name, log_base), diffs, log_base=log_base)

    tasks = [(column, log_base) for group, log_base in variables for column in group.columns]
    columns = iter(thread_map(difference_column, tasks, parallel=layout.n_rows > CHUNK_SIZE))
    return [
        Variables(
            [_format_name(name, log_base) for name in group.names],
            [next(columns) for _ in group.columns],
        )
        for group, log_base in variables
    ]


def _format_name(name: Any, log_base: float) -> str:
    return f"Δ{Scale(log_base).format_name(name)}"


def _difference_vector(column: Column, is_logged: bool, layout: SeriesLayout) -> FloatArray:
    diffs = np.empty(layout.n_rows)
    for indexer, current, lagged in layout.iter_lagged(column):
        diffs[indexer] = (
            _divide_lagged(current[0], lagged[0])
            if is_logged
            else _subtract_lagged(current, lagged)
        )
    return diffs


def _difference_matrix(matrix: Column, is_logged: bool, layout: SeriesLayout) -> FloatArray:
    """Difference all variables in `matrix` at once, by each row's predecessor in `layout`."""
    previous_rows = np.empty(layout.n_rows)
    for indexer, _, (lagged_rows, _) in layout.iter_lagged(Column("row", np.arange(layout.n_rows))):
        previous_rows[indexer] = lagged_rows
    current = matrix.read(slice(None))[0]
    lagged = current[:, np.nan_to_num(previous_rows).astype(np.int64)]
    lagged[:, np.isnan(previous_rows)] = np.nan
    if is_logged:
        return _divide_lagged(current, lagged)
    return _subtract_lagged((current, None), (lagged, None))


def _subtract_lagged(current: SplitValues, lagged: SplitValues) -> FloatArray:
    diffs = current[0] - lagged[0]
    if current[1] is not None and lagged[1] is not None:
        diffs += current[1] - lagged[1]
    # inf - inf must not become NaN, which means missing: the fit's status has to report it.
    if (is_infinite := np.isinf(current[0])).any():
        diffs[is_infinite & ~np.isnan(lagged[0])] = np.inf
    return diffs


def _divide_lagged(current: FloatArray, lagged: FloatArray) -> FloatArray:
    """Return `current / lagged`, whose logarithm is more accurate than a difference of logs.

    It is 0 where either value has no logarithm, so that the fit's status reports it.
    """
    ratio = current / lagged
    ratio[np.maximum(current, lagged) == np.inf] = np.inf
    ratio[np.minimum(current, lagged) <= 0] = 0.0
    return ratio
