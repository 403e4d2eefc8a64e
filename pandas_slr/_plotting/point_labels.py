"""Text labels beside individual points, positioned to avoid overlap."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from .._columns.select import select_column
from .._data.model_data import ModelData
from .._data.weighting import convert_list_to_values
from .._formatting.text import format_value
from .._typing import FloatArray, IntArray
from .palette import get_text_box_style
from .placement import get_axes_bbox, sample_artist_points
from .points import Points
from .text import LITERAL_TEXT, wrap_text

Offset = tuple[int, int]

# Candidate label offsets from the marker, in points. Far offsets get a leader line.
_NEAR_OFFSETS = [*((dx, dy) for dy in (0, 8, -8) for dx in (5, -5)), (0, 10), (0, -10)]
_FAR_OFFSETS = [
    (dx, dy) for dy in (14, -14, 26, -26, 38, -38, 52, -52) for dx in (18, -18, 0, 40, -40)
]
_OFFSETS = _NEAR_OFFSETS + _FAR_OFFSETS
# Minimum distance of a label from the Axes frame, and from markers and other labels, in points.
_FRAME_PADDING, _LABEL_PADDING = 3, 2
# Penalties of a candidate offset, in decreasing order. Covering one data point costs 1.
_FRAME_COST, _OVERLAP_COST, _CROSSING_COST, _OCCLUSION_COST, _AMBIGUITY_COST = 1000, 300, 100, 30, 6
_DISTANCE_COST = 0.14
_LEADER_SAMPLES, _MAX_DATA_POINTS, _MAX_ITERATIONS = 24, 5_000, 5

INFLUENTIAL_LABEL_COUNT = 6
POINT_LABEL_MARGIN = 0.09  # fraction of the data range, for the labels of the outermost points


def can_label_all_points(n_points: int, data: ModelData) -> bool:
    """Return True if `n_points` labels fit in one panel: 25, or 12 in a facet."""
    return n_points <= (25 if data.options.facet is False else 12)


def draw_point_labels(ax: Axes, data: ModelData, points: Points) -> None:
    """Label `points` with the values of `point_labels`, or by default with the frame's index.

    The size and the limits of `ax` must be final, since offsets are chosen in display units.
    """
    frame, label_column = data.frame, data.options.point_labels
    names: Any = frame.index
    if label_column is not None:
        label_column = convert_list_to_values(frame, label_column)
        names = select_column(frame, "point_labels", label_column)[1].array
    artist_points = sample_artist_points(ax)[0]
    labels = [label for label in (*ax.texts, ax.get_legend()) if label is not None]
    leader = {"arrowstyle": "-", "color": mpl.rcParams["text.color"], "linewidth": 0.5}
    texts = [
        ax.annotate(
            wrap_text(format_value(names[row]), 24),
            (x, y),
            (0, 0),
            textcoords="offset points",
            fontsize="small",
            va="center",
            zorder=5,
            arrowprops=leader,
            bbox=get_text_box_style(ax, alpha=0.7),
            in_layout=False,
            **LITERAL_TEXT,
        )
        for row, x, y in zip(points.row, points.x, points.y, strict=True)
    ]
    for text, offset in zip(texts, _choose_offsets(ax, texts, artist_points, labels), strict=True):
        text.set(position=offset, ha=("right", "center", "left")[np.sign(offset[0]) + 1])
        text.arrow_patch.set_visible(offset in _FAR_OFFSETS)  # type: ignore[union-attr]


def find_largest(score: FloatArray, count: int) -> IntArray:
    """Return the sorted indices of the `count` largest positive scores, without a full sort."""
    threshold = np.sort(np.nan_to_num(score[:: len(score) // 10_000 + 1]))[-count:][:1]
    candidates = np.flatnonzero(score >= max([*threshold, 1e-300]))
    return np.sort(candidates[np.argsort(-score[candidates], kind="stable")[:count]])


def _choose_offsets(
    ax: Axes, texts: list[Any], artist_points: FloatArray, labels: list[Any]
) -> list[Offset]:
    """Choose an offset for each of `texts` that avoids the frame, `artist_points` and `labels`.

    The objective has a unary cost per offset and a pairwise cost per pair of texts. Coordinate
    descent minimizes it: each text in turn takes its cheapest offset, until none changes.
    """
    if not texts:
        return []
    # All coordinates are in points from the lower left corner of `ax`.
    size = np.array(ax.bbox.size) * 72 / ax.figure.dpi
    points = (ax.transData - ax.transAxes).transform([text.xy for text in texts]) * size
    half_size = np.array([get_axes_bbox(text).size for text in texts])[:, None] * size / 2
    offsets = np.array(_OFFSETS, np.float64)
    centers = points[:, None] + offsets + half_size * np.sign(offsets) * [1, 0]
    # The first two dimensions are (text, offset). Near offsets have no leader line.
    low, high = centers - half_size - _LABEL_PADDING / 2, centers + half_size + _LABEL_PADDING / 2
    leaders = np.linspace(points[:, None], centers, _LEADER_SAMPLES, axis=2)[:, :, 2:]
    leaders[:, : len(_NEAR_OFFSETS)] = np.nan

    is_on_frame = ((low < _FRAME_PADDING) | (high > size - _FRAME_PADDING)).any(axis=2)
    unary_cost = _FRAME_COST * is_on_frame + _DISTANCE_COST * np.hypot(*offsets.T)
    artist_points = artist_points[:: len(artist_points) // _MAX_DATA_POINTS + 1] * size
    for i in range(len(texts)):
        covered = _is_inside(artist_points, low[i, :, None] - 1, high[i, :, None] + 1).sum(axis=1)
        unary_cost[i] += np.log2(1 + covered)
        others = np.delete(points, i, axis=0)
        is_occluding = _is_inside(others, low[i, :, None] - 2, high[i, :, None] + 2).any(axis=1)
        unary_cost[i] += _OCCLUSION_COST * is_occluding + _AMBIGUITY_COST * _is_leader_near(
            leaders[i], others
        )
    for label in labels:
        corners = get_axes_bbox(label).get_points() * size
        unary_cost += _OVERLAP_COST * ((low < corners[1]) & (high > corners[0])).all(axis=2)

    def compute_costs(i: int, chosen: dict[int, int]) -> FloatArray:
        """Return the cost of each offset for text `i`, given the `chosen` offsets of the others."""
        total: FloatArray = unary_cost[i].copy()
        for j, offset_index in chosen.items():
            if j != i:
                box, leader = (
                    (low[j, offset_index], high[j, offset_index]),
                    leaders[j, offset_index],
                )
                total += _OVERLAP_COST * ((low[i] < box[1]) & (high[i] > box[0])).all(axis=1)
                total += _CROSSING_COST * _is_inside(leaders[i], *box).any(axis=1)
                if offset_index >= len(_NEAR_OFFSETS):
                    crossed = _is_inside(leader, low[i, :, None], high[i, :, None]).any(axis=1)
                    total += _CROSSING_COST * crossed + _AMBIGUITY_COST * _is_leader_near(
                        leaders[i], leader
                    )
        return total

    chosen: dict[int, int] = {}
    # Texts in dense regions go first, since they have the fewest low-cost offsets.
    order = np.argsort(-unary_cost[:, : len(_NEAR_OFFSETS)].mean(axis=1), kind="stable")
    for _ in range(_MAX_ITERATIONS):
        previous = dict(chosen)
        for i in order:
            chosen[i] = int(compute_costs(i, chosen).argmin())
        if chosen == previous:
            break
    return [_OFFSETS[chosen[i]] for i in range(len(texts))]


def _is_inside(points: FloatArray, low: FloatArray, high: FloatArray) -> Any:
    return ((points > low) & (points < high)).all(axis=-1)


def _is_leader_near(leaders: FloatArray, points: FloatArray) -> Any:
    """Return a mask of the `leaders` within 2.5 of any of `points` in both coordinates."""
    return _is_inside(leaders[:, :, None], points - 2.5, points + 2.5).any(axis=(1, 2))
