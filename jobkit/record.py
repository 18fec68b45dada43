"""What the folder holds about one call, read on demand."""

from __future__ import annotations

import contextlib
import os
import re
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from jobkit import failures
from jobkit.errors import UncompletedJobError, UnreadableResultError
from jobkit.previews import describe_call
from jobkit.store import logs
from jobkit.store.ledger import Ledger
from jobkit.store.records import LATER, Cause, Part, Report
from jobkit.worker.loading import load, split_ranks
from jobkit.worker.policy import grown_by
from jobkit.worker.status import UNSETTLED

# How a supervisor asks to be settled, which says nothing about the call.
_OWN_EXIT = re.compile(rf"^srun: error: .*: Exited with exit code {UNSETTLED}$\n?", re.MULTILINE)


class Attempt(NamedTuple):
    """One run of a call. Its times are by its node's clock."""

    node: str
    start: datetime
    end: datetime | None  # unknown while it runs, or if it was killed without a word
    cause: str  # such as "completed", "timeout" or "preempted"; "running" until it ends


class LogRange(NamedTuple):
    path: str
    start: int = 0
    stop: int | None = None


class Record(NamedTuple):
    ledger: Ledger
    call: int

    @property
    def job_id(self) -> str:
        return self.ledger.job_id(self.call)

    @property
    def subject(self) -> str:
        with contextlib.suppress(OSError):
            (preview,) = self.ledger.submission.previews(range(self.call, self.call + 1))
            return f"Job {self.job_id} ({describe_call(*preview)})"
        return f"Job {self.job_id}"

    def attempts(self) -> list[Attempt]:
        attempts = []
        for report in self.ledger.attempts(self.call):
            start = datetime.fromtimestamp(report.started).astimezone()
            end = (
                start + timedelta(seconds=report.seconds)
                if report.cause and report.seconds
                else None
            )
            cause = report.cause or Cause(self.ledger.causes[self.call])
            attempts.append(Attempt(report.node, start, end, cause.label if cause else "running"))
        return attempts

    def log_ranges(self, rank: int, stream: str) -> list[LogRange]:
        """Where the call's output lies. Packed calls share files, and have a range of each."""
        submission = self.ledger.submission
        if "workers" not in submission.manifest.parameters:
            return [LogRange(submission.log(self.job_id, rank, stream))]
        ranges = []
        for report in self.ledger.attempts(self.call):
            if report.log and report.log[0]:
                name, *offsets = report.log
                start, stop = offsets[:2] if submission.stream(stream) == "out" else offsets[2:]
                path = submission.shared_log(str(name), stream)
                ranges.append(LogRange(path, int(start), None if stop == -1 else int(stop)))
        if self.ledger.allocation(self.call):
            ranges.append(LogRange(submission.log(self.job_id, rank, stream)))
        return ranges

    def log(self, ranks: list[int], stream: str, last_lines: int | None = None) -> str | None:
        """`last_lines` is for each rank's log, and for each attempt of a packed call."""
        parts = [part for rank in ranks for part in self.log_ranges(rank, stream)]
        if last_lines is not None:
            parts = [_last_lines(part, last_lines) for part in parts]
        texts = [logs.read_log(*part) for part in parts]
        found = [text for text in texts if text is not None]
        whole = [text + "\n" * (text[-1:] not in "\n") for text in found[:-1]]
        return "".join([*whole, found[-1]]) if found else None

    def values(self) -> list[Any]:
        """The value of each rank."""
        submission = self.ledger.submission
        try:
            payloads = split_ranks(submission, self.ledger.payload(self.call))
            return [load(submission, payload) for payload in payloads]
        except Exception as error:
            raise UnreadableResultError(
                f"{self.subject} completed, but its value cannot be loaded here: {error!r}"
            ) from error

    def value(self) -> Any:
        values = self.values()
        return values[0] if len(values) == 1 else values

    def explanation(self) -> str:
        """What happened to a failed call, what to do about it, and the evidence."""
        manifest, report = self.ledger.submission.manifest, self.ledger.outcome(self.call)
        lines = [
            failures.headline(self.subject, report, manifest),
            failures.advice(report, self._last_parameters()),
            self._evidence(report),
        ]
        return "\n".join(filter(None, lines))

    def error(self, original: BaseException | None = None) -> UncompletedJobError:
        report = self.ledger.outcome(self.call)
        if original is None and report.cause == Cause.EXCEPTION:
            with contextlib.suppress(Exception):  # the text still says it all
                original = load(self.ledger.submission, self.ledger.payload(self.call))
        return failures.build_error(report.cause, self.explanation(), original)

    def _last_parameters(self) -> dict[str, Any]:
        """With the memory that the call had grown to by its last attempt."""
        parameters = self.ledger.submission.manifest.parameters
        earlier = self.ledger.attempts(self.call)[:-1] if "max_mem" in parameters else []
        return grown_by(Part(LATER, self.call, self.call + 1), earlier).grown(parameters)

    def _evidence(self, report: Report) -> str:
        submission = self.ledger.submission
        own = [self.log_ranges(report.telling_rank, stream)[-1:] for stream in ("err", "out")]
        if report.traceback:
            return "".join([report.traceback, *(f"Log: {log.path}" for log in own[0])])
        if report.cause == Cause.DEPENDENCY or not os.path.isdir(submission.path):
            return ""
        # What went wrong before or around the call is in its allocation's log.
        allocation = report.allocation or self.ledger.allocation(self.call)
        around = [LogRange(submission.log(allocation, 0, s)) for s in ("err", "out") if allocation]
        candidates = [*own[0], *own[1], *around]
        for log in candidates:
            if tail := _OWN_EXIT.sub("", logs.read_tail(*log)).strip():
                return f"The end of {log.path}:\n{tail}"
        if any(logs.read_log(log.path, 0, 0) is not None for log in candidates):
            return "Its log is empty."
        if report.cause in (Cause.START_FAILURE, Cause.LOST) and allocation:
            return (
                f"No log was produced. Most likely the node cannot see or write to "
                f"{submission.root}: use a folder on a shared file system."
            )
        return "No log was produced, because it never started." if not report.attempt else ""


def _last_lines(log: LogRange, count: int) -> LogRange:
    """Those of the call, without what srun adds after a failure."""
    start = logs.start_of_last_lines(*log, 1)
    if _OWN_EXIT.fullmatch(logs.read_log(log.path, start, log.stop) or ""):
        log = log._replace(stop=start)
    return log._replace(start=logs.start_of_last_lines(*log, count))
