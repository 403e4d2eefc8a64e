"""Time pandas_slr (the candidate) against baselines, after validating that the results agree."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pandas_slr._jit.dispatcher import use_engine

TIME_BUDGET, MIN_ROUNDS, MAX_ROUNDS = 0.9, 3, 3_000
# A run this long has little variance, so it is timed only twice.
LONG_RUN_SECONDS = 2.0


class Implementation(NamedTuple):
    """`run` is timed. `extract_values` converts its result to numbers to compare, untimed."""

    run: Callable
    extract_values: Callable | None = None
    # Fraction of the data that a slow baseline processes. Its time is scaled up accordingly.
    data_fraction: float = 1.0
    # If True, `run` returns (seconds, result), as measured in another process.
    reports_runtime: bool = False
    # Relative tolerance between a baseline's values and the candidate's.
    tolerance: float = 1e-6


class Benchmark(NamedTuple):
    name: str
    goal: float | None  # minimum ratio of the fastest baseline's time to the candidate's
    candidate: Implementation
    baselines: dict[str, Implementation]
    # Alternate after every call, so that no implementation runs with warm CPU caches.
    interleaved: bool = False


def measure_runtime(implementation):
    """Return the seconds and the result of one run."""
    start = time.perf_counter()
    result = implementation.run()
    return result[0] if implementation.reports_runtime else time.perf_counter() - start, result


def measure_best_times(implementations, budget=TIME_BUDGET, rounds=MIN_ROUNDS, initial_times=None):
    """Return each implementation's minimum time. Rounds alternate, so load affects all equally.

    `initial_times` has one existing measurement per implementation.
    """
    times = (
        [[] for _ in implementations]
        if initial_times is None
        else [[seconds] for seconds in initial_times]
    )
    for _ in range(rounds):
        for implementation, samples in zip(implementations, times, strict=True):
            if len(samples) >= 2 and min(samples) > LONG_RUN_SECONDS:
                continue
            round_times = [measure_runtime(implementation)[0]]
            while sum(round_times) < budget / rounds and len(round_times) < MAX_ROUNDS:
                round_times.append(measure_runtime(implementation)[0])
            samples += round_times
    return [min(samples) for samples in times]


def validate_results(benchmark):
    """Run each implementation once with compiled kernels, compare results, and return the times."""
    with use_engine("compiled"):
        seconds, result = measure_runtime(benchmark.candidate)
        times = [seconds]
        for name, baseline in benchmark.baselines.items():
            seconds, baseline_result = measure_runtime(baseline)
            times.append(seconds)
            if baseline.extract_values:
                expected = np.asarray(baseline.extract_values(baseline_result), float)
                actual = np.asarray(benchmark.candidate.extract_values(result), float)
                actual = actual if baseline.data_fraction == 1 else actual[: len(expected)]
                message = f"{benchmark.name}: {name}"
                np.testing.assert_allclose(
                    actual, expected, baseline.tolerance, 1e-8, err_msg=message
                )
    return times


def format_header(with_goals):
    """Return the two header lines of the Markdown table."""
    names = "| benchmark | pandas_slr, ms | fastest baseline | baseline, ms | ratio |"
    alignment = "|---|--:|---|--:|--:|"
    return f"{names} goal |\n{alignment}--:|" if with_goals else f"{names}\n{alignment}"


def run_benchmark(benchmark, with_goals):
    """Run `benchmark`, and return its row of the Markdown table."""
    if benchmark.baselines:
        initial_times = validate_results(benchmark)
        implementations = [benchmark.candidate, *benchmark.baselines.values()]
        if benchmark.interleaved:
            candidate_time, *baseline_times = measure_best_times(
                implementations, budget=0, rounds=MAX_ROUNDS
            )
        else:
            candidate_time, *baseline_times = measure_best_times(
                implementations, initial_times=initial_times
            )
        best, name = min(
            (seconds / baseline.data_fraction, name)
            for seconds, (name, baseline) in zip(
                baseline_times, benchmark.baselines.items(), strict=True
            )
        )
        ratio = best / candidate_time
        ratio_text = f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
        cells = [
            benchmark.name,
            format_milliseconds(candidate_time),
            name,
            format_milliseconds(best),
            ratio_text,
        ]
    else:
        ratio = None
        cells = [benchmark.name, "", "not run: R or its package is not installed", "", ""]
    if with_goals:
        cells.append(_format_goal_cell(benchmark.goal, ratio))
    return f"| {' | '.join(cells)} |"


def _format_goal_cell(goal, ratio):
    if goal is None or ratio is None:
        return ""
    return f"{goal:g}" if ratio >= goal else f"{goal:g} (missed)"


def format_milliseconds(seconds):
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:,.0f}"


def get_slopes(table):
    return table["slope"]


def simulate_frame(n_rows, n_groups=1, seed=0):
    """Simulate a noisy line per group, with rows assigned to groups at random."""
    rng = np.random.default_rng(seed)
    g, x = rng.integers(0, n_groups, n_rows), rng.normal(50, 10, n_rows)
    return pd.DataFrame({"g": g, "x": x, "y": 3 + (1 + g % 7) * x + rng.normal(0, 20, n_rows)})
