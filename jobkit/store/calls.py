"""The calls of a submission, in one indexed file.

Record 0 is what the calls share. Record i + 1 is call i: a JSON preview, a reference to what
it shares instead (or nothing), then its payload.
The file ends with each record's offset, and then the offset of that index.
"""

from __future__ import annotations

import array
import contextlib
import functools
import json
import os
import struct
from typing import Any

from jobkit.store import files
from jobkit.store.payloads import PayloadWriter, Piece, open_payload
from jobkit.store.records import DamagedRecordError, encode_json, join, split

_CALLS = "calls"
_PIECES = "pieces"
_BLOB = "blob."
_BLOB_SIZE = 1024 * 1024
_OFFSET = struct.Struct("<Q")


class CallsWriter:
    """Writes calls as they come, keeping equal pieces once."""

    def __init__(self, folder: str, blobs: str) -> None:
        self._folder = folder
        self._blobs = blobs
        self._calls = self._create(_CALLS)
        self._offsets = array.array("Q", [0])
        self._pieces: Any = None
        self._stored: dict[str, Piece] = {}

    def __len__(self) -> int:
        return max(len(self._offsets) - 2, 0)

    def share(self, payload: bytes) -> None:
        """Write what the calls have in common. This comes first."""
        self._append(payload)

    def share_among_some(self, payload: bytes) -> bytes:
        """Store what only some calls have in common, and give the reference for `add`."""
        writer = PayloadWriter(self.put)
        writer.write(payload)
        writer.write(b"")  # so that nothing stays inline
        return writer.finish()

    def add(self, preview: Any, payload: bytes, shared: bytes = b"") -> None:
        self._append(join(encode_json(preview).encode(), join(shared, payload)))

    def put(self, view: memoryview) -> Piece:
        digest = _digest(view)
        if digest not in self._stored:
            if len(view) >= _BLOB_SIZE:
                self._stored[digest] = (self._put_blob(digest, view), 0, len(view))
            else:
                self._pieces = self._pieces or self._create(_PIECES)
                self._stored[digest] = (_PIECES, self._pieces.tell(), len(view))
                self._pieces.write(view)
        return self._stored[digest]

    def put_file(self, data: bytes) -> str:
        """Store a whole file, once for all submissions, and give its name."""
        return self._put_blob(_digest_of_file(data), memoryview(data))

    def finish(self) -> None:
        self._calls.write(self._offsets.tobytes() + _OFFSET.pack(self._offsets[-1]))
        many_pieces = self._pieces and self._pieces.tell() >= _BLOB_SIZE
        self.close()
        if many_pieces:
            # A large list of small objects is all small pieces, and they too are stored once.
            digest = _digest("".join(self._stored).encode())
            path = os.path.join(self._folder, _PIECES)
            borrowed = files.temporary_beside(path)
            if self._borrow(digest, borrowed, os.path.getsize(path)):
                os.rename(borrowed, path)
            else:
                self._lend(digest, path)

    def close(self) -> None:
        self._calls.close()
        if self._pieces:
            self._pieces.close()

    def _append(self, record: bytes) -> None:
        self._offsets.append(self._offsets[-1] + self._calls.write(record))

    def _create(self, name: str) -> Any:
        return open(os.path.join(self._folder, name), "xb", opener=files.private)

    def _put_blob(self, digest: str, view: memoryview) -> str:
        name = _BLOB + digest
        path = os.path.join(self._folder, name)
        if not self._borrow(digest, path, len(view)):
            with self._create(name) as file:
                file.write(view)
            self._lend(digest, path)
        return name

    # Blobs are shared by hard links, so that each submission stays whole when another is deleted.
    # Where links between folders are refused, each simply keeps its own copy.

    def _borrow(self, digest: str, path: str, size: int) -> bool:
        lent = os.path.join(self._blobs, digest)
        try:
            if os.path.getsize(lent) != size:  # cut short by a crash
                return False
            os.link(lent, path)
        except OSError as error:
            return isinstance(error, FileExistsError)
        return True

    def _lend(self, digest: str, path: str) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self._blobs, 0o700, exist_ok=True)
            os.link(path, os.path.join(self._blobs, digest))


def _digest(data: bytes | memoryview) -> str:
    import hashlib  # a worker only reads

    return hashlib.sha256(data).hexdigest()[:32]


# A loop of submissions stores the same sources each time.
_digest_of_file = functools.lru_cache(maxsize=1)(_digest)


def blob_names(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.startswith(_BLOB)]


def read_shared(folder: str) -> bytes:
    return _read_records(folder, 0, 1)[0]


def read_shared_among_some(folder: str, reference: bytes) -> bytes:
    return open_payload(folder, reference).read()


def read_payloads(folder: str, calls: range) -> list[tuple[bytes, bytes]]:
    """For each call, a reference to what it shares if that is not record 0, and its payload."""
    return [
        split(split(record)[1]) for record in _read_records(folder, calls.start + 1, len(calls))
    ]


def read_previews(folder: str, calls: range) -> list[Any]:
    records = _read_records(folder, calls.start + 1, len(calls))
    return list(json.loads(b"[%s]" % b",".join(split(record)[0] for record in records)))


def _read_records(folder: str, first: int, count: int) -> list[bytes]:
    with open(os.path.join(folder, _CALLS), "rb") as file:
        end = file.seek(max(0, file.seek(0, os.SEEK_END) - _OFFSET.size))
        index = int.from_bytes(file.read(), "little")
        if index + (first + count) * _OFFSET.size >= end:
            raise DamagedRecordError(f"{file.name} is damaged")
        file.seek(index + first * _OFFSET.size)
        offsets = array.array("Q", file.read((count + 1) * _OFFSET.size))
        file.seek(offsets[0])
        return [file.read(offsets[i + 1] - offsets[i]) for i in range(count)]
