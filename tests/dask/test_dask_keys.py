"""On Dask, equal keys make one group, however each partition stores them."""

import datetime as dt
from decimal import Decimal
from fractions import Fraction

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import assert_values, simulate_groups

import pandas_slr.dask  # noqa: F401

ROWS = simulate_groups(144, 6)
DAYS = pd.Series(pd.date_range("2024-03-28 00:00:00.5", periods=6))
IN_UTC = DAYS.dt.tz_localize("UTC")
LETTERS = pd.Series(list("abcdef"))


def make_object_series(values):
    return pd.Series(list(values), dtype=object)


# For each kind of key, the same six keys as each of several partitions stores them.
STORED = {
    "Booleans": [
        pd.Series([True, False] * 3),
        make_object_series([True, False, True, False, True, None]),
        pd.Series([True, False] * 3, dtype="boolean"),
    ],
    "numbers": [
        pd.Series(range(6)),
        pd.Series([-0.0, 1, 2, 3, 4, np.nan], dtype="float32"),
        make_object_series([False, 1.0, Fraction(2), Decimal("3.00"), 4, "five"]),
        pd.Series(range(6), dtype="int8[pyarrow]"),
    ],
    "decimals": [
        make_object_series(Decimal(f"{i}.1") for i in range(6)),
        make_object_series(Decimal(f"{i}.100") for i in range(6)),
        pd.Series([Decimal(f"{i}.1") for i in range(6)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
    ],
    "zones": [
        IN_UTC,
        IN_UTC.dt.tz_convert("Europe/Paris").dt.as_unit("ms"),
        make_object_series(IN_UTC.dt.tz_convert("Asia/Tokyo")),
    ],
    "units": [DAYS.dt.as_unit("ns"), DAYS.dt.as_unit("ms"), DAYS.astype("timestamp[us][pyarrow]")],
    "durations": [
        pd.Series(pd.to_timedelta(range(6), "h")).dt.as_unit("s"),
        make_object_series(dt.timedelta(hours=i) for i in range(6)),
    ],
    "categories": [
        LETTERS.astype("category"),
        LETTERS.astype(pd.CategoricalDtype(list("gfedcba"))),
        LETTERS.astype("string[pyarrow]"),
        LETTERS.astype(object),
    ],
    "tuples": [
        make_object_series((i, "a") for i in range(6)),
        make_object_series((i + 0.0, "a") for i in range(6)),
    ],
    "intervals": [
        pd.Series(pd.interval_range(0, 6)),
        pd.Series(pd.interval_range(0.0, 6.0)).astype("category"),
    ],
}


@pytest.fixture(autouse=True)
def _synchronous_dask_config():
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def make_keyed_frames(stored):
    """Return the rows on Dask, and on pandas with each key as its code, or -1 if missing."""
    parts = [ROWS.iloc[rows] for rows in np.split(np.arange(len(ROWS)), 2 * len(stored))]
    key_codes, lazy_parts, pandas_parts = {}, [], []
    for part, keys in zip(parts, stored * 2, strict=True):
        partition_keys = keys.take(part["g"]).set_axis(part.index)
        codes = [
            -1 if pd.isna(key) else key_codes.setdefault(key, len(key_codes))
            for key in partition_keys
        ]
        lazy_parts.append(dask.delayed(part.assign(g=partition_keys)))
        pandas_parts.append(part.assign(g=codes))
    meta = ROWS.iloc[:0].astype({"g": stored[0].dtype})
    return dd.from_delayed(lazy_parts, meta, verify_meta=False), pd.concat(pandas_parts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", STORED)
def test_equal_keys_make_one_group(kind):
    lazy, pandas_frame = make_keyed_frames(STORED[kind])
    for call in (
        lambda f: f.slr.expanding("x", "y", by="g")[["n_obs", "slope"]],
        lambda f: f.slr.augment("x", "y", by="g", method="theil-sen")[["fitted"]],
        lambda f: f.slr.augment("x", "y", by="g")[["fitted"]],
    ):
        assert_values(call(lazy).compute(), call(pandas_frame))


@pytest.mark.slow
@pytest.mark.parametrize("file_with_gaps", [0, 2])
@pytest.mark.parametrize("convert_string", [False, True])
def test_boolean_key_with_missing_values_in_one_file(file_with_gaps, convert_string, tmp_path):
    rows = ROWS.assign(g=(ROWS["g"] > 2).astype(object))
    rows.loc[36 * file_with_gaps : 36 * file_with_gaps + 4, "g"] = None
    for i in range(4):
        rows.iloc[36 * i : 36 * (i + 1)].to_parquet(tmp_path / f"{i}.parquet")
    with dask.config.set({"dataframe.convert-string": convert_string}):
        table = dd.read_parquet(tmp_path).slr.fit("x", "y", by="g", method="theil-sen").compute()
    assert_values(table, rows.slr.fit("x", "y", by="g", method="theil-sen")[["n_obs", "slope"]])


class CaseInsensitiveKey:
    """A key whose equal values can have different string representations."""

    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __lt__(self, other):
        return self.text.lower() < other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())

    def __repr__(self):
        return self.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.slr.fit("x", "y", by="g", method="sma"),
        lambda f: f.slr.expanding("x", "y", by="g"),
    ],
)
def test_group_split_by_the_shuffle_raises(call):
    lazy, _ = make_keyed_frames(
        [
            make_object_series(map(CaseInsensitiveKey, "abcdef")),
            make_object_series(map(CaseInsensitiveKey, "ABCDEF")),
        ]
    )
    with pytest.raises(
        ValueError, match=r"group '\w+'=.* of `by` was split across partitions.*astype"
    ):
        call(lazy).compute()
