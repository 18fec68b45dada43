"""The settings that a call leaves inside installed packages, such as torch's default dtype.

Those of the usual libraries are known. The others are found from the user's code: what it assigns,
and what is stored by the functions like `set_level` that it calls. None of those is called here.
"""

from __future__ import annotations

import importlib
import pickle
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from jobkit.helpers import mentions
from jobkit.helpers.known_settings import KNOWN
from jobkit.pickler.core import dumps

_SETTER = re.compile(r"(set|use|enable|disable|config|update).*", re.IGNORECASE)
_PUT_BACK_ELSEWHERE = re.compile(r"(os\.environ|sys\.(path|modules)|logging\.root)\b")
_OF_ONE_PROCESS = re.compile(r"(sys\.std\w+|builtins\.print|jobkit)\b")
_PLAIN = {type(None), bool, int, float, str}


class Settings:
    """As they are now. `code` holds the functions and classes of the call."""

    def __init__(self, code: Iterable[object]) -> None:
        self._known = [_read_known(place) for place in range(len(KNOWN))]
        self._assigned: dict[str, bytes] = {}
        self._entries: dict[str, dict[Any, Any]] = {}
        self.unpicklable: dict[str, int] = {}  # each with its value's id
        for path, is_assigned in sorted(mentions.of_installed_code(frozenset(code))):
            if _PUT_BACK_ELSEWHERE.match(path) or _OF_ONE_PROCESS.match(path):
                continue
            if is_assigned:
                self._keep(path)
            elif _SETTER.fullmatch(path.rpartition(".")[2]):
                for stored in _stored_by(path):
                    self._keep_if_plain(stored)

    def drop_unchanged(self, before: Settings) -> None:
        known = zip(self._known, before._known, strict=True)
        for now, then in [*known, (self._assigned, before._assigned)]:
            for key in [key for key in now if now[key] == then.get(key)]:
                del now[key]
        self.unpicklable = {
            path: value
            for path, value in self.unpicklable.items()
            if value != before.unpicklable.get(path)
        }

    def repeat(self) -> None:
        for place, saved in enumerate(self._known):
            name, table = KNOWN[place]
            if saved:
                module = importlib.import_module(name)
                present = _read_known(place)
                for key in (key for key in saved if saved[key] != present.get(key)):
                    table.write(module, key, pickle.loads(saved[key]))
        for path, value in self._assigned.items():
            owner, _, name = path.rpartition(".")
            module = pkgutil.resolve_name(owner)
            if _pickled(getattr(module, name, mentions.MISSING)) != value:  # others may hold it
                setattr(module, name, pickle.loads(value))
        for path, entries in self._entries.items():
            pkgutil.resolve_name(path).update(entries)

    def _keep(self, path: str) -> None:
        if path.endswith(mentions.ITEM):
            self._keep_if_plain(path.removesuffix(mentions.ITEM))
        elif (value := mentions.look_up(path)) is not mentions.MISSING:
            if pickled := _pickled(value):
                self._assigned[path] = pickled
            else:
                self.unpicklable[path] = id(value)

    def _keep_if_plain(self, path: str) -> None:
        """Anything else may be a cache or a connection, which a package makes for itself."""
        value = mentions.look_up(path)
        if type(value) in _PLAIN:
            self._assigned[path] = dumps(value)
        elif type(value) is dict:
            self._entries[path] = {k: v for k, v in value.items() if {type(k), type(v)} <= _PLAIN}


def _read_known(place: int) -> dict[str, bytes]:
    name, table = KNOWN[place]
    try:
        values = table.read(sys.modules[name])
    except Exception:  # it is not imported, or is a version without these
        return {}
    return {key: pickled for key, value in values.items() if (pickled := _pickled(value))}


def _pickled(value: object) -> bytes:
    try:
        return dumps(value)
    except Exception:
        return b""


def _stored_by(setter: str) -> Iterator[str]:
    """The globals that it assigns and the dicts that it names, or the dict whose method it is."""
    function = mentions.look_up(setter)
    if isinstance(function, FunctionType):
        home = function.__globals__
        assigned = mentions.globals_assigned_by(function.__code__)
        for name in function.__code__.co_names:
            if name in assigned or type(home.get(name)) is dict:
                yield f"{home['__name__']}.{name}"
    elif setter.endswith(".update"):
        yield setter.removesuffix(".update")
