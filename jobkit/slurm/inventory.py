"""The nodes and partitions that `scontrol` lists, and which of them a job may use."""

from __future__ import annotations

import fnmatch
import functools
import grp
import math
import os
import pwd
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobkit.placement.resources import CPU, GPU, MEMORY, Resources
from jobkit.slurm import commands, hostlist
from jobkit.units import MIB, parse_minutes

GPU_LABEL, PARTITION_LABEL = "gpu", "partition"
_OUT_OF_SERVICE = re.compile(r"\b(DOWN|DRAIN\w*|FAIL\w*|FUTURE|INVALID_REG|NOT_RESPONDING)\b|\*")
_RECENT_S = 10

Fields = dict[str, str]


class Node(NamedTuple):
    name: str
    resources: Resources
    labels: dict[str, str]  # all but the partition, of which a node may have several
    features: list[str]
    partitions: list[str]
    is_usable: bool


class User(NamedTuple):
    groups: set[str]
    account: str  # empty where it is not known
    is_root: bool


class Inventory(NamedTuple):
    nodes: list[Node]
    closed: dict[str, str]  # for every partition, why this job cannot use it; empty if it can
    default: str


def read(parameters: Mapping[str, Any], site: str, *, may_be_recent: bool = False) -> Inventory:
    conf, now = os.environ.get("SLURM_CONF"), time.monotonic()
    nodes, partitions = _listings(site, conf, now // _RECENT_S if may_be_recent else -now)
    account = parameters.get("account") or os.environ.get("SBATCH_ACCOUNT", "")
    if not account and re.search(r"\b(AllowAccounts=(?!ALL\b)|DenyAccounts=)", partitions):
        account = _default_account(conf)
    groups = {group.gr_name for group in map(_group, {os.getgid(), *os.getgroups()}) if group}
    return parse(nodes, partitions, parameters, User(groups, account, os.getuid() == 0))


@functools.lru_cache(maxsize=1)
def _listings(site: str, conf: str | None, _moment: float) -> list[str]:
    words = ["scontrol", *([f"--clusters={site}"] if site else []), "--all", "--oneliner", "show"]
    return [commands.check([*words, what], conf) for what in ("node", "partition")]


def parse(nodes: str, partitions: str, parameters: Mapping[str, Any], user: User) -> Inventory:
    by_name = {fields["PartitionName"]: fields for fields in _records(partitions, "PartitionName")}
    avoided = parameters.get("exclude", "")
    excluded = set() if "/" in avoided else set(hostlist.expand(avoided))
    return Inventory(
        [_node(fields, parameters, excluded) for fields in _records(nodes, "NodeName")],
        {name: _why_closed(fields, parameters, user) for name, fields in by_name.items()},
        next((name for name, fields in by_name.items() if fields.get("Default") == "YES"), ""),
    )


def _records(text: str, first_key: str) -> list[Fields]:
    lines = (line for line in text.splitlines() if line.startswith(f"{first_key}="))
    # Reversed so that the first of a key stands: the free text at the end may imitate any.
    return [dict(reversed(re.findall(r"(?:^| )(\w+)=(\S*)", line))) for line in lines]


def _listed(fields: Fields, key: str) -> list[str]:
    text = fields.get(key, "(null)")
    return [] if text == "(null)" else text.split(",")


def _node(fields: Fields, parameters: Mapping[str, Any], excluded: set[str]) -> Node:
    name, features = fields["NodeName"], _listed(fields, "AvailableFeatures")
    generic, gpu_types = _generic_resources(fields.get("Gres", ""))
    megabytes = int(fields["RealMemory"]) - int(fields.get("MemSpecLimit", 0))
    amounts = {CPU: int(fields.get("CPUEfctv") or fields["CPUTot"]), MEMORY: megabytes * MIB}
    labels = dict.fromkeys(features, "true")
    if len(gpu_types) == 1:
        labels[GPU_LABEL] = gpu_types.pop()
    for label, pattern in parameters.get("feature_labels", {}).items():
        if matching := fnmatch.filter(features, pattern):
            labels[label] = matching[0]
    is_usable = (
        not _OUT_OF_SERVICE.search(fields["State"])
        and name not in excluded
        and _may_satisfy(parameters.get("constraint", ""), features)
        # A plain job's memory is in its shape, but that of a group's executor is in no bundle.
        and ("group" not in parameters or parameters.get("mem", 0) <= megabytes)
    )
    resources = Resources.parse(amounts | generic)
    return Node(name, resources, labels, features, _listed(fields, "Partitions"), is_usable)


def _generic_resources(gres: str) -> tuple[dict[str, int], set[str]]:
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


def _why_closed(fields: Fields, parameters: Mapping[str, Any], user: User) -> str:
    limit = fields.get("MaxTime", "UNLIMITED")
    if fields.get("State", "UP") != "UP":
        return f"its state is {fields['State']}"
    if parameters.get("time", 0) > (parse_minutes(limit) or math.inf):
        return f"its time limit is {limit}"
    if fields.get("RootOnly") == "YES" and not user.is_root:
        return "it is for root only"
    reservation = parameters.get("additional_parameters", {}).get("reservation")
    if fields.get("ReqResv") == "YES" and not (reservation or "SBATCH_RESERVATION" in os.environ):
        return "it needs a reservation"
    own = {"Groups": user.groups, "Accounts": {user.account}, "Qos": {parameters.get("qos", "")}}
    for kind, names in own.items():
        allowed, denied = fields.get(f"Allow{kind}", "ALL"), _listed(fields, f"Deny{kind}")
        if names != {""} and allowed != "ALL" and names.isdisjoint(allowed.split(",")):
            return f"it has Allow{kind}={allowed}"
        if names.intersection(denied):
            return f"it has Deny{kind}={','.join(denied)}"
    return ""


@functools.cache
def _default_account(conf: str | None) -> str:
    user = pwd.getpwuid(os.getuid()).pw_name
    words = ["sacctmgr", "--noheader", "--parsable2", "show", "user", user, "format=DefaultAccount"]
    status, out, _ = commands.run(words, conf)
    return "" if status else out.strip()


def _group(number: int) -> grp.struct_group | None:
    try:
        return grp.getgrgid(number)
    except KeyError:
        return None
