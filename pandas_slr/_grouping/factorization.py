"""Factorize group keys in sorted order with missing values last, faster than `pd.factorize`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._columns.column import Indexer
from .._jit.dispatcher import to_read_only
from .._jit.parallel import (
    CHUNK_SIZE,
    get_chunk_size,
    map_chunks,
    split_chunks,
    split_range,
    thread_map,
)
from .._kernels.codes import (
    cast_integral_floats,
    find_min_max,
    mark_observed_codes,
    record_first_rows,
)
from .._typing import BoolArray, IntArray
from .hashing import Factorization, factorize

# Integers serve as their own codes if their range is below the row count, clipped to these bounds.
_MIN_DENSE_RANGE = 1024
_MAX_DENSE_RANGE = 2**21
_MAX_UNUSED_RECORDS = 2**15
_SAMPLE_SIZE = 16_384
# With few codes, a prefix of 64 rows per code usually contains all of them.
_MAX_PREFIX_SCAN_CODES, _PREFIX_ROWS_PER_CODE = 2**15, 64


class RecordMapping(NamedTuple):
    """Maps rows to accumulator records: `values - offset`, indexed into `lookup` if not None."""

    lookup: IntArray | None
    codes: IntArray  # each record's code, or -1


class Codes(NamedTuple):
    """One code below `size` per row: `values - offset`, indexed into `lookup` if not None."""

    values: NDArray[Any]
    size: int
    offset: int = 0
    lookup: IntArray | None = None

    def read(self, indexer: Indexer) -> IntArray:
        """Return the codes of the rows in `indexer`, as a read-only int64 array."""
        codes = self.values[indexer].astype(np.int64, copy=False)
        if self.offset:
            codes = codes - self.offset
        return to_read_only(codes if self.lookup is None else self.lookup.take(codes, mode="clip"))

    @property
    def is_zero_copy(self) -> bool:
        """Whether `read` of a slice returns a view."""
        values = self.values
        return (
            values.dtype == np.int64
            and values.flags.c_contiguous
            and not self.offset
            and self.lookup is None
        )

    def to_record_mapping(self) -> RecordMapping:
        """Return the cheapest mapping from rows to one accumulator record per code.

        If `len(lookup) <= 2 * size + _MAX_UNUSED_RECORDS`, each raw value gets a record, so that
        `lookup` is applied once per record instead of once per row.
        """
        if self.lookup is None:
            return RecordMapping(None, np.arange(self.size, dtype=np.int64))
        if len(self.lookup) <= 2 * self.size + _MAX_UNUSED_RECORDS:
            return RecordMapping(None, self.lookup)
        lookup = to_read_only(self.lookup.astype(np.int64, copy=False))
        return RecordMapping(lookup, np.arange(self.size, dtype=np.int64))

    def to_raw_codes(self) -> Codes:
        """Return the codes without `offset` and `lookup`."""
        return Codes(self.values, self.size if self.lookup is None else len(self.lookup))

    def reorder_codes(self, order: IntArray) -> Codes:
        """Return codes in which `order[i]` becomes i, and every other code becomes -1.

        An entry of -1 in `order` creates a code without rows.
        """
        if len(order) == self.size and (order == np.arange(self.size)).all():
            return self
        new_codes = np.full(self.size + 1, -1, np.int64)
        new_codes[order] = np.arange(len(order))
        lookup = new_codes[:-1] if self.lookup is None else new_codes[self.lookup]
        return Codes(self.values, len(order), self.offset, lookup)


def factorize_keys(keys: Sequence[pd.Series[Any]], sort: bool) -> Codes:
    """Return one code per combination of the values of `keys`. Some codes may be unobserved."""
    codes = _factorize_key(keys[0], sort)
    for key in keys[1:]:
        codes = _combine_codes(codes, _factorize_key(key, sort))
    return codes


def find_first_rows(codes: Codes) -> IntArray:
    """Return the index of the first row with each code of `codes`, or -1 for an unobserved code."""
    n_rows, min_code = len(codes.values), 0
    if codes.lookup is None:
        codes, min_code = codes._replace(offset=0), codes.offset

    def scan_rows(row_range: slice) -> tuple[IntArray, bool]:
        first_rows, observed_count = np.zeros(codes.size, np.int64), 0
        for chunk in split_chunks(row_range):
            observed_count += record_first_rows(
                codes.read(chunk), min_code, chunk.start, first_rows, estimated_cost=n_rows // 4
            )
            if observed_count == codes.size:
                break
        return first_rows, observed_count == codes.size

    prefix_size = (
        max(_PREFIX_ROWS_PER_CODE * codes.size, 4096) if codes.size < _MAX_PREFIX_SCAN_CODES else 0
    )
    first_rows, is_complete = scan_rows(slice(0, min(n_rows, prefix_size)))
    if not is_complete and prefix_size < n_rows:
        for range_first_rows, _ in thread_map(scan_rows, split_range(n_rows, 16 * codes.size)):
            np.copyto(first_rows, range_first_rows, where=first_rows == 0)
    return first_rows - 1


def find_observed_codes(codes: Codes) -> IntArray:
    """Return the codes that occur in `codes`, whose `lookup` must be None.

    This is faster than `find_first_rows`.
    """
    n_rows = len(codes.values)
    raw_codes = codes._replace(offset=0)

    def mark_rows(row_range: slice) -> BoolArray:
        """Mark the codes of `row_range` in a thread-local array, to avoid cache-line contention."""
        is_observed = np.zeros(codes.size, np.bool_)
        for chunk in split_chunks(row_range, get_chunk_size(raw_codes.is_zero_copy)):
            mark_observed_codes(
                raw_codes.read(chunk), codes.offset, is_observed, estimated_cost=n_rows // 2
            )
        return is_observed

    # With few groups, the first chunk usually contains all of them.
    is_observed = mark_rows(slice(0, min(n_rows, CHUNK_SIZE)))
    if n_rows > CHUNK_SIZE and not is_observed.all():
        is_observed = np.logical_or.reduce(thread_map(mark_rows, split_range(n_rows, codes.size)))
    return np.flatnonzero(is_observed)


def _factorize_key(key: pd.Series[Any], sort: bool) -> Codes:
    """Factorize `key` with the fastest method for its dtype, in sorted order if `sort`."""
    if isinstance(key.dtype, pd.CategoricalDtype):
        codes, size = key.array.codes, len(key.dtype.categories)
        if len(codes) == 0 or codes.min() >= 0:
            return Codes(codes, size)
        missing_last = np.roll(np.arange(size + 1, dtype=np.int64), 1)
        return Codes(codes, size + 1, offset=-1, lookup=missing_last)
    if key.dtype.kind in "biu" and not isinstance(key.dtype, pd.SparseDtype):
        if isinstance(key.dtype, np.dtype):
            return _factorize_integers(key.to_numpy())
        if not key.hasnans:
            return _factorize_integers(key.to_numpy(dtype=key.dtype.numpy_dtype))  # type: ignore[attr-defined]
    if key.dtype == np.float64 and len(key) > CHUNK_SIZE:
        integral_codes = _factorize_integral_floats(key.to_numpy())
        if integral_codes is not None:
            return integral_codes
    if key.dtype == object or getattr(key.dtype, "storage", None) == "python":
        return _factorize_objects(np.asarray(key), sort)
    return _factorize_by_hashing(
        key.to_numpy() if isinstance(key.dtype, np.dtype) else key.array, sort
    )


def _factorize_integers(values: NDArray[Any]) -> Codes:
    """Use the integers `values` as codes if `_is_dense_range` holds, or else hash them."""
    if len(values) == 0:
        return Codes(values, 0)
    # A sample's range is enough to rule out most wide keys.
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    if _is_dense_range(int(sample.max()) - int(sample.min()), sample, len(values)):
        bounds = map_chunks(
            lambda chunk: _compute_min_max(values[chunk], len(values)),
            len(values),
            get_chunk_size(True),
        )
        low, high = int(min(bound[0] for bound in bounds)), int(max(bound[1] for bound in bounds))
        if high < 2**63 and _is_dense_range(high - low, sample, len(values)):
            return Codes(values, high - low + 1, offset=low)
    return _factorize_by_hashing(values, sort=True)


def _compute_min_max(values: NDArray[Any], n_rows: int) -> tuple[Any, Any]:
    if n_rows > CHUNK_SIZE and Codes(values, 0).is_zero_copy:
        return find_min_max(to_read_only(values), estimated_cost=n_rows)
    return values.min(), values.max()


def _factorize_integral_floats(values: NDArray[Any]) -> Codes | None:
    """Use `values` as codes if they are integral floats in a dense range; otherwise return None.

    Integers often become floats through a missing value, or by sharing an array with floats.
    """
    sample = values[:: len(values) // _SAMPLE_SIZE + 1]
    low, high = np.fmin.reduce(sample), np.fmax.reduce(sample)
    if not (abs(high) < 2**30 and high - low < _MAX_DENSE_RANGE / 4) or (sample % 1 > 0).any():
        return None
    # The code of NaN exceeds the sample's maximum, with a margin for unsampled values.
    missing = int(abs(high) + max(-low, 0) + (high - low) / 8) + 64
    codes = np.empty(len(values), np.int32)

    def cast_chunk(chunk: slice) -> tuple[int, int, int]:
        return cast_integral_floats(
            to_read_only(values[chunk]), missing, codes[chunk], estimated_cost=len(values)
        )

    minima, maxima, invalid_counts = zip(*map_chunks(cast_chunk, len(values)), strict=True)
    size = int(max(maxima) - min(minima)) + 1
    if any(invalid_counts) or size > _MAX_DENSE_RANGE:
        return None
    return Codes(codes, size, offset=int(min(minima)))


def _is_dense_range(span: int, sample: NDArray[Any], n_rows: int) -> bool:
    """Return True if a lookup table of `span` entries is cheaper than hashing `n_rows` values.

    `sample` is a subset of the values, from which the fraction of unique ones is estimated.
    """
    if span < max(_MIN_DENSE_RANGE, min(n_rows, _MAX_DENSE_RANGE)):
        return True
    # With nearly unique keys, even a table as long as the data is faster than hashing.
    return span < 2 * n_rows and len(pd.unique(sample.astype(np.int64))) > 0.98 * len(sample)


def _combine_codes(outer: Codes, inner: Codes) -> Codes:
    """Return one code per pair of codes, ordered by `outer` and then by `inner`."""
    size, n_rows = outer.size * inner.size, len(outer.values)
    combined = np.empty(n_rows, np.min_scalar_type(-size - 1))

    def combine_chunk(chunk: slice) -> None:
        np.add(
            outer.read(chunk) * inner.size, inner.read(chunk), out=combined[chunk], casting="unsafe"
        )

    map_chunks(combine_chunk, n_rows)
    return (
        Codes(combined, size)
        if size < min(n_rows, _MAX_DENSE_RANGE)
        else _factorize_integers(combined)
    )


def _factorize_objects(values: NDArray[Any], sort: bool) -> Codes:
    """Factorize the Python objects `values`, in sorted order if `sort`.

    Their addresses are hashed first if there are at least `CHUNK_SIZE` rows, and the first
    `CHUNK_SIZE` of them hold at most `CHUNK_SIZE / 4` distinct objects.
    """
    addresses = np.frombuffer(np.ascontiguousarray(values), np.intp)
    if len(values) < CHUNK_SIZE or len(pd.unique(addresses[:CHUNK_SIZE])) > CHUNK_SIZE / 4:
        return _factorize_by_hashing(values, sort)
    objects = factorize(addresses)
    rows = find_first_rows(Codes(objects.codes, len(objects.uniques)))
    return _rank_uniques(Factorization(objects.codes, pd.Series(values[rows], dtype=object)), sort)


def _factorize_by_hashing(values: Any, sort: bool) -> Codes:
    if isinstance(values, np.ndarray):
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return _rank_uniques(factorize(values), sort)


def _rank_uniques(factorization: Factorization, sort: bool) -> Codes:
    """Merge duplicate uniques of `factorization`, sort them if `sort`, and code missing last."""
    ranks, uniques = pd.factorize(factorization.uniques, sort=sort)
    missing = ranks < 0
    ranks[missing] = len(uniques)
    lookup = None if (ranks == np.arange(len(ranks))).all() else ranks
    return Codes(factorization.codes, len(uniques) + int(missing.any()), lookup=lookup)
