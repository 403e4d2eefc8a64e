"""`thread_map` and the thread count."""

import sys
import threading
from collections import Counter
from functools import partial

import pytest

from pandas_slr._jit import parallel, thread_count


@pytest.fixture
def eight_threads(monkeypatch):
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 8)


@pytest.mark.slow
def test_thread_map_runs_each_task_exactly_once(eight_threads):
    """On free-threaded Python, a shared iterator gives some indices to several threads."""
    executed, tasks = [], range(200_000)

    def record_task(task):
        executed.append(task)
        return -task

    assert parallel.thread_map(record_task, tasks) == [-task for task in tasks]
    assert Counter(executed) == Counter(tasks)


def test_thread_map_uses_the_thread_count(eight_threads):
    barrier = threading.Barrier(8, timeout=60)

    def get_thread_id(_):
        barrier.wait()
        return threading.get_ident()

    assert len(set(parallel.thread_map(get_thread_id, range(32)))) == 8


@pytest.mark.parametrize("error_type", [IndexError, KeyboardInterrupt])
def test_thread_map_propagates_an_exception_and_joins_its_threads(eight_threads, error_type):
    def raise_on_task_five(task):
        if task == 5:
            raise error_type("task 5")

    threads_before = set(threading.enumerate())
    with pytest.raises(error_type, match="task 5"):
        parallel.thread_map(raise_on_task_five, range(100))
    assert set(threading.enumerate()) <= threads_before


@pytest.fixture
def file_system_root(tmp_path, monkeypatch):
    """An empty directory that replaces `/` on a simulated host with 16 CPUs."""
    monkeypatch.setattr(thread_count, "_count_usable_cpus", lambda: 16)
    read_quota = partial(thread_count._read_cpu_quota, tmp_path)
    monkeypatch.setattr(thread_count, "_read_cpu_quota", read_quota)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def write_cgroup_files(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **contents}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def make_v1_files(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": quota, f"{directory}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": ""}, 16),
        ("0::/a/b:c", {"a/b:c/cpu.max": "400000 100000", "a/cpu.max": "max 100000"}, 4),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "150000 50000"}, 3),
        ("0::/a", {"other/cpu.max": "100000 100000"}, 16),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/id\n0::/", make_v1_files("cpu", 200_000), 2),
        ("1:cpu:/job", make_v1_files("cpu", -1) | make_v1_files("cpu/job", 500_000), 5),
        ("2:cpuset:/job\n1:cpu:/", make_v1_files("cpu/job", 100_000), 16),
        ("1:cpu:/", make_v1_files("cpu", -1), 16),
    ],
)
def test_thread_count_is_limited_by_the_cgroup_quota(file_system_root, membership, files, expected):
    write_cgroup_files(file_system_root, membership, files)
    assert thread_count.get_thread_count() == expected


def test_thread_count_without_cgroups_is_the_cpu_count(file_system_root):
    assert thread_count.get_thread_count() == 16


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"OMP_NUM_THREADS": "1,1"}, 1),
        ({"OMP_NUM_THREADS": " 3, 1"}, 3),
        ({"OMP_NUM_THREADS": "64"}, 4),
        *(({"OMP_NUM_THREADS": text}, 4) for text in ("", "0", "-2", "auto")),
        ({"NUMBA_NUM_THREADS": "64"}, 64),
        ({"NUMBA_NUM_THREADS": "6 ", "OMP_NUM_THREADS": "1"}, 6),
        ({"NUMBA_NUM_THREADS": "", "OMP_NUM_THREADS": "2"}, 2),
    ],
)
def test_environment_variables_under_a_quota_of_four(
    file_system_root, monkeypatch, environment, expected
):
    write_cgroup_files(file_system_root, "0::/", {"cpu.max": "400000 100000"})
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert thread_count.get_thread_count() == expected
