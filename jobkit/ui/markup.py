"""HTML in which all text is escaped, and which takes its colours from the notebook's theme.

Styles are inline, since notebooks drop style sheets from output that they do not trust.
"""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence

from jobkit.ui.words import printable

# A translucent grey is faint on any background.
FAINT = "rgba(128,128,128,.22)"
CODE = "font-family:var(--jp-code-font-family,monospace);font-size:12px"
_CELL = f"text-align:left;padding:2px 14px 2px 0;border:0;border-bottom:1px solid {FAINT}"


class Html(str):
    """Markup. Any other string is text, and is escaped on its way into markup."""


def join(parts: Iterable[str]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(printable(p)) for p in parts))


def tag(name: str, *children: str, **attributes: str) -> Html:
    pairs = (f' {key}="{html.escape(printable(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{''.join(pairs)}>{join(children)}</{name}>")


def card(*children: str) -> Html:
    # The classes keep MathJax from reading a job's dollar signs as formulas.
    attributes = {
        "class": "tex2jax_ignore mathjax_ignore",
        "style": "max-width:900px;font-size:13px;line-height:1.5;overflow-x:auto",
    }
    return tag("div", *children, **attributes)


def line(*children: str) -> Html:
    return tag("div", *children, style="margin:3px 0")


def muted(*children: str) -> Html:
    return tag("span", *children, style="opacity:.7")


def code(text: str) -> Html:
    return tag("span", text, style=CODE)


def block(text: str) -> Html:
    style = f"{CODE};white-space:pre-wrap;overflow-wrap:anywhere;margin:4px 0;padding:2px 10px"
    return tag("div", text, style=f"{style};border-left:3px solid {FAINT}")


def folded(summary: Html, *children: str, is_open: bool = False) -> Html:
    handle = tag("summary", summary, style="cursor:pointer;display:list-item")
    return tag("details", handle, *children, **({"open": ""} if is_open else {}))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Html:
    def row(cells: Iterable[str]) -> Html:
        return tag("tr", *(tag("td", c, style=_CELL) for c in cells), style="background:none")

    style = "border-collapse:collapse;margin:6px 0;font-size:12px;color:inherit;table-layout:auto"
    return tag("table", row(map(muted, headings)), *map(row, rows), style=style)
