"""One round of an allocation: check that it should run at all, and hand it to a supervisor."""

import os
import sys

from jobkit.store.ranks import RankReports
from jobkit.store.records import WORKERS, Cause
from jobkit.worker import job_clock, status
from jobkit.worker.assignment import Assignment
from jobkit.worker.lone import run_lone
from jobkit.worker.output import say


def run(assignment: Assignment) -> int:
    job_clock.follow_suspensions()
    assignment.open()
    if assignment.is_duplicate():
        say("another allocation holds these calls, so this one ends")
        return status.DONE
    if problem := _unfit(assignment):
        return fail_to_start(assignment, problem)
    if assignment.submission.manifest.is_group:
        from jobkit.worker.groups.node import run_node

        return run_node(assignment)
    if assignment.part.kind == WORKERS:
        from jobkit.worker.packed import PackedWorker

        return PackedWorker(assignment).run()
    ranks = assignment.submission.manifest.ranks
    if ranks == 1:
        return run_lone(assignment, 0)
    if _under_srun(assignment):
        return run_lone(assignment, int(os.environ["SLURM_PROCID"]))
    from jobkit.worker.ranks import fork_ranks

    return fork_ranks(assignment, range(ranks), lambda rank: run_lone(assignment, rank))


def fail_to_start(assignment: Assignment, problem: str) -> int:
    say(problem)
    report = assignment.report(Cause.START_FAILURE, f"could not start: {problem}")
    assignment.reports.add(RankReports.FIRST, report.entry())
    return status.UNSETTLED


def _under_srun(assignment: Assignment) -> bool:
    return assignment.submission.manifest.backend == "slurm" and assignment.parameters["use_srun"]


def _unfit(assignment: Assignment) -> str | None:
    manifest = assignment.submission.manifest
    if manifest.python and tuple(manifest.python) != sys.version_info[:2]:
        here, there = ("{}.{}".format(*version) for version in (sys.version_info, manifest.python))
        return (
            f"{sys.executable} is Python {here}, but the call carries Python {there} bytecode. "
            "Use the same version, or move the function into a module that the job can import"
        )
    started = int(os.environ.get("SLURM_STEP_NUM_TASKS", manifest.ranks))
    if _under_srun(assignment) and started != manifest.ranks and not manifest.is_group:
        return f"srun started {started} ranks, not {manifest.ranks}. Set tasks_per_node or ntasks"
    return None
