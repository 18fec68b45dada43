"""Bipartite matching of bundles to nodes of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from jobkit.placement.search.problem import Node, Problem


class Matching:
    """Nodes of one type are interchangeable, so it matches to types and counts the nodes."""

    def __init__(self, problem: Problem, spare: Sequence[int]) -> None:
        self.spare = list(spare)
        self._guests: list[Counter[int]] = [Counter() for _ in problem.types]
        self._choices = [_best_first(problem, shape) for shape in range(len(problem.shapes))]

    def add(self, shape: int) -> bool:
        """Give one more bundle a node, moving others to their later choices if need be."""
        if not any(self.spare):
            return False
        # For each type reached: the shape that would move in, and the type that it would leave.
        moves: dict[int, tuple[int, int | None]] = dict.fromkeys(
            self._choices[shape], (shape, None)
        )
        queue = list(moves)
        for node_type in queue:
            if self.spare[node_type]:
                self._shift(moves, node_type)
                return True
            for guest in self._guests[node_type]:
                for other in self._choices[guest]:
                    if other not in moves:
                        moves[other] = guest, node_type
                        queue.append(other)
        return False

    def nodes(self) -> list[Node]:
        return [
            Node(node_type, (shape,))
            for node_type, guests in enumerate(self._guests)
            for shape in guests.elements()
        ]

    def _shift(self, moves: dict[int, tuple[int, int | None]], target: int) -> None:
        self.spare[target] -= 1
        while True:
            shape, origin = moves[target]
            self._guests[target][shape] += 1
            if origin is None:
                return
            self._guests[origin] -= Counter([shape])
            target = origin


def _best_first(problem: Problem, shape: int) -> list[int]:
    return sorted(problem.hosts(shape), key=lambda t: problem.rank(Node(t, (shape,))), reverse=True)
