"""A fit for each of 1,000 sensors, from Parquet, on two worker processes. The data is simulated."""

import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster, progress

import pandas_slr.dask  # noqa: F401


def write_readings(directory, file_count=16, row_count=250_000):
    rng = np.random.default_rng(0)
    for file_index in range(file_count):
        sensor, load = rng.integers(0, 1_000, row_count), rng.uniform(0, 100, row_count)
        heat = 20 + sensor / 1_000 * load + rng.normal(0, 5, row_count)
        readings = pd.DataFrame({"sensor": sensor, "load": load, "heat": heat})
        readings.to_parquet(f"{directory}/{file_index}.parquet")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        write_readings(directory)
        lazy = dd.read_parquet(directory).slr.fit("load", "heat", by="sensor", se="HC3")
        future = client.compute(lazy)
        progress(future)
        print("\nEach true slope is the sensor's number over 1,000:")
        print(future.result().loc[::250, ["sensor", "n_obs", "slope", "slope_se"]].round(3))
