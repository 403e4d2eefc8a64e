"""Concatenate the small batches of a wide call, to test many short columns at once."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._columns.column import Column
from .._data.model_data import ModelData
from .._grouping.segments import Segments
from .._jit.parallel import CHUNK_SIZE
from .._kernels.rows import Rows
from .._reductions.batches import Batch


class ConcatenatedBatch(NamedTuple):
    """One or more batches. `batch.pair_index` and `batch.x_index` are those of the first."""

    batch: Batch
    # The x of these rows, in the data's units.
    x: Column


def attach_x(data: ModelData, batch: Batch) -> ConcatenatedBatch:
    """Pair `batch` with the x of its rows, in the data's units."""
    x = data.xs.get_column(batch.x_index)
    return ConcatenatedBatch(
        batch, Column(x.name, x.values[batch.indexer], time_dtype=x.time_dtype)
    )


def concatenate_compatible(items: Sequence[ConcatenatedBatch]) -> Iterator[ConcatenatedBatch]:
    """Concatenate consecutive `items` of equal sort key and dtypes, up to `CHUNK_SIZE` rows."""
    for _, group in itertools.groupby(items, _get_compatibility_key):
        compatible = list(group)
        count = max(CHUNK_SIZE // len(compatible[0].x.values), 1)
        for first in range(0, len(compatible), count):
            yield _concatenate_batches(compatible[first : first + count])


def _get_compatibility_key(item: ConcatenatedBatch) -> tuple[Any, ...]:
    is_absent = tuple(field is None for field in item.batch.rows)
    return id(item.batch.order), item.x.time_dtype, item.x.values.dtype, is_absent


def _concatenate_batches(items: Sequence[ConcatenatedBatch]) -> ConcatenatedBatch:
    batches = [item.batch for item in items]
    columns = zip(*(batch.rows for batch in batches), strict=True)
    rows: Any = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
    indexers = (batch.indexer for batch in batches)
    batch = batches[0]._replace(
        fit_indices=np.concatenate([batch.fit_indices for batch in batches]),
        segments=Segments.from_sizes(np.concatenate([batch.segments.sizes for batch in batches])),
        rows=Rows(*rows),
        indexer=np.concatenate(
            [
                np.arange(indexer.start, indexer.stop) if isinstance(indexer, slice) else indexer
                for indexer in indexers
            ]
        ),
    )
    return ConcatenatedBatch(
        batch, items[0].x._replace(values=np.concatenate([item.x.values for item in items]))
    )
