"""The files that `steps` keeps in a call's checkpoint folder.

    steps/latest                      the checkpoint: JSON with every rank's loops
    steps/<attempt>/state-<token>     a snapshot of one loop on one rank; never changed
    steps/<attempt>/ballots/          see `ballots`

Replacing `latest` is the only thing that makes a save count, so a save may die at any instant.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import shutil
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from jobkit.store import files
from jobkit.store.ballots import BallotBox
from jobkit.store.records import FORMAT, NewerFormatError, encode_json
from jobkit.store.submission import Submission

_LATEST = "latest"
_BLOCKS_START = struct.Struct("<Q")


@dataclasses.dataclass
class Mark:
    """Where one loop resumes."""

    loop: str  # describes the loop, so that another is not mistaken for it
    entry_randomness: str
    step: int = 0  # how many steps are done
    snapshot: str = ""  # none before the first save: the loop starts over
    finished: bool = False
    exhausted: bool = False  # finished for want of items, not by `break`
    traits: dict[str, int] = dataclasses.field(default_factory=dict)  # tell it from its like
    samples: list[list[int]] = dataclasses.field(default_factory=list)  # items' places and digests
    inner: list[Mark] = dataclasses.field(default_factory=list)  # the loops met in step `step`


# One rank's marks as JSON values, which later steps do not change.
Part = list[dict[str, Any]]


def to_part(marks: list[Mark]) -> Part:
    return [vars(mark) | {"inner": to_part(mark.inner)} for mark in marks]


def from_part(part: Part) -> list[Mark]:
    return [dataclasses.replace(Mark(**mark), inner=from_part(mark["inner"])) for mark in part]


def snapshots_in(part: Part) -> Iterator[str]:
    for fields in part:
        yield fields["snapshot"]
        yield from snapshots_in(fields["inner"])


class Checkpoints:
    """One rank's access to the folder, during one attempt."""

    def __init__(self, folder: str, attempt: str) -> None:
        self.path = f"{folder}/steps"
        self._attempt = attempt
        # Changing the folder also makes this host drop its cached view of it.
        files.make_inner_folders(f"{self.path}/{attempt}")
        for name in self._of_other_attempts():
            if os.path.basename(name).startswith(files.TEMPORARY_PREFIX):
                self.remove(name)  # a killed save

    def ballot_box(self, rank: int, ranks: int) -> BallotBox:
        return BallotBox(f"{self.path}/{self._attempt}/ballots", rank, ranks)

    def latest(self) -> list[Part]:
        """A part for each rank, or nothing before the first save."""
        if _LATEST not in files.names(self.path):
            return []
        checkpoint = json.loads(files.read(f"{self.path}/{_LATEST}"))
        if checkpoint["format"] > FORMAT:
            raise NewerFormatError(f"A later jobkit wrote {self.path}. Upgrade to resume from it.")
        parts: list[Part] = checkpoint["parts"]
        return parts

    def commit(self, parts: list[Part]) -> None:
        checkpoint = encode_json({"format": FORMAT, "parts": parts}).encode()
        files.publish(f"{self.path}/{_LATEST}", checkpoint, sync=True)
        needed = {name for part in parts for name in snapshots_in(part)}
        for name in set(self._of_other_attempts()) - needed:
            self.remove(name)
        for attempt in self._other_attempts() - {os.path.dirname(name) for name in needed}:
            shutil.rmtree(f"{self.path}/{attempt}", ignore_errors=True)

    def write_snapshot(self, dump: Callable[[BinaryIO], Iterable[memoryview]]) -> str:
        """`dump` writes a pickle, and gives the raw blocks that follow it. Returns the name."""
        name = f"{self._attempt}/state-{files.token()}"
        with files.publishing(f"{self.path}/{name}") as file:
            file.seek(_BLOCKS_START.size)
            blocks = dump(file)
            start = file.tell()
            file.writelines(blocks)
            file.seek(0)
            file.write(_BLOCKS_START.pack(start))
        return name

    @contextlib.contextmanager
    def open_snapshot(self, name: str) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Two readers: one at the pickle, and one at the first block."""
        path = f"{self.path}/{name}"
        with files.once_visible(lambda: open(path, "rb")) as pickle, open(path, "rb") as blocks:
            blocks.seek(*_BLOCKS_START.unpack(pickle.read(_BLOCKS_START.size)))
            yield pickle, blocks

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):  # another rank was first, or a later attempt will do it
            os.unlink(f"{self.path}/{name}")

    def _other_attempts(self) -> set[str]:
        return set(files.names(self.path)) - {_LATEST, self._attempt}

    def _of_other_attempts(self) -> Iterator[str]:
        for attempt in self._other_attempts():
            with contextlib.suppress(OSError):
                yield from (f"{attempt}/{name}" for name in os.listdir(f"{self.path}/{attempt}"))


def move(source: Submission, call: int, heir: Submission, place: int, *, with_call: bool) -> None:
    """Hand a call's checkpoints on. `with_call` includes the call that `checkpoint` saved."""
    files.make_inner_folders(heir.checkpoints(place))
    for name in files.names(source.checkpoints(call)):
        path = f"{source.checkpoints(call)}/{name}"
        if with_call or path != source.saved_call(call):
            os.rename(path, f"{heir.checkpoints(place)}/{name}")
