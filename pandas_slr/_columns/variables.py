"""Resolve an x or y argument to named, numeric columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._caching import cached_property
from .._jit.parallel import CHUNK_SIZE
from .._options.declarations import OneOrMany
from .column import MAX_EXACT_INTEGER, Column
from .dtypes import normalize_storage, to_column, to_numeric_column
from .select import has_label, is_column, is_expression, is_label, select_column

_MIN_MATRIX_COLUMNS = 16


class ResolvedColumn(NamedTuple):
    """A variable that has already been evaluated and stored in the DataFrame's `column`."""

    column: Hashable
    name: Hashable
    # Whether the values differ from the original column `name`; they are then labelled f(name).
    is_derived: bool = False


class Variables(NamedTuple):
    """All x columns, or all y columns, of a call.

    If `_read_matrix` accepts them, they are read in one block: `columns` then contains a single
    `Column` whose values have shape (len(names), n_rows).
    """

    names: Sequence[Hashable]
    columns: Sequence[Column]

    @property
    def matrix(self) -> Column | None:
        return self.columns[0] if self.columns[0].values.ndim == 2 else None

    def get_column(self, index: int) -> Column:
        if self.matrix is None:
            return self.columns[index]
        return self.matrix._replace(name=self.names[index], values=self.matrix.values[index])

    def list_columns(self) -> list[Column]:
        return [self.get_column(index) for index in range(len(self.names))]


class LazyColumns(Sequence[Column]):
    """`Variables.columns` for a single column, which `compute` returns on first access."""

    def __init__(self, compute: Callable[[], Column]) -> None:
        self._compute = compute

    @cached_property
    def _columns(self) -> list[Column]:
        return [self._compute()]

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: Any) -> Any:
        return self._columns[index]


def read_variable(
    frame: pd.DataFrame, parameter_name: str, spec: Any, default_name: str = ""
) -> Column:
    """Convert `spec` to one `Column`. Only x, xerr and controls may be time-like."""
    name, series, is_derived = _resolve_variable(frame, parameter_name, spec)
    name = f"f({name})" if is_derived else name
    return _convert_variable(frame, parameter_name, name, series, default_name)


def read_variables(frame: pd.DataFrame, parameter_name: str, spec: Any) -> Variables:
    """Convert an x or y `spec`, which may denote several columns."""
    specs = expand_column_specs(frame, parameter_name, spec)
    if specs is None:
        if isinstance(spec, OneOrMany):
            spec = spec.spec
            _validate_array_shape(frame, parameter_name, spec)
        column = read_variable(frame, parameter_name, spec)
        return Variables([column.name], [column])
    if (matrix := _read_matrix(frame, specs)) is not None:
        return Variables(specs, [Column(parameter_name, matrix)])
    columns: list[Column] = []
    used_names: set[Hashable] = set()
    for i, item in enumerate(specs, 1):
        name, series, is_derived = _resolve_variable(frame, parameter_name, item)
        if is_derived:
            choices = (f"f{k if k > 1 else ''}({name})" for k in range(1, len(specs) + 1))
            name = next(choice for choice in choices if choice not in used_names)
        used_names.add(name)
        columns.append(
            _convert_variable(frame, parameter_name, name, series, f"{parameter_name}{i}")
        )
    return Variables([column.name for column in columns], columns)


def _validate_array_shape(frame: pd.DataFrame, parameter_name: str, spec: Any) -> None:
    """Raise ValueError if `spec` is an array that is not one value per row of `frame`."""
    if isinstance(spec, np.ndarray) and spec.shape != (len(frame),):
        raise ValueError(
            f"{parameter_name} has shape {spec.shape}, but must have one value for each of the "
            f"DataFrame's {len(frame)} rows. For several columns, pass a list of labels or arrays."
        )


def expand_column_specs(frame: pd.DataFrame, parameter_name: str, spec: Any) -> list[Any] | None:
    """Return one spec per column if `spec` denotes several columns, otherwise None."""
    if not isinstance(spec, OneOrMany):
        return None
    spec = spec.spec
    if isinstance(spec, pd.DataFrame):
        spec = _expand_frame_spec(frame, spec)
    elif isinstance(spec, pd.Index) and spec is not frame.index:
        spec = _expand_index_spec(frame, parameter_name, spec)
    if isinstance(spec, list) and not spec:
        raise ValueError(f"{parameter_name} is an empty list; pass at least one column.")
    return spec if isinstance(spec, list) else None


def _expand_frame_spec(frame: pd.DataFrame, subset: pd.DataFrame) -> list[Any]:
    """Return the labels of `subset` if its columns are those of `frame`, otherwise its Series."""
    labels = subset.columns
    is_subset = labels.is_unique and frame.columns.is_unique and labels.isin(frame.columns).all()
    if is_subset and subset.index.equals(frame.index) and _has_equal_columns(frame, subset):
        return list(labels)
    return [column for _, column in subset.items()]


def _has_equal_columns(frame: pd.DataFrame, subset: pd.DataFrame) -> bool:
    """Return True if each column of `subset` equals the column of `frame` with the same label."""
    if all(getattr(dtype, "isnative", True) for dtype in set(frame.dtypes.to_numpy())):
        return subset.equals(frame[subset.columns])
    # pandas cannot select several byte-swapped columns at once.
    return all(
        is_column(frame, label, normalize_storage(column)) for label, column in subset.items()
    )


def _expand_index_spec(
    frame: pd.DataFrame, parameter_name: str, index: pd.Index[Any]
) -> list[Any] | None:
    """Return `index` as a list of column labels, or None if it contains one value per row."""
    could_be_values = len(index) == len(frame) and index.inferred_type not in ("string", "mixed")
    if not could_be_values:
        return index.tolist() if index.dtype.kind == "O" or _has_all_labels(index, frame) else None
    if len(index) and _has_all_labels(index, frame):
        raise ValueError(
            f"{parameter_name} is an ambiguous Index: it could be {len(index)} column labels or a "
            f"value for each row. Pass list({parameter_name}) for the labels, or "
            f"{parameter_name}.to_numpy() for the values."
        )
    return None


def _has_all_labels(index: pd.Index[Any], frame: pd.DataFrame) -> bool:
    return len(index) <= frame.shape[1] and all(label in frame.columns for label in index)


def _resolve_variable(
    frame: pd.DataFrame, parameter_name: str, spec: Any
) -> tuple[Hashable, pd.Series[Any], bool]:
    """Return the name and values of `spec`, and whether they differ from the column so named."""
    if isinstance(spec, ResolvedColumn):
        return spec.name, frame[spec.column], spec.is_derived
    name, series = select_column(frame, parameter_name, spec)
    if isinstance(spec, str) or is_label(spec) or is_column(frame, name, series):
        return name, series, False
    if is_expression(spec):
        return repr(spec), series, False
    return name, series, has_label(frame, name)


def _convert_variable(
    frame: pd.DataFrame,
    parameter_name: str,
    name: Hashable,
    series: pd.Series[Any],
    default_name: str,
) -> Column:
    name = (default_name or parameter_name) if name is None else name
    if parameter_name == "controls":
        return _convert_control(frame, name, series)
    return (
        to_column(name, series)
        if parameter_name in ("x", "xerr")
        else to_numeric_column(parameter_name, name, series)
    )


def _convert_control(frame: pd.DataFrame, name: Hashable, series: pd.Series[Any]) -> Column:
    """Convert the control `series`, which must not be categorical, even of numbers."""
    argument = f"within={name!r}" if has_label(frame, name) else "it as within"
    hint = f"To adjust for its categories, pass {argument} instead of a control."
    if isinstance(series.dtype, pd.CategoricalDtype):
        raise TypeError(
            f"controls must be numeric or time-like, but {name!r} is categorical. {hint} To adjust "
            "for its values linearly, convert it with astype(float)."
        )
    try:
        return to_column(name, series)
    except TypeError as error:
        raise TypeError(f"controls: {error} {hint}") from None


def _read_matrix(frame: pd.DataFrame, specs: list[Any]) -> NDArray[Any] | None:
    """Read the NumPy columns `specs` of `frame` as one matrix, or return None.

    This requires at least `_MIN_MATRIX_COLUMNS` columns and fewer than `CHUNK_SIZE` rows.
    """
    if (
        len(specs) < _MIN_MATRIX_COLUMNS
        or not 0 < len(frame) < CHUNK_SIZE
        or not frame.columns.is_unique
    ):
        return None
    type_examples = dict(zip(map(type, specs), specs, strict=True)).values()
    if not all(map(is_label, type_examples)) or frame.index.names[0] in frame.columns:
        return None
    positions = frame.columns.get_indexer(pd.Index(specs, tupleize_cols=False))
    if positions.min() < 0:
        return None
    dtypes = set(frame.dtypes.to_numpy()[positions])
    if not all(isinstance(d, np.dtype) and d.kind in "iuf" and d.isnative for d in dtypes):
        return None
    is_contiguous = (np.diff(positions) == 1).all()
    indexer = slice(positions[0], positions[-1] + 1) if is_contiguous else positions
    matrix = frame.iloc[:, indexer].to_numpy().T
    if any(dtype.kind != "f" for dtype in dtypes) and (np.abs(matrix) >= MAX_EXACT_INTEGER).any():
        return None
    return matrix
