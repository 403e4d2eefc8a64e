"""Assignment of lines to panels and hues.

A hue is the style (color, and possibly marker and dashes) of the lines of one legend entry.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._columns.select import has_label, is_label
from .._data.fit_index import FitIndex
from .._data.model_data import ModelData, build_model_data_from_frame
from .._formatting.text import format_value
from .._grouping.groupby import Grouping, read_grouping
from .._grouping.groups import Labels, build_groups
from .._grouping.keys import Key, KeyColumn, list_key_specs
from .._options.option import Options
from .._options.validation import is_bool, make_validation_error
from .._tables.frames import build_label_index
from .._typing import IntArray

MAX_FACETS = 48


class Facets(NamedTuple):
    """The panel and the hue of each line."""

    panel: IntArray  # shape (n_lines,)
    titles: list[str]  # one per panel
    columns: int | None  # column count of a grid by two keys, or by a key and x
    hue: IntArray  # shape (n_lines,)
    hues: Labels
    hues_share_panels: bool  # if False, each hue has a separate panel and needs no legend
    is_by_response: bool = False  # whether each y has a separate panel
    quantile_count: int = 1  # number of consecutive hues that differ only in the quantile

    @property
    def is_by_quantile(self) -> bool:
        """Whether the quantile is the only key of the hues."""
        return self.quantile_count > 1 and len(self.hues.keys) == 1

    def split_lines_by_panel(self) -> list[IntArray]:
        """Return the line indices of each panel."""
        return [np.flatnonzero(self.panel == panel) for panel in range(len(self.titles))]


def build_faceted_data(data: Any, options: Options) -> tuple[ModelData, int]:
    """Return the `ModelData` of `data` grouped by `facet` then `by`, and the facet key count."""
    (frame, grouping), facet = read_grouping(data, options.by), options.facet
    specs = []
    if not is_bool(facet):
        is_column = is_label(facet) and has_label(frame, facet)
        is_pair = isinstance(facet, list | tuple) and not is_column
        specs = list(facet) if is_pair else [facet]
        if facet is None or not 1 <= len(specs) <= 2:
            raise make_validation_error(
                "facet", facet, "True, False, a key, or a pair of keys for rows and columns"
            )
        resolved_keys = [*[None] * len(specs), *grouping.resolved_keys]
        grouping = grouping._replace(
            by=[*specs, *list_key_specs(frame, grouping.by)], resolved_keys=resolved_keys
        )
    return build_model_data_from_frame(frame, grouping, options), len(specs)


def build_line_labels(fit_index: FitIndex) -> Labels:
    """Return the group keys of each fit in `fit_index`, then its x, y and quantile if they vary."""
    fit_indices = np.arange(fit_index.n_fits)
    size, keys, values = fit_index.labels.take(fit_index.get_group(fit_indices))
    for key_name, names, index in (
        ("predictor", fit_index.predictors, fit_index.get_x(fit_indices)),
        ("response", fit_index.y_names, fit_index.get_y(fit_indices)),
    ):
        if len(names) > 1:
            codes, uniques = pd.factorize(build_label_index(names))
            keys = [*keys, Key(key_name)]
            values = [*values, pd.Series(pd.Categorical.from_codes(codes[index], uniques))]
    if len(fit_index.quantiles) > 1:
        quantiles = pd.Series(fit_index.broadcast_quantiles(fit_index.quantiles))
        keys = [*keys, Key("quantile")]
        values = [
            *values,
            quantiles.astype(pd.CategoricalDtype(list(fit_index.quantiles), ordered=True)),
        ]
    return Labels(size, keys, values)


def assign_facets(data: ModelData, fit_index: FitIndex, n_facet_keys: int) -> Facets:
    """Assign a panel and a hue to each line of `fit_index`.

    Lines vary by group, y, quantile and level of `within`. `facet=True` uses the first of these
    that is present. The remaining keys determine the hue, the levels only if no other key remains.
    Each x has a separate panel within each facet.
    """
    lines, facet, n_x = build_line_labels(fit_index), data.options.facet, len(fit_index.x_names)
    keys = list(range(len(lines.keys)))
    group_keys = keys[: len(data.fit_index.labels.keys)]
    level_keys = keys[len(group_keys) : len(fit_index.labels.keys)]
    response_keys = keys[len(fit_index.labels.keys) + (n_x > 1) :][: len(fit_index.y_names) > 1]
    quantile_keys = keys[-1:] if len(fit_index.quantiles) > 1 else []
    panel_keys = keys[:n_facet_keys]
    if is_bool(facet) and facet:
        panel_keys = group_keys or response_keys or quantile_keys or level_keys
    hue_keys = [key for key in group_keys + response_keys + quantile_keys if key not in panel_keys]
    hue_keys = hue_keys or [key for key in level_keys if key not in panel_keys]
    hue, hues = _factorize_keys(lines, hue_keys or keys)

    if n_facet_keys == 2:
        (row, rows), (column, columns) = _factorize_keys(lines, [0]), _factorize_keys(lines, [1])
        validate_panel_count(rows.size * columns.size, n_x)
        panel, n_columns = row * columns.size + column, columns.size
        titles = [
            f"{first}, {second}"
            for first in _format_panel_titles(rows)
            for second in _format_panel_titles(columns)
        ]
    else:
        (panel, panels), n_columns = _factorize_keys(lines, panel_keys), None
        validate_panel_count(panels.size, n_x)
        titles = _format_panel_titles(panels) or [""]
    if n_x > 1:
        panel = panel * n_x + fit_index.get_x(np.arange(lines.size))
        n_columns = (n_columns or 1) * n_x if len(titles) > 1 else None
        # `xlabel` replaces the name of x on the axis, so the title takes it.
        names = [""] * n_x if data.options.xlabel is None else list(map(str, fit_index.x_names))
        titles = [", ".join(filter(None, pair)) for pair in product(titles or [""], names)]
    return Facets(
        panel,
        titles or [""],
        n_columns,
        hue,
        hues,
        hues_share_panels=bool(hue_keys),
        is_by_response=bool(response_keys) and panel_keys == response_keys,
        quantile_count=1 if panel_keys == quantile_keys else fit_index.fits_per_pair,
    )


def validate_panel_count(n_facets: int, n_x: int) -> None:
    """Raise ValueError if `n_facets * n_x` exceeds `MAX_FACETS`."""
    if n_facets * n_x > MAX_FACETS:
        cause = "`facet`" if n_x == 1 else "`x`" if n_facets == 1 else f"`facet` with {n_x} x"
        raise ValueError(
            f"{cause} gives {n_facets * n_x:,} panels, which exceeds the limit of {MAX_FACETS}. "
            "Use plot_slopes(), or select fewer groups or columns."
        )


def _format_panel_titles(panels: Labels) -> list[str]:
    """Format the key values of `panels`, prefixing numbers and booleans with the key's name."""
    parts = []
    for key, values in zip(panels.keys, panels.values, strict=True):
        kind = pd.api.types.infer_dtype(getattr(values.dtype, "categories", values), skipna=True)
        is_self_describing = kind.startswith(("string", "date", "period", "mixed"))
        name = "" if is_self_describing or not key.is_named else f"{key.name} = "
        parts.append([name + format_value(value) for value in values])
    return [", ".join(part[i] for part in parts) for i in range(panels.size)]


def _factorize_keys(lines: Labels, key_indices: Sequence[int]) -> tuple[IntArray, Labels]:
    """Return the codes and the unique values of `lines`, restricted to the keys `key_indices`."""
    if list(key_indices) == list(range(len(lines.keys))):
        return np.arange(lines.size), lines
    groups = build_groups(
        [KeyColumn(lines.keys[i]._replace(span=None), lines.values[i]) for i in key_indices],
        Grouping(),
    )
    return groups.read(slice(0, lines.size)), groups.labels
