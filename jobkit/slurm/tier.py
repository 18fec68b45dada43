"""Partitions of equal priority, seen as the node types that a plan may use. Pure."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from jobkit.placement import NodeType
from jobkit.placement.labels import Selector
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.slurm.inventory import GPU_LABEL, PARTITION_LABEL, Inventory, Node
from jobkit.units import MIB


class Tier:
    """`are_alternatives` says that the user named the partitions, so a job may queue in all."""

    def __init__(
        self,
        inventory: Inventory,
        partitions: Sequence[str],
        selectors: Sequence[Selector],
        priority: int = 0,
        *,
        are_alternatives: bool = True,
    ) -> None:
        self.inventory = inventory
        self.partitions = [name for name in partitions if not inventory.closed[name]]
        self.are_alternatives = are_alternatives
        self.hosts: dict[str, list[Node]] = defaultdict(list)  # by node type
        distinct = set(selectors)

        def appeal(node: Node, partition: str) -> tuple[int, bool]:
            matches = sum(each.matches(labels_of(node, partition)) for each in distinct)
            return matches, not inventory.limits[partition].most_per_node

        for node in inventory.nodes:
            own = [name for name in self.partitions if name in node.partitions]
            if own and node.is_usable:
                # A node in several partitions must count once: under the one that is most wanted.
                best = max(own, key=functools.partial(appeal, node))
                usable = inventory.limits[best].usable_part_of(node.resources)
                offered = node._replace(resources=usable)
                self.hosts[_type_name(offered, best)].append(offered)
        self.node_types = [self._node_type(name, priority) for name in self.hosts]

    def _node_type(self, name: str, priority: int) -> NodeType:
        partition, hosts = name.partition("/")[0], self.hosts[name]
        count = min(len(hosts), self.inventory.limits[partition].most_nodes)
        return NodeType(name, hosts[0].resources, labels_of(hosts[0], partition), count, priority)

    def types_of(self, hosts: set[str]) -> list[str]:
        return [name for name, nodes in self.hosts.items() if any(n.name in hosts for n in nodes)]


def labels_of(node: Node, partition: str) -> dict[str, str]:
    return node.labels | {PARTITION_LABEL: partition}


def _type_name(node: Node, partition: str) -> str:
    """Such as `main/8cpu-32000M-2xa100-rack2`. Failures are remembered under it."""
    amounts = node.resources.amounts()
    words = [f"{amounts.pop(CPU, 0)}cpu", f"{amounts.pop(MEMORY, 0) // MIB}M"]
    gpu = node.labels.get(GPU_LABEL, "true")
    if GPU in amounts:
        words.append(f"{amounts.pop(GPU)}x{'gpu' if gpu == 'true' else gpu}")
    words += [f"{amount}x{name}" for name, amount in amounts.items()]
    return f"{partition}/" + "-".join([*words, *(f for f in node.features if f != gpu)])
