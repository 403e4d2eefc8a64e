"""Model the speed-up of `fit` on more cores: python benchmarks/speed/model_cores.py

This is a model, not a measurement. It runs the tasks of each `thread_map` call serially, as they
would be split for the given core count, and schedules their CPU times onto that many cores. It
ignores memory bandwidth and the GIL, so the figures are upper bounds.
"""

import heapq
import sys
import time
import warnings
from contextlib import ExitStack
from unittest import mock

from harness import simulate_frame

import pandas_slr as slr
from pandas_slr._jit.dispatcher import use_engine
from pandas_slr._jit.parallel import thread_map
from pandas_slr._jit.thread_count import use_thread_count

ROW_COUNT = 10**7
GROUP_COUNTS = (10**2, 10**3, 10**4, 10**5, 10**6)
CORE_COUNTS = (2, 8, 16)


def compute_makespan(durations, core_count):
    """Return the finish time if each task, in order, goes to the first idle core."""
    finish_times = [0.0] * core_count
    for duration in durations:
        heapq.heapreplace(finish_times, finish_times[0] + duration)
    return max(finish_times)


def model_runtime(run, core_count):
    """Return the modelled seconds of `run()` on `core_count` cores."""
    saved_seconds = 0.0

    def map_serially(function, tasks, *, parallel=True):
        nonlocal saved_seconds
        results, durations, saved_before = [], [], saved_seconds
        for task in tasks:
            start = time.thread_time()
            results.append(function(task))
            durations.append(time.thread_time() - start)
        if parallel and len(tasks) > 1:  # nested calls get no additional cores
            saved_seconds = saved_before + sum(durations) - compute_makespan(durations, core_count)
        return results

    with ExitStack() as stack, use_thread_count(core_count):
        for name, module in list(sys.modules.items()):
            if name.startswith("pandas_slr.") and vars(module).get("thread_map") is thread_map:
                stack.enter_context(mock.patch.object(module, "thread_map", map_serially))
        start = time.thread_time()
        run()
        return time.thread_time() - start - saved_seconds


def format_row(group_count):
    frame = simulate_frame(ROW_COUNT, group_count)
    serial_seconds, *modelled_seconds = (
        min(model_runtime(lambda: frame.slr.fit("x", "y", by="g"), core_count) for _ in range(4))
        for core_count in (1, *CORE_COUNTS)
    )
    speedups = " | ".join(f"{serial_seconds / seconds:.1f}" for seconds in modelled_seconds)
    return f"| {group_count:,} | {1e3 * serial_seconds:.0f} | {speedups} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", slr.FitWarning)
    titles = " | ".join(f"modelled speed-up, {count} cores" for count in CORE_COUNTS)
    print(f"| groups | one thread, ms | {titles} |\n|--:|--:|{'--:|' * len(CORE_COUNTS)}")
    with use_engine("compiled"):
        for group_count in GROUP_COUNTS:
            print(format_row(group_count), flush=True)
