"""The generated signatures, docstrings and stub of the public functions."""

import ast
import inspect
import re
import runpy
from typing import get_args

import pytest
from support import ROOT

import pandas_slr as slr
from pandas_slr._options.declarations import CovarianceType, MethodName
from pandas_slr._options.option import Options
from pandas_slr._options.signature import PUBLIC_FUNCTIONS
from pandas_slr._regression import covariance
from pandas_slr._regression.estimators import ESTIMATORS

STUB = (ROOT / "pandas_slr" / "_signatures.pyi").read_text(encoding="utf-8")
FUNCTIONS = [node for node in ast.parse(STUB).body if isinstance(node, ast.FunctionDef)]


def test_stub_is_up_to_date():
    is_current = runpy.run_path(str(ROOT / "scripts" / "make_stub.py"))["format_stub"]() == STUB
    assert is_current, "The stub is stale. Run: python scripts/make_stub.py"


def test_stub_exports_every_public_function():
    source = ast.parse(inspect.getsource(slr))
    imports = [node for node in ast.walk(source) if isinstance(node, ast.ImportFrom)]
    (from_stub,) = [node for node in imports if node.module == "_signatures"]
    assert (
        {alias.name for alias in from_stub.names}
        == {f.name for f in FUNCTIONS}
        == set(PUBLIC_FUNCTIONS)
    )
    assert set(PUBLIC_FUNCTIONS) <= set(slr.__all__)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_stub_documents_every_parameter(function):
    arguments = {node.arg: node for node in function.args.args + function.args.kwonlyargs}
    expected = list(inspect.signature(getattr(slr, function.name)).parameters)
    if arguments["data"].annotation.id == "SeriesData":  # editors use the first overload's text
        assert list(arguments) == [name for name in expected if name != "y"]
        return
    assert list(arguments) == expected
    docstring = ast.get_docstring(function)
    assert all(re.search(rf"^{name} : .+\n    \S", docstring, re.MULTILINE) for name in arguments)
    assert docstring.index("\nParameters\n") < docstring.index("\nReturns\n")
    assert docstring.index("\nReturns\n") < docstring.index("\nExamples\n")


@pytest.mark.parametrize(
    "entry",
    [
        "x : label, array-like, callable, list or DataFrame, optional",
        "logx : bool or float, default False",
        'alternative : {"two-sided", "less", "greater"}, default "two-sided"',
        "lags : int, default None",
    ],
)
def test_docstring_has_numpydoc_type_and_default(entry):
    assert entry in slr.fit.__doc__.splitlines()


def test_declared_choices_match_implementations():
    assert set(get_args(MethodName)) == set(ESTIMATORS)
    se_names = {se for se, _ in covariance.COVARIANCE_ESTIMATORS}
    se_names.update(*(estimator.se_variants for estimator in ESTIMATORS.values()))
    assert set(get_args(CovarianceType)) == se_names


def test_misspelled_option_name_raises():
    with pytest.raises(AttributeError, match="wieghts"):
        Options({}).is_set("wieghts")


@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_options_defaults_match_signature(function_name):
    for name, parameter in inspect.signature(getattr(slr, function_name)).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.default is not None:
            assert getattr(Options({}), name) == parameter.default, name
