"""Validation that depends on all rows of a call, such as a majority vote of its groups.

On Dask, a task sees only some rows. It records a partial result in place of validating, and the
partial results of all tasks are validated together.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class DeferredCheck(NamedTuple):
    """One task's partial result, and the function that validates all those with the same key."""

    key: Hashable
    validate: Callable[[list[Any]], None]
    partial_result: Any


_deferred_checks: ContextVar[list[DeferredCheck] | None] = ContextVar("checks", default=None)


def is_deferring() -> bool:
    """Return True inside `defer_checks`, where the rows may be a subset of the call's."""
    return _deferred_checks.get() is not None


def run_or_defer_check(
    key: Hashable, validate: Callable[[list[Any]], None], partial_result: Any
) -> None:
    """Call `validate([partial_result])`, or record it under `key` inside `defer_checks`.

    A deferred `validate` receives the partial results of all subsets of the rows. It may raise.
    """
    checks = _deferred_checks.get()
    if checks is None:
        validate([partial_result])
    else:
        checks.append(DeferredCheck(key, validate, partial_result))


def validate_majority(message: str, votes: list[Any]) -> None:
    """Raise ValueError(`message`) if the sum `(count, total)` of `votes` has count > total / 2."""
    counts, totals = zip(*votes, strict=True)
    if 2 * sum(counts) > sum(totals):
        raise ValueError(message)


@contextmanager
def defer_checks() -> Iterator[list[DeferredCheck]]:
    """Defer every `run_or_defer_check`, and yield the list that collects them."""
    checks: list[DeferredCheck] = []
    token = _deferred_checks.set(checks)
    try:
        yield checks
    finally:
        _deferred_checks.reset(token)


def run_deferred_checks(checks: Iterable[DeferredCheck]) -> None:
    """Validate each key in `checks` once, with all of its partial results."""
    checks_by_key: dict[Hashable, list[DeferredCheck]] = {}
    for check in checks:
        checks_by_key.setdefault(check.key, []).append(check)
    for same_key in checks_by_key.values():
        same_key[0].validate([check.partial_result for check in same_key])
