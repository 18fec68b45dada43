"""Looking into the values that a loop is given, at a bounded cost."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import math
import numbers
import operator
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from types import FunctionType
from typing import Any
from zlib import crc32

from jobkit.worker.stepping.in_place import has_state_dict

_SHOWN = (str, PurePath, enum.Enum, numbers.Number)
_NAMED = (type, FunctionType)
SCALARS = (type(None), bytes, *_SHOWN, *_NAMED)
CONTAINERS = (dict, list, tuple, collections.deque)
_TEMPORARY = tempfile.gettempdir() + "/"
_RANDOM_NAME = re.compile(re.escape(_TEMPORARY) + r"[^/]*\w{8}(?=/|$)")
_LONGEST_TEXT = 200
_LONGEST_TUPLE = 8
_SAMPLES = 16
_SETTINGS_PER_ELEMENT = 4  # a configuration may well have 200 entries
_FIELDS = 64
_RECENT_S = 3600


def walk(state: Mapping[Any, Any], room: float) -> Iterator[tuple[str, Any]]:
    """The entries, and those of containers and configurations, by name, the shallowest first.

    A container that would take more than is left of `room` stays shut.
    """
    queue: collections.deque[tuple[str, Any]] = collections.deque([("state", state)])
    seen = {id(state)}
    while queue:
        owner, container = queue.popleft()
        for key, value in _entries(container):
            name = f"{owner}[{key!r}]"
            yield name, value
            inside = _opened(value) if is_configuration(type(value)) else value
            if not isinstance(inside, CONTAINERS) or has_state_dict(value) or id(value) in seen:
                continue
            cost = len(inside) / (_SETTINGS_PER_ELEMENT if isinstance(inside, dict) else 1)
            if cost <= room:
                room -= cost
                seen.add(id(value))
                queue.append((name, inside))


def is_configuration(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or kind.__name__.endswith(("Namespace", "Config"))


def parts_of(value: Any, room: int) -> list[tuple[str, Any]]:
    """The value, then what it holds as a container or in its attributes, by path."""
    try:
        if isinstance(value, SCALARS) or type(value).__module__.startswith("jobkit."):
            return [("", value)]
        inside = walk({0: _opened(value)}, room)
        return [("", value), *((path.removeprefix("state[0]"), part) for path, part in inside)]
    except Exception:  # it may be anything: a dead proxy, or a dict that a thread is filling
        return []


def fields_of(item: Any) -> dict[str, int]:
    """A number for each of its parts, by path. A clock's reading has none."""
    fields = {}
    for path, part in parts_of(item, _FIELDS):
        if type(part) is float and abs(time.time() - part) < _RECENT_S:
            continue
        if issubclass(type(part), str | PurePath) and "/" in (text := str(part)):
            fields[f"{path} name"] = fingerprint(text.rpartition("/")[2])  # its folder may be new
        if (number := part if type(part) is int else number_for(part)) is not None:
            fields[path] = number
    return fields


def _opened(value: Any) -> Any:
    kind = type(value)
    if kind.__module__ == "omegaconf.dictconfig":  # Hydra's, whose entries are wrapped
        return sys.modules["omegaconf"].OmegaConf.to_container(value)
    if callable(value) or isinstance(value, dict):
        return value
    if kind.__dictoffset__:
        return vars(value)
    slots = getattr(kind, "__slots__", ())  # not through pickling, which would run users' code
    return {name: getattr(value, name, None) for name in slots} if slots else value


def _entries(container: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(container, Mapping):
        return enumerate(container)
    return ((key_at(place, key), value) for place, (key, value) in enumerate(container.items()))


def key_at(place: int, key: object) -> object:
    """The repr of another kind of key may hold its address."""
    return key if isinstance(key, _SHOWN) else (place,)


def number_for(value: Any) -> int | None:
    """For a scalar, or for a sample of an array or of a list that is too long to open."""
    if type(value) in (int, float):
        return crc32(pickle.dumps(value))  # `hash` takes -1 for -2
    kind: type = type(value)
    if issubclass(kind, SCALARS):
        return fingerprint(value)
    if kind in (list, tuple) and len(value) > _FIELDS:
        return hash((len(value), *map(fingerprint, value[:: len(value) // _FIELDS])))
    if kind.__name__ not in ("ndarray", "Tensor", "Parameter", "DataFrame", "Series"):
        return None
    try:
        return hash((*value.shape, *map(fingerprint, _sample_of(value).tolist())))
    except Exception:  # a sparse tensor, one without data, or a namesake
        return None


def _sample_of(array: Any) -> Any:
    """Without a copy of the whole, which for a view of windows would be huge."""
    if hasattr(array, "iloc"):
        array = array.head(_SAMPLES).to_numpy()
    size = math.prod(array.shape)
    step = size // _SAMPLES + 1
    if hasattr(array, "flat"):
        return array.flat[::step]
    return array.detach().take(sys.modules["torch"].arange(0, size, step, device=array.device))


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
    if issubclass(kind, numbers.Rational):  # which may have more digits than `str` allows
        return lambda number: str(hash(number))
    if kind is os.DirEntry:
        return os.fspath
    return str if issubclass(kind, _SHOWN) else None
