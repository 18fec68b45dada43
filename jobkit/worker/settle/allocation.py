"""The allocation that is being settled: what the scheduler says of it, and what can be done."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from jobkit.backend import Backend, Restart, Standing
from jobkit.errors import FailedSubmissionError, QueueFullError, SchedulerError
from jobkit.processes import describe_exit
from jobkit.slurm.log_causes import cause_in_log
from jobkit.store.records import LATER, Cause, Part, Report
from jobkit.worker import policy, stops
from jobkit.worker.assignment import Assignment
from jobkit.worker.output import say
from jobkit.worker.policy import Action
from jobkit.worker.stops import DECLINED, TERMINATED

_WARNING_SLACK_S = 65  # Slurm may warn a minute early
_SHORT_OF = {Cause.OUT_OF_MEMORY: "mem", Cause.TIMEOUT: "time"}


class Allocation:
    def __init__(self, assignment: Assignment, backend: Backend) -> None:
        self.assignment = assignment
        self.backend = backend
        self.wanted: dict[str, int] = {}  # the "mem" and "time" to have once it is requeued
        self._is_requeued = False

    @cached_property
    def standing(self) -> Standing:
        try:
            return self.backend.standing(self.assignment.allocation, self.assignment.restarts)
        except SchedulerError as error:
            say(f"could not ask the scheduler about this job: {error}")
            return Standing(is_known=False)

    @property
    def exit_code(self) -> int:
        """How the round's launcher ended: its exit status, or its negated signal."""
        status = self.assignment.status
        return 128 - status if 128 < status < 192 else status

    def killed_report(self, *, has_started: bool) -> Report:
        """For a round that left no word, from how its launcher exited."""
        report = self.assignment.report(Cause.CRASH)._replace(was_warned=True)
        if self.exit_code != -stops.warning_signal(self.assignment.parameters):
            return report._replace(message=describe_exit(self.exit_code))
        if not has_started:  # the warning came before the supervisor could take it
            return report._replace(cause=Cause.REQUEUED)
        say("the time warning killed the command in python=, which must `exec` its Python")
        return report._replace(cause=Cause.STOPPED)

    def with_true_cause(self, report: Report, log_offset: int) -> Report:
        """Signals carry no cause, so it comes from the scheduler, and never from elapsed time."""
        logged = cause_in_log(self.assignment.log, log_offset)
        cause = self.standing.cause
        if report.cause == Cause.OUT_OF_MEMORY:
            return report
        if cause == Cause.REQUEUED and logged in (Cause.PREEMPTED, Cause.NODE_FAILURE):
            cause = logged
        elif cause == Cause.PREEMPTED and self.standing.is_over and logged != Cause.PREEMPTED:
            cause = Cause.CANCELLED  # during its grace time
        elif not cause and report.cause == Cause.CRASH and logged == Cause.OUT_OF_MEMORY:
            cause = Cause.OUT_OF_MEMORY
        elif not cause and report.cause == Cause.STOPPED:
            cause = self._cause_of_warning(report, logged)
        if not cause:
            return report
        kept = report.message == DECLINED or cause == Cause.CRASH
        return report._replace(
            cause=cause,
            message=report.message if kept else "",
            traceback="",
            was_warned=report.was_warned or bool(self.standing.cause),
        )

    def _cause_of_warning(self, report: Report, logged: Cause | None) -> Cause:
        if logged == Cause.OUT_OF_MEMORY:
            return logged
        if not self.standing.is_known:
            return logged or Cause.REQUEUED
        if report.message == TERMINATED and not report.resumable:
            return Cause.CRASH
        near_s = stops.lead_s(self.assignment.parameters) + _WARNING_SLACK_S
        is_warning = report.was_warned and report.message != TERMINATED
        return (
            Cause.TIMEOUT if is_warning and self.standing.seconds_left <= near_s else Cause.REQUEUED
        )

    def conclude(
        self, call: int, report: Report, payload: bytes = b"", *, is_first: bool
    ) -> Action:
        """Decide what follows an attempt, record it, and give it. Requeueing is left to do.

        `is_first` says that the attempt is known to have had the allocation's whole time.
        """
        assignment, events = self.assignment, self.assignment.events
        earlier = events.earlier(call, report.attempt)
        part = assignment.part._replace(kind=LATER, start=call, stop=call + 1, size=1, job="")
        # Not the script's doublings, since an allocation may also grow in place.
        due = policy.grown_by(part, earlier)
        parameters = due.grown(assignment.submission.manifest.parameters)
        if due.level and _SHORT_OF.get(report.cause) in self._lacks(due):
            action, decided = policy.decide_ungrown(report, earlier, due.level)
        else:
            in_full = is_first or assignment.had_full_time(report)
            action, decided = policy.decide(report, earlier, parameters, had_full_time=in_full)
        if action is not Action.END:
            events.stop(call, decided)
        if action is Action.GROW:
            try:
                action = self._grow(policy.grown_by(part, [*earlier, decided]), report.cause)
            except (FailedSubmissionError, SchedulerError) as error:
                action, decided = policy.without_more(report, str(error))
        if action is Action.END:
            events.end(call, decided.cause, decided.entry(payload))
        return action

    def _lacks(self, due: Part) -> dict[str, int]:
        """The "mem" and "time" that a call has grown to, and this allocation has not.

        A worker that goes to grow in place hands its calls back, and any other may take them up.
        """
        asked = self.assignment.parameters
        needed = due.grown(self.assignment.submission.manifest.parameters)
        granted = {"mem": self.standing.memory, "time": self.standing.minutes}
        return {
            name: math.ceil(needed[name])
            for name in granted
            if needed.get(name, 0) > max(asked.get(name, 0), granted[name])
        }

    def _grow(self, larger: Part, cause: Cause) -> Action:
        submission = self.assignment.submission
        try:
            part = self.backend.start(submission, larger, [])
        except QueueFullError:
            # This job keeps its place in the queue, and its owner may enlarge it while it waits.
            for name, amount in self._lacks(larger).items():
                self.wanted[name] = max(amount, self.wanted.get(name, 0))
            return Action.RESUME
        self.assignment.events.claim_part(part)
        say(f"{cause.label}: the call runs again, with more, as job {part.job}")
        return Action.GROW

    def requeue(self, after: Sequence[str] = ()) -> bool:
        """Have this allocation start again, once, and say whether it will."""
        standing = self.standing
        if self._is_requeued or standing.is_requeued:
            return True
        if standing.is_over:
            return False
        try:
            memory, minutes = self.wanted.get("mem", 0), self.wanted.get("time", 0)
            restart = Restart(standing.is_ending, after, memory, minutes)
            self.backend.requeue(self.assignment.allocation, restart)
        except SchedulerError as error:
            say(f"could not requeue: {error}")
            return False
        self._is_requeued = True
        return True
