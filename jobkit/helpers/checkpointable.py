"""Callables that save themselves when their job is stopped."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from jobkit.delayed import DelayedSubmission
from jobkit.worker import context

if TYPE_CHECKING:
    from jobkit.helpers.progress import Progress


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

    _progress: Progress | None = None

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
        current = context.current()
        if not current or not current.save or current.uses_steps:
            return [call.result() for call in self]
        from jobkit.helpers.progress import Progress  # too heavy for every `Checkpointable`

        self._progress = self._progress or Progress()
        return self._progress.run(self.delayed_functions)
