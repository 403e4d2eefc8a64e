"""Benchmarks of estimators and covariance types. R baselines require Rscript on the PATH."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import odrpack
import statsmodels.api as sm
from harness import Benchmark, Implementation, get_slopes, simulate_frame
from scipy import stats


def make_r_baseline(package, frame, code, directory):
    """Return a baseline that evaluates R `code` on `frame` as `d`, or {} without `package`."""
    if not shutil.which("Rscript") or subprocess.call(
        ["Rscript", "-e", f"library({package})"], stderr=subprocess.DEVNULL
    ):
        return {}
    file = Path(directory, "columns")
    frame.to_numpy(float).T.tofile(file)
    script = f"""
        suppressMessages(library({package}))
        values <- readBin("{file.as_posix()}", "double", {frame.size})
        d <- as.data.frame(matrix(values, {len(frame)}))
        names(d) <- c({", ".join(map(repr, frame.columns))})
        for (key in intersect(c("g", "h"), names(d))) d[[key]] <- as.integer(d[[key]])
        invisible(gc())
        seconds <- system.time(result <- suppressWarnings({code}))[["elapsed"]]
        cat(format(c(seconds, result), digits = 15))"""

    def run():
        seconds, *result = map(
            float, subprocess.check_output(["Rscript", "-"], input=script.encode()).split()
        )
        return seconds, result

    return {f"R's {package}": Implementation(run, lambda result: result[1], reports_runtime=True)}


def simulate_panel(n_groups, size):
    """Return a frame sorted by group, and its x and y with shape (n_groups, size)."""
    frame = simulate_frame(n_groups * size).assign(g=np.repeat(np.arange(n_groups), size))
    return frame, *(frame[name].to_numpy().reshape(n_groups, size) for name in "xy")


def make_fit_candidate(frame, extract_values=get_slopes, **options):
    return Implementation(partial(frame.slr.fit, "x", "y", **options), extract_values)


def bench_pair_slopes():
    for n_groups, size, goal in ((10_000, 40, 20), (1_000, 360, 10)):
        frame, x, y = simulate_panel(n_groups, size)
        baseline = Implementation(
            partial(stats.theilslopes, y, x, axis=1), lambda result: result.slope
        )
        name = f"Theil-Sen, {n_groups:,} groups of {size}"
        yield Benchmark(
            name,
            goal,
            make_fit_candidate(frame, by="g", method="theil-sen"),
            {"SciPy, with `axis`": baseline},
        )
    frame = simulate_frame(1_000_000)[["x", "y"]]
    with tempfile.TemporaryDirectory() as directory:
        baselines = make_r_baseline(
            "robslopes", frame, "TheilSen(d$x, d$y, verbose = FALSE)$slope", directory
        )
        yield Benchmark(
            "Theil-Sen, 1e6 rows", 3, make_fit_candidate(frame, method="theil-sen"), baselines
        )
        # robslopes implements the equivariant estimator of 1988, so the slopes differ.
        baselines = make_r_baseline(
            "robslopes", frame, "PassingBablok(d$x, d$y, verbose = FALSE)$slope", directory
        )
        baselines = {
            name: baseline._replace(extract_values=None) for name, baseline in baselines.items()
        }
        yield Benchmark(
            "Passing-Bablok, 1e6 rows",
            3,
            make_fit_candidate(frame, method="passing-bablok"),
            baselines,
        )


def bench_corrected_errors():
    """Compare each corrected interval with the published one; it may take 5 times as long."""
    frame, x, y = simulate_panel(10_000, 100)
    times = np.broadcast_to(np.arange(100.0), x.shape)
    frame = frame.assign(x=times.ravel(), y=(y + 0.3 * y.cumsum(axis=1)).ravel())
    for options in (
        {"method": "theil-sen"},
        {"method": "theil-sen", "se": "AR1"},
        {"method": "ar1"},
    ):
        yield Benchmark(
            f"{' with '.join(options.values())}, 10,000 series of 100",
            0.2,
            make_fit_candidate(frame, by="g", **options),
            {
                '`se="classical"`': make_fit_candidate(
                    frame, by="g", **options | {"se": "classical"}
                )
            },
        )


def bench_quantile():
    line = {"method": "quantile", "stats": ["slope", "intercept"]}
    with tempfile.TemporaryDirectory() as directory:
        frame = simulate_frame(1_000_000)[["x", "y"]]
        baselines = make_r_baseline(
            "quantreg", frame, "rq.fit.pfn(cbind(1, d$x), d$y)$coefficients[2]", directory
        )
        yield Benchmark(
            "median line, 1e6 rows, against `pfn`", 2, make_fit_candidate(frame, **line), baselines
        )
        frame = simulate_panel(10_000, 100)[0]
        r_code = (
            "sapply(0:9999 * 100, function(i) "
            "rq.fit.br(cbind(1, d$x[i + 1:100]), d$y[i + 1:100])$coefficients[2])"
        )
        yield Benchmark(
            "median line, 1e4 groups of 100",
            10,
            make_fit_candidate(frame, by="g", **line),
            make_r_baseline("quantreg", frame, r_code, directory),
        )
        r_code = r_code.replace(")$coefficients[2]", ", ci = TRUE, iid = FALSE)$coefficients[2, 1]")
        yield Benchmark(
            "median line with rank-score interval, 1e4 groups of 100",
            1,
            make_fit_candidate(frame, by="g", method="quantile"),
            make_r_baseline("quantreg", frame, r_code, directory),
        )


def bench_york():
    frame, x, y = simulate_panel(10_000, 30)
    xerr, yerr = np.random.default_rng(1).uniform(0.5, 1.5, (2, *x.shape)) * [[[2]], [[20]]]

    def fit_each_group():
        return [
            odrpack.odr_fit(
                lambda x, beta: beta[0] + beta[1] * x,
                x[i],
                y[i],
                np.ones(2),
                weight_x=xerr[i] ** -2,
                weight_y=yerr[i] ** -2,
                diff_scheme="central",  # forward differences converge early in some groups
            ).sum_square
            for i in range(500)
        ]

    candidate = make_fit_candidate(
        frame,
        lambda t: t["chi_squared"],
        by="g",
        method="york",
        xerr=xerr.ravel(),
        yerr=yerr.ravel(),
    )
    yield Benchmark(
        "York, 1e4 groups of 30",
        50,
        candidate,
        {"odrpack loop": Implementation(fit_each_group, np.asarray, data_fraction=0.05)},
    )


def bench_dependent_errors():
    frame, x, y = simulate_panel(10_000, 100)

    def fit_each_group():  # GLSAR does not estimate ρ by REML, so the slopes differ
        return [
            sm.GLSAR(y[i], sm.add_constant(x[i]), rho=1).iterative_fit().params[1]
            for i in range(500)
        ]

    yield Benchmark(
        '`"ar1"`, 1e4 groups of 100',
        50,
        make_fit_candidate(frame, by="g", method="ar1"),
        {"GLSAR loop": Implementation(fit_each_group, data_fraction=0.05)},
    )
    frame = simulate_frame(5_000_000, 20_000)
    with tempfile.TemporaryDirectory() as directory:
        baselines = make_r_baseline(
            "fixest", frame, "coef(feols(y ~ x | g, d, cluster = ~g, nthreads = 0))", directory
        )
        yield Benchmark(
            "`within` and `cluster`, 5e6 rows, 2e4 levels",
            10,
            make_fit_candidate(frame, within="g", cluster="g"),
            baselines,
        )


TOPICS = [
    bench_pair_slopes,
    bench_corrected_errors,
    bench_quantile,
    bench_york,
    bench_dependent_errors,
]
