"""Escaping and wrapping of text, and the caption that all plots share."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

from .._data.model_data import ModelData
from .._formatting.model import describe_procedure
from .._formatting.text import format_confidence_level, format_estimator_title
from .._options.option import Options
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults

# Text properties for all user-supplied strings, in which matplotlib would parse $...$ as mathtext.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MAX_CONTROL_NAMES = 4


def escape_mathtext(text: str) -> str:
    """Escape `text` so that it can be joined with mathtext and passed to `to_text_properties`."""
    return text.replace("$", r"\$")


def has_mathtext(markup: str) -> bool:
    return re.search(r"(?<!\\)\$", markup) is not None


def count_visible_chars(markup: str) -> int:
    """Count the characters of `markup` that are rendered, excluding mathtext syntax."""
    return len(re.sub(r"\\mathrm|[$^{}]", "", markup))


def to_text_properties(markup: str) -> dict[str, Any]:
    """Return `Text` properties that render mathtext in `markup`, and escaped text literally."""
    if has_mathtext(markup):
        return {"text": markup, "parse_math": True, "usetex": False}
    return {"text": markup.replace(r"\$", "$"), **LITERAL_TEXT}


def wrap_text(text: str, width: int) -> str:
    """Wrap `text` at spaces to `width` characters, unless it already has line breaks."""
    if len(text) <= width or "\n" in text:
        return text
    wrap = partial(textwrap.wrap, text, break_long_words=False, break_on_hyphens=False)
    lines = wrap(max(width, 20))
    # The narrowest width with as many lines balances their lengths.
    widths = range(max(len(text) // max(len(lines), 1), 1), max(width, 20))
    return "\n".join(
        next((other for other in map(wrap, widths) if len(other) == len(lines)), lines)
    )


def list_control_names(data: ModelData) -> list[str]:
    """Return the names of `data.controls`, or their count if it exceeds `_MAX_CONTROL_NAMES`."""
    names = list(map(str, data.controls.names)) if data.controls else []
    return names if len(names) <= _MAX_CONTROL_NAMES else [f"{len(names)} controls"]


def format_adjustment(names: Sequence[str]) -> str:
    """Return "adjusted for a, b and c", or "" if `names` is empty."""
    if not names:
        return ""
    return "adjusted for " + " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_caption(
    spec: ModelSpec,
    options: Options,
    intervals: str,
    extra_notes: Sequence[str] = (),
    has_errors: bool = False,
    results: RegressionResults | None = None,
) -> str:
    """Return a caption of the `intervals`, any non-default estimator, and `extra_notes`.

    The inference procedure that produced `results` is named if there are `intervals` or if
    `has_errors` is True, unless it is classical least squares.
    """
    notes = [f"{format_confidence_level(options.level)} {intervals}"] if intervals else []
    if options.weights is not None:
        notes.append(f"weighted {format_estimator_title(spec, options)}")
    elif not spec.is_ols:
        notes.append(format_estimator_title(spec, options))
    if intervals or has_errors:
        description = describe_procedure(spec, results)
        notes = [note for note in notes if not description.startswith(note)]  # as with "AR(1)"
        notes += [description] if description != "classical errors" else []
    return "; ".join(filter(None, [*notes, *extra_notes]))
