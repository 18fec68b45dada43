"""Jobs and sweeps among a call's arguments, which the function receives as their results."""

from __future__ import annotations

from functools import partial
from typing import Any

from jobkit.job import Job
from jobkit.store.submission import Submission
from jobkit.sweep import Sweep
from jobkit.worker.upstream import result_of


def _is_worth_a_look(kind: type) -> bool:
    is_record = issubclass(kind, tuple) and hasattr(kind, "_make")
    return is_record or kind in (list, tuple, dict, partial, Sweep) or issubclass(kind, Job)


class Upstream:
    """Pickles as the instruction to load a call's result."""

    def __init__(self, submission: Submission, call: int, rank: int | None) -> None:
        self.address = (submission.root, submission.id, call)
        self._rank = rank

    def __reduce__(self) -> tuple[Any, ...]:
        return result_of, (*self.address, self._rank)

    def __repr__(self) -> str:
        return "<result of another job>"


class Dependencies:
    """Replaces jobs, also in lists, tuples, dicts and partials. What holds none is left alone."""

    def __init__(self) -> None:
        self.addresses: dict[tuple[str, str, int], None] = {}
        self._seen: dict[int, tuple[Any, Any]] = {}

    def substitute(self, value: Any) -> Any:
        kind = type(value)
        if not _is_worth_a_look(kind):
            return value
        if isinstance(value, Job):
            return self._depend(value._tracker.submission, value._call, value._rank)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, value)  # what a cycle finds
            self._seen[id(value)] = (value, self._rebuild(value))
        return self._seen[id(value)][1]

    def _depend(self, submission: Submission, call: int, rank: int | None) -> Upstream:
        upstream = Upstream(submission, call, rank)
        self.addresses[upstream.address] = None
        return upstream

    def _rebuild(self, value: Any) -> Any:
        if type(value) is Sweep:
            return [
                self._depend(tracker.submission, call, None) for tracker, call in value._calls()
            ]
        if type(value) is partial:
            given = (value.func, value.args, value.keywords)
            function, args, keywords = parts = self.substitute(given)
            return value if parts is given else partial(function, *args, **keywords)
        members = value.values() if type(value) is dict else value
        if not any(map(_is_worth_a_look, set(map(type, members)))):
            return value
        replaced = [self.substitute(member) for member in members]
        if all(new is old for new, old in zip(replaced, members, strict=True)):
            return value
        if type(value) is dict:
            return dict(zip(value, replaced, strict=True))
        return getattr(type(value), "_make", type(value))(replaced)

    def forget(self) -> None:
        """Arguments may change between calls, unless all were handed over at once."""
        self._seen.clear()
