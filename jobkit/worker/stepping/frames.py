"""The frames of the code that has come to a loop, and their variables."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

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
