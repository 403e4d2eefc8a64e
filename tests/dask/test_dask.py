"""Dask results are lazy and match pandas for any partitioning."""

import os
import subprocess
import sys
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from dask.distributed import Client, LocalCluster
from support import assert_frames_close, ignore_fit_warnings, simulate_groups

import pandas_slr as slr
import pandas_slr.dask

N_ROWS = 240
FRAME = simulate_groups(N_ROWS, 4).assign(
    x=lambda f: f["x"] + 1e9,
    y=lambda f: f["y"].where(f.index % 17 > 0),
    name=lambda f: f["g"].map({0: "n", 1: "b", 2: "x"}).mask(f.index >= 230, "late"),
    t=pd.Timestamp("2024")
    + pd.to_timedelta(np.arange(N_ROWS) + 90 * (np.arange(N_ROWS) >= 100), "D"),
)
SPLIT_INDICES = {
    "one": [],
    "ragged": [0, 0, 1, 3, 100, 100, 229, N_ROWS],
    "many": range(12, N_ROWS, 12),
}
CALLS = {
    "fit": ("fit", (), {"stats": "all", "weights": "w"}),
    "HC0": ("fit", (), {"se": "HC0", "intercept": False, "origin": 1e9}),
    "HC1": ("coefficients", (), {"se": "HC1", "level": 0.9}),
    "HC2": ("fit", (), {"se": "HC2", "weights": "w"}),
    "HC3": ("predict", ([1e9, 1e9 + 5],), {"se": "HC3"}),
    "anova": ("anova", (), {}),
    "compare": ("compare", (), {}),
    "predict": ("predict", (FRAME.iloc[::7],), {"weights": "w"}),
    "augment": ("augment", (), {"weights": "w"}),
}


@pytest.fixture(autouse=True)
def _synchronous_dask_config():
    """Use one thread, so that warnings are errors, and disable string conversion."""
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def make_partitioned_frame(frame, split_indices=SPLIT_INDICES["ragged"]):
    parts = [frame.iloc[rows] for rows in np.split(np.arange(len(frame)), list(split_indices))]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0])


def assert_matches_pandas(lazy, expected):
    with ignore_fit_warnings():
        table = lazy.compute()
    assert_frames_close(table, expected, 1e-9, 1e-12, check_index_type=False)
    assert list(lazy.columns) == list(table.columns)
    assert [dtype.kind for dtype in lazy.dtypes] == [dtype.kind for dtype in table.dtypes]


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("split_indices", SPLIT_INDICES)
@pytest.mark.parametrize("by", [None, "name"])
def test_table_matches_pandas_for_any_partitioning(call, split_indices, by):
    function_name, args, options = CALLS[call]
    by = ["g", "name"] if function_name == "compare" and by is None else by
    with ignore_fit_warnings():
        expected = getattr(FRAME.slr, function_name)("x", "y", *args, by=by, **options)
    lazy = getattr(make_partitioned_frame(FRAME, SPLIT_INDICES[split_indices]).slr, function_name)(
        "x", "y", *args, by=by, **options
    )
    assert_matches_pandas(lazy, expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"dropna": False}, {"sort": False}])
@pytest.mark.parametrize("function_name", ["fit", "augment"])
def test_groupby_options_match_pandas(options, function_name):
    lazy = getattr(make_partitioned_frame(FRAME).groupby("name", **options).slr, function_name)(
        "x", "y"
    )
    assert_matches_pandas(
        lazy, getattr(FRAME.groupby("name", **options).slr, function_name)("x", "y")
    )


def test_pipe_accepts_variable_lists_and_dates():
    options = {"by": "g", "per": "year", "se": "HC3"}
    lazy = make_partitioned_frame(FRAME).pipe(slr.dask.fit, ["t", "x"], ["y", "w"], **options)
    assert_matches_pandas(lazy, FRAME.slr.fit(["t", "x"], ["y", "w"], **options))


def test_series_and_callables_are_evaluated_on_the_whole_frame():
    def run_call(frame):
        grouped = frame.groupby(frame["w"] > 1)
        return grouped.slr.augment(lambda f: f["w"] - f["w"].mean(), frame["y"] * 2)

    frame = FRAME.drop(columns="name")
    assert_matches_pandas(run_call(dd.from_pandas(frame, npartitions=5)), run_call(frame))


def test_index_is_accepted_as_x_and_as_key():
    for name, arguments in (("t", {"x": "t"}), ("g", {"x": "x", "by": "g"})):
        frame = FRAME.set_index(name)
        assert_matches_pandas(
            make_partitioned_frame(frame).slr.fit(y="y", **arguments),
            frame.slr.fit(y="y", **arguments),
        )


@pytest.mark.slow
@pytest.mark.parametrize("function_name", ["fit", "augment"])
def test_unknown_categorical_key_matches_pandas(function_name):
    unknown, known = (
        frame.astype({"name": "category"}) for frame in (make_partitioned_frame(FRAME), FRAME)
    )
    table = getattr(unknown.slr, function_name)("x", "y", by="name").compute()
    expected = getattr(known.slr, function_name)("x", "y", by="name")
    assert_frames_close(table, expected, 1e-9, check_categorical=False, check_dtype=False)


def test_unobserved_categories_are_kept():
    frame = FRAME.astype({"name": pd.CategoricalDtype(["x", "none", "late", "n", "b"])})
    with ignore_fit_warnings():
        expected = frame.groupby("name", observed=False).slr.fit("x", "y", se="HC1")
    assert_matches_pandas(
        make_partitioned_frame(frame).groupby("name", observed=False).slr.fit("x", "y", se="HC1"),
        expected,
    )


@pytest.mark.slow
@pytest.mark.parametrize("freq", ["MS", "W", "12h"])
@pytest.mark.parametrize("other_keys", [[], ["g"]])
def test_time_bins_match_pandas(freq, other_keys):
    by = [*other_keys, pd.Grouper(key="t", freq=freq)]
    with ignore_fit_warnings():
        expected = FRAME.slr.fit("x", "y", by=by, se="HC0")
    assert_matches_pandas(
        make_partitioned_frame(FRAME).slr.fit("x", "y", by=by, se="HC0"), expected
    )


def test_time_units_may_differ_between_partitions():
    parts = [FRAME.iloc[:99].astype({"t": "M8[s]"}), FRAME.iloc[99:].astype({"t": "M8[ns]"})]
    frame = dd.from_delayed(list(map(dask.delayed, parts)), parts[0].iloc[:0], verify_meta=False)
    assert_matches_pandas(frame.slr.fit("t", "y"), FRAME.slr.fit("t", "y"))


@pytest.mark.slow
def test_at_may_be_a_dask_frame():
    frame = make_partitioned_frame(FRAME)
    assert_matches_pandas(
        frame.slr.predict("x", "y", frame, by="g"), FRAME.slr.predict("x", "y", FRAME, by="g")
    )


@pytest.mark.slow
def test_non_elementwise_callable_applies_only_to_the_training_frame():
    def run_call(frame, at):
        return frame.slr.predict(lambda f: f.w - f.w.mean(), "y", at, weights=lambda f: f.w**2)

    frame = dd.from_pandas(FRAME, npartitions=5)
    assert_matches_pandas(run_call(frame, frame), run_call(FRAME, FRAME))
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        run_call(frame, FRAME.iloc[:3])
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        frame.slr.predict(frame["w"] * 2, "y", frame[frame["g"] > 0])


@pytest.mark.slow
@pytest.mark.parametrize("known_divisions", [False, True])
def test_index_derived_variables_match_pandas(known_divisions):
    def run_call(frame):
        return frame.slr.augment(lambda f: f.index.day, "y", by=frame.index.month)

    dated = FRAME.set_index("t")
    frame = (
        dd.from_pandas(dated, npartitions=5) if known_divisions else make_partitioned_frame(dated)
    )
    assert_matches_pandas(run_call(frame), run_call(dated))


@pytest.mark.slow
def test_unknown_numeric_categories_are_accepted_as_x():
    frame = make_partitioned_frame(FRAME).astype({"g": "category"})
    assert_matches_pandas(frame.slr.predict("g", "y", [1]), FRAME.slr.predict("g", "y", [1]))


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "name"])
def test_empty_frame_matches_pandas(by):
    with ignore_fit_warnings():
        expected = FRAME.iloc[:0].slr.fit("x", "y", by=by, se="HC1")
    assert_matches_pandas(
        make_partitioned_frame(FRAME.iloc[:0], [0, 0]).slr.fit("x", "y", by=by, se="HC1"), expected
    )


def test_failed_fit_warns_once_at_compute():
    lazy = make_partitioned_frame(FRAME.assign(x=FRAME["x"] * (FRAME["g"] > 0))).slr.fit(
        "x", "y", by="g"
    )
    with pytest.warns(slr.FitWarning, match="1 constant_x") as caught:
        lazy.compute()
    assert len(caught) == 1


def make_unreadable_frame():
    return dd.from_map(lambda i: pytest.fail("a partition was read"), [0, 1], meta=FRAME.iloc[:0])


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_building_a_result_computes_nothing(call):
    function_name, args, options = CALLS[call]
    assert isinstance(
        getattr(make_unreadable_frame().slr, function_name)("x", "y", *args, by="g", **options),
        dd.DataFrame,
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda d: d.slr.fit("x", "y", se="hac"), ValueError, "HAC.*in order"),
        (lambda d: d.slr.rolling("x", "y", 5), ValueError, "in order.*by="),
        (lambda d: d.slr.diagnose("x", "y"), ValueError, "diagnose.*by="),
        (lambda d: d.slr.fit("x", "y", method="sma"), ValueError, "'sma'.*by="),
        (lambda d: d.slr.fit(None, "y"), ValueError, "x=None.*by="),
        (lambda d: d.slr.fit("x", "y", by=pd.Grouper(key="t", freq="bh")), ValueError, "starts"),
        (
            lambda d: d.slr.fit("x", "y", by=pd.Grouper(key="t", freq="D", origin="start")),
            ValueError,
            "origin='start'",
        ),
        (lambda d: d.slr.summary("x", "y"), NotImplementedError, r"pandas_slr.summary\(frame"),
        (lambda d: d.groupby("g").slr.plot("x", "y"), NotImplementedError, "not supported on Dask"),
        (lambda d: d.slr.fit("X", "y"), KeyError, "Did you mean 'x'"),
        (lambda d: d.slr.fit("x", "t"), TypeError, "contains times"),
        (lambda d: d.astype({"name": "string"}).slr.fit("name", "y"), TypeError, "to_numeric"),
        (lambda d: d.slr.fit("x", np.ones(N_ROWS)), TypeError, "Dask Series"),
        (lambda d: d.slr.fit("x", "y", stats=["slop"]), ValueError, "'slope'"),
        (lambda d: d.slr.compare("x", "y"), ValueError, "requires groups"),
        (lambda d: d.slr.predict("t", "y", 5), TypeError, "`at` contains numbers"),
        (lambda d: d.groupby("g").slr.fit("x", "y", by="g"), ValueError, "GroupBy"),
        (lambda d: d.slr.fit("x", "y", by=pd.Grouper(key="t", freq="7D")), ValueError, "starts"),
    ],
)
def test_invalid_arguments_raise_before_compute(call, error, message):
    with pytest.raises(error, match=message):
        call(make_unreadable_frame())


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        lambda f: f.slr.fit("x", lambda f: f["y"] * 2, by="g"),
        lambda f: f.slr.fit("x", lambda f: f["y"] * 2, by="g", se="HC3"),
        lambda f: f.slr.fit("x", "y", within="g", diff=True),
        lambda f: f.assign(slope=f.slr.rolling("x", "y", 5, by="g")["slope"])[["t", "slope"]],
    ],
)
def test_only_required_parquet_columns_are_read(tmp_path, call):
    path = tmp_path / "rows.parquet"
    FRAME.to_parquet(path)
    stored = pq.read_metadata(path).row_group(0).column(FRAME.columns.get_loc("w"))
    with path.open("r+b") as file:  # corrupt the column that the call does not name
        file.seek(stored.dictionary_page_offset)
        file.write(b"\xff" * stored.total_compressed_size)
    with pytest.raises(OSError, match="deserializ"):
        dd.read_parquet(path).compute()
    assert_matches_pandas(call(dd.read_parquet(path)), call(FRAME))


@pytest.mark.slow
@pytest.mark.parametrize("call", ["HC3", "augment"])
def test_second_pass_rereads_partitions(call, tmp_path):
    log = tmp_path / "reads"

    def read_partition(i):
        with log.open("a") as file:
            file.write(str(i))
        return FRAME.iloc[60 * i : 60 * (i + 1)]

    function_name, args, options = CALLS[call]
    frame = dd.from_map(read_partition, range(4), meta=FRAME.iloc[:0])
    getattr(frame.slr, function_name)("x", "y", *args, **options).compute()
    assert sorted(log.read_text()) == list("00112233")


@pytest.mark.parametrize("function_name", ["augment", "predict"])
def test_read_is_fused_with_the_per_row_task(function_name):
    """A read that is a task of its own could be run early, and fill the workers' memory."""
    frame = make_unreadable_frame()
    lazy = getattr(frame.slr, function_name)(
        "x", "y", *([frame] if function_name == "predict" else [])
    )
    read_name = frame.optimize(fuse=False).expr._name
    assert (read_name, 0) in frame.optimize(fuse=False).dask
    assert (read_name, 0) not in lazy.optimize().dask


@pytest.mark.slow
def test_without_dask_the_import_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import pandas_slr.dask"
    assert (
        "pandas-slr[dask]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.fixture
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
def test_distributed_results_match_pandas(client):
    frame = dd.from_pandas(FRAME, npartitions=9)
    for function_name, args, options in CALLS.values():
        lazy = getattr(frame.groupby("g").slr, function_name)("x", "y", *args, **options)
        expected = getattr(FRAME.groupby("g").slr, function_name)("x", "y", *args, **options)
        assert_frames_close(client.compute(lazy).result(), expected, 1e-9, 1e-12, check_dtype=False)


@pytest.mark.slow
def test_windows_stay_aligned_after_p2p_shuffle(client):
    frame = dd.from_pandas(FRAME[["g", "x", "y"]].reset_index(drop=True), npartitions=9)
    lazy = frame.assign(slope=frame.slr.rolling("x", "y", 5, by="g")["slope"])
    expected = FRAME.slr.rolling("x", "y", 5, by="g")["slope"].to_numpy()
    np.testing.assert_allclose(client.compute(lazy).result()["slope"], expected, 1e-12)

    # On a cluster, the head of a merge may have rows of any partition.
    sizes = dd.from_pandas(pd.DataFrame({"g": range(4), "size": 1.0}), npartitions=2)
    merged = frame.reset_index().merge(sizes, on="g", broadcast=False, shuffle_method="p2p")
    slopes = merged.slr.rolling("x", "y", 5, by="g", on="index")["slope"]
    head = client.compute(merged.assign(slope=slopes).head(30, compute=False)).result()
    np.testing.assert_allclose(head["slope"], expected[head["index"]], 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"se": "HC3"}, {"method": "theil-sen"}], ids=str)
def test_fit_survives_worker_failure(client, tmp_path, options):
    frame, marker = FRAME[["g", "x", "y"]], tmp_path / "died"

    def read_partition(i):
        time.sleep(0.02)
        if i == 11 and not marker.exists():
            marker.touch()
            os._exit(1)
        return frame.iloc[10 * i : 10 * (i + 1)]

    lazy = dd.from_map(read_partition, range(24), meta=frame.iloc[:0]).slr.fit(
        "x", "y", by="g", **options
    )
    table = client.compute(lazy).result(timeout=120)
    assert marker.exists()
    assert_frames_close(table, frame.slr.fit("x", "y", by="g", **options), 1e-9)
