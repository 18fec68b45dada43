"""The partitions that a job which is not a group may wait in."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from jobkit.groups.tiers import Refusals, explain, tiers_for
from jobkit.parameters import gpu_count
from jobkit.placement import PlacementError, PlacementGroup, plan
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.slurm import components, inventory
from jobkit.slurm.inventory import Inventory
from jobkit.slurm.tier import Tier
from jobkit.store.choices import Choice
from jobkit.units import MIB


def partitions_in_turn(parameters: Mapping[str, Any], site: str) -> Iterator[Choice]:
    """Its shape is given, so each tier offers those of its partitions that could ever hold it."""
    if "partitions" not in parameters:
        raise ValueError("start_within_min needs somewhere to fall back on; set partitions too")
    # Plain jobs are submitted in loops, which must not list the cluster each time.
    cluster = inventory.read(parameters, site, may_be_recent=True)
    node = _least_node(parameters, cluster)
    group = PlacementGroup([node] * parameters["nodes"], "STRICT_SPREAD")
    refusals: Refusals = []
    has_chosen = False
    for tier in tiers_for(cluster, group, parameters):
        able: dict[str, list[str]] = {}
        for name in tier.partitions:
            alone = Tier(cluster, [name], ())
            try:
                # Both raise: the one for want of nodes, the other for the partition's limits.
                components.divide(plan(group, alone.node_types), alone)
            except PlacementError as error:
                refusals.append((alone, error))
            else:
                able[name] = [
                    t.name for t in alone.node_types if group.bundles[0].fits_in(t.resources)
                ]
        if able:
            has_chosen = True
            yield Choice([{"partition": ",".join(able)}], [*itertools.chain(*able.values())], [])
    if not has_chosen:
        raise explain(refusals, cluster, group)


def _least_node(parameters: Mapping[str, Any], cluster: Inventory) -> dict[str, float]:
    """The least that each of its nodes must have."""
    ranks = parameters.get("tasks_per_node") or parameters.get("ntasks", 0) // parameters["nodes"]
    gpus = gpu_count(dict(parameters))
    cpus = parameters.get("cpus_per_gpu", 0) * gpus or parameters.get("cpus_per_task", 1) * max(
        ranks, 1
    )
    megabytes = (
        parameters.get("mem", 0)
        or parameters.get("mem_per_cpu", 0) * cpus
        or parameters.get("mem_per_gpu", 0) * gpus
    )
    # A name that no node has, such as `none`, is for Slurm to judge.
    known = {name for node in cluster.nodes for name in node.resources.units}
    generic, _ = inventory.generic_resources(parameters.get("gres", ""))
    amounts = {CPU: cpus, GPU: gpus, MEMORY: megabytes * MIB}
    return amounts | {name: n for name, n in generic.items() if name in known - amounts.keys()}
