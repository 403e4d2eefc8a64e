"""Refit a model with updated options, on all of its fits or on a subset."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._caching import cached_property
from .._columns.select import is_expression, select_column
from .._columns.variables import expand_column_specs
from .._data.model_data import ModelData, build_model_data_from_frame, is_positional_x
from .._data.model_keys import read_model_keys
from .._data.weighting import is_scalar_error
from .._grouping.groupby import Grouping, read_grouping
from .._grouping.keys import read_key_values
from .._grouping.sorting import GroupSorter, sort_by_group
from .._options.declarations import OneOrMany
from .._options.option import Options
from .._options.signature import PUBLIC_FUNCTIONS
from .._regression.fit_model import fit_model
from .._regression.flags import Output
from .._regression.model_spec import ModelSpec, build_model_spec
from .._regression.results import RegressionResults
from .._timeseries.deferred import defer_checks, run_deferred_checks
from .._timeseries.order import has_on
from .._typing import BoolArray, IntArray

# Keyword arguments to add to a call, as a user would pass them.
OptionUpdate = dict[str, Any]

# The options that accept a function of the frame.
_COLUMN_OPTIONS = ("x", "y", "controls", "weights", "xerr", "yerr", "on", "within", "cluster")


class FittedModel(NamedTuple):
    """The data, specification and results of one call. The results include the covariance."""

    data: ModelData
    spec: ModelSpec
    results: RegressionResults


def evaluate_callables(data: Any, options: Options) -> Options:
    """Return `options` with each function of the frame replaced by the Series that it returns.

    Refits then see the same values as the first fit, and the function runs once. `data` is a
    DataFrame or a GroupBy. A function passed to two options gives both the same Series.
    """
    evaluated: dict[int, pd.Series[Any]] = {}

    def evaluate(parameter_name: str, spec: Any) -> Any:
        if isinstance(spec, OneOrMany):
            return OneOrMany(evaluate(parameter_name, spec.spec))
        if isinstance(spec, list):
            return [evaluate(parameter_name, item) for item in spec]
        if not callable(spec) or is_expression(spec):
            return spec
        if id(spec) not in evaluated:
            frame = read_grouping(data, options.by)[0]
            name, values = select_column(frame, parameter_name, spec)
            evaluated[id(spec)] = pd.Series(values.array, frame.index, values.dtype, name, False)
        return evaluated[id(spec)]

    specs = {name: evaluate(name, getattr(options, name)) for name in _COLUMN_OPTIONS}
    return options.replace(**specs) if evaluated else options


def get_variable_spec(data: ModelData, parameter_name: str, index: int) -> Any:
    """Return the label or array that the call passed as entry `index` of `parameter_name`."""
    spec = getattr(data.options, parameter_name)
    if specs := expand_column_specs(data.frame, parameter_name, spec):
        return specs[index]
    return spec.spec if isinstance(spec, OneOrMany) else spec


class Refitter:
    """Repeats the call that produced `data`, with updated options."""

    def __init__(self, data: ModelData) -> None:
        self.data = data

    def refit(self, update: OptionUpdate) -> FittedModel | None:
        """Refit the whole call with `update`. Return None if that raises a ValueError."""
        every_fit = np.ones(self.data.fit_index.n_fits, np.bool_)
        return next((model for _, model in self.iter_refits(update, every_fit, False)), None)

    def iter_refits(
        self, update: OptionUpdate, mask: BoolArray, split_by_x: bool = True
    ) -> Iterator[tuple[IntArray, FittedModel]]:
        """Yield refits that cover the fits in `mask`, each with the indices of its fits.

        Fits for which `update` raises a ValueError are left out. With `split_by_x`, each x is
        refitted separately, so that an invalid update for one x does not affect the others.
        """
        if not mask.any():
            return
        try:
            options = _apply_update(self.data.options, update)
            spec = build_model_spec(options)
        except ValueError:
            return
        for fit_indices, arguments in self._iter_subsets(options, mask, split_by_x):
            try:
                # On Dask, the refit's deferred checks would otherwise fail the enclosing call.
                with defer_checks() as checks:
                    data = self._inherit_month_scales(
                        build_model_data_from_frame(*arguments), fit_indices
                    )
                    results = fit_model(data, spec, Output.COVARIANCE)
                run_deferred_checks(checks)
            except ValueError:
                continue
            yield fit_indices, FittedModel(data, spec, results)

    def _inherit_month_scales(self, data: ModelData, fit_indices: IntArray) -> ModelData:
        """Return `data`, a refit of `fit_indices`, counting months wherever the call does.

        `summary` selects that fitting unit without setting `per`, and standard errors are
        comparable only in one unit.
        """
        fit_index = self.data.fit_index
        if not any(scale.counts_months for scale in fit_index.x_scales):
            return data
        inherited = [fit_index.x_scales[i] for i in np.unique(fit_index.get_x(fit_indices))]
        pairs = zip(inherited, data.fit_index.x_scales, strict=True)
        scales = [old if old.counts_months else new for old, new in pairs]
        return replace(data, fit_index=data.fit_index._replace(x_scales=scales))

    def _iter_subsets(
        self, options: Options, mask: BoolArray, split_by_x: bool
    ) -> Iterator[tuple[IntArray, tuple[pd.DataFrame, Grouping, Options]]]:
        """Yield the fit indices and the call arguments of subsets that together cover `mask`."""
        fit_index = self.data.fit_index
        if mask.all() and not (split_by_x and len(fit_index.x_names) > 1):
            yield np.arange(len(mask)), (self.data.frame, self.data.grouping, options)
            return
        masked = np.flatnonzero(mask)
        x_of_fit = fit_index.get_x(masked)
        for x_index in np.unique(x_of_fit).tolist():
            selected = masked[x_of_fit == x_index]
            groups = np.unique(fit_index.get_group(selected))
            y_indices = np.unique(fit_index.get_y(selected))
            candidates = fit_index.expand_groups(groups)
            is_refitted = np.isin(fit_index.get_y(candidates), y_indices)
            is_refitted &= fit_index.get_x(candidates) == x_index
            yield candidates[is_refitted], self._take_subset(options, groups, x_index, y_indices)

    @cached_property
    def _sorter(self) -> GroupSorter:
        return sort_by_group(self.data.groups, self.data.n_rows)

    def _take_subset(
        self, options: Options, groups: IntArray, x_index: int, y_indices: IntArray
    ) -> tuple[pd.DataFrame, Grouping, Options]:
        """Copy the rows of `groups` to a new frame, and relabel `options` to match its columns."""
        offsets, order = self._sorter.offsets, self._sorter.order
        sizes = np.diff(offsets)[groups]
        rows = np.repeat(offsets[groups] - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        if order is not None:
            rows = order[rows]
        columns, labels = self._read_option_columns(options)
        columns |= {f"y{index}": self._read_variable("y", index) for index in y_indices}
        labels |= {"y": OneOrMany([f"y{index}" for index in y_indices]), "by": None}
        if self.data.controls:
            controls = [f"control{index}" for index in range(len(self.data.controls.names))]
            columns |= {name: self._read_variable("controls", i) for i, name in enumerate(controls)}
            labels["controls"] = OneOrMany(controls)
        if not is_positional_x(options):
            columns["x"], labels["x"] = self._read_variable("x", x_index), "x"
        values = {label: column.array.take(rows) for label, column in columns.items()}
        values["group"] = np.repeat(np.arange(len(groups)), sizes)
        index = self.data.frame.index
        frame = pd.DataFrame(values, index.take(rows).set_names([None] * index.nlevels), copy=False)
        return frame, Grouping("group" if len(groups) > 1 else None), options.replace(**labels)

    def _read_variable(self, parameter_name: str, index: int) -> pd.Series[Any]:
        spec = get_variable_spec(self.data, parameter_name, index)
        return read_key_values(self.data.frame, parameter_name, spec)[1]

    def _read_option_columns(self, options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the columns of options other than x and y by new label, and those labels."""
        frame = self.data.frame
        names = [name for name in ("xerr", "yerr") if options.is_set(name)]
        names = [name for name in names if not is_scalar_error(getattr(options, name))]
        if self.data.weighting.weights:
            names.append("weights")
        if has_on(options):
            names.append("on")
        columns = {name: read_key_values(frame, name, getattr(options, name))[1] for name in names}
        labels: dict[str, Any] = {name: name for name in names}
        label_by_id: dict[int, str] = {}
        for name, keys in zip(("within", "cluster"), read_model_keys(frame, options), strict=True):
            # A key in both options keeps one label, which identifies it as the same key.
            key_labels = [
                label_by_id.setdefault(id(key), f"{name}{i}") for i, key in enumerate(keys)
            ]
            columns |= {label: key.values for label, key in zip(key_labels, keys, strict=True)}
            if key_labels:
                labels[name] = key_labels if len(key_labels) == 2 else key_labels[0]
        return columns, labels


def _apply_update(options: Options, update: OptionUpdate) -> Options:
    """Validate `update` as a public function would (`logy=True` becomes a base), and apply it."""
    declared = PUBLIC_FUNCTIONS["diagnose"]
    values = {name: declared[name].validate(name, update[name]) for name in update}
    return options.replace(**values)
