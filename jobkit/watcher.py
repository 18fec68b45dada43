"""The one watcher of a process: it follows every live job, with one thread and one query."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol

from jobkit.backend import GONE, Answer, Backend
from jobkit.bells import Bells
from jobkit.errors import SchedulerError
from jobkit.pacing import Schedule, look_interval, rest_after
from jobkit.store.choices import may_fall_back
from jobkit.store.overlap import overlapped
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

    def queue_news(self, untold: deque[Listener]) -> None:
        """Add the handles whose calls have ended since the last time."""
        ended = self.ledger.ended[self._told :]
        if ended and self.handles:
            count = self.submission.manifest.ranks
            ranks = [None, *(range(count) if count > 1 else ())]
            handles = (self.handles.get((call, rank)) for call in ended for rank in ranks)
            untold.extend(handle for handle in handles if handle is not None)
        self._told += len(ended)


class Watcher:
    def __init__(self) -> None:
        self.num_calls = 0  # rounds of queries to schedulers
        self.pinned: set[Listener] = set()  # jobs with callbacks, which nothing else may hold
        self._trackers: weakref.WeakValueDictionary[str, Followed] = weakref.WeakValueDictionary()
        self._live: weakref.WeakSet[Followed] = weakref.WeakSet()
        self._bells = Bells[Followed]()
        self._schedules: dict[Backend, Schedule] = {}
        # Held strongly: work must fall back even if nobody kept its handle.
        self._fallbacks: dict[Followed, Fallback] = {}
        self._untold: deque[Listener] = deque()  # kept here, where an interrupt cannot lose them
        self._audits: deque[weakref.ref[Followed]] = deque()
        self._glanced_at = self._audited_at = self._active_at = 0.0
        self._listening_s = 0.0  # of CPU time, when it last caught up with the folders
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
        (tracker,) = self.follow_all([submission])
        tracker.is_fresh |= is_fresh
        return tracker

    def follow_all(self, submissions: Iterable[Submission]) -> list[Followed]:
        """The one tracker that this process has for each."""
        trackers = []
        new: dict[str, Followed] = {}
        with self.lock:
            for submission in submissions:
                tracker = new.get(submission.path) or self._trackers.get(submission.path)
                # A folder that was moved away may be back.
                if tracker is None or (tracker.is_lost and os.path.isdir(submission.events)):
                    tracker = new[submission.path] = Followed(submission)
                    self._bells.attend(submission)  # before the first look, so that no ring is lost
                trackers.append(tracker)
            overlapped(Followed.look, list(new.values()))
            self._trackers.update(new)
            for tracker in new.values():
                self._begin(tracker)
        return trackers

    def _begin(self, tracker: Followed) -> None:
        if not tracker.ledger.is_complete:
            self._live.add(tracker)
            self._bells.add(tracker)
            self._arrange_fallback(tracker)
            self._schedule(tracker.backend).hasten()
            self.stir()

    def _schedule(self, backend: Backend) -> Schedule:
        return self._schedules.setdefault(backend, Schedule(backend.is_remote))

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
        trackers = list(dict.fromkeys(trackers))
        with self.lock:
            overlapped(Followed.look, [t for t in trackers if not t.ledger.is_complete])
        self._tell(trackers)

    def update(self) -> None:
        """Ask the schedulers about every live job, now."""
        self.refresh(self._live_trackers())

    def refresh(self, trackers: Iterable[Followed]) -> None:
        trackers = list(trackers)
        self.look(trackers)
        self.ask(trackers)

    def ask(self, trackers: Iterable[Followed], *, politely: bool = False) -> None:
        """Query their schedulers. `politely` spares those that were asked not long ago."""
        live = [tracker for tracker in trackers if not tracker.ledger.is_complete]
        for backend in {t.backend for t in live if not (politely and self._can_wait(t))}:
            self._ask(backend, thorough=True)

    def _can_wait(self, tracker: Followed) -> bool:
        # A query is about every live job, so a loop over many new ones must not keep making them.
        schedule = self._schedule(tracker.backend)
        return schedule.was_just_asked or (schedule.is_resting and tracker.is_fresh)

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
                pause = max(look_interval(waited), rest_after(self._listening_s))
                self._news.wait(pause if timeout is None else min(pause, timeout - waited))
        return True

    def _live_trackers(self) -> list[Followed]:
        with self.lock:
            return list(self._live)

    def _listen(self) -> None:
        began = time.thread_time()
        with self.lock:
            self._glanced_at = time.monotonic()
            rung = self._bells.rung()
            if self._thread is None:  # as in the child of a fork
                self.stir()
        self.look(rung)
        self._listening_s = time.thread_time() - began

    def _tell(self, trackers: list[Followed]) -> None:
        if not (trackers or self._untold):
            return
        with self.lock:
            for tracker in trackers:
                tracker.queue_news(self._untold)
            self._live -= {tracker for tracker in trackers if tracker.ledger.is_complete}
            self._active_at = time.monotonic() if self._untold else self._active_at
            self._news.notify_all()
        # Outside the lock, since this runs users' callbacks. Other threads may help to empty it.
        while self._untold:
            with contextlib.suppress(IndexError):
                handle = self._untold.popleft()
                try:
                    handle._notice_end()
                except BaseException:
                    self._untold.append(handle)
                    raise

    def _run(self) -> None:
        while True:
            with self.lock:
                if not (self._live or self._fallbacks or self._untold):
                    self._thread = None
                    self._schedules.clear()
                    self._bells = Bells()
                    return
            self._wake.clear()
            # This thread is what completes futures, so no fault of one round may end it.
            try:
                self.glance()
                self._do_what_is_due()
            except OSError:
                pass  # the file server, which the next round tries again
            except BaseException:  # such as a callback's `sys.exit`
                logging.getLogger("jobkit").exception("the watcher goes on after this error")
            time.sleep(max(_GLANCE_LASTS_S / 2, rest_after(self._listening_s)))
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
            self._bells.forget_unused()
        self.look(tracker for tracker in due if tracker is not None)

    def _ask(self, backend: Backend, *, thorough: bool) -> None:
        began = time.thread_time()
        with self.lock:
            asked = {t: t.watched() for t in self._live if t.backend == backend}
            if not asked:
                self._schedules.pop(backend, None)
                return
            schedule = self._schedule(backend)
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
