"""Making jobs: a process has one for each call that it has asked about, and no more."""

import weakref
from concurrent import futures
from typing import Any, cast

from jobkit.debug_job import DebugJob
from jobkit.job import Job, LocalJob, SlurmJob
from jobkit.store.submission import Submission
from jobkit.watcher import Followed, watcher

_CLASSES: dict[str, type[Job[Any]]] = {"slurm": SlurmJob, "local": LocalJob, "debug": DebugJob}


class _Waiters(list[Any]):
    """`concurrent.futures.wait` calls no method of a future, but it does add a waiter here."""

    __slots__ = ("_job",)

    def __init__(self, job: Job[Any]) -> None:
        self._job = weakref.proxy(job)

    def append(self, waiter: Any) -> None:
        super().append(waiter)
        self._job._notice_waiter()


def unattached(
    backend: str, submission: Submission, call: int, rank: int | None = None
) -> Job[Any]:
    job = object.__new__(_CLASSES[backend])
    futures.Future.__init__(job)
    job._submission, job._call, job._rank, job._unsubmitted = submission, call, rank, None
    job._waiters = _Waiters(job)
    return job


def attach(job: Job[Any], tracker: Followed) -> None:
    job._unsubmitted, job._tracker = None, tracker
    with watcher.lock:
        tracker.handles[job._call, job._rank] = job
    if job._cause:
        job._notice_end()


def handle(tracker: Followed, call: int, rank: int | None = None) -> Job[Any]:
    """The one job that this process has for a call."""
    with watcher.lock:
        job = tracker.handles.get((call, rank))
        if job is None:
            job = unattached(tracker.submission.manifest.backend, tracker.submission, call, rank)
            attach(job, tracker)
        return cast("Job[Any]", job)


def reopen(root: str, submission_id: str, call: int, rank: int | None) -> Job[Any]:
    return handle(watcher.follow(Submission(root, submission_id)), call, rank)
