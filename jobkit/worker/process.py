"""A supervisor's handle on one runner."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import mmap
import os
import pickle
import signal
import time
from collections.abc import Callable

from jobkit.processes import describe_exit
from jobkit.store import logs
from jobkit.store.records import Cause, Report
from jobkit.store.submission import Submission
from jobkit.worker import context, runner, stops
from jobkit.worker.execution import usage
from jobkit.worker.lease import MESSAGE, NO_CALL, POSITION, Lease, Outcome
from jobkit.worker.memory import oom_kills


class Runner:
    def __init__(
        self, submission: Submission, prepare: Callable[[], None], inherited: list[int]
    ) -> None:
        """Fork a runner, which closes the `inherited` descriptors and then calls `prepare`."""
        self.submission = submission
        self.flags = context.new_flags()
        self.lease: Lease | None = None
        self.unrun = range(0)  # what is left of the lease
        self.is_alive = True
        self.may_report = True  # until its pipe closes, which is then always ready to read
        self.saved_at: float | None = None
        self.cancelled_at: float | None = None
        self.next_nudge = 0.0
        self._at = mmap.mmap(-1, POSITION.size)
        POSITION.pack_into(self._at, 0, NO_CALL, 0, 0, 0)
        self._received = bytearray()
        self._killed_for: Cause | None = None
        self._oom_kills = oom_kills()
        leases, self._leases = os.pipe()
        self.reports, reports = os.pipe()
        lifeline, self._lifeline = os.pipe()
        gc.freeze()  # so that the child's collections leave the parent's pages shared
        # A signal in the gap would reach the supervisor's handlers in the child.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*stops.SIGNALS, signal.SIGCHLD})
        self.pid = os.fork()
        if not self.pid:
            try:
                for descriptor in inherited + self.descriptors:
                    os.close(descriptor)
                _die_with_parent(lifeline)
                prepare()
                with open(leases, "rb") as inbox, open(reports, "wb") as outbox:
                    runner.serve(submission, inbox, outbox, self.flags, self._at)
            except BaseException:
                import traceback

                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for descriptor in (leases, reports, lifeline):
            os.close(descriptor)
        os.set_blocking(self.reports, False)

    @property
    def descriptors(self) -> list[int]:
        return [self._leases, self.reports, self._lifeline]

    @property
    def is_fit(self) -> bool:
        """Whether it can take another lease."""
        return self.is_alive and not (self._killed_for or self.cancelled_at)

    def give(self, lease: Lease | None) -> None:
        """Hand over calls to run, or None to let the runner end."""
        self.lease, self.unrun = lease, lease.calls if lease else range(0)
        with contextlib.suppress(BrokenPipeError):  # `collect` will find that it has died
            os.write(self._leases, pickle.dumps(lease))

    def send(self, number: int) -> None:
        os.kill(self.pid, number)

    def cancel(self) -> None:
        """End the running call, after it has saved if it can."""
        if self.cancelled_at is None:
            self.cancelled_at = time.monotonic()
            self.flags[context.STOP] = 1
            self.send(stops.NUDGE)

    def kill(self, cause: Cause) -> None:
        """End the runner and all that it started. Its call, if it has one, ends with `cause`."""
        self._killed_for = self._killed_for or cause
        self._kill_group()
        if self.is_alive:
            self.send(signal.SIGKILL)

    def running(self) -> tuple[int, Report] | None:
        """The call that runs now, and its report so far."""
        call, started, out, err = POSITION.unpack_from(self._at)
        return (
            (call, self._report(started, out, err)) if self.lease and call in self.unrun else None
        )

    def collect(self) -> list[Outcome]:
        """Outcomes since the last look, including that of a call that took its runner with it."""
        pid, how, used = os.wait4(self.pid, os.WNOHANG)
        outcomes = self._read()
        if pid:
            self.is_alive = False
            self._kill_group()
            for descriptor in self.descriptors:
                os.close(descriptor)
            if self.lease and self.unrun:
                outcomes += self._last_words(os.waitstatus_to_exitcode(how), *usage(used))
            self.lease = None
        return outcomes

    def _read(self) -> list[Outcome]:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.reports, 1 << 16):
                self._received += data
            self.may_report = False
        outcomes, start = [], 0
        while start + MESSAGE.size <= len(self._received):
            call, cause, size = MESSAGE.unpack_from(self._received, start)
            end = start + MESSAGE.size + size
            if end > len(self._received):
                break
            if cause:
                outcomes.append(
                    Outcome(call, Cause(cause), bytes(self._received[end - size : end]))
                )
                self.unrun = self.unrun[1:]
            else:
                self.lease = None
            start = end
        del self._received[:start]
        return outcomes

    def _last_words(self, code: int, cpu: float, peak: int) -> list[Outcome]:
        running = self.running()
        assert self.lease
        if not running and self._killed_for and self.lease.shared_log:
            return []  # between two packed calls, so neither is to blame
        call, report = running or (self.unrun.start, self._report(time.time(), 0, 0))
        self.unrun = self.unrun[1:]
        cause, message = self._cause_of_death(code)
        if report.log:
            name, out, _, err, _ = report.log
            ends = [logs.log_size(self.submission.shared_log(name, s)) for s in ("out", "err")]
            report = report._replace(log=(name, out, ends[0], err, ends[1]))
        report = report._replace(cause=cause, message=message, cpu_seconds=cpu, peak_memory=peak)
        return [Outcome(call, cause, report.entry())]

    def _cause_of_death(self, code: int) -> tuple[Cause, str]:
        if self._killed_for:
            return self._killed_for, ""
        if code == -signal.SIGKILL and oom_kills() > self._oom_kills:
            return Cause.OUT_OF_MEMORY, ""
        return Cause.CRASH, describe_exit(code)

    def _report(self, started: float, out: int, err: int) -> Report:
        assert self.lease
        lease = self.lease
        return Report(
            *(Cause.NONE, lease.attempt, os.uname().nodename, started, time.time() - started),
            log=(lease.shared_log, out, -1, err, -1) if lease.shared_log else None,
            rank=lease.rank,
            number=lease.number,
            resumable=bool(self.flags[context.RESUMABLE]),
        )

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


def _die_with_parent(lifeline: int) -> None:
    """Lead a process group that the kernel ends when the supervisor's end of the pipe closes."""
    os.setpgid(0, 0)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
