"""Short phrases for any display, and making text from jobs safe to show."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

# Control sequences, and commands to the terminal itself such as setting its title or clipboard.
_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")


def printable(text: str, keep: str = "\n\t") -> str:
    """Without escape sequences, and with any other control character spelled out."""
    if text.isprintable():
        return text
    text = _ESCAPE.sub("", text)
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def one_line(text: str, most: int = 100) -> str:
    line = printable(text, keep="")
    return line if len(line) <= most else line[: most - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[str, int]) -> str:
    """Such as `7 COMPLETED, 2 FAILED`."""
    return ", ".join(f"{count:,} {state}" for state, count in counts.items()) or "empty"


def assignments(values: Mapping[str, Any]) -> str:
    """Such as `lr=0.3, seed=1`."""
    return ", ".join(f"{name}={brief(value)}" for name, value in values.items())


def brief(preview: Any) -> str:
    if isinstance(preview, dict):
        return f"{{{assignments(preview)}}}"
    return f"{preview:.6g}" if isinstance(preview, float) else str(preview)


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
