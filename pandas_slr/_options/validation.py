"""Validators of single options.

A validator receives an option's name and value. It returns the normalized value, or raises a
ValueError that names the option, the value and the valid values.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .suggestions import VALUE_HINTS

Validator = Callable[[str, Any], Any]


def make_validation_error(parameter_name: str, value: Any, expected: str) -> ValueError:
    """Return the ValueError for `parameter_name=value`. `expected` describes the valid values."""
    return ValueError(f"{parameter_name}={value!r:.200} is not valid: use {expected}.")


def is_number(value: Any) -> bool:
    """Return whether `value` is a finite real number, excluding bools and timedeltas."""
    is_real = isinstance(value, float | int | numbers.Real)
    return is_real and not isinstance(value, bool | np.timedelta64) and math.isfinite(value)


def is_integer(value: Any) -> bool:
    """Return whether `value` is a Python or NumPy integer. A float such as 2.0 is not."""
    return is_number(value) and isinstance(value, numbers.Integral)


def is_bool(value: Any) -> bool:
    """Return whether `value` is a Python or NumPy bool."""
    return isinstance(value, bool | np.bool_)


def skip_validation(parameter_name: str, value: Any) -> Any:
    """Return `value` unchanged, for an option that can be validated only against the data."""
    return value


def make_validator(
    predicate: Callable[[Any], Any], expected: str, convert: Any = None
) -> Validator:
    """Return a validator that requires `predicate(value)` and returns `convert(value)`."""

    def validate_value(parameter_name: str, value: Any) -> Any:
        if not predicate(value):
            raise make_validation_error(parameter_name, value, expected)
        return convert(value) if convert else value

    return validate_value


def make_choice_validator(choices: Collection[str | None], **aliases: str) -> Validator:
    """Return a validator that accepts `choices` and `aliases`, ignoring case and separators.

    The validator returns the spelling in `choices`. For another library's name, such as
    method="mann-kendall", the error message includes the equivalent from `VALUE_HINTS`.
    """
    canonical_names = {_normalize_name(name): name for name in choices if name}
    canonical_names |= {_normalize_name(alias): name for alias, name in aliases.items()}
    expected = "one of " + ", ".join(map(repr, choices))

    def validate_choice(parameter_name: str, value: Any) -> str | None:
        if value is None and None in choices:
            return None
        if isinstance(value, str):
            normalized = _normalize_name(value)
            if normalized in canonical_names:
                return canonical_names[normalized]
            if hint := VALUE_HINTS.get(parameter_name, {}).get(normalized):
                raise ValueError(f"{parameter_name}={value!r} is not {expected}. {hint}")
        raise make_validation_error(parameter_name, value, expected)

    return validate_choice


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, without underscores, hyphens, apostrophes or spaces."""
    return "".join(character for character in name.lower() if character not in "_-–' ")


def make_fraction_validator(example: float) -> Validator:
    """Return a validator for a number in the open interval (0, 1). Its error cites `example`."""
    expected = f"a number between 0 and 1, such as {example}"
    return make_validator(lambda value: is_number(value) and 0 < value < 1, expected, float)


def make_integer_validator(minimum: int) -> Validator:
    """Return a validator for an integer that is at least `minimum`."""
    expected = f"an integer >= {minimum}"
    return make_validator(lambda value: is_integer(value) and value >= minimum, expected, int)


validate_bool = make_validator(is_bool, "True or False", bool)
validate_number = make_validator(is_number, "a finite number", float)


def validate_log_base(parameter_name: str, value: Any) -> float:
    """Return the log base for `value` of `logx` or `logy`: e for True, False for no transform.

    A number above 1 is the base itself. Any other `value` raises a ValueError.
    """
    if is_bool(value):
        return math.e if value else False
    if is_number(value) and value > 1:
        return float(value)
    raise make_validation_error(
        parameter_name, value, "True for the natural logarithm, or a base above 1 such as 10"
    )
