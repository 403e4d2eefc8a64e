"""Benchmarks of Dask, reading Parquet on two worker processes."""

import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import psutil
from dask.distributed import Client, LocalCluster
from harness import Benchmark, Implementation, simulate_frame
from scipy.stats import linregress, theilslopes

import pandas_slr.dask  # noqa: F401

ROWS_PER_FILE, GROUPS = 2_000_000, 10_000


def measure_peak_worker_megabytes(client, run):
    workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    stop_event, sizes = threading.Event(), []

    def sample_memory():
        while not stop_event.wait(0.01):
            sizes.extend(worker.memory_info().rss for worker in workers)

    monitor = threading.Thread(target=sample_memory)
    monitor.start()
    run()
    stop_event.set()
    monitor.join()
    return round(max(sizes) / 1e6)


@contextmanager
def start_two_workers(memory="1GB"):
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=memory,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client, directory


def bench_dask_whole_groups():
    stations, years = 100_000, 40
    with start_two_workers() as (client, directory):
        for first in range(0, years, 5):  # a file for every five years
            rows = simulate_frame(5 * stations, seed=first).assign(
                g=np.tile(np.arange(stations), 5)
            )
            rows.assign(x=first + rows.index // stations).to_parquet(
                f"{directory}/{first:02}.parquet"
            )

        def fit_trends():
            return (
                dd.read_parquet(directory).slr.fit("x", "y", by="g", method="theil-sen").compute()
            )

        def apply_per_group():
            grouped = dd.read_parquet(directory).groupby("g")[["x", "y"]]
            return grouped.apply(
                lambda r: theilslopes(r["y"], r["x"]).slope, meta=("b", float)
            ).compute()

        expected, peak = fit_trends(), measure_peak_worker_megabytes(client, fit_trends)
        pid = next(iter(client.run(lambda: psutil.Process().pid).values()))
        threading.Timer(0.4, psutil.Process(pid).kill).start()
        is_same = fit_trends().equals(expected)
        client.wait_for_workers(2)
        baselines = {
            "`apply(theilslopes)`": Implementation(
                apply_per_group, lambda slopes: slopes.sort_index()
            )
        }
        yield Benchmark(
            "Dask, Theil-Sen, 1e5 stations of 40",
            10,
            Implementation(fit_trends, lambda t: t["slope"]),
            baselines,
        )
        print(f"\nPeak MB of a worker: {peak}. Same result after a worker is killed: {is_same}.")


def write_files(directory, count):
    files = [str(Path(directory, f"{i}.parquet")) for i in range(count)]
    for seed, file in enumerate(files):
        simulate_frame(ROWS_PER_FILE, GROUPS, seed).to_parquet(file)
    return files


def fit_files(files, **options):
    return dd.read_parquet(files).slr.fit("x", "y", by="g", **options).compute()


def bench_dask():
    with start_two_workers() as (client, directory):
        files = write_files(directory, 50)

        def read_files():
            first_rows = dd.read_parquet(files).map_partitions(lambda rows: rows.iloc[:1].copy())
            return first_rows.compute()

        runs = (
            partial(fit_files, files[:5]),
            partial(fit_files, files),
            partial(fit_files, files, se="HC3"),
        )
        runs[-1]()
        peaks = [measure_peak_worker_megabytes(client, run) for run in runs]
        baselines = {"only reading them": Implementation(read_files)}
        yield Benchmark(
            "Dask, 1e8 rows, 1e4 groups", round(1 / 1.3, 2), Implementation(runs[1]), baselines
        )

    with start_two_workers("4GB") as (client, directory):  # with 1 GB, the baseline stalls
        files = write_files(directory, 5)

        def apply_per_group():
            grouped = dd.read_parquet(files).groupby("g")[["x", "y"]]
            slopes = grouped.apply(lambda r: linregress(r["x"], r["y"]).slope, meta=("b", float))
            return slopes.compute()

        candidate = Implementation(partial(fit_files, files), lambda table: table["slope"])
        baselines = {
            "`apply(linregress)`": Implementation(
                apply_per_group, lambda slopes: slopes.sort_index()
            )
        }
        yield Benchmark("Dask, 1e7 rows, 1e4 groups", 5, candidate, baselines)
    print("\nPeak MB of a worker: {} at 1e7 rows, {} at 1e8, {} at 1e8 with HC3.".format(*peaks))


TOPICS = [bench_dask, bench_dask_whole_groups]
