"""Reading what `scontrol show` prints."""

from __future__ import annotations

import re

Fields = dict[str, str]


def records(text: str, first_key: str) -> list[Fields]:
    """One for each line of a listing that was asked for with `--oneliner`."""
    lines = (line for line in text.splitlines() if line.startswith(f"{first_key}="))
    # Reversed so that the first of a key stands: the free text at the end may imitate any.
    return [dict(reversed(re.findall(r"(?:^| )(\w+)=(\S*)", line))) for line in lines]


def settings(config: str) -> Fields:
    return dict(re.findall(r"^(\w+) *= *(\S*)", config, re.MULTILINE))


def listed(fields: Fields, key: str) -> list[str]:
    text = fields.get(key, "(null)")
    return [] if text == "(null)" else text.split(",")


def number(fields: Fields, key: str) -> int:
    """0 for a value that is absent or unlimited."""
    text = fields.get(key, "")
    return int(text) if text.isdecimal() else 0
