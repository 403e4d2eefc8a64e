"""Warning categories, and helpers to emit and suppress warnings."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

Params = ParamSpec("Params")
Result = TypeVar("Result")


class FitWarning(UserWarning):
    """Part of a result is NaN because it is undefined for the data."""

    __module__ = "pandas_slr"


def emit_warning(message: str, category: type[Warning] = FitWarning) -> None:
    """Emit a warning attributed to the first caller outside pandas_slr and pandas."""
    caller, stacklevel = inspect.currentframe(), 1
    while caller is not None:
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("pandas_slr", "pandas"):
            break
        caller, stacklevel = caller.f_back, stacklevel + 1
    warnings.warn(message, category, stacklevel=stacklevel)


def ignore_fp_errors(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Wrap `function` to suppress NumPy's floating-point warnings, which fit statuses replace."""

    @functools.wraps(function)
    def call_function(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return call_function
