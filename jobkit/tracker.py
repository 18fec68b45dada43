"""The state of one submission's calls, from the folder's evidence and the scheduler's answers."""

from __future__ import annotations

import os
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping

from jobkit.backend import GONE, UNKNOWN, Answer, Backend, Watched, backend_for
from jobkit.inquest import Inquest
from jobkit.store.ledger import Ledger
from jobkit.store.records import LATER, Cause, DamagedRecordError, DamageWarning, Report
from jobkit.store.submission import Submission

_FINAL_STATES: dict[int, str] = {
    Cause.COMPLETED: "COMPLETED",
    Cause.TIMEOUT: "TIMEOUT",
    Cause.OUT_OF_MEMORY: "OUT_OF_MEMORY",
    Cause.CANCELLED: "CANCELLED",
    Cause.NODE_FAILURE: "NODE_FAIL",
    Cause.PREEMPTED: "PREEMPTED",
}


def final_state(cause: int) -> str:
    return _FINAL_STATES.get(cause, "FAILED")


class Tracker:
    """Not thread-safe: in a client, the watcher guards it."""

    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.ledger = Ledger(submission)
        self.answers: dict[str, Answer] = {}
        self.is_fresh = False  # this process has just submitted it
        self.is_lost = False  # its calls count as failed, though they may be running
        self.ended_since: dict[str, float] = {}  # when each allocation was first heard to be over
        self.opened_at = time.monotonic()
        self._backend = backend_for(submission.manifest.backend, submission.manifest.site)

    @property
    def backend(self) -> Backend:
        """Given several clusters to choose from, only the receipt says which took the job."""
        manifest, first = self.submission.manifest, self.ledger.parts.get("0.0")
        if first and first.site and first.site != manifest.site:
            return backend_for(manifest.backend, first.site)
        return self._backend

    @property
    def is_known(self) -> bool:
        """Whether this process has had any word of it from the scheduler."""
        return self.is_fresh or bool(self.answers)

    def look(self) -> None:
        """Read the folder."""
        try:
            self.ledger.refresh()
        except FileNotFoundError:
            if not os.path.isdir(self.submission.events):
                self._lose(f"cannot be followed: {self.submission.path} was deleted or moved")
        except (DamagedRecordError, ValueError, TypeError) as error:
            self._lose(f"cannot be followed: {error}")
        except OSError as error:  # a file server that is away for now has ended nothing
            if isinstance(error, PermissionError):  # as when a Kerberos ticket has run out
                warnings.warn(f"{error}, so its jobs' states are unknown", DamageWarning, 1)
            return
        # What the folder has just shown is newer than what the scheduler last said.
        while self.ledger.stirred:
            self.answers.pop(self.ledger.allocation(self.ledger.stirred.pop()) or "", None)

    def _lose(self, message: str) -> None:
        self.is_lost = True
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
        own = self.ledger.allocation(call)
        names = [own] if own else self.ledger.drawers()
        answers = [self.answers[name] for name in names if name in self.answers]
        return min(answers, key=lambda a: (a.has_ended, a.state == "PENDING"), default=None)

    def watched(self) -> dict[str, Watched]:
        """The allocations on which some live call depends."""
        if self.ledger.is_complete:
            return {}
        own = (allocation for _, allocation in self.ledger.live_with_allocation())
        return dict.fromkeys([*self.ledger.drawers(), *own], Watched.of(self.submission))

    def holders(self, calls: Iterable[int]) -> list[str]:
        """The allocations that must end before all of these calls can have."""
        own = {self.ledger.allocation(call) for call in calls if not self.ledger.causes[call]}
        names = [name for name in own if name] + (self.ledger.drawers() if None in own else [])
        return [name for name in names if not self._has_ended(name)]

    def _has_ended(self, allocation: str) -> bool:
        return allocation in self.answers and self.answers[allocation].has_ended

    def hear(self, answers: Mapping[str, Answer]) -> None:
        """Take in what the scheduler said, and end the calls that nothing will run any more."""
        if any(answer.has_ended for answer in answers.values()):
            self.look()  # after the answer, so that whatever was written before the end is seen
        for name, answer in answers.items():
            # Accounting gives no reason, which does not make the controller's last one untrue.
            known = self.answers.get(name, answer)
            reason = answer.reason or (known.reason if known.state == answer.state else "")
            self.answers[name] = answer._replace(reason=reason)
        now = time.time()
        self.ended_since = {
            name: self.ended_since.get(name, now)
            for name, answer in answers.items()
            if answer.has_ended
        }
        Inquest(self).hold()

    def may_be_live(self, call: int) -> bool:
        cause = self.ledger.causes[call]
        return not cause or (self.is_lost and self.is_known and cause == Cause.LOST)

    def to_cancel(self, calls: list[int]) -> list[str]:
        """The allocations to cancel along with these live calls."""
        if len(calls) == len(self.ledger.causes) - len(self.ledger.ended):
            live = [name for name in self.watched() if not self._has_ended(name)]
            return sorted({name.partition("_")[0] for name in live})
        shared = set(self.ledger.drawers())  # others still need them, so their workers end the call
        own = (self.ledger.allocation(call) for call in calls)
        return [name for name in own if name and name not in shared and not self._has_ended(name)]
