"""A linear-probing hash table of integers or Arrow strings.

Unlike pandas' hash tables, a filled table can be read by all threads concurrently.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jit.dispatcher import NoAllocKernel, register_inline, to_unsigned
from .._jit.intrinsics import load_word
from .._typing import IntArray

Int32Array = NDArray[np.int32]

EMPTY_SLOT = -1
_GOLDEN_RATIO = -0x61C8864680B583EB  # 2**64 / phi, as an int64


class KeyBuffers(NamedTuple):
    """Integers in `values`; or strings, the i-th being `string_data[values[i]:values[i + 1]]`.

    `string_data` has eight bytes of padding at its end.
    """

    values: IntArray
    string_data: NDArray[np.uint8] | None = None


@register_inline
def _mix_bits(bits: int) -> int:
    """Apply Fibonacci hashing (Knuth, TAOCP 6.4), after XOR-folding the high half of `bits`."""
    return (bits ^ (bits >> 32)) * _GOLDEN_RATIO


@register_inline
def compute_initial_slot(bits: int, size: int) -> int:
    """Return the first slot to probe: 31 bits of the hash of `bits`, scaled to `size`."""
    return (((_mix_bits(bits) >> 33) & 0x7FFFFFFF) * size) >> 31


@register_inline
def _read_fingerprint(
    values: IntArray, string_data: NDArray[np.uint8] | None, index: int
) -> tuple[int, int, int]:
    """Return the length, first 8 bytes and last 8 bytes of key `index`; (0, 0, key) for an int.

    For keys of up to 16 bytes, equal fingerprints imply equal keys.
    """
    start = values[to_unsigned(index)]
    if string_data is None:
        return 0, 0, start
    length = values[to_unsigned(index + 1)] - start
    if length >= 8:
        return length, load_word(string_data, start), load_word(string_data, start + length - 8)
    return length, 0, load_word(string_data, start) & ((1 << 8 * length) - 1)


@register_inline
def _read_inner_word(
    values: IntArray, string_data: NDArray[np.uint8] | None, index: int, byte_offset: int
) -> int:
    """Return the 8 bytes of string `index` at `byte_offset`, or 0 if `string_data` is None."""
    if string_data is None:
        return 0
    return load_word(string_data, values[to_unsigned(index)] + byte_offset)


@NoAllocKernel
def probe_hash_table(
    keys: KeyBuffers, table_keys: KeyBuffers, table: Int32Array, insert: bool, out: Int32Array
) -> int:
    """Look up `keys` in `table`, and return the number that are absent.

    Parameters
    ----------
    keys : KeyBuffers of n_rows keys
    table_keys : KeyBuffers
        The keys that `table` indexes.
    table : int32 array of shape (n_slots,)
        Indices into `table_keys`, or `EMPTY_SLOT`.
    insert : bool
        Whether to insert absent keys. To fill `table`, pass True with `table_keys` as `keys`.
    out : int32 array of shape (n_rows,)
        Receives each key's index in `table_keys`, or -1.
    """
    n_absent = 0
    for i in range(len(out)):
        length, first, last = fingerprint = _read_fingerprint(keys.values, keys.string_data, i)
        bits, byte_offset = _mix_bits(first + length), 8
        while byte_offset < length - 8:
            word = _read_inner_word(keys.values, keys.string_data, i, byte_offset)
            bits, byte_offset = _mix_bits(bits ^ word), byte_offset + 8
        slot = compute_initial_slot(bits ^ last, len(table))
        entry = table[to_unsigned(slot)]
        while entry != EMPTY_SLOT:
            entry_fingerprint = _read_fingerprint(table_keys.values, table_keys.string_data, entry)
            is_equal, byte_offset = entry_fingerprint == fingerprint, 8
            while is_equal and byte_offset < length - 8:
                word = _read_inner_word(
                    table_keys.values, table_keys.string_data, entry, byte_offset
                )
                is_equal = word == _read_inner_word(keys.values, keys.string_data, i, byte_offset)
                byte_offset += 8
            if is_equal:
                break
            slot = slot + 1 if slot + 1 < len(table) else 0
            entry = table[to_unsigned(slot)]
        out[i] = entry
        if entry == EMPTY_SLOT:
            n_absent += 1
            if insert:
                table[slot] = i
    return n_absent
