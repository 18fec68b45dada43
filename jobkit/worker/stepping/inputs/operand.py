"""What is known of an expression's value, without running it."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple

Path = tuple[str, ...]  # the reprs of the keys that lead to a part of a value

ANY = "*"  # in place of a key that is not known
_DEEPEST = 8


class Grade(enum.IntEnum):
    SAME = 0
    NAME = 1  # text, which may do no more than say where output goes
    VALUE = 2  # a number, or text that was compared, looked up or converted
    DATA = 3  # what was read from a place that it names


class Operand(NamedTuple):
    grade: Grade = Grade.SAME
    paths: frozenset[Path] = frozenset()  # its parts that come from the value that differs
    is_state: bool = False
    known: Any = None  # the object itself, where a running frame or a module shows it
    made_by: type | None = None  # or else its class, where the source shows that

    @property
    def differs(self) -> bool:
        """Not if it only has a setting that does, as `args` has `args.out`."""
        return self.grade is Grade.DATA or any(not p or p[0][0] not in "'\"" for p in self.paths)

    @property
    def kind(self) -> type:
        return self.made_by or type(self.known)

    def part(self, key: str | None) -> Operand:
        """With no key, any of its parts."""
        paths = (p[1:] for p in self.paths if not p or key is None or p[0] in (key, ANY))
        return Operand(self.grade, is_state=self.is_state).at(paths)

    def under(self, key: str) -> Operand:
        """Something that holds it."""
        return Operand(self.grade).at((key, *path)[:_DEEPEST] for path in self.paths)

    def within(self, suspects: Iterable[Path]) -> Operand:
        """Only these parts: `parse(text)` may differ anywhere, but is seen to differ in one."""
        return self.at(
            max(path, suspect, key=len)
            for path in self.paths
            for suspect in suspects
            if all(own in (key, ANY) for own, key in zip(path, suspect, strict=False))
        )

    def copied(self) -> Operand:
        """Another object with the same contents."""
        return Operand(self.grade, self.paths)

    def at(self, paths: Iterable[Path]) -> Operand:
        paths = frozenset(paths)
        return self._replace(paths=paths, grade=self.grade if paths else Grade.SAME)

    def at_least(self, grade: Grade) -> Operand:
        return self._replace(grade=max(self.grade, grade)) if self.paths else self


SAME = Operand()


def merged(*operands: Operand) -> Operand:
    """Any one of them."""
    return Operand(
        max((each.grade for each in operands), default=Grade.SAME),
        frozenset[Path]().union(*(each.paths for each in operands)),
        any(each.is_state for each in operands),
        next((each.known for each in operands if each.known is not None), None),
        next((each.made_by for each in operands if each.made_by), None),
    )
