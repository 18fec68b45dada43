"""Asking sacct and squeue about many allocations at once, and reading what they print."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from jobkit.backend import GONE, UNKNOWN, Answer, Watched
from jobkit.errors import SchedulerError
from jobkit.slurm import commands, ids

_IDS_PER_QUERY = 10_000  # one argument holds 128 KB at most
_SQUEUE_FIELDS = "JobArrayID:|,State:|,exit_code:|,NodeList:|,Reason:|,Command:|jobkit-end"
# Other lines may come between the rows: a cluster's name, a warning, a wrapper's banner.
_ID_AND_STATE = r"(?m)^(\d[\d_\[\],:%.+-]*)\|([^|\n]*)\|"
_SACCT_ROW = re.compile(_ID_AND_STATE + r"(\d*):?(\d*)\|([^|\n]*)\|(.*)$")
_SQUEUE_ROW = re.compile(_ID_AND_STATE + r"([^|]*)\|([^|]*)\|([^|]*)\|((?s:.*))")


class Row(NamedTuple):
    answer: Answer
    identity: str  # the job's name from sacct, its script from squeue


def _allocations(printed: str) -> list[str]:
    # A heterogeneous job goes by the id of its first component, which runs the script.
    return ids.members(printed.removesuffix("+0"))


def parse_sacct(text: str) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for printed, state, status, signal, nodes, name in _SACCT_ROW.findall(text):
        # A state may be cut short with a plus, or go on as in "CANCELLED by 1000".
        state = (state.split() or [UNKNOWN])[0].rstrip("+")
        nodes = "" if nodes == "None assigned" else nodes
        row = Row(Answer(state, int(status or 0), int(signal or 0), nodes), name)
        for allocation in _allocations(printed):
            # An element's own row is newer than the range that once held it.
            if "[" not in printed or allocation not in rows:
                rows[allocation] = row
    return rows


def parse_squeue(text: str) -> dict[str, Row]:
    rows = {}
    for record in text.split("|jobkit-end")[:-1]:
        if not (match := _SQUEUE_ROW.search(record)):
            # Passing over it would say that the job is gone.
            raise SchedulerError(f"squeue printed a row that jobkit cannot read: {record!r}")
        printed, state, code, nodes, reason, script = match.groups()
        status, signal = _exit_of(code)
        reason = "" if reason == "None" else reason
        row = Row(Answer(state or UNKNOWN, status, signal, nodes, reason), script)
        rows.update(dict.fromkeys(_allocations(printed), row))
    return rows


def _exit_of(code: str) -> tuple[int, int]:
    """22.05 prints what `wait` returned, and 24.11 the status and the signal."""
    if match := re.fullmatch(r"(\d+):(\d+)", code):
        return int(match[1]), int(match[2])
    return divmod(int(code), 256) if code.isdigit() else (0, 0)


def squeue(users: set[int], cluster: list[str], conf: str | None) -> dict[str, Row]:
    # By user rather than by id: the controller filters on the one, and not on several ids.
    # Without --array, which drops the last element of a strided range.
    words = ["squeue", *cluster, "--noheader", "--all", "--states=all"]
    words += [f"--user={','.join(map(str, sorted(users)))}", f"--Format={_SQUEUE_FIELDS}"]
    return parse_squeue(commands.check(words, conf))


def sacct(jobs: list[str], cluster: list[str], conf: str | None) -> dict[str, Row]:
    words = ["sacct", *cluster, "--noheader", "--allocations", "--parsable2"]
    words += ["--format=JobID,State,ExitCode,NodeList,JobName"]
    rows: dict[str, Row] = {}
    for start in range(0, len(jobs), _IDS_PER_QUERY):
        chunk = ",".join(jobs[start : start + _IDS_PER_QUERY])
        rows |= parse_sacct(commands.check([*words, f"--jobs={chunk}"], conf))
    return rows


def poll(
    watched: Mapping[str, Watched], cluster: list[str], conf: str | None, *, thorough: bool
) -> dict[str, Answer]:
    """Accounting spares the controller, but only the controller can say that a job is over."""
    try:
        # By the array's id, since elements that have not started share one record.
        rows = sacct(sorted({name.partition("_")[0] for name in watched}), cluster, conf)
    except SchedulerError:
        rows = {}
    accounted = {
        name: rows[name].answer
        for name, job in watched.items()
        if name in rows and rows[name].identity == job.name and rows[name].answer.state != UNKNOWN
    }
    live = {name: answer for name, answer in accounted.items() if not answer.has_ended}
    if len(live) == len(watched) and not thorough:
        return live
    try:
        queued = squeue({job.user for job in watched.values()}, cluster, conf)
    except SchedulerError:
        if live:
            return live
        raise
    answers = {}
    for name, job in watched.items():
        if name in queued and _is_script_of(job, queued[name].identity):
            answers[name] = queued[name].answer
        elif name in accounted and name not in live:
            answers[name] = accounted[name]
        else:
            answers[name] = Answer(GONE)
    return answers


def _is_script_of(job: Watched, script: str) -> bool:
    # A site's sbatch wrapper may submit a copy, so only another of jobkit's scripts rules it out.
    return job.submission in script or f"{os.sep}submissions{os.sep}k" not in script
