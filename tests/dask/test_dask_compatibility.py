"""A change in Dask's internals raises an error, and leaves the summary tables working."""

import subprocess
import sys

import dask
import dask.dataframe as dd
import pytest
from dask.callbacks import Callback
from dask.dataframe.dask_expr import _cumulative
from support import assert_values, simulate_groups

from pandas_slr.dask import _alignment, _expressions

FRAME = simulate_groups(60, 3)


@pytest.fixture
def lazy_frame():
    """A Dask frame, in a process state where the compatibility check has not run."""
    _alignment.check_dask_compatibility.cache_clear()
    with dask.config.set(scheduler="sync"):
        yield dd.from_pandas(FRAME, npartitions=3)


def lower_without_reduction(expr):
    return expr.operand("compute")(_expressions.new_collection(expr.frame)).expr


DASK_CHANGES = {
    "cumulative expressions are not co-aligned": (
        _cumulative,
        "CumulativeAggregations",
        type("Unrelated", (), {}),
    ),
    "selections are not pushed down": (_expressions, "_push_down_selection", lambda *args: None),
    "filters are combined": (_expressions._ElementwiseResults, "_lower", lower_without_reduction),
    "a hook is removed": (_expressions._LoweredResults, "_layer", None),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", DASK_CHANGES)
def test_changed_behaviour_raises_and_names_the_tested_version(change, lazy_frame, monkeypatch):
    monkeypatch.setattr(*DASK_CHANGES[change])
    with pytest.raises(RuntimeError, match=f"dask {_alignment.NEWEST_TESTED_DASK}, the newest"):
        lazy_frame.slr.rolling("x", "y", 5, by="g")
    options = {"by": "g", "method": "sma"}
    expected = FRAME.slr.fit("x", "y", **options)[["slope"]]
    assert_values(lazy_frame.slr.fit("x", "y", **options).compute(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("convert_string", [False, True])
@pytest.mark.parametrize("shuffle_method", ["disk", "p2p"])
def test_check_passes_with_any_configuration(convert_string, shuffle_method, lazy_frame):
    config = {"convert-string": convert_string, "shuffle.method": shuffle_method}
    with dask.config.set({f"dataframe.{name}": value for name, value in config.items()}):
        assert lazy_frame.slr.augment("x", "y").npartitions == 3


def test_check_runs_once_and_bypasses_the_configured_scheduler(lazy_frame):
    def fail_on_compute(*args, **kwargs):
        pytest.fail("the configured scheduler or callback was used")

    with dask.config.set(scheduler=fail_on_compute), Callback(start=fail_on_compute):
        lazy_frame.slr.augment("x", "y")
        lazy_frame.slr.rolling("x", "y", 5, by="g")
    assert _alignment.check_dask_compatibility.cache_info().misses == 1


@pytest.mark.slow
def test_summary_tables_work_if_private_classes_move():
    program = """
import dask.dataframe as dd, numpy as np, pandas as pd, pytest
from dask.dataframe.dask_expr import _expr
del _expr.UFuncElemwise
import pandas_slr.dask

frame = pd.DataFrame({"g": [0, 1] * 6, "x": np.arange(12.0), "y": np.arange(12.0) ** 2})
lazy_frame = dd.from_pandas(frame, npartitions=3)
for options in ({}, {"se": "HC3"}, {"method": "sma"}):
    actual = lazy_frame.slr.fit(lambda f: f.x * 2, "y", by="g", **options).compute(scheduler="sync")
    expected = frame.slr.fit(lambda f: f.x * 2, "y", by="g", **options)
    np.testing.assert_allclose(actual["slope"], expected["slope"])
with pytest.raises(RuntimeError, match="newest tested version.*UFuncElemwise"):
    lazy_frame.slr.augment("x", "y")
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("method", ["set_index", "sort_values"])
def test_grouped_fit_of_a_sorted_frame_is_lazy(method):
    unreadable = dd.from_map(lambda i: pytest.fail("a partition was read"), [0, 1], meta=FRAME[:0])
    table = getattr(unreadable, method)("w").slr.fit("x", "y", by="g", method="sma")
    assert table.npartitions == 1
