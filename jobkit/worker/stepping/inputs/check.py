"""Refusing to resume a run whose work is no longer the same."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from zlib import crc32

from jobkit.store.checkpoints import Mark
from jobkit.worker.output import say
from jobkit.worker.stepping.contents import SCALARS, parts_of
from jobkit.worker.stepping.identity import GLOBAL, INPUT, ROOM, VALUE, Identity
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.named_globals import globals_of

IS_OVER = "is over"  # the trait of a run after which the function requeued itself for good
_EDITION = "edition"


class InputCheck:
    def __init__(self, edition: str) -> None:
        self.edition = {_EDITION: crc32(edition.encode())}
        self._harmless: set[object] = set()
        self._has_spoken = False
        # By id. If one differs at a later loop, that is the doing of the steps that were skipped.
        self._compared: dict[int, object] = {}

    def check(
        self, identity: Identity, mark: Mark, state: Mapping[Any, Any], *, is_last: bool
    ) -> None:
        self._compare(identity, mark, state)
        if is_last and not mark.inner:
            self._compared.clear()
            return
        frames = [frame for frame, _, _ in identity.frames]
        scopes = [*(variables for _, variables, _ in identity.frames), *globals_of(frames).values()]
        parts = (part for scope in scopes for v in scope.values() for _, part in parts_of(v, ROOM))
        self._compared |= {id(part): part for part in parts if not issubclass(type(part), SCALARS)}

    def _compare(self, identity: Identity, mark: Mark, state: Mapping[Any, Any]) -> None:
        differing = [
            name
            for name, saved in mark.traits.items()
            if name.startswith((VALUE, INPUT, GLOBAL)) and identity.traits.get(name, saved) != saved
        ]
        places = [(frame.f_code, frame.f_lasti) for frame, _, _ in identity.frames]
        is_over = IS_OVER in mark.traits
        case = (*places, *differing, is_over)
        if not differing or case in self._harmless:
            return
        # Most restarts need neither.
        from jobkit.worker.stepping.inputs.changes import Comparison
        from jobkit.worker.stepping.inputs.verdict import mixtures

        comparison = Comparison(identity, mark.traits, state, self._compared.keys())
        # After an edit, other values are what was meant.
        is_unedited = mark.traits.get(_EDITION) == self.edition[_EDITION]
        if is_unedited and (found := mixtures(comparison, is_over=is_over, is_stateless=not state)):
            name, how = next(iter(found.items()))
            raise CheckpointMismatchError(
                f"{mark.loop} was saved with another value of {name}, {how}",
                "If it chooses the work, go through all the work with `for`, skipping what is "
                "done. If it is random, seed it. If steps hand it on, put it in the state. If it "
                f"does no harm, give steps may_differ={[*found]}. "
                "retry(fn=...) resumes with the new value.",
            )
        self._harmless.add(case)
        if comparison.changes and not self._has_spoken:
            self._has_spoken, first = True, comparison.changes[0]
            say(f"taking this for the saved run of {mark.loop}, although {first} differs")
