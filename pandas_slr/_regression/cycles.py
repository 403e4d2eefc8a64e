"""Each row's seasonal cycle, such as its year, for estimators that compare equal seasons."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._columns.times import get_int_times
from .._data.model_data import ModelData
from .._timeseries.seasons import Seasons
from .._typing import BoolArray, FloatArray


class Cycles(NamedTuple):
    """The cycle of each row, and the groups to which it applies."""

    row_cycles: FloatArray
    # For each group, whether its levels are seasons.
    is_seasonal: BoolArray


def find_cycles(data: ModelData, x_index: int) -> Cycles | None:
    """Return the cycles of `season`, or of a `within` that is the month or quarter of x.

    Without them, an increase within one March would count as a trend.
    """
    n_groups = data.groups.labels.size
    if data.seasons:
        seasons, ordinals = data.seasons
        return Cycles(np.floor(ordinals / seasons.period), np.ones(n_groups, np.bool_))
    x = data.xs.get_column(x_index)
    if data.levels is None or not x.time_dtype or x.time_dtype.is_duration:
        return None
    lines = data.line_groups.read(slice(0, data.n_rows))
    months = Seasons("month").to_period_ordinal(lines, get_int_times(x), x.time_dtype)
    is_valid = (lines >= 0) & ~np.isnan(months)
    rows = pd.DataFrame({"line": lines[is_valid], "month": months[is_valid]})
    rows = rows.drop_duplicates()
    rows = rows.assign(group=data.levels.group[rows["line"].to_numpy()])
    by_group = rows.groupby("group")["month"]
    is_long = by_group.max() - by_group.min() + 1 >= 24
    matches = _has_seasonal_levels(rows, rows["month"] % 12) | _has_seasonal_levels(
        rows, rows["month"] % 12 // 3
    )
    is_seasonal = (is_long & matches).reindex(range(n_groups), fill_value=False).to_numpy(np.bool_)
    return Cycles(np.floor(months / 12), is_seasonal) if is_seasonal.any() else None


def _has_seasonal_levels(rows: pd.DataFrame, season: pd.Series[float]) -> pd.Series[bool]:
    """Return, for each group, whether it has several levels that map one-to-one to `season`."""
    pairs = rows.assign(season=season).drop_duplicates(["line", "season"]).groupby("group")
    count = pairs.size()
    return (count > 1) & (count == pairs["line"].nunique()) & (count == pairs["season"].nunique())
