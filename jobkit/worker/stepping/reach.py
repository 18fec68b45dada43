"""Finding the objects in a loop's `state`, however large it is."""

from __future__ import annotations

import collections
import functools
import gc
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jobkit.worker.stepping import instances
from jobkit.worker.stepping.contents import CONTAINERS, SCALARS, key_at
from jobkit.worker.stepping.in_place import has_state_dict, parameters_of

ATTRIBUTES = "vars("
ROOM = 10_000
_BARE = {dict, list, tuple, collections.deque}
_OWN_REFERENCES = next(map(sys.getrefcount, {0: object()}.values()))

# A name, what it holds, and the ids that are sought in there, unless all are.
_Holder = tuple[str, Any, set[int] | None]


def objects_in(state: Mapping[Any, Any], room: float) -> Iterator[tuple[str, Any]]:
    """By name, the shallowest first, through containers and the attributes of instances.

    From containers that do not fit in `room` come only models, and objects that something outside
    refers to as well. Nobody can tell the others from a copy.
    """
    waiting: collections.deque[_Holder] = collections.deque([("state", state, None)])
    opened = {id(state)}
    while waiting:
        owner, entries, sought = waiting.popleft()
        is_dict = type(entries) not in (list, tuple) and isinstance(entries, Mapping)
        values = entries.values() if is_dict else entries
        if sought == set() or all(map(_is_scalar, set(map(type, values)))):
            continue
        if sought is None and len(entries) <= room:
            room -= len(entries)
        elif sought is None and not (sought := _held_from_outside(values)):
            continue
        keys = map(key_at, itertools.count(), entries) if is_dict else itertools.count()
        for key, value in zip(keys, values, strict=False):
            kind: type = type(value)
            if _is_scalar(kind):
                continue
            name, inside = f"{owner}[{key!r}]", sought
            if sought is None or id(value) in sought:
                yield name, value
                if sought:
                    sought.discard(id(value))
                    # A tuple cannot be refilled, so its holder holds what is in it.
                    inside = None if isinstance(value, tuple) else sought
            if kind not in _BARE and has_state_dict(value):
                for number, parameter in enumerate(parameters_of(value)):
                    yield f"parameter {number} of {name}", parameter
            elif id(value) not in opened:
                if isinstance(value, CONTAINERS):
                    opened.add(id(value))
                    waiting.append((name, value, inside))
                elif _shows_its_attributes(kind):
                    opened.add(id(value))
                    waiting.append((f"{ATTRIBUTES}{name})", instances.attributes_of(value), inside))


def _held_from_outside(values: Iterable[Any]) -> set[int]:
    """The ids of models, and of what has more references than these values' contents explain.

    It takes a level at a time, since a loop in Python over millions would outlast their saving.
    """
    objects: dict[int, Any] = {}
    references: collections.Counter[int] = collections.Counter()
    level = list(values)
    while level:
        level = _of_kinds(level, lambda kind: not _is_scalar(kind))
        references.update(map(id, level))
        known = len(objects)
        objects.update(zip(map(id, level), level, strict=True))
        level = _of_kinds([*itertools.islice(objects.values(), known, None)], _is_opened)
        level = gc.get_referents(*level)
    models = set(map(id, _of_kinds([*objects.values()], lambda kind: hasattr(kind, "state_dict"))))
    others = map(operator.sub, map(sys.getrefcount, objects.values()), references.values())
    return models.union(itertools.compress(objects, map(_OWN_REFERENCES.__lt__, others)))


def _of_kinds(values: list[Any], is_wanted: Callable[[type], bool]) -> list[Any]:
    kinds = set(filter(is_wanted, set(map(type, values))))
    return list(itertools.compress(values, map(kinds.__contains__, map(type, values))))


def _is_opened(kind: type) -> bool:
    return not hasattr(kind, "state_dict") and (
        _shows_its_attributes(kind) or issubclass(kind, CONTAINERS)
    )


@functools.lru_cache(maxsize=1024)
def _is_scalar(kind: type) -> bool:
    return issubclass(kind, SCALARS)


@functools.lru_cache(maxsize=1024)
def _shows_its_attributes(kind: type) -> bool:
    """A `__setstate__` may read them, which it would do before they are refilled."""
    return instances.is_ordinary(kind) and not (
        instances.chooses_its_state(kind) or hasattr(kind, "__setstate__")
    )
