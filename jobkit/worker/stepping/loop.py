"""The loop that users write."""

from __future__ import annotations

import functools
import numbers
import os
import sys
from collections.abc import Iterable, Iterator, MutableMapping
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType
from typing import Any, Generic, SupportsIndex, TypeVar, cast, overload

from jobkit.worker import context
from jobkit.worker.output import say
from jobkit.worker.stepping.sources import sources

T = TypeVar("T")

is_rehearsal = ContextVar("is_rehearsal", default=False)


@dataclass(frozen=True, eq=False, repr=False)
class Steps(Generic[T]):
    """Not itself an iterator, so that only the `for` holds one, and a `break` is seen at once."""

    items: Iterable[T]
    state: MutableMapping[Any, Any]
    every_s: float
    caller: CodeType
    takes_over: bool = True  # from the `checkpoint` protocol
    may_differ: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[T]:
        call = context.current()
        if call is None:
            if os.environ.get("JOBKIT_JOB") and not is_rehearsal.get():
                _say_that_nothing_is_saved()
            return iter(self.items)
        from jobkit.worker.stepping import session

        return session.of(call).iterate(self)

    def __len__(self) -> int:
        return len(self.items)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        """The same in every attempt, since it is how a loop recognises its checkpoint."""
        items = self.items if isinstance(self.items, range) else type(self.items).__name__
        return f"steps({items}, {sorted(map(str, self.state))}) in {self.caller.co_name}"


@functools.cache
def _say_that_nothing_is_saved() -> None:
    say(
        "steps saves nothing in a process that the job's function started, so a stop starts this "
        "loop over. For a process per GPU, submit with tasks_per_node instead of spawning"
    )


@overload
def steps(
    n_or_iterable: Iterable[T],
    state: MutableMapping[Any, Any],
    every_s: float = 600,
    *,
    may_differ: str | Iterable[str] = (),
) -> Steps[T]: ...
@overload
def steps(
    n_or_iterable: SupportsIndex,
    state: MutableMapping[Any, Any],
    every_s: float = 600,
    *,
    may_differ: str | Iterable[str] = (),
) -> Steps[int]: ...
def steps(
    n_or_iterable: Iterable[Any] | SupportsIndex,
    state: MutableMapping[Any, Any],
    every_s: float = 600,
    *,
    may_differ: str | Iterable[str] = (),
) -> Steps[Any]:
    """Loop over `range(n)` or an iterable, and continue at the next step after a stop.

    Everything that one step hands to the next, or to the code after the loop, belongs in `state`.
    It is saved between steps, with the global random generators of `random`, NumPy and torch,
    when a stop is pending and every `every_s` seconds. On a restart the code outside the loop runs
    again, and the loop restores `state` on entry. Outside a job this is a plain loop.

    Wrap the items, not the loop: `steps(enumerate(loader), state)` keeps its count over a restart.

    A restart raises if the loop depends on a value that has changed. `may_differ` names variables
    that are harmless all the same, such as "args.out", or "items" for what the iterable gives.
    """
    if not isinstance(state, MutableMapping):
        raise TypeError(
            f"steps needs its state in a dict, such as {{'model': model}}, "
            f"not a {type(state).__name__}."
        )
    if not every_s >= 0:
        raise ValueError(f"every_s is a number of seconds from 0 to math.inf, not {every_s!r}.")
    items: Any = n_or_iterable
    if isinstance(items, numbers.Number):
        items = range(cast(int, items))
    if any(isinstance(source, set | frozenset) for source in sources(items)):
        raise TypeError("A set has another order after a restart. Give steps sorted(items).")
    is_many = isinstance(may_differ, Iterable) and not isinstance(may_differ, str)
    names = tuple(may_differ) if is_many else (cast(str, may_differ),)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"may_differ takes names, such as 'args.out', not {may_differ!r}.")
    return Steps(items, state, every_s, sys._getframe(1).f_code, may_differ=names)
