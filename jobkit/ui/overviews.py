"""What displays show, as plain values. Making one reads the folder, and never asks a scheduler.

Their size does not grow with a sweep's, and nothing is unpickled for them.
"""

from __future__ import annotations

import itertools
from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

from jobkit import summaries
from jobkit.groups.pool_backend import PoolBackend
from jobkit.handles import handle
from jobkit.job import Job
from jobkit.record import Record
from jobkit.store.overlap import overlapped
from jobkit.store.records import Cause
from jobkit.store.sweeps import Generation, History
from jobkit.summaries import CallLine
from jobkit.sweep import Sweep
from jobkit.ui.reasons import in_plain_words
from jobkit.watcher import Followed, watcher
from jobkit.worker import upstream

_FIRST_CALLS = 12
_EXAMINED_PER_CAUSE = 500
_GROUPS = 8
_EXAMPLES = 3
_FAILURES = [cause for cause in Cause if cause > Cause.COMPLETED]


class SweepLine(NamedTuple):
    name: str
    function: str
    cluster: str
    submitted: datetime
    calls: int
    counts: dict[str, int]


class FailureGroup(NamedTuple):
    what: str
    calls: int
    examples: list[CallLine]


class SweepOverview(NamedTuple):
    sweep: SweepLine
    pending: list[str]
    failures: list[FailureGroup]
    first_calls: list[CallLine]


class JobOverview(NamedTuple):
    call: CallLine
    pending: list[str]
    explanation: str | None
    retried_as: str | None
    logs: list[str]


def call_lines(tracker: Followed, calls: range) -> list[CallLine]:
    attempts = overlapped(lambda call: Record(tracker.ledger, call).attempts(), calls)
    found = zip(summaries.lines(tracker, calls), attempts, strict=True)
    return [line._replace(attempts=own) for line, own in found]


def call_line(tracker: Followed, call: int) -> CallLine:
    return call_lines(tracker, range(call, call + 1))[0]


def sweep_line(sweep: Sweep[Any]) -> SweepLine:
    manifest = sweep._runs[0][0].submission.manifest if sweep else None
    function, cluster = (manifest.function, manifest.backend) if manifest else ("", "")
    submitted = datetime.fromtimestamp(sweep.created).astimezone()
    return SweepLine(sweep.name, function, cluster, submitted, len(sweep), sweep._count())


def of_sweep(sweep: Sweep[Any]) -> SweepOverview:
    watcher.glance()
    first = [call_line(*pair) for pair in itertools.islice(sweep._calls(), _FIRST_CALLS)]
    return SweepOverview(sweep_line(sweep), why_pending(sweep), _failure_groups(sweep), first)


def of_job(job: Job[Any]) -> JobOverview:
    watcher.glance()
    record, successor = job._record, newest(job)
    logs = (part.path for s in ("out", "err") for part in record.log_ranges(job._ranks[0], s))
    return JobOverview(
        call_line(job._tracker, job._call),
        why_pending(as_sweep(job)),
        record.explanation() if job._cause > Cause.COMPLETED else None,
        None if successor is job else successor.job_id,
        list(dict.fromkeys(logs)),
    )


def as_sweep(subject: Job[Any] | Sweep[Any]) -> Sweep[Any]:
    """A job as a sweep of one, to be looked at."""
    if isinstance(subject, Sweep):
        return subject
    submission, call = subject._tracker.submission, subject._call
    runs = [(submission.id, call, call + 1)]
    return Sweep(History(submission.root, submission.id), Generation(runs, key=subject.job_id))


def newest(job: Job[Any]) -> Job[Any]:
    """The job itself, or the last retry to have taken its place."""
    if job._cause <= Cause.COMPLETED:
        return job
    submission = job._tracker.submission
    upstream.forget()
    *earlier, (name, call) = upstream.lineage(submission.root, (submission.id, job._call))
    return handle(watcher.follow(submission.sibling(name)), call) if earlier else job


def why_pending(sweep: Sweep[Any]) -> list[str]:
    """The reasons that the scheduler last gave, the commonest first."""
    with watcher.lock:
        reasons = Counter(filter(None, (_reason(*live) for live in _first_with(sweep, Cause.NONE))))
    return [in_plain_words(reason) for reason, _ in reasons.most_common(_EXAMPLES)]


def _reason(tracker: Followed, call: int) -> str:
    if isinstance(tracker.backend, PoolBackend) and not tracker.ledger.is_running(call):
        return tracker.backend.why_waiting(tracker.submission)
    answer = tracker.answer(call)
    return answer.reason if answer and answer.state == "PENDING" else ""


def _failure_groups(sweep: Sweep[Any]) -> list[FailureGroup]:
    trackers = {tracker.ledger: tracker for tracker in sweep._by_tracker()}
    # Cause by cause, so that a million of one cannot hide a few of another.
    causes = [cause for cause in _FAILURES if any(cause in ledger.causes for ledger in trackers)]
    examined = [Record(t.ledger, call) for cause in causes for t, call in _first_with(sweep, cause)]
    groups = [
        FailureGroup(what, len(same), [call_line(trackers[at], n) for at, n in same[:_EXAMPLES]])
        for what, same in summaries.group_failures(examined)[:_GROUPS]
    ]
    failed = sum(
        tracker.ledger.causes.count(cause, calls.start, calls.stop)
        for cause in causes
        for tracker, calls in sweep._runs
    )
    rest = failed - sum(group.calls for group in groups)
    return [*groups, FailureGroup("more failed, and are not grouped", rest, [])] if rest else groups


def _first_with(sweep: Sweep[Any], cause: Cause) -> list[tuple[Followed, int]]:
    found: list[tuple[Followed, int]] = []
    for tracker, calls in sweep._runs:
        call = calls.start - 1
        while (call := tracker.ledger.causes.find(cause, call + 1, calls.stop)) >= 0:
            found.append((tracker, call))
            if len(found) == _EXAMINED_PER_CAUSE:
                return found
    return found
