"""Planning on the cluster as it is now: what to ask for first, and what to fall back on."""

from __future__ import annotations

import html
import itertools
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from jobkit.local import inventory as local_inventory
from jobkit.parameters import gpu_count
from jobkit.placement import Failures, ImpossibleError, PlacementError, PlacementGroup, Plan, plan
from jobkit.placement.plans import PlannedNode
from jobkit.placement.resources import CPU, GPU, MEMORY
from jobkit.slurm import components, inventory
from jobkit.slurm.inventory import PARTITION_LABEL, Inventory
from jobkit.slurm.tier import Tier
from jobkit.store.choices import Choice, read_failures
from jobkit.units import MIB


@dataclass(frozen=True, repr=False)
class ClusterPlan(Plan):
    """A plan, with what the scheduler would be asked for it."""

    choice: Choice

    def __hash__(self) -> int:
        return super().__hash__()

    @property
    def request(self) -> str:
        """As sbatch's arguments, with ` : ` between the components of a heterogeneous job."""
        return " : ".join(
            " ".join(f"--{name}={value}" for name, value in options.items())
            for options in self.choice.components
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self._request_line}".rstrip()

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<pre>{html.escape(self._request_line)}</pre>"

    @property
    def _request_line(self) -> str:
        kind = "heterogeneous job" if self.choice.components[1:] else "job"
        return self.request and f"Slurm {kind}: {self.request}"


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
        tried: set[str] = set()
        while True:
            try:
                placed = plan(
                    group, [t for t in tier.node_types if t.name not in tried], health=health
                )
            except PlacementError as error:
                refusals.append((tier, error))
                break
            choice = _choice_for(placed, tier, parameters)
            yield _with_choice(placed, choice)
            has_planned = True
            tried.update(choice.node_types)
    if not has_planned:
        raise _explain(refusals if tiers[-1].are_alternatives else refusals[-1:], cluster, group)


def _plan_on_this_machine(group: PlacementGroup, parameters: Mapping[str, Any]) -> ClusterPlan:
    try:
        placed = plan(group, [local_inventory.node_type(parameters)])
    except ImpossibleError as error:
        hint = "To rehearse with more than this machine has, set local_node_resources={'CPU': 16}."
        raise ImpossibleError(f"{error}\n{hint}") from None
    return _with_choice(placed, Choice([], [], list(map(_stored, placed.nodes))))


def _with_choice(placed: Plan, choice: Choice) -> ClusterPlan:
    return ClusterPlan(**{f.name: getattr(placed, f.name) for f in fields(Plan)}, choice=choice)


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
    for name in priorities.keys() - cluster.closed.keys():
        raise ValueError(f"there is no partition {name!r}; there are {', '.join(cluster.closed)}")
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
    node = {
        CPU: parameters.get("cpus_per_task", 1) * parameters.get("tasks_per_node", 1),
        GPU: gpu_count(dict(parameters)),
        MEMORY: parameters.get("mem", 0) * MIB,
    }
    group = PlacementGroup([node] * parameters["nodes"], "STRICT_SPREAD")
    refusals: list[tuple[Tier, PlacementError]] = []
    has_chosen = False
    for tier in _tiers(cluster, group, parameters):
        able: dict[str, list[str]] = {}
        for name in tier.partitions:
            alone = Tier(cluster, [name], ())
            try:
                plan(group, alone.node_types)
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


def _explain(
    refusals: list[tuple[Tier, PlacementError]], cluster: Inventory, group: PlacementGroup
) -> PlacementError:
    lines = [f"In {', '.join(t.partitions)}: {error}" for t, error in refusals if t.partitions]
    lines += [
        f"Partition {name} is left out: {why}." for name, why in cluster.closed.items() if why
    ]
    if left_out := sum(not node.is_usable for node in cluster.nodes):
        reasons = "down, excluded, short of mem_gb or against the constraint"
        lines.append(f"Nodes left out as {reasons}: {left_out}.")
    label = group.topology_label
    if label not in {None, PARTITION_LABEL, *(key for n in cluster.nodes for key in n.labels)}:
        lines.append(
            f"To make it of nodes' features, set feature_labels={{'{label}': '{label}*'}}."
        )
    undecided = (type(error) for _, error in refusals if not isinstance(error, ImpossibleError))
    return next(undecided, ImpossibleError)("\n".join(lines))
