"""PACK and STRICT_PACK."""

from __future__ import annotations

import math
from contextlib import suppress

from jobkit.placement.resources import Resources
from jobkit.placement.search.ejection import EjectionSearch
from jobkit.placement.search.exact import could_hold, pack_exactly
from jobkit.placement.search.greedy import pack_greedily
from jobkit.placement.search.problem import Node, Problem
from jobkit.placement.search.sizes import largest_first, pickiest_first
from jobkit.placement.steps import OutOfSteps, Steps

_SMALL_GROUP = 12  # Up to here, trying everything on one node type is always quick.
_EXACT_STEPS = 400_000
_LOCAL_STEPS = 2_000_000
_LOCAL_STEPS_PER_SHAPE = 40_000
_LARGE_GROUP = 500  # Beyond this, one node more or less matters ever less.


def pack(problem: Problem, effort: float) -> list[Node] | None:
    """As few nodes as the search can manage, or None if the group cannot be placed."""
    nodes = pack_somehow(problem, effort)
    if nodes is None:
        return None
    shrink = _shrink_exactly if problem.bundle_count <= _SMALL_GROUP else _shrink_locally
    return shrink(problem, nodes, effort)


def strict_pack(problem: Problem, effort: float) -> list[Node] | None:
    everything = tuple(shape for shape, count in enumerate(problem.counts) for _ in range(count))
    load = problem.load(everything)
    candidates = [
        Node(node_type, everything)
        for node_type, room in enumerate(problem.rooms)
        if load.fits_in(problem.types[node_type].resources)
        and all(problem.fits(shape, room) for shape in set(everything))
    ]
    steps = _exact_steps(problem, effort)
    for node in sorted(candidates, key=problem.rank, reverse=True):
        if problem.gpus_fit(node.type, everything, steps):
            return [node]
    return None


def pack_somehow(problem: Problem, effort: float) -> list[Node] | None:
    """Any placement, or None if there is none. Raises `OutOfSteps` if that stays open."""
    attempts = [pack_greedily(problem, order(problem)) for order in (pickiest_first, largest_first)]
    complete = [nodes for nodes, left_over in attempts if not left_over]
    if complete:
        first, last = complete[0], complete[-1]
        # No exchange rate between CPUs, GPUs and bytes is right, so only a win on all counts.
        is_leaner = _capacity(problem, last).fits_in(_capacity(problem, first))
        return last if is_leaner and len(last) <= len(first) else first
    try:
        return pack_exactly(
            problem, problem.limits, sum(problem.limits), _exact_steps(problem, effort)
        )
    except OutOfSteps:
        nodes, left_over = min(attempts, key=lambda attempt: len(attempt[1]))
    # Unused nodes may suit the bundles that get ejected, though none of those left over.
    for node_type, used in enumerate(problem.type_counts(nodes)):
        nodes += [Node(node_type, ())] * min(problem.limits[node_type] - used, len(nodes))
    search = EjectionSearch(problem, nodes, Steps(effort * _LOCAL_STEPS))
    search.add(left_over)
    return search.nodes()


def _shrink_exactly(problem: Problem, nodes: list[Node], effort: float) -> list[Node]:
    steps = _exact_steps(problem, effort)
    with suppress(OutOfSteps):
        while fewer := pack_exactly(problem, problem.type_counts(nodes), len(nodes) - 1, steps):
            nodes = fewer
    return nodes


def _shrink_locally(problem: Problem, nodes: list[Node], effort: float) -> list[Node]:
    steps = min(
        _LOCAL_STEPS_PER_SHAPE * len(problem.shapes),
        _LOCAL_STEPS * min(1, _LARGE_GROUP / problem.bundle_count),
    )
    with suppress(OutOfSteps):
        search = EjectionSearch(problem, nodes, Steps(effort * steps))
        while node_types := _dispensable_types(problem, nodes):
            search.give_up_a_node(node_types)
            nodes = search.nodes()
    return nodes


def _dispensable_types(problem: Problem, nodes: list[Node]) -> list[int]:
    """The types of which one node fewer would still leave enough in sum."""
    counts = problem.type_counts(nodes)
    return [
        node_type
        for node_type, count in enumerate(counts)
        if count
        and could_hold(
            problem,
            problem.counts,
            [*counts[:node_type], count - 1, *counts[node_type + 1 :]],
            len(nodes) - 1,
        )
    ]


def _exact_steps(problem: Problem, effort: float) -> Steps:
    is_small = problem.bundle_count <= _SMALL_GROUP and len(problem.types) == 1
    return Steps(math.inf if is_small else effort * _EXACT_STEPS)


def _capacity(problem: Problem, nodes: list[Node]) -> Resources:
    return Resources.sum(problem.types[node.type].resources for node in nodes)
