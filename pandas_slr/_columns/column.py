"""A column in its original storage, converted to float64 one chunk at a time."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._jit.dispatcher import to_read_only
from .._typing import BoolArray, FloatArray, IntArray

MAX_EXACT_INTEGER = 2**53
NAT = np.iinfo(np.int64).min
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

Indexer = slice | IntArray


class TimeDtype(NamedTuple):
    """The dtype of a time-like column: int64 counts of `unit`, as durations or since 1970 UTC."""

    unit: str
    tz: dt.tzinfo | None
    is_duration: bool
    # Set for Periods, which are stored as their int64 start times.
    period_dtype: Any = None

    @property
    def resolution_ns(self) -> int:
        """The length of `unit` in nanoseconds."""
        return NANOSECONDS[self.unit]


class Column(NamedTuple):
    """A NumPy array of any numeric dtype, with the metadata needed to read it exactly."""

    name: Hashable
    values: NDArray[Any]
    # Mask of missing rows, in addition to those containing NaN or NaT.
    missing: BoolArray | None = None
    # Low part of a double-double, for numbers that float64 cannot represent exactly.
    values_lo: FloatArray | None = None
    time_dtype: TimeDtype | None = None
    # True for an object column with only missing values, which may be numeric or time-like.
    is_all_missing: bool = False
    # If not 0, the values are read as their logarithms to this base.
    log_base: float = 0.0

    def cast_all_missing_to_time(self) -> Column:
        """Convert an all-missing object column to NaT; return any other column unchanged."""
        if not self.is_all_missing:
            return self
        return Column(
            self.name, np.full(len(self.values), NAT), time_dtype=TimeDtype("us", None, False)
        )

    def read(self, indexer: Indexer) -> tuple[FloatArray, FloatArray | None]:
        """Return the rows `indexer` as float64 (NaN where missing), and their low parts or None.

        Contiguous float64 is not copied; other storage is copied only for the requested rows. All
        input to fits and predictions is read by this method.
        """
        stored = gather(self.values, indexer)
        missing = None if self.missing is None else self.missing[indexer]
        values_lo = None if self.values_lo is None else self.values_lo[indexer]
        is_wide = False
        if stored.dtype.kind in "iu" and stored.itemsize == 8 and stored.size:
            smallest = int(stored.min())
            if self.time_dtype and smallest == NAT:
                missing = stored == NAT if missing is None else missing | (stored == NAT)
                stored = np.where(missing, 0, stored)
                smallest = int(stored.min())
            is_wide = max(-smallest, int(stored.max())) > MAX_EXACT_INTEGER
        if is_wide:
            values_hi, values_lo = _split_integers(stored, 1)
        else:
            values_hi = stored.astype(np.float64, copy=missing is not None)
        if missing is not None:
            np.putmask(values_hi, missing, np.nan)
        if self.log_base:
            values_hi, values_lo = compute_log(values_hi, self.log_base), None
        return to_read_only(values_hi), None if values_lo is None else to_read_only(values_lo)

    @property
    def is_zero_copy(self) -> bool:
        """Whether `read` returns a view of `values`."""
        values = self.values
        return (
            values.dtype == np.float64
            and values.flags.c_contiguous
            and self.missing is None
            and not self.log_base
        )

    def convert_resolution(self, time_dtype: TimeDtype | None) -> Column:
        """Convert `values` to the resolution of `time_dtype`, as double-doubles."""
        if self.time_dtype is None or time_dtype is None or self.time_dtype.unit == time_dtype.unit:
            return self
        if self.time_dtype.resolution_ns > time_dtype.resolution_ns:
            values_hi, values_lo = _split_integers(
                self.values, self.time_dtype.resolution_ns // time_dtype.resolution_ns
            )
        else:
            ratio = time_dtype.resolution_ns // self.time_dtype.resolution_ns
            quotient, remainder = np.divmod(self.values, ratio)
            values_hi, values_lo = _split_integers(quotient, 1)
            values_lo += remainder / ratio
        return Column(self.name, values_hi, self.is_missing(), values_lo, time_dtype)

    def is_missing(self, indexer: Indexer = slice(None)) -> BoolArray:
        values = self.values[indexer]
        has_int_times = self.time_dtype is not None and values.dtype.kind == "i"
        missing: BoolArray = values == NAT if has_int_times else values != values
        return missing if self.missing is None else missing | self.missing[indexer]


def gather(values: NDArray[Any], indexer: Any) -> NDArray[Any]:
    """Return `values[indexer]`. Integer indices must be non-negative and in range.

    `take` is faster than indexing, but it copies a non-contiguous array in full.
    """
    use_take = isinstance(indexer, np.ndarray) and values.flags.c_contiguous
    return values.take(indexer, mode="clip") if use_take else values[indexer]


def compute_log(values: FloatArray, base: float) -> FloatArray:
    """Return log to `base`; -inf for `values` <= 0, because NaN would denote a missing value."""
    function = {10.0: np.log10, 2.0: np.log2}.get(base, np.log)
    logs = function(values)
    if not values.min(initial=1.0) > 0:
        logs[values < 0] = -np.inf
    if function is np.log and base != math.e:
        logs /= math.log(base)
    return logs


def _split_integers(integers: NDArray[Any], factor: int) -> tuple[FloatArray, FloatArray]:
    """Return `integers * factor` as the high and low parts of a double-double; `factor` <= 1e9."""
    low_bits = integers & integers.dtype.type(0xFFFFFFFF)
    high, low = (integers - low_bits).astype(np.float64), low_bits.astype(np.float64)
    if factor != 1:
        high, low = high * factor, low * factor
    values_hi = high + low
    return values_hi, low - (values_hi - high)
