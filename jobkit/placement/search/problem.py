"""A group and its candidate node types, in the form that the searches work on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from jobkit.placement.gpus import easily_laid_out, lay_out
from jobkit.placement.group import PlacementGroup
from jobkit.placement.labels import Selector
from jobkit.placement.node_type import NodeType
from jobkit.placement.ranking import Rank, rank
from jobkit.placement.recovery import Health
from jobkit.placement.resources import ONE, Resources, per_gpu
from jobkit.placement.steps import Steps


class Shape(NamedTuple):
    """Bundles that are interchangeable."""

    resources: Resources
    selector: Selector
    bundles: list[int]

    def suits(self, node_type: NodeType) -> bool:
        return self.resources.fits_in(node_type.resources) and self.selector.matches(
            node_type.labels
        )

    def __str__(self) -> str:
        return f"{self.resources} where {self.selector}" if self.selector else str(self.resources)


class Node(NamedTuple):
    """An index into the problem's types, and one into its shapes for each bundle hosted."""

    type: int
    shapes: tuple[int, ...]


class Dimension(NamedTuple):
    """One thing that nodes run out of: how much each shape takes, and each type has."""

    demands: list[int]
    capacities: list[int]


class Problem:
    """Each shape's demand and each type's room is one integer, with a field for each dimension.

    Every field of a room carries a guard bit on top, which subtracting too much clears. So
    `(room - demand) & guard == guard` tests all dimensions at once, which is what makes the
    searches fast enough in Python.

    Every type must have at least one node, and every shape at least one type that suits it.
    """

    def __init__(
        self, shapes: Sequence[Shape], types: Sequence[NodeType], health: Mapping[str, Health]
    ) -> None:
        self.shapes = shapes
        self.types = types
        self.counts = [len(shape.bundles) for shape in shapes]
        self.bundle_count = sum(self.counts)
        self.limits = [
            min(each.max_count or self.bundle_count, self.bundle_count) for each in types
        ]
        self._health = [health.get(each.name, Health()) for each in types]
        self._gpu_shares = [per_gpu(shape.resources) for shape in shapes]
        self._gpu_rooms = [per_gpu(each.resources) for each in types]
        self.splits_gpus = any(share < ONE for shares in self._gpu_shares for share in shares)

        self.dimensions = [*self._resource_dimensions(), *self._selector_dimensions()]
        widest = max(max(each.demands + each.capacities) for each in self.dimensions)
        width = widest.bit_length() + 1
        self.guard = _join([1 << (width - 1)] * len(self.dimensions), width)
        demands = zip(*(each.demands for each in self.dimensions), strict=True)
        capacities = zip(*(each.capacities for each in self.dimensions), strict=True)
        self.demands = [_join(fields, width) for fields in demands]
        self.rooms = [_join(fields, width) | self.guard for fields in capacities]

    def fits(self, shape: int, room: int) -> bool:
        return (room - self.demands[shape]) & self.guard == self.guard

    def hosts(self, shape: int) -> list[int]:
        """The types whose empty node could take this shape."""
        return [node_type for node_type, room in enumerate(self.rooms) if self.fits(shape, room)]

    def gpus_fit(self, node_type: int, shapes: Iterable[int], steps: Steps | None = None) -> bool:
        """Whether shapes that fit in sum also fit GPU by GPU. Only with `steps` is "no" a proof."""
        if not self.splits_gpus:
            return True
        shares = tuple(sorted((n for s in shapes for n in self._gpu_shares[s]), reverse=True))
        rooms = self._gpu_rooms[node_type]
        if easily_laid_out(shares, rooms):
            return True
        return steps is not None and lay_out(shares, rooms, steps) is not None

    def load(self, shapes: Iterable[int]) -> Resources:
        return Resources.sum(self.shapes[shape].resources for shape in shapes)

    def rank(self, node: Node) -> Rank:
        return rank(self.types[node.type], self.load(node.shapes), self._health[node.type])

    def type_counts(self, nodes: Iterable[Node]) -> list[int]:
        counts = Counter(node.type for node in nodes)
        return [counts[node_type] for node_type in range(len(self.types))]

    def _resource_dimensions(self) -> Iterable[Dimension]:
        for name in sorted({name for shape in self.shapes for name in shape.resources.units}):
            demands = [shape.resources.units.get(name, 0) for shape in self.shapes]
            # Dividing keeps the fields narrow, and drops capacity that nothing could ever use.
            unit = math.gcd(*demands)
            capacities = [each.resources.units.get(name, 0) // unit for each in self.types]
            yield Dimension([demand // unit for demand in demands], capacities)

    def _selector_dimensions(self) -> Iterable[Dimension]:
        """A selector acts as a resource that matching nodes have plenty of, and others lack."""
        for selector in dict.fromkeys(shape.selector for shape in self.shapes if shape.selector):
            yield Dimension(
                [int(shape.selector == selector) for shape in self.shapes],
                [self.bundle_count * selector.matches(each.labels) for each in self.types],
            )


def shapes_of(group: PlacementGroup) -> list[Shape]:
    members: dict[tuple[Resources, Selector], list[int]] = {}
    for index, key in enumerate(zip(group.bundles, group.selectors, strict=True)):
        members.setdefault(key, []).append(index)
    return [Shape(*key, bundles) for key, bundles in members.items()]


def _join(fields: Sequence[int], width: int) -> int:
    return sum(field << (position * width) for position, field in enumerate(fields))
