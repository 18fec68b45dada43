"""One small file that tells a watcher, in a single read, which submissions have news.

It is only a hint. A ring that is lost delays the news until the watcher's next audit.
"""

import contextlib
import os
import zlib

_SLOTS = 4096
_SLOT_SIZE = 4


def slot(submission_id: str) -> int:
    return zlib.crc32(submission_id.encode()) % _SLOTS


def span(slot: int) -> slice:
    return slice(slot * _SLOT_SIZE, (slot + 1) * _SLOT_SIZE)


def ring(path: str, submission_id: str) -> None:
    with contextlib.suppress(OSError):
        bell = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.pwrite(bell, os.urandom(_SLOT_SIZE), span(slot(submission_id)).start)
        finally:
            os.close(bell)


def listen(path: str) -> bytes:
    # Opening a file makes NFS check it with the server, where a `stat` would come from the cache.
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(_SLOTS * _SLOT_SIZE).ljust(_SLOTS * _SLOT_SIZE, b"\0")
    except OSError:
        return b""
