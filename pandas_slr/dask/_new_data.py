"""Resolve the variables of a Dask fit against the new rows in `at`."""

from __future__ import annotations

from typing import Any

import dask.dataframe as dd
from pandas.core.common import apply_if_callable

from .._columns.index_labels import IndexLevel
from .._columns.variables import ResolvedColumn
from .._data.new_data import read_optional_variable
from .._data.new_data_spec import (
    NewDataSpec,
    get_difference_label,
    get_fitted_within_specs,
    is_unambiguous,
    locate_index_level,
    validate_position_column,
)
from .._grouping.keys import list_key_specs
from ._alignment import is_transferable
from ._arguments import index_to_series, make_temporary_label
from ._call import LazyCall


def build_lazy_new_data_spec(
    call: LazyCall, parameter_name: str, at: Any
) -> tuple[Any, NewDataSpec]:
    """Return `at` and its NewDataSpec. `parameter_name` is "x" or "y", whichever `at` holds.

    A Dask `at` gets a temporary column for each callable, so that the callable is applied to the
    whole frame and not per partition.
    """
    if isinstance(at, dd.Series):
        raise TypeError("`at` must be a DataFrame or a list; got a Dask Series. Use at.to_frame().")
    resolver = _NewDataResolver(call, at)
    new_data_spec = NewDataSpec(
        parameter_name=parameter_name,
        value=resolver.resolve_values(parameter_name),
        weights=resolver.resolve_option("weights"),
        yerr=resolver.resolve_option("yerr"),
        keys=resolver.resolve_keys(),
        accepts_values=_accepts_bare_values(call, parameter_name),
        training_frame=None,
    )
    if at is call.user_frame:
        return call.frame, new_data_spec
    return at.assign(
        **resolver.temporary_columns
    ) if resolver.temporary_columns else at, new_data_spec


class _NewDataResolver:
    """Resolves each variable of a call in `at`, recording the temporary columns to assign."""

    def __init__(self, call: LazyCall, at: Any) -> None:
        self.call, self.at = call, at
        self.temporary_columns: dict[str, Any] = {}

    def resolve_values(self, parameter_name: str) -> Any:
        """Return the label or callable that reads `parameter_name`, "x" or "y", from `at`."""
        options, fit_index = self.call.user_options, self.call.empty_data.fit_index
        spec = getattr(options, parameter_name)
        new_rows = self.at._meta if isinstance(self.at, dd.DataFrame) else self.at
        if not options.diff and spec is not None:
            if isinstance(spec, IndexLevel) and self.at is not self.call.user_frame:
                return locate_index_level(spec, new_rows, self.call.frame._meta.index.nlevels)
            return self.resolve_option(parameter_name)
        name = (fit_index.x_names if parameter_name == "x" else fit_index.y_names)[0]
        if self.at is self.call.user_frame:  # differences or positions are derived in the tasks
            return name
        if options.diff:
            return get_difference_label(options, parameter_name, name, new_rows)
        validate_position_column(new_rows, name)
        return name

    def resolve_option(self, parameter_name: str) -> Any:
        user_options, resolved = self.call.user_options, self.call.reader.options
        return self._resolve(
            parameter_name,
            getattr(user_options, parameter_name),
            getattr(resolved, parameter_name),
        )

    def resolve_keys(self) -> list[Any]:
        meta, user_options, reader = (
            self.call.user_frame._meta,
            self.call.user_options,
            self.call.reader,
        )
        by = zip(
            list_key_specs(meta, user_options.by),
            list_key_specs(meta, reader.grouping.by),
            strict=True,
        )
        within = zip(
            get_fitted_within_specs(meta, user_options),
            get_fitted_within_specs(meta, reader.options),
            strict=True,
        )
        return [
            *(self._resolve("by", *specs) for specs in by),
            *(self._resolve("within", *specs) for specs in within),
        ]

    def _resolve(self, parameter_name: str, user_argument: Any, resolved: Any) -> Any:
        """Return the label or callable that reads `user_argument` from `at`, or None."""
        frame, at = self.call.user_frame, self.at
        if not isinstance(resolved, ResolvedColumn):
            return resolved
        if at is frame:
            return resolved.column
        if not callable(user_argument):  # a Series stands for the column of its name
            if resolved.is_derived:
                return None
            return parameter_name if resolved.name is None else resolved.name
        if not is_transferable(user_argument, frame, at):
            return None
        if not isinstance(at, dd.DataFrame):
            return user_argument
        if parameter_name in ("weights", "yerr") and not _has_required_columns(
            at, parameter_name, user_argument
        ):
            return user_argument
        label = make_temporary_label(f"at_{len(self.temporary_columns)}")
        self.temporary_columns[label] = index_to_series(at, apply_if_callable(user_argument, at))
        return label


def _has_required_columns(at: Any, parameter_name: str, function: Any) -> bool:
    """Return True if the Dask frame `at` has the columns that `function` reads."""
    elementwise_spec = NewDataSpec(
        parameter_name, None, None, None, keys=[], accepts_values=True, training_frame=None
    )
    return read_optional_variable(at._meta, parameter_name, function, elementwise_spec) is not None


def _accepts_bare_values(call: LazyCall, parameter_name: str) -> bool:
    """Return True if a list of values in `at` is unambiguous for `parameter_name`."""
    spec = getattr(call.user_options, parameter_name)
    is_computed = callable(spec) and isinstance(
        getattr(call.reader.options, parameter_name), ResolvedColumn
    )
    if call.user_options.diff or not is_computed:
        return True
    return has_unambiguous_output(call, parameter_name, spec)


def has_unambiguous_output(call: LazyCall, parameter_name: str, spec: Any) -> bool:
    """Return True if values in `at` can only be outputs of the callable `spec`, not its inputs."""
    return is_unambiguous(
        call.user_frame._meta, parameter_name, spec, apply_if_callable(spec, call.user_frame).name
    )
