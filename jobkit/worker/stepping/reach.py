"""Finding the objects in a loop's `state`, however large it is."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from jobkit.worker.stepping import instances
from jobkit.worker.stepping.contents import CONTAINERS, SCALARS, key_at
from jobkit.worker.stepping.in_place import has_state_dict, parameters_of

ATTRIBUTES = "vars("
_BARE = {dict, list, tuple, collections.deque}


def objects_in(state: Mapping[Any, Any], room: float) -> Iterator[tuple[str, Any]]:
    """By name, the shallowest first, through containers and the attributes of instances.

    From containers that do not fit in `room` come only models, and objects that something else
    refers to as well. Nobody can tell the others from a copy.
    """
    waiting: collections.deque[tuple[str, Any, bool]] = collections.deque([("state", state, False)])
    opened = {id(state)}
    while waiting:
        owner, entries, is_crowded = waiting.popleft()
        is_dict = type(entries) not in (list, tuple) and isinstance(entries, Mapping)
        values = entries.values() if is_dict else entries
        if all(map(_is_scalar, set(map(type, values)))):
            continue
        is_crowded = is_crowded or len(entries) > room
        room -= 0 if is_crowded else len(entries)
        keys = map(key_at, range(len(entries)), entries) if is_dict else range(len(entries))
        for key, value, references in zip(keys, values, _references(values), strict=True):
            kind: type = type(value)
            if _is_scalar(kind):
                continue
            name = f"{owner}[{key!r}]"
            is_model = kind not in _BARE and has_state_dict(value)
            if is_model or not is_crowded or references > _ONE_HOLDER:
                yield name, value
            if is_model:
                for number, parameter in enumerate(parameters_of(value)):
                    yield f"parameter {number} of {name}", parameter
            elif id(value) not in opened:
                if isinstance(value, CONTAINERS):
                    opened.add(id(value))
                    # A tuple cannot be refilled, so its other holder holds what is in it.
                    is_passed_on = isinstance(value, tuple) and references > _ONE_HOLDER
                    waiting.append((name, value, is_crowded and not is_passed_on))
                elif _shows_its_attributes(kind):
                    opened.add(id(value))
                    attributes = instances.attributes_of(value)
                    waiting.append((f"{ATTRIBUTES}{name})", attributes, is_crowded))


def _references(values: Any) -> list[int]:
    return list(map(sys.getrefcount, values))


_ONE_HOLDER = _references([object()])[0]


@functools.lru_cache(maxsize=1024)
def _is_scalar(kind: type) -> bool:
    return issubclass(kind, SCALARS)


@functools.lru_cache(maxsize=1024)
def _shows_its_attributes(kind: type) -> bool:
    """A `__setstate__` may read them, which it would do before they are refilled."""
    return instances.is_ordinary(kind) and not (
        instances.chooses_its_state(kind) or hasattr(kind, "__setstate__")
    )
