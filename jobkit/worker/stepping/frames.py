"""The frames of the code that has come to a loop, and their variables."""

from __future__ import annotations

import dataclasses
import dis
import inspect
import numbers
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.context import CallContext
from jobkit.worker.stepping.sites import names_in, site_at, variables_in

_PLAIN = (str, numbers.Number, PurePath, dict)
_OWN_REFERENCES = 3  # the frame's, a variable's and that of `getrefcount`


def frame_of(code: CodeType) -> FrameType | None:
    """The innermost that is running it."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame


def frames_of(call: CallContext) -> Iterator[tuple[FrameType, dict[str, Any]]]:
    """From the user's code out to the frame that runs the call, which holds its context."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("jobkit.worker."):
        frame = frame.f_back
    while frame:
        variables = variables_of(frame)
        if any(value is call for value in variables.values()):
            return
        yield frame, variables
        frame = frame.f_back


def variables_of(frame: FrameType) -> dict[str, Any]:
    view = frame.f_locals
    variables = dict(view)
    # Before Python 3.13 the frame keeps a copy, which would keep alive what the function drops.
    is_copy = type(view) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(view) <= _OWN_REFERENCES:
        view.clear()
    return variables


def globals_of(frames: list[FrameType]) -> dict[str, dict[str, Any]]:
    """By their home, the user's settings that these frames name, or the functions that they do."""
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
    kind = type(value)
    is_config = dataclasses.is_dataclass(kind) or kind.__name__.endswith(("Namespace", "Config"))
    return is_config or issubclass(kind, _PLAIN)


def has_no_loop_ahead(frames: list[FrameType]) -> bool:
    """Whether these frames neither repeat what they are doing, nor name a `steps` loop after it."""
    for frame in frames:
        site = site_at(frame.f_code, frame.f_lasti)
        ahead = (each for each in dis.get_instructions(frame.f_code) if each.offset > frame.f_lasti)
        names = variables_in(ahead, "LOAD", scopes="FAST|DEREF|GLOBAL|ATTR|METHOD")
        scope = frame.f_globals | variables_of(frame)
        if site.turns or site.is_in_while or _leads_to_steps(names, scope, set()):
            return False
    return True


def _leads_to_steps(names: set[str], scope: dict[str, Any], seen: set[object]) -> bool:
    functions = {each for each in map(scope.get, names) if type(each) is FunctionType} - seen
    seen |= functions
    return "steps" in names or any(
        _leads_to_steps(names_in(each.__code__), each.__globals__, seen)
        for each in functions
        if is_users_module(each.__module__)
    )
