"""What the ranks of one attempt leave for whoever settles it."""

import os

from jobkit.store import files
from jobkit.store.frames import frame, scan
from jobkit.store.records import DamagedRecordError
from jobkit.store.submission import Submission


def attempts_reported(submission: Submission, call: int) -> set[str]:
    names = (name.partition(".") for name in files.names(submission.file("reports")))
    return {attempt for own, _, attempt in names if own == str(call)}


class RankReports:
    FIRST = "first"  # from the rank whose failure or stop ended the attempt for all

    def __init__(self, submission: Submission, call: int, attempt: str) -> None:
        self._folder = submission.file("reports", f"{call}.{attempt}")

    def add(self, name: str, entry: bytes) -> None:
        """The first under a name stands: of several failures, the first is the true one."""
        files.once_there_is_room(lambda: files.make_inner_folders(self._folder))
        path = os.path.join(self._folder, name)
        files.once_there_is_room(lambda: files.claim(path, frame({}, entry)))

    def has(self, name: str) -> bool:
        return name in files.names(self._folder)

    def is_over(self) -> bool:
        return self.has(self.FIRST)

    def read(self) -> dict[str, bytes]:
        entries = {}
        for name in files.names(self._folder):
            path = os.path.join(self._folder, name)
            bodies = [body.read() for _, body in scan(path)]
            if not bodies:
                raise DamagedRecordError(f"{path} is damaged")
            entries[name] = bodies[0]
        return entries
