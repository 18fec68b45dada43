"""Whether a partition lets this user's job in."""

from __future__ import annotations

import functools
import grp
import math
import os
import pwd
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from jobkit.slurm import commands
from jobkit.slurm.listings import Fields, listed, number
from jobkit.units import parse_minutes


class User(NamedTuple):
    groups: set[str]
    account: str  # empty where it is not known
    is_root: bool
    parent_accounts: tuple[str, ...] = ()  # whose rights the account shares


def this_user(
    parameters: Mapping[str, Any], partitions: str, settings: Fields, conf: str | None
) -> User:
    """Accounting is asked only if the listing of `partitions` shows that accounts matter."""
    account = parameters.get("account") or os.environ.get("SBATCH_ACCOUNT", "")
    parents: tuple[str, ...] = ()
    if re.search(r"\b(AllowAccounts=(?!ALL\b)|DenyAccounts=)", partitions):
        account = account or _default_account(conf)
        # From 23.02 on, naming an account names all those below it.
        if settings["SLURM_VERSION"] >= "23.02":
            parents = _parents_of(account, conf)
    groups = {group.gr_name for group in map(_group, {os.getgid(), *os.getgroups()}) if group}
    return User(groups, account, os.getuid() == 0, parents)


def why_closed(partition: Fields, parameters: Mapping[str, Any], user: User) -> str:
    """Empty if the job may use the partition."""
    limit = partition.get("MaxTime", "UNLIMITED")
    if partition.get("State", "UP") != "UP":
        return f"its state is {partition['State']}"
    if parameters.get("time", 0) > (parse_minutes(limit) or math.inf):
        return f"its time limit is {limit}"
    if parameters.get("mem", 0) > (number(partition, "MaxMemPerNode") or math.inf):
        return f"it has MaxMemPerNode={partition['MaxMemPerNode']}"
    if partition.get("RootOnly") == "YES" and not user.is_root:
        return "it is for root only"
    reservation = parameters.get("additional_parameters", {}).get("reservation")
    if partition.get("ReqResv") == "YES" and not (reservation or os.getenv("SBATCH_RESERVATION")):
        return "it needs a reservation"
    own = {
        "Groups": user.groups,
        "Accounts": {user.account, *user.parent_accounts},
        "Qos": {parameters.get("qos") or os.environ.get("SBATCH_QOS", "")},
    }
    for kind, names in own.items():
        allowed, denied = partition.get(f"Allow{kind}", "ALL"), listed(partition, f"Deny{kind}")
        if names != {""} and allowed != "ALL" and names.isdisjoint(allowed.split(",")):
            return f"it has Allow{kind}={allowed}"
        if names.intersection(denied):
            return f"it has Deny{kind}={','.join(denied)}"
    return ""


def _default_account(conf: str | None) -> str:
    user = pwd.getpwuid(os.getuid()).pw_name
    return _accounting(conf, "user", user, "format=DefaultAccount").strip()


def _parents_of(account: str, conf: str | None) -> tuple[str, ...]:
    # Of an account's associations, only its own names a parent, and not those of its users.
    listing = _accounting(conf, "association", f"account={account}", "format=ParentName")
    parent = next(iter(listing.split()), "") if account else ""
    return (parent, *_parents_of(parent, conf)) if parent else ()


@functools.cache
def _accounting(conf: str | None, *query: str) -> str:
    status, out, _ = commands.run(["sacctmgr", "--noheader", "--parsable2", "show", *query], conf)
    return "" if status else out


def _group(group_id: int) -> grp.struct_group | None:
    try:
        return grp.getgrgid(group_id)
    except KeyError:
        return None
