"""The state of one submission's calls, from the folder's evidence and the scheduler's answers."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from jobkit.backend import GONE, UNKNOWN, Answer, Backend, Watched, backend_for
from jobkit.errors import SchedulerError
from jobkit.processes import is_alive
from jobkit.slurm.log_causes import cause_in_log
from jobkit.store import files, logs
from jobkit.store.ledger import Ledger
from jobkit.store.records import LATER, OWN, REFUSED, REST, WORKERS, Cause, Part, Report
from jobkit.store.submission import Submission
from jobkit.verdicts import promises_outcome, verdict

FINAL_STATES = {
    Cause.COMPLETED: "COMPLETED",
    Cause.TIMEOUT: "TIMEOUT",
    Cause.OUT_OF_MEMORY: "OUT_OF_MEMORY",
    Cause.CANCELLED: "CANCELLED",
    Cause.NODE_FAILURE: "NODE_FAIL",
    Cause.PREEMPTED: "PREEMPTED",
}
_UNLISTED_S = 5.0  # an id must stay unknown for this long, since a new one may not be listed yet
_FAR_CLIENT_S = 300.0  # for a client on another host, which may still be waiting for sbatch


def final_state(cause: int) -> str:
    return FINAL_STATES.get(Cause(cause), "FAILED")


class Tracker:
    """Not thread-safe: in a client, the watcher guards it."""

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.ledger = Ledger(submission)
        self.answers: dict[str, Answer] = {}
        self.is_fresh = False  # this process has just submitted it
        self._ended_since: dict[str, float] = {}
        self._opened_at = time.monotonic()
        self._backend = backend_for(submission.manifest.backend, submission.manifest.site)

    @property
    def backend(self) -> Backend:
        """Given several clusters to choose from, only the receipt says which took the job."""
        manifest, first = self.submission.manifest, self.ledger.parts.get("0.0")
        if first and first.site and first.site != manifest.site:
            return backend_for(manifest.backend, first.site)
        return self._backend

    def look(self) -> None:
        """Read the folder."""
        try:
            self.ledger.refresh()
        except FileNotFoundError:
            if not os.path.isdir(self.submission.events):
                self._lose(f"cannot be followed: {self.submission.path} was deleted or moved")
        except (ValueError, TypeError) as error:
            self._lose(
                f"cannot be followed: a record in {self.submission.path} is damaged ({error})"
            )
        except OSError:
            return  # a file server that is away for now has ended nothing
        # What the folder has just shown is newer than what the scheduler last said.
        while self.ledger.stirred:
            self.answers.pop(self.ledger.allocation(self.ledger.stirred.pop()) or "", None)

    def _lose(self, message: str) -> None:
        self.ledger.conclude(self.ledger.live(), Report(Cause.LOST, message=message))

    def state(self, call: int) -> str:
        if cause := self.ledger.causes[call]:
            return final_state(cause)
        allocation = self.ledger.allocation(call)
        answer = self.answers.get(allocation or "")
        if answer and answer.has_ended:
            return UNKNOWN if answer.state == GONE else "COMPLETING"
        if answer:
            return answer.state
        if self.ledger.is_running(call):
            return "RUNNING"
        is_undrawn = not allocation and call < self.ledger.accounted_for
        is_task = "pool" in self.submission.manifest.parameters
        is_queued = self.is_fresh or is_undrawn or is_task or self.ledger.has_started(call)
        return "PENDING" if is_queued else UNKNOWN

    def count_live(self, calls: range) -> Counter[str]:
        """The states of those of `calls` that have no outcome."""
        ledger = self.ledger
        if "workers" not in self.submission.manifest.parameters or not ledger.parts:
            return Counter(self.state(call) for call in calls if not ledger.causes[call])
        # Packed calls come by the million, and all but a few are simply waiting.
        few = {call for view in ledger.journals.values() for call in view.running}
        few |= {part.start for part in ledger.parts.values() if part.kind == LATER}
        counts = Counter(self.state(c) for c in few if c in calls and not ledger.causes[c])
        counts["PENDING"] += ledger.causes.count(0, calls.start, calls.stop) - counts.total()
        return +counts

    def answer(self, call: int) -> Answer | None:
        """The last word on the call's allocation, or on one that may yet draw it."""
        names = (
            [self.ledger.allocation(call) or ""] if self.ledger.part_of(call) else self._drawers()
        )
        answers = [self.answers[name] for name in names if name in self.answers]
        return min(answers, key=lambda a: (a.has_ended, a.state == "PENDING"), default=None)

    def watched(self) -> dict[str, Watched]:
        """The allocations on which some live call depends."""
        if self.ledger.is_complete:
            return {}
        names = [*self._drawers(), *(allocation for _, allocation in self._live_with_allocation())]
        return dict.fromkeys(names, Watched.of(self.submission))

    def holders(self, calls: Iterable[int]) -> list[str]:
        """The allocations that must end before all of these calls can have."""
        own = {self.ledger.allocation(call) for call in calls if not self.ledger.causes[call]}
        names = [name for name in own if name] + (self._drawers() if None in own else [])
        return [name for name in names if not self._has_ended(name)]

    def _has_ended(self, allocation: str) -> bool:
        return allocation in self.answers and self.answers[allocation].has_ended

    def _drawers(self) -> list[str]:
        parts = list(self.ledger.parts.values())
        kind = OWN if REST in self.ledger.parts else WORKERS
        return [name for part in parts if part.kind == kind for name in part.allocations()]

    def _live_with_allocation(self) -> Iterator[tuple[int, str]]:
        for part in list(self.ledger.parts.values()):
            for call in range(part.start, part.stop) if part.kind in (OWN, LATER) else ():
                if not self.ledger.causes[call] and self.ledger.part_of(call) is part:
                    yield call, part.allocation(call - part.start)

    def hear(self, answers: Mapping[str, Answer]) -> None:
        """Take in what the scheduler said, and end the calls that nothing will run any more."""
        if any(answer.has_ended for answer in answers.values()):
            self.look()  # after the answer, so that whatever was written before the end is seen
        for name, answer in answers.items():
            # Accounting gives no reason, which does not make the controller's last one untrue.
            known = self.answers.get(name, answer)
            reason = answer.reason or (known.reason if known.state == answer.state else "")
            self.answers[name] = answer._replace(reason=reason)
        now = time.monotonic()
        self._ended_since = {
            name: self._ended_since.get(name, now)
            for name, answer in answers.items()
            if answer.has_ended
        }
        with contextlib.suppress(SchedulerError):
            self._account_for_missing_receipt()
        if self._ended_since:
            for call, allocation in list(self._live_with_allocation()):
                self._end_call(call, allocation)
            self._abandon_undrawn()

    def _waited(self, allocation: str, *, for_files: bool) -> bool:
        if allocation not in self._ended_since:
            return False
        answer = self.answers.get(allocation, Answer(UNKNOWN))
        patience = files.VISIBILITY_S if for_files or promises_outcome(answer) else 0
        patience = max(patience, _UNLISTED_S if answer.state == GONE else 0)
        waited = time.monotonic() - self._ended_since[allocation]
        return answer.has_ended and (waited >= patience or not self.backend.is_remote)

    def _end_call(self, call: int, allocation: str) -> None:
        parameters = self.submission.manifest.parameters
        may_have_grown = "max_mem" in parameters or "max_time" in parameters
        if not self._waited(allocation, for_files=may_have_grown and self.ledger.has_started(call)):
            return
        attempts = self.ledger.attempts(call)
        report = self._verdict(allocation, attempts[-1] if attempts else None)
        try:
            # An exclusive create goes to the server, and so finds an outcome that is not shown yet.
            is_first = self.ledger.events.observe_end(call, report)
        except OSError:
            is_first = True  # a folder that cannot be written to
        if is_first or self._waited(allocation, for_files=True):
            if not is_first:
                self.look()
            self.ledger.conclude([call], report)

    def _verdict(self, allocation: str, last: Report | None) -> Report:
        log = self.submission.log(allocation, 0, "err")
        offset = last.log[3] if last and last.log and not last.log[0] else 0
        array_is_known = "_" in allocation and (
            bool(self.ledger.ended) or any(a.state != GONE for a in self.answers.values())
        )
        report = verdict(
            self.answers[allocation],
            cause_in_log(log, offset),
            has_started=last is not None,
            was_dropped=array_is_known and not last and not logs.log_size(log),
        )
        if last and not last.cause:
            return last._replace(cause=report.cause, message=report.message, log=None)
        return report

    def _abandon_undrawn(self) -> None:
        drawers, journals = self._drawers(), self.ledger.journals
        # A journal that was never closed may have more in it than this host sees.
        is_open = any(view.last is None for view in journals.values())
        if not drawers or not all(self._waited(name, for_files=is_open) for name in drawers):
            return
        if calls := self.ledger.without_allocation():
            culprit = min(drawers, key=lambda name: promises_outcome(self.answers[name]))
            has_started = bool(journals or self.ledger.ended)
            report = self._verdict(culprit, Report(Cause.STOPPED) if has_started else None)
            report = report._replace(attempt="", allocation=culprit)
            with contextlib.suppress(OSError):
                self.ledger.events.abandon(report)
            self.ledger.conclude(calls, report)

    def _account_for_missing_receipt(self) -> None:
        """Find out what became of calls whose client stopped around its call to sbatch."""
        manifest, start = self.submission.manifest, self.ledger.accounted_for
        if start == manifest.calls:
            return
        host, pid, _ = manifest.client
        if host != os.uname().nodename or is_alive(pid):
            patience = _FAR_CLIENT_S + manifest.parameters["submit_wait_min"] * 60
            if time.monotonic() - self._opened_at < patience:
                return
        intended = self.submission.intended_part(start)
        problem = "was never submitted: its client stopped first"
        refusal = Part(REFUSED, start, manifest.calls, problem=problem)
        part = (intended and self.backend.find(self.submission, intended)) or refusal
        # Filing the refusal makes it true: an allocation that turns up later finds it, and ends.
        with contextlib.suppress(OSError):
            part = self.ledger.events.claim_part(part)
        self.ledger.add_part(part)
        self.look()

    def to_cancel(self, calls: list[int]) -> list[str]:
        """The allocations to cancel along with these live calls."""
        if len(calls) == len(self.ledger.causes) - len(self.ledger.ended):
            live = [name for name in self.watched() if not self._has_ended(name)]
            return sorted({name.partition("_")[0] for name in live})
        shared = set(self._drawers())  # others still need them, so their workers end the call
        own = (self.ledger.allocation(call) for call in calls)
        return [name for name in own if name and name not in shared and not self._has_ended(name)]
