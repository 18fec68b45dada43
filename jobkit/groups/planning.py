"""Planning on the cluster as it is now: what to ask for first, and what to fall back on."""

from __future__ import annotations

import itertools
import shlex
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jobkit.groups.plain_jobs import partitions_in_turn
from jobkit.groups.tiers import Refusals, explain, tiers_for
from jobkit.local import inventory as local_inventory
from jobkit.parameters import directives_of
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
from jobkit.slurm import components, inventory
from jobkit.slurm.script import options_by_component
from jobkit.slurm.tier import Tier
from jobkit.store.choices import Choice, read_failures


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
        found = partitions_in_turn(parameters, site)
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
    tiers = tiers_for(cluster, group, parameters)
    refusals: Refusals = []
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
        raise explain(refusals if tiers[-1].are_alternatives else refusals[-1:], cluster, group)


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
