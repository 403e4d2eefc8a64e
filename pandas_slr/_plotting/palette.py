"""The color, marker and line style of each hue."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.colors import is_color_like, to_rgba, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from .._grouping.groups import Labels
from .._options.option import Options
from .._options.validation import is_bool, make_validation_error
from .._typing import FloatArray, IntArray
from .facets import Facets

# The label that excludes an artist from `Axes.legend`.
NO_LEGEND = "_nolegend_"
# More groups than this are drawn as one collection, without a legend.
MAX_LEGEND_ENTRIES = 30
# One marker per legend entry, for monochrome styles.
_MARKERS = (*"os^DvPX<>*hpd8+x1234", *((points, 1, 0) for points in (3, 4, 6, 7, 8, 10)), *"|_H.")
_OUTLINE_POINT_THRESHOLD = 500
_COLLECTION_KEYWORDS = (
    "color",
    "linewidth",
    "linestyle",
    "alpha",
    "zorder",
    "label",
    "path_effects",
)
_DASHES = ("-", "--", ":", "-.")


class Palette(NamedTuple):
    """The style of each hue, as keyword arguments for matplotlib artists."""

    colors: FloatArray  # RGBA, shape (n_hues, 4)
    point_colors: FloatArray  # `colors`, or gray if the hues are quantiles of the same points
    # For each hue, the number of earlier hues with the same color. It selects marker and dashes.
    # Empty if the hues need not or cannot be distinguished.
    color_repeats: list[int]
    hue: IntArray  # shape (n_lines,)
    options: Options
    # The artist that represents each (Axes, hue) in a later call of `Axes.legend`.
    legend_artists: dict[tuple[Axes, int], Any]
    # Maxima over panels, so that all panels have one style. Points in facets count triple.
    max_panel_lines: int
    effective_point_count: int

    @property
    def has_many_groups(self) -> bool:
        return self.max_panel_lines > MAX_LEGEND_ENTRIES

    @property
    def is_unique(self) -> bool:
        """Whether hues that share a panel have distinct styles, which a legend can list."""
        return bool(self.color_repeats)

    @property
    def scatter_color(self) -> Any:
        """The single color in `scatter_kws`, or None."""
        return _get_scatter_color(self.options)

    def get_outline_effects(self) -> list[Any]:
        """Return path effects that outline lines drawn over dense markers of the same color."""
        width, color = mpl.rcParams["lines.linewidth"] + 1.2, mpl.rcParams["text.color"]
        is_needed = (
            self.effective_point_count > _OUTLINE_POINT_THRESHOLD and self.max_panel_lines <= 12
        )
        return [withStroke(linewidth=width, foreground=color)] if is_needed else []

    def get_point_colors(self, hues: IntArray) -> FloatArray:
        """Return the RGBA marker color of each of `hues`; `scatter_kws` takes precedence."""
        color = self.scatter_color
        return self.point_colors[hues] if color is None else to_rgba_array([color] * len(hues))

    def get_hues(self, lines: IntArray) -> IntArray:
        return np.unique(self.hue[lines])

    def set_legend_artist(self, ax: Axes, hue: int, artist: Any) -> None:
        """Make `artist` the legend handle of `hue` on `ax`, replacing any earlier one."""
        if (ax, hue) in self.legend_artists:
            self.legend_artists[ax, hue].set_label(NO_LEGEND)
        self.legend_artists[ax, hue] = artist

    def get_marker(self, hue: int) -> Any:
        repeat = self.color_repeats[hue] if self.color_repeats else 0
        return _MARKERS[repeat] if repeat else mpl.rcParams["scatter.marker"]

    def get_line_style(self, hue: int, **defaults: Any) -> dict[str, Any]:
        """Return the `Line2D` keywords of `hue`; `line_kws` overrides `defaults`."""
        style = {"color": tuple(self.colors[hue]), "zorder": 3, "marker": "", **defaults}
        if self.color_repeats and self.color_repeats[hue]:
            style["linestyle"] = _DASHES[self.color_repeats[hue] % len(_DASHES)]
        return style | self.get_line_kws()

    def get_line_kws(self) -> dict[str, Any]:
        """Return `line_kws` with aliases such as "lw" expanded."""
        return normalize_kwargs(dict(self.options.line_kws or {}), Line2D)

    def get_line_colors(self, hues: IntArray) -> Any:
        """Return the line color of each of `hues`; `line_kws` takes precedence."""
        line_kws = self.get_line_kws()
        return [line_kws["color"]] * len(hues) if "color" in line_kws else self.colors[hues]

    def get_collection_style(self, colors: FloatArray, **defaults: Any) -> dict[str, Any]:
        """Return the line keywords that `LineCollection` accepts, with default `colors`."""
        style = self._replace(color_repeats=[]).get_line_style(0, color=colors, **defaults)
        if "dashes" in style:
            style["linestyle"] = (0, style["dashes"])
        return {name: style[name] for name in _COLLECTION_KEYWORDS if name in style}

    def build_legend_handle(self, hue: int, with_line: bool, with_marker: bool) -> Line2D:
        """Return a legend handle with `hue`'s line if `with_line` and marker if `with_marker`."""
        line, color = self.get_line_style(hue), self.scatter_color
        face = tuple(self.colors[hue]) if color is None else color
        marker = self.get_marker(hue) if with_marker else ""
        linestyle = line.get("linestyle", "-") if with_line else "none"
        return Line2D(
            [], [], color=line["color"], ls=linestyle, marker=marker, ms=5, mfc=face, mec=face
        )


def _get_scatter_color(options: Options) -> Any:
    color: Any = (options.scatter_kws or {}).get("color")
    return color if is_color_like(color) else None


def build_palette(ax: Axes, facets: Facets, options: Options, n_points: Any = 0) -> Palette:
    """Assign a style to each hue of `facets`. `n_points` is the marker count of each line."""
    size, has_one_color = max(facets.hues.size, 1), not facets.hues_share_panels
    # The quantile lines of a group share its color, unless the quantile is the only key.
    labels, hues_per_color = facets.hues, 1 if facets.is_by_quantile else facets.quantile_count
    if hues_per_color > 1:
        labels = labels.take(np.arange(0, labels.size, hues_per_color))
        labels = Labels(labels.size, labels.keys[:-1], labels.values[:-1])
    point_color = _get_scatter_color(options)
    if point_color is not None and {"color", "c"} & set(options.line_kws or ()):
        cycle = to_rgba_array([point_color])  # markers and dashes then distinguish the groups
    elif options.color is not None:
        cycle = _resolve_colors(options.color, labels)
    elif facets.is_by_quantile:
        ranks = np.argsort(np.argsort(labels.values[0].to_numpy(np.float64)))
        cycle = mpl.colormaps["plasma"](np.linspace(0.1, 0.8, size)[ranks])
    else:
        count = 1 if has_one_color else min(max(labels.size, 1), MAX_LEGEND_ENTRIES)
        cycle = _take_cycle_colors(ax, count)
    colors, repeats = cycle[np.arange(size) // hues_per_color % len(cycle)], []
    # One `color` for more groups than there are dash patterns requests a uniform style, unless
    # `label` lists items that only a legend can show.
    is_uniform = is_color_like(options.color) and size > len(_DASHES) and is_bool(options.label)
    if not has_one_color and size <= MAX_LEGEND_ENTRIES and not is_uniform:
        repeats = [int((colors[:i] == colors[i]).all(axis=1).sum()) for i in range(size)]
    n_points = np.broadcast_to(n_points, len(facets.panel))
    max_panel_lines = int(np.bincount(facets.panel).max(initial=0))
    max_panel_points = int(np.bincount(facets.panel, n_points).max(initial=0))
    effective_point_count = max_panel_points * (3 if len(facets.titles) > 1 else 1)
    point_colors = to_rgba_array(["gray"] * size) if facets.is_by_quantile else colors
    return Palette(
        colors,
        point_colors,
        repeats,
        facets.hue,
        options,
        {},
        max_panel_lines,
        effective_point_count,
    )


def get_text_box_style(ax: Axes, **overrides: Any) -> dict[str, Any]:
    """Return the `bbox` keywords that give a text the background color of `ax`."""
    return {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 0.5, **overrides}


def get_reference_style(**overrides: Any) -> dict[str, Any]:
    """Return the `Line2D` keywords of a reference line, such as y = 0."""
    color = mpl.rcParams["text.color"]
    return {
        "color": color,
        "alpha": 0.55,
        "linewidth": 0.9,
        "linestyle": "--",
        "marker": "",
        "zorder": 1.7,
        "label": NO_LEGEND,
        **overrides,
    }


def _take_cycle_colors(ax: Axes, count: int) -> FloatArray:
    """Advance the color cycle of `ax` by `count`, and return the unique colors as RGBA."""
    colors = []
    for _ in range(count):
        (dummy_line,) = ax.plot([], [], scalex=False, scaley=False)
        colors.append(to_rgba(dummy_line.get_color()))
        dummy_line.remove()
    return np.array(list(dict.fromkeys(colors)))


def _resolve_colors(color: Any, labels: Labels) -> FloatArray:
    """Convert the option `color` to an RGBA array. A mapping is looked up by `labels`."""
    if isinstance(color, Mapping):
        keys = labels.values[0] if len(labels.values) == 1 else zip(*labels.values, strict=True)
        colors = [color.get(key, "gray") for key in keys] or ["gray"]
    else:
        colors = [color] if is_color_like(color) or not np.iterable(color) else list(color)
    if not colors or not all(map(is_color_like, colors)):
        raise make_validation_error(
            "color", color, "a matplotlib color, or a list or dict with one for each group"
        )
    return to_rgba_array(colors)
