"""Benchmarks of a whole process, including imports and compilation."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Benchmark, Implementation

WORKLOAD = Path(__file__).with_name("startup_workload.py")


def bench_new_process():
    """Yield benchmarks of a single fit, with the cache left by a previous run."""

    def make_script_implementation(n_rows, imports, slope):
        code = (
            f"import numpy as np, pandas as pd; {imports}\n"
            f"values = np.random.default_rng(0).random(({n_rows}, 2))\n"
            "df = pd.DataFrame(values, columns=['x', 'y'])\n"
            f"df['g'] = df.index % 1000; print({slope})"
        )
        return Implementation(lambda: subprocess.check_output([sys.executable, "-c", code]), float)

    scipy = "from scipy.stats import linregress"
    candidate = make_script_implementation(
        300, "import pandas_slr", "df.slr.fit('x', 'y').slope[0]"
    )
    baseline = make_script_implementation(300, scipy, "linregress(df.x, df.y).slope")
    yield Benchmark(
        "new process: import, fit 300 rows", 1.25, candidate, {"`linregress`": baseline}
    )
    candidate = make_script_implementation(
        10**6, "import pandas_slr", "df.slr.fit('x', 'y', by='g').slope[0]"
    )
    baseline = make_script_implementation(
        10**6, scipy, "df.groupby('g').apply(lambda d: linregress(d.x, d.y).slope)[0]"
    )
    yield Benchmark(
        "new process: 1e6 rows in 1,000 groups", 1.25, candidate, {"`apply(linregress)`": baseline}
    )


def bench_first_session():
    """Yield benchmarks of seven calls, with an empty cache and with a warm cache."""

    def run_workload(implementation, n_rows, cache):
        command = [sys.executable, WORKLOAD, implementation, str(n_rows)]
        return subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})

    def run_with_empty_cache(implementation, n_rows):
        with tempfile.TemporaryDirectory() as cache:
            return run_workload(implementation, n_rows, cache)

    def parse_numbers(output):
        return [float(token) for token in output.split()]

    with tempfile.TemporaryDirectory() as warm_cache:
        for n_rows, empty_goal, warm_goal in (
            (10_000, 0.6, 1.1),
            (25_000, 0.5, 1.5),
            (10**5, 0.5, 4),
        ):
            run_workload("fill_cache", n_rows, warm_cache)
            # statsmodels' median line is only approximate.
            baseline = Implementation(
                partial(run_workload, "baseline", n_rows, warm_cache), parse_numbers, tolerance=1e-3
            )
            for cache, goal, run in (
                ("empty", empty_goal, partial(run_with_empty_cache, "candidate", n_rows)),
                ("warm", warm_goal, partial(run_workload, "candidate", n_rows, warm_cache)),
            ):
                name = f"new process: seven calls, {n_rows:,} rows, {cache} cache"
                yield Benchmark(
                    name,
                    goal,
                    Implementation(run, parse_numbers),
                    {"statsmodels and SciPy": baseline},
                )


TOPICS = [bench_new_process, bench_first_session]
