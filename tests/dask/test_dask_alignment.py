"""On Dask, each row keeps its own result, whatever the source and whatever is done next.

A seed picks a source, a result for each row, a way to combine the two and some further steps, and
runs them on Dask and on pandas. For a wider search, set SLR_ALIGNMENT_SEEDS to a number of seeds.
About one seed in fifty then raises inside Dask, as it does with a plain column for the result: for
example the tail of a shuffle, or set_index after repartition on Parquet.
"""

import os
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask._expr import Expr
from support import ignore_fit_warnings

import pandas_slr.dask

N_ROWS, N_FILES = 180, 6


def make_source_frame():
    """Return rows with a unique `id`, and with ties in `day` and in (g, a, b).

    `sparse` mixes zeros with NaN, and the integers of `wide` are equal as floats.
    """
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(N_ROWS), "g": rng.integers(0, 4, N_ROWS)})
    rows["x"], rows["w"], rows["spare"], rows["spare2"] = rng.uniform(1, 9, (4, N_ROWS))
    rows["y"] = rows["x"] * rows["g"] + rng.normal(size=N_ROWS)
    rows["a"], rows["b"] = rng.integers(0, 3, (2, N_ROWS))
    rows["k"] = rng.integers(0, 9, N_ROWS)
    rows["day"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 8, N_ROWS), "D")
    rows["year"] = 2000 + rng.integers(0, N_FILES, N_ROWS)
    rows["sparse"] = rng.choice([0.0, np.nan, 1.0, 3.0], N_ROWS, p=[0.4, 0.3, 0.15, 0.15])
    rows["wide"] = 2**60 + rng.permutation(N_ROWS)
    return rows


ROWS = make_source_frame()
LOOKUP = pd.DataFrame({"k": np.arange(8), "z": np.linspace(1, 2, 8)})


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("rows"))


def write_files(data_directory):
    (data_directory / "parquet").mkdir()
    for i, rows in enumerate(np.split(np.arange(N_ROWS), N_FILES)):
        ROWS.iloc[rows].to_parquet(data_directory / "parquet" / f"{i}.parquet", index=False)
        ROWS.iloc[rows].to_csv(data_directory / f"{i}.csv", index=False)
    return data_directory


READERS = {
    "parquet": lambda data_directory: dd.read_parquet(str(data_directory / "parquet")),
    "arrow": lambda data_directory: dd.read_parquet(
        str(data_directory / "parquet"), filesystem="arrow"
    ),
    "csv": lambda data_directory: dd.read_csv(str(data_directory / "*.csv"), parse_dates=["day"]),
    "pandas": lambda data_directory: dd.from_pandas(ROWS, npartitions=N_FILES),
}


def is_dask_collection(frame):
    return isinstance(frame, dd.DataFrame | dd.Series)


def merge_lookup(frame, n_partitions):
    if not is_dask_collection(frame):
        return frame.merge(LOOKUP, on="k")
    lookup = dd.from_pandas(LOOKUP, npartitions=n_partitions)
    return frame.merge(lookup, on="k", broadcast=n_partitions == 1)


def concat_by_flag(frame):
    return (dd if is_dask_collection(frame) else pd).concat(
        [frame[frame["a"] == 0], frame[frame["a"] > 0]]
    )


# Steps that lead to the source, in an order in which any of them can follow those before it.
ORDER_PRESERVING_STEPS = {
    "filter": lambda f: f[f["w"] > 2.5],
    "drop a group": lambda f: f[f["g"] != 1],
    "select": lambda f: f.drop(columns="spare2"),
    "derive": lambda f: f.assign(x=f["x"] + f["w"] / 10),
    "convert": lambda f: f.astype({"b": "int32"}),
    "concat": concat_by_flag,
    "fewer": lambda f: f.repartition(npartitions=2) if is_dask_collection(f) else f,
    "more": lambda f: f.repartition(npartitions=9) if is_dask_collection(f) else f,
    "map": lambda f: f.map_partitions(pd.DataFrame.copy) if is_dask_collection(f) else f,
}
REORDERING_STEPS = {
    "broadcast merge": lambda f: merge_lookup(f, 1),
    "merge": lambda f: merge_lookup(f, 3),
    "shuffle": lambda f: f.shuffle("k") if is_dask_collection(f) else f,
    "sort": lambda f: f.sort_values("k"),
    "sort with ties": lambda f: f.sort_values(["a", "b"], ascending=False),
    "dates": lambda f: f.set_index("day"),
    "years": lambda f: f.set_index("year"),
}

# Each takes the source, and `on`, which is given where Dask does not promise the rows' order.
RESULTS = {
    "rolling": lambda f, on: f.slr.rolling("x", "y", 5, by="g", on=on)["slope"],
    "equal rows": lambda f, on: f.slr.expanding("a", "b", by="g", on=on)["slope"],
    "zeros and NaN": lambda f, on: f[["g", "a", "sparse"]].slr.augment("a", "sparse", by="g")[
        "resid"
    ],
    "wide integers": lambda f, on: f[["wide", "a", "b"]].slr.rolling(
        "b", "a", 9, by=f["a"] * 0, on="wide"
    )["intercept"],
    "groupby": lambda f, on: f.groupby("g").slr.expanding("x", "y", on=on)["intercept"],
    "callable": lambda f, on: f.slr.rolling(
        lambda d: np.sqrt(d["x"]), lambda d: d["y"] - d["y"].mean(), 4, by="g", on=on
    )["intercept"],
    "selected": lambda f, on: f[["id", "g", "x", "y"]].slr.rolling("x", "y", 5, by="g", on=on)[
        "slope"
    ],
    "position": lambda f, on: f.slr.augment(None, "y", by="g", on=on)["resid"],
    "augment": lambda f, on: f.slr.augment("x", "y", by="g")["resid"],
    "augment ufunc": lambda f, on: f.slr.augment(lambda d: np.log(d["x"]), "y", by="g")["resid"],
    "changes": lambda f, on: f.slr.augment("x", "y", within="g", diff=True, on=on)["resid"],
    "two keys": lambda f, on: f.slr.augment("x", "y", by="g", within=["a", "b"])["fitted"],
    "theil-sen": lambda f, on: f.slr.augment("x", "y", by="g", method="theil-sen")["resid"],
    "predict": lambda f, on: f.slr.predict("x", "y", f, by="g")["fitted"],
    "predict other": lambda f, on: f.slr.predict(
        lambda d: np.sqrt(d["x"]), "y", f[["g", "x"]], by="g"
    )["conf_low"],
    "calibrate": lambda f, on: f.slr.calibrate("x", "y", f)["x_estimate"],
}


def set_item(frame, values):
    frame = frame.copy()
    frame["s"] = values
    return frame


# Each gives the source's rows, or some of them, with a column `s`.
COMBINE = {
    "assign": lambda f, v: f.assign(s=v),
    "set": set_item,
    "arithmetic": lambda f, v: f.assign(s=v * f["w"] - f["spare"]),
    "fill": lambda f, v: f.assign(s=v.fillna(f["w"])),
    "to a selection": lambda f, v: f[["id", "g", "x", "w"]].assign(s=v),
    "as a mask": lambda f, v: f[v > 0.3].assign(s=1.0),
    "two masks": lambda f, v: f[(f["w"] > 3) & (v > 0.3)].assign(s=1.0),
}
FOLLOWING_STEPS = {
    "filter": lambda f: f[f["w"] < 7],
    "filter by result": lambda f: f[f["s"] > 0.1],
    "dropna": lambda f: f.dropna(subset=["s"]),
    "assign": lambda f: f.assign(s=f["s"] + f["x"]),
    "select": lambda f: f[["id", "g", "x", "w", "s"]],
    "window again": lambda f: f.assign(
        s=f.slr.rolling("x", "s", 4, by="g", on="id", min_periods=3)["intercept"]
    ),
    "augment again": lambda f: f.assign(s=f.slr.augment("w", "s")["resid"]),
}


def select_id_and_result(rows):
    return rows[["id", "s"]]


# These give the same table on Dask and pandas, but for the order of its rows.
FULL_OUTPUTS = {
    "all": lambda f: f[["id", "g", "x", "w", "s"]],
    "every column": lambda f: (
        f.map_partitions(select_id_and_result) if is_dask_collection(f) else select_id_and_result(f)
    ),
    "two": lambda f: f[["id", "s"]],
    "one": lambda f: f[["s"]],
    "series": lambda f: (f["s"] * f["w"]).to_frame("s"),
    "group": lambda f: f.groupby("g")["s"].sum().reset_index(),
    "fit": lambda f: f.slr.fit("x", "s", by="g")[["g", "n_obs", "slope"]],
    "fit whole groups": lambda f: f.slr.fit("w", "s", by="g", se="HAC", lags=1, on="id")[
        ["g", "n_obs", "slope"]
    ],
}


def select_upper_divisions(frame):
    if not frame.known_divisions:
        return frame
    return frame.loc[frame.divisions[frame.npartitions // 2] :]


# These give some of the rows, and Dask chooses which.
SELECTIONS = {
    "head": lambda f: f.head(12, compute=False),
    "head of two": lambda f: f[["id", "s"]].head(12, compute=False),
    "tail": lambda f: f.tail(7, compute=False),
    "partition": lambda f: f.partitions[0],
    "partition of two": lambda f: f[["id", "s"]].get_partition(0),
    "partitions": lambda f: f[["id", "s"]].partitions[::2],
    "loc": select_upper_divisions,
}


def sample_pipeline(seed):
    rng = np.random.default_rng(seed)

    def sample_steps(steps, count):
        return [list(steps)[i] for i in sorted(rng.choice(len(steps), count, replace=False))]

    return {
        "reader": sample_steps(READERS, 1)[0],
        "source": [
            *sample_steps(ORDER_PRESERVING_STEPS, rng.integers(3)),
            *sample_steps(REORDERING_STEPS, rng.integers(2)),
            *sample_steps(["filter", "derive"], int(rng.random() < 0.3)),
        ],
        "result": sample_steps(RESULTS, 1)[0],
        "combine": sample_steps(COMBINE, 1)[0],
        "then": sample_steps(FOLLOWING_STEPS, rng.integers(3)),
        "ending": sample_steps(FULL_OUTPUTS | SELECTIONS, 1)[0],
        "shuffle": sample_steps(["disk", "tasks"], 1)[0],
    }


def assert_pipeline_matches_pandas(
    data_directory, reader, source, result, combine, then, ending, shuffle
):
    def run_pipeline(frame):
        for name in source:
            frame = (ORDER_PRESERVING_STEPS | REORDERING_STEPS)[name](frame)
        on = "id" if reader == "arrow" or REORDERING_STEPS.keys() & source else None
        frame = COMBINE[combine](frame, RESULTS[result](frame, on))
        for name in then:
            frame = FOLLOWING_STEPS[name](frame)
        return frame

    settings = {"scheduler": "sync", "dataframe.shuffle.method": shuffle}
    with dask.config.set(settings), ignore_fit_warnings(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Insufficient elements for `head`")
        expected = run_pipeline(ROWS)
        actual = (FULL_OUTPUTS | SELECTIONS)[ending](
            run_pipeline(READERS[reader](data_directory))
        ).compute()
        if ending in FULL_OUTPUTS:
            expected = FULL_OUTPUTS[ending](expected)
        else:
            actual = actual[["id", "s"]]
            expected = expected.loc[expected["id"].isin(actual["id"]), ["id", "s"]]
    actual, expected = (
        table.sort_values(table.columns[0]).to_numpy(float) for table in (actual, expected)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SLR_ALIGNMENT_SEEDS", "15"))))
def test_random_pipeline_preserves_row_alignment(seed, data_directory):
    assert_pipeline_matches_pandas(data_directory, **sample_pipeline(seed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reader", "source", "result", "combine", "ending"),
    [
        ("parquet", [], "rolling", "assign", "one"),
        ("parquet", [], "equal rows", "assign", "partitions"),
        ("csv", ["merge"], "rolling", "assign", "two"),
        ("csv", ["merge"], "predict other", "assign", "head"),
        ("parquet", ["dates"], "rolling", "assign", "two"),
        ("parquet", ["dates"], "callable", "fill", "tail"),
        ("pandas", ["dates"], "augment ufunc", "assign", "head"),
        ("pandas", ["dates"], "groupby", "assign", "loc"),
        ("pandas", ["years"], "position", "set", "fit whole groups"),
        ("pandas", ["sort"], "zeros and NaN", "assign", "head"),
        ("pandas", ["sort with ties"], "zeros and NaN", "assign", "tail"),
        ("pandas", ["sort"], "wide integers", "assign", "head"),
        ("parquet", ["sort with ties"], "wide integers", "assign", "partition"),
        ("csv", ["filter"], "rolling", "as a mask", "all"),
        ("csv", ["drop a group"], "augment", "as a mask", "every column"),
        ("csv", ["shuffle", "filter"], "augment", "as a mask", "partition of two"),
    ],
)
def test_optimizer_rewrite_preserves_row_alignment(
    data_directory, reader, source, result, combine, ending
):
    assert_pipeline_matches_pandas(
        data_directory, reader, source, result, combine, [], ending, "disk"
    )


@pytest.mark.slow
def test_substitution_creates_a_bounded_number_of_expressions(data_directory, monkeypatch):
    """Rebuilding once per path would create hundreds of thousands of expressions."""
    created_types, original_new = [], Expr.__new__

    def count_new_expression(expr_type, *operands, **kwargs):
        created_types.append(expr_type)
        assert len(created_types) < 20_000
        return original_new(expr_type, *operands, **kwargs)

    monkeypatch.setattr(Expr, "__new__", count_new_expression)
    source, then = ["drop a group", "convert", "sort", "derive"], ["filter", "augment again"]
    assert_pipeline_matches_pandas(
        data_directory, "csv", source, "callable", "arithmetic", then, "all", "disk"
    )


@pytest.mark.slow
def test_each_chained_result_is_lowered_once(monkeypatch):
    lowering_calls, shuffle_and_return = [], pandas_slr.dask._shuffle._shuffle_and_return
    monkeypatch.setattr(
        pandas_slr.dask._shuffle,
        "_shuffle_and_return",
        lambda *args: lowering_calls.append(1) or shuffle_and_return(*args),
    )
    frame = dd.from_pandas(ROWS, npartitions=2)
    for _ in range(5):
        frame = frame.assign(y=frame.slr.expanding("x", "y", by="g")["slope"])
    frame.optimize()
    assert len(lowering_calls) == 5
