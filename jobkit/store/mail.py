"""How tasks reach a pool's nodes, with nothing but the folder between them.

inbox/<time>.<submission>   from any client: run these calls
inbox/<time>.release        from any client: end the pool
mail/orders.<node>          appended to by the dispatcher
mail/news.<node>            appended to by that node
"""

from __future__ import annotations

import os
import time
from typing import Any

from jobkit.store import files
from jobkit.store.frames import frame, scan
from jobkit.store.submission import Submission

RELEASE = "release"


class Inbox:
    def __init__(self, pool: Submission) -> None:
        self._folder = pool.file("inbox")
        files.make_folder(self._folder)

    def post(self, subject: str) -> None:
        files.publish(os.path.join(self._folder, f"{time.time_ns()}.{subject}"), b"")

    def letters(self) -> list[tuple[str, str]]:
        """The name and subject of each, in the order in which any one client posted them."""
        return [(name, name.partition(".")[2]) for name in sorted(files.names(self._folder))]

    def remove(self, name: str) -> None:
        os.unlink(os.path.join(self._folder, name))


class Channel:
    """One writer and one reader. Each opens the file afresh, which makes NFS check it."""

    def __init__(self, pool: Submission, name: str, node: int) -> None:
        self._path = pool.file("mail", f"{name}.{node}")
        self._offset = 0
        files.make_inner_folders(os.path.dirname(self._path))
        # Both ends create it, so that neither's host remembers it as absent.
        open(self._path, "ab", opener=files.private).close()

    @classmethod
    def orders(cls, pool: Submission, node: int) -> Channel:
        return cls(pool, "orders", node)

    @classmethod
    def news(cls, pool: Submission, node: int) -> Channel:
        return cls(pool, "news", node)

    def send(self, message: dict[str, Any]) -> None:
        with open(self._path, "ab") as file:
            file.write(frame(message))

    def receive(self) -> list[dict[str, Any]]:
        messages = []
        for message, body in scan(self._path, self._offset):
            messages.append(message)
            self._offset = body.end
        return messages
