"""One small file that tells a watcher, in a single read, which submissions have news.

It is only a hint. A ring that is lost delays the news until the watcher's next audit.
"""

import contextlib
import itertools
import operator
import os
import zlib

_SLOTS = 4096
_SLOT_SIZE = 4


def slot(submission_id: str) -> int:
    return zlib.crc32(submission_id.encode()) % _SLOTS


def ring(path: str, submission_id: str) -> None:
    with contextlib.suppress(OSError):
        bell = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.pwrite(bell, os.urandom(_SLOT_SIZE), slot(submission_id) * _SLOT_SIZE)
        finally:
            os.close(bell)


class Ear:
    """Hears which slots have rung since it last listened."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._heard = self._read()

    def listen(self) -> list[int]:
        before, self._heard = self._heard, self._read()
        if before == self._heard:
            return []
        differences = map(operator.ne, *(memoryview(b).cast("I") for b in (before, self._heard)))
        return list(itertools.compress(range(_SLOTS), differences))

    def _read(self) -> bytes:
        # Opening a file makes NFS check it with the server, where a `stat` would come from a cache.
        data = b""
        with contextlib.suppress(OSError), open(self._path, "rb", buffering=0) as file:
            data = file.read(_SLOTS * _SLOT_SIZE)
        return data.ljust(_SLOTS * _SLOT_SIZE, b"\0")
