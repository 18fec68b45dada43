"""Lines and tables for a terminal. No text is ever read as markup, and no escape gets through."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from jobkit.ui import colours
from jobkit.ui.words import printable

if TYPE_CHECKING:
    from rich.text import Text


class Heading(str):
    """A line that stands out."""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """One line to a row, never wrapped, so that `grep` works. rich's take 1 ms for each."""
    cells = [[printable(cell, keep="") for cell in row] for row in (headings, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - _width(c)) for c, width in zip(row, widths, strict=True))
        line = "  ".join(padded).rstrip()
        yield Heading(line) if row is cells[0] else line


def show(lines: Iterable[str]) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        if shown := [styled(line) for line in lines]:
            Console().print(Text("\n").join(shown), soft_wrap=True)
    else:
        sys.stdout.writelines(printable(line) + "\n" for line in lines)


def styled(line: str) -> Text:
    from rich.text import Text

    text = Text(printable(line), "bold" if isinstance(line, Heading) else "")
    for state, colour in colours.OF_STATE.items():
        if state in line:
            text.highlight_regex(rf"\b{state}\b", colour)
    return text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
