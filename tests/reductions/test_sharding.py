"""Sharding the groups over idle threads gives bit-identical results."""

import numpy as np
import pandas as pd
import pytest

from pandas_slr._jit.dispatcher import use_engine
from pandas_slr._jit.thread_count import use_thread_count

ROW_COUNT = 450_000


@pytest.mark.slow
@pytest.mark.parametrize("keys", ["shuffled", "sorted", "sparse"])
@pytest.mark.parametrize("logy", [False, True])
def test_results_do_not_depend_on_the_shard_count(keys, logy):
    rng = np.random.default_rng(0)
    codes = rng.integers(-50, 3_000, ROW_COUNT)
    frame = pd.DataFrame(rng.uniform(1, 2, (ROW_COUNT, 2)), columns=["x", "y"]).copy()
    frame["g"] = {"shuffled": codes, "sorted": np.sort(codes), "sparse": 100 * codes}[keys]
    frame.loc[::7, "y"] = np.nan
    tables = []
    for thread_count in (1, 6, 16):
        with use_thread_count(thread_count), use_engine("compiled"):
            tables.append(frame.slr.fit("x", "y", by="g", logy=logy))
    assert tables[0]["n_obs"].tolist() == frame.groupby("g")["y"].count().tolist()
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], check_exact=True)
