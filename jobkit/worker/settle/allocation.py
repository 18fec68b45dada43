"""The allocation that is being settled: what the scheduler says of it, and what can be done."""

from __future__ import annotations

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
from jobkit.worker.supervisor import TERMINATED

_WARNING_SLACK_S = 65  # Slurm may warn a minute early


class Allocation:
    def __init__(self, assignment: Assignment, backend: Backend) -> None:
        self.assignment = assignment
        self.backend = backend
        self.wanted_memory = 0  # in MB, once it has been requeued
        self._is_requeued = False

    @cached_property
    def standing(self) -> Standing:
        try:
            return self.backend.standing(self.assignment.allocation, self.assignment.restarts)
        except SchedulerError as error:
            say(f"could not ask the scheduler about this job: {error}")
            return Standing(is_known=False)

    def killed_report(self) -> Report:
        """For a round that left no word, from how its launcher exited."""
        code = self.assignment.status
        if code - 128 == stops.warning_signal(self.assignment.parameters):
            # The warning came before the supervisor could take it, so nothing had run yet.
            return self.assignment.report(Cause.REQUEUED)
        message = describe_exit(128 - code if 128 < code < 192 else code)
        return self.assignment.report(Cause.CRASH, message)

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
        kept = report.message == policy.DECLINED or cause == Cause.CRASH
        return report._replace(cause=cause, message=report.message if kept else "", traceback="")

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
        # Not the script's count, since an allocation may also grow in place.
        doublings = sum(other.cause == Cause.OUT_OF_MEMORY for other in earlier)
        part = assignment.part._replace(kind=LATER, start=call, stop=call + 1, size=1, job="")
        part = part._replace(more_memory=doublings)
        parameters = part.grown(assignment.submission.manifest.parameters)
        had_full_time = is_first or assignment.had_full_time(report)
        action, report = policy.decide(report, earlier, parameters, had_full_time=had_full_time)
        if action is not Action.END:
            events.stop(call, report)
        if action is Action.GROW:
            action = self._grow(policy.grow(part, report.cause), report.cause)
        if action is Action.END:
            events.end(call, report.cause, report.entry(payload))
        return action

    def _grow(self, larger: Part, cause: Cause) -> Action:
        submission = self.assignment.submission
        try:
            part = self.backend.start(submission, larger, [])
        except FailedSubmissionError as error:
            # A job's owner may raise its memory, though not its time limit.
            if isinstance(error, QueueFullError) and cause == Cause.OUT_OF_MEMORY:
                self.wanted_memory = larger.grown(submission.manifest.parameters)["mem"]
                return Action.RESUME
            say(f"could not run the call again with more: {error}")
            return Action.END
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
            restart = Restart(standing.is_ending, after, self.wanted_memory)
            self.backend.requeue(self.assignment.allocation, restart)
        except SchedulerError as error:
            say(f"could not requeue: {error}")
            return False
        self._is_requeued = True
        return True
