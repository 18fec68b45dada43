"""The plain values that the folder keeps. None of them needs pickle to be read."""

import enum
import json
import struct
from typing import Any, NamedTuple

FORMAT = 1
NO_RANK = -1  # in a report that is about no rank in particular

encode_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_LENGTH = struct.Struct("<I")


class NewerFormatError(RuntimeError):
    """The folder was written by a later jobkit."""


class DamagedRecordError(OSError):
    """Stored bytes are not what was written."""


class DamageWarning(UserWarning):
    """Part of a folder cannot be read, and the rest is shown without it."""


class Cause(enum.IntEnum):
    """Why an attempt or a call ended. The numbers are stored, so they never change."""

    NONE = 0
    COMPLETED = 1
    EXCEPTION = 2
    CRASH = 3
    TIMEOUT = 4
    OUT_OF_MEMORY = 5
    CANCELLED = 6
    NODE_FAILURE = 7
    PREEMPTED = 8
    REQUEUED = 9
    DEPENDENCY = 10
    START_FAILURE = 11
    NEVER_SUBMITTED = 12
    LOST = 13
    STOPPED = 14  # by a signal whose cause the scheduler has yet to give

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


class Report(NamedTuple):
    """One attempt at a call. The report of its last attempt is the call's outcome."""

    cause: Cause
    attempt: str = ""
    node: str = ""
    started: float = 0  # on that node's clock: shown, never compared
    seconds: float = 0
    cpu_seconds: float = 0
    peak_memory: int = 0
    preview: Any = None  # the value if JSON can hold it, else a short repr
    log: tuple[str, int, int, int, int] | None = None  # a shared log: name, out and err ranges
    message: str = ""
    traceback: str = ""
    rank: int = 0
    number: int = 0  # attempts before this one
    resumable: bool = False  # the call has a way to continue where it stopped
    was_warned: bool = False  # the stop came from outside, not from the call itself
    counted: bool = False  # the attempt uses up one of the call's timeouts or retries
    allocation: str = ""  # whose log explains it, for a call that had none of its own

    @property
    def telling_rank(self) -> int:
        """The rank to look into: the one that is blamed, or else the first."""
        return 0 if self.rank == NO_RANK else self.rank

    def entry(self, payload: bytes = b"") -> bytes:
        """The report followed by its value or exception."""
        return join(encode_json(self).encode(), payload)

    @classmethod
    def from_entry(cls, entry: bytes) -> "Report":
        return cls.from_fields(json.loads(split(entry)[0]))

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "Report":
        return cls(Cause(fields[0]), *fields[1:])


class Part(NamedTuple):
    """Who runs the calls from `start` up to `stop`: the receipt for one request to a scheduler."""

    kind: str
    start: int
    stop: int
    size: int = 1  # allocations; more than one make an array
    more_memory: int = 0  # how often the call's memory has been doubled
    more_time: int = 0
    choice: int = 0  # how often a group has fallen back
    job: str = ""
    site: str = ""
    problem: str = ""

    @property
    def level(self) -> int:
        return self.more_memory + self.more_time

    @property
    def name(self) -> str:
        fallback = f".{self.choice}" if self.choice else ""
        return self.kind if self.kind == REST else f"{self.start}.{self.level}{fallback}"

    @property
    def ticket(self) -> str:
        """What a script is told, so that it can file this receipt if the client did not live to."""
        return "-".join(map(str, self[:7]))

    @classmethod
    def from_ticket(cls, ticket: str) -> "Part":
        kind, *numbers = ticket.split("-")
        start, stop, size, more_memory, more_time, choice = map(int, numbers)
        return cls(kind, start, stop, size, more_memory, more_time, choice)

    def grown(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """The submission's parameters, with the memory and time that this part has grown to."""
        doublings = {"mem": self.more_memory, "time": self.more_time}
        return parameters | {
            name: min(parameters[name] * 2**count, parameters[f"max_{name}"])
            for name, count in doublings.items()
            if count
        }

    def allocation(self, element: int) -> str:
        return self.job if self.size == 1 else f"{self.job}_{element}"

    def allocations(self) -> list[str]:
        return [self.allocation(element) for element in range(self.size)] if self.job else []


OWN = "own"  # each call has an allocation to itself, from the start
WORKERS = "workers"  # packed: the allocations draw calls, several at a time
REST = "rest"  # a limit refused these calls, so the accepted allocations draw them one by one
LATER = "later"  # one call that got an allocation afterwards, by being drawn or by growing
REFUSED = "refused"  # nothing will run these calls
KEPT = "kept"  # a group has started, and so holds the receipt that its fallback would need

POOL_SITE = "pool:"  # followed by the path of the pool's submission


class Manifest(NamedTuple):
    """What the calls of one submission have in common."""

    sweep: str
    function: str
    calls: int
    backend: str
    site: str
    parameters: dict[str, Any]
    ranks: int
    logs: str  # the log folder below the store's root, with its placeholders
    created: float
    client: tuple[str, int, int]  # host, process id and user id
    cwd: str
    path: list[str]
    python: tuple[int, int] | None = None  # the version that is needed, if calls carry bytecode
    sources: str = ""
    is_lone: bool = False  # it came from `submit`, and reopens as a job
    has_upstream: bool = False
    has_origins: bool = False
    format: int = FORMAT

    @property
    def is_group(self) -> bool:
        """Whether its one call has a rank, and a stored callable, for each bundle."""
        return "group" in self.parameters


def join(head: bytes, tail: bytes) -> bytes:
    return b"".join((_LENGTH.pack(len(head)), head, tail))


def split(data: bytes) -> tuple[bytes, bytes]:
    end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    return data[_LENGTH.size : end], data[end:]
