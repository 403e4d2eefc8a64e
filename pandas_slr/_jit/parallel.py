"""Split and map work over threads. Splits depend only on size, so results are reproducible."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

from .._warnings import ignore_fp_errors
from .thread_count import get_thread_count

Task = TypeVar("Task")
Result = TypeVar("Result")

# Rows per chunk: enough to amortize the Python overhead, and few enough to fit the CPU cache.
CHUNK_SIZE = 120_000
_MIN_PART_SIZE = 200_000
_MAX_PARTS = 16

_threads_disabled = ContextVar("threads_disabled", default=False)


@contextmanager
def disable_threads() -> Iterator[None]:
    """Run serially in this context, for a caller such as Dask that already uses every CPU."""
    token = _threads_disabled.set(True)
    try:
        yield
    finally:
        _threads_disabled.reset(token)


def get_chunk_size(in_place: bool) -> int:
    """Return the rows per chunk: `CHUNK_SIZE`, or 8 times that if they are read `in_place`.

    Such chunks need not fit the CPU cache, and fewer calls contend less for the GIL.
    """
    return 8 * CHUNK_SIZE if in_place else CHUNK_SIZE


def split_chunks(rows: slice, size: int = CHUNK_SIZE) -> list[slice]:
    """Split `rows` into consecutive slices of at most `size` rows."""
    return [slice(i, min(i + size, rows.stop)) for i in range(rows.start, rows.stop, size)]


def split_range(n_rows: int, min_size: int = _MIN_PART_SIZE) -> list[slice]:
    """Split `range(n_rows)` into equal parts for threads. The part count is a power of two.

    There is one part if threads are disabled or `n_rows < 2 * _MIN_PART_SIZE`. Otherwise there are
    2, or up to `_MAX_PARTS` while each has at least `max(min_size, _MIN_PART_SIZE)` rows.
    """
    if n_rows < 2 * _MIN_PART_SIZE or _threads_disabled.get():
        return [slice(0, n_rows)]
    max_count = min(max(n_rows // max(min_size, _MIN_PART_SIZE), 2), _MAX_PARTS)
    count = 1 << (max_count.bit_length() - 1)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def thread_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], *, parallel: bool = True
) -> list[Result]:
    """Apply `function` to each of `tasks` in threads, and return the results in order.

    With `parallel=False`, the tasks run serially, which saves the cost of starting threads.
    """
    if not parallel or len(tasks) < 2 or _threads_disabled.get():
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    # A deque's pops are atomic even without the GIL, unlike `next` on a shared iterator.
    pending, errors = deque(range(len(tasks))), []

    def run_tasks() -> None:
        try:
            while (index := _pop_or_none(pending)) is not None:
                results[index] = function(tasks[index])
        except BaseException as error:
            pending.clear()  # an exception or Ctrl-C stops the other threads too
            errors.append(error)

    # Threads are started per call, since a persistent pool would hang in a forked child. The caller
    # runs tasks too: waking for each result, as with a ThreadPoolExecutor, contends for the GIL.
    # An executor also rejects all tasks once the main thread has exited.
    threads = []
    with suppress(RuntimeError):  # no thread can start during interpreter shutdown
        for _ in range(min(get_thread_count(), len(tasks)) - 1):
            thread = threading.Thread(target=ignore_fp_errors(run_tasks))
            thread.start()
            threads.append(thread)
    run_tasks()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return results


def _pop_or_none(pending: deque[int]) -> int | None:
    """Remove and return the first item of `pending`, or return None if it is empty."""
    try:
        return pending.popleft()
    except IndexError:
        return None


def map_chunks(
    function: Callable[[slice], Result], n_rows: int, size: int = CHUNK_SIZE
) -> list[Result]:
    """Apply `function` to each chunk of `range(n_rows)`, and return the results in order.

    Chunks have at most `size` rows. Threads are used if `n_rows >= 2 * _MIN_PART_SIZE`.
    """
    part_results = thread_map(
        lambda part: [function(chunk) for chunk in split_chunks(part, size)], split_range(n_rows)
    )
    return [result for part in part_results for result in part]
