"""From a plan to sbatch's options: shapes and constraints, for which Slurm picks the machines."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobkit.placement import ImpossibleError, Plan, PlannedNode, Resources
from jobkit.placement.labels import Condition, Selector
from jobkit.placement.resources import CPU, GPU, MEMORY, ONE
from jobkit.slurm.inventory import GPU_LABEL, PARTITION_LABEL, Node
from jobkit.slurm.tier import Tier, labels_of
from jobkit.units import MIB

_MOST_COMPONENTS = 128  # Slurm's limit
_CHEAP_PADDING = 1 / 3


class Component(NamedTuple):
    """Nodes that are asked for alike. An ordinary job has one of these."""

    nodes: tuple[PlannedNode, ...]
    shape: Resources
    selector: Selector
    partition: str
    is_whole_job: bool = False

    def hosts(self, tier: Tier, partition: str) -> set[str]:
        """The machines in a partition that would do."""
        limits = tier.inventory.limits[partition]
        return {
            node.name
            for node in tier.inventory.nodes
            if node.is_usable
            and partition in node.partitions
            and self.shape.fits_in(limits.usable_part_of(node.resources))
            and self.selector.matches(labels_of(node, partition))
        }

    def partitions(self, tier: Tier) -> list[str]:
        """The planned partition, and then its equals that could hold the same."""
        # Backfill holds nodes for a component in each of its partitions, which can leave
        # none for the next component, even on an idle cluster.
        may_widen = tier.are_alternatives and self.is_whole_job
        others = [p for p in tier.partitions if may_widen and p != self.partition]
        return [self.partition, *(p for p in others if self.could_start_in(tier, p))]

    def could_start_in(self, tier: Tier, partition: str) -> bool:
        is_refused = tier.inventory.limits[partition].refusal_of(len(self.nodes))
        return not is_refused and len(self.hosts(tier, partition)) >= len(self.nodes)

    def all_hosts(self, tier: Tier) -> set[str]:
        return {host for name in self.partitions(tier) for host in self.hosts(tier, name)}


def divide(plan: Plan, tier: Tier) -> list[Component]:
    alike: dict[tuple[Resources, Selector, str], list[PlannedNode]] = {}
    for node in plan.nodes:
        # Slurm grants no node without a CPU.
        shape = Resources({CPU: ONE, **node.request.units})
        partition = node.node_type.labels[PARTITION_LABEL]
        alike.setdefault((shape, _selector(plan, node), partition), []).append(node)
    components = [Component(tuple(nodes), *key) for key, nodes in alike.items()]
    if padded := _padded(components, tier):
        return [padded]
    for each in components:
        if refusal := tier.inventory.limits[each.partition].refusal_of(len(each.nodes)):
            raise ImpossibleError(
                f"This group needs {len(each.nodes)} x {each.shape}, "
                f"and partition {each.partition} has {refusal}."
            )
    if len(components) > _MOST_COMPONENTS:
        raise ImpossibleError(
            f"This group needs {len(components)} different shapes of node, and a Slurm job can "
            f"have {_MOST_COMPONENTS}. Make its bundles more alike."
        )
    # Slurm serves components in order, so the choosiest must come before its nodes are taken.
    return sorted(components, key=lambda c: len(c.all_hosts(tier)) - len(c.nodes))


def _selector(plan: Plan, node: PlannedNode) -> Selector:
    conditions = {c for bundle in node.bundles for c in plan.group.selectors[bundle].conditions}
    if label := plan.group.topology_label:
        conditions.add(Condition(label, (node.node_type.labels[label],), negated=False))
    return Selector(tuple(sorted(conditions)))


def _padded(components: list[Component], tier: Tier) -> Component | None:
    """One shape for all, where that costs few CPUs, little memory and nothing else."""
    first, nodes = components[0], tuple(node for c in components for node in c.nodes)
    if len({(c.selector, c.partition, frozenset(c.shape.units)) for c in components}) > 1:
        return None
    most = {name: max(c.shape.units[name] for c in components) for name in first.shape.units}
    asked = Resources.sum(c.shape * len(c.nodes) for c in components).units
    for name, units in most.items():
        allowance = asked[name] * _CHEAP_PADDING if name in (CPU, MEMORY) else 0
        if units * len(nodes) - asked[name] > allowance:
            return None
    padded = first._replace(nodes=nodes, shape=Resources(most), is_whole_job=True)
    return padded if padded.could_start_in(tier, padded.partition) else None


def options(
    component: Component, everyone: list[Component], tier: Tier, parameters: Mapping[str, Any]
) -> dict[str, str]:
    amounts, partitions = component.shape.amounts(), component.partitions(tier)
    required = [c for c in component.selector.conditions if not c.negated and len(c.values) == 1]
    gpu_type = next((c.values[0] for c in required if c.key == GPU_LABEL), "true")
    is_typed = GPU in amounts and gpu_type != "true"  # which would be a feature named gpu
    gpu = f"gpu:{gpu_type}" if is_typed else "gpu"
    # The user's own constraint may have any syntax, so exclusions alone do the work beside one.
    features = [] if "constraint" in parameters else _features(required, parameters)
    gres = [f"{gpu if n == GPU else n}:{v}" for n, v in amounts.items() if n not in (CPU, MEMORY)]

    def slurm_might_pick(node: Node) -> bool:
        return (
            not set(partitions).isdisjoint(node.partitions)
            and component.shape.fits_in(node.resources)
            and set(features).issubset(node.features)
            and not (is_typed and node.labels.get(GPU_LABEL, gpu_type) != gpu_type)
        )

    def is_welcome(node: Node) -> bool:
        own = [name for name in partitions if name in node.partitions]
        return any(component.selector.matches(labels_of(node, name)) for name in own)

    # Nodes that are down are named too, since they may be back before the job starts.
    taken = _planned_for_others(component, everyone, tier)
    candidates = filter(slurm_might_pick, tier.inventory.nodes)
    unwanted = [node.name for node in candidates if node.name in taken or not is_welcome(node)]
    asked = {
        "partition": ",".join(partitions),
        "nodes": str(len(component.nodes)),
        "ntasks-per-node": "1",
        "cpus-per-task": str(amounts[CPU]),
        "mem": _memory(component, everyone, tier),
        "gres": ",".join(gres),
        "constraint": "&".join(features),
        "exclude": ",".join(filter(None, [parameters.get("exclude"), *unwanted])),
    }
    return {name: value for name, value in asked.items() if value}


def _memory(component: Component, everyone: list[Component], tier: Tier) -> str:
    if MEMORY in component.shape.units:
        return f"{math.ceil(component.shape.amount(MEMORY) / MIB)}MB"
    if not any(MEMORY in other.shape.units for other in everyone):
        return ""
    # Left unsaid, it would be that of the component before, and not the site's default.
    limits = tier.inventory.limits[component.partition]
    return f"{limits.default_megabytes(int(component.shape.amount(CPU)))}MB"


def _features(required: list[Condition], parameters: Mapping[str, Any]) -> list[str]:
    made_of_features = parameters.get("feature_labels", {})
    return [
        condition.values[0] if condition.key in made_of_features else condition.key
        for condition in required
        if condition.key in made_of_features or condition.values == ("true",)
    ]


def _planned_for_others(component: Component, everyone: list[Component], tier: Tier) -> set[str]:
    """Hosts that an earlier component must leave, lest a later one never find its own."""
    later = everyone[everyone.index(component) + 1 :]
    types = {node.node_type.name for other in later for node in other.nodes}
    types -= {node.node_type.name for node in component.nodes}
    return {node.name for name in types for node in tier.hosts[name]}
