"""Functions and classes that are pickled by value: what loading one does to this process."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

_Setter = Callable[[Any, Any], object]

in_job = False
in_main: dict[str, Any] = {}
"""What this job has loaded from the submitter's `__main__`, by name."""


def adapt(obj: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Route cloudpickle's way of filling in a function or a class through this module."""
    if len(reduced) < 6:
        return reduced
    make, arguments, state, _, _, setter = reduced
    if isinstance(obj, FunctionType):
        return make, arguments, (setter, state), None, None, fill_function
    from jobkit.pickler.classes import hops_to_here

    return make, arguments, (setter, state, hops_to_here(obj) + 1), None, None, fill_class


def reduce_cached(function: Any) -> Any:
    """`functools.cache` pickles by name, even where the name cannot be imported."""
    if function.__module__ != "__main__" and "<" not in function.__qualname__:
        return NotImplemented
    inner = function.__wrapped__
    # A recursive function is wrapped while it is still blank, so its names are copied afterwards.
    filling = functools.update_wrapper, inner
    return make_cached, (inner, function.cache_parameters()), filling, None, None, fill_function


def make_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def fill_function(function: FunctionType, filling: tuple[_Setter, Any]) -> None:
    setter, state = filling
    setter(function, state)
    _publish(function)


def fill_class(cls: type, filling: tuple[_Setter, Any, int]) -> None:
    from jobkit.pickler.classes import take_copy  # which a job with no such class does without

    take_copy(cls, *filling, in_job=in_job)
    _publish(cls)


def _publish(definition: Any) -> None:
    """Put a definition back in `__main__`, where plain pickle and forked children look for it."""
    name = definition.__qualname__
    if in_job and definition.__module__ == "__main__" and name.isidentifier():
        in_main[name] = vars(sys.modules["__main__"])[name] = definition
