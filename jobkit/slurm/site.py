"""A cluster's settings, as far as they bear on this user's jobs."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Iterator
from typing import NamedTuple

from jobkit.errors import SchedulerError
from jobkit.slurm import commands


class Site(NamedTuple):
    config: dict[str, str]
    partitions: dict[str, dict[str, str]]
    submit_limits: list[tuple[str, int]]  # such as ("account lab", 500)

    @property
    def preempts(self) -> bool:
        return self.config.get("PreemptType", "(null)") not in ("preempt/none", "(null)")


def read_site() -> Site:
    text = commands.check(["scontrol", "show", "config"], None)
    config = dict(re.findall(r"^(\w+) *= *(.*)$", text, re.MULTILINE))
    lines = commands.check(["scontrol", "--oneliner", "show", "partition"], None).splitlines()
    rows = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if "PartitionName=" in line]
    partitions = {row["PartitionName"]: row for row in rows}
    limits: dict[tuple[str, int], None] = {}
    if re.search("limits|safe", config.get("AccountingStorageEnforce", "")):
        with contextlib.suppress(SchedulerError):  # a site may keep sacctmgr from its users
            limits = dict.fromkeys(_submit_limits(config["ClusterName"], partitions))
    return Site(config, partitions, list(limits))


def _submit_limits(
    cluster: str, partitions: dict[str, dict[str, str]]
) -> Iterator[tuple[str, int]]:
    user = pwd.getpwuid(os.getuid()).pw_name
    usable = {fields.get("QoS", "") for fields in partitions.values()}
    where = ["assoc", f"user={user}", f"cluster={cluster}"]
    for account, qos, *limits in _sacctmgr(where, "Account,QOS,MaxSubmit,GrpSubmit"):
        usable.update(qos.split(","))
        yield from ((f"account {account}", int(limit)) for limit in limits if limit)
    for name, *limits in _sacctmgr(["qos"], "Name,MaxSubmitPU,MaxSubmitPA,GrpSubmit"):
        yield from ((f"QOS {name}", int(limit)) for limit in limits if limit and name in usable)


def _sacctmgr(what: list[str], fields: str) -> list[list[str]]:
    words = ["sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={fields}"]
    return [line.split("|") for line in commands.check(words, None).splitlines() if "|" in line]
