"""Settling a round in which one call had the allocation to itself."""

from __future__ import annotations

import contextlib
import signal

from jobkit.processes import describe_exit
from jobkit.store import claims, files
from jobkit.store.ranks import RankReports
from jobkit.store.records import LATER, NO_RANK, REST, Cause, Report, split
from jobkit.worker import status
from jobkit.worker.assignment import Assignment
from jobkit.worker.loading import join_ranks
from jobkit.worker.output import say
from jobkit.worker.policy import Action
from jobkit.worker.settle.allocation import Allocation
from jobkit.worker.stops import TERMINATED, UNSAVED

_STOPS = (Cause.PREEMPTED, Cause.REQUEUED, Cause.NODE_FAILURE, Cause.TIMEOUT)


def settle_lone(allocation: Allocation) -> int:
    assignment = allocation.assignment
    events, call = assignment.events, assignment.call
    if events.has_ended(call) or (assignment.is_cancelled() and not _start_of(assignment)):
        return _draw_another(allocation, status.DONE)
    entries = _read_reports(assignment)
    reports = {name: Report.from_entry(entry) for name, entry in entries.items()}
    if [report.cause for report in reports.values()] == [Cause.COMPLETED] * assignment.ranks:
        _store_values(assignment, entries, reports)
        return _draw_another(allocation, status.DONE)

    name = _most_telling(reports)
    report = _explain(allocation, reports.get(name))
    silent = set(range(assignment.ranks)) - {other.rank for other in reports.values()}
    only_ended = report.message == TERMINATED and allocation.exit_code == -signal.SIGKILL
    if assignment.ranks > 1 and silent and report.cause == Cause.CRASH and (only_ended or not name):
        # One rank died without a word. Others that were killed for it are just as silent.
        rank = silent.pop() if len(silent) == 1 else NO_RANK
        report = report._replace(rank=rank, node="", message=describe_exit(allocation.exit_code))
    if not name and report.resumable and report.cause in _STOPS:
        say(f"this attempt was killed ({report.cause.label}) {UNSAVED}")
    payload = split(entries[name])[1] if report.cause == Cause.EXCEPTION else b""
    action = allocation.conclude(call, report, payload, is_first=not assignment.round)
    if action is Action.REPEAT:
        say(f"the call {report.message}; running it again")
        return status.AGAIN
    if action is Action.RESUME:
        if allocation.requeue():
            say(f"stopped ({report.cause.label}); the job goes back to the queue")
            return status.UNSETTLED
        events.end(call, report.cause, report.entry())
    return _draw_another(allocation, status.FAILURE_STORED)


def _most_telling(reports: dict[str, Report]) -> str:
    """The name of the report that best says why the attempt ended, or "" if none does."""
    stopped = sorted(name for name, report in reports.items() if report.cause == Cause.STOPPED)
    stopped.sort(key=lambda name: not reports[name].resumable)  # a group resumes if any bundle can
    # A rank that fails after another has saved and left has only lost its peer.
    # SIGTERM says less, because that is also how the others are ended after a failure.
    left = [name for name in stopped if reports[name].message != TERMINATED]
    return next((name for name in [*left, RankReports.FIRST, *stopped] if name in reports), "")


def _read_reports(assignment: Assignment) -> dict[str, bytes]:
    reports = assignment.reports

    def read_all() -> dict[str, bytes]:
        entries = reports.read()
        # These statuses come from a supervisor, which reports before it exits.
        expected = {status.DONE: assignment.ranks, status.UNSETTLED: 1}.get(assignment.status, 0)
        if len(entries) < expected:
            raise FileNotFoundError
        return entries

    with contextlib.suppress(FileNotFoundError):
        return files.once_visible(read_all)
    return reports.read()


def _store_values(
    assignment: Assignment, entries: dict[str, bytes], reports: dict[str, Report]
) -> None:
    payloads = [split(entries[str(rank)])[1] for rank in range(assignment.ranks)]
    report = reports["0"]._replace(
        seconds=max(report.seconds for report in reports.values()),
        cpu_seconds=sum(report.cpu_seconds for report in reports.values()),
        peak_memory=max(report.peak_memory for report in reports.values()),
    )
    assignment.events.end(assignment.call, Cause.COMPLETED, report.entry(join_ranks(payloads)))
    assignment.submission.discard_checkpoints(assignment.call)


def _start_of(assignment: Assignment) -> Report | None:
    with contextlib.suppress(FileNotFoundError):
        return assignment.events.report(f"start.{assignment.call}.{assignment.attempt}")
    return None


def _explain(allocation: Allocation, report: Report | None) -> Report:
    assignment = allocation.assignment
    start = _start_of(assignment)
    if not start:
        # Of several ranks' statuses srun gives the highest, which is that of those it killed.
        files.check_room(assignment.submission.events)
    if report is None:
        report = allocation.killed_report(has_started=bool(start))
        report = report._replace(number=assignment.number)
        if not start and allocation.exit_code >= 0:
            message = f"could not start: its launcher exited with status {assignment.status}"
            report = report._replace(cause=Cause.START_FAILURE, message=message)
        if start:
            seconds = max(0.0, report.started - start.started)
            report = report._replace(started=start.started, seconds=seconds)
        # It never got to say whether it can resume, but an earlier save does.
        can_resume = assignment.call in assignment.submission.calls_with_checkpoints()
        report = report._replace(
            resumable=can_resume or assignment.parameters["requeue_on_timeout"]
        )
    if assignment.is_cancelled():
        return report._replace(cause=Cause.CANCELLED, message="", traceback="")
    return allocation.with_true_cause(report, start.log[3] if start and start.log else 0)


def _draw_another(allocation: Allocation, otherwise: int) -> int:
    """Take on a call that a submit limit left without an allocation, if there is one."""
    assignment = allocation.assignment
    rest = assignment.events.part(REST) if assignment.may_draw else None
    if rest is None:
        return otherwise
    standing = allocation.standing if assignment.status else None
    if standing and standing.is_over:
        return otherwise
    pool = claims.Claims(assignment.submission, assignment.attempt, rest.start)
    cancelled = assignment.submission.cancellations(set())
    for calls in iter(lambda: pool.draw(lambda _remaining: 1), range(0)):
        if not any(calls.start in run for run in cancelled):
            break
    else:
        return otherwise
    claims.turn_to(assignment.submission, assignment.allocation, calls.start)
    assignment.events.claim_part(
        assignment.part._replace(
            kind=LATER, start=calls.start, stop=calls.stop, size=1, job=assignment.allocation
        )
    )
    is_stopping = standing and standing.cause
    is_requeued = (is_stopping or assignment.is_half_spent) and allocation.requeue()
    return status.UNSETTLED if is_requeued or is_stopping else status.AGAIN
