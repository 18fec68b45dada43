"""What a job, or each job of a sweep, has printed."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from typing import Any, NamedTuple

from jobkit.job import Job
from jobkit.store.overlap import overlapped
from jobkit.ui import following, overviews
from jobkit.ui.commands.common import Status, UsageError, ask_scheduler, find, status_of


class Log(NamedTuple):
    job_id: str
    stdout: str | None
    stderr: str | None


def run(arguments: Namespace) -> tuple[list[Log], Status]:
    sweep = overviews.as_sweep(find(arguments.folder, arguments.name))
    if arguments.failed:
        ask_scheduler([sweep])
    jobs = sweep.failed if arguments.failed else sweep
    if arguments.rank is not None:
        jobs = [job.task(arguments.rank) for job in jobs]
    streams = [arguments.stream] if arguments.stream else following.STREAMS
    if not arguments.follow:
        return overlapped(lambda job: _log(job, streams, arguments.tail), jobs), Status.OK
    if len(jobs) != 1:
        raise UsageError(f"--follow takes one job, and {arguments.name} names {len(jobs)}")
    if arguments.json or arguments.tail is not None:
        raise UsageError("--follow prints the whole log as text, so it takes no --json or --tail")
    following.follow(jobs[0], None, streams)
    return [], status_of([overviews.as_sweep(jobs[0])])


def render(logs: list[Log]) -> Iterable[str]:
    """A log is not made of table lines, so this writes it itself."""
    for log in logs:
        if len(logs) > 1:
            following.write(f"==> {log.job_id} <==\n", "out")
        for text in filter(None, (log.stdout, log.stderr)):
            following.write(text.removesuffix("\n") + "\n", "out")
        if log.stdout is None and log.stderr is None:
            following.write(f"jobkit: job {log.job_id} has no log\n", "err")
    return ()


def _log(job: Job[Any], streams: Iterable[str], tail: int | None) -> Log:
    own = following.distinct(job, streams)
    texts = (job._record.log(job._ranks, s, tail) if s in own else None for s in following.STREAMS)
    return Log(job.job_id, *texts)
