"""Pickled bytes of any size: a short tail kept inline, after pieces that lie in other files."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from jobkit.store import files
from jobkit.store.records import encode_json, join, split

# Pickle writes frames of about this size, and each larger buffer by itself.
_FRAME = 64 * 1024

Piece = tuple[str, int, int]  # file name, offset and size


def inline(data: bytes) -> bytes:
    return join(b"", data)


class PayloadWriter:
    """A file to pickle into. Everything but a short last write is handed to `put`, uncopied."""

    def __init__(self, put: Callable[[memoryview], Piece]) -> None:
        self._put = put
        self._pieces: list[Piece] = []
        self._tail = b""
        self.size = 0

    def write(self, data: Any) -> None:
        if self._tail:
            self._add(memoryview(self._tail))
            self._tail = b""
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        self.size += len(view)
        if len(view) < _FRAME:
            self._tail = bytes(view)
        else:
            self._add(view)

    def finish(self) -> bytes:
        return join(encode_json(self._pieces).encode() if self._pieces else b"", self._tail)

    def _add(self, view: memoryview) -> None:
        name, offset, size = self._put(view)
        if self._pieces:
            last_name, last_offset, last_size = self._pieces[-1]
            if (last_name, last_offset + last_size) == (name, offset):
                self._pieces[-1] = (name, last_offset, last_size + size)
                return
        self._pieces.append((name, offset, size))


class Spill:
    """One writer's file for the pieces of large results."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._name = f"values.{files.token()}"
        self._descriptor: int | None = None
        self._size = 0

    def put(self, view: memoryview) -> Piece:
        piece = self._name, self._size, len(view)
        while view:
            view = view[files.once_there_is_room(partial(self._write, view)) :]
        return piece

    def _write(self, view: memoryview) -> int:
        if self._descriptor is None:
            path = os.path.join(self._folder, self._name)
            self._descriptor = files.private(path, os.O_WRONLY | os.O_CREAT)
        count = os.pwrite(self._descriptor, view, self._size)
        self._size += count
        return count

    def sync(self) -> None:
        """Make the pieces durable and visible, before any record that names them."""
        if self._descriptor is not None:
            os.fsync(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None


def open_payload(folder: str, payload: bytes) -> io.BytesIO | io.BufferedReader:
    """A file to unpickle from."""
    pieces, tail = split(payload)
    if not pieces:
        return io.BytesIO(tail)
    return io.BufferedReader(_PieceReader(folder, json.loads(pieces), tail), _FRAME)


class _PieceReader(io.RawIOBase):
    def __init__(self, folder: str, pieces: list[Piece], tail: bytes) -> None:
        self._folder = folder
        self._pieces = pieces[::-1]
        self._tail = io.BytesIO(tail)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._pieces:
            return self._tail.readinto(buffer)
        name, offset, size = self._pieces.pop()
        path = os.path.join(self._folder, name)
        count = files.once_visible(lambda: _read_into(path, offset, memoryview(buffer)[:size]))
        if count < size:
            self._pieces.append((name, offset + count, size - count))
        return count


def _read_into(path: str, offset: int, view: memoryview) -> int:
    with open(path, "rb", buffering=0) as file:
        file.seek(offset)
        count = file.readinto(view)
    if not count:
        raise FileNotFoundError(f"{path} ends before byte {offset}")
    return count
