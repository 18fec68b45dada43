"""What jobkit needs from a scheduler, and the plain values in which one answers."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from jobkit.store.records import POOL_SITE, Cause, Part
from jobkit.store.submission import Submission

GONE = "GONE"  # not one of Slurm's: the scheduler answered, and does not know the id
UNKNOWN = "UNKNOWN"
# Each describes one attempt. Any other state, known or not, is not final.
ENDED = {
    "COMPLETED": Cause.LOST,
    "FAILED": Cause.CRASH,
    "CANCELLED": Cause.CANCELLED,
    "TIMEOUT": Cause.TIMEOUT,
    "DEADLINE": Cause.TIMEOUT,
    "NODE_FAIL": Cause.NODE_FAILURE,
    "BOOT_FAIL": Cause.NODE_FAILURE,
    "PREEMPTED": Cause.PREEMPTED,
    "OUT_OF_MEMORY": Cause.OUT_OF_MEMORY,
    GONE: Cause.LOST,
}


class Answer(NamedTuple):
    """What a scheduler says of one allocation. An ended state means that it will not restart."""

    state: str
    exit_status: int = 0
    signal: int = 0
    nodes: str = ""
    reason: str = ""
    message: str = ""  # what to tell its calls, where the backend knows more than the state says

    @property
    def has_ended(self) -> bool:
        return self.state in ENDED

    @property
    def may_be_running(self) -> bool:
        return not self.has_ended and self.state != "PENDING"


class Watched(NamedTuple):
    """How to tell an allocation from another to which the scheduler later gave the same id."""

    submission: str
    name: str
    user: int

    @classmethod
    def of(cls, submission: Submission) -> Watched:
        manifest = submission.manifest
        return cls(submission.id, manifest.parameters["name"], manifest.client[2])


class Standing(NamedTuple):
    """An allocation as seen from inside, after its calls were stopped."""

    cause: Cause | None = None  # why the scheduler is stopping it, if it is
    is_ending: bool = False
    is_requeued: bool = False
    seconds_left: float = math.inf
    is_known: bool = True
    memory: float = 0  # in MB on each node, where the scheduler says
    minutes: float = 0  # the time limit, likewise

    @property
    def is_over(self) -> bool:
        """Only the time limit may be undone. A cancel stands, and so does a site's preemption."""
        return self.is_ending and not self.is_requeued and self.cause != Cause.TIMEOUT


class Restart(NamedTuple):
    """How an allocation is to start again."""

    revive: bool  # even if it has ended meanwhile
    after: Sequence[str] = ()
    memory: int = 0  # in MB, if it is to change
    minutes: int = 0  # the time limit, likewise


class ArrayTooLargeError(Exception):
    def __init__(self, limit: int) -> None:
        self.limit = limit


class Backend(Protocol):
    """Backends are values: equal ones are asked together, in one query."""

    @property
    def is_remote(self) -> bool:
        """Whether jobs run on other hosts, and their files and states may arrive late."""

    def script(self, submission: Submission, part: Part) -> str: ...

    def start(self, submission: Submission, part: Part, after: Sequence[str]) -> Part:
        """Ask for a part's allocations, to start once those in `after` have ended."""

    def find(self, submission: Submission, part: Part) -> Part | None:
        """The allocations that were accepted for a part whose receipt was never filed."""

    def poll(self, watched: Mapping[str, Watched], *, thorough: bool) -> dict[str, Answer]:
        """What is known of these allocations. `thorough` forbids trusting a cheaper source."""

    def cancel(self, allocations: Sequence[str]) -> None: ...

    def preempt(self, allocation: str) -> None: ...

    def standing(self, allocation: str, restarts: int) -> Standing: ...

    def requeue(self, allocation: str, restart: Restart) -> None: ...


class FolderBackend:
    """The base of backends whose calls have no allocations, so that the folder says it all."""

    def find(self, submission: Submission, part: Part) -> Part | None:
        return None

    def cancel(self, allocations: Sequence[str]) -> None:
        """Whoever runs a call looks for the marker in the folder."""

    def standing(self, allocation: str, restarts: int) -> Standing:
        return Standing()

    def requeue(self, allocation: str, restart: Restart) -> None:
        """Whoever runs a call starts its next attempt too."""


def backend_for(name: str, site: str) -> Backend:
    if site.startswith(POOL_SITE):
        from jobkit.groups.pool_backend import PoolBackend

        return PoolBackend(site, is_remote=name == "slurm")
    if name == "slurm":
        from jobkit.slurm.backend import Slurm

        return Slurm(site, os.environ.get("SLURM_CONF"))
    if name == "local":
        from jobkit.local.backend import Local

        return Local(site)
    from jobkit.local.debug import Debug

    return Debug()
