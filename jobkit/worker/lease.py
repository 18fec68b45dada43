"""What a supervisor and its runners say to each other."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from jobkit.store.records import Cause

# From a runner: the call, its cause and the size of its entry. Cause NONE ends the lease,
# and then the call is the first that was not run.
MESSAGE = struct.Struct("<IBI")
# In shared memory, so that it outlives a crash: the running call, its start, its logs' offsets.
POSITION = struct.Struct("<qdQQ")
NO_CALL = -1


class Lease(NamedTuple):
    """Consecutive calls for one runner to run."""

    submission: str  # its path
    calls: range
    attempt: str
    allocation: str
    number: int = 0  # earlier attempts at these calls
    job_id: str = ""  # where it is not the submission's id followed by the call's index
    rank: int = 0
    ranks: int = 1
    deadline: float | None = None
    shared_log: str = ""
    resources: dict[str, float] | None = None
    has_own_log: bool = False  # the runner serves other calls too, and must turn to this one's
    bundle: int | None = None
    hosts: Sequence[str] = ()  # of each bundle
    addresses: str = ""  # the folder in which bundles publish theirs


class Outcome(NamedTuple):
    call: int
    cause: Cause
    entry: bytes
