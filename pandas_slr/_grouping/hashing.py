"""Multithreaded hash-based factorization of one array."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._jit.dispatcher import to_read_only
from .._jit.parallel import CHUNK_SIZE, map_chunks, split_range, thread_map
from .._kernels.hashing import EMPTY_SLOT, KeyBuffers, probe_hash_table

_SLOTS_PER_VALUE = 16  # a low load factor keeps collisions and branch mispredictions rare


class Factorization(NamedTuple):
    """Row i has the value `uniques[codes[i]]`. `uniques` may hold duplicates and NaN."""

    codes: NDArray[Any]
    uniques: pd.Series[Any]


def factorize(values: Any) -> Factorization:
    """Return the codes and uniques of `values`, a NumPy array or a pandas extension array."""
    if len(values) <= 4 * CHUNK_SIZE:
        return _factorize_with_pandas(values)
    is_numpy = isinstance(values, np.ndarray)
    if is_numpy and values.dtype.kind in "fmMu" and values.itemsize == 8:
        # Hashed by bit pattern, so equal values such as 0.0 and -0.0 can give duplicate uniques.
        codes, bits = _factorize_with_sampled_table(values.view(np.int64))
        return Factorization(codes, pd.Series(bits.to_numpy().view(values.dtype)))
    if (is_numpy and values.dtype.kind in "iu") or _is_arrow_string(values):
        return _factorize_with_sampled_table(values)
    return _factorize_with_pandas(values)


def _factorize_with_pandas(values: Any) -> Factorization:
    """Run `pd.factorize` on one range of `values` per thread, giving each disjoint codes."""
    row_ranges = split_range(len(values), len(values) // 4)
    codes = np.empty(len(values), np.min_scalar_type(-len(values) - len(row_ranges) - 1))

    def factorize_range(row_range: slice) -> pd.Series[Any]:
        local_codes, distinct_values = pd.factorize(values[row_range])
        codes[row_range] = local_codes
        uniques = pd.Series(distinct_values, dtype=values.dtype)
        if len(local_codes) and local_codes.min() < 0:
            codes[row_range] += 1
            missing = pd.Series(values[row_range][local_codes.argmin() :][:1], dtype=values.dtype)
            uniques = _concat_uniques([missing, uniques])
        return uniques

    range_uniques = thread_map(factorize_range, row_ranges)
    for row_range, start in zip(
        row_ranges[1:],
        np.cumsum([len(uniques_part) for uniques_part in range_uniques]),
        strict=False,
    ):
        codes[row_range] += start
    return Factorization(codes, _concat_uniques(range_uniques))


def _concat_uniques(range_uniques: list[pd.Series[Any]]) -> pd.Series[Any]:
    return (
        range_uniques[0] if len(range_uniques) == 1 else pd.concat(range_uniques, ignore_index=True)
    )


def _factorize_with_sampled_table(values: Any) -> Factorization:
    """Factorize `values` with a hash table of sampled uniques that all threads share read-only.

    Values that are absent from the sample are then factorized by pandas.
    """
    n_rows = len(values)
    sampled = _sample_uniques(values)
    if sampled is None:
        return _factorize_with_pandas(values)
    codes, sampled_keys = np.empty(n_rows, np.int32), _to_key_buffers(sampled.values)
    table = np.full(_SLOTS_PER_VALUE * len(sampled), EMPTY_SLOT, np.int32)
    probe_hash_table(
        sampled_keys, sampled_keys, table, True, codes[: len(sampled)], estimated_cost=n_rows
    )

    def probe_chunk(chunk: slice) -> bool:
        """Write the codes of `chunk`, and return True if any is -1."""
        chunk_values = values[chunk]
        n_absent = probe_hash_table(
            _to_key_buffers(chunk_values),
            sampled_keys,
            table,
            False,
            codes[chunk],
            estimated_cost=n_rows,
        )
        if not isinstance(chunk_values, np.ndarray) and chunk_values.__arrow_array__().null_count:
            codes[chunk][chunk_values.isna()] = -1  # a null has the buffers of ""
            return True
        return n_absent > 0

    if not any(map_chunks(probe_chunk, n_rows)):
        return Factorization(codes, sampled)
    rows = np.flatnonzero(codes < 0)
    remainder = _factorize_with_pandas(values[rows])
    codes[rows] = remainder.codes.astype(np.int32) + len(sampled)
    return Factorization(codes, _concat_uniques([sampled, remainder.uniques]))


def _sample_uniques(values: Any) -> pd.Series[Any] | None:
    """Return the sorted, non-missing uniques of a sample of `values`.

    Return None if there are none, or if `CHUNK_SIZE` sampled rows have `CHUNK_SIZE // 2` or more.
    """
    for size, max_unique_count in (
        (CHUNK_SIZE // 30, CHUNK_SIZE // 300),
        (CHUNK_SIZE, CHUNK_SIZE // 2),
    ):
        # Jittered, because a fixed stride can alias with the period of a panel.
        step = len(values) // size
        jitter = np.random.default_rng(0).integers(0, step, size)
        rows = np.arange(size, dtype=np.int64) * step + jitter
        sampled = pd.Series(pd.unique(values[rows])).dropna()
        if 0 < len(sampled) < max_unique_count:
            return sampled.sort_values()
    return None


def _is_arrow_string(values: Any) -> bool:
    is_arrow = isinstance(values, pd.arrays.ArrowExtensionArray)
    return is_arrow and str(values.__arrow_array__().type) in ("string", "large_string")


def _to_key_buffers(values: Any) -> KeyBuffers:
    """Return the integers or Arrow strings `values` as `KeyBuffers`, without a copy if possible."""
    if isinstance(values, np.ndarray):
        return KeyBuffers(to_read_only(values.astype(np.int64, copy=False)))
    chunks = values.__arrow_array__()
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    _, offsets, string_data = array.buffers()
    offsets = np.frombuffer(offsets, np.int32 if array.type == "string" else np.int64)
    offsets = offsets[array.offset : array.offset + len(array) + 1].astype(np.int64, copy=False)
    string_data, first, last = np.frombuffer(string_data or b"", np.uint8), offsets[0], offsets[-1]
    if len(string_data) < last + 8:  # the kernel reads eight bytes at a time
        string_data, offsets = (
            np.append(string_data[first:last], np.zeros(8, np.uint8)),
            offsets - first,
        )
    return KeyBuffers(to_read_only(offsets), to_read_only(string_data))
