"""What a cluster's settings mean for this user's jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jobkit.slurm.site import Site
from jobkit.ui.doctor import OK, WARNING, Finding

_PREEMPTION = {
    "OFF": (OK, "are never preempted"),
    "REQUEUE": (OK, "may be preempted, and then run again, from a checkpoint if they have one"),
    "CANCEL": (WARNING, "may be preempted, and Slurm then cancels them instead of requeueing"),
    "SUSPEND": (OK, "may be paused for others, and then go on where they were"),
}


def explain(site: Site) -> Iterator[Finding]:
    yield _arrays(site)
    yield _submit_limit(site)
    yield from _preemption(site)


def _arrays(site: Site) -> Finding:
    caps = re.findall(r"max_array_tasks=(\d+)", site.config.get("SchedulerParameters", ""))
    size = min(map(int, [site.config["MaxArraySize"], *caps]))
    if size < 2:
        return Finding("arrays", WARNING, "arrays are off, so each call takes an sbatch; pack them")
    return Finding("arrays", OK, f"an array holds {size:,} calls, and a longer sweep is split")


def _submit_limit(site: Site) -> Finding:
    if not site.submit_limits:
        everyone = int(site.config["MaxJobCount"])
        detail = f"none was found for you; the cluster holds {everyone:,} jobs for all its users"
        return Finding("submit limit", OK, detail)
    limits = ", ".join(f"{count:,} jobs under {where}" for where, count in site.submit_limits)
    detail = f"{limits}. The calls of a longer sweep take turns in the allocations that fit"
    return Finding("submit limit", OK, detail)


def _preemption(site: Site) -> Iterator[Finding]:
    if not site.preempts:
        yield Finding("preemption", OK, "jobs are never preempted")
        return
    alike: dict[tuple[str, int], list[str]] = {}
    for name, fields in site.partitions.items():
        modes = fields.get("PreemptMode", "OFF").split(",")
        mode = next((mode for mode in modes if mode in _PREEMPTION), "SUSPEND")  # GANG alone
        alike.setdefault((mode, int(fields.get("GraceTime", 0))), []).append(name)
    for (mode, grace_s), names in alike.items():
        verdict, fate = _PREEMPTION[mode]
        seconds = grace_s + int(site.config["KillWait"].split()[0])
        notice = f"; they have {seconds} s to save" if mode in ("REQUEUE", "CANCEL") else ""
        yield Finding("preemption", verdict, f"jobs in {', '.join(names)} {fate}{notice}")
    if site.config.get("PreemptType", "").endswith("qos"):
        yield Finding("preemption", OK, "a job's QOS may override what its partition says")
