"""The globals that may tell one run of a loop from the next."""

from __future__ import annotations

import numbers
from pathlib import PurePath
from types import FrameType, FunctionType, ModuleType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.stepping.contents import is_configuration
from jobkit.worker.stepping.sites import names_in

_PLAIN = (str, numbers.Number, PurePath, dict)


def globals_of(frames: list[FrameType]) -> dict[str, dict[str, Any]]:
    """By module or class: those of the user's that these frames or their functions name."""
    homes: dict[str, Any] = {}
    names: set[str] = set()
    for frame in frames:
        if not is_users_module(own := frame.f_globals.get("__name__", "")):
            continue
        homes[own] = frame.f_globals
        names |= names_in(frame.f_code)
        for named in map(frame.f_globals.get, frame.f_code.co_names):
            if type(named) is ModuleType and is_users_module(named.__name__):
                homes[named.__name__] = vars(named)
            elif type(named) is FunctionType and is_users_module(named.__module__):
                homes[named.__globals__.get("__name__", "")] = named.__globals__
                names |= names_in(named.__code__)
            elif type(named) is type and is_users_module(named.__module__):
                homes[named.__qualname__] = vars(named)
    return {
        home: {name: scope[name] for name in names if _is_setting(scope.get(name))}
        for home, scope in homes.items()
    }


def _is_setting(value: object) -> bool:
    return issubclass(type(value), _PLAIN) or is_configuration(type(value))
