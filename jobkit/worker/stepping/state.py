"""What a snapshot holds, and how it gets back into a loop's `state`."""

from __future__ import annotations

import functools
import math
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from jobkit.worker.stepping import copies, pickling, randomness, reach
from jobkit.worker.stepping.in_place import Kind, has_state_dict, kind_of
from jobkit.worker.stepping.loop import Steps
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.snapshots import Snapshots
from jobkit.worker.stepping.sources import is_collection, sources
from jobkit.worker.stepping.witness import Witness

_ITEMS = "the iterable"


class LoopState:
    """Objects that `state` held on entry are made anew by a restart, and only need refilling.

    Those are the *anchors*. Whatever a step has put in their place is pickled whole.
    """

    def __init__(self, steps: Steps[Any]) -> None:
        self._state = steps.state
        self._items = items = steps.items
        found: dict[int, tuple[str, Any]] = {}
        others: dict[str, Any] = {}
        for name, value in self._reachable(reach.ROOM):
            if _kind_of(name, value):
                found.setdefault(id(value), (name, value))
            elif copies.may_change(value):
                others[name] = value
        self.ids = {id(steps.state), *found}
        self.witness = Witness()
        self._on_entry = {name: _remember(value) for name, value in found.values()}
        self._aliased = copies.find_aliased(others, steps.caller) if others else {}
        copies.refuse_unpicklable(others, dict(found.values()))
        self._digests_on_entry = copies.digests(self._aliased)
        # Lists in `state` that the loop runs over, and that its steps may therefore change.
        self.work_lists = [
            each for each in sources(items) if isinstance(each, list) and id(each) in found
        ]
        unsaved = (each for each in sources(items) if is_collection(each) and id(each) not in found)
        self.unsaved_collection = next(unsaved, ())

    def dump(self, file: BinaryIO) -> Iterable[memoryview]:
        generators = randomness.capture()
        anchors = self._still_held(self._anchors())
        contents = {
            name: kind.read(value)
            for name, value in anchors.items()
            if (kind := _kind_of(name, value))
        }
        digests = copies.digests(self._still_held(self._aliased))
        changed = [name for name in digests if digests[name] != self._digests_on_entry[name]]
        saved = dict(self._state), contents, generators, changed
        pickle.dump(self.witness, file)  # by itself, since a replay needs it before the rest
        return pickling.dump(saved, file, anchors)

    def saved_witness(self, snapshots: Snapshots, name: str) -> Witness:
        with snapshots.open(name) as (file, _):
            witness: Witness = pickle.load(file)
        return witness

    def restore(self, snapshots: Snapshots, name: str) -> dict[str, Any]:
        """Gives the states of the global random generators, for the caller to set."""
        anchors = self._anchors()
        everything = functools.cache(lambda: dict(self._reachable(math.inf)))

        def find(anchor: str) -> Any:
            if anchor not in anchors:  # perhaps it had a second holder only in the last attempt
                if not _kind_of(anchor, value := everything().get(anchor)):
                    raise CheckpointMismatchError(
                        f"{anchor} is not the kind of object that was saved"
                    )
                anchors[anchor], self._on_entry[anchor] = value, _remember(value)
            return anchors[anchor]

        with snapshots.open(name) as (file, blocks):
            pickle.load(file)
            entries, contents, generators, changed = pickling.load(file, blocks, find)
        copies.refuse_changed(changed)
        for anchor, saved in contents.items():
            kind = _kind_of(anchor, find(anchor))
            assert kind
            kind.write(find(anchor), saved)
        self._state.clear()
        self._state.update(entries)
        return dict(generators)

    def _anchors(self) -> dict[str, Any]:
        alive = {name: recall() for name, recall in self._on_entry.items()}
        return {name: value for name, value in alive.items() if value is not None}

    def _still_held(self, objects: dict[str, Any]) -> dict[str, Any]:
        """Without those that a step has dropped from `state`."""
        dropped = set(map(id, objects.values())) - set(map(id, self.work_lists))
        for _, value in self._reachable(math.inf):
            dropped.discard(id(value))
            if not dropped:
                break
        return {name: value for name, value in objects.items() if id(value) not in dropped}

    def _reachable(self, room: float) -> Iterator[tuple[str, Any]]:
        if has_state_dict(self._items):
            yield _ITEMS, self._items
        yield from reach.objects_in(self._state, room)


def _kind_of(name: str, value: Any) -> Kind | None:
    return kind_of(value, is_attribute=name.startswith(reach.ATTRIBUTES))


def _remember(value: object) -> Callable[[], Any]:
    """Weakly where possible, so that an array that a step replaces is freed."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value
