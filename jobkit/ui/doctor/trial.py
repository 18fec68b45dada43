"""What one tiny job shows: whether it can be submitted, sees the folder, and has our Python."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
import time
from collections.abc import Iterator
from typing import Any

from jobkit import __version__
from jobkit.errors import FailedSubmissionError, SchedulerError
from jobkit.executor import Executor
from jobkit.job import Job, WaitTimeoutError
from jobkit.slurm import queries
from jobkit.ui import overviews
from jobkit.ui.doctor import FAILED, OK, WARNING, Finding
from jobkit.units import format_duration

_ACCOUNTING_LAG_S = 10


def describe_process() -> dict[str, str]:
    """The job itself. It travels by name, so that any version of Python can run it."""
    return {
        "node": os.environ.get("SLURMD_NODENAME") or platform.node(),
        "python": platform.python_version(),
        "executable": sys.executable,
        "jobkit": __version__,
    }


def run_trial(executor: Executor, timeout: float) -> tuple[list[Finding], Job[Any] | None]:
    began = time.monotonic()
    try:
        job = executor.submit(describe_process)
    except FailedSubmissionError as error:
        return [Finding("job", FAILED, str(error))], None
    try:
        job.wait(timeout, progress=True)
    except WaitTimeoutError:
        job.get_info()
        why = "".join(f": {reason}" for reason in overviews.of_job(job).pending)
        detail = f"job {job.job_id} was {job.state} after {timeout:g} s, and is cancelled{why}"
        return [Finding("job", FAILED, detail)], job
    finally:
        job.cancel(check=False)
    return list(_findings(job, executor, time.monotonic() - began)), job


def _findings(job: Job[Any], executor: Executor, seconds: float) -> Iterator[Finding]:
    if error := job.exception():
        yield Finding("job", FAILED, str(error))
        if not job.attempts and job.stderr() is None:
            yield Finding("folder", FAILED, f"the node wrote nothing to {executor.folder}")
    else:
        there = job.results()[0]
        took = format_duration(seconds)
        yield Finding("job", OK, f"job {job.job_id} ran on {there['node']}, and took {took} in all")
        yield Finding("folder", OK, f"{there['node']} reads and writes {executor.folder}")
        yield compare_pythons(describe_process(), there)
    if executor.cluster == "slurm":
        yield _accounting(job)


def compare_pythons(here: dict[str, str], there: dict[str, str]) -> Finding:
    ours, theirs = (side["python"].rpartition(".")[0] for side in (here, there))
    if ours != theirs:
        detail = (
            f"the node runs Python {theirs} and this is {ours}, so functions from notebooks and "
            "scripts will not load there; only those of importable modules will"
        )
        return Finding("python", FAILED, detail)
    if here["jobkit"] != there["jobkit"]:
        detail = f"the node has jobkit {there['jobkit']}, and this is {here['jobkit']}"
        return Finding("python", WARNING, detail)
    return Finding("python", OK, f"the node runs Python {theirs} too: {there['executable']}")


def _accounting(job: Job[Any]) -> Finding:
    site = job._tracker.submission.manifest.site
    cluster = [f"--clusters={site}"] if site else []
    deadline = time.monotonic() + _ACCOUNTING_LAG_S
    with contextlib.suppress(SchedulerError):
        while time.monotonic() < deadline:
            if job.job_id in queries.sacct([job.job_id], cluster, None):
                return Finding("accounting", OK, "sacct knows the job")
            time.sleep(1)
    detail = (
        "sacct does not know the job, so jobkit asks squeue instead. "
        "A job that is killed while no client watches may end with no known cause"
    )
    return Finding("accounting", WARNING, detail)
