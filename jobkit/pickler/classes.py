"""Which copy of a class that is pickled by value this process goes by.

cloudpickle maps every copy of a class to one class object, and overwrites that object at each
load. Here only a job does so, and only with a copy from nearer the class's definition than its
own: so a call resets the class, while a result or a checkpoint never does.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple


class _Copy(NamedTuple):
    hops: int  # how many pickles lie between the class statement and this process
    born_with: frozenset[str] = frozenset()


_copies: weakref.WeakKeyDictionary[type, _Copy] = weakref.WeakKeyDictionary()


def hops_to_here(cls: type) -> int:
    return _copies.setdefault(cls, _Copy(0)).hops


def take_copy(
    cls: type, setter: Callable[[type, Any], object], state: Any, hops: int, *, in_job: bool
) -> None:
    copy = _copies.get(cls)
    if copy is None or (in_job and hops <= copy.hops):
        born_with = copy.born_with if copy else frozenset(vars(cls))
        attributes, _ = state
        for added in vars(cls).keys() - born_with - attributes.keys():
            delattr(cls, added)
        setter(cls, state)
        _copies[cls] = _Copy(hops, born_with)
