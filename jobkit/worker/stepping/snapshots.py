"""The snapshots that one rank writes: what they have cost, and when they can go."""

import time
from collections.abc import Callable, Iterable
from typing import BinaryIO

from jobkit.store.checkpoints import Checkpoints, Part, snapshots_in


class Snapshots:
    def __init__(self, store: Checkpoints) -> None:
        self.seconds = 0.0
        self.open = store.open_snapshot
        self._store = store
        self._written: set[str] = set()

    def write(self, dump: Callable[[BinaryIO], Iterable[memoryview]]) -> str:
        started = time.monotonic()
        try:
            name = self._store.write_snapshot(dump)
        finally:
            self.seconds += time.monotonic() - started
        self._written.add(name)
        return name

    def keep_only(self, *parts: Part) -> None:
        unused = self._written.difference(*map(snapshots_in, parts))
        self._written -= unused
        for name in unused:
            self._store.remove(name)
