"""Positioning of notes and legends so that they do not overlap the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import getp
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.legend import Legend
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, ScaledTranslation

from .._typing import FloatArray

# Legend locations in order of preference, with their (x, y) in axes coordinates.
_LOCATIONS = {
    "upper right": (1.0, 1.0),
    "upper left": (0.0, 1.0),
    "lower right": (1.0, 0.0),
    "lower left": (0.0, 0.0),
    "upper center": (0.5, 1.0),
    "lower center": (0.5, 0.0),
    "center right": (1.0, 0.5),
    "center left": (0.0, 0.5),
}
INSET, _CLEARANCE = 0.02, 0.015
_HEADROOM_STEP, _HEADROOM_STEPS = 0.07, 3
MIN_FONT_SIZE, _TEXT_PADDING = 6.0, 3  # points
_LINE_SPACING = 1.2
_MOVABLE_GIDS = ("note", "caption")
_MAX_STACK_HEIGHT = 0.45  # fraction of the Axes, above which the font size is reduced


def position_labels(labels: Sequence[Text | Legend]) -> bool:
    """Move each of `labels` to an empty location, raising the upper y limit if necessary.

    Return False if a label still overlaps data; the original limits are then restored.
    """
    pending: list[Any] = list(labels)
    limits = [label.axes.get_ylim() for label in pending]
    for step in range(_HEADROOM_STEPS + 1):
        # Reposition all labels after each step, since facets may share their limits.
        overlapping_axes = [label.axes for label in pending if not move_to_best_location(label)]
        if not overlapping_axes:
            return True
        if step == _HEADROOM_STEPS or not overlapping_axes[0].get_autoscaley_on():
            break
        tops = [
            ax.transData.inverted().transform(ax.transAxes.transform((0, 1 + _HEADROOM_STEP)))[1]
            for ax in overlapping_axes
        ]
        for ax, top in zip(overlapping_axes, tops, strict=True):
            ax.set_ylim(top=top, auto=None)
    for label, limit in zip(pending, limits, strict=True):
        label.axes.set_ylim(limit, auto=None)
        move_to_best_location(label)
    return False


def move_to_best_location(label: Any) -> bool:
    """Move `label` to the location with the least overlap; return True if it overlaps no data."""
    size, count_overlaps = np.array(get_axes_bbox(label).size), _build_overlap_counter(label)
    overlaps = {
        location: count_overlaps(INSET + np.array(fractions) * (1 - 2 * INSET - size), size)
        for location, fractions in _LOCATIONS.items()
    }
    best: Any = min(overlaps, key=overlaps.__getitem__)
    if isinstance(label, Legend):
        label.set_loc(best)
    else:
        x_fraction, y_fraction = _LOCATIONS[best]
        label.set(
            position=tuple(INSET + np.array([x_fraction, y_fraction]) * (1 - 2 * INSET)),
            transform=label.axes.transAxes,
            ha=("left", "center", "right")[int(2 * x_fraction)],
            va=("bottom", "center", "top")[int(2 * y_fraction)],
        )
    return not any(overlaps[best][:2])


def resolve_text_overlaps(ax: Any) -> None:
    """Reposition the notes and captions of all calls on `ax` that overlap text or data.

    Axes that share an axis with `ax` are included if their limits have changed. If the y limits
    are fixed, text that finds no free location is moved below its Axes.
    """
    siblings = [*ax.get_shared_y_axes().get_siblings(ax), *ax.get_shared_x_axes().get_siblings(ax)]
    ax.slr_checked_view = None
    for _ in range(2):  # stacking changes shared limits, which can affect the Axes before it
        for other_ax in dict.fromkeys([ax, *siblings]):
            if getattr(other_ax, "slr_checked_view", None) == other_ax.viewLim.bounds:
                continue
            texts = [text for text in _list_labels(other_ax) if text.get_gid() in _MOVABLE_GIDS]
            overlapping_gids = {
                text.get_gid()
                for text in texts
                if not (_is_unobstructed(text) or move_to_best_location(text))
            }
            if overlapping_gids and other_ax.get_autoscaley_on():
                _stack_texts(other_ax, texts)
            elif overlapping_gids:
                for text in texts:
                    if "note" in overlapping_gids or text.get_gid() == "caption":
                        _move_below_axes(other_ax, text)
            other_ax.slr_checked_view = other_ax.viewLim.bounds


def _move_below_axes(ax: Any, text: Any) -> None:
    """Replace `text` with an annotation below the x label, and widen the margins to fit it."""
    anchor = [ax.xaxis.label, *filter(_is_below_axes, ax.texts)][-1]
    annotation = ax.annotate(
        text.get_text(),
        (1, 0),
        (0, -_TEXT_PADDING),
        xycoords=(ax.transAxes, anchor),
        textcoords="offset points",
    )
    style = {name: getp(text, name) for name in ("alpha", "color", "gid", "parse_math", "usetex")}
    annotation.set(ha="right", va="top", fontsize="small", **style)
    annotation.line_color = getattr(text, "line_color", None)
    text.remove()
    figure, engine = ax.figure, ax.figure.get_layout_engine()
    if engine is None or engine.adjust_compatible:  # a constrained layout sets its own margins
        ax.xaxis.get_tightbbox()  # positions the x label
        pixels = ax.bbox.y0 - annotation.get_window_extent().y0 + _TEXT_PADDING
        figure.subplots_adjust(
            bottom=max(figure.subplotpars.bottom, min(pixels / figure.bbox.height, 0.4)),
            hspace=max(figure.subplotpars.hspace, 1.3 * pixels / ax.bbox.height),  # `ax` shrinks
        )


def _is_below_axes(text: Text) -> bool:
    return text.get_gid() in _MOVABLE_GIDS and isinstance(text, Annotation)


def _is_unobstructed(text: Text) -> bool:
    box = get_axes_bbox(text)
    return not any(_build_overlap_counter(text)(box.p0, box.size)[:2])


def _build_overlap_counter(label: Any) -> Callable[[Any, Any], tuple[int, int, int]]:
    """Return a function (corner, size) -> overlaps of `label` with other labels, data and bands."""
    others = [other for other in _list_labels(label.axes) if other is not label]
    boxes = [get_axes_bbox(other) for other in others]
    data, bands = sample_artist_points(label.axes, [label, *others])

    def count_overlaps(corner: FloatArray, size: FloatArray) -> tuple[int, int, int]:
        box = Bbox([corner, corner + size])
        padded = box.padded(_CLEARANCE)
        return box.count_overlaps(boxes), padded.count_contains(data), padded.count_contains(bands)

    return count_overlaps


def _list_labels(ax: Axes) -> list[Any]:
    texts = [text for text in ax.texts if not _is_below_axes(text)]
    return [label for label in (*texts, ax.get_legend()) if label is not None]


def _stack_texts(ax: Axes, texts: list[Text]) -> None:
    """Stack `texts` along the top edge of `ax`, and expand the y limits to clear the data.

    The bottom edge is used if a legend is in the upper half.
    """
    legend = ax.get_legend()
    is_at_top = legend is None or get_axes_bbox(legend).intervaly.mean() < 0.5
    excess = _LINE_SPACING * sum(get_axes_bbox(text).height for text in texts) / _MAX_STACK_HEIGHT
    offset = 0.0  # in pixels
    for text in texts if is_at_top else texts[::-1]:
        text.set_fontsize(max(float(text.get_fontsize()) / max(excess, 1), MIN_FONT_SIZE))
        # An offset in inches keeps the spacing if a later layout resizes the Axes.
        inches = (-offset if is_at_top else offset) / ax.figure.dpi
        text.set(
            position=(INSET, 1 - INSET if is_at_top else INSET),
            transform=ax.transAxes + ScaledTranslation(0, inches, ax.figure.dpi_scale_trans),
            ha="left",
            va="top" if is_at_top else "bottom",
        )
        offset += text.get_window_extent().height + (_LINE_SPACING - 1) * float(text.get_fontsize())
    free_fraction = max(1 - INSET - 3 * _CLEARANCE - offset / ax.bbox.height, 0.2)
    y = sample_artist_points(ax, _list_labels(ax))[0][:, 1]
    data_fraction = np.fmax.reduce(y if is_at_top else 1 - y, initial=0.0).clip(max=1)
    if data_fraction > free_fraction:
        ratio = data_fraction / free_fraction
        fractions = [(0, 0), (0, ratio)] if is_at_top else [(0, 1 - ratio), (0, 1)]
        ax.set_ylim(*(ax.transAxes - ax.transData).transform(fractions)[:, 1], auto=None)


def get_axes_bbox(artist: Any) -> Bbox:
    """Return the bounding box of `artist`, without any leader line, in axes coordinates."""
    box = artist.get_window_extent()
    box = Text.get_window_extent(artist) if isinstance(artist, Text) else box
    return box.transformed(artist.axes.transAxes.inverted())


def sample_artist_points(ax: Axes, exclude: Sequence[Any] = ()) -> tuple[FloatArray, FloatArray]:
    """Return points that cover the data artists of `ax`, and its bands, in axes coordinates.

    The labels in `exclude` are skipped. The artists of twin Axes are included.
    """
    data, bands = [np.empty((0, 2))], [np.empty((0, 2))]
    for other_ax in dict.fromkeys([ax, *ax.figure.axes]):
        if np.array_equal(other_ax.bbox.bounds, ax.bbox.bounds):
            other_ax.get_xlim()  # applies pending autoscaling, which updates the transforms
            _collect_artist_points(other_ax, exclude, data, bands)
    to_fractions = ax.transAxes.inverted().transform
    return to_fractions(np.concatenate(data)), to_fractions(np.concatenate(bands))


def _collect_artist_points(
    ax: Axes, exclude: Sequence[Any], data: list[Any], bands: list[Any]
) -> None:
    """Append points that cover the artists of `ax`, in pixels, to `data` and `bands`."""
    for line in ax.lines:
        data.append(_interpolate_vertices(line.get_transform().transform(line.get_xydata())))
    for collection in ax.collections:
        if isinstance(collection, PathCollection):
            offsets = np.asarray(collection.get_offsets())
            data.append(collection.get_offset_transform().transform(offsets))
        else:
            outlines = [path.vertices for path in collection.get_paths()[:500]]
            kind = data if isinstance(collection, LineCollection) else bands
            kind.extend(
                _interpolate_vertices(collection.get_transform().transform(outline))
                for outline in outlines
            )
    for image in ax.images:
        pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
        if pixels.shape[2:] == (4,):  # skip transparent pixels
            fractions = (np.argwhere(pixels[..., 3] > 0)[:, ::-1] + 0.5) / pixels.shape[1::-1]
            positions = fractions * (right - left, top - bottom) + (left, bottom)
            data.append(image.get_transform().transform(positions))
    for artist in (*_list_labels(ax), *ax.patches):
        if artist not in exclude:
            (left, bottom), (right, top) = artist.get_window_extent().get_points()
            data.append(np.mgrid[left:right:12j, bottom:top:6j].reshape(2, -1).T)


def _interpolate_vertices(vertices: Any) -> FloatArray:
    """Return `vertices`, linearly interpolated to about 100 if there are fewer than 50."""
    if not 1 < len(vertices) < 50:
        return vertices
    return np.linspace(vertices[:-1], vertices[1:], 100 // len(vertices)).reshape(-1, 2)
