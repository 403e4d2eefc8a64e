"""Fit many short responses to one x. The inner loops run over responses, so that they use SIMD."""

from __future__ import annotations

from .._jit.dispatcher import VectorKernel, register_inline, to_unsigned
from .._jit.vectorization import vector_range, where
from .._typing import FloatArray
from .block_sums import (
    SUMS_SIZE,
    ZERO_SUMS,
    BlockSums,
    combine_sums,
    compute_unchecked_terms,
    is_finite,
    is_well_conditioned,
    load_sums,
    merge_block_sums,
    store_sums,
)
from .rows import Rows, is_used, read_row
from .sufficient_stats import N, SufficientStats, extract_line, load_stats, store_stats

TILE_SIZE = 256
SCRATCH_SHAPE = (SUMS_SIZE, TILE_SIZE + 8)  # the padding avoids cache set conflicts
_NEAR_UNDERFLOW = 1e-290


@VectorKernel
def fit_response_matrix(
    rows: Rows, responses: FloatArray, scratch: FloatArray, out: FloatArray
) -> None:
    """Fit each column of `responses` in two passes: for a reference line, and about that line.

    Parameters
    ----------
    rows : Rows of length n_rows, at most `MAX_BLOCK_SIZE`
        `rows.y` is ignored in favour of `responses`.
    responses : float64 array of shape (n_rows, n_responses)
    scratch : float64 array of shape SCRATCH_SHAPE
    out : float64 array of shape (STATS_SIZE, n_responses)
        Holds the initial reference lines, and receives the statistics. n is -1 for a response that
        is ill-conditioned or degenerate, which must be refitted by `accumulate_runs`.
    """
    n_rows, n_responses = responses.shape
    for first in range(0, n_responses, TILE_SIZE):
        count = min(TILE_SIZE, n_responses - first)
        for _ in range(2):
            for j in vector_range(0, count):
                store_sums(scratch, 0, j, ZERO_SUMS)
            for i in range(0, n_rows, 4):
                for j in vector_range(0, count):
                    line, sums = load_stats(out, first + j), load_sums(scratch, 0, j)
                    # Four rows at a time, so that the sums are loaded and stored less often.
                    sums = _add_row(sums, line, rows, responses, i, first + j)
                    sums = _add_row(sums, line, rows, responses, i + 1, first + j)
                    sums = _add_row(sums, line, rows, responses, i + 2, first + j)
                    sums = _add_row(sums, line, rows, responses, i + 3, first + j)
                    store_sums(scratch, 0, j, sums)
            for j in vector_range(0, count):
                line = extract_line(load_stats(out, first + j))
                store_stats(out, first + j, merge_block_sums(line, load_sums(scratch, 0, j)))
        for j in vector_range(0, count):
            stats = load_stats(out, first + j)
            is_accurate = is_well_conditioned(stats, load_sums(scratch, 0, j)) & is_finite(stats)
            has_variance = (stats.sxx > _NEAR_UNDERFLOW) & (stats.sse > _NEAR_UNDERFLOW)
            out[N, to_unsigned(first + j)] = where(is_accurate & has_variance, stats.n, -1.0)


@register_inline
def _add_row(
    sums: BlockSums, line: SufficientStats, rows: Rows, responses: FloatArray, i: int, column: int
) -> BlockSums:
    """Return `sums` plus the terms of `responses[i, column]` about `line`.

    `sums` is returned unchanged if the row is unused or `i >= len(responses)`.
    """
    index = min(i, len(responses) - 1)
    x, x_lo, _, _, weight = read_row(rows, index)
    row = x, x_lo, responses[to_unsigned(index), to_unsigned(column)], -0.0, weight
    updated = combine_sums(sums, compute_unchecked_terms(line, row))
    return where(is_used(row) & (i == index), updated, sums)
