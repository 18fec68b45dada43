"""Jobs and sweeps among a call's arguments, which the function receives as their results."""

from __future__ import annotations

from typing import Any

from jobkit.job import DebugJob, Job, LocalJob, SlurmJob
from jobkit.sweep import Sweep
from jobkit.worker.upstream import result_of

_WORTH_A_LOOK = {list, tuple, dict, Sweep, Job, SlurmJob, LocalJob, DebugJob}


class Upstream:
    """Pickles as the instruction to load a call's result."""

    def __init__(self, job: Job[Any]) -> None:
        submission = job._tracker.submission
        self.address = (submission.root, submission.id, job._call)
        self._rank = job._rank

    def __reduce__(self) -> tuple[Any, ...]:
        return result_of, (*self.address, self._rank)

    def __repr__(self) -> str:
        return "<result of another job>"


class Dependencies:
    """Replaces jobs, also inside plain lists, tuples and dicts. What holds none is left alone."""

    def __init__(self) -> None:
        self.addresses: dict[tuple[str, str, int], None] = {}
        self._seen: dict[int, tuple[Any, Any]] = {}

    def substitute(self, value: Any) -> Any:
        kind = type(value)
        if kind not in _WORTH_A_LOOK:
            return value
        if isinstance(value, Job):
            upstream = Upstream(value)
            self.addresses[upstream.address] = None
            return upstream
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, value)  # what a cycle finds
            self._seen[id(value)] = (value, self._rebuild(value))
        return self._seen[id(value)][1]

    def _rebuild(self, value: Any) -> Any:
        if type(value) is Sweep:
            return [self.substitute(job) for job in value]
        members = value.values() if type(value) is dict else value
        if _WORTH_A_LOOK.isdisjoint(map(type, members)):
            return value
        replaced = [self.substitute(member) for member in members]
        if all(new is old for new, old in zip(replaced, members, strict=True)):
            return value
        return (
            dict(zip(value, replaced, strict=True))
            if type(value) is dict
            else type(value)(replaced)
        )

    def forget(self) -> None:
        """Arguments may change between calls, unless all were handed over at once."""
        self._seen.clear()
