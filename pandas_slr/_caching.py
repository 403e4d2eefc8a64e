"""A lock-free cached property."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):  # noqa: N801
    """`functools.cached_property` without the lock that blocks other threads on Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner_type: Any) -> Value:
        # The entry in the instance's __dict__ shadows this non-data descriptor from now on.
        # Threads that compute it concurrently all receive the first value stored.
        return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
