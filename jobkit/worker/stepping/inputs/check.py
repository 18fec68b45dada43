"""Refusing to resume a run whose work is no longer the same."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from jobkit.store.checkpoints import Mark
from jobkit.worker.output import say
from jobkit.worker.stepping.identity import GLOBAL, INPUT, VALUE, Identity
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError

IS_OVER = "is over"  # the trait of a run after which the function requeued itself for good
_EDITION = "edition"


class InputCheck:
    def __init__(self, edition: str) -> None:
        self.edition = {_EDITION: crc32(edition.encode())}
        self._harmless: set[object] = set()
        self._has_spoken = False

    def check(self, steps: Steps[Any], identity: Identity, mark: Mark) -> None:
        differing = [
            name
            for name, saved in mark.traits.items()
            if name.startswith((VALUE, INPUT, GLOBAL)) and identity.traits.get(name, saved) != saved
        ]
        places = [(frame.f_code, frame.f_lasti) for frame, _, _ in identity.frames]
        case = (*places, *differing, IS_OVER in mark.traits)
        if not differing or case in self._harmless:
            return
        from jobkit.worker.stepping.inputs.changes import Comparison  # most restarts need none

        comparison = Comparison(identity, mark.traits, steps.state)
        changes = [each for each in comparison.changes if not steps.lets_differ(each.names)]
        # After an edit, other values are what was meant.
        is_edited = mark.traits.get(_EDITION) != self.edition[_EDITION]
        if not is_edited and (found := comparison.mixture(changes, is_over=IS_OVER in mark.traits)):
            change, how = found
            raise CheckpointMismatchError(
                f"{mark.loop} was saved with another value of {change}, {how}",
                "For other work, go through all of it with `for`, skipping what is done. If the "
                f"value does no harm, give steps may_differ={str(change)!r}. Otherwise seed it, or "
                "pass it in as an argument. retry(fn=...) resumes with the new value.",
            )
        self._harmless.add(case)
        if changes and not self._has_spoken:
            self._has_spoken = True
            say(f"taking this for the saved run of {mark.loop}, although {changes[0]} differs")
