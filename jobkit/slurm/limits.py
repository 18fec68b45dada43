"""How much a partition gives one job. Slurm accepts a job that asks more, and never starts it."""

from __future__ import annotations

import sys
from typing import NamedTuple

from jobkit.placement.resources import CPU, MEMORY, ONE, Resources
from jobkit.slurm.listings import Fields, number
from jobkit.units import MIB


class Limits(NamedTuple):
    fewest_nodes: int
    most_nodes: int
    most_per_node: Resources  # names only what is limited
    default_mb_per_cpu: int
    default_mb_per_node: int

    @classmethod
    def of(cls, partition: Fields, settings: Fields) -> Limits:
        """The cluster's `settings` hold where the partition has none of its own."""
        megabytes = number(partition, "MaxMemPerNode")
        if "MaxMemPerCPU" not in partition:
            megabytes = megabytes or number(settings, "MaxMemPerNode")
        most = {CPU: number(partition, "MaxCPUsPerNode") * ONE, MEMORY: megabytes * MIB * ONE}
        keys = ("DefMemPerCPU", "DefMemPerNode")
        defaults = partition if any(number(partition, key) for key in keys) else settings
        return cls(
            number(partition, "MinNodes"),
            number(partition, "MaxNodes") or sys.maxsize,
            Resources(most),
            *(number(defaults, key) for key in keys),
        )

    def usable_part_of(self, node: Resources) -> Resources:
        most = self.most_per_node.units
        return Resources({name: min(n, most.get(name, n)) for name, n in node.units.items()})

    def refusal_of(self, node_count: int) -> str:
        """Empty if a job may have this many nodes."""
        if node_count < self.fewest_nodes:
            return f"MinNodes={self.fewest_nodes}"
        return f"MaxNodes={self.most_nodes}" if node_count > self.most_nodes else ""

    def default_megabytes(self, cpus: int) -> int:
        """For a node on which a job names no memory. As in Slurm, 0 is all of it."""
        return self.default_mb_per_cpu * cpus or self.default_mb_per_node
