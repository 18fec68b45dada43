"""Local search that finds room for homeless bundles by letting them push others out.

Each bundle has a weight, at first its size. A homeless bundle goes wherever it ejects the least
weight, and grows heavier whenever it has to eject any. So the awkward bundles settle, and the
homeless ones become ever easier to place, until they fit in the gaps.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import combinations

from jobkit.placement.search.problem import Node, Problem
from jobkit.placement.search.sizes import sizes
from jobkit.placement.steps import OutOfSteps, Steps

_GROWTH = 0.03  # Of a bundle's size. Anything from 0.01 to 0.1 packs about as well.
_MAX_PAIRED = 8  # Pairs are many, so only a node's lightest bundles leave in pairs.
_STEPS_TO_LIST_AN_EJECTION = 8
_STEPS_TO_CHECK_GPUS = 60


class _Bundle:
    __slots__ = ("demand", "shape", "size", "weight")

    def __init__(self, shape: int, demand: int, size: float) -> None:
        self.shape = shape
        self.demand = demand
        self.size = self.weight = size


# The weight that leaves, the room that results, and who leaves. A plain tuple unpacks fastest.
_Ejection = tuple[float, int, tuple[_Bundle, ...]]


class _Host:
    """A node, with the ways to make room on it listed lightest first."""

    __slots__ = ("bundles", "ejections", "type")

    def __init__(self, node_type: int, empty_room: int, bundles: list[_Bundle]) -> None:
        self.type = node_type
        self.bundles = sorted(bundles, key=lambda bundle: bundle.weight)
        room = empty_room - sum(bundle.demand for bundle in bundles)
        self.ejections: list[_Ejection] = [(0, room, ())]
        self.ejections += [(a.weight, room + a.demand, (a,)) for a in self.bundles]
        self.ejections += [
            (a.weight + b.weight, room + a.demand + b.demand, (a, b))
            for a, b in combinations(self.bundles[:_MAX_PAIRED], 2)
        ]
        if len(bundles) > 2:
            self.ejections.append((sum(a.weight for a in bundles), empty_room, tuple(bundles)))
        self.ejections.sort(key=lambda ejection: ejection[0])

    def weight(self) -> float:
        return self.ejections[-1][0]


class EjectionSearch:
    """Raises `OutOfSteps` rather than ever concluding that there is no room."""

    def __init__(self, problem: Problem, nodes: Iterable[Node], steps: Steps) -> None:
        self._problem = problem
        self._steps = steps
        self._sizes = sizes(problem)
        self._hosts = [self._host(node.type, self._bundles(node.shapes)) for node in nodes]

    def nodes(self) -> list[Node]:
        return [
            Node(host.type, tuple(bundle.shape for bundle in host.bundles))
            for host in self._hosts
            if host.bundles
        ]

    def add(self, shapes: Iterable[int]) -> None:
        self._settle(self._bundles(shapes))

    def give_up_a_node(self, node_types: Iterable[int]) -> None:
        """Move everything off the lightest node of any of these types."""
        allowed = set(node_types)
        host = min((host for host in self._hosts if host.type in allowed), key=_Host.weight)
        self._hosts.remove(host)
        self._settle(host.bundles)

    def _settle(self, homeless: list[_Bundle]) -> None:
        while homeless:
            self._steps.spend(len(homeless))
            bundle = max(homeless, key=lambda bundle: bundle.weight)
            move = self._cheapest_move(bundle)
            if move is None:
                raise OutOfSteps  # No node here can take it, however long the search.
            position, ejected = move
            homeless.remove(bundle)
            homeless += ejected
            if ejected:
                bundle.weight += _GROWTH * bundle.size
            host = self._hosts[position]
            self._hosts[position] = self._host(host.type, _swap(host, bundle, ejected))

    def _cheapest_move(self, bundle: _Bundle) -> tuple[int, tuple[_Bundle, ...]] | None:
        demand, guard = bundle.demand, self._problem.guard
        least, move, tried = math.inf, None, len(self._hosts)
        for position, host in enumerate(self._hosts):
            for weight, room, ejected in host.ejections:
                if weight >= least:
                    break
                tried += 1
                if (room - demand) & guard == guard and self._gpus_fit(host, bundle, ejected):
                    least, move = weight, (position, ejected)
                    break
        self._steps.spend(tried)
        return move

    def _gpus_fit(self, host: _Host, bundle: _Bundle, ejected: tuple[_Bundle, ...]) -> bool:
        if not self._problem.splits_gpus:
            return True
        self._steps.spend(_STEPS_TO_CHECK_GPUS * (1 + len(host.bundles)))
        return self._problem.gpus_fit(host.type, (b.shape for b in _swap(host, bundle, ejected)))

    def _bundles(self, shapes: Iterable[int]) -> list[_Bundle]:
        return [
            _Bundle(shape, self._problem.demands[shape], self._sizes[shape]) for shape in shapes
        ]

    def _host(self, node_type: int, bundles: list[_Bundle]) -> _Host:
        host = _Host(node_type, self._problem.rooms[node_type], bundles)
        self._steps.spend(_STEPS_TO_LIST_AN_EJECTION * len(host.ejections))
        return host


def _swap(host: _Host, arriving: _Bundle, leaving: tuple[_Bundle, ...]) -> list[_Bundle]:
    return [arriving, *(bundle for bundle in host.bundles if bundle not in leaving)]
