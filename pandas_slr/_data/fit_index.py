"""The index of a call's fits, and all conversions between flat indices and coordinates."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._columns.scale import Scale
from .._grouping.cells import CellGrouping, Cells
from .._grouping.groups import Labels
from .._typing import IntArray

Indices = TypeVar("Indices", int, IntArray)


class FitIndex(NamedTuple):
    """The coordinates of a call's fits, which are stored in C order of (group, x, y, quantile).

    A *pair* is the flat index of (x, y). An *offset* is the index of a fit within its group. The
    two are equal unless there are several `quantiles`. The same class indexes lines, with one
    "group" for each fixed-effect level.
    """

    labels: Labels
    x_names: Sequence[Hashable]
    y_names: Sequence[Hashable]
    x_scales: Sequence[Scale]
    y_scale: Scale
    # Empty unless the option `quantile` is a list.
    quantiles: Sequence[float] = ()

    @property
    def predictors(self) -> Sequence[Hashable]:
        return list(map(Scale.format_name, self.x_scales, self.x_names))

    @property
    def responses(self) -> Sequence[Hashable]:
        if not self.y_scale.log_base:
            return self.y_names
        return list(map(self.y_scale.format_name, self.y_names))

    @property
    def n_pairs(self) -> int:
        return len(self.x_names) * len(self.y_names)

    @property
    def fits_per_pair(self) -> int:
        return len(self.quantiles) or 1

    @property
    def fits_per_group(self) -> int:
        return self.n_pairs * self.fits_per_pair

    @property
    def n_fits(self) -> int:
        return self.labels.size * self.fits_per_group

    def ravel(self, groups: Indices, offset: int) -> Indices:
        """Return the flat index of the fit at `offset` in each of `groups`."""
        stride = self.fits_per_group
        return groups if stride == 1 else groups * stride + offset

    def unravel_pair(self, pairs: Indices) -> tuple[Indices, Indices]:
        """Return the x index and the y index of each of `pairs`."""
        return pairs // len(self.y_names), pairs % len(self.y_names)

    def get_group(self, fit_indices: Indices) -> Indices:
        """Return the group index of each of `fit_indices`."""
        return fit_indices // self.fits_per_group

    def get_offset(self, fit_indices: Indices) -> Indices:
        """Return the index within its group of each of `fit_indices`."""
        return fit_indices % self.fits_per_group

    def get_pair(self, fit_indices: Indices) -> Indices:
        """Return the pair index of each of `fit_indices`."""
        return fit_indices // self.fits_per_pair % self.n_pairs

    def get_x(self, fit_indices: Indices) -> Indices:
        """Return the index into `x_names` of each of `fit_indices`."""
        return self.get_pair(fit_indices) // len(self.y_names)

    def get_y(self, fit_indices: Indices) -> Indices:
        """Return the index into `y_names` of each of `fit_indices`."""
        return self.get_pair(fit_indices) % len(self.y_names)

    def get_quantile_index(self, fit_indices: Indices) -> Indices:
        """Return the index into `quantiles` of each of `fit_indices`."""
        return fit_indices % self.fits_per_pair

    def select_offset(self, offset: int) -> slice:
        """Return the slice of a per-fit array that holds the fit at `offset` of every group."""
        return slice(offset, None, self.fits_per_group)

    def expand_groups(self, groups: IntArray) -> IntArray:
        """Return the flat indices of all fits of `groups`, group by group."""
        stride = self.fits_per_group
        return groups if stride == 1 else (groups[:, None] * stride + np.arange(stride)).ravel()

    def unravel_groups(self, values: Any) -> Any:
        """Copy `values` from shape (n_fits,) to shape (fits_per_group, n_groups)."""
        return values.reshape(self.labels.size, self.fits_per_group).T.copy()

    def ravel_groups(self, values: Any) -> Any:
        """Flatten `values` from shape (..., fits_per_group, n_groups) to shape (..., n_fits)."""
        return values.swapaxes(-1, -2).reshape(*values.shape[:-2], self.n_fits)

    def broadcast_groups(self, values: Any) -> Any:
        """Repeat `values` from shape (..., n_groups) to shape (..., n_fits)."""
        return np.repeat(values, self.fits_per_group, axis=-1)

    def broadcast_x(self, values: Any) -> Any:
        """Repeat `values` from shape (n_x,) to shape (n_fits,)."""
        return np.tile(np.repeat(values, len(self.y_names) * self.fits_per_pair), self.labels.size)

    def broadcast_quantiles(self, values: Any) -> Any:
        """Repeat `values` from shape (fits_per_pair,) to shape (n_fits,)."""
        return np.tile(values, self.labels.size * self.n_pairs)

    def get_x_scale_attribute(self, attribute: str) -> Any:
        """Return `attribute` of each fit's x scale, or a scalar if there is only one x."""
        values = [getattr(scale, attribute) for scale in self.x_scales]
        return values[0] if len(values) == 1 else self.broadcast_x(values)


def build_level_labels(groups: Labels, cells: Cells, levels: CellGrouping) -> Labels:
    """Return the labels of `levels`: the keys of `groups`, followed by `cells.within`."""
    assert cells.within
    group_labels = groups.take(levels.group)
    return Labels(
        group_labels.size,
        [*group_labels.keys, cells.within.key],
        [*group_labels.values, levels.values],
    )
