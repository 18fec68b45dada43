"""Functions and classes that are pickled by value: what loading one does to this process.

cloudpickle maps every copy of a class to one class object, and overwrites that object at each
load. Here only a job does so, and only with a copy from nearer the class's definition than its
own: so a call resets the class, while a result or a checkpoint never does.
"""

import functools
import sys
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

_Setter = Callable[[Any, Any], object]


class _Copy(NamedTuple):
    hops: int  # how many pickles lie between the class statement and this process
    born_with: frozenset[str] = frozenset()


in_job = False
in_main: dict[str, Any] = {}
"""What this job has loaded from the submitter's `__main__`, by name."""

_copies: weakref.WeakKeyDictionary[type, _Copy] = weakref.WeakKeyDictionary()


def adapt(obj: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Route cloudpickle's way of filling in a function or a class through this module."""
    if len(reduced) < 6:
        return reduced
    make, arguments, state, _, _, setter = reduced
    if isinstance(obj, FunctionType):
        return make, arguments, (setter, state), None, None, fill_function
    hops = _copies.setdefault(obj, _Copy(0)).hops
    return make, arguments, (setter, state, hops + 1), None, None, fill_class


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
    setter, state, hops = filling
    copy = _copies.get(cls)
    if copy is None or (in_job and hops <= copy.hops):
        born_with = copy.born_with if copy else frozenset(vars(cls))
        attributes, _ = state
        for added in vars(cls).keys() - born_with - attributes.keys():
            delattr(cls, added)
        setter(cls, state)
        _copies[cls] = _Copy(hops, born_with)
    _publish(cls)


def _publish(definition: Any) -> None:
    """Put a definition back in `__main__`, where plain pickle and forked children look for it."""
    name = definition.__qualname__
    if in_job and definition.__module__ == "__main__" and name.isidentifier():
        in_main[name] = vars(sys.modules["__main__"])[name] = definition
