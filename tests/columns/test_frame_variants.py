"""Results of every public function are invariant to dtypes, memory layout, index and labels."""

import decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import ignore_fit_warnings

import pandas_slr as slr

RNG = np.random.default_rng(0)
BASELINE = pd.DataFrame(
    {
        "x": RNG.integers(1, 100, 24),
        "y": RNG.integers(1, 100, 24),
        "w": RNG.integers(1, 5, 24),
        "g": np.arange(24) % 3,
    }
).astype(float)
WITH_MISSING = BASELINE.mask((RNG.random((24, 4)) < 0.12) & (BASELINE.columns != "g"))
TABLES = {
    **dict.fromkeys(("fit", "coefficients", "anova", "diagnose", "compare", "contrasts"), ()),
    **dict.fromkeys(("augment", "expanding"), ()),
    "predict": ([3, 200],),
    "calibrate": (40,),
    "power": (0.5,),
    "rolling": (4,),
}
FUNCTION_NAMES = [*TABLES, "plot", "plot_residuals", "plot_diagnostics", "plot_slopes"]


class Subclass(pd.DataFrame):
    @property
    def _constructor(self):
        return Subclass


def to_read_only(frame):
    values = frame.to_numpy(copy=True)
    values.flags.writeable = False
    return pd.DataFrame(values, columns=frame.columns, copy=False)


def make_object_converter(convert, missing_value):
    def transform(frame):
        cells = [
            [missing_value if v != v else convert(v) for v in row]
            for row in frame.to_numpy().tolist()
        ]
        return pd.DataFrame(cells, columns=frame.columns, dtype=object)

    return transform


def make_relabeler(*labels):
    return lambda frame: frame.set_axis(pd.Index(labels, tupleize_cols=False), axis=1)


def make_caster(dtype):
    return lambda frame: frame.astype(dtype)


NON_NULLABLE_VARIANTS = {
    name: make_caster(name) for name in ("int8", "uint8", "int32", "uint64", ">i4")
}
VARIANTS = {
    **{
        name: make_caster(name)
        for name in ("float32", ">f8", "longdouble", "Int16", "UInt64", "Float32")
    },
    **{name: make_caster(name) for name in ("int64[pyarrow]", "double[pyarrow]", "category")},
    "float16": make_caster({"x": "float16", "y": "float16", "w": "float16"}),
    "sparse": make_caster(pd.SparseDtype(float)),
    "sparse with a fill": make_caster(pd.SparseDtype(float, 1.0)),
    "objects": make_object_converter(int, None),
    "Decimal": make_object_converter(decimal.Decimal, pd.NA),
    "Arrow decimal": lambda f: make_object_converter(decimal.Decimal, None)(f).astype(
        pd.ArrowDtype(pa.decimal128(9, 2))
    ),
    "Arrow in chunks": lambda f: pd.concat(
        [part.astype("double[pyarrow]") for part in (f.iloc[:7], f.iloc[7:])]
    ),
    "read-only, by rows": to_read_only,
    "every other row": lambda f: f.iloc[np.repeat(np.arange(len(f)), 2)].iloc[::2],
    "subclass": Subclass,
    "duplicate index": lambda f: f.set_axis([7] * len(f)),
    "index with missing values": lambda f: f.set_axis([None, "a", np.nan] * 8),
    "MultiIndex": lambda f: f.set_index([f["g"].rename("a"), f["w"].rename("b")]),
    "x and key in the index too": lambda f: f.set_index(["x", "g"], drop=False),
    "integer labels": make_relabeler(3, 0, 1, 2),
    "tuple labels": make_relabeler(("a", 1), ("a", 2), ("b",), ("c", "d", "e")),
    "mixed labels": make_relabeler(0, 2.5, pd.Timestamp("2020"), ""),
    "MultiIndex labels": lambda f: f.set_axis(
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1
    ),
    "categorical labels": lambda f: f.set_axis(pd.CategoricalIndex(f.columns), axis=1),
    "labels like results": make_relabeler("fitted", "slope", "resid", "response"),
    "labels with special characters": make_relabeler("$\\frac{", "_y", "{0}%s", "$a$ `b`"),
    "a duplicate among other labels": lambda f: pd.concat(
        [f, f["x"].rename("z"), f["y"].rename("z")], axis=1
    ),
    "no duplicates allowed": lambda f: f.set_flags(allows_duplicate_labels=False),
}


def snapshot_frame(frame):
    return repr([(label, column.dtype, list(column.items())) for label, column in frame.items()])


def collect_result_values(function_name, frame):
    """Return the last columns of the function's table, or the coordinates that it plots."""
    x, y, w, g = frame.columns[:4]
    before = snapshot_frame(frame)
    with ignore_fit_warnings():
        result = getattr(slr, function_name)(
            frame, x, y, *TABLES.get(function_name, ()), weights=w, by=g
        )
    assert snapshot_frame(frame) == before
    if function_name in TABLES:
        last = result.iloc[:, -4 if function_name == "power" else -5 :]
        return [last.iloc[:, i].tolist() for i in range(last.shape[1])]
    axes = np.ravel(result)
    if not all(isinstance(label, str) and label.isalpha() for label in frame.columns):
        axes[0].figure.draw_without_rendering()
    lines = [line.get_xydata() for ax in axes for line in ax.lines]
    points = [np.asarray(points.get_offsets()) for ax in axes for points in ax.collections]
    plt.close("all")
    return [*lines, *points]


@pytest.fixture(scope="module")
def baseline_results():
    return {
        function_name: (
            collect_result_values(function_name, BASELINE),
            collect_result_values(function_name, WITH_MISSING),
        )
        for function_name in FUNCTION_NAMES
    }


@pytest.mark.slow
@pytest.mark.parametrize("function_name", FUNCTION_NAMES)
@pytest.mark.parametrize("variant", [*NON_NULLABLE_VARIANTS, *VARIANTS])
def test_variant_matches_the_float64_frame(function_name, variant, baseline_results):
    has_missing = variant in VARIANTS
    frame = (VARIANTS | NON_NULLABLE_VARIANTS)[variant](WITH_MISSING if has_missing else BASELINE)
    np.testing.assert_equal(
        collect_result_values(function_name, frame), baseline_results[function_name][has_missing]
    )


@pytest.mark.slow
@pytest.mark.parametrize("function_name", FUNCTION_NAMES)
@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]"])
def test_booleans_are_read_as_zero_and_one(function_name, dtype):
    flags = BASELINE["x"] > 50
    expected = collect_result_values(function_name, BASELINE.assign(x=flags.astype(float)))
    np.testing.assert_equal(
        collect_result_values(function_name, BASELINE.assign(x=flags.astype(dtype))), expected
    )


DEGENERATE_FRAMES = {
    "empty": BASELINE.iloc[:0],
    "empty objects": pd.DataFrame(columns=BASELINE.columns),
    "one row": BASELINE.iloc[:1],
    "y all NaN": BASELINE.assign(y=np.nan),
    "x all None": BASELINE.assign(x=None),
    "x all NA": BASELINE.assign(x=pd.array([None] * 24, "Int64")),
    "x of Arrow's null type": BASELINE.assign(x=pd.array([None] * 24, pd.ArrowDtype(pa.null()))),
    "x constant": BASELINE.assign(x=0.1),
    "x infinite": BASELINE.assign(x=np.inf),
}


@pytest.mark.slow
@pytest.mark.parametrize("function_name", FUNCTION_NAMES)
@pytest.mark.parametrize("name", DEGENERATE_FRAMES)
@pytest.mark.parametrize("by", [None, "g"])
def test_degenerate_frame_gives_standard_columns_and_nan_estimates(function_name, name, by):
    by = "g" if function_name in ("compare", "contrasts") else by
    frame, arguments = DEGENERATE_FRAMES[name], ("x", "y", *TABLES.get(function_name, ()))
    with ignore_fit_warnings():
        result = getattr(slr, function_name)(frame, *arguments, by=by)
    if function_name not in TABLES:
        np.ravel(result)[0].figure.draw_without_rendering()
        assert all(line.get_linestyle() != "-" for ax in np.ravel(result) for line in ax.lines)
        return
    assert list(result.columns) == list(
        getattr(slr, function_name)(BASELINE, *arguments, by=by).columns
    )
    estimates = ["estimate", "sum_sq", "fitted", "x_estimate", "power", "common_slope", "intercept"]
    assert result.filter([*estimates, "max_leverage", "slope_diff"]).isna().all(axis=None)
    if function_name == "fit":
        assert len(result) == (frame["g"].nunique() if by else 1)
