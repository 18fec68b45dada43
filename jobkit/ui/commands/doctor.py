"""Whether jobs can run from here, and what the cluster's settings mean."""

from __future__ import annotations

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from jobkit import cleaning
from jobkit.errors import SchedulerError
from jobkit.executor import AutoExecutor
from jobkit.folder import Folder
from jobkit.job import Job
from jobkit.slurm.site import read_site
from jobkit.ui.commands.common import Status, parameters
from jobkit.ui.doctor import FAILED, WARNING, Finding
from jobkit.ui.doctor.settings import explain
from jobkit.ui.doctor.trial import run_trial
from jobkit.ui.terminal import table

_WIND_DOWN_S = 10


def run(arguments: Namespace) -> tuple[list[Finding], Status]:
    # With a short limit, the job fits into the first gap in the schedule.
    executor = AutoExecutor(arguments.folder, AutoExecutor.which(), name="doctor", timeout_min=5)
    executor.update_parameters(snapshot=False, **parameters(arguments.parameters))
    findings, job = run_trial(executor, arguments.timeout)
    if executor.cluster != "slurm":
        findings.insert(0, Finding("slurm", WARNING, "there is none, so jobs run on this machine"))
    else:
        try:
            findings += explain(read_site())
        except SchedulerError as error:
            findings.append(Finding("settings", FAILED, str(error)))
    if job and job.state == "COMPLETED":  # otherwise its log is worth keeping
        _remove(job, Folder(arguments.folder))
    return findings, Status.FAILED if any(f.verdict == FAILED for f in findings) else Status.OK


def _remove(job: Job[Any], folder: Folder) -> None:
    deadline, own = time.monotonic() + _WIND_DOWN_S, [job._submission.id]
    while (plan := cleaning.plan(folder, own, None)).kept and time.monotonic() < deadline:
        time.sleep(1)
    plan.carry_out()


def render(findings: list[Finding]) -> Iterator[str]:
    rows = (
        ["", "", line] if number else [check, verdict, line]
        for check, verdict, detail in findings
        for number, line in enumerate(detail.splitlines())
    )
    return table(("check", "verdict", "detail"), rows)
