"""Jobs that were submitted together."""

from __future__ import annotations

import bisect
import itertools
import operator
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

from jobkit import control, summaries
from jobkit.handles import handle
from jobkit.job import Job, WaitTimeoutError
from jobkit.record import Record
from jobkit.store.garbage import collection_paused
from jobkit.store.records import Cause
from jobkit.store.submission import Submission
from jobkit.store.sweeps import Generation, History
from jobkit.tracker import final_state
from jobkit.watcher import Followed, watcher

R = TypeVar("R")

# So that a retry through one handle shows in the others.
_open_sweeps: weakref.WeakValueDictionary[int, Sweep[Any]] = weakref.WeakValueDictionary()


class Sweep(Sequence[Job[R]]):
    """A sequence of jobs, kept in the folder. Its jobs are made only when asked for."""

    def __init__(self, history: History, generation: Generation) -> None:
        self._history = history
        self._show(generation)
        _open_sweeps[id(self)] = self

    @classmethod
    def of(cls, job: Job[R]) -> Sweep[R]:
        """A sweep of just this job."""
        submission = job._tracker.submission
        history = History(submission.root, submission.manifest.sweep)
        return cls(history, Generation([(submission.id, job._call, job._call + 1)]))

    def _show(self, generation: Generation) -> None:
        self._generation = generation
        root, runs = self._history.root, generation.runs
        trackers = watcher.follow_all(Submission(root, name) for name, _, _ in runs)
        self._runs = [(t, range(*run[1:])) for t, run in zip(trackers, runs, strict=True)]
        self._ends = list(itertools.accumulate(len(calls) for _, calls in self._runs))

    @property
    def key(self) -> str | None:
        return self._generation.key

    @property
    def name(self) -> str:
        """What finds this sweep in `jobkit.open(folder)`: its key, or else an id."""
        if self.key is not None or not self._runs:
            return self.key or ""
        first = watcher.follow(Submission(self._history.root, self._history.name))
        return first.ledger.job_id(0).partition("_")[0]

    @property
    def created(self) -> float:
        """When the oldest of its calls was submitted, in seconds since the epoch."""
        return min((tracker.submission.manifest.created for tracker, _ in self._runs), default=0)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {state}" for state, count in self._count().items())
        return f"<Sweep {self.name!r}: {counts or 'empty'}>"

    def _repr_html_(self) -> str:
        from jobkit.ui.notebook import sweep_html

        return sweep_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sweep, (self._history, self._generation)

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    @overload
    def __getitem__(self, index: int) -> Job[R]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Job[R]]: ...
    def __getitem__(self, index: int | slice) -> Job[R] | list[Job[R]]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"a sweep of {len(self)} has no job {index}")
        position = index % len(self)
        run = bisect.bisect(self._ends, position)
        tracker, calls = self._runs[run]
        return handle(tracker, calls[position - self._ends[run]])

    def __iter__(self) -> Iterator[Job[R]]:
        return itertools.starmap(handle, self._calls())

    def __add__(self, other: Iterable[Job[R]]) -> list[Job[R]]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Job[R]]) -> list[Job[R]]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Sweep):
            return self._runs == other._runs
        return isinstance(other, list) and list(self) == other

    def _calls(self) -> Iterator[tuple[Followed, int]]:
        return ((tracker, call) for tracker, calls in self._runs for call in calls)

    def _by_tracker(self) -> dict[Followed, list[range]]:
        grouped: dict[Followed, list[range]] = {}
        for tracker, calls in self._runs:
            grouped.setdefault(tracker, []).append(calls)
        return grouped

    def _failed(self) -> list[tuple[Followed, int]]:
        return [
            (tracker, call)
            for tracker, calls in self._runs
            if max(_causes(tracker, calls)) > Cause.COMPLETED
            for call in calls
            if tracker.ledger.causes[call] > Cause.COMPLETED
        ]

    def _has_ended(self) -> bool:
        return not any(
            tracker.ledger.causes.find(Cause.NONE, calls.start, calls.stop) >= 0
            for tracker, calls in self._runs
        )

    def _count(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for tracker, calls in self._runs:
            causes = _causes(tracker, calls)
            for cause in set(causes) - {Cause.NONE}:
                counts[final_state(cause)] += causes.count(cause)
            if Cause.NONE in causes:
                with watcher.lock:
                    counts += tracker.count_live(calls)
        return dict(counts.most_common())

    def counts(self) -> dict[str, int]:
        """How many calls are in each state."""
        watcher.glance()
        watcher.ask((tracker for tracker, _ in self._runs if not tracker.is_known), politely=True)
        return self._count()

    def done(self) -> bool:
        watcher.glance()
        return self._has_ended()

    @property
    def failed(self) -> list[Job[R]]:
        """The jobs that have ended without a value, cancelled ones included."""
        watcher.glance()
        return [handle(tracker, call) for tracker, call in self._failed()]

    def wait(self, timeout: float | None = None, *, progress: bool = False) -> Sweep[R]:
        """Block until every call has ended. Neither a timeout nor an interrupt cancels any."""
        for tracker, calls in self._runs:
            control.run_on_demand(tracker, calls)
        if progress:
            from jobkit.ui.progress import wait_with_progress

            has_ended = wait_with_progress(self, self._has_ended, timeout)
        else:
            has_ended = watcher.wait(self._has_ended, timeout)
        if not has_ended:
            raise WaitTimeoutError(f"{self!r} has not ended after {timeout} s")
        return self

    def results(self, timeout: float | None = None) -> list[R]:
        """Every value, in order. If any call failed, this raises once all have ended."""
        self.wait(timeout)
        if failed := self._failed():
            first = handle(*failed[0]).exception()
            assert first
            records = [Record(tracker.ledger, call) for tracker, call in failed]
            raise first if len(failed) == 1 else summaries.sweep_error(records, len(self), first)
        return [Record(tracker.ledger, call).value() for tracker, call in self._calls()]

    def as_completed(self, timeout: float | None = None) -> Iterator[Job[R]]:
        """Each job as it ends."""
        began = time.monotonic()
        wanted = {tracker: _mask(tracker, runs) for tracker, runs in self._by_tracker().items()}
        seen = dict.fromkeys(wanted, 0)
        remaining = len(self)

        def has_news() -> bool:
            return any(len(tracker.ledger.ended) > count for tracker, count in seen.items())

        debug = (pair for pair in self._calls() if pair[0].submission.manifest.backend == "debug")
        while remaining:
            while not has_news() and (pair := next(debug, None)):
                control.run_on_demand(pair[0], [pair[1]])
            left = None if timeout is None else max(0, timeout - (time.monotonic() - began))
            if not watcher.wait(has_news, left):
                raise WaitTimeoutError(
                    f"{remaining} of {len(self)} jobs are left after {timeout} s"
                )
            for tracker, mask in wanted.items():
                ended = tracker.ledger.ended[seen[tracker] :]
                seen[tracker] += len(ended)
                for call in ended:
                    if mask[call]:
                        remaining -= 1
                        yield handle(tracker, call)

    def cancel(self, check: bool = True) -> None:
        """Cancel every call that has not ended."""
        cancel_all([self], check=check)

    def retry(
        self, fn: Callable[..., R] | None = None, *, resume: bool = True, **parameters: Any
    ) -> Sweep[R]:
        """Run the failed calls again, in their places, with today's modules.

        `fn` replaces their function, and `parameters` change those that they ran with.
        With `resume=False` they start afresh, rather than from their checkpoints.
        """
        from jobkit.submitting.retry import catch_up, retry

        if not self._runs:
            return self
        try:
            retry(self._history, self._generation.runs, fn, parameters, resume=resume)
        finally:
            generations = self._history.read()
            for sweep in list(_open_sweeps.values()):
                if sweep._history.path == self._history.path:
                    runs = catch_up(self._history.root, generations, sweep._generation.runs)
                    sweep._show(sweep._generation._replace(runs=runs))
        return self

    def table(self) -> list[dict[str, Any]]:
        """A row for each call, ready for `pandas.DataFrame`. Nothing is unpickled."""
        self.counts()
        with collection_paused():
            return [summaries.row(line) for run in self._runs for line in summaries.lines(*run)]


def cancel_all(sweeps: Iterable[Sweep[Any]], *, check: bool = True) -> None:
    calls: dict[Followed, list[int]] = defaultdict(list)
    for sweep in sweeps:
        for tracker, own in sweep._runs:
            calls[tracker] += () if tracker.ledger.is_complete and not tracker.is_lost else own
    control.cancel(calls, check=check)


def _causes(tracker: Followed, calls: range) -> bytearray:
    return tracker.ledger.causes[calls.start : calls.stop]


def _mask(tracker: Followed, runs: list[range]) -> bytearray:
    mask = bytearray(len(tracker.ledger.causes))
    for calls in runs:
        mask[calls.start : calls.stop] = b"\1" * len(calls)
    return mask
