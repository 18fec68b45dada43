"""The objects that one call of a series can change for the calls after it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from jobkit.calls import definitions
from jobkit.helpers.effects import digest
from jobkit.ownership import is_users_module
from jobkit.pickler import Pickler

_CODE = (type, FunctionType, BuiltinFunctionType)
_UNCHANGING = (str, bytes, tuple, frozenset, CodeType, ModuleType)


class Shared:
    def __init__(self, objects: list[Any], code: list[Any]) -> None:
        self._objects = objects
        self.code = code  # all the functions and classes that the call holds

    def digest(self) -> object:
        return digest([_contents(each) for each in self._objects])


def shared_with_later(calls: Sequence[object]) -> list[Shared]:
    later: dict[int, Any] = {}  # holds the objects, so that their ids are not used again
    shared = []
    for call in reversed(calls):
        reached = _reached_by(call)
        code = [each for each in reached.values() if isinstance(each, _CODE)]
        shared.append(Shared([reached[key] for key in reached.keys() & later.keys()], code))
        later |= reached
    return shared[::-1]


def _reached_by(call: object) -> dict[int, Any]:
    with open(os.devnull, "wb") as nowhere:
        pickler = Pickler(nowhere, protocol=5)
        pickler.dump(call)
    met = [each for _, each in pickler.memo.copy().values() if not isinstance(each, _UNCHANGING)]
    # Functions from one script or notebook share globals that belong to no module.
    scopes = [each.__globals__ for each in met if isinstance(each, FunctionType)]
    return {id(each): each for each in (*met, *(s for s in scopes if "__spec__" not in s))}


def _contents(shared: Any) -> object:
    """A digest knows code only by its name."""
    if isinstance(shared, FunctionType | type) and is_users_module(shared.__module__):
        return definitions.contents(shared)
    return shared
