"""Sweeps as they change: each retry, and each run under a key, adds a generation."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from jobkit.store import files
from jobkit.store.records import encode_json
from jobkit.store.submission import STORE, Address, Submission

Run = tuple[str, int, int]  # consecutive calls of one submission: its id, start and stop
_KEYED = "key-"


class Generation(NamedTuple):
    runs: list[Run]  # the sweep's calls, in order
    submission: str = ""  # what was submitted for this generation, if anything
    replaces: list[Address | None] | None = None  # for each of its calls, the call it runs again
    key: str | None = None
    undoes: bool = False  # the one before was refused, and does not count


def name_for_key(key: str) -> str:
    import hashlib  # a worker never needs it

    return _KEYED + hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:24]


def is_keyed(name: str) -> bool:
    return name.startswith(_KEYED)


class History:
    """A sweep without a key is named after its first submission, which is its first generation."""

    def __init__(self, root: str, name: str) -> None:
        self.root = root
        self.name = name
        self.path = os.path.join(root, STORE, "sweeps", name)

    def read(self, at_least: int = 0) -> list[Generation]:
        generations = []
        if not is_keyed(self.name):
            count = Submission(self.root, self.name).manifest.calls
            generations.append(Generation([(self.name, 0, count)], self.name))
        count = max(at_least, 0, *(int(n) + 1 for n in files.names(self.path)))
        return generations + [self._read(number) for number in range(len(generations), count)]

    def _read(self, number: int) -> Generation:
        path = os.path.join(self.path, str(number))
        fields = json.loads(files.once_visible(lambda: files.read(path)))
        return Generation(**fields | {"runs": [tuple(run) for run in fields["runs"]]})

    def extend(self, number: int, generation: Generation) -> bool:
        """Add generation `number`, unless another process was first."""
        os.makedirs(self.path, 0o700, exist_ok=True)
        data = encode_json(generation._asdict()).encode()
        return files.claim(os.path.join(self.path, str(number)), data)


def standing(generations: list[Generation]) -> list[Generation]:
    """Those that were not undone."""
    undone = {number - 1 for number, generation in enumerate(generations) if generation.undoes}
    return [generation for number, generation in enumerate(generations) if number not in undone]


def successors(generations: list[Generation]) -> dict[Address, Address]:
    """For each call that was run again, the call that took its place."""
    return {
        (old[0], old[1]): (generation.submission, call)
        for generation in standing(generations)
        for call, old in enumerate(generation.replaces or ())
        if old
    }


def submission_ids(root: str) -> list[str]:
    return files.names(os.path.join(root, STORE, "submissions"))


def histories(root: str) -> Iterator[History]:
    """Every sweep of this user's in the folder."""
    for name in files.names(os.path.join(root, STORE, "sweeps")):
        history = History(root, name)
        if is_keyed(name) and os.access(os.path.join(history.path, "0"), os.R_OK):
            yield history
    for name in submission_ids(root):
        try:
            if Submission(root, name).manifest.sweep == name:
                yield History(root, name)
        except (FileNotFoundError, PermissionError):
            continue  # still being written, or another user's


def submission_of(root: str, job: str) -> Submission | None:
    """The submission with this id, or the latest to which a scheduler gave this id."""
    if not job.isalnum():
        return None
    if os.path.isdir(Submission(root, job).path):
        return Submission(root, job)
    try:
        return Submission(root, files.read(os.path.join(root, STORE, "ids", job)).decode())
    except FileNotFoundError:
        return None
