"""Which trackers have news, by the bells of their folders."""

from __future__ import annotations

import weakref
from typing import Generic, TypeVar

from jobkit.store import bell
from jobkit.store.submission import Submission
from jobkit.tracker import Tracker

T = TypeVar("T", bound=Tracker)


class Bells(Generic[T]):
    """Holds its trackers weakly."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[bell.Ear, dict[int, weakref.WeakSet[T]]]] = {}

    def attend(self, submission: Submission) -> None:
        """Hear its folder's bell from now on."""
        if submission.bell not in self._folders:
            self._folders[submission.bell] = bell.Ear(submission.bell), {}

    def add(self, tracker: T) -> None:
        self.attend(tracker.submission)
        _, slots = self._folders[tracker.submission.bell]
        slots.setdefault(bell.slot(tracker.submission.id), weakref.WeakSet()).add(tracker)

    def rung(self) -> list[T]:
        folders = self._folders.values()
        return [t for ear, slots in folders for slot in ear.listen() for t in slots.get(slot, ())]

    def forget_unused(self) -> None:
        """A folder whose calls have all ended costs no more reads."""
        self._folders = {
            path: (ear, slots)
            for path, (ear, slots) in self._folders.items()
            if any(not t.ledger.is_complete for trackers in slots.values() for t in trackers)
        }
