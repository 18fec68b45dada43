"""The frames of the code that has come to a loop, and their variables."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import numbers
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from jobkit.ownership import is_users_module
from jobkit.worker.context import CallContext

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
    """The settings in the user's modules and classes that these frames run or name, by home."""
    homes: dict[str, Any] = {}
    for frame in frames:
        if not is_users_module(own := frame.f_globals.get("__name__", "")):
            continue
        homes[own] = frame.f_globals
        for named in map(frame.f_globals.get, frame.f_code.co_names):
            if isinstance(named, ModuleType) and is_users_module(named.__name__):
                homes[named.__name__] = vars(named)
            elif isinstance(named, FunctionType) and is_users_module(named.__module__):
                homes[named.__globals__.get("__name__", "")] = named.__globals__
            elif isinstance(named, type) and is_users_module(named.__module__):
                homes[named.__qualname__] = vars(named)
    return {home: dict(filter(_is_setting, scope.items())) for home, scope in homes.items()}


def _is_setting(variable: tuple[str, Any]) -> bool:
    kind: type = type(variable[1])
    return _holds_settings(kind) and not variable[0].startswith("__")


@functools.lru_cache(maxsize=1024)
def _holds_settings(kind: type) -> bool:
    is_config = dataclasses.is_dataclass(kind) or kind.__name__.endswith(("Namespace", "Config"))
    return is_config or issubclass(kind, str | numbers.Number | PurePath | dict)
