"""A pool as a backend: its tasks are ordinary submissions, which it is told of in the folder."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jobkit.backend import Answer, FolderBackend, Watched
from jobkit.errors import FailedSubmissionError, SchedulerError
from jobkit.failures import what_happened
from jobkit.placement.resources import Resources
from jobkit.placement.task import Demand
from jobkit.store.mail import Inbox
from jobkit.store.records import POOL_SITE, Cause, Part
from jobkit.store.submission import Submission
from jobkit.tracker import final_state
from jobkit.watcher import Followed, watcher


@dataclass(frozen=True)
class PoolBackend(FolderBackend):
    site: str
    is_remote: bool

    def script(self, submission: Submission, part: Part) -> str:
        return f"# Tasks need no script: they run in job {self._pool.ledger.job_id(0)}.\n"

    def start(self, submission: Submission, part: Part, after: Sequence[str]) -> Part:
        watcher.glance()
        if ending := self._ending():
            raise FailedSubmissionError(
                f"The task cannot run, because {ending}. Reserve another pool. Failed tasks "
                "run there with retry(pool=that), or as jobs of their own with retry(pool=None)."
            )
        Inbox(self._pool.submission).post(submission.id)
        return part._replace(job=submission.id, site=self.site)

    def poll(self, watched: Mapping[str, Watched], *, thorough: bool) -> dict[str, Answer]:
        """While the pool lives, the folder says all that there is to say of its tasks."""
        watcher.look([self._pool])
        ending = self._ending()
        if not ending:
            return {}
        cause = self._pool.ledger.causes[0]
        state = "CANCELLED" if cause == Cause.COMPLETED else final_state(cause)
        return dict.fromkeys(watched, Answer(state, message=f"did not finish, because {ending}"))

    def preempt(self, allocation: str) -> None:
        raise SchedulerError("a task in a pool cannot be preempted by itself")

    def why_waiting(self, task: Submission) -> str:
        try:
            ledger = self._pool.ledger
        except SchedulerError as error:
            return str(error)
        pool = f"its pool, job {ledger.job_id(0)}"
        if not ledger.has_started(0):
            return f"waiting for {pool}, to start"
        upstream = "a job that it depends on, or for " if task.manifest.has_upstream else ""
        return f"waiting for {upstream}room in {pool}"

    @property
    def _pool(self) -> Followed:
        return follow_pool(self.site.removeprefix(POOL_SITE))

    def _ending(self) -> str:
        ledger = self._pool.ledger
        if not ledger.causes[0]:
            return ""
        return f"its pool, job {ledger.job_id(0)}, {what_happened(ledger.outcome(0))}"


def check_task(parameters: Mapping[str, Any], backend: str, root: str) -> None:
    """Refuse a task that the pool could never start."""
    pool = follow_pool(parameters["pool"]).submission
    if "group" in parameters:
        raise ValueError("a pool runs tasks, not groups; set pool=None")
    if backend != pool.manifest.backend or os.path.realpath(root) != os.path.realpath(pool.root):
        raise ValueError(
            f"that pool takes only {pool.manifest.backend} jobs in {pool.root}; "
            f"reserve one with a {backend} executor of {root}"
        )
    bundles = [Resources.parse(bundle) for bundle in pool.manifest.parameters["group"]["bundles"]]
    Demand.within(bundles, parameters.get("resources"), parameters.get("bundle"))


# The watcher follows only what someone holds, and tasks may outlive their pool's handle.
@functools.lru_cache(maxsize=256)
def follow_pool(path: str) -> Followed:
    try:
        return watcher.follow(Submission.at(path))
    except FileNotFoundError:
        raise SchedulerError(f"the pool's folder, {path}, was deleted or moved") from None
