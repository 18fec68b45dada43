"""Checksummed records: a JSON header and a body of bytes. A torn one reads as not there yet."""

import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from jobkit.store.records import DamagedRecordError, encode_json

_PREFIX = struct.Struct("<IIII")  # header size and checksum, body size and checksum
_CHEAP_TO_CHECK = 256 * 1024


class Body(NamedTuple):
    """Where a frame's body lies, so that it is read only when someone asks."""

    path: str
    offset: int
    size: int
    checksum: int
    data: bytes | None = None  # if it was small enough to keep

    @property
    def end(self) -> int:
        return self.offset + self.size

    def read(self) -> bytes:
        if self.data is not None:
            return self.data
        with open(self.path, "rb") as file:
            file.seek(self.offset)
            data = file.read(self.size)
        if zlib.crc32(data) != self.checksum:
            raise DamagedRecordError(f"the record at byte {self.offset} of {self.path} is damaged")
        return data


def frame(header: dict[str, Any], body: bytes = b"") -> bytes:
    text = encode_json(header).encode()
    return _PREFIX.pack(len(text), zlib.crc32(text), len(body), zlib.crc32(body)) + text + body


def scan(path: str, offset: int = 0, keep: int = 0) -> Iterator[tuple[dict[str, Any], Body]]:
    """The whole frames of a file from `offset` on, up to the first that is torn.

    A body of fewer than `keep` bytes needs no second visit to the file.
    """
    with open(path, "rb") as file:
        length = file.seek(0, 2)
        while offset + _PREFIX.size <= length:
            file.seek(offset)
            header_size, header_sum, size, checksum = _PREFIX.unpack(file.read(_PREFIX.size))
            body = Body(path, offset + _PREFIX.size + header_size, size, checksum)
            if not header_size or body.end > length:
                return
            header = file.read(header_size)
            if zlib.crc32(header) != header_sum:
                return
            # A crash tears the end of a file. Large bodies before it are checked when read.
            suspect = size < _CHEAP_TO_CHECK or body.end == length
            data = file.read(size) if suspect else None
            if data is not None and zlib.crc32(data) != checksum:
                return
            yield json.loads(header), body._replace(data=data) if size < keep else body
            offset = body.end
