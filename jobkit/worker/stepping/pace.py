"""Whether a loop can afford the snapshots that let the loops inside it save."""

import time

from jobkit.worker.stepping.saver import Saver
from jobkit.worker.stepping.trail import Level

_SHARE_OF_WORK = 0.1
_ALWAYS_AFFORDABLE_S = 0.1


class Pace:
    """Steps too short to afford them are also short enough for a save to wait for their end."""

    def __init__(self, saver: Saver, level: Level) -> None:
        self._saver = saver
        self._level = level
        self._first_step = level.step
        self._started = time.monotonic()
        self._spent_before = saver.snapshots.seconds
        self._marked_steps = 1
        self._next_review = 0
        self._allows = True

    def allows_mark(self) -> bool:
        # Reviews grow rarer, because ranks must agree on each through the folder.
        done = self._level.step - self._first_step
        if done >= self._next_review:
            self._next_review = 2 * done
            self._allows = self._saver.agree(self._level.position, self._is_affordable(done))
        self._marked_steps += self._allows
        return self._allows

    def _is_affordable(self, steps: int) -> bool:
        """Judging the coming steps by as many that are done."""
        spent = self._saver.snapshots.seconds - self._spent_before
        work = time.monotonic() - self._started - spent
        return spent / self._marked_steps * steps <= _ALWAYS_AFFORDABLE_S + _SHARE_OF_WORK * work
