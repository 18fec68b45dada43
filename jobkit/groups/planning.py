"""Planning on the cluster as it is now: what to ask for first, and what to fall back on."""

from __future__ import annotations

import itertools
import os
import shlex
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jobkit.local import inventory as local_inventory
from jobkit.parameters import directives_of, gpu_count
from jobkit.placement import (
    Failures,
    Health,
    ImpossibleError,
    PlacementError,
    PlacementGroup,
    Plan,
    plan,
)
from jobkit.placement.plans import PlannedNode
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.slurm import components, inventory
from jobkit.slurm.inventory import PARTITION_LABEL, Inventory
from jobkit.slurm.script import options_by_component
from jobkit.slurm.tier import Tier
from jobkit.store.choices import Choice, read_failures
from jobkit.units import MIB


@dataclass(frozen=True, repr=False)
class ClusterPlan(Plan):
    """A plan, with what the scheduler would be asked for it."""

    choice: Choice
    request: str  # sbatch's arguments, with ` : ` between the components of a heterogeneous job

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        kind = "heterogeneous job" if self.choice.components[1:] else "job"
        return super().__repr__() + (self.request and f"\nSlurm {kind}: {self.request}")


def choose(parameters: Mapping[str, Any], backend: str, site: str, root: str) -> list[Choice]:
    """What a submission stores: its first choice, and the others if it may fall back on them."""
    found: Iterator[Choice]
    if "group" in parameters:
        found = (each.choice for each in plans(parameters, backend, site, root))
    else:
        found = _partitions_for_plain_job(parameters, site)
    return list(itertools.islice(found, None if "start_within_min" in parameters else 1))


def plans(
    parameters: Mapping[str, Any], backend: str, site: str, root: str
) -> Iterator[ClusterPlan]:
    """Each plan avoids the node types of those before it. With none at all, this raises."""
    group = PlacementGroup(**parameters["group"])
    if backend == "debug":
        raise ValueError("bundles run side by side, which debug jobs cannot; use cluster='local'")
    if backend == "local":
        yield _plan_on_this_machine(group, parameters)
        return
    cluster = inventory.read(parameters, site)
    health = Failures(read_failures(root)).health(time.time())
    tiers = _tiers(cluster, group, parameters)
    refusals: list[tuple[Tier, PlacementError]] = []
    has_planned = False
    for tier in tiers:
        if has_planned and not tier.are_alternatives:
            break  # a wait is no reason to enter partitions that nobody named
        try:
            yield from _plans_in(tier, group, health, parameters)
        except PlacementError as error:
            refusals.append((tier, error))
        else:
            has_planned = True
    if not has_planned:
        raise _explain(refusals if tiers[-1].are_alternatives else refusals[-1:], cluster, group)


def _plans_in(
    tier: Tier, group: PlacementGroup, health: Mapping[str, Health], parameters: Mapping[str, Any]
) -> Iterator[ClusterPlan]:
    """With none at all, this raises the first refusal."""
    tried: set[str] = set()
    refusals: list[PlacementError] = []
    has_planned = False
    while True:
        try:
            placed = plan(group, [t for t in tier.node_types if t.name not in tried], health=health)
        except PlacementError as error:
            refusals.append(error)
            break
        tried.update(node.node_type.name for node in placed.nodes)
        try:
            choice = _choice_for(placed, tier, parameters)
        except ImpossibleError as error:  # Slurm would not take it, but may take another
            refusals.append(error)
            continue
        tried.update(choice.node_types)
        has_planned = True
        yield _with_choice(placed, choice, _request(choice, parameters))
    if not has_planned:
        raise refusals[0]


def _request(choice: Choice, parameters: Mapping[str, Any]) -> str:
    return " : ".join(
        shlex.join(
            f"--{name}" if value is None else f"--{name}={value}" for name, value in own.items()
        )
        for own in options_by_component(directives_of(dict(parameters)), choice.components)
    )


def _plan_on_this_machine(group: PlacementGroup, parameters: Mapping[str, Any]) -> ClusterPlan:
    try:
        placed = plan(group, [local_inventory.node_type(parameters)])
    except ImpossibleError as error:
        hint = "To rehearse with more than this machine has, set local_node_resources={'CPU': 16}."
        raise ImpossibleError(f"{error}\n{hint}") from None
    return _with_choice(placed, Choice([], [], list(map(_stored, placed.nodes))), "")


def _with_choice(placed: Plan, choice: Choice, request: str) -> ClusterPlan:
    return ClusterPlan(
        placed.group, placed.nodes, placed.node_types, placed.health, choice, request
    )


def _stored(node: PlannedNode) -> tuple[list[int], dict[str, float]]:
    return list(node.bundles), node.request.amounts()


def _choice_for(placed: Plan, tier: Tier, parameters: Mapping[str, Any]) -> Choice:
    parts = components.divide(placed, tier)
    return Choice(
        [components.options(part, parts, tier, parameters) for part in parts],
        tier.types_of({host for part in parts for host in part.all_hosts(tier)}),
        [_stored(node) for part in parts for node in part.nodes],
    )


def _tiers(cluster: Inventory, group: PlacementGroup, parameters: Mapping[str, Any]) -> list[Tier]:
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


def _partitions_for_plain_job(parameters: Mapping[str, Any], site: str) -> Iterator[Choice]:
    """Its shape is given, so each tier offers those of its partitions that could ever hold it."""
    if "partitions" not in parameters:
        raise ValueError("start_within_min needs somewhere to fall back on; set partitions too")
    # Plain jobs are submitted in loops, which must not list the cluster each time.
    cluster = inventory.read(parameters, site, may_be_recent=True)
    group = PlacementGroup(
        [_node_of_plain_job(parameters, cluster)] * parameters["nodes"], "STRICT_SPREAD"
    )
    refusals: list[tuple[Tier, PlacementError]] = []
    has_chosen = False
    for tier in _tiers(cluster, group, parameters):
        able: dict[str, list[str]] = {}
        for name in tier.partitions:
            alone = Tier(cluster, [name], ())
            try:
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
        raise _explain(refusals, cluster, group)


def _node_of_plain_job(parameters: Mapping[str, Any], cluster: Inventory) -> dict[str, float]:
    """The least that each of its nodes must have."""
    ranks = parameters.get(
        "tasks_per_node", parameters.get("ntasks", 1) // parameters["nodes"] or 1
    )
    gpus = gpu_count(dict(parameters))
    cpus = parameters.get("cpus_per_gpu", 0) * gpus or parameters.get("cpus_per_task", 1) * ranks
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


def _explain(
    refusals: list[tuple[Tier, PlacementError]], cluster: Inventory, group: PlacementGroup
) -> PlacementError:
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
