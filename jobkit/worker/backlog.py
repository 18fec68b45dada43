"""The calls that a packed worker holds and has not begun, drawn from the folder as they run out."""

from __future__ import annotations

from collections import deque

from jobkit.store import ranges
from jobkit.store.claims import Claims
from jobkit.worker.assignment import Assignment
from jobkit.worker.policy import SUSPECTED

_CLAIMS_PER_SWEEP = 1000  # each claim is a file


class Backlog:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._events = assignment.events
        self._claims = Claims(assignment.submission, assignment.attempt)
        self._held: deque[tuple[range, int]] = deque()  # calls, and their earlier attempts
        self._markers: set[str] = set()
        self._cancelled: list[range] = []
        self._is_drained = False
        self.suspects: set[int] = set()  # held calls that must run with no other beside them
        self.read_cancellations()
        # What was interrupted goes first, so that it has this allocation's whole time.
        self._adopt()

    def take(self, most: int, to_draw: int) -> tuple[range, int] | None:
        """Up to `most` calls, after claiming about `to_draw` if none are held."""
        while self._held or self._refill(to_draw):
            calls, number = self._held.popleft()
            if len(calls) > most:
                self._held.appendleft((calls[most:], number))
            taken = calls[:most]
            if not any(
                run.start < taken.stop and taken.start < run.stop for run in self._cancelled
            ):
                return taken, number
            wanted = ranges.to_runs(call for call in taken if not self.is_cancelled(call))
            self._held.extendleft((run, number) for run in reversed(wanted))
        return None

    def put_back(self, calls: range, number: int) -> None:
        if calls:
            self._held.appendleft((calls, number))

    def held(self) -> list[int]:
        return [call for calls, _ in self._held for call in calls]

    def read_cancellations(self) -> None:
        self._cancelled += self._assignment.submission.cancellations(self._markers)
        self.suspects = {call for call in self.suspects if not self.is_cancelled(call)}

    def is_cancelled(self, call: int) -> bool:
        return any(call in run for run in self._cancelled)

    def _refill(self, to_draw: int) -> bool:
        if self._is_drained:
            return False
        count, workers = self._assignment.submission.manifest.calls, self._assignment.part.size

        def size_for(remaining: int) -> int:
            # Claims shrink towards the end, so that the workers finish together.
            return max(1, min(max(to_draw, count // _CLAIMS_PER_SWEEP), remaining // (2 * workers)))

        self.put_back(self._claims.draw(size_for), 0)
        if not self._held:
            self._adopt()
        self._is_drained = not self._held
        return not self._is_drained

    def _adopt(self) -> None:
        """Take over what one worker that is over left behind."""
        for attempt in sorted(set(self._events.closed()) - self._claims.adopted()):
            calls = self._events.left_by(attempt)
            if calls and self._claims.adopt(attempt, calls):
                tried = self._events.attempts()
                self.suspects |= {c for c in calls if c in tried and self._is_suspected(tried[c])}
                self._held += [(range(c, c + 1), len(tried[c])) for c in calls if c in tried]
                self._held += [
                    (run, 0) for run in ranges.to_runs(c for c in calls if c not in tried)
                ]
                return

    def _is_suspected(self, attempts: dict[str, str]) -> bool:
        return any(self._events.report(name).message == SUSPECTED for name in attempts.values())
