"""Signs that a loop may not resume exactly. Those that can be harmless only go to the log."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any

from jobkit.worker.output import say
from jobkit.worker.stepping.in_place import has_state_dict
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.trail import Level, Position, Trail


class Cautions:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self._said: set[str] = set()
        self._first_met: weakref.WeakKeyDictionary[Any, Position] = weakref.WeakKeyDictionary()

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def inspect(self, steps: Steps[Any]) -> None:
        if self._trail.was_resumed and getattr(steps.items, "persistent_workers", False):
            self.say_once(
                f"{steps} may not resume exactly: persistent workers keep random state that "
                "cannot be saved. Use persistent_workers=False"
            )
        outer = self._trail.innermost
        if outer is self._trail.top:
            return
        for key, value in steps.state.items():
            if has_state_dict(value) and self._is_carried_unsaved(value, outer):
                # A stop between two outer steps would lose it, and training would start over.
                raise ValueError(
                    f"{key!r} lasts from one step of {outer.mark.loop} to the next, but only an "
                    "inner loop saves it. Put it in the outer loop's state too"
                )

    def _is_carried_unsaved(self, value: object, outer: Level) -> bool:
        if any(value is saved for saved in outer.state.values()):
            return False
        with contextlib.suppress(TypeError):  # it cannot be a weak key
            first = self._first_met.setdefault(value, outer.position)
            return first[:-1] == outer.path and first != outer.position
        return False
