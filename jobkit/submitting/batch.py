"""Calls that are submitted one by one, and leave as one array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jobkit.handles import attach, unattached
from jobkit.job import Job
from jobkit.submitting.dependencies import Dependencies
from jobkit.submitting.draft import Draft, Target
from jobkit.watcher import Followed


class Batch:
    def __init__(
        self, target: Target, on_submit: Callable[[Followed], None], *, may_leave_early: bool
    ) -> None:
        self._target = target
        self._on_submit = on_submit
        self._may_leave_early = may_leave_early
        self._draft: Draft | None = None
        self._jobs: list[Job[Any]] = []

    def add(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Job[Any]:
        if not callable(fn):
            raise TypeError(f"expected a function to submit, not {type(fn).__name__}")
        # First, because an argument that is a job of this very batch makes the batch leave.
        dependencies = Dependencies()
        fn, args, kwargs = dependencies.substitute((fn, args, kwargs))
        self._draft = self._draft or Draft(self._target)
        self._draft.add(fn, args, kwargs)
        self._draft.dependencies.addresses |= dependencies.addresses
        job = unattached(self._target.backend, self._draft.submission, len(self._jobs))
        job._unsubmitted = self._leave_early
        self._jobs.append(job)
        return job

    def submit(self, *, is_lone: bool = False) -> Followed | None:
        if not (self._draft and self._jobs):
            self.close()
            return None
        tracker = self._draft.submit(is_lone=is_lone)
        jobs, self._jobs, self._draft = self._jobs, [], None
        for job in jobs:
            attach(job, tracker)
        self._on_submit(tracker)
        return tracker

    def close(self) -> None:
        """Forget what has not left."""
        if self._draft:
            self._draft.__exit__(None, None, None)
        for job in self._jobs:
            job._unsubmitted = _say_dropped
        self._jobs, self._draft = [], None

    def _leave_early(self) -> None:
        if not self._may_leave_early:
            raise RuntimeError(
                "this job is submitted when its batch ends. Use it after the `with` block, "
                "or open the batch with allow_implicit_submissions=True"
            )
        self.submit()


def _say_dropped() -> None:
    raise RuntimeError("this job was never submitted, because its batch ended with an error")
