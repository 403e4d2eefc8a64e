"""Errors for non-numeric columns, with a suggested conversion."""

from __future__ import annotations

import decimal
import itertools
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

NUMBER_TYPES = (numbers.Real, decimal.Decimal, np.bool_)
_MAX_INSPECTED_VALUES = 100_000
_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_GENERIC_HINT = (
    "Convert it with pd.to_numeric, or with pd.to_datetime if it contains dates. "
    "If it contains two group labels, encode them as 0 and 1 with .map."
)


def build_non_numeric_error(name: Hashable, values: Any) -> TypeError:
    """Build the error for the column `name`, given its non-missing `values`."""
    head = pd.Series(list(itertools.islice(values, _MAX_INSPECTED_VALUES)), dtype=object)
    others = (value for value in values if not isinstance(value, NUMBER_TYPES))
    non_numeric = list(itertools.islice(others, _MAX_INSPECTED_VALUES))
    if not non_numeric:
        return TypeError(f"{name!r} must be numeric; got dtype {values.dtype}. {_GENERIC_HINT}")
    example, hint = non_numeric[0], _GENERIC_HINT
    if isinstance(example, numbers.Complex):
        return TypeError(
            f"{name!r} must be real, but contains complex numbers, such as {example}. Convert it "
            "with np.real or np.abs; pd.to_numeric preserves complex values."
        )
    kind = f"{type(example).__name__} objects"
    if isinstance(example, str):
        distinct = pd.Series(list(dict.fromkeys(map(str, [*head, *non_numeric]))), dtype=object)
        is_number = pd.to_numeric(distinct, errors="coerce").notna()
        strings = distinct[~is_number]
        kind, hint = (
            "text",
            _suggest_text_conversion(f"df[{name!r}]", strings, bool(is_number.any())),
        )
        if len(strings):
            example = strings.iloc[0]
    return TypeError(
        f"{name!r} must be numeric, but contains {kind}, such as {example!r:.80}. {hint}"
    )


def _suggest_text_conversion(column: str, strings: pd.Series[Any], has_numbers: bool) -> str:
    """Return a conversion hint for `column`, given its distinct non-numeric `strings`."""

    def compute_match_fraction(pattern: str) -> float:
        return float(strings.str.strip().str.fullmatch(pattern).mean())

    text = f'{column}.astype("string").str'
    if strings.empty:
        return f"Convert it with pd.to_numeric({column})."
    if compute_match_fraction(rf"[<>≤≥]=? *{_NUMBER_PATTERN}") > 0:
        return (
            "Such values are censored at a detection limit, and dropping their rows would bias "
            "the slope. If there are few, substitute the limit with "
            f'pd.to_numeric({text}.lstrip("<>≤≥= "), errors="coerce"). '
            "Otherwise use censored regression, which this package does not implement."
        )
    if compute_match_fraction(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?") == 1:
        return (
            'If the commas separate thousands, load the file with read_csv(thousands=","); '
            'if they are decimal commas, with read_csv(decimal=",").'
        )
    if compute_match_fraction(r"[-+]?\d*,\d+") >= 0.5:
        return 'For decimal commas, load the file with read_csv(decimal=",").'
    if compute_match_fraction(rf"[$€£] *{_NUMBER_PATTERN}|{_NUMBER_PATTERN} *[$€£%]") == 1:
        return f'Strip the unit with pd.to_numeric({text}.strip("$€£% ")).'
    if compute_match_fraction(r"\d{4}-\d\d.*|\d{4}-?Q\d|\d{1,4}([-/.])\d\d?\1\d{2,4}\b.*") >= 0.5:
        return f"If these are dates, convert them with pd.to_datetime({column})."
    if has_numbers:
        return (
            "If such text marks a missing value, convert the column with "
            f'pd.to_numeric({column}, errors="coerce").'
        )
    if len(strings) == 2:
        codes = dict(zip(sorted(strings), (0, 1), strict=True))
        return f"To compare the two groups, encode them as 0 and 1 with {column}.map({codes!r})."
    return (
        "If these are ordered categories, assign each a score with .map. If they are groups, fit "
        "each with by=, or select two of them and encode those as 0 and 1. "
        "If they are dates, use pd.to_datetime."
    )
