"""The parameters of each public function, and the decorator that documents and validates them."""

from __future__ import annotations

import functools
import inspect
import json
import textwrap
import types
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import pandas as pd
from pandas.api.typing import SeriesGroupBy

from .._jit.compile_policy import reset_runtime_weight
from .._warnings import ignore_fp_errors
from . import declarations as tables
from . import plot_declarations as plots
from .declarations import OMITTED, MultiplePairs, MultipleResponses, Option, SinglePair
from .option import Options
from .unsupported import make_unknown_keyword_error

Result = TypeVar("Result")

# The default of a required parameter.
REQUIRED: Any = inspect.Parameter.empty

# The docstring's name for a type, where that is not the class name.
_TYPE_DESCRIPTIONS = {
    "Hashable": "label",
    "Callable": "callable",
    "Mapping": "dict",
    "Sequence": "list",
    "BaseOffset": "DateOffset",
    "timedelta64": "timedelta",
    "date": "datetime",
    "datetime64": "datetime",
    **dict.fromkeys(("ndarray", "Series", "Index"), "array-like"),
}


class Parameter(NamedTuple):
    """A parameter of a public function."""

    annotation: Any
    option: Option
    default: Any
    is_positional: bool

    def validate(self, name: str, value: Any) -> Any:
        """Validate `value` and return its normalized form. The default is never validated.

        A value equal to the default is replaced by the default object, so that `Options.is_set`
        can compare by identity, which is safe for arrays.
        """
        if value is self.default:
            return value
        value = self.option.validator(name, value)
        if type(value) is type(self.default) and value == self.default:
            return self.default
        return value


@functools.cache
def collect_parameters(family: type, is_positional: bool = False) -> dict[str, Parameter]:
    """Return the parameters that `family` declares, after those of its base classes."""
    parameters: dict[str, Parameter] = {}
    for base in family.__bases__:
        parameters |= collect_parameters(base, is_positional)
    for name, annotated in inspect.get_annotations(family).items():
        annotation, option = get_args(annotated)
        default = vars(family).get(name, REQUIRED)
        parameters[name] = Parameter(annotation, option, default, is_positional)
    return parameters


def _list_parameters(
    *positional_families: type, keywords: type, multiple_quantiles: bool = False
) -> dict[str, Parameter]:
    parameters: dict[str, Parameter] = {}
    for family in positional_families:
        parameters |= collect_parameters(family, is_positional=True)
    parameters |= collect_parameters(keywords)
    if multiple_quantiles:
        parameters |= collect_parameters(tables.MultipleQuantiles)
    return parameters


# The parameters of each public function, in signature order.
PUBLIC_FUNCTIONS: Mapping[str, Mapping[str, Parameter]] = {
    "anova": _list_parameters(MultiplePairs, keywords=tables.AnovaOptions),
    "augment": _list_parameters(MultipleResponses, keywords=tables.AugmentOptions),
    "calibrate": _list_parameters(
        SinglePair, tables.AtOptions, tables.ReplicatesOptions, keywords=tables.CalibrateOptions
    ),
    "coefficients": _list_parameters(
        MultiplePairs, keywords=tables.CoefficientOptions, multiple_quantiles=True
    ),
    "compare": _list_parameters(MultiplePairs, keywords=tables.CompareOptions),
    "contrasts": _list_parameters(
        MultiplePairs, tables.ContrastAdjustOptions, keywords=tables.ContrastOptions
    ),
    "diagnose": _list_parameters(MultiplePairs, keywords=tables.DiagnoseOptions),
    "expanding": _list_parameters(MultipleResponses, keywords=tables.ExpandingOptions),
    "fit": _list_parameters(MultiplePairs, keywords=tables.WideFitOptions, multiple_quantiles=True),
    "plot": _list_parameters(MultiplePairs, keywords=plots.PlotOptions, multiple_quantiles=True),
    "plot_diagnostics": _list_parameters(SinglePair, keywords=plots.PlotDiagnosticsOptions),
    "plot_residuals": _list_parameters(SinglePair, keywords=plots.PlotResidualsOptions),
    "plot_rolling": _list_parameters(
        MultipleResponses, tables.WindowSizeOptions, keywords=plots.PlotRollingOptions
    ),
    "plot_slopes": _list_parameters(
        MultiplePairs, keywords=plots.PlotSlopesOptions, multiple_quantiles=True
    ),
    "power": _list_parameters(
        MultiplePairs, tables.EffectSizeOptions, tables.AlphaOptions, keywords=tables.PowerOptions
    ),
    "predict": _list_parameters(
        SinglePair, tables.AtOptions, keywords=tables.PredictOptions, multiple_quantiles=True
    ),
    "rolling": _list_parameters(
        MultipleResponses, tables.WindowSizeOptions, keywords=tables.RollingOptions
    ),
    "summary": _list_parameters(
        MultiplePairs, keywords=tables.CoefficientOptions, multiple_quantiles=True
    ),
}


def get_series_parameters(function_name: str) -> dict[str, Parameter]:
    """Return the parameters of the public function `function_name` for a Series, which omit y."""
    return {name: value for name, value in PUBLIC_FUNCTIONS[function_name].items() if name != "y"}


def public_function(function: Callable[[Any, Options], Result]) -> Callable[..., Result]:
    """Expose `function(data, options)` with the parameters listed in `PUBLIC_FUNCTIONS`.

    The wrapper validates its arguments and passes them as `Options`. Its docstring is that of
    `function`, with a numpydoc Parameters section inserted before Returns. Its attribute
    `read_arguments` only validates, for the Dask function of the same name.
    """
    read_frame_arguments = _make_argument_reader(function.__name__, is_series=False)
    read_series_arguments = _make_argument_reader(function.__name__, is_series=True)

    @ignore_fp_errors
    @functools.wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Result:
        reset_runtime_weight()
        if isinstance(args[0] if args else kwargs.get("data"), pd.Series | SeriesGroupBy):
            arguments = read_series_arguments(*args, **kwargs) | {"y": OMITTED}
        else:
            arguments = read_frame_arguments(*args, **kwargs)
        data = arguments.pop("data")
        return function(data, Options(arguments))

    call_function.__dict__.update(read_arguments=read_frame_arguments)
    return _document_function(call_function, function, PUBLIC_FUNCTIONS[function.__name__])


@functools.cache
def make_series_function(function: Callable[..., Result]) -> Callable[..., Result]:
    """Return the public `function` with the signature and docstring that it has for a Series."""

    @functools.wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Result:
        return function(*args, **kwargs)

    parameters = get_series_parameters(function.__name__)
    return _document_function(call_function, inspect.unwrap(function), parameters)


def _make_argument_reader(function_name: str, is_series: bool) -> Callable[..., dict[str, Any]]:
    """Return a function that binds and validates the arguments of `function_name`.

    With `is_series`, it uses the parameters from `get_series_parameters`.
    """
    parameters = (
        get_series_parameters(function_name) if is_series else PUBLIC_FUNCTIONS[function_name]
    )
    positional_names = [name for name in parameters if parameters[name].is_positional]

    def read_arguments(*args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return the validated arguments by name, without keyword-only ones not passed."""
        for name in kwargs:
            if name not in parameters:
                raise make_unknown_keyword_error(function_name, name, PUBLIC_FUNCTIONS, is_series)
        arguments = dict(zip(positional_names, args, strict=False))
        if len(args) > len(positional_names) and is_series:
            raise TypeError(
                f"{function_name}() got too many positional arguments. The Series is y, so they "
                f"are only ({', '.join(positional_names[1:])})."
            )
        if len(args) > len(positional_names) or not arguments.keys().isdisjoint(kwargs):
            _build_signature(parameters).bind(*args, **kwargs)  # raises Python's own TypeError
        arguments |= kwargs
        for name in positional_names:
            if arguments.setdefault(name, parameters[name].default) is REQUIRED:
                raise TypeError(
                    f"{function_name}() is missing the required argument {name!r}. The positional "
                    f"arguments are ({', '.join(positional_names[1:])}); to omit x, pass the "
                    f"others by keyword, as in {function_name}({name}=...)."
                )
        return {name: parameters[name].validate(name, value) for name, value in arguments.items()}

    return read_arguments


def _document_function(
    wrapper: Callable[..., Result], source: Callable[..., Any], parameters: Mapping[str, Parameter]
) -> Callable[..., Result]:
    """Give `wrapper` the return type and docstring of `source`, with `parameters` in both."""
    returns = source.__annotations__["return"]
    wrapper.__dict__.update(__signature__=_build_signature(parameters, returns))
    wrapper.__annotations__ = {"return": returns}
    wrapper.__doc__ = _insert_parameters_section(source.__doc__ or "", parameters)
    return wrapper


def format_value(value: Any) -> str:
    """Return `value` as Python source, with double quotes around a string."""
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _build_signature(
    parameters: Mapping[str, Parameter], returns: Any = REQUIRED
) -> inspect.Signature:
    """Build the signature with `parameters` and the return annotation `returns`.

    Python requires a default after that of x, so required parameters but `data` get `OMITTED`.
    """
    positional, keyword = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return inspect.Signature(
        [
            inspect.Parameter(
                name,
                positional if is_positional else keyword,
                default=OMITTED if default is REQUIRED and name != "data" else default,
            )
            for name, (_, _, default, is_positional) in parameters.items()
        ],
        return_annotation=returns,
    )


def _insert_parameters_section(docstring: str, parameters: Mapping[str, Parameter]) -> str:
    entries = [f"{name} : {_format_parameter(value)}" for name, value in parameters.items()]
    section = "\n".join(["Parameters", "----------", *entries])
    before, heading, after = inspect.cleandoc(docstring).partition("\n\nReturns\n")
    return f"{before}\n\n{section}{heading}{after}"


@functools.cache  # most options are shared by many functions, and wrapping would slow the import
def _format_parameter(parameter: Parameter) -> str:
    """Return the numpydoc entry of `parameter`, from the type onward."""
    header = parameter.option.type_description or _format_type(parameter.annotation)
    if parameter.default is OMITTED:
        header += ", optional"
    elif parameter.default is not REQUIRED:
        header += f", default {format_value(parameter.default)}"
    lines = textwrap.wrap(parameter.option.description, 76, break_on_hyphens=False)
    return "\n    ".join([header, *lines])


def _format_type(annotation: Any) -> str:
    """Return `annotation` in numpydoc's notation, such as `{"a", "b"} or int`, omitting None."""
    is_union = get_origin(annotation) in (Union, types.UnionType)
    names: dict[str, None] = {}
    for member in get_args(annotation) if is_union else [annotation]:
        if get_origin(member) is Literal:
            names[f"{{{', '.join(map(format_value, get_args(member)))}}}"] = None
        elif member is not types.NoneType:
            names[_TYPE_DESCRIPTIONS.get(member.__name__, member.__name__)] = None
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last
