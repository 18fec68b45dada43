"""Settling a packed worker's round: hand back what it held, and what lost workers held."""

from __future__ import annotations

import contextlib

from jobkit.backend import Watched
from jobkit.errors import SchedulerError
from jobkit.store import ranges
from jobkit.store.claims import Claims
from jobkit.store.ledger import Ledger
from jobkit.store.ranks import RankReports
from jobkit.store.records import Cause, Report
from jobkit.worker import policy, status
from jobkit.worker.policy import Action
from jobkit.worker.settle.allocation import Allocation

_KILLS = (Cause.OUT_OF_MEMORY, Cause.CRASH)


def settle_packed(allocation: Allocation) -> int:
    assignment = allocation.assignment
    ledger = Ledger(assignment.submission).refresh()
    own = ledger.journals.get(assignment.attempt)
    # A worker whose very start outlasts its time limit would only do so again.
    hopeless = (None,) if assignment.round else (None, Cause.TIMEOUT)
    if own is None and allocation.standing.cause in hopeless:
        return _give_up(allocation)
    if own:
        _close(allocation, ledger, assignment.attempt)
    if ledger.is_complete:
        return status.DONE
    for attempt in _lost(allocation, ledger):
        _close(allocation, ledger, attempt)
    if not _has_work_left(allocation, ledger):
        return status.DONE
    was_warned = own and own.last and own.last["was_warned"]
    if was_warned or allocation.standing.cause or allocation.wanted:
        allocation.requeue()
        return status.UNSETTLED
    # A worker that is killed before it gets anywhere would only be killed again.
    return status.AGAIN if own and own.has_progress else _give_up(allocation)


def _give_up(allocation: Allocation) -> int:
    assignment = allocation.assignment
    failure = assignment.reports.read()
    if failure:  # it would be the same on every worker
        assignment.events.abandon(Report.from_entry(failure[RankReports.FIRST]))
        return status.FAILURE_STORED
    return assignment.status or 1


def _close(allocation: Allocation, ledger: Ledger, attempt: str) -> None:
    assignment, view = allocation.assignment, ledger.journals[attempt]
    is_own = attempt == assignment.attempt
    if view.last:
        left = list(ranges.from_json(view.last["left"]))
        unsettled = {call: Report.from_fields(fields) for call, fields in view.last["unsettled"]}
    else:
        killed = allocation.killed_report(has_started=is_own)
        unsettled = {
            call: report._replace(
                cause=killed.cause,
                message=killed.message,
                was_warned=killed.was_warned,
                seconds=killed.started - report.started if is_own else 0,
            )
            for call, report in view.running.items()
        }
        held = Claims(assignment.submission, attempt).held_by(attempt)
        left = [call for call in held if call not in unsettled and not ledger.allocation(call)]
    for call, report in unsettled.items():
        if ledger.causes[call] or ledger.allocation(call):
            continue
        if is_own:
            report = allocation.with_true_cause(report, view.log_offset)
        if report.cause == Cause.CANCELLED or not (is_own or report.cause == Cause.OUT_OF_MEMORY):
            # It is the worker that was cancelled or lost. The call itself is still wanted.
            report = report._replace(cause=Cause.REQUEUED if view.last else Cause.NODE_FAILURE)
        elif len(unsettled) > 1 and report.cause in _KILLS and not view.last:
            # The whole worker was killed, and any of its calls may be why.
            report = report._replace(cause=Cause.REQUEUED, message=policy.SUSPECTED)
        if allocation.conclude(call, report, is_first=False) in (Action.RESUME, Action.REPEAT):
            left.append(call)
    assignment.events.close(attempt, sorted(call for call in left if not ledger.causes[call]))
    ledger.refresh()


def _lost(allocation: Allocation, ledger: Ledger) -> list[str]:
    """Workers that are over, and that nobody has closed."""
    assignment = allocation.assignment
    unclosed = {
        attempt: attempt.split(".")[0] for attempt in ledger.journals.keys() - ledger.closed
    }
    over = {assignment.allocation}
    if others := set(unclosed.values()) - over:
        with contextlib.suppress(SchedulerError):
            watched = dict.fromkeys(others, Watched.of(assignment.submission))
            answers = allocation.backend.poll(watched, thorough=True)
            over |= {name for name, answer in answers.items() if not answer.may_be_running}
    # They may have written more, or closed themselves, while the scheduler was being asked.
    ledger.refresh()
    return [a for a, owner in unclosed.items() if owner in over and a not in ledger.closed]


def _has_work_left(allocation: Allocation, ledger: Ledger) -> bool:
    claims = Claims(ledger.submission, allocation.assignment.attempt)
    handed_back = (ledger.events.left_by(attempt) for attempt in ledger.closed - claims.adopted())
    if any(not ledger.causes[call] for calls in handed_back for call in calls):
        return True
    return not all(ledger.causes[claims.frontier() :])
