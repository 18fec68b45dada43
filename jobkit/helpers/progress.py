"""How far a `FunctionSequence` has come, kept for both ways of saving.

The `checkpoint` protocol pickles the sequence whole, with its objects as the calls left them.
Once a call uses `steps`, a restart has the objects as they were submitted, and only loops to go by.
"""

from __future__ import annotations

import math
import pickle
from typing import Any

from jobkit.delayed import DelayedSubmission
from jobkit.helpers.effects import Baseline, Effects
from jobkit.helpers.sharing import Shared, shared_with_later
from jobkit.worker.stepping.loop import Steps


class Progress:
    def __init__(self) -> None:
        self._effects: dict[DelayedSubmission, Effects] = {}
        self._running: tuple[DelayedSubmission, Baseline] | None = None

    def run(self, calls: list[DelayedSubmission]) -> list[Any]:
        shared = shared_with_later(calls)
        return [self._run_once(calls[place], shared[place]) for place in range(len(calls))]

    def __getstate__(self) -> dict[str, Any]:
        self._note_effects()  # a stop may come between a call's end and its note
        if lost := [name for effects in self._effects.values() for name in effects.unpicklable]:
            raise pickle.PicklingError(f"a finished call changed {lost}, which cannot be pickled")
        return vars(self)

    def _run_once(self, call: DelayedSubmission, shared: Shared) -> Any:
        state: dict[str, Any] = {}
        for _ in Steps(range(1), state, math.inf, self._run_once.__code__, takes_over=False):
            before = shared.digest()
            if call in self._effects:
                self._effects[call].repeat()
            else:
                self._running = call, Baseline(shared.code)
                call.result()
                self._note_effects()
            if self._effects[call].unpicklable or shared.digest() != before:
                return call.result()  # the loop stays unfinished, so a restart enters it again
            state.update(result=call.result(), effects=self._effects[call])
        state["effects"].repeat()
        return state["result"]

    def _note_effects(self) -> None:
        if self._running and self._running[0].done():
            call, before = self._running
            self._effects[call] = Effects(before)
        self._running = None
