"""Asking a scheduler for a submission's allocations, in as many parts as its limits call for."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable

from jobkit import control
from jobkit.backend import ArrayTooLargeError, Backend, backend_for
from jobkit.errors import FailedSubmissionError, QueueFullError, SchedulerError
from jobkit.store.events import Events
from jobkit.store.records import OWN, REFUSED, REST, WORKERS, Part
from jobkit.store.submission import Submission
from jobkit.watcher import watcher

_ROOM_POLL_S = 10.0


def launch(submission: Submission, beforehand: Callable[[], None] = lambda: None) -> None:
    """Every call ends up with a receipt, if only one which says that it was refused."""
    launcher = _Launcher(submission)
    try:
        beforehand()
        launcher.run()
    except BaseException as error:
        problem = f"was never submitted: {str(error) or type(error).__name__}"
        refusal = Part(REFUSED, launcher.covered, submission.manifest.calls, problem=problem)
        with contextlib.suppress(OSError):
            Events(submission).claim_part(refusal)
        raise


def was_accepted(submission: Submission) -> bool:
    first = Events(submission).part("0.0")
    return bool(first and first.job)


class _Launcher:
    def __init__(self, submission: Submission) -> None:
        manifest = submission.manifest
        self.covered = 0
        self._submission = submission
        self._events = Events(submission)
        self._count = manifest.calls
        self._parameters = manifest.parameters
        self._backend: Backend = backend_for(manifest.backend, manifest.site)
        self._is_packed = "workers" in self._parameters and manifest.backend != "debug"
        self._most = self._parameters["workers"] if self._is_packed else self._count
        self._hit_limit = False

    def run(self) -> None:
        after = self._upstream_allocations()
        while self.covered < self._count:
            part = self._start_what_fits(after)
            if part:
                self.covered = part.stop
                self._backend = backend_for(self._submission.manifest.backend, part.site)
                # Slurm throttles each array by itself, so the parts take turns.
                if self._count > self._parameters["array_parallelism"]:
                    after = [part.job]
            if self._hit_limit and self.covered < self._count:
                self._events.claim_part(Part(REST, self.covered, self._count))
                self.covered = self._count

    def _start_what_fits(self, after: list[str]) -> Part | None:
        deadline = time.monotonic() + self._parameters["submit_wait_min"] * 60
        size = min(self._most, self._count - self.covered)
        while True:
            stop = self._count if self._is_packed else self.covered + size
            wanted = Part(WORKERS if self._is_packed else OWN, self.covered, stop, size)
            try:
                return self._file(self._backend.start(self._submission, wanted, after))
            except ArrayTooLargeError as error:
                size = self._most = error.limit
            except QueueFullError as error:
                self._hit_limit = True
                if size > 1:
                    size //= 2
                elif self.covered:
                    return None
                elif time.monotonic() < deadline:
                    time.sleep(min(_ROOM_POLL_S, max(0, deadline - time.monotonic())))
                    size, self._hit_limit = min(self._most, self._count), False
                else:
                    raise QueueFullError(
                        f"{error}\nSet submit_wait_min to wait for room."
                    ) from None

    def _file(self, part: Part) -> Part:
        standing = self._events.claim_part(part)
        if standing.job != part.job:
            with contextlib.suppress(SchedulerError):  # it would end by itself as it starts
                self._backend.cancel([part.job])
        if standing.kind == REFUSED:
            raise FailedSubmissionError("another process gave this submission up for lost")
        return standing

    def _upstream_allocations(self) -> list[str]:
        calls = defaultdict(list)
        for root, submission_id, call in self._submission.upstream():
            calls[root, submission_id].append(call)
        trackers = {watcher.follow(Submission(*place)): own for place, own in calls.items()}
        for tracker, own in trackers.items():
            if tracker.backend != self._backend:  # a debug job runs only where it is asked for
                control.run_on_demand(tracker, own)
        with watcher.lock:
            same = {t: own for t, own in trackers.items() if t.backend == self._backend}
            return [name for tracker, own in same.items() for name in tracker.holders(own)]
