"""The `.slr` accessor of DataFrames, Series and their GroupBys."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn

import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from ._options.signature import make_series_function
from ._options.suggestions import (
    ATTRIBUTE_HINTS,
    adapt_hint_to_series,
    find_close_matches,
    format_alternatives,
)


class Accessor:
    """Simple linear regression. Each method is the `pandas_slr` function of the same name."""

    _is_series = False

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getattr__(self, name: str) -> NoReturn:
        """Raise AttributeError for the unknown `name`, with the method to use instead."""
        methods = [method for method in dir(type(self)) if not method.startswith("_")]
        if name in ATTRIBUTE_HINTS:
            hint = ATTRIBUTE_HINTS[name]
            hint = adapt_hint_to_series(hint) if self._is_series else hint
        elif close_matches := find_close_matches(name, methods):
            hint = f"Did you mean {format_alternatives(close_matches)}?"
        else:
            hint = f"Available methods are {', '.join(methods)}."
        raise AttributeError(f".slr has no method {name!r}. {hint}")


class _AccessorMethod:
    """Descriptor that binds the accessor's data as the first argument of a public function.

    It returns a bound method, so `help` and `inspect` show the function's docstring and its
    signature without `data`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, accessor: Accessor | None, owner: type[Accessor]) -> Callable[..., Any]:
        # The Series variant is built on first use, to keep the import fast.
        function = make_series_function(self._function) if owner._is_series else self._function
        return function if accessor is None else MethodType(function, accessor._data)


def make_accessor(*functions: Callable[..., Any], is_series: bool = False) -> type[Accessor]:
    """Return an accessor class with `functions` as its methods, without y if `is_series`."""
    members = {function.__name__: _AccessorMethod(function) for function in functions}
    attributes = {"__doc__": Accessor.__doc__, "_is_series": is_series, **members}
    return type("SLRAccessor", (Accessor,), attributes)


def register_accessor(*functions: Callable[..., Any]) -> None:
    """Register `.slr`, with `functions` as its methods, on DataFrame, Series and their GroupBys."""
    frame_accessor = make_accessor(*functions)
    series_accessor = make_accessor(*functions, is_series=True)
    pd.api.extensions.register_dataframe_accessor("slr")(frame_accessor)
    pd.api.extensions.register_series_accessor("slr")(series_accessor)
    # pandas has no hook for accessors on a GroupBy.
    DataFrameGroupBy.slr = property(frame_accessor)  # type: ignore[attr-defined]
    SeriesGroupBy.slr = property(series_accessor)  # type: ignore[attr-defined]
