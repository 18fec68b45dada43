"""The tasks that a pool has taken from its inbox, until they are sent to a bundle."""

from __future__ import annotations

import contextlib
import time
from collections import deque

from jobkit.errors import SchedulerError
from jobkit.placement.task import Demand
from jobkit.store import files
from jobkit.store.mail import RELEASE, Inbox
from jobkit.store.records import OWN, REFUSED, Part
from jobkit.store.submission import Submission
from jobkit.tracker import Tracker
from jobkit.worker.groups.tasks import Tasks
from jobkit.worker.settle.gate import unfinished_upstream

_LOOK_UPSTREAM_S = 0.5
_ASK_UPSTREAM_S = 30.0


class Intake:
    def __init__(self, pool: Submission) -> None:
        self.is_released = False
        # A queue for each demand, so that one look for room speaks for all its tasks.
        self.queues: dict[Demand, deque[tuple[Tasks, range]]] = {}
        self._pool = pool
        self._inbox = Inbox(pool)
        self._blocked: list[Tasks] = []  # by the jobs that they take as arguments
        self._upstream: dict[tuple[str, str], Tracker] = {}
        self._looked_at = self._asked_at = time.monotonic()

    def __bool__(self) -> bool:
        return bool(self.queues or self._blocked)

    def refresh(self, *, has_news: bool) -> None:
        """`has_news` says that a task has ended, which others may have been waiting for."""
        for name, subject in self._inbox.letters():
            if self._take_in(subject):
                self._inbox.remove(name)
                has_news = True
        if self._blocked and (has_news or time.monotonic() > self._looked_at + _LOOK_UPSTREAM_S):
            self._unblock()

    def take(self, demand: Demand) -> tuple[Tasks, int]:
        tasks, calls = self.queues[demand].popleft()
        if calls[1:]:
            self.queues[demand].appendleft((tasks, calls[1:]))
        elif not self.queues[demand]:
            del self.queues[demand]
        return tasks, calls.start

    def put_back(self, tasks: Tasks, call: int) -> None:
        self.queues.setdefault(tasks.demand, deque()).appendleft((tasks, range(call, call + 1)))

    def _take_in(self, subject: str) -> bool:
        """False means that the submission cannot be seen from this host yet."""
        if subject == RELEASE:
            self.is_released = True
            return True
        try:
            tasks = Tasks(self._pool.sibling(subject))
            manifest = tasks.submission.manifest
            # As any allocation does, in case the client did not live to file it.
            own = Part(OWN, 0, manifest.calls, manifest.calls, job=subject, site=manifest.site)
            receipt = tasks.events.part(own.name) or tasks.events.claim_part(own)
        except FileNotFoundError:
            return files.is_surely_missing(self._pool.sibling(subject).path)  # it was deleted
        if receipt.kind == REFUSED:
            return True
        if manifest.has_upstream:
            self._blocked.append(tasks)
        else:
            self._enqueue(tasks)
        return True

    def _enqueue(self, tasks: Tasks) -> None:
        calls = range(tasks.submission.manifest.calls)
        self.queues.setdefault(tasks.demand, deque()).append((tasks, calls))

    def _unblock(self) -> None:
        self._looked_at = time.monotonic()
        blocked, self._blocked = self._blocked, []
        awaited: set[Tracker] = set()
        for tasks in blocked:
            with contextlib.suppress(FileNotFoundError):  # the task's own folder was deleted
                tasks.read_cancellations()
                if all(map(tasks.is_cancelled, range(tasks.submission.manifest.calls))):
                    continue
                if unfinished := unfinished_upstream(tasks.submission, self._upstream):
                    self._blocked.append(tasks)
                    awaited.update(unfinished)
                else:
                    self._enqueue(tasks)
        self._upstream = {key: one for key, one in self._upstream.items() if one in awaited}
        if self._looked_at > self._asked_at + _ASK_UPSTREAM_S:
            self._asked_at = self._looked_at
            self._ask_about(awaited)

    def _ask_about(self, awaited: set[Tracker]) -> None:
        """A job that was killed without a word has no outcome until someone asks its scheduler."""
        for tracker in awaited:
            if tracker.submission.manifest.parameters.get("pool") != self._pool.path:
                with contextlib.suppress(SchedulerError):
                    tracker.hear(tracker.backend.poll(tracker.watched(), thorough=True))
