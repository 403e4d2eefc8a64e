"""Benchmark pandas_slr against its baselines: python benchmarks/speed/run.py [topic ...]"""

import argparse
import compileall
import warnings

if __name__ == "__main__":
    # Dask's workers import this file, and the baseline libraries would exceed their memory limit.
    import bench_comparisons
    import bench_dask
    import bench_estimators
    import bench_pandas
    import bench_panels
    import bench_startup
    import harness
    import matplotlib

    import pandas_slr as slr

    topics = {
        topic.__name__.removeprefix("bench_"): topic
        for topic in (
            *bench_pandas.TOPICS,
            *bench_estimators.TOPICS,
            *bench_panels.TOPICS,
            *bench_comparisons.TOPICS,
            *bench_startup.TOPICS,
            *bench_dask.TOPICS,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"any of: {', '.join(topics)}")
    parser.add_argument("--goals", action="store_true", help="add a column with the target ratios")
    args = parser.parse_args()
    if unknown := set(args.topics) - set(topics):
        parser.error(f"unknown topic: {', '.join(sorted(unknown))}")
    # pip byte-compiles the baseline libraries, but not an editable install.
    compileall.compile_dir(slr.__path__[0], quiet=1)
    matplotlib.use("agg")
    warnings.simplefilter("ignore", slr.FitWarning)
    print(harness.format_header(args.goals))
    for name in args.topics or topics:
        for benchmark in topics[name]():
            print(harness.run_benchmark(benchmark, args.goals), flush=True)
