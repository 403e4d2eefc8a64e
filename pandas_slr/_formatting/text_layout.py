"""Wrapping of paragraphs and alignment of tables to a terminal width of 80 columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

WIDTH = 80
_COLUMN_SEPARATOR = "  "
_ELLIPSIS = "..."


def measure_width(text: str) -> int:
    """Return the display width of `text`: 2 per wide character and 0 per combining mark."""
    if text.isascii():
        return len(text)
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in ("W", "F") else 1 for char in visible)


def wrap_paragraph(text: str, indent: str = "") -> str:
    """Wrap `text` at spaces, with a hanging indent of twice `indent`.

    An expression such as "n = 20" is not split. `textwrap` is unsuitable because it counts a wide
    character as one column.
    """
    lines: list[str] = []
    for word in re.split("(?<! =) (?!= )", " ".join(text.split())):
        if lines and measure_width(f"{lines[-1]} {word}") <= WIDTH:
            lines[-1] += f" {word}"
            continue
        while word:  # more than once only for a word that is longer than a line
            margin = indent * 2 if lines else indent
            fragment = _truncate_to_width(word, WIDTH - len(margin))
            lines.append(margin + fragment)
            word = word[len(fragment) :]
    return "\n".join(lines)


def format_table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Align `rows`: the first column to the left and the others to the right.

    Entries of the first column are truncated if the table would exceed `WIDTH`.
    """
    names = [" ".join(row[0].split()) for row in rows]
    widths = [max(map(measure_width, column)) for column in list(zip(*rows, strict=True))[1:]]
    available_width = WIDTH - len(indent) - sum(width + len(_COLUMN_SEPARATOR) for width in widths)
    name_width = max(min(max(map(measure_width, names)), available_width), 0)
    lines = []
    for name, row in zip(names, rows, strict=True):
        name = _truncate_middle(name, name_width)
        cells = [name + " " * (name_width - measure_width(name))]
        for cell, width in zip(row[1:], widths, strict=True):
            cells.append(" " * (width - measure_width(cell)) + cell)
        lines.append((indent + _COLUMN_SEPARATOR.join(cells)).rstrip())
    return "\n".join(lines)


def _truncate_middle(name: str, width: int) -> str:
    """Truncate `name` to `width` in the middle, since similar names often differ in the suffix."""
    if measure_width(name) <= width:
        return name
    available_width = width - len(_ELLIPSIS)
    if available_width <= 0:
        return _ELLIPSIS[:width]
    end = _truncate_to_width(name[::-1], available_width // 3)[::-1]
    return _truncate_to_width(name, available_width - measure_width(end)) + _ELLIPSIS + end


def _truncate_to_width(text: str, width: int) -> str:
    """Return the longest prefix of `text` with a display width of at most `width`."""
    for position, char in enumerate(text):
        width -= measure_width(char)
        if width < 0:
            return text[:position]
    return text
