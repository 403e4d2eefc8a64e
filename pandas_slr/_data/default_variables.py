"""Defaults of an omitted x, which is the index, and of an omitted y, the numeric columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import pandas as pd
from pandas.core.common import apply_if_callable

from .._columns.dtypes import is_time_like
from .._columns.index_labels import IndexLevel, has_text
from .._columns.select import has_label, is_expression, is_label
from .._grouping.groupby import Grouping
from .._grouping.keys import is_binned, list_key_specs
from .._options.declarations import OMITTED, OneOrMany
from .._options.option import Options
from .._options.validation import is_bool, is_integer
from .weighting import is_scalar_error

# The options other than y and `by` that can refer to columns.
_COLUMN_OPTIONS = (
    "x",
    "weights",
    "xerr",
    "yerr",
    "on",
    "within",
    "cluster",
    "controls",
    "point_labels",
)


def resolve_omitted_variables(frame: pd.DataFrame, grouping: Grouping, options: Options) -> Options:
    """Return `options` with a spec for each of x and y that the call omitted."""
    if options.x is OMITTED:
        options = options.replace(x=_select_index_level(frame, grouping))
    if options.y is OMITTED:
        options = options.replace(y=_select_responses(frame, grouping, options))
    return options


def _select_index_level(frame: pd.DataFrame, grouping: Grouping) -> Hashable:
    """Return the spec of the index of `frame`, or of its only level not in `grouping.by`."""
    index, position = frame.index, 0
    if isinstance(index, pd.MultiIndex):
        keys = [_find_key_level(index, spec) for spec in list_key_specs(frame, grouping.by)]
        free_levels = [level for level in range(index.nlevels) if level not in keys]
        if len(free_levels) != 1:
            raise _build_multi_index_error(index, free_levels)
        (position,) = free_levels
    level = index.levels[position] if isinstance(index, pd.MultiIndex) else index
    name = level.name
    if name is None:
        return IndexLevel(position, "index" if has_label(frame, "x") else "x")
    if name in frame.columns or index.names.count(name) > 1 or has_text(level):
        return IndexLevel(position, name)
    return name


def _find_key_level(index: pd.MultiIndex, spec: Any) -> int | None:
    """Return the position of the level of `index` that the group key `spec` is, or None.

    Time bins and values derived from a level, such as its year, leave the level free.
    """
    if is_binned(spec):
        return None
    if isinstance(spec, pd.Grouper):
        if spec.key is None and (spec.level is None or spec.level not in index.names):
            level: Any = spec.level or 0
            return level % index.nlevels if is_integer(level) else None
        spec = spec.level if spec.key is None else spec.key
    if isinstance(spec, pd.Index):
        levels = map(index.get_level_values, range(index.nlevels))
        return next((i for i, values in enumerate(levels) if values.equals(spec)), None)
    return index.names.index(spec) if is_label(spec) and spec in index.names else None


def _build_multi_index_error(index: pd.MultiIndex, free_levels: list[int]) -> ValueError:
    def format_level(position: int, template: str) -> str:
        name = index.names[position]
        return template.format(position) if name is None else repr(name)

    # Suggest a time-like level as x, wherever it is.
    ordered = sorted(free_levels, key=lambda position: is_time_like(index.levels[position]))
    *keys, last = ordered or [index.nlevels - 1]
    x = format_level(last, "data.index.get_level_values({})")
    by = ", ".join(format_level(position, "pd.Grouper(level={})") for position in keys)
    by = f"[{by}]" if len(keys) > 1 else by
    return ValueError(
        "x was omitted, so it is the one level of the MultiIndex that is not a group key, but "
        f"{len(free_levels)} levels are not: {[index.names[level] for level in free_levels]}. "
        + (f"Add by={by} to fit each separately, or pass " if keys else "Pass ")
        + f"x={x}."
    )


def _select_responses(frame: pd.DataFrame, grouping: Grouping, options: Options) -> Any:
    """Return the spec of the column that `grouping` selects, if it selects a Series.

    Otherwise return that of the numeric columns of `frame` that no other option uses.
    """
    selection = grouping.selection
    if selection is not None and not isinstance(selection, list):
        is_ambiguous = selection in frame.index.names
        return frame[selection] if is_ambiguous else selection
    used_labels = set(_iter_labels(frame, "by", list_key_specs(frame, grouping.by)))
    for name in _COLUMN_OPTIONS:
        used_labels.update(_iter_labels(frame, name, getattr(options, name)))
    labels = [
        label
        for label, dtype in frame.dtypes.items()
        if (dtype.kind == "b" or (pd.api.types.is_numeric_dtype(dtype) and dtype.kind != "c"))
        and label not in used_labels
        and (selection is None or label in selection)
    ]
    if not labels:
        raise ValueError(
            "y was omitted, so it is every numeric column that the call does not otherwise use, "
            f"but there is none among {list(frame.columns[:20])}. The first argument is x: to fit "
            "a column against the index, pass it as y=. Convert text with pd.to_numeric."
        )
    return OneOrMany(labels)


def _iter_labels(frame: pd.DataFrame, parameter_name: str, spec: Any) -> Iterator[Hashable]:
    """Yield the labels that `spec` refers to. A Series, such as np.log(df.x), gives its name."""
    if isinstance(spec, OneOrMany):
        spec = spec.spec
        if isinstance(spec, pd.Index) and (len(spec) != len(frame) or has_text(spec)):
            spec = list(spec)
    if callable(spec) and (parameter_name != "by" or is_expression(spec)):
        spec = apply_if_callable(spec, frame.copy(deep=False))
    if isinstance(spec, list) or getattr(spec, "ndim", 0) == 2:
        for item in getattr(spec, "columns", spec):
            yield from _iter_labels(frame, parameter_name, item)
    elif isinstance(spec, pd.Grouper):
        yield spec.key
    elif isinstance(spec, IndexLevel) or getattr(spec, "ndim", 0) == 1:
        yield getattr(spec, "name", None)
    elif is_label(spec) and not (
        is_bool(spec) or (parameter_name in ("xerr", "yerr") and is_scalar_error(spec))
    ):
        yield spec
