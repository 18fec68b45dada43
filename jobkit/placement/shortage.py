"""Plain reasons why a group cannot be placed, found without any search."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from jobkit.placement.node_type import NodeType
from jobkit.placement.resources import GPU, ONE, Resources, per_gpu
from jobkit.placement.search.problem import Shape


def find_shortage(shapes: Sequence[Shape], types: Sequence[NodeType]) -> str | None:
    """A bundle that suits no type, or bundles that together exceed the types that suit them."""
    confined: dict[frozenset[int], list[Shape]] = {}
    for shape in shapes:
        hosts = frozenset(index for index, each in enumerate(types) if shape.suits(each))
        if not hosts:
            return f"no node can hold bundle {shape.bundles[0]} ({shape})"
        confined.setdefault(hosts, []).append(shape)
    for hosts in dict.fromkeys([*confined, frozenset().union(*confined)]):
        usable = [types[index] for index in sorted(hosts)]
        if any(each.max_count is None for each in usable):
            continue
        nodes = Counter[Resources]()
        for each in usable:
            nodes[each.resources] += each.max_count or 0
        guests = [shape for others in confined if others <= hosts for shape in confined[others]]
        if shortage := _short_in_sum(guests, nodes) or _short_of_places(guests, nodes):
            return f"on {', '.join(each.name for each in usable)}, {shortage}"
    return None


def _short_in_sum(shapes: list[Shape], nodes: Counter[Resources]) -> str | None:
    asked = Resources.sum(shape.resources * len(shape.bundles) for shape in shapes)
    there = Resources.sum(resources * count for resources, count in nodes.items())
    if asked.fits_in(there):
        return None
    return f"the bundles that fit nowhere else need {asked}, and there is {there}"


def _short_of_places(shapes: list[Shape], nodes: Counter[Resources]) -> str | None:
    """Catches what sums miss: an 8-CPU node has two places for 3 CPUs, not 2.67."""
    amounts = [(n, name, len(s.bundles)) for s in shapes for name, n in s.resources.units.items()]
    at_least_as_large = Counter[str]()
    for units, name, count in sorted(amounts, reverse=True):
        at_least_as_large[name] += count
        places = sum(_places(node, name, units) * copies for node, copies in nodes.items())
        if at_least_as_large[name] > places:
            return (
                f"{at_least_as_large[name]} bundles that fit nowhere else each need "
                f"{Resources({name: units})} or more, and there is room for {places}"
            )
    return None


def _places(node: Resources, name: str, units: int) -> int:
    if name == GPU and units < ONE:
        return sum(room // units for room in per_gpu(node))
    return node.units.get(name, 0) // units
