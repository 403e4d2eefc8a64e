"""Legends, and the text notes that replace them for a single fit or very many groups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.text import Text

from .._formatting.text import format_group_names, format_key_names
from .._options.option import Options
from .._options.validation import is_bool
from .._typing import BoolArray, IntArray
from .facets import Facets
from .palette import Palette
from .panels import Panels
from .placement import INSET, MIN_FONT_SIZE, get_axes_bbox, position_labels
from .text import (
    LITERAL_TEXT,
    count_visible_chars,
    escape_mathtext,
    has_mathtext,
    to_text_properties,
    wrap_text,
)

# A legend with more entries is positioned beside the panels.
MAX_INSET_LEGEND_ENTRIES = 6
_LAST_CYRILLIC = "\u052f"
_LEGEND_STYLE: dict[str, Any] = {
    "fontsize": "small",
    "title_fontsize": "small",
    "alignment": "left",
}


class _PanelEntries(NamedTuple):
    """The hues of one panel and their label texts."""

    hues: IntArray
    hue_texts: list[str]
    shared_text: str  # set instead of `hue_texts` if all hues belong to one fit


class LegendBuilder(NamedTuple):
    """Builder of the legends and notes of a figure.

    `describe_fit(fit, in_legend)` returns the label of a fit. All text is in the markup that
    `to_text_properties` accepts.
    """

    facets: Facets
    palette: Palette
    describe_fit: Callable[[int, bool], str]
    fit_of_line: IntArray
    has_line: BoolArray
    subtitles: Sequence[str] = ("",)  # the panels cycle through these suffixes of a legend's title
    has_markers: bool = True

    def add_to_panels(self, panels: Panels, axes: Sequence[Axes] | None = None) -> None:
        """Add a legend or a note to each panel, or only to `axes` if given."""
        facets, by_panel = self.facets, self.facets.split_lines_by_panel()
        is_faceted = len(by_panel) > 1
        has_legend = facets.hues_share_panels and facets.hues.size > 0 and self.palette.is_unique
        entries = [self._build_entries(lines) for lines in by_panel if len(lines)]
        describes_each = has_legend and any(any(entry.hue_texts) for entry in entries)
        is_long = any(len(entry.hues) > MAX_INSET_LEGEND_ENTRIES for entry in entries)
        is_shared = is_faceted and not describes_each
        has_side_legend = has_legend and panels.owns_figure and (is_long or is_shared)
        has_panel_legends = has_legend and not (has_side_legend and is_faceted)
        if facets.hues_share_panels and not has_panel_legends:
            _validate_label_is_shown(panels.options, entries)
        if has_side_legend:
            self._add_side_legend(panels, describes_each and not is_faceted)
        labels = [
            self._add_panel_label(ax, lines, has_legend and not has_side_legend, panels)
            for ax, lines in zip(axes or panels.axes, by_panel, strict=True)
        ]
        present_labels = [label for label in labels if label is not None]
        _shrink_labels(present_labels)
        if not position_labels(present_labels) and panels.owns_figure:
            _move_legends_above(
                [label for label in present_labels if isinstance(label, Legend)], panels
            )

    def _build_entries(self, lines: IntArray) -> _PanelEntries:
        hues, first_indices = np.unique(self.palette.hue[lines], return_index=True)
        fit_indices = self.fit_of_line[lines[first_indices]]
        is_single_entry = len(hues) == 1 and self.facets.hues_share_panels
        if len(np.unique(fit_indices)) == 1 and not is_single_entry:
            return _PanelEntries(hues, [""] * len(hues), self.describe_fit(fit_indices[0], False))
        if len(hues) > 1 and self.facets.hues_share_panels and not self.palette.is_unique:
            return _PanelEntries(hues, [""] * len(hues), "")
        return _PanelEntries(hues, [self.describe_fit(fit, True) for fit in fit_indices], "")

    def _add_panel_label(
        self, ax: Axes, lines: IntArray, with_legend: bool, panels: Panels
    ) -> Text | Legend | None:
        """Add and return the legend (if `with_legend`) or note for `lines` on `ax`, or None."""
        if not len(lines):
            return _add_note(ax, "no rows", panels.is_grid)
        hues, hue_texts, shared_text = self._build_entries(lines)
        notes = [shared_text] if shared_text else []
        if with_legend:
            subtitle = self.subtitles[self.facets.panel[lines[0]] % len(self.subtitles)]
            handles, entries, title = self._build_legend_contents(ax, hues, hue_texts, subtitle)
            return _add_legend(ax, handles, entries, "\n".join([*notes, title]))
        if self.facets.hues_share_panels and not self.palette.is_unique:
            notes.append(
                f"{len(hues):,} groups by {escape_mathtext(format_key_names(self.facets.hues))}"
            )
            if failed_count := int((~self.has_line[lines]).sum()):
                notes.append(f"{failed_count:,} with no line")
        color = self.palette.get_line_style(hues[0])["color"] if len(hues) == 1 else None
        return _add_note(ax, "\n".join(notes), panels.is_grid, color) if notes else None

    def _build_legend_contents(
        self, ax: Axes, hues: IntArray, texts: Sequence[str], subtitle: str
    ) -> tuple[list[Any], list[str], str]:
        """Return the handles, entry texts and title of a legend for `hues`."""
        handles, entries = [], []
        for hue, name, text in zip(
            hues, format_group_names(self.facets.hues, hues), texts, strict=True
        ):
            entries.append(
                _format_entry(name, text, is_narrow=len(self.facets.titles) > 1 and bool(text))
            )
            with_line = bool(self.has_line[self.palette.hue == hue].any())
            handles.append(self.palette.build_legend_handle(hue, with_line, self.has_markers))
            if (ax, hue) in self.palette.legend_artists:  # for a later call of `ax.legend()`
                self.palette.legend_artists[ax, hue].set_label(entries[-1])
        title = escape_mathtext(format_key_names(self.facets.hues))
        if subtitle and any(texts):
            title += f" ({subtitle})"
        return handles, entries, title

    def _add_side_legend(self, panels: Panels, with_fit_labels: bool) -> None:
        """Add one legend to the right of `panels`; enlarge the figure if `figsize` is None."""
        ax, hues = panels.axes[0], np.arange(self.facets.hues.size)
        figure: Any = ax.figure
        texts = (
            self._build_entries(np.arange(len(self.has_line))).hue_texts
            if with_fit_labels
            else [""] * len(hues)
        )
        parts = self._build_legend_contents(ax, hues, texts, self.subtitles[0])
        legend = _add_legend(figure if panels.is_grid else ax, *parts)
        (width, height) = figure.get_size_inches()
        legend_inches = legend.get_window_extent().size / figure.dpi
        if panels.options.figsize is None:
            width, height = width + legend_inches[0], max(height, legend_inches[1] + 1.0)
            figure.set_size_inches(width, height)
        if panels.is_grid:
            legend.set_loc("center right")
            figure.get_layout_engine().set(
                rect=(0, 0, max(1 - (legend_inches[0] + 0.05) / width, 0.4), 1)
            )
        else:
            legend.set(bbox_to_anchor=(1, 1.01), in_layout=True)


def _validate_label_is_shown(options: Options, entries: Sequence[_PanelEntries]) -> None:
    """Raise if `label` lists items, or `digits` is set, but no `entries` have a `shared_text`."""
    has_items = not is_bool(options.label) and len(options.label)  # type: ignore[arg-type]
    if (has_items or options.digits) and not any(entry.shared_text for entry in entries):
        name = "label" if has_items else "digits"
        raise ValueError(
            f"{name}={getattr(options, name)!r} cannot be shown, because there are too many lines "
            f"for a legend in each panel. Omit `{name}` and read the values from fit(), or use "
            "plot_slopes()."
        )


def _format_entry(name: str, text: str, is_narrow: bool) -> str:
    """Join the group `name` and its label `text`, on one line if the width allows."""
    name = escape_mathtext(wrap_text(name, 36 if is_narrow else 44))
    if not text:
        return name
    # A line with mathtext has no font fallback, so glyphs of other scripts may be missing.
    needs_other_fonts = has_mathtext(text) and max(name, default="") > _LAST_CYRILLIC
    is_too_long = is_narrow and count_visible_chars(name + text) > 46
    return f"{name}:\n{text}" if needs_other_fonts or is_too_long else f"{name}: {text}"


def _add_note(ax: Axes, text: str, is_small: bool, color: Any = None) -> Text:
    """Add a text note to `ax`. If it has several, each takes the `color` of its line."""
    size = "small" if is_small else "medium"
    note: Any = ax.text(0, 0, "", transform=ax.transAxes, fontsize=size, zorder=5, in_layout=False)
    note.set(gid="note", **to_text_properties(text))
    note.line_color = color
    notes: list[Any] = [text for text in ax.texts if getattr(text, "line_color", None) is not None]
    if len(notes) > 1:
        for other in notes:
            other.set_color(other.line_color)
    return note


def _add_legend(parent: Any, handles: list[Any], entries: list[str], title: str) -> Legend:
    """Add `handles` and `entries` to the legend of `parent`, an Axes or figure, or create one."""
    existing = parent.get_legend() if isinstance(parent, Axes) else None
    styles = [to_text_properties(entry) for entry in entries]
    if existing is not None:
        handles = [*existing.legend_handles, *handles]
        styles = [
            {"text": t.get_text(), "parse_math": t.get_parse_math()} for t in existing.texts
        ] + styles
        title = (
            title if existing.get_title().get_text() == to_text_properties(title)["text"] else ""
        )
    # Set the texts afterwards, since `legend` drops labels that start with an underscore.
    legend = parent.legend(
        handles, ["-"] * len(styles), title=title and "-", loc="upper left", **_LEGEND_STYLE
    )
    legend.get_title().set(**to_text_properties(title))
    for text, style in zip(legend.get_texts(), styles, strict=True):
        text.set(**style)
    legend.set_in_layout(False)
    return legend


def _move_legends_above(legends: Sequence[Any], panels: Panels) -> None:
    """Move `legends` between their panels and titles, enlarging the figure to fit them."""
    if not legends:
        return
    figure: Any = panels.axes[0].figure
    inches = max(legend.get_window_extent().height for legend in legends) / figure.dpi
    if panels.options.figsize is None:
        n_rows = math.ceil(len(panels.axes) / panels.columns)
        figure.set_figheight(figure.get_figheight() + inches * n_rows)
    for legend in legends:
        legend.set(loc="lower left", bbox_to_anchor=(0, 1), frame_on=False, in_layout=True)
        legend.borderaxespad, legend.title_offset = 0, 72 * inches
        title, pad = legend.axes.title, legend.title_offset + mpl.rcParams["axes.titlepad"]
        legend.axes.set_title(
            title.get_text(), y=1, pad=pad, fontsize=title.get_fontsize(), **LITERAL_TEXT
        )


def _shrink_labels(labels: Sequence[Any]) -> None:
    """Scale the fonts of all `labels` by one factor, so that the widest fits its panel."""
    scale_factor = max(
        (get_axes_bbox(label).width / (1 - 2 * INSET) for label in labels), default=0.0
    )
    if scale_factor <= 1:
        return
    for label in labels:
        texts = [*label.get_texts(), label.get_title()] if isinstance(label, Legend) else [label]
        for text in texts:
            text.set_fontsize(max(float(text.get_fontsize()) / scale_factor / 1.05, MIN_FONT_SIZE))
