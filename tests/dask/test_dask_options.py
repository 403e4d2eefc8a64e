"""On Dask, the options for panels and series give pandas' result or error."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, ignore_fit_warnings

import pandas_slr.dask  # noqa: F401


def make_panel():
    """Return 12 firms in 3 sectors over 36 months, shuffled, with missing keys and y."""
    rng = np.random.default_rng(0)
    firm, step = np.divmod(rng.permutation(12 * 36)[:400], 36)
    x = 50 + firm + step / 9 + rng.normal(size=400)
    y = x * (1 + firm % 3) + 3 * np.sin(step * np.pi / 6) + firm + rng.normal(size=400)
    rows = pd.DataFrame({"sector": firm % 3, "firm": firm, "step": step, "x": x, "y": y})
    rows["name"] = [f"firm {number}" for number in firm]
    rows["date"] = pd.date_range("2020", periods=36, freq="MS", unit="s")[step]
    rows["period"], rows["w"] = step // 6, rng.uniform(1, 2, 400)
    rows["is_late"] = step >= 18
    return rows.assign(
        y=rows["y"].mask(rows.index % 41 == 7),
        name=rows["name"].mask(firm == 11),
        period=rows["period"].mask(rows.index % 53 == 9),
    )


PANEL = make_panel()
NEW_ROWS = PANEL.iloc[::40]
DIFF_OPTIONS = {"diff": True, "on": "date"}

# These need no `by`.
MERGEABLE_CALLS = {
    "month": ("fit", {"x": "date", "season": "month", "se": "HC3", "stats": "all"}),
    "quarter, clustered": ("coefficients", {"x": "date", "season": "quarter", "cluster": "name"}),
    "season's rows": ("augment", {"x": "date", "season": "month", "logy": True}),
    "season's forecast": ("predict", {"x": "date", "season": "month", "at": ["2023-02-01"]}),
    "season's new rows": ("predict", {"x": "date", "season": "quarter", "at": NEW_ROWS}),
    "changes": ("fit", {**DIFF_OPTIONS, "within": "name", "logx": True, "logy": True, "se": "HC2"}),
    "changes, two keys": ("fit", {**DIFF_OPTIONS, "within": ["firm", "period"]}),
    "changes, clustered": ("fit", {**DIFF_OPTIONS, "within": "firm", "cluster": "firm"}),
    "changes' rows": (
        "augment",
        {**DIFF_OPTIONS, "within": ["name", "period"], "stats": ["slope"]},
    ),
    "new changes": ("predict", {**DIFF_OPTIONS, "within": "firm", "at": NEW_ROWS[["sector", "x"]]}),
    "listed changes": (
        "predict",
        {**DIFF_OPTIONS, "x": lambda f: f.x**2, "within": "firm", "at": [1]},
    ),
    "own changes": ("predict", {**DIFF_OPTIONS, "within": "firm", "at": lambda frame: frame}),
    "batches": ("calibrate", {"within": "name", "se": "HC1", "at": [90], "replicates": np.inf}),
    "no cluster": ("augment", {"within": "firm", "cluster": "name", "stats": ["slope_se"]}),
}
# These raise without `by`. The error starts with the name of the case, up to its comma.
SHUFFLED_CALLS = {
    "within with two keys": ("fit", {"within": ["name", "period"], "cluster": "firm"}),
    "within with two keys, rows": ("augment", {"within": ["name", "period"], "weights": "w"}),
    "within with season": ("fit", {"x": "date", "within": "firm", "season": "quarter"}),
    "cluster with two keys": ("fit", {"cluster": ["name", "period"], "y": ["y", "w"]}),
    "season=12": ("predict", {"x": "step", "season": 12, "at": [36, 41]}),
    "season=12, rows": ("augment", {"x": "date", "season": 12}),
    "ahead": ("predict", {"x": "date", "season": "month", "ahead": 3}),
    "method='theil-sen'": ("fit", {"x": "date", "season": "month", "method": "theil-sen"}),
    "x=None": ("predict", {"x": None, "on": "date", "at": lambda frame: frame}),
    "diagnose": ("diagnose", {"within": "firm", "cluster": "firm"}),
}
# These take one series in each group.
SERIES_CALLS = {
    "changes": ("fit", {**DIFF_OPTIONS, "se": "HAC", "y": ["y", "w"]}),
    "changes' rows": ("augment", {**DIFF_OPTIONS, "method": "theil-sen"}),
    "advice": ("diagnose", {"x": "step"}),
    "checks of a method": ("diagnose", {"x": "date", "method": "theil-sen", "season": "quarter"}),
    "changes' checks": ("diagnose", DIFF_OPTIONS),
    "changes in y": ("calibrate", {**DIFF_OPTIONS, "at": lambda frame: frame}),
    "gaps": ("fit", {"x": "date", "method": "ar1", "season": "quarter", "stats": "all"}),
    "forecast": ("predict", {"x": "date", "method": "ar1", "ahead": 2}),
    "forecast's rows": ("predict", {"x": "step", "on": "step", "method": "ar1", "at": NEW_ROWS}),
    "seasonal positions": ("predict", {"x": None, "on": "date", "season": 4, "ahead": 2}),
    "own order": ("fit", {"x": "step", "on": False, "method": "ar1"}),
    "dates in order": ("rolling", {"x": "date", "window": 6, "stats": ["fitted", "resid"]}),
    "one step": ("expanding", {"on": "date", "closed": "left", "stats": ["fitted", "slope"]}),
}
COMPARISON_CALLS = {
    "levels": ("compare", {"by": "sector", "within": "firm", "cluster": "firm"}),
    "shared clusters": ("contrasts", {"by": "is_late", "within": "name", "cluster": "name"}),
    "shared, whole": (
        "contrasts",
        {"by": "is_late", **DIFF_OPTIONS, "within": "firm", "cluster": "firm"},
    ),
    "two keys": ("contrasts", {"by": "is_late", "within": ["firm", "period"], "cluster": "firm"}),
    "seasons": ("compare", {"by": "sector", "x": "date", "season": "month"}),
}


@pytest.fixture(autouse=True)
def _synchronous_dask_config():
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def make_partitioned_frame(frame):
    """Return `frame` on Dask, with some empty partitions and one of a single row."""
    parts = np.split(np.arange(len(frame)), [0, 1, len(frame) // 3, len(frame) // 3])
    return dd.from_delayed([dask.delayed(frame.iloc[rows]) for rows in parts], frame.iloc[:0])


def call_function(frame, function_name, options):
    options = {"x": "x", "y": "y", **options}
    if callable(options.get("at")):
        options["at"] = options["at"](frame)
    return getattr(frame.slr, function_name)(**options)


def assert_matches_pandas(function_name, options, frame=PANEL, lazy_frame=None, **tolerance):
    with ignore_fit_warnings():
        expected = call_function(frame, function_name, options)
        lazy = call_function(
            make_partitioned_frame(frame) if lazy_frame is None else lazy_frame,
            function_name,
            options,
        )
        table = lazy.compute()
    assert expected.select_dtypes(float).iloc[:, -1].notna().any() or function_name in (
        "fit",
        "diagnose",
    )
    assert list(lazy.columns) == list(expected.columns)
    assert_frames_close(table, expected, 1e-7, 1e-9, check_index_type=False, **tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "sector"])
@pytest.mark.parametrize("name", MERGEABLE_CALLS)
def test_mergeable_option_matches_pandas(name, by):
    function_name, options = MERGEABLE_CALLS[name]
    assert_matches_pandas(function_name, {**options, "by": by})


@pytest.mark.slow
@pytest.mark.parametrize("name", SHUFFLED_CALLS)
def test_shuffled_option_matches_pandas_and_requires_by(name):
    function_name, options = SHUFFLED_CALLS[name]
    assert_matches_pandas(function_name, {**options, "by": "sector"})
    with pytest.raises(ValueError, match=f"^{name.split(',')[0]} needs each group's rows.*by="):
        call_function(make_partitioned_frame(PANEL), function_name, options)


@pytest.mark.slow
@pytest.mark.parametrize("name", SERIES_CALLS)
def test_grouped_time_series_matches_pandas(name):
    function_name, options = SERIES_CALLS[name]
    assert_matches_pandas(function_name, {**options, "by": "name"})


@pytest.mark.slow
@pytest.mark.parametrize("name", COMPARISON_CALLS)
def test_group_comparison_matches_pandas(name):
    assert_matches_pandas(*COMPARISON_CALLS[name])


@pytest.mark.parametrize("name", ["changes, clustered", "changes' rows", "month", "batches"])
def test_unknown_categories_and_mixed_time_units_match_pandas(name):
    function_name, options = MERGEABLE_CALLS[name]
    keys = dict.fromkeys(["name", "firm", "period"], "category")
    parts = [PANEL[:150].astype(keys), PANEL[150:].astype(keys | {"date": "M8[ns]"})]
    meta = dd.utils.clear_known_categories(parts[0][:0])
    lazy = dd.from_delayed(list(map(dask.delayed, parts)), meta, verify_meta=False)
    assert_matches_pandas(
        function_name, options, PANEL.astype(keys), lazy, check_dtype=False, check_categorical=False
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["season's forecast", "changes' rows", "own changes", "month"])
@pytest.mark.parametrize("by", [None, "sector"])
def test_graphs_need_only_plain_pickle(name, by):
    """With cloudpickle, a graph that reads through Arrow's file system cannot reach a cluster."""
    function_name, options = MERGEABLE_CALLS[name]
    lazy = call_function(
        dd.from_pandas(PANEL, npartitions=2), function_name, {**options, "by": by}
    ).optimize()
    assert pickle.loads(pickle.dumps(lazy)).npartitions == lazy.npartitions


def test_diff_without_keys_raises():
    with pytest.raises(ValueError, match=r"diff=True.*within= or by="):
        call_function(make_partitioned_frame(PANEL), "fit", DIFF_OPTIONS)


def test_positional_x_requires_a_row_column():
    with pytest.raises(ValueError, match="positions in a column 'row'"):
        make_partitioned_frame(PANEL).slr.predict(None, "y", NEW_ROWS, by="firm")


def make_shuffled_groups(n_year_groups, n_others):
    """Return shuffled groups of 12 rows: first those whose x is a year, then the others."""
    rng = np.random.default_rng(1)
    years = [2000 + rng.permutation(12) for _ in range(n_year_groups)]
    x = np.concatenate([*years, rng.lognormal(size=12 * n_others)])
    return pd.DataFrame({"g": np.arange(len(x)) // 12, "x": x, "y": rng.normal(size=len(x))})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function_name", "options", "message"),
    [
        ("fit", {"by": "g", "method": "ar1"}, "on=False"),
        ("fit", {"by": "g", "se": "HAC"}, "on=False"),
        ("fit", {"within": "g", "diff": True}, "on=False"),
        ("augment", {"by": "g", "diff": True}, "on=False"),
        ("rolling", {"by": "g", "window": 4}, "on=False"),
    ],
)
def test_ambiguous_order_is_validated_across_all_groups(function_name, options, message):
    assert_matches_pandas(function_name, options, make_shuffled_groups(4, 5))
    lazy = call_function(
        dd.from_pandas(make_shuffled_groups(5, 4), npartitions=9), function_name, options
    )
    with pytest.raises(ValueError, match=message):
        lazy.partitions[-1].compute()


@pytest.mark.slow
def test_season_is_validated_across_all_partitions():
    options = {"by": "g", "season": 3}
    assert_matches_pandas("fit", options, make_shuffled_groups(5, 4))
    lazy = call_function(make_partitioned_frame(make_shuffled_groups(4, 5)), "fit", options)
    with pytest.raises(ValueError, match="uneven steps"):
        lazy.compute()

    options = {"x": "date", "season": "weekday"}
    daily = PANEL.assign(date=PANEL["date"] + pd.to_timedelta(PANEL.index // 133, "D"))
    assert_matches_pandas("fit", options, daily, dd.from_pandas(daily, chunksize=133))
    lazy = call_function(
        dd.from_pandas(PANEL.sort_values("date", ignore_index=True), 9), "fit", options
    )
    with pytest.raises(ValueError, match="requires daily data"):
        lazy.compute()
