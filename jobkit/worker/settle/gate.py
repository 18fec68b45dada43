"""Before the first round: do the jobs that these calls take as arguments have their outcomes?"""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict

from jobkit.errors import SchedulerError
from jobkit.store.submission import Submission
from jobkit.tracker import Tracker
from jobkit.worker import status
from jobkit.worker.output import say
from jobkit.worker.settle.allocation import Allocation
from jobkit.worker.upstream import forget, lineage


def await_upstream(allocation: Allocation) -> int:
    """The scheduler's dependency only delays the start: a requeue or a retry slips past it."""
    trackers: dict[tuple[str, str], Tracker] = {}
    pause = 0.5
    while unfinished := unfinished_upstream(allocation.assignment.submission, trackers):
        holders = []
        for tracker, calls in unfinished.items():
            with contextlib.suppress(SchedulerError):
                tracker.hear(tracker.backend.poll(tracker.watched(), thorough=True))
            if tracker.backend == allocation.backend:
                holders += tracker.holders(calls)
        if holders and allocation.requeue(after=holders):
            say("a job that this one depends on has not ended, so this one goes back to the queue")
            return status.UNSETTLED
        if allocation.standing.is_ending:
            return status.UNSETTLED
        if unfinished_upstream(allocation.assignment.submission, trackers):
            time.sleep(pause)
            pause = min(pause * 2, 30)
    return status.AGAIN


def unfinished_upstream(
    submission: Submission, trackers: dict[tuple[str, str], Tracker]
) -> dict[Tracker, list[int]]:
    forget()
    calls: dict[Tracker, list[int]] = defaultdict(list)
    for root, submission_id, call in submission.upstream():
        # A folder that is gone fails the call when it is loaded, and says so there.
        with contextlib.suppress(FileNotFoundError):
            submission_id, call = lineage(root, (submission_id, call))[-1]
            if (root, submission_id) not in trackers:
                trackers[root, submission_id] = Tracker(Submission(root, submission_id))
            calls[trackers[root, submission_id]].append(call)
    for tracker in calls:
        tracker.look()
    live = {t: [call for call in own if not t.ledger.causes[call]] for t, own in calls.items()}
    return {tracker: own for tracker, own in live.items() if own}
