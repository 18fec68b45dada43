"""What is known of an expression's value, without running it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

Path = tuple[str, ...]  # the reprs of the keys that lead to a part of a value

# Starts the key of an attribute that merely keeps a configuration, as after `self.args = args`.
KEPT = "."
ANY = "*"  # in place of a key that is not known
_DEEPEST = 8


class Operand(NamedTuple):
    paths: frozenset[Path] = frozenset()  # its parts that come from the value that differs
    is_state: bool = False
    known: Any = None  # the object itself, where a running frame or a module shows it
    made_by: type | None = None  # or else its class, where the source shows that

    @property
    def differs(self) -> bool:
        return any(not any(key.startswith(KEPT) for key in path) for path in self.paths)

    @property
    def kind(self) -> type:
        return self.made_by or type(self.known)

    def part(self, key: str | None) -> Operand:
        """With no key, any of its parts."""
        inside = (path[1:] for path in self.paths if not path or key is None or _fits(path[0], key))
        return Operand(frozenset(inside), self.is_state)

    def under(self, key: str) -> Operand:
        """Something that holds it."""
        return Operand(frozenset((key, *path)[:_DEEPEST] for path in self.paths))

    def within(self, suspects: Iterable[Path]) -> Operand:
        """Without the parts that were seen to be the same in both attempts."""
        paths = {
            max(path, suspect, key=len)
            for path in self.paths
            for suspect in suspects
            if all(map(_fits, path, suspect))
        }
        return self._replace(paths=frozenset(paths))


SAME = Operand()
DIFFERENT = Operand(frozenset({()}))


def _fits(own: str, key: str) -> bool:
    return own.lstrip(KEPT) in (key, ANY)


def merged(*operands: Operand) -> Operand:
    """Any one of them."""
    return Operand(
        frozenset[Path]().union(*(each.paths for each in operands)),
        any(each.is_state for each in operands),
        next((each.known for each in operands if each.known is not None), None),
        next((each.made_by for each in operands if each.made_by), None),
    )
