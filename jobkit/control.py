"""What a client can do to calls that are under way."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping

from jobkit.errors import SchedulerError
from jobkit.store.overlap import overlapped
from jobkit.store.submission import Submission
from jobkit.watcher import Followed, watcher


def cancel(calls: Mapping[Followed, Iterable[int]], *, check: bool = True) -> None:
    """However many submissions the calls are of, each scheduler is told once.

    The calls are iterated only after their folders have been read.
    """
    watcher.look(calls)
    # An old id may belong to another job by now, which the scheduler's answer will show.
    watcher.ask(tracker for tracker in calls if not tracker.is_known)
    with watcher.lock:
        live = {t: list(filter(t.may_be_live, own)) for t, own in calls.items()}
        allocations = {tracker: tracker.to_cancel(own) for tracker, own in live.items() if own}
    for backend in {tracker.backend for tracker in allocations}:
        trackers = [tracker for tracker in allocations if tracker.backend == backend]
        try:
            backend.cancel([name for tracker in trackers for name in allocations[tracker]])
        except SchedulerError:
            if check:
                raise
        else:
            overlapped(
                lambda t: t.submission.cancel(live[t]), [t for t in trackers if not t.is_lost]
            )
            watcher.look(trackers)


def cancel_if_owner(tracker: Followed, call: int, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        with contextlib.suppress(OSError):
            cancel({tracker: [call]}, check=False)


def preempt(tracker: Followed, call: int) -> None:
    watcher.look([tracker])
    running = [report for report in tracker.ledger.attempts(call) if not report.cause]
    if running and not tracker.ledger.causes[call]:
        tracker.backend.preempt(running[-1].attempt.partition(".")[0])


def run_on_demand(tracker: Followed, calls: Iterable[int]) -> BaseException | None:
    """Run debug calls that have not run, and give what the last of them raised."""
    if tracker.submission.manifest.backend != "debug" or tracker.ledger.is_complete:
        return None
    from jobkit.local.debug import run_here

    for root, submission_id, call in tracker.submission.upstream():
        upstream = watcher.follow(Submission(root, submission_id))
        run_on_demand(upstream, [call])
        watcher.wait(lambda: upstream.ledger.causes[call], None)  # noqa: B023 - called right here
    error = None
    for call in calls:
        if not tracker.ledger.causes[call]:
            error = run_here(tracker.ledger, call)
            watcher.look([tracker])
    return error
