"""Refusing loops that would not resume exactly."""

from __future__ import annotations

import contextlib
import gc
import sys
import weakref
from typing import Any

from jobkit.worker.output import say
from jobkit.worker.stepping.contents import walk
from jobkit.worker.stepping.in_place import has_state_dict
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.reach import ROOM, objects_in
from jobkit.worker.stepping.trail import Level, Position, Trail

_ROOM_IN_INNER_LOOPS = 32  # these may begin thousands of times a second
_SEARCHED = (-1, -1)  # a position in no loop


class Cautions:
    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self._said: set[str] = set()
        self._first_met: weakref.WeakKeyDictionary[Any, Position] = weakref.WeakKeyDictionary()
        self._children: set[int] = set()

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def inspect(self, steps: Steps[Any]) -> None:
        outer = self._trail.innermost
        if outer is self._trail.top:
            return
        for name, value in walk(steps.state, _ROOM_IN_INNER_LOOPS):
            if has_state_dict(value) and self._is_carried_unsaved(value, outer):
                # A stop between two outer steps would lose it, and training would start over.
                raise ValueError(
                    f"{name} lasts from one step of {outer.mark.loop} to the next, but only an "
                    "inner loop saves it. Put it in the outer loop's state too"
                )

    def refuse_persistent_workers(self) -> None:
        """Between steps. The loader may be one that a step reads by itself."""
        loading = sys.modules.get("torch.utils.data.dataloader")
        kind = getattr(loading, "_MultiProcessingDataLoaderIter", None)
        if kind is None:
            return
        known = self._children
        self._children = {child.pid for child in sys.modules["multiprocessing"].active_children()}
        if self._children <= known:
            return  # the search is slow
        if any(type(each) is kind and each._persistent_workers for each in gc.get_referrers(kind)):
            raise ValueError(
                "A DataLoader with persistent workers cannot resume exactly: they keep random "
                "state from epoch to epoch, which cannot be saved. Use persistent_workers=False."
            )

    def _is_carried_unsaved(self, value: object, outer: Level) -> bool:
        with contextlib.suppress(TypeError):  # it cannot be a weak key
            first = self._first_met.setdefault(value, outer.position)
            if first[:-1] == outer.path and first != outer.position:
                self._first_met[value] = _SEARCHED  # once, since the outer state may be huge
                return not any(value is each for _, each in objects_in(outer.state, ROOM))
        return False
