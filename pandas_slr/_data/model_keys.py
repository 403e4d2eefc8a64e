"""Parsing of `within` and `cluster`, each of which takes one or two keys."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .._columns.select import has_label, is_label
from .._grouping.keys import KeyColumn, list_key_specs, read_key, set_default_name
from .._options.option import Options

_TOO_MANY_KEYS_HINTS = {
    "within": "For three fixed effects, use statsmodels or pyfixest.",
    "cluster": "If one key is nested in another, such as towns in states, pass only the outer key.",
}


def count_keys(spec: Any) -> int:
    """Count the keys in `spec`, the value of `within` or `cluster`.

    A list of over two items holds row values, or is invalid.
    """
    if spec is None:
        return 0
    return 2 if isinstance(spec, list) and len(spec) == 2 else 1


def count_fixed_effects(options: Options) -> int:
    """Count the fixed effects in `options`. With `diff`, the first `within` key is not one."""
    n_keys = count_keys(options.within)
    if options.diff and n_keys:
        n_keys -= 1
    return n_keys + (options.season is not None)


def has_absorbed_terms(options: Options) -> bool:
    """Return whether `options` specify `controls` or two fixed effects."""
    return options.controls is not None or count_fixed_effects(options) == 2


def parse_model_key_specs(frame: pd.DataFrame, parameter_name: str, spec: Any) -> list[Any]:
    """Validate `spec`, the value of `parameter_name`, and return one specification per key."""
    if count_keys(spec) == 2:
        if _is_same_key(*spec):
            raise ValueError(
                f"`{parameter_name}` contains {spec[0]!r} twice. Remove the duplicate."
            )
        return spec
    if isinstance(spec, list) and not spec:
        raise ValueError(f"{parameter_name}=[] is empty. Pass one or two keys, or omit it.")
    is_tuple_of_labels = isinstance(spec, tuple) and all(
        is_label(item) and has_label(frame, item) for item in spec
    )
    if is_tuple_of_labels and not has_label(frame, spec):
        raise ValueError(
            f"{parameter_name}={spec!r} is a tuple, which is read as one label. For two keys, pass "
            f"{list(spec)!r}."
        )
    specs = list_key_specs(frame, spec)
    if len(specs) > 2:
        raise ValueError(
            f"`{parameter_name}` supports one or two keys; got {len(specs)}. "
            f"{_TOO_MANY_KEYS_HINTS[parameter_name]}"
        )
    return specs


def read_model_keys(
    frame: pd.DataFrame, options: Options
) -> tuple[list[KeyColumn], list[KeyColumn]]:
    """Read the keys of `within` and `cluster` from `frame`. A key in both is one object."""
    cache: list[tuple[Any, KeyColumn]] = []

    def read_cached_key(parameter_name: str, spec: Any) -> KeyColumn:
        for cached_spec, column in cache:
            if _is_same_key(spec, cached_spec):
                return column
        column = set_default_name(read_key(frame, parameter_name, spec), parameter_name)
        cache.append((spec, column))
        return column

    within, cluster = (
        [read_cached_key(name, spec) for spec in parse_model_key_specs(frame, name, value)]
        for name, value in (("within", options.within), ("cluster", options.cluster))
    )
    return within, cluster


def _is_same_key(first: Any, second: Any) -> bool:
    return first is second or (is_label(first) and is_label(second) and bool(first == second))
