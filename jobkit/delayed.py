"""A call that has not run yet."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class DelayedSubmission:
    """A function with its arguments. A callable's `checkpoint` returns the one to run next."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(function):
            raise TypeError(f"expected a callable, not {type(function).__name__}")
        self.function = function
        self.args = args
        self.kwargs = kwargs
        self._results: list[Any] = []

    def result(self) -> Any:
        """Run the call here, the first time, and give its value."""
        if not self._results:
            self._results.append(self.function(*self.args, **self.kwargs))
        return self._results[0]

    def done(self) -> bool:
        return bool(self._results)
