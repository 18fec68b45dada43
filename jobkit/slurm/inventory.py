"""The nodes and partitions that `scontrol` lists, and which of them a job may use."""

from __future__ import annotations

import fnmatch
import functools
import os
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobkit.placement.resources import CPU, GPU, MEMORY, ONE, Resources
from jobkit.slurm import commands, hostlist, listings
from jobkit.slurm.access import User, this_user, why_closed
from jobkit.slurm.limits import Limits
from jobkit.slurm.listings import Fields, listed, number
from jobkit.units import MIB

GPU_LABEL, PARTITION_LABEL = "gpu", "partition"
_PATIENCE_S = 15.0
# Before 21.08, the marks * (not responding) and ~ # % (powered down, or changing) stood for words.
_OUT_OF_SERVICE = re.compile(r"\b(DOWN|DRAIN\w*|FAIL\w*|FUTURE|INVALID_REG)\b")
_NOT_RESPONDING = re.compile(r"NOT_RESPONDING|\*")
_SAVING_POWER = re.compile(r"POWER|[~#%]")
_RECENT_S = 10


class Node(NamedTuple):
    name: str
    resources: Resources
    labels: dict[str, str]  # all but the partition, of which a node may have several
    features: list[str]
    partitions: list[str]
    is_usable: bool


class Inventory(NamedTuple):
    nodes: list[Node]
    closed: dict[str, str]  # for every partition, why this job cannot use it; empty if it can
    limits: dict[str, Limits]
    default: str


def read(parameters: Mapping[str, Any], site: str, *, may_be_recent: bool = False) -> Inventory:
    conf = os.environ.get("SLURM_CONF")
    if not may_be_recent:
        _listings.cache_clear()
    nodes, partitions, config = _listings(site, conf, time.monotonic() // _RECENT_S)
    user = this_user(parameters, partitions, listings.settings(config), conf)
    return parse(nodes, partitions, parameters, user, config)


@functools.lru_cache(maxsize=1)
def _listings(site: str, conf: str | None, _period: float) -> list[str]:
    words = ["scontrol", *([f"--clusters={site}"] if site else []), "--all", "--oneliner", "show"]
    subjects = ("node", "partition", "config")
    return [commands.check_patiently([*words, what], conf, _PATIENCE_S) for what in subjects]


def parse(
    nodes: str, partitions: str, parameters: Mapping[str, Any], user: User, config: str = ""
) -> Inventory:
    by_name = {one["PartitionName"]: one for one in listings.records(partitions, "PartitionName")}
    settings, wishes = listings.settings(config), _Wishes.of(parameters)
    return Inventory(
        [_node(fields, parameters, wishes) for fields in listings.records(nodes, "NodeName")],
        {name: why_closed(fields, parameters, user) for name, fields in by_name.items()},
        {name: Limits.of(fields, settings) for name, fields in by_name.items()},
        next((name for name, fields in by_name.items() if fields.get("Default") == "YES"), ""),
    )


class _Wishes(NamedTuple):
    """What a job's parameters say of which nodes will do."""

    excluded: set[str]
    only: set[str]  # empty for any
    gpu_types: set[str]
    constraint: str

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> _Wishes:
        # A list with a slash in it is the name of a file, which is left to Slurm.
        excluded, named = (
            set() if "/" in hosts else set(hostlist.expand(hosts))
            for hosts in (parameters.get("exclude", ""), parameters.get("nodelist", ""))
        )
        gpus = f"{parameters.get('gpus_per_node', 0)},{parameters.get('gpus_per_task', 0)}"
        gres = [parameters.get("gres", ""), *(f"gpu:{each}" for each in gpus.split(","))]
        return cls(
            excluded,
            named if len(named) >= parameters.get("nodes", 1) else set(),
            generic_resources(",".join(gres))[1],
            parameters.get("constraint", ""),
        )

    def allow(self, name: str, gpu_types: set[str], features: list[str]) -> bool:
        return (
            name not in self.excluded
            and (name in self.only or not self.only)
            and self.gpu_types <= gpu_types
            and _may_satisfy(self.constraint, features)
        )


def _node(fields: Fields, parameters: Mapping[str, Any], wishes: _Wishes) -> Node:
    name, features = fields["NodeName"], listed(fields, "AvailableFeatures")
    amounts, gpu_types = generic_resources(fields.get("Gres", ""))
    # Before 22.05 there is no CPUEfctv, which leaves out the cores kept for the system.
    kept_cpus = number(fields, "CoreSpecCount") * number(fields, "ThreadsPerCore")
    cpus = number(fields, "CPUEfctv") or number(fields, "CPUTot") - kept_cpus
    memory = (number(fields, "RealMemory") - number(fields, "MemSpecLimit")) * MIB
    amounts = {CPU: cpus, MEMORY: memory} | amounts
    labels = dict.fromkeys(features, "true")
    if len(gpu_types) == 1:
        (labels[GPU_LABEL],) = gpu_types
    for label, pattern in parameters.get("feature_labels", {}).items():
        if matching := fnmatch.filter(features, pattern):
            labels[label] = matching[0]
    is_usable = (
        _is_in_service(fields["State"])
        and wishes.allow(name, gpu_types, features)
        # A plain job's memory is in its shape, but that of a group's executor is in no bundle.
        and ("group" not in parameters or parameters.get("mem", 0) * MIB <= memory)
    )
    resources = Resources({kind: amount * ONE for kind, amount in amounts.items()})
    return Node(name, resources, labels, features, listed(fields, "Partitions"), is_usable)


def _is_in_service(state: str) -> bool:
    # A node that is switched off does not respond either, but Slurm starts it for a job.
    is_lost = _NOT_RESPONDING.search(state) and not _SAVING_POWER.search(state)
    return not (is_lost or _OUT_OF_SERVICE.search(state))


def generic_resources(gres: str) -> tuple[dict[str, int], set[str]]:
    """The amounts and the GPU types in the likes of `gpu:a100:2(S:0,1),nvme:4K`."""
    amounts: dict[str, int] = {}
    gpu_types = set()
    for entry in filter(None, re.sub(r"\(.*?\)", "", gres).split(",")):
        name, *rest = (word for word in entry.split(":") if word != "no_consume")
        count = re.fullmatch(r"(\d+)([KMGTP]?)", rest[-1]) if rest else None
        if name == "gpu":
            name = GPU
            gpu_types.update(rest[:-1] if count else rest)
        amount = int(count[1]) * 1024 ** " KMGTP".index(count[2] or " ") if count else 1
        amounts[name] = amounts.get(name, 0) + amount
    return amounts, gpu_types


def _may_satisfy(constraint: str, features: list[str]) -> bool:
    """Decides `a&b` and `a|b`. Anything more intricate is left to Slurm."""
    if not constraint or re.search(r"[\[(*]", constraint):
        return True
    wanted = [feature in features for feature in re.split("[&,|]", constraint)]
    return any(wanted) if "|" in constraint else all(wanted)
