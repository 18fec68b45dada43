"""Saving for a call with one rank."""

import math
import time
from collections.abc import Callable
from typing import Any

from jobkit.store.checkpoints import Checkpoints
from jobkit.worker.context import SAVED, STOP, CallContext
from jobkit.worker.output import say
from jobkit.worker.stepping.identity import Identity
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.trail import Level, Position, describe

_WORK_PER_SPARE_COMMIT = 10
_LOOPS_ANNOUNCED = 100


class Alone(Saver):
    def __init__(self, call: CallContext) -> None:
        store = Checkpoints(call.checkpoints, call.attempt)
        super().__init__(call, store, store.latest())
        self._period_began = time.monotonic()
        self._next_spare_commit = -math.inf

    def enter(self, steps: Steps[Any], identity: Identity) -> Level:
        siblings = self.trail.innermost.mark.inner
        is_new = self.trail.innermost.loops_met > len(siblings)
        level = self.trail.enter(steps, identity)
        is_early = len(siblings) <= _LOOPS_ANNOUNCED
        if is_new and is_early and any(mark.loop == level.mark.loop for mark in siblings[:-1]):
            self._commit()  # a restart that skips the earlier ones must find a mark for this one
        self._schedule()
        return level

    def leave(self, level: Level) -> None:
        self.trail.leave(level)
        self._schedule()

    def reach(self, position: Position, move_mark: Callable[[], bool], wanted: bool) -> bool:
        if self.call.flags[SAVED]:
            return True  # the function swallowed its stop, so its state is not one to keep
        is_due = bool(self.call.flags[STOP]) or time.monotonic() >= self.due
        if not (is_due or wanted):
            return False
        # A snapshot that was made anyway may as well count, unless they come thick and fast.
        saved = move_mark() and (is_due or time.monotonic() >= self._next_spare_commit)
        saved = saved and self._commit()
        if saved or is_due:  # a save that fails is tried again after a period, not at every step
            self._period_began = time.monotonic()
            self._schedule()
        stops = bool(self.call.flags[STOP]) and (saved or is_due)
        if stops and saved:
            say(f"saved at {describe(position)}")
        return stops

    def stop_between_loops(self) -> None:
        self._commit()
        self.call.stop()

    def _commit(self) -> bool:
        started, part = time.monotonic(), self.trail.part()
        try:
            self._store.commit([part])
            self._committed = part
        except OSError as error:
            say(f"could not save, so the previous checkpoint stands: {error}")
        self.snapshots.keep_only(part, self._committed)
        now = time.monotonic()
        self._next_spare_commit = now + _WORK_PER_SPARE_COMMIT * (now - started)
        return self._committed is part

    def _schedule(self) -> None:
        self.due = self._period_began + self.trail.every_s
