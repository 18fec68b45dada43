"""What a snapshot holds, and how it gets back into a loop's `state`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any, BinaryIO

from jobkit.worker.stepping import pickling, randomness
from jobkit.worker.stepping.in_place import has_state_dict, kind_of, parameters_of
from jobkit.worker.stepping.snapshots import Snapshots
from jobkit.worker.stepping.trail import CheckpointMismatchError

_ITEMS = "the iterable"


class LoopState:
    """Objects that `state` held on entry are made anew by a restart, and only need refilling.

    Those are the *anchors*. Whatever a step has put in their place is pickled whole.
    """

    def __init__(self, state: MutableMapping[Any, Any], items: Iterable[Any]) -> None:
        self._state = state
        self._items = items
        self._on_entry = {name: _remember(value) for name, value in self._candidates().items()}

    def dump(self, file: BinaryIO) -> Iterable[memoryview]:
        generators = randomness.capture()
        held = {id(value) for value in self._candidates().values()}
        anchors = {name: value for name, value in self._anchors().items() if id(value) in held}
        contents = {
            name: kind.read(value) for name, value in anchors.items() if (kind := kind_of(value))
        }
        return pickling.dump((dict(self._state), contents, generators), file, anchors)

    def restore(self, snapshots: Snapshots, name: str) -> dict[str, Any]:
        """Gives the states of the global random generators, for the caller to set."""
        anchors = self._anchors()

        def find(anchor: str) -> Any:
            if anchor not in anchors:
                raise CheckpointMismatchError(f"{anchor} is not the kind of object that was saved")
            return anchors[anchor]

        with snapshots.open(name) as (file, blocks):
            entries, contents, generators = pickling.load(file, blocks, find)
        for anchor, saved in contents.items():
            kind = kind_of(find(anchor))
            assert kind
            kind.write(find(anchor), saved)
        self._state.clear()
        self._state.update(entries)
        return dict(generators)

    def _anchors(self) -> dict[str, Any]:
        alive = {name: recall() for name, recall in self._on_entry.items()}
        return {name: value for name, value in alive.items() if value is not None}

    def _candidates(self) -> dict[str, Any]:
        """Everything that could be restored in place, each under one name."""
        named = {f"state[{key!r}]": value for key, value in self._state.items()}
        for owner, value in list(named.items()):
            named |= {f"parameter {n} of {owner}": p for n, p in enumerate(parameters_of(value))}
        if has_state_dict(self._items):
            named[_ITEMS] = self._items
        first_names = {id(value): name for name, value in reversed(named.items())}
        return {
            name: value
            for name, value in named.items()
            if first_names[id(value)] == name and kind_of(value)
        }


def _remember(value: object) -> Callable[[], Any]:
    """Weakly where possible, so that an array that a step replaces is freed."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value
