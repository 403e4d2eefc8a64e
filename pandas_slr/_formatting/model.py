"""Text that describes the model: variables, fixed effects, estimator and covariance type."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from .._data.model_data import ModelData
from .._data.model_keys import read_model_keys
from .._regression.estimators.quantile import get_quantiles
from .._regression.estimators.seasonal_kendall import MIN_CYCLES
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .text import format_estimator_title, format_key_names, format_number, format_slope_unit

_MAX_NAMES, _MAX_CONTROL_NAMES = 3, 6
_ALTERNATIVE_PHRASES = {"two-sided": "other than", "less": "below", "greater": "above"}


def format_heading(data: ModelData, results: RegressionResults, spec: ModelSpec) -> str:
    """Return the heading of `results`, such as "invest on value, within firm: least squares"."""
    fit_index, options = results.fit_index, results.options
    parts = [f"{_join_names(fit_index.responses)} on {_join_names(fit_index.predictors)}"]
    if len(fit_index.x_names) > 1:
        parts.append("each fitted separately")
    if fit_index.labels.keys:
        parts.append(f"by {format_key_names(fit_index.labels)}")
    if data.fixed_effects:
        parts.append(f"within {format_fixed_effect_names(data) or 'levels'}")
    if data.controls:
        parts.append(f"adjusted for {_join_control_names(data.controls.names)}")
    title = format_estimator_title(spec, options)
    if options.weights is not None:
        title = f"weighted {title}"
    if not options.intercept:
        title += ", through the origin"
    return f"{', '.join(parts)}: {title}"


def _join_names(names: Sequence[Hashable]) -> str:
    return ", ".join(map(str, names)) if len(names) <= _MAX_NAMES else f"{len(names)} columns"


def _join_control_names(names: Sequence[Hashable]) -> str:
    labels = [str(name) for name in names]
    if len(labels) > _MAX_CONTROL_NAMES:
        labels[_MAX_NAMES:] = [f"{len(labels) - _MAX_NAMES} other controls"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def format_fixed_effect_names(data: ModelData) -> str:
    """Return the key names of `data.fixed_effects`, or "" if any is unnamed."""
    keys = [effect.key for effect in data.fixed_effects]
    if not all(key.is_named for key in keys):
        return ""
    return " and ".join(str(key.name) for key in keys)


def describe_adjustment(data: ModelData) -> str:
    """Return a phrase naming `data.fixed_effects` and `data.controls`, or "" if there are none."""
    controls = data.controls and f"holding {_join_control_names(data.controls.names)} constant"
    return " and ".join(filter(None, [_describe_fixed_effects(data), controls]))


def _describe_fixed_effects(data: ModelData) -> str:
    if not data.fixed_effects:
        return ""
    names = format_fixed_effect_names(data)
    if not names:
        return "within levels"
    if len(data.fixed_effects) > 1:
        return f"with fixed effects for {names}"
    if data.fixed_effects[0].key.parameter_name == "season":
        return "adjusted for season"
    return f"within the same {names}"


def describe_response(y: Hashable, results: RegressionResults, spec: ModelSpec) -> tuple[str, str]:
    """Return the slope sentence's subject for `y` under `spec`, and the amount's qualifier."""
    if spec.estimator.kind == "quantile":
        return _describe_estimand(y, results, spec), ""
    if spec.estimator.kind == "median of pairs":
        return f"{y} typically", ""
    if Capability.SIGMA not in spec.capabilities:
        return str(y), " along the line"
    if results.fit_index.y_scale.log_base:
        return f"the geometric mean of {y}", ""
    return str(y), " on average"


def _describe_estimand(y: Hashable, results: RegressionResults, spec: ModelSpec) -> str:
    """Return the estimand of `spec` on the transformed scale: a mean or quantile of `y`, or `y`."""
    if spec.estimator.kind == "quantile":
        quantile, *others = get_quantiles(results.options)
        if others:
            return f"that quantile of {y}"
        return f"the median of {y}" if quantile == 0.5 else f"the {quantile:g} quantile of {y}"
    return f"the mean of {y}" if Capability.SIGMA in spec.capabilities else str(y)


def describe_estimator(data: ModelData, spec: ModelSpec) -> str:
    """Return a sentence on `spec.estimator` if it fits neither a mean nor a quantile, or ""."""
    if spec.estimator.kind == "median of pairs":
        pairs = "pairs of rows"
        if data.fixed_effects:
            pairs += f" in the same {format_fixed_effect_names(data) or 'level'}"
        return f"The slope is the median over {pairs}."
    if spec.estimator.kind == "symmetric":
        return (
            "The line is symmetric: it allows for error in both variables, and is not the best "
            "prediction of one from the other."
        )
    return ""


def describe_differencing(data: ModelData) -> str:
    """Return the definition of Δ if `data.options.diff` is set, and otherwise ""."""
    options = data.options
    if not options.diff:
        return ""
    text = "Δ is the first difference: the change from one row to the next"
    if options.within is not None:
        key = read_model_keys(data.frame, options)[0][0].key
        text += f" of the same {key.name if key.is_named else 'level'}"
    if math.e in (options.logx, options.logy):
        text += ", and a Δlog of 0.01 is about 1%"
    return text + "."


def describe_slopes(data: ModelData, results: RegressionResults, spec: ModelSpec) -> str:
    """Describe the number of fits in `results`, and the estimand and unit of their slopes."""
    fit_index = results.fit_index
    y = (
        fit_index.responses[0]
        if len(fit_index.responses) == 1
        else fit_index.y_scale.format_name("y")
    )
    slope_units = dict.fromkeys(map(format_slope_unit, fit_index.x_scales, fit_index.predictors))
    if len(slope_units) > 1:
        slope_units = dict.fromkeys(
            format_slope_unit(scale, scale.format_name("x")) for scale in fit_index.x_scales
        )
    clauses = [
        f"Each slope is the change in {_describe_estimand(y, results, spec)} "
        f"{' or '.join(slope_units)}"
    ]
    clauses.append(describe_adjustment(data))
    sentences = [
        "1 fit." if len(results) == 1 else f"{len(results):,} fits.",
        ", ".join(filter(None, clauses)) + ".",
        describe_estimator(data, spec),
        describe_differencing(data),
    ]
    return " ".join(filter(None, sentences))


def describe_procedure(spec: ModelSpec, results: RegressionResults | None = None) -> str:
    """Name the inference procedure of `spec`, with fit counts if it varies across `results`."""
    if spec.is_ols:
        covariance = None if results is None else results.lines.line_covariance
        return spec.covariance.format_description(covariance)
    names = spec.estimator.procedures
    if results is None or results.inference is None or results.inference.procedure is None:
        return names[0]
    counts = np.bincount(results.inference.procedure[results.has_slope], minlength=1)
    if np.count_nonzero(counts) <= 1:
        return names[counts.argmax()]
    if counts[0]:  # the other names usually extend the first
        names = (names[0], *(name.replace(names[0], "the same") for name in names[1:]))
    return " and ".join(
        f"{name} ({count:,} {'fit' if count == 1 else 'fits'})"
        for name, count in zip(names, counts, strict=False)
        if count
    )


def describe_inference(results: RegressionResults, spec: ModelSpec) -> str:
    """Describe the inference procedure of `spec`, and any non-default hypothesis in `results`."""
    options = results.options
    text = f"Uses {describe_procedure(spec, results)}"
    has_one_t = (
        len(results) == 1
        and Capability.T_DISTRIBUTION in spec.capabilities
        and not math.isnan(results["slope_se"][0])
    )
    if has_one_t and math.isfinite(df := results["df_test"][0]):
        df_text = format_number(df, 3)
        text += f", with t on {df_text} {'degree' if df_text == '1' else 'degrees'} of freedom"
    text += "."
    if independent := _describe_independent_seasons(results):
        text += f" {independent}"
    if options.null_slope or options.alternative != "two-sided":
        side, null = _ALTERNATIVE_PHRASES[options.alternative], format_number(options.null_slope)
        text += f" The slope's p tests for a slope {side} {null}."
    return text


def _describe_independent_seasons(results: RegressionResults) -> str:
    """Return a caveat if `results` has se="classical" and `n_cycles` below `MIN_CYCLES`, or ""."""
    if "n_cycles" not in results.estimator_columns or results.options.se != "classical":
        return ""
    n_short = int((results.estimator_columns["n_cycles"] < MIN_CYCLES).sum())
    if not n_short:
        return ""
    qualifier = "" if n_short == len(results) else f", as in {n_short:,} of the fits"
    return (
        f"With fewer than {MIN_CYCLES} cycles{qualifier}, the seasons count as independent, so p "
        "is too small if the errors persist from one season to the next."
    )
