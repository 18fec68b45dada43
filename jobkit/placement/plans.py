"""What planning hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from jobkit.placement.gpus import assign_few_gpus
from jobkit.placement.group import PlacementGroup
from jobkit.placement.node_type import NodeType
from jobkit.placement.ranking import rank, why_lower
from jobkit.placement.recovery import Health
from jobkit.placement.resources import GPU, ONE, Resources, per_gpu


@dataclass(frozen=True)
class PlannedNode:
    node_type: NodeType
    bundles: tuple[int, ...]  # Indices into the group's bundles, ascending.
    bundle_resources: tuple[Resources, ...] = field(repr=False)

    @cached_property
    def load(self) -> Resources:
        return Resources.sum(self.bundle_resources)

    @cached_property
    def gpus(self) -> dict[int, tuple[int, ...]]:
        """For each bundle, its GPUs among those of `request`, counted from 0."""
        assigned = assign_few_gpus(self.bundle_resources, per_gpu(self.node_type.resources))
        return dict(zip(self.bundles, assigned, strict=True))

    @cached_property
    def request(self) -> Resources:
        """The load in whole units. It may take more GPUs than the fractions add up to."""
        units = {name: -(-count // ONE) * ONE for name, count in self.load.units.items()}
        units[GPU] = len({gpu for gpus in self.gpus.values() for gpu in gpus}) * ONE
        return Resources(units)

    @property
    def waste(self) -> Resources:
        """What the node has that its bundles do not use."""
        return self.node_type.resources - self.load


@dataclass(frozen=True, repr=False)
class Plan:
    """Where each bundle of `group` goes. `nodes` is ordered by each node's first bundle."""

    group: PlacementGroup
    nodes: tuple[PlannedNode, ...]
    node_types: tuple[NodeType, ...]  # Every candidate, chosen or not.
    health: Mapping[str, Health] = field(hash=False)

    @property
    def waste(self) -> Resources:
        return Resources.sum(node.waste for node in self.nodes)

    @cached_property
    def rejected(self) -> dict[str, str]:
        """Why each unused node type lost, by name."""
        used = {node.node_type.name for node in self.nodes}
        return {t.name: self._why_unused(t) for t in self.node_types if t.name not in used}

    @property
    def headline(self) -> str:
        bundles = _counted(len(self.group.bundles), "bundle")
        return f"{self.group.strategy}: {bundles} on {_counted(len(self.nodes), 'node')}"

    @cached_property
    def alike(self) -> list[tuple[list[PlannedNode], str]]:
        """The nodes of one type and one load, with their bundles written like `0-2,5`."""
        kinds: dict[tuple[str, Resources], list[PlannedNode]] = {}
        for node in self.nodes:
            kinds.setdefault((node.node_type.name, node.load), []).append(node)
        return [
            (members, _ranges(sorted(index for node in members for index in node.bundles)))
            for members in kinds.values()
        ]

    def _repr_html_(self) -> str:
        from jobkit.ui.plan import plan_html

        return plan_html(self)

    def __repr__(self) -> str:
        lines = [self.headline]
        for members, indices in self.alike:
            name, load = members[0].node_type.name, members[0].load
            each = " each" * (len(members) > 1)
            lines.append(f"  {len(members)} x {name}: bundles {indices}, using {load}{each}")
        lines.append(f"Unused on those nodes: {self.waste}")
        lines += [f"Not {name}: {reason}" for name, reason in self.rejected.items()]
        return "\n".join(lines)

    def _why_unused(self, loser: NodeType) -> str:
        if loser.max_count == 0:
            return "it has no nodes"
        label = self.group.topology_label
        if label and loser.labels.get(label) != (value := self.nodes[0].node_type.labels[label]):
            return f"it is outside {label} {value}"
        accepting = {i for i, each in enumerate(self.group.selectors) if each.matches(loser.labels)}
        if not accepting:
            return "its labels match no bundle's selector"
        if not any(self.group.bundles[index].fits_in(loser.resources) for index in accepting):
            return f"no bundle that accepts it fits in its {loser.resources}"
        for node in self.nodes:
            if accepting.issuperset(node.bundles) and node.load.fits_in(loser.resources):
                losing, winning = (
                    rank(each, node.load, self.health.get(each.name, Health()))
                    for each in (loser, node.node_type)
                )
                return why_lower(losing, winning, node.node_type.name)
        return "it cannot hold what any of the chosen nodes holds"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _ranges(numbers: Sequence[int]) -> str:
    """`0-2,5` for 0, 1, 2 and 5."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
