"""Python implementations of the compiler intrinsics that `numba_backend.py` defines."""

from __future__ import annotations

import operator
from typing import Any


def to_unsigned(index: int) -> int:
    """Cast a non-negative `index` to unsigned, so compiled code omits the wraparound check."""
    return index


def add_reassociated(total: float, term: float) -> float:
    """Return `total + term`, allowing the compiler to reassociate the sum for SIMD.

    This changes the last bits, so it is allowed only at or above `ALWAYS_COMPILE_COST`.
    """
    return total + (term.sum() if hasattr(term, "sum") else term)


def load_word(text: Any, start: int) -> int:
    """Load the 8 bytes of the uint8 array `text` at `start` as a little-endian int64."""
    return text[start : start + 8].view("<i8")[0]


def add_if_below(table: Any, row: int, terms: tuple[float, ...], limits: tuple[float, ...]) -> bool:
    """Add `terms` to the last columns of `table[row]` if every sum is below its limit.

    Parameters
    ----------
    table : C-contiguous float64 array of shape (n_records, 16)
        Updated in place. Compiled code treats a row's last 8 columns as one SIMD vector.
    row : int
    terms, limits : tuple of at most 8 floats

    Returns
    -------
    bool
        True if the terms were added.
    """
    cells = table[row, -len(terms) :]
    updated = cells + terms
    if all(map(operator.lt, updated.tolist(), limits)):
        cells[:] = updated
        return True
    return False


def prefetch(array: Any, index: int, offset: int) -> None:
    """Prefetch the memory `offset` bytes after `array[index]`. `index` may be out of bounds."""
