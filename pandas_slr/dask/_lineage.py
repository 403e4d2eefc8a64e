"""Inspect the Dask expressions that derive a Series, such as a callable's result, from a frame."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import tokenize
from dask.dataframe.dask_expr._expr import Binop, Elemwise, Expr, Projection, UFuncElemwise
from pandas.core.common import apply_if_callable

from ._arguments import list_derived_expressions


def find_columns_read(series: Any, frame: Any) -> list[Hashable]:
    """Return the labels of the columns of `frame` that are selected to derive `series`."""
    exprs = list_derived_expressions(frame, series)
    labels = {label for expr in exprs if isinstance(expr, Projection) for label in expr.columns}
    return [label for label in frame.columns if label in labels]


def is_same_mapping(function: Any, frame: Any, at: Any) -> bool:
    """Return True if `function` maps each row of `at` as it would map that row of `frame`."""
    series = apply_if_callable(function, frame)
    exprs = list_derived_expressions(frame, series)
    if not all(map(_is_elementwise, exprs)):
        return False
    # On an unrelated frame, a closure over `frame` shows as a second data source, and a value
    # that was computed eagerly, such as `len(f)`, as a different constant.
    probe = dd.from_pandas(frame._meta_nonempty, npartitions=1, sort=False)
    probe_exprs = list_derived_expressions(probe, apply_if_callable(function, probe))
    if not all(map(_is_elementwise, probe_exprs)):
        return False
    if _count_constants(exprs) != _count_constants(probe_exprs):
        return False
    if isinstance(at, pd.DataFrame | dd.DataFrame) and any(map(_is_cat_accessor, exprs)):
        labels = find_columns_read(series, frame)
        return all(_has_same_categories(frame, at, label) for label in labels)
    return True


def _is_elementwise(expr: Any) -> bool:
    if not isinstance(expr, Elemwise | UFuncElemwise) or expr.ndim == 0:
        return False
    # An array operand of an operator holds one value for each row of the fitted frame.
    return not isinstance(expr, Binop) or not any(
        isinstance(operand, np.ndarray | pd.Series) and operand.ndim for operand in expr.operands
    )


def _count_constants(exprs: list[Any]) -> Counter[str]:
    """Count the tokens of the literal operands of `exprs`, other than functions and metadata."""
    return Counter(
        tokenize(operand)
        for expr in exprs
        for operand in expr.operands
        if not (callable(operand) or isinstance(operand, Expr | pd.Series | pd.DataFrame))
    )


def _is_cat_accessor(expr: Any) -> bool:
    return "accessor" in expr._parameters and expr.operand("accessor") == "cat"


def _has_same_categories(frame: Any, at: Any, label: Hashable) -> bool:
    """Return True unless column `label` is categorical in `frame` and coded differently in `at`."""
    fitted_dtype, new_dtype = frame.dtypes[label], at.dtypes.get(label)
    if new_dtype is None or not isinstance(fitted_dtype, pd.CategoricalDtype):
        return True
    return (
        isinstance(new_dtype, pd.CategoricalDtype)
        and frame[label].cat.known
        and fitted_dtype.categories.tolist() == new_dtype.categories.tolist()
    )
