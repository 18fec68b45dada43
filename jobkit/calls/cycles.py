"""Keeps a walk through objects that refer to each other finite and linear (after Tarjan)."""

from __future__ import annotations


class Cycles:
    """An object is *open* from when the walk enters it until the walk leaves its whole cycle."""

    def __init__(self) -> None:
        self._open: list[object] = []
        self._position: dict[int, int] = {}
        self._path: list[int] = []  # the positions of the objects entered and not left
        self._reach: list[int] = []  # for each of those, the earliest position that it leads to

    def refer_to(self, value: object) -> bytes | None:
        """An open object's encoding, which is relative so that it holds wherever the cycle is."""
        position = self._position.get(id(value))
        if position is None:
            return None
        self._reach[-1] = min(self._reach[-1], position)
        return b"@%d;" % (len(self._open) - position)

    def enter(self, value: object) -> None:
        position = self._position[id(value)] = len(self._open)
        self._open.append(value)
        self._path.append(position)
        self._reach.append(position + 1)

    def leave(self) -> dict[int, object] | None:
        """The rest of the cycle that this closes, by id; None if the object stays open."""
        position, reach = self._path.pop(), self._reach.pop()
        if reach < position:
            self._reach[-1] = min(self._reach[-1], reach)
            return None
        cycle = {}
        while len(self._open) > position + 1:
            member = self._open.pop()
            cycle[id(member)] = member
            del self._position[id(member)]
        del self._position[id(self._open.pop())]
        return cycle

    def is_on_cycle(self) -> bool:
        """Whether the object entered last has been found to lead back to itself."""
        return self._reach[-1] <= self._path[-1]

    def is_inside(self, cycle: dict[int, object]) -> bool:
        return not self._position.keys().isdisjoint(cycle.keys())
