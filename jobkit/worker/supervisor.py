"""The supervisor: it hears the scheduler's signals, and outlives the runners that it forks.

scheduler --signals--> supervisor --leases, stop flags--> runners (users' code)
                           |      <--outcomes, exits-----
                           +--> the folder
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable

from jobkit.store.records import Cause, Report, split
from jobkit.store.submission import Submission
from jobkit.worker import context, job_clock, stops
from jobkit.worker.assignment import Assignment
from jobkit.worker.lease import Outcome
from jobkit.worker.output import say
from jobkit.worker.process import Runner

EXIT_HANDLERS_S = 30.0  # for a finished runner to close its files and upload its metrics
_UNWIND_S = 1.0  # for a function that has saved to run its `finally` blocks
_LAST_CHANCE_S = 3.0  # Slurm kills 5 s after SIGTERM at the least, and the requeue must come first
_CANCELLED_SAVE_S = 30.0  # what Slurm gives a job that it cancels, by default
_TICK_S = 0.02
_NUDGE_AGAIN_S = 0.25


class Supervisor:
    def __init__(self, assignment: Assignment) -> None:
        self.runners: list[Runner] = []
        self.stopping_since: float | None = None
        self.terminated_at: float | None = None
        self._assignment = assignment
        self._parameters = assignment.parameters
        self._parent = os.getppid()
        self._signals, self._wakeup = os.pipe()
        os.set_blocking(self._signals, False)
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        for number in (*stops.SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)  # the wakeup pipe says which
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def start_runner(
        self, prepare: Callable[[], None] = lambda: None, submission: Submission | None = None
    ) -> Runner:
        inherited = [self._signals, *(d for runner in self.runners for d in runner.descriptors)]
        self.runners.append(Runner(submission or self._assignment.submission, prepare, inherited))
        return self.runners[-1]

    def wait(self, timeout: float | None) -> list[tuple[Runner, Outcome]]:
        """Wait for anything to happen, and give the outcomes that have come."""
        if self.stopping_since is not None or any(r.cancelled_at for r in self.runners):
            timeout = _TICK_S
        pipes = [runner.reports for runner in self.runners if runner.may_report]
        select.select([self._signals, *pipes], [], [], timeout)
        self._hear_signals()
        outcomes = []
        for runner in self.runners:
            outcomes += [(runner, self.in_light_of_stop(runner, o)) for o in runner.collect()]
            if runner.is_alive and runner.cancelled_at:
                self._enforce_cancel(runner, runner.cancelled_at)
            elif runner.is_alive and runner.lease:
                self._enforce_stop(runner)
        self.runners = [runner for runner in self.runners if runner.is_alive]
        return outcomes

    def dismiss(self, patience: float) -> None:
        """Let the runners wind down, and end them and their children when that takes too long."""
        for runner in self.runners:
            runner.give(None)
        deadline = time.monotonic() + patience
        while self.runners:
            if self.terminated_at is not None:
                deadline = min(deadline, self.terminated_at + _UNWIND_S)
            if time.monotonic() > deadline:
                for runner in self.runners:
                    runner.kill(Cause.STOPPED)
            self.wait(_TICK_S)

    def in_light_of_stop(self, runner: Runner, outcome: Outcome) -> Outcome:
        """A failure that comes with a stop may well be the stop's doing, so it ends no call."""
        if outcome.cause in (Cause.COMPLETED, Cause.CANCELLED):
            return outcome
        if runner.cancelled_at and outcome.cause == Cause.STOPPED:
            report = Report.from_entry(outcome.entry)._replace(cause=Cause.CANCELLED)
            return Outcome(outcome.call, Cause.CANCELLED, report.entry())
        warned = self.stopping_since is not None and self._parameters["requeue_on_timeout"]
        if outcome.cause != Cause.STOPPED and not warned and self.terminated_at is None:
            return outcome
        report = Report.from_entry(outcome.entry)
        # A framework that handles signals also requeues, so nobody else does it on its behalf.
        resumable = report.resumable and self._parameters["handle_signals"]
        message = stops.TERMINATED if self.terminated_at is not None else ""
        if resumable and outcome.cause == Cause.CRASH and not runner.flags[context.SAVED]:
            say(f"this attempt was killed {stops.UNSAVED}")
        if runner.flags[context.DECLINED]:
            resumable, message = False, stops.DECLINED
        report = report._replace(
            cause=Cause.STOPPED,
            message=message,
            resumable=resumable,
            was_warned=self.stopping_since is not None,
        )
        return Outcome(outcome.call, Cause.STOPPED, report.entry(split(outcome.entry)[1]))

    def _hear_signals(self) -> None:
        numbers = b""
        with contextlib.suppress(BlockingIOError):
            numbers = os.read(self._signals, 4096)
        warnings = {stops.warning_signal(self._parameters), stops.user_signal(self._parameters)}
        for number in numbers:
            if number == signal.SIGTERM:
                self._terminate()
            elif number in warnings:
                self._warn()
            elif number in (signal.SIGUSR1, signal.SIGUSR2):
                self._send_all(number)

    def _warn(self) -> None:
        if self.stopping_since is None:
            self.stopping_since = time.monotonic()
            for runner in self.runners:
                runner.flags[context.STOP] = 1
            if stops.passes_warning_on(self._parameters):
                self._send_all(stops.user_signal(self._parameters))

    def _terminate(self) -> None:
        if self.terminated_at is not None:
            return
        self.terminated_at = time.monotonic()
        for runner in self.runners:
            runner.flags[context.TERMINATED] = 1
        if self._parameters["handle_signals"]:
            self._warn()
        else:
            self.stopping_since = self.stopping_since or self.terminated_at
            self._send_all(signal.SIGTERM)

    def _send_all(self, number: int) -> None:
        for runner in self.runners:
            runner.send(number)

    def _enforce_cancel(self, runner: Runner, since: float) -> None:
        is_saving = (
            runner.lease and runner.flags[context.RESUMABLE] and not runner.flags[context.SAVED]
        )
        if not is_saving or time.monotonic() > since + _CANCELLED_SAVE_S:
            runner.kill(Cause.CANCELLED)

    def _enforce_stop(self, runner: Runner) -> None:
        now = time.monotonic()
        if runner.flags[context.SAVED]:
            runner.saved_at = runner.saved_at or now
            if now > runner.saved_at + _UNWIND_S:
                runner.kill(Cause.STOPPED)
        elif self.stopping_since is None:
            return
        elif not runner.flags[context.RESUMABLE]:
            # It has nothing to save, so it may as well use its time. But if the warning has
            # killed a wrapper around this process, Slurm may have lost track of it.
            if self.terminated_at is not None or os.getppid() != self._parent:
                runner.kill(Cause.STOPPED)
        elif self._is_out_of_time(now):
            say("the call did not save within the notice, so it resumes from its last checkpoint")
            runner.kill(Cause.STOPPED)
        elif not runner.flags[context.NUDGED] and now >= runner.next_nudge:
            # On the heels of SIGTERM it may reach another thread, and leave the main one asleep.
            runner.next_nudge = now + _NUDGE_AGAIN_S
            runner.flags[context.STOP] = 1
            runner.send(stops.NUDGE)

    def _is_out_of_time(self, now: float) -> bool:
        """After any other stop Slurm requeues by itself, so a save may use every second."""
        if self.terminated_at is None or now < self.terminated_at + _LAST_CHANCE_S:
            return False
        assert self.stopping_since is not None
        deadline, lead = self._assignment.deadline, stops.lead_s(self._parameters)
        if deadline is None:
            return self.terminated_at - self.stopping_since >= lead
        return job_clock.now() > deadline - lead
