"""Exhaustive search, one node at a time: the only one whose failure is a proof."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import mul
from typing import NamedTuple

from jobkit.placement.search.greedy import fill
from jobkit.placement.search.problem import Node, Problem
from jobkit.placement.search.sizes import largest_first
from jobkit.placement.steps import Steps


class _State(NamedTuple):
    waiting: tuple[int, ...]  # Bundles of each shape.
    spare: tuple[int, ...]  # Nodes of each type.
    max_nodes: int

    def after(self, node: Node) -> _State:
        waiting, spare = list(self.waiting), list(self.spare)
        for shape in node.shapes:
            waiting[shape] -= 1
        spare[node.type] -= 1
        return _State(tuple(waiting), tuple(spare), self.max_nodes - 1)


def pack_exactly(
    problem: Problem, limits: Sequence[int], max_nodes: int, steps: Steps
) -> list[Node] | None:
    """A packing within `limits` of each type and `max_nodes` in all, or None if none exists."""
    order = largest_first(problem)
    start = _State(tuple(problem.counts), tuple(limits), max_nodes)
    seen = set()
    path: list[Node] = []
    stack = [(start, _next_nodes(problem, start, order, steps))]
    while stack:
        state, choices = stack[-1]
        node = next(choices, None)
        if node is None:
            stack.pop()
            continue
        path[len(stack) - 1 :] = [node]
        state = state.after(node)
        if not any(state.waiting):
            return path
        if state not in seen:
            seen.add(state)
            stack.append((state, _next_nodes(problem, state, order, steps)))
    return None


def could_hold(
    problem: Problem, waiting: Sequence[int], spare: Sequence[int], max_nodes: int
) -> bool:
    """False if the nodes fall short even with the bundles cut up freely."""
    return all(
        sum(map(mul, demands, waiting))
        <= min(sum(map(mul, capacities, spare)), max_nodes * max(capacities))
        for demands, capacities in problem.dimensions
    )


def _next_nodes(problem: Problem, state: _State, order: list[int], steps: Steps) -> Iterator[Node]:
    """The largest waiting bundle has to go somewhere, so only nodes that hold it are tried."""
    steps.spend(len(order) + len(problem.types))
    if not could_hold(problem, *state):
        return
    waiting = {shape: state.waiting[shape] for shape in order if state.waiting[shape]}
    hosts = [host for host in problem.hosts(next(iter(waiting))) if state.spare[host]]
    if len(hosts) > 1:
        steps.spend(len(hosts) * len(waiting))
        hosts.sort(key=lambda host: problem.rank(fill(problem, host, waiting)), reverse=True)
    for host in hosts:
        yield from _full_nodes(problem, host, waiting, steps)


def _full_nodes(
    problem: Problem, node_type: int, waiting: dict[int, int], steps: Steps
) -> Iterator[Node]:
    """Every node that holds the first shape and has room for no more: more never hurts."""
    shapes = list(waiting)
    taken: tuple[int, ...] = (shapes[0],)
    stack = [(0, taken, problem.rooms[node_type] - problem.demands[shapes[0]])]
    while stack:
        start, taken, room = stack.pop()
        steps.spend(len(shapes) + len(taken))
        addable = [
            (position, shape)
            for position, shape in enumerate(shapes)
            if problem.fits(shape, room)
            and taken.count(shape) < waiting[shape]
            and problem.gpus_fit(node_type, (*taken, shape), steps)
        ]
        if not addable:
            yield Node(node_type, taken)
        # Adding shapes only in order visits each combination once.
        stack += [
            (position, (*taken, shape), room - problem.demands[shape])
            for position, shape in reversed(addable)
            if position >= start
        ]
