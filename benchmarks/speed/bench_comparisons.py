"""Benchmarks of shrunk slopes and of Tukey's adjustment."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from bench_estimators import make_fit_candidate, make_r_baseline
from harness import Benchmark, Implementation


def simulate_random_slopes(n_groups, min_size):
    """Return groups of up to 60 rows, with normal random intercepts and slopes."""
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(n_groups), rng.integers(min_size, 61, n_groups))
    x, noise = rng.normal(size=(2, len(g)))
    y = rng.normal(size=n_groups)[g] + rng.normal(1, 0.3, n_groups)[g] * x + noise
    return pd.DataFrame({"g": g, "x": x, "y": y})


def bench_shrinkage(n_groups=5_000):
    frame = simulate_random_slopes(n_groups, 3)
    code = "mean(coef(lmer(y ~ x + (x | g), d))$g$x)"
    with tempfile.TemporaryDirectory() as directory:
        baselines = make_r_baseline("lme4", frame, code, directory)
        yield Benchmark(
            f"`shrink=True`, {n_groups:,} groups of 3 to 60",
            100,
            make_fit_candidate(
                frame, lambda table: [table["shrunk_slope"].mean()], by="g", shrink=True
            ),
            # lme4 also shrinks the intercepts, and pools σ.
            {name: baseline._replace(tolerance=0.01) for name, baseline in baselines.items()},
        )


def bench_tukey():
    call = partial(simulate_random_slopes(30, 15).slr.contrasts, "x", "y", by="g")
    yield Benchmark(
        '`contrasts` with `"tukey"`, 30 groups',
        0.1,
        Implementation(partial(call, "tukey")),
        {'the same with `"holm"`': Implementation(partial(call, "holm"))},
    )


TOPICS = [bench_shrinkage, bench_tukey]
