"""The submissions that a pool has been handed."""

from __future__ import annotations

from typing import NamedTuple

from jobkit.placement.resources import Resources
from jobkit.placement.task import DEFAULT_RESOURCES, Demand
from jobkit.store.events import Events
from jobkit.store.submission import Address, Submission


class Tasks:
    """The calls of one submission."""

    def __init__(self, submission: Submission) -> None:
        parameters = submission.manifest.parameters
        self.submission = submission
        self.events = Events(submission)
        resources = Resources.parse(parameters.get("resources", DEFAULT_RESOURCES))
        self.demand = Demand(resources, parameters.get("bundle"))
        self._markers: set[str] = set()
        self._cancelled: list[range] = []

    def read_cancellations(self) -> None:
        self._cancelled += self.submission.cancellations(self._markers)

    def is_cancelled(self, call: int) -> bool:
        return any(call in calls for calls in self._cancelled)

    def job_id(self, call: int) -> str:
        return self.submission.id + (f"_{call}" if self.submission.manifest.calls > 1 else "")


class Order(NamedTuple):
    """From the dispatcher to a node: run this call."""

    submission: str
    call: int
    bundle: int
    may_hand_back: bool

    @property
    def address(self) -> Address:
        return self.submission, self.call
