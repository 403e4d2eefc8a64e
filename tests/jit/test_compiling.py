"""The compile policy, the compilation notice and the on-disk cache."""

import os
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support import ROOT, ignore_fit_warnings

import pandas_slr as slr
from pandas_slr._jit import compile_policy, dispatcher
from pandas_slr._jit.vectorization import add_at, add_sequential, is_any_true, vector_range, where
from pandas_slr.precompile import precompile

# A kernel that compiles quickly, with a weighted and an unweighted type signature.
EXAMPLE_MODULE = """
import numpy as np
from pandas_slr._jit.dispatcher import NoAllocKernel
from pandas_slr._kernels.rows import Rows, read_row

@NoAllocKernel
def sum_weighted_x(rows):
    result = 0.0
    for i in range(len(rows.x)):
        x, _, _, _, weight = read_row(rows, i)
        result += weight * x
    return result

def run_compiled(weight=None):
    x = np.arange(3.0)
    weights = None if weight is None else np.full(3, weight)
    return float(sum_weighted_x(Rows(x, None, x, None, weights), estimated_cost=1e9))
"""
PRINT_SUM = "print(example.run_compiled())"


@pytest.fixture
def run_python(tmp_path):
    """A function that runs code in a subprocess, with `example` imported and a temporary cache."""
    (tmp_path / "example.py").write_text(EXAMPLE_MODULE)

    def run_code(code, cache_name="cache"):
        preamble = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import example\n"
        process = subprocess.run(
            [sys.executable, "-W", "error", "-c", preamble + textwrap.dedent(code)],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache_name)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert process.returncode == 0, process.stderr
        return process

    return run_code


@pytest.fixture
def package_copy(tmp_path):
    """A writable copy of the package, which `run_python` imports instead of the original."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "pandas_slr", tmp_path / "pandas_slr", ignore=ignore)


@pytest.mark.slow
def test_concurrent_cache_writes_do_not_mix_type_signatures(run_python, tmp_path):
    """Both processes see an empty cache. One's index file and the other's data file win."""
    run_python("example.run_compiled()", "unweighted")
    run_python("example.run_compiled(weight=2.0)", "weighted")
    for source, skipped in (("unweighted", "*.nbc"), ("weighted", ""), ("unweighted", "*.nbi")):
        ignore = shutil.ignore_patterns(skipped)
        shutil.copytree(tmp_path / source, tmp_path / "cache", ignore=ignore, dirs_exist_ok=True)
    files = sorted((tmp_path / "cache").rglob("*.nbc"))
    process = run_python("print(example.run_compiled(weight=2.0), example.run_compiled())")
    assert process.stdout.split() == ["6.0", "3.0"]
    assert len(files) == 2
    assert sorted((tmp_path / "cache").rglob("*.nbc")) == files


@pytest.mark.slow
def test_corrupt_cache_or_full_disk_does_not_change_the_result(run_python, tmp_path):
    full_disk = f"""
        from numba.core.caching import IndexDataCacheFile
        def raise_no_space(*args):
            raise OSError(28, "No space left on device")
        IndexDataCacheFile.save = raise_no_space
        {PRINT_SUM}
    """
    assert run_python(full_disk).stdout == run_python(PRINT_SUM).stdout == "3.0\n"
    files = list(tmp_path.rglob("*.nb[ic]"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(b"")
    assert run_python(PRINT_SUM).stdout == "3.0\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected"),
    [
        ("_jit/numba_backend.py", "numba.uint64(index)", "numba.uint64(index // 2)", "1.0\n"),
        ("_kernels/rows.py", "  rows.x[", "  2 * rows.x[", "6.0\n"),
        ("__init__.py", '__version__ = "', '__version__ = "1', "3.0\n"),
    ],
    ids=["intrinsic", "callee", "version"],
)
def test_upgrade_invalidates_the_cache(
    run_python, package_copy, tmp_path, file_name, old_text, new_text, expected
):
    """The file changes after the first process imports it, and before that process compiles."""
    upgrade = f"""
        import pathlib, pandas_slr._jit.numba_backend
        file = pathlib.Path({str(package_copy / file_name)!r})
        file.write_bytes(file.read_bytes().replace({old_text.encode()}, {new_text.encode()}))
        {PRINT_SUM}
    """
    assert run_python(upgrade).stdout == "3.0\n"
    assert run_python(PRINT_SUM).stdout == expected
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
@pytest.mark.parametrize(
    ("imports", "compile_call"),
    [
        ("", "example.run_compiled(weight=2.0)"),
        ("import numba", "example.run_compiled(weight=2.0)"),
        ("import numba", "numba.njit(lambda values: values.sum())(example.np.ones(3))"),
    ],
    ids=["importing_numba", "compiling_a_kernel", "compiling_a_user_function"],
)
def test_fork_while_another_thread_compiles(run_python, imports, compile_call):
    code = f"""
        import gc, os, signal, threading, warnings
        {imports}
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        started = threading.Event()

        def notify_start(frame, event, arg):
            if frame.f_globals.get("__name__") == "numba.core.compiler":
                sys.setprofile(None)
                started.set()

        def compile_function():
            sys.setprofile(notify_start)
            {compile_call}

        thread = threading.Thread(target=compile_function)
        thread.start()
        assert started.wait(120)
        if os.fork() == 0:
            signal.alarm(120)  # terminates a deadlocked child
            print(example.run_compiled(), flush=True)
            # A new thread cannot re-enter a lock that the forking thread has failed to release.
            worker = threading.Thread(target=lambda: print(example.run_compiled(2.0), flush=True))
            worker.start()
            worker.join()
            os._exit(0 if gc.isenabled() else 1)
        assert os.wait()[1] == 0
        thread.join()
        assert gc.isenabled()
        {PRINT_SUM}
    """
    process = run_python(code)
    assert (process.stdout.split(), process.stderr) == (["3.0", "6.0", "3.0"], "")


@pytest.mark.slow
def test_compilation_notice_is_printed_once_and_only_in_interactive_mode(run_python):
    script = """
        from pandas_slr._jit import compile_policy
        compile_policy._SECONDS_PER_FUNCTION = 1.0
        example.run_compiled(), example.run_compiled(weight=2.0)
    """
    interactive = "sys.ps1 = '>>> '\n" + textwrap.dedent(script)
    assert run_python(script, "script").stderr == ""
    assert run_python(interactive).stderr.count("is compiling") == 1
    assert run_python(interactive).stderr == ""


class FakeCacheEntry:
    """A test double for `CacheEntry` that compiles nothing and stores its runtime in memory."""

    is_cached, runtime = False, 0.0

    def __init__(self, *args):
        pass

    def load_or_compile(self):
        return "compiled function"

    def read_runtime(self):
        return FakeCacheEntry.runtime

    def write_runtime(self, seconds):
        FakeCacheEntry.runtime = seconds


@pytest.fixture
def count_uncompiled_calls(monkeypatch):
    """A function that counts a simulated process's calls before a 2 s compilation, or None."""
    monkeypatch.setattr("pandas_slr._jit.numba_backend.CacheEntry", FakeCacheEntry)
    monkeypatch.setattr(FakeCacheEntry, "runtime", 0.0)
    monkeypatch.setattr(compile_policy, "_estimate_compile_seconds", lambda kernel: 2.0)
    monkeypatch.setattr(compile_policy, "_COMPILER_STARTUP_SECONDS", 0.0)

    def count_calls(seconds, is_cached=False, max_calls=100_000, n_rows=100):
        compile_policy.reset_runtime_weight()
        compile_policy.update_runtime_weight(n_rows)
        monkeypatch.setattr(FakeCacheEntry, "is_cached", is_cached)
        monkeypatch.setattr(compile_policy, "_total_uncompiled_seconds", 0.0)
        specialization = compile_policy.Specialization(None, False)
        for call_count in range(max_calls):
            if specialization.get_compiled_function((), seconds, is_required=False):
                return call_count
            specialization.record_runtime(seconds)
        return None

    return count_calls


def test_cached_kernel_loads_immediately_and_uncached_at_break_even(count_uncompiled_calls):
    assert count_uncompiled_calls(0.3, is_cached=True) == 0
    assert count_uncompiled_calls(2.5) == 0
    assert count_uncompiled_calls(0.3) == 8


def test_repeated_small_fits_never_trigger_compilation(count_uncompiled_calls):
    assert count_uncompiled_calls(0.004) is None
    assert count_uncompiled_calls(0.0005, is_cached=True) <= 200


def test_short_kernels_of_a_large_call_are_compiled(count_uncompiled_calls):
    assert count_uncompiled_calls(0.004, n_rows=100_000) is None
    assert count_uncompiled_calls(0.004, n_rows=1_000_000) == 7
    assert count_uncompiled_calls(0.3, n_rows=300_000) == 0


def test_runtime_weight_is_reset_by_each_call():
    compile_policy.update_runtime_weight(10**7)
    slr.datasets.wine().slr.fit("Wine.Consumption", "Heart.Disease.Deaths")
    assert compile_policy._runtime_weight == 1


@pytest.mark.slow
def test_second_large_rolling_call_assigns_statuses_compiled(run_python):
    """Statuses are assigned per chunk of windows, and no single chunk justifies compilation."""
    code = """
        import numpy as np, pandas as pd, pandas_slr
        from pandas_slr._jit.compile_policy import Specialization
        frame = pd.DataFrame(np.random.default_rng(0).random((1_000_000, 2)), columns=["x", "y"])
        frame.slr.rolling("x", "y", 250)
        assert Specialization.record_runtime
        Specialization.record_runtime = lambda self, seconds: print(self._function.__name__)
        frame.slr.rolling("x", "y", 250)
    """
    assert "assign_statuses" not in run_python(code).stdout


def test_uncompiled_runtime_accumulates_across_processes(count_uncompiled_calls):
    call_counts = [count_uncompiled_calls(0.6, max_calls=1) for _ in range(6)]
    assert call_counts == [None] * 5 + [0]


@dispatcher.VectorKernel
def _sum_positive(values, codes, totals):
    total = 0.0
    for i in vector_range(0, len(values)):
        if is_any_true(values[i] > 0.0):
            term = where(values[i] > 0.0, values[i], 0.0)
            total = add_sequential(total, term)
            add_at(totals, codes[i], term)
    return total


@pytest.mark.parametrize("n_rows", [0, 5, 20_000])
def test_vectorized_loop_is_bit_identical_to_a_scalar_loop(engine, n_rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=n_rows) * 10.0 ** rng.integers(-8, 8, n_rows)
    codes, totals = rng.integers(0, 3, n_rows), np.zeros(3)
    expected, expected_totals = 0.0, [0.0] * 3
    for value, code in zip(values.tolist(), codes.tolist(), strict=True):
        if value > 0:
            expected += value
            expected_totals[code] += value
    assert _sum_positive(values, codes, totals, estimated_cost=n_rows) == expected
    assert totals.tolist() == expected_totals


def test_add_at_broadcasts_index_and_term():
    totals, index = np.zeros((2, 2)), np.array([0, 0, 1])
    add_at(totals, (index, 0), 1.0)
    add_at(totals, (1, 1), np.array([1.0, 2.0, 4.0]))
    assert totals.tolist() == [[2, 0], [1, 7]]


@pytest.mark.slow
def test_precompile_calls_every_kernel(monkeypatch):
    called_kernels, call_kernel = set(), dispatcher.Kernel.__call__

    def record_call(kernel, *args, estimated_cost):
        called_kernels.add(kernel)
        return call_kernel(kernel, *args, estimated_cost=estimated_cost)

    monkeypatch.setattr(dispatcher.Kernel, "__call__", record_call)
    with ignore_fit_warnings():
        precompile()
    modules = [module for name, module in sys.modules.items() if name.startswith("pandas_slr.")]
    uncalled_kernels = {
        f"{module.__name__}.{name}"
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, dispatcher.Kernel) and value not in called_kernels
    }
    assert not uncalled_kernels, "add a call that uses these kernels to pandas_slr/precompile.py"


@pytest.mark.slow
def test_numba_disable_jit_is_supported(run_python):
    code = f"import os; os.environ['NUMBA_DISABLE_JIT'] = '1'; {PRINT_SUM}"
    assert run_python(code).stdout == "3.0\n"
