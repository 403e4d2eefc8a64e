"""Time-axis decisions that depend on all groups are the same on Dask as in pandas."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close

import pandas_slr.dask  # noqa: F401


@pytest.fixture(autouse=True)
def synchronous_scheduler():
    with dask.config.set(scheduler="sync"):
        yield


def make_panel(years_by_group):
    rng = np.random.default_rng(0)
    rows = [(group, year) for group, years in enumerate(years_by_group) for year in years]
    frame = pd.DataFrame(rows, columns=["g", "year"])
    return frame.assign(x=rng.normal(size=len(rows)), y=rng.normal(size=len(rows)))


def test_sparse_groups_are_years_by_their_union():
    frame = make_panel(1950 + g + np.array([0, 7, 14, 35, 42, 56, 63]) for g in range(6))
    expected = frame.slr.fit("year", "y", by="g", method="ar1", on="year")
    assert_frames_close(frame.slr.fit("year", "y", by="g", method="ar1"), expected)
    result = dd.from_pandas(frame, 6).slr.fit("year", "y", by="g", method="ar1").compute()
    assert_frames_close(result, expected)
    unsorted = dd.from_pandas(frame[::-1].reset_index(drop=True), 6)
    with pytest.raises(ValueError, match="on='year'"):
        unsorted.slr.rolling("year", "y", 3, by="g").compute()


def test_date_codes_are_detected_across_partitions():
    frame = make_panel((2015 + g) * 100 + np.arange(1, 13) for g in range(3))
    for data in (frame, dd.from_pandas(frame, 3)):
        with pytest.raises(ValueError, match="yyyymm date codes"):
            dask.compute(data.slr.fit("year", "y", by="g", method="ar1"))


def test_diff_drops_the_same_rows():
    frame = make_panel(np.delete(np.arange(2000, 2010), g + 1) for g in range(6))
    options = {"within": "g", "diff": True, "on": "year"}
    result = dd.from_pandas(frame, 4).slr.fit("x", "y", **options).compute()
    assert result["n_dropped"].item() == 12
    assert_frames_close(result, frame.slr.fit("x", "y", **options))


def test_diff_raises_if_partitions_infer_different_steps():
    frame = make_panel([range(2000, 2040), *([2000, 2005, 2010] for _ in range(4))])
    with pytest.raises(ValueError, match="differs between partitions"):
        dd.from_pandas(frame, 8).slr.fit("x", "y", within="g", diff=True, on="year").compute()
