"""The lowest-frequency cosine coefficients of each group's, or each level's, time series.

A level's series is 0 outside its rows, so a full transform of every level would cost
n_levels × n_periods. Long series are instead cut into about one block per cosine. With
(t + ½)/n = (b + ½ + u/2)/B, where b is the block and |u| ≤ 1, Taylor's series gives

    cos(πk(t + ½)/n) = Σₚ (zu)ᵖ/p! · cos(πk(b + ½)/B + pπ/2),  z = πk/2B,

so one pass sums the powers of u in each block, and only transforms of length B remain.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._columns.column import Indexer
from ..._grouping.segments import Segments
from ..._grouping.totals import sum_by_code
from ..._jit.dispatcher import VectorKernel, to_read_only, to_unsigned
from ..._jit.parallel import split_chunks
from ..._jit.vectorization import add_at, vector_range
from ..._typing import FloatArray, IntArray

# Since z < π/2, the first omitted term is below 4e-15.
_N_TAYLOR_TERMS = 20
# A transform costs about this many additions for each entry.
_TRANSFORM_COST = 8
_MAX_CHUNK_ENTRIES = 4_000_000


class NestedCodes(NamedTuple):
    """The periods or the levels of the groups in a batch, numbered consecutively by group."""

    codes: IntArray  # (n_rows,)
    offsets: IntArray  # (n_groups + 1,): first code of each group

    def sum(self, values: FloatArray) -> FloatArray:
        """Sum the rows' `values` by code. The codes must be sorted, as periods are."""
        size = self.offsets[-1]
        return values if size == len(values) else sum_by_code(self.codes, values, size)


def count_cosines(n_periods: FloatArray | int) -> FloatArray:
    """Return the number of cosines, max(2, floor(0.4 · `n_periods`^(2/3)))."""
    # The offset keeps 0.4 * 125**(2/3), which is 10, from rounding down to 9.
    return np.maximum(np.floor(0.4 * n_periods ** (2 / 3) + 1e-9), 2.0)


def _iter_series_lengths(offsets: IntArray) -> Iterator[tuple[IntArray, int, int]]:
    """Yield the groups of each series length in `offsets`, that length, and its cosine count."""
    lengths = np.diff(offsets)
    for length in np.unique(lengths).tolist():
        yield np.flatnonzero(lengths == length), length, int(min(count_cosines(length), length - 1))


def iter_group_transforms(
    offsets: IntArray, values: FloatArray
) -> Iterator[tuple[IntArray, int, FloatArray]]:
    """Yield the groups of each series length, their cosine count and the DCT of their `values`.

    `values` has shape (n_periods,), and each DCT has shape (n_groups, length).
    """
    from scipy.fft import dct  # slow to import

    for groups, length, n_cosines in _iter_series_lengths(offsets):
        series = values[_concatenate_ranges(offsets, groups)].reshape(-1, length)
        yield groups, n_cosines, dct(series, norm="ortho")


def iter_level_transforms(
    segments: Segments, periods: NestedCodes, levels: NestedCodes, values: FloatArray
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield level codes, and the coefficients of their `values`, of shape (n_levels, n_cosines).

    `segments` holds each group's rows, and `values` has shape (n_rows,). The coefficients are those
    of the orthonormal DCT, from frequency 1.
    """
    from scipy.fft import next_fast_len

    all_codes = np.arange(levels.offsets[-1])
    if len(all_codes) == segments.n_segments:
        sums = periods.sum(values)
        for groups, n_cosines, coefficients in iter_group_transforms(periods.offsets, sums):
            yield groups, coefficients[:, 1 : n_cosines + 1]
        return
    for groups, length, n_cosines in _iter_series_lengths(periods.offsets):
        rows = _concatenate_ranges(segments.offsets, groups)
        codes = all_codes[_concatenate_ranges(levels.offsets, groups)]
        positions = periods.codes[rows] - np.repeat(periods.offsets[groups], segments.sizes[groups])
        series = levels.codes if isinstance(rows, slice) else codes.searchsorted(levels.codes[rows])
        n_blocks, n_terms = next_fast_len(n_cosines + 1, real=True), _N_TAYLOR_TERMS
        if n_terms * (n_blocks + len(series) / len(codes) / _TRANSFORM_COST) > length:
            n_blocks, n_terms = length, 1  # then u is 0
        chunk_size = max(_MAX_CHUNK_ENTRIES // (n_blocks * n_terms), 1)
        for chunk in split_chunks(slice(0, len(codes)), chunk_size):
            mask: Indexer = slice(None)
            if len(codes) > chunk_size:
                mask = np.flatnonzero((series >= chunk.start) & (series < chunk.stop))
            inputs = values[rows][mask], series[mask] - chunk.start, positions[mask]
            moments = np.zeros((chunk.stop - chunk.start, n_blocks, n_terms))
            cost = len(values) * n_terms // 4
            _sum_block_moments(*map(to_read_only, inputs), length, moments, estimated_cost=cost)
            yield codes[chunk], _transform_moments(moments, n_cosines) / math.sqrt(2 * length)


def _concatenate_ranges(offsets: IntArray, groups: IntArray) -> Indexer:
    """Return the indexer of the ranges `offsets[g]:offsets[g + 1]` of the sorted `groups`."""
    if len(groups) == len(offsets) - 1:
        return slice(None)
    selected = Segments.from_sizes(offsets[groups + 1] - offsets[groups])
    return np.arange(selected.n_rows) + selected.repeat(offsets[groups] - selected.starts)


def _transform_moments(moments: FloatArray, n_cosines: int) -> FloatArray:
    """Sum the module's series, times 2, from `moments` of shape (n_series, n_blocks, n_terms)."""
    from scipy.fft import dct, dst

    _, n_blocks, n_terms = moments.shape
    powers, z = np.arange(n_terms), np.pi / (2 * n_blocks) * np.arange(1, n_cosines + 1)
    # cos(θ + pπ/2) is cos θ, −sin θ, −cos θ and sin θ in turn.
    ratios = np.where(powers > 0, z[:, None] * (-1.0) ** powers / np.maximum(powers, 1), 1.0)
    factors = np.cumprod(ratios, axis=1)
    cosines = dct(moments[..., ::2], axis=1)[:, 1 : n_cosines + 1]
    sines = dst(moments[..., 1::2], axis=1)[:, :n_cosines]
    return np.einsum("skp,kp->sk", cosines, factors[:, ::2]) + np.einsum(
        "skp,kp->sk", sines, factors[:, 1::2]
    )


@VectorKernel
def _sum_block_moments(
    values: FloatArray, series: IntArray, positions: IntArray, length: int, moments: FloatArray
) -> None:
    """Add each value times uᵖ to `moments`, of shape (n_series, n_blocks, n_terms).

    `values`, `series` and `positions` have shape (n_rows,). `positions` is in range(`length`).
    """
    n_blocks = moments.shape[1]
    for i in vector_range(0, len(values)):
        index = to_unsigned(i)
        numerator = (2 * positions[index] + 1) * n_blocks
        block = numerator // (2 * length)
        u = (numerator - (2 * block + 1) * length) / length
        term = values[index]
        for power in range(moments.shape[2]):
            add_at(moments, (to_unsigned(series[index]), to_unsigned(block), power), term)
            term = term * u
