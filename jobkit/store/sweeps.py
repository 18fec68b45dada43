"""Sweeps as they change: each retry, and each run under a key, adds a generation."""

import os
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


def first_generation(submission: Submission) -> Generation:
    return Generation([(submission.id, 0, submission.manifest.calls)], submission.id)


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
        first = Submission(self.root, self.name)
        generations = [] if is_keyed(self.name) else [first_generation(first)]
        count = max(at_least, self.count())
        return generations + [self._read(number) for number in range(len(generations), count)]

    def count(self) -> int:
        """How many generations there are, or 0 if none has been written."""
        return max((int(name) + 1 for name in files.names(self.path)), default=0)

    def _read(self, number: int) -> Generation:
        path = os.path.join(self.path, str(number))
        fields = files.once_visible(lambda: files.read_json(path))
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


def holder_of(root: str, job: str) -> str | None:
    """The id of the latest submission to which a scheduler gave this id."""
    try:
        return files.read(os.path.join(root, STORE, "ids", job)).decode()
    except FileNotFoundError:
        return None


def submission_of(root: str, name: str) -> Submission | None:
    """By jobkit's id or by a scheduler's."""
    if not name.isalnum():
        return None
    found = name if os.path.isdir(Submission(root, name).path) else holder_of(root, name)
    return Submission(root, found) if found else None
