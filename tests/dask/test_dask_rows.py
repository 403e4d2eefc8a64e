"""On Dask: aligned per-row results, key dtypes that differ by file, and callable variables."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

import pandas_slr.dask

FRAME = simulate_groups(200, 5).assign(
    y=lambda f: f["y"].where(f.index % 17 > 0) + 5,
    name=lambda f: f["g"].map(dict(enumerate("ebdc"))),
    key=lambda f: (f.index % 7).where(f.index % 31 > 0),
    t=pd.Timestamp("2024") + pd.to_timedelta(np.random.default_rng(0).permutation(200), "D"),
)
PER_ROW = {
    "augment": lambda f: f.slr.augment("x", "y", by="g")["fitted"],
    "stats": lambda f: f.slr.augment("x", "y", by="g", method="theil-sen", stats=["tau"])["tau"],
    "position": lambda f: f.slr.augment(None, "y", by="g")["fitted"],
    "predict": lambda f: f.slr.predict("x", "y", f, by="g", se="HC1")["conf_low"],
    "calibrate": lambda f: f.slr.calibrate("x", "y", f)["x_estimate"],
    "rolling": lambda f: f.slr.rolling("x", "y", 5, by="g")["slope"],
    "in time": lambda f: f.groupby("name").slr.rolling("x", "y", "40D", on="t")["slope"],
    "expanding": lambda f: f.slr.expanding(None, "y", by="g")["intercept"],
}


@pytest.fixture(autouse=True)
def _synchronous_scheduler():
    with dask.config.set(scheduler="sync"):
        yield


def write_and_read_files(parts, directory, kind="parquet"):
    """Write one file per part and read them back. The index restarts in each file."""
    for i, part in enumerate(parts):
        getattr(part, f"to_{kind}")(directory / f"{i}.{kind}", index=False)
    options = {"parse_dates": ["t"]} if kind == "csv" else {}
    return getattr(dd, f"read_{kind}")(str(directory / f"*.{kind}"), **options)


def split_into_quarters(frame=FRAME):
    return [frame.iloc[i : i + 50] for i in range(0, 200, 50)]


def assert_matches_pandas(lazy, expected):
    with ignore_fit_warnings():
        table = lazy.compute()
    assert list(lazy.columns) == list(table.columns)
    table, expected = (
        single_response.reset_index(drop=True).apply(
            lambda c: (
                c.map(str, na_action="ignore").astype(object).where(c.notna(), "")
                if c.dtype.kind == "O"
                else c
            )
        )
        for single_response in (table, expected)
    )
    assert_frames_close(table, expected, 1e-8, 1e-11, check_dtype=False)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", PER_ROW)
def test_result_is_aligned_with_its_source(name, kind, tmp_path):
    def build_pipelines(frame):
        values = PER_ROW[name](frame)
        return [
            values.to_frame("v"),
            frame.assign(v=values)[["x", "v"]],
            frame[values.fillna(0) * frame["w"] > 0.7][["x"]],
            frame.slr.fit("x", "y", weights=1 / (1 + values**2), stats=["slope", "n_obs"]),
        ]

    lazy = build_pipelines(write_and_read_files(split_into_quarters(), tmp_path, kind))
    for result, expected in zip(lazy, build_pipelines(FRAME), strict=True):
        assert_matches_pandas(result, expected)
    assert_values(lazy[0].head(30), build_pipelines(FRAME)[0].head(30))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tasks", "disk"])
def test_windows_keep_the_index_and_stack_their_responses(method):
    frame = FRAME.set_index("t").sort_index()
    lazy = dd.from_pandas(frame, npartitions=7)
    with dask.config.set({"dataframe.shuffle.method": method}):
        single_response = lazy.slr.rolling("x", "y", "30D", by="g")
        assert single_response.divisions == lazy.divisions
        assert_frames_close(
            single_response.loc["2024-03":].compute(),
            frame.slr.rolling("x", "y", "30D", by="g").loc["2024-03":],
        )
        both = lazy.slr.expanding("t", ["y", "w"], by="g", stats="all").compute()
    assert_frames_close(
        both, frame.slr.expanding("t", ["y", "w"], by="g", stats="all"), check_dtype=False
    )


CALLS = {
    "within": ("fit", {"within": "key", "se": "HC2", "weights": "w", "stats": "all"}),
    "cluster": ("coefficients", {"cluster": "key", "logy": 10}),
    "both": ("fit", {"cluster": "g", "within": "key", "se": "CR1"}),
    "levels": ("predict", {"within": "key", "at": [1, 20]}),
    "level rows": ("augment", {"within": "key", "stats": ["slope", "fit_status"]}),
    "HAC": ("fit", {"se": "HAC", "on": "t", "adjust": "fdr"}),
    "seasonal": ("predict", {"method": "theil-sen", "within": "key", "at": 3}),
    "ar1": ("fit", {"method": "ar1", "y": ["y", "w"], "x": ["x", "t"]}),
    "york": ("contrasts", {"method": "york", "xerr": 0.2, "yerr": "w"}),
    "ahead": ("predict", {"x": "t", "ahead": 2}),
    "diagnose": ("diagnose", {}),
    "power": ("power", {"slope": [0.1, 0.2]}),
    "rule": ("calibrate", {"at": [9, 12], "weights": "1/y^2"}),
    "non-positive": ("fit", {"y": lambda f: f["y"] - 6, "logy": True}),
}
GROUPINGS = {
    "by": lambda f: (f, {"by": "name"}),
    "as seen": lambda f: (f.groupby("name", sort=False), {}),
    "unobserved": lambda f: (
        f.astype({"g": pd.CategoricalDtype(range(6, -1, -1))}).groupby("g", observed=False),
        {},
    ),
    "bins": lambda f: (f, {"by": pd.Grouper(key="t", freq="QS")}),
}


@pytest.mark.slow
@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("call", CALLS)
def test_option_matches_pandas_for_each_grouping(call, grouping):
    def run_call(frame):
        (data, keys), (function_name, options) = GROUPINGS[grouping](frame), CALLS[call]
        return getattr(data.slr, function_name)(**{"x": "x", "y": "y", **options, **keys})

    frame = (
        FRAME.assign(
            t=FRAME["t"].rank().groupby(FRAME["g"]).rank().mul(pd.Timedelta("9D"))
            + pd.Timestamp("2024")
        )
        if call == "ahead"
        else FRAME
    )
    chunks = [frame.iloc[rows] for rows in np.split(np.arange(200), [0, 2, 70, 70, 150])]
    with ignore_fit_warnings():
        expected = run_call(frame)
    assert_matches_pandas(
        run_call(dd.from_delayed(list(map(dask.delayed, chunks)), meta=frame.iloc[:0])), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"method": "sma"}])
@pytest.mark.parametrize("kind", ["large ids", "categorical"])
def test_key_dtype_may_differ_between_partitions(kind, options):
    if kind == "large ids":
        parts = split_into_quarters(FRAME.assign(g=2**53 + 1 + 2 * FRAME["g"]))
        parts[2] = parts[2].assign(g=lambda f: f["g"].where(f.index % 5 > 0))
    else:
        parts = split_into_quarters(FRAME.assign(g=FRAME["name"]))
        parts[0] = parts[0].astype({"g": "category"})
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_delayed(list(map(dask.delayed, parts)), parts[0].iloc[:0], verify_meta=False)
    expected = pd.concat(parts).slr.augment("x", "y", by="g", **options)
    assert_values(
        lazy.slr.augment("x", "y", by="g", **options)[["fitted"]].compute(), expected[["fitted"]]
    )


@pytest.mark.parametrize("freq", ["D", "W", "h"])
def test_time_bins_handle_nonexistent_midnight(freq):
    frame = simulate_groups(400).assign(
        t=pd.date_range("2017-10-13", periods=400, freq="17min", tz="America/Sao_Paulo")
    )
    by, first = pd.Grouper(key="t", freq=freq), frame["t"].dt.day.eq(15).argmax()
    lazy = dd.from_delayed([dask.delayed(frame[:first]), dask.delayed(frame[first:])], frame[:0])
    with ignore_fit_warnings():
        table = lazy.slr.fit("x", "y", by=by, stats=["n_obs"]).compute()
    wall_times = frame["t"].dt.tz_localize(None).dt.to_period(freq)
    assert table["n_obs"].tolist() == wall_times.value_counts().sort_index().tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        lambda f: (f.x - f.x.mean()) / f.x.std(),
        lambda f: f.x.fillna(f.x.mean()),
        lambda f: f.x.cumsum(),
        lambda f: np.sqrt(f.x / f.x.max()),
    ],
)
def test_non_elementwise_callable_is_rejected(spec):
    lazy = dd.from_pandas(FRAME, npartitions=3)
    for at in (FRAME[:3], dd.from_pandas(FRAME[:3], npartitions=1)):
        with pytest.raises(ValueError, match="derived from the fitted rows"):
            lazy.slr.predict(spec, "y", at)
    with pytest.raises(ValueError, match="ambiguous"):
        lazy.slr.predict(spec, "y", [1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec", [lambda f: np.sqrt(f.x), lambda f: np.log1p(f.x) * 2, lambda f: np.maximum(f.x, f.w)]
)
def test_numpy_ufuncs_apply_to_new_rows(spec):
    lazy, expected = dd.from_pandas(FRAME, npartitions=3), FRAME.slr.predict(spec, "y", FRAME[:9])
    for at in (FRAME[:9], dd.from_pandas(FRAME[:9], npartitions=2)):
        assert_matches_pandas(lazy.slr.predict(spec, "y", at), expected)


def test_multiple_responses_match_pandas():
    lazy = dd.from_pandas(FRAME, npartitions=3)
    for y in (
        lambda f: f[["y", "w"]],
        lambda f: f.columns[2:4],
        lambda f: ["y", np.log(f["y"]), lambda d: d.y**2],
    ):
        assert_matches_pandas(lazy.slr.fit("x", y(lazy)), FRAME.slr.fit("x", y(FRAME)))


def test_warns_once_only_if_all_windows_fail():
    lazy = dd.from_pandas(FRAME.assign(g=np.minimum(FRAME.index, 190)), npartitions=4)
    assert lazy.slr.rolling("x", "y", 5, by="g")["slope"].count().compute() == 6
    with pytest.warns(pandas_slr.FitWarning, match="No window") as caught:
        lazy.slr.rolling("x", "y", 11, by="g").compute()
    assert len(caught) == 1


PAYLOADS = {
    "zeros and NaN": lambda ids: np.where(ids % 2, 0.0, np.nan),
    "wide integers": lambda ids: 2**60 + ids,
    "nullable wide integers": lambda ids: pd.array(2**60 + ids, "Int64"),
    "nanoseconds": lambda ids: pd.to_datetime(1_700_000_000 * 10**9 + ids),
    "lists": lambda ids: [[i % 7, {"a": np.arange(i % 3)}] for i in ids],
    "categories": lambda ids: pd.Categorical(np.where(ids % 2, 0.0, np.nan)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PAYLOADS)
@pytest.mark.parametrize("end", ["head", "tail"])
def test_sorted_selection_matches_rows_by_exact_value(kind, end):
    ids = np.random.default_rng(0).permutation(120)
    frame = pd.DataFrame({"x": ids % 3, "y": ids % 5 % 2, "payload": PAYLOADS[kind](ids)})
    with dask.config.set({"dataframe.convert-string": False}):
        lazy_frame = dd.from_pandas(frame, npartitions=4).sort_values("x")
        actual = getattr(lazy_frame.slr.augment("x", "y"), end)(20)
    expected = frame.slr.augment("x", "y").loc[actual.index]
    assert list(map(str, actual["payload"])) == list(map(str, expected["payload"]))
    assert_values(actual, expected[["x", "y", "fitted", "resid"]])


CATEGORICAL_FRAME = FRAME.assign(c=pd.Categorical(FRAME["name"]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_callable",
    [
        pytest.param(lambda frame: lambda f: frame["x"] * 2, id="closure"),
        pytest.param(lambda frame: lambda f: f["x"] + frame["w"], id="closure as operand"),
        pytest.param(lambda frame: lambda f: f["x"] / len(f), id="eager constant"),
        pytest.param(lambda frame: lambda f: f["c"].cat.codes, id="category codes"),
    ],
)
def test_callable_that_is_not_a_function_of_the_row_is_rejected(make_callable):
    lazy_frame = dd.from_pandas(CATEGORICAL_FRAME, npartitions=3)
    new_rows = pd.DataFrame({"x": [1.0, 2, 3], "c": pd.Categorical(list("eed"))})
    for at in (new_rows, dd.from_pandas(new_rows, npartitions=2)):
        with pytest.raises(ValueError, match="derived from"):
            lazy_frame.slr.predict(make_callable(lazy_frame), "y", at)


@pytest.mark.parametrize("expression", ["x - x.mean()", "x.cumsum()", "x in w"])
def test_eval_that_reads_other_rows_is_rejected(expression):
    lazy_frame = dd.from_pandas(FRAME, npartitions=3)
    for at in (FRAME[:3], lazy_frame, [1.0]):
        with pytest.raises(ValueError, match=r"x uses eval.*per partition"):
            lazy_frame.slr.predict(lambda f: f.eval(expression), "y", at)


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda f: f.eval("2.5 * x + sqrt(w)"),
        lambda f: f["c"].cat.codes,
        lambda f: f["t"].dt.day + f["name"].str.len(),
        lambda f: f["x"].clip(2, 8).where(f["w"] > 1, 0).astype("float32"),
    ],
)
def test_elementwise_callable_matches_pandas(function):
    frame = CATEGORICAL_FRAME.dropna(subset="name")
    lazy_frame, new_rows = dd.from_pandas(frame, npartitions=3), frame[:5]
    expected = frame.slr.predict(function, "y", new_rows)[["fitted"]]
    for at in (new_rows, dd.from_pandas(new_rows, npartitions=2)):
        assert_values(lazy_frame.slr.predict(function, "y", at).compute(), expected)
