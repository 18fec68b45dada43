"""Looking into the values that a loop is given, at a bounded cost."""

from __future__ import annotations

import collections
import enum
import functools
import numbers
import operator
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from types import FunctionType
from typing import Any
from zlib import crc32

from jobkit.worker.stepping.in_place import has_state_dict

_SHOWN = (str, PurePath, enum.Enum, numbers.Number)
_NAMED = (type, FunctionType)
SCALARS = (type(None), bytes, *_SHOWN, *_NAMED)
_CONTAINERS = (dict, list, tuple, collections.deque)
_TEMPORARY = tempfile.gettempdir() + "/"
_RANDOM_NAME = re.compile(re.escape(_TEMPORARY) + r"[^/]*\w{8}(?=/|$)")
_LONGEST_TEXT = 200
_LONGEST_TUPLE = 8


def walk(state: Mapping[Any, Any], room: float, root: str = "state") -> Iterator[tuple[str, Any]]:
    """The entries and what plain containers among them hold, by name, the shallowest first.

    A container that would take more than is left of `room` stays shut, unless it holds models.
    """
    queue: collections.deque[tuple[str, Any]] = collections.deque([(root, state)])
    seen = {id(state)}
    while queue:
        owner, container = queue.popleft()
        for key, value in _entries(container):
            name = f"{owner}[{key!r}]"
            yield name, value
            if not isinstance(value, _CONTAINERS) or has_state_dict(value) or id(value) in seen:
                continue
            if len(value) <= room or has_state_dict(next(_entries(value), (0, None))[1]):
                room -= len(value)
                seen.add(id(value))
                queue.append((name, value))


def _entries(container: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(container, Mapping):
        return enumerate(container)
    return (  # the repr of another kind of key may hold its address
        (key if isinstance(key, _SHOWN) else (place,), value)
        for place, (key, value) in enumerate(container.items())
    )


def fingerprint(value: Any) -> int:
    """A number for a scalar or a short tuple that is the same in every process; otherwise 0."""
    kind: type = type(value)
    if kind is str:
        if value.startswith(_TEMPORARY):
            value = _RANDOM_NAME.sub("", value)
        return crc32(value[-_LONGEST_TEXT:].encode("utf-8", "surrogatepass"))
    if kind is int or kind is bool or (kind is float and value == value):
        return hash(value)
    if kind is tuple and len(value) <= _LONGEST_TUPLE:
        digest = 0
        for part in value:
            digest = hash((digest, part if type(part) is int else fingerprint(part)))
        return digest
    if kind is bytes:
        return crc32(value[-_LONGEST_TEXT:])
    as_text = _describer(kind)
    return fingerprint(as_text(value)) if as_text else 0


@functools.lru_cache
def _describer(kind: type) -> Callable[[Any], str] | None:
    if issubclass(kind, _NAMED):
        return operator.attrgetter("__qualname__")
    return str if issubclass(kind, _SHOWN) else None
