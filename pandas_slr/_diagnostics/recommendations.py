"""The records of the recommender, and the text of an option update."""

from __future__ import annotations

import math
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._columns.variables import ResolvedColumn
from .._typing import IntArray
from .refit import OptionUpdate

# With fewer clusters, a clustered standard error has too few degrees of freedom to recommend.
MIN_CLUSTERS = 6
# One fit in twenty is flagged by chance. A finding for the whole call needs over twice that.
MIN_FIT_FRACTION = 0.1


class RecommendationKind(IntEnum):
    """What a recommendation addresses. Code branches on this, never on the text."""

    NONE = 0
    LOG_TRANSFORM = auto()
    CLUSTER = auto()
    STRUCTURE = auto()  # fixed effects or clusters from the frame's other columns
    SHARED_TIMES = auto()
    SEASON = auto()
    LEVEL_SHIFT = auto()
    TIME_SERIES = auto()
    OUTLIERS = auto()
    HETEROSKEDASTICITY = auto()
    MESSAGE = auto()  # any other text without an update


class Recommendation(NamedTuple):
    """An option update and its text, or a message alone if no option helps."""

    kind: RecommendationKind
    text: str
    update: OptionUpdate | None = None

    @classmethod
    def from_update(cls, kind: RecommendationKind, update: OptionUpdate) -> Recommendation:
        """Recommend `update`. The text is empty if one of its values has no Python literal."""
        literals = {name: format_literal(value) for name, value in update.items()}
        if None in literals.values():
            return cls(kind, "", update)
        return cls(kind, "try " + ", ".join(f"{k}={v}" for k, v in literals.items()), update)


class Recommendations(NamedTuple):
    """The fields of each fit's `Recommendation`, as arrays of shape (n_fits,)."""

    kind: IntArray
    text: NDArray[np.object_]
    update: NDArray[np.object_]

    @classmethod
    def make_empty(cls, n_fits: int) -> Recommendations:
        return cls(np.zeros(n_fits, np.int64), np.full(n_fits, "", object), np.full(n_fits, None))

    def assign(self, mask: Any, recommendation: Recommendation) -> None:
        """Set the fits in `mask` to `recommendation`, in place."""
        self.kind[mask], self.text[mask], self.update[mask] = recommendation

    def get_recommendation(self, index: int) -> Recommendation:
        kind = RecommendationKind(self.kind[index])
        return Recommendation(kind, self.text[index], self.update[index])


def format_literal(value: Any) -> str | None:
    """Return the Python literal of `value`, a label or list of labels, or None if it has none."""
    if isinstance(value, ResolvedColumn):  # an argument that Dask has evaluated
        return None if value.is_derived else format_literal(value.name)
    if isinstance(value, np.str_ | np.bool_ | np.number) and not isinstance(value, np.timedelta64):
        value = value.item()
    if type(value) is str:
        text = repr(value)
        return text if '"' in value or "'" in value else f'"{text[1:-1]}"'
    if type(value) in (bool, int, bytes) or (type(value) is float and math.isfinite(value)):
        return repr(value)
    if not isinstance(value, list | tuple):
        return None
    items = [text for text in map(format_literal, value) if text is not None]
    if len(items) < len(value):
        return None
    if isinstance(value, list):
        return f"[{', '.join(items)}]"
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
