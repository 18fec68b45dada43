"""Callables that save themselves when their job is stopped."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from jobkit.delayed import DelayedSubmission
from jobkit.worker import context
from jobkit.worker.stepping.loop import Steps

_UNCHANGING = (type(None), int, float, str, bytes, range, PurePath, type)


class Checkpointable:
    """A callable that runs again after a stop, with its attributes as they were at that moment."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = super().__new__(cls)
        if not callable(instance):
            raise TypeError(f"{cls.__name__} is Checkpointable, so it needs a __call__ method")
        return instance

    def checkpoint(self, *args: Any, **kwargs: Any) -> DelayedSubmission | None:
        """Given the submitted arguments, the call to run next. `None` ends the job instead."""
        return DelayedSubmission(self, *args, **kwargs)  # type: ignore[arg-type]


class FunctionSequence(Checkpointable):
    """Calls that run one after another in one job. After a stop, finished ones are not redone."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.delayed_functions: list[DelayedSubmission] = []

    def add(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.delayed_functions.append(DelayedSubmission(func, *args, **kwargs))

    def __len__(self) -> int:
        return len(self.delayed_functions)

    def __iter__(self) -> Iterator[DelayedSubmission]:
        return iter(self.delayed_functions)

    def __call__(self) -> list[Any]:
        if self.verbose:
            print(f"Starting from {sum(call.done() for call in self)}/{len(self)}", flush=True)
        if not _is_saved_by_protocol():
            return [call.result() for call in self]
        last_use = {key: place for place, call in enumerate(self) for key in _mutables_of(call)}
        results = []
        for place, call in enumerate(self):
            # Skipping a call would lose what it did to an object that a later one is given.
            hands_on = any(last_use[key] > place for key in _mutables_of(call) & last_use.keys())
            results.append(call.result() if hands_on else _once(call))
        return results


def _is_saved_by_protocol() -> bool:
    current = context.current()
    return bool(current and current.save and not current.uses_steps)


def _once(call: DelayedSubmission) -> Any:
    """A loop of one step keeps the result, for when `steps` takes over from `checkpoint`."""
    state: dict[str, Any] = {}
    for _ in Steps(range(1), state, math.inf, _once.__code__, takes_over=False):
        state["result"] = call.result()
    return state["result"]


def _mutables_of(call: DelayedSubmission) -> set[int]:
    owner = call.function.__self__ if inspect.ismethod(call.function) else call.function
    given = (owner, *call.args, *call.kwargs.values())
    return {
        id(each) for each in given if not (isinstance(each, _UNCHANGING) or inspect.isroutine(each))
    }
