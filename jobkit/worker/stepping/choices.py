"""The values around a loop that look as if they name its work, such as a seed or a data set.

Others differ between attempts at the same work: ids, dates, durations, ports and output folders.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import numbers
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any
from zlib import crc32

from jobkit.ownership import is_users_module

_CIRCUMSTANCES = re.compile(
    r"(?<![a-z])("
    r"attempt|restart|resume|retr(y|ie)|start|launch|mode"
    r"|time|second|minute|hour|elapsed|left|budget|deadline"
    r"|pid|port|host(name)?|node|partition|n?[cg]pu|device|worker|n_job|thread"
    r"|out(put|dir)?|(log|save|run|work|exp)_?(dir|path|folder)|(job|run)_?(id|name)"
    r")s?(?![a-z])",
    re.IGNORECASE,
)
# A jumble of digits and letters, a long number, a date or time, or a temporary file.
_GENERATED = re.compile(r"(?=[a-z\d]{6})[a-z\d]*\d[a-z]|\d{5}|\d+[-:_./]\d+[-:_./]\d+|/tmp\w")
_LONGEST_NUMBER = 6  # characters, as in 0.0003
_LONGEST_TEXT = 200
_MOST_ENTRIES = 256
_DEEPEST = 3


def users_frames(frames: list[FrameType]) -> list[FrameType]:
    """The loop's own package counts even if it is installed. The loop is in the last frame."""
    modules = [frame.f_globals.get("__name__", "") for frame in frames]
    own = {module.partition(".")[0] for module in modules[-1:]} - {"jobkit"}
    return [
        frame
        for frame, module in zip(frames, modules, strict=True)
        if module.partition(".")[0] in own or is_users_module(module)
    ]


def in_globals(frames: list[FrameType], prefix: str) -> dict[str, int]:
    """Of the frames' modules, and of the user's modules, classes and functions that they name."""
    scopes = {frame.f_globals.get("__name__"): frame.f_globals for frame in frames}
    for frame in frames:
        for named in map(frame.f_globals.get, frame.f_code.co_names):
            if isinstance(named, ModuleType) and is_users_module(named.__name__):
                scopes[named.__name__] = vars(named)
            elif isinstance(named, FunctionType) and is_users_module(named.__module__):
                scopes[named.__globals__.get("__name__")] = named.__globals__
            elif isinstance(named, type) and is_users_module(named.__module__):
                scopes[named.__qualname__] = dict(vars(named))
    found = [among(scope, f"{prefix}{name}.") for name, scope in scopes.items()]
    return dict(itertools.chain.from_iterable(each.items() for each in found))


def among(variables: Mapping[str, Any], prefix: str) -> dict[str, int]:
    found = itertools.islice(_search(variables, "{}", _DEEPEST), _MOST_ENTRIES)
    return {prefix + name: crc32(text.encode("utf-8", "surrogatepass")) for name, text in found}


def _search(entries: Mapping[Any, Any], pattern: str, depth: int) -> Iterator[tuple[str, str]]:
    for key, value in itertools.islice(entries.items(), _MOST_ENTRIES):
        if not (isinstance(key, str | int) and _may_name_work(key)):
            continue
        type_: type = type(value)
        kind = _kind_of(type_)
        if kind == "plain" and _looks_chosen(value):
            yield pattern.format(key), str(value)
        elif kind and kind != "plain" and depth:
            name = pattern.format(key).replace("{", "{{").replace("}", "}}")
            if kind == "record":
                yield from _search(getattr(value, "__dict__", {}), name + ".{}", depth - 1)
            else:
                inner = value if kind == "dict" else dict(enumerate(value[:_MOST_ENTRIES]))
                yield from _search(inner, name + "[{!r}]", depth - 1)


@functools.lru_cache(maxsize=4096)
def _may_name_work(key: str | int) -> bool:
    return not (str(key).startswith("_") or _CIRCUMSTANCES.search(str(key)))


@functools.lru_cache(maxsize=4096)
def _kind_of(kind: type) -> str:
    """Lists and other objects are left shut: they gather results, or belong to libraries."""
    if kind is not bool and issubclass(kind, str | PurePath | enum.Enum | numbers.Real):
        return "plain"
    if dataclasses.is_dataclass(kind) or kind.__name__.endswith("Namespace"):
        return "record"
    return "dict" if issubclass(kind, dict) else "tuple" if issubclass(kind, tuple) else ""


def _looks_chosen(value: object) -> bool:
    if isinstance(value, numbers.Real):
        return abs(float(value)) < 10**_LONGEST_NUMBER and len(str(value)) <= _LONGEST_NUMBER
    return len(text := str(value)) <= _LONGEST_TEXT and not _GENERATED.search(text)
