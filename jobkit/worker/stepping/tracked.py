"""One run of a loop that keeps a mark."""

from __future__ import annotations

import itertools
import time
import traceback
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, cast

from jobkit.worker import context
from jobkit.worker.output import say
from jobkit.worker.stepping import order, randomness
from jobkit.worker.stepping.cautions import Cautions
from jobkit.worker.stepping.exits import ForStatement
from jobkit.worker.stepping.identity import identify
from jobkit.worker.stepping.in_place import has_state_dict
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.pace import Pace
from jobkit.worker.stepping.replay import Witness, probed, shared_generator_error
from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.sources import is_sized
from jobkit.worker.stepping.state import LoopState
from jobkit.worker.stepping.trail import END

T = TypeVar("T")


class TrackedLoop(Generic[T]):
    def __init__(self, steps: Steps[T], saver: Saver, cautions: Cautions) -> None:
        self._steps = steps
        self._saver = saver
        self._state = LoopState(steps)
        self._cautions = cautions
        self._witness = Witness[T]()
        self._level = saver.enter(steps, identify(steps.state, saver.call))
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
        order.check(self._state.unsaved_collection, mark)
        may_remember_draws = not is_sized(items)
        rest = self._witness.watch(iter(items))
        if mark.snapshot:
            self._replay(rest, may_remember_draws)
        return probed(rest, mark.loop) if may_remember_draws else rest

    def _restore(self) -> dict[str, Any]:
        """Gives the states of the global random generators, for the caller to set."""
        name = self._mark.snapshot
        return self._state.restore(self._saver.snapshots, name) if name else randomness.capture()

    def _replay(self, items: Iterator[T], may_remember_draws: bool) -> None:
        """Pass over the items that are done, and restore the state."""
        mark, is_work_list = self._mark, bool(self._state.work_lists)
        if is_work_list:
            self._restore()
        done = (1 for _ in itertools.islice(items, mark.step + mark.exhausted))
        found = next(done, 0)  # no step ran before the first item, so that one is always the same
        after_first = randomness.capture()
        found += sum(done)
        drawn_from = randomness.moved_since(after_first)
        randomness.restore(self._restore())
        shared = randomness.moved_since(drawn_from)
        if shared and may_remember_draws and not mark.exhausted:
            raise shared_generator_error(mark.loop, shared)
        if found != mark.step and not is_work_list:
            raise CheckpointMismatchError(
                f"{mark.loop} had done {mark.step} steps, but now has "
                f"{'more' if found > mark.step else found} items"
            )
        if self._witness.digest != mark.items_digest and not (shared or is_work_list):
            raise order.error(mark)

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
        def move_mark() -> bool:
            if moved := self._move_mark():
                self._mark.finished, self._mark.exhausted = True, exhausted
                if not isinstance(self._steps.items, Iterator):
                    self._mark.entry_randomness, self._mark.samples = "", []  # only for a replay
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
        mark.step, mark.items_digest, mark.inner = step, self._witness.digest, []
        return True
