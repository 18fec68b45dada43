"""What a snapshot holds, and how it gets back into a loop's `state`."""

from __future__ import annotations

import collections
import io
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any, BinaryIO

from jobkit.worker.stepping import instances, pickling, randomness
from jobkit.worker.stepping.contents import SCALARS, walk
from jobkit.worker.stepping.in_place import Kind, has_state_dict, kind_of, parameters_of
from jobkit.worker.stepping.mismatch import CheckpointMismatchError
from jobkit.worker.stepping.snapshots import Snapshots
from jobkit.worker.stepping.sources import sources

ROOM = 10_000  # how many values inside containers are searched for anchors
_ITEMS = "the iterable"
_ATTRIBUTES = "vars("


class LoopState:
    """Objects that `state` held on entry are made anew by a restart, and only need refilling.

    Those are the *anchors*. Whatever a step has put in their place is pickled whole.
    """

    def __init__(self, state: MutableMapping[Any, Any], items: Iterable[Any]) -> None:
        self._state = state
        self._items = items
        found: dict[int, tuple[str, Any]] = {}
        self.iterators: dict[int, str] = {}  # by id, the names of those that cannot be refilled
        for name, value in self._reachable(ROOM):
            if _kind_of(name, value):
                found.setdefault(id(value), (name, value))
            elif hasattr(type(value), "__next__") and not isinstance(value, io.IOBase):
                self.iterators[id(value)] = name
        self._on_entry = {name: _remember(value) for name, value in found.values()}
        # Lists in `state` that the loop runs over, and that its steps may therefore change.
        self.work_lists = [
            each for each in sources(items) if isinstance(each, list) and id(each) in found
        ]

    def dump(self, file: BinaryIO) -> Iterable[memoryview]:
        generators = randomness.capture()
        anchors = self._anchors_held()
        contents = {
            name: kind.read(value)
            for name, value in anchors.items()
            if (kind := _kind_of(name, value))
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
            kind = _kind_of(anchor, find(anchor))
            assert kind
            kind.write(find(anchor), saved)
        self._state.clear()
        self._state.update(entries)
        return dict(generators)

    def _anchors(self) -> dict[str, Any]:
        alive = {name: recall() for name, recall in self._on_entry.items()}
        return {name: value for name, value in alive.items() if value is not None}

    def _anchors_held(self) -> dict[str, Any]:
        """Without those that a step has dropped from `state`."""
        anchors = self._anchors()
        dropped = set(map(id, anchors.values())) - set(map(id, self.work_lists))
        for _, value in self._reachable(math.inf):
            dropped.discard(id(value))
            if not dropped:
                break
        return {name: value for name, value in anchors.items() if id(value) not in dropped}

    def _reachable(self, room: float) -> Iterator[tuple[str, Any]]:
        if has_state_dict(self._items):
            yield _ITEMS, self._items
        waiting, opened = collections.deque([("state", self._state)]), set()
        while waiting:
            root, entries = waiting.popleft()
            for name, value in walk(entries, room, root):
                room -= 1
                if isinstance(value, SCALARS):
                    continue
                yield name, value
                for number, parameter in enumerate(parameters_of(value)):
                    yield f"parameter {number} of {name}", parameter
                if room > 0 and id(value) not in opened and _shows_its_attributes(value):
                    opened.add(id(value))
                    waiting.append((f"{_ATTRIBUTES}{name})", instances.attributes_of(value)))


def _kind_of(name: str, value: Any) -> Kind | None:
    return kind_of(value, is_attribute=name.startswith(_ATTRIBUTES))


def _shows_its_attributes(value: object) -> bool:
    """A `__setstate__` may read them, which it would do before they are refilled."""
    kind = type(value)
    return instances.is_ordinary(kind) and not (
        has_state_dict(value) or instances.chooses_its_state(kind) or hasattr(kind, "__setstate__")
    )


def _remember(value: object) -> Callable[[], Any]:
    """Weakly where possible, so that an array that a step replaces is freed."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value
