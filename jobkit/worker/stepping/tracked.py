"""One run of a loop that keeps a mark."""

from __future__ import annotations

import time
import traceback
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, cast

from jobkit.worker import context
from jobkit.worker.output import say
from jobkit.worker.stepping import randomness
from jobkit.worker.stepping.cautions import Cautions
from jobkit.worker.stepping.exits import ForStatement
from jobkit.worker.stepping.identity import identify
from jobkit.worker.stepping.in_place import has_state_dict
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.pace import Pace
from jobkit.worker.stepping.replay import Replay
from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.state import LoopState
from jobkit.worker.stepping.trail import END
from jobkit.worker.stepping.witness import Witness

T = TypeVar("T")


class TrackedLoop(Generic[T]):
    def __init__(self, steps: Steps[T], saver: Saver, cautions: Cautions) -> None:
        self._steps = steps
        self._saver = saver
        self._state = LoopState(steps)
        self._cautions = cautions
        saver.trail.may_differ.update(steps.may_differ)
        self._level = saver.enter(steps, identify(steps.state, saver.call, saver.trail.may_differ))
        self._mark = self._level.mark
        self._pace = Pace(saver, self._level)

    def run(self) -> Iterator[T]:
        level, saver, flags = self._level, self._saver, self._saver.call.flags
        stop, now = context.STOP, time.monotonic
        statement = ForStatement(self._steps.caller)
        try:
            items = self._resume()
            if self._mark.finished:
                return
            for item in items:
                yield item
                level.step += 1
                if flags[stop] or now() >= saver.due or level.is_watched:
                    self._between_steps()
            if self._finish(exhausted=True):
                saver.call.stop()
        except GeneratorExit:
            # Skipping the loop on a restart equals a `break`, but not a `return` or an exception.
            # After those it keeps its last mark, and runs from there to the same exit.
            if statement.is_breaking() and context.current() is saver.call:
                level.step += 1
                self._finish(exhausted=False)  # a generator that is closing cannot raise a stop
        finally:
            if context.current() is saver.call:
                saver.leave(level)

    def _resume(self) -> Iterator[T]:
        mark, items = self._mark, self._steps.items
        if mark.snapshot and not mark.finished:
            say(f"resuming {mark.loop} from step {mark.step}")
        if isinstance(items, range):
            randomness.restore(self._restore())
            return cast("Iterator[T]", iter(items[mark.step :]))
        if mark.finished and not isinstance(items, Iterator):
            randomness.restore(self._restore())
            return iter(())  # only an iterator remembers being read, for later code to notice
        if has_state_dict(items):
            generators = self._restore()
            rest = iter(items)
            randomness.restore(generators)  # last, because making an iterator may draw from them
            return rest
        return Replay(self._steps, mark, self._state).rest(self._saver.snapshots)

    def _restore(self) -> dict[str, Any]:
        """Gives the states of the global random generators, for the caller to set."""
        name = self._mark.snapshot
        return self._state.restore(self._saver.snapshots, name) if name else randomness.capture()

    def _between_steps(self) -> None:
        level = self._level
        self._check_nesting()
        self._cautions.refuse_persistent_workers()
        # Code between here and an inner loop runs again on a restart, so it needs this state.
        expects_inner_loop = bool(level.loops_met) and self._pace.allows_mark()
        level.loops_met, level.is_watched = 0, False
        if self._saver.reach(level.position, self._move_mark, wanted=expects_inner_loop):
            self._saver.call.stop()

    def _check_nesting(self) -> None:
        level, trail = self._level, self._saver.trail
        if level not in trail.levels:
            raise RuntimeError(
                f"{self._mark.loop} outlived a step of the loop around it. Loops may nest or "
                "follow one another, but not overlap: for two at once, use steps(zip(a, b), state)."
            )
        if trail.innermost is not level:
            self._saver.leave(trail.levels[trail.levels.index(level) + 1])
        if self._mark.step == level.step - 1:
            level.check_all_met()

    def _finish(self, exhausted: bool) -> bool:
        is_replayed = isinstance(self._steps.items, Iterator)

        def move_mark() -> bool:
            if not is_replayed:
                self._state.witness = Witness()
            if moved := self._move_mark():
                self._mark.finished, self._mark.exhausted = True, exhausted
                if not is_replayed:
                    self._mark.entry_randomness, self._mark.samples = "", []
            self._saver.leave(self._level)
            return moved

        return self._saver.reach((*self._level.path, END), move_mark, wanted=True)

    def _move_mark(self) -> bool:
        mark, step = self._mark, self._level.step
        try:
            mark.snapshot = self._saver.snapshots.write(self._state.dump)
        except Exception:
            say(
                f"could not save {mark.loop} at step {step}, so the previous checkpoint stands:\n"
                + traceback.format_exc().rstrip()
            )
            return False
        mark.step, mark.inner = step, []
        return True
