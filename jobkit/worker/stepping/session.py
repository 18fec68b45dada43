"""All the loops of one attempt, on one rank."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from typing import TypeVar

from jobkit.worker import context
from jobkit.worker.stepping.ahead import has_no_loop_ahead
from jobkit.worker.stepping.alone import Alone
from jobkit.worker.stepping.cautions import Cautions
from jobkit.worker.stepping.frames import frames_of
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.together import Together
from jobkit.worker.stepping.tracked import TrackedLoop

T = TypeVar("T")


class Session:
    def __init__(self, saver: Saver) -> None:
        self.saver = saver
        self.owes_a_stop = False
        self._thread = threading.current_thread()
        self._cautions = Cautions(saver.trail)

    def iterate(self, steps: Steps[T]) -> Iterator[T]:
        call, trail = self.saver.call, self.saver.trail
        if steps.takes_over:
            call.begin_steps()
        if call.flags[context.SAVED]:
            call.stop()  # the function swallowed the first one
        if threading.current_thread() is not self._thread:
            self._cautions.say_once(f"{steps} is not saved: only the first thread to use steps is")
            yield from steps.items
            return
        self._cautions.inspect(steps)
        if not trail.innermost.admit():
            yield from self._without_saving(steps)
            return
        try:
            loop = TrackedLoop(steps, self.saver, self._cautions)
        except Exception:
            trail.innermost.loops_met -= 1  # it has no mark, and the function may go on without it
            raise
        yield from loop.run()

    def requeue(self) -> None:
        """A loop stops at its next boundary. Outside all loops there may never be one."""
        self.owes_a_stop, trail, flags = True, self.saver.trail, self.saver.call.flags
        if trail.innermost is trail.top and threading.current_thread() is self._thread:
            frames = [frame for frame, _ in frames_of(self.saver.call)]
            if not flags[context.STOP] and has_no_loop_ahead(frames):
                trail.note_requeue()
            flags[context.STOP] = 1  # only now, since other ranks' saving begins with it
            self.saver.stop_between_loops()
        flags[context.STOP] = 1

    def _without_saving(self, steps: Steps[T]) -> Iterator[T]:
        saver, flags = self.saver, self.saver.call.flags
        items = iter(steps.items)
        for item in items:
            yield item
            if flags[context.STOP] or time.monotonic() >= saver.due:
                self._cautions.say_once(f"{steps} saves only once the outer step is over")
                break
        yield from items


_session: Session | None = None


def begin(saver: Saver) -> Session:
    global _session
    _session = Session(saver)
    return _session


def of(call: context.CallContext) -> Session:
    if _session and _session.saver.call is call:
        return _session
    return begin(Alone(call) if call.ranks == 1 else Together(call))


def finish(call: context.CallContext) -> None:
    """The function has returned: peers stop waiting for this rank, and no mark may be left over."""
    global _session
    if _session and _session.saver.call is call:
        saver, owes_a_stop, _session = _session.saver, _session.owes_a_stop, None
        saver.finish()
        if owes_a_stop and not call.flags[context.SAVED]:
            call.flags[context.SAVED] = call.flags[context.LEAVES_ALONE] = 1
        if not call.flags[context.SAVED]:
            saver.trail.top.check_all_met()
