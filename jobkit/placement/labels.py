"""Label selectors: which nodes a bundle accepts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"
_DOMAIN_PART = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_KEY = rf"(?:{_DOMAIN_PART}(?:\.{_DOMAIN_PART})*/)?{_WORD}"
_CONDITION = rf"(!?)(?:({_WORD})|in\( *({_WORD}(?: *, *{_WORD})*) *\))"


@dataclass(frozen=True, order=True)
class Condition:
    key: str
    values: tuple[str, ...]
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        return (labels.get(self.key) in self.values) != self.negated

    def __str__(self) -> str:
        listed = ",".join(self.values)
        return f"{self.key}={'!' * self.negated}{f'in({listed})' if self.values[1:] else listed}"


@dataclass(frozen=True)
class Selector:
    """Conditions that must all hold. With none, it matches every node."""

    conditions: tuple[Condition, ...] = ()

    @classmethod
    def parse(cls, entries: Mapping[str, str], what: str = "the selector") -> Selector:
        """Read `{"gpu": "in(a100,h100)"}`. Errors call the mapping `what`."""
        if not isinstance(entries, Mapping):
            raise ValueError(f"{what} must be a dict such as {{'gpu': 'a100'}}, not {entries!r}")
        return cls(tuple(sorted(_condition(key, text, what) for key, text in entries.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(condition.holds(labels) for condition in self.conditions)

    def entries(self) -> dict[str, str]:
        """What `parse` reads back."""
        return {each.key: str(each).partition("=")[2] for each in self.conditions}

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


def _condition(key: object, text: object, what: str) -> Condition:
    if not isinstance(key, str) or not re.fullmatch(_KEY, key):
        raise ValueError(f"{what} has the key {key!r}; write it like 'gpu' or 'site.org/rack'")
    match = re.fullmatch(_CONDITION, text) if isinstance(text, str) else None
    if not match:
        raise ValueError(f"{what} has {key!r}: {text!r}; write 'v', '!v', 'in(a,b)' or '!in(a,b)'")
    negation, single, listed = match.groups()
    values = {value.strip() for value in (single or listed).split(",")}
    return Condition(key, tuple(sorted(values)), bool(negation))
