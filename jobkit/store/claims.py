"""How allocations share out calls: each claims the next stretch, named after its first call."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from jobkit.store import files, ranges
from jobkit.store.records import encode_json
from jobkit.store.submission import Submission


class Claims:
    def __init__(self, submission: Submission, attempt: str, first: int = 0) -> None:
        self._folder = submission.file("claims")
        self._attempt = attempt
        self._count = submission.manifest.calls
        self._next = first
        files.make_folder(self._folder)

    def draw(self, size_for: Callable[[int], int]) -> range:
        """Claim calls that nobody has held. `size_for` says how many, given how many remain."""
        while self._next < self._count:
            calls = range(self._next, self._next + size_for(self._count - self._next))
            if self._claim(str(calls.start), [(calls.start, calls.stop)]):
                self._next = calls.stop
                return calls
            # The listing may be stale, but the claim that just won is known to exist.
            self._next = max(self._end_of(calls.start), self.frontier())
        return range(0)

    def frontier(self) -> int:
        """The first call that nobody has claimed."""
        starts = [int(name) for name in files.names(self._folder) if name.isdigit()]
        return self._end_of(max(starts)) if starts else 0

    def _end_of(self, start: int) -> int:
        return self._read(str(start))[1][0][1]

    def adopt(self, attempt: str, calls: Iterable[int]) -> bool:
        """Claim what an attempt that is over left behind."""
        return self._claim(f"from.{attempt}", ranges.to_json(calls))

    def adopted(self) -> set[str]:
        names = files.names(self._folder)
        return {name.removeprefix("from.") for name in names if name.startswith("from.")}

    def held_by(self, attempt: str) -> list[int]:
        """Every call that an attempt claimed. This reads all claims, so it is a last resort."""
        claims = map(self._read, files.names(self._folder))
        return sorted(
            call for owner, runs in claims if owner == attempt for call in ranges.from_json(runs)
        )

    def _claim(self, name: str, runs: list[tuple[int, int]]) -> bool:
        data = encode_json([self._attempt, runs]).encode()
        return files.once_there_is_room(lambda: files.claim(os.path.join(self._folder, name), data))

    def _read(self, name: str) -> tuple[str, list[list[int]]]:
        path = os.path.join(self._folder, name)
        owner, runs = files.once_visible(lambda: files.read_json(path))
        return owner, runs


def turn_to(submission: Submission, allocation: str, call: int) -> None:
    """Note the call that an allocation has drawn, for its next round or its next restart."""
    files.publish(submission.file(f"turn.{allocation}"), str(call).encode())


def turned_to(submission: Submission, allocation: str) -> int | None:
    try:
        return int(files.read(submission.file(f"turn.{allocation}")))
    except FileNotFoundError:
        return None
