"""Group labels, order and membership match pandas' groupby."""

import itertools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import assert_frames_close, assert_values, ignore_fit_warnings, simulate_groups

N_ROWS = 90
KEY_CODES = np.random.default_rng(0).integers(0, 4, N_ROWS)
SECOND_KEY_CODES = np.random.default_rng(1).integers(0, 3, N_ROWS)
DAYS = pd.to_datetime(["2024-03-05", "2023-12-31", None, "2024-01-02"])
KEYS = {
    "small integers": np.array([3, -1, 7, 0]),
    "sparse integers": np.array([2**62, -(2**62), 5, 10**12]),
    "int8 extremes": np.array([127, -128, 0, 1], "i1"),
    "unsigned": np.array([2**64 - 1, 2**64 - 3, 2**64 - 2, 2**64 - 9], "u8"),
    "bool": np.array([True, False, True, True]),
    "floats": np.array([2.5, np.nan, -0.0, 0.0]),
    "text": pd.Series(["b", None, "a", ""]),
    "object text": pd.Series(["b", None, "a", np.nan], dtype=object),
    "mixed objects": pd.Series(["b", 1, "a", 2.5], dtype=object),
    "tuples": pd.Series([(1, "b"), (0, "a"), (1, "a"), (0, "a")]),
    "nullable": pd.array([5, None, 2**60 + 1, 2**60], "Int64"),
    "nullable, full": pd.array([5, 1, 2, 3], "Int16"),
    "nullable bool": pd.array([True, None, False, True], "boolean"),
    "Arrow integers": pd.array([5, None, 2, 3], "int32[pyarrow]"),
    "Arrow text": pd.array(["z", None, "a", "m"], "string[pyarrow]"),
    "categorical": pd.Categorical(["m", "z", "a", "m"], ["z", "unused", "m", "a"]),
    "categorical with gaps": pd.Categorical(["m", None, "a", "z"], ["z", "unused", "m", "a"]),
    "intervals": pd.cut([1, 9, 5, 1], [0, 2, 4, 6, 10]),
    "dates": DAYS,
    "zoned dates": DAYS.tz_localize("Asia/Tokyo"),
    "periods": DAYS.to_period("M"),
}
OPTIONS = [
    dict(zip(("sort", "dropna", "observed"), flags, strict=True))
    for flags in itertools.product([True, False], repeat=3)
]


def make_keyed_frame(kind):
    key = pd.Series(KEYS[kind]).take(KEY_CODES).reset_index(drop=True)
    second = pd.Categorical.from_codes(SECOND_KEY_CODES - 1, ["q", "p", "never"])
    return simulate_groups(N_ROWS).assign(key=key, number=SECOND_KEY_CODES, category=second)


def assert_groups_match_pandas(table, grouped):
    expected = grouped["y"].agg(["size", "sum"])
    for i in range(expected.index.nlevels):
        labels = pd.Series(expected.index.get_level_values(i))
        assert table.iloc[:, i].isna().tolist() == labels.isna().tolist()
        assert table.iloc[:, i].dropna().tolist() == labels.dropna().tolist()
    assert table["n_obs"].tolist() == expected["size"].tolist()
    fitted = table["y_mean"].notna().to_numpy()
    assert fitted.any()
    np.testing.assert_allclose((table["y_mean"] * table["n_obs"])[fitted], expected["sum"][fitted])


def fit_group_means(data, **options):
    with ignore_fit_warnings():
        return data.slr.fit("x", "y", stats=["n_obs", "y_mean"], **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("keys", [["key"], ["number", "key"], ["key", "category"]], ids=" ".join)
def test_groups_match_pandas_for_each_key_dtype_and_option(kind, keys):
    frame = make_keyed_frame(kind)
    for options in OPTIONS:
        if kind == "mixed objects" and "category" in keys and not options["observed"]:
            continue  # pandas itself cannot order these
        table = fit_group_means(frame.groupby(keys, as_index=options["sort"], **options))
        assert list(table.columns[: len(keys)]) == keys
        assert_groups_match_pandas(table, frame.groupby(keys, **options))
    table = fit_group_means(frame, by=keys)
    assert_groups_match_pandas(table, frame.groupby(keys, dropna=False, observed=True))
    assert table["key"].dtype in (frame["key"].dtype, frame["key"].infer_objects().dtype)


@pytest.mark.parametrize(
    "by",
    [
        pytest.param(KEY_CODES, id="array"),
        pytest.param(KEY_CODES.tolist(), id="list of values"),
        pytest.param(pd.Series(KEY_CODES, name="k").iloc[::-1], id="Series in another order"),
        pytest.param(pd.Series(KEY_CODES).iloc[:50], id="partial Series"),
        pytest.param(lambda label: label % 4, id="function"),
        pytest.param({label: label % 3 for label in range(70)}, id="mapping"),
        pytest.param(["g", KEY_CODES], id="label and array"),
        pytest.param(pd.Grouper(key="g"), id="Grouper"),
        pytest.param(pd.Grouper(key="g", sort=True), id="sorting Grouper"),
        pytest.param(pd.MultiIndex.from_arrays([KEY_CODES, SECOND_KEY_CODES]), id="MultiIndex"),
        pytest.param("row", id="index name"),
    ],
)
def test_by_accepts_every_groupby_key_type(by):
    frame = simulate_groups(N_ROWS).rename_axis("row")
    frame = frame.set_axis(frame.index // 9) if isinstance(by, str) else frame
    assert_groups_match_pandas(fit_group_means(frame.groupby(by)), frame.groupby(by))
    always_sorted = "g" if isinstance(by, pd.Grouper) else by
    assert_groups_match_pandas(
        fit_group_means(frame, by=by), frame.groupby(always_sorted, dropna=False)
    )


@pytest.mark.parametrize("level", [0, "number", [1, 0], -1])
def test_groupby_level_matches_pandas(level):
    frame = make_keyed_frame("text").set_index(["key", "number"])
    assert_groups_match_pandas(
        fit_group_means(frame.groupby(level=level)), frame.groupby(level=level)
    )


@pytest.mark.slow
@pytest.mark.parametrize("freq", ["MS", "ME", "W", "10D", "36h", "2QS"])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("on_index", [False, True])
def test_time_bins_preserve_empty_bins_and_row_order(freq, zone, on_index):
    hours = np.random.default_rng(0).integers(0, 400, N_ROWS) + 2_000 * KEY_CODES
    frame = simulate_groups(N_ROWS).assign(
        t=pd.Timestamp("2024-01-01", tz=zone) + pd.to_timedelta(hours, "h")
    )
    frame = frame.set_index("t") if on_index else frame

    def make_grouper():
        return pd.Grouper(key=None if on_index else "t", freq=freq)

    assert_groups_match_pandas(
        fit_group_means(frame, by=make_grouper()), frame.groupby(make_grouper())
    )
    assert_groups_match_pandas(
        fit_group_means(frame.groupby(make_grouper())), frame.groupby(make_grouper())
    )
    assert_groups_match_pandas(
        fit_group_means(frame, by=["g", make_grouper()]), frame.groupby(["g", make_grouper()])
    )
    with ignore_fit_warnings():
        rows = frame.groupby(make_grouper()).slr.augment("x", "y")
        assert_frames_close(rows[frame.columns], frame)
        assert_values(frame.slr.predict("x", "y", frame, by=make_grouper()), rows[["fitted"]])


@pytest.mark.slow
@pytest.mark.parametrize("freq", ["ME", "7D", "5min"])
def test_bucketed_time_binning_matches_pandas(freq):
    seconds = np.random.default_rng(0).integers(-(10**7), 10**7, 600_000) // 60 * 60
    t = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert("America/Chicago")
    frame = simulate_groups(600_000).assign(t=t.mask(t.index % 1_000 == 7))
    grouped = frame.groupby(pd.Grouper(key="t", freq=freq))
    assert_groups_match_pandas(fit_group_means(grouped), grouped)


def make_string_keys(g):
    """Return strings of many lengths, one of them empty, that differ only in the middle."""
    return g.map({k: ("é" * (k % 9) + f"{k}" + "-" * (k % 11)) * (k != 3) for k in set(g)})


LARGE_KEYS = {
    "integers": lambda g: g + 1_000,
    "with holes": lambda g: 5 * g - 20,
    "sparse": lambda g: g * 7_919_000_003 - 10**11,
    "floats": lambda g: (g / 4).where(g != 2) * np.where(g.index % 2 * (g == 0), -1, 1),
    "dates": lambda g: pd.to_datetime(g.where(g != 2), unit="h"),
    "objects": lambda g: make_string_keys(g).astype(object).where(g != 2),
    "shared objects": lambda g: pd.Series(np.array([*"abcd", None], "O")[g % 5], dtype=object),
    "Arrow text": lambda g: make_string_keys(g).where(g != 2).astype("string[pyarrow]"),
    "Arrow text in chunks": lambda g: pd.concat(
        make_string_keys(part).astype(pd.ArrowDtype(pa.string()))
        for part in (g[:99], g[99:-5], g[-5:])
    ),
    "categorical": lambda g: g.where(g != 2).astype("category"),
    "sorted": np.sort,
    "two": lambda g: g,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LARGE_KEYS)
@pytest.mark.parametrize("n_groups", [300, 150_000])
def test_multithreaded_factorization_matches_pandas(kind, n_groups):
    frame = simulate_groups(600_000, n_groups)
    g = frame["g"].where(frame.index < len(frame) - 3, n_groups)  # first seen at the very end
    frame["key"] = LARGE_KEYS[kind](g)
    keys = ["key", frame["x"] > 5] if kind == "two" else ["key"]
    assert_groups_match_pandas(
        fit_group_means(frame, by=keys), frame.groupby(keys, dropna=False, observed=True)
    )
    unsorted = frame.groupby(keys, sort=False, observed=True)
    assert_groups_match_pandas(fit_group_means(unsorted), unsorted)


def test_sorting_grouper_preserves_row_order():
    frame = simulate_groups(30)
    grouped = frame.groupby(pd.Grouper(key="g", sort=True))
    expected = frame.slr.augment("x", "y", by="g")
    assert_frames_close(grouped.slr.augment(frame["x"].to_numpy(), "y"), expected)


def make_reordered_frames():
    first = simulate_groups(30).assign(t=lambda f: pd.to_datetime(f["g"] * 40 + f["x"], unit="D"))
    second = first.sample(frac=1, random_state=0).reset_index(drop=True)
    return {
        "first": first,
        "second": second,
        "sorted": second.sort_values("t"),
        "sorted and renumbered": first.sort_values("t", ignore_index=True),
        "shuffled index": first.sample(frac=1, random_state=1),
        "one label": first.set_axis([0] * 30),
        "shorter": first.iloc[:20],
    }


@pytest.mark.slow
@pytest.mark.parametrize("freq", [None, "40D"])
def test_reused_grouper_preserves_row_order_or_raises(freq):
    frames = make_reordered_frames().values()
    by = pd.Grouper(key="t", freq=freq) if freq else "g"
    for pair in itertools.product(frames, repeat=2):
        grouper = pd.Grouper(key="t", freq=freq) if freq else pd.Grouper(key="g", sort=True)
        for frame, grouped in [(frame, frame.groupby(grouper)) for frame in pair]:
            x, error_message = frame["x"].to_numpy(), None
            with ignore_fit_warnings():
                try:
                    assert_frames_close(
                        grouped.slr.augment(x, "y"), frame.slr.augment(x, "y", by=by)
                    )
                except ValueError as error:
                    error_message = str(error)
            assert error_message is None or (freq is None and "by='g'" in error_message)


@pytest.mark.parametrize("grouper_options", [{"key": "g"}, {"level": "g"}], ids=str)
def test_reused_grouper_error_suggests_a_valid_by(grouper_options):
    frame = (
        simulate_groups(30).set_index("g") if "level" in grouper_options else simulate_groups(30)
    )
    grouper = pd.Grouper(**grouper_options, sort=True)
    frame.iloc[::-1].groupby(grouper)
    with pytest.raises(ValueError, match="more than once") as error_message:
        frame.groupby(grouper).slr.fit("x", "y")
    by = eval(re.search(r"by=(.*), which", str(error_message.value))[1])
    assert_frames_close(
        frame.slr.fit("x", "y", by=by), simulate_groups(30).slr.fit("x", "y", by="g")
    )


@pytest.mark.slow
def test_import_only_registers_the_accessors():
    program = """
import inspect, sys
import pandas as pd

def collect_members():
    modules = [m for name, m in list(sys.modules.items()) if name.split(".")[0] == "pandas"]
    classes = [c for m in modules for c in vars(m).values() if inspect.isclass(c)]
    return {(one, key): value for one in modules + classes for key, value in vars(one).items()}

before = collect_members()
import pandas_slr
after = collect_members()
assert all(after[key] is value for key, value in before.items())
print(sorted(owner.__name__ for owner, key in after if key == "slr"))
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    expected = ["DataFrame", "DataFrameGroupBy", "Series", "SeriesGroupBy"]
    assert process.stdout.strip() == str(expected), process.stderr


@pytest.mark.parametrize("labels", [["a", "b"], [pd.Timestamp("2024"), pd.Timestamp("2025")]])
def test_object_key_dtype_is_preserved(labels):
    frame = simulate_groups(30, 2).assign(
        key=lambda f: pd.Series(labels, dtype=object)[f["g"]].values
    )
    frame["key"] = frame["key"].astype(object)
    assert frame.slr.fit("x", "y", by="key")["key"].dtype == object
    assert frame.slr.augment("x", "y", by="key")["key"].dtype == object


def test_key_name_collision_adds_a_suffix():
    table = simulate_groups(30).rename(columns={"g": "slope"}).slr.fit("x", "y", by="slope")
    assert table["slope_key"].tolist() == [0, 1, 2]
    assert table.columns.is_unique


def test_x_as_group_key_gives_constant_x():
    with ignore_fit_warnings():
        table = simulate_groups(30).slr.fit("g", "y", by="g")
    assert set(table["fit_status"]) == {"constant_x"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The '(offset|origin)' keyword")
@pytest.mark.parametrize("tz", [None, "Europe/Paris"])
@pytest.mark.parametrize("freq", ["D", "3D", "12h", "W"])
def test_time_bin_options_match_pandas(freq, tz):
    frame = simulate_groups(N_ROWS).assign(
        t=pd.date_range("2024-03-20 03:00", periods=N_ROWS, freq="5h", tz=tz)
    )
    for options in (
        {"offset": "6h"},
        {"offset": "-6h", "closed": "right", "label": "right"},
        {"closed": "right"},
        {"origin": "epoch", "offset": "6h"},
        {"origin": "start"},
    ):
        grouper = pd.Grouper(key="t", freq=freq, **options)
        assert_groups_match_pandas(fit_group_means(frame, by=grouper), frame.groupby(grouper))


@pytest.mark.parametrize(
    ("index", "by", "level"),
    [
        ("g", {0: "a", 1: "a", 2: "b"}, 0),
        ("g", lambda label: label % 2, "g"),
        (["g", "number"], {0: "a", 1: "a"}, 0),
        (["g", "number"], [lambda label: label % 2, {0: "a", 1: "b", 2: "b"}], [1, 0]),
    ],
)
def test_mapping_with_level_matches_pandas(index, by, level):
    frame = simulate_groups(N_ROWS).assign(number=SECOND_KEY_CODES).set_index(index)
    grouped = frame.groupby(by, level=level)
    assert_groups_match_pandas(fit_group_means(grouped), frame.groupby(by, level=level))


def test_grouper_reused_on_the_unsorted_original_raises():
    original = simulate_groups(30)
    sorted_frame = original.sort_values("g", kind="stable")
    grouper = pd.Grouper(key="g", sort=True)
    first, second = sorted_frame.groupby(grouper), original.groupby(grouper)
    with pytest.raises(ValueError, match=r"used more than once.*by='g'"):
        first.slr.augment("x", "y")
    expected = original.slr.augment("x", "y", by="g")
    second.mean()  # fills pandas' caches
    assert_frames_close(second.slr.augment("x", "y"), expected)
    assert_frames_close(second.slr.augment("x", "y"), expected)


@pytest.mark.parametrize("parameter_name", ["by", "within", "cluster"])
@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.list_(pa.int64()))], ids=str)
def test_unhashable_key_raises_and_names_the_column(parameter_name, dtype):
    frame = simulate_groups(30).assign(tags=pd.Series([None, [1], [1, 2]] * 10, dtype=dtype))
    with pytest.raises(TypeError, match=rf"{parameter_name}='tags' must .* list \[1\].*explode"):
        frame.slr.fit("x", "y", **{parameter_name: "tags"})
