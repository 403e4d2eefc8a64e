"""Figure creation, panel titles, axis labels and caption layout."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._options.option import Options
from .._options.validation import is_bool
from .axes import limit_x_tick_count
from .facets import Facets
from .placement import move_to_best_location, resolve_text_overlaps
from .text import LITERAL_TEXT, wrap_text

_FACET_SIZE = (3.5, 2.9)
_TITLE_CHARS_PER_INCH, _CAPTION_CHARS_PER_INCH = 12, 15


class Panels(NamedTuple):
    """The Axes to draw on. `owns_figure` is False if the user passed them as `ax`."""

    axes: list[Axes]
    owns_figure: bool
    columns: int
    options: Options

    @property
    def is_grid(self) -> bool:
        return len(self.axes) > 1

    def get_return_value(self) -> Any:
        """Return a single Axes, or an array if there are several or `facet` is set."""
        is_faceted = not is_bool(self.options.facet) or self.options.facet
        return np.array(self.axes, dtype=object) if is_faceted or self.is_grid else self.axes[0]

    def apply_layout(self) -> None:
        """Run the layout engine now, so that text can be positioned in the final geometry."""
        figure: Any = self.axes[0].figure
        if self.owns_figure:
            figure.get_layout_engine().execute(figure)

    def set_panel_titles(self, titles: Sequence[str]) -> None:
        for ax, title in zip(self.axes, titles, strict=True):
            if title:
                ax.set_title(wrap_text(title, 36), fontsize="medium", **LITERAL_TEXT)

    def set_axis_labels(self, x_names: Sequence[str], y_name: str) -> None:
        """Label the outer axes with `xlabel` and `ylabel`, defaulting to `x_names` and `y_name`.

        The panels cycle through `x_names`. A panel above one with another x is labeled too.
        """
        options = self.options
        x_width, y_width = (38, 28) if self.owns_figure and self.is_grid else (72, 52)
        y_label = wrap_text(y_name, y_width) if options.ylabel is None else str(options.ylabel)
        has_one_x_per_column = self.columns % len(x_names) == 0
        for i, (ax, x_name) in enumerate(zip(self.axes, cycle(x_names))):
            is_bottom = i + self.columns >= len(self.axes)
            if not self.owns_figure or is_bottom or not has_one_x_per_column:
                x_label = wrap_text(x_name, x_width) if options.xlabel is None else options.xlabel
                ax.set_xlabel(str(x_label), **LITERAL_TEXT)
            if not self.owns_figure or i % self.columns == 0:
                ax.set_ylabel(y_label, **LITERAL_TEXT)
            if self.owns_figure and is_bottom:
                ax.tick_params(labelbottom=True)
                # Above an empty grid cell, tick labels extend into it and need no row spacing.
                ax.xaxis.set_in_layout(i // self.columns == (len(self.axes) - 1) // self.columns)

    def finalize(self, caption: str) -> None:
        """Add the title and `caption`, and remove overlaps between texts."""
        if self.options.title is not None:
            _set_title(self.axes, self.options.title)
        if self.options.caption:
            self._add_caption(caption)
        for ax in self.axes:
            limit_x_tick_count(ax)
            if not self.owns_figure:
                resolve_text_overlaps(ax)

    def _add_caption(self, text: str) -> None:
        """Add `text` below a new figure, or inside a user's Axes, whose margins may be in use."""
        ax = self.axes[-1]
        width_inches = (ax.figure if self.owns_figure else ax).bbox.width / ax.figure.dpi
        text = _wrap_caption(text, int(width_inches * _CAPTION_CHARS_PER_INCH))
        style: dict[str, Any] = {
            "fontsize": "small",
            "alpha": 0.75,
            "gid": "caption",
            **LITERAL_TEXT,
        }
        if not text or any(
            existing.get_text() == text for existing in (*ax.figure.texts, *ax.texts)
        ):
            return
        if self.owns_figure:
            ax.figure.supxlabel(text, x=0.99, ha="right", **style)
            return
        colors = [note.get_color() for note in ax.texts if getattr(note, "line_color", None)]
        style |= {"color": colors[-1]} if colors else {}
        move_to_best_location(ax.text(0, 0, text, transform=ax.transAxes, in_layout=False, **style))


@contextmanager
def open_facets(options: Options, facets: Facets) -> Iterator[Panels]:
    """Yield one panel for each of `facets.titles`, with that title."""
    with open_panels(options, len(facets.titles), columns=facets.columns) as panels:
        panels.set_panel_titles(facets.titles)
        yield panels


@contextmanager
def open_panels(
    options: Options,
    count: int = 1,
    size: tuple[float, float] | None = None,
    columns: int | None = None,
) -> Iterator[Panels]:
    """Yield `count` panels: `options.ax`, or a new figure that is closed if drawing raises."""
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    if options.ax is not None:
        axes = list(np.ravel(np.asarray(options.ax, dtype=object)))
        if len(axes) != count or not all(isinstance(ax, Axes) for ax in axes):
            raise ValueError(
                f"`ax` must contain {count} Axes, one per panel; got {options.ax!r:.200}."
            )
        yield Panels(axes, False, columns, options)
        return
    rows = math.ceil(count / columns)
    if size is None and count > 1:
        size = (_FACET_SIZE[0] * columns + 0.4, _FACET_SIZE[1] * rows + 0.6)
    # The tight layout spaces panels evenly, and lets users add a colorbar and call it again.
    figure = plt.figure(
        figsize=size if options.figsize is None else options.figsize, layout="tight"
    )
    try:
        sharex, sharey = (value is None or value for value in (options.sharex, options.sharey))
        grid = figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False).ravel()
        for unused_ax in grid[count:]:
            unused_ax.remove()
        yield Panels(list(grid[:count]), True, columns, options)
    except BaseException:
        plt.close(figure)
        raise


def _wrap_caption(caption: str, width: int) -> str:
    """Wrap `caption` at `width` characters, preferring line breaks at semicolons."""
    lines: list[str] = []
    for note in caption.split("; "):
        if lines and len(lines[-1]) + len(note) + 2 <= width:
            lines[-1] += f"; {note}"
        else:
            lines.append(wrap_text(note, width))
    return ";\n".join(lines)


def _set_title(axes: list[Axes], title: str) -> None:
    ax, figure = axes[0], axes[0].figure
    if len(axes) == 1 and len(str(title)) > 40 and (engine := figure.get_layout_engine()):
        engine.execute(figure.figure)  # determines the final width of the Axes
    parent = ax if len(axes) == 1 else figure
    text = wrap_text(str(title), int(parent.bbox.width / figure.dpi * _TITLE_CHARS_PER_INCH))
    if len(axes) > 1:
        figure.suptitle(text, **LITERAL_TEXT)
    else:
        ax.set_title(
            text,
            pad=mpl.rcParams["axes.titlepad"] + getattr(ax.get_legend(), "title_offset", 0),
            **LITERAL_TEXT,
        )
