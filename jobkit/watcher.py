"""The one watcher of a process: it follows every live job, with one thread and one query."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol

from jobkit.backend import GONE, Answer, Backend
from jobkit.errors import SchedulerError
from jobkit.pacing import Schedule, look_interval
from jobkit.store import bell
from jobkit.store.choices import may_fall_back
from jobkit.store.submission import Submission
from jobkit.tracker import Tracker

if TYPE_CHECKING:
    from jobkit.groups.fallback import Fallback

_AUDITS_PER_SECOND = 8
_GLANCE_LASTS_S = 0.02


class Listener(Protocol):
    def _notice_end(self) -> None: ...


class Followed(Tracker):
    """A tracker, with the handles that are to be told when its calls end."""

    def __init__(self, submission: Submission) -> None:
        super().__init__(submission)
        self.handles: weakref.WeakValueDictionary[tuple[int, int | None], Listener]
        self.handles = weakref.WeakValueDictionary()
        self._told = 0

    def untold(self) -> list[Listener]:
        ended, self._told = self.ledger.ended[self._told :], len(self.ledger.ended)
        if not (ended and self.handles):
            return []
        count = self.submission.manifest.ranks
        ranks = [None, *(range(count) if count > 1 else ())]
        handles = (self.handles.get((call, rank)) for call in ended for rank in ranks)
        return [handle for handle in handles if handle is not None]


class _Bell:
    """The trackers of one folder, by the slot of the bell that rings for them."""

    def __init__(self, path: str) -> None:
        self.slots: dict[int, weakref.WeakSet[Followed]] = defaultdict(weakref.WeakSet)
        self._path = path
        self._heard = bell.listen(path)

    def rung(self) -> list[Followed]:
        before, self._heard = self._heard, bell.listen(self._path)
        if before == self._heard:
            return []
        changed = (n for n in self.slots if before[bell.span(n)] != self._heard[bell.span(n)])
        return [tracker for number in changed for tracker in self.slots[number]]


class Watcher:
    def __init__(self) -> None:
        self.num_calls = 0  # rounds of queries to schedulers
        self.pinned: set[Listener] = set()  # jobs with callbacks, which nothing else may hold
        self._trackers: weakref.WeakValueDictionary[str, Followed] = weakref.WeakValueDictionary()
        self._live: weakref.WeakSet[Followed] = weakref.WeakSet()
        self._bells: dict[str, _Bell] = {}
        self._schedules: dict[Backend, Schedule] = {}
        # Held strongly: work must fall back even if nobody kept its handle.
        self._fallbacks: dict[Followed, Fallback] = {}
        self._audits: deque[weakref.ref[Followed]] = deque()
        self._glanced_at = self._audited_at = self._active_at = 0.0
        self._start_afresh()
        os.register_at_fork(
            before=lambda: self.lock.acquire(),
            after_in_parent=lambda: self.lock.release(),
            after_in_child=self._start_afresh,
        )

    def _start_afresh(self) -> None:
        self.lock = threading.RLock()
        self._news = threading.Condition(self.lock)
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def follow(self, submission: Submission, *, is_fresh: bool = False) -> Followed:
        with self.lock:
            tracker = self._trackers.get(submission.path)
            if tracker is None:
                tracker = self._trackers[submission.path] = Followed(submission)
                if submission.bell not in self._bells:
                    self._bells[submission.bell] = _Bell(submission.bell)
                self._bells[submission.bell].slots[bell.slot(submission.id)].add(tracker)
                tracker.look()
                self._begin(tracker)
            tracker.is_fresh |= is_fresh
            return tracker

    def _begin(self, tracker: Followed) -> None:
        if not tracker.ledger.is_complete:
            self._live.add(tracker)
            self._arrange_fallback(tracker)
            backend = tracker.backend
            self._schedules.setdefault(backend, Schedule(backend.is_remote)).hasten()
            self.stir()

    def _arrange_fallback(self, tracker: Followed) -> None:
        if may_fall_back(tracker.submission.manifest) and tracker not in self._fallbacks:
            from jobkit.groups.fallback import Fallback

            self._fallbacks[tracker] = Fallback(tracker)

    def stir(self) -> None:
        """Look often for a while, because news is likely."""
        with self.lock:
            self._active_at = time.monotonic()
            if self._thread is None and self._live:
                self._thread = threading.Thread(target=self._run, name="jobkit", daemon=True)
                self._thread.start()
            self._wake.set()

    def glance(self) -> None:
        """Catch up with the folders, unless that was done just now."""
        if time.monotonic() - self._glanced_at > _GLANCE_LASTS_S:
            self._listen()

    def look(self, trackers: Iterable[Followed]) -> None:
        with self.lock:
            trackers = [tracker for tracker in trackers if not tracker.ledger.is_complete]
            for tracker in trackers:
                tracker.look()
        self._tell(trackers)

    def update(self) -> None:
        """Ask the schedulers about every live job, now."""
        self.refresh(self._live_trackers())

    def refresh(self, trackers: Iterable[Followed], *, politely: bool = False) -> None:
        """Read these folders and ask their schedulers, or only those not asked a moment ago."""
        trackers = list(trackers)
        self.look(trackers)
        for backend in {t.backend for t in trackers if not t.ledger.is_complete}:
            schedule = self._schedules.setdefault(backend, Schedule(backend.is_remote))
            if not (politely and schedule.was_just_asked):
                self._ask(backend, thorough=True)

    def wait(self, is_over: Callable[[], object], timeout: float | None) -> bool:
        """Block until `is_over`, and say whether that came in time.

        The waiting thread reads the folders itself, so a scheduler that hangs delays no result.
        """
        began = time.monotonic()
        while not is_over():
            self._listen()
            if threading.current_thread() is self._thread:  # a callback that waits
                self._do_what_is_due()
            waited = time.monotonic() - began
            with self._news:
                if is_over():
                    break
                if timeout is not None and waited >= timeout:
                    return False
                pause = look_interval(waited)
                self._news.wait(pause if timeout is None else min(pause, timeout - waited))
        return True

    def _live_trackers(self) -> list[Followed]:
        with self.lock:
            return list(self._live)

    def _listen(self) -> None:
        with self.lock:
            self._glanced_at = time.monotonic()
            rung = [tracker for folder in self._bells.values() for tracker in folder.rung()]
            if self._thread is None:  # as in the child of a fork
                self.stir()
        self.look(rung)

    def _tell(self, trackers: list[Followed]) -> None:
        if not trackers:
            return
        with self.lock:
            handles = [handle for tracker in trackers for handle in tracker.untold()]
            self._live -= {tracker for tracker in trackers if tracker.ledger.is_complete}
            self._active_at = time.monotonic() if handles else self._active_at
            self._news.notify_all()
        for handle in handles:  # outside the lock, since this runs users' callbacks
            handle._notice_end()

    def _run(self) -> None:
        while True:
            with self.lock:
                if not (self._live or self._fallbacks):
                    self._thread = None
                    self._schedules.clear()
                    self._bells.clear()
                    return
            self._wake.clear()
            # This thread is what completes futures, so no fault of one round may end it.
            with contextlib.suppress(OSError):
                self.glance()
                self._do_what_is_due()
            time.sleep(_GLANCE_LASTS_S / 2)
            self._wake.wait(look_interval(time.monotonic() - self._active_at))

    def _do_what_is_due(self) -> None:
        if time.monotonic() - self._audited_at > 1:
            self._audit()
            self._fall_back()
        for backend, schedule in list(self._schedules.items()):
            if schedule.is_due:
                self._ask(backend, thorough=schedule.wants_thorough)

    def _fall_back(self) -> None:
        with self.lock:
            fallbacks = dict(self._fallbacks)
            self._fallbacks = {t: f for t, f in fallbacks.items() if not t.ledger.is_complete}
        for fallback in fallbacks.values():
            fallback.advance()

    def _audit(self) -> None:
        """Read a few folders that did not ring, in case a ring was lost or came too early."""
        with self.lock:
            self._audited_at = time.monotonic()
            self._audits = self._audits or deque(map(weakref.ref, self._live))
            due = [
                self._audits.popleft()() for _ in range(min(_AUDITS_PER_SECOND, len(self._audits)))
            ]
            for folder in self._bells.values():
                folder.slots = defaultdict(
                    weakref.WeakSet, {n: s for n, s in folder.slots.items() if s}
                )
            self._bells = {path: folder for path, folder in self._bells.items() if folder.slots}
        self.look(tracker for tracker in due if tracker is not None)

    def _ask(self, backend: Backend, *, thorough: bool) -> None:
        began = time.thread_time()
        with self.lock:
            asked = {t: t.watched() for t in self._live if t.backend == backend}
            if not asked:
                self._schedules.pop(backend, None)
                return
            schedule = self._schedules.setdefault(backend, Schedule(backend.is_remote))
            schedule.note_query()
        watched = {name: job for own in asked.values() for name, job in own.items()}
        try:
            self.num_calls += bool(watched)
            answers = backend.poll(watched, thorough=thorough) if watched else {}
        except SchedulerError:
            return  # a scheduler that cannot be reached has ended nothing
        with self.lock:
            for tracker, own in asked.items():
                # An id that the scheduler gave out twice is the newer submission's.
                mine = (name for name in own if name in answers)
                tracker.hear({n: answers[n] if watched[n] == own[n] else _GONE for n in mine})
                if tracker.backend not in self._schedules:
                    self._begin(tracker)
        schedule.note_cost(time.thread_time() - began)
        self._tell(list(asked))


_GONE = Answer(GONE)
watcher = Watcher()
