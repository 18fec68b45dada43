"""Supervising many calls in one allocation, several at a time, in runners that persist."""

from __future__ import annotations

import time
from collections import deque

from jobkit.placement.budget import Grant
from jobkit.store import ranges
from jobkit.store.journal import Journal
from jobkit.store.logs import log_size
from jobkit.store.records import Cause, Report
from jobkit.worker import context, output, policy, slots, status
from jobkit.worker.assignment import Assignment
from jobkit.worker.backlog import Backlog
from jobkit.worker.lease import Lease, Outcome
from jobkit.worker.process import Runner
from jobkit.worker.supervisor import EXIT_HANDLERS_S, Supervisor

_LEASE_S = 0.01  # of work handed to a runner at once
_CLAIM_S = 0.5  # of work claimed from the folder at once
_GATHER_S = 0.001  # waking for each of many quick calls would cost more than they do
_FLUSH_S = 0.02
_CHORES_S = 0.5
# A stop's signal may kill the function's children just before it reaches the supervisor.
_DOUBT_S = 0.1


class PackedWorker:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._submission = assignment.submission
        self._supervisor = Supervisor(assignment)
        self._journal = Journal(assignment.events, assignment.attempt, log_size(assignment.log))
        self._backlog = Backlog(assignment)
        self._grants = slots.divide(assignment.parameters)
        self._runners: dict[int, Runner] = {}  # by slot
        self._doubtful: deque[tuple[float, Runner, Outcome]] = deque()
        self._unsettled: list[tuple[int, Report]] = []
        self._completed: set[int] = set()
        self._rate = 0.0  # calls a second, in one runner, of late
        self._leased_at: dict[int, tuple[float, Lease]] = {}

    def run(self) -> int:
        flush_at = chores_at = active_at = time.monotonic()
        while self._keep_busy() or self._doubtful:
            if self._rate > 1 / _GATHER_S:
                time.sleep(_GATHER_S)
            is_quiet = time.monotonic() > active_at + _CHORES_S
            outcomes = self._supervisor.wait(_CHORES_S if is_quiet else _FLUSH_S)
            now = time.monotonic()
            for runner, outcome in outcomes:
                active_at = now
                self._backlog.suspects.discard(outcome.call)
                if outcome.cause == Cause.COMPLETED:
                    self._journal.add(*outcome)
                    self._completed.add(outcome.call)
                else:
                    self._doubtful.append((now + _DOUBT_S, runner, outcome))
            while self._doubtful and self._doubtful[0][0] <= now:
                self._handle_failure(
                    self._supervisor.in_light_of_stop(*self._doubtful.popleft()[1:])
                )
            if now >= flush_at:
                flush_at = now + _FLUSH_S
                self._journal.flush(dict(filter(None, map(Runner.running, self._runners.values()))))
            if now >= chores_at:
                chores_at = now + _CHORES_S
                self._do_chores()
        self._journal.close(
            left=ranges.to_json(self._backlog.held()),
            unsettled=self._unsettled,
            was_warned=self._supervisor.stopping_since is not None,
        )
        self._do_chores()
        self._supervisor.dismiss(EXIT_HANDLERS_S)
        return status.DONE

    def _keep_busy(self) -> bool:
        """Give calls to every idle slot, and say whether any runs."""
        idle = [slot for slot in range(len(self._grants)) if self._is_idle(slot)]
        for slot in idle:
            self._take_back(slot)
        if self._supervisor.stopping_since is None:
            for slot in idle:
                if not (self._backlog.suspects and any(r.lease for r in self._runners.values())):
                    self._give_work(slot)
        return any(runner.lease for runner in self._runners.values())

    def _is_idle(self, slot: int) -> bool:
        return slot not in self._runners or not self._runners[slot].lease

    def _take_back(self, slot: int) -> None:
        if slot not in self._leased_at:
            return
        runner, (leased_at, lease) = self._runners[slot], self._leased_at.pop(slot)
        self._rate = (len(lease.calls) - len(runner.unrun)) / (time.monotonic() - leased_at)
        self._backlog.put_back(runner.unrun, lease.number)
        if runner.is_alive and runner.flags[context.SAVED]:
            runner.kill(Cause.STOPPED)  # a stop unwound it from wherever it was

    def _give_work(self, slot: int) -> None:
        to_draw = int(self._rate * _CLAIM_S * len(self._grants))
        work = self._backlog.take(max(1, int(self._rate * _LEASE_S)), to_draw)
        if work is None:
            return
        calls, number = work
        grant, log = self._grants[slot], f"{self._assignment.element}.{slot}"
        if slot not in self._runners or not self._runners[slot].is_fit:
            self._runners[slot] = self._supervisor.start_runner(lambda: self._prepare(grant, log))
        lease = Lease(
            self._submission.path,
            calls,
            f"{self._assignment.attempt}-{number}",
            self._assignment.allocation,
            number,
            deadline=self._assignment.deadline,
            shared_log=log,
            resources=grant.resources.amounts(),
        )
        self._leased_at[slot] = (time.monotonic(), lease)
        self._runners[slot].give(lease)

    def _prepare(self, grant: Grant, log: str) -> None:
        slots.confine_to(grant)
        output.redirect(*(self._submission.shared_log(log, stream) for stream in ("out", "err")))

    def _handle_failure(self, outcome: Outcome) -> None:
        if outcome.cause == Cause.CANCELLED and not self._backlog.is_cancelled(outcome.call):
            # Its runner moved on to it just as the call before was being cancelled.
            self._backlog.put_back(range(outcome.call, outcome.call + 1), 0)
            return
        if outcome.cause in (Cause.EXCEPTION, Cause.DEPENDENCY, Cause.CANCELLED):
            self._journal.add(*outcome)
            return
        call, report = outcome.call, Report.from_entry(outcome.entry)
        if outcome.cause == Cause.STOPPED and self._supervisor.stopping_since is not None:
            self._unsettled.append((call, report))
            return
        if outcome.cause == Cause.STOPPED:
            report = report._replace(cause=Cause.REQUEUED)  # at its own request
        events = self._assignment.events
        earlier = events.earlier(call, report.attempt) if report.number else []
        action, report = policy.decide(report, earlier, self._assignment.parameters)
        if action is policy.Action.END:
            self._journal.add(call, report.cause, report.entry())
        elif action is policy.Action.GROW:
            self._unsettled.append((call, report))
        else:
            events.stop(call, report)
            self._backlog.put_back(range(call, call + 1), report.number + 1)

    def _do_chores(self) -> None:
        self._backlog.read_cancellations()
        for runner in self._runners.values():
            if (running := runner.running()) and self._backlog.is_cancelled(running[0]):
                runner.cancel()
        if self._completed:
            for call in self._completed.intersection(self._submission.calls_with_checkpoints()):
                self._submission.discard_checkpoints(call)
            self._completed.clear()
