"""Apply a function to all arrays in arbitrarily nested records."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from .._typing import IntArray


def map_arrays(function: Callable[..., Any], *records: Any) -> Any:
    """Return a record of the same structure as `records`, with `function` of their arrays.

    Records are named tuples, dataclasses and dicts. A record may have None where another has an
    array. A non-array value is taken from the first record in which it is not None.
    """
    first = next((record for record in records if record is not None), None)
    if isinstance(first, np.ndarray):
        return function(*records)

    def map_field(name: str) -> Any:
        return map_arrays(function, *(getattr(record, name, None) for record in records))

    if isinstance(first, dict):
        keys = dict.fromkeys(key for record in records for key in record)
        return {key: map_arrays(function, *(record.get(key) for record in records)) for key in keys}
    if isinstance(first, tuple):
        values = map(map_field, first._fields)  # type: ignore[attr-defined]
        return type(first)._make(values)  # type: ignore[attr-defined]
    if is_dataclass(first) and not isinstance(first, type):
        return replace(first, **{field.name: map_field(field.name) for field in fields(first)})
    return first


def scatter_records(parts: Sequence[tuple[IntArray, Any]], size: int) -> Any:
    """Scatter each (indices, record) in `parts` into one record of `size`, filled with NaN or 0."""

    def scatter_arrays(*arrays: Any) -> Any:
        first = next(array for array in arrays if array is not None)
        fill_value = np.nan if first.dtype.kind == "f" else 0
        result = np.full((*first.shape[:-1], size), fill_value, first.dtype)
        for (indices, _), array in zip(parts, arrays, strict=True):
            if array is not None:
                result[..., indices] = array
        return result

    return map_arrays(scatter_arrays, *(record for _, record in parts))


def take_record(record: Any, indices: Any) -> Any:
    """Take `indices` along the last axis of each array in `record`."""
    return map_arrays(lambda values: values[..., indices], record)
