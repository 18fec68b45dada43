"""Fill one node of each type, keep the best ranked, and repeat."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from jobkit.placement.ranking import Rank
from jobkit.placement.search.problem import Node, Problem


def pack_greedily(problem: Problem, order: Sequence[int]) -> tuple[list[Node], list[int]]:
    """The nodes, and a shape for each bundle that was left over when the types ran out."""
    waiting = {shape: problem.counts[shape] for shape in order}
    spare = dict(enumerate(problem.limits))
    offers: dict[int, tuple[Rank, Node, Counter[int]]] = {}
    nodes: list[Node] = []
    while waiting:
        for node_type in list(spare):
            # An offer would come out the same for as long as its bundles last.
            if node_type in offers and _lasts_for(offers[node_type][2], waiting):
                continue
            node = fill(problem, node_type, waiting)
            if node.shapes:
                offers[node_type] = problem.rank(node), node, Counter(node.shapes)
            else:
                del spare[node_type]
        if not spare:
            break
        _, node, taken = offers[max(spare, key=lambda node_type: offers[node_type][0])]
        repeats = min(spare[node.type], _lasts_for(taken, waiting))
        nodes += [node] * repeats
        _use_up(spare, node.type, repeats)
        for shape, count in taken.items():
            _use_up(waiting, shape, count * repeats)
    return nodes, list(Counter(waiting).elements())


def fill(problem: Problem, node_type: int, waiting: dict[int, int]) -> Node:
    """One node, given as many as fit of each waiting shape in turn."""
    demands, guard = problem.demands, problem.guard
    room = problem.rooms[node_type]
    taken: list[int] = []
    for shape in waiting:
        if (room - demands[shape]) & guard != guard:  # `problem.fits`, inlined in a hot loop.
            continue
        count = 1
        while count < waiting[shape] and problem.fits(shape, room - count * demands[shape]):
            count += 1
        if problem.splits_gpus:
            count = _most_that_gpus_allow(problem, node_type, taken, shape, count)
        taken += [shape] * count
        room -= count * demands[shape]
    return Node(node_type, tuple(taken))


def _most_that_gpus_allow(
    problem: Problem, node_type: int, taken: list[int], shape: int, at_most: int
) -> int:
    def overfills(count: int) -> bool:
        return not problem.gpus_fit(node_type, taken + [shape] * count)

    return bisect_left(range(1, at_most), True, key=overfills) if overfills(at_most) else at_most


def _lasts_for(taken: Counter[int], waiting: dict[int, int]) -> int:
    """How many nodes could each take these bundles."""
    return min(waiting.get(shape, 0) // count for shape, count in taken.items())


def _use_up(stock: dict[int, int], key: int, count: int) -> None:
    stock[key] -= count
    if not stock[key]:
        del stock[key]
