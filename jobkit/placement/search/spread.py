"""SPREAD and STRICT_SPREAD."""

from __future__ import annotations

import heapq
from collections import Counter
from operator import sub

from jobkit.placement.search.matching import Matching
from jobkit.placement.search.pack import pack_somehow
from jobkit.placement.search.problem import Node, Problem
from jobkit.placement.search.sizes import largest_first


def strict_spread(problem: Problem, effort: float) -> list[Node] | None:
    nodes, left_over = _a_node_each(problem)
    return None if left_over else nodes


def spread(problem: Problem, effort: float) -> list[Node] | None:
    """As many nodes as any placement has, or None if the group cannot be placed."""
    if dealt := _deal(problem, *_a_node_each(problem)):
        return dealt
    packed = pack_somehow(problem, effort)
    return packed and _thin_out(problem, packed)


def _a_node_each(problem: Problem) -> tuple[list[Node], list[int]]:
    matching = Matching(problem, problem.limits)
    left_over = []
    for shape in largest_first(problem):
        count = problem.counts[shape]
        while count and matching.add(shape):
            count -= 1
        left_over += [shape] * count
    return matching.nodes(), left_over


def _deal(problem: Problem, nodes: list[Node], left_over: list[int]) -> list[Node] | None:
    """Add each left-over bundle to the least crowded node that has room for it."""
    rooms = [problem.rooms[node.type] - problem.demands[node.shapes[0]] for node in nodes]
    for shape, count in Counter(left_over).items():
        candidates = sorted((len(node.shapes), index) for index, node in enumerate(nodes))
        while count:
            if not candidates:
                return None
            crowd, index = heapq.heappop(candidates)
            fuller = Node(nodes[index].type, (*nodes[index].shapes, shape))
            if problem.fits(shape, rooms[index]) and problem.gpus_fit(*fuller):
                nodes[index] = fuller
                rooms[index] -= problem.demands[shape]
                heapq.heappush(candidates, (crowd + 1, index))
                count -= 1
    return nodes


def _thin_out(problem: Problem, shared: list[Node]) -> list[Node]:
    """Move bundles to nodes of their own for as long as any can go."""
    alone = Matching(problem, list(map(sub, problem.limits, problem.type_counts(shared))))
    while True:
        thinner = []
        for node in shared:
            staying = list(node.shapes)
            for shape in node.shapes:
                if len(staying) > 1 and alone.add(shape):
                    staying.remove(shape)
            if len(staying) > 1:
                thinner.append(Node(node.type, tuple(staying)))
            else:
                # Once in the matching, the last one can move on to make way for another.
                alone.spare[node.type] += 1
                alone.add(staying[0])
        if thinner == shared:
            return shared + alone.nodes()
        shared = thinner
