"""What a client can do to calls that are under way."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from jobkit.errors import SchedulerError
from jobkit.store.submission import Submission
from jobkit.watcher import Followed, watcher


def cancel(tracker: Followed, calls: Iterable[int], *, check: bool = True) -> None:
    # An old id may belong to another job by now, which the scheduler's answer will show.
    (watcher.look if tracker.is_fresh or tracker.answers else watcher.refresh)([tracker])
    with watcher.lock:
        live = [call for call in calls if not tracker.ledger.causes[call]]
        allocations = tracker.to_cancel(live) if live else []
    if not live:
        return
    try:
        tracker.backend.cancel(allocations)
    except SchedulerError:
        if check:
            raise
        return
    tracker.submission.cancel(live)
    watcher.look([tracker])


def cancel_if_owner(tracker: Followed, call: int, owner: int) -> None:
    if os.getpid() == owner:  # not in a forked child
        with contextlib.suppress(OSError):
            cancel(tracker, [call], check=False)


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
