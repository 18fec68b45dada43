"""How far a `FunctionSequence` has come, kept for both ways of saving.

The `checkpoint` protocol pickles the sequence whole, with its objects as the calls left them.
Once a call uses `steps`, a restart has the objects as they were submitted, and only loops to go by.
"""

from __future__ import annotations

import functools
import math
import pickle
from typing import Any, NamedTuple

from jobkit.delayed import DelayedSubmission
from jobkit.helpers.effects import Baseline, Effects
from jobkit.helpers.mentions import Mention
from jobkit.helpers.settings import Settings, made_by
from jobkit.helpers.sharing import Shared, shared_with_later
from jobkit.pickler.core import dumps
from jobkit.worker.output import say
from jobkit.worker.stepping.loop import Steps


class _Member(NamedTuple):
    call: DelayedSubmission
    shared: Shared

    def settings(self) -> set[Mention]:
        return made_by(self.call.function, self.shared.code)


class _Running(NamedTuple):
    member: _Member
    later: list[_Member]
    before: Baseline
    untouched: bytes  # the call, pickled, if it may have to be repeated


class Progress:
    def __init__(self) -> None:
        self._effects: dict[DelayedSubmission, Effects] = {}
        # Calls that made a setting which only running them again can bring back.
        self._to_repeat: dict[DelayedSubmission, bytes] = {}
        self._running: _Running | None = None

    def run(self, calls: list[DelayedSubmission]) -> list[Any]:
        members = list(map(_Member, calls, shared_with_later(calls)))
        return [self._run_once(each, members[place + 1 :]) for place, each in enumerate(members)]

    def __getstate__(self) -> dict[str, Any]:
        self._note_effects()  # a stop may come between a call's end and its note
        if lost := [name for effects in self._effects.values() for name in effects.unpicklable]:
            raise pickle.PicklingError(f"a finished call changed {lost}, which cannot be pickled")
        return vars(self)

    def _run_once(self, member: _Member, later: list[_Member]) -> Any:
        call, shared = member
        state: dict[str, Any] = {}
        for _ in Steps(range(1), state, math.inf, self._run_once.__code__, takes_over=False):
            before = shared.digest()
            if call in self._effects:
                if call in self._to_repeat:
                    pickle.loads(self._to_repeat[call])()
                self._effects[call].repeat()
            else:
                untouched = _pickled(call) if member.settings() else b""
                self._running = _Running(member, later, Baseline(), untouched)
                call.result()
                self._note_effects()
            is_needed = call in self._to_repeat or self._effects[call].unpicklable
            if is_needed or shared.digest() != before:
                return call.result()  # the loop stays unfinished, so a restart enters it again
            state.update(result=call.result(), effects=self._effects[call])
        state["effects"].repeat()
        return state["result"]

    def _note_effects(self) -> None:
        if self._running and self._running.member.call.done():
            member, later, before, untouched = self._running
            settings = Settings(member.settings())
            effects = self._effects[member.call] = Effects(before, settings)
            if settings.unreadable and _relies_on(settings.unreadable, later):
                paths = ", ".join(sorted(path for path, _ in settings.unreadable))
                say(f"a restart will repeat this call of the sequence, for the sake of {paths}")
                if untouched:
                    self._to_repeat[member.call] = untouched
                else:  # the code that makes them came to light only as the call ran
                    effects.unpicklable.append(paths)
        self._running = None


def _relies_on(settings: set[Mention], members: list[_Member]) -> bool:
    """A call that makes a setting for itself does not."""
    by_code = {frozenset(map(id, each.shared.code)): each for each in members}
    return any(settings - each.settings() for each in by_code.values())


def _pickled(call: DelayedSubmission) -> bytes:
    return dumps(functools.partial(call.function, *call.args, **call.kwargs))
