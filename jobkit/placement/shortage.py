"""Plain reasons why a group cannot be placed, found without any search."""

from __future__ import annotations

from collections.abc import Sequence

from jobkit.placement.node_type import NodeType
from jobkit.placement.resources import Resources
from jobkit.placement.search.problem import Shape


def find_shortage(shapes: Sequence[Shape], types: Sequence[NodeType]) -> str | None:
    """A bundle that suits no type, or bundles that together exceed the types that suit them."""
    confined: dict[frozenset[int], list[Resources]] = {}
    for shape in shapes:
        hosts = frozenset(index for index, each in enumerate(types) if shape.suits(each))
        if not hosts:
            return f"no node can hold bundle {shape.bundles[0]} ({shape})"
        confined.setdefault(hosts, []).append(shape.resources * len(shape.bundles))
    demands = {hosts: Resources.sum(parts) for hosts, parts in confined.items()}
    for hosts in [*demands, frozenset().union(*demands)]:
        usable = [types[index] for index in sorted(hosts)]
        if any(each.max_count is None for each in usable):
            continue
        asked = Resources.sum(demand for others, demand in demands.items() if others <= hosts)
        there = Resources.sum(each.resources * (each.max_count or 0) for each in usable)
        if not asked.fits_in(there):
            names = ", ".join(each.name for each in usable)
            return (
                f"the bundles that fit only on {names} need {asked}, and those nodes have {there}"
            )
    return None
