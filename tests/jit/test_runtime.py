"""Start-up, threads, forks, read-only installs and memory."""

import os
import shutil
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import ROOT, assert_frames_close, simulate_groups

LARGE_FRAME_CODE = """
    import numpy as np, pandas as pd, pandas_slr
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1_000_000, 2)), columns=["x", "y"])
    frame["g"] = rng.integers(0, 50, len(frame))
"""


def run_python(code, cwd=None, **environment):
    process = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


@pytest.mark.slow
def test_small_fits_import_no_heavy_dependencies():
    code = """
        import sys, time, pandas_slr
        time.thread_time = lambda: 0.0  # so a slow machine does not trigger compilation
        wine = pandas_slr.datasets.wine()
        for function in (wine.slr.fit, wine.slr.augment, wine.slr.diagnose):
            function(*wine.columns[1:], by=wine.index % 2)
        for method in ("ar1", "theil-sen", "quantile", "sma", "passing-bablok"):
            wine.loc[wine.index.repeat(20)].slr.fit(*wine.columns[1:], method=method)
        print({"numba", "matplotlib", "scipy.stats", "dask"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_threads():
    code = f"""{LARGE_FRAME_CODE}
    tables = [frame.slr.fit("x", "y"), frame.slr.fit("x", "y", by="g", se="HC3")]
    tables += [frame.slr.rolling("x", "y", 99), frame.slr.diagnose("x", "y", by="g")]
    tables += [frame[:200_000].slr.fit("x", "y", by="g", method=m) for m in ("theil-sen", "ar1")]
    print([int(pd.util.hash_pandas_object(table).sum()) for table in tables])
    """
    assert run_python(code, NUMBA_NUM_THREADS="1") == run_python(code, NUMBA_NUM_THREADS="5")


def test_columns_computed_in_threads_match_serial_results():
    frame = simulate_groups(4 * 130_000, 1).assign(g=np.arange(4 * 130_000) // 4)
    table = frame.slr.fit("x", "y", by="g", stats="all")
    assert_frames_close(table[:500], frame[:2_000].slr.fit("x", "y", by="g", stats="all"))


@pytest.mark.slow
def test_concurrent_calls_give_identical_results():
    frame = simulate_groups(600_000, 20)
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: frame.slr.fit("x", "y", by="g", se="HC1"), range(8)))
    for table in tables:
        assert_frames_close(table, frame.slr.fit("x", "y", by="g", se="HC1"), check_exact=True)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_forked_workers_give_identical_results():
    code = f"""{LARGE_FRAME_CODE}
    import multiprocessing
    def fit_groups(_):
        return frame.slr.fit("x", "y", by="g")
    expected = fit_groups(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(all(table.equals(expected) for table in pool.map(fit_groups, range(2))))
    """
    assert run_python(code) == "True"


@pytest.mark.slow
def test_fit_works_without_a_writable_cache_directory(tmp_path):
    package = tmp_path / "pandas_slr"
    shutil.copytree(ROOT / "pandas_slr", package, ignore=shutil.ignore_patterns("__pycache__"))
    # Unlike permissions, a file in place of the directory also blocks root.
    blocked = package / "_kernels" / "__pycache__"
    blocked.touch()
    code = f"""{LARGE_FRAME_CODE}
    print(pandas_slr.__file__, frame.slr.fit("x", "y").loc[0, "fit_status"])
    """
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run_python(code, tmp_path, **environment) == f"{package / '__init__.py'} ok"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function_name", "dtype", "options", "max_columns"),
    [
        ("fit", "float64", {}, 0.1),
        ("fit", "float64", {"by": "g", "weights": "w", "se": "HC3"}, 0.5),
        ("fit", "float32", {"by": "g"}, 1),
        ("fit", "Float64", {"by": "g"}, 1),
        ("augment", "float64", {"by": "g"}, 6.125 + 4.5),  # output, and pandas 2's input copy
        ("diagnose", "float64", {"by": "g"}, 3),
    ],
)
def test_peak_memory_is_bounded(function_name, dtype, options, max_columns):
    frame = simulate_groups(4_000_000, 100).astype({"x": dtype, "y": dtype})
    call = getattr(frame.slr, function_name)
    call("x", "y", **options)  # excludes the compiler's memory
    tracemalloc.start()
    call("x", "y", **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < max_columns * 8 * len(frame)


PRINT_SLOPE_RATIO = """
    print(round(frame.slr.fit("x", "y").loc[0, "slope"] / np.polyfit(frame.x, frame.y, 1)[0], 9))
"""


@pytest.mark.slow
def test_missing_numba_warns_once_and_runs_uncompiled():
    code = """
        import sys, warnings
        sys.modules["numba"] = None
        import numpy as np, pandas as pd, pandas_slr
        frame = pd.DataFrame({"x": np.arange(10**6), "y": np.arange(10**6) * 2})
        with warnings.catch_warnings(record=True, action="always") as caught:
            print([float(frame.slr.fit("x", "y").loc[0, "slope"]) for _ in range(2)], len(caught))
    """
    assert run_python(code) == "[2.0, 2.0] 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "environment"),
    [("import numba; numba.set_num_threads(1)", {}), ("", {"OMP_NUM_THREADS": "1,1"})],
)
def test_thread_limit_of_one_starts_no_threads(limit, environment):
    code = f"""{LARGE_FRAME_CODE}
    {limit}
    import threading
    threading.Thread.start = lambda self: print("a thread")
    {PRINT_SLOPE_RATIO}"""
    assert run_python(code, **environment) == "1.0"


@pytest.mark.slow
def test_fit_works_after_the_main_thread_exits():
    code = f"""{LARGE_FRAME_CODE}
    import threading
    def fit_after_main_exits():
        threading.main_thread().join()
        {PRINT_SLOPE_RATIO.strip()}
    threading.Thread(target=fit_after_main_exits).start()
    """
    assert run_python(code) == "1.0"


def test_time_bins_do_not_depend_on_the_default_integer_dtype(monkeypatch):
    """The default integer dtype of NumPy 1 on Windows is int32."""
    arange = np.arange

    def make_int32_range(*args, **options):
        values = arange(*args, **options)
        return values.astype(np.int32) if values.dtype.kind == "i" and not options else values

    frame = simulate_groups(600_000).assign(
        t=pd.date_range("2020", periods=600_000, freq="min")[::-1]
    )
    by = pd.Grouper(key="t", freq="MS")
    expected = frame.groupby(by).size().tolist()
    monkeypatch.setattr(np, "arange", make_int32_range)
    assert frame.slr.fit("x", "y", by=by)["n_obs"].tolist() == expected
