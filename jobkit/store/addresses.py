"""Where the bundles of one attempt tell each other which ports they listen on."""

from __future__ import annotations

import json
import os

from jobkit.store import files
from jobkit.store.records import encode_json
from jobkit.store.submission import Submission


def folder_of(submission: Submission, attempt: str) -> str:
    # A requeued group must never find the ports of its last attempt.
    return submission.file("addresses", attempt)


def publish(folder: str, bundle: int, name: str, address: tuple[str, int]) -> None:
    files.make_inner_folders(folder)
    files.publish(os.path.join(folder, f"{bundle}.{name}"), encode_json(address).encode())


def look_up(folder: str, bundle: int, name: str) -> tuple[str, int] | None:
    files.make_inner_folders(folder)
    # A listing, because a host remembers for a minute that a name it asked for was absent.
    if f"{bundle}.{name}" not in files.names(folder):
        return None
    host, port = json.loads(files.read(os.path.join(folder, f"{bundle}.{name}")))
    return host, port
