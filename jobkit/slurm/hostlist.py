"""Slurm's compressed host lists, such as `gpu[01-04,07],login`."""

import itertools
import math
import re
from collections.abc import Iterator

MAX_HOSTS = 2**18  # Well above the largest cluster, and still quick to expand.
MAX_NAME_LENGTH = 255  # The limit in DNS.

# An unclosed bracket runs to the end, so that the error quotes all of it.
_PATTERN = re.compile(r"(?:[^\s,\[]|\[[^\]]*\]?)+")
_GROUP = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")

_Group = list[tuple[range, int]]  # Each range of numbers, with the width that it is padded to.


def expand(text: str) -> list[str]:
    """The hosts in Slurm's order, which is the order of ranks. Duplicates stay."""
    hosts: list[str] = []
    for pattern in _PATTERN.findall(text):
        pieces = _GROUP.split(pattern)
        literals = pieces[::2]
        if any("[" in literal or "]" in literal for literal in literals):
            raise ValueError(f"{_quote(pattern)} in a host list has an unmatched bracket")
        groups = [[_parse(part, pattern) for part in group.split(",")] for group in pieces[1::2]]
        count = math.prod(sum(len(numbers) for numbers, _ in group) for group in groups)
        if len(hosts) + count > MAX_HOSTS:
            raise ValueError(f"{_quote(pattern)} takes a host list past {MAX_HOSTS:,} hosts")
        hosts.extend(_names(pattern, literals, groups))
    return hosts


def _parse(part: str, pattern: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(part)
    if match and (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        return numbers, len(match[1])
    raise ValueError(
        f"{_quote(part)} in the host list {_quote(pattern)} "
        "is neither a number nor an ascending range like 08-12"
    )


def _names(pattern: str, literals: list[str], groups: list[_Group]) -> Iterator[str]:
    axes = [[f"{n:0{width}}" for numbers, width in group for n in numbers] for group in groups]
    # In Slurm the last group varies fastest, but then comes the first, the second, and so on.
    for choice in itertools.product(*reversed(axes[:-1]), *axes[-1:]):
        numbers = (*reversed(choice[:-1]), *choice[-1:], "")
        name = "".join(itertools.chain(*zip(literals, numbers, strict=True)))
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"{_quote(pattern)} is too long for a host name")
        yield name


def _quote(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")
