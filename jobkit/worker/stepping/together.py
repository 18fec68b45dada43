"""Saving for a call with several ranks, all at the same step.

A *round* begins when a stop is pending or the period is over:

1. Each rank votes the last boundary that it came to, and holds at the next one. A thread casts
   the vote, because the loop may be in a collective, waiting for a rank that already holds.
2. All run on to the first boundary after the furthest vote, and hand in their trails there.
   A rank whose loop has ended short of that hands in its trail as it is.
3. With every part in, the checkpoint is committed. Only then does a stopping rank leave, so none
   is missed in a collective.

A rank that has not entered `steps` is absent from the round, and keeps the part that it had.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from jobkit.store import files
from jobkit.store.ballots import STANDING
from jobkit.store.checkpoints import Checkpoints, Part
from jobkit.worker.context import LEAVES_ALONE, SAVED, STOP, CallContext, Stopped
from jobkit.worker.output import say
from jobkit.worker.stepping.identity import Identity
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.polling import Closed, Poller
from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.trail import Level, Position, describe, in_step

_STOP_POLL_S = 0.02
_QUIET_HOLD_S = 2.0
_WAIT_BETWEEN_LOOPS_S = 10.0

_Ballot = dict[str, Any] | None  # none from an absent rank


@dataclasses.dataclass
class _Round:
    hold_until: float
    furthest: Position | None = None
    stops: bool = False
    is_misaligned: bool = False
    part: Part | None = None

    @property
    def awaited_after(self) -> Position | None:
        return self.furthest if self.part is None else None

    @property
    def is_leaving(self) -> bool:
        return self.stops and self.part is not None


class Together(Saver):
    def __init__(self, call: CallContext) -> None:
        store = Checkpoints(call.checkpoints, call.attempt)
        self._box = store.ballot_box(call.rank, call.ranks)
        self._resumed_from: list[Part] = self._box.propose("start", store.latest())
        super().__init__(call, store, self._resumed_from)
        self.due = math.inf
        self._poller = Poller(self._box)
        self._changed = threading.Condition()  # guards the marks, the snapshots and the round
        self._round: _Round | None = None
        self._thread = threading.Thread(target=self._run_rounds, name="jobkit-steps", daemon=True)
        self._thread.start()

    def enter(self, steps: Steps[Any], identity: Identity) -> Level:
        with self._changed:
            return self.trail.enter(steps, identity)

    def leave(self, level: Level) -> None:
        with self._changed:
            self.trail.leave(level)
            self._hand_in_if_past()

    def reach(self, position: Position, move_mark: Callable[[], bool], wanted: bool) -> bool:
        with self._changed:
            self._hold_for_votes()
            this = self._round
            if this and this.is_misaligned:
                raise RuntimeError(
                    "The ranks cannot save together, since they came to this loop after different "
                    "numbers of other steps loops. Where a rank skips one, run list(steps(0, {}))."
                )
            if this and this.awaited_after and position > this.awaited_after:
                move_mark()
                self._hand_in(this)
            elif wanted and not (this and this.is_leaving):
                move_mark()
                self._remove_unused()
            if this and this.is_leaving:
                self._changed.wait_for(lambda: self._round is not this)
            return bool(self.call.flags[SAVED])

    def stop_between_loops(self) -> None:
        # The others may need this rank in a collective first. Then it goes on, and stops later.
        with self._changed:
            if self._changed.wait_for(lambda: self.call.flags[SAVED], _WAIT_BETWEEN_LOOPS_S):
                self.call.stop()

    def agree(self, position: Position, proposal: bool) -> bool:
        try:
            return bool(self._box.propose("pace-" + "-".join(map(str, position)), proposal))
        except OSError:
            return False  # should the ranks now differ, `in_step` refuses the saves that it affects

    def finish(self) -> None:
        self._poller.close()
        with self._changed:
            self._changed.notify_all()
        self._thread.join()
        with contextlib.suppress(OSError):  # the peers' hold has its own limit
            self._box.cast(STANDING, self._vote() | {"part": self.trail.part()})

    def _hold_for_votes(self) -> None:
        this = self._round
        if not this or time.monotonic() > this.hold_until:
            return
        left_s = this.hold_until - time.monotonic()
        if self._changed.wait_for(lambda: this.furthest, min(left_s, _QUIET_HOLD_S)):
            return
        say(f"holding for up to {left_s:.0f} s to save, until every rank has answered")
        if not self._changed.wait_for(lambda: this.furthest, this.hold_until - time.monotonic()):
            say("nothing can be saved until every rank has answered; going on meanwhile")

    def _hand_in(self, this: _Round) -> None:
        this.part = self.trail.part()
        self._changed.notify_all()

    def _hand_in_if_past(self) -> None:
        this = self._round
        if this and this.awaited_after and self.trail.has_left(this.awaited_after):
            self._hand_in(this)

    def _remove_unused(self) -> None:
        handed_in = self._round and self._round.part
        self.snapshots.keep_only(self.trail.part(), self._committed, handed_in or [])

    def _vote(self) -> dict[str, Any]:
        stop = bool(self.call.flags[STOP])
        return {"position": self.trail.position, "stop": stop, "loop": self.trail.outermost_loop()}

    def _run_rounds(self) -> None:
        with contextlib.suppress(Closed):
            if self._poller.topic % 2:  # it joined in mid-round, which has two decisions
                self._poller.decide({"part": None}, self._commit)
            while not self.call.flags[SAVED]:
                self._wait_until_due()
                self._run_round()

    def _wait_until_due(self) -> None:
        began = time.monotonic()
        while True:
            self._poller.sleep(_STOP_POLL_S)
            if self.call.flags[STOP] or time.monotonic() >= began + self.trail.every_s:
                return

    def _run_round(self) -> None:
        with self._changed:
            this = self._round = _Round(hold_until=time.monotonic() + files.VISIBILITY_S)
            self.due = -math.inf  # before the position is read, so no boundary slips in between
            vote = self._vote()
        decision = self._poller.decide(vote, _sum_up)
        with self._changed:
            furthest = this.furthest = tuple(decision["position"])
            this.stops, this.is_misaligned = decision["stop"], decision["is_misaligned"]
            self._changed.notify_all()
            self._hand_in_if_past()
            self._changed.wait_for(lambda: this.part is not None or self._poller.is_closed)
            if this.part is None:
                raise Closed  # the standing ballot will carry it
            self.due = -math.inf if this.stops else math.inf
        obstacle = self._poller.decide({"part": this.part}, self._commit)
        if obstacle:
            say(f"{obstacle}, so the previous checkpoint stands")
        elif this.stops:
            say(f"saved with the other ranks after {describe(furthest) or 'no step'}")
        if this.stops and decision["has_absentees"]:
            self.call.flags[LEAVES_ALONE] = 1
        self._end_round(this, saved=not obstacle)

    def _commit(self, ballots: list[_Ballot]) -> str:
        """What kept the parts from becoming the checkpoint, if anything did."""
        if None in ballots and _has_collectives():
            # It would repeat the collectives of the steps that the others skip.
            return f"rank {ballots.index(None)} has not entered steps, but may share collectives"
        earlier = self._resumed_from or [[]] * len(ballots)
        parts = [new["part"] if new else old for new, old in zip(ballots, earlier, strict=True)]
        if None in parts:
            return f"rank {parts.index(None)} entered steps in the middle of a save"
        if not in_step(parts):
            return "the ranks did not save the same step"
        self._store.commit(parts)
        return ""

    def _end_round(self, this: _Round, saved: bool) -> None:
        with self._changed:
            if saved and this.part is not None:
                self._committed = this.part
            self._round = None
            self._remove_unused()
            if this.stops:
                # The loop may never come to another boundary: its peers are about to leave.
                with contextlib.suppress(Stopped):
                    self.call.stop()
            self._changed.notify_all()


def _has_collectives() -> bool:
    torch = sys.modules.get("torch.distributed")
    return (
        bool(torch and torch.is_available() and torch.is_initialized()) or "mpi4py" in sys.modules
    )


def _sum_up(ballots: list[_Ballot]) -> dict[str, Any]:
    votes = [vote for vote in ballots if vote]
    loops = {tuple(vote["loop"]) for vote in votes if vote["loop"]}
    return {
        "is_misaligned": len({place for place, _ in loops}) < len(loops),
        "has_absentees": None in ballots,
        "position": max(vote["position"] for vote in votes),
        "stop": any(vote["stop"] for vote in votes),
    }
