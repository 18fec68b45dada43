"""The order in which partitions are tried, and what to say when none will do."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from jobkit.placement import (
    ImpossibleError,
    PlacementError,
    PlacementGroup,
)
from jobkit.slurm.inventory import PARTITION_LABEL, Inventory
from jobkit.slurm.tier import Tier

Refusals = list[tuple[Tier, PlacementError]]


def tiers_for(
    cluster: Inventory, group: PlacementGroup, parameters: Mapping[str, Any]
) -> list[Tier]:
    named = parameters.get("partition") or os.environ.get("SBATCH_PARTITION", "")
    priorities = parameters.get("partitions") or dict.fromkeys(filter(None, named.split(",")), 0)
    if unknown := priorities.keys() - cluster.closed.keys():
        known = ", ".join(cluster.closed)
        raise ValueError(f"there is no partition {min(unknown)!r}; there are {known}")
    if priorities:
        return [
            Tier(cluster, [p for p in priorities if priorities[p] == level], group.selectors, level)
            for level in sorted(set(priorities.values()), reverse=True)
        ]
    # Other partitions may preempt, or be preempted, so they are for what the default cannot hold.
    everywhere = sorted(cluster.closed, key=lambda name: name != cluster.default)
    return [
        Tier(cluster, names, group.selectors, are_alternatives=False)
        for names in (everywhere[:1], everywhere)
    ]


def explain(refusals: Refusals, cluster: Inventory, group: PlacementGroup) -> PlacementError:
    lines = [f"In {', '.join(t.partitions)}: {error}" for t, error in refusals if t.partitions]
    lines += [
        f"Partition {name} is left out: {why}." for name, why in cluster.closed.items() if why
    ]
    if left_out := sum(not node.is_usable for node in cluster.nodes):
        reasons = "down, excluded, short of mem_gb, or against the constraint or GPU type"
        lines.append(f"Nodes left out as {reasons}: {left_out}.")
    label = group.topology_label
    if label not in {None, PARTITION_LABEL, *(key for n in cluster.nodes for key in n.labels)}:
        lines.append(
            f"To make it of nodes' features, set feature_labels={{'{label}': '{label}*'}}."
        )
    undecided = (type(error) for _, error in refusals if not isinstance(error, ImpossibleError))
    return next(undecided, ImpossibleError)("\n".join(lines))
