"""The file to which one packed worker appends its outcomes."""

from __future__ import annotations

import os
import time
from functools import partial
from typing import Any

from jobkit.store import files
from jobkit.store.events import Events, outcomes_frame
from jobkit.store.frames import frame
from jobkit.store.records import Report

_SYNC_EVERY_S = 1.0


class Journal:
    def __init__(self, events: Events, attempt: str, log_offset: int) -> None:
        self._submission = events.submission
        self._file = open(events.path("journal", attempt), "xb", 0, opener=files.private)  # noqa: SIM115
        self._outcomes: list[tuple[int, int, bytes]] = []
        self._running: dict[int, Report] = {}
        self._synced_at = time.monotonic()
        self._unsynced = False
        self._write(frame({"first": log_offset}))

    def add(self, call: int, cause: int, entry: bytes) -> None:
        self._outcomes.append((call, cause, entry))

    def flush(self, running: dict[int, Report]) -> None:
        """Write the outcomes so far, and the calls that run now if those have changed."""
        data = outcomes_frame(self._outcomes) if self._outcomes else b""
        if running.keys() != self._running.keys():
            data += frame({"running": list(running.items())})
        self._outcomes, self._running = [], running
        if data:
            self._write(data)
        if self._unsynced and time.monotonic() - self._synced_at > _SYNC_EVERY_S:
            self._sync()

    def close(self, **leftovers: Any) -> None:
        """Mark the journal as whole, with what the worker leaves for others."""
        self.flush({})
        self._write(frame({"last": leftovers}))
        self._sync()
        self._file.close()

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[files.once_there_is_room(partial(self._file.write, rest)) :]
        self._unsynced = True
        self._submission.ring()

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced_at, self._unsynced = time.monotonic(), False
        # Other hosts may see the bytes only now.
        self._submission.ring()
