"""Determine how many threads a call may use."""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import Any

_thread_count_override = ContextVar("thread_count_override", default=0)


@contextmanager
def use_thread_count(thread_count: int) -> Iterator[None]:
    """Use `thread_count` threads in this context, to reach the code paths of a larger machine."""
    token = _thread_count_override.set(thread_count)
    try:
        yield
    finally:
        _thread_count_override.reset(token)


def get_thread_count() -> int:
    """Return the maximum number of threads for one call.

    `NUMBA_NUM_THREADS` is used as given. If it is unset, the count is the minimum of the usable
    CPUs, the cgroup CPU quota and `OMP_NUM_THREADS`. `numba.set_num_threads` can lower either.
    """
    thread_count = _thread_count_override.get() or _read_thread_variable("NUMBA_NUM_THREADS")
    if thread_count is None:
        limits = _count_usable_cpus(), _read_cpu_quota(), _read_thread_variable("OMP_NUM_THREADS")
        thread_count = min(limit for limit in limits if limit is not None)
    numba: Any = sys.modules.get("numba")
    try:
        numba.threading_layer()
    except (AttributeError, ValueError):
        # Numba is not imported, or has not started its pool, as `set_num_threads` would have.
        # Calling `get_num_threads` would start that pool.
        return thread_count
    return min(thread_count, numba.get_num_threads())


def _read_thread_variable(name: str) -> int | None:
    """Return the positive integer in environment variable `name`, or None if there is none.

    OpenMP accepts a list with one count per nesting level. The first is the outermost.
    """
    with suppress(ValueError):
        thread_count = int(os.environ.get(name, "").partition(",")[0])
        if thread_count > 0:
            return thread_count
    return None


def _count_usable_cpus() -> int:
    """Return the number of CPUs in the affinity mask, or all CPUs if the platform has no mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _read_cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the smallest CPU quota of the process's cgroups, rounded up, or None if unlimited.

    `root` is the directory that contains `proc` and `sys`.
    """
    quotas = []
    for directory, file_names in _iter_cpu_cgroups(root):
        # An unlimited cgroup has no such files, or a quota of "max" (v2) or -1 (v1).
        with suppress(OSError, ValueError):
            text = " ".join((directory / name).read_text() for name in file_names)
            quota, period = map(int, text.split())
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _iter_cpu_cgroups(root: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield the directory and quota file names of the process's CPU cgroup and of each ancestor.

    An ancestor's quota also applies. A container without a cgroup namespace is listed under the
    host's path but has its own cgroup at the mount point, which is the last ancestor.
    """
    try:
        entries = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    for entry in entries:
        controllers, _, cgroup_path = entry.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        # The cgroup v2 entry lists no controllers.
        mount_point = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        file_names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        relative_path = PurePosixPath(cgroup_path.lstrip("/"))
        for path in (relative_path, *relative_path.parents):
            yield mount_point / path, file_names
