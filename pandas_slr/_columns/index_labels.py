"""Read the labels of an index as values of x."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._typing import BoolArray
from .column import TimeDtype
from .dtypes import normalize_storage
from .times import parse_times

# The start of an ISO 8601 date, such as 2024-03 or 2024-03-31T12:00; or a quarter, such as 2024Q1.
_ISO_DATE_PATTERN = r"\d{4}-\d\d(?:-\d\d(?:[ T]\d.*)?)?|\d{4}-?[Qq][1-4]"
_TEXT_KINDS = ("string", "mixed", "mixed-integer")


@dataclass(frozen=True)
class IndexLevel:
    """An omitted x that no label can select: the level is unnamed, ambiguous or holds text."""

    position: int
    name: Hashable

    def read(self, frame: pd.DataFrame) -> pd.Series[Any]:
        """Return the level's value in each row of `frame`, with text parsed."""
        labels = frame.index.get_level_values(self.position)
        parsed = parse_labels(labels)
        if parsed is None:
            invalid = labels[find_unparsable_labels(labels)]
            raise TypeError(
                "x was omitted, so it is the index, whose labels must be all numbers or all ISO "
                f"dates; got {invalid[0]!r}. Pass a column as x, pass x=None for the row position, "
                "or convert the index with pd.to_datetime(index, format=...)."
            )
        return normalize_storage(pd.Series(parsed, copy=False))


def has_text(labels: pd.Index[Any]) -> bool:
    """Return True if `labels` are strings, or objects of several types."""
    return pd.api.types.infer_dtype(getattr(labels.dtype, "categories", labels)) in _TEXT_KINDS


def parse_labels(labels: pd.Index[Any]) -> pd.Index[Any] | None:
    """Convert text that is all numbers or all ISO dates; return None for any other text.

    Labels that are not text are returned unchanged, and missing labels stay missing.
    """
    if not has_text(labels):
        return labels
    codes, text = _factorize_text(labels)
    if _match_dates(text).all() and len(text):
        try:
            parsed = parse_times(text, TimeDtype("us", None, False))
        except ValueError:
            return None
    elif _match_numbers(text).all():
        parsed = pd.to_numeric(text)
    else:
        return None
    return pd.Index(parsed.reindex(codes), name=labels.name)


def find_unparsable_labels(labels: pd.Index[Any]) -> BoolArray:
    """Return the mask of `labels` that are not of the most frequent kind: numbers or ISO dates.

    If every label has the format of a date, so that one must be an invalid date, all are selected.
    """
    codes, text = _factorize_text(labels)
    is_valid = max(_match_numbers(text), _match_dates(text), key=np.count_nonzero)
    return (codes >= 0) & (is_valid.all() | ~is_valid[codes])


def _factorize_text(labels: pd.Index[Any]) -> tuple[Any, pd.Series[Any]]:
    codes, uniques = pd.factorize(labels)
    return codes, pd.Series([str(label).strip() for label in uniques], dtype=object)


def _match_numbers(text: pd.Series[Any]) -> BoolArray:
    return np.isfinite(pd.to_numeric(text, errors="coerce").to_numpy(np.float64))


def _match_dates(text: pd.Series[Any]) -> BoolArray:
    return text.str.fullmatch(_ISO_DATE_PATTERN).to_numpy(np.bool_)
