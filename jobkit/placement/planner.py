"""From a group and node types to a plan, or to the reason why there is none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from jobkit.placement.errors import ImpossibleError, UndecidedError
from jobkit.placement.group import PlacementGroup, check_is_group
from jobkit.placement.node_type import NodeType
from jobkit.placement.plans import Plan, PlannedNode
from jobkit.placement.recovery import Health
from jobkit.placement.search.pack import pack, strict_pack
from jobkit.placement.search.problem import Node, Problem, Shape, shapes_of
from jobkit.placement.search.spread import spread, strict_spread
from jobkit.placement.shortage import find_shortage
from jobkit.placement.steps import OutOfSteps

_SEARCHES = {
    "PACK": (pack, "no way of dividing the bundles among the nodes fits"),
    "SPREAD": (spread, "no way of dividing the bundles among the nodes fits"),
    "STRICT_PACK": (strict_pack, "no single node can hold all the bundles"),
    "STRICT_SPREAD": (strict_spread, "too few nodes suit the bundles to give them one each"),
}
_SHAPES_LISTED = 10


def plan(
    group: PlacementGroup,
    node_types: Sequence[NodeType],
    *,
    health: Mapping[str, Health] | None = None,
    effort: float = 1,
) -> Plan:
    """Place the whole group, or raise `ImpossibleError` or `UndecidedError`.

    `health` comes from `Failures.health`, and `effort` multiplies the steps that the search may
    take. The same input always gives the same plan.
    """
    check_is_group(group)
    if strangers := [each for each in node_types if not isinstance(each, NodeType)]:
        raise TypeError(
            f"expected node types, such as NodeType('small', {{'CPU': 4}}), not {strangers[0]!r}"
        )
    if repeated := [name for name, n in Counter(t.name for t in node_types).items() if n > 1]:
        raise ValueError(f"node types need distinct names, but {repeated[0]!r} is repeated")
    health = dict(health or {})
    shapes = shapes_of(group)
    search, no_way = _SEARCHES[group.strategy]
    domains = _domains(group.topology_label, node_types)
    placements, reasons, undecided = [], [], False
    for prefix, types in domains.items():
        if shortage := find_shortage(shapes, types):
            reasons.append(prefix + shortage)
            continue
        problem = Problem(shapes, types, health)
        try:
            nodes = search(problem, effort / len(domains))
        except OutOfSteps:
            undecided = True
            continue
        if nodes is None:
            reasons.append(prefix + no_way)
        else:
            placements.append((problem, nodes))

    if placements:
        problem, nodes = max(placements, key=lambda placement: _merit(group, *placement))
        return Plan(group, _planned_nodes(group, problem, nodes), tuple(node_types), health)
    comparison = _asked_beside_existing(shapes, node_types)
    if undecided:
        raise UndecidedError(
            f"The search ended before it could place this {group.strategy} group or rule it out. "
            f"Leave more slack, or plan with a higher effort.\n{comparison}"
        )
    reason = "; ".join(reasons) or f"no node has the label {group.topology_label!r}"
    raise ImpossibleError(f"This {group.strategy} group cannot be placed: {reason}.\n{comparison}")


def _domains(label: str | None, node_types: Sequence[NodeType]) -> dict[str, list[NodeType]]:
    """The sets of types that the group must stay within, keyed by how a reason starts."""
    existing = [each for each in node_types if each.max_count != 0]
    if label is None:
        return {"": existing}
    domains: dict[str, list[NodeType]] = {}
    for each in existing:
        if label in each.labels:
            domains.setdefault(f"in {label} {each.labels[label]}, ", []).append(each)
    return domains


def _merit(group: PlacementGroup, problem: Problem, nodes: list[Node]) -> tuple[object, ...]:
    """Compares domains: by what the strategy is after, then by the worst ranked node."""
    worst = min(map(problem.rank, set(nodes)))
    if group.strategy == "PACK":
        return worst.wastes_no_gpu_node, -len(nodes), worst
    return len(nodes), worst


def _planned_nodes(
    group: PlacementGroup, problem: Problem, nodes: list[Node]
) -> tuple[PlannedNode, ...]:
    unplaced = [iter(shape.bundles) for shape in problem.shapes]
    planned = []
    for node in nodes:
        bundles = tuple(sorted(next(unplaced[shape]) for shape in node.shapes))
        amounts = tuple(group.bundles[index] for index in bundles)
        planned.append(PlannedNode(problem.types[node.type], bundles, amounts))
    return tuple(sorted(planned, key=lambda node: node.bundles))


def _asked_beside_existing(shapes: Sequence[Shape], node_types: Sequence[NodeType]) -> str:
    asked = [f"{len(shape.bundles)} of {shape}" for shape in shapes[:_SHAPES_LISTED]]
    if len(shapes) > _SHAPES_LISTED:
        asked.append(f"and {len(shapes) - _SHAPES_LISTED} more shapes")
    existing = [str(each) for each in node_types] or ["no nodes"]
    return "\n  ".join(["Asked:", *asked]) + "\n" + "\n  ".join(["Exists:", *existing])
